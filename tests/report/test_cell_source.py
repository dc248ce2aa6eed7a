import shlex

import numpy as np
import pandas as pd
from sklearn.model_selection import PredefinedSplit
from sklearn.naive_bayes import GaussianNB

from nbmagic.options import Options
from nbmagic.report.cell_source import build_cell_source


def execute_body(body):
    names = {}
    exec(body, {"__builtins__": {}}, names)
    return names


def test_cell_source_round_trips_frame_target_and_options():
    options = Options(
        ignore=["a'\n\"b", np.int64(3), ("x", 1)],
        alpha=np.float64(0.5),
        class_names={np.True_: "{{ yes }}"},
        language=None,
    )
    line, body = build_cell_source("df[df.a > 1]", "it's $5", options).split("\n", 1)
    assert shlex.split(line) == ["%%mixednb", "df[df.a > 1]", "--target", "it's $5"]
    assert Options.from_mapping(execute_body(body)) == options


def test_cell_source_puts_multiline_target_in_body():
    line, body = build_cell_source("df", "y\nimport os", Options()).split("\n", 1)
    assert line == "%%mixednb df"
    assert execute_body(body) == {"target": "y\nimport os"}


def test_cell_source_omits_object_data():
    options = Options(
        rivals={"a\nb": GaussianNB()},
        test=pd.DataFrame({"name": ["Secret"]}),
        cv=PredefinedSplit([777, 778]),
    )
    body = build_cell_source("df", ["p", "q"], options).split("\n", 1)[1]
    assert execute_body(body) == {}
    assert [comment.split()[8] for comment in body.splitlines()] == ["cv", "test", "rivals"]
    assert "Secret" not in body
    assert "777" not in body
