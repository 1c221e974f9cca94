"""Lookarounds and longest match in Lark grammars, judged by `re` and by Lark's own lexer."""

import itertools
import json
import pickle
import re
from pathlib import Path
from random import Random

import pytest
from test_json_schema_walks import walk

import maskwright as mw

lark = pytest.importorskip("lark")


def texts_over(letters: str, longest: int) -> list[str]:
    return ["".join(text) for size in range(longest + 1) for text in itertools.product(letters, repeat=size)]


def reads(parser: "lark.Lark", text: str) -> bool:
    try:
        parser.parse(text)
    except lark.UnexpectedInput:
        return False
    return True


LOOKING = [
    r"a+",
    r"b",
    r"[ab]",
    r"-",
    r"a\b",
    r"\bb+",
    r"a(?!b-)",
    r"(?<!a)b",
    r"(?<=a-)a",
    r"(?!ab\b)\w+",
    r"-(?=\s*b)",
    r"a?(?=a|$)",
    r"\B",
]


def random_part(random: Random, depth: int) -> tuple[str, str]:
    """The same language as part of a rule and as a regex, with `_` where ignored text may stand."""
    if not depth:
        parts = random.sample(LOOKING, random.choice([1, 1, 2]))
        return f"T{'_'.join(str(LOOKING.index(it)) for it in parts)}", "".join(parts) + "_"
    (left, first), (right, second) = (
        random_part(random, depth - 1),
        random_part(random, random.randrange(depth)),
    )
    rule, regex = random.choice(
        [
            ("{} {}", "{}{}"),
            ("({} | {})", "(?:{}|{})"),
            ("({})* {}", "(?:{})*{}"),
            ("{} ({})~0..2", "{}(?:{}){{0,2}}"),
        ]
    )
    return rule.format(left, right), regex.format(first, second)


@pytest.mark.parametrize("seed", range(40))
def test_lookarounds_see_the_whole_text(seed: int, toy_masker: mw.Masker) -> None:
    random = Random(seed)
    (rule, regex), ignores = random_part(random, 2), seed % 2
    source = f"start: {rule}\n" + '%ignore " "\n' * ignores
    for name in set(re.findall(r"T[\d_]+", rule)):
        source += f"{name}: {' '.join(f'/{LOOKING[int(it)]}/' for it in name[1:].split('_'))}\n"
    judge = re.compile(("_" + regex).replace("_", " *" * ignores))
    texts = texts_over("ab- ", 5)[1:]  # Whether \B matches the empty text depends on Python's version.
    try:
        grammar = mw.Grammar.lark(source, longest_match=False)
    except mw.GrammarError as error:
        assert "no text matches" in str(error) and not any(map(judge.fullmatch, texts)), source
        return
    assert list(filter(grammar.accepts, texts)) == list(filter(judge.fullmatch, texts)), source
    text = walk(toy_masker.compile(grammar), random)
    assert not text or len(text) > 20 or judge.fullmatch(text), source


TERMINALS = {
    '"a"': "",
    '"ab"': "",
    '"."': "",
    '".."': "",
    "NAME": "NAME: /[ab][ab1]*/",
    "INT": "INT: /1+/",
    "FLOAT": r"FLOAT: /1+\.1+/",
    "FIRST": 'FIRST.2: "b1"',
    "EDGE": r"EDGE.3: /bb\b/",
}


@pytest.mark.parametrize("seed", range(12))
def test_longest_match_agrees_with_the_basic_lexer(seed: int) -> None:
    random = Random(seed)
    names = random.sample(sorted(set(TERMINALS) - {"NAME"}), 4) + ["NAME"]

    def sequence() -> str:
        items = random.choices([*names, *names, "x"], k=random.randint(1, 3))
        return " ".join(item + random.choice(["", "", "+"]) for item in items)

    source = f'start: x+ | x x {sequence()}\nx: {sequence()} | "(" x x | {names[0]} | NAME {names[1]}\n'
    source += "\n".join(TERMINALS[name] for name in names) + '\n%ignore " "\n'
    grammar, parser = mw.Grammar.lark(source), lark.Lark(source, lexer="basic")
    samples = [grammar.sample(seed=seed)[:12] for seed in range(40)]
    glued = [text.replace(" ", "", random.randint(1, 3)) for text in samples]
    for text in texts_over("ab1. ", 3) + samples + glued:
        assert grammar.accepts(text) == reads(parser, text), (source, text)


# Lark's basic lexer never yields some of the SQL grammar's keywords.
@pytest.mark.parametrize(("name", "lexer"), [("go", "basic"), ("java", "basic"), ("sql", "contextual")])
def test_lark_reads_the_outputs_of_real_grammars(name: str, lexer: str, corpora: Path) -> None:
    source = (corpora / "syncode" / f"{name}.lark").read_text("utf-8")
    grammar = mw.Grammar.lark(source)
    parser = lark.Lark(source, parser="earley" if lexer == "basic" else "lalr", lexer=lexer)
    assert [text for seed in range(6) if not reads(parser, text := grammar.sample(seed=seed))] == []


