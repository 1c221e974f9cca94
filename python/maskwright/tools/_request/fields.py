"""Reading the fields of a request, and naming them in errors."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from maskwright._block import Block, make
from maskwright._native import GrammarError, LimitError
from maskwright._schema import SchemaOptions


def plain(value: Any) -> Any:
    """An SDK's request object as a dict, and anything else as it is."""
    if not isinstance(value, (dict, type)) and hasattr(value, "model_dump"):
        return value.model_dump(by_alias=True, exclude_none=True)
    return value


def unwrap(fields: Mapping[str, Any], kind: str) -> Mapping[str, Any]:
    """Chat Completions nests fields under the name of their type; the other APIs do not."""
    inner = fields.get(kind)
    return inner if isinstance(inner, Mapping) else fields


def quote(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 72 else text[:69] + "..."


def blame(subject: str, build: Callable[..., Block], *arguments: Any, **options: Any) -> Block:
    """Calls `build`, and names `subject` in its error."""
    try:
        return build(*arguments, **options)
    except GrammarError as error:
        named = type(error)(f"{subject}: {error}")
        named.location = error.location
        raise named from None
    except (TypeError, ValueError) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(f"{subject}: {error}") from error


def for_tool(name: str, build: Callable[..., Block], *arguments: Any) -> Block:
    """Calls `build`, and names the tool in its error or its warnings."""
    subject = f"tool {quote(name)}"
    grammar = blame(subject, build, *arguments)
    return make("about", subject, operands=[grammar]) if grammar.warnings else grammar


def for_function(
    name: str, build: Callable[..., Block], schema: dict[str, Any], options: SchemaOptions
) -> Block:
    """As `for_tool`. With `lenient`, a schema that cannot be read at all allows any arguments."""
    try:
        return for_tool(name, build, schema, options)
    except (TypeError, ValueError) as error:
        if not options.lenient or isinstance(error, LimitError):
            raise
        return warned(build({"type": "object"}, options), [f"{error}; any arguments are allowed"])


def warned(grammar: Block, warnings: list[str]) -> Block:
    return make("warned", warnings, operands=[grammar]) if warnings else grammar
