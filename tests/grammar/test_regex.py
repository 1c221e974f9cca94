"""`Grammar.regex` against Python's `re`, on random patterns."""

import re
import warnings
from random import Random

import maskwright as mw

_ESCAPES = r"\b \B \w \W \s \d \A \Z \1 \- \n \x61 \141"
_BRACKETS = "[^ [a-b] (a|b) {2} {1,2} {,2} (?= (?! (?<= (?<! (?: (?i: (?m: (?s: (?x: ) ) )"
_PIECES = [*"aabb-A1é .^$|()()*+?[]{},#\n", *_ESCAPES.split(), *_BRACKETS.split()]


def test_random_patterns_match_as_in_python() -> None:
    random = Random(0)
    compared = matched = 0
    while compared < 3000:
        pattern = "".join(random.choices(_PIECES, k=random.randint(1, 8)))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                expected = re.compile(pattern)
        except re.error:
            continue
        texts = ["".join(random.choices("aaabb-A1É \n", k=random.randint(1, 3))) for _ in range(40)]
        matches = [text for text in texts if expected.fullmatch(text)]
        try:
            grammar = mw.Grammar.regex(pattern)
        except mw.UnsupportedError as error:
            assert re.search("backreference|possessive|conditional", str(error)), pattern
            continue
        except mw.GrammarError as error:
            assert "no text matches" in str(error) and not matches, pattern
            continue
        assert [text for text in texts if grammar.accepts(text)] == matches, pattern
        compared += 1
        matched += bool(matches)
    assert matched > 300
