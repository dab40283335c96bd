"""The live driver. Ports are served on the event loop; decoding, analysis and each sink have threads of their own."""

import asyncio
import dataclasses
import gc
import logging
import signal
import time
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import partial
from threading import Lock, Thread
from typing import Any, Protocol

from msgspec.structs import replace

from spanlife.analyzers.engine import Engine
from spanlife.collector.otlp import http
from spanlife.collector.otlp.intake import Intake
from spanlife.model.errors import InputError, ServiceError
from spanlife.model.records import Batch
from spanlife.model.status import Status
from spanlife.model.text import printable
from spanlife.pipeline import contracts, ports, privacy, routing, rulebook
from spanlife.pipeline.config import Config
from spanlife.pipeline.courier import Courier
from spanlife.pipeline.follower import Follower
from spanlife.pipeline.reporter import Reporter
from spanlife.pipeline.routing import Route
from spanlife.pipeline.worker import Worker
from spanlife.rules import Rule
from spanlife.sinks import web as web_sink
from spanlife.stream.contract import Stream
from spanlife.stream.sqlite import SqliteStream

log = logging.getLogger("spanlife")


class _Part(Protocol):
    """Something with a thread of its own."""

    def run(self) -> None: ...

    def stop(self) -> None: ...


class Pipeline:
    """A running `serve`."""

    def __init__(
        self, config: Config, rules: Sequence[Rule], stream: Stream, routes: Sequence[Route], token: str | None
    ) -> None:
        self._config, self._stream = config, stream
        self._rules_loaded, self._reloading = True, Lock()
        self.couriers = [Courier(stream, *route) for route in routes]
        self.contracts = contracts.declared(config)
        engine = Engine(rules, dataclasses.replace(config.policy, contracts=[each for each, _ in self.contracts]))
        self.worker = Worker(stream, engine, privacy.redactor(config, rules, stream), self._wake_couriers)
        self.intake = Intake(
            self.worker.submit, self.unready, int(config.max_request_mb * 2**20), token, config.field_names
        )
        self.urls: dict[str, str] = {}
        self.threads: list[asyncio.Future[None]] = []
        """Each runs until shutdown, so one that finishes has failed."""
        stream.subscribe([route.sink.name for route in routes])
        self.worker.submit(Batch(resumed=True))

    def unready(self) -> str | None:
        if self._stream.head.records - self.worker.position.records >= self._config.max_backlog:
            self.worker.note_refusal()
            return "analysis has fallen behind"
        return self.worker.trouble and "the state folder cannot be written"

    def status(self, fit: bool) -> Status:
        view = self.worker.view()
        accepted = self._stream.head.records
        report = view.snapshot.report(fit)
        report.input = replace(report.input, accepted=accepted, waiting=accepted - view.position.records)
        sinks = [courier.status() for courier in self.couriers]
        snapshot, lag = view.snapshot, max(time.time() - view.time, 0)
        requests = dict(self.intake.requests)
        return Status(
            report, snapshot.firing, lag, requests, sinks, snapshot.drift, self._rules_loaded, snapshot.examples
        )

    def reload(self) -> str | None:
        """Read the rules file again. Returns why it was refused, in which case the old rules stay. May block."""
        with self._reloading:
            try:
                rules = rulebook.in_force(self._config.rules, self._config.default_rules)
                self.worker.use(rules, privacy.redactor(self._config, rules, self._stream))
            except (InputError, ServiceError) as error:
                self._rules_loaded = False
                log.error("the rules were not reloaded, and the old ones stay: %s", printable(str(error)))
                return str(error)
            self._rules_loaded = True
            log.info("reloaded, with %d rules", len(rules))
            return None

    def _wake_couriers(self) -> None:
        for courier in self.couriers:
            courier.wake()


@asynccontextmanager
async def running(config: Config, rules: Sequence[Rule], token: str | None) -> AsyncIterator[Pipeline]:
    """Shutdown is start-up reversed: stop taking input, checkpoint, then let go of the state."""
    tls = privacy.tls(config)
    own_url = f"{'https' if tls else 'http'}://{config.listen.endpoint}" if config.listen.endpoint else ""
    routes = routing.routes(config, config.external_url.rstrip("/") or own_url)
    gc.set_threshold(50_000)  # open runs are many small objects with no cycles, not worth scanning often
    async with AsyncExitStack() as stack:
        stream = stack.enter_context(closing(SqliteStream(config.state, config.retention, config.retention_mb << 20)))
        pipeline = Pipeline(config, rules, stream, routes, token)
        parts: list[_Part] = [*pipeline.couriers, pipeline.worker]
        if config.tail:
            parts.append(Follower(config, stream, pipeline.worker, pipeline.unready))
        if files := [(contract, path) for contract, path in pipeline.contracts if path]:
            parts.append(contracts.Lookout(files, stream, pipeline.worker.submit))
        if config.reports:
            parts.append(Reporter(config.reports, config.state, lambda: pipeline.status(fit=True).report))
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
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGHUP, lambda: Thread(target=pipeline.reload, daemon=True).start())
        for name, url in pipeline.urls.items():
            log.info("%s on %s", name, url)
        for pattern in config.tail:
            log.info("following %s", pattern)
        log.info("ready, with %d rules and state in %s", len(rules), config.state)
        endings: list[asyncio.Future[Any]] = [asyncio.ensure_future(stop.wait()), *pipeline.threads]
        for finished in (await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED))[0]:
            finished.result()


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
