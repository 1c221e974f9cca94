//! Hash-consed regular expressions over characters, and their derivatives.
//!
//! A derivative is kept as a set of partial derivatives, each with its continuation attached, so
//! the states that arise are those of a subset construction, while counted repetition,
//! intersection and difference stay lazy.

use std::hash::BuildHasher;
use std::ops::Index;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::classes::holds;
use super::facts::{Facts, UNBOUNDED};
use super::{ByteSet, CharClass, Cursor, Spans, Window};
use crate::work::deeper;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct TermId(u32);

pub(super) const NOTHING: TermId = TermId(0);
pub(super) const EMPTY: TermId = TermId(1);

/// A part is tried against this many of its like. Two nested counts leave two or three that do not
/// cover each other; the bound keeps a derivative linear where there are hundreds.
const MOST_COMPARED: usize = 8;

/// A new term takes about 200 bytes. Charging for those lets the limit on work bound memory too.
pub(super) const STEPS_PER_TERM: usize = 16;

pub(super) type Parts = SmallVec<[TermId; 8]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Term {
    Nothing,
    Empty,
    /// One character: from these of ASCII, or from `wide_classes[index]`.
    Class([u64; 2], u32),
    Concat(TermId, TermId),
    Or(Arc<[TermId]>),
    And(Arc<[TermId]>),
    Minus(TermId, TermId),
    Repeat(TermId, u32, u32),
    /// Stands for `bodies[index]`, which may lead back to it in tail position.
    Variable(u32),
    /// What may follow the cursor's text in a span of `spans[index]`.
    Span(u32, Cursor),
    /// The texts whose digits bring the remainder to zero. Other characters are skipped.
    Remainder {
        modulus: u64,
        remainder: u64,
    },
}

#[derive(Debug)]
struct Entry {
    term: Term,
    facts: Facts,
    /// A hash that leaves out the bounds of loose repetitions such as `{1,80}`, if there are any.
    outline: Option<u32>,
}

#[derive(Debug)]
pub(super) struct Terms {
    entries: Vec<Entry>,
    ids: FxHashMap<Term, TermId>,
    derivatives: FxHashMap<(TermId, char), TermId>,
    bodies: Vec<TermId>,
    /// The parts of classes that lie past ASCII. The first is empty.
    pub wide_classes: Vec<CharClass>,
    pub spans: Vec<Arc<Spans>>,
    /// Every text. Where this is among the partial derivatives, it contains the others.
    pub universal: TermId,
    /// Whether each digit can be spelled.
    pub has_digits: bool,
    /// Steps taken since the owner last reset this.
    pub work: usize,
    operands: usize,
}

/// The partial derivatives found so far, and the ways to them that were already followed.
#[derive(Default)]
struct Derivation {
    parts: Parts,
    followed: FxHashSet<(TermId, TermId)>,
    steps: usize,
}

impl Index<TermId> for Terms {
    type Output = Facts;

    #[inline]
    fn index(&self, id: TermId) -> &Facts {
        &self.entries[id.0 as usize].facts
    }
}

/// The byte that stands for `c` in [`Facts::first`].
#[inline]
pub(super) fn first_byte(c: char) -> u8 {
    c.encode_utf8(&mut [0; 4]).as_bytes()[0]
}

impl Terms {
    pub fn new() -> Self {
        let mut terms = Self {
            entries: Vec::with_capacity(56),
            ids: FxHashMap::with_capacity_and_hasher(56, FxBuildHasher),
            derivatives: FxHashMap::default(),
            bodies: Vec::new(),
            wide_classes: vec![CharClass::empty()],
            spans: Vec::new(),
            universal: NOTHING,
            has_digits: false,
            work: 0,
            operands: 0,
        };
        terms.intern(Term::Nothing, |_| Facts::NOTHING);
        terms.intern(Term::Empty, |_| Facts::empty());
        terms
    }

    pub fn heap_bytes(&self) -> usize {
        self.entries.capacity() * size_of::<Entry>()
            + self.ids.capacity() * size_of::<(Term, TermId)>()
            + self.derivatives.capacity() * size_of::<(TermId, char, TermId)>()
            + self.operands * size_of::<TermId>()
    }

    pub fn term(&self, id: TermId) -> &Term {
        &self.entries[id.0 as usize].term
    }

    fn outline(&self, id: TermId) -> Option<u32> {
        self.entries[id.0 as usize].outline
    }

