//! FIRST sets: the bytes that can be read on arriving at a node, whatever the stack holds. And
//! FOLLOW sets: the kinds of byte that can come after a terminal.

use std::sync::OnceLock;

use maskwright_grammar::regular::ByteSet;
use smallvec::SmallVec;

use super::{Node, NodeId, Program};
use crate::tables::Followers;

/// The nodes to look at before giving up. Where the answer is kept, that is enough for an expression
/// of a programming language. Where it is not, it is enough for what follows a JSON value.
const MOST_NODES: usize = 512;
const FEW_NODES: usize = 8;
/// The passes over all nodes in which FOLLOW sets must settle. A programming language takes about ten.
const MOST_PASSES: usize = 32;

/// What can be read on arriving at a node.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Sets {
    /// Within the node's frame, and whether that can end first.
    first: Followers,
    may_return: bool,
    /// By any caller, once it has ended.
    after_frame: Followers,
}

impl Sets {
    /// All that can be read, if `after_frame` can once the frame has ended.
    fn then(self, after_frame: Followers) -> Followers {
        if self.may_return { self.first.or(after_frame) } else { self.first }
    }
}

impl Program {
    /// Holds every byte that can be read first on arriving at `node`.
    #[inline]
    pub fn first_bytes(&self, node: NodeId) -> ByteSet {
        let find = |most| self.find_first_bytes(node, most).unwrap_or(ByteSet::ALL);
        match self.first_bytes.get(node.0 as usize) {
            Some(known) => *known.get_or_init(|| find(MOST_NODES)),
            None => find(FEW_NODES),
        }
    }

    /// Whether arriving at `node` is known to lead to no item that reads one of `bytes`.
    #[inline]
    pub fn cannot_start_with(&self, node: NodeId, bytes: &ByteSet) -> bool {
        !self.first_bytes.is_empty() && (self.first_bytes(node) & *bytes).is_empty()
    }

    /// Narrows each terminal's followers, in a program without lists.
    pub(super) fn find_followers(&mut self) {
        let kinds = |bytes: ByteSet| bytes.iter().fold(Followers::NONE, Followers::with);
        let mut sets = Vec::from_iter(self.nodes.iter().map(|node| {
            let first = match *node {
                Node::Literals(literals) => kinds(self.next_bytes(literals, 0, &ByteSet::ALL)),
                Node::Terminal { terminal, .. } => kinds(self[terminal].first),
                _ => Followers::NONE,
            };
            Sets { first, may_return: matches!(node, Node::Return), after_frame: Followers::NONE }
        }));
        // One kind of set flows with the program and one against it, so a pass goes both ways.
        let ids = (0..self.nodes.len() as u32).map(NodeId);
        let is_settled = (0..MOST_PASSES).any(|_| {
            let before = sets.clone();
            ids.clone().chain(ids.clone().rev()).for_each(|node| self.update(node, &mut sets));
            sets == before
        });
        if is_settled {
            self.terminals.iter_mut().for_each(|terminal| terminal.followers = Followers::NONE);
            for (node, own) in self.nodes.iter().zip(&sets) {
                if let Node::Terminal { terminal, next } = *node {
                    let followers = &mut self.terminals[terminal.0 as usize].followers;
                    *followers = followers.or(sets[next.0 as usize].then(own.after_frame));
                }
            }
        }
    }

    /// Brings the sets of `node` and of its neighbours into line.
    fn update(&self, node: NodeId, sets: &mut [Sets]) {
        let mut own = sets[node.0 as usize];
        let may_read_nothing = match self[node] {
            Node::Literals(_) | Node::Token { .. } => false,
            Node::Terminal { terminal, .. } => self[terminal].may_be_empty,
            Node::Call { entry, next } => {
                let after_call = sets[next.0 as usize].then(own.after_frame);
                let callee = &mut sets[entry.0 as usize];
                callee.after_frame = callee.after_frame.or(after_call);
                own.first = own.first.or(callee.first);
                callee.may_return
            }
            _ => true,
        };
        self.successors(node, |next| {
            let next = &mut sets[next.0 as usize];
            next.after_frame = next.after_frame.or(own.after_frame);
            if may_read_nothing {
                own.first = own.first.or(next.first);
                own.may_return |= next.may_return;
            }
        });
        // A left recursion has just added to this node's own `after_frame`.
        sets[node.0 as usize] = Sets { after_frame: sets[node.0 as usize].after_frame, ..own };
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
            if let Some(&known) = self.first_bytes.get(node.0 as usize).and_then(OnceLock::get) {
                bytes = bytes | known;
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
