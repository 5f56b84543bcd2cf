"""The text that has cron, systemd or A-REX run the sampler and the publisher."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from perflog.internal.errors import UsageError

SAMPLE_MINUTES = 5
PUBLISH_MINUTES = 15

Command = Sequence[str]

_SERVICE = """\
[Unit]
Description={description}
Documentation=man:{name}(1)
{needs}
[Service]
Type=oneshot
ExecStart={command}
{extra}Nice=10
"""
_TIMER = """\
[Unit]
Description={description}, every {minutes} minutes

[Timer]
OnCalendar=*:0/{minutes}
RandomizedDelaySec={delay}

[Install]
WantedBy=timers.target
"""


def cron(sample: Command, publish: Command, user: str, minute: int) -> str:
    """A file for cron.d. Hosts that differ in `minute` call the store at different times."""

    def line(first: int, every: int, command: Command) -> str:
        # To cron, a bare % is a newline.
        words = shlex.join(command).replace("%", r"\%")
        return f"{first}-59/{every} * * * * {user} {words}\n"

    return (
        "# /etc/cron.d/arc-perflog\n"
        "# Both commands do nothing unless arc.conf has enable_perflog_reporting = yes.\n"
        + line(0, SAMPLE_MINUTES, sample)
        + line(minute % PUBLISH_MINUTES, PUBLISH_MINUTES, publish)
    )


def systemd_units(sample: Command, publish: Command, user: str) -> dict[str, str]:
    """The text of each unit, by its file name."""
    as_user = "" if user == "root" else f"User={user}\n"
    sampling, publishing = "Sample this host for arc-perflog", "Publish perflog files"
    return {
        "systemdata.service": _SERVICE.format(
            name="systemdata",
            description=sampling,
            needs="",
            command=_exec_line(sample),
            extra=as_user,
        ),
        "systemdata.timer": _TIMER.format(description=sampling, minutes=SAMPLE_MINUTES, delay="30"),
        "perforator.service": _SERVICE.format(
            name="perforator",
            description=publishing,
            needs="Wants=network-online.target\nAfter=network-online.target\n",
            command=_exec_line(publish),
            extra=f"{as_user}# Try again later: the data stays in the spool.\n"
            "SuccessExitStatus=75\n",
        ),
        "perforator.timer": _TIMER.format(
            description=publishing, minutes=PUBLISH_MINUTES, delay="10min"
        ),
    }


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


def _exec_line(command: Command) -> str:
    def quote(word: str) -> str:
        if re.fullmatch(r"[\w@+=:,./-]+", word):
            return word
        return '"' + re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%") + '"'

    # systemd expands variables in the arguments, but not in the program's path.
    program, *arguments = map(quote, command)
    return " ".join([program, *(word.replace("$", "$$") for word in arguments)])
