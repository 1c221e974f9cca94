"""The digests by which a stored row says what it answers. Output files hold them, so they must not change."""

from __future__ import annotations

import hashlib
import itertools
import json
import posixpath
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote

from maskwright._native import dump_json
from maskwright._schema import is_type
from maskwright.generation._options import Options
from maskwright.tools._adapters import Description

from ._constraint import Constraint

_canonical = json.JSONEncoder(sort_keys=True, default=str).encode
# What a Pydantic type checks, and the masks enforce, although its JSON Schema does not say so.
_SETTINGS = (
    *("gt", "ge", "lt", "le", "now_op", "tz_constraint", "max_digits", "decimal_places", "allowed_schemes"),
    *("strip_whitespace", "str_strip_whitespace", "str_min_length", "str_max_length", "strict"),
)
# The members of a file that release 0.1 kept beside a pointer into it.
_CONTAINERS = {"$defs", "definitions", "components", "paths", "webhooks", "channels", "schemas", "responses"}


def digest(value: Any) -> str:
    """The same for every spelling of a JSON value."""
    return hashlib.sha256(_canonical(value).encode()).hexdigest()[:16]


def task_digest(constraint: Constraint, model: str, options: Options, columns: Sequence[str]) -> str:
    """Of all that decides the grammar or says what to do, as the user gave it."""
    given: dict[str, Any] = constraint.options | {"all_fields": options.all_fields is not False}
    given["documents"] = {uri: _schema(it) for uri, it in given.get("documents", {}).items()}
    source = _schema(constraint.source) if constraint.kind == "schema" else _ordered(constraint.source)
    model = posixpath.normpath(model)
    return digest(
        [constraint.kind, source, _ordered(given), model, options.instruction, options.examples, columns]
    )


def _schema(source: Any) -> Any:
    if isinstance(source, str):
        return _ordered(json.loads(source))
    if is_type(source):
        from pydantic import TypeAdapter
        from pydantic.json_schema import GenerateJsonSchema

        class WithSettings(GenerateJsonSchema):
            def generate_inner(self, schema: Any) -> Any:
                found = {**schema.get("config", {}), **schema}
                settings = {f"x-{name}": str(found[name]) for name in _SETTINGS if found.get(name)}
                return super().generate_inner(schema) | settings

        adapter = source if isinstance(source, TypeAdapter) else TypeAdapter(source)
        source = adapter.json_schema(schema_generator=WithSettings)
    return _ordered(json.loads(dump_json(source, None)), is_computed=True)


def _ordered(value: Any, is_computed: bool = False) -> Any:
    """`value` with each `properties` as a list, since their order is part of the grammar.

    What Python computes may differ from run to run, as `datetime.now()` and the order of a set do. So there
    the values of defaults and examples are left out, and lists whose order means nothing are sorted.
    """
    if isinstance(value, list):
        return [_ordered(item, is_computed) for item in value]
    if not isinstance(value, dict):
        return value
    members = {}
    for key, member in value.items():
        if key == "properties" and isinstance(member, dict):
            members[key] = [[name, _ordered(it, is_computed)] for name, it in member.items()]
        elif is_computed and key in ("enum", "required") and isinstance(member, list):
            members[key] = sorted(member, key=_canonical)
        elif key == "const" or not is_computed or key not in ("default", "examples", "example"):
            members[key] = _ordered(member, is_computed and key != "const")
    return members


def first_task_digests(
    constraint: Constraint, model: str, arguments: Namespace, instruction: str
) -> set[str]:
    """What release 0.1 may have stored for this task. It covered the top schema only, and no options."""
    rest = [posixpath.normpath(model), instruction, arguments.system]
    return {digest([source, *rest]) for source in _first_sources(constraint)}


def _first_sources(constraint: Constraint) -> Iterator[Any]:
    schema, tools = constraint.grammar._json, constraint.grammar._tools
    if schema is None:
        yield tools.chat_tools if isinstance(tools, Description) else constraint.source
    elif is_type(constraint.source):
        from pydantic import TypeAdapter

        yield (
            schema.type if isinstance(schema.type, TypeAdapter) else TypeAdapter(schema.type)
        ).json_schema()
    else:
        yield (root := json.loads(schema.text))
        uri, _, pointer = str(root.get("$ref") if isinstance(root, dict) else "").partition("#")
        if uri in schema.documents and isinstance(document := json.loads(schema.documents[uri]), dict):
            yield {"$ref": f"{unquote(uri)}#{pointer}"}
            containers = _CONTAINERS & document.keys()
            for count in range(1, len(containers) + 1):
                for kept in itertools.combinations(containers, count):
                    names = document.keys() & {*kept, "$schema", "$id"}
                    yield {"$ref": f"#{pointer}"} | {name: document[name] for name in names}
