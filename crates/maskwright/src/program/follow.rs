//! FIRST sets: the bytes that can be read on arriving at a node, whatever the stack holds. And
//! FOLLOW sets: the kinds of byte that can come after a terminal.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use maskwright_grammar::regular::ByteSet;
use smallvec::SmallVec;

use super::{Node, NodeId, Program};
use crate::tables::Followers;

/// The nodes to look at before giving up. Where the answer is kept, that is enough for an expression
/// of a programming language. Where it is not, it is enough for what follows a JSON value.
const MOST_NODES: usize = 512;
const FEW_NODES: usize = 8;
/// The passes over all nodes in which sets must settle. A programming language takes about ten.
const MOST_PASSES: usize = 32;

/// A set of bytes folded into 64 bits, so that those of a large grammar's nodes stay in the CPU's
/// cache. Both cases of a letter share a bit, as do a few other bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Initials(u64);

impl Initials {
    pub const ALL: Self = Self(u64::MAX);

    #[inline]
    pub fn of(&ByteSet([low, letters, high, higher]): &ByteSet) -> Self {
        // Control characters count as a space, and all bytes past ASCII as `@`.
        let signs = low >> 32 | u64::from(low as u32 != 0);
        let letters = letters | letters >> 32 | u64::from(high | higher != 0);
        Self(signs | letters << 32)
    }

    #[inline]
    pub fn of_byte(byte: u8) -> Self {
        Self(
            1 << match byte {
                0..32 => 0,
                32..64 => byte - 32,
                64..128 => 32 + byte % 32,
                _ => 32,
            },
        )
    }

    #[inline]
    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

/// A node's [`Initials`], or 0 until they are known.
#[derive(Debug, Default)]
pub(super) struct KnownInitials(AtomicU64);

impl KnownInitials {
    /// An empty set is kept as that of the rarest bytes, `_` and DEL.
    fn set(&self, Initials(bits): Initials) {
        self.0.store(if bits == 0 { 1 << 63 } else { bits }, Relaxed)
    }
}

/// What can be read on arriving at a node, within its frame.
#[derive(Clone, Copy, PartialEq, Eq)]
struct First {
    initials: Initials,
    kinds: Followers,
    /// Whether the frame can end first.
    may_return: bool,
}

impl First {
    fn or(self, other: Self) -> Self {
        Self {
            initials: Initials(self.initials.0 | other.initials.0),
            kinds: self.kinds.or(other.kinds),
            may_return: self.may_return | other.may_return,
        }
    }

    /// All that can be read, if `after_frame` can once the frame has ended.
    fn then(self, after_frame: Followers) -> Followers {
        if self.may_return { self.kinds.or(after_frame) } else { self.kinds }
    }
}

impl Program {
    /// Holds every byte that can be read first on arriving at `node`.
    pub fn first_bytes(&self, node: NodeId) -> ByteSet {
        let most = if self.initials.is_empty() { FEW_NODES } else { MOST_NODES };
        self.find_first_bytes(node, most).unwrap_or(ByteSet::ALL)
    }

    /// The same, folded, and kept where that is worth it.
    #[inline]
    pub fn initials(&self, node: NodeId) -> Initials {
        let known = self.initials.get(node.0 as usize);
        if let Some(bits @ 1..) = known.map(|it| it.0.load(Relaxed)) {
            return Initials(bits);
        }
        let found = Initials::of(&self.first_bytes(node));
        known.inspect(|it| it.set(found));
        found
    }

    /// Whether arriving at `node` is known to lead to no item that reads one of the `next` bytes.
    #[inline]
    pub fn cannot_start_with(&self, node: NodeId, next: Initials) -> bool {
        !self.initials.is_empty() && !self.initials(node).meets(next)
    }

    /// Narrows each terminal's followers, in a program without lists, and keeps the FIRST sets
    /// that this takes.
    pub(super) fn find_followers(&mut self) {
        let Some(first) = self.first_sets() else { return };
        for (known, first) in self.initials.iter().zip(&first) {
            known.set(if first.may_return { Initials::ALL } else { first.initials });
        }
        let Some(after_frame) = self.follow_sets(&first) else { return };
        self.terminals.iter_mut().for_each(|terminal| terminal.followers = Followers::NONE);
        for (node, &after_frame) in self.nodes.iter().zip(&after_frame) {
            if let Node::Terminal { terminal, next } = *node {
                let followers = &mut self.terminals[terminal.0 as usize].followers;
                *followers = followers.or(first[next.0 as usize].then(after_frame));
            }
        }
    }

