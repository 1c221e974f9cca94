//! The automata of terminals, which grammars share by content.

use std::hash::BuildHasher;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use maskwright_grammar::regular::{Automaton, ByteSet, Counting, Regex, Spelling, Terminal};
use rustc_hash::FxBuildHasher;

use super::{Tables, recent};
use crate::Result;
use crate::fast_path::FastPath;
use crate::store::Stored;

/// Comparing a larger expression could cost more than its tables.
const LARGEST_SHARED_REGEX: usize = 1 << 20;

type Key = (Regex, Spelling, Counting);

#[derive(Debug)]
pub(crate) struct SharedAutomaton {
    /// Never reused, so that a table's key cannot outlive its meaning.
    pub id: u64,
    automaton: Automaton,
    pub spelling: Spelling,
    /// Copies from the start state, so that compiling need not load it.
    pub first: ByteSet,
    pub accepts_empty: bool,
    /// What the store keeps it under, if it is shared.
    key: Option<Key>,
    /// Whether no compiled grammar has had a head start on this automaton yet.
    pub is_new: AtomicBool,
    /// How much of the automaton's memory the store has counted.
    charged: AtomicUsize,
}

impl SharedAutomaton {
    /// `bytes`, split into the sets that no state tells apart. One byte speaks for its set.
    pub fn classes_among(&self, bytes: ByteSet) -> impl Iterator<Item = ByteSet> {
        self.classes().iter().map(move |&class| class & bytes).filter(|class| !class.is_empty())
    }
}

impl Deref for SharedAutomaton {
    type Target = Automaton;

    fn deref(&self) -> &Automaton {
        &self.automaton
    }
}

impl Stored for SharedAutomaton {
    type Key = Key;

    fn weight(self: &Arc<Self>, (language, ..): &Self::Key) -> usize {
        self.heap_bytes() + self.index_bytes() + 96 * language.size().min(4096)
    }
}

impl Tables {
    /// The automaton for `terminal`, whatever its bounds.
    pub fn automaton(&self, terminal: &Terminal) -> Result<Arc<SharedAutomaton>> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let key = (terminal.language.clone(), terminal.spelling, terminal.counting());
        let is_shared = terminal.language.size() <= LARGEST_SHARED_REGEX;
        if is_shared && let Some(known) = self.known_automaton(&key)? {
            return Ok(known);
        }
        let automaton = Automaton::new(terminal, self.vocabulary.alphabet(), &self.limits)?;
        let (charged, start) = (automaton.heap_bytes().into(), automaton.state(automaton.start()));
        let (id, own_key) = (NEXT_ID.fetch_add(1, Relaxed), is_shared.then(|| key.clone()));
        let automaton = Arc::new(SharedAutomaton {
            id,
            first: start.first,
            accepts_empty: start.accepting,
            automaton,
            spelling: terminal.spelling,
            key: own_key,
            is_new: true.into(),
            charged,
        });
        if is_shared {
            self.store.insert(key, automaton.clone());
        }
        Ok(automaton)
    }

    fn known_automaton(&self, key: &Key) -> Result<Option<Arc<SharedAutomaton>>> {
        // What earlier grammars built must not use up a new grammar's allowance of states.
        let has_room =
            |it: &Arc<SharedAutomaton>| it.state_count() <= self.limits.automaton_states / 8;
        let in_store = || Ok(self.store.get(key).filter(has_room));
        if !self.paths.take(FastPath::RecentTables) {
            return in_store();
        }
        let is_wanted = |it: &Arc<SharedAutomaton>| it.key.as_ref() == Some(key) && has_room(it);
        let slot = [self.id, FxBuildHasher.hash_one(key)];
        recent::AUTOMATA.with(|recent| recent.get_or_find(slot, is_wanted, in_store))
    }

    /// Has the store weigh `automaton` again, once it has grown by an eighth.
    pub(super) fn charge_growth(&self, automaton: &SharedAutomaton) {
        let (now, charged) = (automaton.heap_bytes(), automaton.charged.load(Relaxed));
        if let Some(key) = automaton.key.as_ref().filter(|_| now > charged + charged / 8) {
            automaton.charged.store(now, Relaxed);
            if let Some(stored) = self.store.get::<SharedAutomaton, _>(key) {
                self.store.insert(key.clone(), stored);
            }
        }
    }
}
