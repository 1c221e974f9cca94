"""One call's brief on one model: for each prompt, its tokens, its compiled grammar and its budget."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from maskwright import CompiledGrammar
from maskwright._grammar import tools_grammar
from maskwright.tools._adapters import Reasoning

from ._answer import Answer
from ._brief import Brief
from ._constraint import checked, warn, with_format
from ._editor import Editor
from ._host import Host
from ._options import Options
from ._output import Output
from ._sampling import Sampler
from ._template import Template
from ._thinking import INSTRUCTION, Thinking
from .prompt import Prompt, Source, prompt_tokens, read_prompt, too_long

# A description is left out if it leaves less than this many tokens, or than `max_tokens`, for the answer.
_USUAL_ANSWER = 256


class Task:
    """Checks the constraint and the budget before any prompt is read. It never opens the host's cache."""

    def __init__(self, host: Host, constraint: Any, options: Options) -> None:
        self.host, self.options, tokenizer = host, options, host.tokenizer
        self._template = Template(tokenizer, options.template_options)
        self.brief = brief = Brief(constraint, options, has_template=tokenizer.has_template)
        is_compiled = isinstance(constraint, CompiledGrammar)
        if not is_compiled:
            brief.grammar = with_format(brief.grammar, tokenizer, options.template_options)

        self._max_tokens, self._thinking = options.max_tokens, None
        cap, tools = options.thinking_tokens, brief.tools
        self._markers = self._template.think_markers if cap else None
        if self._markers and tools and tools.format.think:
            # The format has the block, and knows what may follow it.
            request = replace(tools.request, reasoning="open", max_reasoning_tokens=cap)
            brief.grammar = tools_grammar(request, tools.format)
            self._max_tokens = options.max_tokens and options.max_tokens + cap
        elif cap:
            self._thinking = Thinking.of(tokenizer, self._markers, cap)

        #: None if each prompt has a grammar of its own.
        self._compiled: CompiledGrammar | None = None
        if not brief.grammar._has_open_quotes:
            is_kept = is_compiled and brief.grammar is constraint.grammar
            self._compiled = (
                checked(constraint, tokenizer) if is_kept else tokenizer.masker.compile(brief.grammar)
            )
            self._compiled.matcher(max_tokens=self._max_tokens)

    def prepare(self, prompt: Prompt) -> tuple[Answer, CompiledGrammar]:
        """An answer that has its prompt and its budget but no token yet, and the grammar for it."""
        items, sources = read_prompt(prompt)
        if isinstance(items[0], int):
            ids, sources = self._given_tokens(items)
        else:
            ids = self._rendered(items)
        room, max_tokens = self._room_after(ids), self._max_tokens
        limit = self.host.context_length or 0
        if room is not None and room < 1:
            raise too_long(f"{len(ids):,}", limit, ", with think" if self._thinking else "")
        compiled = self._compiled or self.host.tokenizer.masker.compile(self.brief.grammar_for(sources))
        if room is not None and (max_tokens is None or max_tokens > room):
            max_tokens = room
            try:
                compiled.matcher(max_tokens=room)
            except ValueError:
                more = f", which leaves {room} for the answer; the constraint needs more"
                raise too_long(f"{len(ids):,}", limit, more) from None
        return Answer(compiled.grammar, max_tokens, ids, sources, self.brief.outline), compiled

    def start(self, prompt: Prompt) -> Output:
        (answer, compiled), options = self.prepare(prompt), self.options
        room, masker = self._room_after(answer.prompt), self.host.tokenizer.masker
        return Output(
            answer,
            compiled,
            Sampler(options),
            draft_tokens=options.draft_tokens,
            thinking=self._thinking,
            make_editor=partial(Editor, answer, masker, room, options) if answer.outline else None,
        )

    def _given_tokens(self, ids: list[int]) -> tuple[list[int], list[Source]]:
        """Token ids pass through no template. Quotes come from the texts between their control tokens."""
        if self.options.instruction or self.options.examples:
            raise ValueError("a prompt of token ids is used as it is, and takes no instruction or examples")
        vocabulary = self.host.tokenizer.masker.vocabulary
        texts = [bytearray()]
        for token in ids:
            if 0 <= token < vocabulary.size and not vocabulary._is_special(token):
                texts[-1] += vocabulary.token_bytes(token)
            else:
                texts.append(bytearray())
        return self._opened(ids), [Source(text.decode(errors="ignore"), None) for text in texts if text]

    def _rendered(self, messages: list[Any]) -> list[int]:
        """Unless it was asked for, the schema's description gives way to the answer."""
        if not self.host.tokenizer.has_template and [it["role"] for it in messages] != ["user"]:
            raise ValueError("this tokenizer has no chat template; pass the prompt as a string")
        ids = self._tokens(messages, described=True)
        room, wanted = self._room_after(ids), min(self._max_tokens or _USUAL_ANSWER, _USUAL_ANSWER)
        if self.options.show_schema or not self.brief.description or room is None or room >= wanted:
            return ids
        shorter = self._tokens(messages, described=False)
        if (self._room_after(shorter) or 0) > 0:
            warn("the schema is not shown, since the model's context is too short")
        return shorter

    def _tokens(self, messages: list[Any], described: bool) -> list[int]:
        template, host = self._template, self.host
        messages = self.brief.messages(
            messages,
            has_system=host.tokenizer.has_template and template.shows_system,
            described=described,
            last=INSTRUCTION if self._thinking and not self._markers else "",
        )
        reasoning: Reasoning | None = "open" if self._markers else None
        limit = host.context_length if host.decoder_start is None else None
        return self._opened(prompt_tokens(template, messages, self.brief.tools, reasoning, limit))

    def _opened(self, ids: list[int]) -> list[int]:
        """`ids`, ending inside the model's own reasoning block if that is to be used."""
        if not ids:
            raise ValueError("the prompt is empty")
        if not self._markers:
            return ids
        tokenizer = self.host.tokenizer
        ending = b"".join(map(tokenizer.masker.vocabulary.token_bytes, ids[-64:]))
        is_open = ending.rstrip().endswith(self._markers[0].rstrip().encode())
        return ids if is_open else ids + tokenizer.encode(self._markers[0])

    def _room_after(self, ids: list[int]) -> int | None:
        """How many tokens the model's context leaves for the answer, if it has a limit."""
        used = len(self.host.decoder_start or ids) + (self._thinking.longest if self._thinking else 0)
        return None if self.host.context_length is None else self.host.context_length - used
