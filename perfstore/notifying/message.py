"""The words of a message."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import Literal

from perflog.internal.cli.program import printable
from perflog.internal.words import plural
from perfstore.findings.paragraphs import details, headline
from perfstore.incidents.track import is_outage
from perfstore.notifying.news import News

_MAX_TITLE_CHARS = 200
#: Chat services take a few thousand characters. The link leads to the rest.
_MAX_LISTED, _MAX_NAMED = 10, 100
_HOW_ENDED = {
    "recovered": "It has recovered.",
    "eased": "It is now only a notice, and alerts no one unless it gets worse.",
    "removed": "arc.conf no longer has what it was about. No recovery was measured.",
    "accepted": "Someone has accepted it.",
    "withdrawn": "It is withdrawn: records that came late disprove it.",
    None: "The kept records no longer show it. No recovery was measured.",
}


@dataclass(frozen=True)
class Message:
    title: str
    #: Hosts chose some of the title and of these lines.
    lines: Sequence[str]
    #: Links and commands, which are all our own.
    footer: Sequence[str] = ()
    level: Literal["failure", "warning", "success", "info"] = "info"

    def written(self, quote: Callable[[str], str] = str) -> tuple[str, str]:
        """The title and the body. `quote` keeps a receiver from reading hosts' text as markup."""
        lines = [*(quote(printable(line)) for line in self.lines), "", *self.footer]
        return quote(printable(self.title)[:_MAX_TITLE_CHARS]), "\n".join(lines).strip() + "\n"


@dataclass(frozen=True)
class Sender:
    """Who speaks, and how a reader reaches it."""

    #: The store's address. A lone host has none.
    url: str | None = None
    #: What makes a `perfstore` command ask this store.
    options: Sequence[str] = ("--local",)
    zone: tzinfo = UTC

    def command(self, *words: str) -> str:
        return shlex.join(["perfstore", *words, *self.options])


def trial(host: str) -> Message:
    return Message(
        f"Test from arc-perflog on {host}", ["Messages on incidents will come this way."]
    )


def compose(news: Sequence[News], sender: Sender) -> Message:
    """One message, with the worst first. The same trouble on several hosts is one paragraph."""
    news = sorted(news, key=lambda each: (not each.severity, each.severity, each.entry.host))
    groups: dict[tuple[str, str, str | None], list[News]] = defaultdict(list)
    for each in news:
        groups[_standing(each), each.trouble, each.how].append(each)
    first, hosts = news[0], {each.entry.host for each in news}
    if len(news) == 1:
        title = f"{_standing(first)}: {_headline(first, sender.zone)}"
    else:
        where = first.entry.host if len(hosts) == 1 else plural(len(hosts), "host")
        troubles = ", ".join(dict.fromkeys(each.trouble for each in news))
        standing = (first.severity or ("eased" if first.what == "eased" else "ended")).upper()
        title = f"{standing}: {plural(len(news), 'incident')} on {where}: {troubles}"
    lines, room = [], _MAX_LISTED
    for group in groups.values():
        lines += [*_paragraph(group, max(1, room), sender.zone), ""]
        room -= len(group)
    if not first.severity:
        return Message(title, lines[:-1], _footer(news, sender), "success")
    is_critical = first.severity == "critical"
    return Message(
        title, lines[:-1], _footer(news, sender), "failure" if is_critical else "warning"
    )


def _standing(news: News) -> str:
    if news.severity:
        return ("NOW " if news.what == "worse" else "") + news.severity.upper()
    return "CAME AND WENT" if news.what == "passed" else news.what.upper()


def _headline(news: News, zone: tzinfo) -> str:
    return headline(news.incident, zone) if news.incident else news.entry.headline


def _paragraph(group: Sequence[News], listed: int, zone: tzinfo) -> Iterator[str]:
    first = group[0]
    yield f"{_standing(first)}: {first.trouble}"
    yield from (f"{_headline(each, zone)} (incident {each.id})" for each in group[:listed])
    if rest := [each.entry.host for each in group[listed:]]:
        names = list(dict.fromkeys(rest))
        names[_MAX_NAMED:] = ["..."] * (len(names) > _MAX_NAMED)
        yield f"And {len(rest)} more, on {', '.join(names)}"
    if first.severity and first.incident:
        which = f"For {first.id}: " if len(group) > 1 else ""
        yield from (which + line for line in details(first.incident, zone))
    else:
        yield _HOW_ENDED[first.how]
    if first.what == "passed":
        yield "No message could be delivered while it lasted."


def _footer(news: Sequence[News], sender: Sender) -> list[str]:
    is_one = len(news) == 1 and news[0].incident
    if sender.url:
        more = f"{sender.url}/incident?id={news[0].id}" if is_one else f"{sender.url}/"
    else:
        more = sender.command("findings")
    lines = [f"See more: {more}"]
    if lasting := [each.incident for each in news if each.severity and each.incident]:
        id = (len(lasting) == 1 and lasting[0].head.incident) or "INCIDENT"
        if not all(any(map(is_outage, each.findings)) for each in lasting):
            lines.append(f"If it is to stay so, accept it: {sender.command('accept', id)}")
        lines.append(f"Mute it: {sender.command('mute', id, '--for', '2h')}")
    return lines
