//! Complete automata over characters, by Thompson's and the subset construction.

use std::collections::BTreeSet;

use maskwright_grammar::regular::{Regex, Shape};
use rustc_hash::FxHashMap;

/// Past this many states the oracle gives up on a case.
const MOST_STATES: usize = 3000;
/// The same for runs of characters, of which Unicode's properties have a thousand.
const MOST_LETTERS: usize = 150;

/// A partition of the characters into runs that a regex cannot tell apart: the start of each run.
pub struct Letters(Vec<u32>);

impl Letters {
    pub fn of(regex: &Regex) -> Self {
        let (mut starts, mut pending) = (BTreeSet::from([0]), vec![regex]);
        while let Some(regex) = pending.pop() {
            let ranges: Vec<_> = match regex.shape() {
                Shape::Literal(text) => text.chars().map(|c| (c, c)).collect(),
                Shape::Class(class) => {
                    class.iter().map(|range| (range.start(), range.end())).collect()
                }
                Shape::Spans(spans) => {
                    spans.sources().flatten().flat_map(str::chars).map(|c| (c, c)).collect()
                }
                Shape::Multiple(_) => ('0'..='9').map(|c| (c, c)).collect(),
                _ => Vec::new(),
            };
            starts.extend(ranges.into_iter().flat_map(|(low, high)| [low as u32, high as u32 + 1]));
            pending.extend(regex.shape().operands());
        }
        Self(starts.into_iter().collect())
    }

    pub fn letter(&self, code: u32) -> usize {
        self.0.partition_point(|&start| start <= code) - 1
    }
}

/// Starts in state 0.
pub struct Dfa {
    /// By state and letter.
    pub next: Vec<Vec<usize>>,
    pub accepting: Vec<bool>,
}

impl Dfa {
    pub fn new(regex: &Regex, letters: &Letters) -> Option<Self> {
        if letters.0.len() > MOST_LETTERS {
            return None;
        }
        Nfa::determinized(letters, |nfa| nfa.connect(START, regex, END))
    }

    fn complement(mut self) -> Self {
        self.accepting.iter_mut().for_each(|accepting| *accepting ^= true);
        self
    }
}

const START: usize = 0;
const END: usize = 1;

struct Nfa<'a> {
    letters: &'a Letters,
    /// By state: a letter, or none for the empty text, and a target.
    edges: Vec<Vec<(Option<usize>, usize)>>,
}

impl<'a> Nfa<'a> {
    fn determinized(
        letters: &'a Letters,
        build: impl FnOnce(&mut Self) -> Option<()>,
    ) -> Option<Dfa> {
        let mut nfa = Self { letters, edges: vec![Vec::new(); 2] };
        build(&mut nfa)?;
        let mut sets = vec![nfa.closure(vec![START])];
        let mut numbers = FxHashMap::from_iter([(sets[0].clone(), 0)]);
        let mut next = Vec::new();
        while let Some(set) = sets.get(next.len()) {
            let mut targets = vec![Vec::new(); letters.0.len()];
            for &(letter, target) in set.iter().flat_map(|&state| &nfa.edges[state]) {
                letter.inspect(|&letter| targets[letter].push(target));
            }
            let number = |targets| {
                *numbers.entry(nfa.closure(targets)).or_insert_with_key(|set| {
                    sets.push(set.clone());
                    sets.len() - 1
                })
            };
            next.push(targets.into_iter().map(number).collect());
            if sets.len() > MOST_STATES {
                return None;
            }
        }
        Some(Dfa { next, accepting: sets.iter().map(|set| set.contains(&END)).collect() })
    }

    fn closure(&self, mut pending: Vec<usize>) -> BTreeSet<usize> {
        let mut set = BTreeSet::new();
        while let Some(state) = pending.pop() {
            if set.insert(state) {
                pending.extend(
                    self.edges[state].iter().filter(|edge| edge.0.is_none()).map(|edge| edge.1),
                );
            }
        }
        set
    }

