"""Runs the command in a folder of its own, with a random model or with one that follows a script."""

import copy
import shlex
import sys

import numpy as np
import pytest

from maskwright.cli import main
from maskwright.generation._host import Host
from maskwright.generation._hub_tokenizer import HubTokenizer
from support.tiny_models import byte_tokenizer, tiny_llama

TEMPLATE = (
    "{% for m in messages %}[{{ m.role }}]{{ m.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}[answer]{% endif %}"
)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Returns a command line's exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run_command(line, *more):
        capsys.readouterr()
        return main([*shlex.split(line), *map(str, more)]), *capsys.readouterr()

    return run_command


@pytest.fixture(scope="session")
def chat_tokenizer():
    tokenizer = copy.deepcopy(byte_tokenizer())
    tokenizer.chat_template = TEMPLATE
    return tokenizer


@pytest.fixture(scope="session")
def byte_model(tmp_path_factory, chat_tokenizer):
    """A folder with random weights over bytes."""
    folder = tmp_path_factory.mktemp("model")
    tiny_llama(259).save_pretrained(folder)
    chat_tokenizer.save_pretrained(folder)
    return folder


class ScriptedModel:
    """Wants to write `answer(prompt)`, byte by byte. It is its own cache."""

    can_rewind = True

    def __init__(self, tokenizer):
        self.answer, self.prompts, self.loaded = None, [], []
        self._tokenizer, self._read = HubTokenizer(tokenizer), b""
        self._bytes = self._tokenizer.masker.vocabulary.token_bytes
        self._ids = {self._bytes(token): token for token in range(259)} | {b"": 2}

    def load(self, name, *_):
        self.loaded.append(name)
        return Host(tokenizer=self._tokenizer, open_cache=self._open, context_length=8192)

    def _open(self, _):
        self._read = b""
        return self

    def rewind(self, rows, lengths):
        self._read = self._read[: lengths[0]]

    def forward(self, tokens, keep):
        self._read += b"".join(self._bytes(token)[:1] for token in tokens[0])
        logits = np.zeros((keep[0], 259), np.float32)
        for row, end in zip(logits, range(len(self._read) - keep[0], len(self._read)), strict=True):
            prompt, found, written = self._read[: end + 1].rpartition(b"[answer]")
            if found:
                self.prompts += [] if written else [prompt.decode()]
                row[self._ids[self.answer(prompt.decode()).encode()[len(written) :][:1]]] = 10
        return [logits]


@pytest.fixture
def scripted(chat_tokenizer, monkeypatch):
    """Stands in for whichever transformers model the command loads."""
    model = ScriptedModel(chat_tokenizer)
    monkeypatch.setattr("maskwright._bulk.models._transformers", model.load)
    return model
