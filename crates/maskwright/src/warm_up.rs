//! Builds the tables that nearly every JSON grammar needs, before the first request waits for them.

use std::sync::Arc;

use crate::fast_path::FastPath;
use crate::json_schema::Options;
use crate::program::Names;
use crate::shared::Shared;
use crate::{CompiledGrammar, Error, Grammar};

/// Below these sizes tables are built in no time, or would not be kept.
const FEWEST_TOKENS: usize = 10_000;
const FEWEST_CACHE_BYTES: usize = 32 << 20;

/// Schemas, each with a text that takes a matcher through its common states.
const SAMPLES: &[(&str, &str)] = &[
    (
        "{}",
        r#"{"a": [1, -20.125e+10, 1234567890123, true, null, "é東\n\u00e9", {}, []], "b": {"c": 0.5}}"#,
    ),
    (
        r#"{"properties": {"a": {"type": "integer"}, "b": {"type": "string", "minLength": 1}}}"#,
        r#"{"a": -12345678901, "b": "cd", "e": {}}"#,
    ),
    (r#"{"maxLength": 20}"#, r#""abcdefghijklmnopqrst""#),
    (r#"{"format": "date-time"}"#, r#""2020-01-01T00:00:00.000+00:00""#),
    (r#"{"format": "date"}"#, r#""2020-01-01""#),
    (r#"{"format": "email"}"#, r#""first.last@mail.example.com""#),
    (r#"{"format": "uri"}"#, r#""https://www.example.com/a/b.c?d=e#f""#),
    (r#"{"format": "uuid"}"#, r#""00000000-0000-4000-8000-000000000000""#),
];

pub(crate) fn run(shared: &Arc<Shared>, cache_bytes: usize) {
    if shared.vocabulary.size() >= FEWEST_TOKENS
        && cache_bytes >= FEWEST_CACHE_BYTES
        && shared.paths.take(FastPath::WarmUp)
    {
        // If the vocabulary or the limits rule a sample out, only its head start is lost.
        SAMPLES.iter().for_each(|(schema, text)| _ = follow(shared, schema, text));
        shared.forget_lookups();
    }
}

fn follow(shared: &Arc<Shared>, schema: &str, text: &str) -> Result<(), Error> {
    let compiled = CompiledGrammar::new(
        &Grammar::json_schema(schema, &Options::default())?,
        shared.clone(),
        Names::Tokens,
    )?;
    let (mut matcher, mut row) = (compiled.matcher(), vec![0; shared.vocabulary.bitmask_words()]);
    for byte in text.bytes().take_while(|_| compiled.has_output()) {
        matcher.fill_bitmask(&mut row)?;
        matcher.accept_bytes(&[byte])?;
    }
    Ok(())
}
