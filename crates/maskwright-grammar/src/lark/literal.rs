//! Strings, character ranges and patterns.

use crate::fuse::Scanner;
use crate::regex::{self, Dialect, classes};
use crate::regular::{Alphabet, Automaton, Regex, Shape, Terminal};
use crate::{GrammarError, Limits, Result};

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
    pub fn pattern(pattern: &str, flags: &str, limits: &Limits) -> Result<Self> {
        let regex = regex::parse(pattern, Dialect::Python, flags, limits)?;
        if has_unescaped(pattern, &ASSERTIONS) && looks_outside(pattern, flags, &regex, limits)? {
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

/// Whether neighbouring characters change what the pattern matches.
fn looks_outside(pattern: &str, flags: &str, alone: &Regex, limits: &Limits) -> Result<bool> {
    // Flags at the pattern's start must stay there.
    let inline = pattern.strip_prefix("(?").and_then(|rest| rest.split_once(')'));
    let inline = inline.filter(|(letters, _)| letters.bytes().all(|b| b.is_ascii_lowercase()));
    let (letters, body) = inline.unwrap_or(("", pattern));
    let head = &pattern[..pattern.len() - body.len()];
    let end = if flags.contains('x') || letters.contains('x') { "\n" } else { "" };
    for (before, after) in [(1, 0), (0, 1), (2, 2)] {
        let padded = format!("{head}(?s:.{{{before}}})(?:{body}{end})(?s:.{{{after}}})");
        let inside = regex::parse(&padded, Dialect::Python, flags, limits)?;
        let pad = |count| Regex::any_char().repeat(count, Some(count));
        let beside = Regex::sequence([pad(before), alone.clone(), pad(after)]);
        for (one, other) in [(&inside, &beside), (&beside, &inside)] {
            let only_one = Regex::intersection([one.clone(), other.clone().complement()]);
            if !Automaton::new(&Terminal::text(only_one), Alphabet::ALL, limits)?.is_empty()? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Reads `"text"`, `"text"i`, `"a".."z"` or `/pattern/flags`.
pub(super) fn read(scanner: &mut Scanner<'_>) -> Result<Text> {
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
    let text = Text::pattern(pattern, &flags, scanner.limits)
        .map_err(|error| scanner.locate_within(error, start))?;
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
