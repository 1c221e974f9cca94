//! Any text as Lark.
#![no_main]

use maskwright::Grammar;
use maskwright_fuzz::{exercise, options};

libfuzzer_sys::fuzz_target!(|text: &str| exercise(text, Grammar::lark(text, &options().limits)));
