"""`perfstore job`."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Iterator
from datetime import tzinfo

import click

from perflog.internal.cli.options import format_option, timezone_option
from perflog.internal.cli.output import print_lines, row_lines
from perflog.internal.cli.program import printable
from perflog.internal.errors import PerflogError
from perflog.internal.query.summary import Row
from perflog.internal.records.record import parse_time
from perflog.internal.records.units import readable
from perflog.internal.times import find_zone, moment
from perfstore.commands._options import Source, source_options
from perfstore.jobs import sentences
from perfstore.jobs.waterfall import Bar, bars

#: The columns that a line needs beside its name and its bar.
_OTHER_WIDTH = 34
_MIN_BAR, _MAX_BAR = 16, 60


@click.command("job")
@click.argument("id")
@source_options
@click.option("--host", metavar="NAME", help="The job's host, where several have such an id.")
@timezone_option
@format_option
def command(source: Source, id: str, host: str | None, timezone: str | None, format: str) -> None:
    """Show how a job ended or what it waits for, and where its time went, stage by stage.

    ID is ARC's id for the job, the job's URL, or the batch system's id. The exit status is 1 if no
    job has it.

    \b
    Example:
      perfstore job --local 4711
      perfstore job --url https://store.example.org:8443 https://ce1.example.org/arex/0a1b2c3d4e5f
    """
    zone = find_zone(timezone)
    with source.reader() as reader:
        jobs = reader.job(id, host=host)
    if not jobs:
        wanted = id[:200] + (f" on the host {host[:255]}" if host else "")
        raise PerflogError(f"no job that you may see has the id {wanted}. {sentences.NOT_FOUND}")
    if format != "table":
        print_lines(row_lines(jobs, format))
    else:
        print_lines(printable(line).rstrip() + "\n" for line in _lines(jobs, zone))


def _lines(jobs: list[Row], zone: tzinfo) -> Iterator[str]:
    if len(jobs) == 1:
        yield from _job(jobs[0], zone)
        return
    yield f"{len(jobs)} jobs have this id. Choose one with --host, or by ARC's id for it:"
    for job in jobs:
        yield f"  {_heading(job)}, {job['state']}, last at {moment(parse_time(job['end']), zone)}"
    # Two users' job files on one host can share an id, and no option tells those apart.
    for job in jobs if len({(job["host"], job["id"]) for job in jobs}) == 1 else ():
        yield from ("", *_job(job, zone))


def _heading(job: Row) -> str:
    if "node" not in job:
        raise PerflogError("the store is older than this command: upgrade the store, or use JSON")
    facts = {"queue": job["queue"], f"{job['lrms'] or 'batch'} id": job["batch_id"]}
    facts |= {"node": job["node"], "VO": job["vo"], "user id": job["uid"]}
    known = [f"{name} {text}" for name, text in facts.items() if text]
    return ", ".join([f"Job {job['id']} on {job['host']}", *known])


def _job(job: Row, zone: tzinfo) -> Iterator[str]:
    yield _heading(job)
    yield from sentences.summary(job, zone)
    if job["stages"]:
        lines = [(bar.name if bar.stage else f"  {bar.name}", bar) for bar in bars(job)]
        widest = max(len(name) for name, bar in lines if bar.seconds is not None)
        room = shutil.get_terminal_size((100, 24)).columns - widest - _OTHER_WIDTH
        width = min(max(room, _MIN_BAR), _MAX_BAR)
        yield from ("", f"From {moment(parse_time(job['start']), zone)}:")
        yield from (name.ljust(widest) + _bar(bar, width) for name, bar in lines)
    if counters := (job["progress"] or {}).get("counters"):
        yield from ("", "Last counters:")
        yield from (f"  {key} = {value:.15g}" for key, value in counters.items())
    if job["log"]:
        yield from ("", f"ARC's own log, on {job['host']}: {job['log']}")


def _bar(bar: Bar, width: int) -> str:
    if bar.seconds is None:
        return ""
    start = min(int(bar.offset * width), width - 1)
    length = min(max(1, round(bar.width * width)), width - start)
    marks = "█░·" if sys.stdout.encoding.lower() == "utf-8" else "#=-"
    mark = marks[0 if bar.is_longest else 1 if bar.stage else 2]
    line = f" |{' ' * start + mark * length:{width}}|"
    line += f" {readable(bar.seconds, 's'):>9}"
    if bar.stage and not bar.stage["ended"]:
        line += " so far"
    if bar.stage and bar.stage["usual"]:
        line += f"  usually {readable(bar.stage['usual']['p50'], 's')}"
    return line
