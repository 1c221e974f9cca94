//! Tables for the states of a quoted string that any text keeps alive, as under an unanchored pattern.
//!
//! Such a state accepts every token that an unconstrained string does, unless the token holds a
//! quote. So all such states, of all patterns, share one set of tokens without a quote, and each
//! sweeps only a small trie of the others.

use std::sync::Arc;

use maskwright_grammar::regular::{Counting, Spelling, StateId, Window};

use super::{Followers, SharedAutomaton, Source, SourceId, Table, TableQuery, Tables};
use crate::Result;
use crate::fast_path::FastPath;
use crate::store::Stored;
use crate::vocabulary::{Entry, TokenSet, Trie, clear_bit};

/// The tokens of one source, as an unconstrained string sees them.
#[derive(Debug)]
struct OpenString {
    /// Those that it accepts, and that hold no quote but the opening one.
    inside: TokenSet,
    /// Those that hold another quote.
    with_quote: Trie,
}

impl Stored for OpenString {
    /// The flag says whether the opening quote is still to come.
    type Key = (SourceId, Spelling, bool);

    fn weight(self: &Arc<Self>, _: &Self::Key) -> usize {
        self.inside.heap_bytes() + self.with_quote.heap_bytes()
    }
}

impl Tables {
    /// The table for `query`, if that is about such a state.
    pub(super) fn table_of_open_string(
        &self,
        source: Source,
        automaton: &SharedAutomaton,
        query: TableQuery,
    ) -> Result<Option<Table>> {
        // Leftovers are few, and may hold one token twice.
        let is_wide = source.trie.id == self.vocabulary.trie().id
            && query.window == Window::ANY
            && automaton.counting() == Counting::Nothing;
        let Some((quote, _)) = automaton.spelling.quoting().filter(|_| is_wide) else {
            return Ok(None);
        };
        let Some(stand_in) = automaton.stand_in(query.state)? else { return Ok(None) };
        // Within an escape or a character, automata have no state in common.
        let is_at_start = query.state == automaton.start();
        let is_between = automaton.state(automaton.after(stand_in, &[quote])?).accepting;
        if !(is_at_start || is_between) || !self.paths.take(FastPath::StandIns) {
            return Ok(None);
        }
        let key = (source.source_id(), automaton.spelling, is_at_start);
        let build = |_: &_| self.open_string(source, automaton, stand_in, (quote, is_at_start));
        let OpenString { inside, with_quote } = &*self.store.get_or_build(key, build)?;
        let rest = Source { trie: with_quote, node: Trie::ROOT, depth: 0 };
        let mut table = self.swept_table(rest, automaton, query)?;
        let others = std::mem::replace(&mut table.accepted, inside.clone());
        table.accepted.unite(&others, self.vocabulary.bitmask_words());
        // A token leaves a string after one byte only if that is the quote.
        for child in &mut table.exits.children {
            *child = source.trie.node(source.node).child(quote).expect("tokens leave there");
        }
        Ok(Some(table))
    }

    fn open_string(
        &self,
        source: Source,
        automaton: &SharedAutomaton,
        state: StateId,
        (quote, is_at_start): (u8, bool),
    ) -> Result<OpenString> {
        let Source { trie, node, depth } = source;
        let start = if is_at_start { trie.node(node).child(quote) } else { Some(node) };
        let quoted = start.map_or(Vec::new(), |it| trie.holding(it, quote));
        let query =
            TableQuery { state, window: Window::ANY, without: None, followers: Followers::NONE };
        let (mut all, words) =
            (self.swept_table(source, automaton, query)?.accepted, self.vocabulary.bitmask_words());
        let row = all.make_dense(words);
        quoted.iter().for_each(|entry| clear_bit(row, entry.token));
        // Few tokens open a string, and those are quicker as a list.
        if is_at_start {
            all = TokenSet::Listed(all.iter().collect());
        }
        let rests = quoted.iter().map(|it| Entry { len: it.len - depth, ..*it });
        let with_quote = Trie::new(rests.map(|it| (self.vocabulary.suffix(it), it)));
        Ok(OpenString { inside: all, with_quote })
    }
}
