import numpy as np
import pandas as pd
import pytest

from nbmagic import MixedNB, NbmagicError, ShiftWarning


def fit_model(**columns):
    frame = pd.DataFrame(columns)
    return MixedNB("joint").fit(frame, np.arange(len(frame)) % 2).model_


@pytest.mark.parametrize("template", ["{}%", "{}"])
def test_predict_warns_for_percentages_as_fractions(rng, template):
    model = fit_model(rate=[*map(template.format, rng.integers(0, 101, 500))])
    with pytest.warns(ShiftWarning, match="fractions of 1"):
        model.predict(pd.DataFrame({"rate": rng.integers(0, 101, 50) / 100}))
    model.predict(pd.DataFrame({"rate": [0, 1] * 25}))


@pytest.mark.parametrize(("sign", "start"), [(1, 0), (-1, 0), (1, -0.5)])
def test_predict_warns_for_negated_skewed_column(rng, sign, start):
    amounts = sign * (np.append(rng.lognormal(0, 2, 1_049), 0)[::-1] + start)
    model = fit_model(amount=amounts[:1_000])
    model.predict(pd.DataFrame({"amount": amounts[1_000:]}))
    with pytest.warns(ShiftWarning, match="far outside"):
        model.predict(pd.DataFrame({"amount": -amounts[1_000:]}))


def test_predict_warns_for_new_sentinel_in_range(rng):
    balances = rng.normal(0, 5_000, 500).round()
    with_sentinel = pd.DataFrame({"balance": np.where(np.arange(500) % 7, balances, -999)})
    with pytest.warns(ShiftWarning, match="sentinel.*-999"):
        fit_model(balance=balances).predict(with_sentinel[:50])
    fit_model(**with_sentinel).predict(with_sentinel[:50])


def test_predict_warns_for_single_unparseable_row(model, new_rows):
    row = new_rows.iloc[0].to_dict()
    with pytest.warns(ShiftWarning, match="12 months"):
        model.predict(row | {"tenure": "12 months"})
    model.predict(row | {"tenure": None, "charge": "unknown"})


@pytest.mark.slow
def test_predict_accepts_valid_batches_and_segments(model, new_rows):
    segments = [rows for name in ("gender", "city", "visits") for _, rows in new_rows.groupby(name)]
    segments += [
        new_rows.nlargest(20, "charge"),
        new_rows.nsmallest(20, "usage"),
        new_rows[:0],
        new_rows,
    ]
    for rows in (*segments, new_rows[new_rows["charge"].isna()], new_rows[:1], new_rows[:10]):
        assert len(model.predict(rows)) == len(rows)
    new_rows["joined"] = pd.Timestamp("2031-05-05") + (
        new_rows["joined"] - new_rows["joined"].dt.normalize()
    )
    model.predict(new_rows)
    assert set(model.check(new_rows)["verdict"]) == {"ok"}


def test_predict_rejects_text_in_other_language(rng):
    words = ["late", "parcel", "great", "service", "refund", "broken", "quick", "thanks"]
    model = fit_model(note=[" ".join(rng.choice(words, 7)) for _ in range(200)])
    with pytest.raises(NbmagicError, match="no known word"):
        model.predict(pd.DataFrame({"note": ["Paket kam zu spät"] * 50}))


def test_predict_accepts_segment_of_small_or_missing_values(rng):
    rates = np.append(rng.uniform(0.6, 1, 40), rng.uniform(1, 5, 960)).round(3)
    model = fit_model(rate=np.where(np.arange(1_000) >= 995, np.nan, rates))
    model.predict(pd.DataFrame({"rate": rates[:40]}))
    model.predict(pd.DataFrame({"rate": [np.nan] * 9}))
    with pytest.warns(ShiftWarning, match="fractions of 1"):
        model.predict(pd.DataFrame({"rate": rates[-50:] / 100}))
    weights = np.sort(rng.random(1_000) ** 1.5 * 1.5)
    fit_model(weight=weights).predict(pd.DataFrame({"weight": weights[:20]}))


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "gender": rng.choice(["Male", "Female"], 1_000),
            "age": rng.uniform(18, 90, 1_000).round(1),
            "income": np.where(rng.random(1_000) < 0.1, np.nan, rng.lognormal(10, 0.5, 1_000)),
            "city": rng.choice(["Köln", "Bonn", "Ulm", "Hof"], 1_000, p=[0.5, 0.3, 0.197, 0.003]),
        }
    )
    log_odds = 2 * (frame["gender"] == "Male") + 2 * (frame["income"] > 22_000) - frame["age"] / 25
    return frame, MixedNB("joint").fit(frame, log_odds + rng.logistic(size=1_000) > 0).model_


@pytest.mark.parametrize("n_rows", [1, 4, 100, 9_000])
@pytest.mark.parametrize(
    ("column", "value"),
    [("gender", "M"), ("age", -999), ("age", 1985), ("income", -999), ("city", -999)],
)
def test_predict_warns_for_one_unlikely_value(loans, n_rows, column, value):
    frame, model = loans
    rows = frame.sample(n_rows, replace=True, random_state=0, ignore_index=True)
    model.predict(rows)
    rows[column] = rows[column].mask(rows.index == n_rows - 1, value)
    with pytest.warns(ShiftWarning, match=f"'{column}'.*'{value}'"):
        model.predict(rows)


def test_predict_accepts_one_plausible_new_value(loans):
    frame, model = loans
    model.predict(frame[:1].assign(city="Kiel", age=101, income=frame["income"].max() * 2))


def test_predict_accepts_one_new_category_in_large_batch(loans):
    frame, model = loans
    model.predict(frame.assign(gender=frame["gender"].mask(frame.index == 0, "Other")))


def test_predict_warns_for_mostly_missing_important_column(loans):
    frame, model = loans
    with pytest.warns(ShiftWarning, match="'income'.*missing"):
        model.predict(frame[:200].assign(income=frame["income"][:30]))


def test_predict_warns_for_partly_misencoded_category(loans):
    frame, model = loans
    cities = frame["city"].mask((frame["city"] == "Köln") & (frame.index % 6 == 0), "KÃ¶ln")
    with pytest.warns(ShiftWarning, match="KÃ¶ln"):
        model.predict(frame.assign(city=cities))


def test_error_omits_training_values_of_personal_column():
    doctors = ["Maria Okafor", "James Whitfield"]
    model = MixedNB("joint", categorical=["doctor"])
    model.fit(pd.DataFrame({"doctor": doctors * 100}), [0, 1] * 100)
    with pytest.raises(NbmagicError) as error:
        model.model_.predict(pd.DataFrame({"doctor": ["n.n."] * 50}))
    assert not [name for name in doctors if name in str(error.value)]
