"""Chat templates for tests: real ones from TRL's wheel, and ours for the shapes that it lacks."""

import json
import re
from functools import cache

from transformers.utils.chat_template_utils import render_jinja_template

import maskwright as mw
from maskwright.tools import Format, for_history
from support.tool_support import WORDS, Model
from support.wheels import open_wheel

USER = {"role": "user", "content": "Hello."}
REAL = [
    *("deepseek_r1_distill", "deepseekv3_v5", "deepseekv4_1_flash", "gemma4", "glm4_7", "glm4moe", "glm5_3"),
    *("gptoss", "inkling", "laguna", "lfm2_2_5_v2", "llama3_1", "mistral_medium_3_5", "mistral_large_4"),
    *(
        "muse_glimmer",
        "nemotron_3_nano",
        "olmo3_instruct",
        "qwen2_5",
        "qwen3",
        "qwen3_5_think",
        "qwen3_coder",
    ),
]
_CONVERSATION = """\
{%- if tools %}<|turn|>system {{ tools | tojson }}<|im_end|>{% endif %}
{%- for m in messages %}<|turn|>{{ m.role }} {{ m.content }}
    {%- if m.tool_calls %}SECTION{% endif %}<|im_end|>
{%- endfor %}
{%- if add_generation_prompt %}<|turn|>assistant {% endif %}"""
_NESTED = """\
{%- macro write(value) %}
    {%- if value is mapping %}
        {%- for key, item in value.items() %}<|x|><{{ key }}>{{ write(item) }}<|x|></{{ key }}>{% endfor %}
    {%- elif value is string %}{{ value }}
    {%- elif value is iterable %}{% for item in value %}<|x|><li>{{ write(item) }}<|x|></li>{% endfor %}
    {%- else %}{{ value | tojson }}{% endif %}
{%- endmacro %}"""


def invented(call: str, begin: str = "", separator: str = "", end: str = "") -> str:
    """In `call`, `f` is the function, `c` the call, and `loop` the loop over calls."""
    calls = "{% for c in m.tool_calls %}{% set f = c.function %}" + call
    section = begin + calls + "{% if not loop.last %}" + separator + "{% endif %}{% endfor %}" + end
    return _NESTED + _CONVERSATION.replace("SECTION", section)


def each_argument(text: str) -> str:
    return "{% for k, v in f.arguments.items() %}" + text + "{% endfor %}"


_TYPE = (
    "{{ 'text' if v is string else 'map' if v is mapping else 'list' if v is iterable "
    "else 'flag' if v is boolean else 'nothing' if v is none else 'number' }}"
)
_RAW = "{{ v if v is string else v | tojson }}"
_GUARDED = "{% if v is string and '<' in v %}<![CDATA[{{ v }}]]>{% else %}{{ v }}{% endif %}"
INVENTED = {
    "keyed by name": invented('{ "{{ f.name }}": {{ f.arguments | tojson }} }', "<|do|>[", ", ", "]<|done|>"),
    "a bare list": invented('{"tool": "{{ f.name }}", "args": {{ f.arguments | tojson }}}', "[", ",", "]"),
    "id first": invented("<|do|>{{ c.id }}<|name|>{{ f.name }}<|with|>{{ f.arguments | tojson }}<|done|>"),
    "id for the name": invented("<|do|>{{ c.id }}<|with|>{{ f.arguments | tojson }}<|done|>"),
    "index and name repeated": invented(
        "@@run {{ loop.index }} {{ f.name }}@@{{ f.arguments | tojson }}@@end {{ f.name }}@@"
    ),
    "fenced": invented("```call {{ f.name }}\n{{ f.arguments | tojson(indent=2) }}\n```"),
    "printed dict": invented("<do>{{ f.name }}|{{ f.arguments }}</do>"),
    "type attributes": invented(
        "<|do|>{{ f.name }}<|>" + each_argument("<|arg|>{{ k }} as " + _TYPE + "<|is|>" + _RAW + "<|done|>")
        + "<|>"
    ),
    "keys in closing tags": invented(
        "<do {{ f.name }}>" + each_argument("<{{ k }}>" + _RAW + "</{{ k }}>") + "</do>", "<a>", "", "</a>"
    ),
    "nested": invented("<|x|><do {{ f.name }}>{{ write(f.arguments) }}<|x|></do>"),
    "cdata": invented("<do {{ f.name }}>" + each_argument("<p {{ k }}>" + _GUARDED + "</p>") + "</do>"),
    "bare pythonic": invented(
        "{{ f.name }}(" + each_argument("{{ k }}={{ v | pprint }}{{ ', ' if not loop.last }}") + ")",
        "[", ", ", "]",
    ),
}  # fmt: skip

