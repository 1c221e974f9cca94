"""vLLM's real chat endpoints, front end, scheduler and detokenizer, around a script in place of a model.

No kernel runs, so this works on every release of vLLM, also those without a build for the CPU.
"""

import asyncio
import inspect
import json
import os

import numpy as np
from vllm.engine.arg_utils import EngineArgs
from vllm.entrypoints.anthropic.protocol import AnthropicMessagesRequest
from vllm.entrypoints.anthropic.serving import AnthropicServingMessages
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.entrypoints.openai.chat_completion.serving import OpenAIServingChat
from vllm.entrypoints.openai.models.protocol import BaseModelPath
from vllm.entrypoints.openai.models.serving import OpenAIServingModels
from vllm.entrypoints.openai.responses.protocol import ResponsesRequest
from vllm.entrypoints.openai.responses.serving import OpenAIServingResponses
from vllm.platforms import current_platform
from vllm.reasoning.basic_parsers import BaseThinkingReasoningParser
from vllm.renderers import renderer_from_config
from vllm.renderers.online_renderer import OnlineRenderer
from vllm.sampling_params import SamplingParams
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.engine.input_processor import InputProcessor
from vllm.v1.engine.output_processor import OutputProcessor
from vllm.v1.kv_cache_interface import KVCacheConfig
from vllm.v1.outputs import DraftTokenIds, ModelRunnerOutput
from vllm.v1.request import Request
from vllm.v1.serial_utils import MsgpackDecoder, MsgpackEncoder
from vllm.v1.structured_output import StructuredOutputManager

from maskwright.integrations.vllm import register
from support.vllm_server import MODEL

BLOCK, BLOCKS = 16, 1000


class Reasoner(BaseThinkingReasoningParser):
    """SmolLM2 has no markers for reasoning, so two of its other special tokens stand in."""

    start_token = "<issue_start>"
    end_token = "<issue_closed>"


def make_config(drafts=0, max_model_len=1024, model=MODEL, **arguments):
    os.environ["MASKWRIGHT_VLLM"] = "1"
    register()
    type(current_platform).check_and_update_config = lambda *_: None  # It asks for kernels.
    speculation = {"method": "ngram", "num_speculative_tokens": drafts, "prompt_lookup_max": 3}
    arguments |= {"async_scheduling": False, "enable_prefix_caching": False, "block_size": BLOCK}
    arguments |= {"speculative_config": speculation if drafts else None, "max_num_seqs": 16}
    return EngineArgs(model, dtype="float32", max_model_len=max_model_len, **arguments).create_engine_config()


class Engine:
    """vLLM's `EngineClient`. The model writes `script`, and a random token where the masks forbid that."""

    errored = False

    def __init__(self, config):
        self.vllm_config, self.model_config = config, config.model_config
        self.renderer = renderer_from_config(config)
        self.input_processor = InputProcessor(config, self.renderer)
        self.manager = StructuredOutputManager(config)
        # As for a model without attention, which needs no blocks.
        cache = build(KVCacheConfig, num_blocks=BLOCKS, kv_cache_tensors=[], kv_cache_groups=[])
        config.cache_config.num_gpu_blocks = BLOCKS
        self.scheduler = Scheduler(config, cache, self.manager, block_size=BLOCK)
        #: The scripts of the generations to come. The last is used again.
        self.scripts = []
        #: Tokens that are written whatever the masks say, as vLLM does to end reasoning.
        self.forced = ()
        #: Whether the model is also its own drafter, and so a perfect one.
        self.drafts_script = True

    def check_admission(self, *_, **__):
        pass

    async def generate(self, prompt, params, request_id, *_, reasoning_ended=None, **__):
        core = self.input_processor.process_inputs(request_id, prompt, params, ("generate",))
        self.input_processor.assign_request_id(core)
        core.reasoning_ended = reasoning_ended
        self.script = self.scripts.pop(0) if len(self.scripts) > 1 else self.scripts[0]
        self.prompt_ids, self.passes = core.prompt_token_ids, 0
        self.prompt = self.renderer.tokenizer.decode(self.prompt_ids)
        #: The script up to and including the first of its tokens that was masked.
        self.masked = None
        outputs = build(
            OutputProcessor, tokenizer=self.renderer.tokenizer, log_stats=False, collect_stats=False
        )
        outputs.add_request(core, None)
        #: The request's settings as they travel to an engine's process.
        (self.sent,) = MsgpackEncoder().encode(core.sampling_params)
        core.sampling_params = MsgpackDecoder(SamplingParams).decode(self.sent)
        request = Request.from_engine_core_request(core, None)
        self.is_constrained = request.use_structured_output
        self.manager.grammar_init(request)
        self.scheduler.finish_requests(None, type(request.status).FINISHED_ABORTED)  # Left by a failed test.
        self.scheduler.add_request(request)
        random = np.random.default_rng(params.seed or 0)
        while not request.is_finished():
            await asyncio.sleep(0)
            result = outputs.process_outputs(self._step(request, random))
            self.scheduler.finish_requests(result.reqs_to_abort, type(request.status).FINISHED_ABORTED)
            for output in result.request_outputs:
                yield output

    def _step(self, request, random):
        id, scheduled = request.request_id, self.scheduler.schedule()
        if id not in scheduled.num_scheduled_tokens:
            self.scheduler.update_from_output(scheduled, model_output({}))
            return []
        masks, sampled = self.scheduler.get_grammar_bitmask(scheduled), []
        for row, drafted in enumerate([*scheduled.scheduled_spec_decode_tokens.get(id, ()), None]):
            token = self.script[min(request.num_output_tokens + row, len(self.script) - 1)]
            if masks is not None and token not in self.forced:
                allowed = np.unpackbits(masks.grammar_bitmask[row].view(np.uint8), bitorder="little")
                if not allowed[token]:
                    written = self.script[: request.num_output_tokens + row + 1]
                    self.masked = self.masked or self.renderer.tokenizer.decode(written)
                    token = int(random.choice(np.flatnonzero(allowed)))
            sampled.append(token)
            if token != drafted:
                break
        self.passes += 1
        results = self.scheduler.update_from_output(scheduled, model_output({id: sampled}))
        if count := self.vllm_config.num_speculative_tokens:
            draft = self.script[request.num_output_tokens :][:count] if self.drafts_script else []
            self.scheduler.update_draft_token_ids(DraftTokenIds([id], [draft]))
        return results[0].outputs


