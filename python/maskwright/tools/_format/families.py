"""The formats that have a name. `Format.from_tokenizer` reads these and many more off a template."""

from __future__ import annotations

from maskwright import _native as native
from maskwright.tools._format.format import Conventions, Format, Harmony, Parameters, Pattern, Slot

_THINK = ("<think>", "</think>")
_QWEN_MARKERS = ("<tool_call>", "</tool_call>", "<|im_start|>", "<|im_end|>")
# Meta's own encoder writes the type first, and its examples are indented.
_LLAMA_OPENING = r'\{[ \n]{0,8}("type": ?"function",[ \n]{0,8})?"name": ?"'


def _tag_style(name: str, *, line_end: str = "", python_scalars: bool = False) -> Parameters:
    """The parameters of a family whose delimiters a structural tag's style has already."""
    before_key, before_value, after_value, closing_tag = native.Grammar.style_delimiters(name)
    return Parameters(
        before_key=before_key,
        before_value=before_value,
        after_value=after_value + line_end,
        closing_tag=closing_tag,
        python_scalars=python_scalars,
    )


FAMILIES = {
    "harmony": Harmony(
        markers=("<|start|>", "<|end|>", "<|channel|>", "<|constrain|>", "<|message|>"),
        call_begin="<|channel|>commentary to=",
        before_name="functions.",
        before_arguments=" <|constrain|>json<|message|>",
        separator=None,
        think=("<|channel|>analysis<|message|>", "<|end|><|start|>assistant"),
        _conventions=Conventions(reasoning_key="thinking", has_room_for_all=False),
    ),
    "hermes": Format(
        markers=_QWEN_MARKERS,
        call_begin="<tool_call>",
        before_name='\n{"name": "',
        after_name='", "arguments": ',
        call_end="}\n</tool_call>",
        separator="\n",
        think=_THINK,
        padding="\n",
    ),
    "qwen3_xml": Format(
        markers=(*_QWEN_MARKERS, "<function="),
        call_begin="<tool_call>",
        before_name="\n<function=",
        after_name=">\n",
        parameters=_tag_style("qwen_xml", line_end="\n", python_scalars=True),
        call_end="</function>\n</tool_call>",
        bare_call=("<function=", "</function>"),
        separator="\n",
        think=_THINK,
        padding="\n",
    ),
    "llama3": Format(
        markers=("<|python_tag|>", "<|eot_id|>", "<|eom_id|>", "<|start_header_id|>", "<|end_header_id|>"),
        section_begin="<|python_tag|>",
        unmarked=_LLAMA_OPENING,
        call_begin=Pattern(_LLAMA_OPENING, '{"name": "'),
        after_name=(Pattern(r'",[ \n]{0,8}"parameters":', '", "parameters":'), " "),
        call_end=(Pattern("\n?", ""), "}"),
        separator="; ",
    ),
    "mistral": Format(
        markers=("[TOOL_CALLS]", "[ARGS]", "[CALL_ID]"),
        call_begin="[TOOL_CALLS]",
        before_arguments="[ARGS]",
        think=("[THINK]", "[/THINK]"),
        call_ids="short",
    ),
    "mistral_list": Format(
        markers=("[TOOL_CALLS]",),
        section_begin=("[TOOL_CALLS]", Pattern(r" ?\[", "[")),
        call_begin='{"name": "',
        after_name='", "arguments": ',
        call_end=(Slot.ID, "}"),
        optional_id=(', "id": "', '"'),
        separator=", ",
        section_end="]",
        call_ids="short",
    ),
    "deepseek": Format(
        markers=(
            "<｜tool▁calls▁begin｜>",
            "<｜tool▁call▁begin｜>",
            "<｜tool▁sep｜>",
            "<｜tool▁call▁end｜>",
            "<｜tool▁calls▁end｜>",
            "<｜end▁of▁sentence｜>",
        ),
        section_begin="<｜tool▁calls▁begin｜>",
        call_begin="<｜tool▁call▁begin｜>",
        before_arguments="<｜tool▁sep｜>",
        call_end="<｜tool▁call▁end｜>",
        section_end="<｜tool▁calls▁end｜>",
        think=_THINK,
    ),
    "kimi": Format(
        markers=(
            "<|tool_calls_section_begin|>",
            "<|tool_call_begin|>",
            "<|tool_call_argument_begin|>",
            "<|tool_call_end|>",
            "<|tool_calls_section_end|>",
            "<|im_end|>",
        ),
        section_begin="<|tool_calls_section_begin|>",
        call_begin="<|tool_call_begin|>",
        before_name="functions.",
        after_name=(":", Slot.INDEX),
        before_arguments="<|tool_call_argument_begin|>",
        call_end="<|tool_call_end|>",
        section_end="<|tool_calls_section_end|>",
        think=_THINK,
        call_ids="written",
    ),
    "glm": Format(
        markers=(
            *("<tool_call>", "</tool_call>", "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"),
            *("<|observation|>", "<|user|>"),
        ),
        call_begin="<tool_call>",
        parameters=_tag_style("glm_xml"),
        call_end="</tool_call>",
        think=_THINK,
        stop_after_calls=("<|observation|>", "<|endoftext|>"),
        stop_after_answer=("<|user|>", "<|endoftext|>"),
    ),
}

FORMAT_NAMES = tuple(FAMILIES)


def read_format(format: str | Format) -> Format:
    if isinstance(format, Format):
        return format
    if not isinstance(format, str):
        raise TypeError(f"format must be a name or a maskwright.tools.Format, not {type(format).__name__}")
    if format not in FAMILIES:
        raise ValueError(f"unknown format {format!r:.72}; use a Format or one of {', '.join(FAMILIES)}")
    return FAMILIES[format]


def mistral_format(vocabulary: native.Vocabulary) -> Format:
    """For a mistral-common tokenizer, which has no template. Before version 11 it has no `[ARGS]` either."""
    return FAMILIES["mistral_list" if vocabulary._find("[ARGS]") is None else "mistral"]
