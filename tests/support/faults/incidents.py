"""Judges Upgate's incidents by what a pager would hold, given the requests that reached it."""

import json
from collections import Counter

from tests.support.faults.witness import LEFT_OPEN, PAGED_TWICE

REQUEST = "approval_needed"
EVENTS = (REQUEST, "automatic_hold", "stuck", "failed", "overdue")


def destination(name, url):
    return {"name": name, "url": f"pagerduty://{'0' * 32}?url={url}", "events": EVENTS}


def received(receiver):
    return [json.loads(body) for _, body in list(receiver.calls)]


def opened(events):
    """The trigger that opened each alert, by its key."""
    return {each["dedup_key"]: each["payload"] for each in reversed(events) if each["event_action"] == "trigger"}


def left_open(events):
    latest = {each["dedup_key"]: each["event_action"] for each in events}
    return [(LEFT_OPEN, key) for key, action in latest.items() if action == "trigger"]


def paged_twice(events, decisions):
    """Each alert beyond a step's first of its kind, and one more for each decision that could have ended that.

    `decisions` counts, by a step's ID, its releases, its retries and its approvals after the first.
    By a cluster's name, it counts the stuck edits after the first.
    """
    alerts = Counter((subject_of(each), each["class"] == REQUEST) for each in opened(events).values())
    return [(PAGED_TWICE, about) for (about, _), times in alerts.items() if times > 1 + decisions[about]]


def subject_of(alert):
    """The ID of an alert's step, or the name of a cluster that has no plan."""
    return alert["custom_details"].get("step", alert["source"])
