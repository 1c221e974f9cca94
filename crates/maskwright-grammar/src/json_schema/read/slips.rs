//! Malformed keywords that have one plain meaning. Each is read as meant, with a warning.

use super::keywords::numeral;
use crate::WarningCode;
use crate::json_schema::keyword::Keyword;
use crate::json_schema::notes::Notes;
use crate::json_schema::value::{Map, Value};
use crate::json_value::Decimal;

static TRUE: Value = Value::Bool(true);
static FALSE: Value = Value::Bool(false);
static EMPTY_LIST: Value = Value::Array(&[]);
static EMPTY_MAP: Value = Value::Object(&Map::of(&[]));

/// What the author meant by giving `keyword` this `value`, or `None` if that is to leave it out.
pub(super) fn as_meant<'a>(
    keyword: Keyword,
    value: &'a Value<'a>,
    is_root: bool,
    notes: &mut Notes<'a>,
) -> Option<&'a Value<'a>> {
    use Keyword::*;
    let (meant, warning) = match (keyword, value) {
        (Const, _) => return Some(value),
        // Go and Python clients write a field that is not set as null.
        (_, Value::Null) => (None, "null is read as leaving the keyword out".into()),
        (Type, Value::String("")) => (None, "\"\" is read as leaving the keyword out".into()),
        // PHP and Lua have one type for lists and maps, and so confuse the empty ones.
        (Properties | PatternProperties | Dependencies, Value::Array([])) => {
            (Some(&EMPTY_MAP), "[] is read as {}".into())
        }
        (Required, Value::Object(map)) if map.is_empty() => {
            (Some(&EMPTY_LIST), "{} is read as []".into())
        }
        (Required, Value::Bool(false)) if is_root => {
            (None, "false is read as leaving the keyword out".into())
        }
        // The object around the property looks for this: see `is_marked_required`.
        (Required, _) if !is_root && truth(value).is_some() => {
            let meaning = "whether the object around this property must have it";
            (None, format!("{} is read as {meaning}", value.excerpt()))
        }
        (
            Nullable
            | ExclusiveMinimum
            | ExclusiveMaximum
            | UniqueItems
            | AdditionalItems
            | AdditionalProperties
            | UnevaluatedItems
            | UnevaluatedProperties,
            Value::String(_),
        ) if truth(value).is_some() => {
            let meant = if truth(value) == Some(true) { &TRUE } else { &FALSE };
            (Some(meant), format!("{} is read as {meant}", value.excerpt()))
        }
        (
            Minimum | Maximum | ExclusiveMinimum | ExclusiveMaximum | MultipleOf | MinLength
            | MaxLength | MinItems | MaxItems | MinContains | MaxContains | MinProperties
            | MaxProperties,
            Value::String(_),
        ) if numeral(value).is_some_and(|text| Decimal::parse(text).is_ok()) => {
            (Some(value), format!("{} is read as a number", value.excerpt()))
        }
        _ => return Some(value),
    };
    notes.warn(WarningCode::Mended, value, warning);
    meant
}

/// Whether a property's `schema` says `"required": true`, as draft 3 and many tools write it.
pub(super) fn is_marked_required(schema: &Value) -> bool {
    schema.get("required").and_then(truth) == Some(true)
}

/// Whether a branch of a union is `null`, or `type: null` without quotes, as YAML has it.
pub(super) fn is_null_branch(schema: &Value) -> bool {
    schema.is_null()
        || schema
            .as_object()
            .is_some_and(|map| map.len() == 1 && map.get("type") == Some(&Value::Null))
}

fn truth(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| value.as_str()?.to_ascii_lowercase().parse().ok())
}
