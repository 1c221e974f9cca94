//! A terminal, byte by byte: decodes each character, and searches for a way to finish.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

use maskwright_grammar::regular::{Escapes, Spelling, Terminal, Window};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::dfa::{Dfa, Letters};

/// Past this bound on a length the oracle gives up on a case.
const LONGEST: u32 = 300;

/// A place in a terminal's text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Place {
    quotes: u8,
    state: usize,
    /// Stops at the window's minimum if there is no maximum.
    length: u32,
    /// The bytes of an unfinished character.
    pending: Vec<u8>,
}

type Steps = Rc<[(u8, Place)]>;
/// Letters, each with the length of its first spelling in byte order. In UTF-8 none is shorter.
type Completions = BTreeMap<usize, usize>;

enum Decoded {
    Char(char),
    /// More bytes can only make a character of this range.
    Partial(RangeInclusive<u32>),
    Invalid,
}

pub struct Spelled {
    pub terminal: Terminal,
    alphabet: Vec<u8>,
    letters: Letters,
    dfa: Dfa,
    completions: RefCell<FxHashMap<Vec<u8>, Rc<Completions>>>,
    steps: RefCell<FxHashMap<Place, Steps>>,
    live: RefCell<FxHashMap<Place, bool>>,
    within: RefCell<FxHashMap<(Place, u32), bool>>,
}

impl Spelled {
    pub fn new(terminal: &Terminal, alphabet: &[u8]) -> Option<Self> {
        let Window { min, max } = terminal.length;
        if min.max(terminal.max_tokens.unwrap_or(0)) > LONGEST || (LONGEST..u32::MAX).contains(&max)
        {
            return None;
        }
        let letters = Letters::of(&terminal.language);
        let dfa = Dfa::new(&terminal.language, &letters)?;
        let (completions, steps, live, within) = Default::default();
        Some(Self {
            terminal: terminal.clone(),
            alphabet: alphabet.into(),
            letters,
            dfa,
            completions,
            steps,
            live,
            within,
        })
    }

    fn is_quoted(&self) -> bool {
        self.terminal.spelling != Spelling::Utf8
    }

    fn quote(&self) -> u8 {
        if matches!(self.terminal.spelling, Spelling::SingleQuoted(_)) { b'\'' } else { b'"' }
    }

    pub fn is_final(&self, place: &Place) -> bool {
        if self.is_quoted() { place.quotes == 2 } else { self.may_end(place) }
    }

    fn may_end(&self, place: &Place) -> bool {
        place.pending.is_empty()
            && self.dfa.accepting[place.state]
            && place.length >= self.terminal.length.min
    }

    /// The place after `byte`, if the text can be finished from there.
    pub fn step(&self, place: &Place, byte: u8) -> Option<Place> {
        self.alphabet.binary_search(&byte).ok()?;
        let next = match place.quotes {
            2 => return None,
            0 if self.is_quoted() => {
                (byte == self.quote()).then(|| Place { quotes: 1, ..place.clone() })?
            }
            1 if byte == self.quote() && self.may_end(place) => {
                return Some(Place { quotes: 2, ..Place::default() });
            }
            _ => {
                let pending = [&place.pending[..], &[byte]].concat();
                match self.decode(&pending) {
                    Decoded::Char(c) => self.after(place, self.letters.letter(c.into()))?,
                    Decoded::Partial(_) => Place { pending, ..*place },
                    Decoded::Invalid => return None,
                }
            }
        };
        self.is_live(&next).then_some(next)
    }

    /// Each byte that may come next, and the place after it.
    pub fn steps(&self, place: &Place) -> Steps {
        let step = |&byte| Some((byte, self.step(place, byte)?));
        let mut known = self.steps.borrow_mut();
        known
            .entry(place.clone())
            .or_insert_with(|| self.alphabet.iter().filter_map(step).collect())
            .clone()
    }

    fn after(&self, place: &Place, letter: usize) -> Option<Place> {
        let window = self.terminal.length;
        let length = if window.max == u32::MAX {
            window.min.min(place.length + 1)
        } else {
            place.length + 1
        };
        let state = self.dfa.next[place.state][letter];
        (length <= window.max).then_some(Place {
            quotes: place.quotes,
            state,
            length,
            pending: Vec::new(),
        })
    }

    pub fn is_live(&self, start: &Place) -> bool {
        if self.is_quoted() && !self.alphabet.contains(&self.quote()) {
            return false;
        }
        let mut known = self.live.borrow_mut();
        if let Some(&live) = known.get(start) {
            return live;
        }
        let (mut seen, mut pending) = (FxHashSet::default(), vec![start.clone()]);
        let live = loop {
            let Some(place) = pending.pop() else { break false };
            match known.get(&place) {
                Some(&false) => continue,
                Some(&true) => break true,
                None if self.may_end(&place) => break true,
                None => {}
            }
            let letters = self.completions(&place);
            let next = letters.keys().filter_map(|&letter| self.after(&place, letter));
            pending.extend(next.filter(|next| seen.insert(next.clone())));
        };
        if !live {
            known.extend(seen.into_iter().map(|place| (place, false)));
        }
        known.insert(start.clone(), live);
        live
    }

    /// The letters that can come next, or finish the character that has begun.
    fn completions(&self, place: &Place) -> Rc<Completions> {
        let mut known = self.completions.borrow_mut();
        let letters = known.entry(place.pending.clone()).or_insert_with_key(|bytes| {
            let mut letters = Completions::new();
            self.complete(&mut bytes.clone(), &mut letters);
            letters.into()
        });
        letters.clone()
    }

