//! Reads bytes as *letters*: sets of characters that no class of a terminal tells apart.
//!
//! `\w` has 750 ranges, and hundreds of states between the bytes of one character. As letters it is
//! a handful. Derivatives and searches only ever see letters, and the states within a character
//! are worked out here, once for all the places where the terminal reads one.

use std::sync::Arc;

use regex_syntax::hir::ClassUnicodeRange;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::classes;
use super::spelling::{Speller, one};
use super::terms::Terms;
use super::{ByteSet, CharClass};
use crate::Result;
use crate::work::Meter;

/// A letter, as one of its characters, and the fewest bytes that it takes or still takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Letter {
    pub sample: char,
    pub bytes: u32,
}

/// Some first bytes of a character.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct PrefixId(u32);

impl PrefixId {
    pub const EMPTY: Self = Self(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Decoded {
    Invalid,
    Prefix(PrefixId),
    Letter(char),
}

/// The end of one way to spell a letter: a byte of `head`, and then the suffix `tail`, if any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Suffix {
    head: ByteSet,
    tail: Option<u32>,
    letter: Letter,
}

#[derive(Debug)]
pub(super) struct Prefix {
    suffixes: Arc<[u32]>,
    /// The bytes that may come next.
    pub first: ByteSet,
    /// The letters that the character may turn out to be.
    pub letters: Vec<Letter>,
}

#[derive(Debug, Default)]
pub(super) struct Decoder {
    /// Where each range of characters past ASCII starts, and its letter if it has one. Sorted.
    pub wide_letters: Vec<(char, Option<char>)>,
    suffixes: Vec<Suffix>,
    prefixes: Vec<Prefix>,
    ids: FxHashMap<Arc<[u32]>, PrefixId>,
    steps: FxHashMap<(PrefixId, u8), Decoded>,
}

impl Decoder {
    pub fn new(terms: &Terms, speller: Speller, fuel: &mut Meter) -> Result<Self> {
        let mut decoder = Self::default();
        let used = terms.ascii_classes().fold(ByteSet::NONE, |all, set| all | set);
        let (mut starts, mut ids) = (Vec::new(), FxHashMap::default());
        let mut add = |sample, path: &[ByteSet]| {
            starts.extend(path.iter().rev().zip(1..).fold(None, |tail, (&head, bytes)| {
                let suffix = Suffix { head, tail, letter: Letter { sample, bytes } };
                Some(*ids.entry(suffix).or_insert_with(|| {
                    decoder.suffixes.push(suffix);
                    decoder.suffixes.len() as u32 - 1
                }))
            }));
        };
        for set in partition_bytes(used, terms.ascii_classes()) {
            let Some(sample) = set.first().map(char::from) else { continue };
            if (set & (speller.escaped | !speller.direct)).is_empty() {
                add(sample, &[set]);
                continue;
            }
            let class =
                CharClass::new(set.iter().map(|it| ClassUnicodeRange::new(it.into(), it.into())));
            speller.paths(&class).iter().for_each(|path| add(sample, path));
        }
        let wide = &terms.wide_classes[1..];
        let all_wide = CharClass::new(wide.iter().flat_map(CharClass::iter).copied());
        for ranges in if wide.is_empty() { Vec::new() } else { partition_characters(wide, fuel)? } {
            let sample = ranges[0].start();
            let is_used = classes::holds(&all_wide, sample);
            let letter = is_used.then_some(sample);
            decoder.wide_letters.extend(ranges.iter().map(|range| (range.start(), letter)));
            if is_used {
                fuel.spend(16 * ranges.len())?;
                speller.paths(&CharClass::new(ranges)).iter().for_each(|path| add(sample, path));
            }
        }
        decoder.wide_letters.sort_unstable();
        decoder.prefix_of(&starts);
        Ok(decoder)
    }

    /// Sets of bytes that no step tells apart.
    pub fn byte_classes(&self, speller: Speller) -> Vec<ByteSet> {
        let quote = speller.is_quoted().then(|| one(speller.quote));
        let mut seen = FxHashSet::with_capacity_and_hasher(56, Default::default());
        let heads = self.suffixes.iter().map(|suffix| suffix.head).filter(|&it| seen.insert(it));
        partition_bytes(ByteSet::ALL, heads.chain(quote))
    }

    /// The most bytes that one way to spell a character has.
    pub fn longest_spelling(&self) -> u32 {
        self.suffixes.iter().map(|suffix| suffix.letter.bytes).max().unwrap_or(1)
    }

