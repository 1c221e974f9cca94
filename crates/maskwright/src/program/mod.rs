//! A grammar bound to a vocabulary: a pushdown automaton in which every path can be finished.

mod follow;
mod lower;
mod reach;
mod resolve;

use std::ops::{Index, Range};
use std::sync::{Arc, OnceLock};

use maskwright_grammar::regular::{ByteSet, Window};

pub(crate) use resolve::Names;

use crate::tables::SharedAutomaton;
use crate::vocabulary::{TokenId, TokenSet};

macro_rules! ids {
    ($($id:ident indexes $field:ident of $output:ty;)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub(crate) struct $id(pub u32);

        impl Index<$id> for Program {
            type Output = $output;

            #[inline]
            fn index(&self, id: $id) -> &$output {
                &self.$field[id.0 as usize]
            }
        }
    )*};
}

ids! {
    NodeId indexes nodes of Node;
    TextId indexes texts of Text;
    TokensId indexes token_sets of TokenSet;
    ListId indexes lists of List;
}

impl NodeId {
    pub const END: Self = Self(0);
    pub const RETURN: Self = Self(1);
    pub const NOWHERE: Self = Self(2);
}

/// A range of one of the program's vectors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn of(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Node {
    /// The output is complete.
    End,
    /// Goes on at each caller of this frame.
    Return,
    /// Reads one of these words, which are sorted, and goes on at its node.
    Words(Span),
    /// Reads a text of a terminal.
    Text {
        text: TextId,
        next: NodeId,
    },
    /// Reads one whole token.
    Token {
        tokens: TokensId,
        next: NodeId,
    },
    /// Goes on at each of these branches.
    Fork(Span),
    /// Opens a frame with a register of its own. If `next` is the return, it pushes nothing.
    Call {
        entry: NodeId,
        next: NodeId,
    },
    Mark {
        label: u32,
        next: NodeId,
    },
    /// The entry of a frame whose register counts the times through `body`.
    Count {
        body: NodeId,
        times: Window,
    },
    /// The end of that body.
    Tally(NodeId),
    /// The entry of a frame whose register records a list's members, and the end of each member.
    Gap(ListId),
    /// Starts each key that may come next.
    Key(ListId),
    /// Reads a declared key.
    Declared(ListId),
    /// Reads an undeclared key of one class.
    Other {
        list: ListId,
        class: u32,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Word {
    text: Span,
    /// [`NodeId::NOWHERE`] for a key that is only there to be excluded.
    pub next: NodeId,
    /// For a key, its place in the order of declaration.
    pub place: u32,
}

#[derive(Debug)]
pub(crate) struct Text {
    pub automaton: Arc<SharedAutomaton>,
    /// Bounds on what the automaton counts.
    pub window: Window,
    /// Whether `window` counts tokens.
    pub counts_tokens: bool,
    /// Whether nothing can follow.
    pub is_last: bool,
    /// Whether this is a quoted string that, until its closing quote, can go on in endlessly many ways.
    pub is_endless: bool,
}

/// See [`maskwright_grammar::ir::Members`].
#[derive(Debug)]
pub(crate) struct List {
    /// The declared keys, sorted.
    pub words: Span,
    /// The declared keys, as declared.
    pub keys: Vec<Key>,
    pub others: Vec<Other>,
    /// The [`Node::Key`], and the separator that leads to it.
    pub key: NodeId,
    pub separator: NodeId,
    pub declared: NodeId,
    pub ordered: bool,
    pub distinct: bool,
    /// Whether every declared key is a JSON string without escapes.
    pub has_plain_keys: bool,
    pub size: Window,
    pub required_keys: u32,
    /// A bit for each required class of `others`.
    pub required_classes: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Key {
    pub word: u32,
    pub required: bool,
    /// The place of the first required key from this one on, or of the last key.
    pub skippable_until: u32,
    /// How many later keys can be written.
    pub usable_after: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Other {
    pub node: NodeId,
    pub key: TextId,
    pub value: NodeId,
    /// The class's bit in [`List::required_classes`], or zero.
    pub bit: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Program {
    pub nodes: Vec<Node>,
    pub words: Vec<Word>,
    pub texts: Vec<Text>,
    pub lists: Vec<List>,
    branches: Vec<NodeId>,
    bytes: Vec<u8>,
    token_sets: Vec<TokenSet>,
    /// The union of `token_sets`.
    named: TokenSet,
    /// By node. Empty unless some terminal starts with a letter, as prose and names do: in JSON
    /// no terminal goes on for long once it could have ended.
    first_bytes: Vec<OnceLock<ByteSet>>,
}

impl Program {
    #[inline]
    pub fn branches(&self, span: Span) -> &[NodeId] {
        &self.branches[span.range()]
    }

    #[inline]
    pub fn spelling(&self, word: &Word) -> &[u8] {
        &self.bytes[word.text.range()]
    }

    /// Whether some node takes `token` by name.
    #[inline]
    pub fn names(&self, token: TokenId) -> bool {
        self.named.contains(token)
    }

    /// Of sorted `words` that share their first `depth` bytes, those that end there, and the rest.
    #[inline]
    pub fn split_ended(&self, words: Span, depth: u32) -> (Span, Span) {
        let ended = self.words[words.range()]
            .iter()
            .take_while(|word| word.text.end - word.text.start == depth)
            .count();
        let middle = words.start + ended as u32;
        (Span { end: middle, ..words }, Span { start: middle, ..words })
    }

    /// The byte at `depth` of a word that is longer than that.
    #[inline]
    pub fn byte_of(&self, word: u32, depth: u32) -> u8 {
        self.bytes[(self.words[word as usize].text.start + depth) as usize]
    }

    /// Takes the words that go on with the smallest byte out of `words`, none of which has ended.
    #[inline]
    pub fn pop_branch(&self, words: &mut Span, depth: u32) -> Option<(u8, Span)> {
        if words.is_empty() {
            return None;
        }
        let byte = self.byte_of(words.start, depth);
        let end = if self.byte_of(words.end - 1, depth) == byte {
            words.end
        } else {
            self.first_past(*words, depth, |b| b <= byte)
        };
        Some((byte, Span { start: std::mem::replace(&mut words.start, end), end }))
    }

    /// The bytes with which `words` go on.
    pub fn next_bytes(&self, words: Span, depth: u32) -> ByteSet {
        let mut longer = self.split_ended(words, depth).1;
        std::iter::from_fn(|| self.pop_branch(&mut longer, depth)).map(|branch| branch.0).collect()
    }

    /// Those of sorted `words`, which share their first `depth` bytes, that go on with `byte`.
    #[inline]
    pub fn narrow(&self, words: Span, depth: u32, byte: u8) -> Span {
        if words.end - words.start <= 1 {
            let goes_on = !words.is_empty()
                && self.spelling(&self.words[words.start as usize]).get(depth as usize)
                    == Some(&byte);
            return if goes_on { words } else { Span::default() };
        }
        let mut rest = self.split_ended(words, depth).1;
        if !rest.is_empty() && self.byte_of(rest.start, depth) < byte {
            rest.start = self.first_past(rest, depth, |b| b < byte);
        }
        self.pop_branch(&mut rest, depth)
            .filter(|branch| branch.0 == byte)
            .map_or(Span::default(), |branch| branch.1)
    }

    fn first_past(&self, words: Span, depth: u32, is_before: impl Fn(u8) -> bool) -> u32 {
        let before = |word: &Word| is_before(self.bytes[(word.text.start + depth) as usize]);
        words.start + self.words[words.range()].partition_point(before) as u32
    }
}
