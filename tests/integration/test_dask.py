"""Training on Dask frames with a local cluster.

The sample size is lowered so small frames exceed it.
"""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import TimeSeriesSplit

import nbmagic
from nbmagic.datasets import make_books, make_customers, make_phones
from nbmagic.exceptions import NbmagicError
from nbmagic.options import VARIANTS
from nbmagic.training.dataset import build_feature_batch
from nbmagic.training.input_validation import load_compare_inputs
from nbmagic.training.sufficient_statistics import compute_statistics

pytest.importorskip("pyarrow")
dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

# Older Dask releases warn if the synchronous scheduler is used while a client is active.
pytestmark = pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler")

SAMPLE_ROWS = 1_500
FAST_OPTIONS = {"max_pairs": 0, "alpha": 1}
# By default, the scheduler and each worker sample their own state many times a second.
CLUSTER_CONFIG = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.memory.monitor-interval": "10s",
}


@pytest.fixture(scope="module", autouse=True)
def client():
    with (
        pytest.MonkeyPatch.context() as patch,
        dask.config.set(CLUSTER_CONFIG),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        patch.setattr("nbmagic.training.dask.sampling.MAX_SAMPLED_ROWS", SAMPLE_ROWS)
        yield client
        rebuild_dataset.cache_clear()


def to_dask(frame, n_partitions=4):
    return dd.from_pandas(frame, npartitions=n_partitions, sort=False)


def make_noise(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=list("abcd"))
    return frame.assign(y=rng.integers(2, size=n_rows))


def get_finding_message(result, code):
    return result.findings.set_index("code").loc[code, "message"]


@cache
def rebuild_dataset(result):
    """Rebuild the dataset that `result` was fitted on."""
    frame = result._input_data.frame
    dataset = load_compare_inputs(frame, result.summary.target, result.options)[2]
    leaks = set(dataset.schema.used_columns) - set(result.summary.importance)
    return dataset.exclude_columns(leaks, "") if leaks else dataset


def assert_same_statistics(result, frame, target, weights=None):
    """Assert that the merged statistics equal those of the entire frame in memory."""
    dataset = rebuild_dataset(result)
    labels, is_labeled = dataset.target.encode(frame[target])
    batch = build_feature_batch(
        dataset.schema, dataset.schema.transform(frame[is_labeled]), len(labels)
    )
    weights = None if weights is None else frame[weights].to_numpy(float)[is_labeled]
    folds = np.zeros(len(labels), np.uint8)
    expected = compute_statistics(
        dataset.build_statistics_spec(VARIANTS, 1), batch, labels, folds, weights
    ).sum_folds()
    merged = rebuild_dataset(result).build_training_set(VARIANTS).total_statistics
    np.testing.assert_array_equal(merged.class_counts, expected.class_counts)
    np.testing.assert_array_equal(merged.counts, expected.counts)
    np.testing.assert_allclose(merged.moments, expected.moments, rtol=1e-9, atol=1e-6)
    assert merged.word_counts.keys() == expected.word_counts.keys()
    for key, sums in expected.word_counts.items():
        np.testing.assert_allclose(merged.word_counts[key], sums, rtol=1e-9)


@pytest.fixture(scope="module")
def phones():
    """A frame sorted by class, with missing values, and a class and a brand only in late rows."""
    frame = make_phones(8_000).sort_values("price_range", ignore_index=True)
    frame["price_range"] = frame["price_range"].astype(float)
    frame.loc[7_994:, "price_range"] = 4
    frame.loc[7_000, "brand"] = "Yew"
    frame.loc[:3_000:100, "price_range"] = np.nan
    frame.loc[::9, "mobile_wt"] = np.nan
    return frame


@pytest.fixture(scope="module")
def parquet_frame(phones, tmp_path_factory):
    directory = tmp_path_factory.mktemp("phones")
    for number, (start, stop) in enumerate([(0, 0), (0, 3_000), (3_000, 3_000), (3_000, 6_000)]):
        phones[start:stop].to_parquet(directory / f"{number}.parquet", index=False)
    phones[6_000:].to_parquet(directory / "4.parquet", index=False)
    return dd.read_parquet(directory)


@pytest.fixture(scope="module")
def result(parquet_frame):
    return nbmagic.compare(parquet_frame, "price_range", max_pairs=0)


def test_merged_statistics_match_pandas(result, phones, parquet_frame):
    assert parquet_frame.map_partitions(len).compute().tolist() == [0, 3_000, 0, 3_000, 2_000]
    assert len(result._input_data.rows) < len(phones) / 4
    assert_same_statistics(result, phones, "price_range")


def test_scores_match_pandas(result, phones):
    actual = result.leaderboard
    expected = nbmagic.compare(phones, "price_range", max_pairs=0).leaderboard.loc[actual.index]
    for metric in ("accuracy", "log_loss"):
        assert (actual[f"{metric}_low"] <= expected[f"{metric}_high"]).all()
        assert (expected[f"{metric}_low"] <= actual[f"{metric}_high"]).all()
    assert actual.loc[result.best, "accuracy"] > 0.8


def test_sample_covers_rare_values_and_is_weighted(result, phones):
    dataset, rows = rebuild_dataset(result), result._input_data.rows
    assert (rows["price_range"] == 4).sum() == 6
    assert (
        "Yew"
        in next(feature for feature in dataset.schema.features if feature.name == "brand").labels
    )
    assert (
        rows.dropna(subset="price_range")["ram"].max()
        == phones.dropna(subset="price_range")["ram"].max()
    )
    sizes = phones["price_range"].value_counts().sort_index()
    np.testing.assert_allclose(np.bincount(dataset.labels, dataset.weights), sizes)


def test_counts_and_findings_cover_all_rows(result, parquet_frame):
    counts = result.summary.row_counts
    assert (counts.n_input, counts.n_labeled, counts.n_train) == (8_000, 7_969, 7_969)
    assert counts.n_scored == rebuild_dataset(result).batch.n_rows
    assert get_finding_message(result, "missing_labels").startswith("Dropped 31 of 8,000 rows")
    assert result._input_data.frame.npartitions == parquet_frame.npartitions


@pytest.mark.parametrize("kind", ["continuous", "discrete", "groups"])
def test_sample_and_statistics_use_same_subfolds(kind):
    # Class 2 has one row in each of the five subfolds if the assignments agree.
    frame = make_noise(4_000).assign(group=np.arange(4_000))
    frame.loc[::800, "y"] = 2
    if kind == "discrete":
        frame[list("abcd")] = frame[list("abcd")] > 0
    options = {"groups": "group"} if kind == "groups" else {"ignore": ["group"]}
    dataset = rebuild_dataset(nbmagic.compare(to_dask(frame), "y", **options, **FAST_OPTIONS))
    assert sorted(dataset.subfolds[dataset.labels == 2]) == [0, 1, 2, 3, 4]
    assert dataset.subfold_statistics.statistics.class_counts[:, 2].tolist() == [1] * 5
    # Rows that match at random are not grouped.
    assert dataset.subfold_statistics.row_counts[:5].min() > 700


def test_result_is_independent_of_scheduler(result, parquet_frame):
    with dask.config.set(scheduler="synchronous"):
        repeated_result = nbmagic.compare(parquet_frame, "price_range", max_pairs=0)
    pd.testing.assert_frame_equal(repeated_result.leaderboard, result.leaderboard, check_exact=True)


def test_duplicates_across_partitions_share_fold():
    frame = pd.concat([make_noise(600)] * 10, ignore_index=True)
    result = nbmagic.compare(to_dask(frame, 10), "y", **FAST_OPTIONS)
    assert not (rebuild_dataset(result).subfold_statistics.statistics.counts % 10).any()
    assert result.leaderboard["accuracy_low"].max() < 0.5
    assert get_finding_message(result, "copied_rows").startswith("About 5,400 of 6,000 rows")
    assert rebuild_dataset(result).build_training_set(VARIANTS).size_per_weight == pytest.approx(
        0.1
    )
    # The report discloses a value only if five non-duplicate rows have it.
    assert rebuild_dataset(result).duplicates.cluster_ids.max() < 600


def test_oversampled_discrete_rows_share_a_fold():
    rng = np.random.default_rng(0)
    unique_rows = pd.DataFrame(rng.integers(2, size=(600, 14))).add_prefix("x")
    frame = pd.concat([unique_rows.assign(y=rng.integers(2, size=600))] * 10, ignore_index=True)
    result = nbmagic.compare(to_dask(frame), "y", **FAST_OPTIONS)
    assert not (rebuild_dataset(result).subfold_statistics.statistics.counts % 10).any()


def test_groups_are_not_split_across_folds_or_test_set():
    rng = np.random.default_rng(0)
    person = np.tile(np.arange(400), 15)
    frame = make_noise(6_000).assign(person=person, home=[f"h{x}" for x in person])
    frame["y"] = rng.integers(2, size=400)[person]
    # A missing value makes a partition's integers floats.
    parts = [frame[:3_000], frame[3_000:].astype({"person": float})]
    dask_frame = dd.from_delayed(list(map(dask.delayed, parts)), meta=frame[:0], verify_meta=False)
    result = nbmagic.compare(
        dask_frame, "y", groups="person", keep=["home"], test_size=0.25, **FAST_OPTIONS
    )
    dataset = rebuild_dataset(result)
    layout = dataset.batch.layout
    homes = dataset.subfold_statistics.statistics.counts[
        :, layout.get_code_slice(len(layout.coded_features) - 1)
    ].sum(axis=-1)
    assert set(homes.flat) == {0, 15}
    assert result.summary.row_counts.n_train == pytest.approx(4_500, rel=0.1)
    assert result.leaderboard["accuracy"].max() < 0.6
    assert result.test_scores["accuracy"].max() < 0.65


def test_group_leakage_is_detected():
    rng = np.random.default_rng(0)
    patient_ids = rng.integers(120, size=4_000)
    frame = make_noise(4_000).assign(patient=patient_ids, y=rng.integers(2, size=120)[patient_ids])
    frame[["a", "b"]] = rng.normal(size=(120, 2))[patient_ids]
    frame.loc[::5, "patient"] = np.nan
    result = nbmagic.compare(to_dask(frame), "y", **FAST_OPTIONS)
    assert result.summary.row_counts.n_train == 3_200
    assert result.findings.loc[0, ["code", "columns"]].tolist() == [
        "repeated_subjects",
        ["patient"],
    ]
    assert result.summary.diagnostics.group_check.control_scores["accuracy"] > 0.9
    assert result.best == "baseline"


@pytest.mark.parametrize(
    "options", [{}, {"time": "day", "test_size": 0.2}, {"time": "day", "groups": "who"}]
)
def test_statistics_respect_time_order(options):
    rng = np.random.default_rng(0)
    frame = make_noise(4_000).assign(
        y=(rng.random(4_000) < 0.01).cumsum() % 2, who=np.arange(4_000) % 50
    )
    frame = frame.assign(day=pd.date_range("2015", periods=4_000), stage=np.arange(4_000) // 100)
    # Each stage is in one period, except at the period boundaries.
    frame["stage"] = frame["stage"].map("s{}".format)
    shuffled = frame.sample(frac=1, random_state=0)
    result = nbmagic.compare(
        to_dask(shuffled), "y", categorical=["stage"], **FAST_OPTIONS, **options
    )
    assert result.summary.diagnostics.time_check.column == "day"
    assert result.summary.row_counts.n_train == pytest.approx(
        4_000 * (1 - options.get("test_size", 0)), abs=120
    )
    # A stage's label would leak if any of its later rows were in the training statistics.
    assert result.leaderboard.loc["categorical", "roc_auc"] < 0.65


def test_row_with_duplicate_in_other_fold_is_not_scored():
    frame = make_noise(4_000)
    frame = pd.concat([frame, frame[:400]], ignore_index=True).assign(group=np.arange(4_400))
    result = nbmagic.compare(to_dask(frame), "y", groups="group", **FAST_OPTIONS)
    scored = result._input_data.rows.iloc[result.summary.cv_predictions.row_indices].assign(
        fold=result.summary.cv_predictions.evaluation_set.folds
    )
    assert scored.groupby("a")["fold"].nunique().max() == 1
    assert 0 < len(result._input_data.rows) - len(scored) < len(scored) / 4
    duplicated = pd.concat([frame] * 2, ignore_index=True).assign(group=np.arange(8_800))
    with pytest.raises(NbmagicError, match="duplicate in another group"):
        nbmagic.compare(to_dask(duplicated), "y", groups="group")


def test_compare_with_weights_leakage_and_dask_test_frame():
    frame = make_noise(4_000).assign(w=np.repeat([0, 1, 2, 3], 1_000))
    frame["y"] = (frame["a"] + make_noise(4_000, 1)["a"] > 2).astype(int)
    frame["answer"] = frame["y"].map({0: "no", 1: "yes"})
    dask_frame = to_dask(frame)
    result = nbmagic.compare(
        dask_frame, "y", sample_weight="w", test=dask_frame, cv=2, **FAST_OPTIONS
    )
    assert result.columns.loc["answer", "reason"] == "gives the answer away"
    assert_same_statistics(result, frame, "y", "w")
    assert (n_test_rows := result.summary.row_counts.n_test) < 2_000
    assert get_finding_message(result, "test_overlap").startswith(
        f"{n_test_rows:,} of {n_test_rows:,} test rows"
    )
    majority_frequency = np.average(frame["y"] == 0, weights=frame["w"])
    assert result.test_scores.loc["baseline", "accuracy"] == pytest.approx(
        majority_frequency, abs=0.01
    )


def test_compare_with_text_and_top_labels():
    books = make_books(2_500)[["description", "genres"]]
    top_labels = books["genres"].explode().value_counts().index[:3]
    books["genres"] = books["genres"].str.join("|")
    options = {"label_separator": "|", "top_labels": 3, "cv": 2, **FAST_OPTIONS}
    result = nbmagic.compare(to_dask(books), "genres", **options)
    assert set(result.summary.outcome.classes) == set(top_labels)
    assert_same_statistics(result, books, "genres")
    n_dropped = (~books["genres"].str.contains("|".join(top_labels))).sum()
    assert get_finding_message(result, "dropped_labels").startswith(
        f"Dropped {n_dropped:,} of 2,500"
    )
    labels = result.predict(to_dask(books[:40])).compute()
    assert labels.tolist() == result.predict(books[:40]).tolist()


def test_decision_methods_accept_dask_frame():
    frame = make_customers(4_000)
    dask_frame, options = to_dask(frame), {"costs": {"churned": 4}, "by": ["contract"], "cv": 2}
    result = nbmagic.compare(dask_frame, "status", **options, **FAST_OPTIONS)
    assert result.gains().loc[1.0, "precision"] == pytest.approx((frame["status"] < "s").mean())
    assert result.scores_by("contract")["rows"].sum() == result.out_of_fold()["stayed"].count()
    assert result.rank(dask_frame, top=7).compute().equals(result.rank(frame, top=7))
    assert result.rank(dask_frame).compute()["chance"].is_monotonic_decreasing
    confident_labels = result.predict(dask_frame, min_accuracy=0.9).compute()
    assert confident_labels.isna().equals(result.predict(frame, min_accuracy=0.9).isna())


def test_row_number_is_excluded_but_measurement_is_used():
    frame = make_noise(20_000).assign(n=np.arange(20_000))
    frame["steps"] = np.random.default_rng(0).integers(20_000, size=20_000)
    families = nbmagic.MixedNB("gaussian").fit(to_dask(frame), "y").families_
    assert (families["n"], families["steps"]) == ("ignore", "gaussian")


def test_missing_rate_matches_entire_frame():
    frame = make_noise(6_000).assign(y=np.arange(6_000) < 300)
    frame.loc[:149, "a"] = np.nan  # Only in the rare class, which is sampled entirely.
    result = nbmagic.compare(to_dask(frame), "y", cv=2, **FAST_OPTIONS)
    assert result.columns.loc["a", "missing"] == pytest.approx(150 / 6_000)


def test_unscorable_test_rows_are_counted():
    test = to_dask(make_noise(3_000, seed=1).assign(y=np.arange(3_000) % 3))
    result = nbmagic.compare(make_noise(200), "y", test=test, **FAST_OPTIONS)
    assert "exclude 1,000 of 3,000" in get_finding_message(result, "unscored_test_rows")
    assert "test_overlap" not in set(result.findings["code"])


def test_categories_may_differ_by_partition():
    frame = make_noise(4_000).assign(code=np.repeat(["1", "2", "3", "4"], 1_000))
    dask_frame = to_dask(frame).astype({"code": "category"})
    model = nbmagic.MixedNB("joint").fit(dask_frame, "y")
    assert model.families_["code"] == "categorical"
    assert "y" not in model.feature_names_in_


def test_small_frame_matches_pandas_exactly():
    frame = make_phones(300)
    actual, expected = (
        nbmagic.compare(x, "price_range", cv=2, **FAST_OPTIONS) for x in (to_dask(frame), frame)
    )
    pd.testing.assert_frame_equal(actual.leaderboard, expected.leaderboard)


def test_estimator_matches_compare(result, parquet_frame, phones):
    X, y = parquet_frame.drop(columns="price_range"), parquet_frame["price_range"]
    model = nbmagic.MixedNB(max_pairs=0).fit(X, y)
    expected = result.models["column_stacked"].predict_proba(phones[:200])
    np.testing.assert_allclose(model.predict_proba(phones[:200]), expected, atol=1e-6)
    assert model.feature_names_in_.tolist() == X.columns.tolist()


def test_naive_bayes_fit_matches_pandas(parquet_frame, phones):
    actual = nbmagic.MixedNB("categorical", alpha=1).fit(parquet_frame, "price_range")
    expected = nbmagic.MixedNB("categorical", alpha=1)
    expected.fit(phones.drop(columns="price_range"), phones["price_range"])
    np.testing.assert_allclose(actual.predict_proba(phones), expected.predict_proba(phones))


def test_predictions_match_pandas(result, phones):
    rows = phones[::40]
    dask_frame = to_dask(rows)
    dask_frame = dask_frame[dask_frame["price_range"] != 0]
    rows, model = rows[rows["price_range"] != 0], result.models["joint"]
    pd.testing.assert_series_equal(result.predict(dask_frame).compute(), result.predict(rows))
    pd.testing.assert_frame_equal(
        result.predict_proba(dask_frame).compute(), result.predict_proba(rows)
    )
    terms = result.explain(dask_frame).compute().reset_index(drop=True)
    # A Dask column has one dtype, so the values are strings.
    expected = result.explain(rows).astype({"value": terms["value"].dtype})
    pd.testing.assert_frame_equal(terms, expected, atol=1e-6)
    np.testing.assert_array_equal(model.predict(dask_frame).compute(), model.predict(rows))
    for method in (model.predict_proba, model.predict_log_proba):
        np.testing.assert_allclose(method(dask_frame).compute(), method(rows))


def test_predictions_are_lazy(result, phones):
    unreadable = dd.from_delayed([dask.delayed(pd.read_parquet)("no such file")], meta=phones[:0])
    for source in (result, result.models["joint"]):
        for method in (source.predict, source.predict_proba, source.explain):
            dask_frame = method(unreadable)
            with pytest.raises(FileNotFoundError):
                dask_frame.compute(scheduler="synchronous")
    with pytest.raises(NbmagicError, match="lack 'ram'"):
        result.predict(unreadable.drop(columns="ram"))


@pytest.mark.parametrize(
    ("target", "options", "pattern"),
    [
        ("y", {"cv": TimeSeriesSplit()}, "cv must be a number of folds"),
        ("y", {"rivals": {"dummy": DummyClassifier()}}, "rivals is not supported"),
        ("z", {}, "'z'"),
        ("a", {"task": "classification"}, "continuous"),
        ("y", {"sample_weight": "b"}, "finite and >= 0"),
        ("y", {"sample_weight": "same"}, "Every sample_weight is zero"),
        ("y", {"groups": "same"}, "two distinct rows or groups"),
        ("same", {}, "only one class"),
    ],
)
def test_compare_rejects_unsupported_input(target, options, pattern):
    with pytest.raises(NbmagicError, match=pattern):
        nbmagic.compare(to_dask(make_noise(2_000).assign(same=0)), target, **options)


def test_fit_rejects_misaligned_labels():
    frame = make_noise(2_000)
    X = to_dask(frame.drop(columns="y"))
    for y in (frame["y"], None):
        with pytest.raises(NbmagicError, match="y must be the name"):
            nbmagic.MixedNB().fit(X, y)
    with pytest.raises(NbmagicError, match="and X is not"):
        nbmagic.MixedNB().fit(frame, to_dask(frame["y"]))
    with pytest.raises(NbmagicError, match="different indexes"):
        nbmagic.MixedNB().fit(X, to_dask(frame["y"][::-1]))


def test_compare_rejects_nondeterministic_frame():
    def replace_with_noise(rows):
        return rows.assign(a=np.random.default_rng().normal(size=len(rows)))

    dask_frame = to_dask(make_noise(2_000)).map_partitions(replace_with_noise)
    with dask.config.set(scheduler="synchronous"), pytest.raises(NbmagicError, match="read again"):
        nbmagic.compare(dask_frame, "y")


def test_report_counts_all_rows(result):
    assert "7,969" in result.to_html()
