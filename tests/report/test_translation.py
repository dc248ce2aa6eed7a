import datetime as dt
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from babel.messages import pofile

from nbmagic.exceptions import NbmagicError
from nbmagic.options import LOCALE_DIRECTORY_VARIABLE, Options, list_catalogs
from nbmagic.report.translation import load_translator

ROOT = Path(__file__).parents[2]
LANGUAGES = ("de", "es", "fr", "zh")


@pytest.fixture(scope="module")
def source_message_ids():
    template = runpy.run_path(str(ROOT / "tools/update_catalogs.py"))["extract_messages"]()
    return {message.id for message in template if message.id}


def read_messages(name):
    with (ROOT / "templates/locale" / name).open("rb") as file:
        return [message for message in pofile.read_po(file) if message.id]


def find_parameters(text):
    return set(re.findall(r"%\((\w+)\)s", text))


def test_catalog_template_matches_source(source_message_ids):
    assert {message.id for message in read_messages("messages.pot")} == source_message_ids


@pytest.mark.parametrize("language", LANGUAGES)
def test_catalog_translates_every_message_with_its_parameters(language, source_message_ids):
    """After changing a message, run tools/update_catalogs.py and fill each empty `msgstr`."""
    messages = read_messages(f"{language}.po")
    assert {message.id for message in messages} == source_message_ids
    for message in messages:
        source = message.id[-1] if message.pluralizable else message.id
        # read_po pads to two plural forms, of which Chinese has one.
        forms = message.string[: 1 if language == "zh" else 2]
        forms = forms if message.pluralizable else [message.string]
        assert all(forms), source
        assert not message.fuzzy, source
        assert find_parameters(forms[-1]) == find_parameters(source), source


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("en", ["12,345", "0.4%", "<0.1%", "March 2024", "9 Mar 2024"]),
        ("de", ["12.345", "0,4 %", "<0,1 %", "März 2024", "09.03.2024"]),
        ("es", ["12.345", "0,4 %", "<0,1 %", "marzo de 2024", "9 mar 2024"]),
        ("fr", ["12 345", "0,4 %", "<0,1 %", "mars 2024", "9 mars 2024"]),
        ("zh", ["12,345", "0.4%", "<0.1%", "2024年3月", "2024年3月9日"]),
    ],
)
def test_translator_formats_numbers_and_dates(language, expected):
    translator, date = load_translator(language), dt.date(2024, 3, 9)
    texts = [
        translator.format_count(12_345),
        translator.format_percent(0.004),
        translator.format_percent(0.0001),
        translator.format_month(date),
        translator.format_date(date),
    ]
    assert [" ".join(text.split()) for text in texts] == expected


def test_user_catalog_adds_language(tmp_path, monkeypatch):
    with pytest.raises(NbmagicError, match=LOCALE_DIRECTORY_VARIABLE):
        Options(report_language="pt_BR")
    (tmp_path / "pt_BR.po").write_text('msgid "%(count)s more"\nmsgstr "mais %(count)s"\n')
    monkeypatch.setenv(LOCALE_DIRECTORY_VARIABLE, str(tmp_path))
    translator = load_translator(Options(report_language="pt_BR").report_language)
    assert translator.join_items(map(str, range(1_202)), 2) == "0, 1 e mais 1.200"
    assert translator.language_tag == "pt-BR"
    assert set(list_catalogs()) == {*LANGUAGES, "pt_BR"}


@pytest.mark.parametrize(("language", "translation"), [("it", "altri %(typo)s"), ("qq", "x")])
def test_invalid_user_catalog_raises(tmp_path, monkeypatch, language, translation):
    (tmp_path / f"{language}.po").write_text(f'msgid "%(count)s more"\nmsgstr "{translation}"\n')
    monkeypatch.setenv(LOCALE_DIRECTORY_VARIABLE, str(tmp_path))
    with pytest.raises(NbmagicError, match=f"{language}.po"):
        load_translator(language)


def test_english_does_not_import_babel():
    code = (
        "import sys; from nbmagic.report import templating, translation;"
        "translation.load_translator('en').join_items('abc'); print('babel' in sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert run.stdout.strip() == "False"
