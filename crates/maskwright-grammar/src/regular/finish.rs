//! Bounds on the bytes that finishing a terminal takes, from one state or from any.
//! Token budgets use them to see at a glance that they do not bind.

use rustc_hash::{FxHashMap, FxHashSet};

use super::automaton::{Construction, Place};
use super::facts::UNBOUNDED;
use super::terms::{NOTHING, Term, TermId};
use super::{Automaton, StateId};
use crate::Result;
use crate::work::{Meter, deeper};

/// An intersection with more derivatives than this is not explored. This many take about a
/// millisecond, and are plenty for text that avoids some markers or must hold a few words.
const MOST_EXPLORED: usize = 512;
/// An intersection whose texts all have at most this many bytes, as a number's do, is not either.
const SHORT_ENOUGH: u32 = 400;

impl Automaton {
    /// From every live state some way to finish has at most this many bytes, bounds on the length
    /// aside. `None` if no such number is known.
    pub fn longest_finish(&self) -> Result<Option<u32>> {
        if let Some(&known) = self.longest_finish.get() {
            return Ok(known);
        }
        let longest = self.construct(|construction, fuel| {
            let whole = self.state(self.start()).term;
            let longest = construction.longest_finish(whole, &mut FxHashMap::default(), fuel)?;
            let within_character = construction.decoder.longest_spelling() - 1;
            Ok(longest
                .saturating_add(within_character + 2 * u32::from(construction.speller.is_quoted())))
        })?;
        Ok(*self.longest_finish.get_or_init(|| (longest < UNBOUNDED).then_some(longest)))
    }

    /// Some way to finish from the live `state` has at most this many bytes, bounds on the length
    /// aside. This takes no search, and always gives the same answer.
    pub fn finish_from(&self, state: StateId) -> Result<u32> {
        let state = self.state(state);
        if self.is_shortest_exact() {
            return Ok(state.shortest);
        }
        self.construct(|Construction { decoder, speller, .. }, _| {
            let widest = decoder.letters().iter().map(|it| it.bytes).max().unwrap_or(1);
            let under_way = match state.place {
                Place::Within(_) => decoder.longest_spelling(),
                _ => 0,
            };
            let quotes = 2 * u32::from(speller.is_quoted());
            Ok(state.first_text.saturating_mul(widest).saturating_add(under_way + quotes))
        })
    }

    /// About how many bytes finish the text from the live `state`. Unlike its `shortest`, this falls
    /// with progress on any one part of an intersection, so a search can follow it.
    pub fn guess_finish(&self, state: StateId) -> Result<u32> {
        let state = self.state(state);
        self.construct(|it, _| {
            let ways = it.ways(state.term, state.place).into_iter();
            Ok(ways
                .map(|way| it.guess_finish(way.rest).saturating_add(way.bytes))
                .min()
                .unwrap_or(0))
        })
    }
}

/// The bounds found so far.
type Known = FxHashMap<TermId, u32>;

impl Construction {
    fn guess_finish(&self, term: TermId) -> u32 {
        let of = |part| deeper(|| self.guess_finish(part));
        match self.terms.term(term) {
            Term::And(parts) => parts.iter().fold(0, |sum, &part| of(part).saturating_add(sum)),
            &Term::Minus(whole, _) => of(whole),
            _ => self.terms[term].shortest,
        }
    }

    /// The bound for `term`, between two characters. It holds at the term's start too.
    fn longest_finish(&mut self, term: TermId, known: &mut Known, fuel: &mut Meter) -> Result<u32> {
        if let Some(&longest) = known.get(&term) {
            return Ok(longest);
        }
        fuel.spend(2)?;
        let mut of = |this: &mut Self, term| deeper(|| this.longest_finish(term, known, fuel));
        let longest = match self.terms.term(term).clone() {
            Term::Nothing | Term::Empty => 0,
            Term::Class(..) => self.terms[term].shortest,
            Term::Concat(head, tail) => {
                let (in_head, in_tail) = (of(self, head)?, of(self, tail)?);
                in_tail.max(in_head.saturating_add(self.whole(tail, in_tail)))
            }
            Term::Or(parts) => {
                parts.iter().try_fold(0, |most, &it| of(self, it).map(|it| it.max(most)))?
            }
            Term::Repeat(body, min, _) => {
                let in_body = of(self, body)?;
                in_body
                    .saturating_add(self.whole(body, in_body).saturating_mul(min.saturating_sub(1)))
            }
            Term::Span(index, _) => {
                let widest = self.decoder.letters().iter().map(|it| it.bytes).max().unwrap_or(1);
                self.terms.spans[index as usize].longest_chunk.saturating_mul(widest)
            }
            // A loop comes back here only in tail position, where the bound is a maximum anyway.
            Term::Variable(index) if self.terms[term].is_plain => {
                known.insert(term, 0);
                deeper(|| self.longest_finish(self.terms.body(index), known, fuel))?
            }
            Term::Variable(_) => self.longest_in_graph(term, known, fuel)?,
            Term::And(_) | Term::Minus(..) | Term::Remainder { .. } => {
                let widest = self.decoder.letters().iter().map(|it| it.bytes).max().unwrap_or(1);
                match self.terms[term].most.saturating_mul(widest) {
                    longest @ ..=SHORT_ENOUGH => longest,
                    longest => self.explore(term, fuel)?.unwrap_or(longest),
                }
            }
        };
        known.insert(term, longest);
        Ok(longest)
    }

