//! The keyword `type`, with the names that programming languages and other APIs have for types.

use std::rc::Rc;

use serde_json::Value;
use smallvec::SmallVec;

use super::keywords::{Keyword, Keywords};
use crate::json_schema::fault::{Fault, Outcome, quote};
use crate::json_schema::sets::{ArrayShape, Form, KeyRule, Node, ObjectShape, SetId, Sets, Types};
use crate::json_value;
use crate::regular::Window;

/// A longer text is no type's name. This also bounds the recursion over its brackets.
const LONGEST_NAME: usize = 120;

const STANDARD: [(&str, Types); 7] = [
    ("string", Types::STRING),
    ("object", Types::OBJECT),
    ("integer", Types::INTEGER),
    ("number", Types::NUMBER),
    ("array", Types::ARRAY),
    ("boolean", Types::BOOLEAN),
    ("null", Types::NULL),
];

/// The standard name for what one lowercase word means, and its types.
fn meaning(word: &str) -> Option<(&'static str, Types)> {
    let word = unqualified(word);
    let sizeless = ["8", "16", "32", "64", "128"].iter().find_map(|bits| word.strip_suffix(bits));
    let name = match sizeless.unwrap_or(word) {
        "any" | "unspecified" | "mixed" | "unknown" => return Some(("any value", Types::ALL)),
        "str" | "char" | "varchar" => "string",
        "dict" | "dictionary" | "map" | "mapping" | "hashmap" | "hashtable" | "record"
        | "struct" | "ordereddict" | "defaultdict" => "object",
        "int" | "uint" | "long" | "short" | "bigint" | "biginteger" => "integer",
        "i" | "u" if sizeless.is_some() => "integer",
        "float" | "double" | "decimal" | "bigdecimal" | "numeric" | "real" => "number",
        "f" if sizeless.is_some() => "number",
        "list" | "tuple" | "sequence" | "arraylist" | "iterable" | "collection" | "vec" => "array",
        "bool" => "boolean",
        "none" | "nonetype" | "nil" => "null",
        other => other,
    };
    STANDARD.into_iter().find(|standard| standard.0 == name)
}

/// A type's name without its package or its enum, as in `typing.list` and `type_string`.
fn unqualified(word: &str) -> &str {
    let packages =
        ["typing.", "builtins.", "java.lang.", "java.util.", "system.", "type.", "type_"];
    packages.iter().find_map(|package| word.strip_prefix(package)).unwrap_or(word)
}

/// Whether `name` is one word that means a type.
pub(in crate::json_schema) fn names_type(name: &str) -> bool {
    meaning(&name.trim().to_ascii_lowercase()).is_some()
}

/// Whether `name` is one word that means an object.
pub(in crate::json_schema) fn names_object(name: &str) -> bool {
    meaning(&name.trim().to_ascii_lowercase()).is_some_and(|(_, types)| types == Types::OBJECT)
}

impl<'a> Sets<'a> {
    /// The types that the keywords allow. A name such as `list[int]` says more than types can, and
    /// then its values come as a set too.
    pub(super) fn types(&mut self, keywords: &Keywords<'a>) -> Outcome<'a, (Types, Option<SetId>)> {
        let Some(value) = keywords.get(Keyword::Type) else {
            // Only the schemas of objects lose single keywords.
            return Ok((if keywords.is_loosened { Types::OBJECT } else { Types::ALL }, None));
        };
        let nullable = keywords.get(Keyword::Nullable) == Some(&Value::Bool(true));
        let mut types = if nullable { Types::NULL } else { Types::NONE };
        let mut described = SmallVec::<[SetId; 2]>::new();
        for name in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            if let Some((_, named)) = STANDARD.iter().find(|standard| name == standard.0) {
                types = types | *named;
                continue;
            }
            let text = if name.is_null() { "null" } else { name.as_str().unwrap_or_default() };
            let text = text.trim().to_ascii_lowercase();
            if let Some((standard, named)) = meaning(&text) {
                self.notes.warn(name, format!("{} is read as {standard}", quote(name)));
                types = types | named;
            } else if let Some(set) = self.annotation(&text, name) {
                self.notes.warn(name, format!("{} is read as a type annotation", quote(name)));
                described.push(set);
            } else {
                return Err(unknown_type(name));
            }
        }
        if described.is_empty() {
            return Ok((types, None));
        }
        described.push(self.typed(types));
        Ok((Types::ALL, Some(self.add(Node::Any(described[..].into()), Some(value)))))
    }

