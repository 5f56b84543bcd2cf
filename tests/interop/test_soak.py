"""Writers, logrotate and publishers run together, while publishers and the store are killed.

`SOAK_KILLS` sets the length and `SOAK_SEED` the order and timing of the kills.
"""

import fcntl
import grp
import itertools
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress

import pytest

import perforator.delivery  # noqa: F401  Loaded once here, so that no kill is spent on an import.
from perflog.internal.errors import TryLaterError
from perforator.health import Health
from perforator.spool import Spool
from tests.interop.rigs.logrotate import ARC_RULE, Logrotate
from tests.support.commands import wait_for
from tests.support.site import HOUR, Site, age

KILLS = int(os.environ.get("SOAK_KILLS", 40))
SEED = int(os.environ.get("SOAK_SEED", 1))

# Each system's rule, and whether its writers stand back for logrotate. Compression and
# copytruncate themselves lose a line that is being written, which no publisher can mend.
SYSTEMS = {
    "arex": (ARC_RULE, True),
    "backends": (ARC_RULE, True),
    "infosys": ((*ARC_RULE, "copytruncate"), True),
    "data": (("missingok", "nocreate"), False),
}

WRITER = """
import fcntl, select, sys, perflog
system, name, gate = sys.argv[1:]
log = perflog.get_logger(system, buffered=name.endswith("1"))
count = 0
while not select.select([sys.stdin], [], [], 0.1)[0]:
    with open(gate) as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        for count in range(count + 1, count + 6):
            log.value("numbered", count, writer=name)
        log.flush()
print(count)
"""

fork = multiprocessing.get_context("fork")


def publish_for_ever(site, chance, faults):
    while True:
        with suppress(TryLaterError):
            outcome = site.publish(rotate=chance.choice([None, None, {"arex.perflog"}]))
            if outcome.exit_status not in (0, 75):
                with faults.open("a") as file:
                    print(outcome, file=file)
            if outcome.error:
                time.sleep(1)
        time.sleep(chance.uniform(0, 0.1))


def rotate_and_age(site, gate, chance, done):
    rules = [
        (Logrotate(site.directory, *rule, "rotate 200", pattern=f"{system}.perflog"), is_gated)
        for system, (rule, is_gated) in SYSTEMS.items()
    ]
    for round_number in itertools.count():
        if done.wait(chance.uniform(0, 0.3)):
            return
        logrotate, is_gated = chance.choice(rules)
        with gate.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX if is_gated else fcntl.LOCK_SH)
            logrotate.run(check=False)
        # So that compression and bundling are under fire too.
        for path in site.spool.glob("*Z-*.perflog") if round_number % 10 == 0 else ():
            with suppress(FileNotFoundError):
                if 2 < time.time() - path.stat().st_mtime < HOUR:
                    age(path, 2 * HOUR)


def let_publishers_catch_up(site):
    now, spool = time.time(), Spool(site.directory)
    wait_for(lambda: Health.load(spool).last_success > now, "a whole run", seconds=200)


@pytest.mark.timeout(300 + 10 * KILLS)
def test_no_record_is_lost_or_doubled(tmp_path, store):
    site, chance = Site(tmp_path / "ce", store), random.Random(SEED)
    site.configure(perflog_group=grp.getgrgid(os.getegid()).gr_name)
    gate, faults, done = tmp_path / "gate", tmp_path / "faults", fork.Event()
    gate.touch()
    faults.touch()

    def start(target, *args):
        process = fork.Process(target=target, args=args, daemon=True)
        process.start()
        return process

    def start_publisher():
        return start(publish_for_ever, site, random.Random(chance.random()), faults)

    writers = {
        f"{system}{index}": subprocess.Popen(
            [
                sys.executable,
                "-c",
                WRITER,
                system,
                f"{system}{index}",
                gate if is_gated else faults,
            ],
            env={**os.environ, "ARC_CONFIG": str(site.arcconf)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        for system, (_, is_gated) in SYSTEMS.items()
        for index in range(2)
    }
    rotator = start(rotate_and_age, site, gate, random.Random(chance.random()), done)
    publishers = [start_publisher(), start_publisher()]
    killed = Counter()
    try:
        for kill in range(1, KILLS + 1):
            if kill % 30 == 0:
                # On a slow machine the backlog would else grow until no kill met a later step.
                let_publishers_catch_up(site)
            time.sleep(chance.expovariate(1 / 0.25))
            if chance.random() < 0.05:
                assert store.kill() == -signal.SIGKILL
                store.start()
                killed["store"] += 1
            else:
                victim = publishers.pop(chance.randrange(2))
                victim.kill()
                victim.join()
                assert victim.exitcode == -signal.SIGKILL
                publishers.append(start_publisher())
                killed["publisher"] += 1
    finally:
        done.set()
        for publisher in publishers:
            publisher.kill()
            publisher.join()
        rotator.join()
        counts = {name: int(writer.communicate(b"stop")[0]) for name, writer in writers.items()}
    assert rotator.exitcode == 0
    compressed = len(list(site.spool.glob("*Z-*.zst")))

    site.perforator()
    written = Counter((name, n + 1) for name, count in counts.items() for n in range(count))
    stored = Counter((row["params"]["writer"], row["value"]) for row in store.query("records"))
    print(f"seed {SEED}, kills {dict(killed)}, {len(written)} records, {compressed} compressed")
    assert all(counts.values())
    assert not written - stored, "lost"
    assert not stored - written, "doubled"
    assert (site.at_store()["rejected"], faults.read_text()) == (0, "")
    assert site.status()["backlog"]["files"] == 0
