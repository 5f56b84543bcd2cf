"""The line with which A-REX's start script reads our hook."""

from __future__ import annotations

import re
import shlex
from pathlib import Path

from perforator.enabling.installation import shipped
from perforator.enabling.plan import Plan, appended, without
from systemdata.arc_writers import START_FILES

_MARK = "# Added by perforator enable. With arc-perflog gone, this line does nothing.\n"
#: Our own line, or one that was written by hand.
_LINE = re.compile(
    rf"^({re.escape(_MARK)})?([ \t]*)(?:\[.*\] *(?:\|\||&&) *)?(?:\.|source) [^#;\n]*"
    r"""/arc-arex\.sh["']?[ \t\r]*(?:#.*)?(?:\n|\Z)""",
    re.M,
)


def add_hook(plan: Plan, root: Path) -> None:
    """Add the line, or point the one that is there at this installation."""
    sysconfig, default = (root / name for name in START_FILES)
    is_el = sysconfig.exists() or (sysconfig.parent.is_dir() and not default.exists())
    path = sysconfig if is_el else default
    script = shlex.quote(str(shipped("arc-arex.sh")))
    line, text = f"[ ! -r {script} ] || . {script}\n", plan.read(path)
    if text and _LINE.search(text):
        plan.write(path, _LINE.sub(lambda old: (old[1] or "") + old[2] + line, text))
    else:
        plan.write(path, appended(text, _MARK + line))


def remove_hook(plan: Plan, root: Path) -> None:
    for path in (root / name for name in START_FILES):
        while (text := plan.read(path)) and (found := _LINE.search(text)):
            if found[1]:
                plan.write(path, without(text, *found.span()))
            else:
                # An indented line may be all that an `if` holds, and that must not become empty.
                nothing = f"{found[2]}:\n" if found[2] else ""
                plan.write(path, text[: found.start()] + nothing + text[found.end() :])
