"""Pins all that users may rely on. A line may be added to surface.txt; none may go or change.

After adding to the surface, run `python -m tests.system.test_surface`.
"""

import importlib
import inspect
import re
import tempfile
from pathlib import Path

import click

from perfstore.demo.authority import Authority
from perfstore.http.settings import ServeSettings
from perfstore.server.app import create_app
from perfstore.store import Store
from perfstore.trust.reload import Trust
from scripts import man_pages
from tests.support.commands import ROOT

PINNED = Path(__file__).with_name("surface.txt")
#: What only the dashboard's own pages ask for.
OF_THE_PAGES = ("/static/", "/live/")


def signature(function):
    """Without annotations, which may be reworded."""
    found = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in found.parameters.values()]
    return str(found.replace(parameters=bare, return_annotation=found.empty))


def python_names(module):
    for name in module.__all__:
        thing, path = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.ismodule(thing):
            yield from python_names(thing)
        elif inspect.isclass(thing):
            fields = getattr(thing, "_fields", None)
            made_by_users = name == "Client"
            yield path + (signature(thing) if made_by_users else f" {fields}" if fields else "")
            for member in sorted(vars(thing)):
                method = getattr(thing, member)
                if member[0] != "_" and member not in (fields or ()):
                    yield f"{path}.{member}{signature(method) if callable(method) else ''}"
        else:
            yield path + signature(thing)


def c_functions():
    header = (ROOT / "perflog/jobmon/c/jobmon.h").read_text()
    for declaration in re.findall(r"^(?!typedef)\w[\w *]*jobmon_\w+\([^;]*;", header, re.M):
        yield " ".join(declaration.split())


def commands():
    for program in man_pages.PROGRAMS:
        for context in man_pages.contexts(program):
            arguments = context.command.collect_usage_pieces(context)[1:]
            yield " ".join([context.command_path, *arguments])
            for option in context.command.params:
                if isinstance(option, click.Option) and option.name != "version":
                    yield from (f"{context.command_path} {flag}" for flag in option.opts)


def routes(home):
    authority = Authority(home)
    server = authority.host("localhost")
    (home / "readers").touch()
    files = {
        "cert": server.cert,
        "key": server.key,
        "ca_dir": authority.ca_dir,
        "readers": home / "readers",
    }
    with Store(home / "data") as store:
        settings = ServeSettings(home / "data", "127.0.0.1", 0, **files)
        trust = Trust(**files, bans=None, robots=None, require_crl=False)
        for route in create_app(settings, store, trust).router.routes():
            if route.method != "HEAD" and not route.resource.canonical.startswith(OF_THE_PAGES):
                yield f"{route.method} {route.resource.canonical}"


def surface(home):
    modules = map(importlib.import_module, ("perflog", "perfstore.client"))
    names = [name for module in modules for name in python_names(module)]
    return [*names, *c_functions(), *commands(), *sorted(routes(home))]


def test_the_api_the_commands_and_the_routes_are_as_pinned(tmp_path):
    assert surface(tmp_path) == PINNED.read_text().splitlines()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        PINNED.write_text("".join(f"{line}\n" for line in surface(Path(scratch))))
