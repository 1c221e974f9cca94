//! Which counts a text can still reach: what keeps a bounded terminal free of dead ends.
//!
//! Most questions are answered by the facts of a state's term. An upper bound that is close takes
//! a search for the shortest text. What is left are lower bounds on odd languages, such as `(ab)*`.
//! There, the sets of terms that are reached after 0, 1, 2, ... characters form a sequence of
//! *levels* that is eventually periodic, and it is followed as far as the question needs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use rustc_hash::FxHashMap;

use super::automaton::Construction;
use super::distances::Goal;
use super::facts::{Run, UNBOUNDED};
use super::terms::{NOTHING, TermId};
use super::{Automaton, StateId, Window};
use crate::Result;
use crate::work::Meter;

/// The further counts with which a text can be finished from one state, as far as they are known.
/// They are read without a lock, and only ever become more precise.
#[derive(Debug)]
pub(super) struct Lengths {
    /// No count is smaller, or larger.
    at_least: AtomicU32,
    at_most: u32,
    /// This count is possible, as is each of the run.
    enough: AtomicU32,
    run: Run,
    /// Every count from this one up is possible, unless it is [`UNBOUNDED`].
    all_from: AtomicU32,
    /// Bit `n`: the count `n` is possible.
    small: AtomicU64,
}

impl Lengths {
    pub fn new(at_least: u32, enough: u32, at_most: u32, run: Run) -> Self {
        let all_from = if run.high == UNBOUNDED { run.low } else { UNBOUNDED }.into();
        Self {
            at_least: at_least.into(),
            at_most,
            enough: enough.into(),
            run,
            all_from,
            small: 0.into(),
        }
    }

