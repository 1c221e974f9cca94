"""Strings that must be verbatim spans of a source text."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Quote:
    """In `Annotated[str, Quote(source)]`, limits a string to the spans of `source`.

    Without a source, `generate` takes what the user wrote in each prompt. The JSON Schema keyword
    is `"x-quote"`, with the source or `true`.
    """

    source: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.source, (str, type(None))):
            raise TypeError(f"a Quote's source must be a str, not {type(self.source).__name__}")

    def __get_pydantic_json_schema__(self, core_schema: Any, handler: Any) -> dict[str, Any]:
        schema: dict[str, Any] = handler(core_schema)
        if not any(option.get("type") == "string" for option in schema.get("anyOf", [schema])):
            raise TypeError("Quote applies to a string; for a list, write list[Annotated[str, Quote()]]")
        return {**schema, "x-quote": True if self.source is None else self.source}
