"""The changes of `enable` and `disable`, on a directory that stands for a host's root."""

import errno
import itertools
import os
import pwd
import subprocess
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflog.internal.config.load import load_config, read_config
from perflog.internal.errors import PerflogError, UsageError
from perforator import old_logs, schedules
from perforator.checks.messages import check_messages
from perforator.enabling import report
from perforator.enabling.host import plan_disabling, plan_enabling
from perforator.enabling.installation import program, shipped
from perforator.enabling.schedule import idle_schedules, other_schedules
from perforator.enabling.switch import SWITCH
from tests.support.site import DAY, age

URL = "https://store.example.org:8443"
ARC = "# Ours\n[common]\nhostname = ce1.example.org\n\n[lrms]\nlrms = fork\n\n[arex]\n"
OLD = (
    ["/opt/arc-perflog/bin/systemdata"],
    ["/opt/arc-perflog/bin/perforator"],
    ["/opt/arc-perflog/bin/perfstore", "refresh"],
    "root",
)
CRON, DEFAULTS, UNITS = "etc/cron.d/arc-perflog", "etc/default/arc-arex", "etc/systemd/system"
(PERFORATOR,) = program("perforator")
GUARDED = f"test -x {PERFORATOR} && {PERFORATOR}"

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="enable gives files to root")


class Machine:
    def __init__(self, root):
        self.root = root
        self.arcconf = root / "etc/arc.conf"
        self.directory = root / "log/perfdata"
        self.write("etc/arc.conf", ARC)
        # In a block of ARC's, so that ours is still to be added.
        self.write("etc/arc.conf.d/dir.conf", f"[common/perflog]\nperflogdir={self.directory}\n")
        for name in ("etc/cron.d", "etc/default", UNITS):
            (root / name).mkdir(parents=True)

    def write(self, name, content):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_bytes(os.fsencode(content))

    def read(self, name):
        return os.fsdecode((self.root / name).read_bytes())

    def plan(self, url=URL):
        return plan_enabling(read_config(self.arcconf), url, self.root).plan

    def enable(self, url=URL):
        self.plan(url).carry_out()
        assert self.plan(url).changes == []
        return load_config(self.arcconf)

    def disable(self):
        plan_disabling(read_config(self.arcconf), self.root).carry_out()
        assert plan_disabling(read_config(self.arcconf), self.root).changes == []
        assert not read_config(self.arcconf).enabled

    def files(self):
        """Each file's and link's content, owner and mode."""
        paths = (path for path in self.root.rglob("*") if path.is_symlink() or path.is_file())
        paths = (path for path in paths if path.name != old_logs.NOTE)  # It stays with the data.
        return {
            str(path.relative_to(self.root)): (
                path.readlink() if path.is_symlink() else path.read_bytes(),
                path.lstat().st_uid,
                path.lstat().st_mode,
            )
            for path in paths
        }


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "root")


@pytest.fixture
def systemctl(machine, tmp_path, monkeypatch):
    """Makes it a host that runs systemd. Its systemctl acts on files, and logs each change."""
    (machine.root / "run/systemd/system").mkdir(parents=True)
    wants, log = machine.root / UNITS / "timers.target.wants", tmp_path / "calls"
    wants.mkdir()
    active = machine.root / "run/systemd/system"
    script = tmp_path / "systemctl"
    script.write_text(
        f"#!/bin/sh\n[ $1 != is-active ] || exec test -e {active}/$3\n"
        f'echo "$*" >> {log}; verb=$1; shift\nfor unit; do case $verb$unit in *--now) ;;\n'
        f"enable*) ln -sf ../$unit {wants}; : > {active}/$unit ;; start*) : > {active}/$unit ;;\n"
        f"disable*) rm -f {wants}/$unit {active}/$unit ;; esac\n"
        f"[ $verb$unit != enableperforator.timer -o ! -e {log}.fail ] || "
        "{ echo Unit is masked. >&2; exit 1; }\ndone\n"
    )
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return log


