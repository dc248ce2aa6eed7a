"""Messages of the findings that affect how the scores must be interpreted."""

from collections.abc import Mapping

from nbmagic.findings import Finding
from nbmagic.findings.context import MessageContext


def render_leak(finding: Finding, context: MessageContext) -> str:
    mechanism, excluded = finding.parameters["mechanism"], finding.parameters["excluded_columns"]
    names, is_single = context.format_columns(finding.columns), len(finding.columns) == 1
    determines = f"{names} {'alone determines' if is_single else 'each determine'} the target"
    it_was = "it was" if is_single else "they were"
    cause = f"{it_was} recorded after the outcome"
    description = {
        "values": f"{determines}, which usually means that {cause}.",
        "high_cardinality": f"{determines}. Either {cause}, or the values identify groups "
        "whose class never changes.",
        "missingness": f"{names} {'is' if is_single else 'are each'} present, or missing, for "
        f"one class only, which usually means that {cause}.",
        "equality": f"{names} are equal for one class only, which usually means that one of them "
        "was recorded after the outcome.",
        "formula": f"The target is an exact sum, difference, product or ratio of {names}, which "
        "usually means that one of them was computed from it.",
        "target_ranges": f"{names} {'divides' if is_single else 'each divide'} the target into "
        f"ranges that do not overlap, which usually means that {it_was} computed from it.",
    }[mechanism]
    it_is = "it is" if len(excluded or finding.columns) == 1 else "they are"
    condition, subject = f"{it_is} known at prediction time", it_was.capitalize()
    if not excluded:
        is_kept = finding.parameters["is_kept"]
        reason = "as requested" if is_kept else "because no other column is usable"
        return f"{description} {subject} used {reason}. The scores are valid only if {condition}."
    if mechanism in ("equality", "formula"):
        subject = f"{context.format_columns(excluded)} was"
    return (
        f"{description} {subject} excluded, because the scores would not generalize to new rows."
        + context.format_advice(finding, f"If {condition}")
    )


def render_group_leakage(finding: Finding, context: MessageContext) -> str:
    parameters = finding.parameters
    key = context.format_columns(finding.columns) + " together" * (len(finding.columns) > 1)
    text = (
        f"The rows belong to {parameters['n_unique_values']:,} groups, identified by "
        f"{'a prefix of ' * parameters['is_prefix']}{key}. The model has "
        f"{_format_scores(parameters['strict_scores'], context)} on new groups, and "
        f"{_format_scores(parameters['control_scores'], context)} on groups seen in training."
    )
    if parameters["is_applied"]:
        return (
            f"{text} Each group was kept in one fold, so the scores are for new groups."
            + context.format_advice(finding, "If you will predict only known groups")
        )
    condition = "To keep each group in one fold"
    advice = context.format_advice(finding, condition) or f" {condition}, omit cv."
    return f"{text} Your cv splits groups across folds.{advice}"


def render_temporal_drift(finding: Finding, context: MessageContext) -> str:
    parameters = finding.parameters
    text = (
        f"The data drifts over time, ordered by {context.format_columns(finding.columns)}. The "
        f"model has {_format_scores(parameters['strict_scores'], context)} on later rows, and "
        f"{_format_scores(parameters['control_scores'], context)} on random folds."
    )
    if not parameters["is_applied"]:
        return f"{text} Your cv mixes earlier and later rows. To score forward in time, omit cv."
    return (
        f"{text} The folds go forward in time, so the scores are for later rows."
        + context.format_advice(finding, "If this is not when the rows were recorded")
    )


def render_recent_change(finding: Finding, context: MessageContext) -> str:
    return (
        f"The data changed in the latest period of {context.format_columns(finding.columns)}. The "
        f"model has {_format_scores(finding.parameters['strict_scores'], context)} in that "
        f"period, and {_format_scores(finding.parameters['control_scores'], context)} in the "
        "earlier periods. The leaderboard averages them, so it may be optimistic for new rows. "
        "Find out what changed, and consider training on recent rows only."
    )


