import pickle

import numpy as np
import pandas as pd
import pytest

import nbmagic
from nbmagic import MixedNB, NbmagicError

AGENTS = ["Maria Okafor", "John Kowalski", "Priya Nguyen", "Ahmed Schmidt"]


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    agent_indices = rng.integers(4, size=200)
    won = rng.random(200) < 0.2 + 0.2 * agent_indices
    agents = np.take(AGENTS, agent_indices)
    return pd.DataFrame({"agent": agents, "size": rng.normal(size=200) + won, "won": won})


def test_column_of_people_needs_include_personal(frame, tmp_path):
    result, path = nbmagic.compare(frame, "won", cv=2), tmp_path / "model.json"
    with pytest.raises(NbmagicError, match=r"'agent'.*include_personal=True") as save_error:
        result.save(path, "joint")
    with pytest.raises(NbmagicError, match=r"'agent'.*include_personal=True"):
        result.to_sql("t", variant="joint")
    assert "Okafor" not in str(save_error.value)
    assert not path.exists()
    assert "Okafor" not in result.save(path, "gaussian").read_text()
    assert "Okafor" in result.save(path, "joint", include_personal=True).read_text()
    assert "okafor" in result.to_sql("t", variant="joint", include_personal=True).lower()
    estimator = pickle.loads(pickle.dumps(result.models["joint"]))
    np.testing.assert_allclose(estimator.predict_proba(frame), result.predict_proba(frame, "joint"))


def test_reveal_allows_column_of_people_also_after_load(frame, tmp_path):
    result = nbmagic.compare(frame, "won", cv=2, reveal=["agent"])
    assert (
        "okafor" in nbmagic.load(result.save(tmp_path / "model.json", "joint")).to_sql("t").lower()
    )


def test_declared_contact_details_need_include_personal(frame, tmp_path):
    rows = pd.DataFrame({"c": [f"u{x % 9}@example.org" for x in range(len(frame))]})
    model = MixedNB("joint", categorical=["c"]).fit(rows, frame["won"]).model_
    with pytest.raises(NbmagicError, match="'c'"):
        model.save(tmp_path / "model.json")


def test_kept_text_with_account_numbers_needs_include_personal(frame, tmp_path):
    notes = [f"the payment with the card {4111111111110000 + x} failed" for x in range(len(frame))]
    result = nbmagic.compare(frame[["won"]].assign(note=notes), "won", cv=2, keep=["note"])
    with pytest.raises(NbmagicError, match="'note'"):
        result.save(tmp_path / "model.json", "text")


def test_names_in_text_are_saved_as_digests_and_predict_the_same(frame, tmp_path):
    rows = pd.DataFrame({"note": "the offer was sent by " + frame["agent"]})
    model = MixedNB("text", text=["note"]).fit(rows, frame["won"]).model_
    path = model.save(tmp_path / "model.json")
    assert "okafor" not in path.read_text()
    assert "offer" in path.read_text()
    loaded = nbmagic.load(path)
    pd.testing.assert_frame_equal(loaded.predict_proba(rows), model.predict_proba(rows))
    assert loaded.save(tmp_path / "again.json").read_text() == path.read_text()
    assert "okafor" in model.save(path, include_personal=True).read_text()


def test_full_name_among_ordinary_categories_needs_include_personal(frame, tmp_path):
    statuses = ["Open", "Closed", "Waiting on parts", "Conflict with John Smith"]
    rows = pd.DataFrame({"status": frame["agent"].map(dict(zip(AGENTS, statuses, strict=True)))})
    model = MixedNB("joint").fit(rows, frame["won"]).model_
    with pytest.raises(NbmagicError, match="'status'"):
        model.save(tmp_path / "model.json")
    with pytest.raises(NbmagicError, match="'status'"):
        model.to_sql("t")
