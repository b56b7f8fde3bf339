"""The client commands, against the product on a real socket."""

import json
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from dashboard.db import clock
from tests.journeys.test_waves import cordon
from tests.support.fleet import NEW
from tests.support.hooks import job, require
from upgate.cli.remote import Remote, Unreachable

FILE = f"""\
kind: Policy
name: prod
rules: {{soak_minutes: 5, approval: {{change_number: "CHG[0-9]+"}}}}
---
kind: Rollout
name: spring
labels: {{}}
targets: {{kubernetes: {NEW}}}
waves: [{{name: all, size: 2}}]
"""


def test_a_pipeline_waits_for_approval_acts_and_reports_back(upgate, fleet, product):
    fleet.plain("eks")
    upgrade = upgate("plan", "eks", "--to", "1.34", "-o", "json")
    step = f"step/{upgrade['steps'][0]['id']}"
    product.work()
    assert "eks" in upgate("list")
    assert "Waiting for: Approval" in upgate("wait", step, "--take", "--timeout", "0", status=3)
    upgate("finish", step, status=1)
    assert "no terminal" in upgate("approve", "cluster/eks", status=2)
    assert "has changed" in upgate("approve", step, "--evidence", "old", status=1)
    upgate("approve", step, "--evidence", upgate("show", step, "-o", "json")["evidence"])
    upgate("hold", "fleet", "-m", "Outage")
    upgate("wait", step, "--take", "--exit-on-hold", status=4)
    upgate("release", "fleet")
    assert upgate("wait", step, "--take", "-o", "json")["state"] == "running"
    assert "taken already" in upgate("wait", step, "--take", status=1)

    assert upgate("finish", step, "-o", "json")["state"] == "running"  # A report alone does not move a kubelet.
    fleet.roll_node("eks")
    product.work()
    upgate("wait", f"upgrade/{upgrade['id']}")
    assert "| Pool workers to 1.34 | done | admin |" in upgate("report", f"upgrade/{upgrade['id']}")
    table = upgate("report", f"upgrade/{upgrade['id']}", "--replacements")
    assert "node-0,node-0,workers,updated,True,,,v1.33.4,v1.34.2," in table


def test_files_are_applied_once_and_a_rollout_is_run_by_name(upgate, fleet, product, tmp_path):
    fleet.plain("a", "b")
    path = tmp_path / "fleet.yaml"
    path.write_text(FILE.replace("size", "sise"))
    assert f"{path}, document 2, is wrong at `waves[0]`" in upgate("apply", "-f", str(path), status=2)
    path.write_text(FILE, encoding="utf-16")
    assert "Wave all: 2 clusters" in upgate("apply", "-f", str(path), "--dry-run")
    for result in ("created", "unchanged"):
        assert [each["result"] for each in upgate("apply", "-f", str(tmp_path), "-o", "json")["results"]] == [
            result
        ] * 2
    product.work()
    assert "change number" in upgate("approve", "rollout/spring", "--yes", status=2)
    upgate("approve", "wave/spring/all", "--yes", "--change", "CHG1")
    path.write_text(FILE.replace("soak_minutes: 5", "soak_minutes: 6"))
    assert upgate("apply", "-f", str(path), "--dry-run").count("alters soak_minutes") == 2
    upgate("reject", f"step/{fleet.step('a')['id']}", "-m", "No \x1b[2J")
    assert "\x1b" not in upgate("show", "rollout/spring")
    product.work()
    assert "stopped" in upgate("wait", "rollout/spring", status=1)
    upgate("skip", "member/spring/a", "-m", "Later")
    assert "## Skipped" in upgate("report", "rollout/spring")
    upgate("retry", "member/spring/a")
    upgate("release", "rollout/spring")
    product.work()
    upgate("wait", "rollout/spring", "--for", "ready")


def test_a_plan_is_waived_approved_whole_and_cancelled(upgate, fleet, product):
    fleet.plain("eks")
    cordon(fleet, "eks")
    product.poll()
    first, last = product.plan("eks", NEW, options={"manual": {"after": ["Smoke test"]}})["steps"]
    waive = ("waive", "cluster/eks", "nodes", "-m", "Being repaired")
    assert upgate(*waive, "--yes", "-o", "json")["state"] == "ready"
    assert upgate(*waive, "--withdraw", "-o", "json")["state"] == "blocked"
    upgate(*waive, "--yes")

    assert "days ahead" in upgate("approve", "cluster/eks", "--whole-plan", "--not-before", "9999-12-31", status=2)
    until = (clock.now() + timedelta(minutes=5)).isoformat()
    terms = ("--yes", "--not-after", until, "--may-overrun", "--confirm-at", f"step/{last['id']}")
    upgate("approve", "cluster/eks", *terms, status=2)
    upgate("approve", "cluster/eks", "--whole-plan", *terms)
    assert product.step(first)["takeable"]
    assert product.step(last)["approvals"][0]["confirm_again"]
    assert upgate("cancel", "cluster/eks", "-m", "Withdrawn", "-o", "json")["state"] == "cancelled"
    upgate("cancel", "cluster/eks", "-m", "Withdrawn", status=1)


