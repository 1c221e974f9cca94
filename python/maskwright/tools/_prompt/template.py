"""A chat template, in Jinja or in code, with its variables."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

#: A template that is written in code: `render(messages, tools=..., **variables)` gives the prompt's text.
Renderer = Callable[..., str]


class ChatTemplate:
    """A template, and the variables that every render is given. One in code has no `text`."""

    def __init__(self, source: str | Renderer, options: Mapping[str, Any] | None = None) -> None:
        if not isinstance(source, str) and not callable(source):
            raise TypeError(f"template must be the text of a Jinja template, not {type(source).__name__}")
        if not isinstance(options, (Mapping, type(None))):
            raise TypeError(f"template_options must be a dict, not {type(options).__name__}")
        self.text, self.options = source if isinstance(source, str) else "", dict(options or {})
        self._source = source
        self._render = _compile(source.removeprefix("\ufeff")) if isinstance(source, str) else source

    def with_options(self, options: Mapping[str, Any]) -> ChatTemplate:
        return ChatTemplate(self._source, {**self.options, **options})

    def render(self, messages: Sequence[Any], tools: Sequence[Any] | None, **more: Any) -> str:
        """A template is a program, so this may raise any exception."""
        return self._render(messages, **{**self.options, **more, "tools": tools})


def _compile(text: str) -> Renderer:
    try:
        from maskwright.tools._prompt.sandbox import compile_template
    except ImportError as error:
        raise ImportError("reading a chat template needs Jinja: pip install jinja2") from error
    return compile_template(text)
