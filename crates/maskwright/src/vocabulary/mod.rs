//! The bytes of each token, indexed for walking.

mod classes;
mod kinds;
mod memory;
mod prefix_rows;
mod row;
mod token_set;
mod trie;

use std::fmt;
use std::sync::Arc;

use maskwright_grammar::regular::{Alphabet, ByteSet};
use rustc_hash::FxHashMap;

pub(crate) use classes::{ClassTrie, Members};
pub(crate) use kinds::Kinds;
pub(crate) use memory::prefetch;
pub(crate) use row::{clear_bit, has_bit, reset_row, set_bit};
pub(crate) use token_set::{Row, TokenSet, sort_tokens};
pub(crate) use trie::{Entry, Link, Trie, TrieId, TrieNode, TrieNodeId};

use crate::Error;

/// Far above any model's, and low enough that a mistaken size cannot exhaust memory.
pub(crate) const MAX_SIZE: usize = 1 << 24;

/// A token's index in its vocabulary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TokenId(pub u32);

/// What each token id means. Immutable, and cheap to clone.
#[derive(Clone)]
pub struct Vocabulary(Arc<Tokens>);

struct Tokens {
    size: usize,
    text: Vec<u8>,
    /// Token `i` is `text[starts[i]..starts[i + 1]]`.
    starts: Vec<u32>,
    /// The texts again, where they are short: accepting a token then waits for one load, not three.
    short: Vec<ShortText>,
    special: Vec<u32>,
    special_ids: FxHashMap<Box<[u8]>, TokenId>,
    /// The special tokens by name, and the ordinary ones by text.
    names: Trie,
    trie: Trie,
    /// The ordinary tokens again, by coarse classes of characters and by fine ones.
    class_tries: [ClassTrie; 2],
    stop: Vec<TokenId>,
    alphabet: Alphabet,
    /// How often each byte occurs in one token at most.
    repeats: [u32; 256],
}

#[derive(Clone, Copy, Default)]
#[repr(align(16))]
struct ShortText {
    bytes: [u8; 15],
    /// More than `bytes` holds if the text does not fit.
    len: u8,
}

impl ShortText {
    fn of(text: &[u8]) -> Self {
        let mut short = Self { len: text.len().try_into().unwrap_or(u8::MAX), ..Self::default() };
        short.bytes.iter_mut().zip(text).for_each(|(slot, &byte)| *slot = byte);
        short
    }
}

impl Vocabulary {
    /// `tokens[i]` is the bytes of id `i`, or its name if it is special. Stop tokens are special.
    /// `size` is the width of the logits, if that is more than the number of tokens.
    pub fn new(
        tokens: Vec<Vec<u8>>,
        stop: &[TokenId],
        special: &[TokenId],
        size: Option<usize>,
    ) -> Result<Self, Error> {
        let size = size.unwrap_or(tokens.len());
        let invalid = |message: String| Err(Error::InvalidArgument(message));
        if size < tokens.len() {
            return invalid(format!(
                "size {size} is less than the number of tokens, {}",
                tokens.len()
            ));
        }
        if size > MAX_SIZE || tokens.iter().map(Vec::len).sum::<usize>() > 16 * MAX_SIZE {
            return invalid(format!(
                "a vocabulary holds at most {MAX_SIZE} ids and {} bytes",
                16 * MAX_SIZE
            ));
        }
        if stop.is_empty() {
            return invalid(
                "a vocabulary needs a stop token, or no output could ever finish".into(),
            );
        }
        if let Some(id) = stop.iter().chain(special).find(|id| id.0 as usize >= tokens.len()) {
            return invalid(format!(
                "the stop or special token id {} is not among the {} tokens",
                id.0,
                tokens.len()
            ));
        }
        let words = size.div_ceil(32);
        let mut special_bits = vec![0; words];
        stop.iter().chain(special).for_each(|&id| set_bit(&mut special_bits, id));
        let mut stop_once = Vec::new();
        stop.iter().for_each(|id| stop_once.extend((!stop_once.contains(id)).then_some(*id)));

        let text = |entry: Entry| &tokens[entry.token.0 as usize][..];
        let entries = (0..)
            .zip(&tokens)
            .map(|(id, bytes)| Entry { token: TokenId(id), len: bytes.len() as u32 });
        let (named, ordinary): (Vec<_>, Vec<_>) = entries
            .filter(|entry| entry.len > 0)
            .partition(|entry| has_bit(&special_bits, entry.token));
        let trie = |entries: &[Entry]| Trie::new(entries.iter().map(|&it| (text(it), it)));
        let alphabet = ordinary.iter().filter(|it| it.len == 1).map(|&it| text(it)[0]).collect();
        let ends = tokens.iter().scan(0, |end, bytes| {
            *end += bytes.len() as u32;
            Some(*end)
        });
        Ok(Self(Arc::new(Tokens {
            size,
            text: tokens.concat(),
            starts: [0].into_iter().chain(ends).collect(),
            short: (0..)
                .zip(&tokens)
                .map(|(id, text)| {
                    ShortText::of(if has_bit(&special_bits, TokenId(id)) { &[] } else { text })
                })
                .collect(),
            special: special_bits,
            special_ids: named
                .iter()
                .rev()
                .map(|&entry| (text(entry).into(), entry.token))
                .collect(),
            names: trie(&named),
            trie: trie(&ordinary).with_prefix_rows(),
            class_tries: [classes::COARSE, classes::FINE]
                .map(|classes| ClassTrie::new(classes, &ordinary, text, alphabet)),
            stop: stop_once,
            repeats: most_repeats(ordinary.iter().map(|&it| text(it))),
            alphabet,
        })))
    }

