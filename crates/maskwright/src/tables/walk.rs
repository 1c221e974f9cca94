//! Runs a terminal's automaton over a source of tokens.

use maskwright_grammar::regular::{Automaton, ByteSet, State, StateId, Window};
use rustc_hash::{FxHashMap, FxHashSet};

use super::groups::Outcome;
use super::proofs::Proofs;
use super::{Source, TableQuery, Tables, counts_within_tokens};
use crate::Result;
use crate::vocabulary::{Entry, TokenSet, Trie, TrieNode, TrieNodeId, Vocabulary, clear_bit};

/// A child of the source with this many departing entries is referred to, not copied.
const LARGE_DEPARTURE: usize = 1024;
/// A subtree with fewer entries is quicker to walk than to prove safe.
const SMALLEST_TAKEN: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Task {
    /// To find the accepted tokens among those that go on with one of these bytes.
    Accept(ByteSet),
    /// To find the accepted tokens with more bytes than this, which are all long, and maybe others.
    AcceptLonger(u32),
    /// To sort all tokens by their outcome.
    Group,
}

/// Where tokens leave the terminal, each with the count added up to there.
#[derive(Debug, Default)]
pub(super) struct Departures {
    pub children: Vec<(TrieNodeId, u32)>,
    pub entries: Vec<(Entry, u32)>,
}

/// Entries that the automaton refuses, though it accepted after `depth` of their bytes.
struct Run<'a> {
    entries: &'a [Entry],
    first_byte: u8,
    depth: u32,
    count: u32,
}

struct Frame<'a> {
    node: &'a TrieNode,
    state: &'a State,
    count: u32,
    unvisited: ByteSet,
}

pub(super) struct Walk<'a> {
    pub accepted: TokenSet,
    pub ends: FxHashSet<(StateId, u32)>,
    /// Filled instead of `accepted` and `ends` when grouping.
    pub groups: FxHashMap<Outcome, TokenSet>,
    pub departures: Departures,
    automaton: &'a Automaton,
    vocabulary: &'a Vocabulary,
    query: TableQuery,
    grouping: bool,
    first: ByteSet,
    /// Entries with no more bytes than this may be skipped.
    horizon: u32,
    words: usize,
    runs: Vec<Run<'a>>,
}

impl<'a> Walk<'a> {
    pub fn run(
        tables: &'a Tables,
        source: Source<'a>,
        automaton: &'a Automaton,
        query: TableQuery,
        task: Task,
    ) -> Result<Self> {
        let mut first = if let Task::Accept(first) = task { first } else { ByteSet::ALL };
        query.without.into_iter().for_each(|byte| first.remove(byte));
        let vocabulary = &tables.vocabulary;
        let mut walk = Self {
            accepted: TokenSet::default(),
            ends: FxHashSet::default(),
            groups: FxHashMap::default(),
            departures: Departures::default(),
            automaton,
            vocabulary,
            query,
            grouping: task == Task::Group,
            first,
            horizon: 0,
            words: vocabulary.bitmask_words(),
            runs: Vec::new(),
        };
        let node = source.trie.node(source.node);
        if let Task::AcceptLonger(horizon) = task {
            walk.horizon = horizon;
            walk.subtree(&vocabulary.long().trie, Trie::ROOT, 0, None)?;
        } else if source.trie.id == vocabulary.trie().id && node.size() >= LARGE_DEPARTURE {
            let path = &vocabulary.suffix(source.trie.through(node)[0])[..source.depth as usize];
            for slice in vocabulary.slices() {
                if let Some(node) = slice.trie.find(path) {
                    let mut proofs =
                        Proofs::new(slice, automaton).filter(|_| query.window == Window::ANY);
                    walk.subtree(&slice.trie, node, source.depth, proofs.as_mut())?;
                    walk.ends.extend(
                        proofs.into_iter().flat_map(|proofs| proofs.states).map(|state| (state, 0)),
                    );
                }
            }
        } else {
            walk.subtree(source.trie, source.node, source.depth, None)?;
        }
        walk.collect_departures(source);
        Ok(walk)
    }

