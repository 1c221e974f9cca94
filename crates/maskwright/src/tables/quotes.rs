//! Finds the tokens of a quote by walking a trie beside the index of the quote's source.
//!
//! A sweep would make a state for nearly every token. Here only the tokens with a closing quote or a
//! backslash go through the automaton.

use std::collections::VecDeque;
use std::collections::hash_map::Entry as Slot;
use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::Arc;

use maskwright_grammar::regular::{Cursor, QuoteState, StateId, Window};
use maskwright_grammar::work::Meter;
use rustc_hash::FxHashMap;

use super::departures::Departures;
use super::state_sets::{counted, fits};
use super::{SharedAutomaton, Source, TableKey, TableQuery, Tables};
use crate::Result;
use crate::store::Stored;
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
        automaton: &SharedAutomaton,
        query: TableQuery,
        room: u64,
        mut test: impl FnMut(StateId, u32) -> Result<bool>,
    ) -> Result<Option<(TokenSet, Departures)>> {
        let Some(quote) = automaton.quote_state(query.state)? else { return Ok(None) };
        let fuel = &mut Meter::mask(&self.limits);
        let key = TableKey::new(source.source_id(), automaton, query);
        let found = self.store.get_or_build(key, |_| walk(source, &quote, query, fuel))?;
        let (mut accepted, doubtful) = found.within(&quote, query.window, room, fuel)?;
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

/// What a walk has found. It is stored, so that a budget can judge the same tokens without another.
#[derive(Debug, Default)]
struct Found {
    matches: Vec<Match>,
    /// The entries that may be accepted or may leave, as only the automaton can tell.
    doubtful: Vec<u32>,
}

/// Entries whose text the source has, and after which the string can be finished.
#[derive(Debug)]
struct Match {
    entries: Range<u32>,
    cursor: Cursor,
    /// The bytes of one way to finish, if the window has made the walk look for one.
    ending: Option<NonZeroU32>,
}

impl Stored for Found {
    type Key = TableKey;

    fn weight(self: &Arc<Self>, _: &TableKey) -> usize {
        self.matches.capacity() * size_of::<Match>() + size_of_val(&self.doubtful[..])
    }
}

/// The bytes of each way to finish from `cursor`, if `window` held where `quote` stands.
fn endings(quote: &QuoteState, window: Window, cursor: Cursor) -> impl Iterator<Item = NonZeroU32> {
    let window = window.after(cursor.characters - quote.cursor.characters);
    let rests = window.into_iter().flat_map(move |window| quote.spans.rests(cursor, window));
    // One more byte closes the string.
    rests.map(|rest| NonZeroU32::MIN.saturating_add(rest.spelled))
}

impl Found {
    /// The entries that surely leave an ending of fewer bytes than `room`, and the doubtful ones.
    fn within(
        &self,
        quote: &QuoteState,
        window: Window,
        room: u64,
        fuel: &mut Meter,
    ) -> Result<(Vec<Range<u32>>, Vec<u32>)> {
        let (mut sure, mut too_long) = (Vec::with_capacity(self.matches.len()), Vec::new());
        for Match { entries, cursor, ending } in &self.matches {
            let mut fewest = u32::MAX;
            let mut fits = |bytes: NonZeroU32| {
                fewest = fewest.min(bytes.get());
                u64::from(bytes.get()) < room
            };
            if room == u64::MAX
                || ending.is_some_and(&mut fits)
                || endings(quote, window, *cursor).any(fits)
            {
                sure.push(entries.clone());
            } else {
                fuel.spend(cursor.count() / 8)?;
                too_long.push((fewest, entries.start, entries.end));
            }
        }
        if too_long.len() > MOST_SPELLED {
            too_long.select_nth_unstable(SPELLED_OF_MANY);
            too_long.truncate(SPELLED_OF_MANY);
        }
        let too_long = too_long.into_iter().flat_map(|(_, start, end)| start..end);
        Ok((sure, self.doubtful.iter().copied().chain(too_long).collect()))
    }
}

fn walk(source: Source, quote: &QuoteState, query: TableQuery, fuel: &mut Meter) -> Result<Found> {
    let (trie, mut found) = (source.trie, Found::default());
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
        let node = trie.node(id);
        let entries = node.indexes().start..node.indexes().start + trie.at(node).len() as u32;
        if id != source.node && !entries.is_empty() {
            let is_bounded = window != Window::ANY;
            let ending = is_bounded.then(|| endings(quote, query.window, cursor).next());
            match ending {
                Some(None) => fuel.spend(cursor.count() / 8)?,
                _ => found.matches.push(Match { entries, cursor, ending: ending.flatten() }),
            }
        }
        fuel.spend(4)?;
        for special in [quote.mark, b'\\'].into_iter().filter_map(|byte| child(id, byte)) {
            found.doubtful.extend(trie.node(special).indexes());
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
    Ok(found)
}
