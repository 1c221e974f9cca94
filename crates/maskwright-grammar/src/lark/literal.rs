//! Strings, character ranges and patterns.

use regex_syntax::hir::ClassUnicodeRange;

use crate::fuse::Scanner;
use crate::regex::{self, Dialect};
use crate::regular::{CharClass, Regex, Shape};
use crate::{GrammarError, Limits};

/// The ways to write "any text, up to the first place where the rest matches".
const LAZY_RUNS: [&str; 6] = [".*?", ".+?", "]*?", "]+?", "|\\n)*?", "|\\n)+?"];
const ASSERTIONS: [&str; 6] = ["(?=", "(?!", "(?<=", "(?<!", "\\b", "\\B"];

/// A regular language as it was written.
#[derive(Clone, Debug)]
pub(super) struct Text {
    pub regex: Regex,
    /// Whether it has a lazy run of single characters, as `/".*?"/` has.
    pub lazy: bool,
}

impl From<Regex> for Text {
    fn from(regex: Regex) -> Self {
        Self { regex, lazy: false }
    }
}

impl Text {
    pub fn pattern(pattern: &str, flags: &str, limits: &Limits) -> Result<Self, GrammarError> {
        let regex = regex::parse(pattern, Dialect::Python, flags, limits)?;
        if has_unescaped(pattern, &ASSERTIONS) {
            return Err(GrammarError::unsupported(
                "this pattern looks at the text around its own, which a context-free grammar \
                 cannot; remove the lookaround or \\b, and require a separator in the rule",
            ));
        }
        Ok(Self { regex, lazy: has_unescaped(pattern, &LAZY_RUNS) })
    }

    /// Whether its last part is a fixed text, such as a closing quote.
    pub fn has_closer(&self) -> bool {
        let mut last = &self.regex;
        while let Shape::Sequence(parts) = last.shape() {
            last = &parts[parts.len() - 1];
        }
        match last.shape() {
            Shape::Literal(text) => !text.is_empty(),
            Shape::Class(class) => class.literal().is_some(),
            _ => false,
        }
    }
}

fn has_unescaped(pattern: &str, pieces: &[&str]) -> bool {
    let is_escaped = |at| pattern[..at].bytes().rev().take_while(|&b| b == b'\\').count() % 2 == 1;
    pieces.iter().any(|piece| pattern.match_indices(piece).any(|(at, _)| !is_escaped(at)))
}

/// Reads `"text"`, `"text"i`, `"a".."z"` or `/pattern/flags`.
pub(super) fn read(scanner: &mut Scanner<'_>) -> Result<Text, GrammarError> {
    let at = scanner.at;
    if scanner.eat("/") {
        return read_pattern(scanner);
    }
    let text = scanner.quoted(escape)?;
    if scanner.eat("i") {
        return Ok(Regex::sequence(text.chars().map(either_case)).into());
    }
    scanner.skip_spaces();
    if !scanner.eat("..") {
        return Ok(Regex::literal(&text).into());
    }
    scanner.skip_spaces();
    let (Ok(low), Ok(high)) = (text.parse::<char>(), scanner.quoted(escape)?.parse::<char>())
    else {
        return Err(scanner.invalid(at, "each end of a range must be one character"));
    };
    scanner.check_range(low.into(), high.into(), at)?;
    Ok(Regex::ranges([(low, high)]).into())
}

fn read_pattern(scanner: &mut Scanner<'_>) -> Result<Text, GrammarError> {
    let start = scanner.at;
    let pattern = loop {
        match scanner.take() {
            None => return Err(scanner.invalid(start - 1, "this pattern has no closing `/`")),
            Some('/') => break &scanner.source[start..scanner.at - 1],
            Some('\\') => drop(scanner.take()),
            Some(_) => {}
        }
    };
    let flags = scanner.take_while(|c| "imslux".contains(c)).replace(['l', 'u'], "");
    if pattern.contains('\n') && !flags.contains('x') {
        let message = "this pattern does not close on its line; only one with the flag x may go on";
        return Err(scanner.invalid(start - 1, message));
    }
    let text = Text::pattern(pattern, &flags, scanner.limits)
        .map_err(|error| scanner.locate_within(error, start))?;
    scanner.spend_on(&text.regex).map(|()| text)
}

/// Reads what follows a backslash. As in Python, an unknown escape keeps the backslash.
fn escape(scanner: &mut Scanner<'_>) -> Result<u32, GrammarError> {
    let at = scanner.at;
    Ok(match scanner.take() {
        Some('x') => scanner.code_point(2, 2)?,
        Some('u') => scanner.code_point(4, 4)?,
        Some('U') => scanner.code_point(8, 8)?,
        Some('t') => 0x09,
        Some('n') => 0x0a,
        Some('f') => 0x0c,
        Some('r') => 0x0d,
        Some(c @ ('"' | '\\')) => c.into(),
        _ => {
            scanner.at = at;
            '\\'.into()
        }
    })
}

fn either_case(c: char) -> Regex {
    let mut class = CharClass::new([ClassUnicodeRange::new(c, c)]);
    class.case_fold_simple();
    Regex::class(class)
}
