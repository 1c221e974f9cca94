//! The laws of sets, checked on every pair of some schemas against every one of some values.

use std::cell::RefCell;
use std::rc::Rc;

use bumpalo::Bump;
use serde_json::{Value, json};

use super::{ArrayShape, Node, ObjectShape, SetId, Sets, Types};
use crate::json_schema::Options;
use crate::json_schema::read::References;
use crate::json_schema::source::parse_json;
use crate::json_value::Decimal;

/// Membership, read straight off the normal form.
fn holds(sets: &mut Sets, set: SetId, value: &Value) -> bool {
    let form = sets.form(set).unwrap();
    match value {
        Value::Null => form.keywords.has(Types::NULL),
        Value::Bool(truth) => form.keywords.has(if *truth { Types::TRUE } else { Types::FALSE }),
        Value::Number(number) => {
            let number = Decimal::parse(number.as_str()).unwrap();
            form.numbers.as_ref().is_some_and(|numbers| numbers.contains(&number))
        }
        Value::String(text) => sets.has_key(set, text, false).unwrap(),
        Value::Array(items) => form.arrays.iter().any(|shape| array_holds(sets, shape, items)),
        Value::Object(_) => form.objects.iter().any(|shape| object_holds(sets, shape, value)),
    }
}

fn array_holds(sets: &mut Sets, shape: &ArrayShape, items: &[Value]) -> bool {
    let is_unique = items.iter().enumerate().all(|(index, item)| !items[..index].contains(item));
    shape.count.contains(items.len() as u32)
        && shape.unique.is_none_or(|(wanted, _)| wanted == is_unique)
        && items.iter().enumerate().all(|(index, item)| holds(sets, shape.item(index), item))
        && shape.contains.iter().all(|contains| {
            let found =
                items.iter().skip(contains.from).filter(|it| holds(sets, contains.items, it));
            contains.count.contains(found.count() as u32)
        })
}

fn object_holds(sets: &mut Sets, shape: &ObjectShape, object: &Value) -> bool {
    let members = object.as_object().unwrap();
    shape.count.contains(members.len() as u32)
        && shape.properties.iter().all(|it| !it.required || members.contains_key(&*it.key))
        && members.iter().all(|(key, value)| {
            let declared = shape.properties.iter().find(|it| it.key == *key).map(|it| it.value);
            let allowed = declared.unwrap_or_else(|| sets.value_under(&shape.rules, key).unwrap());
            holds(sets, allowed, value)
        })
        && shape.witnesses.iter().all(|witness| {
            members.iter().any(|(key, value)| {
                !witness.except.contains(&key.into())
                    && sets.has_key(witness.keys, key, false).unwrap()
                    && holds(sets, witness.value, value)
            })
        })
}

#[test]
fn operations_agree_with_membership() {
    let document = json!({"$defs": [
        {"type": ["integer", "null"], "minimum": 1},
        {"enum": [true, 1.5, "a", [1], {"a": 1}]},
        {"pattern": "^a", "maxLength": 1},
        {"prefixItems": [{"type": "integer"}], "items": {"type": "string"}, "minItems": 1},
        {"contains": {"const": 1}, "maxContains": 1, "uniqueItems": true},
        {"properties": {"a": {"type": "integer"}}, "additionalProperties": false},
        {"required": ["b"], "patternProperties": {"^a": {"type": "string"}}, "maxProperties": 2},
        {"propertyNames": {"maxLength": 1}, "additionalProperties": {"$ref": "#/$defs/7"}},
        {"type": "array", "items": {"not": {"$ref": "#/$defs/8"}}},
        {"if": {"required": ["a"]}, "then": {"not": {"additionalProperties": {"type": "integer"}}}},
    ]});
    let values = json!([
        null, true, 0, 1, 1.5, "", "a", "ab", [], [1], [1, 1], [1, "a"], ["a", 2], [[]], [[[]]], {},
        {"a": 1}, {"a": "a"}, {"b": 1}, {"a": 1, "b": "a"}, {"ab": "a", "b": 1}, {"a": {"ab": 1}},
        {"a": "a", "b": 1, "c": 1}
    ]);
    let options = Options::default();
    let (text, arena) = (document.to_string(), Bump::new());
    let document = parse_json(&text, &arena, &options.limits).unwrap();
    let references = References::new(document, document, &options, &arena);
    let scope = references.root();
    let mut sets = Sets::new(&options, Rc::new(RefCell::new(references)), scope);
    let schemas = document["$defs"].as_array().unwrap().iter();
    let plain: Vec<_> = schemas.map(|schema| sets.schema(schema, scope).unwrap()).collect();
    let all: Vec<_> = plain.iter().flat_map(|&set| [set, set.negated()]).collect();
    let values = values.as_array().unwrap();
    for &set in &all {
        assert!(values.iter().any(|value| holds(&mut sets, set, value)), "{set:?} is never met");
    }
    for (&left, &right) in all.iter().flat_map(|left| all.iter().map(move |right| (left, right))) {
        let both = sets.and(left, right).unwrap();
        let either = sets.add(Node::Any([left, right].into()), None);
        let one = sets.add(Node::One([left, right].into()), None);
        for value in values {
            let (a, b) = (holds(&mut sets, left, value), holds(&mut sets, right, value));
            for (set, expected) in [(left, a), (both, a && b), (either, a || b), (one, a != b)] {
                let found = [set, set.negated()].map(|set| holds(&mut sets, set, value));
                assert_eq!(found, [expected, !expected], "{left:?}, {right:?}: {set:?} on {value}");
                assert!(!(expected && sets.is_empty(set).unwrap()));
            }
        }
    }
}
