"""YAML 1.2, which OpenAPI and JSON Schema mean, as the JSON that it stands for."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError


class _JsonConstructor(SafeConstructor):
    def number(self, node: Any) -> Any:
        """With all of its digits. To YAML 1.2, though not to the library, `2024_01` is a string."""
        if "_" in node.value:
            return node.value
        return self.construct_yaml_int(node) if node.tag.endswith(":int") else Decimal(node.value)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        """A key is its text, as the status code in `200: ...` is."""
        for key, _ in node.value:
            if key.id == "scalar" and not key.tag.endswith(":merge"):
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


for _kind in ("int", "float"):
    _JsonConstructor.add_constructor(f"tag:yaml.org,2002:{_kind}", _JsonConstructor.number)
for _kind in ("timestamp", "value"):  # `2024-01-01` and `=`
    _JsonConstructor.add_constructor(f"tag:yaml.org,2002:{_kind}", SafeConstructor.construct_yaml_str)


def yaml_values(source: str) -> list[Any]:
    """The documents of a YAML text, less the empty ones."""
    if stray := re.search(r"(?m)^ *\xa0|^[^#\n:]*:\xa0", source):
        line = source.count("\n", 0, stray.end()) + 1
        raise ValueError(f"line {line}: YAML does not take a no-break space (U+00A0) for a space")
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _JsonConstructor
    try:
        return [value for value in yaml.load_all(source) if value is not None]
    except MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        raise ValueError(f"{place}not valid YAML: {error.problem}") from None
    except (YAMLError, ArithmeticError, TypeError) as error:
        raise ValueError(f"not valid YAML: {error}") from None
