//! The normalizer: sets of JSON values, closed under intersection, union and complement.
//!
//! A [`SetId`] names a formula over subschemas. Its [`Form`] is worked out on demand, and describes
//! one level of a value: which scalars, and which shapes of array and object, whose parts are
//! further `SetId`s. Those parts are only ever conjunctions of what the schema itself wrote and of
//! its negations, so a recursive schema has finitely many of them and normalizing it ends.
//!
//! Forms are exact. What cannot be enforced is carried along as a symbol, and is refused (or
//! dropped) only if it survives into the output, so it makes no difference how often it is negated.

mod arrays;
mod constants;
mod form;
mod formulas;
mod objects;
mod pieces;
mod strings;
mod tags;
#[cfg(test)]
mod tests;
mod unwritable;

use std::borrow::Cow;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(super) use super::types::Types;
pub(super) use arrays::{ArrayShape, Contains};
pub(super) use form::Form;
pub(super) use objects::{KeyRule, ObjectShape, Property, Rank, Witness};
pub(super) use pieces::Piece;
use pieces::{Language, Reading};
pub(super) use strings::Strings;

use super::Options;
use super::fault::{Fault, Outcome};
use super::notes::Notes;
use super::scope::Scope;
use crate::WarningCode;
use crate::json_schema::value::{Address, Value};
use crate::regular::Window;
use crate::work::{Meter, deeper};
use crate::{ErrorKind, GrammarError};

/// A key or a string value.
pub(super) type Text<'a> = Cow<'a, str>;

/// A set of JSON values. The lowest bit says whether it is the complement of its node.
/// The default is [`SetId::ANY`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct SetId(u32);

impl SetId {
    pub const ANY: Self = Self(0);
    pub const NOTHING: Self = Self(1);

    pub fn negated(self) -> Self {
        Self(self.0 ^ 1)
    }

    pub fn is_negated(self) -> bool {
        self.0 & 1 == 1
    }

    /// Small, and different for each set.
    pub fn index(self) -> usize {
        self.0 as usize
    }

    fn slot(self) -> usize {
        self.index() / 2
    }
}

/// How a set is defined.
#[derive(Clone)]
pub(super) enum Node<'a> {
    /// By its source, a subschema that has not been read yet.
    Schema(Scope<'a>),
    /// As the one value that is its source, which has not been read yet.
    Constant,
    Reading,
    /// By the form in its slot.
    Given,
    Same(SetId),
    /// Keys are declared in the order of the parts.
    All(Rc<[SetId]>),
    /// The same as `All`, made by [`Sets::and`]: its parts are of this kind only if negated.
    Meet(Rc<[SetId]>),
    Any(Rc<[SetId]>),
    One(Rc<[SetId]>),
    /// The same as `Any` of `cases`, which are for where the condition holds and where it fails.
    If {
        condition: SetId,
        otherwise: SetId,
        cases: Rc<[SetId]>,
    },
}

#[derive(Clone, Default)]
enum Progress<'a> {
    #[default]
    Unstarted,
    Started,
    /// Failed during a guess, so further guesses need not try.
    Failed,
    Done(Rc<Form<'a>>),
}

struct Slot<'a> {
    node: Node<'a>,
    source: Option<&'a Value<'a>>,
    /// Whether a reference names it.
    shared: bool,
    /// Of the set and of its complement.
    forms: [Progress<'a>; 2],
}

/// A required key that can have no value.
#[derive(Clone)]
pub(super) struct Conflict<'a> {
    pub key: Text<'a>,
    pub value: SetId,
}

/// Gives a subschema its definition, the first time that its values are needed.
pub(super) trait Read<'a> {
    /// The definition of `set`, whose source is the object `schema`.
    fn read(
        &self,
        sets: &mut Sets<'a>,
        set: SetId,
        schema: &'a Value<'a>,
        scope: Scope<'a>,
    ) -> Outcome<'a, Node<'a>>;
}