    /// Adds `count` states and returns the first, to which `from` leads.
    fn states(&mut self, from: usize, count: usize) -> Option<usize> {
        let first = self.edges.len();
        if first + count > MOST_STATES {
            return None;
        }
        self.edges.resize(first + count, Vec::new());
        self.edges[from].push((None, first));
        Some(first)
    }

    /// Returns a new state that `regex` leads to from `from`.
    fn append(&mut self, from: usize, regex: &Regex) -> Option<usize> {
        let first = self.states(from, 2)?;
        self.connect(first, regex, first + 1).map(|()| first + 1)
    }

    /// Adds no edge into `from` and none out of `to`.
    fn connect(&mut self, mut from: usize, regex: &Regex, to: usize) -> Option<()> {
        let letters = self.letters;
        match regex.shape() {
            Shape::Literal(text) => {
                for c in text.chars() {
                    from = self.append(from, &Regex::ranges([(c, c)]))?;
                }
                self.edges[from].push((None, to));
            }
            Shape::Class(class) => {
                for range in class.iter() {
                    let run =
                        letters.letter(range.start().into())..=letters.letter(range.end().into());
                    self.edges[from].extend(run.map(|letter| (Some(letter), to)));
                }
            }
            Shape::Sequence(parts) => {
                let last = parts.iter().try_fold(from, |from, part| self.append(from, part))?;
                self.edges[last].push((None, to));
            }
            Shape::Choice(options) => {
                options.iter().try_for_each(|option| self.connect(from, option, to))?
            }
            Shape::Repeat { body, min, max } => {
                for count in 0..max.unwrap_or(*min) {
                    self.edges[from].extend((count >= *min).then_some((None, to)));
                    from = self.append(from, body)?;
                }
                if max.is_none() {
                    from = self.states(from, 1)?;
                    let again = self.append(from, body)?;
                    self.edges[again].push((None, from));
                }
                self.edges[from].push((None, to));
            }
            Shape::Complement(body) => {
                self.embed(from, &Dfa::new(body, letters)?.complement(), to)?
            }
            Shape::Intersection(parts) => {
                let failing_one = Nfa::determinized(letters, |nfa| {
                    let fail = |part| nfa.embed(START, &Dfa::new(part, letters)?.complement(), END);
                    parts.iter().try_for_each(fail)
                })?;
                self.embed(from, &failing_one.complement(), to)?;
            }
            Shape::Graph(graph) => {
                let first = self.states(from, graph.len())?;
                for (from, state) in (first..).zip(graph) {
                    self.edges[from].extend(state.accepting.then_some((None, to)));
                    for (label, target) in &state.edges {
                        let after = self.append(from, label)?;
                        self.edges[after].push((None, first + *target as usize));
                    }
                }
            }
            Shape::Spans(spans) => {
                let after = self.append(from, &spans.to_graph())?;
                self.edges[after].push((None, to));
            }
            Shape::Multiple(modulus) => {
                let modulus = usize::try_from(*modulus).ok().filter(|&m| m <= MOST_STATES)?;
                let step = |remainder: usize, code| match char::from_u32(code)
                    .and_then(|c| c.to_digit(10))
                {
                    Some(digit) => (remainder * 10 + digit as usize) % modulus,
                    None => remainder,
                };
                let row = |remainder| letters.0.iter().map(|&code| step(remainder, code)).collect();
                let accepting = (0..modulus).map(|remainder| remainder == 0).collect();
                self.embed(from, &Dfa { next: (0..modulus).map(row).collect(), accepting }, to)?;
            }
        }
        Some(())
    }

    fn embed(&mut self, from: usize, dfa: &Dfa, to: usize) -> Option<()> {
        let first = self.states(from, dfa.next.len())?;
        for (state, row) in dfa.next.iter().enumerate() {
            let edges = &mut self.edges[first + state];
            edges.extend(
                row.iter().enumerate().map(|(letter, target)| (Some(letter), first + target)),
            );
            edges.extend(dfa.accepting[state].then_some((None, to)));
        }
        Some(())
    }
}