    /// The bytes of some whole text of a term whose bound is `longest`.
    fn whole(&self, term: TermId, longest: u32) -> u32 {
        match (&self.terms[term], self.terms.term(term)) {
            (facts, _) if facts.is_plain || facts.nullable => facts.shortest,
            (_, Term::Or(parts)) => {
                parts.iter().fold(longest, |it, &part| deeper(|| self.whole(part, it)).min(it))
            }
            _ => longest,
        }
    }

    /// The bound for a graph whose edges may have no text. Some way to finish ends the edge that it is
    /// on, and then leaves each state at most once.
    fn longest_in_graph(
        &mut self,
        start: TermId,
        known: &mut Known,
        fuel: &mut Meter,
    ) -> Result<u32> {
        let (mut states, mut met) = (vec![start], FxHashSet::from_iter([start]));
        let (mut under_way, mut through_all) = (0u32, 0u32);
        while let Some(state) = states.pop() {
            let &Term::Variable(index) = self.terms.term(state) else {
                unreachable!("it is a state")
            };
            // The rest of an edge, with the bytes so far from its start and from within a part of it.
            let (mut rests, mut dearest) = (vec![(self.terms.body(index), 0u32, 0u32)], 0);
            while let Some((rest, whole, partial)) = rests.pop() {
                fuel.spend(2)?;
                let (head, tail) = match *self.terms.term(rest) {
                    Term::Or(ref parts) => {
                        rests.extend(parts.iter().map(|&part| (part, whole, partial)));
                        continue;
                    }
                    Term::Variable(_) => {
                        states.extend(met.insert(rest).then_some(rest));
                        continue;
                    }
                    Term::Concat(head, tail) => (head, Some(tail)),
                    _ => (rest, None),
                };
                let within = deeper(|| self.longest_finish(head, known, fuel))?;
                let bytes = self.whole(head, within);
                let (whole, partial) =
                    (whole.saturating_add(bytes), partial.saturating_add(bytes).max(within));
                (dearest, under_way) = (whole.max(dearest), partial.max(under_way));
                rests.extend(tail.map(|tail| (tail, whole, partial)));
            }
            through_all = through_all.saturating_add(dearest);
        }
        Ok(through_all.saturating_add(under_way))
    }

    /// The exact bound, from the graph of all derivatives, if that is small.
    fn explore(&mut self, start: TermId, fuel: &mut Meter) -> Result<Option<u32>> {
        let (mut terms, mut indexes) = (vec![start], FxHashMap::from_iter([(start, 0)]));
        let (mut edges, mut from) = (Vec::new(), 0);
        while let Some(&term) = terms.get(from) {
            if terms.len() > MOST_EXPLORED {
                return Ok(None);
            }
            for letter in self.decoder.letters() {
                let next = self.terms.derive(term, letter.sample);
                if next != NOTHING {
                    let to = *indexes.entry(next).or_insert(terms.len());
                    terms.resize(indexes.len(), next);
                    edges.push((from, letter.bytes, to));
                }
            }
            fuel.spend(std::mem::take(&mut self.terms.work))?;
            from += 1;
        }
        let at_end = |&term: &TermId| if self.terms[term].nullable { 0 } else { UNBOUNDED };
        let (mut distances, mut has_changed) = (Vec::from_iter(terms.iter().map(at_end)), true);
        while std::mem::take(&mut has_changed) {
            fuel.spend(edges.len() / 8)?;
            for &(from, bytes, to) in edges.iter().rev() {
                let distance = distances[to].saturating_add(bytes);
                has_changed |= distance < distances[from];
                distances[from] = distances[from].min(distance);
            }
        }
        Ok(Some(distances.into_iter().filter(|&it| it < UNBOUNDED).max().unwrap_or(0)))
    }
}
