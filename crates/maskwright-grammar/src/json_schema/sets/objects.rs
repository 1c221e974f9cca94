//! Shapes of objects.

use std::borrow::Cow;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{Conflict, Form, SetId, Sets, Text, Types, outside, overlap};
use crate::json_schema::fault::Outcome;
use crate::json_schema::value::Value;
use crate::regular::Window;

/// Why a shape names a key. Keys are written in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::json_schema) enum Rank {
    /// It is in `properties`.
    Declared,
    /// It is in `required`.
    Listed,
    /// Some condition depends on it.
    Mentioned,
}

/// All that a shape says of one key.
#[derive(Clone, PartialEq, Eq)]
pub(in crate::json_schema) struct Property<'a> {
    pub key: Text<'a>,
    pub value: SetId,
    pub required: bool,
    /// Whether the option `all_fields` applies to it. That narrows only what is written, since to
    /// narrow a set that is negated later would let invalid values in.
    pub has_default: bool,
    /// Whether it is required only in some cases, so that a model may skip it before it knows which.
    pub movable: bool,
    pub rank: Rank,
}

impl<'a> Property<'a> {
    pub fn mentioned(key: Text<'a>, value: SetId, required: bool) -> Self {
        Self { key, value, required, has_default: false, movable: false, rank: Rank::Mentioned }
    }
}

/// The values allowed under those of `keys` that are not among a shape's properties.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::json_schema) struct KeyRule {
    pub keys: SetId,
    pub value: SetId,
}

/// That some member, which may be one of the shape's properties, has such a key and value.
#[derive(Clone, PartialEq, Eq)]
pub(in crate::json_schema) struct Witness<'a> {
    pub keys: SetId,
    pub except: Rc<[Text<'a>]>,
    pub value: SetId,
}

/// The objects that meet every field: by default, all.
#[derive(Clone, Default)]
pub(in crate::json_schema) struct ObjectShape<'a> {
    /// Within a rank, in order of appearance.
    pub properties: Vec<Property<'a>>,
    pub rules: Vec<KeyRule>,
    pub witnesses: Vec<Witness<'a>>,
    pub count: Window,
    /// Whether a `properties` keyword applies.
    pub declares: bool,
    /// Whether a `required` keyword applies. A dependency or a negation may require keys too.
    pub requires: bool,
    /// Whether a keyword about other keys applies, even one that allows everything.
    pub speaks_of_others: bool,
    /// The only object that the shape can hold, if it stems from a constant.
    pub constant: Option<&'a Value<'a>>,
}

impl<'a> ObjectShape<'a> {
    pub const CLOSED: KeyRule = KeyRule { keys: SetId::ANY, value: SetId::NOTHING };

    pub(super) fn is_free(&self) -> bool {
        self.properties.is_empty()
            && self.rules.is_empty()
            && self.witnesses.is_empty()
            && (self.count, self.declares, self.speaks_of_others) == (Window::ANY, false, false)
    }

    /// Finds a property's index by its key, with a table if that pays.
    pub fn finder<'s>(&'s self, questions: usize) -> impl Fn(&str) -> Option<usize> + use<'s, 'a> {
        let keys = || self.properties.iter().map(|property| &*property.key);
        let table: Option<FxHashMap<&str, usize>> =
            (self.properties.len().min(questions) > 16).then(|| keys().zip(0..).collect());
        move |key| match &table {
            Some(table) => table.get(key).copied(),
            None => keys().position(|known| known == key),
        }
    }

    fn property(&self, key: &str) -> Option<&Property<'a>> {
        self.properties.iter().find(|property| property.key == key)
    }
}

