//! Cuts a pattern into *fields* at its delimiters, so that its counts are kept by the parser.
//!
//! As one terminal, `([a-z]{1,63}\.){1,4}` has a state for each pair of counts, and each state
//! needs a token table. As a repetition of `[a-z]*\.` with a bound on its length, one sweep serves
//! them all. Any cut keeps the language. One after a delimiter is also cheap, since the field can
//! end nowhere else, and few tokens go on past punctuation.

use crate::ir::{Builder, ExprId};
use crate::regular::classes::holds;
use crate::regular::{CharClass, Regex, Shape, Terminal};
use crate::work::deeper;

/// A larger pattern is left whole, so that looking for cuts takes no time.
const LARGEST_CUT: usize = 2000;
/// A class with this many characters lets a large part of a vocabulary pass. Digits do not.
const WIDE_CLASS: usize = 24;
/// A group with fewer rounds than this costs less as automaton states than as a count.
const FEWEST_ROUNDS: u32 = 3;

impl Builder {
    /// The texts of `regex` in UTF-8, in fields or as one terminal.
    pub(crate) fn pattern(&mut self, regex: &Regex) -> ExprId {
        self.fields(regex).unwrap_or_else(|| self.terminal(Terminal::text(regex.clone())))
    }

    /// The texts of `regex` in UTF-8, cut into fields. `None`, with nothing written, if no cut would
    /// take a count out of the automaton.
    pub(crate) fn fields(&mut self, regex: &Regex) -> Option<ExprId> {
        let parts = (regex.size() <= LARGEST_CUT).then(|| regex.parts())?;
        // The parts from `uncut` to `start` are whole fields that are yet to be written.
        let (mut written, mut uncut, mut start) = (Vec::new(), 0, 0);
        for end in 1..=parts.len() {
            let field = &parts[start..end];
            let rounds = if let [group] = field { self.rounds(group) } else { None };
            let counted = match rounds {
                Some(_) => rounds,
                _ if end < parts.len() && !is_delimited(field) => continue,
                _ if field.len() == parts.len() => None,
                _ => with_length(field).map(|terminal| self.terminal(terminal)),
            };
            if let Some(counted) = counted {
                written.extend([self.uncut(&parts[uncut..start]), counted]);
                uncut = end;
            }
            start = end;
        }
        (uncut > 0).then(|| {
            written.push(self.uncut(&parts[uncut..]));
            self.sequence(written)
        })
    }

    /// `group` as structure, if it is a repetition of wide fields that counts, or whose fields do.
    fn rounds(&mut self, group: &Regex) -> Option<ExprId> {
        let Shape::Repeat { body, min, max } = group.shape() else { return None };
        (is_delimited(body.parts()) && is_wide(body)).then_some(())?;
        let round = deeper(|| self.fields(body)).or_else(|| {
            let whole =
                || (max.unwrap_or(*min) >= FEWEST_ROUNDS).then(|| Terminal::text(body.clone()));
            Some(self.terminal(with_length(body.parts()).or_else(whole)?))
        })?;
        Some(self.repeat(round, *min, *max))
    }

    fn uncut(&mut self, parts: &[Regex]) -> ExprId {
        let regex = Regex::sequence(parts.iter().cloned());
        match regex.shape() {
            Shape::Literal(text) => self.literal(text),
            _ => self.terminal(Terminal::text(regex)),
        }
    }
}

/// The field as a terminal with a bound on its length, if it has a wide count that can be one.
fn with_length(field: &[Regex]) -> Option<Terminal> {
    let whole = Terminal::text(Regex::sequence(field.iter().cloned()));
    Some(whole.with_repetition_as_length()).filter(|it| *it != whole && is_wide(&it.language))
}

/// Whether `field` ends in punctuation that what comes before cannot read.
fn is_delimited(field: &[Regex]) -> bool {
    let Some((last, others)) = field.split_last() else { return false };
    let Shape::Literal(text) = last.shape() else { return false };
    let may_read = |c| others.iter().any(|part| has_class(part, &|class| holds(class, c)));
    text.ends_with(|c: char| c.is_ascii_punctuation() || c == '\n') && !text.chars().all(may_read)
}

fn is_wide(regex: &Regex) -> bool {
    has_class(regex, &is_wide_class)
}

pub(crate) fn is_wide_class(class: &CharClass) -> bool {
    class.iter().map(|range| range.len()).sum::<usize>() >= WIDE_CLASS
}

/// Whether some class in `regex` passes `test`. A complement reads any character.
fn has_class(regex: &Regex, test: &dyn Fn(&CharClass) -> bool) -> bool {
    match regex.shape() {
        Shape::Class(class) => test(class),
        Shape::Complement(_) => true,
        shape => deeper(|| shape.operands().any(|part| has_class(part, test))),
    }
}
