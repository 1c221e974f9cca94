"""Renders a Jinja chat template as transformers does, without transformers."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

from maskwright._native import GrammarError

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


@lru_cache(maxsize=16)
def _compile(text: str) -> Renderer:
    try:
        import jinja2.ext
        import jinja2.sandbox
    except ImportError:
        raise ImportError("reading a chat template needs Jinja: pip install jinja2") from None

    class Generation(jinja2.ext.Extension):
        """`{% generation %}` tells a trainer which text is the assistant's, and renders as its body."""

        tags = {"generation"}

        def parse(self, parser: Any) -> Any:
            next(parser.stream)
            return jinja2.nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))

    def refuse(message: str) -> NoReturn:
        raise jinja2.TemplateError(message)

    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols]
    )
    environment.filters["tojson"] = _to_json
    environment.globals.update(
        raise_exception=refuse, strftime_now=lambda form: datetime.now().strftime(form)
    )
    try:
        template = environment.from_string(text, {"bos_token": "", "eos_token": "", "documents": None})
    except jinja2.TemplateSyntaxError as error:
        invalid = GrammarError(f"the chat template is not valid Jinja: line {error.lineno}: {error.message}")
        raise invalid from None
    return lambda messages, **variables: template.render({**variables, "messages": messages})


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: bool = False,
) -> str:
    """Unlike Jinja's own filter, this neither sorts keys nor escapes HTML."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )
