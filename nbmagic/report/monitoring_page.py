"""View data of the monitoring page: the status, the scores and the columns that changed."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from nbmagic.formatting import format_score
from nbmagic.metrics.scores import LOWER_IS_BETTER
from nbmagic.monitoring.performance import PerformanceResult
from nbmagic.report.monitoring_claims import MonitoringClaim, MonitoringSummary
from nbmagic.report.monitoring_text import MonitoringText
from nbmagic.report.templating import render_template
from nbmagic.report.translation import Translator, load_translator

MAX_LISTED_COLUMNS = 12  # The table must fit one page.


class MonitoringBadge(NamedTuple):
    code: str  # A status, verdict or winner, which selects the color.
    label: str


class MonitoringScore(NamedTuple):
    value: str
    interval: str


class MonitoringScoreRow(NamedTuple):
    metric: str
    is_lower_better: bool
    expected: MonitoringScore
    current: MonitoringScore
    baseline: MonitoringScore
    verdict: MonitoringBadge
    reference: MonitoringScore  # This and the next two compare with the `reference` model.
    difference: MonitoringScore
    winner: MonitoringBadge | None


class MonitoringColumnRow(NamedTuple):
    column: str
    change: str
    psi: str
    verdict: MonitoringBadge


@dataclass(frozen=True)
class MonitoringPage:
    language: str
    title: str
    subtitle: str
    status: MonitoringBadge
    headline: str
    headline_score: MonitoringScoreRow
    notes: list[tuple[str, str]]  # (heading, text)
    scores: list[MonitoringScoreRow]  # Empty if they would describe only a few groups.
    columns: list[MonitoringColumnRow]
    n_unlisted_columns: int

    def render_standalone(self) -> str:
        return render_template("monitoring/standalone.html", self._translator, page=self)

    def render_inline(self) -> str:
        return render_template("monitoring/inline.html", self._translator, page=self)

    @property
    def _translator(self) -> Translator:
        return load_translator(self.language)


def build_monitoring_page(result: PerformanceResult) -> MonitoringPage:
    summary, text, rows = (
        MonitoringSummary(result),
        MonitoringText(result.model),
        result.labeled_rows,
    )
    translator, gettext = text.translator, text.translator.gettext
    target_name = translator.quote(text.get_column_name(result.model.outcome.target.name))
    subtitle = [result.model.variant]
    if summary.has_enough_groups:
        n_rows = translator.format_count(int(rows.is_scored.sum()))
        subtitle.insert(0, gettext("%(count)s rows", count=n_rows))
    if rows.period:
        subtitle.insert(0, " – ".join(dict.fromkeys(map(translator.format_date, rows.period))))
    claims_by_heading = {
        gettext("Edits"): summary.iter_edit_claims(),
        gettext("Scores"): summary.iter_score_claims(),
        gettext("Reference model"): summary.iter_reference_model_claims(),
        gettext("Calibration"): summary.iter_calibration_claims(),
        gettext("Columns"): summary.iter_column_claims(),
        gettext("Labels"): summary.iter_label_claims(),
    }
    notes = {heading: text.render_claims(claims) for heading, claims in claims_by_heading.items()}
    scores = {
        metric: _build_score_row(metric, row, text) for metric, row in summary.scores.iterrows()
    }
    columns = [
        MonitoringColumnRow(
            text.get_column_name(column.profile.encoder.name),
            text.render_claims([summary.describe_column(column)]),
            translator.localize_number(f"{column.drift.psi:.2f}"),
            MonitoringBadge(column.verdict, text.get_label(column.verdict)),
        )
        for column in summary.columns[:MAX_LISTED_COLUMNS]
    ]
    return MonitoringPage(
        language=result.model.metadata.report_language,
        title=gettext("Does the model of %(target)s still hold?", target=target_name),
        subtitle=" · ".join(subtitle),
        status=MonitoringBadge(result.status, text.get_label(result.status)),
        headline=text.render_claims(map(MonitoringClaim, summary.list_headline_codes())),
        headline_score=scores[summary.headline_metric],
        notes=[(heading, note) for heading, note in notes.items() if note],
        scores=[*scores.values()] if summary.has_enough_groups else [],
        columns=columns,
        n_unlisted_columns=len(summary.columns) - len(columns),
    )


def _build_score_row(metric: str, row: pd.Series, text: MonitoringText) -> MonitoringScoreRow:
    def format_column(name: str) -> MonitoringScore:
        value, low, high = (row.get(name + bound, math.nan) for bound in ("", "_low", "_high"))
        value_text, low_text, high_text = (
            text.format_amount(number)
            if metric in ("mae", "rmse")
            else text.translator.localize_number(format_score(number))
            for number in (value, low, high)
        )
        interval = text.translator.gettext("%(low)s to %(high)s", low=low_text, high=high_text)
        return MonitoringScore(value_text, interval if math.isfinite(low) else "")

    winner = row.get("winner")
    return MonitoringScoreRow(
        metric=text.get_label(metric),
        is_lower_better=metric in LOWER_IS_BETTER,
        expected=format_column("promised"),
        current=format_column("now"),
        baseline=format_column("guessing"),
        verdict=MonitoringBadge(row["verdict"], text.get_label(row["verdict"])),
        reference=format_column("reference"),
        difference=format_column("difference"),
        winner=MonitoringBadge(winner, text.get_label(winner)) if isinstance(winner, str) else None,
    )
