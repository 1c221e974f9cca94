"""Starts llama-cpp-python's own server with our chat handler. It takes that server's arguments."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from typing import Any

from .._serving import Settings
from ._handler import ChatHandler

_NAME = "maskwright"
# Fields of a request that `create_chat_completion` does not take.
_NEWER_FIELDS = ("parallel_tool_calls", "stream_options")


def main() -> None:
    try:
        settings = Settings.from_environment()
        _widen_requests()  # Before the server's routes are made from them.
        from llama_cpp.server import __main__ as server
    except ImportError as error:
        sys.exit(f"{error}; the server needs: pip install 'llama-cpp-python[server]'")
    except ValueError as error:
        sys.exit(str(error))
    options: dict[str, Any] = dict(settings.json_options, limits=settings.limits)
    _route_to(ChatHandler(format=settings.tool_format, budget=bool(settings.budget), **options))
    create_app = server.create_app

    def with_our_defaults(server_settings: Any, model_settings: list[Any]) -> Any:
        os.environ.pop("CONFIG_FILE", None)  # It has been read, and would be read again.
        if "interrupt_requests" not in server_settings.model_fields_set:
            # The library ends a stream, without an error, as soon as another request waits.
            server_settings.interrupt_requests = False
        for model in model_settings:
            model.chat_format = model.chat_format or _NAME
        return create_app(server_settings=server_settings, model_settings=model_settings)

    server.create_app = with_our_defaults
    server.main()


def _route_to(handler: ChatHandler) -> None:
    """The server calls `create_chat_completion`, which passes on only the fields that it knows."""
    from llama_cpp import Llama
    from llama_cpp.server.errors import RouteErrorHandler

    theirs = Llama.create_chat_completion

    def events(llama: Llama, request: dict[str, Any]) -> Iterator[Any]:
        """A stream's status has been sent by now, so a refusal is an event."""
        try:
            yield from handler(llama=llama, **request)
        except (TypeError, ValueError) as error:
            yield {"error": _refusal(f"{_NAME}: {error}")}

    def create_chat_completion(llama: Llama, **request: Any) -> Any:
        if llama.chat_format != _NAME:
            return theirs(llama, **{name: it for name, it in request.items() if name not in _NEWER_FIELDS})
        try:
            return events(llama, request) if request["stream"] else handler(llama=llama, **request)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{_NAME}: {error}") from None

    Llama.create_chat_completion = create_chat_completion
    refusals = RouteErrorHandler.pattern_and_formatters
    refusals[re.compile(f"^{_NAME}: .*", re.DOTALL)] = lambda _, match: (400, _refusal(match[0]))


def _refusal(message: str) -> dict[str, Any]:
    code = "context_length_exceeded" if message.startswith(f"{_NAME}: the prompt has ") else None
    return {"message": message, "type": "invalid_request_error", "param": None, "code": code}


def _widen_requests() -> None:
    """The server's model of a request refuses or drops much that OpenAI's clients send today.

    That is a `json_schema` response format, an assistant's `"content": null`, a tool without
    parameters, `max_completion_tokens`, `parallel_tool_calls` and `stream_options`.
    """
    from llama_cpp.server import types
    from pydantic import Field

    class CreateChatCompletionRequest(types.CreateChatCompletionRequest):  # type: ignore[misc]
        messages: list[dict[str, Any]]
        tools: list[dict[str, Any]] | None = None
        tool_choice: str | dict[str, Any] | None = None
        response_format: dict[str, Any] | None = None
        parallel_tool_calls: bool | None = None
        stream_options: dict[str, Any] | None = None
        max_completion_tokens: int | None = Field(default=None, exclude=True)

        def model_post_init(self, _: Any) -> None:
            if self.max_completion_tokens is not None:
                self.max_tokens = self.max_completion_tokens

    types.CreateChatCompletionRequest = CreateChatCompletionRequest


if __name__ == "__main__":
    main()
