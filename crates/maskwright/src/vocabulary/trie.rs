//! A trie over tokens, or over the ends of tokens.

use std::sync::atomic::{AtomicU64, Ordering};

use maskwright_grammar::regular::ByteSet;

use super::TokenId;
use super::memory::{prefetch, with_huge_pages};

/// The last `len` bytes of a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Entry {
    pub token: TokenId,
    pub len: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct TrieNodeId(pub u32);

/// Never reused, so that a table's key cannot outlive its meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct TrieId(pub u64);

/// One cache line. Siblings are adjacent, and so are the entries of a subtree.
#[derive(Clone, Debug, Default)]
#[repr(align(64))]
pub(crate) struct TrieNode {
    pub children: ByteSet,
    /// Whether a quote occurs below, so that a token could end a JSON string there.
    pub has_quote: bool,
    /// The token of the first entry that ends here, if any does. Most nodes have no other.
    token: u32,
    first_child: u32,
    /// The number of children before each word of `children`.
    ranks: [u8; 4],
    start: u32,
    own_end: u32,
    end: u32,
    /// The length of the longest path below.
    pub height: u32,
}

impl TrieNode {
    #[inline]
    pub fn child(&self, byte: u8) -> Option<TrieNodeId> {
        let (word, bit) = (usize::from(byte >> 6), 1u64 << (byte & 63));
        let bits = self.children.0[word];
        (bits & bit != 0).then(|| {
            TrieNodeId(
                self.first_child + u32::from(self.ranks[word]) + (bits & (bit - 1)).count_ones(),
            )
        })
    }

    /// The number of entries that end here or below.
    #[inline]
    pub fn size(&self) -> usize {
        (self.end - self.start) as usize
    }
}

#[derive(Debug)]
pub(crate) struct Trie {
    pub id: TrieId,
    nodes: Vec<TrieNode>,
    entries: Vec<Entry>,
    /// The first bytes of the entries that hold a quote.
    quoted: ByteSet,
}

impl Trie {
    pub const ROOT: TrieNodeId = TrieNodeId(0);

    /// `entries` are in the order of their `text`.
    pub fn from_sorted<'a>(entries: Vec<Entry>, text: impl Fn(Entry) -> &'a [u8]) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let texts: Vec<_> = entries.iter().map(|&entry| text(entry)).collect();
        let shared =
            |pair: &[&[u8]]| pair[0].iter().zip(pair[1]).take_while(|(a, b)| a == b).count();
        let count = 1 + texts.iter().map(|text| text.len()).sum::<usize>()
            - texts.windows(2).map(shared).sum::<usize>();
        let mut nodes = with_huge_pages(count);
        nodes.push(TrieNode { end: entries.len() as u32, ..TrieNode::default() });
        let mut open = vec![(0, 0)];
        while let Some((index, depth)) = open.pop() {
            let mut node = nodes[index].clone();
            let texts = &texts[node.start as usize..node.end as usize];
            let own = texts.iter().take_while(|text| text.len() == depth).count();
            (node.own_end, node.first_child) = (node.start + own as u32, nodes.len() as u32);
            node.token = entries.get(node.start as usize).map_or(0, |entry| entry.token.0);
            let mut start = node.own_end;
            for group in texts[own..].chunk_by(|a, b| a[depth] == b[depth]) {
                node.children.insert(group[0][depth]);
                let end = start + group.len() as u32;
                nodes.push(TrieNode { start, end, ..TrieNode::default() });
                start = end;
            }
            for word in 1..4 {
                node.ranks[word] =
                    node.ranks[word - 1] + node.children.0[word - 1].count_ones() as u8;
            }
            open.extend(
                (node.first_child as usize..nodes.len()).rev().map(|child| (child, depth + 1)),
            );
            nodes[index] = node;
        }
        let mut quoted = ByteSet::NONE;
        for index in (0..nodes.len()).rev() {
            for (child, byte) in
                (nodes[index].first_child as usize..).zip(nodes[index].children.iter())
            {
                let has_quote = nodes[child].has_quote || byte == b'"';
                if has_quote && index == 0 {
                    quoted.insert(byte);
                }
                nodes[index].has_quote |= has_quote;
                nodes[index].height = nodes[index].height.max(nodes[child].height + 1);
            }
        }
        Self { id: TrieId(NEXT_ID.fetch_add(1, Ordering::Relaxed)), nodes, entries, quoted }
    }

    #[inline]
    pub fn node(&self, id: TrieNodeId) -> &TrieNode {
        &self.nodes[id.0 as usize]
    }

    /// Starts loading a node that will be needed soon.
    #[inline]
    pub fn prefetch(&self, id: TrieNodeId) {
        prefetch(self.node(id));
    }

    pub fn nodes(&self) -> impl Iterator<Item = (TrieNodeId, &TrieNode)> {
        (0..).map(TrieNodeId).zip(&self.nodes)
    }

    /// The node that `path` leads to from the root.
    pub fn find(&self, path: &[u8]) -> Option<TrieNodeId> {
        path.iter().try_fold(Self::ROOT, |id, &byte| self.node(id).child(byte))
    }

    /// One entry for each prefix of `text` that has any, the shortest first.
    pub fn prefixes(&self, text: &[u8]) -> impl Iterator<Item = Entry> {
        let nodes = text.iter().scan(self.node(Self::ROOT), |node, &byte| {
            *node = self.node(node.child(byte)?);
            Some(*node)
        });
        nodes.filter_map(|node| self.at(node).first().copied())
    }

    /// The entries that end at `node`.
    #[inline]
    pub fn at(&self, node: &TrieNode) -> &[Entry] {
        &self.entries[node.start as usize..node.own_end as usize]
    }

    /// The tokens of the entries that end at `node`.
    #[inline]
    pub fn tokens_at(&self, node: &TrieNode) -> impl ExactSizeIterator<Item = TokenId> {
        (node.start..node.own_end).map(|index| match index == node.start {
            true => TokenId(node.token),
            false => self.entries[index as usize].token,
        })
    }

    /// Holds each child of `node` through which some entry reaches a quote.
    #[inline]
    pub fn toward_quote<'t>(&'t self, node: &'t TrieNode) -> &'t ByteSet {
        match node.has_quote {
            true if std::ptr::eq(node, self.node(Self::ROOT)) => &self.quoted,
            true => &node.children,
            false => &ByteSet::NONE,
        }
    }

    /// The entries that go on past `node`.
    #[inline]
    pub fn past(&self, node: &TrieNode) -> &[Entry] {
        &self.entries[node.own_end as usize..node.end as usize]
    }

    /// The entries that end at `node` or go on past it.
    #[inline]
    pub fn through(&self, node: &TrieNode) -> &[Entry] {
        &self.entries[node.start as usize..node.end as usize]
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&self.nodes[..]) + size_of_val(&self.entries[..])
    }
}