def build(kind, **arguments):
    """With those of `arguments` that it takes in this release."""
    return kind(**{name: it for name, it in arguments.items() if name in inspect.signature(kind).parameters})


def model_output(sampled):
    indices = {id: index for index, id in enumerate(sampled)}
    return build(
        ModelRunnerOutput, req_ids=[*sampled], req_id_to_index=indices, sampled_token_ids=[*sampled.values()]
    )


class Server:
    def __init__(self, config, *, chat_template=None, tool_server=None, encode=None, **options):
        self.engine, self.model = Engine(config), config.model_config.model
        self.tokenizer = self.engine.renderer.tokenizer
        self.encode = encode or (lambda text: [*self.tokenizer.encode(text), self.tokenizer.eos_token_id])
        options |= {"request_logger": None, "chat_template": chat_template}
        options |= {"chat_template_content_format": "auto", "enable_auto_tools": "tool_parser" in options}
        if hasattr(OnlineRenderer, "chat_template_config"):
            from vllm.renderers.types import ChatTemplateConfig

            templating = options.pop("chat_template"), options.pop("chat_template_content_format")
            self.engine.renderer.set_chat_template_config(ChatTemplateConfig(*templating))
        renderer = OnlineRenderer(model_config=config.model_config, renderer=self.engine.renderer, **options)
        models = OpenAIServingModels(self.engine, [BaseModelPath(self.model, self.model)])
        options |= {"online_renderer": renderer, "tool_server": tool_server, "response_role": "assistant"}
        self._chat, self._responses, self._messages = (
            build(kind, engine_client=self.engine, models=models, **options)
            for kind in (OpenAIServingChat, OpenAIServingResponses, AnthropicServingMessages)
        )

    def chat(self, script, messages="Hi", **fields):
        """The choice, from its chunks if it was streamed, as the `openai` client puts them together."""
        from openai.lib.streaming.chat import ChatCompletionStreamState
        from openai.types.chat import ChatCompletion, ChatCompletionChunk

        messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        request = ChatCompletionRequest(model=self.model, messages=messages, **fields)
        reply = self._run(script, self._chat.create_chat_completion, request)
        if not request.stream:
            return ChatCompletion(**reply.model_dump()).choices[0]
        state = ChatCompletionStreamState()
        for event in reply[:-1]:
            chunk = json.loads(event.removeprefix("data: "))
            assert "error" not in chunk, chunk
            reason, chunk["choices"][0]["finish_reason"] = chunk["choices"][0].get("finish_reason"), None
            state.handle_chunk(ChatCompletionChunk(**chunk))
        (choice,) = state.current_completion_snapshot.choices
        choice.finish_reason = reason
        return choice

    def respond(self, script, **fields):
        request = ResponsesRequest(**{"model": self.model, "input": "Hi", **fields})
        return self._run(script, self._responses.create_responses, request)

    def message(self, script, **fields):
        fields = {
            "model": self.model,
            "messages": [{"role": "user", "content": "Hi"}],
            "max_tokens": 200,
        } | fields
        return self._run(script, self._messages.create_messages, AnthropicMessagesRequest(**fields))

    def _run(self, script, endpoint, request):
        """`script` is a text, its tokens, or a tuple of texts for a request that generates several times."""
        scripts = script if isinstance(script, tuple) else [script]
        self.engine.scripts = [self.encode(it) if isinstance(it, str) else it for it in scripts]

        async def run():
            reply = await endpoint(request)
            assert not getattr(reply, "error", None), reply
            return [event async for event in reply] if request.stream else reply

        return asyncio.run(run())
