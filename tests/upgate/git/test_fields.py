"""Editing a field changes its value, and no other byte."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from upgate.errors import BadInput
from upgate.git.fields import File
from upgate.git.source import Edit


def edit(field="spec.version", **more):
    return Edit(**{"path": "prod.yaml", "field": field, "value": "{version}"} | more)


@pytest.mark.parametrize(
    ("text", "field"),
    [
        ("spec:\n  version: OLD\n", "spec.version"),
        ("\ufeff# é 🚀 v1.33.4\r\nspec:\r\n    version:   'OLD'  # v1.33.4\r\n\r\n", "spec.version"),
        ('spec:\n  version: &v !!str "OLD"\nother: *v', "spec.version"),
        ("spec: {é: 1, version: OLD,b: 2}", "spec.version"),
        ("spec:\n  version: >-  # v1.33.4\n    OLD\nnext: 1\n", "spec.version"),
        ("spec:\n  version:\n    OLD\n", "spec.version"),
        ("---\nkind: A\n---\n\n---\nspec:\n  version: OLD\n...\n", "spec.version"),
        ("base: &base {version: v1.33.4}\nspec:\n  <<: *base\n  version: OLD\n", "spec.version"),
        ("pools:\n- version: v1.33.4\n- version: OLD\n", "pools[1].version"),
        ("pools:\n- OLD\n", "pools.0"),
        ("labels:\n  a.io/version: OLD\n", "labels[a.io/version]"),
        ('{\n\t"é": "\\ud83d\\ude80 \\/",\r\n\t"spec":{"version":"OLD"}\n}', "spec.version"),
        ('[{"version": "OLD"}]', "[0].version"),
        ('{"note": "a\u2028b\x85c", "spec": {"version": "OLD"}}', "spec.version"),
        ("spec:\n  # A line separator ends this comment.\u2028  version: OLD\n", "spec.version"),
    ],
)
def test_only_the_value_changes(text, field):
    file = File("prod.yaml", text.replace("OLD", "v1.33.4").encode())
    assert file.field(edit(field)).value == "v1.33.4"
    assert file.rewrite({edit(field): "v1.34.10+rke2r1"}) == text.replace("OLD", "v1.34.10+rke2r1").encode()


@pytest.mark.parametrize(
    ("old", "value", "new"),
    [("1.28", "1.29", "1.29"), ("1.29", "1.30", '"1.30"'), ("'1.29'", "1.30", "'1.30'"), ("stable", "1.31", '"1.31"')],
)
def test_a_minor_is_quoted_only_if_it_would_be_misread(old, value, new):
    file = File("prod.yaml", f"spec:\n  version: {old} # EKS\n".encode())
    assert file.rewrite({edit(): value}) == f"spec:\n  version: {new} # EKS\n".encode()
    assert file.field(edit()).diff(old.strip("'"), value) == [f"-  version: {old} # EKS", f"+  version: {new} # EKS"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no file"),
        (b"spec: {}", "no field"),
        (b"spec:\n  version: a\n  version: a\n", "2 times, on lines 2, 3"),
        (b"spec:\n  version: a\n  version: b\n", "twice"),
        (b"spec: {version: a}\n---\nspec: {version: b}\n", "2 times, on lines 1, 3"),
        (b"v: &v a\nspec:\n  version: *v\n", "alias of line 1"),
        (b"v: &v {version: a}\nspec: *v\n", "alias"),
        (b"v: &v {version: a}\nspec:\n  <<: *v\n", "alias"),
        (b"spec:\n  version:\n", "one value"),
        (b"spec:\n  version: [a]\n", "one value"),
        (b"spec:\n  version: {{ .Values.version }}\n", "render it first"),
        (b"spec:\n\tversion: a\n", "line 2"),
        ("spec: {version: a}".encode("utf-16"), "UTF-8"),
        (b"[" * 100_000, "nest"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_cannot_be_edited_says_why(content, cause):
    file = File("prod.yaml", content)
    assert cause in file.field(edit()).problem
    with pytest.raises(BadInput):
        file.rewrite({edit(): "v1"})


def test_a_plain_value_that_looks_like_an_escape_is_read_as_it_is():
    assert File("prod.yaml", rb"spec: {version: a\ud800}").field(edit()).value == r"a\ud800"


def test_an_object_picks_one_of_several_documents():
    pool = "kind: NodePool\nmetadata: {{name: {}}}\nspec: {{version: {}}}\n"
    file = File("prod.yaml", "---\n".join([pool.format("a", "v1"), pool.format("b", "v1")]).encode())
    assert file.rewrite({edit(object="NodePool/b"): "v2"}).decode().endswith(f"v1}}\n---\n{pool.format('b', 'v2')}")


@settings(max_examples=40)
@given(st.dictionaries(st.text(max_size=5), st.text(max_size=5)), st.sampled_from([None, 2, "\t"]), st.booleans())
def test_any_json_around_the_field_stays(around, indent, escaped):
    def dumped(version):
        document = {"a": around, "spec": {"version": version}, "z": around}
        return json.dumps(document, indent=indent, ensure_ascii=escaped).encode()

    assert File("prod.json", dumped("1.29")).rewrite({edit(): "1.30"}) == dumped("1.30")


@pytest.mark.parametrize(
    ("template", "version", "value", "declared"),
    [
        ("{version}", "v1.34.2+k3s1", "v1.34.2+k3s1", "v1.34.2+k3s1"),
        ("v{version}", "v1.34.2", "v1.34.2", "v1.34.2"),
        ("stable-{minor}", "4.20.1", "stable-4.20", "4.20"),
        ("quay.io/ocp-release:{version}-multi", "4.20.1", "quay.io/ocp-release:4.20.1-multi", "4.20.1"),
    ],
)
def test_a_template_gives_a_value_and_its_version_back(template, version, value, declared):
    assert edit(value=template).value_for(version) == value
    assert edit(value=template).version_in(value) == declared


def test_compact_json_stays_json_and_its_diff_shows_no_other_entry():
    file = File("prod.json", b'{"key":"hunter2","spec":{"version":1.33},"password":"hunter2"}')
    assert json.loads(file.rewrite({edit(): "v1.34.2"}))["spec"] == {"version": "v1.34.2"}
    assert file.field(edit()).diff("1.33", "1.34") == ['-…,"spec":{"version":1.33},…', '+…,"spec":{"version":1.34},…']
