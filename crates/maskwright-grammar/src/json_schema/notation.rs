//! How tool arguments are written when they are not a JSON object.

use crate::ir::ExprId;

/// What comes before something, and what comes after it.
pub(crate) type Frame = (ExprId, ExprId);

/// The delimiters of tool arguments. Each may hold marker tokens and marks.
///
/// ```text
/// member = before_key KEY after_key VALUE after_value [KEY after_repeated_key]
/// VALUE  = a value inside the frame for its type
/// ```
///
/// Members have `separator` between them, and an object without members is the empty text.
#[derive(Clone, Debug)]
pub(crate) struct Parameters {
    /// Around the members of the outermost object.
    pub whole: Frame,
    pub before_key: ExprId,
    pub after_key: ExprId,
    pub frames: Frames,
    pub after_value: ExprId,
    /// Set where the closing tag repeats the key.
    pub after_repeated_key: Option<ExprId>,
    pub separator: ExprId,
    /// Around each item of an array, where values are [`Values::Nested`].
    pub item: Frame,
    /// A second way to write a raw string, such as XML's CDATA.
    pub guard: Option<Guard>,
    pub syntax: Syntax,
}

/// The text around a value, for each type.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Frames {
    pub string: Frame,
    /// A whole number may also have the frame of `number`.
    pub integer: Frame,
    pub number: Frame,
    pub boolean: Frame,
    pub null: Frame,
    pub array: Frame,
    pub object: Frame,
}

/// A frame inside which a raw string may hold anything but `closing`.
#[derive(Clone, Debug)]
pub(crate) struct Guard {
    pub frame: Frame,
    /// No other raw string starts with this.
    pub opening: String,
    pub closing: String,
}

/// What arguments are made of, apart from their delimiters.
#[derive(Clone, Debug, Default)]
pub struct Syntax {
    /// How arrays and objects are written.
    pub values: Values,
    /// Whether a member's string is a literal in quotes, like those inside arrays, and not raw.
    pub quoted_strings: bool,
    /// Whether a member's value may also be written `True`, `False` or `None`.
    pub python_scalars: bool,
    /// Whether a string's frame differs from the others. If not, a raw string never reads as one of
    /// the other values that its schema allows, so each text has one parse.
    pub strings_are_labelled: bool,
    /// What ends a raw string. No string contains it, unless it is empty.
    pub closing_tag: String,
    /// The characters that an undeclared key cannot contain.
    pub key_excludes: String,
    /// No grammar can make a closing tag repeat an undeclared key. With this, any key may stand
    /// there, which suits a reader that ignores it. Without it, only declared keys are written.
    pub any_repeated_key: bool,
}

/// How the arrays and objects among the arguments are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Values {
    /// As JSON.
    #[default]
    Json,
    /// As Python's literals or as JSON, in any mixture.
    Python,
    /// As the arguments themselves are, at every depth.
    Nested,
}
