"""Fit, compare and explain naive Bayes models on a raw DataFrame, and render a report."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nbmagic.exceptions import NbmagicError, ShiftWarning

if TYPE_CHECKING:
    from nbmagic import datasets
    from nbmagic.api.comparison import Comparison, compare
    from nbmagic.api.model import Model, load
    from nbmagic.estimator import MixedNB, MixedNBRegressor

__version__ = "0.3.0"
__all__ = [
    "Comparison",
    "MixedNB",
    "MixedNBRegressor",
    "Model",
    "NbmagicError",
    "ShiftWarning",
    "compare",
    "datasets",
    "load",
]

# Imported lazily, so that `%load_ext nbmagic` returns quickly.
_MODULE_BY_NAME = {
    "Comparison": "api.comparison",
    "compare": "api.comparison",
    "load": "api.model",
    "Model": "api.model",
    "MixedNB": "estimator",
    "MixedNBRegressor": "estimator",
}


def __getattr__(name: str) -> Any:
    if name == "datasets":
        return import_module("nbmagic.datasets")
    if name in _MODULE_BY_NAME:
        return getattr(import_module(f"nbmagic.{_MODULE_BY_NAME[name]}"), name)
    raise AttributeError(f"module 'nbmagic' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def load_ipython_extension(shell: Any) -> None:
    """Register `%%mixednb` and `%mixednb`. Called by `%load_ext nbmagic`."""
    import_module("nbmagic.notebook.magic").register_magics(shell)
