"""The NumPy array alias that every layer uses."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
