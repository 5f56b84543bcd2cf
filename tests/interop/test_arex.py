"""Real A-REX and Slurm, started by ARC's own scripts, with our commands beside them."""

import json
import re
import sys
from collections import Counter
from datetime import datetime, timezone

import pytest

from perflog.internal.records.record import parse_time
from tests.interop.rigs.arex import CONTROLDIR, FILES_URL, PERFLOGDIR, START_SCRIPT, Arex
from tests.interop.rigs.sandbox import HOST
from tests.interop.rigs.slurm import start_slurm
from tests.support.commands import ROOT, wait_for

pytestmark = pytest.mark.timeout(900)

EXAMPLE = (ROOT / "etc/arc.conf").read_text()
WRITERS = {"A-REX", "data staging", "batch system scanner", "job submission", "information system"}


def silent_writers(ce):
    code = (
        "import json; from perflog.internal.config.load import load_config;"
        "from systemdata.arc_writers import arc_writers;"
        "print(json.dumps({n: s.cause for n, s in arc_writers(load_config()).items() if s}))"
    )
    return json.loads(ce.sandbox.run(sys.executable, "-c", code).stdout)


def test_a_compute_element_is_sampled_and_published(sandbox, store, authority):
    credential = authority.host(HOST)
    block = (
        f"{EXAMPLE}perflog_url = {store.url}\n"
        f"perflog_cert = {credential.cert}\nperflog_key = {credential.key}\n"
        f"perflog_cert_dir = {authority.ca_dir}\n"
    )
    began = datetime.now(timezone.utc).replace(microsecond=0)
    start_slurm(sandbox)
    ce = Arex(sandbox, "slurm", extra=block)
    ce.switch_on_writers()
    ce.run("systemdata")
    ce.start()
    ce.accept_jobs()
    assert silent_writers(ce) == {}
    ce.run("perforator", "check")

    ce.submit(
        ["true"],
        ["exit 3"],
        ["true", f"{FILES_URL}/1.dat", f"{FILES_URL}/2.dat"],
        ["true", f"{FILES_URL}/absent"],
    )

    def publish_until(state, count):
        def reached():
            ce.run("perforator")
            return ce.jobs()[state] == count

        wait_for(reached, f"{count} jobs in {state}", seconds=300)

    publish_until("FINISHED", 4)
    ce.submit(*[["sleep 1500"]] * 5)
    publish_until("INLRMS", 5)
    sandbox.shell("sbatch --hold --array=1-5 -o /dev/null --wrap true")
    sandbox.wait_until("test $(squeue -h -t running | wc -l) = 4", "a full node")

    def references():
        batch = Counter(sandbox.shell("squeue -h -r -o %T").split())
        return ce.jobs(), batch, int(sandbox.shell(f"find {CONTROLDIR} ! -type d | wc -l"))

    def sampled(metric, since):
        rows = store.query("records", where=f"metric = {metric}", since=since.isoformat())
        return {row["params"].get("state"): row["value"] for row in rows}

    # A-REX makes temporary files each second, and either count may happen to see one.
    for _ in range(5):
        since = datetime.now(timezone.utc)
        ce.run("systemdata")
        expected = references()
        ce.run("perforator")
        files = sampled("controldirfiles", since)[None]
        found = sampled("arcjobs", since), sampled("batchjobs", since), files
        if found == expected:
            break
    assert found == expected
    assert (found[0]["INLRMS"], found[0]["FINISHED"]) == (5, 4)
    assert found[1] == {"RUNNING": 4, "PENDING": 6}
    assert sampled("arcdtrs", since) == {"TRANSFER": 0, "TRANSFERRING": 0}

    ce.stop()
    ce.run("perforator")
    (host,) = store.query("hosts")
    assert (host["host"], host["rejected"]) == (HOST, 0)
    records = store.query("records")
    local = ce.run("perflog", "show", "--format", "json").stdout.splitlines()
    assert len(records) == len(local)

    metrics = Counter(record["metric"] for record in records)
    assert (metrics["UNDEFINED-ACCEPTED"], metrics["jobsubmissiontiming"]) == (9, 8)
    assert sum(r["value"] for r in records if r["metric"] == "dtrsize") == 3 * 10**6
    assert {"SCAN-JOBS", "numberofdtr", "transfertime", "lrmscalltiming"} <= metrics.keys()
    assert {"jobhandlingtiming", "arccpuusage"} <= metrics.keys()
    statuses = {r["params"]["status"] for r in records if r["metric"] == "probetiming"}
    assert statuses == {"ok", "nodata"}
    # The batch scripts write Oslo's time, unmarked.
    times = [parse_time(record["time"]) for record in records]
    assert began <= min(times) <= max(times) <= datetime.now(timezone.utc)


def test_the_example_block_passes_the_validator_and_the_hook_follows_the_switch(sandbox):
    every_option = re.sub(r"(?m)^#(?=\w+ = )", "", EXAMPLE).replace("gridusers", "nogroup")
    ce = Arex(sandbox, "slurm", extra=every_option)
    conf = sandbox.path("/etc/arc.conf")
    ce.start()
    assert silent_writers(ce).keys() == WRITERS
    ce.stop()

    ce.switch_on_writers(before="PERFLOG_BATCH_SCRIPTS=no\n")
    conf.write_text(conf.read_text().replace("reporting = yes", "reporting = no"))
    ce.start()
    assert "switched off" in silent_writers(ce)["A-REX"]
    ce.stop()
    assert not sandbox.path(PERFLOGDIR).exists()

    later_blocks = "[custom: perflog] \n enable_perflog_reporting=Yes\r\n[custom:perflog]\n"
    conf.write_text(f"{conf.read_text()}{later_blocks}perflogdir = /var/log/perf\n")
    ce.start()
    assert silent_writers(ce).keys() == {"batch system scanner", "job submission"}
    sandbox.wait_until("cd /var/log/perf && test -s arex.perflog -a -s data.perflog", "records")
    assert sandbox.shell("stat -c '%U %a' /var/log/perf") == "root 750\n"


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("[common/perflog]\nperflogdir = /var/log/perf", "Unknown block"),
        ("[arex/ganglia]\nenable_perflog_reporting = yes", "unknown parameter"),
    ],
)
def test_the_validator_still_stops_arex_under_the_hook(sandbox, mistake, message):
    ce = Arex(sandbox, extra=f"{EXAMPLE}\n{mistake}")
    ce.switch_on_writers()
    assert message in sandbox.run(START_SCRIPT, status=1).stderr
    assert not sandbox.path("/run/arched-arex.pid").exists()


def test_an_arex_that_is_not_root_gets_a_directory_that_it_can_write_to(sandbox):
    ce = Arex(sandbox, arex="user = nobody:nogroup", extra=EXAMPLE)
    sandbox.shell("chown -R nobody:nogroup /var/spool/arc /var/log/arc")
    ce.switch_on_writers()
    ce.start()
    sandbox.wait_until(f"test -s {PERFLOGDIR}/arex.perflog", "A-REX's records")
    ce.run("systemdata")
    assert "A-REX" not in silent_writers(ce)
    assert sandbox.shell(f"stat -c '%U %a' {PERFLOGDIR}") == "nobody 750\n"


def test_arex_starts_even_where_the_hook_cannot_make_the_directory(sandbox):
    ce = Arex(sandbox, extra=f"{EXAMPLE}perflogdir = /etc/arc.conf/perfdata\n")
    ce.switch_on_writers()
    ce.start()
    assert "A-REX" in silent_writers(ce)
