"""The text that has cron, systemd or A-REX run the sampler, the publisher and the refresh."""

from __future__ import annotations

import re
import shlex
import zlib
from collections.abc import Sequence

from perflog.internal.errors import UsageError
from perforator.enabling.installation import shipped

SAMPLE_MINUTES = 5
PUBLISH_MINUTES = 15
#: The units that keep the local store current. They are their own job, so as to delay no other.
REFRESH = "perflog-refresh"

Command = Sequence[str]


def cron(sample: Command, publish: Command, refresh: Command, user: str, minute: int) -> str:
    """A file for cron.d. Hosts that differ in `minute` call the store at different times."""

    def line(first: int, every: int, command: Command) -> str:
        return f"{first}-59/{every} * * * * {user} {cron_command(command)}\n"

    return (
        "# /etc/cron.d/arc-perflog\n"
        "# These commands do nothing unless arc.conf has enable_perflog_reporting = yes.\n"
        + line(0, SAMPLE_MINUTES, sample)
        + line(minute % PUBLISH_MINUTES, PUBLISH_MINUTES, publish)
        + line((minute + SAMPLE_MINUTES) % PUBLISH_MINUTES, PUBLISH_MINUTES, refresh)
    )


def minute_of(hostname: str) -> int:
    """A minute that is always the same for one host, and spread evenly over many."""
    return zlib.crc32(hostname.encode(errors="replace")) % PUBLISH_MINUTES


def cron_command(command: Command, prefix: str = "") -> str:
    """`command` as cron and its shell read it, after a `prefix` such as `nice `.

    The line stays silent once its program has been removed, so that cron sends no mail.
    """

    def quote(words: Command) -> str:
        return shlex.join(words).replace("%", r"\%")  # To cron, a bare % is a newline.

    return f"test -x {quote(command[:1])} && {prefix}{quote(command)}"


def systemd_units(sample: Command, publish: Command, refresh: Command, user: str) -> dict[str, str]:
    """The text of each shipped unit, by its file name, made to run these commands as this user."""
    units, as_user = {}, "" if user == "root" else f"User={user}\n"
    for name, command in (("systemdata", sample), ("perforator", publish), (REFRESH, refresh)):
        head, tail = re.split(r"ExecStart=.*\n", shipped(f"systemd/{name}.service").read_text())
        head = head.replace("/opt/arc-perflog/bin/perfstore", command[0].replace("%", "%%"))
        units[f"{name}.service"] = f"{head}ExecStart={systemd_words(command)}\n{as_user}{tail}"
        units[f"{name}.timer"] = shipped(f"systemd/{name}.timer").read_text()
    return units


def helper(perforator: Command, config: str | None = None) -> str:
    """The line for arc.conf. With %F, the agent finds the file that A-REX was started on."""
    arguments = helper_words([config]) if config else "%F"
    return (
        "# In arc.conf, under [arex] ([grid-manager] in ARC 5):\n"
        f"helper = . {helper_words(perforator)} agent --config {arguments}\n"
    )


def helper_words(command: Command) -> str:
    """`command` as A-REX splits it into words."""
    for word in command:
        if any(char in word for char in '"%\\'):
            raise UsageError(f"A-REX cannot take {word} in a helper line; use a plainer path")
    return " ".join(f'"{word}"' if re.search(r"[\s']", word) else word for word in command)


def systemd_words(command: Command) -> str:
    """`command` as the value of `ExecStart`."""

    def quote(word: str) -> str:
        if re.fullmatch(r"[\w@+=:,./-]+", word):
            return word
        return '"' + re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%") + '"'

    # systemd expands variables in the arguments, but not in the program's path.
    program, *arguments = map(quote, command)
    return " ".join([program, *(word.replace("$", "$$") for word in arguments)])
