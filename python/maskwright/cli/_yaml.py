"""YAML as the JSON that it stands for.

PyYAML reads YAML 1.1, in which `enum: [yes, no]` holds booleans, `2024-01-01` is a date and `1e3` is a
string. OpenAPI and JSON Schema mean YAML 1.2, so only its plain values are resolved here.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, ClassVar

import yaml

_TAG = "tag:yaml.org,2002:"
_PLAIN_VALUES = {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?[0-9]+|0x[0-9a-fA-F]+|0o[0-7]+",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?",
    "merge": "<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def integer(self, node: Any) -> int:
        return int(node.value, 0 if node.value.startswith(("0x", "0o")) else 10)

    def number(self, node: Any) -> Decimal:
        return Decimal(node.value)

    def mapping(self, node: Any) -> Iterator[dict[str, Any]]:
        """A key is its text, as the status code in `200: ...` is."""
        members: dict[str, Any] = {}
        yield members
        self.flatten_mapping(node)
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a key must be text", problem_mark=key.start_mark)
            members[key.value] = self.construct_object(value)


for _kind, _pattern in _PLAIN_VALUES.items():
    _Loader.add_implicit_resolver(_TAG + _kind, re.compile(f"(?:{_pattern})$"), None)
_Loader.add_constructor(_TAG + "int", _Loader.integer)
_Loader.add_constructor(_TAG + "float", _Loader.number)
_Loader.add_constructor(_TAG + "map", _Loader.mapping)


def yaml_values(source: str) -> list[Any]:
    """The documents of a YAML text, less the empty ones."""
    if stray := re.search(r"(?m)^ *\xa0|^[^#\n:]*:\xa0", source):
        line = source.count("\n", 0, stray.end()) + 1
        raise ValueError(f"line {line}: YAML does not take a no-break space (U+00A0) for a space")
    try:
        return [value for value in yaml.load_all(source, _Loader) if value is not None]
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        raise ValueError(f"{place}not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, ArithmeticError) as error:
        raise ValueError(f"not valid YAML: {error}") from None
    except RecursionError:
        raise ValueError("the YAML is nested too deeply") from None
