"""Schemas where people keep them: in a JSON or YAML file, inside a larger one, or in Python."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import json
import re
import sys
from pathlib import Path
from typing import Any
from urllib.parse import quote

from maskwright._native import dump_json
from maskwright._schema import is_type

from ._files import is_yaml, read_source, read_values

_PYTHON_NAME = re.compile(r"(?P<module>.+\.py|[^\W\d][\w.]*):(?P<name>[^\W\d][\w.]*)")


def read_schema(name: str, documents: dict[str, Any]) -> Any:
    """JSON text, or what a Python module defines. A part of a file adds that file to `documents`."""
    file, pointer = name, None
    if not Path(name).expanduser().is_file():
        if "#" in name and not name.lstrip().startswith("{"):
            file, _, pointer = name.rpartition("#")
        elif python := _PYTHON_NAME.fullmatch(name):
            return _python_object(python["module"], python["name"])
    if file.endswith(".py"):
        raise ValueError(f"{name}: name the type too, as in {file}:Order")
    if not pointer and not is_yaml(file):
        return read_source(file)  # The engine reads JSON itself, and says more about its faults.
    values = read_values(file)
    try:
        if len(values) != 1:
            raise ValueError(f"expected one schema, but the file holds {len(values)} documents")
        text = dump_json(values[0], None)
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from None
    if not pointer:
        return text
    uri = quote(Path(file).name)
    documents[uri] = text
    return json.dumps({"$ref": f"{uri}#/{pointer.removeprefix('/')}"})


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
