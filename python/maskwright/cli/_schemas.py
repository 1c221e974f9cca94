"""Schemas where people keep them: in a JSON or YAML file, inside a larger one, or in Python."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import re
import sys
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from maskwright._native import dump_json
from maskwright._schema import is_type, subschema_at

from ._files import is_yaml, read_source, read_values

_PYTHON_NAME = re.compile(r"(?P<module>.+\.py|[^\W\d][\w.]*):(?P<name>[^\W\d][\w.]*)")
# The members of a document that only hold schemas, and so say nothing when they are beside a `$ref`.
_CONTAINERS = {"$defs", "definitions", "components", "paths", "webhooks", "channels", "schemas", "responses"}


def read_schema(name: str, documents: dict[str, Any]) -> Any:
    """JSON text, or a Python type. A part of a file may add that file to `documents`."""
    file, pointer = name, None
    if not Path(name).expanduser().is_file():
        if "#" in name and not name.lstrip().startswith("{"):
            file, _, pointer = name.rpartition("#")
        elif python := _PYTHON_NAME.fullmatch(name):
            return _python_object(python["module"], python["name"])
    if file.endswith(".py"):
        raise ValueError(f"{name}: name the type too, as in {file}:Order")
    source = read_source(file)
    if not pointer and not is_yaml(file, source):
        return source  # The engine reads JSON itself, and says more about its faults.
    try:
        values = read_values(file, source)
        if len(values) != 1:
            raise ValueError(f"expected one schema, but the file holds {len(values)} documents")
        return dump_json(_part_of(values[0], pointer, file, documents) if pointer else values[0], None)
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from None


def _part_of(document: Any, pointer: str, file: str, documents: dict[str, Any]) -> Any:
    """A schema that stands for one part of `document`, and in which that part's references still hold."""
    reference = "#/" + pointer.removeprefix("/")
    if subschema_at(document, reference) is None:
        found = reference
        while subschema_at(document, found) is None:
            found, _, missing = found.rpartition("/")
        there = subschema_at(document, found)
        keys = f"; it has {', '.join(list(there)[:20])}" if isinstance(there, dict) and there else ""
        raise ValueError(f"{found} has no member {unquote(missing)!r}{keys}")
    heads = {unquote(it).partition("/")[2].partition("/")[0] for it in _references(document, reference)}
    if heads <= _CONTAINERS:
        return {"$ref": reference} | {
            key: document[key] for key in document if key in {*heads, "$schema", "$id"}
        }
    documents[Path(file).name] = dump_json(document, None)
    return {"$ref": Path(file).name + reference}


def _references(document: Any, first: str) -> set[str]:
    """The references within `document` that can be reached from `first`."""
    found, seen, open_parts = {first}, set(), [subschema_at(document, first)]
    while open_parts:
        part = open_parts.pop()
        if isinstance(part, (dict, list)) and id(part) not in seen:
            seen.add(id(part))
            open_parts += part.values() if isinstance(part, dict) else part
            if isinstance(part, dict) and isinstance(target := part.get("$ref"), str) and target[:1] == "#":
                found.add(target)
                open_parts.append(subschema_at(document, target))
    return found


def _python_object(module_name: str, name: str) -> Any:
    """Runs the module as `python` would find it, from the current folder or from its file's."""
    path = Path(module_name).expanduser() if module_name.endswith(".py") else None
    if path and not path.is_file():
        raise ValueError(f"cannot read {module_name}: there is no such file")
    sys.path.insert(0, str(Path.cwd()))
    try:
        # Standard output is for results.
        with contextlib.redirect_stdout(sys.stderr):
            module = _import_file(path.resolve()) if path else importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        raise ValueError(f"cannot import {module_name}: {type(error).__name__}: {error}") from None
    try:
        found = functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        own = [key for key, it in vars(module).items() if getattr(it, "__module__", None) == module.__name__]
        raise ValueError(
            f"{module_name} has no {name}; it defines {', '.join(own[:20]) or 'no type'}"
        ) from None
    if not is_type(found) and not isinstance(found, dict):
        raise ValueError(f"{module_name}:{name} is a {type(found).__name__}, not a type or a schema")
    return found


def _import_file(path: Path) -> Any:
    """A file inside a package is imported as part of it, so that its relative imports work."""
    folder, parts = path.parent, [path.stem]
    while (folder / "__init__.py").is_file():
        folder, parts = folder.parent, [folder.name, *parts]
    sys.path.insert(0, str(folder))
    if len(parts) > 1:
        return importlib.import_module(".".join(parts).removesuffix(".__init__"))
    # Pydantic looks forward references up in `sys.modules`, where a file named `types.py` must not go.
    name = f"_schema_{path.stem}"
    spec: Any = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
