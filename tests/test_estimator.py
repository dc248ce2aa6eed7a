import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import estimator_checks_generator

from nbmagic import MixedNB, MixedNBRegressor, NbmagicError, compare
from nbmagic.options import ESTIMATOR_OPTIONS, VARIANTS, Options

pytestmark = pytest.mark.slow
TABULAR_VARIANTS = [variant for variant in VARIANTS if variant != "text"]


@pytest.fixture
def data_with_missing(mixed, rng):
    labels = mixed.pop("y")
    return mixed.mask(rng.random(mixed.shape) < 0.1), labels


@pytest.mark.parametrize(
    ("estimator", "check"),
    [
        *estimator_checks_generator(MixedNB()),
        *estimator_checks_generator(MixedNB("averaged")),
        *estimator_checks_generator(MixedNBRegressor()),
    ],
    ids=lambda parameter: getattr(parameter, "variant", None) or parameter.func.__name__,
)
def test_sklearn_estimator_checks(estimator, check):
    check(estimator)


def test_get_params_matches_option_defaults():
    parameters = MixedNB().get_params()
    assert parameters.pop("variant") == "column_stacked"
    assert parameters.pop("families") is None
    assert parameters == {name: getattr(Options(), name) for name in ESTIMATOR_OPTIONS}


def test_sklearn_model_selection_accepts_strings_and_missing_values(data_with_missing):
    pipeline = make_pipeline(FunctionTransformer(), MixedNB())
    assert cross_val_score(pipeline, *data_with_missing, cv=3, scoring="roc_auc_ovr").min() > 0.75
    search = GridSearchCV(pipeline, {"mixednb__variant": ["baseline", "joint"]}, cv=3).fit(
        *data_with_missing
    )
    assert search.best_params_ == {"mixednb__variant": "joint"}
    assert search.best_score_ > 0.6


@pytest.mark.parametrize("variant", TABULAR_VARIANTS)
def test_pickle_round_trip_preserves_probabilities(data_with_missing, variant):
    model = MixedNB(variant).fit(*data_with_missing)
    restored = pickle.loads(pickle.dumps(model))
    assert_array_equal(
        restored.predict_proba(data_with_missing[0]), model.predict_proba(data_with_missing[0])
    )


@pytest.mark.parametrize("options", [{}, {"alpha": 2, "balance": True, "random_state": 3}])
def test_compare_models_match_standalone_estimators(data_with_missing, options):
    rows, labels = data_with_missing
    models = compare(rows.assign(y=labels), "y", cv=2, **options).models
    assert list(models) == TABULAR_VARIANTS
    # unpinned, a single-family variant claims more columns
    families = MixedNB("joint").fit(rows, labels).families_
    for variant, model in models.items():
        standalone = MixedNB(variant, families=families, **options).fit(rows, labels)
        assert_allclose(model.predict_proba(rows), standalone.predict_proba(rows), atol=1e-9)
        assert model.get_params() == standalone.get_params()


@pytest.mark.parametrize("variant", TABULAR_VARIANTS[1:])
@pytest.mark.parametrize("seed", [0, 1])
def test_probabilities_are_invariant_to_scale_and_column_order(make_mixed, variant, seed):
    rng, rows = np.random.default_rng(seed), make_mixed(seed=seed, n_classes=2 + seed)
    labels = rows.pop("y")
    rows = rows.mask(rng.random(rows.shape) < 0.05)
    original = rows.copy()
    expected = MixedNB(variant).fit(rows, labels).predict_proba(rows)
    assert rows.equals(original)
    assert (expected >= 0).all()
    assert_allclose(expected.sum(axis=1), 1)

    shuffled = rows[rng.permutation(rows.columns)]
    assert_array_equal(MixedNB(variant).fit(shuffled, labels).predict_proba(rows), expected)
    scaled = rows.assign(height=rows["height"] * 1e6, width=rows["width"] * 1e-6)
    assert_allclose(MixedNB(variant).fit(scaled, labels).predict_proba(scaled), expected, atol=1e-5)


@pytest.mark.parametrize("variant", TABULAR_VARIANTS)
def test_balance_divides_by_class_frequencies(mixed, variant):
    rows = mixed[(mixed["y"] != "bee") | (mixed.index % 4 == 0)]
    unbalanced, balanced = (
        MixedNB(variant, balance=balance).fit(rows.drop(columns="y"), rows["y"]).predict_proba(rows)
        for balance in (False, True)
    )
    expected = unbalanced / rows["y"].value_counts().sort_index().to_numpy()
    assert_allclose(balanced, expected / expected.sum(axis=1, keepdims=True), atol=1e-6)


def test_auto_alpha_smooths_noise_more_than_laplace(rng):
    rows = pd.DataFrame(rng.choice(list("abcdefghijkl"), (200, 10)))
    labels = rng.integers(2, size=200)
    auto, laplace = (MixedNB("categorical", alpha=alpha).fit(rows, labels) for alpha in ("auto", 1))
    assert auto.predict_proba(rows).std() < laplace.predict_proba(rows).std() * 0.8


def test_learned_family_weights_favor_predictive_family(mixed, rng):
    rows = mixed[["height", "width"]].assign(coin=rng.integers(2, size=len(mixed)))
    terms = MixedNB("weighted").fit(rows, mixed["y"]).explain(rows.head(1))
    assert terms.groupby("term")["contribution"].sum()["gaussian"] > 0.8


