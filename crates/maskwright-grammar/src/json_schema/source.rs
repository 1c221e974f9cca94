//! Reads JSON text within the limits.

use std::ops::Deref;

use serde::Deserialize;
use serde_json::Value;

use crate::{GrammarError, Limits, Result};

/// Native stack for one level of nesting, in the parser or in `Value`'s destructor.
const STACK_PER_LEVEL: usize = 2 << 10;
/// Levels of room for the frames around the recursion.
const SPARE_LEVELS: usize = 24;

/// A JSON value that can be dropped on a small stack.
#[derive(Debug)]
pub(crate) struct Json {
    value: Value,
    depth: usize,
}

impl Deref for Json {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.value
    }
}

impl Drop for Json {
    fn drop(&mut self) {
        with_stack_for(self.depth, || self.value = Value::Null);
    }
}

pub(super) fn with_stack_for<T>(depth: usize, work: impl FnOnce() -> T) -> T {
    let needed = (depth + SPARE_LEVELS) * STACK_PER_LEVEL;
    stacker::maybe_grow(needed, needed + (64 << 10), work)
}

/// Parses `text`, which may start with a byte order mark.
pub(crate) fn parse_json(text: &str, limits: &Limits) -> Result<Json> {
    limits.check_source(text)?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let depth = nesting(text, limits)?;
    let parsed = with_stack_for(depth, || {
        let mut parser = serde_json::Deserializer::from_str(text);
        parser.disable_recursion_limit();
        Value::deserialize(&mut parser).and_then(|value| parser.end().map(|()| value))
    });
    parsed.map(|value| Json { value, depth }).map_err(|error| malformed(text, &error))
}

/// How deep the brackets of `text` nest.
fn nesting(text: &str, limits: &Limits) -> Result<usize> {
    let bytes = text.as_bytes();
    let (mut at, mut depth, mut deepest) = (0, 0usize, 0);
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'[' | b'{' => {
                depth += 1;
                deepest = deepest.max(depth);
                limits.check_nesting(depth).map_err(|error| error.in_text(text, at))?;
            }
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'"' => loop {
                let rest = bytes.get(at + 1..).unwrap_or_default();
                let Some(found) = memchr::memchr2(b'"', b'\\', rest) else { return Ok(deepest) };
                at += 1 + found;
                if bytes[at] == b'"' {
                    break;
                }
                at += 1;
            },
            _ => {}
        }
        at += 1;
    }
    Ok(deepest)
}

fn malformed(text: &str, error: &serde_json::Error) -> GrammarError {
    let line_start: usize =
        text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    let offset = line_start + error.column().saturating_sub(1);
    let full = error.to_string();
    let cause = full.split(" at line ").next().unwrap_or_default();
    let rest = text.get(offset..).unwrap_or_default();
    let advice = if text.contains('\0') {
        "; it looks like UTF-16, so save it as UTF-8"
    } else if error.is_eof() {
        "; the text ends too soon"
    } else if rest.starts_with(['/', '#']) {
        "; JSON has no comments"
    } else if rest.starts_with('\'') {
        "; JSON strings take double quotes"
    } else if ["True", "False", "None", "NaN", "Infinity"].iter().any(|&it| rest.starts_with(it)) {
        "; JSON has true, false and null, and only finite numbers"
    } else {
        ""
    };
    GrammarError::invalid(format!("not valid JSON: {cause}{advice}")).in_text(text, offset)
}
