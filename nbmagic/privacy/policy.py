"""The disclosure policy for a column's values: the user's `hide` and `reveal`, then the classifier.

Pages also require five subjects per value, which each counts on its own rows.
"""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Literal

from nbmagic.privacy.classifier import PiiType, mark_disclosable_classes, mark_disclosable_values

HiddenReason = PiiType | Literal["requested"]


@dataclass(frozen=True)
class ValuePolicy:
    """Decides which values of a column a page or a message may name."""

    revealed_columns: Collection[Hashable] = ()
    hidden_columns: Collection[Hashable] = ()

    def get_hidden_reason(self, name: Hashable, pii_type: PiiType | None) -> HiddenReason | None:
        """Return why all values are hidden of a column that was classified as `pii_type`."""
        if name in self.revealed_columns:
            return None
        return pii_type or ("requested" if name in self.hidden_columns else None)

    def mark_values(self, name: Hashable, texts: Sequence[str]) -> list[bool]:
        """Return, for each of the column's unique values `texts`, whether it may be named."""
        return self._apply_options(name, texts) or mark_disclosable_values(name, texts)

    def mark_classes(self, name: Hashable, texts: Sequence[str]) -> list[bool]:
        """Return, for each of the target's class names `texts`, whether it may be named."""
        return self._apply_options(name, texts) or mark_disclosable_classes(name, texts)

    def _apply_options(self, name: Hashable, texts: Sequence[str]) -> list[bool]:
        """Return the mask that `hide` or `reveal` sets, or an empty list if neither has `name`."""
        is_revealed = name in self.revealed_columns
        return [is_revealed] * len(texts) if is_revealed or name in self.hidden_columns else []
