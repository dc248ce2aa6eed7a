"""Messages, numbers and dates in the `report_language`.

A message is a whole English sentence with `%(name)s` parameters. `tools/update_catalogs.py`
collects the literal arguments of `gettext`, `ngettext` and `mark_translatable`, and of `_` in
templates.
"""

import datetime as dt
import io
from collections.abc import Iterable
from functools import cache
from gettext import GNUTranslations, NullTranslations
from pathlib import Path
from typing import Any

from nbmagic import formatting
from nbmagic.exceptions import NbmagicError
from nbmagic.options import DEFAULT_REPORT_LANGUAGE, find_catalog


def mark_translatable(message: str) -> str:
    """Return `message`, marking a constant that is passed to `Translator.gettext` later."""
    return message


class Translator:
    """English, which needs neither a catalog nor Babel. All results are plain, unescaped text."""

    language_tag = DEFAULT_REPORT_LANGUAGE  # BCP 47, for the `lang` attribute.
    _translations = NullTranslations()

    def gettext(self, message: str, /, **parameters: Any) -> str:
        """Translate `message` and substitute the already formatted `parameters`."""
        text = self._translations.gettext(message)
        return text % parameters if parameters else text

    def ngettext(self, singular: str, plural: str, count: int, /, **parameters: Any) -> str:
        """Translate the form for `count`, which the message can include as `%(count)s`."""
        text = self._translations.ngettext(singular, plural, count)
        return text % {"count": self.format_count(count), **parameters}

    def localize_number(self, text: str) -> str:
        """Convert a number from `nbmagic.formatting`, such as "1,234.5" or "<0.1%"."""
        return text

    def format_percent(self, proportion: float) -> str:
        return self.localize_number(formatting.format_percent(proportion))

    def format_count(self, count: int) -> str:
        return self.localize_number(f"{count:,}")

    def format_date(self, date: dt.date) -> str:
        return f"{date.day} {date:%b} {date.year}"

    def format_numeric_date(self, date: dt.date) -> str:
        return f"{date.year:04}-{date:%m-%d}"

    def format_month(self, date: dt.date) -> str:
        return f"{date:%B} {date.year}"

    def format_date_part(self, part: str, index: int, label: str) -> str:
        """Translate `label`, which is entry `index` of `DATE_PARTS[part]`."""
        return label

    def quote(self, text: str) -> str:
        return self.gettext("“%(text)s”", text=text)

    def join_items(self, items: Iterable[str], max_items: int = 8) -> str:
        """Join `items` as "a, b and c", replacing those after `max_items` with their count."""
        items = list(items)
        if len(items) > max_items + 1:
            n_omitted = self.format_count(len(items) - max_items)
            items[max_items:] = [self.gettext("%(count)s more", count=n_omitted)]
        return self._format_list(items)

    def _format_list(self, items: list[str]) -> str:
        return formatting.join_items(items, len(items))


class CatalogTranslator(Translator):
    """The language of a PO file, with the number and date formats of the locale that names it."""

    def __init__(self, path: Path) -> None:
        import babel.dates
        import babel.lists
        import babel.numbers
        from babel.messages import mofile, pofile

        compiled_catalog = io.BytesIO()
        try:
            self._locale = babel.Locale.parse(path.stem)
            catalog = pofile.read_po(
                io.BytesIO(path.read_bytes()), self._locale, abort_invalid=True
            )
            for message, errors in catalog.check():
                raise ValueError(f"the translation of {message.id!r} is invalid: {errors[0]}")
        except (ValueError, babel.UnknownLocaleError, pofile.PoFileError) as error:
            raise NbmagicError(f"Cannot load the catalog {str(path)!r}: {error}") from None
        mofile.write_mo(compiled_catalog, catalog)
        self._translations = GNUTranslations(io.BytesIO(compiled_catalog.getvalue()))
        self._babel, self.language_tag = babel, path.stem.replace("_", "-")
        self._separators = str.maketrans(
            {
                ".": babel.numbers.get_decimal_symbol(self._locale),
                ",": babel.numbers.get_group_symbol(self._locale),
            }
        )

    def localize_number(self, text: str) -> str:
        number = text.translate(self._separators)
        if not number.endswith("%"):
            return number
        pattern = self._locale.percent_formats[None]
        return f"{pattern.prefix[0]}{number.removesuffix('%')}{pattern.suffix[0]}"

    def format_date(self, date: dt.date) -> str:
        return self._babel.dates.format_date(date, "medium", self._locale)

    def format_numeric_date(self, date: dt.date) -> str:
        return self._babel.dates.format_skeleton("yMd", date, locale=self._locale)

    def format_month(self, date: dt.date) -> str:
        return self._babel.dates.format_skeleton("yMMMM", date, locale=self._locale)

    def format_date_part(self, part: str, index: int, label: str) -> str:
        if part == "month":
            return self._locale.months["stand-alone"]["wide"][index + 1]  # January is 1.
        return self._locale.days["stand-alone"]["wide"][index] if part == "weekday" else label

    def _format_list(self, items: list[str]) -> str:
        return self._babel.lists.format_list(items, locale=self._locale)


ENGLISH = Translator()


def load_translator(language: str) -> Translator:
    """Return the translator for a value of `report_language`."""
    if language == DEFAULT_REPORT_LANGUAGE:
        return ENGLISH
    path = find_catalog(language)
    return _load_catalog(path, path.stat().st_mtime_ns)


@cache
def _load_catalog(path: Path, modification_time: int) -> Translator:
    """`modification_time` is only a cache key, so that an edited catalog is reloaded."""
    return CatalogTranslator(path)
