"""What the tests of the probes share."""

from perflog.internal.config.load import load_config
from systemdata.sampler import Sampler
from tests.support.commands import write_arcconf


def configure(tmp_path, arc="", **options):
    options.setdefault("perflogdir", tmp_path / "perfdata")
    return load_config(write_arcconf(tmp_path / "arc.conf", arc, **options))


def measure(config, probe):
    (outcome,) = Sampler(config, [probe]).sample()
    return outcome


def values(outcome, metric, *by):
    """One metric's values, under their parameters `by`."""
    assert outcome.status == "ok", outcome.reason
    found = {}
    for value in outcome.values:
        if value.metric == metric:
            key = tuple(value.params[name] for name in by)
            found[key[0] if len(by) == 1 else key] = value.value
    return found


def script(path, body, interpreter="/bin/sh"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{interpreter}\n{body}\n")
    path.chmod(0o755)
    return path


def make_controldir(root, jobs=(), layout=6):
    """A control directory with three files for each of `jobs`, pairs of a directory and a state."""
    for name in ("accepting", "processing", "finished", "restarting"):
        (root / name).mkdir(parents=True)
    for number, (directory, state) in enumerate(jobs):
        job = f"{number:012d}"
        prefix = root / f"job.{job}."
        if layout == 7:
            home = root.joinpath("jobs", job[:3], job[3:6], job[6:9], job[9:])
            home.mkdir(parents=True)
            prefix = f"{home}/"
        (root / directory / f"{'job.' if layout < 7 else ''}{job}.status").write_text(state)
        for suffix in ("local", "description"):
            open(f"{prefix}{suffix}", "w").close()
    return root
