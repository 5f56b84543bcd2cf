"""The six files that a compute element writes, in ARC's shapes and mix.

Every tenth host runs 10,000 jobs and 30,000 transfers a day, and the others 1,500 and 3,000. Half
of all lines are the count of transfers that A-REX writes every second. The same arguments always
give the same bytes.
"""

from __future__ import annotations

import base64
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import cache

import numpy as np

DAY = 86_400

_PASSES = (
    *("UNDEFINED-ACCEPTED", "ACCEPTED-PREPARING", "PREPARING-PREPARING", "PREPARING-SUBMIT"),
    *("SUBMIT-SUBMIT", "SUBMIT-INLRMS", "INLRMS-INLRMS", "INLRMS-INLRMS", "INLRMS-FINISHING"),
    *("FINISHING-FINISHING", "FINISHING-FINISHED", "FINISHED-FINISHED"),
)
#: Each stage of a job, with the pass that ends it.
_STAGES = {"accepted": 1, "stagein": 3, "submit": 5, "batch": 8, "stageout": 10}
_SCANS = ("SCAN-JOBS", "SCAN-JOBS-NEW", "SCAN-MARKS", "SCAN-MARKS-NEW")
_SCANNER = ("ControldirTraversal", "squeue -a -h -o %i:%T -t all -j", "JobHandling, R= 6, D= 5")
_DIRECTORIES = ("role=control;path=/var/spool/arc/jobstatus", "role=session;path=/grid/session")
#: Metric, parameters, usual value and unit.
_SAMPLES = (
    *(("loadavg", f"period={period}", 2, "count") for period in ("1m", "5m", "15m")),
    *(("cpuusage", f"mode={mode}", 0.1, "ratio") for mode in ("user", "system", "iowait")),
    *(("pressure", f"resource={name}", 0.02, "ratio") for name in ("cpu", "io", "memory")),
    *(("arcjobs", f"state={state}", 300, "count") for state in ("PREPARING", "INLRMS", "FINISHED")),
    *(("batchjobs", f"lrms=slurm;state={state}", 900, "count") for state in ("RUNNING", "PENDING")),
    *((name, where, 4e11, "B") for name in ("diskfree", "diskused") for where in _DIRECTORIES),
    *(("inodesfree", where, 6e6, "count") for where in _DIRECTORIES),
    *(("fslatency", where, 4e-4, "s") for where in _DIRECTORIES),
    *((name, "-", 2e10, "B") for name in ("memtotal", "memavailable", "memfree", "swapused")),
    *(("netthroughput", f"interface=eth0;direction={way}", 5e7, "B/s") for way in ("in", "out")),
    *(("probetiming", f"probe={name};status=ok", 0.003, "s") for name in ("load", "disk", "cpu")),
    *(("probetiming", f"probe={name};status=ok", 0.05, "s") for name in ("batch", "controldir")),
    ("arccpuusage", "process=arched", 0.3, "ratio"),
    ("arcmemory", "process=arched", 9e8, "B"),
    ("arcdtrs", "state=TRANSFERRING", 20, "count"),
    ("arexheartbeat", "-", 30, "s"),
    ("controldirfiles", "-", 20_000, "count"),
)


def host_name(number: int) -> str:
    return f"ce{number:04d}.example.org"


