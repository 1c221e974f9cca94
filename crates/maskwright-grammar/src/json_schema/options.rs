//! What a caller may choose about the JSON that a schema generates.

use super::source::with_json;
use super::value::Value;
use crate::{GrammarError, Limits, Result};

/// The whitespace between the parts of a JSON value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Whitespace {
    /// The layouts that people's JSON has: compact, spaced, or indented no further than its depth
    /// explains. That leaves a model no room to stall in.
    #[default]
    Natural,
    /// A bounded run in every gap and before the value, and none after it.
    Flexible,
    /// One space after each comma and colon, as Python's `json.dumps` writes.
    Standard,
    /// None.
    Compact,
}

impl Whitespace {
    /// Each style with its name in options.
    pub const NAMES: [(&str, Self); 4] = [
        ("natural", Self::Natural),
        ("flexible", Self::Flexible),
        ("standard", Self::Standard),
        ("compact", Self::Compact),
    ];
}

/// The order of an object's keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KeyOrder {
    /// As the schema declares them, but an optional key that was skipped may come at any later place.
    #[default]
    Schema,
    /// Any order. Required keys must still appear.
    Any,
}

impl KeyOrder {
    /// Each order with its name in options.
    pub const NAMES: [(&str, Self); 2] = [("schema", Self::Schema), ("any", Self::Any)];
}

/// Settings for [`Grammar::json_schema`](crate::Grammar::json_schema). The default keeps the
/// specification's meaning.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The whitespace between the parts of a value.
    pub whitespace: Whitespace,
    /// The order of an object's keys.
    pub key_order: KeyOrder,
    /// Forbids undeclared keys in objects that declare properties and are silent on others.
    pub closed_objects: bool,
    /// Whether known formats are enforced. On by default.
    pub assert_formats: bool,
    /// The schemas that `$ref` may name: each a URI and its JSON text.
    pub documents: Vec<(String, String)>,
    /// Drops what cannot be enforced, and lists it in the grammar's warnings.
    pub lenient: bool,
    /// Bounds on the cost of reading the schema.
    pub limits: Limits,
    /// Requires every property that has a `default` which its own schema allows.
    pub all_fields: bool,
    /// The texts that `"x-quote": true` quotes from. Without them such a grammar does not compile.
    pub quote_sources: Option<Vec<String>>,
    /// Whether a quote from a text that the schema gives starts and ends at word boundaries. One
    /// from `quote_sources` always does.
    pub whole_words: bool,
    /// Reads a schema as people write one for a model: where there is no `type`, `properties` means
    /// an object and `items` an array, and a nested object with empty `properties` is a free-form
    /// map, which `closed_objects` spares.
    pub(crate) nested_maps: bool,
    /// The longest run of flexible whitespace, if not the default.
    pub(crate) max_whitespace: Option<u32>,
    /// Texts that no string or key may contain.
    pub(crate) excludes: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            whitespace: Whitespace::default(),
            key_order: KeyOrder::default(),
            closed_objects: false,
            assert_formats: true,
            documents: Vec::new(),
            lenient: false,
            limits: Limits::default(),
            all_fields: false,
            quote_sources: None,
            whole_words: false,
            nested_maps: false,
            max_whitespace: None,
            excludes: Vec::new(),
        }
    }
}

impl Options {
    /// For a bare schema, such as a request's response format: objects are closed, quotes are whole
    /// words, and where there is no `type`, `properties` means an object and `items` an array.
    pub fn bare() -> Self {
        Self { closed_objects: true, nested_maps: true, whole_words: true, ..Self::default() }
    }

    /// Reads a JSON object whose keys are the fields' names. `documents` maps URIs to schemas, and
    /// `"bare": true` starts from [`Options::bare`]. A key that is absent or null keeps its default.
    pub fn from_json(text: &str) -> Result<Self> {
        with_json(text, &Limits::default(), Self::from_value)
    }