/// Every set that one schema gives rise to.
pub(super) struct Sets<'a> {
    pub options: &'a Options,
    reader: Rc<dyn Read<'a> + 'a>,
    /// The scope of the outermost schema.
    pub root: Scope<'a>,
    pub meter: Meter,
    pub notes: Notes<'a>,
    /// Each key of a `properties` keyword, by the address of its text, with its own subschema's set.
    pub declarations: Vec<(*const u8, SetId)>,
    /// Why a set is empty, where that is known.
    pub conflicts: FxHashMap<SetId, Conflict<'a>>,
    /// The spans of each source, where `None` stands for the options' sources.
    quotes: FxHashMap<Option<&'a str>, Piece>,
    slots: Vec<Slot<'a>>,
    schemas: FxHashMap<(Address, usize), SetId>,
    meets: FxHashMap<Rc<[SetId]>, SetId>,
    typed: SmallVec<[(Types, SetId); 8]>,
    patterns: FxHashMap<&'a str, SetId>,
    languages: Vec<Language<'a>>,
    empty_pieces: FxHashMap<(Piece, Reading), bool>,
    everything: Option<Rc<Form<'a>>>,
    last_conflict: Option<Conflict<'a>>,
    /// How many calls of [`Sets::is_empty`] are under way.
    guessing: usize,
    /// How often a lenient reading has had to assume that a key does or does not match.
    pub assumptions: usize,
}

impl<'a> Sets<'a> {
    pub fn new(options: &'a Options, reader: Rc<dyn Read<'a> + 'a>, root: Scope<'a>) -> Self {
        let mut sets = Self {
            options,
            reader,
            root,
            meter: Meter::normalization(&options.limits),
            notes: Notes::default(),
            declarations: Vec::new(),
            conflicts: FxHashMap::default(),
            quotes: FxHashMap::default(),
            slots: Vec::with_capacity(32),
            schemas: FxHashMap::with_capacity_and_hasher(28, Default::default()),
            meets: FxHashMap::default(),
            typed: SmallVec::new(),
            patterns: FxHashMap::default(),
            languages: Vec::new(),
            empty_pieces: FxHashMap::default(),
            everything: None,
            last_conflict: None,
            guessing: 0,
            assumptions: 0,
        };
        sets.add(Node::All(Rc::new([])), None);
        sets
    }

    /// Forgets every set, and keeps the notes and the work that was counted.
    pub fn restart(&mut self) {
        let fresh = Self::new(self.options, self.reader.clone(), self.root);
        let old = std::mem::replace(self, fresh);
        (self.notes, self.meter) = (old.notes, old.meter);
    }

    pub fn add(&mut self, node: Node<'a>, source: Option<&'a Value<'a>>) -> SetId {
        self.slots.push(Slot { node, source, shared: false, forms: Default::default() });
        SetId(2 * (self.slots.len() as u32 - 1))
    }

    pub fn given(&mut self, form: Form<'a>, source: Option<&'a Value<'a>>) -> SetId {
        let set = self.add(Node::Given, source);
        self.give(set, form);
        set
    }

