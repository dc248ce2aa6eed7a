"""The names, disclosure policy and advice format with which a finding is rendered."""

from collections.abc import Hashable, Iterable

from nbmagic.exceptions import MAX_LISTED_NAMES, quote_names
from nbmagic.findings import Finding, QuotedValue
from nbmagic.formatting import format_amount


class MessageContext:
    """Renders for `Comparison.findings`: original names, all values and inline options.

    Pages that can be shared override these methods.
    """

    def format_columns(self, names: Iterable[Hashable]) -> str:
        return quote_names(names)

    def format_classes(self, labels: Iterable[Hashable]) -> str:
        return quote_names(labels)

    def format_value(self, value: QuotedValue) -> str:
        return quote_names([value.text])

    def format_target_amount(self, amount: float) -> str:
        """Format an error or a value of a numeric target."""
        return format_amount(amount)

    def can_quote(self, value: QuotedValue) -> bool:
        return True

    def format_option(self, option: str, value: object) -> str:
        """Return the closing clause that suggests setting `option` to `value`."""
        if isinstance(value, list) and len(value) > MAX_LISTED_NAMES:
            return f"add {option} = [{value[0]!r}, ...]."
        return f"add {option} = {value!r}."

    def format_advice(self, finding: Finding, condition: str) -> str:
        """Return " <condition>, add <option>.", or "" if `finding` suggests no option."""
        if finding.suggested_option is None:
            return ""
        return f" {condition}, {self.format_option(*finding.suggested_option)}"
