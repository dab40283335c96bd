"""The live driver. Ports are served on the event loop; decoding, analysis and each sink have threads of their own."""

import asyncio
import gc
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import partial
from threading import Thread
from typing import Any

from msgspec.structs import replace

from spanlife.analyzers.engine import Engine
from spanlife.collector.otlp import http
from spanlife.collector.otlp.intake import Intake
from spanlife.model.records import Batch
from spanlife.model.status import Status
from spanlife.pipeline import ports, privacy
from spanlife.pipeline.config import Config
from spanlife.pipeline.courier import Courier
from spanlife.pipeline.follower import Follower
from spanlife.pipeline.worker import Worker
from spanlife.rules import Rule
from spanlife.sinks import web as web_sink
from spanlife.sinks.notifier import Notifier
from spanlife.stream.contract import Stream
from spanlife.stream.sqlite import SqliteStream

log = logging.getLogger("spanlife")


class Pipeline:
    """A running `serve`."""

    def __init__(
        self, config: Config, rules: Sequence[Rule], stream: Stream, sinks: Sequence[Notifier], token: str | None
    ) -> None:
        self._stream, self._max_backlog = stream, config.max_backlog
        self.couriers = [Courier(stream, sink) for sink in sinks]
        self.worker = Worker(
            stream, Engine(rules, config.policy), privacy.redactor(config, rules, stream), self._wake_couriers
        )
        self.intake = Intake(
            self.worker.submit, self.unready, int(config.max_request_mb * 2**20), token, config.field_names
        )
        self.urls: dict[str, str] = {}
        self.threads: list[asyncio.Future[None]] = []
        """Each runs until shutdown, so one that finishes has failed."""
        stream.subscribe([sink.name for sink in sinks])
        self.worker.submit(Batch(resumed=True))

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
async def running(config: Config, rules: Sequence[Rule], token: str | None) -> AsyncIterator[Pipeline]:
    """Shutdown is start-up reversed: stop taking input, checkpoint, then let go of the state."""
    tls = privacy.tls(config)
    sinks = _sinks(config, "https" if tls else "http")
    gc.set_threshold(50_000)  # open runs are many small objects with no cycles, not worth scanning often
    async with AsyncExitStack() as stack:
        stream = stack.enter_context(closing(SqliteStream(config.state, config.retention, config.retention_mb << 20)))
        pipeline = Pipeline(config, rules, stream, sinks, token)
        parts: list[Courier | Worker | Follower] = [*pipeline.couriers, pipeline.worker]
        if config.tail:
            parts.append(Follower(config, stream, pipeline.worker, pipeline.unready))
        for part in parts:
            pipeline.threads.append(await stack.enter_async_context(_thread(part.run, part.stop)))
        stack.callback(pipeline.intake.close)
        # The web port opens last, so that once it says ready, the receivers are.
        for name, endpoint, open_port in (
            ("OTLP/HTTP", config.otlp_http.endpoint, partial(ports.site, http.application(pipeline.intake))),
            ("OTLP/gRPC", config.otlp_grpc.endpoint, partial(ports.grpc_site, pipeline.intake)),
            ("web", config.listen.endpoint, partial(ports.site, web_sink.application(pipeline, token))),
        ):
            if endpoint:
                bound = await stack.enter_async_context(open_port(endpoint, tls))
                pipeline.urls[name] = f"{'https' if tls else 'http'}://{bound}"
                privacy.warn_if_exposed(name, endpoint.host, token)
        yield pipeline


async def serve(config: Config, rules: Sequence[Rule], stop: asyncio.Event) -> None:
    async with running(config, rules, privacy.token(config)) as pipeline:
        for name, url in pipeline.urls.items():
            log.info("%s on %s", name, url)
        for pattern in config.tail:
            log.info("following %s", pattern)
        log.info("ready, with %d rules and state in %s", len(rules), config.state)
        endings: list[asyncio.Future[Any]] = [asyncio.ensure_future(stop.wait()), *pipeline.threads]
        for finished in (await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED))[0]:
            finished.result()


def _sinks(config: Config, scheme: str) -> list[Notifier]:
    if not config.webhooks:
        return []
    from spanlife.sinks.webhook import Webhook

    external_url = config.external_url.rstrip("/") or f"{scheme}://{config.listen.endpoint or 'localhost'}"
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
        await asyncio.wait([done], timeout=ports.DRAIN)
