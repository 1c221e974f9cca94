//! JSON's punctuation, each sign fused with the whitespace that may surround it.

use std::sync::LazyLock;

use crate::ir::{Builder, ExprId};
use crate::json_schema::{Options, Whitespace};
use crate::regular::{Regex, Terminal, classes};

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

/// From this depth on, natural whitespace is the same at every depth.
pub(super) const DEEPEST: usize = 5;
/// Natural whitespace indents by at most this many spaces, or one tab, for each level.
const WIDEST_INDENT: u32 = 8;

/// By depth, and then by sign.
static NATURAL: LazyLock<[[Terminal; 9]; DEEPEST + 1]> = LazyLock::new(|| {
    std::array::from_fn(|depth| SIGNS.map(|sign| Terminal::text(natural(sign, depth))))
});

/// A sign as people write it inside `depth` arrays and objects: bare, with one space, or at a line
/// break. A model that would rather not go on has a few characters to spend, and not a hundred.
fn natural((before, text, after): (bool, &str, bool), depth: usize) -> Regex {
    let space = || Regex::literal(" ");
    let gap = |levels: usize| {
        let (spaces, tabs) = match depth {
            DEEPEST => (LONGEST_GAP, LONGEST_GAP / 4),
            _ => (WIDEST_INDENT * levels as u32, levels as u32),
        };
        let tab = Regex::literal("\t");
        let indent = Regex::choice([space().repeat(0, Some(spaces)), tab.repeat(0, Some(tabs))]);
        let line = [Regex::literal("\r").optional(), Regex::literal("\n"), indent];
        Regex::choice([space(), Regex::sequence(line)]).optional()
    };
    let sign = Regex::literal(text);
    match text {
        // Tokenizers put a space before a first word, and templates a blank line after reasoning.
        "" => Regex::choice([space(), Regex::literal("\n").repeat(0, Some(2))]),
        ":" => Regex::sequence([sign, space().optional()]),
        _ if after => Regex::sequence([sign, gap(depth)]),
        _ if before => Regex::sequence([gap(depth.saturating_sub(1)), sign]),
        _ => sign,
    }
}

/// The signs that one grammar has used so far, by depth where the whitespace depends on it.
#[derive(Default)]
pub(super) struct Punctuation([[Option<ExprId>; 9]; DEEPEST + 1]);

impl Punctuation {
    pub fn get(
        &mut self,
        sign: Sign,
        depth: usize,
        builder: &mut Builder,
        options: &Options,
    ) -> ExprId {
        let (before, text, after) = SIGNS[sign as usize];
        let depth = if options.whitespace == Whitespace::Natural { depth } else { 0 };
        *self.0[depth][sign as usize].get_or_insert_with(|| {
            match (options.whitespace, options.max_whitespace) {
                (Whitespace::Standard, _) if before && after => {
                    builder.literal(&format!("{text} "))
                }
                (Whitespace::Standard | Whitespace::Compact, _) | (_, Some(0)) => {
                    builder.literal(text)
                }
                _ if !before && !after => builder.literal(text),
                (_, Some(longest)) => builder.terminal(flexible((before, text, after), longest)),
                (Whitespace::Natural, None) => {
                    builder.terminal(NATURAL[depth][sign as usize].clone())
                }
                _ => builder.terminal(USUAL[sign as usize].clone()),
            }
        })
    }
}
