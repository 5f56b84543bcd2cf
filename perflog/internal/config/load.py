"""The configuration, parsed once and passed down. Standard library only."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from perflog.internal.config.arcconf import ArcConf
from perflog.internal.config.fields import DEFAULT_DIRECTORY, read_fields
from perflog.internal.errors import UsageError


@dataclass(frozen=True)
class Config:
    """Every setting, parsed. The defaults are those of a host with no arc.conf."""

    #: The file that was read, if any.
    path: Path | None = None
    enabled: bool = False
    #: Whether `$PERFLOG_DIR` gave `enabled` and `directory`.
    local: bool = False
    directory: Path = DEFAULT_DIRECTORY
    url: str | None = None
    #: Who is told of this host's incidents: mail addresses, and a file of Apprise URLs.
    mail: tuple[str, ...] = ()
    notify: Path | None = None
    cert: Path = Path("/etc/grid-security/hostcert.pem")
    key: Path = Path("/etc/grid-security/hostkey.pem")
    cert_dir: Path = Path("/etc/grid-security/certificates")
    group: str | None = None
    proxy: str | None = field(default=None, repr=False)  # It may hold a password.
    keep_days: float = 14
    max_size: int = 2 * 2**30
    #: An IANA name; `None` is the host's zone.
    timezone: str | None = None
    #: Which of `node`, `storage` and `vo` a job's records may name.
    job_details: frozenset[str] = frozenset({"node", "storage"})
    jobmon_mode: str = "off"
    jobmon_dirs: tuple[Path, ...] = (Path("/dev/shm/jobmon"),)

    hostname: str = field(default_factory=lambda: os.uname().nodename)
    #: `None` on a host that runs no A-REX.
    controldir: Path | None = None
    sessiondirs: tuple[Path, ...] = ()
    cachedirs: tuple[Path, ...] = ()
    #: In lower case, without the default queue.
    lrms: str | None = None
    transfer_state_file: Path | None = None
    arc: ArcConf = field(default_factory=ArcConf, compare=False, repr=False)
    #: Why a file or a value could not be used. Each such setting keeps its default.
    problems: tuple[str, ...] = ()

    def lrms_option(self, name: str) -> str | None:
        """One of ARC's batch system options, such as `slurm_bin_path`."""
        return self.arc.value(name, "lrms", "common")


def load_config(
    path: Path | None = None, *, local: bool = True, environ: Mapping[str, str] = os.environ
) -> Config:
    """As `read_config`, for the commands: a problem is an error."""
    config = read_config(path, local=local, environ=environ)
    if config.problems:
        raise UsageError("; ".join(config.problems))
    return config


def read_config(
    path: Path | None = None, *, local: bool = True, environ: Mapping[str, str] = os.environ
) -> Config:
    """Find and read arc.conf, listing what is wrong with it instead of raising.

    With `local`, `$PERFLOG_DIR` switches logging on into that directory.
    """
    return Config(**read_fields(path, local=local, environ=environ))
