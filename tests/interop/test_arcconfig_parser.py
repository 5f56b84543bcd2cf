"""Our reading of arc.conf against ARC's own `arcconfig-parser`, on the options that we use."""

import json
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perflog.internal.config.arcconf import read_arcconf
from perflog.internal.config.load import load_config
from tests.support.commands import ROOT, SAMPLES

# Without a hostname ARC asks a name server for it, which our loggers may not.
COMMON = "[common]\nhostname = ce1.example.org\n"

FILES = {
    "defaults": f"{COMMON}[lrms]\nlrms = fork\n[arex]\n[arex/data-staging]\n",
    "real": (SAMPLES / "arc6-slurm/arc.conf").read_text(),
    "untidy": f"""\
# A comment.
{COMMON}x509_host_cert=/pki/host cert.pem
\tx509_host_key   =\t/pki/key.pem\x20\x20
x509_cert_dir = /pki/ca # not a comment
#x509_cert_dir = /commented
[arex]
controldir = /replaced/by/the/next/block
sessiondir = /replaced
  [lrms]\x20\x20
lrms = SLURM grid
slurm_bin_path = /opt/slurm=22/bin
[queue: grid ]
sessiondir = /not/in/arex
[arex]
controldir = /first
controldir = /control
sessiondir = /session/a
sessiondir = /session/b drain
[arex/cache]
cachedir = /cache/a /on/the/node
cachedir = /cache/b drain
[arex/data-staging]
statefile = /run/dtr.state
[nordugridmap]
cachedir = /unrelated
{(ROOT / "etc/arc.conf").read_text()}perflog_url = https://store.example.org:8443
""",
}
FILES["CRLF"] = FILES["untidy"].replace("\n", "\r\n")


def arcs_reading(path, *options):
    """Each block's options, each with a list of values."""
    command = ["/usr/lib/arc/arcconfig-parser", "-c", path, "--export", "json", *options]
    blocks = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return {
        block: {
            name: value if isinstance(value, list) else [value] for name, value in found.items()
        }
        for block, found in blocks.items()
    }


@pytest.mark.parametrize("name", FILES)
def test_the_settings_are_arcs(tmp_path, name):
    path = tmp_path / "arc.conf"
    path.write_bytes(FILES[name].encode())
    ours, arcs = load_config(path), arcs_reading(path)

    def paths(block, option):
        return tuple(Path(value.split()[0]) for value in arcs.get(block, {}).get(option, ()))

    assert ours.hostname == arcs["common"]["hostname"][-1]
    assert ours.cert == Path(arcs["common"]["x509_host_cert"][-1])
    assert ours.key == Path(arcs["common"]["x509_host_key"][-1])
    assert ours.cert_dir == Path(arcs["common"]["x509_cert_dir"][-1])
    assert ours.controldir == paths("arex", "controldir")[-1]
    assert ours.sessiondirs == paths("arex", "sessiondir")
    assert ours.cachedirs == paths("arex/cache", "cachedir")
    assert ours.transfer_state_file == paths("arex/data-staging", "statefile")[-1]
    assert ours.lrms == arcs["lrms"]["lrms"][-1].split()[0].lower()
    assert (ours.lrms_option("slurm_bin_path") or "/usr/bin") == arcs["lrms"]["slurm_bin_path"][-1]
    assert [ours.url] == arcs.get("custom:perflog", {}).get("perflog_url", [None])


SPACE = st.sampled_from(["", " ", "\t", "  "])
BLOCK = st.sampled_from(["[arex]", "[lrms]", "[arex/cache]", "[queue:a]", "[queue: a ]"])
OPTION = st.tuples(
    st.sampled_from(["controldir", "sessiondir", "lrms"]),
    SPACE,
    st.just("="),
    st.text("ab/ =#[]%;:", max_size=8),
).map("".join)
LINE = st.tuples(SPACE, BLOCK | OPTION | st.just(""), SPACE).map("".join) | st.just("#lrms = x")


@settings(max_examples=40)
@given(st.lists(LINE, min_size=5, max_size=25), st.sampled_from(["\n", "\r\n"]))
def test_the_syntax_is_arcs(tmp_path, lines, ending):
    path = tmp_path / "arc.conf"
    path.write_bytes(ending.join(["[arex]", *lines]).encode())
    assert read_arcconf(path).blocks == arcs_reading(path, "--defaults", "/dev/null")
