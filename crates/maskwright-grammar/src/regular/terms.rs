//! Hash-consed regular expressions over bytes, and their derivatives.
//!
//! A derivative is kept as a set of partial derivatives, each with its continuation attached, so
//! the states that arise are those of a subset construction, while counted repetition,
//! intersection and difference stay lazy.

use std::ops::Index;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::ByteSet;
use crate::work::deeper;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct TermId(u32);

pub(super) const NOTHING: TermId = TermId(0);
pub(super) const EMPTY: TermId = TermId(1);
pub(super) const UNBOUNDED: u32 = u32::MAX;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Term {
    Nothing,
    Empty,
    Bytes(ByteSet),
    Concat(TermId, TermId),
    Or(Arc<[TermId]>),
    And(Arc<[TermId]>),
    Minus(TermId, TermId),
    Repeat(TermId, u32, u32),
    /// Stands for `bodies[index]`, which may lead back to it in tail position.
    Variable(u32),
    /// Digits and `other` characters that bring the remainder to zero.
    Remainder {
        modulus: u64,
        remainder: u64,
        other: TermId,
    },
}

/// What is known of a term without deriving it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Facts {
    pub nullable: bool,
    /// True if the term certainly matches some text. If false, only a search can tell.
    pub inhabited: bool,
    /// No text of the term has fewer bytes.
    pub shortest: u32,
    /// No text of the term starts with another byte.
    pub first: ByteSet,
}

impl Facts {
    /// The facts of a concatenation.
    pub fn then(self, tail: Self) -> Self {
        Self {
            nullable: self.nullable && tail.nullable,
            inhabited: self.inhabited && tail.inhabited,
            shortest: self.shortest.saturating_add(tail.shortest),
            first: if self.nullable { self.first | tail.first } else { self.first },
        }
    }

    /// The facts of a union.
    pub fn or(self, other: Self) -> Self {
        Self {
            nullable: self.nullable || other.nullable,
            inhabited: self.inhabited || other.inhabited,
            shortest: self.shortest.min(other.shortest),
            first: self.first | other.first,
        }
    }
}

#[derive(Debug)]
pub(super) struct Terms {
    terms: Vec<(Term, Facts)>,
    ids: FxHashMap<Term, TermId>,
    bodies: Vec<TermId>,
    /// Every spelled text, and the same followed by the terminal's closing quote. Where one of
    /// these is among the partial derivatives, it contains the others.
    pub universal: [TermId; 2],
    /// Steps taken since the owner last reset this.
    pub work: usize,
    bytes: usize,
}

/// The partial derivatives found so far, and the ways to them that were already followed.
#[derive(Default)]
struct Derivation {
    parts: Vec<TermId>,
    followed: FxHashSet<(TermId, TermId)>,
    steps: usize,
}

impl Index<TermId> for Terms {
    type Output = Facts;

    fn index(&self, id: TermId) -> &Facts {
        &self.terms[id.0 as usize].1
    }
}

impl Terms {
    pub fn new() -> Self {
        let ids = FxHashMap::with_capacity_and_hasher(56, Default::default());
        let mut terms = Self {
            terms: Vec::with_capacity(56),
            ids,
            bodies: Vec::new(),
            universal: [NOTHING; 2],
            work: 0,
            bytes: 0,
        };
        let none =
            Facts { nullable: false, inhabited: false, shortest: u32::MAX, first: ByteSet::NONE };
        terms.intern(Term::Nothing, none);
        terms.intern(Term::Empty, Facts { nullable: true, inhabited: true, shortest: 0, ..none });
        terms
    }

    pub fn heap_bytes(&self) -> usize {
        self.bytes
    }

    pub fn term(&self, id: TermId) -> &Term {
        &self.terms[id.0 as usize].0
    }