    #[inline]
    fn decide(&self, window: Window) -> Option<bool> {
        if window.contains(self.enough.load(Relaxed)) || self.run.meets(window) {
            return Some(true);
        } else if window.max < self.at_least.load(Relaxed) || window.min > self.at_most {
            return Some(false);
        }
        let all_from = self.all_from.load(Relaxed);
        let later = self.small.load(Relaxed).checked_shr(window.min).unwrap_or(0);
        let has_small = later != 0 && window.min + later.trailing_zeros() <= window.max;
        (has_small || (all_from != UNBOUNDED && all_from <= window.max)).then_some(true)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct LevelId(usize);

#[derive(Debug, Default)]
pub(super) struct Levels {
    ids: FxHashMap<Arc<[TermId]>, LevelId>,
    levels: Vec<Level>,
    pub heap_bytes: usize,
}

#[derive(Debug)]
struct Level {
    terms: Arc<[TermId]>,
    /// Whether a text may end here.
    is_accepting: bool,
    next: Option<LevelId>,
}

impl Construction {
    fn level_of(&mut self, mut terms: Vec<TermId>) -> LevelId {
        terms.sort_unstable();
        terms.dedup();
        let Levels { ids, levels, heap_bytes } = &mut self.levels;
        *ids.entry(terms.into()).or_insert_with_key(|terms| {
            *heap_bytes += 3 * size_of::<Level>() + size_of_val(&terms[..]);
            let is_accepting = terms.iter().any(|&term| self.terms[term].nullable);
            levels.push(Level { terms: terms.clone(), is_accepting, next: None });
            LevelId(levels.len() - 1)
        })
    }

    fn next_level(&mut self, id: LevelId, fuel: &mut Meter) -> Result<LevelId> {
        if let Some(next) = self.levels.levels[id.0].next {
            return Ok(next);
        }
        let mut after = Vec::new();
        for &term in self.levels.levels[id.0].terms.iter() {
            let derivatives =
                self.decoder.letters().iter().map(|it| self.terms.derive(term, it.sample));
            after.extend(derivatives.filter(|&term| term != NOTHING));
            fuel.spend(1 + std::mem::take(&mut self.terms.work))?;
        }
        let next = self.level_of(after);
        self.levels.levels[id.0].next = Some(next);
        Ok(next)
    }
}

impl Automaton {
    /// Whether a text can be finished from `state` with a further count that lies in `window`.
    #[inline]
    pub fn fits(&self, state: StateId, window: Window) -> Result<bool> {
        if state == StateId::DEAD || window.min > window.max {
            return Ok(false);
        }
        if window == Window::ANY {
            return Ok(true);
        }
        match self.state(state).lengths.decide(window) {
            Some(fits) => Ok(fits),
            None if window.min == 0 => Ok(self.fewest(state)? <= window.max),
            None => self.follow_levels(state, window),
        }
    }

    /// Some further count with which a text can be finished from the live `state`. It takes no
    /// search, and for a pattern without lookarounds it is the smallest.
    pub fn enough(&self, state: StateId) -> u32 {
        self.state(state).lengths.enough.load(Relaxed)
    }

    /// A count from which on all are possible for the live `state`, or none is. `u32::MAX` if no
    /// such count is known.
    pub fn settled(&self, state: StateId) -> u32 {
        let lengths = &self.state(state).lengths;
        lengths.all_from.load(Relaxed).min(lengths.at_most.saturating_add(1))
    }

    /// The smallest further count with which a text can be finished from the live `state`.
    #[inline]
    pub fn fewest(&self, state: StateId) -> Result<u32> {
        let enough = self.enough(state);
        let is_known = enough == self.state(state).lengths.at_least.load(Relaxed);
        if is_known { Ok(enough) } else { self.search_fewest(state) }
    }

    #[cold]
    fn search_fewest(&self, state: StateId) -> Result<u32> {
        let state = self.state(state);
        let fewest = self.construct(|construction, fuel| {
            let mut fewest = UNBOUNDED;
            for way in construction.ways(state.term, state.place) {
                let rest = construction.search(way.rest, Goal::Shortest, fuel)?;
                fewest = rest.map_or(fewest, |rest| fewest.min(rest.saturating_add(way.count)));
            }
            Ok(fewest)
        })?;
        state.lengths.enough.store(fewest, Relaxed);
        state.lengths.at_least.store(fewest, Relaxed);
        Ok(fewest)
    }

    /// Only characters are ever counted against a lower bound.
    #[cold]
    fn follow_levels(&self, state: StateId, window: Window) -> Result<bool> {
        let state = self.state(state);
        self.construct(|construction, fuel| {
            let ways = construction.ways(state.term, state.place);
            if !construction.terms.spans.is_empty() {
                let starts =
                    ways.iter().filter_map(|way| Some((way.rest, window.after(way.count)?)));
                return construction.dives_to(starts.collect(), fuel);
            }
            // Within a character, the first level comes after that one is counted.
            let mut possible = vec![false; ways.first().map_or(0, |way| way.count as usize)];
            let mut level = construction.level_of(ways.iter().map(|way| way.rest).collect());
            let mut met = FxHashMap::default();
            let cycle_start = loop {
                let count = possible.len() as u32;
                if count > window.max {
                    return Ok(false);
                }
                if let Some(earlier) = met.insert(level, possible.len()) {
                    break earlier;
                }
                fuel.spend(2)?;
                let is_accepting = construction.levels.levels[level.0].is_accepting;
                if is_accepting {
                    state.lengths.small.fetch_or(1u64.checked_shl(count).unwrap_or(0), Relaxed);
                    if count >= window.min {
                        return Ok(true);
                    }
                }
                possible.push(is_accepting);
                level = construction.next_level(level, fuel)?;
            };
            let cycle = &possible[cycle_start..];
            if !cycle.contains(&false) {
                state.lengths.all_from.fetch_min(cycle_start as u32, Relaxed);
            }
            let counts = (window.min as usize).max(possible.len())..=window.max as usize;
            Ok(counts.take(cycle.len()).any(|count| cycle[(count - cycle_start) % cycle.len()]))
        })
    }
}
