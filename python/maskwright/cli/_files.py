"""Text files, and the JSON or YAML in them."""

from __future__ import annotations

import contextlib
import io
import json
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

FENCE_LINE = re.compile(r"```[\w -]*")
_FENCE = re.compile(r"(\s*)```[\w -]*(\n.*\n)```\s*", re.DOTALL)
_NOT_SPACE = re.compile(r"\S")


@contextlib.contextmanager
def open_file(name: str) -> Iterator[IO[bytes]]:
    """A file, or stdin for `-`. What comes from a pipe is copied, so that it can be read twice."""
    with contextlib.ExitStack() as stack:
        try:
            file = (
                sys.stdin.buffer if name == "-" else stack.enter_context(Path(name).expanduser().open("rb"))
            )
        except OSError as error:
            hint = "; this flag takes a file's name, or - for stdin" if "{" in name or "::=" in name else ""
            raise ValueError(f"cannot read {name:.80}: {error.strerror}{hint}") from None
        if name == "-" or not file.seekable():
            pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, file)
        yield file


def read_lines(
    name: str, file: IO[bytes], newline: str | None = None, errors: str = "strict"
) -> Iterator[str]:
    """The lines of a UTF-8 file, from its start. `newline` and `errors` are as for `open`."""
    file.seek(0)
    text, count = io.TextIOWrapper(file, "utf-8-sig", errors, newline), 0
    try:
        for line in text:
            count += 1
            yield line
    except UnicodeDecodeError as error:
        number = count + error.object[: error.start].count(b"\n") + 1
        raise ValueError(
            f"{name}: line {number}: byte 0x{error.object[error.start]:02X} is not valid UTF-8; "
            "save the file as UTF-8"
        ) from None
    finally:
        if not file.closed:
            text.detach()  # Or it would close the file.


def read_file(name: str) -> str:
    with open_file(name) as file:
        return "".join(read_lines(name, file))


def read_source(name: str) -> str:
    """A schema or grammar file, perhaps still in the Markdown fence that it was copied with."""
    source = read_file(name)
    fenced = _FENCE.fullmatch(source)
    # The line breaks stay, so that errors give the file's own line numbers.
    return fenced[1] + fenced[2] if fenced else source


def is_yaml(name: str) -> bool:
    return Path(name).suffix.lower() in (".yaml", ".yml")


def read_values(name: str) -> list[Any]:
    """The JSON values or YAML documents in a file. A number with a fraction is a `Decimal`."""
    source = read_source(name)
    try:
        if not is_yaml(name):
            return _json_values(source)
        from ._yaml import yaml_values

        return yaml_values(source)
    except RecursionError:
        raise ValueError(f"{name}: it is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _json_values(source: str) -> list[Any]:
    """One value, or several in a row as in JSON Lines."""
    values, end, decoder = [], 0, json.JSONDecoder(parse_float=Decimal)
    try:
        while start := _NOT_SPACE.search(source, end):
            value, end = decoder.raw_decode(source, start.start())
            values.append(value)
    except json.JSONDecodeError as error:
        before, after, cause = source[: error.pos].rstrip(), source[error.pos :], error.msg
        if after.startswith(("//", "/*", "#")):
            cause = "JSON has no comments"
        elif before.endswith(",") and after.startswith(("]", "}")):
            cause = "trailing comma"
        elif not values and before in ("", "-"):
            cause += " (a YAML file's name must end in .yaml or .yml)"
        raise ValueError(f"line {error.lineno}, column {error.colno}: not valid JSON: {cause}") from None
    return values
