"""`GET /v1/whoami`: any trusted caller's name and rights."""

from __future__ import annotations

from aiohttp import web

from perfstore.http import access


def add_routes(app: web.Application) -> None:
    app.router.add_get("/v1/whoami", _whoami)


async def _whoami(request: web.Request) -> web.Response:
    caller = access.caller(request)
    return web.json_response(
        {
            "name": caller.name,
            "names": caller.names,
            "subject": caller.subject,
            "issuer": caller.issuer,
            "kind": caller.kind,
            "upload": caller.name is not None,
            "reader": caller.is_reader,
            "warnings": caller.warnings,
        }
    )
