"""These tests take the packages that `make packages` has put in dist/."""

import pytest

from tests.interop.rigs.sandbox import Sandbox
from tests.support.commands import ROOT

_OVERLAY = """
for directory in /usr /var/lib /var/cache; do
    mkdir -p /run/upper$directory /run/work$directory
    mount -t overlay none $directory \
        -o lowerdir=$directory,upperdir=/run/upper$directory,workdir=/run/work$directory
done
rm -f /usr/sbin/policy-rc.d
"""


def built(distribution):
    """The compute element's package and the store's."""
    packages = sorted((ROOT / "dist" / distribution).iterdir(), key=lambda p: "store" in p.name)
    assert len(packages) == 2, "run: make packages"
    return packages


@pytest.fixture
def host():
    """A sandbox in which installing a package leaves this machine as it was."""
    with Sandbox() as sandbox:
        sandbox.shell(_OVERLAY)
        yield sandbox
