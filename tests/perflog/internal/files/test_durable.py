import pytest

from perflog.internal.files.durable import replacing, write_durably


def test_a_file_is_replaced_whole_with_its_mode(tmp_path):
    write_durably(tmp_path / "f", b"old")
    write_durably(tmp_path / "f", b"new", 0o644)
    assert (tmp_path / "f").read_bytes() == b"new"
    assert (tmp_path / "f").stat().st_mode & 0o777 == 0o644


def test_a_failure_leaves_the_old_content_and_nothing_else(tmp_path):
    write_durably(tmp_path / "f", b"old")
    with pytest.raises(ZeroDivisionError), replacing(tmp_path / "f") as file:
        file.write(b"half")
        raise ZeroDivisionError
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"f": b"old"}
