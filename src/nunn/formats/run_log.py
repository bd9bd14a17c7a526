"""A run's log, as JSON Lines: a header with the settings, then a record per epoch."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from nunn.errors import NunnError

LOG_VERSION = 2  # In version 1, every record also has error_rate, mse and cross_entropy.
EPOCH_KEYS = ("epoch", "seconds", "samples_per_second")


class RunLog(NamedTuple):
    header: dict[str, Any]
    epochs: list[dict[str, Any]]


def serialize_header(header: Mapping[str, Any]) -> bytes:
    return serialize_record({"log_version": LOG_VERSION, **header})


def serialize_record(record: Mapping[str, Any]) -> bytes:
    return json.dumps(record, separators=(",", ":")).encode() + b"\n"


def parse_log(data: bytes, name: str) -> RunLog:
    """A killed run's log may end in a partial line, which is ignored."""
    lines = data.decode("utf-8-sig", errors="replace").split("\n")
    records = []
    for number, line in enumerate(lines, 1):
        try:
            records += [json.loads(line)] if line.strip() else []
        except (ValueError, RecursionError):
            if number < len(lines):
                raise _create_log_error(name, f"line {number} is not JSON") from None
    version = records[0].get("log_version") if records and isinstance(records[0], dict) else None
    if not isinstance(version, int):
        raise _create_log_error(name, "it does not start with a run's settings")
    if version > LOG_VERSION:
        raise NunnError(f"{name} is a log of version {version}, from a newer nunn; upgrade nunn")
    for record in records[1:]:
        if not isinstance(record, dict) or not record.keys() >= set(EPOCH_KEYS):
            raise _create_log_error(name, f"each epoch must have {', '.join(EPOCH_KEYS)}")
    return RunLog(records[0], records[1:])


def _create_log_error(name: str, cause: str) -> NunnError:
    return NunnError(f"{name} is not a run log: {cause}; use a file that --log wrote")
