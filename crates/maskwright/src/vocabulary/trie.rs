//! A trie over tokens, or over the ends of tokens.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use maskwright_grammar::regular::ByteSet;
use smallvec::SmallVec;

use super::memory::{prefetch, with_huge_pages};
use super::prefix_rows::PrefixRows;
use super::{Kinds, TokenId, TokenSet};
use crate::fast_path::{FastPath, FastPaths};

/// The last `len` bytes of a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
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
    /// A bit for each punctuation mark that occurs below; see [`TrieNode::may_hold`].
    marks: u32,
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

    /// False only if no entry has `byte` anywhere below. Just ASCII's punctuation is tracked, since
    /// that is what delimits things.
    #[inline]
    pub fn may_hold(&self, byte: u8) -> bool {
        let mark = Kinds::of(byte).marks();
        self.marks & mark == mark
    }

    /// The number of entries that end here or below.
    #[inline]
    pub fn size(&self) -> usize {
        (self.end - self.start) as usize
    }

    /// The indexes of those entries.
    pub fn indexes(&self) -> Range<u32> {
        self.start..self.end
    }
}

/// What a sweep reads of a node: a third of the memory, and the way up instead of the way down.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Link {
    pub parent: u32,
    /// The label of the edge from the parent.
    pub symbol: u8,
    /// The children reach from here to the next link's first child.
    pub first_child: u32,
    /// The indexes of the entries that end at the node.
    pub start: u32,
    pub end: u32,
}

/// Nodes are in level order, so the children of neighbouring nodes are neighbours too.
#[derive(Debug)]
pub(crate) struct Trie {
    pub id: TrieId,
    nodes: Vec<TrieNode>,
    /// One for each node, and one more that marks the end of the last node's children.
    pub links: Vec<Link>,
    /// What occurs below each node.
    pub below: Vec<Kinds>,
    /// In the order of their texts.
    entries: Vec<Entry>,
    prefix_rows: Option<PrefixRows>,
}

impl Trie {
    pub const ROOT: TrieNodeId = TrieNodeId(0);

    /// The trie of these entries, each of which is spelled as the text beside it.
    pub fn new<'a>(spelled: impl Iterator<Item = (&'a [u8], Entry)>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        // Most texts differ within their first bytes, which compare quickest as one number.
        let head = |text: &[u8]| {
            (0..8).fold(0, |head, at| head << 8 | text.get(at).map_or(0, |&it| u64::from(it)))
        };
        let mut spelled = Vec::from_iter(spelled.map(|(text, entry)| (head(text), text, entry)));
        // Leftovers repeat the same few short texts, which the head and the length settle.
        spelled.sort_by(|(head, text, _), (other_head, other, _)| {
            let is_short = text.len().min(other.len()) <= 8;
            head.cmp(other_head)
                .then_with(|| if is_short { text.len().cmp(&other.len()) } else { text.cmp(other) })
        });
        let (texts, entries): (Vec<_>, Vec<_>) = spelled.into_iter().map(|it| (it.1, it.2)).unzip();
        let shared =
            |pair: &[&[u8]]| pair[0].iter().zip(pair[1]).take_while(|(a, b)| a == b).count();
        let count = 1 + texts.iter().map(|text| text.len()).sum::<usize>()
            - texts.windows(2).map(shared).sum::<usize>();
        let (mut nodes, mut links) = (with_huge_pages(count), with_huge_pages(count + 1));
        nodes.push(TrieNode { end: entries.len() as u32, ..TrieNode::default() });
        links.push(Link::default());
        let (mut depth, mut level_end) = (0, 1);
        for index in 0..count {
            if index == level_end {
                (depth, level_end) = (depth + 1, nodes.len());
            }
            let mut node = nodes[index].clone();
            let texts = &texts[node.start as usize..node.end as usize];
            let own = texts.iter().take_while(|text| text.len() == depth).count();
            (node.own_end, node.first_child) = (node.start + own as u32, nodes.len() as u32);
            node.token = entries.get(node.start as usize).map_or(0, |entry| entry.token.0);
            let mut start = node.own_end;
            for group in texts[own..].chunk_by(|a, b| a[depth] == b[depth]) {
                let (symbol, end) = (group[0][depth], start + group.len() as u32);
                node.children.insert(symbol);
                nodes.push(TrieNode { start, end, ..TrieNode::default() });
                links.push(Link { parent: index as u32, symbol, start, ..Link::default() });
                start = end;
            }
            for word in 1..4 {
                node.ranks[word] =
                    node.ranks[word - 1] + node.children.0[word - 1].count_ones() as u8;
            }
            (links[index].first_child, links[index].end) = (node.first_child, node.own_end);
            nodes[index] = node;
        }
        let mut below = vec![Kinds::default(); count];
        for (index, link) in links.iter().enumerate().skip(1).rev() {
            let (height, parent) = (nodes[index].height, link.parent as usize);
            below[parent].0 |= below[index].0 | Kinds::of(link.symbol).0;
            nodes[parent].marks = below[parent].marks();
            nodes[parent].height = nodes[parent].height.max(height + 1);
        }
        links.push(Link { first_child: count as u32, ..Link::default() });
        let id = TrieId(NEXT_ID.fetch_add(1, Ordering::Relaxed));
        Self { id, nodes, links, below, entries, prefix_rows: None }
    }

    /// Makes [`Trie::tokens_in`] quick for large sets. No token may have two entries.
    pub(super) fn with_prefix_rows(self) -> Self {
        Self { prefix_rows: Some(PrefixRows::new(&self.entries)), ..self }
    }

    /// The tokens of the entries in `ranges`, which do not overlap.
    pub fn tokens_in(
        &self,
        ranges: impl Iterator<Item = Range<u32>> + Clone,
        words: usize,
        paths: &FastPaths,
    ) -> TokenSet {
        let count: usize = ranges.clone().map(|range| range.len()).sum();
        // Scanning a bit for each entry takes as long as setting the bits of one entry in 32.
        if let Some(rows) = self.prefix_rows.as_ref().filter(|_| count > self.entries.len() / 32)
            && paths.take(FastPath::PrefixRows)
        {
            return TokenSet::Dense(rows.row(&self.entries, ranges, words));
        }
        let mut tokens = TokenSet::with_room(count, words);
        for range in ranges {
            tokens.extend(self.entries_in(range).iter().map(|entry| entry.token), words);
        }
        tokens
    }

    #[inline]
    pub fn entries_in(&self, range: Range<u32>) -> &[Entry] {
        &self.entries[range.start as usize..range.end as usize]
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

    /// The entries that have `mark`, which is punctuation, somewhere past the node `id`.
    pub fn holding(&self, id: TrieNodeId, mark: u8) -> Vec<Entry> {
        let (mut entries, mut open) = (Vec::new(), SmallVec::<[_; 8]>::from_elem(self.node(id), 1));
        while let Some(node) = open.pop() {
            let children = &self.nodes[node.first_child as usize..];
            for (byte, child) in node.children.iter().zip(children).filter(|_| node.may_hold(mark))
            {
                match byte == mark {
                    true => entries.extend(self.through(child)),
                    false => open.extend(child.may_hold(mark).then_some(child)),
                }
            }
        }
        entries
    }

    pub fn heap_bytes(&self) -> usize {
        let per_node = size_of::<TrieNode>() + size_of::<Link>() + size_of::<Kinds>();
        self.nodes.len() * per_node + size_of_val(&self.entries[..])
    }
}
