import pandas as pd
import pytest

from nbmagic.datasets import make_books, make_houses, make_phones


@pytest.mark.parametrize("make_dataset", [make_phones, make_books, make_houses])
def test_random_state_makes_dataset_reproducible(make_dataset):
    pd.testing.assert_frame_equal(make_dataset(50, 1), make_dataset(50, 1))
    assert not make_dataset(50, 1).equals(make_dataset(50, 2))
    assert len(make_dataset(50)) == 50


def test_make_phones_has_balanced_classes_and_all_non_text_families(fit_schema):
    phones = make_phones()
    assert phones["price_range"].value_counts().to_dict() == dict.fromkeys(range(4), 500)
    assert phones.groupby("price_range")["ram"].mean().is_monotonic_increasing
    schema, _ = fit_schema(phones.drop(columns="price_range"))
    families = {column.family for column in schema.columns}
    assert families == {"gaussian", "bernoulli", "multinomial", "categorical"}
    assert schema.findings == ()


def test_make_books_text_predicts_genres():
    books = make_books(600)
    assert books["genres"].explode().nunique() > 6
    is_fantasy = books["genres"].map(lambda genres: "Fantasy" in genres)
    mentions_dragon = books["description"].str.contains("dragon")
    assert mentions_dragon[is_fantasy].mean() > 3 * mentions_dragon[~is_fantasy].mean()
