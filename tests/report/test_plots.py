import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from sklearn import metrics

import nbmagic
from nbmagic.exceptions import NbmagicError

PLANS = ["$5 or $\\x", "_basic", "a^b_c"]


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    age, plan = rng.normal(40, 10, 500), rng.choice(PLANS, 500)
    score = (age - 40) / 5 + 2 * (plan == "_basic") + rng.logistic(size=500)
    return pd.DataFrame({"age": age, "$plan_$": plan, "id": range(500), "y": score > 1})


@pytest.fixture(scope="module")
def result(frame):
    return nbmagic.compare(frame, "y", cv=2, max_pairs=0, class_names={True: "_won $^$"})


@pytest.fixture
def ax():
    return Figure().subplots()


def predict_log_odds(model, rows):
    proba = model.predict_proba(rows, check=False)
    return np.log(proba[True] / proba[False]).to_numpy()


@pytest.mark.parametrize("variant", ["joint", "column_stacked"])
def test_loaded_model_plots_log_odds_of_numeric_column(result, frame, ax, tmp_path, variant):
    model = nbmagic.load(result.save(tmp_path / "model.json", variant))
    assert model.plot_column("age", ax) is ax
    ages, contributions = ax.lines[0].get_data()
    log_odds = predict_log_odds(model, frame.iloc[[0] * len(ages)].assign(age=ages))
    assert np.ptp(contributions) > 3
    assert np.ptp(log_odds - contributions) < 1e-4


def test_category_bars_keep_user_text(result, frame, ax):
    result.plot_column("$plan_$", ax).figure.draw_without_rendering()
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert (sorted(labels), ax.get_ylabel()) == (PLANS, "$plan_$")
    log_odds = predict_log_odds(result, frame.iloc[[0] * 3].assign(**{"$plan_$": labels}))
    assert np.ptp(log_odds - ax.patches[0].get_xy()[1::4, 0]) < 1e-4


def test_roc_curve_matches_sklearn_and_keeps_rc_params(result, frame):
    pyplot.close(pyplot.figure())  # Resolves the automatic backend, as any pyplot call does.
    rc_params = dict(matplotlib.rcParams)
    ax = result.plot_curve("roc", variant="gaussian")
    ax.figure.draw_without_rendering()
    pyplot.close(ax.figure)
    expected = metrics.roc_auc_score(frame["y"], result.out_of_fold("gaussian")[True])
    assert metrics.auc(*ax.lines[0].get_data()) == pytest.approx(expected, abs=2e-3)
    assert ax.get_legend().get_texts()[0].get_text().startswith("_won $^$")
    assert dict(matplotlib.rcParams) == rc_params


def test_other_curves_match_out_of_fold_predictions(result, frame):
    gains, precision, calibration = (
        result.plot_curve(kind, Figure().subplots()).lines[0].get_data()
        for kind in ("gains", "precision_recall", "calibration")
    )
    np.testing.assert_allclose(gains[1][1:], result.gains()["found"])
    assert (precision[0][-1], precision[1][-1]) == pytest.approx((1, frame["y"].mean()))
    proba = result.out_of_fold()[True]
    is_lowest_bin = proba < proba.max() / 10
    assert calibration[1][0] == pytest.approx(frame["y"][is_lowest_bin].mean())


def test_multiclass_and_text_columns_have_one_series_per_class(phones, books, ax):
    legend = phones.plot_column("ram", ax).get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["0", "1", "2", "3"]
    (column,) = books.columns.query("family == 'text'").index[:1]
    text_ax = books.plot_column(column, Figure().subplots(), variant="text")
    assert {x.get_text() for x in text_ax.get_yticklabels()} <= {*books.terms("text")["value"]}
    assert len(text_ax.patches) == min(books.summary.outcome.n_classes, 6)


def test_hidden_and_personal_values_are_not_plotted(frame, ax):
    doctors = np.where(frame["y"], "Maria Okafor", "Wei Zhang")
    model = nbmagic.MixedNB("joint").fit(frame.assign(doctor=doctors), "y").model_
    with pytest.raises(NbmagicError, match="identify a person"):
        model.plot_column("doctor", ax)
    with pytest.raises(NbmagicError, match="hide"):
        nbmagic.compare(frame, "y", cv=2, hide="age").plot_column("age", ax)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("plot_column", {"column": "agee"}, "age"),
        ("plot_column", {"column": ["age"]}, "age"),
        ("plot_column", {"column": "id"}, "no term"),
        ("plot_column", {"column": "age", "variant": "baseline"}, "no term"),
        ("plot_column", {"column": "age", "ax": "left"}, "Axes"),
        ("plot_curve", {"kind": "lift"}, "gains"),
    ],
)
def test_invalid_arguments_open_no_figure(result, method, arguments, message):
    figure_numbers = pyplot.get_fignums()
    with pytest.raises(NbmagicError, match=message):
        getattr(result, method)(**arguments)
    assert pyplot.get_fignums() == figure_numbers
