"""`perflog job`: job monitoring from a shell."""

from __future__ import annotations

import math
import re
import shutil
from collections.abc import Callable
from pathlib import Path

import click

from perflog import jobmon
from perflog.commands._arguments import NEGATIVE_NUMBERS
from perflog.internal.cli.program import printable, say, version_option
from perflog.internal.errors import PerflogError, UsageError
from perflog.internal.jobfiles import files, toml
from perflog.internal.jobfiles.toml import Value
from perflog.jobmon import _environment

_LITERALS: dict[str, tuple[str, Callable[[str], Value]]] = {
    "bool": (r"true|false", lambda text: text == "true"),
    # Not `007`: a leading zero says that the digits are a name.
    "int": (r"[-+]?(0|[1-9][0-9]{0,18})", int),
    "float": (r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?|inf|nan)", float),
    "string": (r"(?s).*", str),
}


def _job_options(function: Callable[..., None]) -> Callable[..., None]:
    jobid = click.option(
        "--jobid", metavar="ID", help="Default: $PERFLOG_JOBID, or the batch system's id."
    )
    directory = click.option(
        "--directory", metavar="DIR", help="Default: $PERFLOG_JOBMON_DIR, or /dev/shm/jobmon."
    )
    return jobid(directory(version_option(function)))


@click.group("job")
def command() -> None:
    """Say how a batch job is configured and how far it has got.

    Outside a job nothing is recorded.

    \b
    Example:
      perflog job config solver tolerance 1e-6
      perflog job progress timestep 120
    """


@command.command(context_settings=NEGATIVE_NUMBERS)
@click.argument("scope")
@click.argument("name")
@click.argument("value")
@click.option(
    "--type", "type_", type=click.Choice(list(_LITERALS)), help="Default: as VALUE is spelt."
)
@_job_options
def config(scope: str, name: str, value: str, type_: str | None, **where: str | None) -> None:
    """Record a setting.

    \b
    Example:
      perflog job config solver tolerance 1e-6
      perflog job config --type string solver version 2.10
    """
    if type_ == "float":
        setting: Value = float(_typed(value, "float", "int"))
    else:
        setting = _typed(value, *([type_] if type_ else _LITERALS))
    _apply(lambda job: job.config(scope, name, setting), where)


@command.command(context_settings=NEGATIVE_NUMBERS)
@click.argument("name")
@click.argument("n")
@_job_options
def progress(name: str, n: str, **where: str | None) -> None:
    """Set a counter.

    \b
    Example:
      perflog job progress timestep 120
    """
    digits = re.sub(r"^0+(?=[0-9])", "", n)  # As `seq -w` prints them.
    number = _typed(digits, "int", "float")
    assert not isinstance(number, str)
    _apply(lambda job: job.progress(name, number), where)


@command.command(context_settings=NEGATIVE_NUMBERS)
@click.argument("name")
@click.argument("n", type=int, default=1)
@_job_options
def add(name: str, n: int, **where: str | None) -> None:
    """Add N, or 1, to a counter.

    \b
    Example:
      perflog job add io.checkpoints
    """
    _apply(lambda job: job.add(name, n), where)


@command.command()
@_job_options
def env(**where: str | None) -> None:
    """Record the scheduler's, OpenMP's, MPI's and the module system's variables.

    \b
    Example:
      perflog job env
    """
    _apply(jobmon.Job.capture_env, where)


@command.command()
@_job_options
def show(jobid: str | None, directory: str | None) -> None:
    """Print what the job has recorded, as TOML.

    \b
    Example:
      perflog job show --jobid 4711
    """
    jobid = _environment.find_jobid(jobid)
    if jobid is None:
        raise UsageError("not inside a job: give --jobid")
    home = _environment.find_directory(directory)
    paths = {kind: home / f"{files.stem_of(jobid)}.{kind}" for kind in files.KINDS}
    present = {kind: path for kind, path in paths.items() if path.exists()}
    if not present:
        raise PerflogError(f"job {jobid} has no files in {home}; see --jobid and --directory")
    for kind, path in present.items():
        try:
            jobmon.read(path)
        except ValueError as error:
            raise PerflogError(f"{path} is broken: {error}") from error
        lines = path.read_text("utf-8-sig").rstrip("\n").split("\n")
        click.echo("\n".join([f"[{kind}]", *map(printable, lines), ""]))


@command.command("c-source")
@click.argument("directory", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@version_option
def c_source(directory: Path) -> None:
    """Write the C library's source into DIR.

    \b
    Example:
      perflog job c-source src
      cc -Isrc solver.c src/jobmon.c -pthread
    """
    directory.mkdir(parents=True, exist_ok=True)
    for source in sorted(Path(jobmon.__file__).with_name("c").iterdir()):
        say(f"wrote {shutil.copyfile(source, directory / source.name)}")


def _typed(text: str, *types: str) -> Value:
    """`text` as the first of `types` that it spells."""
    for pattern, convert in map(_LITERALS.__getitem__, types):
        if re.fullmatch(pattern, text) and not _overflows(text, value := convert(text)):
            return value
    raise UsageError(f"{text!r} is not of type {' or '.join(types)}")


def _overflows(text: str, value: Value) -> bool:
    """Whether the type has no room for what is spelt, as with a seed or the digest `1234e567`."""
    if isinstance(value, float):
        return math.isinf(value) and not text.endswith("inf")
    return isinstance(value, int) and int(value) not in toml.INT64


def _apply(update: Callable[[jobmon.Job], bool], where: dict[str, str | None]) -> None:
    job = jobmon.open(**where)
    accepted = update(job)
    if not job.close():
        raise PerflogError(job.error)
    if not accepted:
        raise UsageError(job.error)
    say(f"recorded for job {job.jobid}" if job.jobid else "not inside a job: nothing recorded")
