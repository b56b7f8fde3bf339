"""The design system's components, available in every template."""

import re
from datetime import UTC, datetime, timedelta
from hashlib import blake2b
from typing import Any

from django import template
from django.utils.html import conditional_escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe

from upgate import registry, tones, words

register = template.Library()
register.filter("tone", lambda word: tones.tone(str(word)))
register.filter("one_line", words.one_line)
register.filter("counted", words.count)


@register.simple_tag
def badge(word: object, tone: str = "") -> SafeString:
    """A state, as a shape and a word as well as a colour."""
    label = str(word).replace("_", " ")
    return format_html('<span class="badge {}">{}</span>', tone or tones.tone(str(word)), label)


@register.filter
def when(moment: datetime | None) -> SafeString:
    """In UTC here; the browser shows local time, with UTC on hover."""
    return _time(moment, "local")


@register.filter
def ago(moment: datetime | None) -> SafeString:
    """As `3m ago` or `in 2h`, which the browser keeps current."""
    return _time(moment, "relative")


@register.filter
def duration(seconds: float | timedelta) -> str:
    return words.duration(seconds if isinstance(seconds, timedelta) else timedelta(seconds=abs(seconds)))


@register.filter
def pairs(mapping: dict[str, Any]) -> list[tuple[str, Any]]:
    """In a template, `mapping.items` would find a key of that name first."""
    return list(mapping.items())


@register.filter
def platform(name: str) -> str:
    return registry.platform(name).title


@register.filter
def prose(text: str) -> SafeString:
    """Escaped, with what stands between backticks set as code."""
    return mark_safe(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", conditional_escape(text)))


@register.filter
def config(name: str | None) -> str:
    """Enough of a config's hash to tell it from the others."""
    return (name or "").rpartition("-")[2][:8]


@register.filter
def cell(value: object) -> object:
    return when(value) if isinstance(value, datetime) else "" if value is None else value


@register.filter
def diff(text: str) -> SafeString:
    kinds = {"+": "added", "-": "removed"}
    lines = ((kinds.get(line[:1], "same"), line) for line in text.splitlines())
    return format_html('<pre class="diff">{}</pre>', format_html_join("", '<span class="{}">{}\n</span>', lines))


@register.inclusion_tag("parts/ask.html", takes_context=True)
def ask(context: Any, label: str, action: str, explanation: str, style: str = "", **hidden: Any) -> dict[str, Any]:
    """A button that asks for a reason, and then posts it with the `hidden` fields."""
    typed = context.get("typed") or {}
    identity = f"{action}{hidden.get('gate', '')}"
    return {
        "id": f"ask-{blake2b(identity.encode(), digest_size=5).hexdigest()}",
        "label": label,
        "action": action,
        "explanation": explanation,
        "style": style,
        "hidden": hidden,
        "reason": typed.get("reason", "") if typed.get("action") == action else "",
    }


def _time(moment: datetime | None, style: str) -> SafeString:
    if moment is None or isinstance(moment, str):
        return mark_safe("&ndash;")
    utc = moment.astimezone(UTC)
    text = f"{utc:%Y-%m-%d %H:%M:%S} UTC"
    return format_html(
        '<time datetime="{}" title="{}" data-show="{}">{}</time>', f"{utc:%Y-%m-%dT%H:%M:%SZ}", text, style, text
    )
