//! What a front end has to tell the author of a constraint that it accepts.

use std::fmt;

/// The class of a [`Warning`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WarningCode {
    /// Something malformed was read as it was plainly meant.
    Mended,
    /// Something that looks like a constraint has no effect.
    Ignored,
    /// A part can never be written.
    Unwritable,
    /// Only some of the valid values are written.
    Narrowed,
    /// A lenient reading left something out.
    Dropped,
    /// The schema's `x-warning` names a check that masks cannot make.
    Unenforced,
    /// A GBNF or Lark grammar may not say what its author meant.
    Notation,
}

impl WarningCode {
    /// The variant's name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mended => "mended",
            Self::Ignored => "ignored",
            Self::Unwritable => "unwritable",
            Self::Narrowed => "narrowed",
            Self::Dropped => "dropped",
            Self::Unenforced => "unenforced",
            Self::Notation => "notation",
        }
    }
}

/// A remark on a constraint. Its text is for people, and its code for programs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Warning {
    pub(crate) code: WarningCode,
    pub(crate) text: String,
}

impl Warning {
    /// The class of the warning.
    pub fn code(&self) -> WarningCode {
        self.code
    }

    /// The place in the constraint, and the remark.
    pub fn text(&self) -> &str {
        &self.text
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
