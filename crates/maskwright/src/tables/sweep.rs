//! Runs a terminal's automaton over a trie of tokens, a level at a time.
//!
//! A node's outcome is `next[its parent's outcome][its symbol]`. Nodes are in level order, so that
//! is a pass over consecutive memory in which no step waits for the one before it, and no branch
//! depends on a token. The same sweep serves every trie: over classes of characters where the
//! automaton allows it, and over bytes otherwise.

use std::ops::Range;

use maskwright_grammar::regular::{Automaton, ByteSet, Window};
use maskwright_grammar::work::Meter;
use smallvec::{SmallVec, smallvec};

use super::departures::{Exit, FoundExits};
use super::outcomes::{Outcomes, Span};
use super::state_sets::{Outcome, Past, SetId, StateSet, StateSets, counted, fits};
use super::{Followers, Source, TableQuery, Tables};
use crate::Result;
use crate::fast_path::FastPath;
use crate::vocabulary::{ClassTrie, Link, Trie, TrieNodeId, prefetch};

/// With fewer tokens behind a state's first bytes, the bytes are as quick to sweep as the classes.
const FEWEST_FOR_CLASSES: usize = 512;
/// Following one token takes about as long as sweeping this many. A class trie is given up once it
/// leaves more than that share of the tokens undecided.
const SWEPT_PER_FOLLOWED: usize = 32;
/// Dead nodes are skipped in stretches of this many. Starting a new stretch costs about as much as
/// sweeping the children of these would.
const STRETCH: usize = 16;
/// The nodes that are swept in the time of one step of the meter.
const NODES_PER_STEP: usize = 8;
/// The steps that allocating and storing even the smallest table take, and filling in one set's row.
pub(super) const STEPS_PER_TABLE: usize = 150;
const STEPS_PER_SET: usize = 12;

impl Tables {
    /// Sweeps the coarsest trie that decides nearly all of the source's tokens, if a class
    /// trie does. Unless the caller `needs_ends`, an outcome may say only that its tokens are accepted.
    pub(super) fn sweep_classes(
        &self,
        source: Source,
        automaton: &Automaton,
        query: TableQuery,
        needs_ends: bool,
    ) -> Result<Option<Outcomes>> {
        let (vocabulary, first) = (&self.vocabulary, automaton.state(query.state).first);
        if source.trie.id != vocabulary.trie().id || !self.paths.is_on(FastPath::ClassTries) {
            return Ok(None);
        }
        let reached = source.behind(first);
        if reached < self.paths.threshold(FEWEST_FOR_CLASSES, 1) {
            return Ok(None);
        }
        let entry = source.trie.through(source.trie.node(source.node))[0];
        let path = &vocabulary.suffix(entry)[..source.depth as usize];
        for (index, it) in vocabulary.class_tries().iter().enumerate() {
            // Only bytes with edges of their own lead to the same tokens as in the source.
            let has_edge = |byte: &u8| byte.is_ascii() && !it.merged.contains(*byte);
            if path.iter().chain(&query.without).all(has_edge)
                && !it.splits_every_class(first)
                && let Some(root) = it.trie.find(path)
            {
                let patience = reached / self.paths.threshold(SWEPT_PER_FOLLOWED, 2);
                let classes = Some((index, it, patience));
                let sweep = Sweep::new(self, source, automaton, query, needs_ends, classes);
                if let Some(outcomes) = sweep.run(root, reached / 16)?
                    && self.paths.take(FastPath::ClassTries)
                {
                    return Ok(Some(outcomes));
                }
            }
        }
        Ok(None)
    }

    pub(super) fn sweep_bytes(
        &self,
        source: Source,
        automaton: &Automaton,
        query: TableQuery,
        needs_ends: bool,
    ) -> Result<Outcomes> {
        // Growing would copy megabytes, where a span stands for one token and not for dozens.
        let room = source.behind(automaton.state(query.state).first);
        let sweep = Sweep::new(self, source, automaton, query, needs_ends, None);
        Ok(sweep.run(source.node, room)?.expect("a sweep over bytes never runs out of patience"))
    }
}

