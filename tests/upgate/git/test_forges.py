"""The GitHub and GitLab clients against the simulated forge: paging, rate limits, and what may not be repeated."""

import time

import pytest

from upgate.git.address import Address
from upgate.git.forges import connect
from upgate.git.forges.base import Status
from upgate.git.forges.session import ForgeError
from upgate.lab.forge.repository import Status as Posted
from upgate.lab.forge.server import Reply


@pytest.fixture(params=["github", "gitlab"])
def client(request, forge):
    forge.repository.push({"a.yaml": b"version: 1\n"})
    with connect(Address.checked(**forge.address(request.param))) as connected:
        yield connected


def open_request(forge, branch):
    forge.repository.push({"a.yaml": branch.encode()}, branch)
    return forge.repository.open(branch)


def test_every_page_is_read_and_an_unchanged_one_costs_a_304(client, forge):
    forge.page_size = 2
    numbers = [open_request(forge, f"change-{each}").number for each in range(5)]
    assert [each.number for each in client.open_requests()] == numbers
    assert [each.number for each in client.open_requests()] == numbers
    assert [status for _, status in forge.log] == [200] * 3 + [304] * 3


@pytest.mark.parametrize(
    ("status", "headers", "body", "seconds"),
    [
        (429, {"Retry-After": "30"}, b"Retry later", 30),
        (403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "IN_600"}, b"{}", 600),
        (403, {}, b'{"message": "You have exceeded a secondary rate limit."}', 60),
    ],
)
def test_nothing_is_sent_until_a_rate_limit_ends(client, forge, status, headers, body, seconds):
    headers = {name: value.replace("IN_600", str(int(time.time()) + 600)) for name, value in headers.items()}
    forge.fault = lambda line, carry_out: Reply(status, body, headers)
    for _ in range(2):
        with pytest.raises(ForgeError) as error:
            client.check()
        assert error.value.wait.total_seconds() == pytest.approx(seconds, abs=10)
        assert not error.value.is_refusal
    assert len(forge.log) == 1


@pytest.mark.parametrize(
    ("reply", "changed_nothing"),
    [
        (Reply(307, headers={"Location": "/moved"}), True),
        (Reply(502), False),
        (Reply(200, b"<html>"), False),
        (Reply(200, b'{"state": "\xe9"}'), False),
        (Reply(400, b'{"message": "refus\xe9"}'), True),
        (None, False),
    ],
)
def test_a_failed_write_is_sent_once_and_says_whether_it_may_have_landed(client, forge, reply, changed_nothing):
    forge.fault = lambda line, carry_out: reply
    with pytest.raises(ForgeError) as error:
        client.open("change", "main", "A title", "")
    assert (error.value.changed_nothing, len(forge.log)) == (changed_nothing, 1)


def test_an_error_never_quotes_the_token(client, forge):
    forge.fault = lambda line, carry_out: Reply(400, b'{"message": "Bad token %b"}' % forge.token.encode())
    with pytest.raises(ForgeError, match="Bad token") as error:
        client.check()
    assert forge.token not in error.value.message


def test_a_status_is_posted_only_when_it_changes(client, forge):
    number = open_request(forge, "change").number
    for success in (False, False, True, True, False):
        client.set_status(client.request(number).status_on, Status(success, "Why"))
    (posted,) = forge.repository.statuses.values()
    assert [each.state for each in posted] == ["pending", "success", "pending"]


def test_on_gitlab_a_status_joins_the_head_pipeline_and_displaces_none(forge):
    forge.repository.push({"a.yaml": b""})
    request = open_request(forge, "change")
    with connect(Address.checked(**forge.address("gitlab"))) as client:
        for _ in range(2):
            pipeline = forge.repository.start_pipeline(request)
            assert client.status(client.request(1).status_on) is None
            client.set_status(client.request(1).status_on, Status(False, "Why"))
            assert (request.pipeline, forge.repository.status(request).state) == (pipeline, "pending")


def test_a_merge_is_refused_once_the_head_has_changed(client, forge):
    forge.repository.protected = False
    seen = client.request(open_request(forge, "change").number)
    forge.repository.push({"b.yaml": b""}, "change")
    with pytest.raises(ForgeError) as error:
        client.merge(seen)
    assert (error.value.status, forge.repository.requests[1].state) == (409, "open")


def test_on_github_the_last_status_that_a_commit_can_take_is_never_a_success(forge):
    forge.repository.push({"a.yaml": b""})
    request = open_request(forge, "change")
    forge.repository.statuses[forge.repository.head(request)] = [Posted(name="upgate", state="pending")] * 901
    with connect(Address.checked(**forge.address("github"))) as client, pytest.raises(ForgeError, match="limit"):
        client.set_status(client.request(1).status_on, Status(True, "Why"))
    assert forge.repository.status(request).state == "pending"
