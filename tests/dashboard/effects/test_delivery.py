"""Notifications, against an SMTP server and an HTTP receiver on this machine."""

import email
import email.policy
import hashlib
import hmac
import json
import socket
import threading
from urllib.parse import urlsplit

import pytest
from aiosmtpd.controller import Controller
from django.conf import settings
from django.db import connection

from dashboard import notifications
from dashboard.models import Destination
from tests.journeys.test_waves import cordon
from tests.support.fleet import NEW
from tests.support.health import Web
from tests.support.servers import wait_until
from tests.support.workers import sync_effects
from upgate.errors import BadInput
from upgate.lab.kinds import NODE
from upgate.lab.nodes import set_ready
from workers.effects import sync_endpoint

SECRET = "a-secret-of-some-length"


@pytest.fixture
def mailbox():
    class Mailbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as probe:
        box = Mailbox()
        box.port = probe.getsockname()[1]
    server = Controller(box, hostname="127.0.0.1", port=box.port, server_hostname="localhost", ready_timeout=60)
    server.start()
    yield box
    server.stop()


def add(product, url, name="hook", **more):
    return product.api.post("destinations/", {"name": name, "url": url} | more, status=201)


def heard(receiver):
    sync_effects()
    return [json.loads(body)["event"] for _, body in receiver.calls]


def test_each_event_is_told_once_signed_and_with_a_link(fleet, product, receiver, travel):
    add(product, receiver.url, secret=SECRET)
    add(product, receiver.url, "others", secret=SECRET, labels={"env": "elsewhere"})
    fleet.plain("a")
    home = fleet.homes["a"]
    step = product.plan("a", NEW)["steps"][0]
    for cordoned in (True, False):  # Being blocked for a while is no reason to ask again.
        cordon(fleet, "a", cordoned)
        product.work()
    assert heard(receiver) == ["approval_needed"]
    headers, body = receiver.calls[0]
    signed = hmac.new(SECRET.encode(), headers["Upgate-Timestamp"].encode() + b"." + body, hashlib.sha256)
    assert headers["Upgate-Signature"] == f"sha256={signed.hexdigest()}"
    assert json.loads(body)["link"].endswith(f"/steps/{step['id']}/")

    product.approve(step)
    product.api.post(f"steps/{step['id']}/take/")
    for _ in range(2):
        travel(minutes=50)
        product.work()
    set_ready(home.api, home.api.get(NODE, "node-0"), False)
    for _ in range(3):
        travel(minutes=20)
        product.work()
    product.api.post(f"steps/{step['id']}/finish/", {"succeeded": False, "message": "Broke"})
    product.api.post(f"steps/{step['id']}/skip/", {"reason": "Enough"})
    product.work()
    assert heard(receiver) == [
        "approval_needed",
        "takeable",
        "started",
        "stuck",
        "automatic_hold",
        "failed",
        "resolved",
        "done",
    ]


def test_a_rollout_asks_once_for_a_wave_and_says_when_it_is_done(fleet, product, receiver):
    add(product, receiver.url, secret=SECRET, events=["approval_needed", "done"])
    fleet.plain("a", "b")
    fleet.create({"concurrency": 2})
    fleet.approve()
    for name in fleet.takeable():
        fleet.carry_out(name)
    assert heard(receiver) == ["approval_needed", "done"]


def test_a_failure_is_retried_later_under_the_same_id_and_quotes_no_url(product, receiver, travel, caplog):
    hook = add(product, f"{receiver.url}/hidden-token", secret=SECRET)
    receiver.status = 503
    product.api.post(f"destinations/{hook['id']}/test/")
    assert heard(receiver) == heard(receiver) == ["test"]
    assert product.api.get(f"destinations/{hook['id']}/")["error"] == "The receiver answered with status 503."
    shown = [
        product.api.get("destinations/"),
        product.api.get("audit/"),
        product.pages_as().get("/notifications/").content,
    ]
    assert not any(secret in str(each) for each in (*shown, caplog.text) for secret in ("hidden-token", SECRET))
    receiver.status = 204
    for _ in range(2):
        travel(seconds=6)
        sync_effects()
    assert len(receiver.calls) == 2
    assert len({headers["Upgate-Id"] for headers, _ in receiver.calls}) == 1


