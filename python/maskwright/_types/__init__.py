"""JSON Schemas for Python types. Importing this package imports Pydantic.

Pydantic's own JSON Schema says less than its validator does: a `Decimal` is any string there. So the
grammar is made from the validator's core schema, as a subset of what the type accepts. What cannot
be said in a schema becomes an `x-warning`.
"""

from pydantic.json_schema import GenerateJsonSchema

from .generator import Plain, Sound
from .parsing import parse

__all__ = ["GenerateJsonSchema", "Plain", "Sound", "parse"]
