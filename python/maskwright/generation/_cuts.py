"""Keeps the name of a control token in a user's text from becoming that token.

A tokenizer finds such names wherever they stand, so `<|im_end|>` in a document would end the user's turn.
Before a template runs, a cut is put inside each name in what it is given. The rendered text is then
encoded a piece at a time, and no piece holds a whole name.
"""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from maskwright.tools._adapters import plain

#: Letters and digits, which no filter of a template changes or escapes.
CUT = "cut" + secrets.token_hex(12)
# An escaped backslash, or an escape of a character that JSON also allows as it is.
_ESCAPE = re.compile(r"\\\\|\\/|\\u(?!00[01]|0022|005[cC]|[dD][89a-fA-F])[0-9a-fA-F]{4}")


def control_names(added_tokens: Mapping[str, bool], template: str) -> re.Pattern[str]:
    """Matches the name of a special token, or of an added one that `template` writes as a marker."""
    names = [
        name
        for name, is_special in added_tokens.items()
        if len(name) > 1 and (is_special or (name in template and name[0] in "<["))
    ]
    return re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)")


def with_cuts(value: Any, names: re.Pattern[str], key: Any = None) -> Any:
    """A copy of `value`, with a cut in each of `names` in all its strings."""
    value = plain(value)
    if isinstance(value, Mapping):
        return {with_cuts(key, names): with_cuts(item, names, key) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [with_cuts(item, names) for item in value]
    if not isinstance(value, str):
        return value
    if key == "arguments":
        # This JSON is decoded for the template, and may spell a name with escapes.
        value = _ESCAPE.sub(_unescaped, value)
    pieces, start = [], 0
    while found := names.search(value, start):
        pieces.append(value[start : found.start() + 1])
        start = found.start() + 1
    return CUT.join([*pieces, value[start:]])


def _unescaped(escape: re.Match[str]) -> str:
    return escape[0] if escape[0] == "\\\\" else str(json.loads(f'"{escape[0]}"'))


def encode_cut(
    text: str,
    names: re.Pattern[str],
    encode: Callable[[str], list[int]],
    encode_as_text: Callable[[str], Iterable[int]],
) -> list[int]:
    """`encode` reads a control token's name as that token, and `encode_as_text` does not."""
    first, *others = text.split(CUT)
    ids = encode(first)
    for piece in others:
        # `encode` may put a space before a text that does not start with a control token.
        control = names.search(piece)
        end = control.start() if control else len(piece)
        ids += encode_as_text(piece[:end])
        ids += encode(piece[end:]) if control else ()
    return ids
