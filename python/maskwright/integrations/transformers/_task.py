"""What all prompts of one call share: the grammar, the instructions that they get, and the options."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from maskwright import CompiledGrammar, Grammar
from maskwright._grammar import tools_grammar
from maskwright._quote import without_quote_warnings
from maskwright._schema import is_type, plain_schema
from maskwright.tools._adapters import inner_tokenizer

from ._all_fields import with_all_fields
from ._batch import Batch
from ._constraints import compile_constraint, masker_for
from ._decoder import context_length, decoder_start
from ._description import describe
from ._generation import Generation
from ._open_quotes import has_open_quotes, with_source
from ._prompts import Prompt, has_chat_template, prompt_ids, think_markers
from ._sampling import Sampler
from ._thinking import INSTRUCTION, Thinking, Thought

_USUAL_THINKING_TOKENS = 512
# A description is left out if it leaves less than this many tokens, or than `max_tokens`, for the answer.
_USUAL_ANSWER = 256


class Task:
    """Takes `generate`'s options, and checks them before any prompt is read."""

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        constraint: Any,
        *,
        max_tokens: int | None = 256,
        temperature: float = 0.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        stop_token_ids: int | Iterable[int] | None = None,
        template_options: Mapping[str, Any] | None = None,
        show_schema: bool | None = None,
        all_fields: bool | None = None,
        think: bool | int = False,
        draft_tokens: int = 8,
        force_tokens: bool = False,
    ) -> None:
        for name, count in {"think": think, "draft_tokens": draft_tokens}.items():
            if not isinstance(count, int) or count < 0:
                raise ValueError(f"{name} must be a number of tokens, 0 or more, got {count!r}")
        self._model, self._tokenizer, self._template_options = model, tokenizer, template_options
        self._max_tokens, self._draft_tokens, self._force_tokens = max_tokens, draft_tokens, force_tokens
        self._sampling = (temperature, top_k, top_p, seed)
        Sampler(*self._sampling)
        self._masker = masker_for(tokenizer, stop_token_ids, model)

        # The text is parsed before anyone sees it, so free whitespace would only cost passes and budget.
        compiled = compile_constraint(
            constraint, self._masker, tokenizer, template_options, whitespace="standard"
        )
        is_bare = not isinstance(constraint, (Grammar, CompiledGrammar))
        all_fields = is_bare if all_fields is None else all_fields
        if all_fields and (narrowed := with_all_fields(compiled.grammar)) is not compiled.grammar:
            compiled = self._masker.compile(narrowed)
        compiled.matcher(max_tokens=max_tokens)
        if is_bare:
            for warning in without_quote_warnings(compiled.grammar.warnings):
                warnings.warn(warning, stacklevel=3)

        self._must_show_schema = bool(show_schema)
        show_schema = has_chat_template(tokenizer) if show_schema is None else show_schema
        is_shown = show_schema and compiled.grammar._is_json
        self._schema = (
            self._as_plain_text(_schema_instruction(compiled.grammar, all_fields)) if is_shown else ""
        )
        self._markers = think_markers(tokenizer, template_options) if think else None
        cap, tools = _USUAL_THINKING_TOKENS if think is True else think, compiled.grammar._tools
        if self._markers and tools and tools.format.think:
            # The format has the block, and knows what may follow it.
            request = replace(tools.request, reasoning="open", max_reasoning_tokens=cap)
            compiled = self._masker.compile(tools_grammar(request, tools.format))
            self._max_tokens, self._thinking = max_tokens and max_tokens + cap, None
        else:
            self._thinking = Thinking.of(self._masker, tokenizer, self._markers, cap) if think else None
        self.compiled = compiled

    def prompt_ids(self, prompt: Prompt) -> list[int]:
        """What the model reads. Unless it was asked for, the schema's description gives way to the answer."""
        ids = self._rendered(prompt, self._schema)
        room, wanted = self._room_after(ids), min(self._max_tokens or _USUAL_ANSWER, _USUAL_ANSWER)
        if self._must_show_schema or not self._schema or room is None or room >= wanted:
            return ids
        if (shorter := self._rendered(prompt, "")) != ids:
            warnings.warn("the schema is not shown, since the model's context is too short", stacklevel=4)
        return shorter

    def _compiled_for(self, prompt: Prompt) -> CompiledGrammar:
        """The grammar, in which a quote without a source of its own quotes what the user wrote."""
        if not has_open_quotes(self.compiled.grammar):
            return self.compiled
        return self._masker.compile(with_source(self.compiled.grammar, self._users_text(prompt)))

    def start(self, prompt: Prompt, batch: Batch) -> Generation:
        prompt = _as_list(prompt)
        ids, compiled, max_tokens = self.prompt_ids(prompt), self._compiled_for(prompt), self._max_tokens
        room = self._room_after(ids)
        if room is not None and (max_tokens is None or max_tokens > room):
            max_tokens = room
            try:
                compiled.matcher(max_tokens=max_tokens)
            except ValueError as error:
                subject = "the prompt and think leave" if self._thinking else "the prompt leaves"
                raise ValueError(f"{subject} too little of the model's context: {error}") from None
        return Generation(
            compiled,
            batch,
            Sampler(*self._sampling),
            max_tokens,
            prompt=ids,
            draft_tokens=self._draft_tokens,
            force_tokens=self._force_tokens,
            thought=Thought(self._thinking) if self._thinking else None,
        )

    def _room_after(self, ids: list[int]) -> int | None:
        """How many tokens the model's context leaves for the answer, if it has a limit."""
        used = len(decoder_start(self._model, ids)) + (self._thinking.longest if self._thinking else 0)
        limit = context_length(self._model)
        return None if limit is None else max(limit - used, 0)

    def _rendered(self, prompt: Prompt, schema: str) -> list[int]:
        """It ends inside the model's own reasoning block, if that is to be used."""
        # A small model gets more fields right with the schema after the text. But asked to think in
        # plain text, it does better with all instructions before the text.
        before, after = "", schema
        if self._thinking and not self._markers:
            before, after = "\n".join(filter(None, [schema, INSTRUCTION])), ""
        ids = prompt_ids(
            self._tokenizer,
            _with_instructions(prompt, before, after),
            self.compiled.grammar._tools,
            self._template_options,
            reasoning="open" if self._markers else None,
        )
        # Token ids pass through no template, which would have opened the block.
        if self._markers and ids and not self._decode(ids).rstrip().endswith(self._markers[0].rstrip()):
            ids += self._encode(self._markers[0])
        return ids

    def _users_text(self, prompt: Any) -> str:
        if isinstance(prompt, str):
            return prompt
        if all(isinstance(item, int) for item in prompt):
            return self._decode(prompt)
        contents = [it.get("content") or "" for it in prompt if it["role"] in ("user", "tool")]
        parts = (part for it in contents for part in ([{"text": it}] if isinstance(it, str) else it))
        return "\n".join(part.get("text", "") for part in parts)

    def _encode(self, text: str) -> list[int]:
        return list(inner_tokenizer(self._tokenizer).encode(text, add_special_tokens=False))

    def _decode(self, ids: list[int]) -> str:
        return b"".join(map(self._masker.vocabulary.token_bytes, ids)).decode(errors="ignore")

    def _as_plain_text(self, text: str) -> str:
        """Escapes the names of special tokens, which the tokenizer would take for the tokens."""
        vocabulary = self._masker.vocabulary
        for token in filter(vocabulary._is_special, set(self._encode(text))):
            if name := vocabulary.token_bytes(token).decode(errors="ignore"):
                text = text.replace(name, f"\\u{ord(name[0]):04x}{name[1:]}")
        return text


