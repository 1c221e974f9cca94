//! Makes a wide table from that of a like state, by walking only the tokens on which they differ.
//!
//! Free text that has just had the `<` of a marker takes nearly every first byte back to where it
//! was before, and so does a string that must contain a pattern. Below such a byte the two states'
//! tables are the same. And states that differ only in distant counts, such as those of
//! `.{1,400}` within a larger pattern, agree on all but the longest tokens.

use maskwright_grammar::regular::{Blurred, ByteSet, StateId, Window};
use rustc_hash::FxHashSet;

use super::walk::{Departures, Task, Walk};
use super::{SharedAutomaton, Source, Table, TableQuery, TableRef, Tables};
use crate::Result;
use crate::vocabulary::{Entry, TokenSet, Trie, clear_bit};

/// With fewer tokens in common than this, a walk is as quick.
const FEWEST_SHARED: usize = 256;

impl Tables {
    /// `None` unless a like state is found. Which one that is does not depend on what is cached.
    pub(super) fn derived_table(
        &self,
        source: Source,
        automaton: &SharedAutomaton,
        query: TableQuery,
    ) -> Result<Option<Table>> {
        let trie = self.vocabulary.trie();
        if source.source_id() != (trie.id, Trie::ROOT) || query.window != Window::ANY {
            return Ok(None);
        }
        let reach = self.vocabulary.long().threshold;
        if let Some(blurred) = automaton.blurred(query.state, reach)? {
            return self.but_for_long_tokens(source, automaton, query, blurred).map(Some);
        }
        match like_query(trie, automaton, query)? {
            // A blurred state's table has no ends, and its model could lead back here.
            Some((like, differing)) if automaton.blurred(like.state, reach)?.is_none() => {
                self.but_for_first_bytes(source, automaton, query, like, differing).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn model(
        &self,
        source: Source,
        automaton: &SharedAutomaton,
        like: TableQuery,
    ) -> Result<TableRef> {
        let known = self.find(source.source_id(), automaton, like)?;
        known.map_or_else(|| self.build(source, automaton, like), Ok)
    }

    fn but_for_long_tokens(
        &self,
        source: Source,
        automaton: &SharedAutomaton,
        query: TableQuery,
        Blurred { model, horizon, longest_finish }: Blurred<StateId>,
    ) -> Result<Table> {
        let model = self.model(source, automaton, TableQuery { state: model, ..query })?;
        let (model, vocabulary) = (self.get(&model), &self.vocabulary);
        let walk = Walk::run(self, source, automaton, query, Task::AcceptLonger(horizon))?;
        let is_long = |token| vocabulary.bytes(token).len() > horizon as usize;
        let mut accepted = model.accepted.clone();
        match &mut accepted {
            TokenSet::Listed(tokens) => tokens.retain(|&token| !is_long(token)),
            TokenSet::Dense(row) => {
                vocabulary.long().longer_than(horizon).for_each(|token| clear_bit(row, token))
            }
        }
        accepted.unite(&walk.accepted, vocabulary.bitmask_words());

        // In the model's order, so that equal leftovers are found to be equal.
        let Departures { mut children, entries: walked } = walk.departures;
        let mut own =
            FxHashSet::from_iter(walked.iter().map(|it| it.0).filter(|it| is_long(it.token)));
        let shared = model.exits.entries().filter(|it| !is_long(it.token) || own.remove(it));
        let mut entries = Vec::from_iter(shared.map(|entry| (entry, 0)));
        entries.extend(walked.iter().filter(|it| own.remove(&it.0)));
        children.retain(|child| !model.exits.children.contains(&child.0));
        children.extend(model.exits.children.iter().map(|&child| (child, 0)));
        let exits = self.exits(&Departures { children, entries }, Window::ANY);
        let longest_finish = u64::from(longest_finish).into();
        Ok(Table { longest_finish, ..Table::new(accepted, exits, Vec::new()) })
    }

    fn but_for_first_bytes(
        &self,
        source: Source,
        automaton: &SharedAutomaton,
        query: TableQuery,
        like: TableQuery,
        differing: ByteSet,
    ) -> Result<Table> {
        let model = self.model(source, automaton, like)?;
        let (model, trie) = (self.get(&model), source.trie);
        let Walk { accepted, mut departures, mut ends, .. } =
            Walk::run(self, source, automaton, query, Task::Accept(differing))?;
        let words = self.vocabulary.bitmask_words();
        let mut row = vec![0; words];
        model.accepted.add_to(&mut row);
        let root = trie.node(Trie::ROOT);
        let children = Vec::from_iter(differing.iter().filter_map(|byte| root.child(byte)));
        for &child in &children {
            trie.through(trie.node(child)).iter().for_each(|it| clear_bit(&mut row, it.token));
        }
        accepted.add_to(&mut row);

        let is_shared = |entry: &Entry| !differing.contains(self.vocabulary.bytes(entry.token)[0]);
        departures.entries.extend(model.exits.entries().filter(is_shared).map(|entry| (entry, 0)));
        let shared_children = model.exits.children.iter().filter(|child| !children.contains(child));
        departures.children.extend(shared_children.map(|&child| (child, 0)));
        ends.extend(&model.ends);
        let exits = self.exits(&departures, Window::ANY);
        Ok(Table::new(TokenSet::Dense(row), exits, ends.into_iter().collect()))
    }
}

/// The question for the state that the commonest first byte leads to, and the first bytes on which
/// it differs from `question`, if those start few tokens.
fn like_query(
    trie: &Trie,
    automaton: &SharedAutomaton,
    query: TableQuery,
) -> Result<Option<(TableQuery, ByteSet)>> {
    let root = trie.node(Trie::ROOT);
    let size = |byte: u8| root.child(byte).map_or(0, |child| trie.node(child).size());
    let next = |query: TableQuery, byte: u8| match query.without {
        Some(without) if without == byte => Ok(StateId::DEAD),
        _ => automaton.next(automaton.state(query.state), byte),
    };
    let first = root.children & automaton.state(query.state).first;
    let Some(commonest) = first.iter().max_by_key(|&byte| size(byte)) else { return Ok(None) };
    let like = TableQuery { state: next(query, commonest)?, without: None, ..query };
    // A state that this byte leaves in place is never derived itself, which ends the recursion.
    if like == query || like.state == StateId::DEAD || next(like, commonest)? != like.state {
        return Ok(None);
    }
    let like_first = root.children & automaton.state(like.state).first;
    if like_first.iter().max_by_key(|&byte| size(byte)) != Some(commonest) {
        return Ok(None);
    }
    let (mut differing, mut shared) = (ByteSet::NONE, 0);
    for byte in (first | like_first).iter() {
        match (next(query, byte)?, next(like, byte)?) {
            (StateId::DEAD, StateId::DEAD) => {}
            (a, b) if a == b => shared += size(byte),
            _ => differing.insert(byte),
        }
    }
    let is_worth_it = shared >= FEWEST_SHARED.max(2 * differing.iter().map(size).sum::<usize>());
    Ok(is_worth_it.then_some((like, differing)))
}
