//! Random JSON Schemas whose outputs owe several things at once: distinct items, properties,
//! lengths and formats. Budgets go wrong where these meet, and seldom on one alone.

use maskwright::json_schema::{KeyOrder, Options, Whitespace};
use maskwright::{Grammar, GrammarError};

use crate::Dice;

const NAMES: [&str; 4] = ["a", "b", "ab", ""];
const SCALARS: [&str; 5] = [
    r#"{"type": "boolean"}"#,
    r#"{"type": "integer", "minimum": 7, "maximum": 12}"#,
    r#"{"enum": ["a", "b", "abca", 0, 17, null]}"#,
    r##"{"anyOf": [{"$ref": "#"}, {"const": "b7b7"}]}"##,
    "true",
];
const STRINGS: [&str; 7] = [
    "",
    "",
    r#", "pattern": "^a*$""#,
    r#", "pattern": "^(ab)+c?$""#,
    r#", "pattern": "^[é€]+$""#,
    r#", "pattern": "^(?=.*7)(?!.*ab)""#,
    r#", "format": "ipv4""#,
];

/// Such a schema's grammar, in any key order and style of whitespace.
pub(crate) fn grammar(dice: &mut Dice) -> Result<Grammar, GrammarError> {
    let mut options = Options::default();
    options.key_order = dice.pick(&[KeyOrder::Schema, KeyOrder::Any]);
    options.whitespace = dice.pick(&Whitespace::NAMES).1;
    Grammar::json_schema(&container(dice, 1), &options)
}

/// A unique array of objects that have so few values that an output soon repeats one.
pub(crate) fn unique_objects(dice: &mut Dice) -> Result<Grammar, GrammarError> {
    fn object(dice: &mut Dice, depth: usize) -> String {
        let names = &NAMES[..2 + usize::from(depth > 0 && dice.one_in(2))];
        let mut value = || match dice.below(4 + depth) {
            0 | 1 => r#"{"const": 0}"#.into(),
            2 => r#"{"enum": [7, 70]}"#.into(),
            3 => r#"{"type": "string", "pattern": "^a?$"}"#.into(),
            _ => object(dice, depth - 1),
        };
        let properties =
            Vec::from_iter(names.iter().map(|name| format!(r#""{name}": {}"#, value())));
        let required = Vec::from_iter(names.iter().filter(|_| dice.one_in(2)));
        format!(r#"{{"properties": {{{}}}, "required": {required:?}}}"#, properties.join(", "))
    }
    let mut options = Options::bare();
    options.key_order = dice.pick(&[KeyOrder::Schema, KeyOrder::Any]);
    options.whitespace = dice.pick(&[Whitespace::Compact, Whitespace::Standard]);
    let (items, least) = (object(dice, 1), dice.below(4));
    let schema = format!(r#"{{"items": {items}, "uniqueItems": true, "minItems": {least}}}"#);
    Grammar::json_schema(&schema, &options)
}

fn schema(dice: &mut Dice, depth: usize) -> String {
    match dice.below(2 + depth) {
        0 => format!(r#"{{"type": "string"{}{}}}"#, dice.pick(&STRINGS), counts(dice, "Length")),
        1 => dice.pick(&SCALARS).into(),
        _ => container(dice, depth - 1),
    }
}

fn container(dice: &mut Dice, depth: usize) -> String {
    if dice.one_in(2) {
        let (items, unique, size) = (schema(dice, depth), !dice.one_in(3), counts(dice, "Items"));
        return format!(r#"{{"type": "array", "items": {items}, "uniqueItems": {unique}{size}}}"#);
    }
    let names = Vec::from_iter(NAMES.into_iter().filter(|_| dice.one_in(3)));
    let properties = names.iter().map(|name| format!(r#""{name}": {}"#, schema(dice, depth)));
    let properties = Vec::from_iter(properties).join(", ");
    let required = Vec::from_iter(names.into_iter().filter(|_| dice.one_in(2)));
    let others = match dice.below(4) {
        0 => format!(r#""additionalProperties": {}"#, schema(dice, depth)),
        1 => format!(r#""patternProperties": {{"^a": {}}}"#, schema(dice, depth)),
        2 => r#""propertyNames": {"pattern": "^[ab]{0,2}$"}"#.into(),
        _ => r#""additionalProperties": false"#.into(),
    };
    let size = counts(dice, "Properties");
    format!(
        r#"{{"type": "object", "properties": {{{properties}}}, "required": {required:?}, {others}{size}}}"#
    )
}

/// The keywords for the least and the most of `what`.
fn counts(dice: &mut Dice, what: &str) -> String {
    let least = dice.below(5);
    match dice.one_in(3) {
        true => format!(r#", "min{what}": {least}, "max{what}": {}"#, least + dice.below(4)),
        false => format!(r#", "min{what}": {least}"#),
    }
}
