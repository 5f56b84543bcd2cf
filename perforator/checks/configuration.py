"""Checks of arc.conf."""

from __future__ import annotations

import difflib
from collections.abc import Iterator

from perflog.internal.config.arcconf import OWN_BLOCK
from perflog.internal.config.fields import OPTIONS
from perflog.internal.config.load import Config
from perflog.internal.errors import UsageError
from perflog.internal.times import host_zone_name
from perforator.checks.result import Check, failure

#: Where ARC 6 and 7 tell their own writers the directory.
_ARC_BLOCKS = ("common/perflog", "monitoring/perflog")


def check_configuration(config: Config) -> Iterator[Check]:
    topic = "configuration"
    faults = [*config.problems, *stray_options(config)]
    for fault in faults:
        yield failure(topic, fault, UsageError.exit_status)
    for line in config.arc.unreadable:
        yield Check("warning", topic, line)
    if config.path is None:
        yield Check("warning", topic, "there is no arc.conf; create /etc/arc.conf, or name one")
    elif not faults:
        yield Check("ok", topic, str(config.path))
    for fault in refused_by_arc(config):
        yield Check("warning", topic, fault)
    if not config.enabled:
        remedy = f"set enable_perflog_reporting = yes in [{OWN_BLOCK}]"
        yield Check("warning", "switch", f"switched off, so nothing else is checked; {remedy}")
        return
    yield Check("ok", "switch", "reporting is on")
    if not config.url and not any("perflog_url" in problem for problem in config.problems):
        text = "there is no perflog_url, so the records stay on this host"
        yield Check("note", "store", text)


def refused_by_arc(config: Config) -> Iterator[str]:
    """Options of ours that stand where ARC's validator rejects them."""
    in_common = sorted(OPTIONS.keys() & config.arc.blocks.get("common", {}).keys())
    if in_common and "arex" in config.arc.blocks:
        text = f"ARC 6 and 7 refuse to start with {', '.join(in_common)} in [common]"
        yield f"{text}; use [{OWN_BLOCK}]"


def stray_options(config: Config) -> Iterator[str]:
    """Options that are meant for us, but that we never read."""
    for block, options in config.arc.blocks.items():
        for option in options:
            if block in (OWN_BLOCK, "common"):
                # Among ARC's own options, only a near miss can be taken for one of ours.
                likeness = 0.6 if block == OWN_BLOCK else 0.85
                like = difflib.get_close_matches(option.lower(), OPTIONS, 1, likeness)
                is_for_us = like or block == OWN_BLOCK or "perflog" in option.lower()
                if is_for_us and option not in OPTIONS:
                    remedy = f"did you mean {like[0]}?" if like else "remove it"
                    yield f"[{block}] has no option {option}; {remedy}"
            elif option in OPTIONS and not (option == "perflogdir" and block in _ARC_BLOCKS):
                yield f"{option} is not read from [{block}]; move it to [{OWN_BLOCK}]"


def check_zone(config: Config) -> Iterator[Check]:
    zone = config.timezone or host_zone_name()
    if zone[0] in "+-":
        text = (
            f"this host's zone has no name, so it is sent as {zone}, and ARC's times from before a "
            "change of summer time are read an hour out; set perflog_timezone, such as Europe/Oslo"
        )
        yield Check("warning", "time zone", text)