    fn subtree(
        &mut self,
        trie: &'a Trie,
        id: TrieNodeId,
        root_depth: u32,
        mut proofs: Option<&mut Proofs>,
    ) -> Result<()> {
        let (automaton, window) = (self.automaton, self.query.window);
        let (root, state) = (trie.node(id), automaton.state(self.query.state));
        let mut unvisited = root.children & state.first & self.first;
        if let Some(proofs) = proofs.as_deref_mut().filter(|_| !self.grouping) {
            unvisited = self.take_most(proofs, id, root_depth, unvisited)?;
        }
        let mut frames = vec![Frame { node: root, state, count: 0, unvisited }];
        // The depth and count at each accepting state on the path.
        let mut accepting: Vec<(u32, u32)> = Vec::new();
        let (mut first_byte, mut last_end) = (0, (StateId::DEAD, 0));
        let counting = counts_within_tokens(automaton);
        loop {
            let depth = frames.len() as u32;
            let Some(frame) = frames.last_mut() else { return Ok(()) };
            let Some((byte, id)) =
                frame.unvisited.pop().and_then(|byte| Some((byte, frame.node.child(byte)?)))
            else {
                frames.pop();
                accepting.pop_if(|last| last.0 + 1 == depth);
                continue;
            };
            if depth == 1 {
                first_byte = byte;
            }
            let node = trie.node(id);
            if depth <= self.horizon && depth + node.height <= self.horizon {
                continue;
            }
            let next = automaton.next(frame.state, byte)?;
            let state = automaton.state(next);
            let outcome = Outcome {
                state: next,
                count: frame.count + u32::from(counting && state.counts),
                could_have_left: !accepting.is_empty(),
            };
            if !outcome.fits(automaton, window)? {
                let entries = trie.through(node);
                self.runs.extend(accepting.iter().map(|&(depth, count)| Run {
                    entries,
                    first_byte,
                    depth,
                    count,
                }));
                continue;
            }
            let own = trie.tokens_at(node);
            if own.len() > 0 && self.grouping {
                self.groups.entry(outcome).or_default().extend(own, self.words);
            } else if own.len() > 0 {
                self.accepted.extend(own, self.words);
                if std::mem::replace(&mut last_end, (next, outcome.count)) != last_end {
                    self.ends.insert(last_end);
                }
            }
            if node.height == 0 {
                continue;
            }
            if let Some(proofs) = proofs.as_deref_mut()
                && self.take_past(proofs, id, root_depth + depth, outcome)?
            {
                continue;
            }
            if state.accepting && !self.query.is_last && outcome.count >= window.min {
                accepting.push((depth, outcome.count));
            }
            let unvisited =
                if accepting.is_empty() { node.children & state.first } else { node.children };
            frames.push(Frame { node, state, count: outcome.count, unvisited });
        }
    }

    /// Where most of the subtree at `root` is proved safe, takes it whole but for the children that
    /// are not. Returns those of `children` that are left to walk.
    fn take_most(
        &mut self,
        proofs: &mut Proofs,
        root: TrieNodeId,
        depth: u32,
        children: ByteSet,
    ) -> Result<ByteSet> {
        let (slice, automaton, start) = (proofs.slice, self.automaton, self.query.state);
        let Some(all) = slice.large.get(&root).filter(|_| depth == 0) else { return Ok(children) };
        let (root, mut unproved) = (slice.trie.node(root), ByteSet::NONE);
        let child = |byte| root.child(byte).map_or(root, |id| slice.trie.node(id));
        for byte in root.children.iter() {
            // In a slice, a token that starts past ASCII starts with one of the slice's characters.
            let next =
                if byte.is_ascii() { automaton.next(automaton.state(start), byte)? } else { start };
            if !children.contains(byte) || proofs.of(next)?.length <= child(byte).height {
                unproved.insert(byte);
            }
        }
        if 2 * unproved.iter().map(|byte| child(byte).size()).sum::<usize>() > root.size() {
            return Ok(children);
        }
        let row = self.accepted.make_dense(self.words);
        all.add_to(row);
        unproved
            .iter()
            .flat_map(|byte| slice.trie.through(child(byte)))
            .for_each(|entry| clear_bit(row, entry.token));
        Ok(children & unproved)
    }

    /// Takes the entries past a node `depth` bytes down, if the walk is sure to accept them all.
    #[inline]
    fn take_past(
        &mut self,
        proofs: &mut Proofs,
        id: TrieNodeId,
        depth: u32,
        at: Outcome,
    ) -> Result<bool> {
        let (slice, node) = (proofs.slice, proofs.slice.trie.node(id));
        let within_character = node.children.0[2] != 0;
        if node.size() < SMALLEST_TAKEN || within_character {
            return Ok(false);
        }
        let (proof, past) = (proofs.of(at.state)?, slice.trie.past(node));
        match proof.end {
            _ if node.height > proof.length => return Ok(false),
            _ if !self.grouping => match slice.large.get(&id) {
                Some(tokens) => self.accepted.unite(tokens, self.words),
                None => self.accepted.extend(past.iter().map(|entry| entry.token), self.words),
            },
            None => return Ok(false),
            Some(state) => {
                let path = &self.vocabulary.suffix(past[0])[..depth as usize];
                let before = path.iter().filter(|&&byte| byte & 0xc0 != 0x80).count() as u32;
                let could_have_left = at.could_have_left
                    || [at.state, state].iter().any(|&state| self.automaton.state(state).accepting);
                let counting = u32::from(counts_within_tokens(self.automaton));
                for entry in past {
                    let count =
                        at.count + counting * (self.vocabulary.characters(entry.token) - before);
                    self.groups
                        .entry(Outcome { state, count, could_have_left })
                        .or_default()
                        .extend([entry.token].into_iter(), self.words);
                }
            }
        }
        Ok(true)
    }

    fn collect_departures(&mut self, source: Source) {
        if self.runs.is_empty() {
            return;
        }
        let mut totals = [0; 256];
        for run in self.runs.iter().filter(|run| run.depth == 1) {
            totals[usize::from(run.first_byte)] += run.entries.len();
        }
        for run in &self.runs {
            if run.depth == 1 && totals[usize::from(run.first_byte)] >= LARGE_DEPARTURE {
                let child = source
                    .trie
                    .node(source.node)
                    .child(run.first_byte)
                    .map(|child| (child, run.count));
                let children = &mut self.departures.children;
                children.extend(child.filter(|child| !children.contains(child)));
            } else {
                let leftover = |entry: &Entry| {
                    (Entry { len: entry.len - source.depth - run.depth, ..*entry }, run.count)
                };
                self.departures.entries.extend(run.entries.iter().map(leftover));
            }
        }
    }
}
