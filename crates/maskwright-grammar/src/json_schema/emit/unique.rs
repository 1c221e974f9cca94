//! Writes arrays whose items must all differ.
//!
//! The engine compares items by their bytes, so each is written in one spelling (`canonical`).
//! Where the items have just a few known values, each subset of those becomes a state instead,
//! which leaves their spelling free and serves for tuples too.

use rustc_hash::FxHashSet;

use super::Emitter;
use super::arrays::BRACKETS;
use super::canonical::{Detail, Speller, Style};
use super::layout::LARGEST_NAMED_CLASS;
use super::punctuation::Sign;
use super::scalars::{keywords, quoted};
use crate::WarningCode;
use crate::ir::{Builder, Declared, ExprId, Members, Other};
use crate::json_schema::Whitespace;
use crate::json_schema::fault::{Fault, Outcome};
use crate::json_schema::sets::{ArrayShape, Form, Node, SetId, Types};
use crate::json_schema::value::Value;
use crate::json_value::{Decimal, NumberSet};
use crate::regular::{Escapes, Regex, Spelling, Terminal, Window};

/// The most values whose subsets may become states.
const MOST_TRACKED_VALUES: usize = 10;

const STANDARD: Style = Style { comma: ", ", colon: ": " };
const COMPACT: Style = Style { comma: ",", colon: ":" };

/// Values in their canonical spellings.
struct Spellings {
    few: Vec<Box<str>>,
    many: Vec<Terminal>,
    is_reordered: bool,
}

/// The texts of the arrays and objects of some sets. The flags are those of their [`Speller`].
struct Containers {
    texts: Vec<Regex>,
    is_subset: bool,
    is_reordered: bool,
    lacks_orders: bool,
}