/// Adds a span for each of `links` at which entries end, if its outcome is live.
#[inline(never)]
fn add_spans(spans: &mut Vec<Span>, links: &[Link], outcomes: &[Outcome]) {
    // Every node writes a span, and the next one overwrites it unless it is to be kept. A branch
    // would be mispredicted at every other node.
    let mut room = [const { Span { entries: 0..0, outcome: Outcome::DEAD } }; STRETCH];
    for (links, outcomes) in links.chunks(STRETCH).zip(outcomes.chunks(STRETCH)) {
        let mut kept = 0;
        for (link, &outcome) in links.iter().zip(outcomes) {
            room[kept % STRETCH] = Span { entries: link.start..link.end, outcome };
            kept += usize::from(outcome.is_live() & (link.start < link.end));
        }
        spans.extend_from_slice(&room[..kept]);
    }
}

struct Sweep<'a> {
    tables: &'a Tables,
    source: Source<'a>,
    automaton: &'a Automaton,
    query: TableQuery,
    /// Which of the vocabulary's class tries `trie` is, unless it is the source's own.
    class_trie: Option<usize>,
    trie: &'a Trie,
    merged: ByteSet,
    /// How many more tokens may be dealt with one by one before this trie is given up.
    patience: usize,
    sets: StateSets<'a>,
    spans: Vec<Span>,
    /// Groups of entries that fare alike: all those below a node whose outcome is [`SetId::LEFT`],
    /// and each by itself below one that is [`SetId::UNDECIDED`].
    stops: Vec<Range<u32>>,
    exits: FoundExits,
    fuel: Meter,
}

