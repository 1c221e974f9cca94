//! Strings, character ranges and patterns.

use crate::fuse::Scanner;
use crate::regex::{self, Dialect, Pattern, View};
use crate::regular::{Regex, Shape, classes};
use crate::{Limits, Result};

/// The ways to write "any text, up to the first place where the rest matches".
const LAZY_RUNS: [&str; 6] = [".*?", ".+?", "]*?", "]+?", "|\\n)*?", "|\\n)+?"];
const ASSERTIONS: [&str; 6] = ["(?=", "(?!", "(?<=", "(?<!", "\\b", "\\B"];

/// A regular language as it was written.
#[derive(Clone)]
pub(super) struct Text {
    /// What it matches if there is no text around it.
    pub regex: Regex,
    /// Kept if it has lookarounds, which may have to be read together with its neighbours.
    pub pattern: Option<Pattern>,
    /// Whether neighbouring characters change what it matches.
    pub looks_outside: bool,
    /// Whether it has a lazy run of single characters, as `/".*?"/` has.
    pub lazy: bool,
    /// Whether it is a string in quotes.
    pub is_string: bool,
    /// The length of its source, without what encloses it.
    pub written: usize,
}

impl From<Regex> for Text {
    fn from(regex: Regex) -> Self {
        Self {
            regex,
            pattern: None,
            looks_outside: false,
            lazy: false,
            is_string: false,
            written: 0,
        }
    }
}

impl Text {
    pub fn pattern(source: &str, flags: &str, limits: &Limits) -> Result<Self> {
        let regex = regex::parse(source, Dialect::Python, flags, limits)?;
        let lazy = has_unescaped(source, &LAZY_RUNS);
        let mut text = Self { lazy, written: source.len(), ..regex.into() };
        if has_unescaped(source, &ASSERTIONS) {
            let pattern = Pattern::read(source, flags, limits)?;
            let in_context = pattern.language(View::InContext, false, limits)?;
            text.looks_outside = !regex::ignores_context(&text.regex, &in_context, limits)?;
            text.pattern = Some(pattern);
        }
        Ok(text)
    }

    fn string(regex: Regex, source: &str) -> Self {
        Self { is_string: true, written: source.len(), ..regex.into() }
    }

    /// Whether its last part is a fixed text, such as a closing quote.
    pub fn has_closer(&self) -> bool {
        self.pattern.as_ref().map_or_else(|| regex::has_closer(&self.regex), Pattern::has_closer)
    }
}

fn has_unescaped(pattern: &str, pieces: &[&str]) -> bool {
    let is_escaped = |at| pattern[..at].bytes().rev().take_while(|&b| b == b'\\').count() % 2 == 1;
    pieces.iter().any(|piece| pattern.match_indices(piece).any(|(at, _)| !is_escaped(at)))
}

/// Reads `"text"`, `"text"i`, `"a".."z"` or `/pattern/flags`.
pub(super) fn read(scanner: &mut Scanner<'_>) -> Result<Text> {
    let at = scanner.at;
    if scanner.eat("/") {
        return read_pattern(scanner);
    }
    let text = scanner.quoted(escape)?;
    if scanner.eat("i") {
        scanner.spend(2 * Regex::NODE_STEPS * text.chars().count())?;
        return Ok(Text::string(Regex::sequence(text.chars().map(either_case)), &text));
    }
    scanner.skip_spaces();
    if !scanner.eat("..") {
        return Ok(Text::string(Regex::literal(&text), &text));
    }
    scanner.skip_spaces();
    let (Ok(low), Ok(high)) = (text.parse::<char>(), scanner.quoted(escape)?.parse::<char>())
    else {
        return Err(scanner.invalid(at, "each end of a range must be one character"));
    };
    scanner.check_range(low.into(), high.into(), at)?;
    Ok(Text { written: "[a-z]".len(), ..Regex::ranges([(low, high)]).into() })
}

fn read_pattern(scanner: &mut Scanner<'_>) -> Result<Text> {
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
    let text = Text::pattern(pattern, &flags, scanner.limits).or_else(|error| {
        let stand_in = Regex::any_char().into();
        scanner.refusals.defer(scanner.locate_within(error, start)).map(|()| stand_in)
    })?;
    scanner.spend_on(&text.regex).map(|()| text)
}

/// Reads what follows a backslash. As in Python, an unknown escape keeps the backslash.
fn escape(scanner: &mut Scanner<'_>) -> Result<u32> {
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
    let mut class = classes::of(&[(c, c)]);
    class.case_fold_simple();
    Regex::class(class)
}

/// A string without the two cases of ASCII letters that lie past ASCII, `ſ` and the Kelvin sign. No
/// ASCII name competes with `ſelect`, so a lexer would have to tell it from `select` everywhere.
pub(super) fn without_rare_cases(string: &Regex) -> Regex {
    Regex::sequence(string.parts().iter().map(|part| match part.shape() {
        Shape::Class(class) if class.ranges()[0].start().is_ascii() => {
            let mut ascii = classes::of(&[('\0', '\x7f')]);
            ascii.intersect(class);
            Regex::class(ascii)
        }
        _ => part.clone(),
    }))
}
