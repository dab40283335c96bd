"""Carries the outbox to one sink, in order. Each sink has its own, so a sink that hangs holds up only itself."""

import logging
from threading import Event

import msgspec

from spanlife.model.errors import ServiceError
from spanlife.model.report import Transition
from spanlife.model.status import SinkStatus
from spanlife.sinks.notifier import Notifier, Refused, Undelivered
from spanlife.stream.contract import Stream

log = logging.getLogger("spanlife")

_FIRST_RETRY, _LONGEST_RETRY = 0.5, 15.0


class Courier:
    def __init__(self, stream: Stream, sink: Notifier) -> None:
        self._stream, self._sink = stream, sink
        self._counts = SinkStatus(sink.name, 0, 0, 0, 0)
        self._wake, self._stopped = Event(), Event()

    def wake(self) -> None:
        self._wake.set()

    def stop(self) -> None:
        self._stopped.set()
        self._wake.set()

    def status(self) -> SinkStatus:
        return msgspec.structs.replace(self._counts, pending=self._stream.backlog(self._sink.name))

    def run(self) -> None:
        pause = _FIRST_RETRY
        while True:
            self._wake.clear()
            if self._stopped.is_set():
                return
            try:
                if not self.deliver_next():
                    self._wake.wait()
                pause = _FIRST_RETRY
            except (Undelivered, ServiceError) as error:
                self._counts.failed_attempts += 1
                if pause == _FIRST_RETRY:
                    log.warning("%s: %s; retrying until it works", self._sink.name, error)
                self._stopped.wait(pause)
                pause = min(2 * pause, _LONGEST_RETRY)

    def deliver_next(self) -> bool:
        """Send, then mark as sent: a crash in between repeats a notification rather than losing it."""
        message = self._stream.undelivered(self._sink.name)
        if message is None:
            return False
        number, body = message
        try:
            self._sink.send(msgspec.json.decode(body, type=Transition))
            self._counts.delivered += 1
        except (Refused, msgspec.DecodeError) as error:
            self._counts.refused += 1
            log.error("%s: notification %d was refused (%s) and is dropped", self._sink.name, number, error)
        self._stream.delivered(self._sink.name, number)
        return True
