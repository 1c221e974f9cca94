//! Reads a tag's JSON, keeping the pointer that an error needs.

use crate::ir::TokenSet;
use crate::json_schema::Value;
use crate::{GrammarError, Location, Result};

/// A value of the tag's JSON, and where it is.
pub(super) struct Node<'a> {
    pub value: &'a Value<'a>,
    pub pointer: String,
}

/// A token, as a tag refers to one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Token<'a> {
    Name(&'a str),
    Id(u32),
}

pub(super) fn token_set(tokens: &[Token], negated: bool) -> TokenSet {
    let mut set = TokenSet { negated, ..TokenSet::default() };
    for token in tokens {
        match *token {
            Token::Name(name) => set.names.push(name.into()),
            Token::Id(id) => set.ids.push(id..=id),
        }
    }
    set
}

impl<'a> Node<'a> {
    pub fn root(value: &'a Value<'a>) -> Self {
        Self { value, pointer: "#".into() }
    }

    pub fn invalid(&self, message: impl Into<String>) -> GrammarError {
        self.locate(GrammarError::invalid(message))
    }

    /// Places here an error about this value, or about the schema or grammar that it holds.
    pub fn locate(&self, error: GrammarError) -> GrammarError {
        match error.location() {
            Some(Location::Pointer(inner)) if inner.starts_with('#') => {
                let pointer = format!("{}{}", self.pointer, &inner[1..]);
                error.at(Location::Pointer(pointer))
            }
            _ => GrammarError::new(error.kind(), error.to_string())
                .at(Location::Pointer(self.pointer.clone())),
        }
    }

    /// The field `name`. Servers write absent fields as null.
    pub fn optional(&self, name: &str) -> Option<Self> {
        let value = self.value.get(name).filter(|value| !value.is_null())?;
        Some(Self { value, pointer: format!("{}/{name}", self.pointer) })
    }

    pub fn field(&self, name: &str) -> Result<Self> {
        self.optional(name).ok_or_else(|| match self.value {
            Value::Object(_) => self.invalid(format!("the field \"{name}\" is missing")),
            _ => self.invalid(format!("expected an object with the field \"{name}\"")),
        })
    }

    /// Refuses a field that is set but not `known`, since it may be meant to constrain.
    pub fn expect_fields(&self, known: &[&str]) -> Result<()> {
        let is_unset = |value: &Value| {
            matches!(value, Value::Null | Value::Bool(false))
                || value.as_array().is_some_and(<[_]>::is_empty)
        };
        for (name, value) in self.value.as_object().into_iter().flatten() {
            if name != "type" && !known.contains(&name) && !is_unset(value) {
                return Err(self.locate(GrammarError::unsupported(format!(
                    "unknown field \"{}\"; this format has {}",
                    GrammarError::excerpt(name),
                    known.join(", ")
                ))));
            }
        }
        Ok(())
    }

    pub fn text(&self) -> Result<&'a str> {
        self.value.as_str().ok_or_else(|| self.invalid("expected a string"))
    }

    pub fn nonempty_text(&self) -> Result<&'a str> {
        match self.text()? {
            "" => Err(self.invalid("expected a string that is not empty")),
            text => Ok(text),
        }
    }

    pub fn count(&self) -> Result<u32> {
        let count = self.value.as_u64().and_then(|count| u32::try_from(count).ok());
        count.ok_or_else(|| self.invalid(format!("expected an integer from 0 to {}", u32::MAX)))
    }

    pub fn token(&self) -> Result<Token<'a>> {
        match self.value {
            Value::Number(_) => self.count().map(Token::Id),
            Value::String(_) => self.nonempty_text().map(Token::Name),
            _ => Err(self.invalid("expected a token's id or name")),
        }
    }

    pub fn items(&self) -> Result<impl Iterator<Item = Self>> {
        let items = self.value.as_array().ok_or_else(|| self.invalid("expected a list"))?;
        let place = |(index, value)| Self { value, pointer: format!("{}/{index}", self.pointer) };
        Ok(items.iter().enumerate().map(place))
    }

    pub fn nonempty_items(&self) -> Result<impl Iterator<Item = Self>> {
        if self.value.as_array().is_some_and(<[_]>::is_empty) {
            return Err(self.invalid("expected a list that is not empty"));
        }
        self.items()
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        let Some(flag) = self.optional(name) else { return Ok(default) };
        flag.value.as_bool().ok_or_else(|| flag.invalid("expected true or false"))
    }

    pub fn optional_count(&self, name: &str) -> Result<Option<u32>> {
        self.optional(name).map(|count| count.count()).transpose()
    }

    /// Reads each item of the list `name`, which may be absent.
    pub fn list<T>(&self, name: &str, read: fn(&Self) -> Result<T>) -> Result<Vec<T>> {
        let Some(list) = self.optional(name) else { return Ok(Vec::new()) };
        list.items()?.map(|item| read(&item)).collect()
    }
}
