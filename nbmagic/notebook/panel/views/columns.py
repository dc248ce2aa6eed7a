"""The Columns view: the task, bins, roles and column families, and one column's details."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

from nbmagic.exceptions import NbmagicError, quote_names
from nbmagic.notebook.namespace import get_column_names
from nbmagic.notebook.panel.controls import (
    Paginator,
    WidgetCache,
    WidgetFactory,
    format_label,
    format_labels,
    render_macro,
    set_label,
    set_options,
    set_visible,
    toggle_class,
)
from nbmagic.notebook.panel.run_config import (
    COLUMN_MAPPING_OPTIONS,
    FAMILY_OPTIONS,
    NON_FEATURE_ROLES,
)
from nbmagic.notebook.panel.session import PanelSession
from nbmagic.options import DISTRIBUTIONS, TASKS
from nbmagic.report import fragments

COLUMNS_PER_PAGE = 8
AUTOMATIC = "automatic"
NO_COLUMN = "none"
ROLE_LABELS = {"groups": "Group column", "time": "Time column"}
MONOTONE_CHOICES = [("none", 0), ("increasing", 1), ("decreasing", -1)]
ORDERED_FAMILIES = ("gaussian", "multinomial", "bernoulli")
CHECKBOX_LABELS = {
    "by": "Scores by group",
    "reveal": "Reveal personal values",
}


@dataclass(frozen=True)
class _ColumnRow:
    name: Hashable
    family: str
    distribution: str | None
    reason: str
    missing_fraction: float


class ColumnsView:
    def __init__(self, factory: WidgetFactory, session: PanelSession) -> None:
        self._factory, self._session = factory, session
        self._columns = get_column_names(session.source.rows)
        self._labels = dict(zip(self._columns, format_labels(self._columns), strict=True))
        self._loaded_scores: object = None
        self._column_rows: dict[Hashable, _ColumnRow] = {}
        self._page: list[_ColumnRow] = []
        self._selected_column: Hashable = None
        self.paginator: Paginator[_ColumnRow] = Paginator(factory, COLUMNS_PER_PAGE, "columns")
        self.rows: WidgetCache[int] = WidgetCache(
            factory.create_column(css_classes="table"), self._create_row
        )
        self.role_dropdowns = {
            role: factory.create_dropdown(label, partial(self._set_role, role))
            for role, label in ROLE_LABELS.items()
        }
        heading = factory.create_pane()
        heading.value = render_macro("column_heading")
        self.task_dropdown = factory.create_dropdown("Task", self._set_task)
        self.max_bins_input = factory.create_text_input(
            "Max bins", self._set_max_bins, "short-input", placeholder="none"
        )
        roles = factory.create_row(
            self.task_dropdown,
            self.max_bins_input,
            *self.role_dropdowns.values(),
            css_classes="wide-gap",
        )
        self.detail = _ColumnDetailView(factory, session)
        self.box = factory.create_column(
            roles,
            self.paginator.box,
            heading,
            self.rows.box,
            self.detail.box,
            css_classes="view columns",
        )

    def draw(self) -> None:
        run_config, summary = self._session.run_config, self._session.summary
        if summary.cv_predictions is not self._loaded_scores:
            self._load_columns(summary.columns)
            self._loaded_scores = summary.cv_predictions
        feature_rows = [
            column_row
            for column_row in self._column_rows.values()
            if column_row.name != run_config.target
        ]
        self._page = self.paginator.get_page(
            feature_rows, lambda column_row: f"{column_row.name} {column_row.family}"
        )
        requested_families, fitted_families = (
            run_config.options.get_declared_families(),
            summary.options.get_declared_families(),
        )
        for column_row, (_, row) in zip(
            self._page, self.rows.show(range(len(self._page))), strict=True
        ):
            name_button, family_dropdown = row
            name_button.description = name_button.tooltip = self._labels[column_row.name]
            set_label(
                family_dropdown, render_macro("column_details", name_button.description, column_row)
            )
            automatic_label = (
                AUTOMATIC if column_row.name in fitted_families else f"{column_row.family} (auto)"
            )
            choices = [
                (automatic_label, AUTOMATIC),
                *((option, option) for option in FAMILY_OPTIONS),
            ]
            set_options(
                family_dropdown, choices, requested_families.get(column_row.name, AUTOMATIC)
            )
            toggle_class(name_button, "selected", column_row.name == self._selected_column)
            toggle_class(
                family_dropdown,
                "edited",
                requested_families.get(column_row.name) != fitted_families.get(column_row.name),
            )
        self._draw_task()
        self.max_bins_input.value = str(run_config.options.max_bins or "")
        toggle_class(self.max_bins_input, "edited", "max_bins" in self._session.state.pending_edits)
        for role in self.role_dropdowns:
            self._draw_role(role)
        self.detail.draw(self._column_rows[self._selected_column])

    def _get_automatic_label(self, option: str, inferred_value: object) -> str:
        """Return the label of the automatic choice, with its result if the displayed fit has it."""
        session = self._session
        if (
            option in session.fit.run_config.effective_options
            or "target" in session.state.pending_edits
        ):
            return AUTOMATIC
        return f"{format_label(inferred_value)} (auto)"

    def _draw_task(self) -> None:
        session = self._session
        fitted_task = "regression" if session.summary.outcome.is_regression else "classification"
        choices = [(self._get_automatic_label("task", fitted_task), AUTOMATIC)]
        choices += [(task, task) for task in TASKS]
        set_options(self.task_dropdown, choices, session.run_config.options.task or AUTOMATIC)
        toggle_class(self.task_dropdown, "edited", "task" in session.state.pending_edits)

    def _set_task(self, task: str) -> None:
        run_config = self._session.run_config
        self._session.edit(run_config.set_options(task=None if task == AUTOMATIC else task))

    def _set_max_bins(self, text: str) -> None:
        max_bins = _parse_number_or_text(text) if text.strip() else None
        self._session.edit(self._session.run_config.set_options(max_bins=max_bins))

    def _draw_role(self, role: str) -> None:
        run_config = self._session.run_config
        column = run_config.effective_options.get(role)
        value = AUTOMATIC if column is None else NO_COLUMN if column is False else None
        diagnostics = self._session.summary.diagnostics
        check = diagnostics.group_check if role == "groups" else diagnostics.time_check
        detected = [check.column, *check.extra_columns] if check and check.is_applied else NO_COLUMN
        choices: list[tuple[str, Any]] = [
            (self._get_automatic_label(role, detected), AUTOMATIC),
            ("no column", NO_COLUMN),
        ]
        choices += [
            (self._labels[name], index)
            for index, name in enumerate(self._columns)
            if name != run_config.target
        ]
        set_options(self.role_dropdowns[role], choices, value or self._columns.index(column))
        toggle_class(self.role_dropdowns[role], "edited", role in self._session.state.pending_edits)

    def _create_row(self, row_index: int) -> tuple[Any, Any]:
        """Create the name button and family dropdown, whose label displays the column's details."""
        name = self._factory.create_button("", partial(self._select_column, row_index))
        return name, self._factory.create_dropdown("", partial(self._set_family, row_index))

    def _load_columns(self, columns: Any) -> None:
        """Load `columns` in the first fit's importance order, so a refit reorders no rows."""
        sorted_columns = columns.sort_values("importance", ascending=False, kind="stable")
        records = sorted_columns.itertuples(name=None)
        column_rows = {
            name: _ColumnRow(
                name,
                family,
                distribution if isinstance(distribution, str) else None,
                reason,
                missing_fraction,
            )
            for name, family, distribution, reason, missing_fraction, *_ in records
        }
        self._column_rows = (
            self._column_rows | column_rows
            if column_rows.keys() == self._column_rows.keys()
            else column_rows
        )
        if self._selected_column not in column_rows:
            self._selected_column = next(iter(column_rows))

    def _select_column(self, row_index: int) -> None:
        self._selected_column = self._page[row_index].name

    def _set_family(self, row_index: int, family: str) -> None:
        name, requested_family = self._page[row_index].name, None if family == AUTOMATIC else family
        run_config = self._session.run_config
        for role in NON_FEATURE_ROLES if requested_family not in (None, "ignore") else ():
            if (column := run_config.effective_options.get(role)) is not False and column == name:
                raise NbmagicError(
                    f"{quote_names([name])} is {role}, so it cannot be a feature. "
                    f"Change {role} first."
                )
        self._session.edit(run_config.set_family(name, requested_family))

    def _set_role(self, role: str, choice: Any) -> None:
        column = (
            None if choice == AUTOMATIC else False if choice == NO_COLUMN else self._columns[choice]
        )
        self._session.edit(self._session.run_config.set_options(**{role: column}))


