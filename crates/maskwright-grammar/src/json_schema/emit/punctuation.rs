//! JSON's punctuation, each sign fused with the whitespace that may surround it.

use std::sync::LazyLock;

use crate::ir::{Builder, ExprId};
use crate::json_schema::{Options, Whitespace};
use crate::regex::classes;
use crate::regular::{Regex, Terminal};

/// The longest run of flexible whitespace: a line break and 24 levels of four spaces fit.
const LONGEST_GAP: u32 = 100;
/// Nothing is indented before the value, and a small model that would rather write prose spends
/// all the whitespace it may there, a token at a time.
const LONGEST_LEAD: u32 = 12;

/// Each gap belongs to one sign, so no two runs of whitespace ever meet.
#[derive(Clone, Copy)]
pub(super) enum Sign {
    /// What may come before the outermost value.
    Lead,
    Comma,
    Colon,
    OpenObject,
    CloseObject,
    CloseEmptyObject,
    OpenArray,
    CloseArray,
    CloseEmptyArray,
}

/// For each sign: whether a gap comes before it, its text, and whether one comes after.
const SIGNS: [(bool, &str, bool); 9] = [
    (true, "", false),
    (true, ",", true),
    (true, ":", true),
    (false, "{", true),
    (true, "}", false),
    (false, "}", false),
    (false, "[", true),
    (true, "]", false),
    (false, "]", false),
];

static USUAL: LazyLock<[Terminal; 9]> = LazyLock::new(|| {
    SIGNS.map(|sign| flexible(sign, if sign.1.is_empty() { LONGEST_LEAD } else { LONGEST_GAP }))
});

fn flexible((before, text, after): (bool, &str, bool), longest: u32) -> Terminal {
    let gap = Regex::class(classes::of(classes::JSON_SPACES)).repeat(0, Some(longest));
    let parts = [before.then(|| gap.clone()), Some(Regex::literal(text)), after.then_some(gap)];
    Terminal::text(Regex::sequence(parts.into_iter().flatten()))
}

/// The signs that one grammar has used so far.
#[derive(Default)]
pub(super) struct Punctuation([Option<ExprId>; 9]);

impl Punctuation {
    pub fn get(&mut self, sign: Sign, builder: &mut Builder, options: &Options) -> ExprId {
        let (before, text, after) = SIGNS[sign as usize];
        *self.0[sign as usize].get_or_insert_with(|| {
            match (options.whitespace, options.max_whitespace) {
                (Whitespace::Standard, _) if before && after => {
                    builder.literal(&format!("{text} "))
                }
                (Whitespace::Standard | Whitespace::Compact, _) | (_, Some(0)) => {
                    builder.literal(text)
                }
                _ if !before && !after => builder.literal(text),
                (_, Some(longest)) => builder.terminal(flexible((before, text, after), longest)),
                (_, None) => builder.terminal(USUAL[sign as usize].clone()),
            }
        })
    }
}
