import codecs
import os
from pathlib import Path

import pytest

from perflog.internal.config.arcconf import parse_arcconf
from perflog.internal.config.fields import OPTIONS, _interpret
from perflog.internal.config.load import Config, load_config, read_config
from perflog.internal.errors import UsageError
from tests.support.commands import SAMPLES, run

ON = "[custom:perflog]\nenable_perflog_reporting = yes\n"

ARC5 = """
[common]
hostname="ce5.example.org"
lrms="SLURM main"
slurm_bin_path="/opt/slurm/bin"
x509_user_cert="/common/cert.pem"
x509_user_key='/common/key.pem'
enable_perflog_reporting="yes"
; a comment
[nordugridmap]
cachedir="/unrelated"
[grid-manager]
x509_user_cert="/gm/cert.pem"
controldir="/control"
sessiondir="/s1"
sessiondir="/s2 drain"
sessiondir="*"
cachedir="/cache /link"
"""


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        path = tmp_path / "arc.conf"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_config(path, **options)

    return load


def test_a_real_arc6_file():
    config = load_config(SAMPLES / "arc6-slurm/arc.conf")
    assert config.enabled and config.arc.unreadable == []
    assert (config.hostname, config.lrms) == ("localhost", "slurm")
    assert config.directory == Path("/srv/ce/perfdata")
    assert config.key == Path("/srv/ce/host-localhost-key.pem")
    assert config.cachedirs == (Path("/srv/ce/cache"),)
    assert config.transfer_state_file == Path("/srv/ce/control/dtr.state")


def test_arc5_has_its_own_names_quotes_and_defaults(load):
    config = load(ARC5)
    assert config.enabled and config.arc.unreadable == []
    assert (config.hostname, config.lrms) == ("ce5.example.org", "slurm")
    assert config.lrms_option("slurm_bin_path") == "/opt/slurm/bin"
    assert (config.cert, config.key) == (Path("/gm/cert.pem"), Path("/common/key.pem"))
    assert config.sessiondirs == (Path("/s1"), Path("/s2"))
    assert config.cachedirs == (Path("/cache"),)
    assert config.transfer_state_file == Path("/control/dtrstate.log")


def test_only_a_host_with_arex_has_arcs_default_directories(load):
    assert load("[arex]").controldir == Path("/var/spool/arc/jobstatus")
    assert (load(ON).controldir, load(ON).sessiondirs) == (None, ())


def test_our_block_wins_over_common_and_over_arcs_credentials(load):
    config = load(
        "[ custom: perflog ] \nperflogdir=/ours\nperflog_cert=/ours.pem\n"
        "[common]\nperflogdir=/theirs\nx509_host_cert=/host.pem\nperflog_max_size=1.5k\n"
    )
    assert (config.directory, config.cert) == (Path("/ours"), Path("/ours.pem"))
    assert config.max_size == 1536


def test_a_repeated_block_replaces_arcs_but_adds_to_ours(load):
    config = load(f"[arex]\ncontroldir=/c\n{ON}[arex]\n[custom:perflog]\nperflog_keep_days=3")
    assert config.controldir == Path("/var/spool/arc/jobstatus")
    assert (config.enabled, config.keep_days) == (True, 3)


def test_drop_ins_add_to_blocks_in_order(load, tmp_path):
    (tmp_path / "arc.conf.d/site").mkdir(parents=True)
    for name in ("site/a.conf", "20.conf", "10.conf", "30.conf.rpmsave"):
        (tmp_path / "arc.conf.d" / name).write_text(f"[arex]\nsessiondir=/{name}\n")
    found = load("[arex]\nsessiondir=/main").sessiondirs
    assert list(map(str, found)) == ["/main", "/10.conf", "/20.conf", "/site/a.conf"]


def test_linked_drop_ins_are_followed_and_a_loop_is_named(load, tmp_path):
    (tmp_path / "managed").mkdir()
    (tmp_path / "managed/50.conf").write_text(ON)
    (tmp_path / "arc.conf.d").mkdir()
    (tmp_path / "arc.conf.d/site").symlink_to("../managed")
    assert load("[common]").enabled
    for name in ("one", "two"):
        (tmp_path / "managed" / name).symlink_to(".")
    with pytest.raises(UsageError, match=r"arc.conf.d/site: a link leads back to this directory"):
        load("[common]")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: codecs.BOM_UTF8 + text.lstrip().encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode() + "# Tromsø".encode("latin-1"),
        lambda text: text.replace("\n", " \t\n\n  # note\n\t").replace("=", "\t= ").encode(),
    ],
)
def test_a_file_as_people_save_it_means_the_same(load, save):
    text = ARC5.replace("/control", "/kontrollmåppe")
    config = load(save(text))
    assert config == load(text) and config.arc.unreadable == []


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8"])
def test_a_path_keeps_the_bytes_that_arc_reads(load, encoding):
    path = "/tromsø".encode(encoding)
    assert bytes(load(b"[custom:perflog]\nperflogdir = " + path).directory) == path