STOPS = [
    *("<|im_end|>", "</s>", "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|call|>", "<|return|>", "<turn|>"),
    *("<|tool_response>", "<｜end▁of▁sentence｜>", "<|observation|>", "<|user|>", "</assistant>"),
    "<|content_model_end_sampling|>",
]
_TOKEN = (
    r"<\|[^<>\s'\"]+\|>|<\|\"\|>|<｜[^<>/\s]+｜>|<\|\w+>|<\w+\|>|\[/?[A-Z_]{4,}\]|</?think>|</?tool_call>"
)


@cache
def template(name: str) -> str:
    return INVENTED.get(name) or open_wheel("trl", "1.20.0").read(f"trl/chat_templates/{name}.jinja").decode()


@cache
def model_for(text: str, special: bool = True) -> Model:
    """Bytes, a few words, and a token for each marker in the template's source."""
    stops = [stop for stop in STOPS if stop in text or stop == "</s>"]
    names = list(dict.fromkeys([*stops, *re.findall(_TOKEN, text)]))
    tokens = [*(bytes([byte]) for byte in range(256)), *(word.encode() for word in WORDS + names)]
    ids = {name: tokens.index(name.encode()) for name in names}
    vocabulary = mw.Vocabulary(
        tokens,
        stop_token_ids=[ids[stop] for stop in stops],
        special_token_ids=list(ids.values()) if special else [],
    )
    words = "|".join(map(re.escape, sorted(WORDS, key=len, reverse=True)))
    marker = f"({'|'.join(map(re.escape, names))})"

    def encode(text: str) -> list[int]:
        encoded = []
        for index, part in enumerate(re.split(marker, text)):
            pieces = [part.encode()] if index % 2 else re.findall(f"(?s){words}|.".encode(), part.encode())
            encoded += map(tokens.index, pieces)
        return encoded

    return Model(mw.Masker(vocabulary, threads=1), ids, encode)


@cache
def derived(text: str, options: str = "{}", special: bool = True) -> Format:
    vocabulary = model_for(text, special).masker.vocabulary
    return Format.from_chat_template(text, vocabulary, template_options=json.loads(options))


def render(text: str, messages: list, tools: list | None, **options) -> str:
    """By transformers' own code."""
    variables = {"bos_token": "", "eos_token": "</s>", **options}
    return render_jinja_template([messages], tools=tools, chat_template=text, **variables)[0][0]


def call_message(*calls):
    tool_calls = [
        {"id": f"abcdefgh{index}", "type": "function", "function": {"name": name, "arguments": arguments}}
        for index, (name, arguments) in enumerate(calls)
    ]
    return {"role": "assistant", "content": None, "tool_calls": tool_calls}


def written_turn(text: str, format: Format, message: dict, tools: list) -> str:
    """The message as the model would write it: after the prompt, and with the stop token."""
    prompt = render(text, [USER], tools, add_generation_prompt=True)
    whole = render(text, [USER, for_history({**message, "reasoning": "Hm."}, format)], tools)
    if not whole.startswith(prompt):
        whole = render(text, [USER, for_history(message, format)], tools)
    assert whole.startswith(prompt), "history does not go on from the generation prompt"
    turn, *stop = re.split(f"({'|'.join(map(re.escape, STOPS))})", whole[len(prompt) :], maxsplit=1)
    return turn + (stop[0] if stop else "</s>")