    pub fn has_remainders(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry.term, Term::Remainder { .. }))
    }

    /// Every set of ASCII characters that some term tells from the rest.
    pub fn ascii_classes(&self) -> impl Iterator<Item = ByteSet> {
        self.entries.iter().filter_map(|entry| match entry.term {
            Term::Class([low, high], _) => Some(ByteSet([low, high, 0, 0])),
            _ => None,
        })
    }

    /// A term whose facts contradict each other is [`NOTHING`].
    pub fn intern(&mut self, term: Term, facts: impl FnOnce(&Self) -> Facts) -> TermId {
        self.work += 1;
        if let Some(&id) = self.ids.get(&term) {
            return id;
        }
        let facts = facts(self);
        if !facts.is_plain && (facts.first.is_empty() || facts.fewest > facts.most) {
            return if facts.nullable { EMPTY } else { NOTHING };
        }
        let outline = match term {
            Term::Repeat(body, min, max) if min < max && (min > 0 || max < UNBOUNDED) => {
                Some(FxBuildHasher.hash_one(body) as u32)
            }
            Term::Concat(head, tail) if self.outline(head).or(self.outline(tail)).is_some() => {
                let outlines = [head, tail].map(|id| self.outline(id).unwrap_or(id.0));
                Some(FxBuildHasher.hash_one(outlines) as u32)
            }
            _ => None,
        };
        if let Term::Or(parts) | Term::And(parts) = &term {
            self.operands += 4 + parts.len();
        }
        let id = TermId(self.entries.len() as u32);
        self.work += STEPS_PER_TERM;
        self.ids.insert(term.clone(), id);
        self.entries.push(Entry { term, facts, outline });
        id
    }

    pub fn concat(&mut self, head: TermId, tail: TermId) -> TermId {
        match (head, tail) {
            (NOTHING, _) | (_, NOTHING) => NOTHING,
            (EMPTY, only) | (only, EMPTY) => only,
            _ => self.intern(Term::Concat(head, tail), |it| it[head].then(&it[tail])),
        }
    }

    pub fn or(&mut self, mut parts: Parts) -> TermId {
        parts.retain(|part| *part != NOTHING);
        parts.sort_unstable();
        parts.dedup();
        if parts.len() < 2 {
            return parts.pop().unwrap_or(NOTHING);
        }
        let facts = |it: &Self| parts.iter().fold(Facts::NOTHING, |all, &part| all.or(&it[part]));
        self.intern(Term::Or(parts[..].into()), facts)
    }

    pub fn and(&mut self, mut parts: Parts) -> TermId {
        if parts.contains(&NOTHING) {
            return NOTHING;
        }
        parts.retain(|part| *part != self.universal);
        parts.sort_unstable();
        parts.dedup();
        if parts.len() < 2 {
            return parts.pop().unwrap_or(self.universal);
        }
        let facts =
            |it: &Self| parts[1..].iter().fold(it[parts[0]], |all, &part| all.and(&it[part]));
        self.intern(Term::And(parts[..].into()), facts)
    }

    pub fn minus(&mut self, keep: TermId, drop: TermId) -> TermId {
        if drop == NOTHING {
            return keep;
        }
        if keep == drop || drop == self.universal {
            return NOTHING;
        }
        self.intern(Term::Minus(keep, drop), |it| it[keep].minus(&it[drop]))
    }

    pub fn repeat(&mut self, body: TermId, min: u32, max: u32) -> TermId {
        let min = if self[body].nullable { 0 } else { min };
        match (body, min, max) {
            (EMPTY, ..) | (_, _, 0) | (NOTHING, 0, _) => EMPTY,
            (NOTHING, ..) | (_, 1, 1) => body,
            _ => self.intern(Term::Repeat(body, min, max), |it| it[body].repeat(min, max)),
        }
    }

    pub fn remainder(&mut self, modulus: u64, remainder: u64) -> TermId {
        let facts =
            |it: &Self| Facts::remainder(modulus, remainder, it[it.universal].first, it.has_digits);
        self.intern(Term::Remainder { modulus, remainder }, facts)
    }

    pub fn span(&mut self, index: u32, cursor: Cursor) -> TermId {
        self.work += cursor.count() / 8;
        self.intern(Term::Span(index, cursor), |it| {
            let (spans, mut fewest) = (&it.spans[index as usize], UNBOUNDED);
            for rest in spans.rests(cursor, Window::ANY) {
                fewest = fewest.min(rest.characters);
                if fewest == 0 {
                    break;
                }
            }
            Facts::of_spans(spans.first_bytes(cursor), fewest)
        })
    }

    /// A term with these facts, whose body [`Terms::define`] gives later.
    pub fn variable(&mut self, facts: Facts) -> TermId {
        self.bodies.push(NOTHING);
        self.intern(Term::Variable(self.bodies.len() as u32 - 1), |_| facts)
    }

    pub fn body(&self, variable: u32) -> TermId {
        self.bodies[variable as usize]
    }

    pub fn define(&mut self, variable: TermId, body: TermId) {
        if let Term::Variable(index) = *self.term(variable) {
            self.bodies[index as usize] = body;
        }
    }

    /// What may follow `c` in a text of `term`.
    pub fn derive(&mut self, term: TermId, c: char) -> TermId {
        if !self[term].first.contains(first_byte(c)) {
            return NOTHING;
        }
        self.work += 1;
        if let Some(&known) = self.derivatives.get(&(term, c)) {
            return known;
        }
        let mut found = Derivation::default();
        deeper(|| self.follow(term, EMPTY, c, &mut found));
        self.work += found.steps;
        let derivative = match found.parts[..] {
            [only] => only,
            _ if self.universal != NOTHING && found.parts.contains(&self.universal) => {
                self.universal
            }
            _ => {
                let parts = self.without_dominated(found.parts);
                self.or(parts)
            }
        };
        self.work += 2;
        self.derivatives.insert((term, c), derivative);
        derivative
    }

    /// Adds each partial derivative of `term`, followed by `rest`.
    fn follow(&mut self, mut term: TermId, rest: TermId, c: char, found: &mut Derivation) {
        let byte = first_byte(c);
        while self[term].first.contains(byte) {
            found.steps += 1;
            // Short derivations are cheaper to repeat than to remember. Cycles soon become long.
            if found.steps > 32 && !found.followed.insert((term, rest)) {
                return;
            }
            match self.term(term).clone() {
                Term::Nothing | Term::Empty => {}
                Term::Class(_, wide) => {
                    if c.is_ascii() || holds(&self.wide_classes[wide as usize], c) {
                        found.parts.push(rest);
                    }
                }
                Term::Concat(head, tail) => {
                    if self[head].first.contains(byte) {
                        let after = self.concat(tail, rest);
                        deeper(|| self.follow(head, after, c, found));
                    }
                    if self[head].nullable {
                        term = tail;
                        continue;
                    }
                }
                Term::Or(parts) => {
                    deeper(|| parts.iter().for_each(|&part| self.follow(part, rest, c, found)))
                }
                Term::Variable(index) => {
                    term = self.bodies[index as usize];
                    continue;
                }
                Term::Repeat(body, min, max) => {
                    let max = if max == UNBOUNDED { max } else { max - 1 };
                    let more = self.repeat(body, min.saturating_sub(1), max);
                    let after = self.concat(more, rest);
                    deeper(|| self.follow(body, after, c, found));
                }
                Term::And(parts) => {
                    let parts = parts.iter().map(|&part| self.derive(part, c)).collect();
                    let both = self.and(parts);
                    found.parts.push(self.concat(both, rest));
                }
                Term::Minus(keep, drop) => {
                    let (keep, drop) = (self.derive(keep, c), self.derive(drop, c));
                    let difference = self.minus(keep, drop);
                    found.parts.push(self.concat(difference, rest));
                }
                Term::Span(index, cursor) => {
                    if let Some(cursor) = self.spans[index as usize].after(cursor, c) {
                        let next = self.span(index, cursor);
                        found.parts.push(self.concat(next, rest));
                    }
                }
                Term::Remainder { modulus, mut remainder } => {
                    if let Some(digit) = c.to_digit(10) {
                        let sum = u128::from(remainder) * 10 + u128::from(digit);
                        remainder = (sum % u128::from(modulus)) as u64;
                    }
                    let next = self.remainder(modulus, remainder);
                    found.parts.push(self.concat(next, rest));
                }
            }
            return;
        }
    }

    /// Joins the parts that differ only in their counts.
    ///
    /// After "abc", `(\w+\s?){1,100}` may have used one round, two or three. The first leaves the
    /// most, and so covers the others. Without this a state would list every possible count.
    fn without_dominated(&mut self, mut parts: Parts) -> Parts {
        parts.sort_unstable_by_key(|&part| (self.outline(part), part));
        let mut kept = Parts::new();
        for mut part in parts {
            let outline = self.outline(part);
            for index in (0..kept.len()).rev().take(MOST_COMPARED) {
                if outline.is_none() || self.outline(kept[index]) != outline {
                    break;
                }
                if let Some(both) = self.joined(kept[index], part) {
                    kept.remove(index);
                    part = both;
                }
            }
            kept.push(part);
        }
        kept
    }

    /// One term for the texts of both, if one covers the other or they differ in a single range.
    fn joined(&mut self, a: TermId, b: TermId) -> Option<TermId> {
        self.work += 1;
        match (self.term(a), self.term(b)) {
            _ if a == b => Some(a),
            (&Term::Repeat(body, min_a, max_a), &Term::Repeat(other, min_b, max_b)) => {
                let touch = min_a.max(min_b) <= max_a.min(max_b).saturating_add(1);
                (body == other && touch)
                    .then(|| self.repeat(body, min_a.min(min_b), max_a.max(max_b)))
            }
            (&Term::Concat(head_a, tail_a), &Term::Concat(head_b, tail_b)) => deeper(|| {
                let (head, tail) = (self.joined(head_a, head_b)?, self.joined(tail_a, tail_b)?);
                let is_covered = [(head_a, tail_a), (head_b, tail_b)].contains(&(head, tail));
                (is_covered || head_a == head_b || tail_a == tail_b)
                    .then(|| self.concat(head, tail))
            }),
            _ => None,
        }
    }
}
