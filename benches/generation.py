"""What constraints cost, and save, when a real model writes an extraction schema.

python benches/generation.py [--model NAME] [--prompts N] [--batch N] [--only PART]
"""

import argparse
import statistics
import time
from typing import Any

import orders
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import maskwright as mw
from maskwright.integrations.transformers import GrammarLogitsProcessor, generate

BUDGET = 128


def chats(count: int) -> list[list[dict[str, str]]]:
    return [
        [{"role": "user", "content": orders.INSTRUCTION + text}] for text, _ in orders.make(count, seed=0)
    ]


def encode(tokenizer: Any, batch: Any) -> Any:
    options = {"add_generation_prompt": True, "padding": True, "return_dict": True, "return_tensors": "pt"}
    return tokenizer.apply_chat_template(batch, **options)


class TimedProcessor(GrammarLogitsProcessor):
    """It runs once for each forward pass."""

    calls, seconds = 0, 0.0

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        started = time.perf_counter()
        scores = super().__call__(input_ids, scores)
        self.seconds += time.perf_counter() - started
        self.calls += 1
        return scores


def drafts(model: Any, tokenizer: Any, arguments: argparse.Namespace) -> None:
    """Both sides get the same prompt, grammar and budget, and take turns, so that drift hits them alike."""
    generate(model, tokenizer, "Hello", bool)  # Loads the vocabulary and warms torch up.
    grammar = mw.Grammar.json_schema(orders.Order, whitespace="flexible")
    processor = TimedProcessor(grammar, tokenizer, max_tokens=BUDGET)
    plain_seconds = draft_seconds = passes = same = 0
    for message, _ in orders.make(arguments.prompts, seed=0):
        started = time.perf_counter()
        options = {"max_tokens": BUDGET, "show_schema": arguments.show_schema, "stream": True}
        generation = generate(model, tokenizer, orders.INSTRUCTION + message, grammar, **options)
        generation.result()
        between = time.perf_counter()
        prompt = torch.tensor([generation.prompt_token_ids])
        [ids] = model.generate(prompt, logits_processor=[processor], max_new_tokens=BUDGET, do_sample=False)
        draft_seconds += between - started
        plain_seconds += time.perf_counter() - between
        passes += generation.forward_passes
        same += ids[prompt.shape[1] :].tolist() == generation.token_ids
    print(f"flexible whitespace, {arguments.prompts} prompts ({same} with the same tokens)")
    print(f"  processor:  {processor.calls:4} forward passes, {plain_seconds:6.2f} s")
    ratio = draft_seconds / plain_seconds
    print(f"  generate(): {passes:4} forward passes, {draft_seconds:6.2f} s ({ratio:.2f}x)")
    print(
        f"  the processor takes {1e6 * processor.seconds / processor.calls:.0f} us a token, and adds "
        f"{processor.seconds / (plain_seconds - processor.seconds):.2%} to the model's time"
    )


def overlap(model: Any, tokenizer: Any, arguments: argparse.Namespace) -> None:
    """How long the decoding thread is held up by masks. Every row has a schema that is new."""
    vocabulary = mw.Vocabulary.from_tokenizer(tokenizer)
    schemas = [orders.Order.model_json_schema() for _ in range(arguments.batch)]
    for row, schema in enumerate(schemas):
        schema["$defs"]["Buyer"]["properties"]["name"]["pattern"] = (
            f"^[A-Z][a-z]{{1,{9 + row}}}( [A-Za-z]+)?$"
        )
    print(f"a batch of {arguments.batch} new schemas, {arguments.steps} steps")
    for is_async in (False, True):
        masker = mw.Masker(vocabulary)
        matchers = [masker.compile(mw.Grammar.json_schema(schema)).matcher() for schema in schemas]
        bitmask = mw.allocate_bitmask(len(matchers), vocabulary.size)
        inputs = encode(tokenizer, chats(len(matchers)))
        tokens, attention, cache = inputs["input_ids"], inputs["attention_mask"], DynamicCache()
        fill = masker.fill_bitmasks_async if is_async else masker.fill_bitmasks
        held, forward = [], []
        for _ in range(arguments.steps):
            positions = (attention.cumsum(dim=1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
            started = time.perf_counter()
            filling = fill(matchers, bitmask)
            before = time.perf_counter()
            logits = model(tokens, attention, positions, cache, logits_to_keep=1).logits[:, -1]
            forward.append(time.perf_counter() - before)
            if is_async:
                filling.wait()
            held.append(time.perf_counter() - started - forward[-1])
            mw.apply_bitmask(logits, bitmask)
            tokens = logits.argmax(dim=-1, keepdim=True)
            masker.accept_tokens(matchers, tokens[:, 0].tolist())
            attention = torch.nn.functional.pad(attention, (0, 1), value=1)
        print(
            f"  {fill.__name__:19}: held up {1e6 * statistics.mean(held):.0f} us a step "
            f"(worst {1e6 * max(held):.0f}); a forward pass takes {1e3 * statistics.median(forward):.0f} ms"
        )


def main() -> None:
    parts = {"drafts": drafts, "overlap": overlap}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--prompts", type=int, default=4)
    parser.add_argument("--show-schema", action=argparse.BooleanOptionalAction)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--steps", type=int, default=24)
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(arguments.model, padding_side="left")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float32)
    print(f"{arguments.model}, float32, {torch.get_num_threads()} torch threads")
    with torch.inference_mode():
        for name in [arguments.only] if arguments.only else parts:
            parts[name](model, tokenizer, arguments)


if __name__ == "__main__":
    main()
