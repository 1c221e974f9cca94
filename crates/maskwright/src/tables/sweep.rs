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

use super::outcomes::{Departures, Outcomes, Span};
use super::state_sets::{Outcome, Past, SetId, StateSet, StateSets, counted, fits};
use super::{Followers, Source, TableQuery, Tables};
use crate::Result;
use crate::fast_path::FastPath;
use crate::vocabulary::{Entry, Link, Trie, TrieNodeId, prefetch};

/// With fewer tokens behind a state's first bytes, the bytes are as quick to sweep as the classes.
const FEWEST_FOR_CLASSES: usize = 512;
/// Following one token takes about as long as sweeping this many. A class trie is given up once it
/// leaves more than that share of the tokens undecided.
const SWEPT_PER_FOLLOWED: usize = 32;
/// Dead nodes are skipped in stretches of this many. Starting a new stretch costs about as much as
/// sweeping the children of these would.
const STRETCH: usize = 16;
/// A child of the source with this many departing entries is referred to, not copied. Each
/// reference is one more position for every mask to search, so smaller ones do not pay.
const LARGE_DEPARTURE: usize = 1024;
/// A token such as a run of spaces and then a line end may leave at every byte, and its leftovers
/// may again, which is quadratic. With more exits than this, a token keeps only its last.
const MOST_EXITS: usize = 8;
/// Sorting this many leftovers takes several sweeps' time. With more, none is kept.
const MOST_LEFTOVERS: usize = 16 << 10;
/// The nodes that are swept in the time of one step of the meter.
const NODES_PER_STEP: usize = 8;
/// The steps that allocating and storing even the smallest table take, and filling in one set's row.
const STEPS_PER_TABLE: usize = 150;
const STEPS_PER_SET: usize = 12;

