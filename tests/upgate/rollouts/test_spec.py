import json
from types import SimpleNamespace

import pytest

from upgate.errors import BadInput
from upgate.policy.layers import read_layer
from upgate.rollouts import spec

YAML = """\
kind: Rollout
name: spring
labels: {release: 4.20, op: =}
targets: {kubernetes: 1.40, openshift: " 4.20.1 "}
waves:
  - &wave {name: first, size: 2, concurrency: 3}
  - {<<: *wave, name: rest, size: 100%}
windows: [{start: 22:00, end: 04:00, time_zone: UTC}]
"""
JSON = """{"kind": "Rollout", "name": "spring", "labels": {"release": 4.20, "op": "="},
"targets": {"kubernetes": 1.40, "openshift": " 4.20.1 "},
"waves": [{"name": "first", "size": 2, "concurrency": 3}, {"name": "rest", "size": "100%", "concurrency": 3}],
"windows": [{"start": "22:00", "end": "04:00", "time_zone": "UTC"}]}"""
FORMS = {
    "json": JSON,
    "bom": YAML.encode("utf-8-sig"),
    "crlf": YAML.replace("\n", "\r\n"),
    "powershell": YAML.replace("\n", "\r\n").encode("utf-16"),
    "empty documents": f"---\n---\n{YAML}---\n# nothing\n",
    "list": f'{{"kind": "List", "items": [{JSON}]}}',
    "typed list": f'{{"kind": "RolloutList", "items": [{JSON}]}}'.replace('"kind": "Rollout", ', ""),
    "array": f"[{JSON}]",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_file_reads_the_same(form):
    read = spec.read(FORMS[form])
    assert read == spec.read(YAML)
    assert (read.labels, read.waves[1].concurrency) == ({"release": "4.20", "op": "="}, 3)
    assert [read.request(each).target_version for each in ("kubernetes", "openshift")] == ["1.40", "4.20.1"]


def test_a_policy_keeps_versions_and_dates_as_written():
    text = (
        "soak_minutes: 30\r\nchecks: {v: {type: object, kind: X, field: spec.v, equals: 4.20}}\r\n"
        "freezes: {sale: {start: 2027-11-26, end: 2027-11-29 08:00:00, time_zone: UTC}}"
    )
    layer = read_layer(text.encode("utf-16"))
    assert json.dumps([layer["soak_minutes"], layer["checks"]["v"]["equals"]]) == '[30, "4.20"]'
    assert layer["freezes"]["sale"]["start"] == "2027-11-26"


def test_plan_options_keep_their_types():
    (read,) = spec.documents("targets: {clusterapi: {version: 1.40, options: {replicas: 3}}}", "file")
    assert read["targets"]["clusterapi"] == {"version": "1.40", "options": {"replicas": 3}}


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("concurrency", "concurency", "at `waves[0]`: there is no setting `concurency`. Did you mean `concurrency`?"),
        ("openshift:", "openshfit:", "at `targets.openshfit`: there is no such platform. Did you mean `openshift`?"),
        ("1.40", "{verison: 1.40}", "at `targets.kubernetes`: there is no setting `verison`. Did you mean `version`?"),
        ("1.40", "latest", "at `targets.kubernetes`: 'latest' is not a version"),
        ("1.40", "{version: 1.40, via: [next]}", "at `targets.kubernetes`: 'next' is not a version"),
        ("1.40", "{version: 1.40, mode: driven}", "at `targets.kubernetes.mode`: it must be drive, gate or git"),
        ("1.40", "{version: 1.40, options: {image: 4.20}}", "`targets.kubernetes.options`: 4.20 would be read as 4.2"),
        ("name: spring", "name: Spring", "at `name`: names are lower-case letters"),
        ("size: 2", "size: 0", "at `waves[0]`: `size` must be"),
        ("size: 2", "canary: true, failure_budget: 1", "a canary wave has no `failure_budget`"),
        ("name: rest", "name: first", "2 waves are named first"),
        ("labels: {release: 4.20, op: =}", "", "`labels` is missing"),
        ("04:00", "22:00", "at `windows[0]`: this window would never be open"),
    ],
)
def test_a_bad_rollout_is_told_its_place(old, new, said):
    with pytest.raises(BadInput) as raised:
        spec.read(YAML.replace(old, new), "spring.yaml")
    assert raised.value.message.startswith("spring.yaml ")
    assert said in raised.value.message


def test_a_small_wave_tries_each_platform_and_none_is_left_over():
    clusters = [SimpleNamespace(name=f"{kind}{n}", platform=kind, labels={}) for kind in "ab" for n in range(3)]
    waves = spec.divide(spec.read(YAML), clusters)
    assert [[each.name for each in wave] for wave in waves] == [["a0", "b0"], ["a1", "b1", "a2", "b2"]]
    with pytest.raises(BadInput, match="no wave takes b2"):
        spec.divide(spec.read(YAML.replace("100%", "50%")), clusters)
    with pytest.raises(BadInput, match="rest would have no cluster"):
        spec.divide(spec.read(YAML), clusters[:2])
