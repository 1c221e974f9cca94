"""`--tool-call-parser maskwright`: the hooks.

A request's fields become one constraint on the whole turn (`_turns`), which travels to the engine in
the field for a structural tag. The API process reads the answer back under the same grammar (`_parser`).
"""

from __future__ import annotations

import asyncio
import contextlib
import inspect
from collections.abc import AsyncIterator, Iterator
from typing import Any

from .._serving.compiler import TURN_PREFIX
from .._serving.hooks import check_parameters, check_uses, replace, run_after, uses
from ._backend import manager_class

NAME = "maskwright"


def install() -> None:
    from vllm.parser.abstract_parser import Parser
    from vllm.parser.parser_manager import ParserManager
    from vllm.renderers.online_renderer import OnlineRenderer
    from vllm.tool_parsers import ToolParserManager

    check_uses(ParserManager.get_parser, "_compose_parser")
    check_uses(ParserManager._compose_parser, "tool_parser_name", "enable_auto_tools", "is_harmony")
    check_uses(OnlineRenderer.preprocess_chat, "request", "messages", "tool_dicts", "parser")
    check_parameters(OnlineRenderer.effective_chat_template_kwargs, "request")
    check_uses(manager_class().accept_tokens, "reasoning_ended")
    check_parameters(Parser.parse, "model_output", "request", "enable_auto_tools", "model_output_token_ids")
    check_parameters(Parser.parse_delta, "delta_text", "delta_token_ids", "request", "prompt_token_ids")

    ToolParserManager.register_lazy_module(NAME, f"{__package__}._parser", "NoToolParser")
    _compose_ours(ParserManager)
    run_after(OnlineRenderer, "__init__", _start_renderer)
    _constrain_turns(OnlineRenderer)
    _lift_reasoning_gate(manager_class())


def _compose_ours(manager: Any) -> None:
    theirs = manager._compose_parser

    def compose_parser(*arguments: Any, **keywords: Any) -> Any:
        given = inspect.signature(theirs).bind(*arguments, **keywords).arguments
        if given["tool_parser_name"] != NAME:
            return theirs(**given)
        if not given["enable_auto_tools"]:
            raise ValueError(f"--tool-call-parser {NAME} needs --enable-auto-tool-choice")
        from ._parser import parser_class

        _keep_length_visible()
        # vLLM's own parser stays underneath, for the requests that need no turn.
        return parser_class(theirs(**given | {"tool_parser_name": "openai" if given["is_harmony"] else None}))

    replace(manager, "_compose_parser", compose_parser)


def _start_renderer(renderer: Any, /, *_: Any, **__: Any) -> None:
    """A template that shows no usable format stops the server here, and not each request."""
    if getattr(renderer.parser, "reads_turns", False):
        from ._turns import Turns

        renderer._maskwright = Turns(renderer)


def _constrain_turns(renderer: Any) -> None:
    theirs = renderer.preprocess_chat
    signature = inspect.signature(theirs)

    async def preprocess_chat(self: Any, *arguments: Any, **keywords: Any) -> Any:
        call = signature.bind(self, *arguments, **keywords)
        given = call.arguments
        if not getattr(given.get("parser"), "reads_turns", False):
            return await theirs(self, *arguments, **keywords)
        from vllm.renderers.inputs.preprocess import extract_prompt_components

        from maskwright.tools._adapters import conversation_for

        turns, request, tools = self._maskwright, given["request"], given.get("tool_dicts")
        with refusing():
            # Reading a template and compiling take milliseconds, in which other streams must go on.
            format = await asyncio.to_thread(turns.format_for, request)
            if not turns.is_shown_whole(format):
                given["messages"], given["tool_dicts"] = conversation_for(format, given["messages"], tools)
        if tools:
            given["parser"] = None  # Else vLLM would constrain the calls in its own way.
        conversation, (engine_input,) = await theirs(*call.args, **call.kwargs)
        prompt = extract_prompt_components(self.model_config, engine_input).token_ids
        with refusing():
            await asyncio.to_thread(turns.constrain, request, tools, prompt or ())
        return conversation, [engine_input]

    replace(renderer, "preprocess_chat", preprocess_chat)


@contextlib.contextmanager
def refusing() -> Iterator[None]:
    from vllm.exceptions import VLLMValidationError

    try:
        yield
    except (TypeError, ValueError) as error:
        raise VLLMValidationError(f"maskwright: {error}") from None


def _lift_reasoning_gate(manager: Any) -> None:
    """A turn holds its own reasoning, so no reasoning parser may hold its masks back."""
    theirs = manager.grammar_init

    def grammar_init(self: Any, request: Any, *arguments: Any, **keywords: Any) -> Any:
        state = request.structured_output_request
        if state is not None and (state.params.structural_tag or "").startswith(TURN_PREFIX):
            state.reasoning_ended = True
        return theirs(self, request, *arguments, **keywords)

    replace(manager, "grammar_init", grammar_init)


def _keep_length_visible() -> None:
    """vLLM 0.32 reports `tool_calls` for a whole response with a call, even if the limit was reached."""
    from vllm.entrypoints.openai.chat_completion.serving import OpenAIServingChat

    theirs = getattr(OpenAIServingChat, "chat_completion_full_generator", None)
    if theirs is None or hasattr(theirs, "__wrapped__") or not uses(theirs, "is_finish_reason_tool_calls"):
        return

    async def respond(self: Any, request: Any, results: Any, *arguments: Any, **keywords: Any) -> Any:
        reasons: dict[int, str] = {}

        async def watched() -> AsyncIterator[Any]:
            async for result in results:
                reasons.update((output.index, output.finish_reason) for output in result.outputs)
                yield result

        response = await theirs(self, request, watched(), *arguments, **keywords)
        for choice in getattr(response, "choices", ()):
            if reasons.get(choice.index) == "length":
                choice.finish_reason = "length"
        return response

    replace(OpenAIServingChat, "chat_completion_full_generator", respond)
