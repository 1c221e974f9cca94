"""The two ways to write a core schema as a JSON Schema: for a model to read, and for the masks."""

from __future__ import annotations

import json
import math
import re
from typing import Any

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaError, SchemaValidator, core_schema, to_jsonable_python

from . import formats, members, numbers, patterns, tags, times
from .wrapped import Core, function_of, is_pydantics, name_of, unwrapped

Json = dict[str, Any]

# Pydantic's own functions that take every value of the schema which is written for them.
_COVERED = re.compile(
    r"path_validator|Secret|wrap_val|(defaultdict|deque|sequence|mapping|fraction)_validator|ip_v[46]_|IPvAny"
    r"|pattern_(str|either)_validator|iana_tz|ByteSize|Encoded(Bytes|Str)|EmailStr|NameEmail|forbid_inf_nan|to_enum"
)
_SCALAR = {"type": ["string", "number", "boolean", "null"]}
# Holds the values of an enum or a literal that Pydantic reads as a dict's keys, until the schema is done.
_AS_KEYS = "x-as-keys"


class Plain(GenerateJsonSchema):
    """Nearly Pydantic's own schema. A subclass with `all_fields` requires the fields that have a default."""

    all_fields = False

    def generate(self, schema: Any, mode: Any = "validation") -> Json:
        self._named: dict[str, Core] = {it["ref"]: it for it in schema.get("definitions", ())}
        return super().generate(schema, mode)

    def field_is_required(self, field: Any, total: bool) -> bool:
        if (schema := field["schema"])["type"] == "default":
            is_checked = schema.get("validate_default", self._config.validate_default)
            # A field that is left out fails if its default does. But if `x: str = None` had to be
            # written, the model could not say that it has no value.
            if is_checked and not self._takes_default(schema, as_json=False):
                return True
            if self.all_fields and self._takes_default(schema, as_json=True):
                return True
        return super().field_is_required(field, total)

    def _takes_default(self, schema: Any, *, as_json: bool) -> bool:
        inner, factory = schema["schema"], schema.get("default_factory")
        if factory and factory not in (list, dict, set, frozenset, tuple, str):
            return True  # It may do anything, so it is not called.
        default = factory() if factory else schema.get("default")
        while as_json and "schema" in inner and (own := function_of(inner)) and not is_pydantics(own):
            inner = inner["schema"]
        if default is None and inner["type"] == "nullable":
            return True
        try:
            if as_json:
                text = json.dumps(to_jsonable_python(default), allow_nan=False)
                self._validator(inner).validate_json(text)
            else:
                self._validator(inner).validate_python(default)
        except Exception:  # A user's validator may raise anything.
            return False
        return True

    def _validator(self, schema: Any) -> SchemaValidator:
        config = self._config.core_config(None)
        try:
            return SchemaValidator(schema, config)
        except SchemaError:  # Building all definitions for each field would be quadratic.
            return SchemaValidator(core_schema.definitions_schema(schema, [*self._named.values()]), config)

    def decimal_schema(self, schema: Any) -> Json:
        # Told that it may write a string, a model starts on `"$12.50"`, and the masks mangle that.
        written = super().decimal_schema(schema)
        number = next((it for it in written.get("anyOf", ()) if it.get("type") == "number"), written)
        step = {"multipleOf": 10**-places} if (places := schema.get("decimal_places")) else {}
        return {**step, **number, "format": "decimal"}

    def default_schema(self, schema: Any) -> Json:
        written = super().default_schema(schema)
        # `limit: float = inf` is a fine field, but its default, a mere annotation, is not JSON.
        if isinstance(default := written.get("default"), float) and not math.isfinite(default):
            del written["default"]
        return written


