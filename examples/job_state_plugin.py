"""A plugin that keeps count of a job manager's jobs in each state.

It holds no state and has no set-up. Try it:

    PERFLOG_DIR=./perf python job_state_plugin.py && PERFLOG_DIR=./perf perflog show
"""

from __future__ import annotations

import perflog.stats

stats = perflog.stats.get("jobmanager")


def state_changed(old: str | None, new: str | None) -> None:
    """The job manager's hook. A new job has no `old` state, and a purged job no `new` one."""
    if new:
        stats.inc(f"job.state.{new}")
    if old:
        stats.dec(f"job.state.{old}")


if __name__ == "__main__":
    # Ten jobs, which get from one to four steps along: 3 wait, 3 run, 2 are done and 2 are gone.
    states = [None, "sched", "run", "done", None]
    for job in range(10):
        for step in range(1 + job % 4):
            state_changed(states[step], states[step + 1])
