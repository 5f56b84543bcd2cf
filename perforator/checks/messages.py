"""Checks that messages can be sent. The store's package sends them, so its command is asked."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator

from perflog.internal.config.load import Config
from perforator.checks.result import Check, failure
from perforator.enabling import installation

_TOPIC = "messages"


def check_messages(config: Config, *, send_test: bool) -> Iterator[Check]:
    if not installation.has_store():
        yield failure(_TOPIC, installation.STORE_NEEDED)
        return
    command = installation.command("perfstore", config, "notify", *["--test"] * send_test)
    owner = installation.owner_of(config.directory)
    status, said = installation.run_as(owner, command, stderr=subprocess.STDOUT)
    checks = []
    for line in said.splitlines():
        verdict, _, text = line.partition(" ")
        if verdict == "ok":
            checks.append(Check(verdict, _TOPIC, text.strip()))
        elif status:
            checks.append(failure(_TOPIC, text.strip() if verdict == "FAILED" else line))
    yield from checks or [failure(_TOPIC, f"{os.path.basename(command[0])} could not be run")]
