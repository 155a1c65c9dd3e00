"""Checksums that a JSON file carries in itself. They reveal edits and accidents, not forgery."""

import hashlib
import json
from typing import Any

SEAL = "sha256"


def sealed(record: dict[str, Any], *beside: Any) -> dict[str, Any]:
    """With a checksum of every field that it has, and of any further data that it rests on."""
    # Of the values, so that it survives a tool that indents, sorts keys or writes 20.0 as 20.
    values = json.loads(json.dumps([record, *beside]), parse_int=_as_number)
    return record | {SEAL: hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()}


def is_intact(record: dict[str, Any], *beside: Any) -> bool:
    rest = {name: value for name, value in record.items() if name != SEAL}
    return record.get(SEAL) == sealed(rest, *beside)[SEAL]


def digest_of_text(data: bytes) -> str:
    """The line ends and byte order mark that git or an editor may change make no difference."""
    plain = data.removeprefix(b"\xef\xbb\xbf").replace(b"\r", b"").rstrip(b"\n")
    return hashlib.sha256(plain).hexdigest()


def _as_number(digits: str) -> float | int:
    return float(digits) if abs(int(digits)) <= 2**53 else int(digits)
