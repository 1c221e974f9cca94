//! The table builder: a sweep finds each token's outcome, and the window picks among those.

use std::hash::BuildHasher;
use std::sync::Arc;

use maskwright_grammar::regular::{Automaton, Counting, StateId, Window};
use maskwright_grammar::work::Meter;
use rustc_hash::FxBuildHasher;

use super::departures::Departures;
use super::outcomes::{Outcomes, Selection};
use super::{
    Exits, Leftovers, SharedAutomaton, Skipped, Source, SourceId, Table, TableKey, TableQuery,
    Tables,
};
use crate::Result;
use crate::fast_path::FastPath;
use crate::vocabulary::{Row, TokenSet, Trie};

/// Following this many tokens one by one takes about as long as a sweep for one window.
const MOST_FOLLOWED: usize = 1024;
/// The steps of the meter that sorting one leftover into a new trie takes.
const STEPS_PER_LEFTOVER: usize = 12;
/// The bytes of a set of tokens that are written, in fresh memory, in the time of one step.
const BYTES_PER_STEP: usize = 32;

impl Tables {
    /// The one query that stands for all those with the same table as `query`.
    pub(super) fn canonical(
        &self,
        source: Source,
        automaton: &SharedAutomaton,
        mut query: TableQuery,
    ) -> Result<TableQuery> {
        if query.window != Window::ANY
            && shares_outcomes(automaton, query)
            && self.paths.take(FastPath::SharedWindows)
        {
            query.window = self.outcomes(source, automaton, query)?.simplify(query.window);
        }
        Ok(query)
    }

    /// As [`Tables::canonical`], or `None` if finding that out would take a sweep.
    #[inline]
    pub(super) fn known_canonical(
        &self,
        source: SourceId,
        automaton: &SharedAutomaton,
        mut query: TableQuery,
    ) -> Result<Option<TableQuery>> {
        if query.window != Window::ANY
            && shares_outcomes(automaton, query)
            && self.paths.is_on(FastPath::SharedWindows)
        {
            let key = TableKey::new(source, automaton, TableQuery { window: Window::ANY, ..query });
            let Some(outcomes) = self.store.get::<Outcomes, _>(&key) else { return Ok(None) };
            query.window = outcomes.simplify(query.window);
        }
        Ok(Some(query))
    }

    pub(super) fn new_table(
        &self,
        source: Source,
        automaton: &SharedAutomaton,
        query: TableQuery,
    ) -> Result<Table> {
        if let Some((accepted, departures)) =
            self.quote_tokens(source, automaton, query, u64::MAX, |_, _| Ok(true))?
        {
            self.charge_growth(automaton);
            let exits = self.exits(&departures, query.window, Skipped::default())?;
            return Ok(Table { exits, accepted });
        }
        let known = self.table_of_open_string(source, automaton, query)?;
        let table = known.map_or_else(|| self.swept_table(source, automaton, query), Ok)?;
        Meter::mask(&self.limits).spend(table.accepted.heap_bytes() / BYTES_PER_STEP)?;
        Ok(Table { accepted: self.shared(table.accepted), ..table })
    }

    /// Two of three wide tables accept what an earlier one does: all numbers start with the same
    /// digits. One row serves those, which spares the page faults of fresh memory.
    fn shared(&self, tokens: TokenSet) -> TokenSet {
        let TokenSet::Dense(bits) = tokens else { return tokens };
        let hash = FxBuildHasher.hash_one(&bits);
        let known = self.store.get::<Row, _>(&hash).filter(|known| known.0 == bits);
        TokenSet::Shared(known.unwrap_or_else(|| {
            let row = Arc::new(Row(bits));
            self.store.insert(hash, row.clone());
            row
        }))
    }

