import re
from dataclasses import fields
from pathlib import Path

import pytest

from nbmagic.notebook.arguments import MagicArguments, format_literal
from nbmagic.options import OPTION_DESCRIPTIONS, Options

MAGIC_DOCS_PATH = Path(__file__).parents[2] / "docs" / "magic.md"


@pytest.mark.parametrize(
    ("text", "frame", "targets", "export"),
    [
        ('df -t "my col"', "df", ["my col"], None),
        ("df --target='my col'", "df", ["my col"], None),
        ("-t y df", "df", ["y"], None),
        ("df -t a b -t c", "df", ["a", "b", "c"], None),
        ("df -t driver's --export it's.html", "df", ["driver's"], "it's.html"),
        ("""df -t 'it'"'"'s a' # a remark""", "df", ["it's a"], None),
        ("""df -t 'a'"'"'b'"'"'c d'""", "df", ["a'b'c d"], None),
        ('df -t "price$USD {x}"', "df", ["price$USD {x}"], None),
        (r'df --target=-y --export "C:\new dir\r.html"', "df", ["-y"], r"C:\new dir\r.html"),
        ("""  "df.query('a > 1')" -t y""", "df.query('a > 1')", ["y"], None),
        ('df.drop(columns="a b") -t y', 'df.drop(columns="a b")', ["y"], None),
    ],
)
def test_parse_arguments_handles_quoting(text, frame, targets, export):
    arguments = MagicArguments.parse(text)
    assert (arguments.frame, list(arguments.targets), arguments.report_path) == (
        frame,
        targets,
        export,
    )


def test_documented_options_match_options_fields():
    section = MAGIC_DOCS_PATH.read_text(encoding="utf-8").split("## Options")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `(\w+)` \| `(.*?)` \| (.*?) \|$", section, re.MULTILINE)
    assert rows == [
        (field.name, format_literal(field.default), OPTION_DESCRIPTIONS[field.name])
        for field in fields(Options)
    ]
