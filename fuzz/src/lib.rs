//! What the fuzz targets share.

pub mod schemas;

use std::sync::LazyLock;

use maskwright::json_schema::Options;
use maskwright::{Error, Grammar, GrammarError, Masker, MaskerOptions, TokenId};
use maskwright_oracle::compare::{self, Case};
use maskwright_oracle::{Dice, Kind, Tokens, generate};

static TOKENS: LazyLock<Tokens> = LazyLock::new(|| generate::tokens(&mut Dice::new(&[]), 40));

/// One for the whole run, so that its cache is shared and evicted as a server's is.
static MASKER: LazyLock<Masker> = LazyLock::new(|| {
    let mut settings = MaskerOptions::default();
    (settings.threads, settings.cache_bytes, settings.limits) =
        (Some(1), 1 << 20, options().limits);
    Masker::with_options(TOKENS.vocabulary(), settings)
});

/// Tight limits, which keep each run short and are reached often.
pub fn options() -> Options {
    let mut options = Options::default();
    options.limits.nesting = 40;
    options.limits.normalization_work = 50_000;
    options.limits.automaton_states = 20_000;
    options.limits.mask_work = 1_000_000;
    options
}

/// Checks what a parser made of `text`: a short, clean message, or a grammar with exact masks.
pub fn exercise(text: &str, parsed: Result<Grammar, GrammarError>) {
    match parsed {
        Err(error) => {
            // An error that lists several constructs has a line for each.
            for line in error.to_string().split(";\n") {
                assert!(
                    line.chars().count() < 1500 && !line.contains(char::is_control),
                    "{line:?}"
                );
            }
        }
        Ok(grammar) => {
            let seed = text.bytes().fold(0u16, |seed, byte| seed.rotate_left(3) ^ u16::from(byte));
            let dice = &mut Dice::new(&seed.to_le_bytes()).spawn(300);
            match Case::new(MASKER.compile(&grammar), &TOKENS, &grammar, &grammar) {
                Some(case) => case.walk(dice, 4),
                None => drop(write_output(&grammar, dice)),
            }
        }
    }
}

/// A random finished output, which a token budget keeps short. `None` if the grammar has no short
/// one, or passes a limit.
pub fn write_output(grammar: &Grammar, dice: &mut Dice) -> Option<Vec<u8>> {
    let compiled = MASKER.compile(grammar).ok()?;
    let mut matcher = match compiled.matcher_with_budget(20 + dice.below(30)) {
        Err(Error::BudgetTooSmall { needed: needed @ ..200, .. }) => {
            compiled.matcher_with_budget(needed + 10).ok()?
        }
        matcher => matcher.ok()?,
    };
    let mut output = Vec::new();
    while !matcher.is_finished() {
        let allowed = compare::mask(&mut matcher).ok()?;
        assert!(!allowed.is_empty(), "a dead end after '{}'\n{grammar}", output.escape_ascii());
        let entry = |id: u32| &TOKENS.entries[id as usize];
        let mut lively = allowed.clone();
        lively.retain(|&id| {
            entry(id).1.len() == 1 && b"{}[]\",:abc012-.tn".contains(&entry(id).1[0])
        });
        let any = lively.is_empty() || dice.one_in(5);
        let id = dice.pick(if any { &allowed } else { &lively });
        assert!(matcher.accept_token(TokenId(id)).ok()?, "an allowed token is refused\n{grammar}");
        output.extend(entry(id).1.iter().filter(|_| entry(id).0 == Kind::Ordinary));
    }
    Some(output)
}
