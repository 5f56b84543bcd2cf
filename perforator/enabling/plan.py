"""Changes to a host that are worked out first, and then made all together or not at all."""

from __future__ import annotations

import difflib
import errno
import os
import re
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from perflog.internal.errors import PerflogError, UsageError, describe
from perflog.internal.files.durable import replacing
from perflog.internal.net.https import without_secrets


@dataclass
class Action:
    """A change that is not an edit of a file. `act` adds to the stack whatever takes it back."""

    summary: str
    act: Callable[[ExitStack], object]

    def describe(self) -> list[str]:
        return [self.summary]

    def make(self, undo: ExitStack) -> None:
        self.act(undo)


@dataclass
class Edit:
    """A file's text before and after. `None` means that there is no file."""

    path: Path
    before: str | None
    after: str | None

    def describe(self) -> list[str]:
        verb = "create" if self.before is None else "remove" if self.after is None else "change"
        old, new = ((text or "").splitlines() for text in (self.before, self.after))
        # No lines of context are shown, since arc.conf can hold passwords.
        lines = [line for line in difflib.ndiff(old, new) if line[0] in "+-" and line[1:].strip()]
        shown = (re.sub(r"\w+://.*", lambda url: without_secrets(url[0]), line) for line in lines)
        return [f"{verb} {self.path}", *(f"    {line}" for line in shown)]

    def make(self, undo: ExitStack) -> None:
        target = Path(os.path.realpath(self.path))
        if self.after is None:
            self.path.unlink()
            if not target.exists():
                undo.callback(_write, target, self.before or "")
            else:
                undo.callback(self.path.symlink_to, target)
        elif self.before is None:
            make_directories(target.parent, undo)
            undo.callback(_remove_if_made, target)
            _write(target, self.after)
        else:
            undo.callback(_write, target, self.before)
            _write(target, self.after)


class Plan:
    """The changes in the order in which they are to be made."""

    def __init__(self) -> None:
        self._changes: list[Action | Edit] = []
        self._edits: dict[Path, Edit] = {}

    @property
    def changes(self) -> list[Action | Edit]:
        return [c for c in self._changes if not isinstance(c, Edit) or c.before != c.after]

    def read(self, path: Path) -> str | None:
        """A file's text as it will be after the changes so far, or `None` if there is no file."""
        return self._edits[path].after if path in self._edits else _read(path)

    def write(self, path: Path, text: str | None) -> None:
        """Plan to give a file this text, or with `None` to remove it."""
        if text == self.read(path):
            return
        if path not in self._edits:
            self._edits[path] = Edit(path, _read(path), text)
            self._changes.append(self._edits[path])
        self._edits[path].after = text

    def add(self, summary: str, act: Callable[[ExitStack], object]) -> None:
        self._changes.append(Action(summary, act))

    def carry_out(self) -> None:
        """Make every change. After a failure or an interrupt, those made so far are undone."""
        failure = "interrupted"
        try:
            with ExitStack() as undo:
                for change in self.changes:
                    try:
                        change.make(undo)
                    except OSError as error:
                        cause = error.strerror or describe(error)
                        failure = f"cannot {change.describe()[0]} ({cause})"
                        remedy = "; run this as root" if error.errno == errno.EACCES else ""
                        raise PerflogError(f"{failure}, so nothing was changed{remedy}") from error
                undo.pop_all()
        except OSError as error:
            raise PerflogError(
                f"{failure}, and an earlier change could not be undone: {describe(error)}"
            ) from error


def appended(text: str | None, addition: str, newline: str = "\n") -> str:
    """`text` with `addition` at its end, in such a way that `without` gives `text` back."""
    return addition if text is None else text + f"\n{addition}".replace("\n", newline)


def without(text: str, start: int, end: int) -> str | None:
    """`text` less the lines that `appended` put at this place. `None` if it made the file."""
    head, tail = text[:start], text[end:]
    if not head:
        return tail or None
    trimmed = re.sub(r"\r?\n\Z", "", head)
    return trimmed + tail if trimmed.endswith("\n") or not tail else head + tail


def make_directories(path: Path, undo: ExitStack) -> list[Path]:
    """Create `path` and its parents as needed, open to all whatever the umask. Return them."""
    missing = [each for each in (path, *path.parents) if not os.path.lexists(each)][::-1]
    for directory in missing:
        directory.mkdir()
        undo.callback(directory.rmdir)
        directory.chmod(0o755)
    return missing


def _remove_if_made(path: Path) -> None:
    if path.exists():  # On a read-only mount, `unlink` fails even for a missing file.
        path.unlink()


def _read(path: Path) -> str | None:
    if not path.exists():
        return None
    if not path.is_file():
        raise UsageError(f"{path} is not a regular file, so it cannot be edited")
    content = path.read_bytes()
    if b"\0" in content:
        raise UsageError(f"{path} is not text in UTF-8 or Latin-1; save it as UTF-8")
    return os.fsdecode(content)


def _write(path: Path, text: str) -> None:
    """Replace the content, and keep the file's owner, mode, ACL and SELinux label."""
    content = os.fsencode(text)
    if _read(path) == text:
        return
    try:
        with replacing(path, 0o644) as file:
            if path.exists():
                status = path.stat()
                os.fchown(file.fileno(), status.st_uid, status.st_gid)
                shutil.copystat(path, f"/proc/self/fd/{file.fileno()}")
            file.write(content)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        path.write_bytes(content)  # A file that is mounted into a container cannot be replaced.
