"""OTLP/JSON files, as the OpenTelemetry Collector's file exporter writes them."""

from typing import ClassVar

from spanlife.collector.dialects import extract
from spanlife.collector.formats.base import Document, Format, Unusable
from spanlife.collector.otlp import from_json
from spanlife.collector.otlp.raw import Malformed


class Otlp(Format):
    title: ClassVar[str] = "OTLP"

    def recognises(self, document: Document) -> bool:
        return not document.keys().isdisjoint(("resourceSpans", "resourceLogs", "resourceMetrics"))

    def add(self, line: int, document: Document) -> None:
        if not self.recognises(document):
            raise Unusable("no resourceSpans or resourceLogs")
        try:
            self.include(extract(from_json.decode(document), self.source.name, line, self.source.origin))
        except Malformed as error:
            raise Unusable(str(error)) from None
