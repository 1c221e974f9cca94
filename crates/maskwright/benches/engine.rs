//! The engine without Python: compiling, masks that must build their tables, and masks that find them.
//!
//! Run `cargo bench -p maskwright --bench engine`. The vocabulary is synthetic, unless
//! `MASKWRIGHT_TIKTOKEN` holds the absolute path of a `.tiktoken` ranks file.

#![allow(missing_docs, reason = "`criterion_group!` makes a public function")]

use std::collections::{BTreeSet, HashMap};
use std::hint::black_box;

use base64::prelude::{BASE64_STANDARD, Engine};
use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use maskwright::{
    CompiledGrammar, Grammar, GrammarError, Limits, Masker, TokenId, Vocabulary, json_schema,
};

const SCHEMA: &str = r#"{
    "type": "object",
    "properties": {
        "order": {"type": "string", "pattern": "^[A-Z]-[0-9]{4}$"},
        "placed": {"type": "string", "format": "date-time"},
        "note": {"type": "string", "maxLength": 80},
        "status": {"enum": ["paid", "shipped", "returned"]},
        "counts": {"type": "array", "items": {"type": "integer", "minimum": 1, "maximum": 500}}
    },
    "required": ["order", "placed"]
}"#;
const INSTANCE: &str = r#"{"order": "A-2041", "placed": "2031-03-14T09:26:53Z",
    "note": "Leave it with the neighbour", "status": "paid", "counts": [1, 30, 412], "gift": true}"#;

type Parser = fn(&str, &Limits) -> Result<Grammar, GrammarError>;

struct Workload {
    name: &'static str,
    parser: Parser,
    source: &'static str,
    text: &'static str,
}

macro_rules! from_files {
    ($language:literal, $parser:ident) => {
        Workload {
            name: concat!($language, ".", stringify!($parser)),
            parser: Grammar::$parser,
            source: include_str!(concat!(
                "../../../benches/grammars/",
                $language,
                ".",
                stringify!($parser)
            )),
            text: include_str!(concat!("../../../benches/grammars/", $language, ".txt")),
        }
    };
}

const WORKLOADS: [Workload; 5] = [
    Workload {
        name: "schema",
        parser: |text, _| Grammar::json_schema(text, &json_schema::Options::default()),
        source: SCHEMA,
        text: INSTANCE,
    },
    Workload {
        name: "regex",
        parser: Grammar::regex,
        source: r"[\w.]{1,64}@([a-z0-9-]{1,63}\.){1,4}[a-z]{2,12}",
        text: "ada.lovelace@mail.example.org",
    },
    from_files!("json", gbnf),
    from_files!("sql", lark),
    from_files!("program", lark),
];

impl Workload {
    fn compile(&self, masker: &Masker) -> CompiledGrammar {
        let grammar = (self.parser)(self.source, &Limits::default()).expect("the source is valid");
        masker.compile(&grammar).expect("the grammar compiles")
    }
}

/// Every byte, every short piece of the workloads' texts, and seeded words up to a real model's count.
fn synthetic_tokens() -> Vec<Vec<u8>> {
    const LETTERS: &[u8] = b"eeettaaooiinnsshhrrdlcumwfgypbvk";
    let mut tokens: BTreeSet<Vec<u8>> = (0..=u8::MAX).map(|byte| vec![byte]).collect();
    for workload in &WORKLOADS {
        let pieces = (2..=4).flat_map(|length| workload.text.as_bytes().windows(length));
        tokens.extend(pieces.map(Vec::from));
    }
    let mut state = 1_u32;
    let mut below = |bound: usize| {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (state >> 16) as usize % bound
    };
    while tokens.len() < 128_000 {
        let mut word = Vec::from([" ", " ", " ", "", "", " T", "_", ".", "é", "語"][below(10)]);
        word.extend((0..=below(9)).map(|_| LETTERS[below(LETTERS.len())]));
        tokens.insert(word);
    }
    tokens.into_iter().collect()
}

fn ordinary_tokens() -> Vec<Vec<u8>> {
    let Some(path) = std::env::var_os("MASKWRIGHT_TIKTOKEN") else {
        return synthetic_tokens();
    };
    let ranks =
        std::fs::read_to_string(path).expect("MASKWRIGHT_TIKTOKEN should name a readable file");
    let decode = |field| {
        BASE64_STANDARD.decode(field).expect("each line should be a base64 token and its rank")
    };
    ranks.split_whitespace().step_by(2).map(decode).collect()
}

/// Takes the longest token each time, which is near enough to what a tokenizer does.
fn tokenize(ids: &HashMap<&[u8], TokenId>, mut text: &[u8]) -> Vec<TokenId> {
    let mut tokens = Vec::new();
    while !text.is_empty() {
        let longest =
            (1..=text.len().min(32)).rev().find_map(|end| Some((end, *ids.get(&text[..end])?)));
        let (end, token) = longest.expect("every byte should be a token");
        tokens.push(token);
        text = &text[end..];
    }
    tokens
}

fn replay(compiled: &CompiledGrammar, tokens: &[TokenId], row: &mut [u32]) {
    let mut matcher = compiled.matcher();
    for &token in tokens {
        matcher.fill_bitmask(black_box(&mut *row)).expect("no limit is passed");
        assert!(matcher.accept_token(token).expect("no limit is passed"), "the text is valid");
    }
}

fn engine(criterion: &mut Criterion) {
    let ordinary = ordinary_tokens();
    let ids = ordinary.iter().map(Vec::as_slice).zip((0..).map(TokenId)).collect();
    let stop = TokenId(ordinary.len() as u32);
    let all = [ordinary.as_slice(), &[b"<|stop|>".to_vec()]].concat();
    let vocabulary = Vocabulary::new(all, &[stop], &[], None).expect("the tokens are valid");
    let mut row = vec![0; vocabulary.bitmask_words()];

    for workload in &WORKLOADS {
        let mut tokens = tokenize(&ids, workload.text.as_bytes());
        tokens.push(stop);
        // Each iteration that must find nothing cached has a new masker, made and dropped off the clock.
        let new_masker = || Masker::new(vocabulary.clone());
        let mut group = criterion.benchmark_group(workload.name);
        group.sample_size(20);
        group.bench_function("compile", |bencher| {
            bencher.iter_batched_ref(
                new_masker,
                |masker| workload.compile(masker),
                BatchSize::PerIteration,
            );
        });
        group.throughput(Throughput::Elements(tokens.len() as u64));
        group.bench_function("first-use masks", |bencher| {
            bencher.iter_batched_ref(
                || workload.compile(&new_masker()),
                |compiled| replay(compiled, &tokens, &mut row),
                BatchSize::PerIteration,
            );
        });
        group.bench_function("warm masks", |bencher| {
            let compiled = workload.compile(&new_masker());
            replay(&compiled, &tokens, &mut row);
            bencher.iter(|| replay(&compiled, &tokens, &mut row));
        });
        group.finish();
    }
}

criterion_group!(benches, engine);
criterion_main!(benches);
