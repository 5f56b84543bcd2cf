"""The store on Debian's real IGTF bundle."""

import re
import shutil
from pathlib import Path

import pytest

from perflog.internal.net.certificates import read_ca_directory
from perfstore.trust.lists import dn_key
from perfstore.trust.namespaces import (
    parse_namespaces,
    parse_signing_policy,
    permits,
    read_namespaces,
)
from tests.support.serving import line
from tests.support.store import StoreProcess

BUNDLE = Path("/usr/share/igtf-policy/classic")
NORDUGRID = "/O=Grid/O=NorduGrid/CN=NorduGrid Certification Authority 2015"

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def directory():
    return read_ca_directory(BUNDLE)


def test_every_ca_loads_and_chains_to_a_root(directory):
    assert directory.problems == []
    assert len(list(directory)) == len({path.read_bytes() for path in BUNDLE.glob("*.[0-9]")}) > 50
    assert directory.cas[NORDUGRID][0].serial == 0
    for ca in directory:
        root = directory.chain(ca)[-1]
        assert root.issued(root), ca.subject


@pytest.mark.parametrize(
    ("form", "parse", "keyword"),
    [
        ("namespaces", parse_namespaces, "PERMIT|DENY"),
        ("signing_policy", parse_signing_policy, '"/'),
    ],
)
def test_no_rule_of_any_file_is_lost(form, parse, keyword):
    paths = list(BUNDLE.glob(f"*.{form}"))
    assert len(paths) > 50
    for path in paths:
        text = re.sub(r"(?m)^\s*#.*", "", path.read_text())
        assert len(parse(path.read_bytes())) == len(re.findall(keyword, text)), path


def test_every_ca_has_rules_which_admit_its_intermediates_and_no_other_root(directory):
    namespaces = read_namespaces(directory)
    assert namespaces.problems == []
    (nordugrid,) = directory.cas[NORDUGRID]
    for ca in directory:
        assert namespaces.objection(directory.chain(ca)) is None
        assert permits(namespaces.rules[dn_key(ca.attributes)], nordugrid) == (ca is nordugrid)


def test_the_store_serves_on_the_bundle_without_complaint(tmp_path, authority):
    shutil.copytree(BUNDLE, authority.ca_dir, dirs_exist_ok=True)
    authority.publish_crl()
    with StoreProcess(tmp_path / "store", authority) as store:
        assert store.put(authority.host("ce1.example.org"), "f", line()).status_code == 201
    assert f"read {len(list(read_ca_directory(BUNDLE))) + 1} CAs" in store.log
    assert "warning" not in store.log.lower()
