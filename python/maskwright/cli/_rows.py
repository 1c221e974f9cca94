"""The rows of a bulk run's input: JSON Lines, with a prompt on each line."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from maskwright._bulk.exact_json import loads
from maskwright._bulk.prompts import is_conversation

from ._digests import digest
from ._files import read_lines

_BLANK_OR_FENCE = re.compile(r"\s*(```[\w -]*)?")


class Row(NamedTuple):
    number: int  # Counted from 1, without blank lines.
    line: int
    digest: str
    #: A line that is not JSON is a row too, so that its error gets its place in the output.
    value: Any | ValueError


def read_rows(name: str, file: IO[bytes]) -> Iterator[Row]:
    number = 0
    for line_number, line in enumerate(read_lines(name, file), start=1):
        line = line.strip("\ufeff \t\n")  # Files that were joined keep their byte order marks.
        if _BLANK_OR_FENCE.fullmatch(line):
            continue
        number, value = number + 1, _parsed(line)
        if number == 1 and (line == "{" or (line.startswith("[") and not is_conversation(value))):
            raise ValueError(
                f"{name} is not JSON Lines, which has one whole value on each line; try jq -c '.[]'"
            )
        yield Row(number, line_number, digest(line if isinstance(value, ValueError) else value), value)


def _parsed(line: str) -> Any:
    try:
        return loads(line)
    except json.JSONDecodeError as error:
        return ValueError(f"column {error.colno}: not valid JSON: {error.msg}")
    except (ValueError, RecursionError) as error:
        return ValueError(f"not valid JSON: {error}")