    /// The number of ids, padding included.
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// The number of 32-bit words in a row of a bitmask.
    pub fn bitmask_words(&self) -> usize {
        self.0.special.len()
    }

    /// The tokens that end an output.
    pub fn stop_token_ids(&self) -> &[TokenId] {
        &self.0.stop
    }

    /// A token's bytes, or its name if it is special. Padding is empty; an id out of range has none.
    pub fn token_bytes(&self, id: TokenId) -> Option<&[u8]> {
        ((id.0 as usize) < self.size()).then(|| self.bytes(id))
    }

    /// Whether the token is a name rather than text.
    pub fn is_special(&self, id: TokenId) -> bool {
        (id.0 as usize) < self.size() && has_bit(&self.0.special, id)
    }

    /// The special token of this name, or else the first ordinary token with this text.
    #[doc(hidden)]
    pub fn find(&self, name: &[u8]) -> Option<TokenId> {
        self.0.special_ids.get(name).copied().or_else(|| self.with_text(name).next())
    }

    /// The ordinary tokens that start with `prefix`.
    #[doc(hidden)]
    pub fn extensions(&self, prefix: &[u8]) -> impl Iterator<Item = TokenId> + use<'_> {
        let trie = self.trie();
        trie.find(prefix)
            .into_iter()
            .flat_map(|id| trie.through(trie.node(id)))
            .map(|entry| entry.token)
    }

    pub(crate) fn with_text(&self, text: &[u8]) -> impl Iterator<Item = TokenId> + use<'_> {
        let trie = self.trie();
        trie.find(text).into_iter().flat_map(|id| trie.at(trie.node(id))).map(|entry| entry.token)
    }

    /// The special token with the longest name that `text` starts with.
    pub(crate) fn special_prefix(&self, text: &[u8]) -> Option<Entry> {
        self.0.names.prefixes(text).last()
    }

    #[inline]
    pub(crate) fn bytes(&self, id: TokenId) -> &[u8] {
        match self.0.starts.get(id.0 as usize..id.0 as usize + 2) {
            Some(&[start, end]) => &self.0.text[start as usize..end as usize],
            _ => &[],
        }
    }

    /// What the token adds to the output.
    #[inline]
    pub(crate) fn text(&self, id: TokenId) -> &[u8] {
        let Some(short) = self.0.short.get(id.0 as usize) else { return &[] };
        short.bytes.get(..short.len.into()).unwrap_or_else(|| self.bytes(id))
    }

    /// The text of an entry of an ordinary token.
    #[inline]
    pub(crate) fn suffix(&self, entry: Entry) -> &[u8] {
        let bytes = self.text(entry.token);
        &bytes[bytes.len() - entry.len as usize..]
    }

    #[inline]
    pub(crate) fn is_stop(&self, id: TokenId) -> bool {
        self.0.stop.contains(&id)
    }

    #[inline]
    pub(crate) fn check(&self, id: TokenId) -> Result<(), Error> {
        if (id.0 as usize) < self.size() {
            Ok(())
        } else {
            Err(Error::TokenOutOfRange { id: id.0, size: self.size() })
        }
    }

    #[inline]
    pub(crate) fn trie(&self) -> &Trie {
        &self.0.trie
    }

    /// No ordinary token has more of `bytes`.
    pub(crate) fn most_in_a_token(&self, bytes: ByteSet) -> u32 {
        let repeats = bytes.iter().map(|byte| self.0.repeats[usize::from(byte)]);
        repeats.fold(0, u32::saturating_add).min(self.trie().node(Trie::ROOT).height)
    }

    /// The coarsest comes first.
    pub(crate) fn class_tries(&self) -> &[ClassTrie] {
        &self.0.class_tries
    }

    /// The bytes that are tokens by themselves. Only these can be supplied wherever they are due.
    pub(crate) fn alphabet(&self) -> Alphabet {
        self.0.alphabet
    }
}

fn most_repeats<'a>(texts: impl Iterator<Item = &'a [u8]>) -> [u32; 256] {
    let (mut most, mut counts) = ([0; 256], [0; 256]);
    for text in texts {
        let bytes = text.iter().map(|&byte| usize::from(byte));
        bytes.clone().for_each(|byte| counts[byte] += 1);
        bytes.for_each(|byte| most[byte] = std::mem::take(&mut counts[byte]).max(most[byte]));
    }
    most
}

impl fmt::Debug for Vocabulary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Vocabulary")
            .field("size", &self.0.size)
            .field("stop", &self.0.stop)
            .finish_non_exhaustive()
    }
}
