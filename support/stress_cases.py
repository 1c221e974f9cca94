"""Stress cases for grammar-constrained decoding. Deterministic, standard library only.

LARGE holds big but legitimate workloads. Run each at USUAL[name] and at ten times that: the
engine must allow `accept` and stop there, and must not let `reject`, a near miss, finish.
BAD holds mistaken or outlandish inputs, where the right outcome is a quick, clear error.
"""

import json
from collections.abc import Callable, Iterable
from itertools import cycle, islice
from random import Random
from typing import Any, Literal, NamedTuple

Kind = Literal["json_schema", "regex", "gbnf", "choice"]
Schema = dict[str, Any]
Constraint = Schema | str | list[str]  # A JSON schema is a dict, or text where no dict will do.


class Case(NamedTuple):
    kind: Kind
    constraint: Constraint
    accept: str
    reject: str


_PROSE = "the committee met on a rainy morning to review the budget and agreed to publish its plan "
_WORDS = _PROSE.split()
_SYLLABLES = [consonant + vowel for consonant in "bdfghjklmnprstvz" for vowel in "aeio"]
_STRING, _INTEGER, _BOOLEAN = ({"type": name} for name in ("string", "integer", "boolean"))
_DEEP = 100_000


def _fill(text: str, length: int) -> str:
    return "".join(islice(cycle(text), length))


def _names(n: int) -> list[str]:
    """n distinct names of eight letters, in no alphabetical order."""
    codes = (i * 2_654_435_761 % 64**4 for i in range(1, n + 1))
    return ["".join(_SYLLABLES[code >> shift & 63] for shift in (18, 12, 6, 0)) for code in codes]


def _object(properties: Schema, required: Iterable[str] | None = None) -> Schema:
    """A closed object. Every property is required unless `required` says otherwise."""
    keys = list(properties if required is None else required)
    return {"type": "object", "properties": properties, "required": keys, "additionalProperties": False}


def _fields(n: int) -> tuple[Schema, dict[str, Any]]:
    """n properties of mixed types, and a value for each."""
    rows = list(zip(_names(n), cycle([(_STRING, "on file"), (_INTEGER, 42), (_BOOLEAN, True)])))
    return {key: schema for key, (schema, _) in rows}, {key: value for key, (_, value) in rows}


def _json(schema: Schema, *instances: Any) -> Case:
    accept, reject = (json.dumps(instance, ensure_ascii=False) for instance in instances)
    return Case("json_schema", schema, accept, reject)


def big_enum(n: int) -> Case:
    *names, absent = _names(n + 1)
    return _json(_object({"city": {"type": "string", "enum": names}}), {"city": names[-1]}, {"city": absent})


def big_choice(n: int) -> Case:
    *labels, absent = (f"{name.title()} {word}" for name, word in zip(_names(n + 1), cycle(_WORDS)))
    return Case("choice", labels, labels[-1], absent)


def optional_properties(n: int) -> Case:
    properties, values = _fields(n)
    some = dict(list(values.items())[9::10])
    return _json(_object(properties, required=[]), some, {**some, "unlisted": 1})


def required_properties(n: int) -> Case:
    properties, values = _fields(n)
    return _json(_object(properties), values, dict(list(values.items())[:-1]))


def many_tools(n: int) -> Case:
    """The near miss calls the last tool with the arguments of the first."""
    names = _names(n)
    arguments = {x: _object({f"{x}_id": _INTEGER, "query": _STRING, "exact": _BOOLEAN}) for x in names}
    tools = [_object({"name": {"const": f"get_{x}"}, "arguments": arguments[x]}) for x in names]
    calls = (
        {"name": f"get_{names[-1]}", "arguments": {f"{x}_id": 7, "query": "rainy morning", "exact": True}}
        for x in (names[-1], names[0])
    )
    return _json({"anyOf": tools}, *calls)


def max_length(n: int) -> Case:
    return _json({"type": "string", "maxLength": n}, _fill(_PROSE, n), _fill(_PROSE, n + 1))


def pattern_with_max_length(n: int) -> Case:
    text = _fill(_PROSE, n - 1) + "s"
    return _json({"type": "string", "pattern": "^[a-z]+( [a-z]+)*$", "maxLength": n}, text, text + "s")


def max_items(n: int) -> Case:
    return _json({"type": "array", "items": _INTEGER, "maxItems": n}, list(range(n)), list(range(n + 1)))


def min_items(n: int) -> Case:
    words = list(islice(cycle(_WORDS), n))
    return _json({"type": "array", "items": _STRING, "minItems": n}, words, words[:-1])


def deep_instance(n: int) -> Case:
    """The text is built by hand, because json.dumps recurses once per level."""
    node = _object({"id": _INTEGER, "children": {"type": "array", "items": {"$ref": "#/$defs/node"}}})
    text = '{"id": 1, "children": [' * n + "]}" * n
    return Case("json_schema", {"$defs": {"node": node}, "$ref": "#/$defs/node"}, text, text[:-2] + "}")


