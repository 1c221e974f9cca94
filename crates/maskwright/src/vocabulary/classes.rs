//! The vocabulary again, with characters that few patterns tell apart merged into *classes*.
//!
//! " the" and " and" both spell space, lower, lower, lower. An automaton that treats all lower-case
//! letters alike need run that once for the thousands of tokens that spell it. Llama 3's trie has
//! 274,520 nodes over bytes, and about 17,000 over the classes of [`FINE`].

use std::collections::BTreeSet;

use maskwright_grammar::regular::{Alphabet, ByteSet};
use regex_syntax::hir::{Class, ClassUnicodeRange, HirKind};

use super::{Entry, Trie};

/// For terminals that take nearly any text, as strings and comments do.
pub(super) const COARSE: &[&str] = &[r#"[^\s\p{Cc}\ufeff"\\]"#];

/// For names, numbers and words. Each ASCII punctuation mark stays apart, since patterns differ
/// most in those. A character belongs to the first class that holds it.
pub(super) const FINE: &[&str] =
    &["[a-z]", "[A-Z]", "[0-9]", r"\p{L}", r"\p{M}", r"[^\s\p{Cc}\p{ASCII}\ufeff]"];

/// A trie whose edges are *symbols*: classes, or the bytes of a character that is in no class.
#[derive(Debug)]
pub(crate) struct ClassTrie {
    pub trie: Trie,
    /// The characters of each class that occur in tokens, in order. A class is split by the
    /// length of its characters, so that all tokens at a node have the same number of bytes.
    pub members: Vec<Members>,
    /// The ASCII bytes that are in a class, and so have no edge of their own.
    pub merged: ByteSet,
}

#[derive(Debug)]
pub(crate) struct Members {
    pub characters: Vec<char>,
    /// The first byte of each.
    pub first: ByteSet,
}

impl Members {
    fn of(characters: BTreeSet<char>) -> Self {
        let first = characters.iter().map(|c| c.encode_utf8(&mut [0; 4]).as_bytes()[0]).collect();
        Self { characters: Vec::from_iter(characters), first }
    }
}

impl ClassTrie {
    /// Classes are numbered from this symbol on. Letters are always merged, so theirs are free.
    pub const FIRST_CLASS: u8 = b'a';

    /// Whether `bytes` hold a part of some class, and the whole of none, as a keyword's first do.
    pub fn splits_every_class(&self, bytes: ByteSet) -> bool {
        let is_whole = |it: &Members| !it.first.is_empty() && (it.first & !bytes).is_empty();
        !(bytes & self.merged).is_empty() && !self.members.iter().any(is_whole)
    }

    pub(super) fn new<'a>(
        classes: &[&str],
        entries: &[Entry],
        text: impl Fn(Entry) -> &'a [u8],
        alphabet: Alphabet,
    ) -> Self {
        let classes = Vec::from_iter(classes.iter().map(|pattern| ranges(pattern)));
        let holds = |ranges: &Vec<ClassUnicodeRange>, c: char| {
            ranges.get(ranges.partition_point(|it| it.end() < c)).is_some_and(|it| it.start() <= c)
        };
        let mut members = vec![BTreeSet::new(); 4 * classes.len()];
        // Tokens repeat a few thousand characters, so each is looked up once.
        let mut known = rustc_hash::FxHashMap::default();
        let mut symbol_of = |c: char, bytes: &[u8]| {
            *known.entry(c).or_insert_with(|| {
                // Past ASCII, an automaton cannot see which members the alphabet fails to spell.
                let is_spelled = c.is_ascii() || bytes.iter().all(|&byte| alphabet.contains(byte));
                let class = classes.iter().position(|it| is_spelled && holds(it, c))?;
                members[4 * class + bytes.len() - 1].insert(c);
                Some(Self::FIRST_CLASS + (4 * class + bytes.len() - 1) as u8)
            })
        };
        let (mut symbols, mut spellings) = (Vec::new(), Vec::new());
        for &entry in entries {
            let start = symbols.len();
            for chunk in text(entry).utf8_chunks() {
                for (at, c) in chunk.valid().char_indices() {
                    let bytes = &chunk.valid().as_bytes()[at..at + c.len_utf8()];
                    match symbol_of(c, bytes) {
                        Some(symbol) => symbols.push(symbol),
                        None => symbols.extend(bytes),
                    }
                }
                symbols.extend(chunk.invalid());
            }
            spellings.push((start..symbols.len(), entry));
        }
        let spelled = spellings.into_iter().map(|(range, entry)| (&symbols[range], entry));
        let is_merged = |&byte: &u8| classes.iter().any(|it| holds(it, byte.into()));
        Self {
            trie: Trie::new(spelled).with_prefix_rows(),
            members: members.into_iter().map(Members::of).collect(),
            merged: (0..0x80).filter(is_merged).collect(),
        }
    }
}

fn ranges(pattern: &str) -> Vec<ClassUnicodeRange> {
    match regex_syntax::parse(pattern).map(|hir| hir.into_kind()) {
        Ok(HirKind::Class(Class::Unicode(class))) => class.ranges().to_vec(),
        _ => unreachable!("`{pattern}` is a class of characters"),
    }
}
