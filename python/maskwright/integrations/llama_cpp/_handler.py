"""The chat handler: from a request's fields to the grammar of its turn."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from maskwright import Grammar
from maskwright.generation._options import Options
from maskwright.generation._task import Task
from maskwright.tools import Format

from ._completion import Completion
from ._generate import host_for

if TYPE_CHECKING:
    from llama_cpp import Llama


class ChatHandler:
    """Answers `create_chat_completion` under masks: pass it as `Llama(chat_handler=...)`.

    The tool format is read off the model's chat template, unless `format` gives one. With `budget`,
    a turn with tools or a schema is steered to finish within `max_tokens` and the context. `options`
    are `Grammar.json_schema`'s keywords, for the schemas in a request.
    """

    def __init__(
        self,
        *,
        format: str | Format | None = None,
        chat_template: str | None = None,
        template_options: Mapping[str, Any] | None = None,
        budget: bool = False,
        **options: Any,
    ) -> None:
        self._format, self._chat_template = format, chat_template
        self._template_options, self._budget, self._options = template_options, budget, options
        # A wrong option or format is refused now, not with every request.
        Grammar.json_schema(True, **options)
        Grammar.tools([], format=format)

    def __call__(
        self,
        *,
        llama: Llama,
        messages: Sequence[Mapping[str, Any]],
        tools: Sequence[Any] | None = None,
        tool_choice: Any = None,
        parallel_tool_calls: bool | None = None,
        response_format: Any = None,
        grammar: Any = None,
        functions: Any = None,
        stream: bool = False,
        **fields: Any,
    ) -> dict[str, Any] | Iterator[dict[str, Any]]:
        if functions:
            raise ValueError("functions is OpenAI's old form; pass them as tools")
        host = host_for(llama, chat_template=self._chat_template)
        if not host.tokenizer.has_template:
            raise ValueError("this model's file has no chat template; pass one as chat_template")
        answer = self._answer(response_format, grammar)
        turn = Grammar.tools(
            tools or [],
            format=self._format,
            tool_choice=tool_choice,
            parallel_tool_calls=parallel_tool_calls is not False,
            response_format=answer,
            **self._options,
        )
        options = Options(max_tokens=None, show_schema=False, template_options=self._template_options)
        # Free text is as good cut off as steered, which would spend its last token on the stop.
        steers = self._budget and (bool(tools) or answer is not None)
        completion = Completion(llama, Task(host, turn, options), messages, steers, **fields)
        return completion.chunks() if stream else completion.whole()

    def _answer(self, response_format: Any, grammar: Any) -> Any:
        is_dict = isinstance(response_format, Mapping)
        if is_dict and response_format.get("type") == "text":
            response_format, is_dict = None, False
        if grammar is not None:
            if response_format is not None:
                raise ValueError("pass either grammar or response_format, not both")
            return Grammar.gbnf(grammar._grammar, limits=self._options.get("limits"))
        # The library's own way to give a schema.
        if is_dict and response_format.get("type") == "json_object" and "schema" in response_format:
            return {"type": "json_schema", "json_schema": {"schema": response_format["schema"]}}
        return response_format
