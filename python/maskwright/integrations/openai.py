"""`generate` and `generate_many` on any OpenAI-compatible server, through an `openai.OpenAI` client."""

from __future__ import annotations

import codecs
import math
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from multiprocessing.pool import AsyncResult, ThreadPool
from typing import Any

from maskwright._grammar import tools_grammar
from maskwright._vocabulary.table import as_token_ids
from maskwright.generation import Generation
from maskwright.generation._answer import Answer, Step
from maskwright.generation._brief import Brief
from maskwright.generation._options import Options
from maskwright.generation._run import each_prompt, result_of
from maskwright.generation.prompt import Prompt, read_prompt
from maskwright.tools._adapters import Description, Request

from ._remote.checks import Checker
from ._remote.requests import Json, check_options, portable, response_format, tool_fields

try:
    import openai
except ModuleNotFoundError:
    raise ModuleNotFoundError(
        'a server needs openai: pip install "maskwright[openai]"', name="openai"
    ) from None

__all__ = ["generate", "generate_many"]

_IN_FLIGHT = 32
# Results come in order. Prompts are read this many times further ahead, so that a slow one holds up no other.
_AHEAD = 8
_ALTERNATIVES = 5
# What a request can do without, by the words with which servers refuse it. Without a limit that the context
# has no room for, the answer gets what the context leaves.
_SPARE = {"logprobs": "logprob", "limit": "context|max_completion_tokens|max_tokens", "system": r"\broles?\b"}
# These say nothing about the prompt: a wrong key or model, a quota, or a server that is down.
_UNAVAILABLE = (401, 402, 403, 404, 405, 429, 502, 503)


def generate(
    client: openai.OpenAI, model: str | None, prompt: Prompt, constraint: Any, **options: Any
) -> Any:
    """Has the server's `model` answer `prompt`, and checks the answer against `constraint`.

    `model` may be `None` if the server has only one. docs/back-ends.md says how the options apply.
    """
    [result] = generate_many(client, model, [prompt], constraint, **{**options, "batch_size": 1})
    if isinstance(result, Exception):
        raise result
    return result


def generate_many(
    client: openai.OpenAI, model: str | None, prompts: Iterable[Prompt], constraint: Any, **options: Any
) -> Iterator[Any]:
    """Yields, in order, what `generate` gives for each prompt, or the exception that it raises.

    `batch_size` requests are in flight. Raises `ConnectionError` if the server cannot be used at all.
    """
    given = Options.read({"batch_size": _IN_FLIGHT, **options})
    return _in_order(_Server(client, model, constraint, given), each_prompt(prompts), given.batch_size)


def only_model(client: openai.OpenAI) -> str:
    """The name of the server's model, if it has just one."""
    try:
        names = [model.id for model in client.models.list()]
    except openai.APIError as error:
        raise ConnectionError(str(_failure(client, error))) from None
    if len(names) != 1:
        raise ValueError(f"name a model; this server has {len(names)}: {names!r:.300}")
    return names[0]


def _in_order(server: _Server, prompts: Iterator[Prompt], in_flight: int) -> Iterator[Any]:
    # Unlike an executor's threads, these do not keep a process waiting for the server after Ctrl-C.
    with ThreadPool(in_flight) as pool:
        waiting: deque[AsyncResult[Any]] = deque()
        for prompt in prompts:
            waiting.append(pool.apply_async(server.result, [prompt]))
            while waiting and (waiting[0].ready() or len(waiting) >= _AHEAD * in_flight):
                yield waiting.popleft().get()
        while waiting:
            yield waiting.popleft().get()


class _Refused(ValueError):
    """The server would refuse every prompt alike."""


