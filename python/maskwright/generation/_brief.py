"""What the model is asked, for all prompts of one call. It needs no tokenizer, so servers share it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from maskwright import Grammar
from maskwright.tools._adapters import Description

from ._constraint import read_constraint
from ._host import Message
from ._options import Options
from ._outline import Outline
from .prompt import Source, describe, laid_out, paragraphs, written_examples


class Brief:
    """The grammar, the instruction, the schema's description and the examples."""

    def __init__(self, constraint: Any, options: Options, *, has_template: bool = True) -> None:
        grammar = read_constraint(constraint)
        was_bare = bool(grammar._json and grammar._json.options.bare)
        all_fields = was_bare if options.all_fields is None else options.all_fields
        self.grammar = grammar._with_all_fields() if all_fields else grammar
        self.options = options
        is_shown = has_template if options.show_schema is None else options.show_schema
        source = self.grammar._json
        self.outline = Outline(source.outline()) if source else None
        self.description = describe(self.outline) if is_shown and self.outline else ""
        self._examples = written_examples(options.examples, self.grammar) if options.examples else []

    @property
    def tools(self) -> Description | None:
        """Of a grammar for tools, once that has a format."""
        return self.grammar._tools if isinstance(self.grammar._tools, Description) else None

    def messages(
        self, prompt: Sequence[Message], *, has_system: bool = True, described: bool = True, last: str = ""
    ) -> list[Message]:
        """`prompt`, from `read_prompt`, after all that is shared. `last` is one more instruction."""
        instructions = paragraphs(self.options.instruction, self.description if described else "", last)
        return laid_out(prompt, instructions, self._examples, has_system)

    def grammar_for(self, sources: Sequence[Source]) -> Grammar:
        """The grammar, in which a quote without a source of its own quotes one of `sources`."""
        if not self.grammar._has_open_quotes:
            return self.grammar
        return self.grammar._with_quote_sources([source.text for source in sources])
