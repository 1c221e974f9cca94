//! Where each token of a source takes a terminal, whatever its bounds.
//!
//! This is all that counts need. The table for any window, and the tokens that fit a budget, follow
//! by judging a few hundred outcomes, with no second sweep.

use std::ops::Range;
use std::sync::Arc;

use maskwright_grammar::regular::{Automaton, StateId, Window};
use rustc_hash::FxHashMap;

use super::state_sets::{Outcome, Past, StateSet};
use super::{Skipped, Source, TableKey, TableQuery, Tables};
use crate::Result;
use crate::store::Stored;
use crate::vocabulary::{Entry, TokenId, TokenSet, TrieNodeId};

/// Neighbouring entries of a trie that have the same live outcome.
#[derive(Clone, Debug)]
pub(super) struct Span {
    pub entries: Range<u32>,
    pub outcome: Outcome,
}

/// Where refused tokens may leave the terminal, each with the count added up to there.
#[derive(Debug, Default)]
pub(super) struct Departures {
    pub children: Vec<(TrieNodeId, u32)>,
    pub entries: Vec<(Entry, u32)>,
    pub skipped: Skipped,
}

#[derive(Debug)]
pub(super) struct Outcomes {
    /// Which of the vocabulary's class tries the spans are of, unless they are the source's.
    class_trie: Option<usize>,
    sets: Vec<StateSet>,
    spans: Vec<Span>,
    pub departures: Departures,
    /// With no lower bound, an upper bound of this much or more stops no token.
    reach: u32,
    /// All bounds of this much or more are alike, lower and upper ones.
    settled: u32,
}

/// The tokens whose ends have passed some test.
pub(super) struct Selection {
    pub tokens: TokenSet,
    pub ends: Vec<(StateId, u32)>,
    /// The tokens that failed, but could have left the terminal before their end.
    pub could_have_left: Vec<TokenId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Pass,
    Fail,
    /// The states of the set differ, or a token that fails could have left the terminal.
    ByToken,
}

impl Outcomes {
    pub fn new(
        class_trie: Option<usize>,
        sets: Vec<StateSet>,
        spans: Vec<Span>,
        mut departures: Departures,
    ) -> Self {
        // The order no longer depends on the trie, so that equal leftovers are found to be equal.
        departures
            .entries
            .sort_unstable_by_key(|(it, _)| u64::from(it.token.0) << 32 | u64::from(it.len));
        departures.children.sort_unstable();
        departures.children.dedup();
        Self { class_trie, sets, spans, departures, reach: u32::MAX, settled: u32::MAX }
    }

    /// Works out what [`Outcomes::simplify`] needs.
    pub fn measured(mut self, automaton: &Automaton) -> Self {
        let mut counts = vec![None; self.sets.len()];
        for Span { outcome, .. } in &self.spans {
            let most = &mut counts[outcome.set.0 as usize];
            *most = Some(outcome.count).max(*most);
        }
        self.reach = self.departures.entries.iter().fold(1, |most, entry| entry.1.max(most));
        self.settled = self.reach + 1;
        for (set, count) in self.sets.iter().zip(counts) {
            for (&state, count) in set.states.iter().filter_map(|state| Some((state, count?))) {
                self.reach = self.reach.max(count.saturating_add(automaton.enough(state)));
                self.settled = self.settled.max(count.saturating_add(automaton.settled(state)));
            }
        }
        self.spans.shrink_to_fit();
        self
    }

    /// The one window that stands for all those that give the same table as `window`.
    #[inline]
    pub fn simplify(&self, window: Window) -> Window {
        match window {
            Window { min: 0, max } if max >= self.reach => Window::ANY,
            Window { min, max } if max >= self.settled => Window::new(min.min(self.settled), None),
            _ => window,
        }
    }

    /// The tokens whose end state and count pass `test`, which is asked once about each.
    pub fn select(
        &self,
        tables: &Tables,
        source: Source,
        automaton: &Automaton,
        query: TableQuery,
        mut test: impl FnMut(StateId, u32) -> Result<bool>,
    ) -> Result<Selection> {
        let vocabulary = &tables.vocabulary;
        let trie = self.class_trie.map_or(source.trie, |it| &vocabulary.class_tries()[it].trie);
        let (mut known, mut ends) = (FxHashMap::default(), Vec::new());
        let mut passes = |state, count| -> Result<bool> {
            if let Some(&passes) = known.get(&(state, count)) {
                return Ok(passes);
            }
            let passes = test(state, count)?;
            known.insert((state, count), passes);
            ends.extend(passes.then_some((state, count)));
            Ok(passes)
        };
        // Spans are in level order, so a set mostly comes with the same count as the last time.
        let mut latest = vec![(u32::MAX, Verdict::Fail); self.sets.len()];
        let (mut ranges, mut could_have_left) = (Vec::with_capacity(self.spans.len()), Vec::new());
        for Span { entries, outcome: Outcome { set, count } } in &self.spans {
            let (latest, set) = (&mut latest[set.0 as usize], &self.sets[set.0 as usize]);
            if latest.0 != *count {
                let mut passing = 0;
                for &state in &set.states {
                    passing += usize::from(passes(state, *count)?);
                }
                let verdict = match passing {
                    _ if passing == set.states.len() => Verdict::Pass,
                    0 if set.past == Past::Inside => Verdict::Fail,
                    _ => Verdict::ByToken,
                };
                *latest = (*count, verdict);
            }
            match latest.1 {
                Verdict::Pass => ranges.push(entries.clone()),
                Verdict::Fail => {}
                Verdict::ByToken => {
                    for (index, &entry) in entries.clone().zip(trie.entries_in(entries.clone())) {
                        let text = &vocabulary.suffix(entry)[source.depth as usize..];
                        if passes(automaton.after(query.state, text)?, *count)? {
                            ranges.push(index..index + 1);
                        } else if set.past != Past::Inside {
                            could_have_left.push(entry.token);
                        }
                    }
                }
            }
        }
        let tokens = trie.tokens_in(&ranges, vocabulary.bitmask_words(), &tables.paths);
        Ok(Selection { tokens, ends, could_have_left })
    }
}

impl Stored for Outcomes {
    type Key = TableKey;

    fn weight(self: &Arc<Self>, _: &TableKey) -> usize {
        let Departures { entries, skipped, .. } = &self.departures;
        let departures = size_of_val(&entries[..]) + size_of_val(&skipped.tokens[..]);
        size_of_val(&self.sets[..]) + size_of_val(&self.spans[..]) + departures
    }
}
