//! Regular expressions in Python's and ECMA-262's syntax.
//!
//! `parser` reads a [`Pattern`], in which assertions may stand anywhere.
//! `resolve` restates them with intersection and complement, which cost nothing until they are
//! matched, and leaves what it cannot restate to `unfold`, which builds an automaton.

mod cache;
mod context;
mod escapes;
mod flat;
mod foreign;
mod groups;
mod parser;
mod pattern;
mod residuals;
mod resolve;
#[cfg(test)]
pub(crate) mod tests;
mod unfold;

pub(crate) use cache::Cache;
pub(crate) use context::{BORDER, View, has_closer, ignores_context};
pub(crate) use flat::{as_class, concatenate, unite};
pub(crate) use foreign::without_delimiters;
pub(crate) use pattern::Pattern;

use crate::ir::Builder;
use crate::regular::{Alphabet, Automaton, Regex, Terminal};
use crate::side::Side;
use crate::work::Meter;
use crate::{Cause, Grammar, GrammarError, Limits, Result};

/// A syntax, and with it the meaning of `\w`, `\s`, `.` and `$`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Python,
    Ecma,
}

impl Grammar {
    /// The texts that `pattern` matches as a whole. The syntax is Python's, with `\d` ASCII.
    pub fn regex(pattern: &str, limits: &Limits) -> Result<Self> {
        let language = parse_nonempty(pattern, limits)?;
        Ok(Builder::build(|builder| builder.pattern(&language)))
    }
}

/// The texts of [`Grammar::regex`]. Fails if there are none.
pub(crate) fn parse_nonempty(pattern: &str, limits: &Limits) -> Result<Regex> {
    let terminal = Terminal::text(parse(pattern, Dialect::Python, "", limits)?);
    let at_start = |error: GrammarError| error.in_text(pattern, 0);
    let is_empty = || Automaton::new(&terminal, Alphabet::ALL, limits)?.is_empty();
    if !flat::has_text(&terminal.language) && is_empty().map_err(at_start)? {
        let message = "no text matches this regex; check its anchors, lookarounds and classes";
        return Err(at_start(GrammarError::invalid(message).because(Cause::NoText)));
    }
    Ok(terminal.language)
}

/// The texts that `pattern` matches as a whole, under `flags` such as `"is"`.
pub(crate) fn parse(
    pattern: &str,
    dialect: Dialect,
    flags: &str,
    limits: &Limits,
) -> Result<Regex> {
    language(pattern, dialect, flags, &[], limits)
}

/// The texts in which the ECMA-262 `pattern` finds a match.
pub(crate) fn parse_search(pattern: &str, limits: &Limits) -> Result<Regex> {
    static CACHE: Cache<(Box<str>, [usize; 3])> = Cache::new();
    limits.check_source(pattern)?;
    let bounds = [limits.nesting, limits.normalization_work, limits.automaton_states];
    CACHE.get_or_build((pattern.into(), bounds), pattern.len() / 16, || {
        language(pattern, Dialect::Ecma, "", &[Side::Start, Side::End], limits)
    })
}

/// The whole matches of an ECMA-262 pattern of this crate's own, where `.` is any character.
pub(crate) fn built_in(pattern: &str) -> Regex {
    crate::work::interruptible(|| false, || parse(pattern, Dialect::Ecma, "s", &Limits::default()))
        .expect("built-in patterns are well formed")
}

/// The texts that hold a match, with anything at all on the `open` sides of it.
fn language(
    source: &str,
    dialect: Dialect,
    flags: &str,
    open: &[Side],
    limits: &Limits,
) -> Result<Regex> {
    limits.check_source(source)?;
    let meter = &mut Meter::normalization(limits);
    let pattern = parser::read(source, dialect, flags, limits, meter)?;
    resolve::Resolver { limits, meter }
        .containing(&pattern, open)
        .map_err(|error| error.in_text(source, 0))
}
