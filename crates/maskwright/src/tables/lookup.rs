//! Finds token tables in the store, or has them built.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{SharedAutomaton, Source, SourceId, Table, TableKey, TableQuery, recent};
use crate::fast_path::{FastPath, FastPaths};
use crate::store::Store;
use crate::{Limits, Result, Vocabulary};

/// The token tables of one vocabulary.
#[derive(Debug)]
pub(crate) struct Tables {
    /// Never reused.
    pub(super) id: u64,
    pub vocabulary: Vocabulary,
    pub(super) limits: Limits,
    pub(super) paths: Arc<FastPaths>,
    pub(super) store: Arc<Store>,
}

impl Tables {
    pub fn new(
        vocabulary: &Vocabulary,
        limits: &Limits,
        paths: &Arc<FastPaths>,
        store: &Arc<Store>,
    ) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (vocabulary, limits, paths) = (vocabulary.clone(), limits.clone(), paths.clone());
        Self { id: NEXT_ID.fetch_add(1, Relaxed), vocabulary, limits, paths, store: store.clone() }
    }

    /// The table for `query`, if it has been built.
    #[inline]
    pub fn find(
        &self,
        source: SourceId,
        automaton: &SharedAutomaton,
        query: TableQuery,
    ) -> Result<Option<Arc<Table>>> {
        let in_store = || {
            let query = self.known_canonical(source, automaton, query)?;
            Ok(query.and_then(|query| self.store.get(&TableKey::new(source, automaton, query))))
        };
        match self.paths.take(FastPath::RecentTables) {
            true => recent::TABLES.with(|recent| {
                recent.get_or_find(TableKey::new(source, automaton, query), |_| true, in_store)
            }),
            false => in_store(),
        }
    }

    /// The table for `query`, which [`Tables::find`] did not find.
    #[cold]
    pub fn build(
        &self,
        source: Source,
        automaton: &SharedAutomaton,
        query: TableQuery,
    ) -> Result<Arc<Table>> {
        let query = self.canonical(source, automaton, query)?;
        let key = TableKey::new(source.source_id(), automaton, query);
        let table = self.store.get_or_build(key, |_| self.new_table(source, automaton, query))?;
        self.charge_growth(automaton);
        Ok(table)
    }
}
