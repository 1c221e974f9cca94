"""Starts llama-cpp-python's own server with our chat handler. It takes that server's arguments."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from typing import Any

from .._serving import Settings
from ._handler import ChatHandler

_NAME = "maskwright"


def main() -> None:
    try:
        settings = Settings.from_environment()
        _widen_requests()  # Before the server's routes are made from them.
        from llama_cpp.llama_chat_format import register_chat_completion_handler
        from llama_cpp.server import __main__ as server
        from llama_cpp.server.errors import RouteErrorHandler
    except ImportError as error:
        sys.exit(f"{error}; the server needs: pip install 'llama-cpp-python[server]'")
    except ValueError as error:
        sys.exit(str(error))
    options: dict[str, Any] = dict(settings.json_options, limits=settings.limits)
    handler = ChatHandler(format=settings.tool_format, budget=settings.budget is not False, **options)

    def answer(**request: Any) -> Any:
        try:
            return handler(**request)
        except (TypeError, ValueError) as error:
            if not request.get("stream"):
                raise ValueError(f"{_NAME}: {error}") from None
            return _error_event(f"{_NAME}: {error}")

    register_chat_completion_handler(_NAME)(answer)
    refusals = RouteErrorHandler.pattern_and_formatters
    refusals[re.compile(f"^{_NAME}: .*", re.DOTALL)] = lambda _, match: (400, _refusal(match[0]))
    sys.argv[1:1] = ["--chat_format", _NAME]
    server.main()


def _refusal(message: str) -> dict[str, Any]:
    return {"message": message, "type": "invalid_request_error", "param": None, "code": None}


def _error_event(message: str) -> Iterator[dict[str, Any]]:
    """A stream's status is sent before the handler is called."""
    yield {"error": _refusal(message)}


def _widen_requests() -> None:
    """The server's model of a request refuses or drops much that OpenAI's clients send today.

    That is a `json_schema` response format, an assistant's `"content": null`, a tool without
    parameters, `max_completion_tokens` and `parallel_tool_calls`.
    """
    from llama_cpp.server import types
    from pydantic import Field, model_validator

    class CreateChatCompletionRequest(types.CreateChatCompletionRequest):  # type: ignore[misc]
        messages: list[dict[str, Any]]
        tools: list[dict[str, Any]] | None = None
        tool_choice: str | dict[str, Any] | None = None
        response_format: dict[str, Any] | None = None
        # `create_chat_completion` does not take these two, so they are folded into others.
        max_completion_tokens: int | None = Field(default=None, exclude=True)
        parallel_tool_calls: bool | None = Field(default=None, exclude=True)

        @model_validator(mode="after")
        def fold(self) -> Any:
            if self.max_completion_tokens is not None:
                self.max_tokens = self.max_completion_tokens
            if self.parallel_tool_calls is False:
                choice = self.tool_choice or "auto"
                choice = {"type": choice} if isinstance(choice, str) else choice
                self.tool_choice = {**choice, "disable_parallel_tool_use": True}
            return self

    types.CreateChatCompletionRequest = CreateChatCompletionRequest


if __name__ == "__main__":
    main()
