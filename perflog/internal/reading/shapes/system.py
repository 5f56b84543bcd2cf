"""The host samples that the scan scripts put in dated system files: `[TIME] KEY: TEXT`."""

from __future__ import annotations

from collections.abc import Callable

from perflog.internal.reading.shapes.shape import Content, LineError, amount, untimed

#: PID USER PR NI VIRT RES SHR S %CPU %MEM TIME+ COMMAND
_TOP_COLUMNS = 12


def read(text: str) -> Content:
    key, colon, rest = text.partition(":")
    reader = _READERS.get("".join(key.lower().split()))
    if reader is None or not colon:
        raise LineError(f"{key.strip()[:40]!r} is not a script or a sample that ARC writes")
    return reader(rest.split())


def _load(words: list[str]) -> Content:
    if len(words) not in (3, 4):
        raise LineError("expected three load averages")
    records = [
        untimed("sysinfo", "loadavg", amount(word, "count"), "count", {"period": period})
        for period, word in zip(("1m", "5m", "15m"), words)
    ]
    return Content(records, whole=len(words) == 4)


def _memory(words: list[str]) -> Content:
    if len(words) != 4:
        raise LineError("expected the total and the free memory, each with its unit")
    total, free = (amount(" ".join(pair), "B") for pair in (words[:2], words[2:]))
    records = [untimed("sysinfo", "memtotal", total, "B"), untimed("sysinfo", "memfree", free, "B")]
    return Content(records, whole=True)


def _control_directory(words: list[str]) -> Content:
    if len(words) > 2:
        raise LineError("expected two counts of entries")
    # ARC counts the lines of `ls -l`, whose first line is a total. Zero means that `ls` failed.
    records = [
        untimed("sysinfo", "controldirentries", lines - 1, "count", {"directory": directory})
        for directory, word in zip(("top", "processing"), words)
        if (lines := amount(word, "count")) >= 1
    ]
    return Content(records, whole=False)


def _processes(words: list[str]) -> Content:
    """Rows of `top -b`. A service that is not running has none."""
    if len(words) % _TOP_COLUMNS:
        raise LineError(f"expected the {_TOP_COLUMNS} columns of top")
    records = []
    for start in range(0, len(words), _TOP_COLUMNS):
        resident, share, process = (words[start + column] for column in (5, 8, 11))
        size = amount(resident + ("B" if resident[-1].isalpha() else "kB"), "B")
        usage = amount(f"{share}%", "ratio")
        records.append(untimed("sysinfo", "arccpuusage", usage, "ratio", {"process": process}))
        records.append(untimed("sysinfo", "arcmemory", size // 1, "B", {"process": process}))
    return Content(records, whole=False)


_READERS: dict[str, Callable[[list[str]], Content]] = {
    "loadavg": _load,
    "memstat": _memory,
    "controldir": _control_directory,
    "a-rex": _processes,
    "gridftpd": _processes,
    "slapd": _processes,
}
