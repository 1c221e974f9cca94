//! Finds the schema inside a `response_format` or a tool definition.
//!
//! The keys of such a wrapper are unknown keywords, so read as a schema it would allow any JSON.

use super::fault::{Fault, Outcome};
use super::keyword::asserts;
use super::value::{Map, Value};
use crate::{GrammarError, Remedy};

/// The keys under which the APIs keep a further wrapper.
const WRAPPERS: [&str; 8] = [
    "response_format",
    "output_config",
    "output_format",
    "text",
    "format",
    "structured_outputs",
    "json_schema",
    "function",
];
/// The keys under which they keep the schema.
const SCHEMAS: [&str; 7] =
    ["parameters", "input_schema", "inputSchema", "schema", "outputSchema", "guided_json", "json"];

static ANY_OBJECT: Value = Value::Object(&Map::of(&[("type", Value::String("object"))]));
static NO_ARGUMENTS: Value = Value::Object(&Map::of(&[("const", Value::Object(&Map::of(&[])))]));

/// The schema in `value`, which is `value` itself unless it is a wrapper.
pub(super) fn unwrap<'a>(mut value: &'a Value<'a>) -> Outcome<'a, &'a Value<'a>> {
    let (mut wrapped, mut is_function) = (false, false);
    while let Value::Object(map) = value {
        let kind = map.get("type").and_then(Value::as_str);
        let labelled = matches!(kind, Some("json_schema" | "json_object" | "function" | "custom"));
        if kind.is_some() && !labelled {
            break;
        }
        let keyword = map.iter().find(|&(key, value)| match key {
            "type" => !labelled,
            "format" => value.as_str().is_some(),
            key => asserts(key),
        });
        let inner =
            contents(value).find(|(_, inner)| matches!(inner, Value::Object(_) | Value::Bool(_)));
        is_function |= kind == Some("function");
        let (key, inner) = match (inner, keyword) {
            (Some(inner), None) => inner,
            (Some((key, _)), Some((_, stray)))
                if labelled || wrapped || map.contains_key("name") =>
            {
                let message = format!("this keyword is on a wrapper; move it into \"{key}\"");
                return Err(Fault::invalid(stray, message));
            }
            (_, Some(_)) => break,
            _ if kind == Some("json_object") => return Ok(&ANY_OBJECT),
            _ => return without_schema(value, wrapped || labelled, is_function),
        };
        value = inner;
        if SCHEMAS.contains(&key) {
            break;
        }
        (wrapped, is_function) = (true, is_function || key == "function");
    }
    Ok(value)
}

fn contents<'a>(wrapper: &'a Value<'a>) -> impl Iterator<Item = (&'static str, &'a Value<'a>)> {
    WRAPPERS.iter().chain(&SCHEMAS).filter_map(|&key| Some((key, wrapper.get(key)?)))
}

/// `value` has no keyword that asserts anything, and no schema inside.
fn without_schema<'a>(
    value: &'a Value<'a>,
    labelled: bool,
    is_function: bool,
) -> Outcome<'a, &'a Value<'a>> {
    if let Some(tools) = ["tools", "functions"].iter().find_map(|&key| value.get(key)) {
        let error = GrammarError::invalid("this is a list of tools, not a schema; pass one tool");
        return Err(Fault { error: error.with_remedy(Remedy::Tools), at: Some(tools) });
    }
    match contents(value).find(|&(key, inner)| key != "text" && !inner.is_null()) {
        Some((_, inner)) => Err(Fault::malformed(inner, "a schema (an object or a boolean)")),
        None if is_function => Ok(&NO_ARGUMENTS),
        None if labelled && (value.get("name").is_some() || value.get("type").is_some()) => {
            Err(Fault::invalid(value, "this wrapper holds no schema; add one under \"schema\""))
        }
        None => Ok(value),
    }
}
