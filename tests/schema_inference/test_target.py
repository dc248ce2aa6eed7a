import numpy as np
import pandas as pd
import pytest

from nbmagic.exceptions import NbmagicError
from nbmagic.findings.rendering import render_message
from nbmagic.options import Options
from nbmagic.schema_inference.target import MAX_CLASSES, MAX_LABELS, parse_target

LABEL_LISTS = [["crime", "drama"], ["drama"], ["kids' tv", "crime"], ["drama"], ["crime"]]


def make_target(values, **options):
    values = values if isinstance(values, pd.DataFrame) else pd.Series(values, name="y")
    return parse_target(values, Options(**options))


def get_finding_codes(target):
    return [finding.code for finding in target.findings]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (pd.Series([3, 1, 2, 1]), "i"),
        (pd.Series([-1, 1, 1, -1], dtype="int8"), "i"),
        (pd.Series([2.0, 1.0, 3.0, 1.0]), "f"),
        (pd.Series([0.5, 1.5, 2.5] * 3), "f"),
        (pd.Series([True, False, True]), "b"),
        (pd.Series([" >50K", " <=50K", " >50K"]), "O"),
        (pd.Series(["+", "-", "+"]), "O"),
        (pd.Series([5, None, 7], dtype="Int64"), "i"),
        (pd.Series([True, None, False], dtype="boolean"), "b"),
        (pd.Series([True, None, False], dtype=object), "b"),
        (pd.Series(["b", None, "a"], dtype="string"), "O"),
        (pd.Series(pd.Categorical(["lo", "hi", "lo"], ["lo", "mid", "hi"], ordered=True)), "O"),
        (pd.qcut(pd.Series(range(12)), 3), "O"),
        (pd.Series(pd.to_datetime(["2021-01-01", "2020-01-01"] * 2)), "O"),
        (pd.Series(range(6)), "i"),
    ],
)
def test_decode_preserves_label_dtype(values, kind):
    target, present = make_target(values), values.dropna().rename("y")
    assert target.classes.tolist() == present.sort_values().unique().tolist()
    assert (target.classes.dtype.kind, target.codes.dtype) == (kind, np.uint8)
    pd.testing.assert_series_equal(target.decode(target.codes, present.index), present)
    np.testing.assert_array_equal(target.encode(values)[0], target.codes)


def test_variants_merge_and_missing_labels_are_counted():
    target = make_target(["ckd", "ckd\t", "CKD", "ckd", "notckd", None, "?", " "])
    assert target.classes.tolist() == ["ckd", "notckd"]
    assert target.codes.tolist() == [0, 0, 0, 0, 1]
    assert target.is_labeled.tolist() == [True] * 5 + [False] * 3
    assert get_finding_codes(target) == ["missing_labels", "spellings"]
    assert "3 of 8" in render_message(target.findings[0])


def test_encode_normalizes_and_skips_unseen_labels():
    codes, is_labeled = make_target(["cat", "dog"]).encode(pd.Series([" DOG", "emu", None, "cat"]))
    assert (codes.tolist(), is_labeled.tolist()) == ([1, 0], [True, False, False, True])