def test_enable_sets_up_every_part_and_disable_leaves_only_the_data(machine):
    before = machine.files()
    config = machine.enable()
    assert (config.enabled, config.url) == (True, URL)
    assert machine.read("etc/arc.conf").startswith(ARC)
    assert machine.directory.stat().st_mode & 0o777 == 0o750
    assert f". {shipped('arc-arex.sh')}\n" in machine.read(DEFAULTS)
    assert f" root {GUARDED} --config {machine.arcconf}\n" in machine.read(CRON)
    machine.write("log/perfdata/arex.perflog", "a record\n")
    machine.disable()
    after = machine.files()
    assert after.pop("log/perfdata/arex.perflog")[0] == b"a record\n"
    assert after == before


@given(
    lines=st.lists(
        st.sampled_from(["", "# Troms\udcf8", "# å", "[queue:a]", "comment = x", "[ mapping ]"])
    ),
    newline=st.sampled_from(["\n", "\r\n"]),
    defaults=st.sampled_from(["", "RUN=yes", "RUN=yes\n", "RUN=yes\n\n", "# a\r\n"]),
)
def test_files_as_people_save_them_come_back_byte_for_byte(
    tmp_path_factory, lines, newline, defaults
):
    machine = Machine(tmp_path_factory.mktemp("root"))
    machine.write("etc/arc.conf", newline.join(["[arex]", *lines]))
    machine.write(DEFAULTS, defaults)
    before = machine.files()
    assert machine.enable().url == URL
    assert machine.read(DEFAULTS).endswith("arc-arex.sh\n")
    machine.disable()
    assert machine.files() == before


@pytest.mark.parametrize("block", ["\n\xa0{}\xa0= yes\n", "\r{} = yes\r[queue:a]\r"])
def test_disable_finds_the_switch_wherever_the_parser_does(machine, block):
    (machine.root / "etc/arc.conf.d/masked.conf").symlink_to(os.devnull)
    machine.write("etc/arc.conf", f"{ARC}[custom:perflog]{block.format(SWITCH)}")
    assert load_config(machine.arcconf).enabled
    machine.disable()


def test_our_job_in_another_cron_file_is_found_and_no_other_is_touched(machine):
    commands = [
        "rsync -a /srv/systemdata /backup/",
        "nice du /srv/systemdata",
        "/usr/local/bin/report | logger -t perforator",
        "perforator --dry-run | mail me",
        "systemdata --print >/tmp/x",
        f"perforator --config {machine.arcconf} status",
        "perforator --config /etc/second.conf",
    ]
    others = "".join(f"17 * * * * backup {command}\n" for command in commands)
    job = f"*/5 * * * * root flock -n /run/lock/s nice -n 5 {OLD[0][0]} >/dev/null 2>&1\n"
    machine.write("etc/crontab", others + job)
    machine.write("etc/cron.d/old.bak", job)
    machine.enable()
    assert machine.read("etc/crontab").startswith(others)
    assert program("systemdata")[0] in machine.read("etc/crontab")
    assert GUARDED in machine.read(CRON) and "systemdata" not in machine.read(CRON)
    machine.disable()
    assert (machine.read("etc/crontab"), machine.read("etc/cron.d/old.bak")) == (others, job)


def test_what_was_added_after_enable_survives_disable(machine):
    machine.write(DEFAULTS, "RUN=yes")
    machine.enable()
    machine.write(DEFAULTS, machine.read(DEFAULTS) + "A=b\n")
    machine.write("etc/arc.conf", machine.read("etc/arc.conf") + "perflog_keep_days = 90\n")
    machine.disable()
    assert machine.read(DEFAULTS) == "RUN=yes\nA=b\n"
    assert load_config(machine.arcconf).keep_days == 90


