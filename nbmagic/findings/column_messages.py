"""Messages of the findings about how columns were parsed or why they were excluded."""

from nbmagic.exceptions import MAX_LISTED_NAMES
from nbmagic.findings import AffectedValues, Finding, ValueGroup
from nbmagic.findings.context import MessageContext

_AS_CATEGORIES = "To use every value exactly as written"
_AS_NUMBERS = "To use them as ordinary numbers"
# Code -> reason -> (template, condition under which to set the suggested option). {values}
# expands to counts and quoted values, and {merges} to groups of equivalent values.
TEMPLATES = {
    "identifier": {
        "identifier": (
            "Excluded {columns}: an ID or a name identifies rows, but does not generalize to new "
            "rows.",
            "To undo this",
        ),
        "contact": (
            "Excluded {columns}: the values are contact details or account numbers, which a model "
            "would have to store.",
            "To undo this",
        ),
        "people": (
            "Excluded {columns}: the values are names of people with few rows each, which do not "
            "generalize to new rows.",
            "To undo this",
        ),
    },
    "constant": {
        "constant": ("Excluded {columns}: every row has the same value.", ""),
        "empty": ("Excluded {columns}: every value is missing.", ""),
    },
    "unusable": {
        "only_stop_words": (
            "Excluded {columns}: the text contains only stop words.",
            "To count those too",
        ),
        "compound": (
            "Excluded {columns}: each value contains several numbers, like a blood pressure. "
            "Give each number a column of its own, with .str.split(..., expand=True).",
            "",
        ),
        "mixed_date_orders": (
            "Excluded {columns}: many dates are day first and many month first, so a date such as "
            "02/11/2022 could be either. Convert the rows of each source with "
            "pd.to_datetime(..., format=...).",
            "",
        ),
        "nested": (
            "Excluded {columns}: the values are dicts or lists of numbers. "
            "Give each part a column of its own, as pd.json_normalize does.",
            "",
        ),
    },
    "ambiguous_number": {
        "decimal_point": (
            "A comma or point before three digits could mark decimals or thousands: {values}. "
            "A comma was parsed as thousands, and a point as decimals. If that is wrong, convert "
            "with .str.replace('[^0-9,-]', '', regex=True).str.replace(',', '.')"
            ".apply(pd.to_numeric, errors='coerce').",
            "",
        ),
        "decimal_comma": (
            "A point before three digits could mark decimals or thousands: {values}. It was parsed "
            "as thousands. If that is wrong, convert with "
            ".str.replace('[^0-9.-]', '', regex=True).apply(pd.to_numeric, errors='coerce').",
            "",
        ),
        "minutes": (
            "Among three-part times, two-part times were parsed as minutes and seconds: {values}. "
            "If they are hours and minutes, write every value in three parts.",
            "",
        ),
        "hours": (
            "Among three-part times, two-part times were parsed as hours and minutes: {values}. "
            "If they are minutes and seconds, write every value in three parts.",
            "",
        ),
    },
    "mixed_units": {
        "other_units": (
            "Amounts in a different unit or currency from the rest of their column were not used "
            "as numbers: {values}. Each repeated value is a separate category, and the others are "
            "missing. Convert them to one unit.",
            "",
        ),
        "converted": ("Amounts were converted to their column's most frequent unit: {values}.", ""),
    },
    "ambiguous_date": {
        "day_first": (
            "In {columns}, the order of day and month is ambiguous. The day was parsed first. "
            "If that is wrong, convert with pd.to_datetime(..., dayfirst=False).",
            "",
        ),
        "month_first": (
            "In {columns}, the order of day and month is ambiguous. The month was parsed first. "
            "If that is wrong, convert with pd.to_datetime(..., dayfirst=True).",
            "",
        ),
        "serial_dates": (
            "In {columns}, the numbers could be spreadsheet serial dates. To use their months and "
            "weekdays too, convert with pd.to_datetime(..., unit='D', origin='1899-12-30').",
            "",
        ),
    },
    "placeholders": {
        "sentinels": (
            "Repeated values far from the rest of their column look like sentinels, so each was "
            "treated as a separate category and not as a measurement: {values}.",
            _AS_NUMBERS,
        ),
        "outliers": ("Extreme outliers were treated as missing: {values}.", _AS_NUMBERS),
    },
    "other_values": {
        "special_values": (
            "Among numbers or dates, other values were each kept as a separate category: {values}.",
            "",
        ),
    },
    "answer_sets": {
        "multi_select": (
            "In {columns}, each value was parsed as a set of answers, with one binary feature per "
            "answer.",
            "To treat each combination as one category",
        ),
    },
    "pooled": {
        "rare_categories": (
            "In {columns}, there are too many categories, so the rarest were pooled into one.",
            "If the values are free text",
        ),
        "rare_answers": ("In {columns}, the rarest answers were pooled into one.", ""),
        "rare_words": (
            "In {columns}, only the most frequent words were kept, so that words times classes "
            "stays within {max_word_entries:,}. To keep more words, merge classes or use fewer "
            "labels.",
            "",
        ),
    },
    "spellings": {
        "spellings": (
            "Different spellings were merged, and are shown as the most frequent one: {merges}.",
            _AS_CATEGORIES,
        ),
    },
    "letter_case": {
        "letter_case": (
            "Short codes that differ only in letter case were not merged: {merges}. If they are "
            "equivalent, convert the column with .str.upper().",
            "",
        ),
    },
    "missing_markers": {
        "missing_tokens": ("Parsed as missing: {values}.", _AS_CATEGORIES),
        "unparseable": (
            "Among numbers or dates, rare unparseable values were treated as missing: {values}.",
            _AS_CATEGORIES,
        ),
    },
    "numbers_as_text": {
        "numbers_as_text": (
            "In {columns}, numbers stored as text were parsed as numbers.",
            "If they are codes",
        ),
    },
}


