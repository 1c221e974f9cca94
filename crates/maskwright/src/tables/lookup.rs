//! Finds token tables: among the pinned ones, in the store, or by having them built.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::pinned::Pinned;
use super::{SharedAutomaton, Source, SourceId, Table, TableKey, TableQuery, TableRef};
use crate::fast_path::{FastPath, FastPaths};
use crate::store::Store;
use crate::{Limits, Result, Vocabulary};

/// A table is pinned on being found this often: more than one typical output would ask for it.
const USES_TO_PIN: u32 = 48;

/// The token tables of one vocabulary.
#[derive(Debug)]
pub(crate) struct Tables {
    pub vocabulary: Vocabulary,
    pub(super) limits: Limits,
    pub(super) paths: Arc<FastPaths>,
    pub(super) store: Arc<Store>,
    pinned: Pinned,
}

impl Tables {
    pub fn new(
        vocabulary: &Vocabulary,
        limits: &Limits,
        paths: &Arc<FastPaths>,
        store: &Arc<Store>,
        pinned_bytes: usize,
    ) -> Self {
        let (vocabulary, limits, paths) = (vocabulary.clone(), limits.clone(), paths.clone());
        Self { vocabulary, limits, paths, store: store.clone(), pinned: Pinned::new(pinned_bytes) }
    }

    pub fn pinned_bytes(&self) -> usize {
        self.pinned.bytes()
    }

    #[inline]
    pub fn get<'t>(&'t self, table: &'t TableRef) -> &'t Table {
        self.pinned.get(table)
    }

    /// The table for `query`, if it has been built.
    #[inline]
    pub fn find(
        &self,
        source: SourceId,
        automaton: &SharedAutomaton,
        query: TableQuery,
    ) -> Result<Option<TableRef>> {
        let Some(query) = self.known_canonical(source, automaton, query)? else { return Ok(None) };
        let key = TableKey::new(source, automaton, query);
        let pinned = self.pinned.find(&key).filter(|_| self.paths.take(FastPath::PinnedTables));
        Ok(pinned.or_else(|| self.find_in_store(&key)))
    }

    #[inline(never)]
    fn find_in_store(&self, key: &TableKey) -> Option<TableRef> {
        let table: Arc<Table> = self.store.get(key)?;
        // Threads may lose each other's counts, which only delays the pinning.
        let (uses, enough) = (table.uses.load(Relaxed) + 1, self.paths.threshold(USES_TO_PIN, 2));
        if uses <= enough {
            table.uses.store(uses, Relaxed);
        }
        if uses == enough {
            self.pinned.add(key, &table);
        }
        Some(TableRef::Counted(table))
    }

    /// The table for `query`, which [`Tables::find`] did not find.
    #[cold]
    pub fn build(
        &self,
        source: Source,
        automaton: &SharedAutomaton,
        query: TableQuery,
    ) -> Result<TableRef> {
        let query = self.canonical(source, automaton, query)?;
        let key = TableKey::new(source.source_id(), automaton, query);
        let table = self.store.get_or_build(key, |_| self.new_table(source, automaton, query))?;
        self.charge_growth(automaton);
        Ok(TableRef::Counted(table))
    }
}
