"""Sending one notification: to PagerDuty, through apprise, or as a signed webhook. No error quotes a URL or a reply."""

from typing import Any
from urllib.parse import parse_qs, urlsplit

import msgspec
import urllib3
from django.conf import settings

from dashboard import pagerduty
from dashboard.db import encryption
from dashboard.models import Event, Notification
from dashboard.models.notifications import PAGERDUTY, RESOLVED
from upgate.errors import BadInput, UpgateError
from upgate.extensions.common.signing import signed_headers
from upgate.text import one_line
from upgate.threads import with_deadline

TIMEOUT_SECONDS = 10
WEBHOOK = "Signed webhook"

# Apprise knows many more, some of which run programs or read files on this machine.
_SERVICES = {
    "NotifySlack": "Slack",
    "NotifyWorkflows": "Teams",
    "NotifyMSTeams": "Teams",
    "NotifyEmail": "Email",
    "NotifyPagerDuty": PAGERDUTY,
}
_NAMES_A_FILE = ("template", "pgp")
_SEVERITY = {
    Event.EMERGENCY: "failure",
    Event.FAILED: "failure",
    Event.STUCK: "failure",
    Event.AUTOMATIC_HOLD: "warning",
    Event.OVERDUE: "warning",
    Event.UNPLANNED: "warning",
    Event.SUPPORT_ENDING: "warning",
    Event.DONE: "success",
    RESOLVED: "success",
}
# Chat services read these as links, mentions and code, and apprise passes some through on purpose.
_INERT = str.maketrans("<>[]`@*~", "\u2039\u203a()'\uff20\u2217\u223c")


def service_of(url: str, *, signed: bool) -> str:
    try:
        parts = urlsplit(url)
        on_the_web = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        raise BadInput("The URL is malformed.") from None
    if signed:
        if not (on_the_web and url.isascii() and url.isprintable() and " " not in url and "@" not in parts.netloc):
            raise BadInput("A signed webhook's URL must look like https://host/path.")
        return WEBHOOK
    # For apprise, `#` begins a channel and not a fragment, and `;` separates options too.
    options = parse_qs(url.partition("?")[2].replace(";", "&"), keep_blank_values=True)
    if any(key.strip().lower().startswith(_NAMES_A_FILE) for key in options):
        raise BadInput("The URL may not name a template or a key file.")
    plugin = _plugin(url)
    if service := _SERVICES.get(type(plugin).__name__):
        if service == PAGERDUTY:
            pagerduty.Service.of(url, plugin)
        return service
    raise BadInput(
        "This is no address of Slack, Teams, email or PagerDuty that apprise accepts. Write it like "
        "slack://TOKEN/CHANNEL, mailtos://USER:PASSWORD@HOST?to=ADDRESS or pagerduty://INTEGRATION_KEY, "
        "or paste a Teams workflow's URL. For a webhook of your own, give a signing secret too."
    )


def is_service(url: str) -> bool:
    """Say whether a URL is one of Slack, Teams, email or PagerDuty, and so needs no signing secret."""
    try:
        return bool(service_of(url, signed=False))
    except BadInput:
        return False


def send(notification: Notification) -> None:
    destination = notification.destination
    url = encryption.decrypt(destination.sealed_url).decode()
    link = settings.PUBLIC_URL + notification.path
    if destination.sealed_secret:
        secret = encryption.decrypt(destination.sealed_secret)
        with_deadline(lambda: _post(notification, link, url, secret), 2 * TIMEOUT_SECONDS, "The receiver")()
    elif destination.is_pager:
        pagerduty.Service.of(url, _plugin(url)).send(notification, link, TIMEOUT_SECONDS)
    else:
        with_deadline(lambda: _apprise(notification, link, url), 2 * TIMEOUT_SECONDS, destination.service)()


def inert(text: str) -> str:
    """Return text in which a chat service finds no link, mention or code."""
    return text.translate(_INERT)


def _post(notification: Notification, link: str, url: str, secret: bytes) -> None:
    fields = {name: getattr(notification, name) for name in ("event", "title", "body", "subject", "created_at")}
    fields["incident"] = notification.incident and notification.incident.uid
    body = msgspec.json.encode({"id": notification.uid, **fields, "link": link})
    headers = signed_headers(str(notification.uid), body, secret)
    try:
        with urllib3.PoolManager(retries=False, timeout=urllib3.Timeout(total=TIMEOUT_SECONDS)) as pool:
            reply = pool.request("POST", url, body=body, headers=headers, redirect=False, preload_content=False)
            reply.close()
    except urllib3.exceptions.HTTPError as error:
        raise UpgateError(f"The receiver could not be reached ({type(error).__name__}).") from None
    if not 200 <= reply.status < 300:
        raise UpgateError(f"The receiver answered with status {reply.status}.")


def _apprise(notification: Notification, link: str, url: str) -> None:
    import apprise

    service = notification.destination.service
    title, body = notification.title, notification.body
    if service in ("Slack", "Teams"):
        title, body = inert(title), inert(body)
    plugin = _plugin(url)
    severity = apprise.NotifyType(_SEVERITY.get(notification.event, "info"))
    # Teams shows Markdown, for which apprise would escape a bare link until it is none.
    if markdown := service == "Teams":
        plugin.adaptive_card_version = "1.5"  # The first whose schema has the style that apprise gives the title.
    link = f"\n\n[Open in Upgate]({link})" if markdown else f"\n{link}"
    title, text = one_line(title, plugin.title_maxlen), one_line(body, plugin.body_maxlen - len(link)) + link
    body_format = apprise.NotifyFormat.MARKDOWN if markdown else apprise.NotifyFormat.TEXT
    if not apprise.Apprise(plugin).notify(text.strip(), title, severity, body_format=body_format):
        raise UpgateError(f"{service} did not take it. Check the URL, and the network path from Upgate's workers.")


def _plugin(url: str) -> Any:
    import apprise  # It is slow to import, and most processes never send.

    asset = apprise.AppriseAsset(async_mode=False, image_url_mask="", image_url_logo="")
    asset.app_id = asset.app_desc = "Upgate"
    return apprise.Apprise.instantiate(_for_apprise(url), asset=asset)


def _for_apprise(url: str) -> str:
    """Add to a URL what apprise needs and a person should not have to know."""
    parts = urlsplit(url)
    if parts.scheme == "pagerduty" and "@" not in parts.netloc and "integrationkey" not in parse_qs(parts.query):
        return parts._replace(netloc=f"{parts.netloc}@unused").geturl()  # The Events API takes no API key.
    if parts.scheme in ("workflow", "workflows") and ".powerplatform." in (parts.hostname or ""):
        # Without `pa`, apprise builds the path of Azure Logic Apps, which Teams workflows have left.
        return parts._replace(query="&".join(filter(None, (parts.query, "pa=yes")))).geturl()
    return url
