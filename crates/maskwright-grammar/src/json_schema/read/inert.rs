//! Warns of well-formed keywords that have no effect where they stand.

use super::keywords::Keywords;
use crate::WarningCode;
use crate::json_schema::keyword::{Keyword, asserts};
use crate::json_schema::notes::Notes;
use crate::json_schema::sets::Types;
use crate::json_schema::value::Value;

/// The keywords that an author would miss, by the type that they constrain. Generators put others,
/// such as `additionalProperties` and `uniqueItems`, on everything.
const BY_TYPE: [(Types, &str, &[Keyword]); 4] = {
    use Keyword::*;
    [
        (
            Types::NUMBER,
            "numbers",
            &[Minimum, Maximum, ExclusiveMinimum, ExclusiveMaximum, MultipleOf],
        ),
        (Types::STRING, "strings", &[MinLength, MaxLength, Pattern]),
        (Types::ARRAY, "arrays", &[Items, PrefixItems, MinItems, MaxItems, Contains]),
        (Types::OBJECT, "objects", &[Properties, Required, MinProperties, MaxProperties]),
    ]
};

/// Warns of the keywords and the listed values that a subschema's own `types` rule out.
pub(super) fn check_against_types<'a>(
    keywords: &Keywords<'a>,
    types: Types,
    notes: &mut Notes<'a>,
) {
    let has_others = keywords.has_any(Keyword::Enum, Keyword::MaxProperties);
    let Some(named) = keywords.get(Keyword::Type).filter(|_| has_others) else { return };
    for (_, kind, own) in BY_TYPE.into_iter().filter(|entry| !types.has(entry.0)) {
        for value in own.iter().filter_map(|&it| keywords.get(it)).filter(|it| !is_idle(it)) {
            let named = named.excerpt();
            notes.warn(
                WarningCode::Ignored,
                value,
                format!("ignored: it constrains only {kind}, and the type is {named}"),
            );
        }
    }
    // If no value fits, the whole subschema is reported as one that can never be written.
    let listed = keywords.get(Keyword::Enum).and_then(Value::as_array).into_iter().flatten();
    let fits = |value: &Value| types.has(type_of(value));
    if let Some(stray) = listed.clone().find(|it| !fits(it)).filter(|_| listed.clone().any(fits)) {
        let (value, named) = (stray.excerpt(), named.excerpt());
        notes.warn(
            WarningCode::Unwritable,
            stray,
            format!("{value} can never be written, since the type is {named}"),
        );
    }
}

/// The keyword `name` is newer than the schema's draft.
pub(super) fn warn_of_draft<'a>(name: &str, value: &'a Value<'a>, notes: &mut Notes<'a>) {
    if name == "const" || !is_idle(value) {
        let warning = format!("ignored: the draft that \"$schema\" names has no \"{name}\"");
        notes.warn(WarningCode::Ignored, value, warning);
    }
}

/// Up to draft 7, a `$ref` hides the keywords beside it. A `type` there mostly repeats the target's.
pub(super) fn check_beside_reference<'a>(schema: &'a Value<'a>, notes: &mut Notes<'a>) {
    for (name, value) in schema.as_object().into_iter().flatten() {
        if asserts(name) && !matches!(name, "$ref" | "type" | "format") && !is_idle(value) {
            let warning = "ignored: in this draft \"$ref\" hides the keywords beside it; \
                           put the reference in an \"allOf\"";
            notes.warn(WarningCode::Ignored, value, warning);
        }
    }
}

/// Whether a keyword's value is the kind that generators write for one that is not set.
fn is_idle(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::Bool(true) => false,
        Value::Number(number) => *number == "0",
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
    }
}

fn type_of(value: &Value) -> Types {
    match value {
        Value::Null => Types::NULL,
        Value::Bool(_) => Types::BOOLEAN,
        Value::Number(_) => Types::NUMBER,
        Value::String(_) => Types::STRING,
        Value::Array(_) => Types::ARRAY,
        Value::Object(_) => Types::OBJECT,
    }
}