WORDS = r"""
0 00 0_1 007 1_000 1__0 0x_fF 0o8 0o_7 0b10 1. .5 1e5 1.5E-3 1_0.0_1j 3J é1 1é _a # #a / async await
"" '' "a" "a\"b" "a\\" "a"b" b'x' RB"x" fr'x' ur'x' '''a''b''' '''a'''' '\' ''' ''''a''' 1e+
"""
SNIPPETS = [*WORDS.split(), " \xa0", "\n #a", "'a\nb'", "'''a\nb'''"]
BUNDLED = {
    "python": "NAME COMMENT STRING LONG_STRING DEC_NUMBER HEX_NUMBER OCT_NUMBER BIN_NUMBER DECIMAL "
    "FLOAT_NUMBER IMAG_NUMBER _NEWLINE SLASH ASYNC AWAIT name number string",
    "unicode": "WS WS_INLINE",
}


@pytest.mark.parametrize(
    "name", [f"{library}.{it}" for library in BUNDLED for it in BUNDLED[library].split()]
)
def test_imports_match_what_larks_do(name: str) -> None:
    source = f"start: {name.partition('.')[2]}\n%import {name}\n"
    grammar, parser = mw.Grammar.lark(source), lark.Lark(source, lexer="dynamic")
    accepted = list(filter(grammar.accepts, SNIPPETS))
    assert accepted == [text for text in SNIPPETS if reads(parser, text)] != []


def test_a_terminal_that_the_lexer_never_yields_is_warned_of() -> None:
    source = 'start: INT "!" | NUMBER\nINT: /[0-9]+/\nNUMBER: /[0-9]+[.]?/\n'
    [warning] = mw.Grammar.lark(source).warnings[1:]
    assert warning.startswith("line 2, column 1: this terminal can never be written")


def test_the_lexer_can_be_switched_off() -> None:
    source = 'start: "a" /[a-z]+/\n%ignore " "'
    assert not mw.Grammar.lark(source).accepts("ab")
    assert mw.Grammar.lark("%longest_match false\n" + source).accepts("ab")
    assert pickle.loads(pickle.dumps(mw.Grammar.lark(source, longest_match=False))).accepts("ab")


@pytest.mark.parametrize(
    ("source", "letters"),
    [
        # Lark tries INT first, and so never reads `1a` as HEX.
        ('start: (INT | HEX)+\nINT: /1+/\nHEX: /[1a]{2}/\n%ignore " "', "1a "),
        ('start: KEY "=" VALUE\nKEY: /[aA_]+/\nVALUE: /[a1]+/', "aA1="),
        ('start: "a" /[a1]+/', "a1"),
        ('start: "<" /[^>]+/ ">" "a"~0..2', "<>a"),
    ],
)
def test_texts_are_those_of_larks_lalr_parser(source: str, letters: str) -> None:
    grammar, parser = mw.Grammar.lark(source), lark.Lark(source, parser="lalr")
    assert grammar.warnings == []
    texts = texts_over(letters, 5)
    assert list(filter(grammar.accepts, texts)) == [it for it in texts if reads(parser, it)] != []


@pytest.mark.parametrize(
    ("source", "text", "warning"),
    [
        ("start: INT | HEX\nINT: /[0-9]+/\nHEX: /0x[0-9a-f]{1,4}/", "0x1", "Lark's own lexer"),
        ('start: /[a-z]+/ "end"', "theend", "no lexer splits"),
    ],
)
def test_a_grammar_that_lark_cannot_lex_keeps_its_texts(source: str, text: str, warning: str) -> None:
    grammar = mw.Grammar.lark(source)
    assert grammar.accepts(text) and [warning in it for it in grammar.warnings] == [True]


@pytest.mark.parametrize(("least", "most"), [(33, 33), (0, 70), (35, 101), (64, 4_000_000_000)])
def test_counts_in_rules_are_exact_under_the_lexer(least: int, most: int) -> None:
    grammar = mw.Grammar.lark(f'start: A~{least}..{most}\nA: /[a-z]+/\n%ignore " "')
    accepted = [count for count in range(1, 140) if grammar.accepts(" ".join(["abc"] * count))]
    assert accepted == list(range(max(least, 1), min(most + 1, 140)))


def test_long_counts_in_terminals_and_long_lists_compile() -> None:
    counted = mw.Grammar.lark('start: "let" /[a-z]{2,100000}/\n%ignore " "')
    texts = ["let xy", "let " + "x" * 100_000, "letxy", "let x", "let let", "let " + "x" * 100_001]
    assert list(filter(counted.accepts, texts)) == texts[:2]
    listed = mw.Grammar.lark(
        f'start: ({" | ".join(json.dumps(f"w{n}") for n in range(3000))})+ "w7"\n%ignore " "'
    )
    assert listed.accepts("w2999 w7 w7") and not listed.accepts("w3000 w7")


def test_one_error_lists_every_unsupported_construct() -> None:
    source = r"""start: a /(\w+)\1/ /(?(1)a)/ INDENT thing
        | @other
        | %lark { start: "x" }
    %declare INDENT
    %import .local.thing
    a[stop="x", temperature=0.5]: b & "c"
    b: "(" b ")" | "c"
    """
    with pytest.raises(mw.UnsupportedError) as raised:
        mw.Grammar.lark(source)
    assert [int(line) for line in re.findall(r"^line (\d+)", str(raised.value), re.M)] == [
        1,
        1,
        2,
        3,
        4,
        5,
        6,
        6,
        6,
    ]
