"""The source of earlier releases, from the repository's history."""

import subprocess

import pytest

from tests.support.commands import ROOT

COMMITS = {"0.1.0": "ab12fc9", "0.2.0": "b6e5b71"}
*EARLIER, LAST = COMMITS


def released_tree(version, directory):
    """Unpack a release there. With that as the working directory, `python -m` runs its code."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", COMMITS[version]], capture_output=True)
    if archive.returncode:
        pytest.skip("this copy has no git history, where the releases are")
    subprocess.run(["tar", "-x", "-C", directory], input=archive.stdout, check=True)
    return directory
