//! Masks against the oracle, over random grammars, vocabularies, rollbacks, forks and budgets.
#![no_main]

use maskwright_oracle::{Dice, compare};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let dice = &mut Dice::new(bytes);
    match dice.below(32) {
        0..18 => compare::any_grammar(dice, 80, |case, dice| case.walk(dice, 10)),
        18..24 => compare::through_gbnf(dice, 40, 10),
        24..31 => compare::any_grammar(dice, 80, |case, dice| case.walk_within(dice, 5)),
        _ => compare::any_grammar(dice, 3000, |case, dice| case.walk(dice, 4)),
    }
});
