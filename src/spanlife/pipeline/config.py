"""Settings, from a TOML file and from flags. Flags win."""

import tomllib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct

from spanlife import probes
from spanlife.analyzers.assembly.assembler import RunPolicy, RunScope
from spanlife.analyzers.engine import Policy
from spanlife.analyzers.rules.selectors import suggestion
from spanlife.collector.formats.fields import ALIASES
from spanlife.model.durations import seconds
from spanlife.model.errors import InputError

_Count = Annotated[int, Meta(gt=0)]
_Megabytes = Annotated[float, Meta(gt=0, le=2000)]
_PATHS = ("rules", "state", "token_file", "tls_cert", "tls_key")
_DEFAULT = Policy()


class Seconds(float):
    """A duration, written as a number or as text such as "15m"."""


class Endpoint(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Address:
    """`HOST:PORT`, a port on loopback, or "off"."""

    def __init__(self, text: str) -> None:
        host, _, port = text.rpartition(":")
        if text != "off" and not (port.isdecimal() and int(port) < 65536 and "/" not in host):
            raise ValueError(f"{text!r} is not HOST:PORT, a port, or off")
        self.endpoint = None if text == "off" else Endpoint(host.strip("[]") or "127.0.0.1", int(port))


class Probes(Struct, frozen=True, forbid_unknown_fields=True):
    off: tuple[str, ...] = ()
    fail: tuple[str, ...] = ()
    polling: tuple[str, ...] = ()
    instructions: tuple[dict[str, Any], ...] = ()

    def __post_init__(self) -> None:
        names = tuple(probe.name for probe in self._all())
        for name in {*self.off, *self.fail}.difference(names):
            raise ValueError(f"there is no probe {name!r}{suggestion(name, names)}")

    def in_force(self) -> list[probes.Probe]:
        return [replace(probe, fail=probe.name in self.fail) for probe in self._all() if probe.name not in self.off]

    def _all(self) -> list[probes.Probe]:
        return [
            probes.StateAmnesia(),
            probes.InstructionDecay(instructions=self.instructions),
            probes.ToolRepetition(polling=self.polling),
            probes.PrematureTermination(),
            probes.NarrationSubstitution(),
        ]


class Config(Struct, frozen=True, forbid_unknown_fields=True):
    rules: Path | None = None
    default_rules: bool = True
    probes: Probes = msgspec.field(default_factory=Probes)
    workflow_length: _Count | None = None
    run_scope: RunScope = _DEFAULT.runs.scope
    grace: Seconds = Seconds(_DEFAULT.runs.grace)
    conversation_grace: Seconds = Seconds(_DEFAULT.runs.conversation_grace)
    idle: Seconds = Seconds(_DEFAULT.runs.idle)
    windows: tuple[str, ...] = tuple(_DEFAULT.windows)
    resolve_after: Seconds = Seconds(_DEFAULT.resolve_after)

    fields: dict[str, str | list[str]] = {}
    redact: tuple[Annotated[str, Meta(pattern=r"[^\W_]\W*$")], ...] = ()

    tail: tuple[str, ...] = ()
    otlp_http: Address = Address("4318")
    otlp_grpc: Address = Address("4317")
    listen: Address = Address("9464")
    token_file: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    external_url: str = ""
    webhooks: tuple[str, ...] = ()

    state: Path = Path(".spanlife/state")
    retention: Seconds = Seconds(3600)
    retention_mb: _Count = 128

    max_request_mb: _Megabytes = 64
    max_backlog: _Count = 100_000
    max_cohorts: _Count = _DEFAULT.max_cohorts
    max_open_runs: _Count = _DEFAULT.runs.max_open_runs
    max_open_records: _Count = _DEFAULT.runs.max_open_records
    max_run_records: _Count = _DEFAULT.runs.max_run_records
    max_run_age: Seconds = Seconds(_DEFAULT.runs.max_age)

    def __post_init__(self) -> None:
        if any(seconds(window) < 1 for window in self.windows):
            raise ValueError("each of windows must be a second or longer")
        for name in self.fields.keys() - ALIASES.keys():
            raise ValueError(f"[fields] has no {name!r}{suggestion(name, tuple(ALIASES))}")

    @property
    def field_names(self) -> dict[str, list[str]]:
        return {field: [names] if isinstance(names, str) else names for field, names in self.fields.items()}

    @property
    def policy(self) -> Policy:
        runs = RunPolicy(
            scope=self.run_scope,
            grace=self.grace,
            conversation_grace=self.conversation_grace,
            idle=self.idle,
            max_age=self.max_run_age,
            max_run_records=self.max_run_records,
            max_open_runs=self.max_open_runs,
            max_open_records=self.max_open_records,
        )
        windows = {name: seconds(name) for name in self.windows}
        return Policy(runs, windows, self.max_cohorts, self.resolve_after, self.probes.in_force(), self.workflow_length)


def load(file: Path | None = None, **flags: Any) -> Config:
    """A flag that is None was not given. Paths in the file are relative to it."""
    settings = {} if file is None else _read(file)
    _checked(settings, f"{file}: ")
    return _checked(settings | {name: value for name, value in flags.items() if value is not None}, "")


def _read(file: Path) -> dict[str, Any]:
    try:
        settings = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{file}: not valid TOML in UTF-8: {error}") from None
    for name in settings:
        if name not in Config.__struct_fields__:
            raise InputError(f"{file}: unknown setting {name!r}{suggestion(name, Config.__struct_fields__)}")
        if name in _PATHS and isinstance(settings[name], str):
            settings[name] = file.parent / Path(settings[name]).expanduser()
        if name == "tail" and isinstance(settings[name], list):
            settings[name] = [str(file.parent / Path(str(pattern)).expanduser()) for pattern in settings[name]]
    return settings


def _checked(settings: Mapping[str, Any], where: str) -> Config:
    try:
        return msgspec.convert(settings, Config, dec_hook=_convert)
    except msgspec.ValidationError as error:
        raise InputError(f"{where}{error}".replace("- at `$.", "for `")) from None


def _convert(kind: type, value: Any) -> Any:
    if kind is Seconds:
        return Seconds(seconds(value))
    return kind(value if kind is Path else str(value))
