//! Token tables: what one state of a terminal makes of every token, whatever surrounds it.
//!
//! A table is built over a *source*: the vocabulary's trie, one of its subtrees, or the leftovers
//! of another table. So the tokens that leave a terminal are resolved by tables too, and a whole
//! chain (string, comma, next string) is shared by every grammar that has those terminals.

mod cache;
mod derive;
mod groups;
mod pinned;
mod proofs;
mod walk;

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use maskwright_grammar::regular::{Automaton, ByteSet, Counting, StateId, Window};
use smallvec::SmallVec;

pub use cache::CacheInfo;
pub(crate) use cache::{Cache, SharedAutomaton};
use cache::{Key, Value};
pub(crate) use groups::Groups;
pub(crate) use pinned::TableRef;
use walk::{Departures, Task, Walk};

use crate::Result;
use crate::vocabulary::{Entry, TokenId, TokenSet, Trie, TrieId, TrieNodeId};

/// The entries that go on past one node of a trie, less the `depth` bytes that lead to it.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub trie: &'a Trie,
    pub node: TrieNodeId,
    pub depth: u32,
}

impl Source<'_> {
    fn place(&self) -> Place {
        (self.trie.id, self.node)
    }
}

/// What tells one source from all others.
pub(crate) type Place = (TrieId, TrieNodeId);

/// What is asked of a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Question {
    pub state: StateId,
    /// The further count with which the terminal must be able to finish.
    pub window: Window,
    /// Entries that start with this byte are left out.
    pub without: Option<u8>,
    /// Whether no text can follow the terminal, so that leftovers are of no use.
    pub is_last: bool,
}

/// A source, an automaton and a question, packed to be quick to hash and compare.
#[derive(Clone, Copy, Debug, Eq)]
struct TableKey([u64; 4]);

impl TableKey {
    #[inline]
    fn new((trie, node): Place, automaton: &SharedAutomaton, question: Question) -> Self {
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        let Question { state, window, without, is_last } = question;
        let without = without.map_or(0, |byte| u64::from(byte) + 1);
        Self([
            trie.0,
            automaton.id << 10 | without << 1 | u64::from(is_last),
            pair(node.0, state.0),
            pair(window.min, window.max),
        ])
    }

    #[inline]
    fn spread(&self) -> usize {
        (self.0[0] + (self.0[1] >> 10)).wrapping_add(self.0[2]) as usize
    }
}

impl PartialEq for TableKey {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).fold(0, |differences, (a, b)| differences | (a ^ b)) == 0
    }
}

impl Hash for TableKey {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.iter().for_each(|&word| hasher.write_u64(word));
    }
}

/// The fields that every mask reads come first.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Table {
    pub exits: Exits,
    /// The tokens that stay within the terminal.
    pub accepted: TokenSet,
    /// Tokens that a bound rules out of `accepted`, but that may leave the terminal before it binds.
    pub suspects: Vec<TokenId>,
    /// Each state, with the count added, in which an accepted token may end. Empty if
    /// `longest_finish` is known without them.
    pub ends: Vec<(StateId, u32)>,
    /// The most bytes that finishing the terminal takes from one of `ends`; for budgets.
    pub longest_finish: OnceLock<u64>,
}

impl Table {
    fn new(accepted: TokenSet, exits: Exits, ends: Vec<(StateId, u32)>) -> Self {
        Self { accepted, exits, suspects: Vec::new(), ends, longest_finish: OnceLock::new() }
    }

    pub fn heap_bytes(&self) -> usize {
        let lists = size_of_val(&self.suspects[..]) + size_of_val(&self.ends[..]);
        let leftovers = self.exits.leftovers.as_ref().map_or(0, |it| share_of(&it.trie));
        self.accepted.heap_bytes() + lists + leftovers
    }
}

/// A trie's memory is split between those that hold it, so it is counted for as long as any does.
fn share_of(trie: &Arc<Trie>) -> usize {
    trie.heap_bytes() / Arc::strong_count(trie)
}

/// The tokens that are not accepted, but may go on after the terminal has ended within them.
#[derive(Debug, Default)]
pub(crate) struct Exits {
    /// Children of the source at which the terminal may end, too large to be worth copying.
    pub children: SmallVec<[TrieNodeId; 2]>,
    /// The bytes that are left of all the others.
    pub leftovers: Option<Leftovers>,
}

impl Exits {
    fn entries(&self) -> impl Iterator<Item = Entry> {
        self.leftovers.iter().flat_map(|it| it.trie.through(it.trie.node(Trie::ROOT))).copied()
    }
}