impl Tables {
    /// Sweeps the coarsest trie that decides nearly all of the source's tokens. Unless the
    /// caller `needs_ends`, an outcome may say no more than that its tokens are accepted.
    pub(super) fn sweep(
        &self,
        source: Source,
        automaton: &Automaton,
        query: TableQuery,
        needs_ends: bool,
    ) -> Result<Outcomes> {
        let (node, vocabulary) = (source.trie.node(source.node), &self.vocabulary);
        let children = (node.children & automaton.state(query.state).first).iter();
        let sizes = children.filter_map(|it| node.child(it)).map(|it| source.trie.node(it).size());
        let reached = if source.trie.id == vocabulary.trie().id { sizes.sum() } else { 0 };
        let shortcuts = (!needs_ends).then_some(&*self.paths);
        let sweep = |class_trie: Option<usize>, trie, members, merged, patience, root| {
            // Growing would copy megabytes, where a span stands for one token and not for dozens.
            let room = if class_trie.is_none() { reached } else { reached / 16 };
            Sweep {
                tables: self,
                source,
                automaton,
                query,
                class_trie,
                trie,
                merged,
                patience,
                sets: StateSets::new(automaton, query, members, shortcuts),
                spans: Vec::with_capacity(room.max(64)),
                stops: Vec::new(),
                exits: Vec::new(),
                skipped: Vec::new(),
                after_skipped: ByteSet::NONE,
                fuel: Meter::mask(&self.limits),
            }
            .run(root)
        };
        if reached >= self.paths.threshold(FEWEST_FOR_CLASSES, 1)
            && self.paths.is_on(FastPath::ClassTries)
        {
            let path = &vocabulary.suffix(source.trie.through(node)[0])[..source.depth as usize];
            let patience = reached / self.paths.threshold(SWEPT_PER_FOLLOWED, 2);
            for (index, it) in vocabulary.class_tries().iter().enumerate() {
                // Only bytes with edges of their own lead to the same tokens as in the source.
                let has_edge = |byte: &u8| byte.is_ascii() && !it.merged.contains(*byte);
                if path.iter().chain(&query.without).all(has_edge)
                    && let Some(root) = it.trie.find(path)
                    && let Some(outcomes) =
                        sweep(Some(index), &it.trie, &it.members, it.merged, patience, root)?
                    && self.paths.take(FastPath::ClassTries)
                {
                    return Ok(outcomes);
                }
            }
        }
        let outcomes = sweep(None, source.trie, &[], ByteSet::NONE, usize::MAX, source.node)?;
        Ok(outcomes.expect("a sweep over bytes never runs out of patience"))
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

/// Entries that the automaton refuses, though it could have ended after `offset` of their bytes.
struct Exit {
    entries: Range<u32>,
    first_byte: u8,
    /// The byte after the exit. In the other entries it is one of the same class.
    next_byte: u8,
    offset: u32,
    count: u32,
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
    exits: Vec<Exit>,
    /// The entries that have exits which are not kept, and the bytes that may follow those exits.
    skipped: Vec<Range<u32>>,
    after_skipped: ByteSet,
    fuel: Meter,
}

impl Sweep<'_> {
    /// `None` if the sweep runs out of patience.
    fn run(mut self, root: TrieNodeId) -> Result<Option<Outcomes>> {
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
        let departures = self.departures()?;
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
        // The first level is taken slowly throughout, since it may have to leave out a byte.
        let is_top = above[0].set == SetId::START;
        while self.patience > 0 {
            if !is_top {
                index += self.sets.advance(
                    &children[index..],
                    above,
                    parents.start,
                    &mut below[index..],
                );
            }
            let Some(link) = children.get(index) else { break };
            if !is_top || self.query.without != Some(link.symbol) {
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
        let (mut state, mut count, known) = (self.query.state, 0, self.exits.len());
        // Where one class holds letters and punctuation, this text says nothing of the others' bytes.
        let is_coarse = self.merged.contains(b'.') && self.query.followers != Followers::NONE;
        let followers = if is_coarse { Followers::ALL } else { self.query.followers };
        for (offset, &byte) in (0..).zip(text) {
            let from = automaton.state(state);
            if from.accepting && offset > 0 && followers.may_hold(byte) {
                let (entries, first_byte) = (entries.clone(), text[0]);
                self.exits.push(Exit { entries, first_byte, next_byte: byte, offset, count });
            }
            state = automaton.next(from, byte)?;
            count += counted(automaton, state);
            if !fits(automaton, self.query.window, state, count)? {
                // With several first bytes, these cannot be referred to as a child of the source.
                let is_early = self.exits.get(known).is_some_and(|exit| exit.offset == 1);
                if is_early && self.merged.contains(text[0]) {
                    self.patience = self.patience.saturating_sub(entries.len() / 4);
                }
                if self.exits.len() - known > self.tables.paths.threshold(MOST_EXITS, 2) {
                    let dropped = self.exits.drain(known..self.exits.len() - 1);
                    self.after_skipped =
                        self.after_skipped | dropped.map(|it| it.next_byte).collect();
                    self.skipped.push(entries);
                }
                return Ok(());
            }
        }
        let past = if self.exits.len() > known { Past::CouldLeave } else { Past::Inside };
        self.exits.truncate(known);
        let set = self.sets.id_of(StateSet::of(state, past, Window::ANY));
        self.spans.push(Span { entries, outcome: Outcome { set, count } });
        Ok(())
    }

    fn departures(&mut self) -> Result<Departures> {
        let (source, paths, mut departures) =
            (self.source, &self.tables.paths, Departures::default());
        if self.exits.is_empty() {
            return Ok(departures);
        }
        let is_child = |exit: &Exit| exit.offset == 1 && !self.merged.contains(exit.first_byte);
        let mut totals = [0; 256];
        for exit in self.exits.iter().filter(|exit| is_child(exit)) {
            totals[usize::from(exit.first_byte)] += exit.entries.len();
        }
        let mut copied = Vec::new();
        for exit in &self.exits {
            if is_child(exit)
                && totals[usize::from(exit.first_byte)] >= paths.threshold(LARGE_DEPARTURE, 16)
                && let Some(child) = source.trie.node(source.node).child(exit.first_byte)
                && paths.take(FastPath::LargeExits)
            {
                departures.children.push((child, exit.count));
            } else {
                copied.push(exit);
            }
        }
        let count: usize = copied.iter().map(|exit| exit.entries.len()).sum();
        self.fuel.spend(count / 2)?;
        if count > paths.threshold(MOST_LEFTOVERS, 200) {
            for exit in copied.drain(..) {
                self.after_skipped.insert(exit.next_byte);
                self.skipped.push(exit.entries.clone());
            }
            self.skipped.dedup();
        }
        for exit in copied {
            let rest = |it: &Entry| Entry { len: it.len - source.depth - exit.offset, ..*it };
            let entries = self.trie.entries_in(exit.entries.clone());
            departures.entries.extend(entries.iter().map(|entry| (rest(entry), exit.count)));
        }
        let skipped = self.skipped.iter().flat_map(|it| self.trie.entries_in(it.clone()));
        departures.skipped.tokens = skipped.map(|entry| entry.token).collect();
        // A byte of a class stands for all the others.
        let classes =
            self.class_trie.map_or(ByteSet::NONE, |_| self.merged | ByteSet::range(128..=255));
        let has_class = !(self.after_skipped & classes).is_empty();
        departures.skipped.first =
            self.after_skipped | if has_class { classes } else { ByteSet::NONE };
        Ok(departures)
    }
}
