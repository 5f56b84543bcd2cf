"""What the packages hold and require, read from their files."""

import re
import subprocess

import pytest

from tests.packages.conftest import built
from tests.support.commands import ROOT

EL9_PERL = "5.032001"


def output(*command):
    return subprocess.check_output(command, cwd=ROOT, text=True)


def listing(package):
    return output(*(["rpm", "-qpl"] if package.suffix == ".rpm" else ["dpkg", "-c"]), package)


@pytest.mark.parametrize("distribution", ["debian12", "debian13", "el9", "el10"])
def test_every_file_of_ours_is_in_a_package(distribution):
    site, store = map(listing, built(distribution))
    programs = ("perflog", "systemdata", "perforator", "perfstore")
    for name in output("git", "ls-files", "etc", *programs).split():
        is_stores = "perfstore" in name or name.startswith("etc/prometheus/")
        assert f"/{name}\n" in (store if is_stores else site)


@pytest.mark.parametrize("distribution", ["el9", "el10"])
def test_an_rpm_requires_only_what_el_has(distribution):
    """The tests install it with --nodeps, so they would not notice."""
    known = re.compile(
        r"/bin/sh|/usr/bin/(env|perl|sh|bash)|/bin/bash|(config|perl|rpmlib|rtld)\(.*|python\(abi\)"
        r"|(ld-linux-[\w-]+|lib(c|dl|gcc_s|m|pthread|rt|stdc\+\+|util|z))\.so\..*"
        r"|ca-certificates|findutils|gawk|perl-interpreter|python3-dateutil|shadow-utils|tzdata"
    )
    lines = output("rpm", "-qpR", *built(distribution)).splitlines()
    assert [line for line in lines if not known.fullmatch(line.split()[0])] == []


def test_the_rpm_requires_the_perl_modules_that_the_hooks_load():
    required = re.findall(r"^perl\((.*)\)", output("rpm", "-qpR", built("el9")[0]), re.M)
    assert {"File::Find", "Getopt::Long", "POSIX"} <= set(required)
    not_core = f"print grep {{ !Module::CoreList::is_core($_, undef, {EL9_PERL}) }} @ARGV"
    assert output("perl", "-l", "-MModule::CoreList", "-e", not_core, *required).strip() == ""
