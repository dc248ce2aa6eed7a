"""The Findings view: each finding, with buttons to apply and undo its suggested option."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from nbmagic.findings import Finding, QuotedValue
from nbmagic.findings.context import MessageContext
from nbmagic.findings.rendering import render_message
from nbmagic.notebook.panel.controls import (
    Paginator,
    WidgetCache,
    WidgetFactory,
    render_macro,
    set_visible,
)
from nbmagic.notebook.panel.run_config import RunConfig
from nbmagic.notebook.panel.session import PanelSession
from nbmagic.summary.summary import Summary

FINDINGS_PER_PAGE = 8
FIX_BUTTON_LABELS = {
    "keep": "Use anyway",
    "ignore": "Leave out",
    "balance": "Balance classes",
    "label_separator": "Split labels",
    "groups": "Use group folds",
}
# These options revert a routine parsing decision and do not fix a problem, so they get no button.
PARSING_OPTIONS = ("categorical", "gaussian", "text", "language")
# Finding codes that justify suggesting `ignore` for a column that the model still uses.
EXCLUDABLE_CODES = ("leak", "identifier")


Fix = tuple[str, Any]  # An option and its value.


@dataclass
class _FindingRow:
    """One finding across fits. Its message and suggested fix can differ between them."""

    code: str
    message: str = ""  # Redacted as in the report: a saved notebook can include widget state.
    is_present: bool = False  # The displayed fit has the finding.
    suggested_fix: Fix | None = None
    known_fixes: list[Fix] = field(default_factory=list)  # Suggested by any fit, oldest first.

    def get_applied_fix(self, run_config: RunConfig) -> Fix | None:
        return next((fix for fix in reversed(self.known_fixes) if run_config.has_fix(*fix)), None)


class _PanelMessageContext(MessageContext):
    def __init__(self, summary: Summary) -> None:
        self._visible_values = summary.disclosure.visible_quotes
        self._target_profile = summary.target_profile

    def format_target_amount(self, amount: float) -> str:
        assert self._target_profile is not None
        return self._target_profile.format_difference(amount)

    def can_quote(self, value: QuotedValue) -> bool:
        return value in self._visible_values


class FindingsView:
    def __init__(self, factory: WidgetFactory, session: PanelSession) -> None:
        self._factory, self._session = factory, session
        # Insertion order keeps rows stable, and retains fixed findings that the summary no longer
        # has.
        self._items_by_target: dict[str, dict[str, _FindingRow]] = {}
        self.paginator: Paginator[str] = Paginator(factory, FINDINGS_PER_PAGE, "findings")
        self.rows: WidgetCache[str] = WidgetCache(
            factory.create_column(css_classes="table"), self._create_row
        )
        self._empty_note = factory.create_note(
            "No column was excluded, and no check found a problem."
        )
        self.box = factory.create_column(
            self.paginator.box, self.rows.box, self._empty_note, css_classes="view findings"
        )

    @property
    def _items(self) -> dict[str, _FindingRow]:
        return self._items_by_target.setdefault(repr(self._session.run_config.target), {})

    def draw(self) -> None:
        session, items = self._session, self._items
        self._update_items()
        configs = session.run_config, session.fit.run_config
        keys = [
            key
            for key, item in items.items()
            if item.is_present or any(map(item.get_applied_fix, configs))
        ]
        set_visible(self._empty_note, not keys)
        for key, row in self.rows.show(
            self.paginator.get_page(keys, lambda item_key: items[item_key].message)
        ):
            item, (message_pane, undo_button, fix_button) = items[key], row.children
            requested_fix, fitted_fix = map(item.get_applied_fix, configs)
            status = _get_status(item, requested_fix, fitted_fix)
            message_pane.value = render_macro("finding", item, status)
            fix = item.suggested_fix
            fix_button.description = _get_button_label(*fix) if fix else ""
            fix_button.disabled = fix is None or session.run_config.has_fix(*fix)
            undo_button.disabled = requested_fix is None
            set_visible(fix_button, fix is not None)

    def _update_items(self) -> None:
        """Update the rows from the displayed fit."""
        summary = self._session.summary
        context = _PanelMessageContext(summary)
        for item in self._items.values():
            item.is_present = False
        for finding in summary.findings:
            key = repr((finding.code, finding.columns))
            # One fit can have several findings with the same code and columns.
            while key in self._items and self._items[key].is_present:
                key += "+"
            item = self._items.setdefault(key, _FindingRow(finding.code))
            item.message, item.is_present = render_message(finding, context), True
            item.suggested_fix = _suggest_fix(finding, summary)
            if item.suggested_fix and item.suggested_fix not in item.known_fixes:
                item.known_fixes.append(item.suggested_fix)

    def _create_row(self, key: str) -> Any:
        """Create a row with separate fix and undo buttons, so repeated clicks are idempotent."""
        return self._factory.create_row(
            self._factory.create_pane("grow"),
            self._factory.create_button("Undo fix", partial(self._undo_fix, key), "undo-fix"),
            self._factory.create_button("", partial(self._apply_fix, key)),
        )

    def _apply_fix(self, key: str) -> None:
        if fix := self._items[key].suggested_fix:
            self._session.edit_and_refit(self._session.run_config.apply_fix(*fix))

    def _undo_fix(self, key: str) -> None:
        session = self._session
        if fix := self._items[key].get_applied_fix(session.run_config):
            unfixed_config = session.state.get_unfixed_config(*fix)
            session.edit_and_refit(session.run_config.undo_fix(*fix, unfixed_config))


def _get_status(item: _FindingRow, requested_fix: Fix | None, fitted_fix: Fix | None) -> str:
    """Return the status of a finding, given its fix in the current and the fitted options."""
    if requested_fix != fitted_fix:
        return "refit pending"
    if fitted_fix is None:
        return ""
    option, value = fitted_fix
    # These values turn off a check, and leave its cause in the data.
    if option == "keep" or value is False:
        return "overridden"
    return f"{option} applied" if item.is_present else "fixed"


def _suggest_fix(finding: Finding, summary: Summary) -> Fix | None:
    """Return the (option, value) that resolves `finding`, or None."""
    if finding.suggested_option:
        return None if finding.suggested_option[0] in PARSING_OPTIONS else finding.suggested_option
    if finding.code in EXCLUDABLE_CODES and set(finding.columns) < set(summary.importance):
        return "ignore", list(finding.columns)
    return None


def _get_button_label(option: str, value: Any) -> str:
    if value is False:
        return "Use random folds"
    if option == "task":
        return f"Use {value}"
    return FIX_BUTTON_LABELS.get(option, f"Set {option}")
