"""Files as people save them: their text, and the JSON or YAML in them."""

from __future__ import annotations

import json
import re
import sys
from decimal import Decimal
from pathlib import Path
from typing import Any

_FENCE = re.compile(r"(\s*)```[\w -]*(\n.*\n)```\s*", re.DOTALL)
# After any comments: a document's marker, a list's dash, or a key with its colon.
_YAML_START = re.compile(r"(?:\s*#.*\n)*\s*(?:---|%YAML|-\s|[\w$\"'-]+:\s)")


def read_file(name: str) -> str:
    """The text of a file, or of stdin for `-`, in any Unicode encoding."""
    try:
        data = sys.stdin.buffer.read() if name == "-" else Path(name).expanduser().read_bytes()
    except OSError as error:
        hint = "; this flag takes a file's name, or - for stdin" if "{" in name or "::=" in name else ""
        raise ValueError(f"cannot read {name:.80}: {error.strerror}{hint}") from None
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        raise ValueError(
            f"{name}: line {line}: byte 0x{error.object[error.start]:02X} is not valid "
            f"{error.encoding.upper()}; save the file as UTF-8"
        ) from None


def read_source(name: str) -> str:
    """A schema or grammar file, perhaps still in the Markdown fence that it was copied with."""
    source = read_file(name).replace("\r\n", "\n").replace("\r", "\n")
    fenced = _FENCE.fullmatch(source)
    # The line breaks stay, so that errors give the file's own line numbers.
    return fenced[1] + fenced[2] if fenced else source


def is_yaml(name: str, source: str) -> bool:
    suffix = Path(name).suffix.lower()
    return suffix in (".yaml", ".yml") or (suffix != ".json" and _YAML_START.match(source) is not None)


def read_values(name: str, source: str) -> list[Any]:
    """The values in the text of the file `name`, with numbers as they are written."""
    if not is_yaml(name, source):
        return _json_values(source)
    from ._yaml import yaml_values

    return yaml_values(source)


def _json_values(source: str) -> list[Any]:
    """One value, or several in a row as in JSON Lines."""
    values, end = [], 0
    try:
        while rest := source[end:].lstrip():
            value, end = json.JSONDecoder(parse_float=Decimal).raw_decode(source, len(source) - len(rest))
            values.append(value)
    except json.JSONDecodeError as error:
        before, after, cause = source[: error.pos].rstrip(), source[error.pos :], error.msg
        if after.startswith(("//", "/*", "#")):
            cause = "JSON has no comments"
        elif before.endswith(",") and after.startswith(("]", "}")):
            cause = "trailing comma"
        raise ValueError(f"line {error.lineno}, column {error.colno}: not valid JSON: {cause}") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    return values