@pytest.mark.parametrize("rare_class", [1, 7, 0.5])
def test_singleton_class_in_long_column_is_kept(rare_class):
    values = np.resize([0, 2], 100_000).astype(type(rare_class))
    values[1] = rare_class
    target = make_target(values)
    assert target.classes.tolist() == sorted([0, 2, rare_class])
    np.testing.assert_array_equal(target.classes[target.codes], values)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (pd.Series([], dtype=float), "no rows"),
        ([None, None], "missing in every row"),
        (["a", "A ", "a", "a", "a", "a"], "one class"),
        (np.linspace(0, 1, 10), r"continuous.*pd\.qcut\(frame\['y'\]"),
        (np.arange(200) * 37, "continuous"),
        ([f"{i / 10}".replace(".", ",") for i in range(300)], "continuous"),
        ([f"c{i}" for i in range(MAX_CLASSES + 1)], "1,001 classes.*1,000.*top_labels"),
        ([[f"c{i}"] for i in range(MAX_LABELS + 1)], "251 labels.*250.*top_labels"),
        ([f"a{i}|b{j}" for i in range(40) for j in range(40)], r"label_separator = '\|'"),
        (
            [f"a{i}, b{j}" for i in range(12) for j in range(12)],
            "144 combinations of 24.*label_separator",
        ),
        (pd.DataFrame({"a": [0, 1], "b": [2, 3]}), "0 or 1.*'b'"),
    ],
)
def test_parse_target_rejects_invalid_targets(values, message):
    with pytest.raises(NbmagicError, match=message):
        make_target(values)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (LABEL_LISTS, {}),
        ([set(labels) for labels in LABEL_LISTS], {}),
        ([tuple(labels) for labels in LABEL_LISTS], {}),
        ([np.array(labels) for labels in LABEL_LISTS], {}),
        ([str(labels) for labels in LABEL_LISTS], {}),
        ([str(set(labels)) for labels in LABEL_LISTS], {}),
        ([str(np.array(labels)) for labels in LABEL_LISTS], {}),
        ([" | ".join(labels) for labels in LABEL_LISTS], {"label_separator": "|"}),
        (pd.Series(LABEL_LISTS).str.join("|").str.get_dummies().iloc[:, ::-1], {}),
        (pd.Series(LABEL_LISTS).str.join("|").str.get_dummies().astype(bool), {}),
        (pd.Series(LABEL_LISTS).str.join("|").str.get_dummies().map({1: "x"}.get), {}),
    ],
)
def test_multilabel_formats_parse_identically(values, options):
    target = make_target(values, **options)
    assert target.is_multilabel
    assert target.classes.tolist() == ["crime", "drama", "kids' tv"]
    assert target.decode(target.codes, None).tolist() == [sorted(labels) for labels in LABEL_LISTS]
    new_values = values if isinstance(values, pd.DataFrame) else pd.Series(values)
    np.testing.assert_array_equal(target.encode(new_values)[0], target.codes)
    top_target = make_target(values, top_labels=1, **options)
    assert (top_target.classes.tolist(), top_target.is_labeled.tolist()) == (
        ["crime"],
        [1, 0, 1, 0, 1],
    )
    assert get_finding_codes(top_target) == ["dropped_labels"]
    assert "2 of 5" in render_message(top_target.findings[0])


def test_empty_list_is_labeled_and_none_is_not():
    target = make_target([["a"], [], None, ["b"]])
    assert target.is_labeled.tolist() == [True, True, False, True]
    assert get_finding_codes(target) == ["missing_labels"]


def test_top_labels_keeps_most_frequent_classes():
    target = make_target(list("aaabbc"), top_labels=2)
    assert (target.classes.tolist(), get_finding_codes(target)) == (["a", "b"], ["dropped_labels"])


@pytest.mark.parametrize("separator", ["|", ";", ", ", "/"])
def test_delimited_target_suggests_label_separator(separator):
    (finding,) = make_target(
        [separator.join(labels) for labels in ("a", "b", "c", "ab", "bc")]
    ).findings
    assert (finding.code, finding.suggested_option) == (
        "delimited_target",
        ("label_separator", separator[0]),
    )


@pytest.mark.parametrize(
    "classes",
    [
        ["Salem, OR", "Bend, OR", "Reno, NV"],
        ["[0, 10]", "[10, 20]", "[20, 30]"],
        ["low", "very low", "high", "very high"],
        ["radio/tv", "car", "tv"],
    ],
)
def test_class_names_with_separators_are_not_multilabel(classes):
    target = make_target(classes * 3)
    assert (target.is_multilabel, target.findings) == (False, ())


@pytest.mark.parametrize(
    "classes",
    [
        ["damaged", "delivered", "missing"],
        ["negative", "null", "positive"],
        ["[0-10]", "[11-20]"],
        ["[0, 10]", "[11, 20]"],
        ["[high]", "[low]"],
        ["[0-999]", "[1,000-1,999]", "[2,000-2,999]"],
    ],
)
def test_token_like_and_bracketed_classes_are_kept(classes):
    target = parse_target(pd.Series(classes * 9), Options())
    assert (target.is_multilabel, target.classes.tolist(), target.findings) == (False, classes, ())
