"""The settings of `perfstore serve`. Its `--help` imports this, also without the store extra."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Limits:
    """docs/reference/limits.md explains each of these. Times are seconds, and sizes are bytes."""

    rate: int = 6000  # A minute, for each host.
    daily_quota: int = 50 * 2**30
    reserve: int | None = None  # Free space that no upload may take. The default suits the disk.
    daily_cpu: float = 3600
    free_cpu: float = 1  # Of each upload, not counted against `daily_cpu`.
    requests_per_route: int = 16
    light_time: float = 2
    queued_queries: int = 32
    uploads: int = 256
    connections: int = 4096
    connections_per_subject: int = 32
    handshakes: int = 1024
    handshake_size: int = 64 * 2**10
    request_line: int = 16 * 2**10
    header_size: int = 4 * 2**10
    headers: int = 40
    other_body: int = 2**20
    handshake_time: float = 60
    burst_time: float = 10
    idle_time: float = 75
    body_silence: float = 60
    body_time: float = 1800
    stalled_time: float = 600
    shutdown_time: float = 5


@dataclass(frozen=True)
class ServeSettings:
    data: Path
    host: str
    #: 0 picks a free one, here and in `local_ui`.
    port: int
    cert: Path
    key: Path
    ca_dir: Path
    readers: Path
    bans: Path | None = None
    robots: Path | None = None
    require_crl: bool = False
    opensearch: str | None = None
    keep_days: float | None = None
    keep_rollup_days: float | None = None
    #: In bytes. The default depends on the machine.
    memory: int | None = None
    live_metrics: Path | None = None
    #: A file of Apprise URLs, and the store's address in the messages that go to them.
    notify: Path | None = None
    public_url: str | None = None
    local_ui: int | None = None
    #: Shown above every page of the dashboard.
    notice: str | None = None
    limits: Limits = Limits()


@dataclass(frozen=True)
class LocalSettings:
    """What the routes need under `perfstore local`, which has no certificates."""

    notice: str
    live_metrics: None = None
    limits: Limits = Limits()
