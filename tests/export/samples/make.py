"""Write one sample model file of each kind, with test rows and their expected predictions.

python tests/export/samples/make.py

Run this after incrementing `FORMAT_VERSION`. The directories of released versions never change:
they verify that old files still load and predict the same.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import nbmagic
from nbmagic.export.file_format import FORMAT_VERSION

N_ROWS, N_SCORED = 600, 8
NOTES = ["parcel was late", "not good at all", "very good service", "refund the broken parcel"]


def make_training_data(rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    y = rng.integers(3, size=N_ROWS)

    def sample_correlated(*values: object) -> np.ndarray:
        indices = np.where(rng.random(N_ROWS) < 0.4, y, rng.integers(60, size=N_ROWS))
        return np.array(values, object)[indices % len(values)]

    size, side = rng.integers(1, 9, N_ROWS) + y, rng.random(N_ROWS) < 0.5
    frame = {
        "size": np.where(rng.random(N_ROWS) < 0.1, -999, size + 0.5),
        "price": sample_correlated("1.250,50 €", "980,00 €", "12,75 €", "40,10 €", None),
        "age": sample_correlated("18-24", "25-34", "35-49", "50+"),
        "calls": rng.poisson(1 + y),
        "visits": rng.poisson(3 - y),
        "side": side,
        "mirror": np.where(side ^ (y == 0) ^ (rng.random(N_ROWS) < 0.1), "left", "right"),
        "city": sample_correlated("Köln", "São Paulo", "Lima", None),
        "extras": sample_correlated(
            "TV, Phone", "Phone", "Radio, TV", "TV", "Radio", "Phone, Radio"
        ),
        "joined": sample_correlated("31/01/2022", "14/06/2022", "02/11/2023", "25/12/2023"),
        "note": sample_correlated(*NOTES) + " " + sample_correlated(*NOTES),
    }
    return pd.DataFrame(frame), np.array(["low", "mid", "high"])[y]


def fit_models(frame: pd.DataFrame, y: np.ndarray) -> dict[str, nbmagic.Model]:
    subset, order = frame[["size", "side", "mirror", "city"]], ["low", "mid", "high"]
    comparison = nbmagic.compare(subset.assign(y=y == "low"), "y", cv=2, threshold=0.3)
    label_lists = [
        [x, "large"] if size > 6 else [x] for x, size in zip(y, frame["size"], strict=True)
    ]
    estimators = {
        "joint": nbmagic.MixedNB("joint", text=["note"]).fit(frame, y),
        "ordered": nbmagic.MixedNB(ordered=order).fit(subset, y),
        "costs": nbmagic.MixedNB("joint", costs={"low": 5, "mid": 1, "high": 2}, balance=True),
        "labels": nbmagic.MixedNB("joint").fit(subset, label_lists),
        "text": nbmagic.MixedNB(text=["note"]).fit(frame[["note"]], y),
    }
    estimators["costs"].fit(subset, y)
    variants = ("baseline", "weighted", "stacked", "column_stacked")
    binned = nbmagic.MixedNB(max_bins=4).fit(subset, y == "low").model_
    return {
        **{x: comparison.models[x].model_ for x in variants},
        **{x: estimators[x].model_ for x in estimators},
        "edited": binned.edit_terms(binned.terms().drop([2, 3]), "A sample edit"),
    }


def write_samples(output_directory: Path) -> None:
    output_directory.mkdir()
    frame, y = make_training_data(np.random.default_rng(0))
    rows, expected = frame[:N_SCORED], {}
    for name, model in fit_models(frame, y).items():
        model.save(output_directory / f"{name}.model.json")
        expected[name] = [model.predict_proba(rows).to_numpy().tolist(), [*model.predict(rows)]]
    amounts = frame[["calls", "side", "city"]].assign(y=10 * frame["visits"] + frame["calls"] ** 2)
    for variant in ("stacked", "column_stacked"):
        model = nbmagic.MixedNBRegressor(variant).fit(amounts, "y").model_
        model.save(output_directory / f"regression_{variant}.model.json")
        expected[f"regression_{variant}"] = [[[x] for x in model.predict(rows)], None]
    counts = sparse.csr_matrix(frame[["calls", "visits"]])
    model = nbmagic.MixedNB("multinomial").fit(counts, y).model_
    model.save(output_directory / "matrix.model.json")
    expected["matrix"] = [
        model.fitted_model.predict_batch_proba(
            model.fitted_model.transform(counts[:N_SCORED])
        ).tolist(),
        None,
    ]
    text = json.dumps({"rows": json.loads(rows.to_json(orient="records")), "expected": expected})
    (output_directory / "expected.json").write_text(text + "\n")


if __name__ == "__main__":
    write_samples(Path(__file__).with_name(f"v{FORMAT_VERSION}"))
