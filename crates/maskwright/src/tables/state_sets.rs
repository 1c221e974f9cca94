//! A terminal's automaton, restated as a flat table over the symbols of one trie.
//!
//! The members of a class need not lead to the same state, so a state here is a *set* of the
//! automaton's. Text that must not contain "sorry" tells `s` from `t`, yet whatever three letters
//! follow, every state of the set is live, and so all such tokens are accepted together.

use maskwright_grammar::regular::{Automaton, ByteSet, Counting, StateId, Window};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::{SmallVec, smallvec};

use super::{Followers, TableQuery};
use crate::Result;
use crate::fast_path::{FastPath, FastPaths};
use crate::vocabulary::{ClassTrie, Link, Members};

/// A set this large means that the automaton does tell the members of classes apart, as a
/// `multipleOf` does digits. Following it further would cost more than following its tokens.
const LARGEST_SET: usize = 32;
/// Most sweeps meet no more sets than this.
const USUAL_SETS: usize = 14;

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

type States = SmallVec<[StateId; 4]>;

/// The live states in which the texts that spell some symbols end.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct StateSet {
    pub states: States,
    pub past: Past,
    /// What is left of the window, if the sweep is for just one.
    pub window: Window,
    /// The digits that have been read since `states`, all of which are sure to have stayed live.
    pub free_digits: u32,
}

impl StateSet {
    pub fn of(state: StateId, past: Past, window: Window) -> Self {
        Self { states: smallvec![state], past, window, free_digits: 0 }
    }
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
    const UNKNOWN: Self = Self(3);
    /// The first real set, which holds just the state that the table is for.
    pub const START: Self = Self(4);

    /// The verdict where no state is left.
    fn refused(past: Past) -> Self {
        match past {
            Past::Start | Past::Inside => Self::DEAD,
            Past::CouldLeave => Self::LEFT,
            Past::Unclear => Self::UNDECIDED,
        }
    }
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
    /// The switches, unless the state in which each token ends must be known.
    shortcuts: Option<&'a FastPaths>,
    /// The members of each class, and those few that the automaton needs to see, once known.
    members: &'a [Members],
    samples: Vec<Vec<char>>,
    /// Where each state leads on each class, since a state is often in many sets.
    successors: FxHashMap<(StateId, usize), States>,
    /// Each symbol's column: the classes of the trie, and then the automaton's classes of bytes.
    columns: [u16; 256],
    width: usize,
    /// A row for each set, filled in as it is needed.
    next: Vec<Outcome>,
}

impl<'a> StateSets<'a> {
    pub fn new(
        automaton: &'a Automaton,
        query: TableQuery,
        members: &'a [Members],
        shortcuts: Option<&'a FastPaths>,
    ) -> Self {
        let mut columns = automaton.class_indexes().map(|it| members.len() as u16 + u16::from(it));
        for class in 0..members.len() {
            columns[usize::from(ClassTrie::FIRST_CLASS) + class] = class as u16;
        }
        let width = members.len() + automaton.classes().len();
        let start = StateSet::of(query.state, Past::Start, query.window);
        let (mut sets, mut next) =
            (Vec::with_capacity(USUAL_SETS), Vec::with_capacity(USUAL_SETS * width));
        sets.resize(SetId::START.0 as usize, StateSet { states: States::new(), ..start });
        next.resize(sets.len() * width, Outcome::DEAD);
        let mut this = Self {
            sets,
            ids: FxHashMap::with_capacity_and_hasher(USUAL_SETS, FxBuildHasher),
            automaton,
            is_last: query.followers == Followers::NONE,
            shortcuts,
            members,
            samples: vec![Vec::new(); members.len()],
            successors: FxHashMap::default(),
            columns,
            width,
            next,
        };
        this.id_of(start);
        this
    }

    pub fn id_of(&mut self, set: StateSet) -> SetId {
        let new = SetId(self.sets.len() as u32);
        let id = *self.ids.entry(set.clone()).or_insert(new);
        if id == new {
            self.add_row(&set);
            self.sets.push(set);
        }
        id
    }

    /// Most symbols are settled by the set's first bytes, without a look at the automaton.
    fn add_row(&mut self, set: &StateSet) {
        let start = if set.free_digits > 0 { ByteSet::ALL } else { ByteSet::NONE };
        let first = set.states.iter().fold(start, |all, &it| all | self.automaton.state(it).first);
        let refused = SetId::refused(self.past_after(set));
        let of_members = self.members.iter().map(|it| match it.first & first {
            shared if shared.is_empty() => refused,
            shared if shared == it.first => SetId::UNKNOWN,
            _ => SetId::UNDECIDED,
        });
        let of_bytes = self.automaton.classes().iter();
        let of_bytes =
            of_bytes.map(|&it| if (it & first).is_empty() { refused } else { SetId::UNKNOWN });
        self.next.extend(of_members.map(|set| Outcome { set, count: 0 }));
        self.next.extend(of_bytes.map(|set| Outcome { set, count: 0 }));
    }

