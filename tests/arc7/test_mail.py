"""A site with no store is told by mail of a broken node, and of its repair.

The judge counts minutes, so this takes a quarter of an hour, most of it idle.
"""

import re
import time

import pytest

from tests.arc7.packaged import install, needs_packages, run_cron_jobs, typed
from tests.arc7.site import NODES, Site
from tests.interop.rigs.sandbox import HOST
from tests.support.receivers import mail_server

pytestmark = [pytest.mark.timeout(3600), needs_packages]

ADDRESS, BROKEN_NODE = "admin@example.org", NODES[1]
CPUS, MAX_ROUNDS = 2, 15


def work_for_a_minute(site):
    """Fill every node with jobs, let them end, and run the schedule."""
    began, count = time.monotonic(), CPUS * len(NODES)
    site.hold_jobs()
    jobs = [site.submit() for _ in range(count)]
    site.sandbox.wait_until(f"test $(squeue -h -t running | wc -l) = {count}", "full nodes", 300)
    site.hold_jobs(False)
    site.ce.wait_for_state("FINISHED", *jobs)
    run_cron_jobs(site.sandbox)
    time.sleep(max(0, began + 60 - time.monotonic()))


def work_until_mail(site, mailbox):
    before = len(mailbox)
    for _ in range(MAX_ROUNDS):
        work_for_a_minute(site)
        if len(mailbox) > before:
            print(mailbox[-1]["Subject"], mailbox[-1].get_content(), sep="\n")
            return mailbox[-1]
    pytest.fail("no mail came: " + site.sandbox.shell("perfstore findings --local 2>&1", cwd="/"))


def test_a_broken_node_brings_one_mail_and_its_repair_one_more(sandbox):
    site = Site(sandbox, cpus=CPUS)
    with mail_server(port=25) as mailbox:  # This is the sandbox's own loopback.
        install(sandbox)
        said = typed(sandbox, "perforator", "enable", "--mail", ADDRESS)
        assert f"A message goes to {ADDRESS}" in said and "FAILED" not in said
        run_cron_jobs(sandbox)
        assert not mailbox

        site.break_node(BROKEN_NODE)
        broken = work_until_mail(site, mailbox)
        assert broken.recipients == [ADDRESS]
        assert HOST in broken["Subject"] and BROKEN_NODE.partition(".")[0] in broken["Subject"]
        assert "node-failing" in broken.get_content()
        id = re.search(r"perfstore mute (\w+) --for 2h --local", broken.get_content())[1]
        assert id in typed(sandbox, "perfstore", "findings", "--local")

        site.break_node(BROKEN_NODE, False)
        mended = work_until_mail(site, mailbox)
        assert mended["Subject"].startswith("ENDED") and id in mended.get_content()
        assert "recovered" in mended.get_content()
        run_cron_jobs(sandbox)
        assert len(mailbox) == 2
