//! Which counts a text can still reach: what keeps a bounded terminal free of dead ends.
//!
//! From a state, the sets of states that are reached after 0, 1, 2, ... counted units form a
//! sequence of *levels* that is eventually periodic. It is followed only as far as a question
//! needs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use rustc_hash::{FxHashMap, FxHashSet};

use super::automaton::lock;
use super::{Automaton, StateId, Window};
use crate::Result;
use crate::work::Meter;

const UNKNOWN: u32 = u32::MAX;

/// Answers about one state that can be read without a lock.
#[derive(Debug)]
pub(super) struct KnownLengths {
    fewest: AtomicU32,
    /// Every count from this one up is possible.
    all_from: AtomicU32,
    /// Bit `n`: the count `n` is known to be possible.
    small: AtomicU64,
}

impl Default for KnownLengths {
    fn default() -> Self {
        Self { fewest: UNKNOWN.into(), all_from: UNKNOWN.into(), small: 0.into() }
    }
}

impl KnownLengths {
    #[inline]
    fn decide(&self, window: Window) -> Option<bool> {
        let (fewest, all_from) = (self.fewest.load(Relaxed), self.all_from.load(Relaxed));
        if fewest != UNKNOWN && fewest >= window.min {
            return Some(fewest <= window.max);
        }
        let later = self.small.load(Relaxed).checked_shr(window.min).unwrap_or(0);
        let has_small = later != 0 && window.min + later.trailing_zeros() <= window.max;
        (has_small || (all_from != UNKNOWN && all_from <= window.max)).then_some(true)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct LevelId(usize);

#[derive(Debug, Default)]
pub(super) struct Levels {
    ids: FxHashMap<Arc<[StateId]>, LevelId>,
    levels: Vec<Level>,
}

#[derive(Debug)]
struct Level {
    states: Arc<[StateId]>,
    /// Whether the text may end before another unit is counted, and the level after that unit.
    outcome: Option<(bool, LevelId)>,
}

impl Levels {
    fn intern(&mut self, states: &[StateId]) -> LevelId {
        if let Some(&id) = self.ids.get(states) {
            return id;
        }
        let (id, states) = (LevelId(self.levels.len()), Arc::<[StateId]>::from(states));
        self.ids.insert(states.clone(), id);
        self.levels.push(Level { states, outcome: None });
        id
    }

    fn outcome(
        &mut self,
        automaton: &Automaton,
        id: LevelId,
        meter: &mut Meter,
    ) -> Result<(bool, LevelId)> {
        if let Some(outcome) = self.levels[id.0].outcome {
            return Ok(outcome);
        }
        let mut open = self.levels[id.0].states.to_vec();
        let (mut accepting, mut counted, mut met) = (false, Vec::new(), FxHashSet::default());
        while let Some(state) = open.pop() {
            let state = automaton.state(state);
            accepting |= state.accepting;
            for byte in (state.first & automaton.representatives).iter() {
                meter.spend(4)?;
                let next = automaton.next(state, byte)?;
                if next != StateId::DEAD && met.insert(next) {
                    if automaton.state(next).counts { counted.push(next) } else { open.push(next) }
                }
            }
        }
        counted.sort_unstable();
        let outcome = (accepting, self.intern(&counted));
        self.levels[id.0].outcome = Some(outcome);
        Ok(outcome)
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
            None => self.follow_levels(state, window),
        }
    }

    /// The smallest further count with which a text can be finished from the live `state`.
    #[inline]
    pub fn fewest(&self, state: StateId) -> Result<u32> {
        let fewest = &self.state(state).lengths.fewest;
        if fewest.load(Relaxed) == UNKNOWN {
            self.follow_levels(state, Window::ANY)?;
        }
        Ok(fewest.load(Relaxed))
    }

    #[cold]
    fn follow_levels(&self, state: StateId, window: Window) -> Result<bool> {
        let known = &self.state(state).lengths;
        let levels = &mut *lock(&self.levels);
        let mut meter = Meter::mask(&self.limits);
        let mut level = levels.intern(&[state]);
        let (mut possible, mut met) = (Vec::new(), FxHashMap::default());
        let cycle_start = loop {
            let count = possible.len() as u32;
            if count > window.max {
                return Ok(false);
            }
            if let Some(earlier) = met.insert(level, possible.len()) {
                break earlier;
            }
            meter.spend(1)?;
            let (accepting, next) = levels.outcome(self, level, &mut meter)?;
            if accepting {
                known.fewest.fetch_min(count, Relaxed);
                known.small.fetch_or(1u64.checked_shl(count).unwrap_or(0), Relaxed);
                if count >= window.min {
                    return Ok(true);
                }
            }
            possible.push(accepting);
            level = next;
        };
        let cycle = &possible[cycle_start..];
        if !cycle.contains(&false) {
            known.all_from.store(cycle_start as u32, Relaxed);
        }
        let counts = (window.min as usize).max(possible.len())..=window.max as usize;
        Ok(counts.take(cycle.len()).any(|count| cycle[(count - cycle_start) % cycle.len()]))
    }
}
