//! Reads alternatives, sequences and quantifiers. Groups and escapes have files of their own.

use super::groups::Captures;
use super::pattern::Pattern;
use super::{Dialect, flat};
use crate::regular::{CharClass, Regex, classes};
use crate::side::Side;
use crate::work::{Meter, deeper};
use crate::{GrammarError, Limits, Result};

#[derive(Clone, Copy, Default)]
pub(super) struct Flags {
    pub(super) ignore_case: bool,
    pub(super) multiline: bool,
    pub(super) dot_all: bool,
    pub(super) verbose: bool,
    pub(super) ascii: bool,
}

impl Flags {
    /// Whether `letter` names a flag.
    pub(super) fn set(&mut self, letter: char, on: bool) -> bool {
        match letter {
            'i' => self.ignore_case = on,
            'm' => self.multiline = on,
            's' => self.dot_all = on,
            'x' => self.verbose = on,
            'a' => self.ascii = on,
            'u' => self.ascii = !on,
            _ => return false,
        }
        true
    }
}

pub(super) struct Parser<'a> {
    pub(super) source: &'a str,
    /// The byte offset of the next character.
    pub(super) at: usize,
    pub(super) dialect: Dialect,
    pub(super) flags: Flags,
    pub(super) depth: usize,
    /// How many constructs were read whose order of preference their expression has lost. It
    /// matters only to an atomic group.
    pub(super) reordered: usize,
    pub(super) captures: Captures<'a>,
    pub(super) limits: &'a Limits,
    pub(super) meter: &'a mut Meter,
}

pub(super) fn read(
    source: &str,
    dialect: Dialect,
    letters: &str,
    limits: &Limits,
    meter: &mut Meter,
) -> Result<Pattern> {
    let mut flags = Flags::default();
    if let Some(letter) = letters.chars().find(|&letter| !flags.set(letter, true)) {
        let message = format!("unknown regex flag {letter:?}; use i, m, s, x, a or u");
        return Err(GrammarError::invalid(message).in_text(source, 0));
    }
    let captures = Captures::default();
    let mut parser =
        Parser { source, at: 0, dialect, flags, depth: 0, reordered: 0, captures, limits, meter };
    loop {
        let pattern = parser.alternatives().map_err(|error| match error.location() {
            Some(_) => error,
            None => error.in_text(source, parser.at),
        })?;
        if parser.at < source.len() {
            return Err(parser.invalid(parser.at, r"this ) closes no group; write \) to match one"));
        } else if !parser.captures.begin_second_reading() {
            return Ok(pattern);
        }
        (parser.at, parser.flags) = (0, flags);
    }
}

impl<'a> Parser<'a> {
    pub(super) fn invalid(&self, at: usize, message: impl Into<String>) -> GrammarError {
        GrammarError::invalid(message).in_text(self.source, at)
    }

    pub(super) fn unsupported(&self, at: usize, message: impl Into<String>) -> GrammarError {
        GrammarError::unsupported(message).in_text(self.source, at)
    }

    /// What was read since `start`, for a message.
    pub(super) fn since(&self, start: usize) -> String {
        GrammarError::excerpt(&self.source[start..self.at])
    }

