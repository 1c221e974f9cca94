//! A terminal's deterministic automaton over bytes, built as it is used and shared between threads.
//!
//! A state is a term, which says what characters may still come, and a place in the spelling.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::decoder::{Decoded, Decoder, PrefixId};
use super::distances::{Distances, Goal};
use super::facts::{Facts, Run, UNBOUNDED};
use super::lengths::{Lengths, Levels};
use super::spelling::{Speller, one};
use super::terms::{EMPTY, NOTHING, Term, TermId, Terms};
use super::translate::translate;
use super::{Alphabet, ByteSet, Counting, Spans, Terminal, Window};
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

/// Where a state stands among the bytes that spell its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Place {
    BeforeQuote,
    /// Between two characters. The one before has just been counted, or there is none.
    Between {
        counts: bool,
    },
    /// Within a character, which the state's term has yet to read.
    Within(PrefixId),
    AfterQuote,
}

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
    pub(super) lengths: Lengths,
    /// The count of the text that showed the state to be live. Unlike `lengths`, it never changes.
    pub(super) first_text: u32,
    pub(super) term: TermId,
    pub(super) place: Place,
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
    /// For each class, the letter that one of its bytes spells by itself, if any.
    direct_letters: Vec<Option<char>>,
    /// See [`Decoder::wide_letters`].
    wide_letters: Vec<(char, Option<char>)>,
    start: StateId,
    counting: Counting,
    window: Window,
    is_plain: bool,
    /// Whether it checks a `multipleOf`.
    pub has_remainders: bool,
    pub(super) quote: Option<Arc<Spans>>,
    pub(super) index_bytes: usize,
    limits: Limits,
    heap_bytes: AtomicUsize,
    pub(super) longest_finish: OnceLock<Option<u32>>,
    construction: Mutex<Construction>,
}

/// All that making new states needs.
#[derive(Debug)]
pub(super) struct Construction {
    pub terms: Terms,
    pub speller: Speller,
    pub decoder: Decoder,
    pub levels: Levels,
    distances: Distances,
    ids: FxHashMap<(TermId, Place), StateId>,
}

/// A way from a state to the next place between two characters.
#[derive(Clone, Copy)]
pub(super) struct Way {
    pub rest: TermId,
    /// The bytes beside those of `rest`, quotes included, and what they add to the count.
    pub bytes: u32,
    pub count: u32,
}

impl Construction {
    /// One way for each letter that the current character may be, or one if there is no such
    /// character.
    pub fn ways(&mut self, term: TermId, place: Place) -> SmallVec<[Way; 4]> {
        let quotes = match place {
            Place::BeforeQuote => 2,
            Place::AfterQuote => 0,
            _ => u32::from(self.speller.is_quoted()),
        };
        let way = |rest, bytes, characters| {
            let bytes = bytes + quotes;
            Way { rest, bytes, count: if self.distances.in_bytes { bytes } else { characters } }
        };
        let Place::Within(prefix) = place else { return smallvec![way(term, 0, 0)] };
        let mut letters = Cow::Borrowed(&self.decoder.prefix(prefix).letters[..]);
        if let &Term::Span(index, cursor) = self.terms.term(term)
            && cursor.count() < letters.len()
        {
            // A Chinese source has thousands of letters, of which few follow any one text.
            let next = self.terms.spans[index as usize].next_characters(cursor).into_iter();
            let places = next.filter_map(|c| letters.binary_search_by_key(&c, |it| it.sample).ok());
            letters = places.map(|place| letters[place]).collect();
        }
        let ways = letters.iter().map(|it| way(self.terms.derive(term, it.sample), it.bytes, 1));
        ways.filter(|way| way.rest != NOTHING).collect()
    }

    pub fn search(&mut self, term: TermId, goal: Goal, fuel: &mut Meter) -> Result<Option<u32>> {
        self.distances.search(&mut self.terms, self.decoder.letters(), term, goal, fuel)
    }

    /// Holds the bytes with which a state can go on.
    fn first_bytes(&self, term: TermId, place: Place) -> ByteSet {
        let (facts, speller) = (&self.terms[term], &self.speller);
        let only_if = |holds, byte| if holds { one(byte) } else { ByteSet::NONE };
        let first = match place {
            Place::BeforeQuote => one(speller.quote),
            Place::AfterQuote => ByteSet::NONE,
            Place::Within(prefix) => self.decoder.prefix(prefix).first,
            Place::Between { .. } => {
                facts.first & (speller.direct | !ByteSet::ASCII)
                    | only_if(!(facts.first & speller.escaped).is_empty(), b'\\')
                    | only_if(facts.nullable && speller.is_quoted(), speller.quote)
            }
        };
        first & speller.alphabet
    }
}