def test_settings_are_changed_where_they_stand(machine):
    block = '[custom: perflog]\r\n# Off\r\nenable_perflog_reporting="{}"\r\n{}[queue:a]\r\n'
    machine.write("etc/arc.conf.d/z.conf", block.format("perhaps", ""))
    machine.enable()
    assert machine.read("etc/arc.conf.d/z.conf") == block.format("yes", f"perflog_url = {URL}\r\n")
    assert machine.enable("https://other").url == machine.enable(None).url == "https://other"
    assert machine.read("etc/arc.conf") == ARC


def test_a_linked_file_keeps_its_link_owner_and_mode(machine):
    real = machine.arcconf.rename(machine.root / "managed.conf")
    machine.arcconf.symlink_to(real)
    os.chown(real, 1, 2)
    real.chmod(0o640)
    machine.enable()
    status = real.stat()
    assert URL in real.read_text()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (1, 2, 0o640)


def install_arc5(machine, monkeypatch, version):
    machine.write("etc/arc.conf", '[common]\nlrms="fork"\n\n[grid-manager]\ncontroldir="/c"\n')
    machine.write("usr/sbin/arched", f"#!/bin/sh\necho arched version {version}\n")
    (machine.root / "usr/sbin/arched").chmod(0o755)
    monkeypatch.setenv("ARC_LOCATION", str(machine.root / "usr"))


@pytest.mark.parametrize("version", ["5.2.1", "5.1.3", "4.2.0", "5.2.1rc3", "unknown"])
def test_an_arc_that_would_open_the_directory_to_all_is_refused(machine, monkeypatch, version):
    install_arc5(machine, monkeypatch, version)
    with pytest.raises(UsageError, match=r"before 5\.2\.2"):
        machine.plan()


@pytest.mark.parametrize("version", ["5.2.2", "5.4.4"])
def test_arc_5_gets_its_switch_in_common_and_no_hook(machine, monkeypatch, version):
    install_arc5(machine, monkeypatch, version)
    assert "restart A-REX" in report.restart_advice(machine.enable(None))
    assert 'lrms="fork"\nenable_perflog_reporting="yes"\n' in machine.read("etc/arc.conf")
    assert DEFAULTS not in machine.files()
    machine.disable()


def test_the_hook_line_is_harmless_once_the_package_is_gone(machine):
    (machine.root / "etc/sysconfig").mkdir()
    machine.enable()
    line = machine.read("etc/sysconfig/arc-arex").replace(
        str(shipped("arc-arex.sh")), "/gone/arc-arex.sh"
    )
    assert subprocess.run(["sh", "-ec", f"{line}echo on"], capture_output=True).stdout == b"on\n"


def test_the_cron_jobs_print_nothing_once_the_package_is_gone(machine):
    machine.enable()
    jobs = machine.read(CRON).replace(os.path.dirname(PERFORATOR), "/gone").splitlines()[-3:]
    for job in jobs:
        result = subprocess.run(job.split(" ", 6)[-1], shell=True, capture_output=True)
        assert result.stdout + result.stderr == b""


def test_a_site_set_up_by_hand_is_pointed_at_this_installation(machine):
    block = f"[custom:perflog]\nenable_perflog_reporting = yes\nperflog_url = {URL}\n"
    machine.write("etc/arc.conf", ARC + block)
    hook = ". /opt/arc-perflog/share/arc-perflog/etc/arc-arex.sh\n"
    machine.write(DEFAULTS, f"PERFLOG_BATCH_SCRIPTS=no\n{hook}A=b\n")
    cron = f"0-59/5 * * * * root nice {OLD[0][0]}\n3-59/15 * * * * root {OLD[1][0]} 2>>/log\n"
    nagios = "0 * * * * root test -x /usr/bin/perforator && /usr/bin/perforator status\n"
    machine.write(CRON, f"MAILTO=me\n{nagios}{cron}")
    assert machine.enable(None).url == URL
    assert machine.read("etc/arc.conf") == ARC + block
    assert machine.read(DEFAULTS).count("\n") == 3 and str(shipped("arc-arex.sh")) in machine.read(
        DEFAULTS
    )
    jobs = machine.read(CRON)
    assert f"3-59/15 * * * * root {GUARDED} --config {machine.arcconf} 2>>/log\n" in jobs
    assert "&& nice /" in jobs and "/opt/arc-perflog" not in jobs and jobs.count("* * *") == 4
    machine.disable()
    assert machine.read("etc/arc.conf") == ARC + block.replace("yes", "no")
    assert machine.read(DEFAULTS) == "PERFLOG_BATCH_SCRIPTS=no\nA=b\n"
    assert nagios in machine.read(CRON) and machine.read(CRON).count("* * *") == 1