    /// The past of the texts of `set`, with one more symbol.
    fn past_after(&self, set: &StateSet) -> Past {
        let accepting = set.states.iter().filter(|&&it| self.automaton.state(it).accepting).count();
        match set.past {
            _ if self.is_last => Past::Inside,
            Past::Start => Past::Inside,
            past if accepting == 0 => past,
            past if accepting == set.states.len() => past.max(Past::CouldLeave),
            _ => Past::Unclear,
        }
    }

    /// Writes the outcome of each of `links` to `below`, for as long as it is known to be live or
    /// dead, and returns how many it wrote. `above` holds the outcomes from node `first_parent` on.
    ///
    /// This is where a sweep spends its time. By itself, the loop keeps all it needs in registers.
    #[inline(never)]
    pub fn advance(
        &self,
        links: &[Link],
        above: &[Outcome],
        first_parent: usize,
        below: &mut [Outcome],
    ) -> usize {
        let (next, columns, width) = (&self.next[..], &self.columns, self.width);
        let stop = links.iter().zip(below).position(|(link, slot)| {
            let from = above[link.parent as usize - first_parent];
            let to =
                next[from.set.0 as usize * width + usize::from(columns[usize::from(link.symbol)])];
            *slot = Outcome { set: to.set, count: from.count + to.count };
            (SetId::LEFT.0..SetId::START.0).contains(&to.set.0)
        });
        stop.unwrap_or(links.len())
    }

    /// The outcome after one more symbol, whatever it is.
    pub fn next(&mut self, from: Outcome, symbol: u8) -> Result<Outcome> {
        let column = usize::from(self.columns[usize::from(symbol)]);
        let slot = from.set.0 as usize * self.width + column;
        if self.next[slot].set == SetId::UNKNOWN {
            self.next[slot] = self.find_next(from.set, symbol, column)?;
        }
        Ok(Outcome { set: self.next[slot].set, count: from.count + self.next[slot].count })
    }

    fn find_next(&mut self, from: SetId, symbol: u8, column: usize) -> Result<Outcome> {
        let (automaton, from) = (self.automaton, &self.sets[from.0 as usize]);
        let is_digit = self
            .members
            .get(column)
            .map_or(symbol.is_ascii_digit(), |it| it.characters.iter().all(char::is_ascii_digit));
        if let Some(paths) = self.shortcuts.filter(|_| is_digit)
            && let [state] = from.states[..]
            && from.free_digits < automaton.free_digits(state)?
            && paths.take(FastPath::FreeDigits)
        {
            let set =
                StateSet { past: Past::Unclear, free_digits: from.free_digits + 1, ..from.clone() };
            return Ok(Outcome { set: self.id_of(set), count: 0 });
        } else if from.free_digits > 0 {
            return Ok(Outcome { set: SetId::UNDECIDED, count: 0 });
        }
        let mut states = States::new();
        for &state in &from.states {
            let Some(samples) = self.samples.get_mut(column) else {
                states.push(automaton.after(state, &[symbol])?);
                continue;
            };
            if samples.is_empty() {
                *samples = automaton.samples(&self.members[column].characters);
            }
            let known = self.successors.entry((state, column)).or_default();
            for sample in if known.is_empty() { &samples[..] } else { &[] } {
                let next = automaton.after(state, sample.encode_utf8(&mut [0; 4]).as_bytes())?;
                known.extend((!known.contains(&next)).then_some(next));
            }
            states.extend_from_slice(known);
        }
        for state in &mut states {
            if !fits(automaton, from.window, *state, counted(automaton, *state))? {
                *state = StateId::DEAD;
            }
        }
        states.sort_unstable();
        states.dedup();
        let past = self.past_after(from);
        let count = counted(automaton, states[0]);
        let is_mixed = states[0] == StateId::DEAD
            || states.len() > LARGEST_SET
            || states.iter().any(|&state| counted(automaton, state) != count);
        let set = match (&states[..], past) {
            ([StateId::DEAD], _) => SetId::refused(past),
            _ if is_mixed => SetId::UNDECIDED,
            _ => self.id_of(StateSet {
                states,
                past,
                window: from.window.after(count).unwrap_or_default(),
                free_digits: 0,
            }),
        };
        Ok(Outcome { set, count })
    }
}

/// What entering `state` adds to the count. A cap in tokens is charged by the token instead.
#[inline]
pub(super) fn counted(automaton: &Automaton, state: StateId) -> u32 {
    u32::from(automaton.counting() == Counting::Characters && automaton.state(state).counts)
}

/// Whether a terminal that has added `count` on its way to `state` can finish within `window`.
#[inline]
pub(super) fn fits(
    automaton: &Automaton,
    window: Window,
    state: StateId,
    count: u32,
) -> Result<bool> {
    window.after(count).map_or(Ok(false), |window| automaton.fits(state, window))
}
