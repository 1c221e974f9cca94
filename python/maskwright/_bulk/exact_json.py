"""JSON whose numbers come back as they were written, so that an `id` such as `1.50` or `1e400` survives."""

from __future__ import annotations

import json
from typing import Any, NoReturn


class Number(float):
    """A number with a fraction or an exponent, which keeps its spelling."""

    def __init__(self, text: str) -> None:
        self.text = text


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON number")


loads = json.JSONDecoder(parse_float=Number, parse_constant=_refuse).decode
#: Quicker than `dumps`, for a value that holds no `Number`.
plain_dumps = json.JSONEncoder(ensure_ascii=False, default=str).encode


def dumps(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join([f"{plain_dumps(str(key))}: {dumps(it)}" for key, it in value.items()]) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(dumps, value)) + "]"
    return value.text if isinstance(value, Number) else plain_dumps(value)