def test_a_helper_line_is_the_schedule(machine, systemctl):
    other = "helper = . /usr/bin/other agent\n"
    machine.write("etc/arc.conf", ARC + other + schedules.helper(OLD[1]))
    machine.enable()
    assert f"helper = . {PERFORATOR} agent --config %F\n" in machine.read("etc/arc.conf")
    assert CRON not in machine.files()
    assert systemctl.read_text() == "daemon-reload\nenable --now perflog-refresh.timer\n"
    machine.disable()
    assert load_config(machine.arcconf).arc.values("helper", "arex") == [other[9:-1]]


def test_without_systemd_a_helper_gets_a_cron_job_for_the_local_store_alone(machine):
    machine.write("etc/arc.conf", ARC + schedules.helper(OLD[1]))
    machine.enable()
    [job] = (line for line in machine.read(CRON).splitlines() if line[0] != "#")
    assert job.endswith(f"/perfstore refresh --config {machine.arcconf}")
    machine.disable()
    assert CRON not in machine.files()


def test_under_systemd_a_pip_install_gets_units_of_its_own(machine, systemctl):
    before = machine.files()
    machine.enable()
    assert f"ExecStart={PERFORATOR} --config" in machine.read(f"{UNITS}/perforator.service")
    assert CRON not in machine.files()
    machine.disable()
    assert machine.files() == before
    timers = "--now systemdata.timer perforator.timer perflog-refresh.timer"
    calls = ["daemon-reload", f"enable {timers}", f"disable {timers}", "daemon-reload"]
    assert systemctl.read_text().splitlines() == calls


@pytest.mark.parametrize("home", ["usr/lib/systemd/system", UNITS], ids=["packaged", "by hand"])
def test_units_that_are_there_are_only_overridden_where_they_differ(machine, systemctl, home):
    publish = [PERFORATOR, "--config", str(machine.arcconf)]
    refresh = [*program("perfstore"), "refresh", *publish[1:]]
    for name, unit in schedules.systemd_units(OLD[0], publish, refresh, "root").items():
        machine.write(f"{home}/{name}", unit)
    before = machine.files()
    machine.enable()
    new = {name for name in machine.files().keys() - before.keys() if ".timer" not in name}
    assert new == {DEFAULTS, f"{UNITS}/systemdata.service.d/arc-perflog.conf"}
    machine.disable()
    assert machine.files() == before


def test_an_enabled_agent_is_the_schedule(machine, systemctl):
    name = "perforator-agent.service"
    machine.write(f"{UNITS}/{name}", "ExecStart=/opt/bin/perforator agent --sample-every 1m\n")
    (machine.root / UNITS / "timers.target.wants" / name).symlink_to(f"../{name}")
    machine.write(f"run/systemd/system/{name}", "")
    machine.enable()
    assert "--sample-every 1m\n" in machine.read(f"{UNITS}/{name}.d/arc-perflog.conf")
    assert (
        systemctl.read_text()
        == f"daemon-reload\nenable --now perflog-refresh.timer\ntry-restart {name}\n"
    )
    machine.disable()
    assert f"disable --now perflog-refresh.timer {name}" in systemctl.read_text()


