"""Random walks under token budgets, over schemas and tools whose features are composed at random.

    python -m support.budget_walks --walks 90000
    python -m support.budget_walks --walks 10000 --llama3

A walk fails on an empty mask, an overrun, an output that `jsonschema` rejects, or a verdict or a draft
that differs from the mask. Each grammar is walked under every budget from the smallest up.
"""

import argparse
import collections
import contextlib
import functools
import json
import random
import re
from typing import Any, get_args

import jsonschema
import numpy as np

import maskwright as mw
from maskwright._block import Whitespace
from maskwright.tools import Format
from support import workloads
from support.masks import bits
from support.template_support import INVENTED, REAL, derived, model_for, template
from support.tool_support import KINDS, TOKENS, Model, small_model

NAMES = ["a", "b", "ab", "name", "", " ", "aa", "é"]
STRINGS = [
    *({"format": name} for name in ("uuid", "date", "date-time", "email", "ipv4", "hostname")),
    *({"pattern": it} for it in ("^a*$", "^[a-c]+$", "b$", "^(ab)+c?$", r"^\d{3}-\d{2}$", "^[а-я]{3,9}$")),
    *({"pattern": it} for it in ("^[\u4e00-\u9fff]+$", r"^(\S+ ){2,4}\S+$", "^(?=.*[0-9])(?!.*ab).{2,}$")),
    *[{}] * 10,
]
# The longer tokens of the small vocabularies are runs of these, so they cross many borders.
PIECES = [*'{}[]",: \n\\abc012-.é一я', '""', '":', '",', '{"', "true", "null", "name", "    ", "aaaa"]
SAMPLERS = ["uniform", "lowest", "whitespace", "longest", "letters", "text", "draft"]


def counts(chance: random.Random, kind: str, leasts: list[int]) -> dict[str, int]:
    least = chance.choice(leasts)
    bounds = {f"min{kind}": least, f"max{kind}": least + chance.choice([0, 1, 3, 40])}
    return {key: bound for key, bound in bounds.items() if chance.random() < (0.7 if "min" in key else 0.3)}


def random_schema(chance: random.Random, depth: int, root: str = "#") -> Any:
    inner = functools.partial(random_schema, chance, depth - 1, root)
    scalars = ["string"] * 3 + ["integer", "enum", "other"]
    match chance.choice(scalars + ["array", "array", "object", "object", "object", "union"] * 2 * depth):
        case "string":
            return {"type": "string", **chance.choice(STRINGS), **counts(chance, "Length", [0, 1, 2, 5, 60])}
        case "integer":
            least = chance.choice([-5, 0, 98, 12345])
            bounds = {"minimum": least, "maximum": least + chance.choice([4, 30, 900]), "multipleOf": 7}
            return {"type": "integer", **{key: it for key, it in bounds.items() if chance.random() < 0.5}}
        case "enum":
            return {"enum": chance.sample([*NAMES, "a long label", 1, 12, None, True, [], {"a": 1}], 6)}
        case "other":
            return chance.choice([True, {"type": "boolean"}, {"type": "number"}, {"$ref": root}])
        case "union":
            return {"anyOf": [inner(), inner()]}
        case "array":
            extras = {"uniqueItems": True, **chance.choice([{}, {}, {}, {"contains": inner()}])}
            extras = extras if chance.random() < 0.6 else chance.choice([{}, {"prefixItems": [inner()]}])
            return {"type": "array", "items": inner(), **extras, **counts(chance, "Items", [0, 1, 2, 3, 6])}
    return random_object(chance, depth, root)


def random_object(chance: random.Random, depth: int, root: str = "#") -> dict[str, Any]:
    inner = functools.partial(random_schema, chance, depth - 1, root)
    names = chance.sample(NAMES, chance.randrange(5))
    others = [{}, {"additionalProperties": False}, {"additionalProperties": inner()}]
    others += [{"patternProperties": {"^a": inner()}}, {"propertyNames": {"maxLength": 2}}]
    return {
        "type": "object",
        "properties": {name: inner() for name in names},
        "required": [name for name in names if chance.random() < 0.5],
        **chance.choice(others),
        **counts(chance, "Properties", [0, 0, 1, 2, 4]),
    }


@functools.lru_cache(maxsize=16)
def small_masker(seed: int) -> mw.Masker:
    chance = random.Random(seed)
    runs = {"".join(chance.choices(PIECES, k=chance.randint(1, 4))).encode() for _ in range(40 * seed)}
    runs |= {piece.encode() * length for piece in ' a["' for length in chance.sample(range(2, 24), 3)}
    tokens = [*{*(bytes([byte]) for byte in range(256)), *runs, b"<stop>"}]
    tokens.sort()
    chance.shuffle(tokens)
    ids = {text: token for token, text in enumerate(tokens)}

    def encode(text: str) -> list[int]:
        return [ids[bytes([byte])] for byte in text.encode()]

    return mw.Masker(mw.Vocabulary(tokens, stop_token_ids=[ids[b"<stop>"]], encode=encode), threads=1)