    pub(super) fn swept_table(
        &self,
        source: Source,
        automaton: &SharedAutomaton,
        query: TableQuery,
    ) -> Result<Table> {
        let select = |outcomes: Arc<Outcomes>, patience| {
            let selection = outcomes.select(self, source, automaton, query, patience, None);
            selection.map(|selection| Some((outcomes, selection?)))
        };
        // A cap in tokens binds only where a token ends, so a sweep cannot apply it on the way.
        let patience = match automaton.counting() {
            Counting::Bytes => usize::MAX,
            _ => self.paths.threshold(MOST_FOLLOWED, 20),
        };
        let mut selected = None;
        if shares_outcomes(automaton, query) {
            selected = select(self.outcomes(source, automaton, query)?, patience)?;
        }
        if selected.is_none() {
            let needs_ends = query.window != Window::ANY;
            let outcomes = self.sweep_classes(source, automaton, query, needs_ends)?;
            if outcomes.is_none()
                && let Some((accepted, departures)) = self.walk(source, automaton, query)?
            {
                let exits = self.exits(&departures, query.window, Skipped::default())?;
                return Ok(Table { exits, accepted });
            }
            let over_bytes = || self.sweep_bytes(source, automaton, query, needs_ends);
            selected = select(Arc::new(outcomes.map_or_else(over_bytes, Ok)?), usize::MAX)?;
        }
        let (outcomes, Selection { tokens, could_have_left }) =
            selected.expect("its patience has no end");
        Ok(Table {
            exits: self.exits(&outcomes.departures, query.window, could_have_left)?,
            accepted: tokens,
        })
    }

    /// Those accepted tokens of the table for `query` whose end state and added count pass `test`.
    /// It must pass wherever the terminal can be finished in fewer bytes than `room`.
    pub fn select(
        &self,
        source: Source,
        automaton: &SharedAutomaton,
        query: TableQuery,
        room: u64,
        mut test: impl FnMut(StateId, u32) -> Result<bool>,
    ) -> Result<TokenSet> {
        if let Some((tokens, _)) = self.quote_tokens(source, automaton, query, room, &mut test)? {
            return Ok(tokens);
        }
        let outcomes = self.outcomes(source, automaton, query)?;
        let selection =
            outcomes.select(self, source, automaton, query, usize::MAX, Some(&mut test))?;
        Ok(selection.map_or_else(TokenSet::default, |it| it.tokens))
    }

    fn outcomes(
        &self,
        source: Source,
        automaton: &SharedAutomaton,
        query: TableQuery,
    ) -> Result<Arc<Outcomes>> {
        let query = TableQuery { window: Window::ANY, ..query };
        self.store.get_or_build(TableKey::new(source.source_id(), automaton, query), |_| {
            let over_bytes = || self.sweep_bytes(source, automaton, query, true);
            let outcomes = self.sweep_classes(source, automaton, query, true)?;
            let outcomes = outcomes.map_or_else(over_bytes, Ok)?.measured(self, source, automaton);
            self.charge_growth(automaton);
            Ok(outcomes)
        })
    }

    /// The departures that add a count within `window`. Equal leftovers become one trie, so that
    /// terminals that end alike share the tables that come after them.
    fn exits(
        &self,
        departures: &Departures,
        window: Window,
        mut skipped: Skipped,
    ) -> Result<Exits> {
        let children = departures.children.iter().filter(|child| window.contains(child.1));
        let children = children.map(|child| child.0).collect();
        let entries = departures.entries.iter().filter(|entry| window.contains(entry.1));
        let mut entries = Vec::from_iter(entries.map(|entry| entry.0));
        entries.dedup();
        skipped.first = skipped.first | departures.skipped.first;
        skipped.tokens.extend(&departures.skipped.tokens);
        let skipped = (!skipped.tokens.is_empty()).then(|| Box::new(skipped));
        if entries.is_empty() {
            return Ok(Exits { children, leftovers: None, skipped });
        }
        let trie = self.store.get_or_build::<Trie>(entries.into(), |entries| {
            Meter::mask(&self.limits).spend(STEPS_PER_LEFTOVER * entries.len())?;
            Ok(Trie::new(entries.iter().map(|&it| (self.vocabulary.suffix(it), it))))
        })?;
        Ok(Exits { children, leftovers: Some(Leftovers::of(trie)), skipped })
    }
}

/// Whether the table comes from the outcomes that serve every window, rather than from a sweep of
/// its own. A window that leaves next to no slack, as for a code of ten digits, keeps that narrow.
#[inline]
fn shares_outcomes(automaton: &Automaton, TableQuery { state, window, .. }: TableQuery) -> bool {
    match automaton.counting() {
        _ if automaton.is_quote() => false,
        Counting::Characters => window.max > automaton.enough(state).saturating_add(1),
        counting => counting == Counting::Bytes,
    }
}
