//! Whole masks against the oracle. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` ask for more and others.

use maskwright_oracle::compare::{self, Case};
use maskwright_oracle::{Dice, generate};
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

#[test]
fn masks_are_exact() {
    check(600, |dice| compare::any_grammar(dice, 150, |case, dice| case.walk(dice, 14)));
}

#[test]
fn masks_are_exact_on_large_vocabularies() {
    check(60, |dice| compare::any_grammar(dice, 6000, |case, dice| case.walk(dice, 8)));
}

#[test]
fn distant_counts_are_exact_and_priced() {
    check(150, |dice| {
        let tokens = generate::tokens(dice, 900);
        let (masker, grammar) = (compare::masker(dice, &tokens), generate::counted_grammar(dice));
        if let Some(case) = Case::new(masker.compile(&grammar), &tokens, &grammar, &grammar) {
            case.walk(dice, 10);
            let budget = 1 + dice.below(30);
            case.walk_within(dice, budget);
        }
    });
}

#[test]
fn gbnf_keeps_the_language() {
    check(500, |dice| compare::through_gbnf(dice, 60, 12));
}

#[test]
fn budgets_narrow_masks_and_are_met() {
    check(300, |dice| {
        let budget = 1 + dice.below(10);
        compare::any_grammar(dice, 100, |case, dice| case.walk_within(dice, budget));
    });
}

#[test]
fn grammars_and_threads_share_a_masker() {
    check(15, |dice| {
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
    });
}
