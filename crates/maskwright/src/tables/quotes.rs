//! Finds the tokens of a quote by walking a trie beside the index of the quote's source.
//!
//! A sweep would make a state for nearly every token. Here only the tokens with a closing quote or a
//! backslash go through the automaton.

use std::collections::VecDeque;
use std::collections::hash_map::Entry as Slot;
use std::ops::Range;

use maskwright_grammar::regular::{Automaton, QuoteState, StateId, Window};
use maskwright_grammar::work::Meter;
use rustc_hash::FxHashMap;

use super::departures::Departures;
use super::state_sets::{counted, fits};
use super::{Source, TableQuery, Tables};
use crate::Result;
use crate::vocabulary::{Entry, TokenSet};

/// A token after which a budget has no room for the rest byte by byte takes a search to judge. A
/// source of a few thousand characters has no more of them than this.
const MOST_SPELLED: usize = 2048;
/// A longer source may have tens of thousands, and then only those with the shortest rests are tried.
const SPELLED_OF_MANY: usize = 16;

impl Tables {
    /// The tokens that a quote accepts, and where the others leave it. `None` for other terminals.
    ///
    /// A token is accepted if the string can then be finished in fewer bytes than `room`, or else if
    /// its end state and added count pass `test`.
    pub(super) fn quote_tokens(
        &self,
        source: Source,
        automaton: &Automaton,
        query: TableQuery,
        room: u64,
        mut test: impl FnMut(StateId, u32) -> Result<bool>,
    ) -> Result<Option<(TokenSet, Departures)>> {
        let Some(quote) = automaton.quote_state(query.state)? else { return Ok(None) };
        let fuel = &mut Meter::mask(&self.limits);
        let (mut accepted, doubtful) = walk(source, &quote, query, room, fuel)?;
        let (mut departures, mut known) = (Departures::default(), FxHashMap::default());
        'entries: for index in doubtful {
            let entry = source.trie.entries_in(index..index + 1)[0];
            let text = &self.vocabulary.suffix(entry)[source.depth as usize..];
            fuel.spend(1 + text.len() / 4)?;
            let (mut state, mut count) = (query.state, 0);
            for (offset, &byte) in text.iter().enumerate() {
                let from = automaton.state(state);
                if from.accepting && query.followers.may_hold(byte) {
                    let len = (text.len() - offset) as u32;
                    departures.entries.push((Entry { len, ..entry }, count));
                }
                state = automaton.next(from, byte)?;
                count += counted(automaton, state);
                let is_live = match known.entry((state, count)) {
                    Slot::Occupied(known) => *known.get(),
                    Slot::Vacant(new) => *new.insert(fits(automaton, query.window, state, count)?),
                };
                if !is_live {
                    continue 'entries;
                }
            }
            accepted.extend(test(state, count)?.then_some(index..index + 1));
        }
        departures.entries.sort_unstable_by_key(|(it, _)| (it.token.0, it.len));
        let words = self.vocabulary.bitmask_words();
        Ok(Some((source.trie.tokens_in(accepted.iter().cloned(), words, &self.paths), departures)))
    }
}

/// The entries of the source's trie that are sure to be accepted, and those that may be or may leave.
fn walk(
    source: Source,
    quote: &QuoteState,
    query: TableQuery,
    room: u64,
    fuel: &mut Meter,
) -> Result<(Vec<Range<u32>>, Vec<u32>)> {
    let (trie, mut sure, mut doubtful, mut too_long) = (source.trie, vec![], vec![], vec![]);
    let child = |id, byte| {
        trie.node(id).child(byte).filter(|_| id != source.node || query.without != Some(byte))
    };
    let start = if quote.is_open { Some(source.node) } else { child(source.node, quote.mark) };
    // In level order, a node has long been sent for when its turn comes.
    let mut pending = VecDeque::from_iter(start.map(|id| (id, quote.cursor)));
    while let Some((id, cursor)) = pending.pop_front() {
        let Some(window) = query.window.after(cursor.characters - quote.cursor.characters) else {
            continue;
        };
        let (node, mut looked_at) = (trie.node(id), 0);
        let own = node.indexes().start..node.indexes().start + trie.at(node).len() as u32;
        let is_unbounded = window == Window::ANY && room == u64::MAX;
        if id != source.node && !own.is_empty() && is_unbounded {
            sure.push(own);
        } else if id != source.node && !own.is_empty() {
            // One more byte closes the string.
            let mut endings = quote.spans.rests(cursor, window).map(|it| u64::from(it.spelled) + 1);
            let mut fewest = u64::MAX;
            if endings.any(|bytes| {
                fewest = fewest.min(bytes);
                bytes < room
            }) {
                sure.push(own);
            } else {
                looked_at = cursor.count();
                too_long.extend((fewest < u64::MAX).then_some((fewest, own.start, own.end)));
            }
        }
        fuel.spend(4 + looked_at / 8)?;
        for special in [quote.mark, b'\\'].into_iter().filter_map(|byte| child(id, byte)) {
            doubtful.extend(trie.node(special).indexes());
        }
        if node.height > 0 {
            for (byte, cursor) in quote.spans.branches(cursor) {
                if let Some(child) = child(id, byte).filter(|_| quote.literal.contains(byte)) {
                    trie.prefetch(child);
                    pending.push_back((child, cursor));
                }
            }
        }
    }
    if too_long.len() > MOST_SPELLED {
        too_long.select_nth_unstable(SPELLED_OF_MANY);
        too_long.truncate(SPELLED_OF_MANY);
    }
    doubtful.extend(too_long.into_iter().flat_map(|(_, start, end)| start..end));
    Ok((sure, doubtful))
}
