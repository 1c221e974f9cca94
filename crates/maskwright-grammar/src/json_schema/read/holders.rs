//! Where a document keeps its definitions, for the references that look in the wrong place.

use rustc_hash::FxHashMap;

use crate::json_schema::value::{Address, Value};
use crate::work::deeper;

#[derive(Default)]
pub(super) struct Holders<'a> {
    /// By reference, the subschemas around it that have definitions, innermost last.
    pub around: FxHashMap<Address, Vec<&'a Value<'a>>>,
    /// `None` for a name with different definitions.
    pub by_name: FxHashMap<&'a str, Option<&'a Value<'a>>>,
}

impl<'a> Holders<'a> {
    /// Records what is within `value`, given the objects `around` it that have definitions.
    pub fn list(&mut self, value: &'a Value<'a>, around: &mut Vec<&'a Value<'a>>) {
        let outside = around.len();
        let maps = ["$defs", "definitions"].map(|key| value[key].as_object());
        around.extend(maps.iter().any(Option::is_some).then_some(value));
        for (name, definition) in maps.into_iter().flatten().flatten() {
            let known = self.by_name.entry(name).or_insert(Some(definition));
            *known = known.filter(|&it| std::ptr::eq(it, definition) || it == definition);
        }
        if let Some(reference) = value.get("$ref") {
            self.around.insert(reference.address(), around.clone());
        }
        let members = value.as_object().into_iter().flat_map(|map| map.values());
        for inner in members.chain(value.as_array().into_iter().flatten()) {
            deeper(|| self.list(inner, around));
        }
        around.truncate(outside);
    }
}
