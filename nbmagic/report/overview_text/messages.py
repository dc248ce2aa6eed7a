"""The message of each claim code. After a change, run `tools/update_catalogs.py`.

A placeholder is the name of a claim parameter, or a name in `parameters.PLACEHOLDER_NAMES`.
"""

from nbmagic.report.translation import mark_translatable as _

HEADLINES = {
    "only_reference_model_has_skill": _(
        "No naive Bayes model beats guessing on this table, but %(model_name)s does."
    ),
    "inconclusive": _("Inconclusive: these cases cannot show whether any model beats guessing."),
    "no_skill": _("Nothing beats guessing on this table."),
    "below_baseline": _(
        "The model did worse than guessing: right in %(score)s of cases, against %(baseline)s."
    ),
    "accuracy": _("The model is right in %(score)s of cases; guessing is right in %(baseline)s."),
    "label_score": _("The model’s labels score %(score)s; guessing scores %(baseline)s."),
    "label_detection": _(
        "The model finds %(recall)s of the true labels; %(precision)s of those it gives are right."
    ),
    "lower_cost": _(
        "The model cuts the cost of mistakes from %(baseline_cost)s to %(cost)s per case."
    ),
    "higher_cost": _(
        "At this threshold, mistakes cost %(cost)s per case. Always answering %(class_name)s "
        "costs less: %(baseline_cost)s."
    ),
    "unproven_cost": _(
        "The model shows no clear saving: mistakes cost %(cost)s per case, against "
        "%(baseline_cost)s without it."
    ),
    "ranking_only": _(
        "The model flags %(recall)s of %(class_name)s cases, but ranks %(top_recall)s of "
        "them in its likeliest fifth."
    ),
    "detection": _(
        "The model finds %(recall)s of %(class_name)s cases; %(false_alarm_rate)s of its alarms "
        "are false."
    ),
    "on_test_set": _("Measured on the test cases."),
    "on_new_groups": _("Measured on new subjects."),
    "on_later_rows": _("Measured on later cases."),
    "on_latest_period": _("Measured on the latest period."),
}
TILE_LABELS = {
    "model_accuracy": _("Model is right"),
    "best_attempt_accuracy": _("Best attempt is right"),
    "baseline_accuracy": _("Guessing is right"),
    "model_f1": _("Model’s label score"),
    "best_attempt_f1": _("Best attempt’s label score"),
    "baseline_f1": _("Guessing’s label score"),
    "label_recall": _("True labels found"),
    "label_precision": _("Given labels right"),
    "recall": _("%(class_name)s cases found"),
    "precision": _("Alarms that are right"),
    "model_within_one": _("Model within one class"),
    "baseline_within_one": _("Guessing within one class"),
}
CHART_SENTENCES = {
    "rises": _("The higher the value, the likelier %(class_name)s."),
    "falls": _("The lower the value, the likelier %(class_name)s."),
    "rises_over_time": _("The later, the likelier %(class_name)s."),
    "falls_over_time": _("The earlier, the likelier %(class_name)s."),
    "u_shape": _("%(class_name)s is likelier at both low and high values."),
    "peak": _("%(class_name)s is likeliest at middle values."),
    "contrast": _(
        "With %(high_bin)s, %(high_rate)s of cases are %(class_name)s; with %(low_bin)s, "
        "%(low_rate)s."
    ),
    "opposite_effect": _("Other things being equal, the model finds the opposite pattern."),
    "interaction": _("It matters mainly together with %(column)s."),
    "no_clear_pattern": _("On its own, it shows no clear pattern."),
    "hidden_column": _("Its values are hidden for privacy."),
    "hidden_values": _("The values that matter are hidden: they are rare or could name someone."),
    "text_column": _("It is free text, read word by word."),
    "hidden_word": _("A hidden word, rare or possibly a name, points most to %(class_name)s."),
    "top_words": _("These words are more common in %(class_name)s cases than in others."),
    "gains": _("The likeliest fifth holds %(top_recall)s of %(class_name)s cases."),
    "recall_range": _("It finds %(min_recall)s to %(max_recall)s of each class shown."),
}
ACTIONS = {
    "try_reference_model": _("Look into %(model_name)s. This report explains only naive Bayes."),
    "investigate_recent_change": _("Find out what changed in the latest period before acting."),
    "do_not_use": _("Do not act on it. Look for more telling columns, or more cases."),
    "reevaluate": _("Have it checked again in the stricter way before acting."),
    "review_predictions": _("Use its answers as suggestions, and check them."),
    "verify_availability": _("First confirm that you know %(columns)s beforehand."),
    "cost_saving": _("Follow its answers to save about %(saving)s per %(n_rows)s cases."),
    "prioritize": _(
        "Start with the likeliest fifth: %(top_precision)s are %(class_name)s, against "
        "%(base_rate)s overall."
    ),
    "automate_all": _(
        "Its answers could be automated: %(covered_accuracy)s are right, but they miss "
        "%(miss_rate)s of %(class_name)s cases."
    ),
    "automate_confident": _(
        "Its surest %(coverage)s of answers could be automated: %(covered_accuracy)s are right, "
        "missing %(miss_rate)s of %(class_name)s cases."
    ),
}
CAVEATS = {
    "baseline_is_better": _("Always giving the commonest answer made fewer mistakes."),
    "no_discrimination": _("It has not shown that it tells one case from another."),
    "score_below_baseline": _("Compared with guessing, %(metric)s is lower."),
    "score_equivalent": _("Compared with guessing, %(metric)s is about the same."),
    "score_inconclusive": _("It is inconclusive whether %(metric)s is higher than by guessing."),
    "accuracy_traded": _("With the settings chosen, it is right less often than guessing."),
    "undetected_pattern": _("A faint or intricate pattern could still exist."),
    "generic_limitations": _("Scores hold only for similar cases. Drivers need not be causes."),
    "used_leak": _(
        "The answer can be read from %(columns)s. If recorded afterwards, these scores do not hold."
    ),
    "excluded_leak": _("The answer can be read from %(columns)s, which the model does not use."),
    "dominant_features": _(
        "Without %(columns)s, %(metric)s falls from %(score)s to %(ablated_score)s."
    ),
    "near_perfect_score": _("Such near-perfect scores are rare. Is every column known beforehand?"),
    "worse_on_test_set": _(
        "On the test cases, %(metric)s falls from %(cv_score)s to %(test_score)s."
    ),
    "test_drift": _("The test cases differ from the others in %(columns)s."),
    "group_leakage": _(
        "In the analyst’s check, %(metric)s (%(cv_score)s) is overstated: it learned from cases "
        "with the same %(column)s."
    ),
    "temporal_leakage": _(
        "In the analyst’s check, %(metric)s (%(cv_score)s) is overstated: it learned from later "
        "cases, by %(column)s."
    ),
    "recent_change": _(
        "Something changed: in the latest period, %(metric)s fell from %(earlier_score)s to "
        "%(latest_score)s."
    ),
    "test_overlap": _("Some test cases repeat training cases, so the test may be optimistic."),
    "delimited_target": _("The answers look like lists of labels, but each counts as one class."),
    "unscored_test_rows": _("The test omits cases whose answer is missing or unknown."),
    "duplicate_rows": _("%(rate)s of cases repeat another, and so weigh more in every figure."),
    "small_classes": _("There are too few cases to describe %(classes)s."),
    "few_rows": _("With few cases (%(count)s), %(metric)s could be %(interval)s."),
    "few_class_rows": _(
        "With few %(class_name)s cases (%(count)s), %(metric)s could be %(interval)s."
    ),
    "few_groups": _("With few values of %(column)s (%(count)s), %(metric)s could be %(interval)s."),
    "tuned_option": _("A setting was tuned on these same cases, so scores are optimistic."),
    "cost_dependence": _("Its answers are only as good as the costs given."),
    "cost_tradeoff": _(
        "At the costs given, it deliberately misses %(miss_rate)s of %(class_name)s cases."
    ),
    "low_recall": _("It misses %(miss_rate)s of %(class_name)s cases."),
    "low_precision": _("%(false_alarm_rate)s of its alarms are false."),
    "low_label_precision": _("Only %(precision)s of the labels it gives are right."),
    "low_recall_classes": _("It misses most cases of %(classes)s."),
    "group_disparity": _(
        "Where %(column)s is %(worst_group)s, %(metric)s is only %(worst_score)s."
    ),
    "false_positive_disparity": _(
        "False alarms by %(column)s: %(high_rate)s of negative cases for %(worst_group)s, "
        "%(low_rate)s for %(best_group)s."
    ),
    "selection_disparity": _(
        "By %(column)s, it flags %(high_rate)s of %(worst_group)s but %(low_rate)s of "
        "%(best_group)s."
    ),
    "prior_correction": _("Its probabilities assume a different mix of classes than these cases."),
    "miscalibration": _(
        "Its probabilities are off: what it rates at %(predicted_rate)s comes true in "
        "%(observed_rate)s."
    ),
}
SCOPE = {
    "table_size": _("The table has %(n_rows)s cases."),
    "test_sample": _("Checked on %(n_rows)s test cases."),
    "time_split_sample": _("Checked on %(n_rows)s later cases, by %(column)s."),
    "custom_split_sample": _("Checked on %(n_rows)s unseen cases."),
    "random_split_sample": _(
        "Checked on %(n_rows)s unseen cases, at random rather than over time."
    ),
    "group_split": _("Each case’s %(column)s was new."),
    "weighted_rows": _("Weighted by %(column)s."),
    "weighted_to_priors": _("Scores are weighted to the given mix of classes."),
    "test_score": _("On %(n_rows)s test cases, %(metric)s is %(score)s."),
    "period": _("%(column)s spans about %(first_month)s to %(last_month)s."),
    "group_range": _(
        "By %(column)s, %(metric)s ranges from %(worst_score)s (%(worst_group)s) to "
        "%(best_score)s (%(best_group)s)."
    ),
    "threshold": _("It flags probabilities of %(threshold)s or more."),
    "known_groups": _("For a known %(column)s, %(metric)s is %(score)s."),
    "unlabeled_rows": _("%(rate)s of cases have no label."),
}
MESSAGES = HEADLINES | TILE_LABELS | CHART_SENTENCES | ACTIONS | CAVEATS | SCOPE
# For a numeric target these replace or extend `MESSAGES`. Its scores are mean absolute errors.
REGRESSION_MESSAGES = {
    "typical_error": _("The model is typically off by %(score)s; guessing is off by %(baseline)s."),
    "below_baseline": _(
        "The model did worse than guessing: typically off by %(score)s, against %(baseline)s."
    ),
    "model_mae": _("Model’s typical error"),
    "best_attempt_mae": _("Best attempt’s typical error"),
    "baseline_mae": _("Guessing’s typical error"),
    "explained_variation": _("Variation explained"),
    "interval_coverage": _("Within its %(level)s range"),
    "positive_slope": _("Each increase of %(step)s adds about %(effect)s."),
    "negative_slope": _("Each increase of %(step)s subtracts about %(effect)s."),
    "effect_contrast": _("%(high_bin)s adds about %(effect)s, compared with %(low_bin)s."),
    "prediction_bins": _("Each dot averages similar cases; its line is their typical error."),
    "uneven_errors": _(
        "The typical error is %(low_end_error)s for the lowest predictions and %(high_end_error)s "
        "for the highest."
    ),
    "use_intervals": _(
        "Plan with each prediction’s %(level)s range, on average %(width)s wide, rather than one "
        "number."
    ),
    "baseline_is_better": _("Always guessing the average came closer."),
    "no_discrimination": _("It has not shown that it beats guessing the average."),
    "score_below_baseline": _("Its typical error is larger than guessing’s."),
    "score_equivalent": _("Its typical error is about the same as guessing’s."),
    "score_inconclusive": _("It is inconclusive whether its typical error is below guessing’s."),
    "undercoverage": _("Its %(level)s ranges held in only %(coverage)s of cases."),
    "overprediction": _("On average, it predicts %(error)s too much."),
    "underprediction": _("On average, it predicts %(error)s too little."),
    "median_has_lower_error": _(
        "Always guessing the median is typically off by only %(error)s. The model suits totals "
        "better than single cases."
    ),
    "heavy_tailed_errors": _("A few errors are far larger than the typical one."),
    "weak_fit": _("It leaves %(rate)s of the variation unexplained."),
    "dominant_features": _(
        "Without %(columns)s, the typical error goes from %(score)s to %(ablated_score)s."
    ),
    "worse_on_test_set": _(
        "On the test cases, the typical error rises from %(cv_score)s to %(test_score)s."
    ),
    "group_leakage": _(
        "In the analyst’s check, the typical error (%(cv_score)s) is understated: it learned from "
        "cases with the same %(column)s."
    ),
    "temporal_leakage": _(
        "In the analyst’s check, the typical error (%(cv_score)s) is understated: it learned from "
        "later cases, by %(column)s."
    ),
    "recent_change": _(
        "Something changed: in the latest period, the typical error went from %(earlier_score)s "
        "to %(latest_score)s."
    ),
    "few_rows": _("With few cases (%(count)s), the typical error could be %(interval)s."),
    "few_groups": _(
        "With few values of %(column)s (%(count)s), the typical error could be %(interval)s."
    ),
    "group_disparity": _(
        "Where %(column)s is %(worst_group)s, the typical error reaches %(worst_score)s."
    ),
    "test_score": _("On %(n_rows)s test cases, the typical error is %(score)s."),
    "group_range": _(
        "By %(column)s, the typical error ranges from %(best_score)s (%(best_group)s) to "
        "%(worst_score)s (%(worst_group)s)."
    ),
    "known_groups": _("For a known %(column)s, the typical error is %(score)s."),
}