class _ColumnDetailView:
    """The selected column's options and its fragment of the report."""

    def __init__(self, factory: WidgetFactory, session: PanelSession) -> None:
        self._session = session
        self._column: Hashable = None
        self.distribution_dropdown = factory.create_dropdown(
            "Distribution for joint", self._set_distribution
        )
        self.monotone_dropdown = factory.create_dropdown("Monotonic constraint", self._set_monotone)
        self.edges_input = factory.create_text_input(
            "Bin edges", self._set_edges, placeholder="such as 25, 40, 60"
        )
        self.checkboxes = {
            option: factory.create_checkbox(label, partial(self._set_membership, option))
            for option, label in CHECKBOX_LABELS.items()
        }
        self.figure_pane = factory.create_pane("figure")
        options = factory.create_row(
            self.distribution_dropdown,
            self.monotone_dropdown,
            self.edges_input,
            *self.checkboxes.values(),
            css_classes="wide-gap",
        )
        self.box = factory.create_column(options, self.figure_pane)

    def draw(self, column_row: _ColumnRow) -> None:
        session, self._column = self._session, column_row.name
        summary, effective_options = session.summary, session.run_config.effective_options
        self.figure_pane.update_html(
            (summary, column_row.name),
            lambda: render_macro("fragment", fragments.render_column(summary, column_row.name)),
        )
        family = session.run_config.options.get_declared_families().get(
            column_row.name, column_row.family
        )
        distribution, sign, edges = (
            effective_options.get(option, {}).get(column_row.name)
            for option in ("distributions", "monotone", "bins")
        )
        set_visible(self.edges_input, family in COLUMN_MAPPING_OPTIONS["bins"] or edges is not None)
        self.edges_input.value = ", ".join(
            str(edge).removesuffix(" 00:00:00") for edge in edges or ()
        )
        set_visible(
            self.distribution_dropdown,
            (family in COLUMN_MAPPING_OPTIONS["distributions"] or distribution is not None)
            and "max_bins" not in effective_options,
        )
        set_options(
            self.distribution_dropdown,
            [(choice, choice) for choice in (AUTOMATIC, *DISTRIBUTIONS)],
            distribution or AUTOMATIC,
        )
        set_visible(self.monotone_dropdown, family in ORDERED_FAMILIES or sign is not None)
        set_options(self.monotone_dropdown, MONOTONE_CHOICES, sign or 0)
        for option, checkbox in self.checkboxes.items():
            checkbox.value = column_row.name in effective_options.get(option, ())

    def _set_distribution(self, distribution: str) -> None:
        requested_distribution = None if distribution == AUTOMATIC else distribution
        self._session.edit(
            self._session.run_config.set_entry(
                "distributions", self._column, requested_distribution
            )
        )

    def _set_monotone(self, sign: int) -> None:
        self._session.edit(
            self._session.run_config.set_entry("monotone", self._column, sign or None)
        )

    def _set_edges(self, text: str) -> None:
        edges = [
            _parse_number_or_text(part) for part in re.split(r"[,;\[\]]", text) if part.strip()
        ]
        self._session.edit(self._session.run_config.set_entry("bins", self._column, edges or None))

    def _set_membership(self, option: str, is_member: bool) -> None:
        self._session.edit(self._session.run_config.set_membership(option, self._column, is_member))


def _parse_number_or_text(text: str) -> float | str:
    """Return `text` as an int or float if it is one. `Options` validates the result."""
    try:
        number = float(text)
    except ValueError:
        return text.strip()
    return int(number) if number.is_integer() else number
