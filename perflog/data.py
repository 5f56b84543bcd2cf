"""Records of data staging, written to `data.perflog`.

`dtr` is the id of a data transfer request. `deliveryhost` is `None` for a local transfer.
"""

from __future__ import annotations

from typing import Literal

from perflog.internal.writing.logger import get_logger
from perflog.internal.writing.timer import Timer

__all__ = [
    "bytes_transferred",
    "delivery_load",
    "dtr_count",
    "dtr_size",
    "dtr_throughput",
    "files_transferred",
    "scheduling",
    "transfer",
    "transfer_failed",
]

_log = get_logger("data")


def transfer(dtr: str, deliveryhost: str | None = None) -> Timer:
    """Time the delivery process of one transfer."""
    return _log.timer("transfertime", dtr=dtr, deliveryhost=deliveryhost)


def scheduling(dtr: str, deliveryhost: str | None = None) -> Timer:
    """Time from scheduling a transfer until picking it up finished."""
    return _log.timer("schedulertime", dtr=dtr, deliveryhost=deliveryhost)


def transfer_failed(dtr: str, deliveryhost: str | None = None) -> None:
    """Record a transfer that did not complete."""
    _log.value("transferfailed", 1, dtr=dtr, deliveryhost=deliveryhost)


def dtr_size(dtr: str, size: int, deliveryhost: str | None = None) -> None:
    """Record the size of one transfer, in bytes."""
    _log.value("dtrsize", size, "B", dtr=dtr, deliveryhost=deliveryhost)


def dtr_throughput(dtr: str, rate: float, deliveryhost: str | None = None) -> None:
    """Record the speed of one transfer, in bytes a second."""
    _log.value("dtrthroughput", rate, "B/s", dtr=dtr, deliveryhost=deliveryhost)


def dtr_count(count: int) -> None:
    """Record how many transfer requests are in the system."""
    _log.value("numberofdtr", count)


def delivery_load(
    load: float, deliveryhost: str | None = None, period: Literal["1m", "5m", "15m"] = "1m"
) -> None:
    """Record the load average of a delivery server."""
    _log.value("deliveryload", load, deliveryhost=deliveryhost, period=period)


def files_transferred(count: int, deliveryhost: str | None = None) -> None:
    """Record the files that a server delivered since the last such record.

    The store derives this from `transfer` and `dtr_size`, so log one or the other.
    """
    _log.value("filestransferred", count, deliveryhost=deliveryhost)


def bytes_transferred(size: int, deliveryhost: str | None = None) -> None:
    """As `files_transferred`, for their bytes."""
    _log.value("bytestransferred", size, "B", deliveryhost=deliveryhost)
