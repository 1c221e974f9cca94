//! Tight token budgets against the oracle, over schemas that compose what an output can owe.
#![no_main]

use maskwright_oracle::{Dice, compare};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| compare::tight_budgets(&mut Dice::new(bytes)));