class Period:
    """What a host logs in `seconds` from the Unix time `start`, at `rate` times the real rate."""

    def __init__(self, number: int, start: int, seconds: int, rate: float) -> None:
        self._host, self._start, self._seconds, self._rate = host_name(number), start, seconds, rate
        self._version = ("ARC 6.21.0", "ARC 7.0.0")[number % 3 == 1]
        self._chance = np.random.default_rng([number, start])
        self._dates = _dates(start, seconds)
        jobs, self._transfers = (10_000, 30_000) if number % 10 == 0 else (1500, 3000)
        count = self._count(jobs)
        self.job_ids = self._job_ids(count)
        # A job begins and ends within the period, and lasts for at most six hours.
        life = min(seconds, 6 * 3600)
        passes = np.sort(self._chance.integers(life, size=(count, len(_PASSES))))
        self._passes = passes + self._chance.integers(seconds - life + 1, size=(count, 1))

    def files(self) -> Iterator[tuple[str, bytes]]:
        """Each file's name and lines, in order of time."""
        for name, lines in (
            ("data", self._data()),
            ("arex", self._arex()),
            ("backends", self._backends()),
            ("submission", self._submission()),
            ("sysinfo", self._sysinfo()),
            ("infosys", self._infosys()),
        ):
            if lines:
                yield f"{name}.perflog", "".join(sorted(lines)).encode()

    def _data(self) -> list[str]:
        stamps = self._every(1)
        totals = (self._chance.integers(-1, 2, len(stamps)).cumsum() % 200).tolist()
        lines = [f"{at}Z\tDTR_total\t{total}\t0 ns\n" for at, total in zip(stamps, totals)]
        count = self._count(self._transfers)
        stamps = self._at(self._chance.integers(self._seconds, size=count))
        digits = self._chance.bytes(4 * count).hex()
        sizes = self._about(5e8, count, 1.2)
        took = sizes / self._about(0.06, count)
        waited = took + self._about(8e8, count)
        amounts = (column.astype(int).tolist() for column in (sizes, took, waited))
        for place, (at, size, delivery, scheduler) in enumerate(zip(stamps, *amounts)):
            dtr = f"{digits[8 * place : 8 * place + 4]}...{digits[8 * place + 4 : 8 * place + 8]}"
            server = f"dds{place % 2 + 1}.{self._host}"
            lines += (
                f"{at}Z\tDTRSize\t{dtr}\t{size}\t0 ns\n",
                f"{at}Z\tDeliveryTransferTime_{server}\t{dtr}\t{delivery}\t0 ns\n",
                f"{at}Z\tSchedulerTransferTime_{server}\t{dtr}\t{scheduler} ns\n",
            )
        return lines

    def _arex(self) -> list[str]:
        lines: list[str] = []
        for place, name in enumerate(_PASSES):
            columns = zip(self._at(self._passes[:, place]), self.job_ids, self._nanoseconds())
            lines += [f"{at}Z\t{name}\t{job}\t{took} ns\n" for at, job, took in columns]
        for name in _SCANS:
            stamps = self._every(120)
            took = self._about(3e6, len(stamps)).astype(int).tolist()
            lines += [f"{at}Z\t{name}\t*\t{each} ns\n" for at, each in zip(stamps, took)]
        return lines

    def _backends(self) -> list[str]:
        return [
            line
            for label in _SCANNER
            for line in self._script_lines(self._every(60), f"scan-slurm-job, {label}")
        ]

    def _submission(self) -> list[str]:
        stamps = self._at(self._passes[:, _PASSES.index("SUBMIT-INLRMS")])
        return [
            line
            for label in ("JobScriptCreation", "JobSubmission")
            for line in self._script_lines(stamps, f"submit-slurm-job, {label}")
        ]

    def _sysinfo(self) -> list[str]:
        """What `systemdata` writes: the host's samples, and the stages of the jobs that ended."""
        lines, stamps = [], self._every(300)
        for metric, params, usual, unit in _SAMPLES:
            values = self._about(usual, len(stamps), 0.2)
            values = values.astype(int) if usual > 10 else values.round(6)
            lines += self._own_lines(
                stamps, "sysinfo", metric, [params] * len(stamps), values, unit
            )
        began = self._passes[:, 0]
        jobs = [f"jobid={job};lrms=slurm;queue=grid" for job in self.job_ids]
        for stage, place in _STAGES.items():
            ended = self._passes[:, place]
            params = [f"{job};stage={stage}" for job in jobs]
            lines += self._own_lines(self._at(ended), "arex", "jobstage", params, ended - began)
            began = ended
        params = [f"{job};finishstate=completed" for job in jobs]
        whole = began - self._passes[:, 0]
        return lines + self._own_lines(self._at(began), "arex", "jobturnaround", params, whole)

    def _infosys(self) -> list[str]:
        lines, stamps = [], self._every(120)
        for phase, usual in (("all", 1.5), ("lrms", 0.3), ("jobs", 0.8)):
            params, values = [f"phase={phase}"] * len(stamps), self._about(usual, len(stamps))
            lines += self._own_lines(stamps, "infosys", "infosysphase", params, values.round(6))
        return lines

    def _script_lines(self, stamps: list[str], label: str) -> list[str]:
        took = self._about(0.15, len(stamps)).tolist()
        return [f"[{at[:10]} {at[11:]}] {label}: {each:.3f}\n" for at, each in zip(stamps, took)]

    def _own_lines(
        self,
        stamps: list[str],
        system: str,
        metric: str,
        params: Iterable[str],
        values: np.ndarray,
        unit: str = "s",
    ) -> list[str]:
        names = f"{self._host}, {self._version}, {system}, -, -, {metric}"
        micros = self._chance.integers(100_000, 1_000_000, len(stamps)).tolist()
        return [
            f"{at}.{micro}Z, {names}, {each}, {value} {unit}\n"
            for at, micro, each, value in zip(stamps, micros, params, values.tolist())
        ]

    def _job_ids(self, count: int) -> list[str]:
        """ARC 7's ids have 12 characters. ARC 6's have 54, of which the first and last 6 vary."""
        letters = base64.b64encode(self._chance.bytes(9 * count), b"xy").decode()
        middle = "ZCG1AoOSAtDmABFKDmABFKDmABFKDmhCFKDmABFKDm" * (self._version < "ARC 7")
        starts = range(0, 12 * count, 12)
        return [letters[at : at + 6] + middle + letters[at + 6 : at + 12] for at in starts]

    def _count(self, daily: int) -> int:
        return max(1, round(daily * self._rate * self._seconds / DAY))

    def _every(self, seconds: int) -> list[str]:
        step = round(seconds / self._rate)
        return self._at(np.arange(-self._start % step, self._seconds, step))

    def _at(self, offsets: np.ndarray) -> list[str]:
        days, seconds = np.divmod(offsets + self._start % DAY, DAY)
        return (self._dates[days] + _times_of_day()[seconds]).tolist()

    def _about(self, usual: float, count: int, spread: float = 0.5) -> np.ndarray:
        return usual * self._chance.lognormal(0, spread, count)

    def _nanoseconds(self) -> list[int]:
        return self._about(5e5, len(self.job_ids), 1).astype(int).tolist()


def _dates(start: int, seconds: int) -> np.ndarray:
    """The date of each day that the period touches."""
    days = range(start - start % DAY, start + seconds, DAY)
    return np.array([f"{datetime.fromtimestamp(day, UTC):%Y-%m-%d}T" for day in days], object)


@cache
def _times_of_day() -> np.ndarray:
    return np.array(
        [f"{at // 3600:02d}:{at // 60 % 60:02d}:{at % 60:02d}" for at in range(DAY)], object
    )