    /// The values of an annotation such as `list[int]`, `string[]` or `str | none`, written at
    /// `source`.
    fn annotation(&mut self, text: &str, source: &'a Value) -> Option<SetId> {
        let text = Some(text.trim()).filter(|text| text.len() <= LONGEST_NAME)?;
        // Docstrings say "optional" of a key that may be left out, not of one that may be null.
        let text = text.strip_suffix(", optional").unwrap_or(text);
        let text = &*text.replace(" or ", "|");
        if let options @ [_, _, ..] = &split_outside_brackets(text, '|')[..] {
            let options = options.iter().map(|option| self.annotation(option, source));
            let options = options.collect::<Option<_>>()?;
            return Some(self.add(Node::Any(options), None));
        }
        if let Some(item) = text.strip_suffix("[]") {
            let rest = self.annotation(item, source)?;
            return Some(self.arrays_like(ArrayShape { rest, ..Default::default() }));
        }
        if let Some(items) = text.strip_prefix("array of ").or(text.strip_prefix("list of ")) {
            let rest = self.annotation(items.strip_suffix('s').unwrap_or(items), source)?;
            return Some(self.arrays_like(ArrayShape { rest, ..Default::default() }));
        }
        let generic = text.strip_suffix([']', '>']).and_then(|text| text.split_once(['[', '<']));
        let bare_set = matches!(unqualified(text), "set" | "frozenset").then_some((text, "any"));
        let Some((head, arguments)) = generic.or(bare_set) else {
            return meaning(text).map(|(_, types)| self.typed(types));
        };
        let mut arguments = split_outside_brackets(arguments, ',');
        let is_endless = arguments.pop_if(|last| last.trim() == "...").is_some();
        let sets = arguments.iter().map(|argument| self.annotation(argument, source));
        let mut sets = sets.collect::<Option<Vec<_>>>()?;
        let head = unqualified(head);
        Some(match (head, meaning(head).map(|(_, types)| types), &sets[..]) {
            ("optional" | "union", ..) => {
                sets.extend((head == "optional").then(|| self.typed(Types::NULL)));
                self.add(Node::Any(sets.into()), None)
            }
            ("tuple", ..) if !is_endless => {
                let count = Window::new(sets.len() as u32, Some(sets.len() as u32));
                self.arrays_like(ArrayShape { prefix: sets, count, ..Default::default() })
            }
            ("set" | "frozenset" | "hashset", _, &[rest]) => {
                let unique = Some((true, source));
                self.arrays_like(ArrayShape { rest, unique, ..Default::default() })
            }
            (_, Some(Types::ARRAY), &[rest]) => {
                self.arrays_like(ArrayShape { rest, ..Default::default() })
            }
            (_, Some(Types::OBJECT), &[_, value]) => {
                let rules = vec![KeyRule { keys: SetId::ANY, value }];
                let shape = ObjectShape { rules, speaks_of_others: true, ..Default::default() };
                self.given(Form { objects: vec![Rc::new(shape)], ..Form::of(Types::NONE) }, None)
            }
            _ => return None,
        })
    }

    fn arrays_like(&mut self, shape: ArrayShape<'a>) -> SetId {
        self.given(Form { arrays: vec![Rc::new(shape)], ..Form::of(Types::NONE) }, None)
    }
}

fn unknown_type(name: &Value) -> Fault<'_> {
    let text = name.as_str().unwrap_or_default().to_ascii_lowercase();
    let format = if text == "datetime" { "date-time" } else { &text };
    let advice = match name {
        Value::Object(_) => "; a key called \"type\" is declared under \"properties\"".into(),
        _ if json_value::format(format).is_some() => {
            format!("; write \"type\": \"string\", \"format\": \"{format}\"")
        }
        _ => String::new(),
    };
    let known = "one of string, number, integer, boolean, null, array and object";
    Fault::invalid(name, format!("must be {known}, not {}{advice}", quote(name)))
}

fn split_outside_brackets(text: &str, separator: char) -> Vec<&str> {
    let mut depth = 0;
    let separates = |c: char| {
        depth += i32::from(matches!(c, '[' | '<')) - i32::from(matches!(c, ']' | '>'));
        depth == 0 && c == separator
    };
    text.split(separates).collect()
}