def test_damaged_utf_16_is_refused(load):
    with pytest.raises(UsageError, match="save it as UTF-8"):
        load(ON.encode("utf-16") + b"#")


def test_an_unreadable_line_is_named_and_the_rest_is_read(load):
    config = load(f"Our site\n{ON}perflogdir /x\n[arex\ncontroldir=/c\n")
    assert config.enabled and config.directory == Config().directory
    assert [line.split(":")[1] for line in config.arc.unreadable] == ["1", "4", "5", "6"]
    shown = run("perflog", "status", "--config", config.path, status=None).stderr
    assert "arc.conf:4: line skipped: expected 'name = value'" in shown


@pytest.mark.parametrize(
    ("value", "on"), [("yes", True), ("YES", True), ("expert-debug-on", True), ("no", False)]
)
def test_the_switch(load, value, on):
    assert load(f"[common]\nenable_perflog_reporting={value}").enabled is on


@pytest.mark.parametrize(
    "line",
    [
        "enable_perflog_reporting = maybe",
        "perflog_url = http://store.example.org",
        "perflog_url = https://",
        "perflog_url = https://store.example.org:84430",
        "perflog_url = https://store.example.org:https",
        "perflog_url = https://2001:db8::1",
        "perflog_keep_days = -1",
        "perflog_max_size = lots",
        "perflog_timezone = Mars/Olympus",
        "perflog_timezone = ../../etc/passwd",
        "perflog_job_details = node dn",
        "perflog_job_details = none vo",
        "perflog_jobmon_mode = on",
        "perflogdir = perfdata",
        "perflogdir = /srv/perfdata  # moved",
        "perflogdir = ~/perfdata",
        "perflog_key = ./key.pem",
        "perflog_jobmon_dir = jobs",
    ],
)
def test_a_bad_value_is_an_error_that_quotes_it(load, line):
    with pytest.raises(UsageError) as raised:
        load(f"[custom:perflog]\n{line}")
    assert f"arc.conf: {line}: must be" in str(raised.value)


@pytest.mark.parametrize(
    "line",
    [
        "perflog_proxy = ann:madeup@proxy.example.org:3128",
        "perflog_proxy = proxy.example.org:3128:ann:madeup",
        "perflog_url = https://ann:madeup@store.example.org",
        "perflog_url = https://ann:madeup/2@store.example.org",
        "perflog_url = https://store.example.org/?token=madeup",
    ],
)
def test_a_bad_value_that_may_hold_a_secret_is_not_quoted(load, line):
    with pytest.raises(UsageError, match=f"arc.conf: {line.split()[0]}: must be") as raised:
        load(f"[custom:perflog]\n{line}")
    assert "madeup" not in str(raised.value).rpartition("arc.conf")[2]


def test_for_the_library_only_a_bad_switch_means_off(tmp_path):
    path = tmp_path / "arc.conf"
    path.write_text(ON + "perflog_keep_days = soon")
    assert read_config(path).enabled
    path.write_text(ON.replace("yes", "maybe"))
    assert not read_config(path).enabled


def test_where_the_file_is_looked_for(tmp_path):
    (tmp_path / "etc").mkdir()
    located, named = tmp_path / "etc/arc.conf", tmp_path / "named"
    located.write_text(ON)
    environ = {"ARC_LOCATION": str(tmp_path)}
    assert load_config(environ=environ).path == located
    environ["ARC_CONFIG"] = str(named)
    assert load_config(located, environ=environ).path == located
    with pytest.raises(UsageError, match="named: No such file"):
        load_config(environ=environ)
    os.mkfifo(named)
    with pytest.raises(UsageError, match="named: Not a regular file"):
        load_config(environ=environ)


def test_perflog_dir_switches_on_local_logging_only(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    environ = {"PERFLOG_DIR": "perf"}
    config = load("", environ=environ)
    assert (config.enabled, config.directory) == (True, tmp_path / "perf")
    assert not load("", environ=environ, local=False).enabled


@pytest.mark.parametrize("piece", ["[", "=", " ", '"', "9", "a/", "\nx=1", "\n[b]"])
def test_a_megabyte_of_anything_is_read_in_one_pass(load, piece):
    # Quadratic work on this much would run into the suite's time limit.
    values = "".join(f"\n{name}=https://{piece * 100_000}?" for name in OPTIONS)
    conf = parse_arcconf(f"[common]{values}".encode(), "f")
    assert _interpret(conf, Path("f"), {})["problems"]


def test_a_mistyped_line_with_a_password_gives_no_option_whose_name_could_be_shown():
    conf = parse_arcconf(b"[custom:perflog]\nperflog_proxy:http://ann:madeup@proxy\n", "arc.conf")
    assert conf.blocks == {"custom:perflog": {}}
    assert conf.unreadable == ["arc.conf:2: line skipped: expected 'name = value'"]