impl<'a> Sets<'a> {
    /// The shape with the keys required that the option `all_fields` asks for, where it has room.
    pub fn with_all_fields<'s>(
        &mut self,
        shape: &'s ObjectShape<'a>,
    ) -> Outcome<'a, Cow<'s, ObjectShape<'a>>> {
        let mut narrowed = Cow::Borrowed(shape);
        if self.options.all_fields && shape.count.max as usize >= shape.properties.len() {
            for (index, property) in shape.properties.iter().enumerate() {
                if property.has_default && !self.is_empty(property.value)? {
                    let narrowed = narrowed.to_mut();
                    (narrowed.properties[index].required, narrowed.requires) = (true, true);
                }
            }
        }
        Ok(narrowed)
    }

    /// What `rules` allow under `key`.
    pub fn value_under(&mut self, rules: &[KeyRule], key: &str) -> Outcome<'a, SetId> {
        let mut value = SetId::ANY;
        for rule in rules {
            if self.has_key(rule.keys, key, false)? {
                value = self.and(value, rule.value)?;
            }
        }
        Ok(value)
    }

    /// The index of the property for `key`, which is added if need be.
    pub fn mention(&mut self, shape: &mut ObjectShape<'a>, key: &Text<'a>) -> Outcome<'a, usize> {
        self.meter.spend(1 + shape.properties.len() / 16)?;
        if let Some(index) = shape.properties.iter().position(|property| property.key == *key) {
            return Ok(index);
        }
        let value = self.value_under(&shape.rules, key)?;
        shape.properties.push(Property::mentioned(key.clone(), value, false));
        Ok(shape.properties.len() - 1)
    }

    pub(super) fn intersect_objects(
        &mut self,
        left: &Rc<ObjectShape<'a>>,
        right: &Rc<ObjectShape<'a>>,
    ) -> Outcome<'a, Option<Rc<ObjectShape<'a>>>> {
        if left.is_free() || right.is_free() {
            return Ok(Some(if left.is_free() { right } else { left }.clone()));
        }
        self.meter.spend(8 + left.properties.len() + right.properties.len())?;
        let Some(count) = overlap(left.count, right.count) else { return Ok(None) };
        let mut properties = Vec::with_capacity(left.properties.len() + right.properties.len());
        // A key takes its place from the first side that gives it its final rank.
        for (own, other, is_left) in [(left, right, true), (right, left, false)] {
            let find = other.finder(own.properties.len());
            for property in &own.properties {
                let twin = find(&property.key).map(|index| &other.properties[index]);
                let (value, required) = match twin {
                    Some(twin) if (twin.rank, is_left) < (property.rank, true) => continue,
                    Some(twin) => (twin.value, twin.required),
                    None => (self.value_under(&other.rules, &property.key)?, false),
                };
                let (first, second) =
                    if is_left { (property.value, value) } else { (value, property.value) };
                let required = required || property.required;
                if required && twin.is_some() && self.list_different_strings(first, second)? {
                    self.last_conflict =
                        Some(Conflict { key: property.key.clone(), value: second });
                    return Ok(None);
                }
                let mut merged =
                    Property { value: self.and(first, second)?, required, ..property.clone() };
                merged.has_default |= twin.is_some_and(|twin| twin.has_default);
                if merged.required && merged != *property && self.is_empty(merged.value)? {
                    self.last_conflict = Some(Conflict { key: merged.key, value: merged.value });
                    return Ok(None);
                }
                properties.push(merged);
            }
        }
        if properties.iter().filter(|property| property.required).count() > count.max as usize {
            return Ok(None);
        }
        Ok(Some(Rc::new(ObjectShape {
            properties,
            rules: joined(&left.rules, &right.rules),
            witnesses: joined(&left.witnesses, &right.witnesses),
            count,
            declares: left.declares || right.declares,
            requires: left.requires || right.requires,
            speaks_of_others: left.speaks_of_others || right.speaks_of_others,
            constant: left.constant.or(right.constant),
        })))
    }

    /// A quick and partial test that the shapes have no object in common: one requires a key that
    /// the other forbids, or under which the two list different strings.
    pub(super) fn discriminated(
        &mut self,
        left: &ObjectShape<'a>,
        right: &ObjectShape<'a>,
    ) -> Outcome<'a, bool> {
        for (own, other) in [(left, right), (right, left)] {
            for property in own.properties.iter().filter(|property| property.required) {
                self.meter.spend(1 + other.properties.len() / 16)?;
                let apart = match other.property(&property.key) {
                    Some(twin) => self.list_different_strings(property.value, twin.value)?,
                    None => other.rules.contains(&ObjectShape::CLOSED),
                };
                if apart {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn list_different_strings(&mut self, left: SetId, right: SetId) -> Outcome<'a, bool> {
        let Some(left) = self.tag(left)? else { return Ok(false) };
        let shares = |right: &Form| {
            left.strings.listed.iter().any(|text| right.strings.listed.contains(text))
        };
        Ok(self.tag(right)?.is_some_and(|right| !shares(&right)))
    }

    /// The form of `set` if it is a short list of strings, as the tag of a union's branch is.
    fn tag(&mut self, set: SetId) -> Outcome<'a, Option<Rc<Form<'a>>>> {
        Ok(self.guess(|sets| sets.form(set))?.filter(|form| {
            form.types().without(Types::STRING) == Types::NONE
                && form.strings.pieces.is_empty()
                && form.strings.listed.len() <= 8
        }))
    }

    /// Adds to `rest` shapes for the objects of `left` that are not in `right`: one for each way
    /// to fail it. Where it costs nothing, later ways leave out what earlier ones cover.
    pub(super) fn subtract_object(
        &mut self,
        left: &Rc<ObjectShape<'a>>,
        right: &Rc<ObjectShape<'a>>,
        rest: &mut Vec<Rc<ObjectShape<'a>>>,
    ) -> Outcome<'a, ()> {
        if self.discriminated(left, right)? || self.intersect_objects(left, right)?.is_none() {
            rest.push(left.clone());
            return Ok(());
        }
        let mut open = ObjectShape::clone(left);
        let mut demands = right.properties.clone();
        for property in &left.properties {
            if !right.rules.is_empty() && right.property(&property.key).is_none() {
                let value = self.value_under(&right.rules, &property.key)?;
                demands.push(Property::mentioned(property.key.clone(), value, false));
            }
        }
        // Keys that settle the matter by being there come first, then tags: they split cleanly.
        let mut settles = Vec::with_capacity(demands.len());
        for demand in &demands {
            let index = self.mention(&mut open, &demand.key)?;
            let both = self.and(open.properties[index].value, demand.value)?;
            let is_tag = self.tag(demand.value)?.is_some();
            settles.push((self.is_empty(both)?, is_tag, index, demand));
        }
        settles.sort_by_key(|&(settles, is_tag, _, demand)| (!settles, !is_tag, !demand.required));
        let kept = left.properties.len();
        for (settles, is_tag, index, demand) in settles {
            let Property { value, required, .. } = open.properties[index];
            if demand.required && !required {
                rest.push(self.varied(&open, kept, index, SetId::NOTHING, false)?);
                open.properties[index].required = true;
            }
            if settles && !self.is_empty(value)? {
                rest.push(self.varied(&open, kept, index, value, true)?);
            }
            if settles {
                if open.properties[index].required {
                    return Ok(());
                }
                open.properties[index].value = SetId::NOTHING;
                continue;
            }
            for part in self.conjuncts(demand.value) {
                let failing = self.and(value, part.negated())?;
                if !self.is_empty(failing)? {
                    rest.push(self.varied(&open, kept, index, failing, true)?);
                }
            }
            if is_tag {
                open.properties[index].value = self.and(value, demand.value)?;
            }
        }
        let required = open.properties.iter().filter(|property| property.required).count();
        let is_closed = open.rules.contains(&ObjectShape::CLOSED);
        let possible =
            Window::new(required as u32, is_closed.then_some(open.properties.len() as u32));
        for count in outside(right.count).filter_map(|count| overlap(count, open.count)) {
            if overlap(count, possible).is_some() {
                rest.push(Rc::new(ObjectShape { count, ..open.clone() }));
            }
        }
        for rule in right.rules.iter().filter(|rule| !is_closed && !left.rules.contains(rule)) {
            let except: Rc<[Text]> = open.properties.iter().map(|it| it.key.clone()).collect();
            for part in self.conjuncts(rule.value) {
                let witness =
                    Witness { keys: rule.keys, except: except.clone(), value: part.negated() };
                if self.may_witness(&open.rules, &witness)? {
                    self.meter.spend(8 + 2 * open.properties.len())?;
                    let witnesses = joined(&open.witnesses, &[witness]);
                    rest.push(Rc::new(ObjectShape { witnesses, ..open.clone() }));
                }
            }
        }
        let open = Rc::new(open);
        for Witness { keys, except, value } in
            right.witnesses.iter().filter(|it| !left.witnesses.contains(it))
        {
            let free = except.iter().map(|key| Property::mentioned(key.clone(), SetId::ANY, false));
            let rules = vec![KeyRule { keys: *keys, value: value.negated() }];
            let none = ObjectShape { properties: free.collect(), rules, ..Default::default() };
            rest.extend(self.intersect_objects(&open, &Rc::new(none))?);
        }
        Ok(())
    }

    /// False only if `rules` leave no undeclared member that could be the witness.
    fn may_witness(&mut self, rules: &[KeyRule], witness: &Witness<'a>) -> Outcome<'a, bool> {
        for rule in rules.iter().filter(|rule| [SetId::ANY, witness.keys].contains(&rule.keys)) {
            let value = self.and(rule.value, witness.value)?;
            if self.is_empty(value)? {
                return Ok(false);
            }
        }
        Ok(!self.is_empty(witness.value)?)
    }

    /// `shape` with one property changed. Of those past the first `kept`, it drops the ones that
    /// say nothing.
    fn varied(
        &mut self,
        shape: &ObjectShape<'a>,
        kept: usize,
        index: usize,
        value: SetId,
        required: bool,
    ) -> Outcome<'a, Rc<ObjectShape<'a>>> {
        self.meter.spend(8 + 2 * shape.properties.len())?;
        let mut shape = shape.clone();
        (shape.properties[index].value, shape.properties[index].required) = (value, required);
        if shape.rules.is_empty() {
            let mut added = shape.properties.split_off(kept);
            added.retain(|property| property.required || property.value != SetId::ANY);
            shape.properties.append(&mut added);
        }
        Ok(Rc::new(shape))
    }

    /// Whether `outer` evidently holds every object of `inner`, with its keys in the same order.
    pub(super) fn object_covers(&self, outer: &ObjectShape<'a>, inner: &ObjectShape<'a>) -> bool {
        fn named<'s>(shape: &'s ObjectShape, rank: Rank) -> impl Iterator<Item = &'s str> {
            shape.properties.iter().filter(move |it| it.rank == rank).map(|it| &*it.key)
        }
        let same_keys = |rank| named(outer, rank).eq(named(inner, rank));
        let comparable = outer.count.intersect(inner.count) == inner.count
            && (outer.declares, outer.speaks_of_others) == (inner.declares, inner.speaks_of_others)
            && outer.requires <= inner.requires
            && same_keys(Rank::Declared)
            && (!self.options.closed_objects || same_keys(Rank::Listed))
            && outer.rules.iter().all(|rule| inner.rules.contains(rule))
            && outer.witnesses.iter().all(|witness| inner.witnesses.contains(witness));
        comparable && {
            let find = inner.finder(outer.properties.len());
            let is_met = |wanted: &Property| {
                find(&wanted.key).map(|index| &inner.properties[index]).is_some_and(|twin| {
                    twin.required >= wanted.required && self.implies(twin.value, wanted.value)
                })
            };
            outer.properties.iter().all(is_met)
                && (outer.rules.is_empty() || outer.properties.len() == inner.properties.len())
        }
    }
}

fn joined<T: Clone + PartialEq>(left: &[T], right: &[T]) -> Vec<T> {
    left.iter().chain(right.iter().filter(|item| !left.contains(item))).cloned().collect()
}
