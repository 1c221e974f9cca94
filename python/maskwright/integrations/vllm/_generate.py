"""`generate` and `generate_many` on a `vllm.LLM`. We write the prompts, and the plug-in masks the engine."""

from __future__ import annotations

import codecs
import itertools
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NoReturn

from maskwright import ChatStream, CompiledGrammar
from maskwright._block import Block
from maskwright._vocabulary.table import as_token_ids
from maskwright.generation import Generation
from maskwright.generation._answer import Answer, Step
from maskwright.generation._host import Host
from maskwright.generation._hub_tokenizer import HubTokenizer
from maskwright.generation._options import Options
from maskwright.generation._run import attempt, each_prompt, result_of
from maskwright.generation._task import Task
from maskwright.generation.prompt import Prompt
from maskwright.tools._adapters import Description

from .._remote.checks import Checker
from .._remote.requests import check_options, response_format, tool_fields
from .._serving.compiler import write_turn
from .._serving.settings import BUDGET_FIELD
from . import _backend

# The engine schedules these by itself, and is idle only while the last few of them finish.
_AT_ONCE = 1024
_ALTERNATIVES = 5


def generate(llm: Any, prompt: Prompt, constraint: Any, **options: Any) -> Any:
    """Has `llm` answer `prompt` within `constraint`. docs/back-ends.md says how the options apply."""
    [result] = generate_many(llm, [prompt], constraint, **options)
    if isinstance(result, Exception):
        raise result
    return result


def generate_many(llm: Any, prompts: Iterable[Prompt], constraint: Any, **options: Any) -> Iterator[Any]:
    """Yields, in order, what `generate` gives for each prompt, or the exception that it raises.

    The engine is given `batch_size` prompts at a time. Raises `ConnectionError` if it has died.
    """
    given = Options.read({"batch_size": _AT_ONCE, **options})
    rest, engine = each_prompt(prompts), _Engine(llm, constraint, given)
    chunks = iter(lambda: list(itertools.islice(rest, given.batch_size)), [])
    return (result for chunk in chunks for result in engine.results(chunk))


def _no_cache(_: Sequence[int]) -> NoReturn:
    raise NotImplementedError("vLLM runs its own loop")


class _Engine:
    def __init__(self, llm: Any, constraint: Any, options: Options) -> None:
        if not hasattr(llm, "llm_engine"):
            raise TypeError(f"expected a vllm.LLM, got {type(llm).__name__}")
        if not _backend.is_installed():
            raise ValueError("the plug-in is off: set MASKWRIGHT_VLLM=1 before the LLM is made")
        check_options(options)
        self._llm, self._options, self._config = llm, options, llm.llm_engine.model_config
        model = SimpleNamespace(generation_config=SimpleNamespace(**self._config.try_get_generation_config()))
        tokenizer = HubTokenizer(llm.get_tokenizer(), options.stop_token_ids, model)
        host = Host(tokenizer=tokenizer, open_cache=_no_cache, context_length=self._config.max_model_len)
        self._task = Task(host, constraint, options)
        self._checker, self._constraint = Checker(self._task.brief.grammar), self._constraint_for(())

    def results(self, prompts: list[Prompt]) -> Iterator[Any]:
        prepared = [attempt(self._task.prepare, prompt) for prompt in prompts]
        outputs = iter(self._run([it[0] for it in prepared if not isinstance(it, Exception)]))
        for it in prepared:
            output = it if isinstance(it, Exception) else next(outputs)
            error = output if isinstance(output, Exception) else attempt(self._read, output, *it)
            yield error or result_of(Generation(it[0], self._options.allow_shortened), self._options)

    def _run(self, answers: list[Answer]) -> list[Any]:
        """Each one's `CompletionOutput`, or why it was refused."""
        from vllm.exceptions import VLLMClientError
        from vllm.v1.engine.exceptions import EngineDeadError

        prompts = [{"prompt_token_ids": answer.prompt} for answer in answers]
        parameters = list(map(self._parameters, answers))
        try:
            return [it.outputs[0] for it in self._llm.generate(prompts, parameters, use_tqdm=False)]
        except EngineDeadError as error:
            raise ConnectionError("vLLM's engine has died; its log has the cause") from error
        except (ValueError, VLLMClientError) as error:
            if len(answers) == 1:
                return [ValueError(str(error))]
        # vLLM refuses all requests for the fault of one.
        half = len(answers) // 2
        return self._run(answers[:half]) + self._run(answers[half:]) if answers else []

    def _parameters(self, answer: Answer) -> Any:
        from vllm.sampling_params import SamplingParams, StructuredOutputsParams

        options, has_quotes = self._options, self._task.brief.grammar._has_open_quotes
        kind, text = (
            self._constraint_for([it.text for it in answer.sources]) if has_quotes else self._constraint
        )
        return SamplingParams(
            structured_outputs=StructuredOutputsParams(**{kind.lower(): text}),
            max_tokens=answer.max_tokens,
            temperature=options.temperature,
            top_k=1 if options.top_p == 0 else options.top_k or 0,
            top_p=options.top_p or 1,
            seed=options.seed,
            stop_token_ids=as_token_ids(options.stop_token_ids),
            # Only a `Generation` shows confidence.
            logprobs=_ALTERNATIVES if options.stream else None,
            detokenize=False,
            extra_args={BUDGET_FIELD: options.allow_shortened},
        )

    def _constraint_for(self, sources: Sequence[str]) -> tuple[str, str]:
        """The kind of constraint and its text, as the plug-in reads them."""

        def written(grammar: Block) -> tuple[str, str]:
            format = response_format(grammar, sources)
            schema = format.get("json_schema", {}).get("schema")
            return ("JSON", json.dumps(schema)) if grammar._json else ("STRUCTURAL_TAG", json.dumps(format))

        grammar = self._task.brief.grammar
        if not isinstance(tools := grammar._tools, Description):
            return written(grammar)
        format = replace(tools.format, reasoning=tools.reasoning)
        answer = written(tools.request.answer) if tools.request.answer else None
        cap = tools.request.max_reasoning_tokens
        return "STRUCTURAL_TAG", write_turn(
            format, answer, max_reasoning_tokens=cap, **tool_fields(tools, sources)
        )

    def _read(self, output: Any, answer: Answer, compiled: CompiledGrammar) -> None:
        if output.finish_reason not in ("stop", "length"):
            raise RuntimeError("vLLM gave up on the answer; its log has the cause")
        vocabulary, utf8 = compiled.vocabulary, codecs.getincrementaldecoder("utf-8")("replace")
        chat, stops = ChatStream(compiled) if compiled.grammar._tools else None, vocabulary.stop_token_ids

        def spelled(token: int) -> bytes:
            return b"" if token in stops or token >= vocabulary.size else vocabulary.token_bytes(token)

        for token, likely in zip(output.token_ids, output.logprobs or itertools.repeat({}), strict=False):
            logprobs = {other: it.logprob for other, it in likely.items()}
            own, deltas = logprobs.pop(token, None), chat.push(token) if chat else []
            others = [(spelled(it).decode(errors="replace"), math.exp(logprobs[it])) for it in logprobs]
            answer.steps.append(step := Step(token, utf8.decode(spelled(token)), own, 0.0, deltas, others))
            answer.pieces += deltas if chat else filter(None, [step.text])
        if chat:
            answer.message = chat.message()
        self._checker.finish(answer, is_cut=output.finish_reason == "length")
