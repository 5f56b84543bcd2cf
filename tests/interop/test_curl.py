"""Uploading with nothing but curl."""

import gzip
import json
import subprocess

from perfstore.demo.authority import SERVER_AUTH, Authority
from tests.support.commands import SAMPLES
from tests.support.serving import line

AREX = SAMPLES / "arc6-slurm" / "arex.perflog"


def upload(store, credential, path):
    command = ["curl", "-q", "-sS", "--noproxy", "*", "--capath", store.authority.ca_dir]
    if credential:
        command += ["--cert", credential.cert, "--key", credential.key]
    command += ["-w", "\n%{http_code}", "-T", path, f"{store.url}/v1/perflogs/"]
    return subprocess.run(command, capture_output=True, text=True)


def answer(result):
    """Status and JSON."""
    assert result.returncode == 0, result.stderr
    body, _, status = result.stdout.rpartition("\n")
    return int(status), json.loads(body)


def test_the_same_file_sent_twice_adds_nothing(store, authority, tmp_path):
    host = authority.issue("ce1.example.org", names=["ce1.example.org"], usages=[SERVER_AUTH])
    rotated = tmp_path / "arex.perflog.1.gz"
    rotated.write_bytes(gzip.compress(AREX.read_bytes()))
    assert [answer(upload(store, host, path))[0] for path in (rotated, rotated, AREX)] == [
        201,
        200,
        200,
    ]
    assert len(store.query("records")) == len(AREX.read_bytes().splitlines())


def test_a_body_that_waits_for_100_continue_gets_its_answer(store, authority, tmp_path):
    path = tmp_path / "data.perflog"
    path.write_bytes(line() * 50_000)
    status, receipt = answer(upload(store, authority.host("ce1.example.org"), path))
    assert (status, receipt["records"]) == (201, 50_000)
    status, refusal = answer(upload(store, store.reader, path))
    assert (status, "personal certificate" in refusal["error"]) == (403, True)


def test_no_certificate_or_another_cas_stores_nothing(store, tmp_path):
    stranger = Authority(tmp_path / "other", "Other CA").host("ce1.example.org")
    assert "certificate required" in upload(store, None, AREX).stderr
    assert "unknown ca" in upload(store, stranger, AREX).stderr
    assert store.query("hosts") == []
