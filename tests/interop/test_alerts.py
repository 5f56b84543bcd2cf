"""From a slow batch command under real ARC to a notification from a real Alertmanager."""

import json
import random
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from perflog.internal.records.line import format_record
from perflog.internal.records.record import Record
from tests.interop.rigs.alerting import RULES, alerting
from tests.interop.rigs.arex import PERFLOGDIR, Arex
from tests.interop.rigs.sandbox import HOST
from tests.interop.rigs.slurm import start_slurm
from tests.support.commands import ROOT, run, wait_for
from tests.support.playing import slowed_until_now

STEP = timedelta(minutes=5)


def promtool(*words, **options):
    result = subprocess.run(["promtool", *words], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


def test_promtool_accepts_the_rules_and_their_tests_pass():
    promtool("check", "rules", "--lint-fatal", RULES)
    promtool("test", "rules", Path(__file__).with_name("perflog-alerts.test.yml"))


def test_promtool_accepts_the_scrape_with_any_name_in_it(store):
    lines = slowed_until_now("everything", HOST).lines()
    store.put(store.authority.host(HOST), "f", lines.replace(b"SCAN-JOBS", b'a"}b'))
    page = store.request("GET", "/metrics/store", store.reader).text
    assert 'kind="slower",system="arex",metric="a\\"}b"} 1' in page
    promtool("check", "metrics", input=page)


def recorded(ce, calls):
    """Every record that the compute element has written, once it has run squeue `calls` times."""
    count = f"$(cat {PERFLOGDIR}/backends.perflog | grep -c command=squeue)"
    ce.sandbox.wait_until(f"test {count} -ge {calls}", "the scanner to run squeue")
    lines = ce.run("perflog", "show", "--format", "json").stdout.splitlines()
    return [Record.from_dict(json.loads(line)) for line in lines]


def replayed(records, steps, scatter=0):
    """A file that has `records` again at each of the times `steps`.

    Every step has them all. A random choice among a timing's few records would jump between
    them, and make the test depend on how alike they happened to be.
    """
    chance = random.Random(0)

    def value(record):
        return (
            record.value * chance.lognormvariate(0, scatter) if record.unit == "s" else record.value
        )

    return b"".join(
        format_record(record._replace(time=step, value=value(record)))
        for step in steps
        for record in records
    )


@pytest.mark.timeout(900)
def test_a_slow_batch_command_is_found_named_and_alerted(sandbox, store, authority, tmp_path):
    credential = authority.host(HOST)
    block = (
        f"{(ROOT / 'etc/arc.conf').read_text()}perflog_url = {store.url}\n"
        f"perflog_cert = {credential.cert}\nperflog_key = {credential.key}\n"
        f"perflog_cert_dir = {authority.ca_dir}\n"
    )
    start_slurm(sandbox)
    sandbox.disturb("squeue", "")
    ce = Arex(sandbox, "slurm", extra=block)
    ce.switch_on_writers()
    ce.start()
    ce.accept_jobs()
    ce.wait_for_state("INLRMS", *ce.submit(["sleep 1500"], ["sleep 1500"]))
    ce.run("systemdata")

    def check(status):
        options = ("--nagios", "--timeout", 100, *store.client_options(credential))
        return run("perfstore", "findings", *options, status=status).stdout

    # What the healthy host wrote becomes its last two days, which end a quarter of an hour ago.
    healthy, now = recorded(ce, calls=8), datetime.now(UTC)
    days = [now - n * STEP for n in range(3, 580)]
    store.put(credential, "days", replayed(healthy, days, scatter=0.2))
    with alerting(tmp_path, store, credential) as monitoring:
        wait_for(lambda: monitoring.query("perflog_host_judged") == [1], "a scrape")
        assert monitoring.query("perflog_finding") == []
        assert check(status=0).startswith("OK")

        sandbox.disturb("squeue", "sleep 3")
        sandbox.shell(f"truncate -s 0 {PERFLOGDIR}/*.perflog")
        slow = recorded(ce, calls=4)
        # A finding takes three 5-minute steps. Two are replayed, and the host publishes the third.
        store.put(credential, "minutes", replayed(slow, [now - 2 * STEP, now - STEP]))
        ce.run("perforator")

        def alerted():
            return [a for a in monitoring.alerts if a["labels"].get("diagnosis") == "batch-slow"]

        alert = wait_for(alerted, "Alertmanager's notification", seconds=120)[0]

    labels = {"alertname": "PerflogIncident", "host": HOST, "diagnosis": "batch-slow"}
    assert (alert["status"], labels.items() <= alert["labels"].items()) == ("firing", True)
    calls = [row for row in store.query("findings") if row["metric"] == "lrmscalltiming"]
    assert (calls[0]["kind"], calls[0]["params"]["command"].split()[0]) == ("slower", "squeue")
    assert 2.9 < calls[0]["after"]["p50"] < 30
    assert abs(datetime.fromisoformat(calls[0]["onset"]) - (now - 2 * STEP)) <= STEP
    assert "squeue" in check(status=2)