@pytest.mark.parametrize("exists", [False, True])
def test_the_directory_goes_to_the_user_that_arex_runs_as(machine, exists):
    machine.write("etc/arc.conf", ARC + "user = nobody:nogroup\n")
    if exists:
        for name in ("spool/ledger", "cache/files.json", "decisions.jsonl", "notified.json"):
            machine.write(f"log/perfdata/{name}", "")
    machine.enable()
    owners = {path.stat().st_uid for path in (machine.directory, *machine.directory.rglob("*"))}
    assert owners == {pwd.getpwnam("nobody").pw_uid}
    assert machine.read(CRON).count(" nobody test -x /") == 3


@pytest.mark.parametrize(
    ("extra", "url", "cause"),
    [
        ("", "http://ann:madeup@store", r"^--url must be https://HOST\[:PORT\]$"),
        ("", f"{URL}\n[arex]", "--url must be"),
        ("user = no-such-user\n", URL, "no-such-user does not exist"),
        ("user = nobody\n", URL, "chown it with its files"),
        ("[custom:perflog]\nperflog_max_size = big\n", URL, "must be a size"),
        ("#\0", URL, "save it as UTF-8"),
        ("[common]\nenable_perflog_reporting = yes\n", URL, "refuse to start with enable"),
        ("[custom:perflog]\nperflog_keepdays = 90\n", None, "did you mean perflog_keep_days"),
        ("[custom:perflog] # ours\n", None, "arc.conf:9: line skipped"),
        ("[custom:perflog]\r[queue:a]\r", None, "set enable_perflog_reporting = yes by hand"),
    ],
)
def test_what_cannot_work_is_refused_before_any_change(machine, extra, url, cause):
    machine.write("etc/arc.conf", ARC + extra)
    machine.write("log/perfdata/syslog", "Not ours to give away.")
    with pytest.raises(UsageError, match=cause):
        machine.plan(url)


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "Disk full"), KeyboardInterrupt()])
@pytest.mark.parametrize("verb", ["enable", "disable"])
def test_a_failure_at_any_write_leaves_the_files_as_they_were(
    machine, systemctl, monkeypatch, fault, verb
):
    machine.write(DEFAULTS, "RUN=yes\n")
    if verb == "disable":
        machine.enable()
    before, real = machine.files(), os.fsync
    for step in itertools.count():
        calls = itertools.count()

        def fsync(descriptor, step=step, calls=calls):
            if next(calls) == step:
                raise fault
            real(descriptor)

        monkeypatch.setattr(os, "fsync", fsync)
        try:
            getattr(machine, verb)()
        except (PerflogError, KeyboardInterrupt):
            assert machine.files() == before
            assert machine.directory.exists() == (verb == "disable")
        else:
            break
    assert step >= 4


def test_a_change_that_cannot_be_undone_is_named(machine):
    plan = machine.plan()
    plan.add("write a record", lambda undo: machine.write("log/perfdata/arex.perflog", ""))
    plan.add("read a missing file", lambda undo: machine.read("missing"))
    with pytest.raises(PerflogError, match=r"missing file .* not be undone: .*/log.*not empty"):
        plan.carry_out()


def test_a_failing_systemctl_is_quoted_and_everything_is_undone(machine, systemctl):
    systemctl.with_suffix(".fail").touch()
    before = machine.files()
    with pytest.raises(PerflogError, match=r"systemctl enable .*is masked.*nothing was changed"):
        machine.enable()
    assert machine.files() == before


def test_the_description_shows_each_changed_line_and_no_secret(machine):
    old = "[custom:perflog]\nperflog_url = https://ann:madeup@old\n[arex/x]\npassword = madeup\n"
    machine.write("etc/arc.conf", ARC + old)
    before = machine.files()
    shown = "\n".join(line for change in machine.plan().changes for line in change.describe())
    for expected in (f"create {machine.directory}", f"+ perflog_url = {URL}", "+ 0-59/5"):
        assert expected in shown
    assert "madeup" not in shown and machine.files() == before


