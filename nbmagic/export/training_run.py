"""The record of a fit that a model stores for `refit`."""

import datetime as dt
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from nbmagic import __version__
from nbmagic.exceptions import NbmagicError
from nbmagic.export.codecs import OPTION
from nbmagic.model.metadata import TrainingRun


def record_training_run(
    options: Mapping[str, Any],
    target: Any,
    columns: Iterable[Hashable],
    period: tuple[dt.date, dt.date] | None = None,
) -> TrainingRun:
    """Return the record, with only the names of those `options` that a file cannot store."""
    stored_options = {}
    for name, value in options.items():
        # These describe individual rows: a test frame, and the row indices of custom splits.
        if name == "test" or (name == "cv" and isinstance(value, tuple)):
            continue
        try:
            stored_options[name] = OPTION.decode(OPTION.encode(value))
        except NbmagicError:
            continue
    return TrainingRun(
        library_version=__version__,
        target_columns=tuple(target) if isinstance(target, list) else (target,),
        columns=tuple(columns),
        options=stored_options,
        unstored_options=tuple(name for name in options if name not in stored_options),
        period=period and (f"{period[0]:%Y-%m}", f"{period[1]:%Y-%m}"),
    )
