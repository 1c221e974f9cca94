//! Writes arrays whose items must all differ.
//!
//! The engine compares items by their bytes, so that serves for scalars, each in one spelling.
//! Anything else must be one of a few known values, and each subset of those becomes a state.

use rustc_hash::FxHashSet;
use serde_json::Value;

use super::Emitter;
use super::arrays::BRACKETS;
use super::layout::LARGEST_NAMED_CLASS;
use super::punctuation::Sign;
use super::scalars::{keywords, quoted};
use crate::ir::{Builder, Declared, ExprId, Members, Other};
use crate::json_schema::fault::{Fault, Outcome};
use crate::json_schema::sets::{ArrayShape, Form, Node, SetId, Types};
use crate::json_value::{Decimal, NumberSet};
use crate::regular::{Escapes, Spelling, Terminal, Window};

/// The most values whose subsets may become states.
const MOST_TRACKED_VALUES: usize = 10;

/// Scalars in their canonical spellings.
struct Spellings {
    few: Vec<Box<str>>,
    many: Vec<Terminal>,
}

impl<'a> Emitter<'_, 'a> {
    pub(super) fn unique_array(
        &mut self,
        shape: &ArrayShape<'a>,
        source: &'a Value,
        name: &str,
    ) -> Outcome<'a, ExprId> {
        let form = self.sets.form(shape.rest)?;
        let is_list = shape.prefix.is_empty() && !form.types().has(Types::ARRAY | Types::OBJECT);
        let wanted = match shape.contains[..] {
            [] if is_list => None,
            [it] if is_list && (it.from, it.count) == (0, Window::new(1, None)) => Some(it.items),
            _ => {
                let message = "uniqueItems can be enforced over a list of scalars, or over a few \
                               listed values, but not over these items";
                let values =
                    self.few_values(shape)?.ok_or_else(|| Fault::unsupported(source, message))?;
                return self.array_of_states(shape, Some(&values), name);
            }
        };
        let limit = LARGEST_NAMED_CLASS.max(shape.count.min.min(1 << 16) as usize);
        let all = self.spellings(&form, limit)?;
        let Some(wanted) = wanted else {
            let items = self.distinct_list(&all, None, None, shape.count)?;
            return Ok(self.bracketed(BRACKETS, items, shape.count.min == 0));
        };
        let wanted = self.sets.and(shape.rest, wanted)?;
        let wanted = self.sets.form(wanted)?;
        let (wanted, mut lists) = (self.spellings(&wanted, limit)?, Vec::new());
        // The engine counts a named item for no class, so each of those is a case of its own.
        let mut named = wanted.few;
        for terminal in &wanted.many {
            let automaton = self.sets.automaton(terminal)?;
            for word in &all.few {
                named.extend(automaton.matches(word.as_bytes())?.then(|| word.clone()));
            }
            lists.push(self.distinct_list(&all, None, Some(terminal), shape.count)?);
        }
        for word in &named {
            lists.push(self.distinct_list(&all, Some(word), None, shape.count)?);
        }
        let items = self.builder.choice(lists);
        Ok(self.bracketed(BRACKETS, items, false))
    }

    /// Lists of distinct `items`, among them `word` and a text of `class` if these are given.
    fn distinct_list(
        &mut self,
        items: &Spellings,
        word: Option<&str>,
        class: Option<&Terminal>,
        count: Window,
    ) -> Outcome<'a, ExprId> {
        self.sets.meter.spend(8 + 4 * items.few.len())?;
        let optional = items.few.iter().map(|key| &**key).filter(|&key| Some(key) != word);
        let named = optional.map(|key| (key, false)).chain(word.map(|key| (key, true)));
        let classes = items.many.iter().map(|key| (key, false)).chain(class.map(|key| (key, true)));
        let value = Builder::EMPTY;
        let members = Members {
            declared: named
                .map(|(key, required)| Declared { key: key.into(), value, required })
                .collect(),
            others: classes
                .map(|(key, required)| Other { key: key.clone(), value, required })
                .collect(),
            separator: self.sign(Sign::Comma),
            ordered: false,
            distinct: !items.many.is_empty(),
            min: 0,
            max: None,
        };
        Ok(self.counted(members, count))
    }

    /// The scalars of `form`. A class of at most `limit` values is spelled out.
    fn spellings(&mut self, form: &Form<'a>, limit: usize) -> Outcome<'a, Spellings> {
        let listed = form.strings.listed.iter().filter(|text| self.is_permitted(text));
        let few =
            keywords(form.keywords).map(Box::from).chain(listed.map(|text| quoted(text))).collect();
        let mut spellings = Spellings { few, many: Vec::new() };
        let mut classes = Vec::from_iter(
            form.numbers.as_ref().map(|it| self.number_terminal(it, true)).transpose()?,
        );
        for piece in &form.strings.pieces {
            classes.push(self.string_terminal(piece, Spelling::Json(Escapes::Canonical), None)?);
        }
        for class in classes {
            match self.words(&class, limit)? {
                Some(words) => spellings.few.extend(words.into_iter().map(Box::from)),
                None => spellings.many.push(class),
            }
        }
        let mut seen = FxHashSet::default();
        spellings.few.retain(|word| seen.insert(word.clone()));
        Ok(spellings)
    }

    /// A set for each value that an item can have, if those are few and known.
    fn few_values(&mut self, shape: &ArrayShape<'a>) -> Outcome<'a, Option<Vec<SetId>>> {
        let items = shape.prefix.iter().chain([&shape.rest]).take(shape.count.max as usize);
        let items = self.sets.add(Node::Any(items.copied().collect()), None);
        let form = self.sets.form(items)?;
        let constants = form
            .arrays
            .iter()
            .map(|it| it.constant)
            .chain(form.objects.iter().map(|it| it.constant));
        let Some(constants) = constants.collect::<Option<Vec<_>>>() else { return Ok(None) };
        let Spellings { few, many } = self.spellings(&form, MOST_TRACKED_VALUES)?;
        if !many.is_empty() || few.len() + constants.len() > MOST_TRACKED_VALUES {
            return Ok(None);
        }
        let mut values = Vec::new();
        for constant in constants {
            // Two constants may be one value, written differently.
            let mut value = self.sets.add(Node::Constant, Some(constant));
            for &earlier in &values {
                let both = self.sets.and(value, earlier)?;
                value = if self.sets.is_empty(both)? { value } else { SetId::NOTHING };
            }
            values.push(value);
        }
        for word in few {
            let mut form = Form::of(match &*word {
                "null" => Types::NULL,
                "true" => Types::TRUE,
                "false" => Types::FALSE,
                _ => Types::NONE,
            });
            form.strings.listed.extend(serde_json::from_str::<String>(&word).ok().map(Into::into));
            form.numbers = Decimal::parse(&word).ok().map(NumberSet::point);
            values.push(self.sets.given(form, None));
        }
        Ok(Some(values))
    }
}
