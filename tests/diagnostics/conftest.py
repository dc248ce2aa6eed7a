import pandas as pd
import pytest


@pytest.fixture(scope="session")
def list_findings():
    """Return a function that lists the (code, columns) of each finding of a comparison."""
    return lambda result: list(
        zip(result.findings["code"], result.findings["columns"], strict=True)
    )


@pytest.fixture(scope="session")
def make_leak_free_frame():
    """Return a factory for frames with one weakly predictive column and one noise column."""
    return lambda rng, y: pd.DataFrame(
        {"a": rng.normal(y * 0.7), "b": rng.normal(size=len(y)), "y": y}
    )
