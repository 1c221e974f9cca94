"""Harmony, the format of gpt-oss: a turn is a list of messages, each with a header.

The prompt ends with `<|start|>assistant`, so a turn begins inside a header.
"""

from __future__ import annotations

from maskwright._block import Block
from maskwright.tools._grammar.arguments import JsonArguments
from maskwright.tools._grammar.blocks import any_of, mark, marker, sequence
from maskwright.tools._grammar.marks import Label
from maskwright.tools._request.declarations import Tool
from maskwright.tools._request.fields import for_function, for_tool
from maskwright.tools._request.request import Request

_NAMES = [f"<|{name}|>" for name in ("start", "end", "channel", "constrain", "message", "call", "return")]
_START, _END, _CHANNEL, _CONSTRAIN, _MESSAGE, _CALL, _RETURN = map(marker, _NAMES)
_RESERVED = [*_NAMES, "<|startoftext|>", "<|endoftext|>"]

_TEXT = Block.text(excluding=_RESERVED)
_NEXT_MESSAGE = sequence(Label.FRAME, _END, _START, "assistant")
_JSON_TYPE = sequence(" ", _CONSTRAIN, "json")
_TIGHT_JSON_TYPE = sequence(_CONSTRAIN, "json")
_BEFORE_JSON = any_of(
    sequence(_JSON_TYPE, _MESSAGE),
    sequence(any_of(_TIGHT_JSON_TYPE, " json", " code", ""), _MESSAGE, Label.UNUSUAL),
)
_BEFORE_TEXT = sequence(any_of("", " code"), _MESSAGE)


def harmony_turn(request: Request) -> Block:
    """The grammar of one assistant turn. It holds at most one call, since a call stops sampling."""
    answer = None if request.choice.must_call else request.answer
    last = _calls(request)
    if not request.choice.must_call:
        is_json = answer is not None and answer._json is not None
        kind = any_of("", _JSON_TYPE, _TIGHT_JSON_TYPE) if is_json else ""
        body = sequence(Label.CONTENT, Label.ANSWER, answer or _TEXT, Label.FRAME)
        last.append(sequence(_CHANNEL, "final", kind, _MESSAGE, body, _RETURN))

    # A preamble is content too, so it would break the response format.
    preamble = sequence(_CHANNEL, "commentary", _MESSAGE, Label.CONTENT, _TEXT, _NEXT_MESSAGE)
    repeatable = [preamble] if answer is None else []
    text = Block.text(excluding=_RESERVED, max_tokens=request.max_reasoning_tokens)
    thought = sequence(Label.REASONING, text, _NEXT_MESSAGE)
    analysis = sequence(_CHANNEL, "analysis", _MESSAGE, thought)
    is_capped = request.max_reasoning_tokens is not None
    if request.reasoning != "off" and not is_capped:
        repeatable.append(analysis)
    messages = any_of(*repeatable).repeat() if repeatable else Block.literal("")
    if request.reasoning == "open":
        messages = thought + messages
    elif request.reasoning == "optional" and is_capped:
        # Only one analysis message, or a model could go on in the next.
        messages += (analysis + messages).optional()
    return messages + any_of(*last)


def recipient(tool: Tool) -> str:
    return tool.name if tool.built_in else f"functions.{tool.name}"


def _calls(request: Request) -> list[Block]:
    """One message for each channel and each place of the recipient."""
    functions: list[tuple[Block, Block]] = []
    built_in: list[tuple[Block, Block]] = []
    for index, tool in enumerate(request.tools):
        body = _body(request, index, tool)
        if tool.name in request.choice.names:
            (built_in if tool.built_in else functions).append((Block.literal(recipient(tool)), body))

    # force_tool takes the model's usual order, unless the channel would rule out some tools.
    channel_first, recipient_first = (Label.UNUSUAL, "") if functions and built_in else ("", Label.UNUSUAL)
    messages = []
    # A function belongs on commentary and a built-in tool on analysis, but models also swap them.
    for channel, usual, others in [("commentary", functions, built_in), ("analysis", built_in, functions)]:
        calls = usual + [(name, sequence(Label.UNUSUAL, body)) for name, body in others]
        header, usage = sequence(_CHANNEL, channel), channel_first if usual else Label.UNUSUAL
        for opening, after_name in [
            (sequence(header, " to=", usage), ()),
            (sequence(" to=", recipient_first), (header,)),
        ]:
            if calls:
                named = any_of(*(sequence(name, *after_name, body) for name, body in calls))
                messages.append(sequence(opening, Label.CALL, Label.NAME, named, Label.ARGUMENTS_END, _CALL))
    return messages


def _body(request: Request, index: int, tool: Tool) -> Block:
    """A call from its content type to the end of its arguments."""
    named = mark(Label.FIRST_TOOL + index)
    if tool.parameters is None:
        return for_tool(tool.name, sequence, _BEFORE_TEXT, named, Label.ARGUMENTS, tool.grammar or _TEXT)
    arguments = for_function(tool.name, JsonArguments.of_function, tool.parameters, request.schema_options)
    return sequence(_BEFORE_JSON, named, arguments)
