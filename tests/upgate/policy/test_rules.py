import pytest
from hypothesis import given
from hypothesis import strategies as st

from upgate.errors import BadInput
from upgate.policy.layers import merge, parse, read_layer
from upgate.policy.rules import HttpCheck, Policy


def test_an_empty_policy_is_the_defaults():
    assert merge([read_layer("# nothing yet")]) == Policy()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("soak_minute: 5", "there is no setting `soak_minute`. Did you mean `soak_minutes`?"),
        ("soak_minutes: -1", "at `soak_minutes`: expected a number >= 0"),
        ("soak_minutes: 30m", "at `soak_minutes`: expected a number"),
        ("alerts: {ignored: []}", "at `alerts`: there is no setting `ignored`. Did you mean `ignore`?"),
        ("alerts: {ignore: [a, [3]]}", "at `alerts.ignore[1]`"),
        ("gates: {nodes: warn, alerts: maybe}", "at `gates.alerts`: it must be block, required or warn"),
        ("checks: {a: {type: promql, query: up}}", "at `checks.a`: give a threshold"),
        ("checks: {a: {type: promql, query: up, min: 2, max: 1}}", "nothing could pass"),
        ("checks: {a: {type: promql, query: up, max: .nan}}", "checks.a.max"),
        ("checks: {a: {type: promql, query: up, maxi: 1}}", "Did you mean `max`?"),
        ("checks: {a: {type: sql}}", "at `checks.a.type`: it must be promql, http or object"),
        ("checks: {a: {query: up}}", "at `checks.a`: `type` is missing"),
        ("checks: {A b: {type: promql, query: up, max: 1}}", "at `checks`: names are lower-case"),
        ("checks: {a: {type: http, url: 'file:///x'}}", "must look like https://host/path"),
        ("checks: {a: {type: http, url: 'https://a.example', timeout_seconds: 600}}", "checks.a.timeout_seconds"),
        ("checks: {a: {type: object, kind: Secret, field: data.key}}", "does not check Secrets"),
        ("checks: {a: {type: object, kind: Node}}", "either `condition`"),
        ("prometheus: {url: 'https://a.example', token_env: UPGATE_DATABASE_URL}", "begins with UPGATE_CHECK_"),
        ("prometheus: {url: 'http://a.example', token_env: UPGATE_CHECK_A}", "only over TLS"),
        ("prometheus: {url: 'https://a.example', certificate_authority: x}", "PEM certificates"),
        ("prometheus: {uri: x}", "Did you mean `url`?"),
        ("- soak_minutes: 5", "must be a mapping"),
        ("a: 1\n---\nb: 2", "2 YAML documents"),
        ("soak_minutes: [", "line"),
    ],
)
def test_a_bad_policy_is_refused_with_its_place(text, said):
    with pytest.raises(BadInput) as raised:
        read_layer(text)
    assert said in raised.value.message


@pytest.mark.parametrize(
    "text",
    [
        "{url: 'https://me:hunter2@a.example'}",
        "{url: 'https://a.example?api_key=hunter2'}",
        "{url: 'https://a.example', token_env: hunter2}",
    ],
)
def test_a_secret_is_refused_without_being_quoted(text):
    with pytest.raises(BadInput) as raised:
        read_layer(f"prometheus: {text}")
    assert "hunter2" not in raised.value.message


def test_later_layers_win_setting_by_setting():
    fleet = {
        "soak_minutes": 30,
        "gates": {"alerts": "warn", "drains": "warn"},
        "alerts": {"ignore": ["A"], "watchdog": ""},
        "checks": {"shop": {"type": "promql", "query": "up", "min": 1}},
    }
    prod = {
        "gates": {"alerts": "block"},
        "alerts": {"ignore": ["B"]},
        "checks": {"shop": {"type": "http", "url": "https://shop.example"}},
    }
    merged = merge([fleet, prod])
    assert merged.soak_minutes == 30
    assert merged.gates == {"alerts": "block", "drains": "warn"}
    assert (merged.alerts.ignore, merged.alerts.watchdog) == (["B"], "")
    assert merged.checks == {"shop": HttpCheck(url="https://shop.example")}


def test_a_token_never_follows_another_layers_url():
    fleet = {"prometheus": {"url": "https://a.example", "token_env": "UPGATE_CHECK_A"}}
    assert merge([fleet, {"prometheus": {"url": "https://b.example"}}]).prometheus.token_env == ""


WORDS = st.sampled_from([*Policy.__struct_fields__, "type", "http", "object", "url", "ignore", "a.b", "labels", ""])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(WORDS, VALUES, max_size=2))
def test_anything_is_either_a_policy_or_bad_input(layer):
    try:
        parsed = parse(layer)
    except BadInput:
        return
    assert merge([layer, layer]) == parsed
