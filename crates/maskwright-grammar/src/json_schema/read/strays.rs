//! Warns of keys that are no keywords, where the author plainly expected them to constrain.

use serde_json::Value;

use super::keywords::{ASSERTING, asserts};
use super::type_names::names_object;
use crate::GrammarError;
use crate::json_schema::notes::Notes;

/// Shorter names are one letter away from too many ordinary words, as `not` is from `note`.
const SHORTEST_MISSPELLED: usize = 4;
/// A name of this length is still recognized with two letters wrong.
const LONG_NAME: usize = 10;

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
pub(super) fn check_key<'a>(schema: &Value, name: &str, value: &'a Value, notes: &mut Notes<'a>) {
    if let Some(keyword) = near_miss(name).filter(|&keyword| schema.get(keyword).is_none()) {
        let name = GrammarError::excerpt(name);
        notes.warn(
            value,
            format!("\"{name}\" is no keyword and is ignored; did you mean \"{keyword}\"?"),
        );
    }
}

fn near_miss(name: &str) -> Option<&'static str> {
    let letters = name.chars().filter(|c| !matches!(c, '_' | '-' | ' ' | '$' | ':')).take(32);
    let plain: String = letters.map(|c| c.to_ascii_lowercase()).collect();
    let tolerance = match plain.as_str() {
        "min" => return Some("minimum"),
        "max" => return Some("maximum"),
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

/// Warns if the document `root` is something other than a schema, and so constrains nothing.
pub(in crate::json_schema) fn check_document<'a>(root: &'a Value, notes: &mut Notes<'a>) {
    let Some(map) = root.as_object() else { return };
    if ["properties", "$ref", "allOf", "anyOf", "oneOf"].iter().any(|&key| map.contains_key(key)) {
        return;
    }
    let strays = || map.iter().filter(|(name, _)| !asserts(name) && !is_annotation(name));
    let is_schema =
        |value: &Value| value.as_object().is_some_and(|inner| inner.keys().any(|key| asserts(key)));
    let has_keyword = map.keys().any(|name| asserts(name));
    let is_map = strays().any(|(_, value)| is_schema(value))
        || ["title", "description", "id"].iter().any(|&name| is_schema(&root[name]));
    let warning = if map.contains_key("openapi") || map.contains_key("swagger") {
        "this is a whole OpenAPI document, which constrains nothing; \
         pass one of its schemas, such as one under #/components/schemas"
    } else if is_map
        && root["type"].as_str().is_none_or(names_object)
        && !map.contains_key("additionalProperties")
        && !map.contains_key("patternProperties")
    {
        "this is a bare map of properties, which constrains nothing; \
         put it under \"properties\", beside \"type\": \"object\""
    } else if has_keyword {
        return;
    } else if map.contains_key("$defs") || map.contains_key("definitions") {
        "this document has only definitions, which constrain nothing; add a \"$ref\" to one of them"
    } else if strays().any(|(name, _)| near_miss(name).is_none()) {
        "this document has no keyword, so it constrains nothing; \
         if it is an instance, pass a schema for it instead"
    } else {
        return;
    };
    notes.warn(root, warning);
}
