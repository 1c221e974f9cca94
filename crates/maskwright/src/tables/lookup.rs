//! Finds token tables in the store, or has them built.

use std::sync::Arc;

use super::{SharedAutomaton, Source, SourceId, Table, TableKey, TableQuery, recent};
use crate::fast_path::{FastPath, FastPaths};
use crate::store::Store;
use crate::{Limits, Result, Vocabulary};

/// The token tables of one vocabulary.
#[derive(Debug)]
pub(crate) struct Tables {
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
        let (vocabulary, limits, paths) = (vocabulary.clone(), limits.clone(), paths.clone());
        Self { vocabulary, limits, paths, store: store.clone() }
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
            true => recent::get_or_find(TableKey::new(source, automaton, query), in_store),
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
