//! Finds the declared keys and items that no output can hold, and the keywords that are to blame.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Form, Node, ObjectShape, Progress, Rank, SetId, Sets, Types};
use crate::GrammarError;
use crate::WarningCode;
use crate::json_schema::fault::Outcome;
use crate::json_schema::keyword::asserts;
use crate::json_schema::value::Value;

/// Each keyword under suspicion costs another reading of its subschema.
const MOST_SUSPECTS: usize = 32;

impl<'a> Sets<'a> {
    /// Warns of each key and item, within the values of `root`, that is declared and has no value.
    /// It looks only at forms that writing the grammar has already worked out.
    pub fn warn_of_unwritable_parts(&mut self, root: SetId) -> Outcome<'a, ()> {
        let (mut pending, mut is_met) = (vec![root], vec![false; 2 * self.slots.len()]);
        let mut declarations = FxHashMap::default();
        self.warn_of_barren_branches()?;
        while let Some(set) = pending.pop() {
            let is_new = !std::mem::replace(&mut is_met[set.index()], true);
            let Some(form) = self.known_form(set).filter(|_| is_new) else { continue };
            for shape in &form.arrays {
                for &item in shape.prefix.iter().chain([&shape.rest]) {
                    pending.push(item);
                    if form.arrays.len() == 1 && self.is_barren(item)? {
                        self.warn_of_barren("such an item", item, item)?;
                    }
                }
            }
            for shape in &form.objects {
                pending.extend(shape.rules.iter().map(|rule| rule.value));
                if form.objects.len() == 1 {
                    self.warn_of_crowded_keys(shape);
                }
                for property in shape.properties.iter().filter(|it| it.rank == Rank::Declared) {
                    pending.push(property.value);
                    if !self.is_barren(property.value)? {
                        continue;
                    }
                    declarations.extend(self.declarations.drain(..));
                    let Some(&own) = declarations.get(&property.key.as_ptr()) else { continue };
                    let subject = format!("the key \"{}\"", GrammarError::excerpt(&property.key));
                    // The branches of a union rule out each other's keys on purpose.
                    let is_alone = form.objects.len() == 1;
                    if self.is_barren(own)? {
                        self.warn_of_barren(&subject, own, own)?;
                    } else if is_alone && property.value != SetId::NOTHING {
                        self.warn_of_barren(&subject, own, property.value)?;
                    } else if is_alone
                        && shape.rules.iter().any(|rule| rule.value == SetId::NOTHING)
                        && shape.constant.is_none()
                        && let Some(at) = self.source(own)
                    {
                        let cause = "a rule on the names of keys forbids it, or another schema of the \
                                     object lacks it and has \"additionalProperties\": false";
                        self.notes.warn(
                            WarningCode::Unwritable,
                            at,
                            format!("{subject} can never be written: {cause}"),
                        );
                    }
                }
            }
        }
        Ok(())
    }

    /// Warns of the optional keys of an object whose required ones use up its `maxProperties`.
    fn warn_of_crowded_keys(&mut self, shape: &ObjectShape<'a>) {
        let required = || shape.properties.iter().filter(|it| it.required).count();
        if shape.count.most().is_none_or(|most| most as usize != required()) {
            return;
        }
        for property in
            shape.properties.iter().filter(|it| !it.required && it.rank == Rank::Declared)
        {
            if let Some(at) = self.source(property.value) {
                let key = GrammarError::excerpt(&property.key);
                let cause = "the required keys use up \"maxProperties\"";
                self.notes.warn(
                    WarningCode::Unwritable,
                    at,
                    format!("the key \"{key}\" can never be written: {cause}"),
                );
            }
        }
    }

    /// Warns of the branches of unions that have no value by themselves. The union may still have
    /// some, as an optional field has `null`.
    fn warn_of_barren_branches(&mut self) -> Outcome<'a, ()> {
        for index in 0..self.slots.len() {
            let slot = &self.slots[index];
            let (Node::Any(branches) | Node::One(branches), Some(Value::Array(_))) =
                (&slot.node, slot.source)
            else {
                continue;
            };
            for &branch in branches.clone().iter() {
                if self.is_barren(branch)? {
                    self.warn_of_barren("this branch", branch, branch)?;
                }
            }
        }
        Ok(())
    }

    /// `subject` is declared with the subschema of `own`, and its values are the empty set `values`.
    fn warn_of_barren(&mut self, subject: &str, own: SetId, values: SetId) -> Outcome<'a, ()> {
        // `false` and `{"not": {}}` are ways to forbid something.
        let resolved = self.try_resolve(values)?;
        let Some(at) = self.source(own).filter(|_| resolved != SetId::NOTHING) else {
            return Ok(());
        };
        // The keywords behind a reference say more than the reference does.
        let cause = match self.contradiction(resolved)? {
            None => self.contradiction(values)?,
            found => found,
        };
        if let Some(cause) = cause {
            self.notes.warn(
                WarningCode::Unwritable,
                at,
                format!("{subject} can never be written: {cause}"),
            );
        }
        Ok(())
    }

    fn known_form(&self, mut set: SetId) -> Option<Rc<Form<'a>>> {
        // Aliases that were never resolved may form a cycle.
        for _ in 0..self.slots.len() {
            let slot = &self.slots[set.slot()];
            match (&slot.node, &slot.forms[set.index() % 2]) {
                (_, Progress::Done(form)) => return Some(form.clone()),
                (Node::Same(other), _) => {
                    set = if set.is_negated() { other.negated() } else { *other }
                }
                _ => break,
            }
        }
        None
    }

    /// True only if the set is empty, which is told from its own level alone.
    fn is_barren(&mut self, set: SetId) -> Outcome<'a, bool> {
        let Some(form) = self.known_form(set) else { return Ok(set == SetId::NOTHING) };
        let is_impossible = |shape: &Rc<ObjectShape>| {
            shape.count.min > shape.count.max
                || shape.properties.iter().any(|it| it.required && it.value == SetId::NOTHING)
        };
        Ok(form.keywords == Types::NONE
            && form.numbers.is_none()
            && form.arrays.iter().all(|shape| shape.count.min > shape.count.max)
            && form.objects.iter().all(is_impossible)
            && self.has_no_string(&form.strings)?)
    }

    /// Names keywords that together leave the empty `set` no value, and none of which is needless.
    pub fn contradiction(&mut self, set: SetId) -> Outcome<'a, Option<String>> {
        let conjuncts = self.conjuncts(set).into_iter().filter(|part| !part.is_negated());
        let mut schemas: Vec<_> = conjuncts.filter_map(|part| self.source(part)).collect();
        let (mut suspects, mut index, mut met) = (Vec::new(), 0, FxHashSet::default());
        while let Some(&schema) = schemas.get(index) {
            index += 1;
            for (name, value) in schema.as_object().into_iter().flatten() {
                match value.as_array().filter(|_| name == "allOf") {
                    // Its branches are read one by one instead.
                    Some(branches) => {
                        schemas.extend(branches);
                        self.notes.hidden_keywords.insert(value);
                    }
                    None if asserts(name) && met.insert(value.address()) => {
                        suspects.push((name, value));
                    }
                    None => {}
                }
            }
        }
        let is_found = suspects.len() <= MOST_SUSPECTS && self.are_contradictory(&schemas)?;
        let mut culprits = Vec::new();
        for &(name, value) in suspects.iter().filter(|_| is_found) {
            self.notes.hidden_keywords.insert(value);
            if !self.are_contradictory(&schemas)? {
                self.notes.hidden_keywords.remove(value);
                culprits.push(format!("\"{name}\": {}", value.excerpt()));
            }
        }
        self.notes.hidden_keywords = Default::default();
        Ok(culprits.split_last().map(|(last, others)| match others {
            [] => format!("{last} allows no value"),
            _ => format!("{} and {last} contradict each other", others.join(", ")),
        }))
    }

    /// Whether `schemas` have no value in common, read anew without the hidden keywords.
    fn are_contradictory(&mut self, schemas: &[&'a Value<'a>]) -> Outcome<'a, bool> {
        let scope = self.root;
        let objects = schemas.iter().filter(|schema| schema.as_object().is_some());
        let parts = objects.map(|&schema| self.add(Node::Schema(scope), Some(schema))).collect();
        let all = self.add(Node::All(parts), None);
        Ok(self.guess(|sets| sets.form(all))?.is_some() && self.is_barren(all)?)
    }
}
