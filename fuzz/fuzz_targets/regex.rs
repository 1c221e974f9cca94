//! Any text as a pattern: in Python's dialect, and in ECMA-262's inside a schema.
#![no_main]

use maskwright::Grammar;
use maskwright_fuzz::{exercise, options};

libfuzzer_sys::fuzz_target!(|text: &str| {
    exercise(text, Grammar::regex(text, &options().limits));
    let schema = serde_json::json!({"type": "string", "pattern": text});
    exercise(text, Grammar::json_schema(&schema.to_string(), &options()));
});
