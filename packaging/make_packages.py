"""`make_packages.py [DISTRIBUTION]...` builds both packages in dist/DISTRIBUTION/.

PACKAGE_RELEASE numbers a rebuild of the same version, and PACKAGER names who made it.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from email.utils import formatdate
from pathlib import Path
from typing import Any

import tomllib
from staging import ROOT, STORE, Package, stage, unpack_wheel

from perflog.internal.version import __version__

HERE = Path(__file__).parent
RELEASE = os.environ.get("PACKAGE_RELEASE", "1")
PACKAGER = os.environ.get("PACKAGER", "arc-perflog developers <packages@arc-perflog.example>")


def main(names: list[str]) -> None:
    distributions = tomllib.loads((HERE / "distributions.toml").read_text())
    if unknown := set(names) - set(distributions):
        sys.exit(f"no distribution {', '.join(unknown)}; there are {', '.join(distributions)}")
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="arc-perflog-packages-") as scratch:
        wheel = unpack_wheel(Path(scratch))
        for name in names or distributions:
            built = _build(distributions[name], wheel, Path(scratch, name))
            destination = ROOT / "dist" / name
            shutil.rmtree(destination, ignore_errors=True)
            destination.mkdir(parents=True)
            for file in built:
                print(Path(shutil.copy(file, destination)).relative_to(ROOT))


def _build(distribution: dict[str, Any], wheel: Path, work: Path) -> list[Path]:
    packages = [
        Package(name, distribution["format"], distribution["glibc"], **distribution[name])
        for name in ("arc-perflog", STORE)
    ]
    source = work / "arc-perflog"
    for package in packages:
        stage(package, wheel, source / "staged" / package.name)
    build = {"deb": _build_debs, "rpm": _build_rpms}[distribution["format"]]
    build(packages, distribution["suffix"], source)
    return sorted(work.rglob(f"*.{distribution['format']}"))


def _build_debs(packages: list[Package], suffix: str, source: Path) -> None:
    debian = shutil.copytree(HERE / "debian", source / "debian")
    control = debian / "control"
    control.write_text(control.read_text().replace("@PACKAGER@", PACKAGER))
    (debian / "changelog").write_text(
        f"arc-perflog ({__version__}-{RELEASE}+{suffix}) stable; urgency=medium\n\n"
        f"  * Build version {__version__}.\n\n -- {PACKAGER}  {formatdate(localtime=True)}\n"
    )
    for package in packages:
        needed = [f"python{package.python}", "python3"]
        needed += [f"{name} (>= {lowest})" for name, lowest in package.dependencies]
        (debian / f"{package.name}.depends").write_text(", ".join(needed))
    _quietly(["dpkg-buildpackage", "--build=binary", "--no-sign"], source)


def _build_rpms(packages: list[Package], suffix: str, source: Path) -> None:
    macros = {
        "_topdir": source.parent,
        "dist": f".{suffix}",
        "our_packager": PACKAGER,
        "our_release": RELEASE,
        "our_version": __version__,
        "staged": source / "staged",
    }
    for part, package in zip(("site", "store"), packages):
        needed = [f"python(abi) = {package.python}"]
        needed += [f"{name} >= {lowest}" for name, lowest in package.dependencies]
        needed += [f"perl({name})" for name in _perl_modules(source / "staged" / package.name)]
        macros[f"{part}_requires"] = ", ".join(needed)
        macros[f"{part}_modules"] = package.modules
    defined = [f"--define={name} {value}" for name, value in macros.items()]
    _quietly(["rpmbuild", "-bb", *defined, str(HERE / "arc-perflog.spec")], source)


def _perl_modules(tree: Path) -> list[str]:
    """The modules that the hooks load. EL9 has each of Perl's core modules in its own package."""
    scripts = "".join(path.read_text() for path in tree.glob("usr/share/arc-perflog/**/*.p[lm]"))
    loaded = re.findall(r"(?:^|[;{]) *(?:use|require) +(?!v\d)([A-Za-z][\w:]*)", scripts, re.M)
    return sorted({name for name in loaded if not name.startswith("Perflog")})


def _quietly(command: list[str], directory: Path) -> None:
    result = subprocess.run(
        command, cwd=directory, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    if result.returncode:
        sys.exit(f"{result.stdout}{command[0]} failed")


if __name__ == "__main__":
    main(sys.argv[1:])
