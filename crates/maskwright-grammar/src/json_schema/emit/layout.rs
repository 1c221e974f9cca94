//! Turns a shape of objects into lists of members that the engine can follow: named keys, and
//! classes of other keys that do not overlap.

use std::borrow::Cow;

use super::Emitter;
use crate::json_schema::fault::Outcome;
use crate::json_schema::sets::{KeyRule, ObjectShape, Property, Rank, SetId, Types, Witness};
use crate::regular::{Regex, Spelling, Terminal, Window};
use crate::work::deeper;

/// A class with at most this many keys is written as named keys where they must be counted.
pub(super) const LARGEST_NAMED_CLASS: usize = 256;

/// The objects with these properties and any members of `classes`, and a further member for each
/// of `needed`.
#[derive(Clone)]
pub(super) struct Layout<'s, 'a> {
    pub properties: Cow<'s, [Property<'a>]>,
    pub classes: Vec<KeyRule>,
    pub needed: Vec<KeyRule>,
}

impl<'a> Emitter<'_, 'a> {
    /// Layouts whose union is `shape`, apart from its bounds on the count.
    pub(super) fn layouts<'s>(
        &mut self,
        shape: &'s ObjectShape<'a>,
    ) -> Outcome<'a, Vec<Layout<'s, 'a>>> {
        let is_closed = self.is_closed(shape);
        let required = shape.properties.iter().filter(|property| property.required).count();
        // Whether a class might run out of keys before the object has enough members.
        let needs_many = shape.count.min as usize > required + 1;
        let mut base = Layout {
            properties: Cow::Borrowed(&shape.properties),
            classes: if is_closed { Vec::new() } else { self.classes(&shape.rules)? },
            needed: Vec::new(),
        };
        let is_stranger = |property: &Property| property.rank == Rank::Mentioned;
        if is_closed && base.properties.iter().any(is_stranger) {
            let strangers = base.properties.to_mut().iter_mut().filter(|it| is_stranger(it));
            strangers.for_each(|property| property.value = SetId::NOTHING);
        }
        if base.classes.is_empty() || (!needs_many && shape.witnesses.is_empty()) {
            let mut layouts = Vec::new();
            self.place(base, &shape.witnesses, &mut layouts)?;
            return Ok(layouts);
        }
        let mut named = ObjectShape::clone(shape);
        let mut keys: Vec<_> =
            shape.witnesses.iter().flat_map(|it| it.except.iter().cloned()).collect();
        for class in std::mem::take(&mut base.classes) {
            match self.few_keys(class.keys, shape.count.min as usize)? {
                Some(few) => keys.extend(few.into_iter().map(Cow::Owned)),
                None => base.classes.push(class),
            }
        }
        loop {
            for key in &keys {
                self.sets.mention(&mut named, key)?;
            }
            let mut layouts = Vec::new();
            base.properties = Cow::Owned(named.properties.clone());
            match self.place(base.clone(), &shape.witnesses, &mut layouts)? {
                Some(more) => keys = more.into_iter().map(Cow::Owned).collect(),
                None => return Ok(layouts),
            }
        }
    }

    /// Whether the option `closed_objects` forbids the shape's undeclared keys.
    pub(super) fn is_closed(&self, shape: &ObjectShape<'a>) -> bool {
        let options = self.sets.options;
        let is_map = options.nested_maps
            && self.depth > 1
            && shape.properties.iter().all(|property| property.rank != Rank::Declared);
        options.closed_objects && shape.declares && !shape.speaks_of_others && !is_map
    }

    /// Splits the keys so that the same rules apply throughout each class.
    pub(super) fn classes(&mut self, rules: &[KeyRule]) -> Outcome<'a, Vec<KeyRule>> {
        if rules.contains(&ObjectShape::CLOSED) {
            return Ok(Vec::new());
        }
        let mut classes = vec![KeyRule { keys: self.sets.typed(Types::STRING), value: SetId::ANY }];
        for rule in rules {
            for class in std::mem::take(&mut classes) {
                let keys = self.sets.and(class.keys, rule.keys)?;
                let value = self.sets.and(class.value, rule.value)?;
                if value == class.value || (keys != class.keys && self.sets.is_empty(keys)?) {
                    classes.push(class);
                    continue;
                }
                let others = self.sets.and(class.keys, rule.keys.negated())?;
                let has_others = !self.sets.is_empty(others)?;
                if value != SetId::NOTHING {
                    let keys = if has_others { keys } else { class.keys };
                    classes.push(KeyRule { keys, value });
                }
                classes.extend(has_others.then_some(KeyRule { keys: others, ..class }));
            }
        }
        Ok(classes)
    }

    /// Adds to `layouts` each way in which members of `layout` can be the `witnesses`. Stops, and
    /// returns them, if it needs some keys named first.
    fn place<'s>(
        &mut self,
        layout: Layout<'s, 'a>,
        witnesses: &[Witness<'a>],
        layouts: &mut Vec<Layout<'s, 'a>>,
    ) -> Outcome<'a, Option<Vec<String>>> {
        let Some((witness, later)) = witnesses.split_first() else {
            layouts.push(layout);
            return Ok(None);
        };
        let cost = 16 + 4 * layout.properties.len();
        let mut ways = Vec::new();
        for (index, property) in layout.properties.iter().enumerate() {
            self.sets.meter.spend(1 + witness.except.len() / 16)?;
            if witness.except.contains(&property.key)
                || !self.sets.has_key(witness.keys, &property.key, true)?
            {
                continue;
            }
            let value = self.sets.and(property.value, witness.value)?;
            if property.required && value == property.value {
                return deeper(|| self.place(layout.clone(), later, layouts));
            }
            if !self.sets.is_empty(value)? {
                self.sets.meter.spend(cost)?;
                let mut way = layout.clone();
                way.properties.to_mut()[index] = Property {
                    value,
                    required: true,
                    movable: property.movable || !property.required,
                    ..property.clone()
                };
                ways.push(way);
            }
        }
        // One member may serve several witnesses.
        for (index, class) in layout.needed.iter().chain(&layout.classes).enumerate() {
            let keys = self.sets.and(class.keys, witness.keys)?;
            let value = self.sets.and(class.value, witness.value)?;
            if index < layout.needed.len() && (KeyRule { keys, value }) == *class {
                return deeper(|| self.place(layout.clone(), later, layouts));
            }
            if self.sets.is_empty(value)? {
                continue;
            }
            if let Some(few) = self.few_keys(keys, 0)? {
                if few.iter().all(|key| layout.properties.iter().any(|it| it.key == *key)) {
                    continue;
                }
                return Ok(Some(few));
            }
            self.sets.meter.spend(cost)?;
            let mut way = layout.clone();
            match way.needed.get_mut(index) {
                Some(needed) => *needed = KeyRule { keys, value },
                None => way.needed.push(KeyRule { keys, value }),
            }
            ways.push(way);
        }
        for way in ways {
            if let Some(keys) = deeper(|| self.place(way, later, layouts))? {
                return Ok(Some(keys));
            }
        }
        Ok(None)
    }

    /// Every key of `keys`, if they are few or do not outnumber `wanted`.
    fn few_keys(&mut self, keys: SetId, wanted: usize) -> Outcome<'a, Option<Vec<String>>> {
        let terminal = self.key_terminal(keys, Spelling::Utf8, None)?;
        self.words(&terminal, LARGEST_NAMED_CLASS.max(wanted.min(1 << 16)))
    }

    /// The strings of `keys` that are also in `within`, as one terminal.
    pub(super) fn key_terminal(
        &mut self,
        keys: SetId,
        spelling: Spelling,
        within: Option<&Regex>,
    ) -> Outcome<'a, Terminal> {
        let form = self.sets.form(keys)?;
        if let ([], [piece]) = (&form.strings.listed[..], &form.strings.pieces[..]) {
            return self.string_terminal(piece, spelling, within);
        }
        let listed = form.strings.listed.iter().filter(|key| self.is_permitted(key));
        let mut options: Vec<_> = listed.map(|key| Regex::literal(key)).collect();
        for piece in &form.strings.pieces {
            options.push(self.string_terminal(piece, spelling, None)?.bounded_language());
        }
        let language =
            Regex::intersection([Regex::choice(options)].into_iter().chain(within.cloned()));
        Ok(Terminal::new(language, spelling, Window::ANY))
    }
}
