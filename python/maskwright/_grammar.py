"""`Grammar`: the blocks, and the tool calling that is built from them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, final

from maskwright._block import Block, schema_options

# The tool formats build their blocks when imported, so that waits until they are wanted.
if TYPE_CHECKING:
    from maskwright.tools import Format
    from maskwright.tools._adapters import Request


@final
class Grammar(Block):
    """A set of outputs, independent of any vocabulary. Immutable and picklable.

    Make one with a static method, and combine them with `a + b` (one after the other) and `a | b`.
    """

    __slots__ = ()

    @staticmethod
    def tools(
        tools: Iterable[Any],
        *,
        format: str | Format | None = None,
        tool_choice: Any = "auto",
        parallel_tool_calls: bool = True,
        response_format: Any = None,
        reasoning: Literal["optional", "open", "off"] | None = None,
        max_reasoning_tokens: int | None = None,
        **options: Any,
    ) -> Grammar:
        """One assistant turn in a model's tool-call `format`, from the fields of an OpenAI request.

        Without a format, only `generate()` takes the grammar, and uses the model's own. `reasoning`
        says whether the model may open a reasoning block, the prompt already did, or there is none;
        by default it is as the format's template leaves it, or else `"optional"`. `options` are
        `json_schema`'s keywords, for the schemas in the request.
        """
        from maskwright.tools._adapters import read_request

        request = read_request(
            tools,
            tool_choice=tool_choice,
            parallel_tool_calls=parallel_tool_calls,
            response_format=response_format,
            reasoning=reasoning,
            max_reasoning_tokens=max_reasoning_tokens,
            **options,
        )
        return tools_grammar(request, format)


def bare_schema(schema: Any, **options: Any) -> Grammar:
    """What a schema means that is handed to `generate`, a processor or a server, and not to `Grammar`.

    Its objects are closed, and without a `type`, `properties` means an object and `items` an array.
    `options` are `Grammar.json_schema`'s keywords.
    """
    return Grammar._from_schema(schema, schema_options(True, **options))


def tools_grammar(request: Request, format: str | Format | None) -> Grammar:
    from maskwright.tools._adapters import turn_block

    turn = turn_block(request, format)
    return Grammar._from_recipe(turn._recipe, tools=turn._tools)
