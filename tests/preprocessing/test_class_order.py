import numpy as np
import pytest
from sklearn.model_selection import cross_val_predict

from nbmagic import MixedNB, NbmagicError


@pytest.mark.parametrize(
    "options", [{"positive": "bee"}, {"costs": {"bee": 2}}, {"ordered": ["cat", "bee", "ant"]}]
)
def test_labels_encoded_by_cross_val_predict_name_cause(mixed, options):
    y = mixed.pop("y")
    with pytest.raises(NbmagicError, match=r"cross_val_predict.*index\(label\)"):
        cross_val_predict(MixedNB("joint", **options), mixed, y, cv=2, method="predict_proba")


def test_sorted_index_names_class_in_cross_val_predict(mixed):
    y = mixed.pop("y")
    estimator = MixedNB("joint", positive=sorted(set(y)).index("bee"))
    proba = cross_val_predict(estimator, mixed, y, cv=2, method="predict_proba")
    assert np.mean(np.unique(y)[proba.argmax(axis=1)] == y) > 0.6
