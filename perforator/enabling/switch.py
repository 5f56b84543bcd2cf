"""The switch, and the options that `enable` sets, in arc.conf. Every other line stays as it is."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from perflog.internal.config.arcconf import OWN_BLOCK, files_of, parse_arcconf
from perflog.internal.config.load import Config
from perflog.internal.errors import UsageError
from perforator.enabling.plan import Plan, appended, without
from systemdata.probes import arcversion
from systemdata.sampler import Sampler

SWITCH = "enable_perflog_reporting"

_MARK = "# Added by perforator enable, and removed by perforator disable."
_ADDED_BLOCK = re.compile(
    rf"^{re.escape(_MARK)}\r?\n\[{OWN_BLOCK}\]\r?\n"
    rf"(?:(?:{SWITCH}|perflog_url|perflog_mail) = .*\n)*"
    r"(?=(?:\s*#.*\n)*\s*(?:\[|\Z))",
    re.M,
)
_HEADER = re.compile(r"\ufeff?\s*\[(.*)\]\s*")
_SETTING = re.compile(r"""(\s*(\w+)\s*=\s*["']?)(.*?)(["']?\s*)""")


class _Line(NamedTuple):
    """A block's header, for which `option` is empty, or one of its settings."""

    file: Path
    block: str
    option: str
    #: Where the value stands in the file's text. For a header, both are the end of the line.
    start: int
    end: int


def switch_on(plan: Plan, config: Config, path: Path, changed: dict[str, str]) -> None:
    wanted = changed if config.enabled else {SWITCH: "yes", **changed}
    # ARC 5's own writers read the switch from [common], where ARC 6 and 7 refuse it.
    is_arc5 = {"common", "grid-manager", "arex"} & config.arc.blocks.keys() == {
        "common",
        "grid-manager",
    }
    if is_arc5:
        _refuse_unsafe_arc5(config)
    block = "common" if is_arc5 else OWN_BLOCK
    for option, value in wanted.items():
        lines = list(_lines(plan, path))
        settings = [line for line in lines if line.option == option]
        settings = [line for line in settings if line.block in (block, OWN_BLOCK)]
        in_block = [line for line in lines if line.block == block]
        new = f'{option}="{value}"\n' if is_arc5 else f"{option} = {value}\n"
        if settings:
            for line in reversed(settings):
                _replace(plan, line, value)
        elif in_block:
            _insert_after(plan, in_block[-1], new)
        else:
            text = plan.read(path)
            plan.write(path, appended(text, f"{_MARK}\n[{OWN_BLOCK}]\n{new}", _newline_of(text)))
        if _values(plan, path, option, {block, OWN_BLOCK}) != {value}:
            raise UsageError(f"cannot tell how to edit {path}; set {option} = {value} by hand")


def switch_off(plan: Plan, path: Path) -> None:
    """Remove the block that `switch_on` added, unless it has gained settings. Else say `no`."""
    text = plan.read(path) or ""
    if added := _ADDED_BLOCK.search(text):
        plan.write(path, without(text, *added.span()))
    for line in reversed(list(_lines(plan, path))):
        if line.option == SWITCH and line.block in (OWN_BLOCK, "common"):
            _replace(plan, line, "no")
    if _values(plan, path, SWITCH, {OWN_BLOCK, "common"}) - {"no"}:
        raise UsageError(f"cannot tell how to edit {path}; set {SWITCH} = no by hand")


def editable_files(path: Path) -> list[Path]:
    """arc.conf and its drop-ins, less those that are masked by a link to /dev/null."""
    return [file for file in files_of(path) if file == path or file.is_file()]


def _refuse_unsafe_arc5(config: Config) -> None:
    """Up to 5.2.1, the switch has ARC's init script make the directory 0777 (ARC's bug 3633)."""
    (outcome,) = Sampler(config, [arcversion.PROBE]).sample()
    version = "".join(value.params["version"] for value in outcome.values)
    if tuple(map(int, re.findall(r"\d+", version))) >= (5, 2, 2):
        return
    remedy = (
        f"this is ARC {version}, so upgrade it first"
        if version
        else "`arched --version` does not tell which this is, so set ARC_LOCATION to ARC's prefix"
    )
    raise UsageError(
        "with reporting on, ARC before 5.2.2 lets every user write to the perflog directory, "
        f"which gives them root; {remedy}"
    )


def _values(plan: Plan, path: Path, option: str, blocks: set[str]) -> set[str]:
    """The option's values after the edits, as the parser will read them."""
    texts = (plan.read(file) or "" for file in editable_files(path))
    parsed = [parse_arcconf(os.fsencode(text), str(path)) for text in texts]
    return {value for conf in parsed for block in blocks for value in conf.values(option, block)}


def _newline_of(text: str | None) -> str:
    return "\r\n" if "\r\n" in (text or "") else "\n"


def _lines(plan: Plan, path: Path) -> Iterator[_Line]:
    for file in editable_files(path):
        block = ""
        for line in re.finditer(r"[^\r\n]+", plan.read(file) or ""):
            if header := _HEADER.fullmatch(line[0]):
                block = re.sub(r"\s", "", header[1])
                yield _Line(file, block, "", line.end(), line.end())
            elif setting := _SETTING.fullmatch(line[0]):
                start, end = (line.start() + place for place in setting.span(3))
                yield _Line(file, block, setting[2], start, end)


def _replace(plan: Plan, line: _Line, value: str) -> None:
    text = plan.read(line.file) or ""
    plan.write(line.file, text[: line.start] + value + text[line.end :])


def _insert_after(plan: Plan, line: _Line, new: str) -> None:
    text = plan.read(line.file) or ""
    rest_of_line, _, tail = text[line.end :].partition("\n")
    new = new.replace("\n", _newline_of(text))
    plan.write(line.file, f"{text[: line.end]}{rest_of_line}\n{new}{tail}")
