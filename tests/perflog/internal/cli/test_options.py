import pytest
from click.testing import CliRunner

from perflog.__main__ import main
from tests.support.commands import SAMPLES, run

SAMPLE = str(SAMPLES / "arc6-slurm/arex.perflog")


def summary(*arguments):
    """All that the command prints. CliRunner keeps the two streams apart only from click 8.2."""
    return CliRunner().invoke(main, ["summary", SAMPLE, *arguments]).output


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["--where", "value > 1h", "--where", "system = arex"], "only the last --where counts"),
        (["--by", "host", "--by", "metric"], "only the last --by counts"),
        (["--by", "metrics"], "did you mean metric?"),
        (["--where", "value"], "put the whole filter in quotes"),
        (["--timezone", "europe/oslo"], "letter case counts"),
    ],
)
def test_a_slip_on_the_command_line_is_named(arguments, told):
    assert told in summary(*arguments)


def test_the_last_of_two_filters_counts():
    assert "SCAN-JOBS" in summary("--where", "value > 1h", "--where", "system = arex")


@pytest.mark.parametrize(
    ("zone", "is_told"),
    [("Europe/Olso", True), ("Europe/Oslo", False), ("CET-1CEST,M3.5.0,M10.5.0/3", False)],
)
def test_a_tz_that_the_host_does_not_know_is_named(zone, is_told):
    said = run("perflog", "summary", SAMPLE, env={"TZ": zone}).stderr
    assert (f"TZ={zone} is no zone" in said) == is_told


def test_a_grouping_by_ones_own_parameter_gets_no_remark():
    assert "did you mean" not in summary("--by", "item,colour,size,params.host")
