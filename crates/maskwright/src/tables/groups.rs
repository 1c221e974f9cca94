//! Tokens grouped by end state and count, from which the table for any bound follows without a walk.

use std::sync::OnceLock;

use maskwright_grammar::regular::{Automaton, Counting, StateId, Window};

use super::walk::{Departures, Walk};
use super::{Table, Tables};
use crate::Result;
use crate::vocabulary::TokenSet;

/// Where a token leaves the automaton.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Outcome {
    pub state: StateId,
    pub count: u32,
    /// Whether the terminal could have ended before the token did.
    pub could_have_left: bool,
}

impl Outcome {
    /// Whether the terminal can still finish within `window`.
    #[inline]
    pub fn fits(self, automaton: &Automaton, window: Window) -> Result<bool> {
        window.after(self.count).map_or(Ok(false), |window| automaton.fits(self.state, window))
    }
}

#[derive(Debug)]
pub(crate) struct Groups {
    pub groups: Vec<(Outcome, TokenSet)>,
    all: TokenSet,
    /// Whether each token is in one group at most. Leftovers may hold several ends of one token.
    disjoint: bool,
    departures: Departures,
    /// An upper bound of this much or more stops no token.
    reach: u32,
}

impl Groups {
    pub(super) fn new(
        walk: Walk,
        automaton: &Automaton,
        words: usize,
        disjoint: bool,
    ) -> Result<Self> {
        let groups = Vec::from_iter(walk.groups);
        let departing = walk.departures.entries.iter().map(|entry| entry.1);
        let mut reach = departing.max().unwrap_or(0).max(1);
        let mut all = TokenSet::default();
        for (outcome, tokens) in &groups {
            all.unite(tokens, words);
            if automaton.counting() != Counting::Nothing {
                reach = reach.max(outcome.count.saturating_add(automaton.fewest(outcome.state)?));
            }
        }
        Ok(Self { groups, all, disjoint, departures: walk.departures, reach })
    }

    /// The one window that stands for all those that are too loose to matter.
    pub(super) fn simplify(&self, window: Window) -> Window {
        if window.min == 0 { Window { min: 0, max: window.max.min(self.reach) } } else { window }
    }

    pub(super) fn table(
        &self,
        tables: &Tables,
        automaton: &Automaton,
        window: Window,
    ) -> Result<Table> {
        let (mut passing, mut failing) = (Vec::new(), Vec::new());
        for group in &self.groups {
            if group.0.fits(automaton, window)? { passing.push(group) } else { failing.push(group) }
        }
        let cost = |groups: &[&(Outcome, TokenSet)]| {
            groups.iter().map(|group| group.1.heap_bytes()).sum::<usize>()
        };
        let accepted = match &self.all {
            TokenSet::Dense(all) if self.disjoint && cost(&failing) < cost(&passing) => {
                let mut row = all.clone();
                failing.iter().for_each(|group| group.1.remove_from(&mut row));
                TokenSet::Dense(row)
            }
            _ => passing.iter().fold(TokenSet::default(), |mut accepted, group| {
                accepted.unite(&group.1, tables.vocabulary.bitmask_words());
                accepted
            }),
        };
        Ok(Table {
            accepted,
            exits: tables.exits(&self.departures, window),
            context_dependent: failing
                .iter()
                .filter(|group| group.0.could_have_left)
                .flat_map(|group| group.1.iter())
                .collect(),
            ends: passing.iter().map(|group| (group.0.state, group.0.count)).collect(),
            longest_finish: OnceLock::new(),
            uses: 0.into(),
        })
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let groups: usize =
            self.groups.iter().map(|group| size_of_val(group) + group.1.heap_bytes()).sum();
        groups + self.all.heap_bytes() + size_of_val(&self.departures.entries[..])
    }
}
