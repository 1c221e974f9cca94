//! Warns of unknown keys and names, where the author plainly expected them to constrain.

use crate::GrammarError;
use crate::WarningCode;
use crate::json_schema::keyword::{ASSERTING, asserts};
use crate::json_schema::notes::Notes;
use crate::json_schema::sets::{Property, Rank};
use crate::json_schema::types::names_object;
use crate::json_schema::value::Value;
use crate::json_value;

/// Shorter names are one letter away from too many ordinary words, as `not` is from `note`.
const SHORTEST_MISSPELLED: usize = 4;
/// A name of this length is still recognized with two letters wrong.
const LONG_NAME: usize = 10;
/// Each required name that is not declared is compared with every property, up to this many.
const MOST_COMPARED_PROPERTIES: usize = 64;

const BARE_MAP: &str = "this is a bare map of properties, which constrains nothing; \
                        put it under \"properties\", beside \"type\": \"object\"";

/// Whether JSON Schema or OpenAPI has this key, or reserves it for extensions. An underscore in
/// front is how authors switch a keyword off.
pub(super) fn is_annotation(name: &str) -> bool {
    name.starts_with("x-")
        || name.starts_with('_')
        || matches!(
            name,
            "description"
                | "title"
                | "default"
                | "examples"
                | "example"
                | "id"
                | "deprecated"
                | "readOnly"
                | "writeOnly"
                | "definitions"
                | "discriminator"
                | "externalDocs"
                | "xml"
                | "contentEncoding"
                | "contentMediaType"
                | "contentSchema"
                | "$schema"
                | "$id"
                | "$defs"
                | "$comment"
                | "$anchor"
                | "$dynamicAnchor"
                | "$recursiveAnchor"
                | "$vocabulary"
        )
}

/// Warns if the unknown key `name` of `schema` is nearly a keyword.
pub(super) fn check_key<'a>(
    schema: &Value,
    name: &str,
    value: &'a Value<'a>,
    notes: &mut Notes<'a>,
) {
    if let Some(keyword) = near_miss(name).filter(|&keyword| schema.get(keyword).is_none()) {
        let name = GrammarError::excerpt(name);
        notes.warn(
            WarningCode::Ignored,
            value,
            format!("\"{name}\" is no keyword and is ignored; did you mean \"{keyword}\"?"),
        );
    }
}

fn near_miss(name: &str) -> Option<&'static str> {
    let letters = name.chars().filter(|c| !matches!(c, '_' | '-' | ' ' | '$' | ':')).take(32);
    let plain: String = letters.map(|c| c.to_ascii_lowercase()).collect();
    let tolerance = match plain.as_str() {
        "min" | "ge" | "minvalue" => return Some("minimum"),
        "max" | "le" | "maxvalue" => return Some("maximum"),
        "gt" => return Some("exclusiveMinimum"),
        "lt" => return Some("exclusiveMaximum"),
        "minlen" => return Some("minLength"),
        "maxlen" => return Some("maxLength"),
        "choices" | "allowedvalues" => return Some("enum"),
        "regex" => return Some("pattern"),
        "property" => return Some("properties"),
        _ if plain.len() < SHORTEST_MISSPELLED => 0,
        _ => 1 + usize::from(plain.len() >= LONG_NAME),
    };
    let distance = |keyword: &str| {
        let keyword = keyword.trim_start_matches('$');
        let tolerance = if keyword.len() < SHORTEST_MISSPELLED { 0 } else { tolerance };
        // Every unknown key of every schema comes here, so most keywords are ruled out cheaply.
        let is_candidate = keyword.len().abs_diff(plain.len()) <= tolerance
            && keyword.as_bytes().first() == plain.as_bytes().first();
        let distance =
            is_candidate.then(|| strsim::osa_distance(&keyword.to_ascii_lowercase(), &plain));
        distance.filter(|&distance| distance <= tolerance)
    };
    let near = ASSERTING.iter().filter_map(|&keyword| Some((distance(keyword)?, keyword)));
    near.min().map(|(_, keyword)| keyword)
}

