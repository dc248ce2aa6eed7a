"""SQL expressions for the term scores, class probabilities and predictions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from sqlglot import exp

from nbmagic.arrays import Array
from nbmagic.export.sql.expressions import (
    SqlExpression,
    add_constant,
    apply_operator,
    build_case,
    call_function,
    is_null,
    join_operands,
    multiply,
    sum_operands,
    to_literal,
)
from nbmagic.export.sql.query import QueryBuilder
from nbmagic.model.decision_rule import DecisionRule
from nbmagic.model.feature_layout import MAX_Z_SCORE
from nbmagic.model.heads import AdditiveHead, Head, MixtureHead
from nbmagic.model.packed_terms import subtract_first_class
from nbmagic.model.regression import (
    MAX_LOG_PREDICTION,
    ErrorModel,
    LinearStackingHead,
    RegressionHead,
)
from nbmagic.model.terms import NumericTerm, TableTerm
from nbmagic.preprocessing.features import DiscreteFeature, Feature, NumericFeature

MIN_LOGIT = -200.0  # PostgreSQL raises an error if a product of probabilities underflows.
LABEL_SEPARATOR = ", "


class SqlScorer:
    """Builds the SQL equivalent of a model's heads and decision rule."""

    def __init__(
        self, query: QueryBuilder, feature_values: Mapping[Feature, SqlExpression]
    ) -> None:
        self.query, self.feature_values = query, feature_values
        self.bin_index_cache: dict[tuple[Feature, bytes], SqlExpression] = {}

    def predict_proba(
        self, heads: Sequence[Head], decision_rule: DecisionRule
    ) -> list[SqlExpression]:
        """Return one probability per class, after any prior correction."""
        define, is_multilabel = self.query.define, decision_rule.outcome.is_multilabel
        proba_by_head = [self._predict_head_proba(head) for head in heads]
        proba = (
            [head_proba[1] for head_proba in proba_by_head] if is_multilabel else proba_by_head[0]
        )
        if decision_rule.prior_correction is None:
            return proba
        reweighted = [*map(multiply, proba, np.exp(decision_rule.prior_correction))]
        if is_multilabel:
            sums = [
                sum_operands([numerator, head_proba[0]])
                for numerator, head_proba in zip(reweighted, proba_by_head, strict=True)
            ]
        else:
            sums = [define(sum_operands(reweighted))] * len(reweighted)
        return [
            define(apply_operator(exp.Div, *operands))
            for operands in zip(reweighted, sums, strict=True)
        ]

    def predict(self, proba: list[SqlExpression], decision_rule: DecisionRule) -> SqlExpression:
        """Return the label that `decision_rule` selects from `proba`."""
        target, threshold = decision_rule.outcome.target, decision_rule.threshold
        labels = [
            label if type(label) in (int, float, bool) else str(label)
            for label in target.classes.tolist()
        ]
        if (
            len({type(label) for label in labels} - {float}) > 1
            or decision_rule.outcome.is_multilabel
        ):
            labels = [*map(str, labels)]  # A SQL column has one type.
        # SQLite would resolve TRUE to a column with that name.
        if self.query.dialect.name == "sqlite":
            labels = [int(label) if type(label) is bool else label for label in labels]
        if decision_rule.outcome.is_multilabel:
            return self._predict_multilabel(proba, labels, decision_rule)
        if decision_rule.constant_class is not None:
            return to_literal(labels[decision_rule.constant_class])
        if decision_rule.costs is not None and threshold is None:
            negative_costs = [
                sum_operands([*map(multiply, proba, -costs)]) for costs in decision_rule.costs.T
            ]
            return self._select_argmax([*map(self.query.define, negative_costs)], labels)
        if threshold is None or (positive := decision_rule.outcome.positive) is None:
            return self._select_argmax(proba, labels)
        others = ([*items[:positive], *items[positive + 1 :]] for items in (proba, labels))
        is_positive = apply_operator(exp.GTE, proba[positive], threshold)
        return build_case([(is_positive, labels[positive])], self._select_argmax(*others))

    def predict_value(self, head: Head) -> SqlExpression:
        """Return the prediction of a regression head."""
        if isinstance(head, LinearStackingHead):
            terms = [
                term
                for name, matrix in head.coefficients.items()
                for term in map(multiply, matrix[0], self._predict_head_proba(head.families[name]))
            ]
            return self._add_intercept(head.intercept, [terms])[0]
        assert isinstance(head, RegressionHead)
        (score,) = self.compute_raw_scores(head)
        if not head.is_multiplicative:
            return score
        is_too_large = apply_operator(exp.GT, score, MAX_LOG_PREDICTION)
        score = build_case([(is_too_large, MAX_LOG_PREDICTION)], score)
        return self.query.define(call_function("EXP", score))

    def predict_bounds(
        self, y_pred: SqlExpression, error_model: ErrorModel, coverage: float
    ) -> list[SqlExpression]:
        """Return the lower and upper bound of the prediction interval around `y_pred`."""
        scale = self.predict_value(error_model.scale_head)
        levels = [(1 - coverage) / 2, (1 + coverage) / 2]
        offsets = np.interp(levels, error_model.levels, error_model.quantiles)
        bounds = [sum_operands([y_pred, multiply(offset, scale)]) for offset in offsets]
        if error_model.is_nonnegative:
            return [self.query.build_greatest([bound, 0.0]) for bound in bounds]
        return bounds

    def compute_raw_scores(self, head: AdditiveHead) -> list[SqlExpression]:
        """Return the intercept plus the terms for each output, before any link function."""
        select_outputs = np.asarray if isinstance(head, RegressionHead) else subtract_first_class
        intercept = select_outputs(head.intercept)
        scores_by_term = [self._score_term(term, select_outputs) for term in head.terms]
        terms_by_output = [
            [scores[output_index] for scores in scores_by_term]
            for output_index in range(len(intercept))
        ]
        return self._add_intercept(intercept, terms_by_output)

    def _predict_multilabel(
        self, proba: list[SqlExpression], labels: list[Any], decision_rule: DecisionRule
    ) -> SqlExpression:
        """Return the predicted labels, joined in one string."""
        conditions = [
            apply_operator(exp.GTE, probability, decision_rule.threshold or 0.5)
            for probability in proba
        ]
        if decision_rule.requires_label:
            top_index = self.query.define(self._select_argmax(proba, range(len(proba))))
            conditions = [
                join_operands(exp.Or, [condition, apply_operator(exp.EQ, top_index, index)])
                for index, condition in enumerate(conditions)
            ]
        separator = decision_rule.outcome.target.separator or LABEL_SEPARATOR
        parts = [
            build_case([(condition, separator + label)], "")
            for condition, label in zip(conditions, labels, strict=True)
        ]
        return call_function("SUBSTR", join_operands(exp.DPipe, parts), len(separator) + 1)

    def _select_argmax(
        self, values: Sequence[SqlExpression], results: Sequence[Any]
    ) -> SqlExpression:
        """Return the result that corresponds to the first maximum of `values`."""
        if len(values) == 1:
            return to_literal(results[0])
        maximum = self.query.define(self.query.build_greatest(values))
        return build_case(zip(values[:-1], results, strict=False), results[-1], operand=maximum)

    def _predict_head_proba(self, head: Head) -> list[SqlExpression]:
        if isinstance(head, AdditiveHead):
            return self._apply_softmax(self.compute_raw_scores(head))
        proba_by_family = {
            name: self._predict_head_proba(family) for name, family in head.families.items()
        }
        if isinstance(head, MixtureHead):
            parts = (
                [multiply(weight, probability) for probability in proba_by_family[name]]
                for name, weight in head.weights.items()
            )
            return [
                self.query.define(sum_operands(class_parts))
                for class_parts in zip(*parts, strict=True)
            ]
        terms = [
            [
                multiply(coefficient, probability)
                for name, matrix in head.coefficients.items()
                for coefficient, probability in zip(
                    matrix[class_index] - matrix[0], proba_by_family[name], strict=True
                )
            ]
            for class_index in range(1, len(head.intercept))
        ]
        return self._apply_softmax(self._add_intercept(subtract_first_class(head.intercept), terms))

    def _add_intercept(
        self, intercept: Array, terms_by_output: list[list[SqlExpression]]
    ) -> list[SqlExpression]:
        return [
            self.query.define(sum_operands([exp.cast(to_literal(value), "DOUBLE"), *terms]))
            for value, terms in zip(intercept, terms_by_output, strict=True)
        ]

    def _apply_softmax(self, relative_logits: list[SqlExpression]) -> list[SqlExpression]:
        """Return the class probabilities. `relative_logits` omits class 0, whose logit is 0."""
        define, greatest = self.query.define, self.query.build_greatest
        logits = [0.0, *relative_logits]
        max_logit = define(greatest(logits))
        shifted_logits = (
            greatest([apply_operator(exp.Sub, logit, max_logit), MIN_LOGIT]) for logit in logits
        )
        exponentials = [define(call_function("EXP", value)) for value in shifted_logits]
        normalizer = define(sum_operands(exponentials))
        return [define(apply_operator(exp.Div, value, normalizer)) for value in exponentials]

    def _score_term(
        self, term: Any, select_outputs: Callable[[Array], Array]
    ) -> list[SqlExpression]:
        """Return the term's score per output. `select_outputs` transforms the class axis."""
        if isinstance(term, NumericTerm):
            (feature,), parts = term.features, []
            if term.bin_scores is not None:
                parts.append(self._lookup_by_code(feature, select_outputs(term.bin_scores)))
            if term.coefficients is not None:
                by_class = select_outputs(term.coefficients).T
                parts.append(
                    [
                        self._evaluate_polynomial(feature, coefficients, term.bounds)
                        for coefficients in by_class
                    ]
                )
            return [*map(sum_operands, zip(*parts, strict=True))]
        assert isinstance(term, TableTerm)
        entries = select_outputs(term.scores)
        if len(term.features) == 1:
            return self._lookup_by_code(term.features[0], entries[term.index_by_code[0]])
        row_index, column_index = map(self._get_bin_index, term.features, term.index_by_code)
        index = self.query.define(
            sum_operands([multiply(row_index, entries.shape[1]), column_index])
        )
        return self._lookup_row(entries.reshape(-1, entries.shape[-1]), index)

    def _get_bin_index(self, feature: DiscreteFeature, bin_indices: Array) -> SqlExpression:
        if (key := (feature, bin_indices.tobytes())) not in self.bin_index_cache:
            self.bin_index_cache[key] = self.query.define(
                self._lookup_by_code(feature, bin_indices[:, None])[0]
            )
        return self.bin_index_cache[key]

    def _lookup_by_code(self, feature: DiscreteFeature, table: Array) -> list[SqlExpression]:
        """Look up the feature's code in `table`, of shape (n_codes, n_outputs)."""
        value = self.feature_values[feature]
        if not isinstance(feature, NumericFeature):
            return self._lookup_row(table, value)
        change_indices = np.flatnonzero(np.diff(table[: feature.n_value_codes], axis=0).any(axis=1))
        index = self.query.define(
            self.query.dialect.build_bin_index(
                value, feature.binning.edges[change_indices].tolist()
            )
        )
        return self._lookup_row(
            table[[*change_indices, feature.n_value_codes - 1, feature.n_value_codes]], index
        )

    def _lookup_row(self, table: Array, index: SqlExpression) -> list[SqlExpression]:
        return [self.query.dialect.build_array_lookup(column, index) for column in table.T.tolist()]

    def _evaluate_polynomial(
        self, feature: NumericFeature, coefficients: Array, bounds: tuple[float, float]
    ) -> SqlExpression:
        """Evaluate a polynomial of the standardized value, constant outside `bounds`; 0 for
        NULL.
        """
        value, binning = self.feature_values[feature], feature.binning
        standardized = multiply(add_constant(value, -binning.mean), 1 / binning.std)
        polynomial = to_literal(coefficients[-1])
        for coefficient in coefficients[-2::-1]:
            polynomial = add_constant(multiply(polynomial, standardized), coefficient)
        branches: list[tuple[SqlExpression, Any]] = [(is_null(value), 0)]
        for comparison, bound in zip(
            (exp.LT, exp.GT), np.clip(bounds, -MAX_Z_SCORE, MAX_Z_SCORE), strict=True
        ):
            if np.isfinite(edge := binning.mean + float(bound) * binning.std):
                branches.append(
                    (apply_operator(comparison, value, edge), np.polyval(coefficients[::-1], bound))
                )
        return build_case(branches, polynomial)
