import pytest

from upgate.errors import BadInput
from upgate.policy.layers import merge, read_layer


@pytest.mark.parametrize(
    ("entries", "complaint"),
    [
        ("[{}]", "give 1 to 20 labels"),
        ("[TargetDown]", "give 1 to 20 labels"),
        ("[{cluster: {cluster}}]", "without quotes"),
        ("[{cluster: '{name}'}]", "only placeholder"),
        ("[{alertname: ''}]", "one line"),
        ("[{alertname: 'Kube.*'}]", "no pattern"),
        ("[{alert-name: A}]", "label's name"),
        ("[{spot: true}]", "Quote words"),
        ("{alertname: A}", "silences"),
        (str([{"a": "b"}] * 21), "at most 20"),
    ],
)
def test_an_entry_that_would_not_match_as_meant_is_refused(entries, complaint):
    with pytest.raises(BadInput, match=complaint):
        read_layer(f"silences: {entries}")


def test_an_unquoted_number_is_matched_as_it_was_written():
    assert read_layer("silences: [{version: 4.20}]") == {"silences": [{"version": "4.20"}]}


def test_a_narrower_policy_cannot_use_silences_to_pass_a_required_gate():
    required, elsewhere = {"gates": {"alerts": "required"}}, {"alertmanager": {"url": "https://other.example"}}
    honoring = {"alerts": {"honor_silences": True}}
    assert not merge([required, honoring]).alerts.honor_silences
    assert merge([required | honoring, elsewhere]).alertmanager is None
    assert merge([required, elsewhere]).alertmanager