    /// Every set of bytes that some term tells from the rest.
    pub fn byte_sets(&self) -> impl Iterator<Item = ByteSet> {
        self.terms
            .iter()
            .filter_map(|(term, _)| if let Term::Bytes(set) = term { Some(*set) } else { None })
    }

    fn intern(&mut self, term: Term, facts: Facts) -> TermId {
        self.work += 1;
        *self.ids.entry(term).or_insert_with_key(|term| {
            let operands =
                if let Term::Or(parts) | Term::And(parts) = term { parts.len() } else { 0 };
            self.bytes += 3 * size_of::<(Term, Facts)>() + operands * size_of::<TermId>();
            self.terms.push((term.clone(), facts));
            TermId(self.terms.len() as u32 - 1)
        })
    }

    pub fn bytes(&mut self, set: ByteSet) -> TermId {
        if set.is_empty() {
            return NOTHING;
        }
        let facts = Facts { nullable: false, inhabited: true, shortest: 1, first: set };
        self.intern(Term::Bytes(set), facts)
    }

    pub fn concat(&mut self, head: TermId, tail: TermId) -> TermId {
        match (head, tail) {
            (NOTHING, _) | (_, NOTHING) => NOTHING,
            (EMPTY, only) | (only, EMPTY) => only,
            _ => self.intern(Term::Concat(head, tail), self[head].then(self[tail])),
        }
    }

    pub fn or(&mut self, mut parts: Vec<TermId>) -> TermId {
        parts.retain(|&part| part != NOTHING);
        parts.sort_unstable();
        parts.dedup();
        if parts.len() < 2 {
            return parts.pop().unwrap_or(NOTHING);
        }
        let facts = parts.iter().fold(self[NOTHING], |all, &part| all.or(self[part]));
        self.intern(Term::Or(parts.into()), facts)
    }

    pub fn and(&mut self, mut parts: Vec<TermId>) -> TermId {
        if parts.contains(&NOTHING) {
            return NOTHING;
        }
        parts.retain(|&part| part != self.universal[0]);
        parts.sort_unstable();
        parts.dedup();
        if parts.len() < 2 {
            return parts.pop().unwrap_or(self.universal[0]);
        }
        let nullable = parts.iter().all(|&part| self[part].nullable);
        let first = parts.iter().fold(ByteSet::ALL, |first, &part| first & self[part].first);
        let shortest = parts.iter().fold(0, |shortest, &part| self[part].shortest.max(shortest));
        self.intern_searchable(Term::And(parts.into()), nullable, shortest, first)
    }

    pub fn minus(&mut self, keep: TermId, drop: TermId) -> TermId {
        if drop == NOTHING {
            return keep;
        }
        if keep == drop || drop == self.universal[0] {
            return NOTHING;
        }
        let Facts { nullable, shortest, first, .. } = self[keep];
        let nullable = nullable && !self[drop].nullable;
        self.intern_searchable(Term::Minus(keep, drop), nullable, shortest, first)
    }

    fn intern_searchable(
        &mut self,
        term: Term,
        nullable: bool,
        shortest: u32,
        first: ByteSet,
    ) -> TermId {
        if first.is_empty() {
            return if nullable { EMPTY } else { NOTHING };
        }
        let shortest = shortest.max(u32::from(!nullable));
        self.intern(term, Facts { nullable, inhabited: nullable, shortest, first })
    }

    pub fn repeat(&mut self, body: TermId, min: u32, max: u32) -> TermId {
        let facts = self[body];
        let min = if facts.nullable { 0 } else { min };
        match (body, min, max) {
            (EMPTY, ..) | (_, _, 0) | (NOTHING, 0, _) => EMPTY,
            (NOTHING, ..) | (_, 1, 1) => body,
            _ => {
                let (nullable, shortest) = (min == 0, facts.shortest.saturating_mul(min));
                let facts =
                    Facts { nullable, inhabited: nullable || facts.inhabited, shortest, ..facts };
                self.intern(Term::Repeat(body, min, max), facts)
            }
        }
    }

