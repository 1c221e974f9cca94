"""A model's tokenizer and configs, from a folder or the Hugging Face hub, without transformers."""

from __future__ import annotations

import base64
import importlib
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .table import TokenTable, as_token_ids, unmappable
from .tokenizer_json import Json, read_tokenizer_json
from .tokenizer_objects import read_tokenizer

#: Gives the local path of one of a model's files, or `None` if the model has no such file.
Locate = Callable[[str], Path | None]

_TOKENIZER_FILES = (
    "tokenizer.json",
    "tekken.json",
    "tiktoken.model",
    "tokenizer.model",
    "spiece.model",
    "vocab.json",
)
_HUB_NAME = re.compile(r"\w[\w.-]*(/[\w.-]+)?(?<!\.json)(?<!\.model)")
# A tiktoken file does not say how text is cut into words before merging; the model's own code does. This
# is how such models cut all but rare text. It decides how forced text is split, and never a mask.
_USUAL_WORDS = r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"


def read_pretrained(name_or_path: str | os.PathLike[str], revision: str | None) -> TokenTable:
    locate, path = locate_files(name_or_path, revision), Path(name_or_path).expanduser()
    file = path if path.is_file() else next(filter(None, map(locate, _TOKENIZER_FILES)), None)
    if file is None:
        raise FileNotFoundError(f"{os.fspath(name_or_path)} has none of {', '.join(_TOKENIZER_FILES)}")
    table = _read_file(file, locate)
    _apply_configs(table, locate)
    return table


def locate_files(name_or_path: str | os.PathLike[str], revision: str | None) -> Locate:
    """Finds the files of a model, which may also be named by one of them."""
    source = os.fspath(name_or_path)
    path = Path(source).expanduser()
    if path.is_file() or path.is_dir():
        return _in_folder(path.parent if path.is_file() else path)
    if isinstance(name_or_path, str) and _HUB_NAME.fullmatch(source):
        return _on_hub(source, revision)
    raise FileNotFoundError(f"{source} is not a file, a folder or a model's name on the hub")


def chat_stop_ids(tokenizer: Any, model: Any = None) -> list[int]:
    """A transformers tokenizer names one stop token; chat models list more in their generation config."""
    if model is None:
        declared = local_stop_ids(str(getattr(tokenizer, "name_or_path", "")))
    else:
        declared = as_token_ids(getattr(getattr(model, "generation_config", None), "eos_token_id", None))
    # A config's default can point at an ordinary token, which must stay available as text.
    control = set(tokenizer.all_special_ids)
    if backend := getattr(tokenizer, "backend_tokenizer", None):
        control.update(backend.get_added_tokens_decoder())
    return as_token_ids(tokenizer.eos_token_id) + [i for i in declared if i in control]


def local_stop_ids(name_or_path: str) -> list[int]:
    """The stop tokens in a model's generation config, if that is on this machine already."""
    if Path(name_or_path).is_dir():
        locate = _in_folder(Path(name_or_path))
    elif _HUB_NAME.fullmatch(name_or_path):
        locate = _on_hub(name_or_path, None, local_files_only=True)
    else:
        return []
    try:
        return as_token_ids(read_config(locate, "generation_config.json").get("eos_token_id"))
    except (OSError, ValueError):
        return []


def _in_folder(folder: Path) -> Locate:
    return lambda name: folder / name if (folder / name).is_file() else None


def _on_hub(model: str, revision: str | None, *, local_files_only: bool = False) -> Locate:
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    def locate(name: str) -> Path | None:
        try:
            return Path(hf_hub_download(model, name, revision=revision, local_files_only=local_files_only))
        except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError, errors.EntryNotFoundError) as error:
            offline = isinstance(error, errors.LocalEntryNotFoundError)
            if not offline and isinstance(error, errors.EntryNotFoundError):
                return None
            # Offline, a file that a cached model lacks is taken not to exist.
            if offline and any(try_to_load_from_cache(model, f, revision=revision) for f in _TOKENIZER_FILES):
                return None
            cause = str(error).strip().partition("\n")[0]
            raise OSError(
                f"{model} is not a local path and could not be fetched from the Hugging Face hub; "
                f"check the name, the connection and your access to it ({cause})"
            ) from error

    return locate


