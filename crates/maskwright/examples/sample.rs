//! A decoding loop without Python: a stand-in model with random logits is held to a JSON Schema.
//!
//! Run it with `cargo run -p maskwright --example sample`.

use std::error::Error;

use maskwright::{Grammar, Masker, TokenId, Vocabulary, apply_bitmask, json_schema};

const SCHEMA: &str = r#"{
    "type": "object",
    "properties": {
        "sku": {"type": "string", "pattern": "^[A-Z]{3}-[0-9]{4}$"},
        "quantity": {"type": "integer", "minimum": 1, "maximum": 99},
        "gift": {"type": "boolean"}
    },
    "required": ["sku", "quantity", "gift"],
    "additionalProperties": false
}"#;

/// Every byte, a few longer tokens, and a stop token. A real tokenizer's go in the same way.
fn vocabulary() -> Result<Vocabulary, maskwright::Error> {
    let mut tokens: Vec<Vec<u8>> = (0..=u8::MAX).map(|byte| vec![byte]).collect();
    tokens.extend(["{\"", "\": ", "\", \"", "true", "false", "<|stop|>"].map(Vec::from));
    let stop = TokenId(tokens.len() as u32 - 1);
    Vocabulary::new(tokens, &[stop], &[], None)
}

/// Stands in for a model's forward pass.
fn random_logits(state: &mut u32, size: usize) -> Vec<f32> {
    let next = |_| {
        *state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (*state >> 8) as f32
    };
    (0..size).map(next).collect()
}

fn main() -> Result<(), Box<dyn Error>> {
    let masker = Masker::new(vocabulary()?);
    let vocabulary = masker.vocabulary();
    let mut options = json_schema::Options::default();
    options.whitespace = json_schema::Whitespace::Standard;
    let mut matcher = masker.compile(&Grammar::json_schema(SCHEMA, &options)?)?.matcher();

    let mut row = vec![0; vocabulary.bitmask_words()];
    let (mut output, mut state) = (Vec::new(), 1);
    while !matcher.is_finished() {
        let mut logits = random_logits(&mut state, vocabulary.size());
        matcher.fill_bitmask(&mut row)?;
        apply_bitmask(&mut logits, &row);
        let best = (0..logits.len()).max_by(|&a, &b| logits[a].total_cmp(&logits[b]));
        let token = TokenId(best.ok_or("the vocabulary is empty")? as u32);
        assert!(matcher.accept_token(token)?, "the mask allowed it");
        if !vocabulary.is_special(token) {
            output.extend(vocabulary.token_bytes(token).unwrap_or_default());
        }
    }
    println!("{}", String::from_utf8(output)?);
    Ok(())
}
