//! The ways to write a character as bytes: in UTF-8, or within a quoted string.

use regex_syntax::utf8::Utf8Sequences;
use smallvec::{SmallVec, smallvec};

use super::{Alphabet, ByteSet, CharClass, Escapes, Spelling};

/// Each character that has a short escape, apart from the quote, and the letter that stands for it.
const SHORT_ESCAPES: [(u8, u8); 6] =
    [(b'\\', b'\\'), (8, b'b'), (12, b'f'), (b'\n', b'n'), (b'\r', b'r'), (b'\t', b't')];

/// One way to write some characters: a set of bytes for each position.
pub(super) type Path = SmallVec<[ByteSet; 4]>;

/// A spelling, for a vocabulary that can write only some bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Speller {
    pub spelling: Spelling,
    pub alphabet: Alphabet,
    /// What a text stands between, if it is quoted.
    pub quote: u8,
    /// The ASCII characters that are written as themselves.
    pub direct: ByteSet,
    /// The characters that have an escape, each by its first byte in UTF-8.
    pub escaped: ByteSet,
}

impl Speller {
    pub fn new(spelling: Spelling, alphabet: Alphabet) -> Self {
        let (quote, escapes) = spelling.quoting().unzip();
        let quote = quote.unwrap_or(b'"');
        let special = ByteSet::range(0..=0x1f) | one(quote) | one(b'\\');
        let (indirect, escaped) = match escapes {
            None => (ByteSet::NONE, ByteSet::NONE),
            Some(Escapes::Canonical) => (special, special),
            Some(Escapes::NonAscii) => (special, special | !ByteSet::ASCII),
            Some(Escapes::Any) => (special, ByteSet::ALL),
        };
        Self { spelling, alphabet, quote, direct: ByteSet::ASCII & alphabet & !indirect, escaped }
    }

    pub fn is_quoted(&self) -> bool {
        self.spelling != Spelling::Utf8
    }

    /// Every way to write one character of `class`. No way is the start of another.
    pub fn paths(&self, class: &CharClass) -> Vec<Path> {
        let ascii = ascii_part(class);
        let mut paths = vec![smallvec![ascii & self.direct]];
        for range in class.iter().filter(|range| !range.end().is_ascii()) {
            let sequences = Utf8Sequences::new(range.start().max('\u{80}'), range.end());
            paths.extend(sequences.map(|bytes| {
                bytes.into_iter().map(|b| ByteSet::range(b.start..=b.end)).collect::<Path>()
            }));
        }
        if let Some((quote, escapes)) = self.spelling.quoting() {
            push_escapes(class, ascii, quote, escapes, &mut paths);
        }
        paths.retain_mut(|path| {
            path.iter_mut().for_each(|set| *set = *set & self.alphabet);
            !path.iter().any(ByteSet::is_empty)
        });
        paths
    }
}

pub(super) fn ascii_part(class: &CharClass) -> ByteSet {
    let ranges = class.iter().take_while(|range| range.start().is_ascii());
    ranges.fold(ByteSet::NONE, |all, range| {
        all | ByteSet::range(range.start() as u8..=range.end().min('\x7f') as u8)
    })
}

pub(super) fn one(byte: u8) -> ByteSet {
    ByteSet::from_iter([byte])
}

/// Adds the backslash spellings of `class`, whose ASCII part is `ascii`.
fn push_escapes(
    class: &CharClass,
    ascii: ByteSet,
    quote: u8,
    escapes: Escapes,
    paths: &mut Vec<Path>,
) {
    let mut short: ByteSet =
        SHORT_ESCAPES.iter().filter(|pair| ascii.contains(pair.0)).map(|pair| pair.1).collect();
    short = short | (ascii & one(quote));
    if escapes == Escapes::Any {
        short = short | (ascii & one(b'/'));
    } else {
        let has_short: ByteSet = SHORT_ESCAPES.iter().map(|pair| pair.0).collect();
        for high in 0..2 {
            let controls = ascii & ByteSet::range(16 * high..=16 * high + 15) & !has_short;
            let low =
                controls.iter().map(|byte| b"0123456789abcdef"[usize::from(byte & 15)]).collect();
            if !controls.is_empty() {
                let head = [b'\\', b'u', b'0', b'0', b'0' + high].map(one);
                paths.push(head.into_iter().chain([low]).collect());
            }
        }
    }
    if !short.is_empty() {
        paths.push(smallvec![one(b'\\'), short]);
    }
    let lowest = match escapes {
        Escapes::Canonical => return,
        Escapes::NonAscii => 0x80,
        Escapes::Any => 0,
    };
    for range in class.iter() {
        let clip = |low: u32, high: u32| {
            (u32::from(range.start()).max(low), u32::from(range.end()).min(high))
        };
        paths.extend(
            [clip(lowest, 0xd7ff), clip(0xe000, 0xffff)].into_iter().flat_map(unit_escapes),
        );
        let (low, high) = clip(0x1_0000, 0x10_ffff);
        if low <= high {
            for digits in digit_ranges(low - 0x1_0000, high - 0x1_0000, 10, 2) {
                let unit =
                    |base: u32, (low, high): (u32, u32)| unit_escapes((base + low, base + high));
                for lead in unit(0xd800, digits[0]) {
                    paths.extend(
                        unit(0xdc00, digits[1])
                            .map(|trail| lead.iter().copied().chain(trail).collect()),
                    );
                }
            }
        }
    }
}

/// The `\uXXXX` spellings of a range of UTF-16 units.
fn unit_escapes((low, high): (u32, u32)) -> impl Iterator<Item = Path> {
    let hex = |(low, high): (u32, u32)| {
        let digits = &b"0123456789abcdef"[low as usize..=high as usize];
        digits.iter().flat_map(|&digit| [digit, digit.to_ascii_uppercase()]).collect()
    };
    let spell = move |digits: Digits| {
        [one(b'\\'), one(b'u')].into_iter().chain(digits.into_iter().map(hex)).collect()
    };
    digit_ranges(low, high, 4, 4).into_iter().map(spell)
}

/// A range for each digit, the most significant first.
type Digits = SmallVec<[(u32, u32); 4]>;

/// Covers `low..=high` with products of ranges of `count` digits, each of `bits` bits.
fn digit_ranges(mut low: u32, high: u32, bits: u32, count: u32) -> Vec<Digits> {
    let mut products = Vec::new();
    let span = |digits: u32| (1u32 << (bits * digits)) - 1;
    while low <= high {
        let free = (0..count)
            .rev()
            .find(|&digits| low & span(digits) == 0 && low | span(digits) <= high)
            .unwrap_or(0);
        let end = (low | span(free + 1)).min(((high + 1) & !span(free)) - 1);
        let digit = |value: u32, place: u32| value >> (bits * place) & span(1);
        products
            .push((0..count).rev().map(|place| (digit(low, place), digit(end, place))).collect());
        low = end + 1;
    }
    products
}