def test_distributions_are_inferred_unless_declared(rng):
    labels = rng.integers(2, size=600)
    frame = pd.DataFrame({"income": rng.lognormal(labels, 1), "y": labels})
    assert compare(frame, "y", cv=2).columns.loc["income", "distribution"] == "lognormal"
    result = compare(frame, "y", cv=2, distributions={"income": "normal"})
    assert result.columns.loc["income", "distribution"] == "normal"
    first, second = (
        len(incomes) * stats.norm.pdf(1.5, incomes.mean(), incomes.std(ddof=0))
        for _, incomes in frame.groupby("y")["income"]
    )
    actual = result.predict_proba({"income": 1.5}, "joint").loc[0, 1]
    assert actual == pytest.approx(second / (first + second), abs=1e-6)


@pytest.mark.parametrize("variant", ["gaussian", "bernoulli", "multinomial", "categorical"])
def test_sample_weight_is_equivalent_to_repeated_rows(mixed, rng, variant):
    labels, weights = mixed.pop("y"), rng.integers(3, size=len(mixed))
    repeated = mixed.index.repeat(weights)
    repeated_model = MixedNB(variant, alpha=1).fit(mixed.loc[repeated], labels[repeated])
    weighted_model = MixedNB(variant, alpha=1).fit(
        mixed.assign(w=weights), labels, sample_weight="w"
    )
    assert "w" not in weighted_model.families_
    assert_allclose(
        weighted_model.predict_proba(mixed), repeated_model.predict_proba(mixed), atol=1e-9
    )


def test_column_stacked_is_invariant_to_weight_scale(mixed):
    labels = mixed.pop("y")
    unit_model, scaled_model = (
        MixedNB().fit(mixed, labels, np.full(len(mixed), weight)) for weight in (1, 1000)
    )
    assert_allclose(scaled_model.predict_proba(mixed), unit_model.predict_proba(mixed), atol=1e-3)


def test_score_skips_missing_labels_and_penalizes_unseen_labels(mixed):
    model = MixedNB("joint").fit(mixed.drop(columns="y"), mixed["y"])
    rows = mixed.head(4)
    assert model.score(rows, [*model.predict(rows)[:2], None, "eel"]) == pytest.approx(2 / 3)


def test_fit_excludes_target_from_features(mixed):
    expected = MixedNB().fit(mixed.drop(columns="y"), mixed["y"]).predict_proba(mixed)
    for labels in ("y", mixed["y"], mixed[["y"]]):
        assert_array_equal(MixedNB().fit(mixed, labels).predict_proba(mixed), expected)


def test_predict_before_fit_raises(mixed):
    with pytest.raises(NotFittedError):
        MixedNB().predict(mixed)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variant": "stackd"}, "Did you mean 'stacked'"),
        ({"variant": "text"}, r"variant='text' requires a column.*text=\["),
        ({"gaussian": ["hieght"]}, "Did you mean 'height'"),
        ({"gaussian": ["town"]}, "'town'.*categorical"),
        ({"multinomial": ["height"]}, "'height'.*negative.*gaussian"),
        ({"bernoulli": ["colour"]}, "'colour'.*categorical"),
        ({"gaussian": ["flag"], "ignore": ["flag"]}, "'flag'.*both"),
        ({"alpha": -1}, "alpha must be a number >= 0"),
        ({"threshold": 0.3}, "threshold needs two classes"),
        ({"distributions": {"height": "lognormal"}}, "'height'.*negative"),
        ({"distributions": {"height": "normel"}}, "Did you mean 'normal'"),
        ({"variant": "weighted", "family_weights": {"text": 1}}, "family_weights.*'gaussian'"),
        ({"language": "englsh"}, "Did you mean 'english'"),
    ],
)
def test_invalid_parameter_raises_and_leaves_estimator_unfitted(mixed, options, message):
    model = MixedNB(**options)
    with pytest.raises(NbmagicError, match=message):
        model.fit(mixed.drop(columns="y"), mixed["y"])
    assert not hasattr(model, "classes_")


def test_fit_rejects_series_and_suggests_to_frame():
    with pytest.raises(NbmagicError, match=r"not Series\. Call its to_frame"):
        MixedNB().fit(pd.Series([1.5, 2.5, 3.5]), [0, 1, 0])


def test_fit_rejects_oversized_count_tables():
    classes = np.arange(2_000) % 1_000
    categories = np.random.default_rng(0).integers(500, size=(2_000, 25))
    frame = pd.DataFrame(categories).astype("category")
    with pytest.raises(NbmagicError, match="categories, and the limit for 1,000 classes is 10,000"):
        MixedNB(categorical=list(frame)).fit(frame, classes)
    with pytest.raises(NbmagicError, match="words, and the limit for 1,000 classes is 50,000"):
        MixedNB().fit(sparse.eye_array(2_000, 2**16, format="csr"), classes)


def test_import_does_not_load_sklearn_or_matplotlib():
    code = "import sys, nbmagic; print({'sklearn', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_model_predicts_sparse_matrix(rng):
    counts = sparse.csr_matrix(rng.poisson(2, (60, 3)))
    estimator = MixedNB("multinomial").fit(counts, np.arange(60) % 2)
    assert_array_equal(estimator.model_.predict(counts), estimator.predict(counts))
    assert_allclose(estimator.model_.predict_proba(counts), estimator.predict_proba(counts))
