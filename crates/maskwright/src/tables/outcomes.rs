//! Where each token of a source takes a terminal, whatever its bounds.
//!
//! This is all that counts need. The table for any window, and the tokens that fit a budget, follow
//! by judging a few hundred outcomes, with no second sweep.

use std::ops::Range;
use std::sync::Arc;

use maskwright_grammar::regular::{Automaton, StateId, Window};
use maskwright_grammar::work::Meter;
use rustc_hash::FxHashMap;

use super::departures::Departures;
use super::state_sets::{Outcome, Past, StateSet, fits};
use super::{Skipped, Source, TableKey, TableQuery, Tables};
use crate::Result;
use crate::fast_path::FastPath;
use crate::store::Stored;
use crate::vocabulary::{TokenSet, Trie};

/// The spans that are judged in the time of one step of the meter.
const SPANS_PER_STEP: usize = 8;

/// Neighbouring entries of a trie that have the same live outcome.
#[derive(Clone, Debug)]
pub(super) struct Span {
    pub entries: Range<u32>,
    pub outcome: Outcome,
}

#[derive(Debug)]
pub(super) struct Outcomes {
    /// Which of the vocabulary's class tries the spans are of, unless they are the source's.
    class_trie: Option<usize>,
    sets: Vec<StateSet>,
    spans: Vec<Span>,
    pub departures: Departures,
    /// All the spans' tokens, if they are many and each has only one span.
    all: Option<Vec<u32>>,
    /// From every end, the terminal can finish with this count or less.
    to_finish: u32,
    /// With no lower bound, an upper bound of this much or more stops no token.
    reach: u32,
    /// All bounds of this much or more are alike, lower and upper ones.
    settled: u32,
}

/// The tokens whose ends have passed some test.
pub(super) struct Selection {
    pub tokens: TokenSet,
    /// The tokens that failed, but could have left the terminal before their end.
    pub could_have_left: Skipped,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    /// Whether they all pass, or none does.
    All(bool),
    /// The states of the set differ, or a token that fails could have left the terminal.
    ByToken,
}

impl Outcomes {
    pub fn new(
        class_trie: Option<usize>,
        sets: Vec<StateSet>,
        spans: Vec<Span>,
        departures: Departures,
    ) -> Self {
        Self {
            class_trie,
            sets,
            spans,
            departures,
            all: None,
            to_finish: 0,
            reach: u32::MAX,
            settled: u32::MAX,
        }
    }

    /// Works out what [`Outcomes::simplify`] and [`Outcomes::select`] need to serve many windows.
    pub fn measured(mut self, tables: &Tables, source: Source, automaton: &Automaton) -> Self {
        // One more than the highest count with which each set comes, or 0 if no token ends there.
        let mut counts = vec![0u32; self.sets.len()];
        for Span { outcome, .. } in &self.spans {
            if counts[outcome.set.0 as usize] <= outcome.count {
                counts[outcome.set.0 as usize] = outcome.count + 1;
            }
        }
        self.reach = self.departures.entries.iter().fold(1, |most, entry| entry.1.max(most));
        self.settled = self.reach + 1;
        for (set, count) in self.sets.iter().zip(counts) {
            let Some(count) = count.checked_sub(1) else { continue };
            for &state in &set.states {
                self.to_finish = self.to_finish.max(automaton.enough(state));
                self.reach = self.reach.max(count.saturating_add(automaton.enough(state)));
                self.settled = self.settled.max(count.saturating_add(automaton.settled(state)));
            }
        }
        let (vocabulary, ranges) =
            (&tables.vocabulary, self.spans.iter().map(|it| it.entries.clone()));
        if source.trie.id == vocabulary.trie().id {
            let all = self.trie(tables, source).tokens_in(
                ranges,
                vocabulary.bitmask_words(),
                &tables.paths,
            );
            self.all = if let TokenSet::Dense(row) = all { Some(row) } else { None };
        }
        self.spans.shrink_to_fit();
        self
    }