    fn from_value(json: &Value) -> Result<Self> {
        let is_bare = !json["bare"].is_null() && flag("bare", &json["bare"])?;
        let mut options = if is_bare { Self::bare() } else { Self::default() };
        for (name, value) in settings("the options", json)? {
            match name {
                "bare" => {}
                "whitespace" => options.whitespace = one_of(name, value, &Whitespace::NAMES)?,
                "key_order" => options.key_order = one_of(name, value, &KeyOrder::NAMES)?,
                "closed_objects" => options.closed_objects = flag(name, value)?,
                "assert_formats" => options.assert_formats = flag(name, value)?,
                "lenient" => options.lenient = flag(name, value)?,
                "all_fields" => options.all_fields = flag(name, value)?,
                "limits" => options.limits = limits(value)?,
                "documents" => {
                    let named = settings(name, value)?;
                    options.documents = named.map(|it| (it.0.into(), it.1.to_string())).collect();
                }
                "quote_sources" => {
                    let texts = value.as_array().and_then(|items| {
                        items.iter().map(|item| item.as_str().map(String::from)).collect()
                    });
                    let texts = texts.ok_or_else(|| malformed(name, "an array of strings", value));
                    options.quote_sources = Some(texts?);
                }
                _ => {
                    return Err(GrammarError::invalid(format!(
                        "there is no option \"{}\"; the options are bare, whitespace, key_order, \
                         closed_objects, assert_formats, documents, lenient, limits, all_fields \
                         and quote_sources",
                        GrammarError::excerpt(name)
                    )));
                }
            }
        }
        Ok(options)
    }
}

impl Limits {
    /// Reads a JSON object whose keys are the fields' names. An absent key keeps its default.
    pub fn from_json(text: &str) -> Result<Self> {
        with_json(text, &Self::default(), limits)
    }
}

fn limits(object: &Value) -> Result<Limits> {
    let mut limits = Limits::default();
    for (name, value) in settings("limits", object)? {
        let count = value.as_u64().and_then(|count| count.try_into().ok());
        *limits.field(name)? =
            count.ok_or_else(|| malformed(name, "a non-negative integer", value))?;
    }
    Ok(limits)
}

/// The members of `object` that are not null.
fn settings<'v>(
    name: &str,
    object: &'v Value<'v>,
) -> Result<impl Iterator<Item = (&'v str, &'v Value<'v>)> + use<'v>> {
    let members = object.as_object().ok_or_else(|| malformed(name, "an object", object))?;
    Ok(members.iter().filter(|it| !it.1.is_null()))
}

fn flag(name: &str, value: &Value) -> Result<bool> {
    value.as_bool().ok_or_else(|| malformed(name, "true or false", value))
}

fn one_of<T: Copy>(name: &str, value: &Value, known: &[(&str, T)]) -> Result<T> {
    known.iter().find(|it| value.as_str() == Some(it.0)).map(|it| it.1).ok_or_else(|| {
        let names: Vec<_> = known.iter().map(|it| format!("\"{}\"", it.0)).collect();
        malformed(name, &format!("one of {}", names.join(", ")), value)
    })
}

fn malformed(name: &str, must: &str, value: &Value) -> GrammarError {
    GrammarError::invalid(format!("{name} must be {must}, not {}", value.excerpt()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_read_from_json() {
        let text = r#"{"closed_objects": false, "bare": true, "whitespace": "compact", "lenient": null,
            "documents": {"a": {"type": "null"}}, "quote_sources": ["x"], "limits": {"nesting": 9}}"#;
        let options = Options::from_json(text).unwrap();
        assert!(options.nested_maps && !options.closed_objects && !options.lenient);
        assert_eq!((options.whitespace, options.limits.nesting), (Whitespace::Compact, 9));
        assert_eq!(options.documents, [("a".into(), r#"{"type":"null"}"#.into())]);
        assert_eq!(options.quote_sources.unwrap(), ["x"]);
        for (text, cause) in [
            ("[]", "the options must be an object"),
            (r#"{"lenent": true}"#, "there is no option \"lenent\""),
            (r#"{"key_order": 1}"#, "key_order must be one of \"schema\", \"any\", not 1"),
            (r#"{"limits": {"nesting": -1}}"#, "nesting must be a non-negative integer"),
            (r#"{"limits": {"depth": 1}}"#, "there is no limit 'depth'"),
        ] {
            assert!(Options::from_json(text).unwrap_err().message().starts_with(cause), "{text}");
        }
    }
}
