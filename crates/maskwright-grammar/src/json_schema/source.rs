//! Reads JSON text within the limits.

use std::fmt;

use bumpalo::Bump;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use smallvec::SmallVec;

use super::value::{Map, Member, Value};
use crate::work::deeper;
use crate::{GrammarError, Limits, Result};

/// An object with more members than this gets an index of its keys.
const MOST_UNINDEXED: usize = 24;
/// `serde_json` hands over a number that is no machine integer as an object with this one key.
const NUMBER_KEY: &str = "$serde_json::private::Number";

/// Runs `work` on the value of `text`.
pub(crate) fn with_json<T>(
    text: &str,
    limits: &Limits,
    work: impl for<'a> FnOnce(&'a Value<'a>) -> Result<T>,
) -> Result<T> {
    limits.check_source(text)?;
    let arena = Bump::with_capacity(2 * text.len() + 256);
    work(parse_json(text, &arena, limits)?)
}

/// Parses `text`, which may start with a byte order mark.
pub(super) fn parse_json<'a>(
    text: &'a str,
    arena: &'a Bump,
    limits: &Limits,
) -> Result<&'a Value<'a>> {
    limits.check_source(text)?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let mut parser = serde_json::Deserializer::from_str(text);
    parser.disable_recursion_limit();
    let mut tree = Tree { arena, limits, depth: 0, open: SmallVec::new(), too_deep: None };
    match (&mut tree).deserialize(&mut parser).and_then(|value| parser.end().map(|()| value)) {
        Ok(value) => Ok(arena.alloc(value)),
        Err(error) => Err(malformed(text, &error, tree.too_deep)),
    }
}

/// Builds values from the parser's events.
struct Tree<'l, 'a> {
    arena: &'a Bump,
    limits: &'l Limits,
    depth: usize,
    /// The members and items so far of all the objects and arrays that are open.
    open: SmallVec<[Member<'a>; 64]>,
    too_deep: Option<GrammarError>,
}

impl<'a> Tree<'_, 'a> {
    /// Lets `read` add to `open`, one level deeper, and `finish` make a value of what it has added.
    fn container<E: de::Error>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<(), E>,
        finish: impl FnOnce(&'a Bump, &[Member<'a>]) -> Value<'a>,
    ) -> Result<Value<'a>, E> {
        self.depth += 1;
        if let Err(error) = self.limits.check_nesting(self.depth) {
            self.too_deep = Some(error);
            return Err(E::custom("too deep"));
        }
        let start = self.open.len();
        // Looking at the stack costs more than a small object does, and 8 levels need little of it.
        if self.depth.is_multiple_of(8) { deeper(|| read(self)) } else { read(self) }?;
        let value = finish(self.arena, &self.open[start..]);
        self.open.truncate(start);
        self.depth -= 1;
        Ok(value)
    }

    fn integer(&self, number: impl fmt::Display) -> Value<'a> {
        Value::Number(bumpalo::format!(in self.arena, "{}", number).into_bump_str())
    }
}

impl<'a> DeserializeSeed<'a> for &mut Tree<'_, 'a> {
    type Value = Value<'a>;

    fn deserialize<D: de::Deserializer<'a>>(self, parser: D) -> Result<Value<'a>, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for &mut Tree<'_, 'a> {
    type Value = Value<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value<'a>, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Value<'a>, E> {
        Ok(Value::Bool(truth))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value<'a>, E> {
        Ok(self.integer(number))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value<'a>, E> {
        Ok(self.integer(number))
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<Value<'a>, E> {
        Ok(Value::String(text))
    }

    fn visit_str<E>(self, unescaped: &str) -> Result<Value<'a>, E> {
        Ok(Value::String(self.arena.alloc_str(unescaped)))
    }

    fn visit_seq<S: SeqAccess<'a>>(self, mut items: S) -> Result<Value<'a>, S::Error> {
        let read = |tree: &mut Tree<'_, 'a>| {
            while let Some(item) = items.next_element_seed(&mut *tree)? {
                tree.open.push(("", item));
            }
            Ok(())
        };
        self.container(read, |arena, items| {
            Value::Array(arena.alloc_slice_fill_iter(items.iter().map(|item| item.1)))
        })
    }

    fn visit_map<M: MapAccess<'a>>(self, mut members: M) -> Result<Value<'a>, M::Error> {
        let mut key = members.next_key_seed(&mut *self)?.and_then(|key| key.as_str());
        if key == Some(NUMBER_KEY) {
            let number = members.next_value_seed(&mut *self)?.as_str();
            let number = number.filter(|text| text.parse::<serde_json::Number>().is_ok());
            return number.map(Value::Number).ok_or_else(|| de::Error::custom("invalid number"));
        }
        let read = |tree: &mut Tree<'_, 'a>| {
            while let Some(name) = key {
                let value = members.next_value_seed(&mut *tree)?;
                tree.open.push((name, value));
                key = members.next_key_seed(&mut *tree)?.and_then(|key| key.as_str());
            }
            Ok(())
        };
        self.container(read, |arena, members| Value::Object(arena.alloc(map_of(arena, members))))
    }
}

fn map_of<'a>(arena: &'a Bump, members: &[Member<'a>]) -> Map<'a> {
    let key = |index: u32| members[index as usize].0;
    let (by_key, has_repeats): (&[u32], bool) = if members.len() <= MOST_UNINDEXED {
        let is_repeat = |at: usize| members[..at].iter().any(|earlier| earlier.0 == members[at].0);
        (&[], (1..members.len()).any(is_repeat))
    } else {
        let by_key = arena.alloc_slice_fill_iter(0..members.len() as u32);
        by_key.sort_unstable_by_key(|&index| key(index));
        (by_key, by_key.windows(2).any(|pair| key(pair[0]) == key(pair[1])))
    };
    match has_repeats {
        true => map_of(arena, &without_repeats(members)),
        false => Map { members: arena.alloc_slice_copy(members), by_key },
    }
}

/// As in Python and JavaScript, a repeated key has its first place and its last value.
#[cold]
fn without_repeats<'a>(members: &[Member<'a>]) -> Vec<Member<'a>> {
    let mut last = std::collections::HashMap::<_, _>::from_iter(members.iter().copied());
    members.iter().filter_map(|member| last.remove_entry(member.0)).collect()
}

#[cold]
fn malformed(
    text: &str,
    error: &serde_json::Error,
    too_deep: Option<GrammarError>,
) -> GrammarError {
    let line_start: usize =
        text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    let offset = line_start + error.column().saturating_sub(1);
    if let Some(error) = too_deep {
        return error.in_text(text, offset);
    }
    let full = error.to_string();
    let cause = full.split(" at line ").next().unwrap_or_default();
    let rest = text.get(offset..).unwrap_or_default();
    let advice = if text.contains('\0') {
        "; it looks like UTF-16, so save it as UTF-8"
    } else if error.is_eof() {
        "; the text ends too soon"
    } else if rest.starts_with(['/', '#']) {
        "; JSON has no comments"
    } else if rest.starts_with('\'') {
        "; JSON strings take double quotes"
    } else if ["True", "False", "None", "NaN", "Infinity"].iter().any(|&it| rest.starts_with(it)) {
        "; JSON has true, false and null, and only finite numbers"
    } else {
        ""
    };
    GrammarError::invalid(format!("not valid JSON: {cause}{advice}")).in_text(text, offset)
}
