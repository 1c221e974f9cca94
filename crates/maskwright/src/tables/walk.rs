//! Builds a table by following only the live paths of a trie, depth first.
//!
//! A sweep is quicker for each node, but has to restate the automaton first, and passes over the dead
//! siblings of each live node. Most tables are narrow, and a walk is done before a sweep has begun.
//! It also serves a name that no class trie does, since a few letters rule out every keyword, and
//! whole subtrees then leave the state as it is.

use std::ops::Range;

use maskwright_grammar::regular::{Automaton, StateId, Window};
use maskwright_grammar::work::{Meter, deeper};
use rustc_hash::FxHashMap;

use super::departures::{Departures, Exit, FoundExits};
use super::sweep::STEPS_PER_TABLE;
use super::{Source, TableQuery, Tables};
use crate::Result;
use crate::fast_path::FastPath;
use crate::vocabulary::{Kinds, TokenSet};

/// A walk pays if it visits one live node for this many entries, or fewer. Once it has fallen behind
/// that pace by `SLACK` nodes, it is given up.
const ENTRIES_PER_NODE: u32 = 3;
const SLACK: u32 = 4_000;
/// Under a bound on the length no subtree is taken whole, so a wide state is left to the sweep.
const MOST_BOUNDED_ENTRIES: usize = 16_000;

impl Tables {
    /// The accepted tokens and the departures for `query`, unless a sweep would be quicker.
    pub(super) fn walk(
        &self,
        source: Source,
        automaton: &Automaton,
        query: TableQuery,
    ) -> Result<Option<(TokenSet, Departures)>> {
        let is_wide = query.window != Window::ANY
            && source.behind(automaton.state(query.state).first) > MOST_BOUNDED_ENTRIES;
        // A sweep can leave out the thousand remainders that three digits lead to.
        if is_wide || automaton.has_remainders || !self.paths.is_on(FastPath::Walks) {
            return Ok(None);
        }
        let Range { start, end } = source.trie.node(source.node).indexes();
        let slack =
            i64::from(self.paths.threshold(SLACK, 20)) - i64::from(start / ENTRIES_PER_NODE);
        let (accepted, exits, path, loops, earlier) = Default::default();
        let mut walk = Walk {
            tables: self,
            source,
            automaton,
            query,
            slack,
            visited: 0,
            has_given_up: false,
            accepted,
            exits,
            path,
            loops,
            earlier,
            looping: StateId::DEAD,
        };
        walk.below(source.node.0 as usize, end, At { state: query.state, ..At::START })?;
        let mut fuel = Meter::mask(&self.limits);
        fuel.spend(STEPS_PER_TABLE + walk.visited as usize / 2)?;
        if walk.has_given_up || !self.paths.take(FastPath::Walks) {
            return Ok(None);
        }
        let (trie, words) = (source.trie, self.vocabulary.bitmask_words());
        let departures =
            walk.exits.departures(source, trie, Default::default(), &self.paths, &mut fuel)?;
        Ok(Some((trie.tokens_in(walk.accepted.into_iter(), words, &self.paths), departures)))
    }
}

/// Where the bytes of a path have led.
#[derive(Clone, Copy)]
struct At {
    state: StateId,
    offset: u32,
    count: u32,
    first_byte: u8,
}

impl At {
    const START: Self = Self { state: StateId::DEAD, offset: 0, count: 0, first_byte: 0 };
}

struct Walk<'a> {
    tables: &'a Tables,
    source: Source<'a>,
    automaton: &'a Automaton,
    query: TableQuery,
    /// The nodes that may have been visited by the trie's first entry.
    slack: i64,
    visited: u32,
    has_given_up: bool,
    /// In order, so that neighbours join.
    accepted: Vec<Range<u32>>,
    exits: FoundExits,
    /// The places on the current path at which the terminal could have ended, each with the next byte.
    path: Vec<(At, u8)>,
    /// The last state that led back to itself. Only such a state is worth asking about a subtree.
    looping: StateId,
    loops: Loops,
    /// What is known of those before it.
    earlier: FxHashMap<StateId, Loops>,
}

/// The kinds of byte that are known to lead from a state back to it, and known not to.
#[derive(Clone, Copy, Default)]
struct Loops {
    staying: u64,
    leaving: u64,
}

