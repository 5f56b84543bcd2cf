"""Following files that the real logrotate, and then the publisher, take away."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.perflog.internal.reading.test_follow import Host, drain, following
from tests.support.commands import run, write_arcconf


@pytest.mark.parametrize("polled_meanwhile", [True, False])
@pytest.mark.parametrize(
    "rule",
    [
        "compress\ncreate",
        "compress\ndelaycompress",
        "compress\ndateext\ndateformat -%Y%m%d-%s",
        "compress\ncopytruncate",
    ],
)
def test_no_gap_and_no_duplicate(tmp_path, rule, polled_meanwhile):
    (tmp_path / "perf").mkdir(0o750)
    host = Host(tmp_path / "perf")
    arcconf = write_arcconf(tmp_path / "arc.conf", perflogdir=host.directory)
    rules = tmp_path / "logrotate.conf"
    rules.write_text(f"{host.directory}/*.perflog {{\nrotate 14\nmissingok\n{rule}\n}}\n")
    rules.chmod(0o644)

    def rotate():
        for turn in range(1, 7):
            for _ in range(50):
                host.write()
            subprocess.run(["logrotate", "-f", "-s", tmp_path / "state", rules], check=True)
            if turn % 3 == 0 or "dateext" in rule:  # A dated name must be free again.
                host.write()
                run("perforator", "--config", arcconf)

    seen = []
    with following(host) as follower, ThreadPoolExecutor() as pool:
        rotating = pool.submit(rotate)
        while polled_meanwhile and not rotating.done():
            seen += drain(follower)
        rotating.result()
        seen += drain(follower)
    assert sorted(seen) == host.written