class Sound(Plain):
    """A schema whose every value the type accepts."""

    def generate(self, schema: Any, mode: Any = "validation") -> Json:
        written = super().generate(schema, mode)
        _finish(written)
        return written

    def generate_inner(self, schema: Any) -> Json:
        schema = unwrapped(schema) or schema
        written, function = super().generate_inner(schema), function_of(schema)
        if is_pydantics(function) and not _COVERED.search(name := name_of(function)):
            return _warned(written, f"Pydantic's check {name}")
        alias = schema.get("validation_alias")
        if isinstance(alias, list) and not any(isinstance(path, list) and len(path) == 1 for path in alias):
            return _warned(written, "an AliasPath")
        return written

    def default_schema(self, schema: Any) -> Json:
        return self.generate_inner(schema["schema"])

    def field_is_present(self, field: Any) -> bool:
        return field.get("init") is not False and super().field_is_present(field)

    def enum_schema(self, schema: Any) -> Json:
        return self._readable(super().enum_schema(schema), schema)

    def literal_schema(self, schema: Any) -> Json:
        return self._readable(super().literal_schema(schema), schema)

    def _readable(self, written: Json, schema: Any) -> Json:
        """Drops the values that are not read back from their JSON, as tuples and bytes are not."""
        values = written["enum"] if "enum" in written else [written["const"]]
        as_value, as_key = map(self._validator, (schema, core_schema.dict_schema(schema)))
        if not (kept := [value for value in values if _reads(as_value, value)]):
            return _warned(written, f"values that are not read back from JSON ({values[0]!r})")
        texts = (it if isinstance(it, str) else json.dumps(it) for it in kept)
        written = {**written, _AS_KEYS: [text for text in texts if _reads(as_key, {text: None})]}
        return written if len(kept) == len(values) else {**written, "enum": kept}

    def is_subclass_schema(self, schema: Any) -> Json:
        return _warned({}, "type[...]")

    def float_schema(self, schema: Any) -> Json:
        written, step = super().float_schema(schema), schema.get("multiple_of")
        return written if step is None else {**written, "allOf": [numbers.exact_multiples(step)]}

    def decimal_schema(self, schema: Any) -> Json:
        return numbers.decimal(schema)

    def fraction_schema(self, schema: Any) -> Json:
        bounds = {name: float(schema[name]) for name in numbers.KEYWORDS if schema.get(name) is not None}
        number = self.float_schema({"type": "float", **bounds})
        ratio = {"type": "string", "pattern": r"^-?\d{1,18}(?:/[1-9]\d{0,17}|\.\d{1,18})?$"}
        return {"anyOf": [number, numbers.numeral(bounds, [(9, 6)]) if bounds else ratio]}

    def complex_schema(self, schema: Any) -> Json:
        return {"type": "string", "pattern": formats.COMPLEX}

    def str_schema(self, schema: Any) -> Json:
        written, required = super().str_schema(schema), []
        if written.pop("pattern", None) is not None:
            is_python = schema.get("regex_engine", self._config.regex_engine) == "python-re"
            required.append(patterns.translate(schema["pattern"], is_python))
        # Length and pattern are checked on what is left after stripping.
        if schema.get("strip_whitespace", self._config.str_strip_whitespace) and (
            required or "minLength" in written
        ):
            required.append(members.TRIMMED)
        if schema.get("ascii_only"):
            required.append(r"^[\x00-\x7f]*$")
        return _matching(written, *required)

    def bytes_schema(self, schema: Any) -> Json:
        encoding = self._config.config_dict.get("val_json_bytes", "utf8")
        lengths = {
            key: schema[f"{key[:3]}_length"]
            for key in ("minLength", "maxLength")
            if f"{key[:3]}_length" in schema
        }
        if encoding == "utf8":  # The length is in bytes.
            return _matching({"type": "string", **lengths}, *[r"^[\x00-\x7f]*$"] * ("maxLength" in lengths))
        if encoding == "hex":
            return {"type": "string", "pattern": formats.HEX_BYTES} | {k: 2 * v for k, v in lengths.items()}
        written = {"type": "string", "pattern": formats.base64("-_", of_ascii=False)}
        return _warned(written, "the length of base64 bytes") if lengths else written

    def function_after_schema(self, schema: Any) -> Json:
        owner = getattr(function_of(schema), "__self__", None)
        kind = type(owner).__name__ if is_pydantics(type(owner)) else ""
        if kind in ("EncodedBytes", "EncodedStr"):
            letters = {"base64": "+/", "base64url": "-_"}.get(owner.encoder.get_json_format())  # type: ignore[union-attr]
            settings = self._config.config_dict
            if (
                settings.get("str_to_lower")
                or settings.get("str_to_upper")
                or (kind == "EncodedBytes" and settings.get("val_json_bytes", "utf8") != "utf8")
            ):
                return _warned(super().function_after_schema(schema), "base64 that the model's config alters")
            if letters:
                return _matching(
                    super().function_after_schema(schema),
                    formats.base64(letters, of_ascii=kind == "EncodedStr"),
                )
        if schema["schema"].get("custom_error_type") == "byte_size":
            text = _matching(self.str_schema({"type": "str"}), formats.BYTE_SIZE)
            return {"anyOf": [{"type": "integer", "minimum": 0}, text]}
        return super().function_after_schema(schema)

    def date_schema(self, schema: Any) -> Json:
        return times.calendar_date(schema)

    def time_schema(self, schema: Any) -> Json:
        return times.moment(schema)

    def datetime_schema(self, schema: Any) -> Json:
        return times.moment(schema)

    def timedelta_schema(self, schema: Any) -> Json:
        return times.duration(schema)

    def url_schema(self, schema: Any) -> Json:
        return formats.url(schema)

    def multi_host_url_schema(self, schema: Any) -> Json:
        return formats.url(schema)

    def uuid_schema(self, schema: Any) -> Json:
        version = schema.get("version")
        return {"type": "string", **({"pattern": formats.uuid(version)} if version else {"format": "uuid"})}

    def json_schema(self, schema: Any) -> Json:
        content = self.generate_inner(schema.get("schema") or {"type": "any"})
        if content.get("type") in ("integer", "number") and (text := numbers.as_numeral(content)):
            return text
        return _warned({"type": "string"}, "the JSON inside a Json[...] string")

    def custom_error_schema(self, schema: Any) -> Json:
        if schema.get("custom_error_type") == "is_hashable":
            return dict(_SCALAR)
        return {**schema.get("lengths", {}), **super().custom_error_schema(schema)}

    def set_schema(self, schema: Any) -> Json:
        written = super().set_schema(schema)
        written["items"] = written["items"] or dict(_SCALAR)
        return self._with_members(written, "items", schema, schema.get("items_schema") or {"type": "any"})

    frozenset_schema = set_schema

    def tagged_union_schema(self, schema: Any) -> Json:
        """The tag must be written, even where it has a default. It then keeps the options apart."""
        written, tag = super().tagged_union_schema(schema), schema["discriminator"]
        if callable(tag):
            return self._chosen_by(tag, schema["choices"])
        usual = tag if isinstance(tag, str) else tag[-1][0] if isinstance(tag[-1], list) else tag[0]
        name = written.get("discriminator", {}).get("propertyName", usual)
        return {
            "anyOf": [
                {**option, "required": [*option.get("required", ()), name]} for option in written["oneOf"]
            ]
        }

    def _chosen_by(self, discriminator: Any, choices: dict[Any, Any]) -> Json:
        options, is_certain = [], True
        for tag, choice in choices.items():
            option = self.generate_inner(choice)
            literals = tags.literal_fields(self._resolved(option), self._resolved)
            keys = tags.keys_read(discriminator, tag, self._resolved(option), literals)
            if keys is None:
                keys, is_certain = {name for name, values in literals.items() if len(values) == 1}, False
            options.append({**option, "required": [*option.get("required", ()), *sorted(keys)]})
        union = {"anyOf": options}
        return union if is_certain else _warned(union, "a discriminator that reads more than tags and keys")

    def _resolved(self, written: Json) -> Json:
        """The definition that `written` names. One that is still being made counts as any value."""
        return self.get_schema_from_definitions(written["$ref"]) or {} if "$ref" in written else written

    def _with_members(self, written: Json, keyword: str, collection: Any, member: Any) -> Json:
        """Python hashes a set's items and a dict's keys, and counts equal ones once."""
        parts = list(members.parts_of(member, self._named))
        if not members.are_hashable(parts):
            return _warned(written, "that the members are hashable (a model must be frozen)")
        if (collection.get("min_length") or 0) < 2:
            return written
        rules = members.one_spelling(parts, self._config.config_dict)
        # A key is a string, and `1.5` has many spellings in one.
        if rules is None or (keyword != "items" and any(it["type"] in ("float", "decimal") for it in parts)):
            return _warned(written, "the count of distinct values, where two spellings may be one value,")
        return {**written, keyword: {"allOf": [written.get(keyword, {}), rules]}} if rules else written

    def dict_schema(self, schema: Any) -> Json:
        with_any_keys: Any = {key: value for key, value in schema.items() if key != "keys_schema"}
        written = super().dict_schema(with_any_keys)
        member = schema.get("keys_schema") or {"type": "str"}
        if (keys := self.generate_inner(member)) in ({}, {"type": "string"}):
            member = member if keys else {"type": "str"}
        elif options := self._key_options(keys):
            written = {**written, "propertyNames": {"anyOf": options}}
        else:
            warning = "Pydantic reads none of this dict's keys from JSON, so it stays empty; "
            return {
                **written,
                "maxProperties": 0,
                "x-warning": warning + "use strings, numbers or an IntEnum",
            }
        return self._with_members(written, "propertyNames", schema, member)

    frozendict_schema = ordered_dict_schema = counter_schema = dict_schema

    def _key_options(self, keys: Json) -> list[Json]:
        """The strings that Pydantic reads as the values of `keys`."""
        keys = self._resolved(keys) or {"type": "null"} if "$ref" in keys else keys
        kind = keys.get("type")
        if "enum" in keys or "const" in keys:
            texts = keys.get(_AS_KEYS, [it for it in keys.get("enum", ()) if isinstance(it, str)])
            return [{"enum": texts}] if texts else []
        if kind in ("integer", "number"):
            return [text] if (text := numbers.as_numeral(keys)) and "anyOf" not in keys else []
        if kind == "boolean":
            return [{"enum": ["true", "false"]}]
        if kind is None and "anyOf" in keys:
            return [option for part in keys["anyOf"] for option in self._key_options(part)]
        return [keys] if kind in ("string", None) or isinstance(kind, list) else []


def _reads(validator: SchemaValidator, value: Any) -> bool:
    try:
        validator.validate_json(json.dumps(value))
    except ValueError:
        return False
    return True


def _matching(schema: Json, *required: str) -> Json:
    """`schema` for the strings that also match each pattern."""
    if len(required) == 1 and "pattern" not in schema:
        return {**schema, "pattern": required[0]}
    return (
        {**schema, "allOf": [*schema.get("allOf", ()), *({"pattern": it} for it in required)]}
        if required
        else schema
    )


def _warned(schema: Json, what: str) -> Json:
    return {**schema, "x-warning": f"{what} cannot be enforced, so the type may reject the output"}


def _finish(schema: Any) -> None:
    """Pydantic adds its formats after a schema is made, so they are replaced at the end."""
    if isinstance(schema, dict):
        schema.pop(_AS_KEYS, None)
    for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        _finish(part)
    name = schema.get("format") if isinstance(schema, dict) and schema.get("type") == "string" else None
    if isinstance(name, str) and (keywords := formats.named(name)):
        del schema["format"]
        schema["allOf"] = [*schema.get("allOf", ()), keywords]
