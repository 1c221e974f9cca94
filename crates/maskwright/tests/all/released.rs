//! Uses each public item of the last release, so that a change that would break its users fails
//! to compile. Add to this file after a release, and change nothing in it.

use std::fmt::{Debug, Display};
use std::hash::Hash;

use maskwright::json_schema::{KeyOrder, Options, Whitespace};
use maskwright::{
    BFloat16, CacheInfo, CompiledGrammar, Error, ErrorKind, Float16, Grammar, GrammarError, Limits,
    Location, Logit, Masker, MaskerOptions, Matcher, PendingBitmasks, TokenId, Vocabulary, accepts,
    apply_bitmask,
};

type Made = Result<Grammar, GrammarError>;
type Outcome<T> = Result<T, Error>;
type Encode<'e> = &'e mut dyn FnMut(&str) -> Option<Vec<TokenId>>;
type Ids<'i> = &'i [TokenId];

const _: fn(&str) -> Grammar = Grammar::literal;
const _: fn(&[&str]) -> Made = Grammar::choice;
const _: fn(&str) -> Made = Grammar::token;
const _: fn(u32) -> Grammar = Grammar::token_id;
const _: fn(&[&str], Option<u32>) -> Made = Grammar::text;
const _: fn(&[Grammar]) -> Grammar = Grammar::sequence;
const _: fn(&[Grammar]) -> Made = Grammar::any_of;
const _: fn(&Grammar, u32, Option<u32>) -> Made = Grammar::repeat;
const _: fn() -> Grammar = Grammar::json_object;
const _: [fn(&str, &Options) -> Made; 2] = [Grammar::json_schema, Grammar::structural_tag];
const _: [fn(&str, &Limits) -> Made; 3] = [Grammar::regex, Grammar::gbnf, Grammar::lark];
const _: fn(&Grammar, &[u8]) -> Result<bool, GrammarError> = accepts;

const _: fn(&GrammarError) -> ErrorKind = GrammarError::kind;
const _: fn(&GrammarError) -> Option<&Location> = GrammarError::location;
const _: fn(&GrammarError) -> &str = GrammarError::message;
const _: fn(GrammarError) -> Error = Error::from;

#[expect(clippy::type_complexity, reason = "the signature is what is checked")]
const _: fn(Vec<Vec<u8>>, Ids, Ids, Option<usize>) -> Outcome<Vocabulary> = Vocabulary::new;
const _: [fn(&Vocabulary) -> usize; 2] = [Vocabulary::size, Vocabulary::bitmask_words];
const _: fn(&Vocabulary) -> Ids = Vocabulary::stop_token_ids;
const _: fn(&Vocabulary, TokenId) -> Option<&[u8]> = Vocabulary::token_bytes;
const _: fn(&Vocabulary, TokenId) -> bool = Vocabulary::is_special;

const _: fn(Vocabulary) -> Masker = Masker::new;
const _: fn(Vocabulary, MaskerOptions) -> Masker = Masker::with_options;
const _: fn(&Masker) -> &Vocabulary = Masker::vocabulary;
const _: fn(&Masker, &Grammar) -> Result<CompiledGrammar, GrammarError> = Masker::compile;
const _: fn(&Masker) -> CacheInfo = Masker::cache_info;

const _: fn(&CompiledGrammar) -> &Vocabulary = CompiledGrammar::vocabulary;
const _: fn(&CompiledGrammar) -> Matcher = CompiledGrammar::matcher;
const _: fn(&CompiledGrammar, usize) -> Outcome<Matcher> = CompiledGrammar::matcher_with_budget;

const _: fn(&Matcher) -> &Vocabulary = Matcher::vocabulary;
const _: fn(&mut Matcher, &mut [u32]) -> Outcome<()> = Matcher::fill_bitmask;
const _: fn(&mut Matcher, TokenId) -> Outcome<bool> = Matcher::accept_token;
const _: fn(&mut Matcher, &[u8]) -> Outcome<bool> = Matcher::accept_bytes;
const _: fn(&mut Matcher, Ids) -> Outcome<usize> = Matcher::validate_tokens;
const _: fn(&mut Matcher, usize) -> Outcome<()> = Matcher::rollback;
const _: fn(&Matcher) -> Matcher = Matcher::fork;
const _: fn(&mut Matcher) = Matcher::reset;
const _: fn(&mut Matcher) -> Outcome<bool> = Matcher::is_complete;
const _: [fn(&Matcher) -> bool; 2] = [Matcher::is_finished, Matcher::budget_was_binding];
const _: fn(&mut Matcher) -> Outcome<Vec<u8>> = Matcher::forced_bytes;
const _: fn(&mut Matcher, Encode) -> Outcome<Vec<TokenId>> = Matcher::forced_tokens;

/// Holds that each of the types implements the traits, and may be sent between threads.
macro_rules! implement {
    ($traits:tt for $($kind:ty),*) => { $(implement!(@ $traits $kind);)* };
    (@ [$($traits:tt)*] $kind:ty) => {
        const _: fn() = || {
            fn check<T: Send + Sync + Unpin + $($traits)*>() {}
            check::<$kind>();
        };
    };
}

implement!([Debug] for Masker, Matcher);
implement!([Debug + Clone] for Grammar, Vocabulary, CompiledGrammar);
implement!([Debug + Clone + Default] for MaskerOptions, Options);
implement!([Debug + Clone + Default + Eq] for Limits);
implement!([Debug + Copy + Default + Eq] for Whitespace, KeyOrder);
implement!([Debug + Copy + Eq] for CacheInfo, ErrorKind, Float16, BFloat16);
implement!([Debug + Copy + Ord + Hash] for TokenId);
implement!([Debug + Clone + Eq + Display] for Location);
implement!([Clone + Eq + std::error::Error] for Error, GrammarError);
implement!([Display] for Grammar);
implement!([Logit] for f32, Float16, BFloat16);

const _: fn(Options, MaskerOptions, CacheInfo) = |json, masker, cache| {
    let _: (Whitespace, KeyOrder, Limits) = (json.whitespace, json.key_order, json.limits);
    let _: [bool; 3] = [json.closed_objects, json.assert_formats, json.lenient];
    let _: Vec<(String, String)> = json.documents;
    let _: (Option<usize>, usize) = (masker.threads, masker.cache_bytes);
    let _: (usize, u64, u64) = (cache.bytes, cache.hits, cache.misses);
    let limits: Limits = masker.limits;
    let _: [usize; 3] = [limits.source_bytes, limits.nesting, limits.normalization_work];
    let _: [usize; 3] = [limits.automaton_states, limits.mask_work, limits.number_digits];
};

const _: fn(GrammarError) = |error| {
    let _ = [ErrorKind::Invalid, ErrorKind::Unsupported, ErrorKind::Limit, ErrorKind::Interrupted];
    let _ = [Location::Pointer(String::new()), Location::Text { line: 1usize, column: 1usize }];
    let _ = [
        Error::Grammar(error),
        Error::TokenOutOfRange { id: 0u32, size: 0usize },
        Error::InvalidArgument(String::new()),
        Error::BudgetTooSmall { max_tokens: 0usize, needed: 0usize },
    ];
};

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
