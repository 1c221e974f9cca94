//! JSON's types, and the words that programming languages and other APIs have for them.

use std::ops::BitOr;

/// A set of kinds of value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Types(u8);

impl Types {
    pub const NONE: Self = Self(0);
    pub const NULL: Self = Self(1);
    pub const TRUE: Self = Self(2);
    pub const FALSE: Self = Self(4);
    pub const BOOLEAN: Self = Self(6);
    pub const INTEGER: Self = Self(8);
    pub const NUMBER: Self = Self(24);
    pub const STRING: Self = Self(32);
    pub const ARRAY: Self = Self(64);
    pub const OBJECT: Self = Self(128);
    pub const ALL: Self = Self(255);

    /// Whether the two have a kind in common.
    pub fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn only(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Types {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

pub(super) const STANDARD: [(&str, Types); 7] = [
    ("string", Types::STRING),
    ("object", Types::OBJECT),
    ("integer", Types::INTEGER),
    ("number", Types::NUMBER),
    ("array", Types::ARRAY),
    ("boolean", Types::BOOLEAN),
    ("null", Types::NULL),
];

/// The standard name for what one lowercase word means, and its types.
pub(super) fn meaning(word: &str) -> Option<(&'static str, Types)> {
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
pub(super) fn unqualified(word: &str) -> &str {
    let packages =
        ["typing.", "builtins.", "java.lang.", "java.util.", "system.", "type.", "type_"];
    packages.iter().find_map(|package| word.strip_prefix(package)).unwrap_or(word)
}

/// Whether `name` is one word that means a type.
pub(super) fn names_type(name: &str) -> bool {
    meaning(&name.trim().to_ascii_lowercase()).is_some()
}

/// Whether `name` is one word that means an object.
pub(super) fn names_object(name: &str) -> bool {
    meaning(&name.trim().to_ascii_lowercase()).is_some_and(|(_, types)| types == Types::OBJECT)
}