    /// Finds the letters that have a spelling which starts with `bytes`.
    fn complete(&self, bytes: &mut Vec<u8>, found: &mut Completions) {
        for &byte in &self.alphabet {
            bytes.push(byte);
            match self.decode(bytes) {
                Decoded::Char(c) => {
                    found.entry(self.letters.letter(c.into())).or_insert(bytes.len());
                }
                Decoded::Partial(range) if !range.is_empty() => {
                    let mut letters =
                        self.letters.letter(*range.start())..=self.letters.letter(*range.end());
                    if letters.any(|letter| !found.contains_key(&letter)) {
                        self.complete(bytes, found);
                    }
                }
                _ => {}
            }
            bytes.pop();
        }
    }

    /// Whether the text, which is plain UTF-8, can be finished in `count` more bytes.
    pub fn finishes_within(&self, place: &Place, count: u32) -> bool {
        assert!(!self.is_quoted(), "only plain text has a cap in tokens");
        if self.is_final(place) || count == 0 {
            return self.is_final(place);
        }
        let question = (place.clone(), count);
        if let Some(&known) = self.within.borrow().get(&question) {
            return known;
        }
        let answer = self.completions(place).iter().any(|(&letter, &length)| {
            let left = count.checked_sub((length - place.pending.len()) as u32);
            left.zip(self.after(place, letter))
                .is_some_and(|(left, next)| self.finishes_within(&next, left))
        });
        self.within.borrow_mut().insert(question, answer);
        answer
    }

    fn decode(&self, bytes: &[u8]) -> Decoded {
        match (self.terminal.spelling, bytes[0]) {
            (Spelling::Utf8, _) => decode_utf8(bytes),
            (Spelling::Json(escapes) | Spelling::SingleQuoted(escapes), b'\\') => {
                decode_escape(&bytes[1..], self.quote(), escapes)
            }
            (_, byte) if byte < b' ' || byte == self.quote() => Decoded::Invalid,
            _ => decode_utf8(bytes),
        }
    }
}

fn decode_utf8(bytes: &[u8]) -> Decoded {
    match std::str::from_utf8(bytes) {
        Ok(text) => text.chars().next().map_or(Decoded::Invalid, Decoded::Char),
        Err(error) if error.error_len().is_some() => Decoded::Invalid,
        Err(_) => {
            let length = bytes[0].leading_ones() as usize;
            let lead = u32::from(bytes[0]) & (0x7f >> length);
            let known =
                bytes[1..].iter().fold(lead, |code, &byte| code << 6 | u32::from(byte & 0x3f));
            let open_bits = 6 * (length - bytes.len());
            Decoded::Partial(known << open_bits..=((known + 1) << open_bits) - 1)
        }
    }
}

/// Decodes what follows a backslash.
fn decode_escape(bytes: &[u8], quote: u8, escapes: Escapes) -> Decoded {
    const SHORT: [(u8, char); 6] =
        [(b'\\', '\\'), (b'b', '\x08'), (b'f', '\x0c'), (b'n', '\n'), (b'r', '\r'), (b't', '\t')];
    let digits = match bytes {
        [] => return Decoded::Partial(0..=char::MAX.into()),
        [byte] if *byte == quote => return Decoded::Char(quote.into()),
        [b'/'] if escapes == Escapes::Any => return Decoded::Char('/'),
        [b'u', digits @ ..] => digits,
        _ => {
            return SHORT
                .iter()
                .find(|short| [short.0] == bytes)
                .map_or(Decoded::Invalid, |short| Decoded::Char(short.1));
        }
    };
    // The least and the greatest value of four digits of which only the first few are known.
    let unit = |digits: &[u8]| {
        let known = digits
            .iter()
            .try_fold(0, |code, &digit| Some(code * 16 + char::from(digit).to_digit(16)?))?;
        let open_bits = 4 * (4 - digits.len());
        Some((known << open_bits, ((known + 1) << open_bits) - 1))
    };
    let (first, rest) = digits.split_at(digits.len().min(4));
    let Some((low, high)) = unit(first) else { return Decoded::Invalid };
    if escapes == Escapes::Canonical && low >= 0x20 {
        return Decoded::Invalid;
    }
    if low < high {
        let (low, high) =
            if low < 0xdc00 && high >= 0xd800 { (low, char::MAX.into()) } else { (low, high) };
        return Decoded::Partial(low..=high);
    }
    if let Some(c) = char::from_u32(low) {
        let canonical = c < ' '
            && SHORT.iter().all(|short| short.1 != c)
            && !first.iter().any(u8::is_ascii_uppercase);
        let allowed = canonical || escapes == Escapes::Any || !c.is_ascii();
        return if allowed { Decoded::Char(c) } else { Decoded::Invalid };
    }
    let (prefix, second) = rest.split_at(rest.len().min(2));
    match unit(second) {
        Some((least, most))
            if low < 0xdc00 && b"\\u".starts_with(prefix) && least < 0xe000 && most >= 0xdc00 =>
        {
            let code =
                |unit: u32| 0x10000 + ((low - 0xd800) << 10) + unit.clamp(0xdc00, 0xdfff) - 0xdc00;
            match char::from_u32(code(least)) {
                Some(c) if least == most => Decoded::Char(c),
                _ => Decoded::Partial(code(least)..=code(most)),
            }
        }
        _ => Decoded::Invalid,
    }
}
