//! Any text as a structural tag.
#![no_main]

use maskwright::Grammar;
use maskwright_fuzz::{exercise, options};

libfuzzer_sys::fuzz_target!(|text: &str| exercise(text, Grammar::structural_tag(text, &options())));
