//! Uses each name that the last release's Rust manual shows, so that a change that would break its
//! users fails to compile.

use maskwright::json_schema::{Options, Whitespace};
use maskwright::{
    BFloat16, CompiledGrammar, Error, ErrorKind, Float16, Grammar, GrammarError, Limits, Location,
    Masker, MaskerOptions, Matcher, PendingBitmasks, TokenId, Vocabulary, accepts, apply_bitmask,
};

type Made = Result<Grammar, GrammarError>;
type Outcome<T> = Result<T, Error>;

const _: [fn(&str, &Options) -> Made; 2] = [Grammar::json_schema, Grammar::structural_tag];
const _: [fn(&str, &Limits) -> Made; 3] = [Grammar::regex, Grammar::gbnf, Grammar::lark];
const _: fn(&mut Options) = |options| options.whitespace = Whitespace::Compact;
const _: fn(&Grammar, &[u8]) -> Result<bool, GrammarError> = accepts;
const _: fn(&GrammarError) -> ErrorKind = GrammarError::kind;
const _: fn(&GrammarError) -> Option<&Location> = GrammarError::location;

const _: [fn(&Vocabulary) -> usize; 2] = [Vocabulary::size, Vocabulary::bitmask_words];
const _: fn(Vocabulary, MaskerOptions) -> Masker = Masker::with_options;
const _: fn(&Masker) -> &Vocabulary = Masker::vocabulary;
const _: fn(&CompiledGrammar, usize) -> Outcome<Matcher> = CompiledGrammar::matcher_with_budget;

const _: fn(&mut Matcher, &mut [u32]) -> Outcome<()> = Matcher::fill_bitmask;
const _: fn(&mut Matcher, TokenId) -> Outcome<bool> = Matcher::accept_token;
const _: fn(&mut Matcher, usize) -> Outcome<()> = Matcher::rollback;
const _: fn(&Matcher) -> Matcher = Matcher::fork;
const _: fn(&Matcher) -> bool = Matcher::is_finished;

/// One masker serves all threads.
const _: fn(&Masker) -> &(dyn Send + Sync) = |masker| masker;

/// The generic functions, which have no single type to compare with.
#[test]
fn a_program_for_the_last_release_runs() -> Outcome<()> {
    let tokens = ["a", "b", "<stop>"].map(Vec::from).to_vec();
    let masker = Masker::new(Vocabulary::new(tokens, &[TokenId(2u32)], &[], None)?);
    let (mut matcher, mut row) = (masker.compile(&Grammar::literal("ab"))?.matcher(), [0]);

    let filled: Vec<Outcome<()>> = masker.fill_bitmasks([(Some(&mut matcher), &mut row[..])]);
    let accepted: Vec<Outcome<bool>> = masker.accept_tokens([(&mut matcher, TokenId(0))]);
    assert_eq!((filled, row, accepted), (vec![Ok(())], [0b001], vec![Ok(true)]));

    let pending: PendingBitmasks<Matcher, Vec<u32>> =
        masker.fill_bitmasks_async([(Some(matcher), vec![0])]);
    let mut done = pending.wait();
    assert_eq!(done.len(), 1);
    let (_, row, outcome): (Option<Matcher>, Vec<u32>, Outcome<()>) = done.next().unwrap();
    outcome?;

    let mut logits = ([1.0f32; 2], [Float16(0u16); 2], [BFloat16(0u16); 2]);
    apply_bitmask(&mut logits.0, &row);
    apply_bitmask(&mut logits.1, &row);
    apply_bitmask(&mut logits.2, &row);
    assert_eq!(logits.0, [f32::NEG_INFINITY, 1.0]);
    assert_eq!(logits.1, [Float16(0xfc00), Float16(0)]);
    assert_eq!(logits.2, [BFloat16(0xff80), BFloat16(0)]);
    Ok(())
}
