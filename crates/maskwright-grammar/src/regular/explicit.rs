//! Automata whose states are all written out, over sets of characters that no class tells apart.
//!
//! Lookarounds and Lark's lexer are built as these, and become a [`Regex`] again when they are done.

use regex_syntax::hir::ClassUnicodeRange;
use rustc_hash::{FxHashMap, FxHashSet};

use super::classes;
use super::decoder::partition_characters;
use super::{
    Alphabet, Automaton, CharClass, GraphState, Numbering, Regex, Shape, StateId, Terminal,
};
use crate::work::Meter;
use crate::{Limits, Result};

/// Reading this many edges is about one step of a [`Meter`].
pub(crate) const EDGES_PER_STEP: usize = 8;

/// The sets of characters that an automaton's first symbols stand for.
pub(crate) struct Letters(Vec<Vec<ClassUnicodeRange>>);

impl Letters {
    pub fn of<'r>(regexes: impl Iterator<Item = &'r Regex>, meter: &mut Meter) -> Result<Self> {
        let (mut pending, mut met) = (Vec::from_iter(regexes), FxHashSet::default());
        let (mut sets, mut characters) = (Vec::new(), std::collections::BTreeSet::new());
        while let Some(regex) = pending.pop() {
            meter.spend(1)?;
            match regex.shape() {
                _ if !met.insert(regex) => {}
                Shape::Literal(text) => characters.extend(text.chars()),
                Shape::Class(class) => sets.push(class.clone()),
                shape => pending.extend(shape.operands()),
            }
        }
        sets.extend(characters.into_iter().map(|c| classes::of(&[(c, c)])));
        Self::of_classes(&sets, meter)
    }

    pub fn of_classes(classes: &[CharClass], meter: &mut Meter) -> Result<Self> {
        partition_characters(classes, meter).map(Self)
    }

    /// Each letter, with one of its characters.
    pub fn samples(&self) -> impl Iterator<Item = (u32, char)> {
        (0..).zip(self.0.iter().map(|ranges| ranges[0].start()))
    }

    pub fn count(&self) -> u32 {
        self.0.len() as u32
    }

    pub fn range_count(&self, letter: u32) -> usize {
        self.0[letter as usize].len()
    }

    pub fn holding(&self, c: char) -> u32 {
        let holds = |range: &ClassUnicodeRange| (range.start()..=range.end()).contains(&c);
        self.0.iter().position(|ranges| ranges.iter().any(holds)).unwrap_or_default() as u32
    }
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct State {
    /// 0 unless the state accepts. States with different labels are kept apart.
    pub label: u32,
    /// A symbol and a state, in the order of symbols.
    pub edges: Vec<(u32, u32)>,
}

impl State {
    /// For a state of a deterministic automaton.
    pub fn next(&self, symbol: u32) -> Option<u32> {
        self.edges.binary_search_by_key(&symbol, |edge| edge.0).ok().map(|at| self.edges[at].1)
    }
}

/// If it has one start, that is state 0. Its first symbols are [`Letters`], and its user gives a
/// meaning to any others.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Explicit(pub Vec<State>);

impl std::ops::Index<u32> for Explicit {
    type Output = State;

    fn index(&self, state: u32) -> &State {
        &self.0[state as usize]
    }
}

impl Explicit {
    /// The smallest deterministic automaton of `regex`, which has no state if no text matches.
    pub fn of(
        regex: &Regex,
        letters: &Letters,
        limits: &Limits,
        meter: &mut Meter,
    ) -> Result<Self> {
        let automaton = Automaton::new(&Terminal::text(regex.clone()), Alphabet::ALL, limits)?;
        let (mut found, mut dfa) = (Numbering::new(), Self::default());
        found.number(automaton.start());
        while let Some(&from) = found.values.get(dfa.0.len()) {
            meter.spend(1 + letters.0.len() / 2)?;
            let mut edges = Vec::new();
            for (letter, sample) in letters.samples() {
                let to = automaton.after(from, sample.encode_utf8(&mut [0; 4]).as_bytes())?;
                edges.extend((to != StateId::DEAD).then(|| (letter, found.number(to))));
            }
            dfa.0.push(State { label: automaton.state(from).accepting.into(), edges });
        }
        Ok(dfa.minimized(&[0], meter)?.0)
    }

    /// For each state, those that have an edge to it on a symbol below `limit`.
    pub fn sources(&self, limit: u32) -> Vec<Vec<u32>> {
        let mut sources = vec![Vec::new(); self.0.len()];
        for (from, state) in (0..).zip(&self.0) {
            for &(_, to) in state.edges.iter().filter(|edge| edge.0 < limit) {
                if sources[to as usize].last() != Some(&from) {
                    sources[to as usize].push(from);
                }
            }
        }
        sources
    }

    /// The length of the longest text, or `None` if there is a loop.
    pub fn longest_text(&self) -> Option<u32> {
        // A state's length is final once all states after it have theirs.
        let (sources, mut waiting) = (self.sources(u32::MAX), vec![0; self.0.len()]);
        sources.iter().flatten().for_each(|&from| waiting[from as usize] += 1);
        let mut ready = Vec::from_iter((0..self.0.len()).filter(|&state| waiting[state] == 0));
        let mut lengths = vec![0; self.0.len()];
        while let Some(state) = ready.pop() {
            for from in sources[state].iter().map(|&from| from as usize) {
                lengths[from] = lengths[from].max(lengths[state] + 1);
                waiting[from] -= 1;
                ready.extend((waiting[from] == 0).then_some(from));
            }
        }
        lengths.first().copied().filter(|_| waiting[0] == 0)
    }