impl Automaton {
    /// The automaton for those texts of `terminal` that use only bytes of `alphabet`.
    pub fn new(terminal: &Terminal, alphabet: Alphabet, limits: &Limits) -> Result<Self> {
        let (counting, speller) = (terminal.counting(), Speller::new(terminal.spelling, alphabet));
        let fuel = &mut Meter::mask(limits);
        let (terms, whole) = translate(&terminal.language, speller, fuel)?;
        let mut decoder = Decoder::new(&terms, speller, fuel)?;
        let quote = match *terms.term(whole) {
            Term::Span(index, _) if speller.is_quoted() && counting != Counting::Bytes => {
                Some(terms.spans[index as usize].clone())
            }
            _ => None,
        };
        let is_spelled_directly = |c: &char| {
            c < &' ' || c.encode_utf8(&mut [0; 4]).bytes().all(|byte| alphabet.contains(byte))
        };
        let classes = decoder.byte_classes(speller);
        let mut class_of = [0; 256];
        for (index, class) in classes.iter().enumerate().skip(1) {
            class.iter().for_each(|byte| class_of[usize::from(byte)] = index as u8);
        }
        let mut automaton = Self {
            states: boxcar::Vec::new(),
            class_of,
            direct_letters: classes.iter().map(|it| decoder.direct_letter(it.first()?)).collect(),
            wide_letters: std::mem::take(&mut decoder.wide_letters),
            classes,
            start: StateId::DEAD,
            counting,
            window: terminal.window(),
            has_remainders: terms.has_remainders() && !speller.is_quoted(),
            quote: quote.filter(|spans| spans.characters.iter().all(is_spelled_directly)),
            index_bytes: terms.spans.iter().map(|spans| spans.heap_bytes()).sum(),
            is_plain: terms[whole].is_plain,
            limits: limits.clone(),
            heap_bytes: AtomicUsize::new(0),
            longest_finish: OnceLock::new(),
            construction: Mutex::new(Construction {
                terms,
                speller,
                decoder,
                levels: Levels::default(),
                distances: Distances::new(counting == Counting::Bytes),
                ids: FxHashMap::default(),
            }),
        };
        automaton.states.push(State {
            accepting: false,
            counts: false,
            first: ByteSet::NONE,
            shortest: UNBOUNDED,
            lengths: Lengths::new(UNBOUNDED, UNBOUNDED, 0, Run::NONE),
            first_text: UNBOUNDED,
            term: NOTHING,
            place: Place::AfterQuote,
            next: automaton.classes.iter().map(|_| StateId::DEAD.0.into()).collect(),
        });
        let (whole, place) = match speller.is_quoted() {
            true => {
                (if alphabet.contains(speller.quote) { whole } else { NOTHING }, Place::BeforeQuote)
            }
            false => (whole, Place::Between { counts: false }),
        };
        automaton.start =
            automaton.construct(|it, fuel| automaton.state_of(it, whole, place, fuel))?;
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

    /// Some of `characters`, such that in UTF-8 each of the others acts as one of them. They are
    /// sorted, and either all ASCII, or all past it and spelled by the alphabet.
    pub fn samples(&self, mut characters: &[char]) -> Vec<char> {
        if characters.first().is_some_and(char::is_ascii) {
            let mut seen = [false; 256];
            let is_new = |c: &char| {
                !std::mem::replace(&mut seen[usize::from(self.class_of[*c as usize])], true)
            };
            return characters.iter().copied().filter(is_new).collect();
        }
        let (mut samples, mut seen) = (Vec::new(), FxHashSet::default());
        while let Some(&c) = characters.first() {
            let (before, after) =
                self.wide_letters.split_at(self.wide_letters.partition_point(|it| it.0 <= c));
            samples.extend(seen.insert(before.last().and_then(|it| it.1)).then_some(c));
            let in_range = characters.partition_point(|&c| after.first().is_none_or(|it| c < it.0));
            characters = &characters[in_range..];
        }
        samples
    }

    /// Whether each state's `shortest` is the length of some way to finish.
    pub fn is_shortest_exact(&self) -> bool {
        self.is_plain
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
        match from.next[usize::from(self.class_of[usize::from(byte)])].load(Ordering::Acquire) {
            UNKNOWN => self.build_transition(from, byte),
            known => Ok(StateId(known)),
        }
    }

    /// The state after `text`.
    #[inline]
    pub fn after(&self, from: StateId, text: &[u8]) -> Result<StateId> {
        text.iter().try_fold(from, |state, &byte| self.next(self.state(state), byte))
    }

    /// Runs `work` under the lock, as a part of the work of the current call.
    pub(super) fn construct<T>(
        &self,
        work: impl FnOnce(&mut Construction, &mut Meter) -> Result<T>,
    ) -> Result<T> {
        // A panic elsewhere leaves the construction incomplete, never wrong.
        let it = &mut *self.construction.lock().unwrap_or_else(PoisonError::into_inner);
        let fuel = &mut Meter::mask(&self.limits);
        let result = work(it, fuel);
        let state_bytes = 2 * size_of::<State>() + self.classes.len() * size_of::<AtomicU32>();
        let bytes = size_of::<Self>()
            + it.terms.heap_bytes()
            + it.decoder.heap_bytes()
            + it.distances.heap_bytes()
            + it.levels.heap_bytes
            + it.ids.len().max(16) * state_bytes;
        self.heap_bytes.store(bytes, Ordering::Relaxed);
        fuel.spend(2 + std::mem::take(&mut it.terms.work))?;
        result
    }

    #[cold]
    fn build_transition(&self, from: &State, byte: u8) -> Result<StateId> {
        let class = usize::from(self.class_of[usize::from(byte)]);
        let is_between = matches!(from.place, Place::Between { .. });
        let letter = self.direct_letters[class].filter(|_| is_between);
        let between = Place::Between { counts: self.counting != Counting::Nothing };
        let target = match from.first.contains(byte) {
            false => StateId::DEAD,
            true => self.construct(|it, fuel| {
                let decoded = match from.place {
                    Place::Within(prefix) => it.decoder.step(prefix, byte, &mut it.terms.work),
                    Place::BeforeQuote => {
                        let counts = self.counting == Counting::Bytes;
                        return self.state_of(it, from.term, Place::Between { counts }, fuel);
                    }
                    _ if byte == it.speller.quote && it.speller.is_quoted() => {
                        return self.state_of(it, EMPTY, Place::AfterQuote, fuel);
                    }
                    _ => match letter {
                        Some(letter) => Decoded::Letter(letter),
                        None => it.decoder.step(PrefixId::EMPTY, byte, &mut it.terms.work),
                    },
                };
                let (term, place) = match decoded {
                    Decoded::Invalid => return Ok(StateId::DEAD),
                    Decoded::Prefix(prefix) => (from.term, Place::Within(prefix)),
                    Decoded::Letter(letter) => (it.terms.derive(from.term, letter), between),
                };
                self.state_of(it, term, place, fuel)
            })?,
        };
        // Escapes split a letter into many classes, such as `n`, `t` and the hex digits.
        for (index, slot) in from.next.iter().enumerate() {
            if index == class || (letter.is_some() && self.direct_letters[index] == letter) {
                slot.store(target.0, Ordering::Release);
            }
        }
        Ok(target)
    }

    /// The state for `term` at `place`, which is the dead one unless some text can still follow.
    pub(super) fn state_of(
        &self,
        it: &mut Construction,
        term: TermId,
        place: Place,
        fuel: &mut Meter,
    ) -> Result<StateId> {
        if term == NOTHING {
            return Ok(StateId::DEAD);
        } else if let Some(&id) = it.ids.get(&(term, place)) {
            return Ok(id);
        }
        let (mut facts, mut at_least, mut enough) = (Facts::NOTHING, UNBOUNDED, None::<u32>);
        for way in it.ways(term, place) {
            // One text shows that the state is live, so the other ways need no search.
            if enough.is_none() {
                it.search(way.rest, Goal::AnyText, fuel)?;
            }
            let Some(distance) = it.distances.of(&it.terms, way.rest) else { continue };
            let after = |rest: u32| rest.saturating_add(way.count);
            at_least = at_least.min(after(distance.at_least));
            enough = enough.into_iter().chain(distance.enough.map(after)).min();
            facts = facts.or(&Facts::of_length(way.count, way.bytes).then(&it.terms[way.rest]));
        }
        let Some(enough) = enough else { return Ok(StateId::DEAD) };
        let most = self.limits.automaton_states;
        if self.state_count() > most {
            return Err(GrammarError::limit("an automaton's size", "automaton_states", most));
        }
        let is_between = matches!(place, Place::Between { .. });
        let first = it.first_bytes(term, place);
        let target = |&class| if (first & class).is_empty() { StateId::DEAD.0 } else { UNKNOWN };
        let index = self.states.push(State {
            accepting: place == Place::AfterQuote
                || (is_between && it.terms[term].nullable && !it.speller.is_quoted()),
            counts: match place {
                Place::Between { counts } => counts,
                _ => self.counting == Counting::Bytes,
            },
            first,
            shortest: facts.shortest,
            first_text: enough,
            lengths: match self.counting {
                Counting::Bytes => Lengths::new(at_least, enough, UNBOUNDED, Run::NONE),
                _ => Lengths::new(at_least, enough, facts.most, facts.lengths),
            },
            term,
            place,
            next: self.classes.iter().map(|class| target(class).into()).collect(),
        });
        it.terms.work += 8 + self.classes.len() / 4;
        it.ids.insert((term, place), StateId(index as u32));
        Ok(StateId(index as u32))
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
