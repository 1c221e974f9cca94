"""A chat template's work is bounded."""

import pytest

import maskwright as mw
from maskwright.tools import Format
from maskwright.tools._adapters import ChatTemplate
from support.template_support import render, template

LOOP = "{% for i in range(99999) %}"


@pytest.mark.parametrize(
    "text",
    [
        LOOP * 2 + "{% endfor %}" * 2,
        "{% set a = range(9000) | list %}" + "{% for i in a if i < 0 %}{% endfor %}" * 9,
        LOOP + "a" * 100_000 + "{% endfor %}",
        "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(60) }}",
        "{% set it = namespace(a='a') %}" + LOOP + "{% set it.a = it.a ~ it.a %}{% endfor %}",
        "{% set it = namespace(a=[1]) %}" + LOOP + "{% set it.a = it.a + it.a %}{% endfor %}",
        "{{ 'a' * 10 ** 11 }}",
        "{{ 9 ** 999999999999 }}",
        "{{ 'a' | center(100000000000) }}",
        "{{ 'a'.ljust(100000000000) }}",
        "{% if messages %}" * 300 + "{% endif %}" * 300,
        "{{ messages }}" * 30_000,
        "{{ messages }}" + "a" * 30_000,
    ],
    ids=lambda text: text[:40],
)
def test_a_template_that_loops_or_is_huge_is_refused(text, toy_vocabulary):
    with pytest.raises(mw.LimitError, match="the chat template"):
        Format.from_chat_template(text, toy_vocabulary)


@pytest.mark.parametrize("name", ["gemma4", "qwen3", "lfm2_2_5_v2"])
@pytest.mark.parametrize(("count", "length"), [(300, 10), (2, 1_000_000)])
def test_a_long_conversation_is_within_the_bound(name, count, length):
    messages = [{"role": role, "content": "a" * length} for role in ("user", "assistant") * count]
    assert ChatTemplate(template(name), {"eos_token": "</s>"}).render(messages, None) == render(
        template(name), messages, None
    )
