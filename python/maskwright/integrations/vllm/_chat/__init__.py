"""`--tool-call-parser maskwright`. This module holds the hooks on the way from a request to the engine.

A request's `tools` and the model's `formats` become one constraint on the whole turn (`turns`), which
travels to the engine in the field for a structural tag. vLLM's `parser` for it reads the output back under
the same grammar (`reading`), or as `plain` text where there were no masks. `cut_calls` reports a call that
did not end, and `prompts` keeps what tools wrote from becoming control tokens.
"""

from __future__ import annotations

import asyncio
import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

from ..._serving.hooks import check_parameters, check_uses, replace, run_after
from .._backend import manager_class, turn_in

NAME = "maskwright"


def install() -> None:
    from vllm.parser.abstract_parser import Parser
    from vllm.parser.parser_manager import ParserManager
    from vllm.renderers.base import BaseRenderer
    from vllm.renderers.online_renderer import OnlineRenderer
    from vllm.tool_parsers import ToolParserManager

    check_uses(ParserManager.get_parser, "_compose_parser")
    check_uses(ParserManager._compose_parser, "tool_parser_name", "enable_auto_tools", "is_harmony")
    check_uses(OnlineRenderer.preprocess_chat, "request", "messages", "tool_dicts", "parser")
    check_uses(OnlineRenderer.render_responses, "tool_server")
    check_uses(BaseRenderer.render_chat_async, "tokenize_prompts_async")
    for method in ("effective_chat_template_kwargs", "render_chat", "render_responses"):
        check_parameters(getattr(OnlineRenderer, method), "request")
    check_parameters(OnlineRenderer._get_harmony_builtin_tool_descriptions, "tools", "tool_types")
    check_uses(manager_class().accept_tokens, "reasoning_ended")
    check_parameters(Parser.parse, "model_output", "request", "enable_auto_tools", "model_output_token_ids")
    check_parameters(Parser.parse_delta, "delta_text", "delta_token_ids", "request", "prompt_token_ids")

    ToolParserManager.register_lazy_module(NAME, f"{__package__}.parser", "NoToolParser")
    _compose_ours(ParserManager)
    run_after(OnlineRenderer, "__init__", _start_renderer)
    _constrain_turns(OnlineRenderer)
    _constrain_harmony(OnlineRenderer, "render_chat")
    _constrain_harmony(OnlineRenderer, "render_responses")
    _lift_reasoning_gate(manager_class())
    _accept_forced_tokens(manager_class())


def _compose_ours(manager: Any) -> None:
    theirs = manager._compose_parser

    def compose_parser(*arguments: Any, **keywords: Any) -> Any:
        given = inspect.signature(theirs).bind(*arguments, **keywords).arguments
        if given["tool_parser_name"] != NAME:
            return theirs(**given)
        if not given["enable_auto_tools"]:
            raise ValueError(f"--tool-call-parser {NAME} needs --enable-auto-tool-choice")
        from . import cut_calls
        from .parser import parser_class

        cut_calls.install()
        # vLLM's own parser stays underneath, for the outputs that ours does not read.
        harmony = {"tool_parser_name": "openai", "reasoning_parser_name": "openai_gptoss"}
        return parser_class(
            theirs(**given | (harmony if given["is_harmony"] else {"tool_parser_name": None}))
        )

    replace(manager, "_compose_parser", compose_parser)


def _start_renderer(renderer: Any, /, *_: Any, **__: Any) -> None:
    """A template that shows no usable format stops the server here, and not each request."""
    renderer._maskwright = None
    if getattr(renderer.parser, "reads_turns", False):
        from .turns import Turns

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

        turns, request = self._maskwright, given["request"]
        # Reading a template and compiling take milliseconds, in which other streams must go on.
        with _refusing():
            given["messages"], given["tool_dicts"] = await asyncio.to_thread(
                turns.prompts.conversation, request, given["messages"], given.get("tool_dicts")
            )
        if request.tools:
            given["parser"] = None  # Else vLLM would constrain the calls in its own way.
        conversation, (engine_input,) = await theirs(*call.args, **call.kwargs)
        prompt = extract_prompt_components(self.model_config, engine_input).token_ids
        with _refusing():
            await asyncio.to_thread(turns.constrain, request, prompt or ())
        return conversation, [engine_input]

    replace(renderer, "preprocess_chat", preprocess_chat)


def _constrain_harmony(renderer: Any, method: str) -> None:
    """Harmony's prompts do not pass through `preprocess_chat`, and they all end alike."""
    theirs = getattr(renderer, method)

    async def render(self: Any, request: Any, *arguments: Any, **keywords: Any) -> Any:
        if self.use_harmony and self._maskwright is not None:
            with _refusing():
                await asyncio.to_thread(self._maskwright.constrain, request, (), keywords.get("tool_server"))
        return await theirs(self, request, *arguments, **keywords)

    replace(renderer, method, render)


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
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
        if state is not None and turn_in(state.params):
            state.reasoning_ended = True
        return theirs(self, request, *arguments, **keywords)

    replace(manager, "grammar_init", grammar_init)


def _accept_forced_tokens(manager: Any) -> None:
    """At a thinking budget, vLLM writes the end of reasoning over the mask, even inside a character."""
    theirs = manager.accept_tokens

    def accept_tokens(self: Any, request: Any, new_token_ids: list[int]) -> bool:
        if theirs(self, request, new_token_ids):
            return True
        state = request.structured_output_request
        if not turn_in(state.params) or (matcher := state.grammar.live) is None:
            return False
        from maskwright.tools._adapters import accept_forced

        try:
            return all(theirs(self, request, [it]) or accept_forced(matcher, it) for it in new_token_ids)
        except Exception as error:  # Raising would stop the engine.
            state.grammar.fail(error)
            return False

    replace(manager, "accept_tokens", accept_tokens)
