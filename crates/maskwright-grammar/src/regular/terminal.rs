//! A regular language together with its spelling in bytes and its bounds.

use super::{Regex, Shape};
use crate::work::deeper;

/// How characters are written as bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Spelling {
    Utf8,
    /// As a JSON string, both quotes included.
    Json(Escapes),
    /// As Python writes a string: like JSON, with the roles of the two quotes swapped.
    SingleQuoted(Escapes),
}

impl Spelling {
    /// The quote around a text, and the escapes that the text may use.
    pub fn quoting(self) -> Option<(u8, Escapes)> {
        match self {
            Self::Utf8 => None,
            Self::Json(escapes) => Some((b'"', escapes)),
            Self::SingleQuoted(escapes) => Some((b'\'', escapes)),
        }
    }

    /// The same quotes, if there are any, with other escapes.
    pub(crate) fn with_escapes(self, escapes: Escapes) -> Self {
        match self {
            Self::Utf8 => Self::Utf8,
            Self::Json(_) => Self::Json(escapes),
            Self::SingleQuoted(_) => Self::SingleQuoted(escapes),
        }
    }
}

/// Which escapes a JSON string may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Escapes {
    /// Those of Python's `json.dumps(text, ensure_ascii=False)`: every text has one spelling.
    Canonical,
    /// Also `\uXXXX`, in either case and in surrogate pairs, for characters past ASCII.
    NonAscii,
    /// Every escape of JSON but a lone surrogate.
    Any,
}

/// An inclusive range of counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub min: u32,
    /// `u32::MAX` stands for no bound.
    pub max: u32,
}

impl Default for Window {
    fn default() -> Self {
        Self::ANY
    }
}

impl Window {
    pub const ANY: Self = Self { min: 0, max: u32::MAX };

    pub fn new(min: u32, max: Option<u32>) -> Self {
        Self { min, max: max.unwrap_or(u32::MAX) }
    }

    /// The upper bound, if there is one.
    pub(crate) fn most(self) -> Option<u32> {
        (self.max < u32::MAX).then_some(self.max)
    }

    pub fn contains(self, count: u32) -> bool {
        self.min <= count && count <= self.max
    }

    pub(crate) fn intersect(self, other: Self) -> Self {
        Self { min: self.min.max(other.min), max: self.max.min(other.max) }
    }

    /// The counts that may still follow once `count` are used, if it is not too many.
    #[inline]
    pub fn after(self, count: u32) -> Option<Self> {
        let max = if self.max == u32::MAX { u32::MAX } else { self.max.checked_sub(count)? };
        Some(Self { min: self.min.saturating_sub(count), max })
    }
}

/// The texts of `language` whose length lies in `length`, as `spelling` writes them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Terminal {
    pub language: Regex,
    pub spelling: Spelling,
    /// In characters.
    pub length: Window,
    /// How many tokens may hold a part of the text. Never set beside a bound on `length`.
    pub max_tokens: Option<u32>,
}

/// What an automaton counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Counting {
    Nothing,
    Characters,
    Bytes,
}

/// Repetitions with a smaller bound cost less as automaton states than as a count.
const SMALLEST_COUNTED_BOUND: u32 = 6;

impl Terminal {
    /// The texts of `language` in UTF-8.
    pub fn text(language: Regex) -> Self {
        Self::new(language, Spelling::Utf8, Window::ANY)
    }

    pub fn new(language: Regex, spelling: Spelling, length: Window) -> Self {
        Self { language, spelling, length, max_tokens: None }
    }

    /// The texts of `language` in UTF-8, within both caps. An automaton keeps only one count, so
    /// beside a cap in tokens the one in characters becomes part of the language.
    pub(crate) fn capped(language: Regex, max_chars: Option<u32>, max_tokens: Option<u32>) -> Self {
        let max_chars = if max_tokens == Some(0) { Some(0) } else { max_chars };
        let terminal = Self::new(language, Spelling::Utf8, Window::new(0, max_chars));
        let Some(max_tokens) = max_tokens else { return terminal };
        Self {
            max_tokens: (max_tokens > 0).then_some(max_tokens),
            ..Self::text(terminal.bounded_language())
        }
    }

    /// `language`, with the bounds on the length written into it.
    pub(crate) fn bounded_language(&self) -> Regex {
        let lengths = Regex::any_char().repeat(self.length.min, self.length.most());
        Regex::intersection([self.language.clone(), lengths])
    }

    /// What the terminal's bounds need counted. A cap in tokens is kept by counting bytes, since
    /// one token for each byte is always possible.
    pub fn counting(&self) -> Counting {
        match self.max_tokens {
            Some(_) => Counting::Bytes,
            None if self.length == Window::ANY => Counting::Nothing,
            None => Counting::Characters,
        }
    }

    /// The bounds on what [`Terminal::counting`] names.
    pub fn window(&self) -> Window {
        self.max_tokens.map_or(self.length, |max| Window { min: 0, max })
    }

    /// The same texts, with a bounded repetition such as `x[a-z]{1,255}` restated as a bound on
    /// the length, so that one automaton state and one token table serve every count.
    pub fn with_repetition_as_length(&self) -> Self {
        let lifted = self.max_tokens.is_none().then(|| lift_repetition(&self.language)).flatten();
        match lifted {
            Some((language, length)) => {
                Self::new(language, self.spelling, self.length.intersect(length))
            }
            None => self.clone(),
        }
    }
}

fn lift_repetition(regex: &Regex) -> Option<(Regex, Window)> {
    if let Shape::Intersection(parts) = regex.shape() {
        // Beside a lookahead, a count would multiply the states of all the other operands.
        let (mut parts, mut length) = (parts.clone(), None);
        for part in &mut parts {
            if let Some((language, own)) = deeper(|| lift_repetition(part)) {
                (*part, length) = (language, Some(own.intersect(length.unwrap_or_default())));
            }
        }
        return length.map(|length| (Regex::intersection(parts), length));
    }
    let parts = regex.parts();
    let (mut fixed, mut repetition) = (0u32, None);
    for (index, part) in parts.iter().enumerate() {
        match part.shape() {
            Shape::Literal(text) => {
                fixed = fixed.checked_add(text.chars().count().try_into().ok()?)?
            }
            Shape::Class(_) => fixed = fixed.checked_add(1)?,
            Shape::Repeat { body, min, max }
                if repetition.is_none() && matches!(body.shape(), Shape::Class(_)) =>
            {
                repetition = Some((index, body, *min, *max));
            }
            _ => return None,
        }
    }
    let (index, body, min, max) =
        repetition.filter(|&(.., min, max)| max.unwrap_or(min) >= SMALLEST_COUNTED_BOUND)?;
    let max = max.map_or(Some(u32::MAX), |max| max.checked_add(fixed))?;
    let mut parts = parts.to_vec();
    parts[index] = body.clone().star();
    Some((Regex::sequence(parts), Window { min: min.checked_add(fixed)?, max }))
}