    pub fn prefix(&self, id: PrefixId) -> &Prefix {
        &self.prefixes[id.0 as usize]
    }

    /// Every letter that can be spelled.
    pub fn letters(&self) -> &[Letter] {
        &self.prefix(PrefixId::EMPTY).letters
    }

    /// The letter that `byte` spells by itself.
    pub fn direct_letter(&self, byte: u8) -> Option<char> {
        let mut starts =
            self.prefix(PrefixId::EMPTY).suffixes.iter().map(|&id| &self.suffixes[id as usize]);
        starts
            .find(|it| it.head.contains(byte))
            .filter(|it| it.tail.is_none())
            .map(|it| it.letter.sample)
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&self.suffixes[..])
            + 3 * size_of_val(&self.prefixes[..])
            + 16 * self.steps.capacity()
    }

    /// What `byte` makes of `from`. Adds the steps that this takes to `work`.
    pub fn step(&mut self, from: PrefixId, byte: u8, work: &mut usize) -> Decoded {
        if let Some(&known) = self.steps.get(&(from, byte)) {
            return known;
        }
        let suffixes = self.prefix(from).suffixes.iter().map(|&id| &self.suffixes[id as usize]);
        *work += suffixes.len() / 8;
        let mut tails = SmallVec::<[u32; 16]>::new();
        let mut decoded = Decoded::Invalid;
        for suffix in suffixes.filter(|suffix| suffix.head.contains(byte)) {
            match suffix.tail {
                Some(tail) => tails.push(tail),
                None => decoded = Decoded::Letter(suffix.letter.sample),
            }
        }
        if !tails.is_empty() {
            tails.sort_unstable();
            tails.dedup();
            decoded = Decoded::Prefix(self.prefix_of(&tails));
        }
        self.steps.insert((from, byte), decoded);
        decoded
    }

    fn prefix_of(&mut self, suffixes: &[u32]) -> PrefixId {
        if let Some(&known) = self.ids.get(suffixes) {
            return known;
        }
        let each = || suffixes.iter().map(|&id| &self.suffixes[id as usize]);
        let first = each().fold(ByteSet::NONE, |all, suffix| all | suffix.head);
        let mut letters = Vec::from_iter(each().map(|suffix| suffix.letter));
        letters.sort_unstable();
        letters.dedup_by_key(|letter| letter.sample);
        let (id, suffixes) = (PrefixId(self.prefixes.len() as u32), Arc::<[u32]>::from(suffixes));
        self.ids.insert(suffixes.clone(), id);
        self.prefixes.push(Prefix { suffixes, first, letters });
        id
    }
}

/// The coarsest partition of `all` that splits none of its parts across one of `sets`.
fn partition_bytes(all: ByteSet, sets: impl Iterator<Item = ByteSet>) -> Vec<ByteSet> {
    let mut classes = Vec::with_capacity(32);
    classes.push(all);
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

/// Splits all characters into sets that none of `classes` tells apart.
pub(super) fn partition_characters(
    classes: &[CharClass],
    meter: &mut Meter,
) -> Result<Vec<Vec<ClassUnicodeRange>>> {
    let bounds = |range: &ClassUnicodeRange| [u32::from(range.start()), u32::from(range.end()) + 1];
    let mut cuts: Vec<_> = classes.iter().flat_map(CharClass::iter).flat_map(bounds).collect();
    cuts.extend([0, u32::from(char::MAX) + 1]);
    cuts.sort_unstable();
    cuts.dedup();
    // For each piece between two cuts, the classes that hold it.
    let mut members = vec![SmallVec::<[u32; 4]>::new(); cuts.len() - 1];
    for (index, class) in (0..).zip(classes) {
        for range in class.iter() {
            let [low, high] = bounds(range).map(|bound| cuts.partition_point(|&cut| cut < bound));
            meter.spend(high - low)?;
            members[low..high].iter_mut().for_each(|classes| classes.push(index));
        }
    }
    let (mut numbers, mut letters) = (FxHashMap::default(), Vec::new());
    for (piece, signature) in cuts.windows(2).zip(members) {
        if let Some(range) = classes::code_points(piece[0], piece[1] - 1) {
            let number = *numbers.entry(signature).or_insert(letters.len());
            letters.resize(numbers.len(), Vec::new());
            letters[number].push(range);
        }
    }
    Ok(letters)
}