def long_output(n: int) -> Case:
    """About n Llama 3 tokens."""
    schema = {"type": "array", "items": _object({"id": _INTEGER, "note": _STRING, "done": _BOOLEAN})}
    note = f'She wrote:\n"{_PROSE.strip()}", and then she left the room for the rest of the day.'
    rows = [{"id": i % 1000, "note": note, "done": i % 2 == 0} for i in range(n // 50)]
    return _json(schema, rows, [*rows[:-1], {**rows[-1], "done": None}])


def doubling_refs(n: int) -> Case:
    """Each of n levels names the next twice, so inlining makes 2**n copies of the last."""
    levels: Schema = {f"d{n}": _INTEGER}
    for i in range(n):
        levels[f"d{i}"] = _object({side: {"$ref": f"#/$defs/d{i + 1}"} for side in ("left", "right")}, [])
    path = "".join(islice(cycle(['{"left": ', '{"right": ']), n))
    accept, reject = (path + leaf + "}" * n for leaf in ("1", "null"))
    return Case("json_schema", {"$defs": levels, "$ref": "#/$defs/d0"}, accept, reject)


def cjk_and_emoji(n: int) -> Case:
    """Lengths count code points, and many tokens hold only part of one."""
    text = "委员会审议了预算。会議は雨の朝に開かれた。예산을 검토했다 🎉🧑\u200d🚀🇯🇵𠮷"
    return _json({"type": "string", "maxLength": n}, _fill(text, n), _fill(text, n + 1))


def ambiguous_sum(n: int) -> Case:
    text = "+".join(str(i) for i in range(n))
    return Case("gbnf", 'root ::= e\ne ::= e "+" e | n\nn ::= [0-9]+\n', text, text + "+")


def shared_prefixes(n: int) -> Case:
    """Alternatives differ only after the nested part: 2**n stacks, unless they are merged."""
    grammar = 'root ::= e\ne ::= "(" e ")" "a" | "(" e ")" "b" | "x"\n'
    text = "(" * n + "x" + _fill(")a)b", 2 * n)
    return Case("gbnf", grammar, text, text + ")a")


def _word_list(rule: str, n: int) -> Case:
    text = ",".join(islice(cycle(_WORDS), n))
    return Case("gbnf", f"root ::= list\nlist ::= {rule}\nword ::= [a-z]+\n", text, text + ",")


def left_recursion(n: int) -> Case:
    return _word_list('list "," word | word', n)


def right_recursion(n: int) -> Case:
    return _word_list('word "," list | word', n)


def nullable_cycle(n: int) -> Case:
    """A ring of n rules that can each match nothing: any keywords in any order, then a full stop."""
    names = _names(n)
    ring = "".join(f'r{i} ::= "{name} "? r{(i + 1) % n} | ""\n' for i, name in enumerate(names))
    text = "".join(f"{names[-7 * i % n]} " for i in range(20))
    return Case("gbnf", 'root ::= r0 "."\n' + ring, text + ".", text + "unlisted .")


def counted_repetition(n: int) -> Case:
    text = "".join(f"{word};" for word in islice(cycle(_WORDS), n))
    return Case("regex", f"([a-z]{{1,12}};){{{n}}}", text, text + "more;")


def exponential_dfa(n: int) -> Case:
    """The smallest DFA has 2**(n + 1) states."""
    noise = "".join(Random(0).choices("ab", k=3 * n))
    accept, reject = (noise[n:] + letter + noise[:n] for letter in "ab")
    return Case("regex", f"(a|b)*a(a|b){{{n}}}", accept, reject)


def unicode_word(n: int) -> Case:
    r"""Reads \w as Python and Rust do. In ECMAScript it is ASCII only."""
    text = "Größe_données_привет_λόγος_東京_서울_42"
    return Case("regex", rf"\w{{1,{n}}}", _fill(text, n), _fill(text, n + 1))


_SIZES: dict[Callable[[int], Case], int] = {
    big_enum: 5_000,
    big_choice: 5_000,
    optional_properties: 200,
    required_properties: 200,
    many_tools: 100,
    max_length: 10_000,
    pattern_with_max_length: 500,
    max_items: 1_000,
    min_items: 1_000,
    deep_instance: 100,
    long_output: 5_000,
    doubling_refs: 10,
    cjk_and_emoji: 1_000,
    ambiguous_sum: 15,
    shared_prefixes: 20,
    left_recursion: 500,
    right_recursion: 500,
    nullable_cycle: 20,
    counted_repetition: 100,
    exponential_dfa: 20,
    unicode_word: 100,
}
LARGE: dict[str, Callable[[int], Case]] = {build.__name__: build for build in _SIZES}
USUAL: dict[str, int] = {build.__name__: size for build, size in _SIZES.items()}

BAD: dict[str, Callable[[], tuple[Kind, Constraint]]] = {
    "deep_schema": lambda: ("json_schema", '{"type": "array", "items": ' * _DEEP + "{}" + "}" * _DEEP),
    "deep_regex": lambda: ("regex", "(" * _DEEP + "a" + ")" * _DEEP),
    "deep_gbnf": lambda: ("gbnf", "root ::= " + "(" * _DEEP + '"a"' + ")" * _DEEP + "\n"),
    "self_ref": lambda: ("json_schema", {"$defs": {"a": {"$ref": "#/$defs/a"}}, "$ref": "#/$defs/a"}),
    "dangling_ref": lambda: ("json_schema", _object({"home": {"$ref": "#/$defs/missing"}})),
    "remote_ref": lambda: ("json_schema", _object({"home": {"$ref": "urn:example:address"}})),
    "minimum_above_maximum": lambda: (
        "json_schema",
        _object({"n": {**_INTEGER, "minimum": 9, "maximum": 1}}),
    ),
    "empty_enum": lambda: ("json_schema", {"enum": []}),
    "truncated_json": lambda: ("json_schema", '{"type": "object", "properties": {"name": {"ty'),
    "unknown_type": lambda: ("json_schema", _object({"name": {"type": "text"}})),
    "empty_choice": lambda: ("choice", []),
    "undefined_rule": lambda: ("gbnf", 'root ::= "a" missing\n'),
    "endless_rule": lambda: ("gbnf", 'root ::= loop\nloop ::= "a" loop\n'),
    "unclosed_group": lambda: ("regex", "(ab|cd"),
    "reversed_repetition": lambda: ("regex", "a{5,2}"),
    "overflowing_repetition": lambda: ("regex", f"a{{{2**64 + 1}}}"),
}
