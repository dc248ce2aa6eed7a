import pytest
from numpy.testing import assert_allclose

from nbmagic import compare


@pytest.fixture(scope="session")
def clean_result(make_mixed, compare_clean_frame):
    return compare_clean_frame(make_mixed())


@pytest.fixture
def assert_equivalent(mixed, compare_clean_frame):
    """Return a function that asserts equal results for two formats of a column.

    It returns the findings for the second format, as a dict of code to columns.
    """

    def compare_formats(name, clean, reformatted, atol=1e-9):
        frames = [mixed.assign(**{name: column}) for column in (clean, reformatted)]
        first, second = compare_clean_frame(frames[0]), compare(frames[1], "y", cv=2)
        assert first.columns["family"].equals(second.columns["family"])
        for variant in first.models:
            expected = first.predict_proba(frames[0], variant)
            assert_allclose(second.predict_proba(frames[1], variant), expected, atol=atol)
        scores = second.leaderboard["log_loss"].to_dict()
        assert scores == pytest.approx(first.leaderboard["log_loss"].to_dict(), abs=atol)
        return dict(zip(second.findings["code"], second.findings["columns"], strict=True))

    return compare_formats
