//! The directives that take JSON: `%json`, `%regex` and `%llguidance`.

use crate::fuse::Scanner;
use crate::ir::{Builder, ExprId};
use crate::json_schema::Value;
use crate::json_schema::{self, Options, Whitespace};
use crate::regular::Regex;
use crate::{GrammarError, Result};

/// Reads one JSON object or boolean, and hands it to `work`, whose errors are placed there.
fn with_value<T>(scanner: &mut Scanner<'_>, work: impl FnOnce(&Value) -> Result<T>) -> Result<T> {
    scanner.take_while(char::is_whitespace);
    let at = scanner.at;
    if !scanner.eat("true") && !scanner.eat("false") {
        scanner.expect("{")?;
        let (mut depth, mut in_string) = (1, false);
        while depth > 0 {
            match (scanner.take(), in_string) {
                (None, _) => return Err(scanner.invalid(at, "this JSON has no closing `}`")),
                (Some('"'), _) => in_string = !in_string,
                (Some('\\'), true) => drop(scanner.take()),
                (Some('{'), false) => depth += 1,
                (Some('}'), false) => depth -= 1,
                _ => {}
            }
        }
    }
    json_schema::with_json(&scanner.source[at..scanner.at], scanner.limits, |value| work(value))
        .map_err(|error| scanner.locate_within(error, at))
}

/// The schema gets a rule, since a template may use it many times.
pub(super) fn json(scanner: &mut Scanner<'_>, builder: &mut Builder) -> Result<ExprId> {
    let mut options = Options { limits: scanner.limits.clone(), ..Options::default() };
    let written = builder.definition().exprs.len();
    let body = with_value(scanner, |schema| {
        if let Some(settings) = schema.get("x-guidance") {
            options.whitespace = whitespace(settings)?;
        }
        json_schema::emit(builder, schema, &options, None)
    })?;
    scanner.spend(builder.definition().exprs.len() - written)?;
    Ok(builder.shared("json", body))
}

/// The style that llguidance's settings inside a schema ask for.
fn whitespace(settings: &Value) -> Result<Whitespace> {
    let separator = |name| settings.get(name).and_then(Value::as_str);
    let flexible = settings["whitespace_flexible"].as_bool() != Some(false);
    match (separator("item_separator").unwrap_or(","), separator("key_separator").unwrap_or(":")) {
        _ if separator("whitespace_pattern").is_some() => None,
        (",", ":") if flexible => Some(Whitespace::Flexible),
        (",", ":") => Some(Whitespace::Compact),
        (", ", ": ") if !flexible => Some(Whitespace::Standard),
        _ => None,
    }
    .ok_or_else(|| {
        GrammarError::unsupported(
            "`x-guidance` may only ask for flexible whitespace, for none, or for the separators \
             \", \" and \": \"; remove its other whitespace settings",
        )
    })
}

pub(super) fn substring(scanner: &mut Scanner<'_>) -> Result<Regex> {
    with_value(scanner, |value| {
        let entry =
            value.as_object().filter(|map| map.len() == 1).and_then(|map| map.iter().next());
        let chunks = match entry {
            Some(("substring_chunks", Value::Array(chunks))) => {
                chunks.iter().map(Value::as_str).collect()
            }
            Some(("substring_words", Value::String(text))) => Some(words(text)),
            Some(("substring_chars", Value::String(text))) => {
                Some(text.split_inclusive(|_| true).collect())
            }
            _ => None,
        };
        chunks.map(|chunks: Vec<_>| Regex::substrings(&chunks)).ok_or_else(|| {
            GrammarError::invalid(
                "`%regex` takes one key: `substring_chunks` with a list of strings, or \
                 `substring_words` or `substring_chars` with a string",
            )
        })
    })
}

/// Splits `text` into runs of word characters, of whitespace, and of anything else.
fn words(mut text: &str) -> Vec<&str> {
    let kind = |c: char| (c.is_whitespace(), c.is_alphanumeric() || c == '_');
    let mut runs = Vec::new();
    while let Some(first) = text.chars().next() {
        let run;
        (run, text) = text.split_at(text.find(|c| kind(c) != kind(first)).unwrap_or(text.len()));
        runs.push(run);
    }
    runs
}

/// Passes the settings that describe what happens here anyway.
pub(super) fn check_settings(scanner: &mut Scanner<'_>) -> Result<()> {
    with_value(scanner, |settings| {
        for (name, value) in settings.as_object().into_iter().flatten() {
            match (name, value.as_bool()) {
                ("no_forcing", Some(_))
                | ("allow_initial_skip", Some(true))
                | ("allow_invalid_utf8" | "ignore_once", Some(false)) => {}
                _ => {
                    let name = GrammarError::excerpt(name);
                    let message = format!("this value of `{name}` is not supported; remove it");
                    return Err(GrammarError::unsupported(message));
                }
            }
        }
        Ok(())
    })
}