def _read_file(file: Path, locate: Locate) -> TokenTable:
    if file.name == "tiktoken.model":
        return _read_ranks(file)
    if file.suffix != ".json":
        processor = _library("sentencepiece", "sentencepiece", file).SentencePieceProcessor
        try:
            return read_tokenizer(processor(model_proto=file.read_bytes()))
        except RuntimeError:
            raise ValueError(
                f"{file} is not a SentencePiece model; for a tiktoken file, build its tiktoken.Encoding "
                "and call Vocabulary.from_tokenizer"
            ) from None
    if file.name.startswith("tekken"):
        tekken = _library("mistral_common.tokens.tokenizers.tekken", "mistral-common", file)
        return read_tokenizer(tekken.Tekkenizer.from_file(file))
    if file.name == "vocab.json":
        return _read_vocab_and_merges(file, locate("merges.txt"))
    try:
        return read_tokenizer_json(file.read_text("utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{file} is not a usable tokenizer file ({error})") from None


def _library(module: str, package: str, file: Path) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ImportError(f"reading {file.name} needs {package}: pip install {package}") from None


def _read_ranks(file: Path) -> TokenTable:
    """tiktoken's file: each line is a token in base64 and its id. Special tokens are in the configs."""
    tiktoken = _library("tiktoken", "tiktoken", file)
    try:
        lines = (line.split() for line in file.read_text("utf-8-sig").splitlines() if line.strip())
        ranks = {base64.b64decode(token, validate=True): int(rank) for token, rank in lines}
        if sorted(ranks.values()) != list(range(len(ranks) or 1)):
            raise ValueError("its ids do not count up from 0")
    except ValueError as error:
        raise ValueError(f"{file} is not a tiktoken file of tokens and their ranks ({error})") from None
    return read_tokenizer(
        tiktoken.Encoding(file.name, pat_str=_USUAL_WORDS, mergeable_ranks=ranks, special_tokens={})
    )


def _read_vocab_and_merges(vocab: Path, merges: Path | None) -> TokenTable:
    """The pair of files that byte-level BPE was saved as before tokenizer.json."""
    from tokenizers import ByteLevelBPETokenizer

    pieces = _read_json(vocab)
    if merges is None or "\u0120" not in pieces or any(piece.endswith("</w>") for piece in pieces):
        raise unmappable(f"{vocab} is not byte-level BPE with a merges.txt beside it")
    table = read_tokenizer(ByteLevelBPETokenizer(str(vocab), str(merges)))
    # These files do not mark special tokens, but no merge produces one.
    merged = {line.replace(" ", "") for line in merges.read_text("utf-8").split("\n")}
    table.added.update(i for piece, i in pieces.items() if len(piece) > 1 and piece not in merged)
    table.special.update(table.added)
    return table


def _read_json(file: Path) -> Json:
    try:
        content = json.loads(file.read_text("utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{file} is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise ValueError(f"{file} does not hold a JSON object")
    return content


def read_config(locate: Locate, name: str) -> Json:
    file = locate(name)
    return {} if file is None else _read_json(file)


def _apply_configs(table: TokenTable, locate: Locate) -> None:
    tokenizer = read_config(locate, "tokenizer_config.json")
    for token_id, added in tokenizer.get("added_tokens_decoder", {}).items():
        table.add(int(token_id), added["content"], special=added.get("special", False))

    def ids_in_role(role: str) -> list[int]:
        token = tokenizer.get(role) or ""
        name = (token["content"] if isinstance(token, dict) else token).encode()
        return [i for i in sorted(table.added | table.special) if name and table.tokens[i] == name]

    for role in ("bos_token", "eos_token", "pad_token", "unk_token"):
        table.special.update(ids_in_role(role))

    model = read_config(locate, "config.json")
    # Multimodal and encoder-decoder models describe the part that writes text in a section.
    text_model = model.get("text_config") or model.get("llm_config") or model.get("decoder") or {}
    table.logits_width = text_model.get("vocab_size") or model.get("vocab_size")
    declared = (
        as_token_ids(config.get("eos_token_id"))
        for config in (read_config(locate, "generation_config.json"), model, text_model)
    )
    stop = next(filter(None, declared), []) + ids_in_role("eos_token")
    table.stop = [i for i in stop if 0 <= i < len(table.tokens)] or table.stop
