import threading

import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

from nbmagic import MixedNB, compare, progress

pytestmark = pytest.mark.slow


def raise_interrupt_after_half(fraction):
    if fraction > 0.5:
        raise KeyboardInterrupt


def test_progress_bar_appears_only_after_delay(mixed, capsys, monkeypatch):
    monkeypatch.setattr(progress, "PROGRESS_DELAY_SECONDS", 1e6)
    compare(mixed, "y", cv=2)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(progress, "PROGRESS_DELAY_SECONDS", 0)
    compare(mixed, "y", cv=2)
    captured = capsys.readouterr()
    assert "Comparing:" in captured.out + captured.err
    assert "Fitting" not in captured.out + captured.err


def test_progress_increases_to_one(mixed):
    fractions = []
    with progress.send_progress_to(fractions.append):
        compare(mixed, "y", cv=2)
    assert fractions == sorted(set(fractions))
    assert fractions[-1] == 1


def test_interrupted_refit_preserves_previous_model(mixed):
    labels = mixed.pop("y")
    model = MixedNB().fit(mixed, labels)
    expected = model.predict_proba(mixed)
    with progress.send_progress_to(raise_interrupt_after_half), pytest.raises(KeyboardInterrupt):
        model.fit(mixed[["height"]], mixed["town"])
    assert model.classes_.tolist() == ["ant", "bee", "cat"]
    assert_array_equal(model.predict_proba(mixed), expected)


def test_interrupted_compare_stops_worker_threads(make_mixed):
    frame, fractions = make_mixed(6_000), []
    initial_threads = set(threading.enumerate())

    def record_progress(fraction):
        fractions.append(fraction)
        raise_interrupt_after_half(fraction)

    with (
        threadpool_limits(2),
        progress.send_progress_to(record_progress),
        pytest.raises(KeyboardInterrupt),
    ):
        compare(frame, "y")
    for thread in set(threading.enumerate()) - initial_threads:
        if not thread.daemon:
            thread.join(30)
            assert not thread.is_alive()
    assert max(fractions) < 0.9
