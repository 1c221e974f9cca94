//! Builds tables before a mask waits for them: those of JSON when a masker starts, and the first
//! ones of each new terminal when a grammar is compiled.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use maskwright_grammar::regular::ByteSet;
use maskwright_grammar::work::Meter;
use rustc_hash::FxHashSet;

use crate::json_schema::Options;
use crate::program::{Names, Node, TerminalId};
use crate::shared::Shared;
use crate::tables::{Source, TableQuery};
use crate::vocabulary::Trie;
use crate::{CompiledGrammar, Error, Grammar, Limits, Result};

/// Below these sizes tables are built in no time, or would not be kept.
const FEWEST_TOKENS: usize = 10_000;
const FEWEST_CACHE_BYTES: usize = 32 << 20;

/// The steps of a head start. On the caller's thread it takes about half a millisecond, which covers
/// a pattern such as a date's. In the background it may take as long as a model's forward pass.
pub(crate) const SHORT_HEAD_START: usize = 25_000;
pub(crate) const LONG_HEAD_START: usize = 800_000;
/// A short one grows by this for each terminal, so that it reaches the first table of each.
pub(crate) const STEPS_PER_TERMINAL: usize = 1_000;

/// Natural whitespace, and so JSON's punctuation, differs from depth to depth down to here.
const NESTED_LEVELS: usize = 5;
const NESTED_SCHEMA: &str = r##"{
    "properties": {"i": {"type": "integer"}, "a": {"$ref": "#"}, "o": {"$ref": "#"}},
    "items": {"$ref": "#"}
}"##;
/// Each length that a bounded string has left needs a table, up to that of the longest tokens.
const LONGEST_BOUND: usize = 128;
/// So does each length that it still owes. This is a SHA-256 digest's, in hexadecimal.
const LONGEST_MINIMUM: usize = 64;
/// A number's state counts its digits, on each side of the point.
const NUMBER_SCHEMAS: [&str; 2] = ["{}", r#"{"items": {"type": "number", "minimum": 0}}"#];
const NUMBERS: [&str; 3] = ["0.1234567890123456", "1.2345678901234567", "12.345678901234567"];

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
    (r#"{"items": {"type": "string"}, "uniqueItems": true}"#, r#"["ab", "cd"]"#),
    (r#"{"items": {"type": "integer", "minimum": 0}}"#, "[0, 1234567890]"),
    (r#"{"items": {"type": "integer", "minimum": 1}}"#, "[1234567890]"),
    (r#"{"items": {"type": "number", "minimum": 0}}"#, "[0.5, 1234567.125]"),
    (r#"{"items": {"pattern": "a"}}"#, r#"["ab"]"#),
    (r#"{"format": "date-time"}"#, r#""2020-01-01T00:00:00.000+00:00""#),
    (r#"{"format": "time"}"#, r#""00:00:00Z""#),
    (r#"{"format": "hostname"}"#, r#""www.my-example.com""#),
    (r#"{"format": "ipv4"}"#, r#""192.168.10.1""#),
    (r#"{"format": "regex"}"#, r#""^[a-z]+(b|c)$""#),
    (r#"{"format": "uri-reference"}"#, r#""https://www.example.com/a/b.c?d=e#f""#),
    (r#"{"format": "date"}"#, r#""2020-01-01""#),
    (r#"{"format": "email"}"#, r#""first.last@mail.example.com""#),
    (r#"{"format": "uri"}"#, r#""https://www.example.com/a/b.c?d=e#f""#),
    (r#"{"format": "uuid"}"#, r#""00000000-0000-4000-8000-000000000000""#),
];

pub(crate) fn is_worth_it(shared: &Shared, cache_bytes: usize) -> bool {
    shared.vocabulary.size() >= FEWEST_TOKENS && cache_bytes >= FEWEST_CACHE_BYTES
}

pub(crate) fn run(shared: &Arc<Shared>) {
    // If the vocabulary or the limits rule a sample out, only its head start is lost.
    SAMPLES.iter().for_each(|(schema, text)| _ = follow(shared, schema, text));
    let bounded = format!(r#"{{"items": {{"maxLength": {LONGEST_BOUND}}}}}"#);
    _ = follow(shared, &bounded, &format!(r#"["{}"]"#, "a".repeat(LONGEST_BOUND)));
    let (least, text) = (format!(r#""minLength": {LONGEST_MINIMUM}"#), "a".repeat(LONGEST_MINIMUM));
    for bounds in [format!(r#"{least}, "maxLength": {LONGEST_MINIMUM}"#), least] {
        _ = follow(shared, &format!(r#"{{"items": {{{bounds}}}}}"#), &format!(r#"["{text}"]"#));
    }
    for schema in NUMBER_SCHEMAS {
        NUMBERS.iter().for_each(|number| _ = follow(shared, schema, &format!("[{number}]")));
    }
    _ = follow(shared, NESTED_SCHEMA, &nested_text());
    shared.forget_lookups();
}

/// For [`NESTED_SCHEMA`]: each common kind of value, within each sequence of arrays and objects.
fn nested_text() -> String {
    let deepen = |(array, object), _| {
        (
            format!(r#"["", 1.5, {array}, {object}]"#),
            format!(r#"{{"i": 1, "a": {array}, "o": {object}, "s": "", "n": 1.5}}"#),
        )
    };
    (0..NESTED_LEVELS).fold(("[]".to_owned(), "{}".to_owned()), deepen).1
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

/// The terminals in use whose automata no earlier grammar had.
pub(crate) fn new_terminals(compiled: &CompiledGrammar) -> Vec<TerminalId> {
    let program = &compiled.0.program;
    // Nodes are lowered from the end backwards.
    let used = program.nodes.iter().rev().filter_map(|node| match *node {
        Node::Terminal { terminal, .. } => Some(terminal),
        Node::Other { list, class } => Some(program[list].others[class as usize].key),
        _ => None,
    });
    let is_new = |it: &AtomicBool| it.load(Relaxed) && it.swap(false, Relaxed);
    used.filter(|&id| is_new(&program[id].automaton.is_new)).collect()
}

/// Builds the tables of `terminals`, nearest their starts first. It fails once `steps` are spent.
pub(crate) fn head_start(
    compiled: &CompiledGrammar,
    terminals: &[TerminalId],
    steps: usize,
) -> Result<()> {
    let (shared, program) = (&compiled.0.shared, &compiled.0.program);
    let mut limits = Limits::default();
    limits.mask_work = shared.paths.threshold(steps, 2000).min(shared.limits.mask_work);
    let (_fuel, mut met) = (Meter::mask(&limits), FxHashSet::default());
    let source = Source { trie: shared.vocabulary.trie(), node: Trie::ROOT, depth: 0 };
    let terminals = terminals.iter().map(|&id| &program[id]);
    let mut open = VecDeque::from_iter(
        terminals.filter(|it| !it.counts_tokens).map(|it| (it, it.start, it.window)),
    );
    while let Some((terminal, state, window)) = open.pop_front() {
        let (automaton, followers) = (&terminal.automaton, terminal.followers);
        shared.tables.build(
            source,
            automaton,
            TableQuery { state, window, without: None, followers },
        )?;
        // Few tokens end within an escape, or within a character.
        let usual = ByteSet::ASCII & !ByteSet::from_iter(*b"\\");
        for byte in automaton.classes_among(usual).filter_map(|class| class.first()) {
            let next = automaton.step(state, window, byte)?;
            let next = next.filter(|next| met.insert((automaton.id, next.0)));
            open.extend(next.map(|(state, window)| (terminal, state, window)));
        }
    }
    Ok(())
}
