//! Any text as a JSON Schema.
#![no_main]

use maskwright::Grammar;
use maskwright_fuzz::{exercise, options};

libfuzzer_sys::fuzz_target!(|text: &str| exercise(text, Grammar::json_schema(text, &options())));
