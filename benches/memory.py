"""How much a call makes this process grow. Linux only."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def _status(name: str) -> int:
    return int(re.findall(rf"{name}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) << 10


def resident() -> int:
    return _status("VmRSS")


def peak_growth(call: Callable[[], T]) -> tuple[int, T]:
    """The peak of resident bytes during the call, above those before it, and its result."""
    Path("/proc/self/clear_refs").write_text("5")
    before = resident()
    result = call()
    return max(0, _status("VmHWM") - before), result
