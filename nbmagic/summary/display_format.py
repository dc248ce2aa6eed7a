"""The display format of a numeric column, inferred so that reports match the input."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from nbmagic import formatting
from nbmagic.parsing.numbers import TIME_OF_DAY, Amount, NumberFormat

_AFFIXED_NUMBER_PATTERN = re.compile(r"[-+]?([^\d\s.,()+-]* ?)-?([\d.,' ]*\d)([^\d()]*)")
_UNITS_PER_DAY = ((" days", 1), (" hours", 24), (" minutes", 1_440), (" seconds", 86_400))
# If the maximum duration is fewer units than this, use the next smaller unit
MIN_DURATION_UNITS = 5
SEXAGESIMAL_STEPS = (1, 5, 15, 30, 60)  # minutes of an hour, or seconds of a minute


@dataclass(frozen=True)
class DisplayFormat:
    """Formats numbers with a column's prefix, suffix and unit."""

    prefix: str = ""
    suffix: str = ""
    scale: float = 1  # display units per model unit: 24 to display days as hours
    is_sexagesimal: bool = False  # 9.5 is displayed as 9:30
    is_time_of_day: bool = False  # as opposed to a duration
    is_12_hour: bool = False
    is_grouped: bool = False  # 1470 is displayed as 1,470 without an affix too; not for years
    censored_labels: dict[float, str] = field(default_factory=dict)  # such as 0.5 -> "<0.5"

    @classmethod
    def from_raw_values(
        cls, number_format: NumberFormat, raw_values: Sequence[str], max_value: float
    ) -> "DisplayFormat":
        """Infer the format from distinct `raw_values`, which must include the censored ones."""
        time_matches = [
            match for text in raw_values if (match := TIME_OF_DAY.fullmatch(text.lower()))
        ]
        if len(time_matches) > len(raw_values) / 2:
            is_12_hour = any(match[5] for match in time_matches)
            is_time_of_day = number_format.unit == "h" and (is_12_hour or 12 < max_value <= 24)
            return cls(is_sexagesimal=True, is_time_of_day=is_time_of_day, is_12_hour=is_12_hour)
        if number_format.is_duration:
            return cls(suffix=f" {number_format.unit}")
        if number_format.unit == "day" and not any(map(Amount.from_text, raw_values)):
            candidate_units = (x for x in _UNITS_PER_DAY if max_value * x[1] >= MIN_DURATION_UNITS)
            suffix, scale = next(candidate_units, _UNITS_PER_DAY[-1])
            return cls(suffix=suffix, scale=scale)
        return cls(
            *_infer_affixes(number_format, raw_values),
            censored_labels=_find_censored_labels(number_format, raw_values),
        )

    def to_difference_format(self) -> "DisplayFormat":
        """Return the format in which times differ by a duration, and percentages by points."""
        suffix = " pp" if self.suffix.strip() == "%" else self.suffix
        return replace(self, suffix=suffix, is_grouped=True, is_time_of_day=False, is_12_hour=False)

    def round_value(self, value: float, precision: float, unit: float = 0) -> float:
        """Round `value` to a round step within `precision`, or to `unit` if that is larger."""
        step = 10.0 ** math.floor(math.log10(max(precision * self.scale, 1e-300))) / self.scale
        if self.is_sexagesimal:
            step = max(x for x in SEXAGESIMAL_STEPS if x <= max(precision * 60, 1)) / 60
        step = max(step, unit)
        return float(f"{round(value / step) * step:.14g}")

    def format_number(self, value: float) -> str:
        if self.is_sexagesimal:
            return self._format_sexagesimal(value)
        value = float(f"{value * self.scale:.12g}")
        is_grouped = self.is_grouped or bool(self.prefix or self.suffix)
        digits = formatting.format_number(abs(value), grouped=is_grouped)
        return f"{'-' * (value < 0)}{self.prefix}{digits}{self.suffix}"

    def format_range(self, low: float | None, high: float | None) -> str:
        """Format a range in which None is an open end."""
        start, end = ("" if bound is None else self.format_number(bound) for bound in (low, high))
        if not start or not end:
            return (
                f"up to {end}"
                if end
                else f"{start} or {'later' if self.is_time_of_day else 'more'}"
            )
        return end if start == end else f"{start.removesuffix(self.suffix)} to {end}"

    def format_observed_value(self, value: float) -> str:
        """Format a value that occurs in the data, which unlike a range bound may be censored."""
        return self.censored_labels.get(value) or self.format_number(value)

    def to_raw_value(self, value: float) -> float | str:
        """Return an input that the column's parser maps to `value`; a bare 0.5 could mean 50%."""
        return f"{value:f}%" if "%" in self.suffix else value

    def _format_sexagesimal(self, value: float) -> str:
        hours, minutes = divmod(round(max(value, 0) * 60), 60)
        if self.is_12_hour:
            return f"{(hours - 1) % 12 + 1}:{minutes:02} {'am' if hours % 24 < 12 else 'pm'}"
        return f"{hours:0{1 + self.is_time_of_day}}:{minutes:02}"


def _infer_affixes(number_format: NumberFormat, raw_values: Sequence[str]) -> tuple[str, str]:
    """Return the most frequent prefix and suffix that do not rescale the number, as "k" does."""
    affix_counts: Counter[tuple[str, str]] = Counter()
    for text in raw_values:
        match, amount = _AFFIXED_NUMBER_PATTERN.fullmatch(text), Amount.from_text(text)
        if match and amount and not amount.is_bound and not number_format.has_other_unit(text):
            is_unscaled = abs(number_format.parse_value(text)) == abs(
                amount.to_float(number_format.decimal_mark)
            )
            affix_counts[match[1], match[3] * is_unscaled] += bool(
                match[1] or (match[3] and is_unscaled)
            )
    return max(+affix_counts, key=affix_counts.__getitem__, default=("", ""))


def _find_censored_labels(
    number_format: NumberFormat, raw_values: Sequence[str]
) -> dict[float, str]:
    """Map values to censored labels. "0.5" and "<0.5" parse equally, so together they are
    "≤0.5".
    """
    texts_by_value = defaultdict(list)
    for text in raw_values:
        amount = Amount.from_text(text)
        texts_by_value[number_format.parse_value(text)].append(
            text if amount and amount.is_bound else None
        )
    labels = {}
    for value, texts in texts_by_value.items():
        if label := next(filter(None, texts), None):
            inclusive_label = label.replace("=", "").replace("<", "≤").replace(">", "≥")
            labels[value] = formatting.format_name(label if all(texts) else inclusive_label)
    return labels