    pub(super) fn rest(&self) -> &'a str {
        &self.source[self.at..]
    }

    pub(super) fn next(&mut self) -> Option<char> {
        self.rest().chars().next().inspect(|c| self.at += c.len_utf8())
    }

    pub(super) fn eat(&mut self, text: &str) -> bool {
        let found = self.rest().starts_with(text);
        self.at += if found { text.len() } else { 0 };
        found
    }

    /// Reads at most `most` characters, as long as they pass `test`.
    pub(super) fn take(&mut self, most: usize, test: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.chars().take(most).take_while(|&c| test(c)).map(char::len_utf8).sum();
        self.at += length;
        &rest[..length]
    }

    pub(super) fn is_python(&self) -> bool {
        self.dialect == Dialect::Python
    }

    pub(super) fn alternatives(&mut self) -> Result<Pattern> {
        let mut options = vec![self.sequence()?];
        while self.eat("|") {
            self.meter.spend(Regex::NODE_STEPS)?;
            options.push(self.sequence()?);
        }
        let is_any_text = |option: &Pattern| option.as_plain().is_some_and(Regex::is_any_text);
        self.reordered += usize::from(options[1..].iter().any(is_any_text));
        Ok(Pattern::choice(options))
    }

    pub(super) fn sequence(&mut self) -> Result<Pattern> {
        let mut parts = Vec::new();
        loop {
            self.skip_comments()?;
            let start = self.at;
            if matches!(self.rest().as_bytes().first(), None | Some(b'|' | b')')) {
                return Ok(Pattern::sequence(&parts));
            } else if self.quantifier()?.is_some() {
                let found = self.since(start);
                let message =
                    format!("{found} has nothing to repeat; put a backslash before it to match it");
                return Err(self.invalid(start, message));
            }
            let group = self.captures.next_if_referenced(self.rest());
            let reordered = self.reordered;
            let atom = match self.quoted_text() {
                // A quantifier may follow, and takes only the last character.
                Some(mut text) => {
                    let last = text.pop();
                    parts.push(self.literal(&text)?);
                    last.map(|last| self.literal(&last.to_string())).transpose()?
                }
                None => self.atom()?,
            };
            let Some(atom) = atom else { continue };
            // Each enclosing group copies the parts of a flat expression.
            let copied =
                |part: &Pattern| Regex::NODE_STEPS + part.as_plain().map_or(0, Regex::size) / 4;
            self.meter.spend(atom.parts().iter().map(copied).sum())?;
            self.skip_comments()?;
            parts.push(match (self.quantifier()?, group) {
                (Some((min, max)), _) if self.eat("+") => {
                    self.atomic(atom.repeat(min, max), start, reordered)?
                }
                (Some((min, max)), _) => {
                    self.reordered += usize::from(self.eat("?"));
                    atom.repeat(min, max)
                }
                (None, Some(group)) => deeper(|| self.each_capture(group, atom))?,
                (None, None) => atom,
            });
        }
    }

    fn skip_comments(&mut self) -> Result<()> {
        loop {
            let start = self.at;
            if self.eat("(?#") {
                self.take(usize::MAX, |c| c != ')');
                self.close_group(start)?;
            } else if self.flags.verbose && self.eat("#") {
                self.take(usize::MAX, |c| c != '\n');
            } else if !self.flags.verbose
                || self.take(usize::MAX, |c| matches!(c, ' ' | '\t'..='\r')).is_empty()
            {
                return Ok(());
            }
        }
    }

    /// Reads the bounds of a repetition, if one comes next. Any other brace is a character.
    fn quantifier(&mut self) -> Result<Option<(u32, Option<u32>)>> {
        let start = self.at;
        let bounds = match self.next() {
            Some('*') => Some((0, None)),
            Some('+') => Some((1, None)),
            Some('?') => Some((0, Some(1))),
            Some('{') => self.counts(start)?,
            _ => None,
        };
        if bounds.is_none() {
            self.at = start;
        }
        Ok(bounds)
    }

    fn counts(&mut self, start: usize) -> Result<Option<(u32, Option<u32>)>> {
        let min = self.take(usize::MAX, |c| c.is_ascii_digit());
        let is_range = self.eat(",");
        // Rust and Perl allow `{1, 3}`.
        if is_range && !min.is_empty() && !self.is_python() {
            self.eat(" ");
        }
        let max = if is_range { self.take(usize::MAX, |c| c.is_ascii_digit()) } else { min };
        if (min.is_empty() && max.is_empty() && !(is_range && self.is_python())) || !self.eat("}") {
            return Ok(None);
        }
        let count = |digits: &str| match digits.parse::<u32>() {
            _ if digits.is_empty() => Ok(None),
            Ok(count) if count < u32::MAX => Ok(Some(count)),
            _ => Err(self
                .invalid(start, format!("{} counts past 4294967294; lower it", self.since(start)))),
        };
        let (min, max) = (count(min)?.unwrap_or(0), count(max)?);
        if max.is_some_and(|max| min > max) {
            let message =
                format!("{} has its minimum above its maximum; swap them", self.since(start));
            return Err(self.invalid(start, message));
        }
        Ok(Some((min, max)))
    }

    /// `None` for a group that only sets flags.
    fn atom(&mut self) -> Result<Option<Pattern>> {
        let start = self.at;
        if let Some(atom) = self.foreign_atom()? {
            return Ok(Some(atom));
        }
        Ok(Some(match self.next() {
            Some('(') => return deeper(|| self.group(start)),
            Some('[') => flat::one_of(self.bracket(start)?).into(),
            Some('\\') => self.escaped_atom(start)?,
            Some('.') if self.flags.dot_all => Regex::any_char().into(),
            Some('.') => Regex::class(classes::negated(self.line_breaks())).into(),
            Some('^') => self.line_edge(Side::Start),
            Some('$') => self.line_edge(Side::End),
            _ => {
                let is_plain = |c: char| c.is_alphanumeric() || "_-:/@=,;".contains(c);
                let run = self.take(usize::MAX, is_plain);
                // A quantifier may follow, and takes only the last character.
                let may_repeat =
                    self.flags.verbose || self.rest().starts_with(['*', '+', '?', '{', '(']);
                self.at -= run.chars().next_back().filter(|_| may_repeat).map_or(0, char::len_utf8);
                self.literal(&self.source[start..self.at])?
            }
        }))
    }

    pub(super) fn literal(&mut self, text: &str) -> Result<Pattern> {
        if !self.flags.ignore_case {
            return Ok(Regex::literal(text).into());
        }
        self.meter.spend(Regex::NODE_STEPS * text.chars().count())?;
        let cases = text.chars().map(|c| self.folded(classes::of(&[(c, c)])).map(flat::one_of));
        Ok(flat::concatenate(cases.collect::<Result<Vec<_>>>()?).into())
    }

    /// `class` with every case of its letters, if case is ignored.
    pub(super) fn folded(&mut self, mut class: CharClass) -> Result<CharClass> {
        if self.flags.ignore_case && self.flags.ascii {
            classes::fold_ascii(&mut class);
        } else if self.flags.ignore_case {
            self.meter.spend(class.iter().map(|range| 1 + range.len() / 16).sum())?;
            class.case_fold_simple();
            if self.is_python() {
                classes::fold_dotted_i(&mut class);
            }
        }
        Ok(class)
    }

    fn line_breaks(&self) -> CharClass {
        let breaks = [('\n', '\n'), ('\r', '\r'), ('\u{2028}', '\u{2029}')];
        classes::of(if self.is_python() { &breaks[..1] } else { &breaks })
    }

    fn line_edge(&self, side: Side) -> Pattern {
        if self.flags.multiline {
            Pattern::look(side, true, Regex::class(classes::negated(self.line_breaks())).into())
        } else if side == Side::End && self.is_python() {
            let last_break = Regex::literal("\n").optional().into();
            Pattern::look(side, false, Pattern::sequence(&[last_break, Pattern::edge(side)]))
        } else {
            Pattern::edge(side)
        }
    }
}
