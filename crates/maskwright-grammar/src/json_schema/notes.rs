//! What reading a schema has to tell its author, and the parts that the reading passes over.

use rustc_hash::FxHashSet;

use super::fault::{Fault, pointer_to};
use super::value::{Address, Value};
use crate::WarningCode::{self, Dropped};

/// A set of parts of a schema, which are compared by address.
#[derive(Default)]
pub(super) struct Parts(FxHashSet<Address>);

impl Parts {
    /// Whether the part is new.
    pub fn insert(&mut self, part: &Value) -> bool {
        self.0.insert(part.address())
    }

    pub fn remove(&mut self, part: &Value) {
        self.0.remove(&part.address());
    }

    pub fn contains(&self, part: &Value) -> bool {
        !self.0.is_empty() && self.0.contains(&part.address())
    }
}

#[derive(Default)]
pub(super) struct Notes<'a> {
    /// In the order in which they arose, each with the part that it is about.
    pub warnings: Vec<(&'a Value<'a>, WarningCode, String)>,
    /// The first `"x-quote": true` that has no sources.
    pub open_quote: Option<&'a Value<'a>>,
    /// A subschema may be read several times, and warns only once.
    given: FxHashSet<(Address, String)>,
    /// The faulty subschemas that a lenient reading takes to allow any value.
    pub waived_schemas: Parts,
    /// The values of the faulty keywords that a lenient reading leaves out of an object's schema.
    pub waived_keywords: Parts,
    /// The values of the keywords that the search for a contradiction is leaving out.
    pub hidden_keywords: Parts,
}

impl<'a> Notes<'a> {
    #[cold]
    pub fn warn(&mut self, code: WarningCode, at: &'a Value<'a>, message: impl Into<String>) {
        let message = message.into();
        if self.given.insert((at.address(), message.clone())) {
            self.warnings.push((at, code, message));
        }
    }

    /// Gives up the part of `schema` that has the `fault`, and returns false if nothing is left to
    /// give up. An object loses only the faulty keyword, so that its other keys keep their schemas.
    /// Anything else becomes "any value", unless it is the `root`.
    pub fn waive(&mut self, schema: &'a Value<'a>, fault: &Fault<'a>, root: &Value) -> bool {
        let (at, cause) = (fault.at.unwrap_or(schema), fault.cause());
        let is_object = schema["properties"].as_object().is_some()
            || schema["type"].as_str().is_some_and(super::types::names_object);
        let keyword = match schema.as_object().filter(|_| is_object) {
            // An object as a whole is at fault when it requires a key that it cannot have.
            Some(map) if std::ptr::eq(at, schema) => map.get("required"),
            Some(map) => map.values().find(|value| pointer_to(value, at).is_some()),
            None => None,
        };
        if keyword.is_some_and(|keyword| self.waived_keywords.insert(keyword)) {
            self.warn(
                Dropped,
                keyword.filter(|_| std::ptr::eq(at, schema)).unwrap_or(at),
                format!("dropped: {cause}"),
            );
        } else if !std::ptr::eq(schema, root) && self.waived_schemas.insert(schema) {
            self.warn(Dropped, at, format!("any value is allowed here: {cause}"));
        } else {
            return false;
        }
        true
    }
}