class _Server:
    def __init__(self, client: openai.OpenAI, model: str | None, constraint: Any, options: Options) -> None:
        if not isinstance(client, openai.OpenAI):
            raise TypeError(f"expected an openai.OpenAI client, got {type(client).__name__}")
        check_options(options)
        self._client, self._options = client, options
        self._brief = brief = Brief(constraint, options)
        if isinstance(brief.grammar._tools, Request):
            # The server has the model's format. Any will do to hold the request.
            brief.grammar = tools_grammar(brief.grammar._tools, "hermes")
        self._sent = portable(brief.grammar)
        self._checker, self._constraint = Checker(self._sent), self._constraint_fields(())
        self._model = model or only_model(client)
        #: The keys of `_SPARE` that this server has refused, whatever the prompt.
        self._spared: set[str] = set()

    def result(self, prompt: Prompt) -> Any:
        try:
            messages, sources = read_prompt(prompt)
            if isinstance(messages[0], int):
                raise ValueError("a server takes text or messages, not token ids")
            answer = Answer(self._brief.grammar_for(sources), self._options.max_tokens, sources=sources)
            answer.outline = self._brief.outline
            self._read(self._ask(messages, [source.text for source in sources]), answer)
        except (ConnectionError, _Refused):
            raise
        except Exception as error:
            return error
        return result_of(Generation(answer, self._options.allow_shortened), self._options)

    def _constraint_fields(self, sources: Sequence[str]) -> Json:
        if not isinstance(tools := self._sent._tools, Description):
            return {"response_format": response_format(self._sent, sources)}
        fields, answer = tool_fields(tools, sources, is_portable=True), tools.request.answer
        fields = fields if fields["tools"] else {}
        return fields | ({"response_format": response_format(portable(answer), sources)} if answer else {})

    def _ask(self, messages: list[Any], sources: Sequence[str]) -> Any:
        options, spared, has_quotes = self._options, set(self._spared), self._brief.grammar._has_open_quotes
        fields = {
            "temperature": options.temperature,
            "top_p": options.top_p,
            "top_k": options.top_k,
            "seed": options.seed,
            "stop_token_ids": as_token_ids(options.stop_token_ids) or None,
            "chat_template_kwargs": options.template_options,
            **(self._constraint_fields(sources) if has_quotes else self._constraint),
        }
        while True:
            body = {name: value for name, value in fields.items() if value is not None}
            if options.max_tokens and "limit" not in spared:
                body["max_completion_tokens"] = options.max_tokens
            if options.stream and "logprobs" not in spared:  # Only a `Generation` shows confidence.
                body |= {"logprobs": True, "top_logprobs": _ALTERNATIVES}
            shown: Any = self._brief.messages(messages, has_system="system" not in spared)
            try:
                reply = self._client.chat.completions.create(
                    model=self._model, messages=shown, extra_body=body
                )
            except openai.APIError as error:
                failure = _failure(self._client, error)
            else:
                self._spared |= spared - {"limit"}
                return reply
            is_refusal = isinstance(failure, ValueError)
            named = {name for name, words in _SPARE.items() if re.search(words, str(failure))}
            if is_refusal and named - spared:
                spared |= named
            elif is_refusal and not has_quotes and re.search("response_format|schema|grammar", str(failure)):
                raise _Refused(*failure.args)
            else:
                raise failure

    def _read(self, reply: Any, answer: Answer) -> None:
        if not getattr(reply, "choices", None):
            raise RuntimeError("the server's reply has no answer; check that the URL ends as its API's does")
        choice, message = reply.choices[0], reply.choices[0].message
        if choice.finish_reason in (None, "abort", "error"):
            raise RuntimeError("the server gave up on the answer")
        if message.refusal or choice.finish_reason == "content_filter":
            raise ValueError(f"the server declines to answer: {message.refusal or 'its filter'!r:.200}")
        text = message.content or ""
        answer.reasoning = getattr(message, "reasoning", None) or getattr(message, "reasoning_content", None)
        if answer.grammar._tools:
            calls = [call.model_dump(exclude_none=True) for call in message.tool_calls or ()]
            answer.message = {"role": "assistant", "content": text or None, "reasoning": answer.reasoning}
            answer.message["tool_calls"] = calls
            delta = {**answer.message, "tool_calls": [{"index": n, **it} for n, it in enumerate(calls)]}
            answer.steps.append(Step(-1, text))
            answer.pieces.append({name: value for name, value in delta.items() if value and name != "role"})
        else:
            answer.steps += _steps(text, getattr(choice.logprobs, "content", None) or ())
            answer.pieces.extend(filter(None, [text]))
        self._checker.finish(answer, is_cut=choice.finish_reason == "length")


def _failure(client: openai.OpenAI, error: openai.APIError) -> Exception:
    """Not the client's own error, which holds the request and so the key. A server may repeat it too."""
    url, key = client.base_url, client.api_key
    server = f"the server at {url.netloc.decode()}"
    if isinstance(error, openai.APITimeoutError):
        return TimeoutError(f"{server} did not answer in time")
    if not isinstance(error, openai.APIStatusError):
        return ConnectionError(f"{server} cannot be reached: {type(error.__cause__ or error).__name__}")
    status = error.status_code
    if status == 401:
        return ConnectionError(f"{server} refuses the key; set OPENAI_API_KEY")
    said = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
    said = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", "[the key]", str(said)) if key else said
    kind = ConnectionError if status in _UNAVAILABLE else ValueError if status < 500 else RuntimeError
    return kind(f"{server} answers {status}: {said!r:.500}")


def _steps(text: str, entries: Sequence[Any]) -> list[Step]:
    """A step for each token of `text`. A server may list those of its reasoning and its stop token too."""
    pieces = [it.token.encode() if it.bytes is None else bytes(it.bytes) for it in entries]
    wanted = text.encode()
    start = b"".join(pieces).rfind(wanted)
    if start < 0 or not text:
        return [Step(-1, text)]
    steps, utf8, place = [], codecs.getincrementaldecoder("utf-8")(), -start
    for entry, piece in zip(entries, pieces, strict=True):
        if place + len(piece) > 0 and place <= len(wanted):
            own = utf8.decode(wanted[max(place, 0) : place + len(piece)])
            others = [
                (it.token, math.exp(it.logprob)) for it in entry.top_logprobs or () if it.token != entry.token
            ]
            steps.append(Step(-1, own, entry.logprob, alternatives=others))
        place += len(piece)
    return steps
