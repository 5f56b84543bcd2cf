"""Causes the faults one after another on a site whose jobs keep coming, and saves its records."""

import itertools
import json
import random
import shutil
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

from perfstore.demo.authority import Authority
from tests.arc7.incidents.faults import BATCH_COMMANDS, SESSIONDIR
from tests.arc7.root import PYTHON, debian_root
from tests.arc7.site import PAYLOAD, STORAGE, Site
from tests.interop.rigs.arex import CONTROLDIR, PERFLOGDIR, START_SCRIPT
from tests.interop.rigs.sandbox import Sandbox

SAMPLE_SECONDS = 2.5
_SECONDS_BETWEEN_JOBS = 2.0
#: Like a pilot factory, the user sends no more jobs while so many have not ended.
_MAX_UNFINISHED_JOBS = 16
#: A job is removed this long after its end.
_KEPT_SECONDS = 30
#: The first samples see the site fill with jobs, and are not used.
#: The next become the host's history.
_WARM_UP_SAMPLES, _FIRST_QUIET_SAMPLES = 24, 48


def run(faults, saved):
    """Leaves the records in `saved`, with the time of each sample and the samples of each fault."""
    shutil.rmtree(saved, ignore_errors=True)
    with hurried_site() as site, flowing_jobs(site):
        sandbox, planted = site.sandbox, []
        sandbox.start("sampler", PYTHON, "-m", "tests.arc7.incidents.sampler", SAMPLE_SECONDS)
        samples = _after(sandbox, _WARM_UP_SAMPLES + _FIRST_QUIET_SAMPLES)
        for fault in faults:
            print(f"{time.strftime('%X')} {fault.what}", flush=True)
            fault.switch(site, True)
            begun, samples = samples[-1], _after(sandbox, fault.samples)
            fault.switch(site, False)
            planted.append((begun, time.time()))
            samples = _after(sandbox, fault.quiet)
            shutil.copytree(sandbox.path(PERFLOGDIR), saved / "perfdata", dirs_exist_ok=True)
            timeline = {"samples": samples[_WARM_UP_SAMPLES:], "planted": planted}
            (saved / "timeline.json").write_text(json.dumps(timeline))


@contextmanager
def hurried_site():
    """A site whose A-REX does its rounds about as often, for each sample, as a real one does."""
    with Sandbox(debian_root(), PYTHON) as sandbox, tempfile.TemporaryDirectory() as home:
        sandbox.shell(f"mkdir -p {SESSIONDIR}; mount -t tmpfs -o size=256m none {SESSIONDIR}")
        # arc.conf has no option for the pause between the provider's runs. It is in tenths.
        pause = "<InfoproviderWakeupPeriod>45</InfoproviderWakeupPeriod>"
        sandbox.run("sed", "-i", f"s|</[a-z:]*gmconfig>|&{pause}|", START_SCRIPT)
        nowhere = SimpleNamespace(url="https://127.0.0.1:1")  # Nothing is published.
        # Slurm lists ended jobs for five minutes, so squeue would slow for as long after the start.
        site = Site(sandbox, nowhere, Authority(Path(home, "ca")), cpus=3, slurm="MinJobAge=30")
        site.ce.stop()
        sandbox.run("sed", "-i", "s/^wakeupperiod = .*/wakeupperiod = 2/", "/etc/arc.conf")
        # Without this, Slurm would fill the first node and leave the others idle.
        sandbox.run("scontrol", "update", "PartitionName=main", "LLN=yes")
        for command in BATCH_COMMANDS:  # What the stand-ins cost belongs to the usual level.
            sandbox.disturb(command, "")
        site.ce.start()
        yield site


@contextmanager
def flowing_jobs(site):
    done = threading.Event()
    user = threading.Thread(target=_submit_until, args=(site, done))
    user.start()
    try:
        yield
    finally:
        done.set()
        user.join()


def _submit_until(site, done):
    """The pauses vary, since regular ones beat against A-REX's loops and look like slow spells."""
    chance, sources, jobs, due = random.Random(0), itertools.cycle(STORAGE), set(), time.time()
    while not done.wait(due - time.time()):
        ended = {job for job in jobs if _status(site, job).exists()}
        if len(jobs - ended) < _MAX_UNFINISHED_JOBS:
            with suppress(AssertionError):  # A broken site may refuse it.
                jobs.add(site.submit(f"{PAYLOAD} && sleep 3", source=next(sources)))
        for job in ended:
            if time.time() - _status(site, job).stat().st_mtime > _KEPT_SECONDS:
                _remove(site, job)
                jobs.remove(job)
        due = max(due + _SECONDS_BETWEEN_JOBS * chance.uniform(0.5, 1.5), time.time())


def _remove(site, job):
    """Take a finished job's files away. Left there, they would slow ARC more and more."""
    parent = f"{CONTROLDIR}/jobs/{job[:3]}/{job[3:6]}/{job[6:9]}"
    _status(site, job).unlink()
    script = f"rm -rf {parent}/{job[9:]} {SESSIONDIR}/{job}*; rmdir {parent} {parent[:-4]}"
    site.sandbox.run("sh", "-c", script, status=None)


def _status(site, job):
    return site.sandbox.path(f"{CONTROLDIR}/finished/{job}.status")


def _after(sandbox, count):
    """Wait until so many more samples have begun. Gives the times of all so far."""
    log = sandbox.path("/var/log/sampler.out")
    wanted, deadline = len(log.read_text().split()) + count, time.time() + 60 * count
    while len(times := list(map(float, log.read_text().split()))) < wanted:
        assert time.time() < deadline, f"the sampler has stopped\n{sandbox.logs()}"
        time.sleep(0.2)
    return times
