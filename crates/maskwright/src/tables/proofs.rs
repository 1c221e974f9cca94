//! Proves that a state survives every text of a slice's characters, so that a walk need not try them.

use maskwright_grammar::regular::{Automaton, ByteSet, StateId};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Result;
use crate::vocabulary::{Slice, Trie};

/// The pairs of states that one proof may visit.
const MOST_PAIRS: usize = 300;

/// What a state makes of a slice's characters.
#[derive(Clone, Copy)]
pub(super) struct Proof {
    /// It survives every text of this many bytes.
    pub length: u32,
    /// The one state in which every text but the empty one ends, if there is such a state.
    pub end: Option<StateId>,
}

pub(super) struct Proofs<'a> {
    pub slice: &'a Slice,
    /// Every state on the way that a proof has met.
    pub states: FxHashSet<StateId>,
    automaton: &'a Automaton,
    characters: &'a Automaton,
    first: ByteSet,
    /// One byte of each class that neither automaton splits.
    representatives: Option<ByteSet>,
    known: FxHashMap<StateId, Proof>,
}

impl<'a> Proofs<'a> {
    pub fn new(slice: &'a Slice, automaton: &'a Automaton) -> Option<Self> {
        let characters = slice.characters.as_ref()?;
        let (first, (states, known)) =
            (characters.state(characters.start()).first, Default::default());
        Some(Self { slice, states, automaton, characters, first, representatives: None, known })
    }

    #[inline]
    pub fn of(&mut self, state: StateId) -> Result<Proof> {
        if !(self.first & !self.automaton.state(state).first).is_empty() {
            return Ok(Proof { length: 0, end: None });
        }
        self.known.get(&state).copied().map_or_else(|| self.prove(state), Ok)
    }

    fn prove(&mut self, start: StateId) -> Result<Proof> {
        let (automaton, characters) = (self.automaton, self.characters);
        let representatives = *self.representatives.get_or_insert_with(|| {
            let pairs = automaton
                .classes()
                .iter()
                .flat_map(|&a| characters.classes().iter().map(move |&b| a & b));
            pairs.filter_map(|class| class.first()).collect()
        });
        let longest = self.slice.trie.node(Trie::ROOT).height;
        let mut pairs = vec![(start, characters.start(), 0)];
        let (mut met, mut index) = (FxHashSet::default(), 0);
        let length = 'search: loop {
            let Some(&(state, character, length)) = pairs.get(index) else { break u32::MAX };
            if index == MOST_PAIRS || length == longest {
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
        self.states.extend(pairs.iter().map(|pair| pair.0));
        let ends = Vec::from_iter(
            pairs[1..].iter().filter(|pair| pair.1 == characters.start()).map(|pair| pair.0),
        );
        let proof = Proof { length, end: (length == u32::MAX && ends.len() == 1).then(|| ends[0]) };
        if length == u32::MAX {
            self.known.extend(ends.into_iter().map(|state| (state, proof)));
        }
        self.known.insert(start, proof);
        Ok(proof)
    }
}
