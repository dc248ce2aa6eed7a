from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import nbmagic
from nbmagic import MixedNB


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    size = rng.normal(size=300)
    plan, color = rng.choice(["gold", "basic", "trial"], 300), rng.choice(["teal", "plum"], 300)
    y = 3 * size + 3 * (plan == "gold") + rng.logistic(size=300) > 1
    return pd.DataFrame({"size": size, "plan": plan, "color": color, "y": y})


@pytest.fixture(scope="module")
def result(frame):
    return nbmagic.compare(
        frame, "y", cv=2, family_weights={"bernoulli": 0, "gaussian": 1, "categorical": 1}
    )


def predict_array_proba(model, rows):
    return model.predict_batch_proba(model.transform(rows))


@pytest.mark.parametrize(
    ("variant", "columns"),
    [
        ("baseline", []),
        ("gaussian", ["size"]),
        ("weighted", ["size", "plan"]),
        ("column_stacked", ["size", "plan"]),
    ],
)
def test_model_stores_requires_and_checks_only_effective_columns(
    result, frame, variant, columns, tmp_path
):
    expected_proba = predict_array_proba(result.summary.get_model(variant), frame)
    path = result.save(tmp_path / "model.json", variant)
    assert "teal" not in path.read_text()
    for model in (result.models[variant].model_, nbmagic.load(path)):
        np.testing.assert_allclose(model.predict_proba(frame[columns]), expected_proba, atol=1e-12)
        assert model.check(frame.assign(color="new")).index.tolist() == columns
        assert "<html" in model.evaluate(frame[[*columns, "y"]]).to_html()
        assert "color" not in model.to_sql("t")
        assert (
            "(base)" in model.explain(frame[columns][:2])["term"].tolist() or variant == "weighted"
        )
    assert len(result.predict(frame.assign(color="new"), variant)) == len(frame)


def test_rare_category_that_scores_as_unseen_is_removed():
    rows = pd.DataFrame({"plan": ["AA", "Aa", "aa", "basic"] * 20 + ["odd", "rare", "AA", "Bb"]})
    rows.loc[rows["plan"] == "Aa", "plan"] = ["Aa"] * 2 + ["Bb"] * 18
    model = MixedNB("joint", categorical=["plan"]).fit(rows, np.arange(84) % 2).model_.fitted_model
    ((term,),), labels = (x.terms for x in model.heads), model.schema.features[0].labels
    scores, (indices,) = term.scores.copy(), term.index_by_code
    scores[indices[[labels.index(x) for x in ("Aa", "odd", "basic")]]] = scores[indices[-1]]
    model = replace(model, heads=(replace(model.heads[0], terms=(replace(term, scores=scores),)),))
    # Without "Aa", that value would match "AA". "basic" is frequent.
    assert set(labels) - set(model.pruned.schema.features[0].labels) == {"odd"}
    assert model.pruned.heads[0].terms[0].frequencies.sum() == pytest.approx(1)
    assert model.pruned.pruned is model.pruned
    np.testing.assert_allclose(
        predict_array_proba(model.pruned, rows), predict_array_proba(model, rows), atol=1e-12
    )