impl<'a> Emitter<'_, 'a> {
    pub(super) fn unique_array(
        &mut self,
        shape: &ArrayShape<'a>,
        source: &'a Value<'a>,
        name: &str,
    ) -> Outcome<'a, ExprId> {
        let form = self.sets.meant_form(shape.rest)?;
        let is_list = shape.prefix.is_empty()
            && match shape.contains[..] {
                [] => true,
                [it] => (it.from, it.count) == (0, Window::new(1, None)),
                _ => false,
            };
        let has_containers = form.types().has(Types::ARRAY | Types::OBJECT);
        if (!is_list || has_containers)
            && let Some(values) = self.few_values(shape)?
        {
            return self.array_of_states(shape, Some(&values), name);
        } else if !is_list {
            return self.unique_tuple(shape, source, name);
        }
        let mut sets = vec![shape.rest];
        for contains in &shape.contains {
            sets.push(self.sets.and(shape.rest, contains.items)?);
        }
        // Where whitespace is flexible, all items of one array are spaced in one of two ways.
        let styles: &[Style] = match self.sets.options.whitespace {
            _ if !has_containers || self.sets.options.max_whitespace == Some(0) => &[COMPACT],
            Whitespace::Compact => &[COMPACT],
            Whitespace::Natural | Whitespace::Flexible => &[STANDARD, COMPACT],
            _ => &[STANDARD],
        };
        let (mut lists, mut is_subset, mut lacks_orders) = (Vec::new(), false, false);
        for &style in styles {
            // The classes of a `contains` overlap, and could allow one item different orders.
            let mut containers = self.containers(&sets, style, source, sets.len() == 1)?;
            // The engine counts texts to see whether there are enough items, so that is seen to here.
            if containers.is_reordered && shape.count.min > 1 {
                let fixed = self.containers(&sets, style, source, false)?;
                let too_few = shape.count.min.min(1 << 16) as usize - 1;
                if self.words(&Terminal::text(fixed.texts[0].clone()), too_few)?.is_some() {
                    containers = fixed;
                }
            }
            (is_subset, lacks_orders) = (containers.is_subset, containers.lacks_orders);
            lists.push(self.unique_items(&sets, &containers, shape.count)?);
        }
        let items = self.builder.choice(lists);
        if is_subset && items == Builder::NOTHING {
            let message =
                "these items have no canonical spelling, so uniqueItems cannot be enforced";
            return Err(Fault::unsupported(source, message));
        } else if is_subset {
            self.sets.notes.warn(
                WarningCode::Narrowed,
                source,
                "only some of the valid items are written, since undeclared keys, recursion or \
                 nested conditions leave the others without a canonical spelling",
            );
        } else if lacks_orders {
            let warning = "these items are too complex to be compared with their keys in any order, \
                           so a key that is skipped cannot come later";
            self.sets.notes.warn(WarningCode::Narrowed, source, warning);
        }
        Ok(self.bracketed(BRACKETS, items, shape.count.min == 0 && shape.contains.is_empty()))
    }

    /// The arrays and objects of each of `sets`, in as much detail as fits.
    fn containers(
        &mut self,
        sets: &[SetId],
        style: Style,
        source: &'a Value<'a>,
        may_reorder: bool,
    ) -> Outcome<'a, Containers> {
        // A schema may have dozens of such arrays, and the first ones must leave work for the rest.
        let is_late = self.sets.meter.spent() > self.sets.options.limits.normalization_work / 4;
        let details = [Detail::Full, Detail::Less, Detail::Least, Detail::Bare];
        for detail in details.into_iter().filter(|&detail| !is_late || detail == Detail::Bare) {
            // To lose some orders of keys is better than to lose some values.
            for may_reorder in [may_reorder && !is_late, false] {
                let mut speller = Speller::new(self, style, detail, may_reorder);
                let texts = speller.containers(sets)?;
                let Speller { is_too_large, is_subset, is_reordered, lacks_orders, .. } = speller;
                if !is_too_large {
                    return Ok(Containers { texts, is_subset, is_reordered, lacks_orders });
                } else if !is_reordered {
                    break;
                }
            }
        }
        Err(Fault::unsupported(source, "these items are too large for uniqueItems to be enforced"))
    }

    /// A unique array whose items have different schemas at different places.
    fn unique_tuple(
        &mut self,
        shape: &ArrayShape<'a>,
        source: &'a Value<'a>,
        name: &str,
    ) -> Outcome<'a, ExprId> {
        let places = shape.prefix.iter().chain([&shape.rest]).take(shape.count.max as usize);
        let places: Vec<_> = places.copied().take_while(|&it| it != SetId::NOTHING).collect();
        let (mut are_disjoint, mut common) = (places.len() <= shape.prefix.len(), SetId::ANY);
        for (index, &place) in places.iter().enumerate() {
            common = self.sets.and(common, place)?;
            for &earlier in &places[..index] {
                let both = self.sets.and(place, earlier)?;
                are_disjoint = are_disjoint && self.sets.is_empty(both)?;
            }
        }
        if are_disjoint {
            return self.array_of_states(shape, None, name);
        } else if shape.prefix.is_empty() || self.sets.is_empty(common)? {
            let message = "uniqueItems cannot be enforced beside these conditions on single items";
            return Err(Fault::unsupported(source, message));
        }
        // This is mostly the old `"items": [schema]`, by which its author meant a list anyway.
        let most = if places.len() > shape.prefix.len() { u32::MAX } else { places.len() as u32 };
        let count = shape.count.intersect(Window { min: 0, max: most });
        let list = ArrayShape { prefix: Vec::new(), rest: common, count, ..shape.clone() };
        let written = self.unique_array(&list, source, name)?;
        self.sets.notes.warn(
            WarningCode::Narrowed,
            source,
            "only items that are valid at every place of the tuple are written",
        );
        Ok(written)
    }

    /// The non-empty lists of distinct values of the first of `sets`, with one of the second among
    /// them if there is a second. `containers` has the arrays and objects of each set.
    fn unique_items(
        &mut self,
        sets: &[SetId],
        containers: &Containers,
        count: Window,
    ) -> Outcome<'a, ExprId> {
        let limit = LARGEST_NAMED_CLASS.max(count.min.min(1 << 16) as usize);
        let mut spellings = |index: usize| {
            let form = self.sets.meant_form(sets[index])?;
            self.spellings(&form, &containers.texts[index], containers.is_reordered, limit)
        };
        let all = spellings(0)?;
        if sets.len() == 1 {
            return self.distinct_list(&all, None, None, count);
        }
        let (wanted, mut lists) = (spellings(1)?, Vec::new());
        // The engine counts a named item for no class, so each of those is a case of its own.
        let mut named = wanted.few;
        for terminal in &wanted.many {
            let automaton = self.sets.automaton(terminal)?;
            for word in &all.few {
                named.extend(automaton.matches(word.as_bytes())?.then(|| word.clone()));
            }
            lists.push(self.distinct_list(&all, None, Some(terminal), count)?);
        }
        for word in &named {
            lists.push(self.distinct_list(&all, Some(word), None, count)?);
        }
        Ok(self.builder.choice(lists))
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
                .map(|(key, required)| Declared {
                    key: key.into(),
                    value,
                    required,
                    movable: false,
                })
                .collect(),
            others: classes
                .map(|(key, required)| Other { key: key.clone(), value, required })
                .collect(),
            separator: self.sign(Sign::Comma),
            ordered: false,
            distinct: !items.many.is_empty(),
            any_member_order: items.is_reordered,
            min: 0,
            max: None,
        };
        Ok(self.counted(members, count))
    }

    /// The scalars of `form`, and `containers`. A class of at most `limit` values is spelled out.
    fn spellings(
        &mut self,
        form: &Form<'a>,
        containers: &Regex,
        is_reordered: bool,
        limit: usize,
    ) -> Outcome<'a, Spellings> {
        let listed = form.strings.listed.iter().filter(|text| self.is_permitted(text));
        let few =
            keywords(form.keywords).map(Box::from).chain(listed.map(|text| quoted(text))).collect();
        let mut spellings = Spellings { few, many: Vec::new(), is_reordered };
        let mut classes = Vec::from_iter(
            form.numbers.as_ref().map(|it| self.number_terminal(it, true)).transpose()?,
        );
        for piece in &form.strings.pieces {
            classes.push(self.string_terminal(piece, Spelling::Json(Escapes::Canonical), None)?);
        }
        // Spelled out, the orders of one object would pass for different items.
        let kept = if is_reordered { &mut spellings.many } else { &mut classes };
        kept.extend((!containers.is_nothing()).then(|| Terminal::text(containers.clone())));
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
        let form = self.sets.meant_form(items)?;
        let constants = form
            .arrays
            .iter()
            .map(|it| it.constant)
            .chain(form.objects.iter().map(|it| it.constant));
        let Some(constants) = constants.collect::<Option<Vec<_>>>() else { return Ok(None) };
        let Spellings { few, many, .. } =
            self.spellings(&form, &Regex::nothing(), false, MOST_TRACKED_VALUES)?;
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
