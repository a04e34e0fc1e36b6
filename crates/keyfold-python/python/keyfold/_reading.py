"""What the readers of all libraries share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from keyfold._categories import Categories
from keyfold._errors import UnsupportedTypeError
from keyfold._native import Source
from keyfold._question import Question


@dataclass(slots=True)
class Reading:
    """What a question wants of some input, and what the input has told of its categories."""

    used: list[str]
    question: Question
    categories: dict[str, Categories]
    plain_schema: Any = None
    """The last pyarrow schema, if it has no dictionary. The next batch is likely to share it."""

    def note(self, column: str, found: Categories) -> None:
        known = self.categories.get(column)
        self.categories[column] = found if known is None else known.joined(found)

    def selected(
        self, names: list[str], select: Callable[[list[int]], object], rows: int = 0
    ) -> Source:
        """`select` gives the columns at some places. Without them there are only names or rows."""
        if not set(self.used) <= set(names):
            return Source.of_nulls(names, 0)
        places = [place for place, name in enumerate(names) if name in self.used]
        return Source(select(places), self.used) if places else Source.of_nulls([], rows)


def refusal(column: str, kind: Any, why: str) -> UnsupportedTypeError:
    return UnsupportedTypeError(f"column {column!r} holds {kind}, {why}")
