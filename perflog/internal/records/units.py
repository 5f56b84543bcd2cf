"""The five units: reading others into them, and showing them to people."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from perflog.internal.errors import UsageError
from perflog.internal.records.line import UNITS as UNITS

#: A number, in a form that Python, RE2 and Java all read alike.
NUMBER = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,4})?"

_NUMBER = re.compile(NUMBER)


class Quantity(NamedTuple):
    """A finite number in one of `UNITS`, or with no unit if none was given."""

    value: float
    unit: str | None


class _Scale(NamedTuple):
    unit: str
    exponent: int = 0
    factor: float = 1


def _scales() -> dict[str, _Scale]:
    scales = {"count": _Scale("count"), "ratio": _Scale("ratio"), "%": _Scale("ratio", -2)}
    for names, exponent, factor in (
        ("ns nsec", -9, 1),
        ("us usec µs μs", -6, 1),
        ("ms msec", -3, 1),
        ("s sec secs second seconds", 0, 1),
        ("min", 0, 60),
        ("h", 0, 3600),
        ("d", 0, 86400),
    ):
        scales.update(dict.fromkeys(names.split(), _Scale("s", exponent, factor)))
    for power, prefix in enumerate(["", *"kmgtp"]):
        # The kernel's and ARC's kB is 1024 bytes, and one spelling must have one meaning.
        for name in (f"{prefix}b", f"{prefix}ib" if prefix else "bytes"):
            scales[name] = _Scale("B", 0, 1024**power)
            scales[f"{name}/s"] = _Scale("B/s", 0, 1024**power)
        scales[f"{prefix}bit/s"] = _Scale("B/s", 3 * power, 1 / 8)
    return scales


_SCALES = _scales()


def is_unit(name: str) -> bool:
    return name.lower() in _SCALES


def as_number(text: str) -> float | None:
    """The finite number that `text` spells, if it spells one."""
    if _NUMBER.fullmatch(text) and math.isfinite(number := float(text)):
        return number
    return None


def parse_quantity(text: str) -> Quantity:
    """Read `16`, `250ms` or `22045244 nS`. Letter case does not matter."""
    match = _NUMBER.match(text := text.strip())
    if not match:
        raise UsageError(f"{text[:40]!r} is not a number")
    number, name = match[0], text[match.end() :].lstrip()
    if not name:
        quantity = Quantity(float(number), None)
    elif scale := _SCALES.get(name.lower()):
        # Moving the exponent rounds once, so 0.07ms is exactly what 0.00007s is.
        digits, _, exponent = number.lower().partition("e")
        value = float(f"{digits}e{int(exponent or 0) + scale.exponent}") * scale.factor
        quantity = Quantity(value, scale.unit)
    elif name.startswith(","):
        raise UsageError(f"{text[:40]!r} has a comma: write a number as 1500 or 1.5")
    else:
        raise UsageError(
            f"{text[:40]!r} has no known unit: use ns, us, ms, s, min, h, "
            "B, kB, MB, GB, B/s, MB/s, count, ratio or %"
        )
    if not math.isfinite(quantity.value):
        raise UsageError(f"{text[:40]!r} is too large")
    return quantity


_BYTES = [(1024.0**power, f"{prefix}iB") for power, prefix in enumerate("KMGTP", 1)]
_LADDERS = {
    "s": [(1e-9, "ns"), (1e-6, "us"), (1e-3, "ms"), (1, "s"), (60, "min"), (3600, "h")],
    "B": [(1, "B"), *_BYTES],
    "B/s": [(1, "B/s"), *((size, f"{name}/s") for size, name in _BYTES)],
    "ratio": [(0.01, "%")],
}


def readable(value: float, unit: str) -> str:
    """`78 ms`, `3.81 MiB`, `42 %` or `16`: three figures, in a form that `parse_quantity` reads."""
    ladder = _LADDERS.get(unit)
    if ladder is None:
        return _figures(value)
    if value == 0 and unit == "s":
        return "0 s"
    # The margin sends what would round up to `1000 ms` on to `1 s`.
    reached = [rung for rung in ladder if abs(value) >= rung[0] * 0.9995]
    size, name = reached[-1] if reached else ladder[0]
    return f"{_figures(value / size)} {name}"


def _figures(value: float) -> str:
    return f"{value:.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def part_of(left: float, total: float | None, unit: str) -> str:
    """`1.2 GiB of 50 GiB`, or only the first if the total is not known."""
    return " of ".join(readable(each, unit) for each in (left, total) if each is not None)
