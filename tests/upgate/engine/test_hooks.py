"""Which hooks a step has, and what an approval of them is bound to."""

from typing import get_args

import msgspec
import pytest

from tests.support.hooks import job, webhook
from upgate.engine.decisions import Evidence
from upgate.engine.hooks import hook_write
from upgate.engine.policies import read_policy
from upgate.errors import BadInput
from upgate.plugins.plan import Plan, StepKind, StepSpec
from upgate.plugins.step import StepContext
from upgate.policy.layers import merge, overruled
from upgate.policy.rules import StepKinds
from upgate.snapshots.model import Snapshot

BACKUP = job("backup", "before", "control_plane")
CONTROL_PLANE = StepSpec(kind=StepKind.CONTROL_PLANE, driver="openshift", title="Control plane", to_version="4.18.11")


def context(step=CONTROL_PLANE, **hooks):
    snapshot, plan = Snapshot(name="prod", platform="openshift"), Plan(target_version=None, steps=[step])
    return StepContext(snapshot=snapshot, plan=plan, position=0, now=None, policy=merge([{"hooks": hooks}]))


def digest(**hooks):
    return Evidence.of(context(**hooks), [], []).digest


def test_the_digest_of_a_step_with_no_hook_is_what_it_was_before_there_were_hooks():
    assert digest() == digest(smoke=job("smoke", "after", "pool")) == "da04d6eb556fff6c2f258e6bce2ce0d5"


def test_an_approval_is_bound_to_what_each_hook_runs_and_when():
    changes = [{}, {"cron_job": "other"}, {"namespace": "other"}, {"when": "after"}, {"management_cluster": True}]
    assert len({digest(), *(digest(backup=BACKUP | each) for each in changes)}) == len(changes) + 1


def test_a_new_deadline_does_not_run_a_hook_again_but_a_new_template_does():
    def key(**changes):
        return hook_write("backup", context(backup=BACKUP | changes)).key

    assert key() == key(deadline_minutes=5) != key(cron_job="other")


@pytest.mark.parametrize(
    ("more", "hooks"),
    [
        ({}, ["manual"]),
        ({"to_version": "1.34"}, ["control-plane", "manual"]),
        ({"to_version": "1.34", "pool": "a"}, ["pool", "manual"]),
    ],
)
def test_a_step_that_a_tool_carries_out_has_the_hooks_of_what_it_upgrades(more, hooks):
    step = StepSpec(kind=StepKind.MANUAL, driver="manual", title="By hand", **more)
    for_each_kind = {kind.replace("_", "-"): job("x", "after", kind.value) for kind in StepKind}
    assert list(context(step, **for_each_kind).hooks) == hooks
    assert set(get_args(get_args(get_args(StepKinds)[0])[0])) == set(StepKind)


@pytest.mark.parametrize("narrower", [{}, {"backup": BACKUP | {"steps": ["repair"]}}, {"smoke": BACKUP}])
def test_a_narrower_policy_can_only_add_hooks(narrower):
    layers = [{"hooks": {"backup": BACKUP}}, {"hooks": narrower}]
    hooks = merge(layers).hooks
    assert (hooks["backup"], set(hooks)) == (merge(layers[:1]).hooks["backup"], {"backup", *narrower})
    assert overruled(layers) == (["hooks.backup"] if "backup" in narrower else [])


@pytest.mark.parametrize(
    ("hook", "says"),
    [
        (BACKUP | {"when": "during"}, "`hooks.x.when`: it must be after or before"),
        (BACKUP | {"steps": ["workers"]}, "`hooks.x.steps[0]`: it must be control_plane, "),
        (BACKUP | {"cron_job": "../secrets"}, "`cron_job` must be a Kubernetes name"),
        (BACKUP | {"cronjob": "a"}, "Did you mean `cron_job`?"),
        (BACKUP | {"type": "script"}, "it must be job or webhook"),
        (webhook("https://ci.example", "after", "pool", secret_env="UPGATE_SECRET_KEY"), "begins with UPGATE_CHECK_"),
        (webhook("https://ci.example?token=1", "after", "pool"), "may hold no password"),
    ],
)
def test_a_bad_hook_is_refused_with_its_place(hook, says):
    with pytest.raises(BadInput) as refusal:
        read_policy(msgspec.json.encode({"hooks": {"x": hook}}))
    assert says in refusal.value.message