/// A trie, with a copy of all that finding a known table over it needs.
#[derive(Debug)]
pub(crate) struct Leftovers {
    pub trie: Arc<Trie>,
    pub id: TrieId,
    pub first: ByteSet,
}

impl Leftovers {
    fn of(trie: Arc<Trie>) -> Self {
        Self { id: trie.id, first: trie.node(Trie::ROOT).children, trie }
    }
}

impl Cache {
    #[inline]
    pub fn known_table(
        &self,
        place: Place,
        automaton: &SharedAutomaton,
        mut question: Question,
    ) -> Result<Option<TableRef>> {
        if question.window.min == 0 && !is_walked(automaton, question)? {
            let key = TableKey::new(place, automaton, Question { window: Window::ANY, ..question });
            let Some(groups) = self.known_groups(key) else { return Ok(None) };
            question.window = groups.simplify(question.window);
        }
        Ok(self.find_table(&TableKey::new(place, automaton, question)))
    }

    fn known_groups(&self, key: TableKey) -> Option<Arc<Groups>> {
        match self.get(&Key::Groups(key))? {
            Value::Groups(groups) => Some(groups),
            _ => None,
        }
    }

    #[cold]
    pub fn build_table(
        &self,
        source: Source,
        automaton: &SharedAutomaton,
        mut question: Question,
    ) -> Result<TableRef> {
        let table = if let Some(table) = self.derived_table(source, automaton, question)? {
            table
        } else if is_walked(automaton, question)? {
            let Walk { accepted, departures, ends, .. } =
                Walk::run(self, source, automaton, question, Task::Accept(ByteSet::ALL))?;
            Table::new(accepted, self.exits(&departures, Window::ANY), ends.into_iter().collect())
        } else {
            let groups = self.groups(source, automaton, question)?;
            question.window = groups.simplify(question.window);
            groups.table(self, automaton, question.window)?
        };
        let table = Arc::new(table);
        self.insert_table(
            TableKey::new(source.place(), automaton, question),
            table.clone(),
            automaton,
        );
        Ok(TableRef::Counted(table))
    }

    /// The source's tokens by where they end, under any window.
    pub fn groups(
        &self,
        source: Source,
        automaton: &SharedAutomaton,
        question: Question,
    ) -> Result<Arc<Groups>> {
        let question = Question { window: Window::ANY, ..question };
        let key = TableKey::new(source.place(), automaton, question);
        if let Some(groups) = self.known_groups(key) {
            return Ok(groups);
        }
        let walk = Walk::run(self, source, automaton, question, Task::Group)?;
        let disjoint = source.trie.id == self.vocabulary.trie().id;
        let groups =
            Arc::new(Groups::new(walk, automaton, self.vocabulary.bitmask_words(), disjoint)?);
        self.insert(Key::Groups(key), Value::Groups(groups.clone()), Some(automaton));
        Ok(groups)
    }

    /// The departures that add a count within `window`. Equal leftovers become one trie, so that
    /// terminals that end alike share the tables that come after them.
    fn exits(&self, departures: &Departures, window: Window) -> Exits {
        let children = departures
            .children
            .iter()
            .filter(|child| window.contains(child.1))
            .map(|child| child.0)
            .collect();
        let entries: Arc<[_]> = departures
            .entries
            .iter()
            .filter(|entry| window.contains(entry.1))
            .map(|entry| entry.0)
            .collect();
        if entries.is_empty() {
            return Exits { children, leftovers: None };
        }
        let key = Key::Leftovers(entries.clone());
        if let Some(Value::Leftovers(trie)) = self.get(&key) {
            return Exits { children, leftovers: Some(Leftovers::of(trie)) };
        }
        let mut entries = entries.to_vec();
        entries.sort_by_cached_key(|&entry| (self.vocabulary.suffix(entry), entry.token));
        entries.dedup();
        let trie = Arc::new(Trie::from_sorted(entries, |entry| self.vocabulary.suffix(entry)));
        self.insert(key, Value::Leftovers(trie.clone()), None);
        Exits { children, leftovers: Some(Leftovers::of(trie)) }
    }
}

/// Whether the table is built by a walk of its own, rather than from groups that serve every
/// window. A window that leaves next to no slack keeps a walk narrow.
#[inline]
fn is_walked(automaton: &Automaton, question: Question) -> Result<bool> {
    const MOST_SLACK: u32 = 1;
    let Question { state, window, .. } = question;
    Ok(window == Window::ANY
        || (counts_within_tokens(automaton)
            && window.max <= automaton.fewest(state)?.saturating_add(MOST_SLACK)))
}

/// A cap in tokens is charged by the token, not by the bytes in it.
fn counts_within_tokens(automaton: &Automaton) -> bool {
    automaton.counting() == Counting::Characters
}
