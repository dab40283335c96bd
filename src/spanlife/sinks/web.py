"""The web port: metrics, the report, alerts and health."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Protocol

import msgspec
from aiohttp import web

from spanlife.model.access import permits
from spanlife.model.status import Status
from spanlife.sinks import prometheus, terminal

_JSON, _TEXT = "application/json", "text/plain; charset=utf-8"


class Live(Protocol):
    def status(self, fit: bool) -> Status:
        """May block. With `fit`, the report's half-lives are fitted afresh."""

    def unready(self) -> str | None:
        """Why input would be refused right now."""


def application(live: Live, token: str | None) -> web.Application:
    """The health routes need no token, since they say nothing of any agent."""

    def page(content_type: str, render: Callable[[], bytes]) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handle(request: web.Request) -> web.Response:
            if not permits(token, request.headers.get("Authorization")):
                return web.Response(
                    status=401, text="a bearer token is needed\n", headers={"WWW-Authenticate": "Bearer"}
                )
            headers = {"Content-Type": content_type, "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
            return web.Response(body=await asyncio.to_thread(render), headers=headers)

        return handle

    def alerts() -> bytes:
        status = live.status(fit=False)
        return msgspec.json.encode({"firing": status.firing, "transitions": status.report.alerts})

    async def healthy(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_: web.Request) -> web.Response:
        reason = live.unready()
        return web.Response(status=503 if reason else 200, text=f"{reason or 'ready'}\n")

    app = web.Application()
    app.add_routes(
        [
            web.get("/", page(_TEXT, lambda: terminal.plain(live.status(fit=True).report).encode())),
            web.get("/metrics", page(prometheus.CONTENT_TYPE, lambda: prometheus.exposition(live.status(fit=False)))),
            web.get("/api/report", page(_JSON, lambda: msgspec.json.encode(live.status(fit=True).report))),
            web.get("/api/alerts", page(_JSON, alerts)),
            web.get("/healthz", healthy),
            web.get("/readyz", ready),
        ]
    )
    return app