    /// The smallest automaton with the same `starts`, and where each of them is in it. It is numbered
    /// in the order of a search, so that equal languages have equal automata.
    pub fn minimized(&self, starts: &[u32], meter: &mut Meter) -> Result<(Self, Vec<Option<u32>>)> {
        Ok(self.merged(&self.blocks(meter)?, starts))
    }

    /// Without the states that accept no text.
    pub fn trimmed(&self) -> Self {
        let mut blocks = vec![None; self.0.len()];
        self.live(&self.sources(u32::MAX))
            .into_iter()
            .for_each(|it| blocks[it as usize] = Some(it));
        self.merged(&blocks, &[0]).0
    }

    fn live(&self, sources: &[Vec<u32>]) -> Vec<u32> {
        reaching((0..self.0.len() as u32).filter(|&it| self[it].label != 0).collect(), sources)
    }

    /// One state for each block that `starts` reach.
    fn merged(&self, blocks: &[Option<u32>], starts: &[u32]) -> (Self, Vec<Option<u32>>) {
        let (mut members, mut numbers) = (Vec::new(), FxHashMap::default());
        let mut number = |state: u32, members: &mut Vec<u32>| {
            let block = blocks[state as usize]?;
            Some(*numbers.entry(block).or_insert_with(|| {
                members.push(state);
                members.len() as u32 - 1
            }))
        };
        let starts = starts.iter().map(|&start| number(start, &mut members)).collect();
        let mut dfa = Self::default();
        while let Some(&member) = members.get(dfa.0.len()) {
            let edges = self[member].edges.iter();
            let edges = edges.filter_map(|&(symbol, to)| Some((symbol, number(to, &mut members)?)));
            dfa.0.push(State { label: self[member].label, edges: edges.collect() });
        }
        (dfa, starts)
    }

    /// Gives states the same block if no text tells them apart, and none if they accept no text.
    /// This is Moore's refinement, which here looks again only at states whose targets have moved.
    fn blocks(&self, meter: &mut Meter) -> Result<Vec<Option<u32>>> {
        let sources = self.sources(u32::MAX);
        let mut doubtful = self.live(&sources);
        let (mut blocks, mut sizes) = (vec![None; self.0.len()], vec![doubtful.len()]);
        doubtful.iter().for_each(|&state| blocks[state as usize] = Some(0));
        while !doubtful.is_empty() {
            let mut groups = FxHashMap::<_, Vec<u32>>::default();
            for &state in &doubtful {
                let State { label, edges } = &self[state];
                meter.spend(1 + edges.len() / EDGES_PER_STEP)?;
                let edges = edges.iter().filter_map(|&(on, to)| Some((on, blocks[to as usize]?)));
                let key = (blocks[state as usize], *label, Vec::from_iter(edges));
                groups.entry(key).or_default().push(state);
            }
            // The largest group of a block comes last, and keeps the block if nothing else is in it.
            let mut groups = Vec::from_iter(groups.into_values());
            groups.sort_unstable_by_key(|group| (group.len(), group[0]));
            doubtful.clear();
            for group in groups {
                let old = blocks[group[0] as usize].unwrap_or_default() as usize;
                if sizes[old] > group.len() {
                    sizes[old] -= group.len();
                    for &state in &group {
                        blocks[state as usize] = Some(sizes.len() as u32);
                        doubtful.extend(&sources[state as usize]);
                    }
                    sizes.push(group.len());
                }
            }
            doubtful.sort_unstable();
            doubtful.dedup();
        }
        Ok(blocks)
    }

    /// The symbols after the letters stand for `others`.
    pub fn to_regex(&self, letters: &Letters, others: &[Regex]) -> Regex {
        // The states of a name mostly differ in ASCII, so the large rest of each class is shared.
        let is_ascii =
            |letter: u32| letters.0[letter as usize].iter().all(|it| it.end().is_ascii());
        let mut labels = FxHashMap::<Vec<u32>, Regex>::default();
        let states = self.0.iter().map(|state| {
            let mut groups = std::collections::BTreeMap::<_, Vec<u32>>::new();
            let count = state.edges.partition_point(|edge| edge.0 < letters.count());
            for &(letter, to) in &state.edges[..count] {
                groups.entry((to, is_ascii(letter))).or_default().push(letter);
            }
            let edges = groups.into_iter().map(|((to, _), group)| {
                let label = labels.entry(group).or_insert_with_key(|group| {
                    let ranges = group.iter().flat_map(|&letter| &letters.0[letter as usize]);
                    Regex::class(CharClass::new(ranges.copied()))
                });
                (label.clone(), to)
            });
            let other = |&(symbol, to)| (others[symbol as usize - letters.0.len()].clone(), to);
            let edges = edges.chain(state.edges[count..].iter().map(other)).collect();
            GraphState { accepting: state.label != 0, edges }
        });
        Regex::graph(states.collect())
    }
}

/// `states`, which are distinct, and then every other state from which one of them is reached.
pub(crate) fn reaching(mut states: Vec<u32>, sources: &[Vec<u32>]) -> Vec<u32> {
    let (mut met, mut done) = (FxHashSet::from_iter(states.iter().copied()), 0);
    while let Some(&state) = states.get(done) {
        states.extend(sources[state as usize].iter().filter(|&&from| met.insert(from)));
        done += 1;
    }
    states
}
