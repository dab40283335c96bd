"""The live driver. Ports are served on the event loop; decoding, analysis and each sink have threads of their own."""

import asyncio
import gc
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, closing
from threading import Thread
from typing import Any

from aiohttp import web
from msgspec.structs import replace

from spanlife.analyzers.engine import Engine
from spanlife.collector.otlp import http
from spanlife.collector.otlp.intake import Intake
from spanlife.model.errors import ServiceError
from spanlife.model.status import Status
from spanlife.pipeline.config import Config, Endpoint
from spanlife.pipeline.courier import Courier
from spanlife.pipeline.worker import Worker
from spanlife.rules import Rule
from spanlife.sinks import web as web_sink
from spanlife.sinks.notifier import Notifier
from spanlife.stream.contract import Stream
from spanlife.stream.sqlite import SqliteStream

log = logging.getLogger("spanlife")

_DRAIN = 3.0
"""Seconds that work in progress gets at shutdown. Whatever is left is picked up at the next start."""


class Pipeline:
    """A running `serve`."""

    def __init__(self, config: Config, rules: Sequence[Rule], stream: Stream, sinks: Sequence[Notifier]) -> None:
        self._stream, self._max_backlog = stream, config.max_backlog
        self.couriers = [Courier(stream, sink) for sink in sinks]
        self.worker = Worker(stream, Engine(rules, config.policy), self._wake_couriers)
        self.intake = Intake(self.worker.submit, self.unready, int(config.max_request_mb * 2**20))
        self.bound: dict[str, Endpoint] = {}
        self.threads: list[asyncio.Future[None]] = []
        """Each runs until shutdown, so one that finishes has failed."""
        stream.subscribe([sink.name for sink in sinks])

    def unready(self) -> str | None:
        if self._stream.head.records - self.worker.position.records >= self._max_backlog:
            return "analysis has fallen behind"
        return self.worker.trouble and "the state folder cannot be written"

    def status(self, fit: bool) -> Status:
        view = self.worker.view()
        accepted = self._stream.head.records
        report = view.snapshot.report(fit)
        report.input = replace(report.input, accepted=accepted, waiting=accepted - view.position.records)
        sinks = [courier.status() for courier in self.couriers]
        return Status(report, view.snapshot.firing, max(time.time() - view.time, 0), dict(self.intake.requests), sinks)

    def _wake_couriers(self) -> None:
        for courier in self.couriers:
            courier.wake()


@asynccontextmanager
async def running(config: Config, rules: Sequence[Rule]) -> AsyncIterator[Pipeline]:
    """Shutdown is start-up reversed: stop taking input, checkpoint, then let go of the state."""
    sinks = _sinks(config)
    gc.set_threshold(50_000)  # open runs are many small objects with no cycles, not worth scanning often
    async with AsyncExitStack() as stack:
        stream = stack.enter_context(closing(SqliteStream(config.state, config.retention, config.retention_mb << 20)))
        pipeline = Pipeline(config, rules, stream, sinks)
        parts: list[Courier | Worker] = [*pipeline.couriers, pipeline.worker]
        for part in parts:
            pipeline.threads.append(await stack.enter_async_context(_thread(part.run, part.stop)))
        stack.callback(pipeline.intake.close)
        # The web port opens last, so that once it says ready, the receivers are.
        if endpoint := config.otlp_http.endpoint:
            pipeline.bound["OTLP/HTTP"] = await stack.enter_async_context(
                site(http.application(pipeline.intake), endpoint)
            )
        if endpoint := config.otlp_grpc.endpoint:
            pipeline.bound["OTLP/gRPC"] = await stack.enter_async_context(_grpc(pipeline.intake, endpoint))
        if endpoint := config.listen.endpoint:
            pipeline.bound["web"] = await stack.enter_async_context(site(web_sink.application(pipeline), endpoint))
        yield pipeline


async def serve(config: Config, rules: Sequence[Rule], stop: asyncio.Event) -> None:
    async with running(config, rules) as pipeline:
        for name, endpoint in pipeline.bound.items():
            log.info("%s on http://%s", name, endpoint)
        log.info("ready, with %d rules and state in %s", len(rules), config.state)
        endings: list[asyncio.Future[Any]] = [asyncio.ensure_future(stop.wait()), *pipeline.threads]
        for finished in (await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED))[0]:
            finished.result()


def _sinks(config: Config) -> list[Notifier]:
    if not config.webhooks:
        return []
    from spanlife.sinks.webhook import Webhook

    external_url = config.external_url.rstrip("/") or f"http://{config.listen.endpoint or 'localhost'}"
    return [Webhook(url, external_url) for url in dict.fromkeys(config.webhooks)]


@asynccontextmanager
async def _thread(run: Callable[[], None], stop: Callable[[], None]) -> AsyncIterator[asyncio.Future[None]]:
    """A daemon thread, so that a rule or a sink that hangs cannot keep the process from exiting."""
    outcome: Future[None] = Future()

    def main() -> None:
        try:
            run()
            outcome.set_result(None)
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=main, daemon=True).start()
    done = asyncio.wrap_future(outcome)
    try:
        yield done
    finally:
        stop()
        await asyncio.wait([done], timeout=_DRAIN)


@asynccontextmanager
async def site(app: web.Application, endpoint: Endpoint) -> AsyncIterator[Endpoint]:
    runner = web.AppRunner(app, access_log=None, auto_decompress=False, shutdown_timeout=_DRAIN)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, *endpoint).start()
        except OSError as error:
            raise _cannot_listen(endpoint, error.strerror) from None
        yield Endpoint(endpoint.host, runner.addresses[0][1])
    finally:
        await runner.cleanup()


@asynccontextmanager
async def _grpc(intake: Intake, endpoint: Endpoint) -> AsyncIterator[Endpoint]:
    from spanlife.collector.otlp import grpc

    server = grpc.server(intake)
    try:
        port = server.add_insecure_port(str(endpoint))
    except RuntimeError:
        raise _cannot_listen(endpoint, "it is in use, or not an address of this machine") from None
    await server.start()
    try:
        yield Endpoint(endpoint.host, port)
    finally:
        await server.stop(_DRAIN)


def _cannot_listen(endpoint: Endpoint, cause: str | None) -> ServiceError:
    return ServiceError(
        f"cannot listen on {endpoint}: {cause}; choose another with --otlp-http, --otlp-grpc or --listen"
    )
