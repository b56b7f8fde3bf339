"""Model-labelled cases, and the test suites of OLM, crdify and crd-schema-checker."""

import json

import pytest

from upgate.crd import check, parse_crd, read_crds
from upgate.errors import BadInput

# Where we say safe and the peer does not, with the reason. docs/crd.md has the same list.
DIFFERENCES = {
    "olm": {"oneof-removed": "a dropped oneOf admits every old value"},
    "crdify": {
        "descriptionchanged": "a description constrains nothing",
        "enumvalueadded": "every old value stays valid",
        "nullableadded": "every old value stays valid",
        "patternremoved": "every old value stays valid",
        "requiredfieldadded": "the field has a default, so no object lacks it",
    },
    "schema-checker": {
        "no_new_required_fields/cannot_require_array_element": "the list is new and optional, and minLength is for strings",
        "no_new_required_fields/cannot_require_array_element_when_embeded_in_new_required_field": "likewise",
    },
}


def cases(folder):
    return json.loads((folder / "cases.json").read_text())["cases"]


def test_semantics(reference_data):
    for case in cases(reference_data / "crd/semantics"):
        old, new = ([parse_crd(case[side], side)] for side in ("old", "new"))
        assert check(old, new).verdict == case["truth"], case["id"]
        if case["truth"] in ("breaks_stored", "undecidable"):
            seen = case["observed"]
            refused = any(seen.get(action, "ok") != "ok" for action in ("create_again", "update_sibling"))
            report = check(old, new, objects=lambda crd, version, case=case: [case["object"]])
            assert report.blocking == (refused or seen["read_before"] != seen["read_after_update"]), case["id"]


def test_real_releases(reference_data):
    folder = reference_data / "crd/real"
    for case in cases(folder):
        old, new = read_crds(folder / case["old"]), read_crds(folder / case["new"])
        objects = [case["witness"]] if "witness" in case else []
        report = check(old, new, stored_versions=case["stored_versions"], objects=lambda *_, objects=objects: objects)
        assert (report.verdict, report.blocking) == (case["truth"], case["truth"] != "safe"), case["id"]
        found = {
            (f.version, f.path, f.change, f.effect)
            for f in report.findings
            if f.effect != "safe" and not f.from_version
        }
        labelled = {
            (d["version"], d["path"], d["change"], d["effect"]) for d in case["differences"] if d["effect"] != "safe"
        }
        assert found == labelled, case["id"]


@pytest.mark.parametrize("peer", DIFFERENCES)
def test_each_difference_from_a_peer_has_a_reason(reference_data, peer):
    folder, differences = reference_data / "crd" / peer, {}
    for case in cases(folder):
        try:
            old = read_crds(folder / case["old"]) if case["old"] else []
            answer = "unsafe" if check(old, read_crds(folder / case["new"])).blocking else "safe"
        except BadInput:
            answer = "error"
        if answer != case["expected"]:
            differences[case["id"]] = answer
    expected = dict.fromkeys(DIFFERENCES[peer], "safe")
    # A bundle without CRDs is nothing to OLM. Given to a CRD check, it is probably the wrong file.
    assert differences == expected | ({"bundle-without-crd": "error"} if peer == "olm" else {})
