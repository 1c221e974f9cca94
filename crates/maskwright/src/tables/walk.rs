//! Runs a terminal's automaton over a source of tokens.

use maskwright_grammar::regular::{Automaton, ByteSet, StateId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::groups::Outcome;
use super::{Cache, Question, Source, counts_within_tokens};
use crate::Result;
use crate::vocabulary::{Entry, Slice, TokenSet, Trie, TrieNode, TrieNodeId};

/// A child of the source with this many departing entries is referred to, not copied.
const LARGE_DEPARTURE: usize = 1024;
/// A subtree with fewer entries is quicker to walk than to prove safe.
const SMALLEST_TAKEN: usize = 4;
/// The pairs of states that one proof of safety may visit.
const PROOF_PAIRS: usize = 200;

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
    state: StateId,
    count: u32,
    unvisited: ByteSet,
}

pub(super) struct Walk<'a> {
    pub accepted: TokenSet,
    pub ends: FxHashSet<StateId>,
    /// Filled instead of `accepted` and `ends` when grouping.
    pub groups: FxHashMap<Outcome, TokenSet>,
    pub departures: Departures,
    automaton: &'a Automaton,
    question: Question,
    grouping: bool,
    words: usize,
    runs: Vec<Run<'a>>,
}

impl<'a> Walk<'a> {
    /// Ignores the question's window.
    pub fn run(
        cache: &'a Cache,
        source: Source<'a>,
        automaton: &'a Automaton,
        question: Question,
        grouping: bool,
    ) -> Result<Self> {
        let vocabulary = &cache.vocabulary;
        let mut walk = Self {
            accepted: TokenSet::default(),
            ends: FxHashSet::default(),
            groups: FxHashMap::default(),
            departures: Departures::default(),
            automaton,
            question,
            grouping,
            words: vocabulary.bitmask_words(),
            runs: Vec::new(),
        };
        let node = source.trie.node(source.node);
        if source.trie.id == vocabulary.trie().id && node.size() >= LARGE_DEPARTURE {
            let path = &vocabulary.suffix(source.trie.through(node)[0])[..source.depth as usize];
            for slice in vocabulary.slices() {
                if let Some(node) = slice.trie.find(path) {
                    walk.subtree(&slice.trie, node, Proofs::new(slice).filter(|_| !grouping))?;
                }
            }
        } else {
            walk.subtree(source.trie, source.node, None)?;
        }
        walk.collect_departures(source);
        Ok(walk)
    }

    fn subtree(
        &mut self,
        trie: &'a Trie,
        root: TrieNodeId,
        mut proofs: Option<Proofs>,
    ) -> Result<()> {
        let automaton = self.automaton;
        let root = trie.node(root);
        let mut unvisited = root.children & automaton.state(self.question.state).first;
        self.question.without.into_iter().for_each(|byte| unvisited.remove(byte));
        let mut frames =
            vec![Frame { node: root, state: self.question.state, count: 0, unvisited }];
        // The depth and count at each accepting state on the path.
        let mut accepting: Vec<(u32, u32)> = Vec::new();
        let (mut first_byte, mut last_end) = (0, StateId::DEAD);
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
            let next = automaton.next(automaton.state(frame.state), byte)?;
            let node = trie.node(id);
            if next == StateId::DEAD {
                let entries = trie.through(node);
                self.runs.extend(accepting.iter().map(|&(depth, count)| Run {
                    entries,
                    first_byte,
                    depth,
                    count,
                }));
                continue;
            }
            let state = automaton.state(next);
            let count = frame.count + u32::from(counting && state.counts);
            let own = trie.at(node).iter().map(|entry| entry.token);
            if own.len() > 0 && self.grouping {
                let outcome =
                    Outcome { state: next, count, could_have_left: !accepting.is_empty() };
                self.groups.entry(outcome).or_default().extend(own, self.words);
            } else if own.len() > 0 {
                self.accepted.extend(own, self.words);
                if std::mem::replace(&mut last_end, next) != next {
                    self.ends.insert(next);
                }
            }
            if node.height == 0 {
                continue;
            }
            if let Some(proofs) = &mut proofs
                && proofs.survives(automaton, next, node, &mut self.ends)?
            {
                match proofs.slice.large.get(&id) {
                    Some(tokens) => self.accepted.unite(tokens, self.words),
                    None => self
                        .accepted
                        .extend(trie.past(node).iter().map(|entry| entry.token), self.words),
                }
                continue;
            }
            if state.accepting && !self.question.is_last {
                accepting.push((depth, count));
            }
            let unvisited =
                if accepting.is_empty() { node.children & state.first } else { node.children };
            frames.push(Frame { node, state: next, count, unvisited });
        }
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

/// Proves that a state survives every text of a slice's characters up to some length.
struct Proofs<'a> {
    slice: &'a Slice,
    characters: &'a Automaton,
    /// One byte of each class that neither automaton splits.
    representatives: Option<ByteSet>,
    safe_lengths: FxHashMap<StateId, u32>,
}

impl<'a> Proofs<'a> {
    fn new(slice: &'a Slice) -> Option<Self> {
        Some(Self {
            slice,
            characters: slice.characters.as_ref()?,
            representatives: None,
            safe_lengths: FxHashMap::default(),
        })
    }

    /// Whether `state` survives all that lies below `node`. Adds the states on the way to `ends`.
    #[inline]
    fn survives(
        &mut self,
        automaton: &Automaton,
        state: StateId,
        node: &TrieNode,
        ends: &mut FxHashSet<StateId>,
    ) -> Result<bool> {
        let within_character = node.children.0[2] != 0;
        let needed = self.characters.state(self.characters.start()).first;
        if node.size() < SMALLEST_TAKEN
            || within_character
            || !(needed & !automaton.state(state).first).is_empty()
        {
            return Ok(false);
        }
        let length = match self.safe_lengths.get(&state) {
            Some(&length) => length,
            None => self.prove(automaton, state, ends)?,
        };
        Ok(node.height <= length)
    }

    fn prove(
        &mut self,
        automaton: &Automaton,
        start: StateId,
        ends: &mut FxHashSet<StateId>,
    ) -> Result<u32> {
        let characters = self.characters;
        let representatives = *self.representatives.get_or_insert_with(|| {
            let pairs = automaton
                .classes()
                .iter()
                .flat_map(|&a| characters.classes().iter().map(move |&b| a & b));
            pairs.filter_map(|class| class.first()).collect()
        });
        let longest = self.slice.trie.node(Trie::ROOT).height;
        let mut pairs = vec![(start, characters.start(), 0)];
        let mut met = FxHashSet::from_iter([(start, characters.start())]);
        let mut index = 0;
        let length = 'search: loop {
            let Some(&(state, character, length)) = pairs.get(index) else { break u32::MAX };
            if index == PROOF_PAIRS || length == longest {
                break length;
            }
            let (state, character) = (automaton.state(state), characters.state(character));
            for byte in (representatives & character.first).iter() {
                let pair = (automaton.next(state, byte)?, characters.next(character, byte)?);
                if pair.0 == StateId::DEAD {
                    break 'search length;
                }
                if met.insert(pair) {
                    pairs.push((pair.0, pair.1, length + 1));
                }
            }
            index += 1;
        };
        ends.extend(pairs.iter().map(|pair| pair.0));
        self.safe_lengths.insert(start, length);
        if length == u32::MAX {
            let settled = pairs.iter().filter(|pair| pair.1 == characters.start());
            self.safe_lengths.extend(settled.map(|pair| (pair.0, length)));
        }
        Ok(length)
    }
}