/// Warns if the unknown format `name` is another spelling of a known one.
pub(super) fn check_format<'a>(name: &'a Value<'a>, notes: &mut Notes<'a>) {
    let plain = name.as_str().unwrap_or_default().to_ascii_lowercase().replace(['_', ' '], "-");
    let meant = match plain.as_str() {
        "datetime" => "date-time",
        "url" => "uri",
        "guid" => "uuid",
        "e-mail" => "email",
        "host-name" => "hostname",
        other => other,
    };
    if json_value::format(meant).is_some() {
        let name_text = name.excerpt();
        notes.warn(
            WarningCode::Ignored,
            name,
            format!("{name_text} is no format and is ignored; did you mean \"{meant}\"?"),
        );
    }
}

/// Warns of a name among the required `keys` that is not declared, and is nearly an optional one.
pub(super) fn check_required<'a>(keys: &'a Value<'a>, all: &[Property<'a>], notes: &mut Notes<'a>) {
    let optional = all.iter().filter(|it| it.rank == Rank::Declared && !it.required);
    let undeclared = all.iter().filter(|it| it.rank == Rank::Listed);
    for key in undeclared.map(|it| &it.key).filter(|_| all.len() <= MOST_COMPARED_PROPERTIES) {
        let is_near = |other: &&Property| {
            let is_word = |text: &str| (SHORTEST_MISSPELLED..=64).contains(&text.len());
            key.eq_ignore_ascii_case(&other.key)
                || (is_word(key)
                    && is_word(&other.key)
                    && strsim::osa_distance(key, &other.key) == 1)
        };
        if let Some(meant) = optional.clone().find(is_near) {
            let [key, meant] = [key, &meant.key].map(|it| GrammarError::excerpt(it));
            notes.warn(
                WarningCode::Ignored,
                keys,
                format!("\"{key}\" is not among the properties; did you mean \"{meant}\"?"),
            );
        }
    }
}

/// Warns if a subschema with an unknown key is a map of properties that lacks its `properties`.
pub(super) fn check_subschema<'a>(schema: &'a Value<'a>, notes: &mut Notes<'a>) {
    let keys = schema.as_object().into_iter().flat_map(|map| map.keys());
    if keys.filter(|key| asserts(key)).all(|key| key == "type" || key == "required")
        && is_bare_map(schema)
    {
        notes.warn(WarningCode::Ignored, schema, BARE_MAP);
    }
}

fn is_bare_map(schema: &Value) -> bool {
    let is_schema =
        |value: &Value| value.as_object().is_some_and(|inner| inner.keys().any(asserts));
    // A misspelled keyword has a warning of its own.
    let is_property = |name: &str| {
        matches!(name, "title" | "description" | "id")
            || !(asserts(name) || is_annotation(name) || near_miss(name).is_some())
    };
    let mut members = schema.as_object().into_iter().flatten();
    members.any(|(name, value)| is_schema(value) && is_property(name))
        && schema["type"].as_str().is_none_or(names_object)
        && schema.get("additionalProperties").or(schema.get("patternProperties")).is_none()
}

/// Warns if the document `root` is something other than a schema, and so constrains nothing.
pub(in crate::json_schema) fn check_document<'a>(root: &'a Value<'a>, notes: &mut Notes<'a>) {
    let Some(map) = root.as_object() else { return };
    if ["properties", "$ref", "allOf", "anyOf", "oneOf"].iter().any(|&key| map.contains_key(key)) {
        return;
    }
    // An instance may well have keys called "id" and "format".
    let is_stray = |(name, value): (&str, &Value)| match name {
        "id" => value.as_number().is_some(),
        _ => !asserts(name) && !is_annotation(name) && near_miss(name).is_none(),
    };
    let has_keyword = map.iter().any(|(name, value)| {
        asserts(name) && (name != "format" || value.as_str().and_then(json_value::format).is_some())
    });
    let warning = if map.contains_key("openapi") || map.contains_key("swagger") {
        "this is a whole OpenAPI document, which constrains nothing; \
         pass one of its schemas, such as one under #/components/schemas"
    } else if is_bare_map(root) {
        BARE_MAP
    } else if has_keyword {
        return;
    } else if map.contains_key("$defs") || map.contains_key("definitions") {
        "this document has only definitions, which constrain nothing; add a \"$ref\" to one of them"
    } else if map.iter().any(is_stray) {
        "this document has no keyword, so it constrains nothing; \
         if it is an instance, pass a schema for it instead"
    } else {
        return;
    };
    notes.warn(WarningCode::Ignored, root, warning);
}
