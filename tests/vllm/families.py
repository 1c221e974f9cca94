"""Scripted servers for families of models. Each has a tokenizer, a template or a renderer, and no weights."""

import functools
import json
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from scripted_server import Reasoner, Server, make_config

from support import workloads
from support.vllm_server import MODEL

OPEN, CLOSE = Reasoner.start_token, Reasoner.end_token
_FOLDERS = tempfile.TemporaryDirectory()


class Family(NamedTuple):
    server: Server
    #: Writes a whole turn from a thought, a tool's name and its arguments.
    turn: Callable[..., str]


def _template(call):
    return (
        "{% if tools %}<|im_start|>system\n{{ tools | tojson }}<|im_end|>\n{% endif %}"
        "{% for message in messages %}<|im_start|>{{ message.role }}\n"
        "{% if message.reasoning_content %}"
        "<issue_start>{{ message.reasoning_content }}<issue_closed>{% endif %}"
        "{{ message.content or '' }}{% for it in message.tool_calls or [] %}{% set call = it.function %}"
        + call
        + "{% endfor %}<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n<issue_start>{% endif %}"
    )


@functools.cache
def json_calls():
    call = (
        '<tool_call>\n{"name": "{{ call.name }}", "arguments": {{ call.arguments | tojson }}}\n</tool_call>'
    )

    def turn(thought, name, **arguments):
        return (
            f"{thought}{CLOSE}<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"
        )

    return Family(Server(make_config(), chat_template=_template(call), tool_parser="maskwright"), turn)


@functools.cache
def xml_calls():
    call = (
        "<tool_call>\n<function={{ call.name }}>\n{% for key, value in call.arguments.items() %}"
        "<parameter={{ key }}>\n{{ value if value is string else value | tojson }}\n</parameter>\n"
        "{% endfor %}</function>\n</tool_call>"
    )

    def turn(thought, name, **arguments):
        values = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in arguments.items())
        return f"{thought}{CLOSE}<tool_call>\n<function={name}>\n{values}</function>\n</tool_call>"

    return Family(Server(make_config(3), chat_template=_template(call), tool_parser="maskwright"), turn)


@functools.cache
def harmony(tool_server=None):
    encoding, folder = _harmony_folder()

    def turn(thought, name, **arguments):
        return (
            f"<|channel|>analysis<|message|>{thought}<|end|><|start|>assistant<|channel|>commentary "
            f"to=functions.{name} <|constrain|>json<|message|>{json.dumps(arguments)}<|call|>"
        )

    options = {
        "tool_server": tool_server,
        "encode": functools.partial(encoding.encode, allowed_special="all"),
    }
    return Family(Server(make_config(model=folder), tool_parser="maskwright", **options), turn)


@functools.cache
def _harmony_folder():
    """gpt-oss's tokens, without merges: the harmony library encodes its prompts."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast
    from transformers.convert_slow_tokenizer import bytes_to_unicode

    encoding, stops = workloads.load_vocabulary("harmony")
    folder = _model_folder("GptOss", "gpt_oss", encoding.n_vocab, stops)
    shutil.copy(workloads.CACHE / "vocabularies" / "harmony.tiktoken", folder / "o200k_base.tiktoken")
    os.environ["TIKTOKEN_ENCODINGS_BASE"] = str(folder)  # Or the library would download it.
    letters, ranks = bytes_to_unicode(), encoding._mergeable_ranks
    backend = Tokenizer(models.BPE({it.decode("latin-1").translate(letters): ranks[it] for it in ranks}, []))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
    backend.add_special_tokens([encoding.decode([token]) for token in range(len(ranks), max(stops) + 1)])
    PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<|return|>").save_pretrained(folder)
    return encoding, str(folder)


def mistral(file, name, size):
    """With one of the tokenizers that come with mistral-common."""
    import mistral_common

    folder = _model_folder("Mistral", "mistral", size, [2])
    shutil.copy(Path(mistral_common.__file__).with_name("data") / file, folder / name)
    return Server(make_config(model=str(folder), tokenizer_mode="mistral"), tool_parser="maskwright")


def rendered_in_code(mode, special, added, code=None):
    """SmolLM2's tokenizer with a family's markers, the first of which stops, and with no template.

    `code` is a checkpoint's own module, with a class `Tokenizer`.
    """
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokenizer.chat_template = None
    tokenizer.add_tokens(special, special_tokens=True)
    tokenizer.add_tokens(added)
    tokenizer.eos_token = special[0]
    folder = _model_folder("Llama", "llama", len(tokenizer), [tokenizer.eos_token_id])
    tokenizer.save_pretrained(folder)
    if code is not None:
        shutil.copy(code, folder / "own.py")
        config = json.loads((folder / "tokenizer_config.json").read_text())
        config |= {"tokenizer_class": "Tokenizer", "auto_map": {"AutoTokenizer": [None, "own.Tokenizer"]}}
        (folder / "tokenizer_config.json").write_text(json.dumps(config))
    config = make_config(model=str(folder), tokenizer_mode=mode, trust_remote_code=code is not None)
    return Server(config, tool_parser="maskwright")


def _model_folder(architecture, model_type, size, stops):
    folder = Path(tempfile.mkdtemp(dir=_FOLDERS.name))
    config = {"architectures": [f"{architecture}ForCausalLM"], "model_type": model_type, "vocab_size": size}
    (folder / "config.json").write_text(json.dumps(config | {"eos_token_id": stops[0]}))
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": stops}))
    return folder
