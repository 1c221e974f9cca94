//! What a caller may choose about the JSON that a schema generates.

use crate::Limits;

/// The whitespace between the parts of a JSON value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Whitespace {
    /// A bounded run in every gap and before the value, and none after it.
    #[default]
    Flexible,
    /// One space after each comma and colon, as Python's `json.dumps` writes.
    Standard,
    /// None.
    Compact,
}

/// The order of an object's keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KeyOrder {
    /// As the schema declares them, with undeclared keys after.
    #[default]
    Schema,
    /// Any order. Required keys must still appear, and declared keys never repeat.
    Any,
}

/// Settings for [`Grammar::json_schema`](crate::Grammar::json_schema).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The whitespace between the parts of a value.
    pub whitespace: Whitespace,
    /// Narrows [`Whitespace::Flexible`] to the layouts that people's JSON has: compact, spaced, or
    /// indented no further than its depth explains. That leaves a model no room to stall in.
    pub natural_whitespace: bool,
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
    /// The longest run of flexible whitespace, if not the default.
    pub(crate) max_whitespace: Option<u32>,
    /// Texts that no string or key may contain.
    pub(crate) excludes: Vec<String>,
    /// Whether `closed_objects` spares a nested object whose `properties` are empty. That is how
    /// tools declare a free-form map.
    pub(crate) nested_maps: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            whitespace: Whitespace::default(),
            natural_whitespace: false,
            key_order: KeyOrder::default(),
            closed_objects: false,
            assert_formats: true,
            documents: Vec::new(),
            lenient: false,
            limits: Limits::default(),
            max_whitespace: None,
            excludes: Vec::new(),
            nested_maps: false,
        }
    }
}
