"""The fault benchmark's judge must be able to fail."""

from collections import Counter
from datetime import UTC, datetime

import pytest

from tests.support.faults import incidents
from tests.support.faults.hooks import Runs, Webhooks
from tests.support.faults.pull_requests import PullRequests
from tests.support.faults.silences import outliving
from tests.support.faults.witness import (
    AFTER_HELD,
    LEFT_OPEN,
    OUTLIVED,
    PAGED_TWICE,
    TWICE,
    UNAPPROVED,
    UNRECORDED,
    Change,
    Mark,
    judge,
)

APPROVED, STARTED = Mark(1, "may start"), Change(2, False, "a")
HOLD = [Mark(2, "may pause"), Change(3, True, "b"), Mark(3, "held")]


@pytest.mark.parametrize(
    ("events", "recorded", "rules"),
    [
        ([APPROVED, STARTED, *HOLD], "ab", []),
        ([STARTED], "a", [UNAPPROVED]),
        ([STARTED, Mark(2, "may start")], "a", [UNAPPROVED]),
        ([APPROVED, STARTED, Change(3, False, "b")], "ab", [TWICE]),
        ([APPROVED, APPROVED, STARTED, Change(3, False, "a")], "aa", [TWICE]),
        ([APPROVED, Mark(1, "held"), STARTED], "a", [AFTER_HELD]),
        ([APPROVED, STARTED], "", [UNRECORDED]),
        ([APPROVED], "a", [UNRECORDED]),
    ],
)
def test_the_judge(events, recorded, rules):
    changes, marks = ([each for each in events if isinstance(each, kind)] for kind in (Change, Mark))
    assert [rule for rule, _ in judge(changes, marks, recorded)] == rules


def test_a_silence_may_outlive_its_step_by_ten_minutes_at_most():
    ends = {"in time": "2027-03-01T03:10:00.000Z", "late": "2027-03-01T03:10:00.001Z"}
    silences = [{"id": name, "endsAt": end} for name, end in ends.items()]
    assert outliving(silences, datetime(2027, 3, 1, 3, tzinfo=UTC)) == [(OUTLIVED, "late")]


@pytest.mark.parametrize(
    ("events", "rules"),
    [
        ("approve a", []),
        ("approve a retry b", []),
        ("a approve", [UNAPPROVED]),
        ("approve a b", [TWICE]),
        ("approve a retry a", [TWICE]),
        ("approve held a", [AFTER_HELD]),
    ],
)
def test_the_judge_of_hooks(standin, events, rules):
    webhooks = Webhooks(chaos=None)
    runs = Runs(standin.api, "prod", webhooks)
    decisions = {"approve": runs.approving, "retry": lambda: runs.retrying("smoke-test"), "held": runs.held}
    for event in events.split():
        decisions[event]() if event in decisions else webhooks.sent.append({"cluster": "prod", "id": event})
    assert [rule for rule, _ in runs.verdict()] == rules


@pytest.mark.parametrize(
    ("requests", "decisions", "rules"),
    [
        ("+a +a -a -a", 0, []),
        ("+a -a +b -b", 1, []),
        ("+a -a +b -b", 0, [PAGED_TWICE]),
        ("+a", 0, [LEFT_OPEN]),
        ("-a +a", 0, [LEFT_OPEN]),
    ],
)
def test_the_judge_of_incidents(requests, decisions, rules):
    actions = {"+": "trigger", "-": "resolve"}
    payload = {"class": "failed", "source": "prod", "custom_details": {"step": 7}}
    events = [{"event_action": actions[sign], "dedup_key": key, "payload": payload} for sign, key in requests.split()]
    found = incidents.paged_twice(events, Counter({7: decisions})) + incidents.left_open(events)
    assert [rule for rule, _ in found] == rules


@pytest.mark.parametrize(
    ("events", "rules"),
    [
        ("approve:a open:a merge:a audit:a", []),
        ("approve:a open:a approve:b open:b merge:b audit:b", []),
        ("approve:a open:a merge:a audit:a held", []),
        ("approve:a open:a held release merge:a audit:a", []),
        ("push:a", [UNAPPROVED]),
        ("open:a approve:a", [UNAPPROVED]),
        ("approve:a open:b", [UNAPPROVED]),
        ("approve:a open:a open:a", [TWICE]),
        ("approve:a open:a held merge:a audit:a", [AFTER_HELD]),
        ("approve:a open:a held merge:a audit:a held release", [AFTER_HELD]),
        ("approve:a open:a held release held merge:a audit:a", [AFTER_HELD]),
        ("approve:a open:a merge:a", [UNRECORDED]),
        ("approve:a open:a merge:a audit:b", [UNRECORDED]),
    ],
)
def test_the_judge_of_pull_requests(events, rules):
    opened, branches, trail = [], [{"name": "main"}], []
    requests = PullRequests(opened.copy, branches.copy)
    for event in events.split():
        action, _, branch = event.partition(":")
        commit = f"commit-{branch}"
        match action:
            case "approve":
                writes = [{"key": "pause"}, {"key": "pull-request:1", "params": {"branch": branch}}]
                requests.approving({"writes": writes})
            case "push":
                branches.append({"name": branch})
            case "open":
                branches.append({"name": branch})
                opened.append({"head": {"label": branch}, "merged": False, "merge_commit_sha": None})
            case "merge":
                opened[-1] |= {"merged": True, "merge_commit_sha": commit}
            case "audit":
                trail.append({"commit": commit})
            case _:
                {"held": requests.held, "release": requests.releasing}[action]()
    assert [rule for rule, _ in requests.verdict(trail)] == rules
