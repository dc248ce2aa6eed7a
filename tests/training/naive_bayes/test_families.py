import numpy as np
import pytest

from nbmagic.datasets import make_books
from nbmagic.options import Options
from nbmagic.training.dataset import Dataset
from nbmagic.training.naive_bayes import families as naive_bayes


@pytest.mark.parametrize(
    ("family", "text_transform"),
    [
        ("text", "counts"),
        ("text", "presence"),
        ("categorical", "counts"),
        ("multinomial", "counts"),
    ],
)
def test_alpha_scores_match_family_model_scores(mixed, family, text_transform):
    rows = make_books(len(mixed))[["description"]].join(mixed.drop(columns="y"))
    training_set = Dataset.from_data(rows, mixed["y"], Options()).build_training_set(["text"])
    alphas = 0.01, 3.0
    all_scores = naive_bayes.iter_alpha_scores(training_set, family, text_transform, alphas)
    for alpha, scores in zip(alphas, np.concatenate([*all_scores]), strict=True):
        expected = training_set.score_out_of_fold(
            lambda statistics, batch, alpha=alpha: naive_bayes.fit_family_model(
                training_set.layout, statistics, family, alpha, text_transform
            ).compute_scores(batch)
        )
        np.testing.assert_allclose(np.diff(scores, axis=0), np.diff(expected, axis=0), atol=1e-9)
