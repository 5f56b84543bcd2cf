"""The manual: its examples run, its links lead somewhere, and its man pages match `--help`."""

import os
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from perflog.internal.config.load import OPTIONS
from perflog.internal.records.record import format_time
from scripts import man_pages
from tests.support.commands import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```$", page.read_text(), re.M | re.S)


def against(store, code):
    """Point an example's client at a real store, which holds one slow call."""
    now = format_time(datetime.now(UTC))
    line = f"{now}, -, -, backends, -, -, lrmscalltiming, command=squeue, 75 s\n"
    store.put(store.authority.host("ce1.example.org"), "f", line)
    files = {"cert": store.reader.cert, "key": store.reader.key, "ca_dir": store.authority.ca_dir}
    arguments = ", ".join(f"{name}={str(path)!r}" for name, path in files.items())
    return re.sub(r"Client\(.*?\)", f"Client({store.url!r}, {arguments})", code)


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.M | re.S)


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, tmp_path, request):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "PERFLOG_DIR": "./perf"}
    for language, code in examples(page):
        if "Client(" in code:
            code = against(request.getfixturevalue("store"), code)
        interpreter = [sys.executable] if language == "python" else ["bash", "-eu"]
        result = subprocess.run(
            [*interpreter, "-c", code],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, f"{code}\n{result.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    listed = (ROOT / "README.md").read_text()
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in listed] == []


@pytest.mark.parametrize("page", ["docs/reference/configuration.md", "man/man5/perflog.conf.5"])
def test_every_option_is_documented(page):
    assert [option for option in OPTIONS if option not in (ROOT / page).read_text()] == []


@pytest.mark.parametrize("program", man_pages.PROGRAMS)
def test_the_man_page_is_current_and_every_command_has_an_example_and_a_version(program):
    stored = (man_pages.DIRECTORY / f"{program}.1").read_text()
    assert stored == man_pages.page(program), "run: make man"
    for context in man_pages.contexts(program):
        shown = context.get_help()
        assert "Example" in shown and "--version" in shown, context.command_path


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_a_page_whose_examples_log_keeps_their_records_out_of_the_hosts_own(page):
    logs = any(re.search(r"perflog (log|stat|time) ", code) for _, code in examples(page))
    assert not logs or "PERFLOG_DIR=" in page.read_text()
