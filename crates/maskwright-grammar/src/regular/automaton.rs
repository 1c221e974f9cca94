//! A terminal's deterministic automaton over bytes, built as it is used and shared between threads.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::blur::{Blurred, Blurs};
use super::lengths::{KnownLengths, Levels};
use super::liveness::Liveness;
use super::spelling::Speller;
use super::terms::{EMPTY, NOTHING, TermId, Terms};
use super::{Alphabet, ByteSet, Counting, Terminal, Window};
use crate::work::Meter;
use crate::{GrammarError, Limits, Result};

/// A state of one [`Automaton`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StateId(pub u32);

impl StateId {
    /// The one state from which no text can be finished.
    pub const DEAD: Self = Self(0);
}

const UNKNOWN: u32 = u32::MAX;

/// What an [`Automaton`] knows of one state.
#[derive(Debug)]
pub struct State {
    pub accepting: bool,
    /// Whether entering this state adds one to the count.
    pub counts: bool,
    /// Every other byte leads to the dead state; some of these may too.
    pub first: ByteSet,
    /// No way to an accepting state has fewer bytes.
    pub shortest: u32,
    pub(super) lengths: KnownLengths,
    term: TermId,
    /// What is left of the character being counted.
    character: TermId,
    next: Box<[AtomicU32]>,
}

/// Recognizes a terminal's language, leaving its bounds to [`Automaton::fits`].
///
/// Known transitions are read without a lock.
#[derive(Debug)]
pub struct Automaton {
    states: boxcar::Vec<State>,
    class_of: [u8; 256],
    classes: Vec<ByteSet>,
    /// One byte of each class that is in the alphabet.
    pub(super) representatives: ByteSet,
    alphabet: Alphabet,
    start: StateId,
    counting: Counting,
    character: TermId,
    window: Window,
    pub(super) limits: Limits,
    heap_bytes: AtomicUsize,
    construction: Mutex<Construction>,
    pub(super) levels: Mutex<Levels>,
}

#[derive(Debug)]
struct Construction {
    terms: Terms,
    liveness: Liveness,
    blurs: Blurs,
    ids: FxHashMap<(TermId, TermId), StateId>,
}

