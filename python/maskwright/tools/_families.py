"""The built-in formats other than Harmony."""

from __future__ import annotations

from maskwright._grammar import Grammar
from maskwright.tools._format import Format, Parameters

_THINK = ("<think>", "</think>")
_QWEN_MARKERS = ("<tool_call>", "</tool_call>", "<|im_start|>", "<|im_end|>")
# Meta's own encoder writes the type first, and its examples are indented.
_LLAMA_OPENING = r'\{[ \n]{0,8}("type": ?"function",[ \n]{0,8})?"name": ?"'

FAMILIES = {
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
        markers=_QWEN_MARKERS,
        call_begin="<tool_call>",
        before_name="\n<function=",
        after_name=">\n",
        parameters=Parameters(
            before_key="<parameter=",
            before_value=">\n",
            after_value="\n</parameter>\n",
            closing_tag="</parameter>",
            python_scalars=True,
        ),
        call_end="</function>\n</tool_call>",
        separator="\n",
        think=_THINK,
        padding="\n",
    ),
    "llama3": Format(
        markers=("<|python_tag|>", "<|eot_id|>", "<|eom_id|>", "<|start_header_id|>", "<|end_header_id|>"),
        section_begin="<|python_tag|>",
        unmarked=_LLAMA_OPENING,
        call_begin=Grammar.regex(_LLAMA_OPENING),
        after_name=Grammar.regex(r'",[ \n]{0,8}"parameters":') + Grammar.literal(" "),
        call_end=Grammar.choice(["}", "\n}"]),
        separator="; ",
    ),
    "mistral": Format(
        markers=("[TOOL_CALLS]", "[ARGS]", "[CALL_ID]"),
        call_begin="[TOOL_CALLS]",
        before_arguments="[ARGS]",
        think=("[THINK]", "[/THINK]"),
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
        after_name=Grammar.regex(":[0-9]{1,5}"),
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
        parameters=Parameters(
            before_key="<arg_key>",
            before_value="</arg_key><arg_value>",
            after_value="</arg_value>",
            closing_tag="</arg_value>",
        ),
        call_end="</tool_call>",
        think=_THINK,
        stop_after_calls=("<|observation|>", "<|endoftext|>"),
        stop_after_answer=("<|user|>", "<|endoftext|>"),
    ),
}

FORMAT_NAMES = ("harmony", *FAMILIES)
