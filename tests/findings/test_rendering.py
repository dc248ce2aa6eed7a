import pytest

from nbmagic.findings import FINDING_CODES, Finding
from nbmagic.findings.context import MessageContext
from nbmagic.findings.rendering import RENDERERS, render_message
from nbmagic.schema_inference.column_findings import FINDING_TYPES, build_column_findings


class UppercaseContext(MessageContext):
    def format_columns(self, names):
        return "+".join(name.upper() for name in names)

    format_classes = format_columns

    def can_quote(self, value):
        return value.n_rows >= 5

    def format_option(self, option, value):
        return f"<{option}>"


def build_finding(notice, groups):
    (finding,) = build_column_findings({"weight": {notice: groups}}, {"weight": []})
    return finding


def test_every_code_has_renderer():
    assert set(RENDERERS) == set(FINDING_CODES)


@pytest.mark.parametrize("notice", FINDING_TYPES)
def test_column_message_takes_names_and_advice_from_context(notice):
    finding = build_finding(notice, [{"a": 9, "A": 7}])
    message = render_message(finding, UppercaseContext())
    assert "WEIGHT" in message
    assert "weight" not in message
    assert message.endswith(">") == (finding.suggested_option is not None)


def test_class_name_and_option_come_from_context():
    parameters = {"label": "fraud", "fraction": 0.004, "is_weighted": False}
    finding = Finding("imbalance", ("y",), parameters, ("balance", True))
    assert "'fraud'" in render_message(finding)
    assert render_message(finding).endswith("balance = True.")
    assert "FRAUD" in render_message(finding, UppercaseContext())
    assert render_message(finding, UppercaseContext()).endswith("<balance>")


def test_one_undisclosable_value_redacts_all_but_missing_tokens():
    finding = build_finding("unparseable", [{"declined": 9, "amputee": 1, "N/A": 2}])
    assert "12 values in 'weight' ('declined', 'amputee' and 'N/A')" in render_message(finding)
    assert "12 values in WEIGHT ('N/A')" in render_message(finding, UppercaseContext())


def test_finding_retains_only_listed_values():
    finding = build_finding("unparseable", [{f"note {index}": 1 for index in range(50)}])
    assert len(finding.quoted_values) == 8
    assert "'note 7' and 42 more)" in render_message(finding)
