import io
import re

import numpy as np
import pandas as pd
import pytest

from nbmagic.datasets import make_books, make_phones
from nbmagic.exceptions import NbmagicError
from nbmagic.schema_inference.csv_errors import validate_csv_parsing

PHONES = make_phones(40)[["brand", "ram", "clock_speed", "mobile_wt", "body", "price_range"]]
CSV = PHONES.to_csv(index=False)
HEADER, BODY = CSV.split("\n", 1)
MALFORMED_FILES = {
    "semicolons": PHONES.to_csv(index=False, sep=";"),
    "tabs": PHONES.to_csv(index=False, sep="\t"),
    "pipes": PHONES.to_csv(index=False, sep="|"),
    "spaces": PHONES.to_csv(index=False, sep=" "),
    "decimal commas": PHONES.to_csv(index=False, sep=";", decimal=","),
    "hint": "sep=;\n" + PHONES.to_csv(index=False, sep=";"),
    "comma hint": "sep=,\n" + CSV,
    "title": "Phones of 2024\n" + CSV,
    "padded title": "Phones of 2024,,,,,\n" + CSV,
    "titles and gaps": "Phones,,,,,\n\nExported,today,,,,\n,,,,,\n" + CSV,
    "empty first row": ",,,,,\n" + CSV,
    "title and semicolons": "Phones;;;;;\n" + PHONES.to_csv(index=False, sep=";"),
    "bare title and tabs": "Phones\n" + PHONES.to_csv(index=False, sep="\t"),
}


def read_csv_text(text, **arguments):
    return pd.read_csv(io.StringIO(text), **arguments)


@pytest.mark.parametrize("target", [None, "price_range"])
@pytest.mark.parametrize("kind", MALFORMED_FILES)
def test_suggested_read_csv_arguments_parse_file(kind, target):
    with pytest.raises(NbmagicError) as exc_info:
        validate_csv_parsing(read_csv_text(MALFORMED_FILES[kind]), target)
    arguments = re.search(r"read_csv\(\.\.\., (.*)\)\.$", str(exc_info.value))[1]
    pd.testing.assert_frame_equal(
        read_csv_text(MALFORMED_FILES[kind], **eval(f"dict({arguments})")), read_csv_text(CSV)
    )


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (read_csv_text(BODY), "no header.*header=None"),
        (read_csv_text(CSV, header=None), "header=0"),
        (read_csv_text(HEADER + "\n" + BODY.replace("\n", ",\n")), "index_col=False"),
        (read_csv_text(CSV + CSV), "header is repeated"),
        (read_csv_text(CSV, sep=";"), "commas"),
    ],
)
def test_header_and_index_errors_are_reported(frame, message):
    with pytest.raises(NbmagicError, match=message):
        validate_csv_parsing(frame, "price_range")


@pytest.mark.parametrize(
    "frame",
    [
        PHONES,
        PHONES.assign(notes=np.nan).sample(frac=1, random_state=0),
        PHONES.set_index("brand"),
        PHONES.iloc[:0],
        make_books(40),
        make_books(40)[["description"]].set_axis([f"b{i}" for i in range(40)]),
        read_csv_text(PHONES.to_csv()),
        read_csv_text(CSV.replace("\n", ",,,,,,,,\n")),
        pd.DataFrame({"Unnamed: 0": ["a1", "b2", "c3"], "word": ["x", "y", "z"]}),
        pd.DataFrame(np.eye(4)),
        pd.DataFrame(np.eye(4), columns=["2019", "2020", "2021", "2022"]),
        pd.DataFrame(np.eye(4), columns=["450.5", "451.0", "451.5", "452.0"]),
        pd.DataFrame({"tags": ["a;b", "b;c", "a;c"]}),
        pd.DataFrame({"size|cm": [1, 2], "spam": ["spam", "ham"]}),
    ],
)
def test_valid_frames_are_accepted(frame):
    assert validate_csv_parsing(frame) is None
    assert validate_csv_parsing(frame, "a typo") is None


@pytest.mark.parametrize("target", [None, "Post"])
def test_checkbox_columns_containing_their_name_are_accepted(rng, target):
    checkboxes = {
        name: np.where(rng.random(90) < 0.6, name, "no") for name in ("App", "Chat", "Post")
    }
    assert validate_csv_parsing(pd.DataFrame(checkboxes), target) is None


def test_unsorted_numeric_column_names_are_accepted(rng):
    frame = pd.DataFrame(rng.normal(size=(30, 4)), columns=["0.9", "0.1", "0.5", "0.3"])
    assert validate_csv_parsing(frame) is None
    assert validate_csv_parsing(frame.assign(y=1), "y") is None
