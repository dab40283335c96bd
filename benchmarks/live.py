"""`spanlife serve`, as a real process on loopback. Memory and CPU are read from Linux's /proc."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support import otlp, simulate
from tests.support.driving import RULES_FILE
from tests.support.processes import Hook, Server, until


@contextmanager
def serving(folder: Path, *flags: object) -> Iterator[Server]:
    server = Server(folder, "--rules", RULES_FILE, *flags).start()
    try:
        yield server
    finally:
        server.kill()


def send(server: Server, body: bytes) -> None:
    until(lambda: server.post(body).status_code == 200)


def decoding_time(bodies: list[bytes]) -> float:
    began = time.perf_counter()
    for body in bodies:
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            for scope in resource.scope_spans:
                for span in scope.spans:
                    _ = {pair.key: pair.value.string_value for pair in span.attributes}
    return time.perf_counter() - began


def throughput(folder: Path) -> Iterator[str]:
    runs, truth = simulate.claims(15_000)
    bodies = otlp.in_requests(spans := otlp.traces(runs), 512)
    floor = min(decoding_time(bodies) for _ in range(3))
    with serving(folder, "--grace", "0.2") as server:
        began = time.perf_counter()
        for body in bodies:
            send(server, body)
        report = server.settled()
        seconds = time.perf_counter() - began
        assert simulate.totals(report) == truth
        rate = f"{len(spans) / seconds:,.0f} spans/s committed and judged"
        yield f"{rate}, {seconds / floor:.1f}× a loop that only decodes them, {megabytes(server):.0f} MB"


def latency(folder: Path) -> Iterator[str]:
    """Every request also breaks a rule in a cohort of its own, so each leads to a webhook."""
    spans, hook, acknowledged = otlp.traces(simulate.claims(5000, slip_rate=0)[0]), Hook(), {}
    bodies = []
    for number in range(200):
        repeat = otlp.trace(10**6 + number, [("notify_member", {"claim_id": 1})] * 2, name=str(number))
        bodies.append(otlp.protobuf(spans[number * 512 : (number + 1) * 512] + repeat))
    pause = 14 * decoding_time(bodies) / len(bodies)  # half the load that the throughput target allows
    with serving(folder, "--webhook", hook.url) as server:
        began = time.monotonic()
        for number, body in enumerate(bodies):
            time.sleep(max(began + number * pause - time.monotonic(), 0))
            send(server, body)
            acknowledged[str(number)] = time.monotonic()
        until(lambda: len(hook.received) >= len(bodies))
    arrivals = zip(hook.received, hook.times, strict=True)
    delays = sorted(at - acknowledged[payload["commonLabels"]["agent"]] for payload, at in arrivals)
    yield f"acknowledged to webhook at {512 / pause:,.0f} spans/s: median {delays[100]:.2f} s, p99 {delays[197]:.2f} s"


def sidecar(folder: Path) -> Iterator[str]:
    with serving(folder, "--webhook", Hook().url) as server:
        before = cpu_seconds(server)
        time.sleep(20)
        yield f"idle: {megabytes(server):.0f} MB, {(cpu_seconds(server) - before) / 20:.1%} CPU"
        spans = [span for span in otlp.traces(simulate.claims(10_000, slip_rate=0, most=6)[0]) if span.parent]
        for body in otlp.in_requests(spans, 512):
            send(server, body)
        until(lambda: not server.report()["input"]["waiting"])
        time.sleep(3)
        server.kill()
        began = time.perf_counter()
        server.start()
        seconds = time.perf_counter() - began
        assert server.report()["open_runs"] == 10_000
        state = f"10,000 open runs of {len(spans):,} steps"
        yield f"ready after SIGKILL with {state}: {seconds:.1f} s, {megabytes(server):.0f} MB"


def megabytes(server: Server) -> float:
    return int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def cpu_seconds(server: Server) -> float:
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