def test_old_logs_are_named_as_staying_and_gain_no_new_lines(machine):
    for name in ("sysinfo.perflog", "notes.perflog", "arex.perflog.1"):
        machine.write(f"log/perfdata/{name}", "old\n")
    after = plan_enabling(read_config(machine.arcconf), URL, machine.root).config
    said = " ".join(report.what_leaves(after))
    assert "neither sent nor deleted: 3 files (12 B" in said and "with the next run" not in said
    config = machine.enable()
    names = sorted(path.name[:17] for path in old_logs.old_logs(config))
    assert names == ["arex.perflog.1", "notes.perflog", "sysinfo.perflog-2"]


def test_after_a_time_off_only_what_was_recorded_while_on_is_ours(machine):
    def write(name, ago):
        machine.write(f"log/perfdata/{name}", "a line\n")
        age(machine.directory / name, ago)

    write("before.perflog", 400 * DAY)
    machine.enable()
    write("on.perflog", 100 * DAY)
    machine.disable()
    age(machine.directory / old_logs.NOTE, 100 * DAY)
    write("off.perflog.1", 50 * DAY)
    config = machine.enable()
    assert [path.name for path in old_logs.old_logs(config)] == ["before.perflog", "off.perflog.1"]


def test_stopped_timers_are_started(machine, systemctl):
    machine.enable()
    (machine.root / "run/systemd/system/perforator.timer").unlink()
    machine.enable()
    assert systemctl.read_text().endswith("\nstart perforator.timer\n")


def test_an_agent_that_runs_without_being_enabled_is_the_schedule_and_is_stopped(
    machine, systemctl
):
    machine.write("run/systemd/system/perforator-agent.service", "")
    machine.plan().carry_out()
    assert "perforator.timer" not in systemctl.read_text()
    (machine.root / UNITS / "timers.target.wants/perforator-agent.service").unlink()
    machine.disable()
    assert "disable --now perflog-refresh.timer perforator-agent.service" in systemctl.read_text()


@pytest.mark.parametrize(
    ("name", "by_debian", "by_cronie"),
    [("perflog", 1, 1), ("perflog.cron", 0, 1), ("perflog.rpmsave", 0, 0), ("perflog~", 0, 0)],
)
@pytest.mark.parametrize("is_el", [False, True])
def test_a_cron_file_is_the_schedule_if_this_cron_reads_it(
    machine, name, by_debian, by_cronie, is_el
):
    if is_el:
        machine.write("etc/sysconfig/crond", "")
    machine.write(f"etc/cron.d/{name}", schedules.cron(*OLD, 7).rstrip())
    machine.enable()
    is_read = by_cronie if is_el else by_debian
    assert (CRON not in machine.files()) == is_read
    assert machine.read(f"etc/cron.d/{name}").endswith("\n") == is_read


def test_a_job_that_enable_cannot_take_over_is_named(machine):
    jobs = {
        "etc/cron.d/site": "*/5 * * * * root cd / && /opt/bin/systemdata 2>&1\n",
        "var/spool/cron/crontabs/root": "*/15 * * * * /opt/bin/perforator\n",
    }
    harmless = {"var/spool/cron/nagios": "# perforator\n0 * * * * perforator status\n"}
    for name, text in {**jobs, **harmless}.items():
        machine.write(name, text)
    assert other_schedules(machine.enable(), machine.root) == [machine.root / name for name in jobs]


def test_a_cron_file_that_cron_distrusts_is_named(machine):
    machine.write(CRON, schedules.cron(*OLD, 7))
    (machine.root / CRON).chmod(0o664)
    with pytest.raises(UsageError, match=r"cron ignores .*arc-perflog"):
        machine.plan()


