import re

import numpy as np
import pandas as pd
import pytest

import nbmagic
from nbmagic.formatting import format_percent
from nbmagic.notebook.panel.views.explain import list_misclassified_rows

pytestmark = pytest.mark.slow
FAST_OPTIONS = {"cv": 2, "max_pairs": 0}


def test_sentence_view_and_misclassified_rows_for_multilabel(open_panel, get_text):
    books = nbmagic.datasets.make_books(200)[["description", "genres"]]
    result = nbmagic.compare(books, "genres", top_labels=3, **FAST_OPTIONS)
    panel, y_pred = open_panel(result), result.predict(books)
    view, two_label_row = panel.open_view("Try a sentence"), y_pred.map(len).eq(2).idxmax()
    view.sentence_input.value = books.description[two_label_row]
    assert f"Predicted: {', '.join(y_pred[two_label_row])} " in get_text(view.explanation_pane)
    assert (
        view.explanation_pane.value.count("✓"),
        view.explanation_pane.value.count("nbp-threshold-marker"),
    ) == (2, 3)
    terms = result.explain(books.loc[[two_label_row]]).query("term == 'description'")
    assert f"<b><bdi>{terms.value[terms.contribution.idxmax()]}<" in view.explanation_pane.value
    view.sentence_input.value = "zzqx"
    assert get_text(view.explanation_pane).startswith("The model knows none of these words")

    scored, labels = result.summary.cv_predictions, result.summary.outcome.classes.tolist()
    misclassified = list_misclassified_rows(result.summary, result.best)
    assert misclassified
    for text, row in misclassified:
        verb, label = re.match(r"Row \d+: (missed|wrongly predicted) (.*) \(", text).groups()
        index = scored.row_indices.tolist().index(row), labels.index(label)
        prediction = scored.predictions[result.best]
        assert scored.evaluation_set.y_true[index] == (verb == "missed") != prediction.y_pred[index]
        assert format_percent(prediction.proba[index]) in text


@pytest.mark.parametrize("ignored_columns", [[], ["plan"]])
def test_sentence_view_neutralizes_other_columns_and_shows_typed_words(
    open_panel, rng, get_text, ignored_columns
):
    y = rng.random(300) < 0.5
    is_angry, is_missing, is_basic = y ^ (rng.random((3, 300)) < [[0.25], [0.1], [0.3]])
    fillers = rng.choice([f"word{x}{z}" for x in "abcdef" for z in "ghijk"], (300, 4))
    words = np.where(is_angry, "refunds ", "thanks ")
    frame = pd.DataFrame(
        {"y": y, "note": [x + " ".join(z) for x, z in zip(words, fillers, strict=True)]}
    )
    frame["paid"] = np.where(is_missing, np.nan, rng.normal(size=300))
    frame["plan"] = np.where(is_basic, "basic", "gold")
    result = nbmagic.compare(frame, "y", text="note", ignore=ignored_columns, **FAST_OPTIONS)
    assert result.predict(frame[:1].assign(note="thanks", paid=np.nan)).item()
    view = open_panel(result).open_view("Try a sentence")
    view.sentence_input.value = "Thanking"
    text = get_text(view.explanation_pane)
    assert text.startswith("Predicted: False False")
    assert "thanking" in text
    assert not re.search("thanks|paid|plan|missing", text)
