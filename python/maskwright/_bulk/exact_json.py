"""JSON whose numbers come back as they were written, so that an `id` such as `1.50` or `1e400` survives."""

from __future__ import annotations

import json
from collections.abc import Container
from json.encoder import encode_basestring
from typing import Any, NoReturn


class Number(float):
    """A number with a fraction or an exponent, which keeps its spelling."""

    def __init__(self, text: str) -> None:
        self.text = text


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON number")


loads = json.JSONDecoder(parse_float=Number, parse_constant=_refuse).decode
#: Also reads `NaN` and `Infinity`. Release 0.1 wrote the latter for an `id` of `1e400`.
lenient_loads = json.JSONDecoder(parse_float=Number).decode
#: Quicker than `dumps`, for a value that holds no `Number`.
plain_dumps = json.JSONEncoder(ensure_ascii=False, default=str).encode


def dumps(value: Any, plain: Container[str] = ()) -> str:
    """`plain` names members of `value` that hold no `Number`."""
    if isinstance(value, str):
        return encode_basestring(value)
    if isinstance(value, dict):
        members = [
            f"{encode_basestring(str(key))}: {plain_dumps(it) if key in plain else dumps(it)}"
            for key, it in value.items()
        ]
        return "{" + ", ".join(members) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(dumps, value)) + "]"
    if type(value) is int:
        return str(value)
    return value.text if isinstance(value, Number) else plain_dumps(value)
