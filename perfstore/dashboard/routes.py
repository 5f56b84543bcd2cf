"""From a request to a page, and from a failure to a page that explains it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from aiohttp import web

from perflog.internal.words import sentence
from perfstore.dashboard import fleet, host, incident, job, jobs, live, metric, releases
from perfstore.dashboard.question import Question
from perfstore.dashboard.rendering import render
from perfstore.dashboard.slips import slips
from perfstore.http import access, lanes
from perfstore.http.errors import Refusal, as_refusal
from perfstore.http.keys import SETTINGS
from perfstore.http.settings import LocalSettings

Page = Callable[[Question], dict[str, Any]]

_PAGES: dict[str, tuple[str, Page]] = {
    "/": ("fleet", fleet.page),
    "/host": ("host", host.page),
    "/incident": ("incident", incident.page),
    "/metric": ("metric", metric.page),
    "/releases": ("releases", releases.page),
    "/job": ("job", job.page),
    "/jobs": ("jobs", jobs.page),
    "/live": ("live", live.page),
}


#: The pages whose filter tests records, and which leave it to us to name its slips.
_FILTERED = ("fleet", "host", "metric", "releases", "live")


def add_routes(app: web.Application) -> None:
    for path, (template, page) in _PAGES.items():
        app.router.add_get(path, partial(_page, template, page))
    for file in _static_files():
        app.router.add_get(f"/static/{file.name}", partial(_static, file))


def _static_files() -> list[Path]:
    files = list(Path(__file__).with_name("static").iterdir())
    plotly = find_spec("plotly")  # Only its JavaScript is used, so it is never imported.
    if plotly and plotly.origin:
        files.append(Path(plotly.origin).parent / "package_data/plotly.min.js")
    return files


async def _static(file: Path, request: web.Request) -> web.StreamResponse:
    access.caller(request)  # Any trusted caller: the page that refuses one needs its style.
    return web.FileResponse(file, headers={"Cache-Control": "private, no-cache"})


async def _page(template: str, page: Page, request: web.Request) -> web.Response:
    if page is live.page:
        access.require_reader(request)
    question = Question(request.path, dict(request.query))
    question.store = access.view(request)
    shell = _shell(request, question, template, has_live=question.store.names is None)

    def html() -> str:
        _ = question.zone  # A mistake in it must be found before a template needs it.
        values: dict[str, Any] = {"focus": None, **page(question)}
        warnings = list(map(sentence, question.store.condition().notes()))
        if template in _FILTERED:
            said = values["answer"].sentences if "answer" in values else ()
            warnings += [slip for slip in slips(question) if slip not in said]
        return render(template, **shell, **values, status=200, warnings=warnings)

    try:
        return web.Response(text=await lanes.run(request, html), content_type="text/html")
    except Refusal:
        raise
    except Exception as error:
        return _error_page(as_refusal(error), shell)


def refusal_page(request: web.Request, refusal: Refusal) -> web.Response:
    """What a browser is shown of a request that got no further than the gate or the router."""
    question = Question(request.path, dict(request.query))
    return _error_page(refusal, _shell(request, question, "error", has_live=False))


def _shell(request: web.Request, question: Question, page: str, has_live: bool) -> dict[str, Any]:
    """What the base template needs. A caller who is refused learns nothing of the store."""
    settings = request.app[SETTINGS]
    return {
        "page": page,
        "question": question,
        "has_live": has_live,
        "notice": None if page == "error" else settings.notice,
        "is_local": isinstance(settings, LocalSettings),
        "is_on_loopback": access.is_local(request),
    }


def _error_page(refusal: Refusal, shell: dict[str, Any]) -> web.Response:
    html = render("error", **shell, status=refusal.status, cause=str(refusal), warnings=())
    return web.Response(
        text=html, content_type="text/html", status=refusal.status, headers=refusal.headers
    )
