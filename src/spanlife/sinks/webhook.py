"""A webhook that gets the payload Alertmanager sends (version 4), so existing receivers work unchanged."""

import json
from datetime import datetime
from hashlib import blake2b
from typing import Any

import httpx

from spanlife import __version__
from spanlife.model.errors import InputError
from spanlife.model.report import Transition
from spanlife.model.text import printable
from spanlife.sinks.notifier import Refused, Undelivered

_TIMEOUT = 10
_NOT_YET = "0001-01-01T00:00:00Z"
_ABOUT_THE_MESSAGE = (400, 413, 422)
"""Any other status, even 401 or 404, may be mended at the far end, so the notification is kept."""


class Webhook:
    def __init__(self, url: str, external_url: str) -> None:
        try:
            self._url = httpx.URL(url)
            usable = self._url.scheme in ("http", "https") and self._url.host
        except httpx.InvalidURL:
            usable = False
        if not usable:
            raise InputError("a webhook must be a full URL, such as https://example.com/hook")
        self.name = f"webhook-{_digest(url, 4)}"  # the URL may hold a secret
        self.external_url = external_url
        self._client = httpx.Client(timeout=_TIMEOUT, headers={"User-Agent": f"spanlife/{__version__}"})

    def send(self, transition: Transition) -> None:
        body, headers = payload(transition, self.external_url), {"Idempotency-Key": transition.id}
        try:
            with self._client.stream("POST", self._url, json=body, headers=headers) as response:
                status = response.status_code
        except httpx.HTTPError as error:
            raise Undelivered(type(error).__name__) from None
        if status >= 300:
            raise (Refused if status in _ABOUT_THE_MESSAGE else Undelivered)(f"HTTP {status}")


def payload(transition: Transition, external_url: str) -> dict[str, Any]:
    labels = transition.labels
    annotations = {name: printable(text) for name, text in transition.annotations.items()}
    annotations["notification_id"] = transition.id
    selector = ", ".join(f"{name}={json.dumps(value)}" for name, value in sorted(labels.items()))
    return {
        "version": "4",
        "groupKey": f"{{}}:{{{selector}}}",
        "truncatedAlerts": 0,
        "status": transition.status,
        "receiver": "spanlife",
        "groupLabels": labels,
        "commonLabels": labels,
        "commonAnnotations": annotations,
        "externalURL": external_url,
        "alerts": [
            {
                "status": transition.status,
                "labels": labels,
                "annotations": annotations,
                "startsAt": _rfc3339(transition.starts_at),
                "endsAt": _rfc3339(transition.at) if transition.status == "resolved" else _NOT_YET,
                "generatorURL": f"{external_url}/api/alerts",
                "fingerprint": _digest(selector, 8),
            }
        ],
    }


def _rfc3339(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _digest(text: str, size: int) -> str:
    return blake2b(text.encode(), digest_size=size).hexdigest()
