from nbmagic.privacy.policy import ValuePolicy


def test_hide_and_reveal_override_the_classifier():
    policy = ValuePolicy(revealed_columns=["seller"], hidden_columns=["plan"])
    names, plans = ["Maria Okafor", "Wei Zhang"], ["basic", "premium"]
    assert policy.mark_values("seller", names) == policy.mark_classes("tier", plans) == [True] * 2
    assert policy.mark_values("buyer", names) == policy.mark_classes("plan", plans) == [False] * 2
    reasons = [("seller", "people"), ("plan", None), ("plan", "keys"), ("tier", None)]
    assert [policy.get_hidden_reason(*x) for x in reasons] == [None, "requested", "keys", None]
