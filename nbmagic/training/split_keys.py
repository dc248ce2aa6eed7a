"""The group key or time column that determines how a loaded dataset is split."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import pandas as pd

from nbmagic.preprocessing.groups import GroupKey
from nbmagic.preprocessing.schema import Schema
from nbmagic.schema_inference.time_column import TimeColumn

GROUP_KEY_REASON, TIME_COLUMN_REASON = "tells the subjects apart", "orders the rows in time"


@dataclass(frozen=True, eq=False)
class SplitKeys:
    """A group key or a time column, with the raw rows from which to compute it."""

    rows: pd.DataFrame  # The in-memory rows, before preprocessing.
    group_key: GroupKey | None = None
    time_column: TimeColumn | None = None
    excluded_columns: tuple[Hashable, ...] = ()  # Used for splitting, so not used as features.

    def apply_to_schema(self, schema: Schema) -> Schema:
        """Exclude the split columns from `schema`, and drop their `identifier` findings."""
        if not self.excluded_columns:
            return schema
        obsolete_keys = [("identifier", (name,)) for name in self.excluded_columns]
        findings = tuple(
            finding
            for finding in schema.findings
            if (finding.code, finding.columns) not in obsolete_keys
        )
        return replace(
            schema.exclude_columns(
                self.excluded_columns, TIME_COLUMN_REASON if self.time_column else GROUP_KEY_REASON
            ),
            findings=findings,
        )
