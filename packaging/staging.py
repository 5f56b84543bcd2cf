"""The files of one package, laid out as they will be installed.

Each package has a virtual environment of its own, /usr/lib/PACKAGE, made from the distribution's
Python. It holds the wheels that the distribution lacks, where no other program sees them.
"""

from __future__ import annotations

import os
import platform
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import tomllib
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
STORE = "arc-perflog-store"

_BIN = Path(sys.executable).parent
#: How the files in etc/ name a pip install's commands.
_PIP_PREFIX = "/opt/arc-perflog/"
#: What the wheels bring that only their developers, or plotly's Python code, need.
_UNUSED = (
    *("bin", "share", "etc", ".lock", "_plotly_utils", "narwhals*"),
    *("**/tests", "**/*.a", "**/*.h", "**/*.pyi"),
    "yaml/_yaml.*.so",  # It embeds libyaml. Apprise imports PyYAML, which does without it.
)
_STORE_EXTRAS = ("store", "opensearch")
#: opensearch-py asks for this, and so for 20 MB of gRPC, which only its gRPC transport loads.
_LEFT_OUT = ("opensearch-protobufs",)
_SYSTEM_CAS = {
    "deb": "/etc/ssl/certs/ca-certificates.crt",
    "rpm": "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
}
_COMPLETIONS = {"bash": "bash-completion/completions/{}", "zsh": "zsh/vendor-completions/_{}"}


@dataclass(frozen=True)
class Package:
    """One package for one distribution, as distributions.toml describes it."""

    name: str
    format: str
    glibc: str
    python: str
    #: Where that Python finds the distribution's modules.
    modules: str
    #: The distribution's package for each library that it supplies.
    supplied: dict[str, str]

    @property
    def requirements(self) -> list[Requirement]:
        extras = _STORE_EXTRAS if self.name == STORE else ()
        lines = [line for extra in extras for line in PROJECT["optional-dependencies"][extra]]
        needed = map(Requirement, PROJECT["dependencies"] + lines)
        return [requirement for requirement in needed if requirement.name != PROJECT["name"]]

    @property
    def dependencies(self) -> list[tuple[str, str]]:
        """The distribution's packages that are needed, each with its lowest version."""
        lowest = {
            canonicalize_name(requirement.name): bound.version
            for requirement in self.requirements
            for bound in requirement.specifier
            if bound.operator == ">="
        }
        return [(package, lowest[library]) for library, package in self.supplied.items()]

    @property
    def commands(self) -> list[str]:
        return [name for name in PROJECT["scripts"] if self.owns(name)]

    def owns(self, path: object) -> bool:
        """Whether a command, a man page or a file of etc/ goes in this package."""
        return ("perfstore" in str(path) or "prometheus" in str(path)) == (self.name == STORE)


def unpack_wheel(scratch: Path) -> Path:
    """Build the project's wheel, and return the directory that it was installed in."""
    _uv("build", "--wheel", "--out-dir", scratch, ROOT)
    (wheel,) = scratch.glob("*.whl")
    _uv("pip", "install", "--no-deps", "--target", scratch / "wheel", wheel)
    return scratch / "wheel"


def stage(package: Package, wheel: Path, tree: Path) -> None:
    home = f"/usr/lib/{package.name}"
    private = _make_environment(package, tree / home[1:])
    _add_libraries(package, private)
    if package.name == STORE:
        # The store has its own copy of perflog, because on EL9 it runs on a newer Python.
        code, destination = ["perflog", "perfstore"], private
    else:
        # Any program on the host can import the loggers, which need no library.
        code, destination = package.commands, tree / package.modules[1:]
    for name in code:
        shutil.copytree(wheel / name, destination / name)
    for command in package.commands:
        _add_command(package, command, tree)
    _add_shared_files(package, wheel, tree)


def _make_environment(package: Package, home: Path) -> Path:
    _write(home / "pyvenv.cfg", "home = /usr/bin\ninclude-system-site-packages = false\n")
    (home / "bin").mkdir()
    (home / "bin/python").symlink_to(f"../../../bin/python{package.python}")
    (home / "share").symlink_to("../../share")
    for command in package.commands:
        (home / "bin" / command).symlink_to(f"../../../bin/{command}")
    private = home / f"lib/python{package.python}/site-packages"
    # This takes the distribution's modules, and leaves out what pip has put in /usr/local.
    _write(private / "distribution.pth", f"{package.modules}\n")
    return private


def _add_libraries(package: Package, private: Path) -> None:
    machine = f"{platform.machine()}-manylinux_{package.glibc.replace('.', '_')}"
    _uv(
        *("pip", "install", "--target", private, "--only-binary", ":all:", "--excludes", "-"),
        *("--python-version", package.python, "--python-platform", machine, "--link-mode", "copy"),
        *map(str, package.requirements),
        given="\n".join([*package.supplied, *_LEFT_OUT]),
    )
    # The dashboard takes one script from plotly, and never imports it.
    plotly = [*private.glob("plotly/*"), *private.glob("plotly/package_data/*")]
    needed = ("__init__.py", "package_data", "plotly.min.js")
    unused = [path for path in plotly if path.name not in needed]
    unused += (path for pattern in _UNUSED for path in private.glob(pattern))
    subprocess.run(["rm", "-rf", "--", *unused], check=True)
    for path in private.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)
    # A webhook is trusted by the CAs that the host trusts, as with a distribution's own certifi.
    for bundle in private.glob("certifi/cacert.pem"):
        bundle.unlink()
        bundle.symlink_to(_SYSTEM_CAS[package.format])


def _add_command(package: Package, command: str, tree: Path) -> None:
    module, function = PROJECT["scripts"][command].split(":")
    python = f"/usr/lib/{package.name}/bin/python"
    script = f"#!{python} -I\nfrom {module} import {function}\n\n{function}()\n"
    _write(tree / "usr/bin" / command, script).chmod(0o755)
    for shell, place in _COMPLETIONS.items():
        if package.format == "rpm":
            place = place.replace("vendor-completions", "site-functions")
        asking = {**os.environ, f"_{command.upper()}_COMPLETE": f"{shell}_source"}
        completion = subprocess.check_output([_BIN / command], env=asking, text=True)
        _write(tree / "usr/share" / place.format(command), completion)


def _add_shared_files(package: Package, wheel: Path, tree: Path) -> None:
    for source in (wheel / "share").rglob("*"):
        name = source.relative_to(wheel)
        if not source.is_file() or not package.owns(name):
            continue
        text = source.read_text()
        if source.is_relative_to(wheel / "share/arc-perflog"):
            text = text.replace(_PIP_PREFIX, "/usr/")
        if source.parent.name == "systemd":
            _write(tree / "usr/lib/systemd/system" / source.name, text)
        _write(tree / "usr" / name, text).chmod(0o755 if text.startswith("#!") else 0o644)
    manual = tree / "usr/share/doc" / package.name
    shutil.copytree(ROOT / "docs", manual / "docs")
    for page in ("README.md", "CHANGELOG.md"):
        shutil.copy(ROOT / page, manual)


def _write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def _uv(*arguments: object, given: str = "") -> None:
    command = [str(_BIN / "uv"), "--quiet", *map(str, arguments), "--python", sys.executable]
    subprocess.run(command, input=given, text=True, check=True)
