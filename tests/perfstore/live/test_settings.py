import pytest

from perflog.internal.errors import UsageError
from perfstore.live.settings import SettingsFile, parse_settings
from tests.support.commands import ROOT


def test_the_file_overrides_the_default_of_two_seconds():
    settings = parse_settings(
        '[refresh]\nloadavg = "100ms"\nopsys = "Static"\narcjobs = 30\n[demand]\nidle_after = 4.5'
    )
    names = ("loadavg", "opsys", "arcjobs", "memfree")
    assert [settings.refresh[name] for name in names] == [0.1, None, 30, 2]
    assert (settings.subscribe_within, settings.idle_after) == (2, 4.5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"[refresh", "Expected"),
        (b"\xff", "utf-8"),
        (b'loadavg = "2s"', "loadavg is not one of the tables"),
        (b'[refresh]\nloadavg = "50ms"', "shortest refresh interval is 0.1s"),
        (b'[refresh]\nloadavg = "often"', "'often' is not a duration"),
        (b"[refresh]\nloadavg = nan", "not a duration"),
        (b'[refresh]\n"load avg" = "1s"', "not a metric's name"),
        (b"[demand]\nidle_after = 0", "from 1 to 1000"),
        (b"[demand]\nidle_after = true", "from 1 to 1000"),
        (b"[demand]\nidle = 3", "no idle"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "live.toml").write_bytes(text)
    with pytest.raises(UsageError, match=rf"live\.toml: .*{cause}"):
        SettingsFile(tmp_path / "live.toml")


def test_an_invalid_or_missing_file_leaves_the_old_one_in_force(tmp_path, caplog):
    path = tmp_path / "live.toml"
    path.write_text('[refresh]\nloadavg = "5s"')
    file = SettingsFile(path)
    path.write_text("[refresh")
    assert not file.reload() and not file.reload()
    path.unlink()
    assert not file.reload()
    assert file.current.refresh["loadavg"] == 5
    assert caplog.text.count("stay in force") == 2

    path.write_text('[refresh]\nloadavg = "7s"\nlodavg = "1s"')
    assert file.reload() and not file.reload()
    assert file.current.refresh["loadavg"] == 7
    assert "no metric lodavg" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_may_have_a_byte_order_mark(tmp_path, encoding):
    (tmp_path / "live.toml").write_bytes('[refresh]\r\nloadavg = "5s"\r\n'.encode(encoding))
    assert SettingsFile(tmp_path / "live.toml").current.refresh["loadavg"] == 5


def test_the_shipped_example_is_valid(caplog):
    assert SettingsFile(ROOT / "etc/perfstore/live-metrics.toml").current.refresh["opsys"] is None
    assert not caplog.text