def test_a_pager_that_hangs_delays_no_poll_no_hold_and_no_other_destination(fleet, product, receiver):
    dead = add(product, f"pagerduty://key?url={receiver.url}/hangs", "dead", events=["approval_needed"])
    add(product, receiver.url, secret=SECRET)
    fleet.plain("a")
    step = product.plan("a", NEW)["steps"][0]
    worker = threading.Thread(target=lambda: (sync_endpoint(f"destination/{dead['id']}"), connection.close()))
    worker.start()
    wait_until(lambda: receiver.calls)
    sync_effects()
    assert receiver.paths == ["/hangs/v2/enqueue", "/"]
    read_at = product.cluster("a")["observed_at"]
    product.poll()
    assert product.cluster("a")["observed_at"] > read_at
    assert product.hold(step)["state"] == "held"
    assert worker.is_alive()
    receiver.answering.set()
    worker.join()


def test_an_email_keeps_markup_as_text(fleet, product, mailbox):
    url = f"mailto://127.0.0.1:{mailbox.port}?smtp=127.0.0.1&from=upgate@example.com&to=sre@example.com"
    add(product, url, events=["failed"])
    fleet.plain("a")
    step = product.plan("a", NEW)["steps"][0]
    product.api.post(f"steps/{step['id']}/reject/", {"reason": "<img src=x>\nBcc: all@example.com"})
    sync_effects()
    (message,) = mailbox
    assert (message["To"], message["Bcc"]) == ("sre@example.com", None)
    assert message["Subject"] == f"a: failed: Pool workers to {NEW}"
    body = message.get_body(("html", "plain"))
    assert f"/steps/{step['id']}/" in body.get_content()
    assert ("&lt;img" if body.get_content_subtype() == "html" else "<img") in body.get_content()


def test_only_admins_see_or_set_destinations(product, receiver):
    operator = product.api_as("operator")
    operator.post("destinations/", {"name": "x", "url": receiver.url, "secret": SECRET}, status=403)
    operator.get("destinations/", status=403)


def test_addresses_are_recognised_without_sending_anything():
    for url, service in {
        "slack://T0000000A/B0000000A/abcdefghijklmnopqrstuvwx/#upgrades": "Slack",
        "workflows://teams.example:443/0123abcd/signature": "Teams",
        "pagerduty://key@apikey": "PagerDuty",
        "pagerduty://key?region=eu": "PagerDuty",
    }.items():
        assert notifications.service_of(url, signed=False) == service
    for url in (
        "nonsense",
        "http://[",
        "json://127.0.0.1",
        "pagerduty://",
        "pagerduty://key?url=ftp://x",
        "workflows://teams.example/a/b?template=card.json",
    ):
        with pytest.raises(BadInput):
            notifications.service_of(url, signed=False)


@pytest.mark.parametrize(
    "url",
    [
        "workflows://teams.example/a/b?image=no;template={file}",
        "slack://T0000000A/B0000000A/abcdefghijklmnopqrstuvwx/#upgrades?template={file}",
    ],
)
def test_an_address_cannot_name_a_file_however_its_options_are_written(url, tmp_path):
    (file := tmp_path / "card.json").write_text("{}")
    with pytest.raises(BadInput, match="may not name a template"):
        notifications.service_of(url.format(file=file), signed=False)


def test_chat_text_holds_no_mention_or_link_markup():
    assert not set(notifications.inert("<!channel> @here [pay](https://x.example) `x`")) & set("<>[]@`")


