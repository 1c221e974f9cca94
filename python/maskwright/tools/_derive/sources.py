"""Gets a chat template, with its variables, from a tokenizer or from a model's files."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from maskwright._native import UnsupportedError
from maskwright._vocabulary.pretrained import locate_files, read_config
from maskwright.tools._prompt.template import Renderer


class Source(NamedTuple):
    template: str | Renderer | None
    #: The special tokens, by the names under which transformers passes them to a template.
    variables: dict[str, Any]
    response_template: Any

    def required_template(self, owner: str) -> str | Renderer:
        if self.template is None:
            raise UnsupportedError(f"{owner} has no chat template to read a tool format from; name a format")
        return self.template


def inner_tokenizer(tokenizer: Any) -> Any:
    """The tokenizer that a multimodal processor holds, and any other as it is."""
    return tokenizer if hasattr(tokenizer, "eos_token_id") else getattr(tokenizer, "tokenizer", tokenizer)


def of_tokenizer(tokenizer: Any) -> Source:
    inner = inner_tokenizer(tokenizer)

    def attribute(name: str) -> Any:
        return getattr(tokenizer, name, None) or getattr(inner, name, None)

    template = _for_tools(attribute("chat_template"))
    variables = dict(getattr(inner, "special_tokens_map", {})) if template else {}
    return Source(template, variables, attribute("response_template"))


def of_model(name_or_path: str | os.PathLike[str], revision: str | None) -> Source:
    locate = locate_files(name_or_path, revision)
    config = read_config(locate, "tokenizer_config.json")
    # In the order in which transformers prefers them when it is given tools.
    files = map(locate, ("additional_chat_templates/tool_use.jinja", "chat_template.jinja"))
    file = next(filter(None, files), None)
    template = file.read_text("utf-8-sig") if file else config.get("chat_template")
    template = template or read_config(locate, "chat_template.json").get("chat_template")
    variables = {
        name: token.get("content") if isinstance(token, Mapping) else token
        for name, token in config.items()
        if name.endswith("_token") and isinstance(token, (str, Mapping))
    }
    return Source(_for_tools(template), variables, config.get("response_template"))


def _for_tools(templates: Any) -> str | None:
    """A model may have several templates, by name."""
    if isinstance(templates, list):
        templates = {entry["name"]: entry["template"] for entry in templates}
    if isinstance(templates, Mapping):
        templates = templates.get("tool_use") or templates.get("default")
    return templates or None