    fn trie<'a>(&self, tables: &'a Tables, source: Source<'a>) -> &'a Trie {
        self.class_trie.map_or(source.trie, |it| &tables.vocabulary.class_tries()[it].trie)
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

    /// The tokens whose end state and count fit the window and pass `test`, which is asked once
    /// about each. `None` if that would mean following more tokens than `patience` allows.
    pub fn select(
        &self,
        tables: &Tables,
        source: Source,
        automaton: &Automaton,
        query: TableQuery,
        mut patience: usize,
        mut test: Option<&mut dyn FnMut(StateId, u32) -> Result<bool>>,
    ) -> Result<Option<Selection>> {
        let (vocabulary, trie, window) =
            (&tables.vocabulary, self.trie(tables, source), query.window);
        let (words, paths) = (vocabulary.bitmask_words(), &tables.paths);
        if test.is_none() && window == Window::ANY {
            let tokens =
                trie.tokens_in(self.spans.iter().map(|it| it.entries.clone()), words, paths);
            return Ok(Some(Selection { tokens, could_have_left: Skipped::default() }));
        }
        // Where only the longest tokens can fail, it is quicker to take those out of all the tokens.
        let is_short =
            |span: &&Span| span.outcome.count.saturating_add(self.to_finish) <= window.max;
        let short = if test.is_none() && window.min == 0 {
            self.spans.iter().take_while(is_short).count()
        } else {
            0
        };
        let all = self.all.as_ref().filter(|_| {
            short > self.spans.len() / 2 && tables.paths.take(FastPath::OnlyLongTokens)
        });
        let (spans, wanted) =
            if all.is_some() { (&self.spans[short..], false) } else { (&self.spans[..], true) };
        let (mut known, mut fuel) = (FxHashMap::default(), Meter::mask(&tables.limits));
        fuel.spend(spans.len() / SPANS_PER_STEP)?;
        let mut passes = |state, count| -> Result<bool> {
            if let Some(&passes) = known.get(&(state, count)) {
                return Ok(passes);
            }
            let passes = fits(automaton, window, state, count)?
                && test.as_mut().map_or(Ok(true), |test| test(state, count))?;
            known.insert((state, count), passes);
            Ok(passes)
        };
        // Spans are in level order, so a set mostly comes with the same count as the last time.
        let mut latest = vec![(u32::MAX, Verdict::All(false)); self.sets.len()];
        let (mut ranges, mut could_have_left) =
            (Vec::with_capacity(spans.len()), Skipped::default());
        for Span { entries, outcome: Outcome { set, count } } in spans {
            let (latest, set) = (&mut latest[set.0 as usize], &self.sets[set.0 as usize]);
            if latest.0 != *count {
                let mut passing = 0;
                for &state in &set.states {
                    passing += usize::from(passes(state, *count)?);
                }
                let verdict = match passing {
                    _ if passing == set.states.len() => Verdict::All(true),
                    0 if set.past == Past::Inside => Verdict::All(false),
                    _ => Verdict::ByToken,
                };
                *latest = (*count, verdict);
            }
            match latest.1 {
                Verdict::All(passes) => ranges.extend((passes == wanted).then(|| entries.clone())),
                Verdict::ByToken if entries.len() > patience => return Ok(None),
                Verdict::ByToken => {
                    patience -= entries.len();
                    fuel.spend(2 * entries.len())?;
                    for (index, &entry) in entries.clone().zip(trie.entries_in(entries.clone())) {
                        let text = &vocabulary.suffix(entry)[source.depth as usize..];
                        let passes = passes(automaton.after(query.state, text)?, *count)?;
                        ranges.extend((passes == wanted).then_some(index..index + 1));
                        if !passes && set.past != Past::Inside {
                            could_have_left.tokens.push(entry.token);
                            text[1..].iter().for_each(|&byte| could_have_left.first.insert(byte));
                        }
                    }
                }
            }
        }
        let mut tokens = trie.tokens_in(ranges.iter().cloned(), words, paths);
        if let Some(all) = all {
            tokens.flip(all);
        }
        Ok(Some(Selection { tokens, could_have_left }))
    }
}

impl Stored for Outcomes {
    type Key = TableKey;

    fn weight(self: &Arc<Self>, _: &TableKey) -> usize {
        let Departures { entries, skipped, .. } = &self.departures;
        let departures = size_of_val(&entries[..]) + size_of_val(&skipped.tokens[..]);
        size_of_val(&self.sets[..])
            + size_of_val(&self.spans[..])
            + departures
            + self.all.as_deref().map_or(0, size_of_val)
    }
}
