//! How tool arguments are written when they are not a JSON object.

use crate::ir::ExprId;
use crate::regular::Regex;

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
    /// Each way to write a string raw. A text should have only one reading among them.
    pub raw_strings: Vec<RawString>,
    pub syntax: Syntax,
}

/// The text around a value, for each type.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Frames {
    /// Around a string in quotes, or an item of a unique array. Raw strings have their own.
    pub string: Frame,
    /// A whole number may also have the frame of `number`.
    pub integer: Frame,
    pub number: Frame,
    pub boolean: Frame,
    pub null: Frame,
    pub array: Frame,
    pub object: Frame,
}

/// A frame in which a string stands as it is, and the texts that such a string must avoid.
#[derive(Clone, Debug)]
pub(crate) struct RawString {
    pub frame: Frame,
    pub not_containing: Vec<String>,
    /// Set where those texts open a closing tag that repeats the key: the rest of that tag.
    pub after_repeated_key: Option<String>,
    pub not_starting: Vec<String>,
    pub not_ending: Vec<String>,
    /// Whether the frame differs from those of the other types. If not, the string is never spelled
    /// as one of the other values that its schema allows.
    pub is_labelled: bool,
}

impl RawString {
    /// Under a known key, only that key's own closing tag ends the string.
    pub fn close_with(&mut self, key: &str) {
        if let Some(rest) = &self.after_repeated_key {
            self.not_containing.iter_mut().for_each(|tag| tag.extend([key, rest.as_str()]));
        }
    }

    pub fn allows(&self, text: &str) -> bool {
        !(self.not_containing.iter().any(|it| text.contains(it))
            || self.not_starting.iter().any(|it| text.starts_with(it))
            || self.not_ending.iter().any(|it| text.ends_with(it)))
    }

    /// The texts that `allows` refuses.
    pub fn refused(&self) -> Vec<Regex> {
        let (any, none) = (Regex::any_text, Regex::empty);
        let rules = [
            (any(), &self.not_containing, any()),
            (none(), &self.not_starting, any()),
            (any(), &self.not_ending, none()),
        ];
        let rules = rules.into_iter().filter(|rule| !rule.1.is_empty());
        Vec::from_iter(rules.map(|(before, texts, after)| {
            let text = Regex::choice(texts.iter().map(|text| Regex::literal(text)));
            Regex::sequence([before, text, after])
        }))
    }
}

/// What arguments are made of, apart from their delimiters.
#[derive(Clone, Debug)]
pub(crate) struct Syntax {
    /// How arrays and objects are written.
    pub values: Values,
    /// Whether a member's string may be a literal in quotes, like those inside arrays.
    pub quoted_strings: bool,
    /// Whether a member's value may also be written `True`, `False` or `None`.
    pub python_scalars: bool,
    /// No string contains this at any depth, unless it is empty.
    pub closing_tag: String,
    /// What an undeclared key may be.
    pub keys: Regex,
    /// Whether the output is read from its marks, and not by a server's own parser. Such a reader
    /// takes a key from the opening tag, so a closing tag may repeat any undeclared one. It also
    /// takes the first of two parses, so a raw string may look like an array or an object.
    pub is_read_by_marks: bool,
}

/// How the arrays and objects among the arguments are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Values {
    /// As JSON.
    Json,
    /// As Python's literals or as JSON, in any mixture.
    Python,
    /// As the arguments themselves are, at every depth.
    Nested,
}
