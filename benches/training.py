"""The workload that the release wheel is optimized for: `make wheel` runs it on an instrumented build.

Code that this never reaches is compiled for size, so it calls every feature that a decoding loop
waits for, in about the shares of a server's traffic. Its schemas and texts are generated, and none
comes from a benchmark's corpus.
"""

import contextlib
import json
from pathlib import Path
from typing import Any

import numpy as np

import maskwright as mw
from maskwright import _native
from support import workloads
from support.random_schemas import Generator

SCHEMAS = 1500
BATCH = 64
PROSE = "The committee met on a rainy morning to review the budget, and agreed to publish its plan."
REGEXES = {
    r"[A-Z][^.!?]{1,200}[.!?]": PROSE,
    r"(\w+[ ,.]{1,2}){1,40}": PROSE,
    r"(?!.*\bsorry\b).{1,280}": PROSE,
    r"\+\d{1,3}( \d{2,4}){2,4}": "+44 20 7946 0958",
    r"(- [a-z ]+: (yes|no)\n)+": "- is it raining: no\n- is it late: yes\n",
}

Request = tuple[mw.CompiledGrammar, list[int]]


class Training:
    def __init__(self) -> None:
        self.encoding, self.stops = workloads.load_vocabulary("llama3")
        vocabulary = mw.Vocabulary.from_tokenizer(self.encoding, stop_token_ids=self.stops)
        # The profile's counters are not atomic, so threads would lose each other's counts.
        self.masker, self.bitmask = mw.Masker(vocabulary, threads=1), mw.allocate_bitmask(1, vocabulary.size)
        pieces = (self.encoding.decode([token]) for token in range(1000, 30_000))
        words = {piece[1:] for piece in pieces if piece[0] == " " and piece[1:].isalpha() and piece.isascii()}
        self.generator = Generator(sorted(word for word in words if word.islower()))

    def request(self, grammar: mw.Grammar, text: str) -> Request:
        return self.masker.compile(grammar), [*self.encoding.encode_ordinary(text), self.stops[0]]

    def replay(self, request: Request, max_tokens: int | None = None) -> None:
        matcher = request[0].matcher(max_tokens=max_tokens)
        for token in request[1]:
            matcher.fill_bitmask(self.bitmask)
            if not matcher.accept_token(token):
                raise ValueError(f"a valid text is refused: {self.encoding.decode(request[1])}")

    def schemas(self) -> list[Request]:
        requests = []
        for index in range(SCHEMAS):
            schema, value = self.generator.document(depth=[0, 1, 1, 2, 2, 3, 4][index % 7])
            options: dict[str, Any] = {"whitespace": "flexible", "key_order": "any"} if index % 8 == 7 else {}
            grammar = mw.Grammar.json_schema(schema if index % 3 == 2 else json.dumps(schema), **options)
            text = json.dumps(value, ensure_ascii=False, indent=2 if index % 5 == 4 else None)
            requests.append(self.request(grammar, text))
            self.replay(requests[-1], max_tokens=4096 + len(text) if index % 3 == 1 else None)
        return requests

    def budgets(self, requests: list[Request]) -> None:
        for request in requests:
            self.replay(request, max_tokens=2 * len(request[1]))
            # This budget turns the text aside, if it is not too small to start with.
            with contextlib.suppress(ValueError):
                self.replay(request, max_tokens=len(request[1]) - 2)

    def grammars(self) -> None:
        requests = [self.request(mw.Grammar.regex(pattern), text) for pattern, text in REGEXES.items()]
        for path in sorted(Path(__file__).with_name("grammars").iterdir()):
            if path.suffix != ".txt":
                grammar = getattr(mw.Grammar, path.suffix[1:])(path.read_text("utf-8"))
                requests.append(self.request(grammar, path.with_suffix(".txt").read_text("utf-8")))
        for request in requests:
            self.replay(request)
            self.replay(request, max_tokens=4096)

    def tools(self, count: int) -> None:
        schemas = [self.generator.document(depth=1) for _ in range(count)]
        tools = [{"name": f"tool_{index}", "parameters": it[0]} for index, it in enumerate(schemas)]
        call = json.dumps({"name": "tool_0", "arguments": schemas[0][1]}, ensure_ascii=False)
        grammar = mw.Grammar.tools(tools, format="hermes")
        compiled, tokens = self.request(grammar, f"{PROSE}\n<tool_call>\n{call}\n</tool_call>")
        stream = mw.ChatStream(compiled)
        for token in tokens:
            stream.matcher.fill_bitmask(self.bitmask)
            stream.push(token)

    def batches(self, requests: list[Request]) -> None:
        """A server's steps, with drafts now and then, and the same steps through a logits processor."""
        masker, size = self.masker, self.masker.vocabulary.size
        matchers = [compiled.matcher() for compiled, _ in requests]
        ids = np.array([[0, *tokens[:24]] for _, tokens in requests], np.int64)
        follower = _native.Follower(masker, matchers, [self.stops] * len(requests), ids[:, :1])
        bitmask, logits = mw.allocate_bitmask(4 * len(requests), size), np.zeros((len(requests), size), "f4")
        for step in range(1, ids.shape[1]):
            follower.mask(ids[:, :step], 0, logits)
            masker.fill_bitmasks(matchers, bitmask)
            for dtype in (np.float32, np.float16):
                mw.apply_bitmask(logits[:2].astype(dtype), bitmask[:2])
            if step % 4 == 0:
                drafts = masker.draft(matchers, 3, contexts=[tokens for _, tokens in requests])
                masker.fill_draft_bitmasks(matchers, drafts, bitmask)
                matchers[0].forced_tokens()
            masker.accept_tokens(matchers, ids[:, step].tolist())


def main() -> None:
    training = Training()
    requests = training.schemas()
    training.budgets([request for request in requests if len(request[1]) < 100][:20])
    training.grammars()
    for count in [1, 3, 8, 20] * 8:
        training.tools(count)
    training.batches([request for request in requests if len(request[1]) > 24][:BATCH])


if __name__ == "__main__":
    main()
