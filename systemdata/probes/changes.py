"""What has changed since the last sample: a reboot, a start of A-REX, or options of arc.conf.

Records name options and never hold their values. The journal, which only its owner can read, has a
keyed digest of each option.
"""

from __future__ import annotations

import hmac
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

import psutil

from perflog.internal.config.arcconf import ArcConf, files_of
from systemdata.probe import Context, Probe, Value
from systemdata.running_arex import find_arex
from systemdata.state import boot_id

#: Each name is a series at the store, so a rewritten file must not give hundreds.
_MAX_NAMES = 20
_OTHERS = "others"
#: Anything else may be a secret that was pasted into the wrong place.
_OPTION = re.compile(r"[-+!]?[a-z][a-z0-9_]{0,39}")
_BLOCK = re.compile(r"[a-z][a-z0-9/-]{0,39}(:[\w .-]{1,40})?", re.ASCII)


def _measure(context: Context) -> Iterator[Value]:
    state = context.state
    boot = boot_id()
    if state.get("boot", boot) != boot:
        yield _change("reboot", psutil.boot_time())
    state["boot"] = boot
    yield from _edits(context)
    if "arex" in context.config.arc.blocks:
        with suppress(PermissionError, psutil.NoSuchProcess):
            # While A-REX is down, the last one that ran is remembered.
            arex = find_arex(context.config)
            started = f"{boot} {arex.pid}" if arex else state.get("arex")
            if arex and state.get("arex", started) != started:
                yield _change("restart", psutil.Process(arex.pid).create_time())
            state["arex"] = started


def _edits(context: Context) -> Iterator[Value]:
    config, state = context.config, context.state
    if config.path is None:
        return
    digests = _digests(config.arc, state.setdefault("key", os.urandom(16).hex()))
    # A run with another arc.conf has edited nothing.
    before = state["options"] if state.get("path") == str(config.path) else digests
    state.update(path=str(config.path), options=digests)
    if edited := sorted({name for name, _ in before.items() ^ digests.items()}):
        names = edited if len(edited) <= _MAX_NAMES else [*edited[:_MAX_NAMES], _OTHERS]
        when = _edit_time(config.path)
        yield from (_change("config", when, scope=name) for name in dict.fromkeys(names))


def _digests(arc: ArcConf, key: str) -> dict[str, str]:
    """By name. A block has one too, since an empty block switches a part of ARC on."""
    contents: dict[str, list[object]] = {}
    for block, options in arc.blocks.items():
        is_plain = _BLOCK.fullmatch(block)
        contents.setdefault(f"[{block}]" if is_plain else _OTHERS, []).append(block)
        for option, values in options.items():
            is_named = is_plain and _OPTION.fullmatch(option) and any(values)
            name = f"[{block}] {option}" if is_named else _OTHERS
            contents.setdefault(name, []).append([block, option, values])
    return {
        name: hmac.digest(key.encode(), json.dumps(content).encode(), "sha256")[:8].hex()
        for name, content in contents.items()
    }


def _edit_time(path: Path) -> float:
    """A file that is copied in may keep an old mtime, and removing a drop-in marks its folder."""
    files = files_of(path)
    places = (*files, Path(f"{path}.d"), *(file.parent for file in files[1:]))
    return max(place.stat().st_ctime for place in places if place.exists())


def _change(kind: str, when: float, **params: str) -> Value:
    time = min(datetime.fromtimestamp(when, timezone.utc), datetime.now(timezone.utc))
    return Value("hostchange", 1, "count", {"kind": kind, **params}, time=time)


# It lists no metric, because a change cannot be measured on request.
PROBE = Probe("changes", (), _measure, records_once=True, journaled=True)
