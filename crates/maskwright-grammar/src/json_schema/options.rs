//! What a caller may choose about the JSON that a schema generates.

use crate::Limits;
use crate::ir::ExprId;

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
            max_whitespace: None,
            excludes: Vec::new(),
        }
    }
}

/// The delimiters of XML-like tool arguments. Each may hold marker tokens and marks.
///
/// A member is `before_key KEY (before_string RAW | before_json JSON) after_value`, and members
/// have `separator` between them. An object without members is the empty text.
#[derive(Clone, Debug)]
pub(crate) struct Parameters {
    pub before_key: ExprId,
    pub before_string: ExprId,
    pub before_json: ExprId,
    pub after_value: ExprId,
    pub separator: ExprId,
    /// Texts that an undeclared key cannot contain.
    pub key_excludes: Vec<&'static str>,
    /// Texts that a raw string cannot contain, nor any string inside a JSON value.
    pub string_excludes: Vec<String>,
    /// Whether a member's value may also be written `True`, `False` or `None`.
    pub python_scalars: bool,
    /// Whether `before_string` and `before_json` are different text. If not, a raw string never
    /// reads as one of the other values that its schema allows, so each text has one parse.
    pub strings_are_labelled: bool,
}