    pub fn remainder(&mut self, modulus: u64, remainder: u64, other: TermId) -> TermId {
        let first = self[other].first | ByteSet::range(b'0'..=b'9');
        let term = Term::Remainder { modulus, remainder, other };
        self.intern_searchable(term, remainder == 0, 0, first)
    }

    /// A term with these facts, whose body [`Terms::define`] gives later.
    pub fn variable(&mut self, facts: Facts) -> TermId {
        self.bodies.push(NOTHING);
        self.intern(Term::Variable(self.bodies.len() as u32 - 1), facts)
    }

    pub fn define(&mut self, variable: TermId, body: TermId) {
        if let Term::Variable(index) = self.terms[variable.0 as usize].0 {
            self.bodies[index as usize] = body;
        }
    }

    /// What may follow `byte` in a text of `term`, which stands for a whole terminal.
    pub fn derive(&mut self, term: TermId, byte: u8) -> TermId {
        self.derive_within(term, byte, self.universal[1])
    }

    fn derive_within(&mut self, term: TermId, byte: u8, universal: TermId) -> TermId {
        let mut derivation = Derivation::default();
        self.follow(term, EMPTY, byte, &mut derivation);
        self.work += derivation.steps;
        if universal != NOTHING && derivation.parts.contains(&universal) {
            universal
        } else {
            self.or(derivation.parts)
        }
    }

    /// Adds each partial derivative of `term`, followed by `rest`.
    fn follow(&mut self, mut term: TermId, rest: TermId, byte: u8, found: &mut Derivation) {
        while self[term].first.contains(byte) {
            found.steps += 1;
            // Short derivations are cheaper to repeat than to remember. Cycles soon become long.
            if found.steps > 32 && !found.followed.insert((term, rest)) {
                return;
            }
            match self.terms[term.0 as usize].0.clone() {
                Term::Nothing | Term::Empty => {}
                Term::Bytes(_) => found.parts.push(rest),
                Term::Concat(head, tail) => {
                    if self[head].first.contains(byte) {
                        let after = self.concat(tail, rest);
                        deeper(|| self.follow(head, after, byte, found));
                    }
                    if self[head].nullable {
                        term = tail;
                        continue;
                    }
                }
                Term::Or(parts) => {
                    deeper(|| parts.iter().for_each(|&part| self.follow(part, rest, byte, found)))
                }
                Term::Variable(index) => {
                    term = self.bodies[index as usize];
                    continue;
                }
                Term::Repeat(body, min, max) => {
                    let max = if max == UNBOUNDED { max } else { max - 1 };
                    let more = self.repeat(body, min.saturating_sub(1), max);
                    let after = self.concat(more, rest);
                    deeper(|| self.follow(body, after, byte, found));
                }
                Term::And(parts) => {
                    let parts = parts.iter().map(|&part| self.derive_operand(part, byte)).collect();
                    let both = self.and(parts);
                    found.parts.push(self.concat(both, rest));
                }
                Term::Minus(keep, drop) => {
                    let (keep, drop) =
                        (self.derive_operand(keep, byte), self.derive_operand(drop, byte));
                    let difference = self.minus(keep, drop);
                    found.parts.push(self.concat(difference, rest));
                }
                Term::Remainder { modulus, remainder, other } if byte.is_ascii_digit() => {
                    let sum = u128::from(remainder) * 10 + u128::from(byte - b'0');
                    let next = self.remainder(modulus, (sum % u128::from(modulus)) as u64, other);
                    found.parts.push(self.concat(next, rest));
                }
                Term::Remainder { other, .. } => {
                    let after = self.concat(term, rest);
                    self.follow(other, after, byte, found);
                }
            }
            return;
        }
    }

    fn derive_operand(&mut self, operand: TermId, byte: u8) -> TermId {
        deeper(|| self.derive_within(operand, byte, self.universal[0]))
    }
}
