//! The table builder.

use std::sync::Arc;

use maskwright_grammar::regular::{Automaton, ByteSet, Window};

use super::walk::{Departures, Task, Walk};
use super::{
    Exits, Groups, Leftovers, SharedAutomaton, Source, SourceId, Table, TableKey, TableQuery,
    Tables, counts_within_tokens,
};
use crate::Result;
use crate::vocabulary::{Entry, Trie};

impl Tables {
    /// The one query that stands for all those with the same table as `query`.
    pub(super) fn canonical(
        &self,
        source: Source,
        automaton: &SharedAutomaton,
        mut query: TableQuery,
    ) -> Result<TableQuery> {
        if query.window.min == 0 && !is_walked(automaton, query)? {
            query.window = self.groups(source, automaton, query)?.simplify(query.window);
        }
        Ok(query)
    }

    /// As [`Tables::canonical`], or `None` if finding that out would take a walk.
    #[inline]
    pub(super) fn known_canonical(
        &self,
        source: SourceId,
        automaton: &SharedAutomaton,
        mut query: TableQuery,
    ) -> Result<Option<TableQuery>> {
        if query.window.min == 0 && !is_walked(automaton, query)? {
            let key = TableKey::new(source, automaton, TableQuery { window: Window::ANY, ..query });
            let Some(groups) = self.store.get::<Groups, _>(&key) else { return Ok(None) };
            query.window = groups.simplify(query.window);
        }
        Ok(Some(query))
    }

    pub(super) fn new_table(
        &self,
        source: Source,
        automaton: &SharedAutomaton,
        query: TableQuery,
    ) -> Result<Table> {
        if let Some(table) = self.derived_table(source, automaton, query)? {
            Ok(table)
        } else if is_walked(automaton, query)? {
            let Walk { accepted, departures, ends, .. } =
                Walk::run(self, source, automaton, query, Task::Accept(ByteSet::ALL))?;
            Ok(Table::new(accepted, self.exits(&departures, Window::ANY), Vec::from_iter(ends)))
        } else {
            self.groups(source, automaton, query)?.table(self, automaton, query.window)
        }
    }

    /// The source's tokens by where they end, under any window.
    pub fn groups(
        &self,
        source: Source,
        automaton: &SharedAutomaton,
        query: TableQuery,
    ) -> Result<Arc<Groups>> {
        let query = TableQuery { window: Window::ANY, ..query };
        self.store.get_or_build(TableKey::new(source.source_id(), automaton, query), |_| {
            let walk = Walk::run(self, source, automaton, query, Task::Group)?;
            let disjoint = source.trie.id == self.vocabulary.trie().id;
            self.charge_growth(automaton);
            Groups::new(walk, automaton, self.vocabulary.bitmask_words(), disjoint)
        })
    }

    /// The departures that add a count within `window`. Equal leftovers become one trie, so that
    /// terminals that end alike share the tables that come after them.
    pub(super) fn exits(&self, departures: &Departures, window: Window) -> Exits {
        let children = departures.children.iter().filter(|child| window.contains(child.1));
        let children = children.map(|child| child.0).collect();
        let entries = departures.entries.iter().filter(|entry| window.contains(entry.1));
        let key: Box<[Entry]> = entries.map(|entry| entry.0).collect();
        if key.is_empty() {
            return Exits { children, leftovers: None };
        }
        let trie = self.store.get(&key).unwrap_or_else(|| {
            let mut entries = key.to_vec();
            entries.sort_by_cached_key(|&entry| (self.vocabulary.suffix(entry), entry.token));
            entries.dedup();
            let trie = Arc::new(Trie::from_sorted(entries, |entry| self.vocabulary.suffix(entry)));
            self.store.insert(key, trie.clone());
            trie
        });
        Exits { children, leftovers: Some(Leftovers::of(trie)) }
    }
}

/// Whether the table is built by a walk of its own, rather than from groups that serve every
/// window. A window that leaves next to no slack keeps a walk narrow.
#[inline]
fn is_walked(automaton: &Automaton, query: TableQuery) -> Result<bool> {
    const MOST_SLACK: u32 = 1;
    let TableQuery { state, window, .. } = query;
    Ok(window == Window::ANY
        || (counts_within_tokens(automaton)
            && window.max <= automaton.fewest(state)?.saturating_add(MOST_SLACK)))
}
