//! A JSON value that borrows from its text and from an arena.
//!
//! Reading a schema is the larger part of a first mask, and an owned tree would spend most of that
//! in `malloc`, in hashing keys and in `free`.

use std::fmt::{self, Write};
use std::ops::Index;

use crate::GrammarError;
use crate::work::deeper;

/// Parts of a schema are told apart by where they are in memory.
pub(crate) type Address = usize;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Value<'a> {
    Null,
    Bool(bool),
    /// As it is written.
    Number(&'a str),
    String(&'a str),
    Array(&'a [Value<'a>]),
    Object(&'a Map<'a>),
}

pub(crate) type Member<'a> = (&'a str, Value<'a>);

/// An object's members, in their order. No two have the same key.
#[derive(Debug)]
pub(crate) struct Map<'a> {
    pub(super) members: &'a [Member<'a>],
    /// For a large object, the members' indexes in the order of their keys.
    pub(super) by_key: &'a [u32],
}

impl<'a> Map<'a> {
    pub const fn of(members: &'a [Member<'a>]) -> Self {
        Self { members, by_key: &[] }
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn get(&self, key: &str) -> Option<&'a Value<'a>> {
        let members = self.members;
        if self.by_key.is_empty() {
            return members.iter().find(|member| member.0 == key).map(|member| &member.1);
        }
        let place = self.by_key.binary_search_by_key(&key, |&index| members[index as usize].0);
        Some(&members[self.by_key[place.ok()?] as usize].1)
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn iter(&self) -> Members<'a> {
        Members(self.members.iter())
    }

    pub fn keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.iter().map(|member| member.0)
    }

    pub fn values(&self) -> impl Iterator<Item = &'a Value<'a>> + use<'a> {
        self.iter().map(|member| member.1)
    }
}

#[derive(Clone)]
pub(crate) struct Members<'a>(std::slice::Iter<'a, Member<'a>>);

impl<'a> Iterator for Members<'a> {
    type Item = (&'a str, &'a Value<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(|(key, value)| (*key, value))
    }
}

impl<'a> IntoIterator for &Map<'a> {
    type Item = (&'a str, &'a Value<'a>);
    type IntoIter = Members<'a>;

    fn into_iter(self) -> Members<'a> {
        self.iter()
    }
}

impl<'a> Value<'a> {
    pub fn address(&self) -> Address {
        std::ptr::from_ref(self).addr()
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(truth) = self { Some(*truth) } else { None }
    }

    pub fn as_number(&self) -> Option<&'a str> {
        if let Self::Number(text) = self { Some(text) } else { None }
    }

    pub fn as_u64(&self) -> Option<u64> {
        self.as_number()?.parse().ok()
    }

    pub fn as_str(&self) -> Option<&'a str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    pub fn as_array(&self) -> Option<&'a [Self]> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    pub fn as_object(&self) -> Option<&'a Map<'a>> {
        if let Self::Object(map) = self { Some(map) } else { None }
    }

    /// The items of an array, or else this alone.
    pub fn one_or_many(&'a self) -> &'a [Self] {
        self.as_array().unwrap_or(std::slice::from_ref(self))
    }

    pub fn get(&self, key: &str) -> Option<&'a Self> {
        self.as_object()?.get(key)
    }

    /// The start of the value as JSON, for a message.
    pub fn excerpt(&self) -> String {
        /// Fails once it has enough, so that a huge or deep value costs nothing.
        struct Start(String);

        impl Write for Start {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                self.0.extend(text.chars().take(256));
                if self.0.len() < 256 { Ok(()) } else { Err(fmt::Error) }
            }
        }

        let mut start = Start(String::new());
        let _ = write!(start, "{self}");
        GrammarError::excerpt(&start.0)
    }
}

/// A member, or null.
impl<'a> Index<&str> for Value<'a> {
    type Output = Self;

    fn index(&self, key: &str) -> &Self {
        self.get(key).unwrap_or(&Self::Null)
    }
}

/// The order of members makes no difference, but the spelling of numbers does.
impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(left), Self::Bool(right)) => left == right,
            (Self::Number(left), Self::Number(right))
            | (Self::String(left), Self::String(right)) => left == right,
            (Self::Array(left), Self::Array(right)) => deeper(|| left == right),
            (Self::Object(left), Self::Object(right)) => {
                left.len() == right.len()
                    && deeper(|| left.iter().all(|(key, value)| right.get(key) == Some(value)))
            }
            _ => false,
        }
    }
}

/// Compact JSON.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let comma = |index: usize| if index == 0 { "" } else { "," };
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(truth) => write!(f, "{truth}"),
            Self::Number(text) => f.write_str(text),
            Self::String(text) => write!(f, "{}", serde_json::Value::from(*text)),
            Self::Array(items) => {
                f.write_char('[')?;
                for (index, item) in items.iter().enumerate() {
                    deeper(|| write!(f, "{}{item}", comma(index)))?;
                }
                f.write_char(']')
            }
            Self::Object(map) => {
                f.write_char('{')?;
                for (index, (key, value)) in map.iter().enumerate() {
                    deeper(|| write!(f, "{}{}:{value}", comma(index), Value::String(key)))?;
                }
                f.write_char('}')
            }
        }
    }
}
