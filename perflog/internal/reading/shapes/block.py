"""The block that ARC's perferator appends once a day: sections, each under `=== NAME: ===`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from datetime import tzinfo
from typing import Any

from perflog.internal.reading.shapes.dates import read_date
from perflog.internal.reading.shapes.shape import LineError, amount, untimed
from perflog.internal.records.record import Record, format_time, parse_time

_SECTIONS = ("timestamp", "arc version", "fs types", "cpu info", "mem info", "os info")
_MEMORY = ("memtotal", "memfree", "memavailable")
_CPU_FACTS = {"no. of cpus": "cpus", "model name": "model", "cpu": "model", "cpu part": "model"}
_FILE_SYSTEM = re.compile(r"(control|session)dir fstype:(.*)", re.IGNORECASE)
_MACHINE = re.compile(r"x86_64|i[3-6]86|aarch64|ppc64(le)?|s390x|riscv64|armv\w{2}")
# Facts are cut to this length, because they wait in the parser's state until their section ends.
_MAX_FACT = 200


class Block:
    """Reads blocks a line at a time. Other writers' lines may come between those of a block."""

    def __init__(self, zone: tzinfo, state: Mapping[str, Any]) -> None:
        self._zone = zone
        self._section: str | None = state.get("section")
        self._time: str | None = state.get("time")
        self._version: str | None = state.get("version")
        self._facts: dict[str, str] = dict(state.get("facts", {}))

    @property
    def state(self) -> dict[str, Any]:
        if self._section is None:
            return {}
        known = {"section": self._section, "time": self._time, "version": self._version}
        return {**known, "facts": dict(self._facts)}

    def claims(self, line: str) -> bool:
        """Whether a line that starts with no time belongs to a block."""
        return self._section is not None or _header(line) is not None

    def read(self, line: str) -> list[Record]:
        section = _header(line)
        if section is None:
            return list(self._body(" ".join(line.split())))
        records = list(self._gathered())
        is_orphan = self._section is None and section != "timestamp"
        self._section = section
        if section == "timestamp":
            self._time = self._version = None
        if is_orphan:
            raise LineError("this block has no '=== Timestamp: ===', so it is skipped")
        return records

    def _body(self, line: str) -> Iterator[Record]:
        key, colon, text = (part.strip() for part in line.lower().partition(":"))
        if self._section == "timestamp" and self._time is None:
            self._time = format_time(read_date(line, self._zone))
        elif self._section == "arc version" and (match := re.search(r"version (\d\S*)", line)):
            version = match[1][:_MAX_FACT]
            self._version = f"ARC {version}"
            yield from self._record("arcversion", {"version": version})
        elif self._section == "fs types" and (match := _FILE_SYSTEM.match(line)):
            yield from self._gathered()
            if kind := match[2].strip():
                self._keep(role=match[1].lower(), type=kind)
        elif self._section == "fs types" and " " not in line:
            self._facts.clear()  # ARC 6 and 7 list every mount here, not the directory's.
        elif self._section == "cpu info" and colon:
            if key in _CPU_FACTS:
                self._keep(**{_CPU_FACTS[key]: line.partition(":")[2].strip()})
        elif self._section == "mem info" and colon:
            yield from self._memory(key, text)
        elif self._section == "os info":
            yield from self._system(line)
        else:
            raise LineError(f"not a line of the block's section '{self._section}'")

    def _memory(self, key: str, text: str) -> Iterator[Record]:
        if key in _MEMORY:
            yield from self._record(key, {}, amount(text, "B"), "B")
        elif key == "swaptotal":
            self._facts[key] = repr(abs(amount(text, "B")))
        elif key == "swapfree" and "swaptotal" in self._facts:
            used = float(self._facts["swaptotal"]) - abs(amount(text, "B"))
            yield from self._record("swapused", {}, used, "B")

    def _system(self, line: str) -> Iterator[Record]:
        """Read `uname -a`, the release files, and /proc/version, which ends the block."""
        words = line.split()
        key, _, text = line.partition("=")
        if line.lower().startswith("linux version "):
            self._keep(kernel=words[2])
            yield from self._gathered()
            self._section = self._time = self._version = None
        elif len(words) > 2 and words[0].lower() == "linux":
            self._keep(kernel=words[2])
            for word in filter(_MACHINE.fullmatch, words):
                self._keep(machine=word)
        elif key.upper() in ("PRETTY_NAME", "DISTRIB_DESCRIPTION"):
            self._facts.pop("name", None)
            self._keep(name=text.strip("\"'"))
        elif " release " in line and not text:
            self._keep(name=line)

    def _keep(self, **facts: str) -> None:
        for key, text in facts.items():
            self._facts.setdefault(key, text[:_MAX_FACT])

    def _gathered(self) -> Iterator[Record]:
        """The record of the facts kept so far."""
        facts, self._facts = self._facts, {}
        metrics = {"fs types": "filesystem", "cpu info": "cpuinfo", "os info": "opsys"}
        if facts and self._section in metrics:
            yield from self._record(metrics[self._section], facts)

    def _record(
        self, metric: str, params: dict[str, str], value: float = 1.0, unit: str = "count"
    ) -> Iterator[Record]:
        if self._time is not None:
            record = untimed("sysinfo", metric, value, unit, params)
            yield record._replace(time=parse_time(self._time), version=self._version)


def _header(line: str) -> str | None:
    if not (line.startswith("==") and line.endswith("==")):
        return None
    name = " ".join(line.strip("=: \t").lower().split())
    return name if name in _SECTIONS else None
