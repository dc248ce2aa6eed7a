import pandas as pd
import pytest

from nbmagic import MixedNB, NbmagicError, compare
from nbmagic.datasets import make_customers


@pytest.fixture(scope="module")
def result():
    return compare(make_customers(1_500), "status", cv=2)


@pytest.fixture(scope="module")
def new_customers():
    return make_customers(3_000, random_state=1).set_index("customer_id")


@pytest.mark.parametrize("accuracy", [0.85, 0.9])
def test_min_accuracy_holds_on_new_rows(result, new_customers, accuracy):
    predictions = result.predict(new_customers, min_accuracy=accuracy)
    is_predicted = predictions.notna()
    assert 0.25 < is_predicted.mean() < 0.95
    assert (predictions[is_predicted] == new_customers["status"][is_predicted]).mean() >= accuracy
    assert predictions[is_predicted].equals(result.predict(new_customers)[is_predicted])


def test_unattainable_min_accuracy_abstains_on_all_rows(result, new_customers):
    assert result.predict(new_customers, min_accuracy=0.9999).isna().all()
    with pytest.raises(NbmagicError, match="between 0 and 1"):
        result.predict(new_customers, min_accuracy=95)


def test_min_accuracy_abstains_on_unknown_words_and_keeps_integer_dtype(rng):
    labels = (rng.random(900) < 0.03).astype(int)
    filler = [f"w{n}" for n in range(40)]
    texts = [" ".join([*rng.choice(filler, 7), "bad" if y else "calm"]) for y in labels]
    model = MixedNB(text=["note"]).fit(pd.DataFrame({"note": texts}), labels).model_
    predictions = model.predict({"note": ["zzqx", None, texts[labels.argmin()]]}, min_accuracy=0.8)
    assert predictions.fillna(-1).tolist() == [-1, -1, 0]
    assert predictions.dtype.kind in "iu"
