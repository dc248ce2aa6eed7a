"""Extract the translatable messages, and merge them into the catalogs in templates/locale.

python tools/update_catalogs.py

New messages get an empty `msgstr`, which fails tests/report/test_translation.py until it is filled.
"""

from pathlib import Path

from babel.messages import Catalog, extract, pofile

ROOT = Path(__file__).parent.parent
LOCALE_DIRECTORY = ROOT / "templates" / "locale"
EXTRACTORS = {
    "nbmagic/report": [("**.py", "python")],
    "templates": [("**.html", "jinja2.ext:babel_extract")],
}
# Function name -> the 1-based positions of its message arguments; None is the first argument.
KEYWORDS = {"_": None, "gettext": None, "ngettext": (1, 2), "mark_translatable": None}


def extract_messages() -> Catalog:
    template = Catalog(fuzzy=False, charset="utf-8")
    for directory, extractors in EXTRACTORS.items():
        for _, _, message, comments, _ in extract.extract_from_dir(
            ROOT / directory,
            extractors,
            {"**.html": {"silent": "false"}},
            KEYWORDS,
            comment_tags=["Translators:"],
        ):
            template.add(message, auto_comments=comments)
    return template


def write_catalog(catalog: Catalog, path: Path) -> None:
    """Write one line per string and no header, which has dates. The file name is the locale."""
    with path.open("wb") as file:
        pofile.write_po(file, catalog, width=None, omit_header=True, ignore_obsolete=True)


def main() -> None:
    template = extract_messages()
    write_catalog(template, LOCALE_DIRECTORY / "messages.pot")
    for path in sorted(LOCALE_DIRECTORY.glob("*.po")):
        with path.open("rb") as file:
            catalog = pofile.read_po(file, path.stem)
        catalog.update(template, no_fuzzy_matching=True)
        write_catalog(catalog, path)


if __name__ == "__main__":
    main()
