//! The lexer as rules see it: the kinds of border between two lexemes, and the texts of each
//! lexeme that lead from one kind to another.

use fixedbitset::FixedBitSet;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Result;
use crate::regular::Numbering;
use crate::regular::explicit::{EDGES_PER_STEP, Explicit, State, reaching};
use crate::work::Meter;

/// A kind of border, by number. The text starts at kind 0.
pub(super) type Border = usize;

/// The texts of one lexeme.
pub(super) struct Passage {
    /// A label is one more than the border that the text leads to.
    dfa: Explicit,
    /// For each border, the state in which the lexeme starts there, if it can.
    pub starts: Vec<Option<u32>>,
}

pub(super) struct Borders {
    pub count: usize,
    /// Those at which the text may end.
    pub last: FixedBitSet,
    /// By lexeme.
    pub passages: Vec<Passage>,
}

impl Borders {
    /// Reads them off the `machine`, whose first symbols are this many `letters`.
    pub fn new(
        machine: &Explicit,
        letters: u32,
        lexemes: usize,
        meter: &mut Meter,
    ) -> Result<Self> {
        let (mut borders, mut ends) = (Numbering::new(), vec![Vec::new(); lexemes]);
        borders.number(0);
        for (from, state) in (0..).zip(&machine.0) {
            for &(symbol, to) in state.edges.iter().filter(|edge| edge.0 >= letters) {
                borders.number(to);
                ends[(symbol - letters) as usize].push(from);
            }
        }
        let (sources, mut passages) = (machine.sources(letters), Vec::new());
        for (symbol, ends) in (letters..).zip(ends) {
            let states = reaching(ends, &sources);
            meter.spend(borders.values.len() + states.len() * letters as usize / EDGES_PER_STEP)?;
            let numbers: FxHashMap<_, _> = states.iter().copied().zip(0..).collect();
            let copy = |&state: &u32| {
                let edges = machine[state].edges.iter().filter(|edge| edge.0 < letters);
                State {
                    label: machine[state].next(symbol).map_or(0, |to| 1 + borders.number(to)),
                    edges: edges.filter_map(|(on, to)| Some((*on, *numbers.get(to)?))).collect(),
                }
            };
            // The state after the others accepts nothing, and stands for where the lexeme cannot start.
            let part = Explicit(states.iter().map(copy).chain([State::default()]).collect());
            let start = |border| numbers.get(border).copied().unwrap_or(states.len() as u32);
            let (dfa, starts) =
                part.minimized(&Vec::from_iter(borders.values.iter().map(start)), meter)?;
            passages.push(Passage { dfa, starts });
        }
        let count = borders.values.len();
        let mut last = FixedBitSet::with_capacity(count);
        last.extend((0..count).filter(|&border| machine[borders.values[border]].label != 0));
        Ok(Self { count, last, passages })
    }
}

impl Passage {
    /// The borders that the lexeme can lead to, if it starts at `from`.
    pub fn ends(&self, from: Border, meter: &mut Meter) -> Result<FixedBitSet> {
        let mut ends = FixedBitSet::with_capacity(self.starts.len());
        let (mut pending, mut met) = (Vec::from_iter(self.starts[from]), FxHashSet::default());
        while let Some(state) = pending.pop() {
            let State { label, edges } = &self.dfa[state];
            meter.spend(1 + edges.len() / EDGES_PER_STEP)?;
            ends.extend(label.checked_sub(1).map(|border| border as usize));
            pending.extend(edges.iter().map(|edge| edge.1).filter(|&to| met.insert(to)));
        }
        Ok(ends)
    }

    /// The texts that lead from the border `from` to one of `to`.
    pub fn texts(&self, from: Border, to: &FixedBitSet, meter: &mut Meter) -> Result<Explicit> {
        let mut dfa = self.dfa.clone();
        for state in &mut dfa.0 {
            state.label = (state.label != 0 && to.contains(state.label as usize - 1)).into();
        }
        Ok(dfa.minimized(self.starts[from].as_slice(), meter)?.0)
    }
}