def render_from_template(finding: Finding, context: MessageContext) -> str:
    template, condition = TEMPLATES[finding.code][finding.parameters["reason"]]
    affected_values = finding.parameters["affected_values"]
    text = template.format(
        columns=context.format_columns(finding.columns),
        values="; ".join(_format_values(affected, context) for affected in affected_values),
        merges="; ".join(_format_merges(affected, context) for affected in affected_values),
        **finding.parameters,
    )
    return text + context.format_advice(finding, condition)


def render_collinear_columns(finding: Finding, context: MessageContext) -> str:
    if finding.parameters["is_exact"]:
        original, *duplicates = finding.columns
        return (
            f"Excluded {context.format_columns(duplicates)}, which "
            f"duplicate{'s' * (len(duplicates) == 1)} {context.format_columns([original])} and "
            "would count it twice." + context.format_advice(finding, "To undo this")
        )
    return (
        f"{context.format_columns(finding.columns)} are nearly collinear. The naive Bayes "
        "variants count their information more than once; column_stacked corrects for that."
        + context.format_advice(finding, "To use only one")
    )


def _format_values(affected: AffectedValues, context: MessageContext) -> str:
    """Format a count and examples: 3 values in 'x' ('?' and 'N/A')."""
    count = f"{affected.n_rows:,} value{'s' * (affected.n_rows != 1)}"
    examples = (f" ({_format_group(group, context)})" for group in affected.groups if group.values)
    return f"{count} {_format_location(affected, context)}{''.join(examples)}"


def _format_merges(affected: AffectedValues, context: MessageContext) -> str:
    """Format groups of equivalent values: in 'x', 'Male' and 'male'; 2 more."""
    parts = [_format_group(group, context) for group in affected.groups if len(group.values) > 1]
    if n_more := affected.n_groups - len(parts):
        parts.append(f"{n_more:,} {'more' if parts else 'value' + 's' * (n_more > 1)}")
    return f"{_format_location(affected, context)}, {'; '.join(parts)}"


def _format_location(affected: AffectedValues, context: MessageContext) -> str:
    if len(affected.columns) == 1:
        return f"in {context.format_columns(affected.columns)}"
    return f"in {len(affected.columns):,} more columns"


def _format_group(group: ValueGroup, context: MessageContext) -> str:
    texts = [context.format_value(value) for value in group.values[:MAX_LISTED_NAMES]]
    if n_more := len(group.values) - len(texts) + group.n_omitted:
        texts.append(f"{n_more:,} more")
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))
