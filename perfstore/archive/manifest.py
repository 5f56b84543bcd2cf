"""`archive/manifest.json`: the packs that the archive should have, each with its least size.

Each pack is whole by itself, so only this list can show that a copy of the archive lacks one.
It is written when a pack begins, and when the archive is opened or closed.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path

from perflog.internal.files.durable import write_durably
from perfstore.archive.packs import Damaged, Pack


class Manifest:
    """Whoever changes it holds the archive's lock."""

    def __init__(self, directory: Path) -> None:
        self.path = directory / "manifest.json"

    def sizes(self) -> dict[int, int]:
        """The least size of each pack, by its number. It is 0 once retention has come by."""
        try:
            listed = json.loads(self.path.read_bytes())
            return {int(number): int(size) for number, size in listed.items()}
        except FileNotFoundError:
            return {}
        except (ValueError, TypeError, AttributeError) as error:
            raise Damaged(
                f"{self.path} is damaged; restore it from a backup, or delete it"
            ) from error

    def note(self, sizes: Mapping[int, int]) -> None:
        """List these packs too. A size never falls, so a loss stays on record."""
        listed = self.sizes()
        grown = {number: size for number, size in sizes.items() if size > listed.get(number, -1)}
        if grown:
            self.replace(listed | grown)

    def replace(self, sizes: Mapping[int, int]) -> None:
        listed = {f"{number:015d}": size for number, size in sorted(sizes.items())}
        write_durably(self.path, json.dumps(listed, indent=0).encode() + b"\n")


def loss_of(pack: Pack, size: int) -> str | None:
    """Say how a pack falls short of the size that the manifest lists, if it does."""
    if pack.ends.exists():
        return None
    if not pack.path.exists():
        return f"{pack.path if size else pack.ends} is missing"
    if pack.size() < size:
        return f"{pack.path} is cut short: it has {pack.size():,} of {size:,} bytes"
    return None