impl Walk<'_> {
    /// Visits the children of the node `index`, whose entries reach to `end`.
    fn below(&mut self, index: usize, end: u32, at: At) -> Result<()> {
        let (automaton, links, query) = (self.automaton, &self.source.trie.links, self.query);
        let (first, last) =
            (links[index].first_child as usize, links[index + 1].first_child as usize);
        let (state, known) = (automaton.state(at.state), self.path.len());
        let (may_end, window) = (state.accepting && at.offset > 0, query.window.after(at.count));
        for (child, link) in (first..).zip(&links[first..last]) {
            let byte = link.symbol;
            let may_go_on = state.first.contains(byte);
            if !(may_go_on || may_end || known > 0)
                || (at.offset == 0 && query.without == Some(byte))
            {
                continue;
            }
            let end = if child + 1 < last { links[child + 1].start } else { end };
            if at.state == self.looping
                && (Kinds::of(byte).0 | self.source.trie.below[child].0) & !self.loops.staying == 0
            {
                self.accept(link.start..end);
                continue;
            }
            self.path.truncate(known);
            if may_end && query.followers.may_hold(byte) {
                self.path.push((at, byte));
            }
            let next = match window.filter(|_| may_go_on) {
                Some(Window::ANY) => automaton.next(state, byte)?,
                Some(window) => {
                    automaton.step(at.state, window, byte)?.map_or(StateId::DEAD, |it| it.0)
                }
                None => StateId::DEAD,
            };
            if next == StateId::DEAD {
                self.leave(link.start..end);
            } else if self.falls_behind(link.start) {
                break;
            } else if link.end == end
                || ([at.state, self.looping].contains(&next) && self.absorbs(next, child)?)
            {
                self.accept(link.start..end);
            } else {
                self.accept(link.start..link.end);
                let counts = query.window != Window::ANY && automaton.state(next).counts;
                let first_byte = if at.offset == 0 { byte } else { at.first_byte };
                let count = at.count + u32::from(counts);
                let at = At { state: next, offset: at.offset + 1, count, first_byte };
                match at.offset % 32 {
                    0 => deeper(|| self.below(child, end, at))?,
                    _ => self.below(child, end, at)?,
                }
            }
        }
        self.path.truncate(known);
        Ok(())
    }

    /// Whether the walk is given up, now that it has come to the entry `index`.
    #[inline]
    fn falls_behind(&mut self, index: u32) -> bool {
        self.has_given_up |=
            i64::from(self.visited) > self.slack + i64::from(index / ENTRIES_PER_NODE);
        self.has_given_up
    }

    #[inline]
    fn accept(&mut self, entries: Range<u32>) {
        self.visited += 1;
        match self.accepted.last_mut() {
            Some(last) if last.end == entries.start => last.end = entries.end,
            _ if entries.is_empty() => {}
            _ => self.accepted.push(entries),
        }
    }

    /// Notes the exits of refused `entries`.
    #[inline]
    fn leave(&mut self, entries: Range<u32>) {
        let known = self.exits.all.len();
        self.exits.all.extend(self.path.iter().map(|&(at, next_byte)| {
            let At { first_byte, offset, count, .. } = at;
            Exit { entries: entries.clone(), first_byte, next_byte, offset, count }
        }));
        self.exits.keep_few(known, &self.tables.paths);
    }

    /// Whether every byte below the node `index` leads from `state` back to it.
    fn absorbs(&mut self, state: StateId, index: usize) -> Result<bool> {
        let (automaton, kinds) = (self.automaton, self.source.trie.below[index]);
        if self.query.window != Window::ANY {
            return Ok(false);
        }
        if state != self.looping {
            self.earlier.insert(std::mem::replace(&mut self.looping, state), self.loops);
            self.loops = self.earlier.get(&state).copied().unwrap_or_default();
        }
        let Loops { staying, leaving } = &mut self.loops;
        while kinds.0 & *leaving == 0 && kinds.0 & !*staying != 0 {
            let (kind, bytes) = Kinds(kinds.0 & !*staying).first();
            let stays = |all: bool, byte| Ok(all && automaton.after(state, &[byte])? == state);
            let is_loop: Result<bool> = bytes.iter().try_fold(true, stays);
            *if is_loop? { &mut *staying } else { &mut *leaving } |= kind.0;
        }
        Ok(kinds.0 & *leaving == 0)
    }
}