@functools.lru_cache(maxsize=64)
def describe(vocabulary: mw.Vocabulary) -> tuple[list[bytes], dict[bytes, int], dict[str, np.ndarray]]:
    """Each token's text, each text's token, and how much each sampler likes each token."""
    texts = [vocabulary.token_bytes(token) for token in range(vocabulary.size)]
    likings = {
        "longest": [len(text) for text in texts],
        "whitespace": [text.isspace() * len(text) for text in texts],
        # These make the keys that the budget would itself fall back on.
        "letters": [text in (b"a", b"b", b'"', b",", b"0") for text in texts],
    }
    tokens = {text: token for token, text in enumerate(texts)}
    return texts, tokens, {name: np.array(liking) for name, liking in likings.items()}


def random_format(chance: random.Random, is_small: bool) -> tuple[str | Format, Model]:
    """A named format, or one that is read off a template: Python literals, nested XML and more."""
    if chance.random() < 0.5:
        name = chance.choice([*TOKENS] if is_small else ["hermes", "qwen3_xml", "llama3"])
        return name, small_model(name, chance.choice(KINDS))
    text = template(chance.choice([*INVENTED, *REAL] if is_small else ["fenced", "printed dict"]))
    return derived(text), model_for(text)


class Walks:
    """The walks over one random grammar."""

    def __init__(self, seed: int, masker: mw.Masker | None) -> None:
        self.chance = chance = random.Random(seed)
        options = {
            "whitespace": chance.choice(get_args(Whitespace)),
            "key_order": chance.choice(["schema", "any"]),
        }
        self.is_tool = chance.random() < 0.2
        if self.is_tool:
            self.schema = random_object(chance, 2)
            format, model = random_format(chance, is_small=masker is None)
            tools = [{"name": "get", "parameters": self.schema}, {"name": "get_time"}]
            options |= {"format": format, "tool_choice": chance.choice(["required", "auto"])}
            options |= {"max_reasoning_tokens": chance.choice([None, 6])}
            masker = masker or model.masker
            grammar = mw.Grammar.tools(tools, **options)
        else:
            self.schema = random_schema(chance, chance.choice([1, 2, 2]))
            masker = masker or small_masker(chance.randrange(16))
            grammar = mw.Grammar.json_schema(self.schema, **options)
        self.compiled, self.name = masker.compile(grammar), f"seed {seed}: {self.schema} {options}"
        self.texts, self.tokens, self.likings = describe(masker.vocabulary)
        self.bitmask = mw.allocate_bitmask(1, masker.vocabulary.size)
        # A request's own stop tokens are never text, though a completion would like these.
        wanted = (b'""', b'":', b'",', b'{"', b'"}', b"aaaa") if chance.random() < 0.15 else ()
        self.stops = [self.tokens[text] for text in wanted if text in self.tokens and not self.is_tool]
        self.validator = jsonschema.Draft202012Validator(self.schema)
        # For a sampler to follow as far as it can: a readable one, and those of earlier walks.
        self.valid_texts = [b""]
        with contextlib.suppress(mw.GrammarError):
            self.valid_texts = [grammar.sample(seed=seed).encode()]

    def matcher(self, budget: int | None = None) -> mw.Matcher:
        return self.compiled.matcher(max_tokens=budget, stop_token_ids=self.stops)

    def allowed(self, matcher: mw.Matcher) -> np.ndarray:
        matcher.fill_bitmask(self.bitmask)
        return bits(self.bitmask[0])

    def choose(self, sampler: str, mask: np.ndarray, rest: bytes) -> int:
        if sampler == "text":
            starts = (self.tokens.get(rest[:length]) for length in range(min(len(rest), 12), 0, -1))
            if (token := next((it for it in starts if it is not None and mask[it]), None)) is not None:
                return token
        allowed = np.flatnonzero(mask)
        if sampler in self.likings:
            liking = self.likings[sampler][allowed]
            allowed = allowed[liking == liking.max()]
        return int(allowed[0 if sampler == "lowest" else self.chance.randrange(len(allowed))])

    def walk(self, budget: int) -> bool:
        """Returns whether the budget was binding."""
        chance, sampler, taken = self.chance, self.chance.choice(SAMPLERS), []
        # A late budget is the smallest that fits, or the smallest that leaves the next mask alone.
        late = chance.randrange(1, 12) if chance.random() < 0.2 else None
        stream = mw.ChatStream(self.compiled, max_tokens=budget) if self.is_tool else None
        matcher = stream.matcher if stream else self.matcher(budget)
        text, floor, draft = chance.choice(self.valid_texts), 0, []
        if stream and late is None and chance.random() < 0.3:
            with contextlib.suppress(ValueError):  # The budget may have room only for a shorter turn.
                stream.force_tool("get")
        while not matcher.is_finished:
            if len(taken) == late:
                budget, floor, late, draft = late + self.late_budget(matcher), late, None, []
            output, mask = b"".join(self.texts[token] for token in taken), self.allowed(matcher)
            where = f"{sampler}, {budget=}, after {taken} {output!r}"
            assert len(taken) < budget, f"an overrun: {where}"
            assert mask.any(), f"an empty mask: {where}"
            if chance.random() < 0.2:
                stranger = chance.randrange(len(self.texts))
                assert matcher.validate_tokens([stranger]) == mask[stranger], f"{stranger} differs: {where}"
            rest = text[len(output) :] if text.startswith(output) else b""
            draft = draft or (matcher.draft(4, text.decode(errors="ignore")) if sampler == "draft" else [])
            taken.append(draft.pop(0) if draft else self.choose(sampler, mask, rest))
            assert mask[taken[-1]], f"a draft leaves the mask: {where}"
            assert matcher.accept_token(taken[-1]), f"{taken[-1]} is refused: {where}"
            if chance.random() < 0.04:
                count = chance.randint(1, min(4, len(taken) - floor))
                matcher.rollback(count)
                del taken[-count:], draft[:]
                assert count > 1 or (self.allowed(matcher.fork()) == mask).all(), (
                    f"a rollback differs: {where}"
                )
        self.valid_texts.append(b"".join(self.texts[token] for token in taken[:-1]))
        if stream is None:
            self.validate(self.valid_texts[-1].decode())
        for call in stream.message()["tool_calls"] if stream else ():
            if call["function"]["name"] == "get":
                self.validate(call["function"]["arguments"])
        return matcher.budget_was_binding

    def late_budget(self, matcher: mw.Matcher) -> int:
        budget = smallest_budget(matcher.fork())
        if self.chance.random() < 0.5:
            loose = matcher.fork()
            loose.set_budget(10**6)
            whole, most = self.allowed(loose), budget + 32
            while budget < most:
                loose.set_budget(middle := (budget + most) // 2)
                budget, most = (
                    (budget, middle) if (self.allowed(loose) == whole).all() else (middle + 1, most)
                )
        matcher.set_budget(budget)
        return budget

    def validate(self, text: str) -> None:
        errors = list(self.validator.iter_errors(json.loads(text)))
        assert not errors, f"an invalid output: {text!r}: {errors[0].message}"


def smallest_budget(matcher: mw.Matcher) -> int:
    """As the error for a budget of nothing gives it."""
    try:
        matcher.set_budget(0)
    except ValueError as error:
        if needed := re.search(r"(\d+) tokens would do", str(error)):
            return int(needed[1])
        raise
    raise AssertionError("no output fits in no tokens")


def run(count: int, masker: mw.Masker | None = None, seed: int = 0) -> collections.Counter[str]:
    """At least `count` walks, on `masker` or on small vocabularies."""
    totals = collections.Counter[str]()
    while totals["walks"] < count:
        try:
            walks = Walks(seed := seed + 1, masker)
        except mw.GrammarError:
            totals["refused grammars"] += 1
            continue
        try:
            least = smallest_budget(walks.matcher())
            budgets = [least + walks.chance.randrange(10, 60) for _ in range(2)]
            for budget in [*budgets, *range(least, least + 10)] if least < 150 else [least]:
                totals.update({"walks": 1, "binding": walks.walk(budget), "with tools": walks.is_tool})
        except mw.LimitError:
            totals["grammars past a limit"] += 1
        except Exception as error:
            raise AssertionError(f"{error}\n{walks.name}") from error
        totals["grammars"] += 1
    return totals


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--walks", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0, help="the first grammar has the next seed")
    parser.add_argument("--llama3", action="store_true", help="use Llama 3's vocabulary, not small ones")
    arguments, masker = parser.parse_args(), None
    if arguments.llama3:
        encoding, stops = workloads.load_vocabulary("llama3")
        masker = mw.Masker(mw.Vocabulary.from_tokenizer(encoding, stop_token_ids=stops), threads=1)
    print(dict(run(arguments.walks, masker, arguments.seed)))