def test_the_mirror_goes_once_nothing_runs_from_it_and_arcs_files_stay(machine):
    mirror = machine.root / "var/spool/arc-perflog/arched-arex"
    machine.write("usr/lib/arc/parser", "")
    mirror.mkdir(parents=True)
    (mirror / "lib").symlink_to(machine.root / "usr/lib")
    machine.enable()
    with subprocess.Popen(
        ["/bin/cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={"ARC_LOCATION": mirror}
    ) as arex:
        os.write(arex.stdin.fileno(), b"up\n")
        arex.stdout.readline()
        machine.disable()
        assert mirror.exists()
    machine.disable()
    assert not mirror.parent.exists() and "usr/lib/arc/parser" in machine.files()


def test_what_another_store_has_had_is_named_as_leaving_for_a_new_one(site):
    site.write()
    site.published()
    assert "was published" not in " ".join(report.what_leaves(load_config(site.arcconf)))
    site.configure(perflog_url=URL)
    leaving = " ".join(report.what_leaves(load_config(site.arcconf)))
    assert f"What was published to {site.store.url}, and is still kept" in leaving


def test_mail_is_set_kept_changed_and_undone(machine):
    def enable(mail):
        plan = plan_enabling(read_config(machine.arcconf), None, machine.root, mail).plan
        plan.carry_out()
        return load_config(machine.arcconf)

    config = enable("o'neil+arc@example.org, b@example.org")
    assert enable(None).mail == config.mail == ("o'neil+arc@example.org", "b@example.org")
    assert "Nothing leaves" not in "".join(report.what_leaves(config))
    assert "A message goes to o'neil" in "".join(report.who_is_told(config))
    assert (enable("root").mail, enable("none").mail) == (("root",), ())
    machine.disable()
    assert machine.read("etc/arc.conf") == ARC


@pytest.mark.parametrize("mail", ["", "-oQ/tmp", "a@", "Kari Nordmann", "a@b.org\n[arex]", "|cmd"])
def test_a_bad_mail_address_is_refused(machine, mail):
    with pytest.raises(UsageError, match="--mail must be mail addresses"):
        plan_enabling(read_config(machine.arcconf), None, machine.root, mail)


def test_enable_and_check_say_when_mail_needs_the_stores_package(machine, monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda _: None)
    config = plan_enabling(read_config(machine.arcconf), None, machine.root, "root").config
    (check,) = check_messages(config, send_test=False)
    assert check.verdict == "FAILED" and "install arc-perflog-store" in check.text
    assert check.text in "".join(report.who_is_told(config))


def test_check_sends_a_test_only_when_asked(machine, tmp_path):
    pytest.importorskip("apprise")
    from tests.support.receivers import webhook

    with webhook() as hook:
        (tmp_path / "receivers").write_text(f"{hook.url()}\nnonsense\n")
        (tmp_path / "receivers").chmod(0o600)
        machine.write("etc/arc.conf", f"[custom:perflog]\nperflog_notify={tmp_path}/receivers\n")
        for send_test in (False, True):
            checks = check_messages(load_config(machine.arcconf), send_test=send_test)
            assert [each.verdict for each in checks] == ["ok", "FAILED"] and len(hook) == send_test


@pytest.mark.parametrize(
    ("processes", "is_idle"),
    [
        ({1: "init"}, True),
        ({1: "init", 7: "cron"}, False),
        ({1: "init", 7: "crond"}, False),
        ({9: "sh"}, False),
    ],
)
def test_cron_jobs_with_no_daemon_are_named(machine, monkeypatch, processes, is_idle):
    listed = [SimpleNamespace(pid=pid, info={"name": name}) for pid, name in processes.items()]
    monkeypatch.setattr("psutil.process_iter", lambda _: listed)
    assert not list(idle_schedules(machine.root))
    machine.enable()
    said = list(idle_schedules(machine.root))
    assert len(said) == is_idle and all(CRON in each and "start cron" in each for each in said)


def test_a_timer_that_was_stopped_is_named(machine, systemctl):
    machine.enable()
    assert not list(idle_schedules(machine.root))
    (machine.root / "run/systemd/system/perforator.timer").unlink()
    (said,) = idle_schedules(machine.root)
    assert "`systemctl start perforator.timer`" in said