def render_dominant_features(finding: Finding, context: MessageContext) -> str:
    pronoun, subject = ("it", "it is") if len(finding.columns) == 1 else ("them", "they are")
    follow_up_note = (
        " A follow-up time ends at the event, so it is not known beforehand."
        * finding.parameters["has_follow_up_time"]
    )
    return (
        f"The score depends on {context.format_columns(finding.columns)}: the model has "
        f"{_format_scores(finding.parameters['scores'], context)} with {pronoun}, and "
        f"{_format_scores(finding.parameters['ablated_scores'], context)} without. The score is "
        f"valid only if {subject} known at prediction time."
        + context.format_advice(finding, "If not")
        + follow_up_note
    )


def render_contradicted_constraint(finding: Finding, context: MessageContext) -> str:
    is_increasing = finding.parameters["sign"] > 0
    requested, observed = ("raise", "lower") if is_increasing else ("lower", "higher")
    output, class_advice = "probability", ", and which class is positive"
    if finding.parameters.get("is_regression"):
        output, class_advice = "prediction", ""
    return (
        f"monotone specifies that a higher {context.format_columns(finding.columns)} can only "
        f"{requested} the {output}, but in this table it is associated with a {observed} one. "
        f"The model therefore barely uses the column. Check the sign{class_advice}."
    )


def render_test_overlap(finding: Finding, context: MessageContext) -> str:
    rows = "{n_overlapping:,} of {n_rows:,} test rows".format_map(finding.parameters)
    if not finding.columns:
        return (
            f"{rows} repeat a training row in every used column, so the test scores may not "
            "generalize to new rows. Concatenate the two frames and use test_size, which keeps "
            "duplicates on one side."
        )
    return (
        f"{rows} belong to a group of {context.format_columns(finding.columns)} that also occurs "
        "in the training rows, so the test scores may not generalize to new groups. Concatenate "
        "the two frames and use test_size with groups, which keeps each group on one side."
    )


def render_unscored_test_rows(finding: Finding, context: MessageContext) -> str:
    return (
        "The test scores exclude {n_unscored:,} of {n_rows:,} test rows, whose label is missing "
        "or was never seen in training. No model can predict an unseen label: add training rows "
        "that have it."
    ).format_map(finding.parameters)


def render_broken_test_columns(finding: Finding, context: MessageContext) -> str:
    return (
        f"In the test frame, most values of {_format_each_column(finding, context)} cannot be "
        "parsed or were never seen in training. The test scores are those of a model without "
        "them: use the format of the training rows."
    )


def render_shifted_test_columns(finding: Finding, context: MessageContext) -> str:
    return (
        f"In the test frame, {_format_each_column(finding, context)} has a different distribution "
        "from the training rows. That may explain a different test score."
    )


def _format_each_column(finding: Finding, context: MessageContext) -> str:
    return "each of " * (len(finding.columns) > 1) + context.format_columns(finding.columns)


def _format_scores(scores: Mapping[str, float], context: MessageContext) -> str:
    """Format the MAE with R², or accuracy with the AUC, which a rare class does not inflate."""
    if "mae" in scores:
        r2 = scores["r2"] if scores["r2"] > 1 - 1e-9 else min(scores["r2"], 0.999)
        r2_text = f" (R² {r2:.{3 if 0.99 < r2 < 1 else 2}f})" * (r2 >= 0)
        return f"a mean absolute error of {context.format_target_amount(scores['mae'])}{r2_text}"
    # Never round up to a perfect score.
    accuracy, auc = (
        1 if scores[metric] > 1 - 1e-9 else min(scores[metric], upper_limit)
        for metric, upper_limit in (("accuracy", 0.99), ("roc_auc", 0.999))
    )
    n_decimals = 3 if 0.99 < auc < 1 else 2
    return f"{accuracy:.0%} accuracy" + f" (AUC {auc:.{n_decimals}f})" * (auc >= 0)
