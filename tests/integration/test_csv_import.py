"""Tables from `read_csv` with wrong arguments, extra headers or total rows."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nbmagic import MixedNB, NbmagicError, compare

pytestmark = pytest.mark.slow


def get_messages(result, code):
    return " ".join(result.findings.loc[result.findings["code"] == code, "message"])


def fit_predict_proba(frame, rows):
    return MixedNB("joint").fit(frame, "y").predict_proba(rows)


def test_empty_rows_empty_columns_and_saved_index_are_ignored(mixed, clean_result):
    lines = mixed.assign(empty=None).to_csv().splitlines()
    blank = "," * lines[0].count(",")
    frame = pd.read_csv(io.StringIO("\n".join([*lines[:9], blank, *lines[9:], blank, blank])))
    result = compare(frame, "y", cv=2)
    pd.testing.assert_frame_equal(result.leaderboard, clean_result.leaderboard)
    assert result.findings["code"].tolist() == ["identifier", "constant"]


@pytest.mark.parametrize(
    ("to_csv", "expected_argument"),
    [
        (lambda x: x.to_csv(index=False, sep=";"), "sep=';'"),
        (lambda x: x.to_csv(index=False, sep="\t"), r"sep='\t'"),
        (lambda x: "Survey of 2020,,,,,,,,\n" + x.to_csv(index=False), "header=1"),
    ],
)
def test_csv_error_suggests_read_csv_argument(mixed, to_csv, expected_argument):
    with pytest.raises(NbmagicError, match=re.escape(expected_argument)):
        compare(pd.read_csv(io.StringIO(to_csv(mixed))), "y")


@pytest.mark.parametrize("word", ["Total", "Grand total:", None])
def test_total_row_is_reported_and_dropped(rng, word):
    frame = pd.DataFrame(rng.gamma(5, 10, (80, 4)).round(2), columns=[*"abcd"])
    frame = frame.assign(y=rng.integers(2, size=80), town=rng.choice(["Oslo", "Lima"], 80))
    with_total = pd.concat([frame, pd.DataFrame([{**frame[[*"abcdy"]].sum(), "town": word}])])
    result = compare(with_total, "y", cv=2)
    assert "twin_columns" not in set(result.findings["code"])
    assert "row 81 of 81" in get_messages(result, "stray_rows")
    assert (word or "total").strip(":") in get_messages(result, "stray_rows")
    assert_allclose(fit_predict_proba(with_total, frame), fit_predict_proba(frame, frame))


@pytest.mark.parametrize("n_headers", [1, 2])
def test_extra_header_rows_are_reported_and_dropped(mixed, n_headers):
    header, body = mixed.to_csv(index=False).split("\n", 1)
    extra_headers = [
        ",".join(f"{start} {x}?" for x in mixed) for start in ("What is your", "ImportId")
    ]
    frame = pd.read_csv(io.StringIO("\n".join([header, *extra_headers[:n_headers], body])))
    result = compare(frame, "y", cv=2)
    assert f"skiprows={[1, 2][:n_headers]}" in get_messages(result, "stray_rows")
    assert "tiny_class" not in set(result.findings["code"])
    assert_allclose(fit_predict_proba(frame, mixed), fit_predict_proba(mixed, mixed))


def test_headerless_file_raises_even_if_target_matches(rng):
    lines = (
        f"10.0.0.{row},2024-01-31 13:02:{row % 60:02},GET,/page/{row % 7},{status},{size}"
        for row, (status, size) in enumerate(
            zip([200, 404] * 40, rng.integers(90, 900, 80), strict=True)
        )
    )
    with pytest.raises(NbmagicError, match=r"no header.*header=None"):
        compare(pd.read_csv(io.StringIO("\n".join(lines))), "200")


def test_concatenated_frames_with_empty_last_column_are_accepted(mixed):
    months = [mixed[start : start + 20].reset_index(drop=True) for start in range(0, 240, 20)]
    result = compare(pd.concat(months).assign(notes=np.nan), "y", cv=2)
    assert result.findings["code"].tolist() == ["constant"]


def test_possibly_shifted_columns_are_reported(mixed):
    header, body = (
        mixed[["height", "y", "town", "member", "width"]].to_csv(index=False).split("\n", 1)
    )
    frame = pd.read_csv(io.StringIO(header + "\n" + body.replace("\n", ",\n")))
    assert "index_col=False" in get_messages(compare(frame, "y", cv=2), "misread_file")