def test_bad_input_names_the_remedy(upgate):
    assert "UPGATE_URL" in upgate("list", status=2, UPGATE_URL="")
    assert "unencrypted" in upgate("list", status=2, UPGATE_URL="http://upgate.invalid")
    assert "hunter2" not in upgate("list", status=2, UPGATE_URL="http://:hunter2@upgate.invalid")
    assert "UPGATE_TOKEN" in upgate("list", status=2, UPGATE_TOKEN="")
    assert "token is unknown" in upgate("list", status=1, UPGATE_TOKEN="0" * 64)
    assert "rollout/NAME" in upgate("wait", "12", status=2)
    assert "upgate list rollouts" in upgate("show", "rollout/none", status=2)


def test_releasing_a_wave_that_does_not_exist_releases_no_other(upgate, fleet):
    fleet.plain("eks")
    upgate("hold", f"wave/{fleet.create()['waves'][0]['id']}", "-m", "Outage")
    upgate("release", "wave/0", status=2)
    assert len(upgate("list", "holds", "-o", "json")["results"]) == 1


def test_a_proxys_error_that_is_cut_short_is_worth_trying_again(monkeypatch):
    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 100\r\n\r\nBad")

    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), Proxy) as server:
        Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(Unreachable, match="502"):
            Remote(f"http://127.0.0.1:{server.server_port}", "token").get("clusters/")


def test_an_auditor_saves_and_verifies_a_bundle_and_exports_the_trail(upgate, fleet, product, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fleet.plain("eks")
    name = f"rollout-{fleet.create()['id']}-evidence.zip"
    (tmp_path / "key.pem").write_text(product.api.get("signing-key/")["public_key"])
    assert upgate("evidence", "rollout/spring").strip() == name
    upgate("evidence", "rollout/spring", status=2)
    upgate("evidence", "upgrade/999", status=2)
    assert {each.name for each in tmp_path.iterdir()} == {name, "key.pem"}
    assert upgate("verify", name, "--key", "key.pem", "-o", "json")["origin"]["created_by"] == "admin"

    filters = ("--rollout", "spring", "--actor", "admin", "--since", "2020-01-01T00:00+01:00")
    listed = upgate("audit", *filters, "-o", "json")["results"]
    assert {each["action"] for each in listed} == {"rollout.planned", "upgrade.planned"}
    assert list(map(json.loads, upgate("audit", *filters, "--export", "jsonl").splitlines())) == listed
    assert len(upgate("audit", *filters, "--export", "csv").splitlines()) == len(listed) + 1
    assert "spring" in upgate("audit")
    upgate("audit", "--until", "soon", "--export", "csv", status=2)


def test_show_reviews_every_subject_that_approve_takes(upgate, fleet, product, tmp_path):
    fleet.plain("eks")
    upgate("show", "cluster/eks", status=1)
    (tmp_path / "fleet.yaml").write_text(FILE)
    upgate("apply", "-f", str(tmp_path))
    product.work()
    plan = upgate("show", "cluster/eks", "-o", "json")
    wave = upgate("show", "rollout/spring", "--review", "-o", "json")
    of_plan = dict.fromkeys(["cluster/eks", f"upgrade/{plan['upgrade']}", f"step/{plan['steps'][0]['id']}"], plan)
    for subject, review in (of_plan | dict.fromkeys(["rollout/spring", "wave/spring/all"], wave)).items():
        assert review["evidence"] in upgate("show", subject, "--review")
        assert review["evidence"] in (markdown := upgate("show", subject, "--markdown"))
        assert markdown.startswith("# ")
    day = f"{clock.now() + timedelta(days=30):%F}"
    later = upgate("show", "cluster/eks", "--not-before", f"{day}T00:00Z", "-o", "json")
    assert later["steps"][0]["starts_at"] == f"{day}T00:00:00Z"
    upgate("show", "cluster/eks", "--not-before", "soon", status=2)


def test_a_failed_hook_is_shown_retried_and_waived(upgate, fleet, product):
    fleet.plain("eks")
    require(product, {"backup": job("missing", "before", "pool")})
    (step,) = product.plan("eks", NEW)["steps"]
    assert "Hook, pending: Run the hook backup" in upgate("approve", "cluster/eks", "--yes")
    product.work()
    assert "Its hooks: backup" in upgate("retry", "cluster/eks", "--hook", "other", status=2)
    assert upgate("retry", "cluster/eks", "--hook", "backup", "-o", "json")["hooks"][0]["state"] == "pending"
    product.work()
    assert "Hook, failed, waived" in upgate("waive", "cluster/eks", "hook-backup", "-m", "Done by hand", "--yes")
    assert product.step(step)["takeable"]
