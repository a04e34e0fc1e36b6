"""The keyword arguments that several functions share, each written once."""

from __future__ import annotations

from collections.abc import Callable
from datetime import date
from functools import wraps
from inspect import Parameter, signature
from typing import Any, ParamSpec, TypedDict, TypeVar

from keyfold._aggregates import OrderBy
from keyfold._expressions import Filter
from keyfold._question import HotKeys, Path, Question
from keyfold._units import Size
from keyfold._windows import Panes, WindowFn

_P = ParamSpec("_P")
_R = TypeVar("_R")


class Picks(TypedDict, total=False):
    """Which rows count, and which groups are given in what order."""

    where: Filter
    having: Filter
    sorted: bool
    order_by: OrderBy
    limit: int | None


class AskOptions(Picks, total=False):
    between: tuple[date | str | None, date | str | None] | None


class Resources(TypedDict, total=False):
    threads: int | None
    memory_limit: Size
    spill_dir: Path | None


class StoreOptions(Resources, total=False):
    where: Filter
    skip_null_timestamps: bool
    progress: Callable[[int], object] | None


class _Windows(TypedDict, total=False):
    window: WindowFn | None
    skip_null_timestamps: bool


class SavedOptions(_Windows, Picks, total=False):
    panes: Panes | None


class ClusterOptions(_Windows, Picks, Resources, total=False):
    hot_keys: HotKeys


class RunOptions(ClusterOptions, total=False):
    progress: Callable[[int], object] | None


class AggregatorOptions(RunOptions, total=False):
    panes: Panes | None
    source: int


def spelled_out(options: Any) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Has `help` list a function's `**options` with their defaults, and refuses any other."""

    def keyword(name: str, hint: Any) -> Parameter:
        default = getattr(Question, name)
        return Parameter(
            name, Parameter.KEYWORD_ONLY, default=default, annotation=hint.__forward_arg__
        )

    def spell_out(function: Callable[_P, _R]) -> Callable[_P, _R]:
        *own, _ = signature(function).parameters.values()
        shared = (keyword(*option) for option in options.__annotations__.items())
        whole = signature(function).replace(parameters=[*own, *shared])

        @wraps(function)
        def checked(*args: _P.args, **keywords: _P.kwargs) -> _R:
            if unknown := keywords.keys() - whole.parameters.keys():
                raise TypeError(
                    f"{function.__qualname__}() got an unexpected keyword argument {min(unknown)!r}"
                )
            return function(*args, **keywords)

        vars(checked)["__signature__"] = whole
        return checked

    return spell_out
