"""JSON in UTF-8, from text that may hold a file name which is not."""

from typing import Any

import msgspec


def as_json(document: Any) -> bytes:
    try:
        return msgspec.json.encode(document)
    except UnicodeEncodeError:
        return msgspec.json.encode(_escaped(msgspec.to_builtins(document)))


def _escaped(value: Any) -> Any:
    """Python holds each stray byte of a name as a lone surrogate, which UTF-8 has no code for."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {_escaped(key): _escaped(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_escaped(each) for each in value]
    return value
