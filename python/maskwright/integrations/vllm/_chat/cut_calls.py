"""A call that did not end is reported as cut, in each API's own terms.

vLLM takes an output that a stop string ended for complete, and so would hand a client half a call to run.
Here such an output ends with `length`, as if `max_tokens` had cut it, and keeps its `stop_reason`.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncIterator
from typing import Any

from vllm.entrypoints.anthropic import serving as anthropic
from vllm.entrypoints.openai.chat_completion.serving import OpenAIServingChat
from vllm.entrypoints.openai.responses.serving import OpenAIServingResponses
from vllm.v1.engine import FinishReason
from vllm.v1.engine.output_processor import OutputProcessor, RequestState

from maskwright import ChatStream, Mode
from maskwright.tools._adapters import accept_forced, has_open_call

from ..._serving.compiler import TURN
from ..._serving.hooks import check_parameters, check_uses, replace, run_after, uses
from .._backend import turn_in
from .reading import is_whole
from .turns import by_tokenizer


@functools.cache
def install() -> None:
    """Only a server that names our parser gets these hooks."""
    check_parameters(OutputProcessor.add_request, "request")
    check_uses(RequestState.make_request_output, "_new_completion_output")
    check_parameters(RequestState._new_completion_output, "token_ids", "finish_reason", "stop_reason")
    check_parameters(anthropic._to_anthropic_stop_reason, "finish_reason", "stop_reason")
    run_after(OutputProcessor, "add_request", _watch_stop_strings)
    _report_to_anthropic()
    _report_to_responses()
    if uses(OpenAIServingChat.chat_completion_full_generator, "is_finish_reason_tool_calls"):
        _report_to_chat()


def _watch_stop_strings(processor: Any, request: Any, *_: Any, **__: Any) -> None:
    params = request.sampling_params
    if params is None or not params.stop or not (turn := turn_in(params.structured_outputs)):
        return
    state, compiler = (
        processor.request_states[request.request_id],
        by_tokenizer[id(processor.tokenizer)].compiler,
    )
    theirs, detokenizer = state._new_completion_output, state.detokenizer

    def new_completion_output(token_ids: Any, finish_reason: Any, stop_reason: Any, *more: Any) -> Any:
        if isinstance(stop_reason, str):
            stream = ChatStream(compiler.compile(TURN, turn))
            is_read = all(accept_forced(stream.matcher, token) for token in detokenizer.output_token_ids)
            if is_read and (has_open_call(stream) or stream.mode is Mode.TOOL_NAME):
                finish_reason = FinishReason.LENGTH
        return theirs(token_ids, finish_reason, stop_reason, *more)

    state._new_completion_output = new_completion_output


def _report_to_anthropic() -> None:
    """That API has a reason for stop strings, and no way to give half a call in a whole message."""
    their_reason = anthropic._to_anthropic_stop_reason
    their_message = anthropic.AnthropicServingMessages.messages_full_converter

    def stop_reason(finish_reason: Any, stop_reason: Any, *arguments: Any, **keywords: Any) -> Any:
        if finish_reason == "length" and isinstance(stop_reason, str):
            return "stop_sequence", stop_reason
        return their_reason(finish_reason, stop_reason, *arguments, **keywords)

    def message(self: Any, response: Any) -> Any:
        for choice in response.choices:
            calls = choice.message.tool_calls
            choice.message.tool_calls = [call for call in calls if is_whole(call.function.arguments)]
        return their_message(self, response)

    replace(anthropic, "_to_anthropic_stop_reason", stop_reason)
    replace(anthropic.AnthropicServingMessages, "messages_full_converter", message)


def _report_to_responses() -> None:
    """A client may run each item that is `completed`, before it has seen the response's own status."""
    theirs = OpenAIServingResponses.create_responses

    def marked(part: Any) -> Any:
        """`part` is a response or an event, which may hold a response or an item."""
        items = getattr(getattr(part, "response", part), "output", None) or [getattr(part, "item", None)]
        for item in items if isinstance(items, list) else ():
            is_done = getattr(item, "type", None) == "function_call" and item.status == "completed"
            if is_done and not is_whole(item.arguments):
                item.status = "incomplete"
        return part

    async def create_responses(self: Any, *arguments: Any, **keywords: Any) -> Any:
        reply = await theirs(self, *arguments, **keywords)
        return (marked(event) async for event in reply) if inspect.isasyncgen(reply) else marked(reply)

    replace(OpenAIServingResponses, "create_responses", create_responses)


def _report_to_chat() -> None:
    """vLLM 0.32 says `tool_calls` of a whole response that has or needs a call, however it ended."""
    theirs = OpenAIServingChat.chat_completion_full_generator

    async def respond(self: Any, request: Any, results: Any, *arguments: Any, **keywords: Any) -> Any:
        reasons: dict[int, str] = {}

        async def watched() -> AsyncIterator[Any]:
            async for result in results:
                reasons.update((output.index, output.finish_reason) for output in result.outputs)
                yield result

        response = await theirs(self, request, watched(), *arguments, **keywords)
        for choice in getattr(response, "choices", ()):
            if reasons[choice.index] != "stop" or not choice.message.tool_calls:
                choice.finish_reason = reasons[choice.index] or "stop"
        return response

    replace(OpenAIServingChat, "chat_completion_full_generator", respond)