def _schema_instruction(grammar: Grammar, all_fields: bool) -> str:
    if is_type(grammar._schema):
        return describe(plain_schema(grammar._schema, all_fields=all_fields))
    text, (_, _, _, _, documents, *_) = grammar._recipe.arguments
    return describe(_unwrapped(json.loads(text)), {name: json.loads(it) for name, it in documents})


def _unwrapped(schema: Any) -> Any:
    """The schema inside OpenAI's `response_format`, which the grammar is read from too."""
    for key in ("json_schema", "schema"):
        if isinstance(schema, dict) and isinstance(schema.get(key), dict) and "properties" not in schema:
            schema = schema[key]
    return schema


def _as_list(prompt: Any) -> Any:
    """A prompt that can be read more than once, with an SDK's messages as dicts."""
    if isinstance(prompt, str):
        return prompt
    if not isinstance(prompt, Iterable):
        raise TypeError(
            f"a prompt is a string, a list of messages or of token ids, not {type(prompt).__name__}"
        )
    return [item.model_dump(exclude_none=True) if hasattr(item, "model_dump") else item for item in prompt]


def _with_instructions(prompt: Any, before: str, after: str) -> Any:
    """Puts them around the user's last message, which every template shows."""
    if not before and not after:
        return prompt
    if isinstance(prompt, str):
        return "\n\n".join(filter(None, [before, prompt, after]))
    turns = [i for i, item in enumerate(prompt) if isinstance(item, Mapping) and item.get("role") == "user"]
    if not turns:
        return prompt
    content = prompt[turns[-1]].get("content") or ""
    if isinstance(content, str):
        content = _with_instructions(content, before, after)
    else:
        first = [{"type": "text", "text": f"{before}\n\n"}] if before else []
        last = [{"type": "text", "text": f"\n\n{after}"}] if after else []
        content = [*first, *content, *last]
    return [*prompt[: turns[-1]], {**prompt[turns[-1]], "content": content}, *prompt[turns[-1] + 1 :]]
