"""The manual: its examples run, its links lead somewhere, and its man pages match `--help`."""

import os
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from perflog.internal.config.fields import OPTIONS
from perflog.internal.diagnoses.table import cases
from perflog.internal.records.record import format_time
from scripts import diagnoses_page, man_pages
from tests.support.commands import ROOT

MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "benchmarks/README.md", *MANUAL]


def name(page):
    return str(page.relative_to(ROOT))


def examples(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```$", page.read_text(), re.M | re.S)


def against(store, code):
    """Point an example's client at a real store, which holds one slow call."""
    now = format_time(datetime.now(UTC))
    line = f"{now}, -, -, backends, -, -, lrmscalltiming, command=squeue, 75 s\n"
    store.put(store.authority.host("ce1.example.org"), "f", line)
    files = {"cert": store.reader.cert, "key": store.reader.key, "ca_dir": store.authority.ca_dir}
    arguments = ", ".join(f"{key}={str(path)!r}" for key, path in files.items())
    return re.sub(r"Client\(.*?\)", f"Client({store.url!r}, {arguments})", code)


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.M | re.S)


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=name)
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


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    listed = (ROOT / "README.md").read_text()
    assert [page for page in MANUAL if f"({name(page)})" not in listed] == []


def test_the_page_on_diagnoses_is_current():
    assert diagnoses_page.PAGE.read_text() == diagnoses_page.page(), "run: make man"
    assert {f"## {case.diagnosis}" for case in cases()} <= set(diagnoses_page.page().splitlines())


def test_the_pages_that_the_source_points_to_exist():
    folders = ("benchmarks", "etc", "man", "perflog", "perforator", "perfstore", "systemdata")
    files = (path for folder in folders for path in (ROOT / folder).rglob("*"))
    texts = (path.read_bytes() for path in files if path.is_file() and path.suffix != ".pyc")
    named = {each.decode() for text in texts for each in re.findall(rb"docs/[\w/-]+\.md", text)}
    assert named and named <= set(map(name, MANUAL))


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


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=name)
def test_a_page_whose_examples_log_keeps_their_records_out_of_the_hosts_own(page):
    logs = any(re.search(r"perflog (log|stat|time) ", code) for _, code in examples(page))
    assert not logs or "PERFLOG_DIR=" in page.read_text()