impl<'a> Sweep<'a> {
    /// Over the source's own trie, or else over a class trie, with its index and the patience for it.
    fn new(
        tables: &'a Tables,
        source: Source<'a>,
        automaton: &'a Automaton,
        query: TableQuery,
        needs_ends: bool,
        classes: Option<(usize, &'a ClassTrie, usize)>,
    ) -> Self {
        let members = classes.map_or(&[][..], |it| &it.1.members);
        Self {
            tables,
            source,
            automaton,
            query,
            class_trie: classes.map(|it| it.0),
            trie: classes.map_or(source.trie, |it| &it.1.trie),
            merged: classes.map_or(ByteSet::NONE, |it| it.1.merged),
            patience: classes.map_or(usize::MAX, |it| it.2),
            sets: StateSets::new(automaton, query, members, (!needs_ends).then_some(&tables.paths)),
            spans: Vec::new(),
            stops: Vec::new(),
            exits: FoundExits::default(),
            fuel: Meter::mask(&tables.limits),
        }
    }

    /// `None` if the sweep runs out of patience. It starts with `room` for so many spans.
    fn run(mut self, root: TrieNodeId, room: usize) -> Result<Option<Outcomes>> {
        self.spans.reserve(room.max(64));
        // The outcomes of a level's swept nodes. Each stretch of nodes that has live ones is
        // listed with the index of its first outcome.
        let (mut level, mut below) = (Vec::with_capacity(256), Vec::with_capacity(256));
        level.push(Outcome { set: SetId::START, count: 0 });
        let mut stretches: SmallVec<[_; 8]> = smallvec![(root.0 as usize..root.0 as usize + 1, 0)];
        let prunes = self.tables.paths.take(FastPath::PrunedSweep);
        while !stretches.is_empty() {
            for (parents, at) in std::mem::take(&mut stretches) {
                let start = below.len();
                let first = self.sweep_children(parents, &level[at..], &mut below)?;
                for (chunk, offset) in below[start..].chunks(STRETCH).zip((0..).step_by(STRETCH)) {
                    let is_kept = |outcome: &Outcome| outcome.is_live() || !prunes;
                    let Some(low) = chunk.iter().position(is_kept) else { continue };
                    let high = chunk.iter().rposition(is_kept).unwrap_or(low) + 1;
                    let nodes = first + offset + low..first + offset + high;
                    match stretches.last_mut() {
                        // Only within one call are the outcomes of neighbours sure to be adjacent.
                        Some((last, at))
                            if *at >= start && nodes.start < last.end + STRETCH / 2 =>
                        {
                            last.end = nodes.end
                        }
                        _ => stretches.push((nodes, start + offset + low)),
                    }
                }
                if self.patience == 0 {
                    return Ok(None);
                }
            }
            self.fuel.spend(1 + below.len() / NODES_PER_STEP)?;
            std::mem::swap(&mut level, &mut below);
            below.clear();
        }
        // Tokens' texts lie all over memory, so all are sent for before the first is read.
        let (trie, vocabulary) = (self.trie, &self.tables.vocabulary);
        let texts = Vec::from_iter(self.stops.drain(..).map(|entries| {
            let text = &vocabulary.suffix(trie.entries_in(entries.clone())[0])
                [self.source.depth as usize..];
            prefetch(&text[0]);
            (entries, text)
        }));
        texts.into_iter().try_for_each(|(entries, text)| self.follow(entries, text))?;
        if self.patience == 0 {
            return Ok(None);
        }
        self.fuel.spend(STEPS_PER_TABLE + STEPS_PER_SET * self.sets.sets.len())?;
        let (paths, fuel) = (&self.tables.paths, &mut self.fuel);
        let departures = self.exits.departures(self.source, trie, self.merged, paths, fuel)?;
        Ok(Some(Outcomes::new(self.class_trie, self.sets.sets, self.spans, departures)))
    }

    /// Adds to `below` the outcomes of the children of `parents`, whose own are in `above`.
    /// Returns the index of the first child.
    fn sweep_children(
        &mut self,
        parents: Range<usize>,
        above: &[Outcome],
        below: &mut Vec<Outcome>,
    ) -> Result<usize> {
        let links = &self.trie.links;
        let first = links[parents.start].first_child as usize;
        let children = &links[first..links[parents.end].first_child as usize];
        let start = below.len();
        below.resize(start + children.len(), Outcome::DEAD);
        let (below, mut index) = (&mut below[start..], 0);
        // A level that has to leave out a byte is taken slowly throughout.
        let without = self.query.without.filter(|_| above[0].set == SetId::START);
        while self.patience > 0 {
            if without.is_none() {
                index += self.sets.advance(
                    &children[index..],
                    above,
                    parents.start,
                    &mut below[index..],
                );
            }
            let Some(link) = children.get(index) else { break };
            if without != Some(link.symbol) {
                below[index] =
                    self.sets.next(above[link.parent as usize - parents.start], link.symbol)?;
            }
            let entries = || self.trie.node(TrieNodeId((first + index) as u32)).indexes();
            match below[index].set {
                SetId::LEFT => self.stops.push(entries()),
                SetId::UNDECIDED if entries().len() >= self.patience => self.patience = 0,
                SetId::UNDECIDED => {
                    self.patience -= entries().len();
                    self.stops.extend(entries().map(|index| index..index + 1));
                }
                _ => {}
            }
            index += 1;
        }
        add_spans(&mut self.spans, children, below);
        Ok(first)
    }

    /// Runs `text`, which is that of the first of `entries`, and takes it that the others fare the same.
    fn follow(&mut self, entries: Range<u32>, text: &[u8]) -> Result<()> {
        let automaton = self.automaton;
        self.fuel.spend(1 + text.len() / 4)?;
        let (mut state, mut count, known) = (self.query.state, 0, self.exits.all.len());
        // Where one class holds letters and punctuation, this text says nothing of the others' bytes.
        let is_coarse = self.merged.contains(b'.') && self.query.followers != Followers::NONE;
        let followers = if is_coarse { Followers::ALL } else { self.query.followers };
        for (offset, &byte) in (0..).zip(text) {
            let from = automaton.state(state);
            if from.accepting && offset > 0 && followers.may_hold(byte) {
                let (entries, first_byte) = (entries.clone(), text[0]);
                self.exits.all.push(Exit { entries, first_byte, next_byte: byte, offset, count });
            }
            state = automaton.next(from, byte)?;
            count += counted(automaton, state);
            if !fits(automaton, self.query.window, state, count)? {
                // With several first bytes, these cannot be referred to as a child of the source.
                let is_early = self.exits.all.get(known).is_some_and(|exit| exit.offset == 1);
                if is_early && self.merged.contains(text[0]) {
                    self.patience = self.patience.saturating_sub(entries.len() / 4);
                }
                self.exits.keep_few(known, &self.tables.paths);
                return Ok(());
            }
        }
        let past = if self.exits.all.len() > known { Past::CouldLeave } else { Past::Inside };
        self.exits.all.truncate(known);
        let set = self.sets.id_of(StateSet::of(state, past, Window::ANY));
        self.spans.push(Span { entries, outcome: Outcome { set, count } });
        Ok(())
    }
}