/// A panic elsewhere leaves these structures incomplete, never wrong.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Automaton {
    /// The automaton for those texts of `terminal` that use only bytes of `alphabet`.
    pub fn new(terminal: &Terminal, alphabet: Alphabet, limits: &Limits) -> Result<Self> {
        let counting = terminal.counting();
        let mut terms = Terms::new();
        let mut speller = Speller::new(&mut terms, terminal.spelling, alphabet);
        let whole = speller.whole(&terminal.language);
        let (first_character, character) = match counting {
            Counting::Characters => (speller.first_character(), speller.character()),
            Counting::Nothing | Counting::Bytes => (NOTHING, NOTHING),
        };
        let classes = partition(terms.byte_sets().chain([alphabet]));
        let mut class_of = [0; 256];
        for (index, class) in classes.iter().enumerate().skip(1) {
            class.iter().for_each(|byte| class_of[usize::from(byte)] = index as u8);
        }
        let mut automaton = Self {
            states: boxcar::Vec::new(),
            class_of,
            representatives: classes.iter().filter_map(ByteSet::first).collect::<ByteSet>()
                & alphabet,
            classes,
            alphabet,
            start: StateId::DEAD,
            counting,
            character,
            window: terminal.window(),
            limits: limits.clone(),
            heap_bytes: AtomicUsize::new(0),
            construction: Mutex::new(Construction {
                terms,
                liveness: Liveness::default(),
                blurs: Blurs::default(),
                ids: FxHashMap::default(),
            }),
            levels: Mutex::default(),
        };
        let mut construction = lock(&automaton.construction);
        automaton.push_state(&construction.terms, NOTHING, NOTHING);
        let start = automaton.state_of(&mut construction, whole, first_character)?;
        drop(construction);
        automaton.start = start;
        Ok(automaton)
    }

    #[inline]
    pub fn start(&self) -> StateId {
        self.start
    }

    #[inline]
    pub fn counting(&self) -> Counting {
        self.counting
    }

    #[inline]
    pub fn state(&self, id: StateId) -> &State {
        &self.states[id.0 as usize]
    }

    /// Sets of bytes that no state tells apart.
    pub fn classes(&self) -> &[ByteSet] {
        &self.classes
    }

    /// The index of each byte's class.
    pub fn class_indexes(&self) -> &[u8; 256] {
        &self.class_of
    }

    /// Some of `characters`, such that in UTF-8 each of the others acts as one of them.
    pub fn samples(&self, characters: &[char]) -> Vec<char> {
        let mut seen = rustc_hash::FxHashSet::default();
        let classes = |c: char| {
            let mut bytes = [0; 4];
            c.encode_utf8(&mut bytes);
            bytes.map(|byte| self.class_of[usize::from(byte)])
        };
        characters.iter().copied().filter(|&c| seen.insert(classes(c))).collect()
    }

    /// The class that holds `byte`.
    pub fn class_of(&self, byte: u8) -> ByteSet {
        self.classes[usize::from(self.class_of[usize::from(byte)])]
    }

    pub fn state_count(&self) -> usize {
        self.states.count()
    }

    /// Roughly the memory held, which grows with use.
    pub fn heap_bytes(&self) -> usize {
        self.heap_bytes.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn next(&self, from: &State, byte: u8) -> Result<StateId> {
        let slot = &from.next[usize::from(self.class_of[usize::from(byte)])];
        match slot.load(Ordering::Acquire) {
            UNKNOWN => self.build_transition(from, byte, slot),
            known => Ok(StateId(known)),
        }
    }

    /// The state after `text`.
    #[inline]
    pub fn after(&self, from: StateId, text: &[u8]) -> Result<StateId> {
        text.iter().try_fold(from, |state, &byte| self.next(self.state(state), byte))
    }

    #[cold]
    fn build_transition(&self, from: &State, byte: u8, slot: &AtomicU32) -> Result<StateId> {
        let mut target = StateId::DEAD;
        if from.first.contains(byte) {
            let construction = &mut *lock(&self.construction);
            let term = construction.terms.derive(from.term, byte);
            let character = match self.counting {
                Counting::Nothing => NOTHING,
                Counting::Bytes => EMPTY,
                Counting::Characters => {
                    let left =
                        if from.character == EMPTY { self.character } else { from.character };
                    construction.terms.derive(left, byte)
                }
            };
            target = self.state_of(construction, term, character)?;
        }
        slot.store(target.0, Ordering::Release);
        Ok(target)
    }

    fn state_of(
        &self,
        construction: &mut Construction,
        term: TermId,
        character: TermId,
    ) -> Result<StateId> {
        let Construction { terms, liveness, blurs, ids } = construction;
        if let Some(&id) = ids.get(&(term, character)) {
            return Ok(id);
        }
        terms.work = 0;
        let mut meter = Meter::mask(&self.limits);
        let live = liveness.is_live(terms, term, self.representatives, &mut meter);
        let state_bytes = 2 * size_of::<State>() + self.classes.len() * size_of::<AtomicU32>();
        let bytes = size_of::<Self>()
            + terms.heap_bytes()
            + blurs.heap_bytes()
            + self.state_count().max(16) * state_bytes;
        self.heap_bytes.store(bytes, Ordering::Relaxed);
        if !live? {
            return Ok(StateId::DEAD);
        }
        let most = self.limits.automaton_states;
        if self.state_count() > most {
            return Err(GrammarError::limit("an automaton's size", "automaton_states", most));
        }
        let id = self.push_state(terms, term, character);
        ids.insert((term, character), id);
        Ok(id)
    }

    fn push_state(&self, terms: &Terms, term: TermId, character: TermId) -> StateId {
        let facts = &terms[term];
        let index = self.states.push(State {
            accepting: facts.nullable,
            counts: character == EMPTY,
            first: facts.first & self.alphabet,
            shortest: facts.shortest,
            lengths: KnownLengths::default(),
            term,
            character,
            next: self.classes.iter().map(|_| AtomicU32::new(UNKNOWN)).collect(),
        });
        StateId(index as u32)
    }

    /// Another state that acts as this one for at least `reach` bytes, and stands in for all that
    /// differ only in counts beyond that.
    pub fn blurred(&self, id: StateId, reach: u32) -> Result<Option<Blurred<StateId>>> {
        let (state, construction) = (self.state(id), &mut *lock(&self.construction));
        let blurred = construction.blurs.of(&mut construction.terms, state.term, reach);
        let Some(Blurred { model, horizon, longest_finish }) =
            blurred.filter(|blurred| blurred.model != state.term)
        else {
            return Ok(None);
        };
        let model = self.state_of(construction, model, state.character)?;
        Ok(Some(Blurred { model, horizon, longest_finish }))
    }

    /// The state and the window that are left after `byte`, if the text can still be finished.
    #[inline]
    pub fn step(
        &self,
        from: StateId,
        window: Window,
        byte: u8,
    ) -> Result<Option<(StateId, Window)>> {
        let target = self.next(self.state(from), byte)?;
        if target == StateId::DEAD || window == Window::ANY {
            return Ok((target != StateId::DEAD).then_some((target, window)));
        }
        match window.after(u32::from(self.state(target).counts)) {
            Some(window) if self.fits(target, window)? => Ok(Some((target, window))),
            _ => Ok(None),
        }
    }

    /// Whether the terminal has no text.
    pub fn is_empty(&self) -> Result<bool> {
        Ok(!self.fits(self.start, self.window)?)
    }

    /// Whether `text` is one of the terminal's.
    pub fn matches(&self, text: &[u8]) -> Result<bool> {
        let (mut state, mut count) = (self.state(self.start), 0);
        for &byte in text {
            state = self.state(self.next(state, byte)?);
            count += u32::from(state.counts);
            if state.term == NOTHING {
                break;
            }
        }
        Ok(state.accepting && self.window.contains(count))
    }

    /// Every text whose count lies in `window`, or `None` if there are more than `limit`.
    pub fn words_within(&self, window: Window, limit: usize) -> Result<Option<Vec<Vec<u8>>>> {
        let mut meter = Meter::mask(&self.limits);
        let mut words = Vec::new();
        let mut prefixes = Vec::from_iter(
            self.fits(self.start, window)?.then(|| (Vec::new(), self.start, window)),
        );
        while !prefixes.is_empty() {
            for (prefix, id, window) in std::mem::take(&mut prefixes) {
                for byte in self.state(id).first.iter() {
                    meter.spend(1 + prefix.len() / 256)?;
                    if let Some((next, window)) = self.step(id, window, byte)? {
                        prefixes.push(([&prefix[..], &[byte]].concat(), next, window));
                    }
                }
                if self.state(id).accepting && window.min == 0 {
                    words.push(prefix);
                }
                // Each live prefix leads to a word of its own.
                if words.len() + prefixes.len() > limit {
                    return Ok(None);
                }
            }
        }
        Ok(Some(words))
    }
}

/// The coarsest partition of all bytes that splits none of its parts across one of `sets`.
fn partition(sets: impl Iterator<Item = ByteSet>) -> Vec<ByteSet> {
    let mut classes = vec![ByteSet::ALL];
    for set in sets {
        for index in 0..classes.len() {
            let (inside, outside) = (classes[index] & set, classes[index] & !set);
            if !inside.is_empty() && !outside.is_empty() {
                classes[index] = outside;
                classes.push(inside);
            }
        }
    }
    classes
}