    pub fn give(&mut self, set: SetId, form: Form<'a>) -> Node<'a> {
        *self.progress(set) = Progress::Done(Rc::new(form));
        Node::Given
    }

    /// The values of a subschema, which is not read until they are needed.
    pub fn schema(&mut self, schema: &'a Value<'a>, scope: Scope<'a>) -> Outcome<'a, SetId> {
        match schema {
            Value::Bool(true) => Ok(SetId::ANY),
            Value::Bool(false) => Ok(SetId::NOTHING),
            Value::Object(_) => {
                let next = SetId(2 * self.slots.len() as u32);
                let set = *self.schemas.entry((schema.address(), scope.dynamic)).or_insert(next);
                Ok(if set == next { self.add(Node::Schema(scope), Some(schema)) } else { set })
            }
            // PHP writes the empty object so.
            Value::Array(items)
                if items.is_empty() && !std::ptr::eq(schema, self.root.document) =>
            {
                self.notes.warn(WarningCode::Mended, schema, "[] is read as {}");
                Ok(SetId::ANY)
            }
            // YAML reads a key with nothing after it so.
            Value::Null if !std::ptr::eq(schema, self.root.document) => {
                self.notes.warn(WarningCode::Mended, schema, "null is read as {}");
                Ok(SetId::ANY)
            }
            _ => {
                let fault = Fault::not_a_schema(schema);
                match self.notes.waived_schemas.contains(schema) || self.waive(schema, &fault) {
                    true => Ok(self.unknown(Types::ALL)),
                    false => Err(fault),
                }
            }
        }
    }

    /// Notes that a reference names the set.
    pub fn share(&mut self, set: SetId) -> SetId {
        self.slots[set.slot()].shared = true;
        set
    }

    /// Stands for a keyword about `types` that was dropped: neither it nor its complement rules
    /// out a value of those types.
    pub fn unknown(&mut self, types: Types) -> SetId {
        self.given(Form { loose: types, ..Form::of(Types::ALL) }, None)
    }

    /// Every value of the types.
    pub fn typed(&mut self, types: Types) -> SetId {
        if types == Types::ALL {
            return SetId::ANY;
        }
        self.typed.iter().find(|known| known.0 == types).map(|known| known.1).unwrap_or_else(|| {
            let set = self.given(Form::of(types), None);
            self.typed.push((types, set));
            set
        })
    }

    /// The part of the schema that best stands for the set.
    pub fn source(&self, set: SetId) -> Option<&'a Value<'a>> {
        match &self.slots[set.slot()] {
            Slot { node: Node::Meet(parts), .. } => {
                parts.iter().rev().find_map(|&it| self.source(it))
            }
            slot => slot.source,
        }
    }

    fn progress(&mut self, set: SetId) -> &mut Progress<'a> {
        &mut self.slots[set.slot()].forms[set.index() % 2]
    }

    /// The definition of the set, or of its complement if it is negated.
    pub fn node(&mut self, set: SetId) -> Outcome<'a, Node<'a>> {
        let Slot { node, source, .. } = &mut self.slots[set.slot()];
        let (Node::Schema(_) | Node::Constant, Some(source)) = (&*node, *source) else {
            return Ok(node.clone());
        };
        let (unread, plain) = (std::mem::replace(node, Node::Reading), SetId(set.0 & !1));
        let read = deeper(|| match unread {
            Node::Schema(scope) => loop {
                match Rc::clone(&self.reader).read(self, plain, source, scope) {
                    Err(fault) if self.waive(source, &fault) => {}
                    read => break read,
                }
            },
            _ => self.listed(std::slice::from_ref(source)).map(|form| self.give(plain, form)),
        });
        self.slots[set.slot()].node = read.as_ref().map_or(unread, Node::clone);
        read.map_err(|fault| fault.or_at(Some(source)))
    }

    /// The same set under its most basic name.
    pub fn resolve(&mut self, mut set: SetId) -> Outcome<'a, SetId> {
        let mut steps = 0;
        while let Node::Same(other) = self.node(set)? {
            self.meter.spend(1)?;
            steps += 1;
            if steps > self.slots.len() {
                return Err(self.cycle(set));
            }
            self.slots[other.slot()].shared |= self.slots[set.slot()].shared;
            set = if set.is_negated() { other.negated() } else { other };
        }
        Ok(set)
    }