    /// Updates all nodes until `update` changes none, and returns whether that came about. A rule's
    /// nodes lead to earlier ones and its calls mostly to later ones, so passes go both ways.
    fn settle(&self, mut update: impl FnMut(NodeId) -> bool) -> bool {
        let ids = (0..self.nodes.len() as u32).map(NodeId);
        let mut visit = |has_changed, node| update(node) | has_changed;
        (0..MOST_PASSES).any(|_| {
            !(ids.clone().fold(false, &mut visit) && ids.clone().rev().fold(false, &mut visit))
        })
    }

    fn first_sets(&self) -> Option<Vec<First>> {
        let of = |bytes: ByteSet| First {
            initials: Initials::of(&bytes),
            kinds: bytes.iter().fold(Followers::NONE, Followers::with),
            may_return: false,
        };
        let terminals = Vec::from_iter(self.terminals.iter().map(|it| of(it.first)));
        let mut sets = Vec::from_iter(self.nodes.iter().map(|node| match *node {
            Node::Literals(literals) => of(self.next_bytes(literals, 0, &ByteSet::ALL)),
            Node::Terminal { terminal, .. } => terminals[terminal.0 as usize],
            _ => First { may_return: matches!(node, Node::Return), ..of(ByteSet::NONE) },
        }));
        let is_settled = self.settle(|node| {
            let mut own = sets[node.0 as usize];
            let may_read_nothing = match self[node] {
                Node::Literals(_) | Node::Token { .. } => false,
                Node::Terminal { terminal, .. } => self[terminal].may_be_empty,
                Node::Call { entry, .. } => {
                    own = own.or(First { may_return: false, ..sets[entry.0 as usize] });
                    sets[entry.0 as usize].may_return
                }
                _ => true,
            };
            if may_read_nothing {
                self.successors(node, |next| own = own.or(sets[next.0 as usize]));
            }
            std::mem::replace(&mut sets[node.0 as usize], own) != own
        });
        is_settled.then_some(sets)
    }

    /// For each node, what any caller can read once its frame has ended.
    fn follow_sets(&self, first: &[First]) -> Option<Vec<Followers>> {
        let mut sets = vec![Followers::NONE; self.nodes.len()];
        let is_settled = self.settle(|node| {
            let (own, mut has_changed) = (sets[node.0 as usize], false);
            let mut add = |to: NodeId, more: Followers| {
                let set = &mut sets[to.0 as usize];
                has_changed |= std::mem::replace(set, set.or(more)) != *set;
            };
            if let Node::Call { entry, next } = self[node] {
                add(entry, first[next.0 as usize].then(own));
            }
            self.successors(node, |next| add(next, own));
            has_changed
        });
        is_settled.then_some(sets)
    }

    /// Gives up where the answer depends on the stack or on a register.
    fn find_first_bytes(&self, start: NodeId, most: usize) -> Option<ByteSet> {
        let (mut bytes, mut nodes) = (ByteSet::NONE, SmallVec::<[_; 2 * FEW_NODES]>::new());
        nodes.push(start);
        for index in 0..most {
            let Some(&node) = nodes.get(index) else { return Some(bytes) };
            if nodes[..index].contains(&node) {
                continue;
            }
            match self[node] {
                Node::End | Node::Token { .. } => {}
                Node::Literals(literals) => {
                    bytes = bytes | self.next_bytes(literals, 0, &ByteSet::ALL)
                }
                Node::Key(list) => {
                    let declared = self.next_bytes(self[list].literals, 0, &ByteSet::ALL);
                    let others = self[list].others.iter().map(|other| self[other.key].first);
                    bytes = others.fold(bytes | declared, |bytes, first| bytes | first);
                }
                Node::Terminal { terminal, next } => {
                    bytes = bytes | self[terminal].first;
                    nodes.extend(self[terminal].may_be_empty.then_some(next));
                }
                Node::Fork(branches) => {
                    nodes.extend(self.branches(branches).iter().copied().take(most))
                }
                Node::Call { entry: next, .. } | Node::Mark { next, .. } => nodes.push(next),
                _ => return None,
            }
        }
        None
    }
}
