//! Prints random walks with their masks, as the Rust API gives them, for `replay.c` to compare with C's.
//!
//! A walk is a line each for its kind, its source and its budget (0 for none), then for each step a
//! line with the mask's words and the token that is taken, and then an empty line.

use maskwright::json_schema::Options;
use maskwright::{Grammar, Limits, Masker, TokenId, Vocabulary};

const SCHEMA: &str = r#"{"properties": {"a": {"type": "number", "maximum": 10}, "b": {"type": "array", "items": {"enum": ["a", "b", 1]}, "uniqueItems": true}, "ab": {"type": "string", "maxLength": 9}}, "required": ["b"]}"#;
const CASES: [(&str, &str, usize); 6] = [
    ("schema", SCHEMA, 0),
    ("schema", SCHEMA, 14),
    ("bare", SCHEMA, 0),
    ("regex", r#"([ab]{2,5},)+"é?\d"#, 0),
    ("gbnf", r#"root ::= "[" (root ("," root)* | [ab1]+) "]""#, 30),
    ("lark", r#"start: /[ab]+/ ":" ("1" | "{" start "}")"#, 0),
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // As in `replay.c`: the bytes, every pair of these, and a stop token.
    let paired = br#"ab1",:{}[] "#;
    let pairs = paired.iter().flat_map(|&first| paired.map(|second| vec![first, second]));
    let tokens = Vec::from_iter((0..=255).map(|byte| vec![byte]).chain(pairs).chain([b"$".into()]));
    let stop = TokenId(tokens.len() as u32 - 1);
    let masker = Masker::new(Vocabulary::new(tokens, &[stop], &[], None)?);
    let (limits, mut seed) = (Limits::default(), 1_usize);
    for (kind, source, budget) in CASES.repeat(8) {
        println!("{kind}\n{source}\n{budget}");
        let grammar = match kind {
            "schema" => Grammar::json_schema(source, &Options::default()),
            "bare" => Grammar::json_schema(source, &Options::bare()),
            "regex" => Grammar::regex(source, &limits),
            "gbnf" => Grammar::gbnf(source, &limits),
            _ => Grammar::lark(source, &limits),
        };
        let mut matcher = masker.compile(&grammar?)?.matcher();
        if budget > 0 {
            matcher.set_budget(budget)?;
        }
        let mut row = vec![0; masker.vocabulary().bitmask_words()];
        for _ in 0..40 {
            matcher.fill_bitmask(&mut row)?;
            let allowed = (0..=stop.0).filter(|&id| row[id as usize / 32] >> (id % 32) & 1 == 1);
            let allowed = Vec::from_iter(allowed);
            seed = seed * 48_271 % 2_147_483_647;
            let token = allowed[seed % allowed.len()];
            assert!(matcher.accept_token(TokenId(token))?);
            println!("{}{token}", String::from_iter(row.iter().map(|word| format!("{word} "))));
        }
        println!();
    }
    Ok(())
}