    /// Leaves a fault to be met where the set's values are needed, if they ever are.
    pub fn try_resolve(&mut self, set: SetId) -> Outcome<'a, SetId> {
        Ok(self.guess(|sets| sets.resolve(set))?.unwrap_or(set))
    }

    pub fn cycle(&self, set: SetId) -> Fault<'a> {
        let message = "the schema refers to itself without descending into a property or an item, \
                       so it defines nothing; break the cycle";
        Fault { error: GrammarError::invalid(message), at: self.source(set) }
    }

    /// The sets whose intersection is `set`.
    pub fn conjuncts(&self, set: SetId) -> SmallVec<[SetId; 4]> {
        match &self.slots[set.slot()].node {
            _ if set == SetId::ANY => SmallVec::new(),
            Node::Meet(parts) if !set.is_negated() => SmallVec::from_slice(parts),
            _ => SmallVec::from_slice(&[set]),
        }
    }

    pub fn and(&mut self, left: SetId, right: SetId) -> Outcome<'a, SetId> {
        match (left, right) {
            (SetId::NOTHING, _) | (_, SetId::NOTHING) => return Ok(SetId::NOTHING),
            (SetId::ANY, set) | (set, SetId::ANY) => return Ok(set),
            _ => {}
        }
        // The parts of an earlier intersection are resolved and different already.
        let (mut parts, new) = match self.conjuncts(left) {
            parts if parts.len() > 1 => (parts, SmallVec::new()),
            alone => (SmallVec::new(), alone),
        };
        for part in new.into_iter().chain(self.conjuncts(right)) {
            self.meter.spend(1 + parts.len() / 8)?;
            let part = self.try_resolve(part)?;
            if part == SetId::NOTHING || parts.contains(&part.negated()) {
                return Ok(SetId::NOTHING);
            }
            if part != SetId::ANY && !parts.contains(&part) {
                parts.push(part);
            }
        }
        Ok(match (&parts[..], self.meets.get(&parts[..])) {
            ([], _) => SetId::ANY,
            (&[set], _) | (_, Some(&set)) => set,
            _ => {
                let parts = Rc::<[SetId]>::from(&parts[..]);
                let set = self.add(Node::Meet(parts.clone()), None);
                self.meets.insert(parts, set);
                set
            }
        })
    }

    /// Whether `inner` is a subset of `outer` by its definition alone, and stays one as generated:
    /// a further conjunct may declare keys, which closed objects then allow.
    fn implies(&self, inner: SetId, outer: SetId) -> bool {
        inner == outer || inner == SetId::NOTHING || {
            let (inner, outer) = (self.conjuncts(inner), self.conjuncts(outer));
            let declares = |part: &SetId| !part.is_negated() && !outer.contains(part);
            outer.iter().all(|part| inner.contains(part))
                && (outer.is_empty() || !inner.iter().any(declares))
        }
    }

    /// Does work that can be gone without. It may lead back to a set that is still being worked
    /// out, or into a faulty subschema that turns out not to matter.
    fn guess<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Outcome<'a, T>,
    ) -> Outcome<'a, Option<T>> {
        self.guessing += 1;
        let result = work(self);
        self.guessing -= 1;
        match result {
            Err(fault) if fault.is_fatal() => Err(fault),
            result => Ok(result.ok()),
        }
    }

    /// True only for a set that is empty; but not every empty set is found out.
    pub fn is_empty(&mut self, set: SetId) -> Outcome<'a, bool> {
        if set == SetId::ANY || set == SetId::NOTHING {
            return Ok(set == SetId::NOTHING);
        }
        let empty = self.guess(|sets| {
            let form = sets.form(set)?;
            Ok(form.types().without(Types::STRING) == Types::NONE
                && sets.has_no_string(&form.strings)?)
        });
        Ok(empty?.unwrap_or(false))
    }

    pub fn form(&mut self, set: SetId) -> Outcome<'a, Rc<Form<'a>>> {
        self.meter.spend(1)?;
        let set = self.resolve(set)?;
        let guessing = self.guessing > 0;
        match self.progress(set) {
            Progress::Done(form) => return Ok(form.clone()),
            Progress::Started => return Err(self.cycle(set)),
            Progress::Failed if guessing => return Err(self.cycle(set)),
            progress => *progress = Progress::Started,
        }
        let everything =
            self.everything.get_or_insert_with(|| Rc::new(Form::of(Types::ALL))).clone();
        let outer_conflict = self.last_conflict.take();
        let form = deeper(|| self.expand(everything, set));
        let conflict = std::mem::replace(&mut self.last_conflict, outer_conflict);
        *self.progress(set) = form.clone().map_or(Progress::Failed, Progress::Done);
        let form = form.map_err(|fault| fault.or_at(self.source(set)))?;
        if let Some(conflict) = conflict.filter(|_| form.types() == Types::NONE) {
            self.conflicts.insert(set, conflict);
        }
        Ok(form)
    }

    /// The form of `set` as it is written.
    pub fn meant_form(&mut self, set: SetId) -> Outcome<'a, Rc<Form<'a>>> {
        let form = self.form(set)?;
        let form = form.without_unmeant().map_or(form, Rc::new);
        Ok(form.with_movable_keys().map_or(form, Rc::new))
    }

    /// Refuses what cannot be enforced, or in a lenient reading notes that it is left out.
    pub fn refuse(&mut self, fault: Fault<'a>) -> Outcome<'a, ()> {
        if !self.options.lenient || fault.error.kind() != ErrorKind::Unsupported {
            return Err(fault);
        }
        let at = fault.at.unwrap_or(self.root.document);
        self.notes.warn(WarningCode::Dropped, at, format!("dropped: {}", fault.error.message()));
        Ok(())
    }

    /// In a lenient reading, gives up the malformed or contradictory part of `schema`, and returns
    /// whether reading it again is worth a try. A fault within a guess may not be a real one.
    pub fn waive(&mut self, schema: &'a Value<'a>, fault: &Fault<'a>) -> bool {
        self.options.lenient
            && self.guessing == 0
            && fault.error.kind() == ErrorKind::Invalid
            && self.notes.waive(schema, fault, self.root.document)
    }
}

/// The counts outside `window`.
fn outside(window: Window) -> impl Iterator<Item = Window> {
    let below = window.min.checked_sub(1).map(|max| Window { min: 0, max });
    below.into_iter().chain(window.max.checked_add(1).map(|min| Window::new(min, None)))
}

/// The counts in both, if there are any.
fn overlap(left: Window, right: Window) -> Option<Window> {
    Some(left.intersect(right)).filter(|window| window.min <= window.max)
}
