//! Whole masks against the oracle. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` ask for more and others.

use std::sync::LazyLock;

use maskwright::{FastPath, Grammar};
use maskwright_oracle::compare::{self, Case, Engine};
use maskwright_oracle::{Dice, Tokens, coverage, generate};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

/// Runs `property` on `cases` seeded throws of the dice, and shrinks the first that fails.
fn check(cases: u32, property: impl Fn(&mut Dice)) {
    let mut config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = cases;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(0);
    }
    let outcome = TestRunner::new(config).run(&prop::collection::vec(any::<u8>(), 700), |bytes| {
        property(&mut Dice::new(&bytes));
        Ok(())
    });
    if let Err(proptest::test_runner::TestError::Fail(reason, _)) = &outcome {
        panic!("{reason}");
    }
    outcome.unwrap();
}

/// Runs `walk` on a grammar from `write`, with a vocabulary of about `token_count` longer tokens.
fn with_grammar(
    dice: &mut Dice,
    token_count: usize,
    write: impl FnOnce(&mut Dice, &Tokens) -> Grammar,
    walk: impl FnOnce(&Case, &Engine, &mut Dice),
) {
    let tokens = generate::tokens(dice, token_count);
    let (masker, grammar) = (compare::masker(dice, &tokens), write(dice, &tokens));
    if let Some(case) = Case::new(masker.compile(&grammar), &tokens, &grammar, &grammar) {
        walk(&case, &masker, dice);
    }
}

/// Makes a test of each property, and `run_all`. A property runs once, for whichever asks first.
macro_rules! properties {
    ($($name:ident($cases:expr, $property:expr);)*) => {
        #[expect(non_upper_case_globals)]
        mod outcomes {
            use super::*;
            $(pub static $name: LazyLock<()> = LazyLock::new(|| check($cases, $property));)*
        }

        $(#[test]
        fn $name() {
            *outcomes::$name
        })*

        fn run_all() {
            $(LazyLock::force(&outcomes::$name);)*
        }
    };
}

properties! {
    masks_are_exact(600, |dice| compare::any_grammar(dice, 150, |case, dice| case.walk(dice, 14)));
    masks_are_exact_on_large_vocabularies(40, |dice| {
        let count = dice.pick(&[6000, 11_000]);
        compare::any_grammar(dice, count, |case, dice| case.walk(dice, 6));
    });
    ambiguous_grammars_are_exact(150, |dice| {
        let write = |dice: &mut Dice, _: &Tokens| generate::ambiguous_grammar(dice);
        with_grammar(dice, 200, write, |case, _, dice| case.walk(dice, 8));
    });
    distant_counts_are_exact_and_priced(150, |dice| {
        with_grammar(dice, 900, |dice, _| generate::counted_grammar(dice), |case, _, dice| {
            case.walk(dice, 10);
            let budget = 1 + dice.below(30);
            case.walk_within(dice, budget);
        });
    });
    gbnf_keeps_the_language(500, |dice| compare::through_gbnf(dice, 60, 12));
    budgets_narrow_masks_and_are_met(300, |dice| {
        let budget = 1 + dice.below(10);
        compare::any_grammar(dice, 100, |case, dice| case.walk_within(dice, budget));
    });
    schemas_that_owe_much_finish_in_tight_budgets(30, compare::tight_budgets);
    unique_objects_differ_in_any_key_order(30, compare::unique_objects);
    batches_and_drafts_are_exact(60, |dice| {
        with_grammar(dice, 150, generate::grammar, |case, masker, dice| {
            case.walk_in_batches(masker, dice, 4);
        });
    });
    settled_marks_are_those_of_a_parse(500, |dice| {
        with_grammar(dice, 60, generate::marked_grammar, |case, _, dice| {
            case.walk_past_marks(dice, 30);
        });
    });
    long_rollbacks_restore_masks(16, |dice| {
        with_grammar(dice, 30, generate::endless_grammar, |case, _, dice| {
            case.walk_far_and_back(dice);
        });
    });
    grammars_and_threads_share_a_masker(15, share_a_masker);
}

fn share_a_masker(dice: &mut Dice) {
    let tokens = generate::tokens(dice, 1200);
    let masker = compare::masker(dice, &tokens);
    let grammars = dice.several(4, 4, |dice| generate::grammar(&mut dice.spawn(500), &tokens));
    let compiled: Vec<_> = grammars.iter().map(|grammar| masker.compile(grammar)).collect();
    std::thread::scope(|scope| {
        for mut dice in dice.several(3, 3, |dice| dice.spawn(500)) {
            let (tokens, cases) = (&tokens, grammars.iter().zip(&compiled));
            scope.spawn(move || {
                for (grammar, compiled) in cases {
                    if let Some(case) = Case::new(compiled.clone(), tokens, grammar, grammar) {
                        case.walk(&mut dice, 5);
                    }
                }
            });
        }
    });
}

/// The floors are about half of what the default cases reach. Below them, the properties above have
/// come to pass by comparing little, or a fast path is no longer under the oracle.
#[test]
fn the_properties_reach_every_fast_path_and_enough_cases() {
    run_all();
    let floors = [
        ("grammars compared", 800),
        ("masks compared", 7000),
        ("quick masks", 7000),
        ("masks after a quick attempt", 500),
        ("masks under a budget", 500),
        ("schemas under tight budgets", 8),
        ("unique arrays that ran out of items", 8),
        ("rows of batches", 250),
        ("rows of drafts", 80),
        ("marks", 200),
        ("long rollbacks", 12),
    ];
    let mut floors = Vec::from(floors.map(|(event, floor)| (event.to_owned(), floor)));
    for path in FastPath::ALL {
        floors.push((format!("maskers that took {path:?}"), 3));
        floors.push((format!("maskers without {path:?}"), 200));
    }
    let counts = coverage::counts();
    println!("{counts:#?}");
    floors.retain(|(event, floor)| counts.get(event).is_none_or(|count| count < floor));
    assert!(floors.is_empty(), "these floors were not reached: {floors:?}");
}
