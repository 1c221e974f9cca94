//! Why a constraint was refused, and where.

use std::fmt;

/// The class of a [`GrammarError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The constraint is malformed, or nothing satisfies it.
    Invalid,
    /// The constraint is well formed, but cannot be enforced.
    Unsupported,
    /// One of the [`Limits`](crate::Limits) was passed.
    Limit,
    /// The caller asked for the work to stop.
    Interrupted,
}

/// A way out of an error that lies in the caller's own interface, and so is the caller's to word.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// A lenient reading would drop the cause.
    Lenient,
    /// The schema is a list of tools, which a grammar for tool calls would take.
    Tools,
    /// Only changing the constraint helps.
    Rewrite,
}

/// What lies behind a [`GrammarError`], in the few cases where code acts on more than its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// No text matches the constraint.
    NoText,
    /// The grammar names a stop token at a place where more must follow.
    StopTokenMidway,
}

/// A place in a constraint's source.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Location {
    /// A JSON pointer as a URI fragment, such as `#/properties/name`.
    Pointer(String),
    /// A place in a text.
    Text {
        /// The line, from 1.
        line: usize,
        /// The column in characters, from 1.
        column: usize,
    },
}

impl Location {
    /// The line and column of byte `offset` in `source`.
    pub(crate) fn in_text(source: &str, offset: usize) -> Self {
        let before = || source.char_indices().take_while(|&(at, _)| at < offset).map(|(_, c)| c);
        let line = 1 + before().filter(|&c| c == '\n').count();
        let column = before().fold(1, |column, c| if c == '\n' { 1 } else { column + 1 });
        Self::Text { line, column }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pointer(pointer) => f.write_str(&shorten(pointer, 200)),
            Self::Text { line, column } => write!(f, "line {line}, column {column}"),
        }
    }
}

/// A constraint that cannot be compiled, or a limit that was passed while matching it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{}", .0.location.as_ref().map(|at| format!("{at}: ")).unwrap_or_default(), .0.message)]
pub struct GrammarError(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    cause: Option<Cause>,
    location: Option<Location>,
    message: String,
    remedy: Option<Remedy>,
}

impl GrammarError {
    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Where in the source the cause lies, if it has one place.
    pub fn location(&self) -> Option<&Location> {
        self.0.location.as_ref()
    }

    /// The cause and the way out, without the location.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            cause: None,
            location: None,
            message: message.into(),
            remedy: None,
        }))
    }

    #[doc(hidden)]
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    /// `what` went past the field `name` of [`Limits`](crate::Limits), which is set to `value`.
    #[doc(hidden)]
    pub fn limit(what: &str, name: &str, value: usize) -> Self {
        let message =
            format!("{what} exceeds the limit {name} ({value}); simplify it or raise the limit");
        Self::new(ErrorKind::Limit, message)
    }

    #[doc(hidden)]
    pub fn remedy(&self) -> Option<Remedy> {
        self.0.remedy
    }

    pub(crate) fn with_remedy(mut self, remedy: Remedy) -> Self {
        self.0.remedy = Some(remedy);
        self
    }

    /// The same error, with another message.
    pub(crate) fn reworded(mut self, message: impl Into<String>) -> Self {
        self.0.message = message.into();
        self
    }

    #[doc(hidden)]
    pub fn cause(&self) -> Option<Cause> {
        self.0.cause
    }

    /// The same error, with `cause` behind it.
    #[doc(hidden)]
    pub fn because(mut self, cause: Cause) -> Self {
        self.0.cause = Some(cause);
        self
    }

    /// The same error, placed at `location`.
    #[doc(hidden)]
    pub fn at(mut self, location: Location) -> Self {
        self.0.location = Some(location);
        self
    }

    /// The same error, placed at byte `offset` of `source`.
    pub(crate) fn in_text(self, source: &str, offset: usize) -> Self {
        self.at(Location::in_text(source, offset))
    }

    /// `text` as a message may quote it: short, with control characters escaped.
    #[doc(hidden)]
    pub fn excerpt(text: &str) -> String {
        shorten(text, 60)
    }

    /// A user's own message, with control characters escaped.
    pub(crate) fn printable(text: &str) -> String {
        shorten(text, 500)
    }
}

fn shorten(text: &str, length: usize) -> String {
    let mut short = String::new();
    for (index, c) in text.chars().enumerate() {
        match c {
            _ if index == length => return short + "...",
            _ if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}') => {
                short.extend(c.escape_default())
            }
            _ => short.push(c),
        }
    }
    short
}
