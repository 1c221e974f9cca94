//! Random schemas and values, over so few names and numbers that they often meet.

use maskwright_oracle::Dice;
use serde_json::{Map, Value, json};

const KEYS: [&str; 4] = ["a", "b", "ab", "c"];
const STRINGS: [&str; 8] = ["", "a", "b", "ab", "abc", "é", "a\n\"", "12"];
const PATTERNS: [&str; 5] = ["^a", "b$", "^[ab]*$", "[0-9]", "^[^b]{2}$"];
const TYPES: [&str; 7] = ["object", "array", "string", "integer", "number", "boolean", "null"];

fn number(dice: &mut Dice) -> Value {
    dice.pick(&[
        json!(0),
        json!(1),
        json!(2),
        json!(3),
        json!(-1),
        json!(12),
        json!(0.5),
        json!(-2.25),
    ])
}

fn keys(dice: &mut Dice) -> Vec<&'static str> {
    KEYS.into_iter().filter(|_| dice.one_in(3)).collect()
}

fn map(dice: &mut Dice, names: &[&str], mut make: impl FnMut(&mut Dice) -> Value) -> Value {
    Value::Object(
        dice.several(0, 3, |dice| (dice.pick(names).into(), make(dice))).into_iter().collect(),
    )
}

/// Any JSON value.
pub fn value(dice: &mut Dice, depth: usize) -> Value {
    match dice.below(if depth == 0 { 5 } else { 10 }) {
        0 | 1 => number(dice),
        2 | 3 => dice.pick(&STRINGS).into(),
        4 => dice.pick(&[Value::Null, true.into(), false.into()]),
        5 | 6 => dice.several(0, 3, |dice| value(dice, depth - 1)).into(),
        _ => map(dice, &KEYS, |dice| value(dice, depth - 1)),
    }
}

/// A schema of draft 2020-12, which may refer to itself below a property or an item.
pub fn document(dice: &mut Dice) -> Value {
    schema(dice, 3, false)
}

fn schema(dice: &mut Dice, depth: usize, nested: bool) -> Value {
    if dice.one_in(10) {
        return dice.one_in(2).into();
    }
    let keywords = dice.several(1, 3, |dice| keyword(dice, depth, nested));
    Value::Object(
        keywords.into_iter().map(|(name, value)| (name.into(), value)).collect::<Map<_, _>>(),
    )
}

fn keyword(dice: &mut Dice, depth: usize, nested: bool) -> (&'static str, Value) {
    let beside = |dice: &mut Dice| schema(dice, depth - 1, nested);
    let below = |dice: &mut Dice| schema(dice, depth - 1, true);
    match dice.below(if depth == 0 { 13 } else { 26 }) {
        0 | 1 => ("type", dice.pick(&TYPES).into()),
        2 => ("type", json!([dice.pick(&TYPES[..3]), dice.pick(&TYPES[3..])])),
        3 => ("const", value(dice, 1)),
        4 => ("enum", dice.several(1, 4, |dice| value(dice, 1)).into()),
        5 => (
            dice.pick(&["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]),
            number(dice),
        ),
        6 => ("multipleOf", dice.pick(&[json!(2), json!(3), json!(0.5)])),
        7 => ("pattern", dice.pick(&PATTERNS).into()),
        8 => {
            let sizes = [
                "minLength",
                "maxLength",
                "minItems",
                "maxItems",
                "minProperties",
                "maxProperties",
                "minContains",
                "maxContains",
            ];
            (dice.pick(&sizes), dice.below(4).into())
        }
        9 => ("required", keys(dice).into()),
        10 => ("dependentRequired", map(dice, &KEYS, |dice| keys(dice).into())),
        11 if nested => ("$ref", "#".into()),
        11 | 12 => ("uniqueItems", dice.one_in(2).into()),
        13 | 14 => ("properties", map(dice, &KEYS, below)),
        15 => ("patternProperties", map(dice, &PATTERNS, below)),
        16 => (
            dice.pick(&["additionalProperties", "unevaluatedProperties", "propertyNames"]),
            below(dice),
        ),
        17 | 18 => (dice.pick(&["items", "contains", "unevaluatedItems"]), below(dice)),
        19 => ("prefixItems", dice.several(1, 2, below).into()),
        20..=22 => (dice.pick(&["anyOf", "allOf", "oneOf"]), dice.several(1, 3, beside).into()),
        23 => ("not", beside(dice)),
        24 => ("allOf", json!([{"if": beside(dice), "then": beside(dice), "else": beside(dice)}])),
        _ => ("dependentSchemas", map(dice, &KEYS, beside)),
    }
}
