//! A terminal's automaton, restated as a flat table over the symbols of one trie.
//!
//! The members of a class need not lead to the same state, so a state here is a *set* of the
//! automaton's. Text that must not contain "sorry" tells `s` from `t`, yet whatever three letters
//! follow, every state of the set is live, and so all such tokens are accepted together.

use maskwright_grammar::regular::{Automaton, Counting, StateId};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::TableQuery;
use crate::Result;
use crate::vocabulary::ClassTrie;

/// A set this large means that the automaton does tell the members of classes apart, as a
/// `multipleOf` does digits. Following it further would cost more than following its tokens.
const LARGEST_SET: usize = 32;

/// Whether the terminal could have ended within the bytes so far, not counting the very end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Past {
    /// No byte has been read. It is the parser's job to end the terminal here.
    Start,
    Inside,
    /// It could, and at the same places in every text.
    CouldLeave,
    /// It could in some texts, at places where it could not in others.
    Unclear,
}

/// The live states in which the texts that spell some symbols end.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct StateSet {
    pub states: SmallVec<[StateId; 4]>,
    pub past: Past,
}

/// The index of a [`StateSet`], or one of the verdicts that come before all of those.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct SetId(pub u32);

impl SetId {
    /// Every text is refused here.
    pub const DEAD: Self = Self(0);
    /// Every text is refused here, but could have left the terminal earlier, all at the same places.
    pub const LEFT: Self = Self(1);
    /// The texts differ, so their tokens must be followed one by one.
    pub const UNDECIDED: Self = Self(2);
    /// The first real set, which holds just the state that the table is for.
    pub const START: Self = Self(3);
    const UNKNOWN: Self = Self(u32::MAX);
}

/// A set, and the characters that were counted on the way to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Outcome {
    pub set: SetId,
    pub count: u32,
}

impl Outcome {
    pub const DEAD: Self = Self { set: SetId::DEAD, count: 0 };

    #[inline]
    pub fn is_live(self) -> bool {
        self.set >= SetId::START
    }
}

pub(super) struct StateSets<'a> {
    pub sets: Vec<StateSet>,
    ids: FxHashMap<StateSet, SetId>,
    automaton: &'a Automaton,
    is_last: bool,
    /// The members of each class, and those few that the automaton needs to see, once known.
    members: &'a [Vec<char>],
    samples: Vec<Vec<char>>,
    /// Each symbol's column: the classes of the trie, and then the automaton's classes of bytes.
    columns: [u16; 256],
    width: usize,
    /// A row for each set, filled in as it is needed.
    next: Vec<Outcome>,
}

impl<'a> StateSets<'a> {
    pub fn new(automaton: &'a Automaton, query: TableQuery, members: &'a [Vec<char>]) -> Self {
        let mut columns = automaton.class_indexes().map(|it| members.len() as u16 + u16::from(it));
        for class in 0..members.len() {
            columns[usize::from(ClassTrie::FIRST_CLASS) + class] = class as u16;
        }
        let width = members.len() + automaton.classes().len();
        // Room for the few sets of a narrow table, which is the most common kind.
        let (mut sets, mut next) = (Vec::with_capacity(16), Vec::with_capacity(12 * width));
        sets.resize(SetId::START.0 as usize, StateSet { states: smallvec![], past: Past::Start });
        next.resize(sets.len() * width, Outcome::DEAD);
        let (ids, samples) = (FxHashMap::default(), vec![Vec::new(); members.len()]);
        let is_last = query.is_last;
        let mut this =
            Self { sets, ids, automaton, is_last, members, samples, columns, width, next };
        this.id_of(StateSet { states: smallvec![query.state], past: Past::Start });
        this
    }

    pub fn id_of(&mut self, set: StateSet) -> SetId {
        *self.ids.entry(set).or_insert_with_key(|set| {
            self.sets.push(set.clone());
            let unknown = Outcome { set: SetId::UNKNOWN, count: 0 };
            self.next.resize(self.sets.len() * self.width, unknown);
            SetId(self.sets.len() as u32 - 1)
        })
    }

    /// The outcome after one more symbol. Once the table is filled, this takes no branch.
    #[inline(always)]
    pub fn next(&mut self, from: Outcome, symbol: u8) -> Result<Outcome> {
        let column = usize::from(self.columns[usize::from(symbol)]);
        let slot = from.set.0 as usize * self.width + column;
        if self.next[slot].set == SetId::UNKNOWN {
            self.next[slot] = self.find_next(from.set, symbol, column)?;
        }
        Ok(Outcome { set: self.next[slot].set, count: from.count + self.next[slot].count })
    }

    #[inline(never)]
    fn find_next(&mut self, from: SetId, symbol: u8, column: usize) -> Result<Outcome> {
        let (automaton, from) = (self.automaton, &self.sets[from.0 as usize]);
        let mut states = SmallVec::<[StateId; 4]>::new();
        let mut add = |state| states.extend((!states.contains(&state)).then_some(state));
        for &state in &from.states {
            let Some(samples) = self.samples.get_mut(column) else {
                add(automaton.after(state, &[symbol])?);
                continue;
            };
            if samples.is_empty() {
                *samples = automaton.samples(&self.members[column]);
            }
            for sample in samples {
                add(automaton.after(state, sample.encode_utf8(&mut [0; 4]).as_bytes())?);
            }
        }
        states.sort_unstable();
        let accepting = from.states.iter().filter(|&&it| automaton.state(it).accepting).count();
        let past = match from.past {
            _ if self.is_last => Past::Inside,
            Past::Start => Past::Inside,
            past if accepting == 0 => past,
            past if accepting == from.states.len() => past.max(Past::CouldLeave),
            _ => Past::Unclear,
        };
        let count = counted(automaton, states[0]);
        let is_mixed = states[0] == StateId::DEAD
            || states.len() > LARGEST_SET
            || states.iter().any(|&state| counted(automaton, state) != count);
        let set = match (&states[..], past) {
            ([StateId::DEAD], Past::Inside) => SetId::DEAD,
            ([StateId::DEAD], Past::CouldLeave) => SetId::LEFT,
            _ if is_mixed => SetId::UNDECIDED,
            _ => self.id_of(StateSet { states, past }),
        };
        Ok(Outcome { set, count })
    }
}

/// What entering `state` adds to the count. A cap in tokens is charged by the token instead.
#[inline]
pub(super) fn counted(automaton: &Automaton, state: StateId) -> u32 {
    u32::from(automaton.counting() == Counting::Characters && automaton.state(state).counts)
}
