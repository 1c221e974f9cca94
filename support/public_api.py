"""Describes the package's public names and command-line flags.

After a release, run this file with that release installed, and write its output to
`tests/data/released_api.json`. Then remove what the manual does not show, such as `Generation`'s constructor.
"""

import argparse
import importlib
import inspect
import json
from collections.abc import Iterator
from typing import Any
from unittest import mock

MODULES = ["", ".tools", ".generation"] + [
    f".integrations.{name}" for name in ("transformers", "vllm", "sglang", "llama_cpp", "mlx_lm", "openai")
]
OPERATORS = {"__add__", "__or__", "__call__", "__copy__", "__deepcopy__", "__iter__", "__len__"}


def describe_call(function: Any) -> dict[str, Any]:
    """The names that may be passed by position, in order, by keyword, and that must be passed."""
    try:
        parameters = [it for it in inspect.signature(function).parameters.values() if it.name != "self"]
    except ValueError:  # Exceptions and some native classes have no signature.
        return {}
    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    public = [it for it in parameters if not it.name.startswith("_")]
    return {
        "positional": [stars.get(it.kind, it.name) for it in public if it.kind <= it.VAR_POSITIONAL],
        "keywords": [
            stars.get(it.kind, it.name)
            for it in public
            if it.kind not in (it.POSITIONAL_ONLY, it.VAR_POSITIONAL)
        ],
        "required": [it.name for it in public if it.default is it.empty and it.kind not in stars],
    }


def describe_class(path: str, cls: type) -> Iterator[tuple[str, dict[str, Any]]]:
    bases = [base.__name__ for base in cls.__mro__[1:-1] if not base.__name__.startswith("_")]
    yield path, {"bases": bases, **describe_call(cls)}
    ours = [base for base in cls.__mro__ if base.__module__.startswith("maskwright")]
    members = {name for base in ours for name in [*vars(base), *inspect.get_annotations(base)]}
    for name in sorted(members):
        if not name.startswith("_") or name in OPERATORS:
            member = getattr(cls, name, None)
            yield f"{path}.{name}", describe_call(member) if inspect.isroutine(member) else {}


def describe_flags(path: str, parser: argparse.ArgumentParser) -> Iterator[tuple[str, dict[str, Any]]]:
    yield path, {"required": [action.dest for action in parser._actions if action.required]}
    for action in parser._actions:
        if isinstance(action.choices, dict):
            for command, inner in action.choices.items():
                yield from describe_flags(f"{path} {command}", inner)
        else:
            for flag in action.option_strings or [action.dest]:
                yield f"{path} {flag}", {"choices": list(action.choices)} if action.choices else {}


def describe() -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for module in (importlib.import_module("maskwright" + suffix) for suffix in MODULES):
        for name in module.__all__:
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            if inspect.isclass(value):
                found.update(describe_class(path, value))
            else:
                found[path] = describe_call(value) if callable(value) else {}

    def intercept(parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        found.update(describe_flags("$ maskwright", parser))
        raise KeyboardInterrupt

    with mock.patch.object(argparse.ArgumentParser, "parse_known_args", intercept):
        importlib.import_module("maskwright.cli").main([])
    return found


if __name__ == "__main__":
    lines = [f"{json.dumps(path)}: {json.dumps(facts)}" for path, facts in describe().items()]
    print("{\n" + ",\n".join(lines) + "\n}")
