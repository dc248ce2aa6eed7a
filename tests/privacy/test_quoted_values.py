from nbmagic import compare


def test_compare_retains_only_quoted_values_without_pii(mixed):
    heights = mixed["height"].round(2).astype(str)
    result = compare(mixed.assign(height=["ask Dr Jones", "declined", *heights[2:]]), "y", cv=2)
    (finding,) = result.summary.findings
    assert [value.text for value in finding.quoted_values] == ["declined"]
