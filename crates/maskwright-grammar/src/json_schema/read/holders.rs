//! Where a document keeps its definitions, for the references that look in the wrong place.

use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::work::deeper;

#[derive(Default)]
pub(super) struct Holders<'a> {
    /// By reference, the subschemas around it that have definitions, innermost last.
    pub around: FxHashMap<*const Value, Vec<&'a Value>>,
    /// `None` for a name with different definitions.
    pub by_name: FxHashMap<&'a str, Option<&'a Value>>,
}

impl<'a> Holders<'a> {
    /// Records what is within `value`, given the objects `around` it that have definitions.
    pub fn list(&mut self, value: &'a Value, around: &mut Vec<&'a Value>) {
        let outside = around.len();
        let maps = ["$defs", "definitions"].map(|key| value[key].as_object());
        around.extend(maps.iter().any(Option::is_some).then_some(value));
        for (name, definition) in maps.into_iter().flatten().flatten() {
            let known = self.by_name.entry(name).or_insert(Some(definition));
            *known = known.filter(|&it| std::ptr::eq(it, definition) || are_equal(it, definition));
        }
        if let Some(reference) = value.get("$ref") {
            self.around.insert(reference, around.clone());
        }
        let members = value.as_object().into_iter().flat_map(|map| map.values());
        for inner in members.chain(value.as_array().into_iter().flatten()) {
            deeper(|| self.list(inner, around));
        }
        around.truncate(outside);
    }
}

/// As `==`, which would overflow a small stack on deep values.
fn are_equal(left: &Value, right: &Value) -> bool {
    deeper(|| match (left, right) {
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(a, b)| are_equal(a, b))
        }
        (Value::Object(left), Value::Object(right)) => {
            left.len() == right.len()
                && left.iter().all(|(key, a)| right.get(key).is_some_and(|b| are_equal(a, b)))
        }
        _ => left == right,
    })
}