@pytest.mark.parametrize(
    "url",
    [
        "workflows://a1.b2.environment.api.powerplatform.com:443/0123abcd/signature",
        "https://a1.b2.environment.api.powerplatform.com:443/powerautomate/automations/direct/workflows/0123abcd"
        "/triggers/manual/paths/invoke?api-version=1&sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig=signature",
    ],
)
def test_teams_gets_a_card_with_its_link_on_the_path_of_power_automate(fleet, product, monkeypatch, url):
    import requests

    add(product, url, events=["failed"])
    fleet.plain("a")
    step = product.plan("a", NEW)["steps"][0]
    product.api.post(f"steps/{step['id']}/reject/", {"reason": "\U0001f525" * 2000})
    posts, post = [], requests.post
    with Web() as teams:
        path = "/powerautomate/automations/direct/workflows/0123abcd/triggers/manual/paths/invoke"
        teams.replies[path] = 202, b""

        def post_locally(url, data, **_):
            posts.append(data)
            return post(teams.url + urlsplit(url).path, timeout=10)

        monkeypatch.setattr(requests, "post", post_locally)
        sync_effects()
    assert Destination.objects.get().notifications.get().state == "sent"
    (sent,) = posts
    assert len(sent.encode()) < 28_000
    (card,) = json.loads(sent)["attachments"]
    assert (card["contentType"], card["content"]["type"]) == ("application/vnd.microsoft.card.adaptive", "AdaptiveCard")
    text = card["content"]["body"][-1]["text"]
    assert "Next: Retry" in text
    assert text.endswith(f"]({settings.PUBLIC_URL}/steps/{step['id']}/)")


def test_slack_gets_the_cause_the_remedy_and_the_link(fleet, product, monkeypatch):
    from apprise.plugins.slack import NotifySlack

    add(product, "slack://T0000000A/B0000000A/abcdefghijklmnopqrstuvwx/#upgrades?blocks=yes", events=["failed"])
    fleet.plain("a")
    step = product.plan("a", NEW)["steps"][0]
    product.api.post(f"steps/{step['id']}/reject/", {"reason": "<!channel> " * 180})
    posts = []

    def take(request):
        posts.append(json.loads(request.rfile.read(int(request.headers["Content-Length"]))))
        request.answer(200, b"ok")

    with Web() as slack:
        slack.fallback = take
        monkeypatch.setattr(NotifySlack, "webhook_url", slack.url)
        sync_effects()
    assert Destination.objects.get().notifications.get().state == "sent"
    (post,) = posts
    header, section = (each["text"]["text"] for each in post["attachments"][0]["blocks"][:2])
    assert (len(header) <= 150, len(section) <= 3000, "<!" in section) == (True, True, False)
    assert section.endswith(f"cancel the plan.\n{settings.PUBLIC_URL}/steps/{step['id']}/")


def test_a_destination_is_changed_and_keeps_what_is_not_given(product, receiver):
    hook = add(product, f"{receiver.url}/old", secret=SECRET, labels={"env": "prod"})
    add(product, receiver.url, "other", secret=SECRET)
    path = f"destinations/{hook['id']}/"
    receiver.status = 404
    product.api.post(f"{path}test/")
    sync_effects()
    receiver.status = 204
    changed = product.api.patch(path, {"url": f"{receiver.url}/new-token", "events": ["done"]})
    assert changed == hook | {"events": ["done"]}
    sync_effects()
    assert receiver.paths == ["/old", "/new-token"]
    assert "Upgate-Signature" in receiver.calls[1][0]

    for refused in ({"name": "OTHER"}, {"events": []}, {"secret": "short"}, {"url": "nonsense"}, {"service": "Slack"}):
        product.api.patch(path, refused, status=400)
    form = {"name": "pager", "url": "pagerduty://key", "events": ["stuck"], "labels": ""}
    assert product.pages_as().post(f"/notifications/{hook['id']}/change/", form).status_code == 302
    assert product.api.get(path) == hook | {"name": "pager", "service": "PagerDuty", "events": ["stuck"], "labels": {}}
    product.api.patch(path, {"secret": SECRET}, status=400)
    assert "new-token" not in str(product.api.get("audit/"))


def test_a_pager_gets_by_default_only_what_needs_a_person(product):
    assert add(product, "pagerduty://key")["events"] == ["automatic_hold", "stuck", "failed", "overdue"]
