//! How far a term is from the end of a text, and whether it has one at all. This is what keeps the
//! automaton free of dead ends.
//!
//! The facts of a plain term say so at once. Any other term's derivatives are searched.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::decoder::Letter;
use super::terms::{NOTHING, Term, TermId, Terms};
use crate::Result;
use crate::work::Meter;

/// What is known of the shortest text of a term that may have one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Distance {
    pub at_least: u32,
    /// The length of some text, if one is known.
    pub enough: Option<u32>,
}

/// What a search looks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    AnyText,
    Shortest,
}

#[derive(Debug)]
pub(super) struct Distances {
    /// Whether lengths are in bytes, rather than in characters.
    pub in_bytes: bool,
    /// What searches have found. `None` for a term that has no text.
    known: FxHashMap<TermId, Option<Distance>>,
}

/// How a search came to a term.
#[derive(Clone, Copy)]
struct Arrival {
    length: u32,
    /// The term before, and the length of the letter between.
    from: Option<(TermId, u32)>,
}

impl Distances {
    pub fn new(in_bytes: bool) -> Self {
        Self { in_bytes, known: FxHashMap::default() }
    }

    pub fn heap_bytes(&self) -> usize {
        self.known.capacity() * size_of::<(TermId, Option<Distance>)>()
    }

    /// What is known without a search. `None` if the term has no text.
    pub fn of(&self, terms: &Terms, term: TermId) -> Option<Distance> {
        let facts = &terms[term];
        if term == NOTHING {
            return None;
        } else if let Some(&known) = self.known.get(&term) {
            return known;
        }
        let is_exact = facts.is_plain || facts.nullable;
        Some(match self.in_bytes {
            true => {
                Distance { at_least: facts.shortest, enough: is_exact.then_some(facts.shortest) }
            }
            false => Distance { at_least: facts.fewest, enough: facts.enough },
        })
    }

    /// The length of a text of `start` that meets `goal`, if there is any text.
    ///
    /// For the shortest this is A*. For any text it is greedy: nearest the end first.
    pub fn search(
        &mut self,
        terms: &mut Terms,
        letters: &[Letter],
        start: TermId,
        goal: Goal,
        fuel: &mut Meter,
    ) -> Result<Option<u32>> {
        let answer =
            |it: Distance| it.enough.filter(|&n| goal == Goal::AnyText || n == it.at_least);
        let Some(distance) = self.of(terms, start) else { return Ok(None) };
        if let Some(length) = answer(distance) {
            return Ok(Some(length));
        }
        let mut arrivals = FxHashMap::from_iter([(start, Arrival { length: 0, from: None })]);
        let mut open = BinaryHeap::from([(Reverse((0, 0)), start)]);
        while let Some((_, term)) = open.pop() {
            if let Some(rest) = self.of(terms, term).and_then(answer) {
                return Ok(Some(self.record(terms, &arrivals, term, rest, goal)));
            }
            fuel.spend(letters.len() / 8)?;
            for &letter in letters {
                let next = terms.derive(term, letter.sample);
                let Some(distance) = self.of(terms, next) else { continue };
                fuel.spend(4 + std::mem::take(&mut terms.work))?;
                let step = if self.in_bytes { letter.bytes } else { 1 };
                let length = arrivals[&term].length.saturating_add(step);
                if arrivals
                    .get(&next)
                    .is_some_and(|it| goal == Goal::AnyText || it.length <= length)
                {
                    continue;
                }
                arrivals.insert(next, Arrival { length, from: Some((term, step)) });
                let rank = match (goal, answer(distance)) {
                    (Goal::Shortest, _) => {
                        (length.saturating_add(distance.at_least), distance.at_least)
                    }
                    (_, None) => (guess(terms, next), arrivals.len() as u32),
                    (_, Some(rest)) => {
                        return Ok(Some(self.record(terms, &arrivals, next, rest, goal)));
                    }
                };
                open.push((Reverse(rank), next));
            }
        }
        self.known.extend(arrivals.into_keys().map(|term| (term, None)));
        Ok(None)
    }

    /// Notes a text for each term on the way to `last`, which has one of length `rest`, and
    /// returns the length for the first. Each end of a shortest text is a shortest text too.
    fn record(
        &mut self,
        terms: &Terms,
        arrivals: &FxHashMap<TermId, Arrival>,
        mut last: TermId,
        mut rest: u32,
        goal: Goal,
    ) -> u32 {
        while let Some((term, step)) = arrivals[&last].from {
            (last, rest) = (term, rest.saturating_add(step));
            let known = self.of(terms, term).map_or(0, |it| it.at_least);
            let at_least = if goal == Goal::Shortest { rest } else { known };
            self.known.insert(term, Some(Distance { at_least, enough: Some(rest) }));
        }
        rest
    }
}

/// A guess at the distance. Each lookahead of a pattern mostly asks for text of its own, so the sum
/// over an intersection shows progress on any one of them, which the true lower bound does not.
fn guess(terms: &Terms, term: TermId) -> u32 {
    match terms.term(term) {
        Term::And(parts) => {
            parts.iter().fold(0, |sum, &part| terms[part].fewest.saturating_add(sum))
        }
        _ => terms[term].fewest,
    }
}
