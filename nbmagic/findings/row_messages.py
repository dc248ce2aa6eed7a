"""Messages of the findings about rows and labels."""

from nbmagic.exceptions import quote_names
from nbmagic.findings import MIN_ROWS_TO_DISCLOSE, Finding
from nbmagic.findings.context import MessageContext


def render_shifted_columns(finding: Finding, context: MessageContext) -> str:
    return (
        "The last column is empty and the index holds data, as when each row ends in a separator. "
        "If so, every column holds the values of the next one. Read the file again with "
        "pd.read_csv(..., index_col=False)."
    )


def render_non_data_rows(finding: Finding, context: MessageContext) -> str:
    parameters = finding.parameters
    if n_headers := parameters.get("n_header_rows"):
        rows = (
            "row, which is an additional header row"
            if n_headers == 1
            else f"{n_headers} rows, which are additional header rows"
        )
        return (
            f"Dropped the first {rows}, such as survey questions or units. To skip them when "
            f"reading the file, use pd.read_csv(..., skiprows={[*range(1, n_headers + 1)]})."
        )
    row_numbers = quote_names(index + 1 for index in parameters["total_row_indices"])
    keywords = f" ({quote_names(parameters['keywords'])})" * bool(parameters["keywords"])
    return (
        f"Dropped row {row_numbers} of {parameters['n_rows']:,}{keywords}: a total row, whose "
        "numbers aggregate those of the other rows."
    )


def render_keyless_rows(finding: Finding, context: MessageContext) -> str:
    return (
        f"{context.format_columns(finding.columns)} is blank or unknown in "
        f"{finding.parameters['n_rows']:,} rows. They could belong to any group, so they were "
        "excluded from the scores. To use them, fill in each row's group, or give each row a "
        "unique value."
    )


def render_duplicate_rows(finding: Finding, context: MessageContext) -> str:
    return "About " * finding.parameters["is_estimated"] + (
        "{n_duplicates:,} of {n_rows:,} rows repeat another row in every used column. Duplicates "
        "were kept in the same fold, so no row was scored by a model trained on it. If they are "
        "unintended, remove them with frame.drop_duplicates()."
    ).format_map(finding.parameters)


def render_frequency_table(finding: Finding, context: MessageContext) -> str:
    parameters = finding.parameters
    cases = f"{parameters['n_cases']:,} cases"
    weights = (
        f"counts {cases}"
        if parameters["has_integer_weights"]
        else f"holds fractions. The smallest was taken as one case, which gives {cases}; pass the "
        "true counts for exact intervals"
    )
    return (
        f"The {parameters['n_rows']:,} rows are a frequency table, and "
        f"{context.format_columns(finding.columns)} {weights}. Each case was scored as a separate "
        "row."
    )


def render_inferred_task(finding: Finding, context: MessageContext) -> str:
    is_quantity = finding.parameters["task"] == "regression"
    choice = "a quantity, by regression" if is_quantity else "codes, with one class per value"
    condition = "If they are codes" if is_quantity else "If they are a quantity"
    return (
        f"The target {context.format_columns(finding.columns)} has "
        f"{finding.parameters['n_values']:,} distinct integers, which were modeled as {choice}."
        + context.format_advice(finding, condition)
    )


def render_target_outliers(finding: Finding, context: MessageContext) -> str:
    codes = ", ".join(f"{value:.15g}" for value in finding.parameters["sentinels"])
    causes = [f"a missing-value code ({codes})"] * bool(codes)
    causes += ["so far from all others that it is probably a typing error"] * finding.parameters[
        "has_outliers"
    ]
    return (
        f"{_format_dropped_rows(finding)} a value of {context.format_columns(finding.columns)} "
        f"that is {', or '.join(causes)}. It would distort every prediction and score."
        + context.format_advice(finding, "If these values are correct")
    )


def render_delimited_target(finding: Finding, context: MessageContext) -> str:
    return (
        f"The target {context.format_columns(finding.columns)} looks like several labels joined "
        f"by {finding.parameters['separator']!r}, but each combination was treated as one class."
        + context.format_advice(finding, "To split them")
    )


def render_imbalance(finding: Finding, context: MessageContext) -> str:
    parameters = finding.parameters
    # Fixed decimals would format a fraud rate as 0.0%.
    percent = f"{100 * parameters['fraction']:.2g}%"
    return (
        f"The class {context.format_classes([parameters['label']])} has only {percent} of the "
        f"{'total weight' if parameters['is_weighted'] else 'rows'}. Accuracy is uninformative "
        "for so rare a class, so check its recall."
        + context.format_advice(finding, "To raise the recall at the cost of more false positives")
    )


def render_tiny_classes(finding: Finding, context: MessageContext) -> str:
    labels, is_multilabel = finding.parameters["labels"], finding.parameters["is_multilabel"]
    noun, plural_noun = ("label", "labels") if is_multilabel else ("class", "classes")
    subject, verb, pronoun = (
        (noun, "has", "it") if len(labels) == 1 else (plural_noun, "have", "each")
    )
    return (
        f"The {subject} {context.format_classes(labels)} {verb} fewer than {MIN_ROWS_TO_DISCLOSE} "
        f"rows, too few to score. Add rows, or merge {pronoun} with another {noun}."
    )


def render_missing_labels(finding: Finding, context: MessageContext) -> str:
    text = f"{_format_dropped_rows(finding)} no label in {context.format_columns(finding.columns)}."
    if tokens := finding.parameters["missing_tokens"]:
        text += f" Values equal to {quote_names(tokens)} were parsed as missing labels."
    return text + context.format_advice(finding, "To keep them as classes")


def render_dropped_labels(finding: Finding, context: MessageContext) -> str:
    return (
        f"{_format_dropped_rows(finding)} none of the {finding.parameters['n_labels']:,} most "
        f"frequent labels in {context.format_columns(finding.columns)}. Increase top_labels to "
        "keep more rows."
    )


def _format_dropped_rows(finding: Finding) -> str:
    return "Dropped {n_dropped:,} of {n_rows:,} rows, which have".format_map(finding.parameters)
