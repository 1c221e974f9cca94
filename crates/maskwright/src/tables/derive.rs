//! Makes a wide table from that of a like state, by walking only the tokens on which they differ.
//!
//! Free text that has just had the `<` of a marker takes nearly every first byte back to where it
//! was before, and so does a string that must contain a pattern. Below such a byte the two states'
//! tables are the same.

use maskwright_grammar::regular::{ByteSet, StateId, Window};

use super::walk::{Task, Walk};
use super::{Cache, Exits, Question, SharedAutomaton, Source, Table};
use crate::Result;
use crate::vocabulary::{Entry, TokenSet, Trie, clear_bit};

/// With fewer tokens in common than this, a walk is as quick.
const FEWEST_SHARED: usize = 256;

impl Cache {
    /// `None` unless a like state is found. Which one that is does not depend on what is cached.
    pub(super) fn derived_table(
        &self,
        source: Source,
        automaton: &SharedAutomaton,
        question: Question,
    ) -> Result<Option<Table>> {
        let trie = self.vocabulary.trie();
        if source.place() != (trie.id, Trie::ROOT) || question.window != Window::ANY {
            return Ok(None);
        }
        let Some((like, differing)) = like_question(trie, automaton, question)? else {
            return Ok(None);
        };
        let model = match self.known_table(source.place(), automaton, like)? {
            Some(model) => model,
            None => self.build_table(source, automaton, like)?,
        };
        let model = self.table(&model);
        let Walk { accepted, mut departures, mut ends, .. } =
            Walk::run(self, source, automaton, question, Task::Accept(differing))?;
        let words = self.vocabulary.bitmask_words();
        let mut row = vec![0; words];
        model.accepted.add_to(&mut row);
        let root = trie.node(Trie::ROOT);
        let children = Vec::from_iter(differing.iter().filter_map(|byte| root.child(byte)));
        for &child in &children {
            trie.through(trie.node(child)).iter().for_each(|it| clear_bit(&mut row, it.token));
        }
        accepted.add_to(&mut row);

        let Exits { children: shared_children, leftovers } = &model.exits;
        let is_shared = |entry: &&Entry| !differing.contains(self.vocabulary.bytes(entry.token)[0]);
        let entries = leftovers.iter().flat_map(|it| it.trie.through(it.trie.node(Trie::ROOT)));
        departures.entries.extend(entries.filter(is_shared).map(|&entry| (entry, 0)));
        let shared_children = shared_children.iter().filter(|child| !children.contains(child));
        departures.children.extend(shared_children.map(|&child| (child, 0)));
        ends.extend(&model.ends);
        let exits = self.exits(&departures, Window::ANY);
        Ok(Some(Table::new(TokenSet::Dense(row), exits, ends.into_iter().collect())))
    }
}

/// The question for the state that the commonest first byte leads to, and the first bytes on which
/// it differs from `question`, if those start few tokens.
fn like_question(
    trie: &Trie,
    automaton: &SharedAutomaton,
    question: Question,
) -> Result<Option<(Question, ByteSet)>> {
    let root = trie.node(Trie::ROOT);
    let size = |byte: u8| root.child(byte).map_or(0, |child| trie.node(child).size());
    let next = |question: Question, byte: u8| match question.without {
        Some(without) if without == byte => Ok(StateId::DEAD),
        _ => automaton.next(automaton.state(question.state), byte),
    };
    let first = root.children & automaton.state(question.state).first;
    let Some(commonest) = first.iter().max_by_key(|&byte| size(byte)) else { return Ok(None) };
    let like = Question { state: next(question, commonest)?, without: None, ..question };
    // A state that this byte leaves in place is never derived itself, which ends the recursion.
    if like == question || like.state == StateId::DEAD || next(like, commonest)? != like.state {
        return Ok(None);
    }
    let like_first = root.children & automaton.state(like.state).first;
    if like_first.iter().max_by_key(|&byte| size(byte)) != Some(commonest) {
        return Ok(None);
    }
    let (mut differing, mut shared) = (ByteSet::NONE, 0);
    for byte in (first | like_first).iter() {
        match (next(question, byte)?, next(like, byte)?) {
            (StateId::DEAD, StateId::DEAD) => {}
            (a, b) if a == b => shared += size(byte),
            _ => differing.insert(byte),
        }
    }
    let is_worth_it = shared >= FEWEST_SHARED.max(2 * differing.iter().map(size).sum::<usize>());
    Ok(is_worth_it.then_some((like, differing)))
}
