"""Export of a model as one SELECT statement. Imported lazily, as it requires sqlglot."""

from collections.abc import Hashable, Sequence

from sqlglot import exp

from nbmagic.exceptions import NbmagicError, make_unknown_name_error, quote_names
from nbmagic.export.sql.dialects import DIALECTS
from nbmagic.export.sql.expressions import (
    SqlExpression,
    UnsupportedColumnError,
    apply_operator,
    build_case,
    join_operands,
)
from nbmagic.export.sql.features import SqlFeatureEncoder
from nbmagic.export.sql.names import make_output_names, parse_table_name, validate_input_columns
from nbmagic.export.sql.query import QueryBuilder
from nbmagic.export.sql.scoring import SqlScorer
from nbmagic.model.fitted_model import FittedModel
from nbmagic.model.heads import Head
from nbmagic.preprocessing.encoders import CountMatrixParser, TextParser
from nbmagic.preprocessing.features import Feature


def to_sql(
    model: FittedModel,
    table: str | Sequence[str],
    dialect_name: str,
    prefix: str,
    coverage: float | None = None,
) -> str:
    """Return a SELECT that appends any probabilities or bounds, and the prediction, to `table`."""
    error_model = None if coverage is None else model.get_error_model(coverage)
    if not isinstance(dialect_name, str) or dialect_name not in DIALECTS:
        raise make_unknown_name_error("dialect", dialect_name, DIALECTS)
    if not isinstance(prefix, str):
        raise NbmagicError(f"prefix must be a string such as 'churn_'; got {prefix!r}.")
    dialect, training_columns = DIALECTS[dialect_name], _list_training_columns(model)
    table_parts = parse_table_name(table, dialect)
    validate_input_columns([*map(str, model.schema.used_columns)], dialect)
    if model.outcome.is_regression:
        bound_names: list[Hashable] = ["lower", "upper"] if error_model else []
        output_names = make_output_names(bound_names, training_columns, prefix, dialect, "_bound")
    else:
        classes = model.outcome.classes.tolist()
        output_names = make_output_names(classes, training_columns, prefix, dialect)
    query = QueryBuilder(dialect, table_parts, [*training_columns, *output_names])
    sql_encoder = SqlFeatureEncoder(query)
    heads = model.all_heads if error_model else model.heads
    scorer = SqlScorer(query, _encode_features(model, heads, sql_encoder))
    if model.outcome.is_regression:
        results = [scorer.predict_value(model.heads[0])]
        if error_model and coverage:
            results[:0] = scorer.predict_bounds(results[0], error_model, coverage)
    else:
        proba = scorer.predict_proba(model.heads, model.decision_rule)
        results = [*proba, scorer.predict(proba, model.decision_rule)]
    if sql_encoder.unparseable_conditions:
        is_unparseable = query.define(
            build_case([(join_operands(exp.Or, sql_encoder.unparseable_conditions), 1)], 0)
        )
        results = [
            build_case([(apply_operator(exp.EQ, is_unparseable, 0), result)]) for result in results
        ]
    return query.render(dict(zip(output_names, results, strict=True)))


def _encode_features(
    model: FittedModel, heads: Sequence[Head], sql_encoder: SqlFeatureEncoder
) -> dict[Feature, SqlExpression]:
    """Return the SQL expression of each feature whose column some term uses."""
    families = (family for head in heads for family in head.families.values())
    used_columns = {
        column for family in families for term in family.terms for column in term.columns
    }
    values: dict[Feature, SqlExpression] = {}
    unsupported: dict[Hashable, UnsupportedColumnError] = {}
    for encoder in model.schema.columns:
        if isinstance(encoder.parser, CountMatrixParser):
            raise NbmagicError(
                "to_sql requires named columns, but this model was fitted on a matrix."
            )
        try:
            if encoder.name in used_columns or isinstance(encoder.parser, TextParser):
                values |= zip(encoder.features, sql_encoder.encode_column(encoder), strict=True)
        except UnsupportedColumnError as cause:
            unsupported[encoder.name] = cause
    if causes := [
        f"{quote_names([column])}: {cause}"
        for column, cause in unsupported.items()
        if column in used_columns
    ]:
        has_fix = any(cause.suggested_format for cause in unsupported.values())
        # List the unused unsupported columns too, because a refit might select them.
        raise NbmagicError(
            f"SQL cannot parse the column {'; nor '.join(causes)}. "
            f"Refit{' after that, or' * has_fix} with ignore = {list(unsupported)!r}; or score "
            "with nbmagic.load."
        )
    return values


def _list_training_columns(model: FittedModel) -> list[str]:
    """Return the training table's column names, which the scored table is likely to have too."""
    metadata, target = model.metadata, model.outcome.target
    names = [column.name for column in model.schema.columns]
    names += [target.name, metadata.weight_column, metadata.group_column]
    names += target.classes.tolist() if model.outcome.has_indicator_columns else []
    return [str(name) for name in names if name is not None]
