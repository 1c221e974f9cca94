//! Random schemas against the `jsonschema` crate, on random values and on outputs under masks.
#![no_main]

use maskwright::json_schema::KeyOrder;
use maskwright::{ErrorKind, Grammar};
use maskwright_fuzz::{options, schemas, write_output};
use maskwright_oracle::Dice;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let dice = &mut Dice::new(bytes);
    let mut options = options();
    options.key_order = dice.pick(&[KeyOrder::Any, KeyOrder::Schema]);
    let schema = schemas::document(dice);
    let validator = jsonschema::draft202012::new(&schema).expect("the schema is well formed");
    let grammar = match Grammar::json_schema(&schema.to_string(), &options) {
        Err(error) if error.kind() != ErrorKind::Invalid => return,
        grammar => grammar,
    };
    let dice = &mut dice.spawn(4000);
    for value in dice.several(20, 20, |dice| schemas::value(dice, 2)) {
        let valid = validator.is_valid(&value);
        let accepted = match &grammar {
            // These values are so small that even a passed limit is a finding.
            Ok(grammar) => maskwright::accepts(grammar, value.to_string().as_bytes())
                .unwrap_or_else(|error| panic!("{error}, for {value} under {schema}")),
            Err(_) => false,
        };
        assert!(valid || !accepted, "{value} is accepted, but invalid under {schema}");
        let in_order = options.key_order == KeyOrder::Any || !value.to_string().contains('{');
        assert!(accepted || !valid || !in_order, "{value} is rejected, but valid under {schema}");
    }
    for output in (0..3).filter_map(|_| write_output(grammar.as_ref().ok()?, dice)) {
        let value = serde_json::from_slice(&output);
        let text = String::from_utf8_lossy(&output);
        assert!(
            value.is_ok_and(|value| validator.is_valid(&value)),
            "{text} is written under {schema}"
        );
    }
});
