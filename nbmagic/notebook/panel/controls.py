"""Widget construction with uniform callbacks and shared cleanup, and helpers to update widgets."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

import ipywidgets as widgets

from nbmagic import formatting
from nbmagic.report.templating import ENVIRONMENT

Item = TypeVar("Item")
ActionDispatcher = Callable[[Callable[[], object]], None]
MAX_LABEL_LENGTH = 60


class WidgetFactory:
    """Creates and owns a panel's widgets.

    Each user action is passed to `dispatch` as a callable.
    """

    def __init__(self, dispatch: ActionDispatcher) -> None:
        self._dispatch = dispatch
        # Layouts and styles are widgets with their own comm messages, so instances are shared.
        self.layout = widgets.Layout()
        self._styles: dict[type, Any] = {}
        self._widgets: list[widgets.Widget] = []

    def create_widget(
        self, widget_type: type, css_classes: str = "", callback: Any = None, **widget_kwargs: Any
    ) -> Any:
        """Create a widget. `callback` receives the new value, or no argument for a button."""
        if widget_type in self._styles:
            widget_kwargs["style"] = self._styles[widget_type]
        widget = widget_type(layout=self.layout, **widget_kwargs)
        with widget.hold_sync():
            for name in css_classes.split():
                toggle_class(widget, name, True)
        if widget.has_trait("style"):
            self._styles[widget_type] = widget.style
        if callback and widget_type is widgets.Button:
            widget.on_click(lambda _: self._dispatch(callback))
        elif callback:
            widget.observe(lambda change: self._handle_change(callback, change["new"]), "value")
        self._widgets.append(widget)
        return widget

    def create_button(
        self, label: str, callback: Callable[[], object], css_classes: str = ""
    ) -> widgets.Button:
        return self.create_widget(widgets.Button, css_classes, callback, description=label)

    def create_dropdown(
        self, label: str, callback: Callable[[Any], object], css_classes: str = ""
    ) -> widgets.Dropdown:
        return self.create_widget(widgets.Dropdown, css_classes, callback, description=label)

    def create_text_input(
        self, label: str, callback: Any, css_classes: str = "", **widget_kwargs: Any
    ) -> widgets.Text:
        """Create a one-line text input that commits on Enter or on losing focus."""
        widget_kwargs = {"description": label, "continuous_update": False} | widget_kwargs
        return self.create_widget(widgets.Text, css_classes, callback, **widget_kwargs)

    def create_checkbox(self, label: str, callback: Callable[[bool], object]) -> widgets.Checkbox:
        return self.create_widget(widgets.Checkbox, "", callback, description=label, indent=False)

    def create_slider(
        self, label: str, callback: Callable[[float], object], percentages: range, format_spec: str
    ) -> Any:
        """Create a discrete slider. A FloatSlider would echo kernel-set values after rounding."""
        options = [
            (format(percentage / 100, format_spec), percentage / 100) for percentage in percentages
        ]
        return self.create_widget(
            widgets.SelectionSlider, "slider", callback, description=label, options=options
        )

    def create_row(self, *children: widgets.Widget, css_classes: str = "") -> widgets.Box:
        return self.create_widget(widgets.Box, f"row {css_classes}", children=children)

    def create_column(self, *children: widgets.Widget, css_classes: str = "") -> widgets.Box:
        return self.create_widget(widgets.Box, f"stack {css_classes}", children=children)

    def create_pane(self, css_classes: str = "") -> "HtmlPane":
        return self.create_widget(HtmlPane, css_classes)

    def create_note(self, text: str, css_classes: str = "") -> "HtmlPane":
        return self.create_widget(HtmlPane, css_classes, value=render_macro("note", text))

    def close(self) -> None:
        for widget in [*self._widgets, *self._styles.values(), self.layout]:
            widget.close()
        self._widgets.clear()

    def _handle_change(self, callback: Callable[[Any], object], value: Any) -> None:
        if value is not None:  # A dropdown's value is None while its options are being replaced.
            self._dispatch(partial(callback, value))


class HtmlPane(widgets.HTML):
    """HTML widget that re-renders only when its cache key changes."""

    _cache_key: object = None

    def update_html(self, key: tuple[object, ...], render: Callable[[], str]) -> None:
        if key != self._cache_key:
            self.value = str(render())
            self._cache_key = key


class WidgetCache(Generic[Item]):
    """A box of lazily created widgets, with one widget or tuple of widgets per key.

    A widget is never reused for another key, so a delayed click cannot affect the wrong item.
    """

    def __init__(self, box: widgets.Box, create_widgets: Callable[[Item], Any]) -> None:
        self.box, self._create_widgets = box, create_widgets
        self.widgets_by_key: dict[Item, Any] = {}

    def show(self, keys: Iterable[Item]) -> list[tuple[Item, Any]]:
        """Show only the widgets for `keys`, and return (key, widgets) pairs."""
        entries = [
            (
                key,
                self.widgets_by_key[key]
                if key in self.widgets_by_key
                else self._create_widgets(key),
            )
            for key in keys
        ]
        self.widgets_by_key.update(entries)
        groups = (entry if isinstance(entry, tuple) else [entry] for _, entry in entries)
        self.box.children = [widget for group in groups for widget in group]
        return entries


class Paginator(Generic[Item]):
    """Search and pagination, which bound the number of widgets for any number of items."""

    def __init__(self, factory: WidgetFactory, page_size: int, plural_noun: str) -> None:
        self._factory, self._plural_noun = factory, plural_noun
        self.page_size, self._offset = page_size, 0
        self.box = factory.create_row(css_classes="paginator")

    def get_page(self, items: Sequence[Item], get_text: Callable[[Item], str]) -> list[Item]:
        """Return the current page of the `items` whose `get_text` contains the search query."""
        if not self.box.children:
            if len(items) <= self.page_size:
                return list(items)
            self._create_controls()
        query = self.search_input.value.strip().casefold()
        matches = [item for item in items if query in get_text(item).casefold()] if query else items
        self._offset = max(
            0, min(self._offset, (len(matches) - 1) // self.page_size * self.page_size)
        )
        page = list(matches[self._offset : self._offset + self.page_size])
        end = self._offset + len(page)
        self.previous_button.disabled, self.next_button.disabled = (
            not self._offset,
            end >= len(matches),
        )
        count_text = f"{self._offset + 1:,} to {end:,} of {len(matches):,}" if page else "No match"
        self._count_pane.value = render_macro("note", count_text)
        return page

    def _create_controls(self) -> None:
        factory, label = self._factory, f"Search {self._plural_noun}"
        self.search_input = factory.create_text_input(
            label,
            self._reset_offset,
            "search hidden-label",
            placeholder=label,
            continuous_update=True,
        )
        self.previous_button = factory.create_button(
            "Previous", partial(self._move_pages, -1), "repeatable"
        )
        self.next_button = factory.create_button("Next", partial(self._move_pages, 1), "repeatable")
        self._count_pane = factory.create_pane("count")
        self.box.children = [
            self.search_input,
            self._count_pane,
            self.previous_button,
            self.next_button,
        ]

    def _reset_offset(self, _: str) -> None:
        self._offset = 0

    def _move_pages(self, n_pages: int) -> None:
        self._offset += n_pages * self.page_size


def render_macro(name: str, *args: Any, **kwargs: Any) -> str:
    """Render a templates/panel/ macro with escaping: "file.macro", or a macro of parts.html."""
    file, _, macro = name.rpartition(".")
    macros = ENVIRONMENT.get_template(f"panel/{file or 'parts'}.html").module
    return getattr(macros, macro)(*args, **kwargs)


def render_style_sheet(sheet_name: str) -> str:
    """Render a style element without comments or indentation, to keep saved notebooks small."""
    return re.sub(r"(?m)^ *(//.*|/\*.*\*/)?\n?", "", render_macro("styles", sheet_name))


def toggle_class(widget: widgets.DOMWidget, css_class: str, is_enabled: bool) -> None:
    (widget.add_class if is_enabled else widget.remove_class)(f"nbp-{css_class}")


def set_visible(widget: widgets.DOMWidget, is_visible: bool) -> None:
    toggle_class(widget, "hidden", not is_visible)


def set_options(selector: Any, choices: Sequence[tuple[str, Any]], value: Any) -> None:
    """Set the (label, value) `choices` of `selector` and select `value`."""
    if tuple(selector.options) == tuple(choices):
        selector.value = value
        return
    with selector.hold_sync():
        selector.options = tuple(choices)
        selector.value = value
    selector.send_state("index")  # The front end clears its selection when the options change.


def set_slider_value(slider: Any, value: float) -> None:
    """Set `slider` to the option nearest to `value`."""
    slider.value = min(
        (option for _, option in slider.options), key=lambda option: abs(option - value)
    )


def set_label(widget: Any, text: str) -> None:
    """Set the description of `widget` to escaped user text, or to `render_macro` output."""
    widget.description_allow_html, widget.description = True, render_macro("label", text)


def format_labels(names: Iterable[object]) -> list[str]:
    """Return distinct, printable labels of at most `MAX_LABEL_LENGTH` characters."""
    return [
        formatting.replace_unprintable(label)
        for label in formatting.format_unique_names(names, MAX_LABEL_LENGTH)
    ]


def format_label(name: object) -> str:
    """Return a printable, truncated label for a name or a list of names."""
    text = ", ".join(map(str, name)) if isinstance(name, list) else name
    return formatting.replace_unprintable(formatting.format_name(text, MAX_LABEL_LENGTH))
