"""Every writer of perflog lines against lines.json.

To add a writer, add a function to `WRITERS`. It gets steps, each a record or a shell command, and
returns the command line of a program that takes those steps in order.
"""

import json
import re
import shlex
import subprocess
from functools import partial
from pathlib import Path

import pytest

from perflog.internal.config.load import load_config
from perflog.internal.files.directory import write_version
from perflog.internal.hooks.shell import shell_functions
from tests.perflog.written import python
from tests.support.commands import ROOT, write_arcconf

CASES = json.loads(Path(__file__).with_name("lines.json").read_text())
ORIGIN = CASES["origin"]
TIME = re.compile(rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z")

PYTHON_STEPS = """
    import json
    from perflog.internal.config.load import load_config
    from perflog.internal.errors import PerflogError
    from perflog.internal.files.append import new_record, write_records
    how, system, subsystem, steps = sys.argv[1:]
    log = perflog.get_logger(system, subsystem=subsystem, buffered=how == "buffered")
    for step in json.loads(steps):
        if isinstance(step, str):
            os.system(step)
            continue
        record = (step["metric"], float(step["value"]), step["unit"])
        if how == "commands":
            config = load_config()
            made = new_record(config, system, *record, dict(step["params"]), subsystem=subsystem)
            try: write_records(config, [made])
            except PerflogError: pass
        else:
            log.value(*record, params=dict(step["params"]))
            log.flush()
"""


def in_python(how, steps):
    return python(PYTHON_STEPS, how, ORIGIN["system"], ORIGIN["subsystem"], json.dumps(steps))


def in_shell(shell, steps):
    script = [shell_functions(load_config(), ORIGIN["subsystem"]), "trap '' XFSZ"]
    for step in steps:
        if isinstance(step, str):
            script.append(shlex.join(["sh", "-c", step]))
        else:
            words = [step["metric"], step["value"] + step["unit"], *map("=".join, step["params"])]
            script.append(shlex.join(["perflog_log", ORIGIN["system"], *words]))
    return [shell, "-euc", "\n".join([*script, ":"])]


PERL_STEPS = """
    use JSON::PP;
    my ($directory, $origin, $steps) = @ARGV;
    my $log = Perflog::Logger->new(directory => $directory, %{ decode_json $origin });
    for my $step (@{ decode_json $steps }) {
        ref $step or system('sh', '-c', $step), next;
        $log->value(@$step{qw(metric value unit)}, map {@$_} @{ $step->{params} });
    }
"""


def in_perl(steps):
    perl = ["perl", "-w", f"-I{ROOT / 'etc/perl'}", "-MPerflog::Logger", "-e", PERL_STEPS]
    return [*perl, load_config().directory, json.dumps(ORIGIN), json.dumps(steps)]


WRITERS = {
    "logger": partial(in_python, "direct"),
    "buffered logger": partial(in_python, "buffered"),
    "commands": partial(in_python, "commands"),
    "bash": partial(in_shell, "bash"),
    "sh": partial(in_shell, "sh"),
    "perl": in_perl,
}


@pytest.fixture(params=WRITERS)
def writer(request):
    return request.param


@pytest.fixture
def file(tmp_path, monkeypatch):
    host = f"[common]\nhostname = {ORIGIN['host']}"
    conf = write_arcconf(tmp_path / "arc.conf", host, perflogdir=tmp_path / "perf")
    monkeypatch.setenv("ARC_CONFIG", str(conf))
    write_version(tmp_path / "perf", ORIGIN["version"])
    return tmp_path / "perf" / f"{ORIGIN['system']}.perflog"


def take(writer, steps):
    result = subprocess.run(WRITERS[writer](steps), capture_output=True, cwd=ROOT)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")


def lines(file):
    found = TIME.sub(b"TIME", file.read_bytes()).splitlines(keepends=True)
    return [line.decode() for line in found if b", recordslost, " not in line]


def test_records(writer, file):
    cases = CASES["records"]
    if writer in ("bash", "sh"):  # KEY=VALUE cannot give a key with an equals sign.
        cases = [case for case in cases if not any("=" in key for key, _ in case["params"])]
    cases = cases * 2  # A writer may take a fast path the second time.
    take(writer, cases)
    assert lines(file) == [case["line"] for case in cases]


def test_torn_lines(writer, file):
    steps = []
    for case in CASES["torn"]:
        for room, value in ((case["room"], "1000"), ("unlimited", "2000")):
            steps.append(f"prlimit --pid $PPID --fsize={room}:")
            steps.append({"metric": "m", "params": [], "value": value, "unit": "B/s"})
        steps.append(shlex.join(["mv", str(file), str(file.with_name(case["name"]))]))
    take(writer, steps)
    for case in CASES["torn"]:
        assert "".join(lines(file.with_name(case["name"]))) == case["file"], case["name"]
