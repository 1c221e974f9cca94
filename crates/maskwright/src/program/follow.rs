//! FIRST sets: the bytes that can be read on arriving at a node, whatever the stack holds.

use std::sync::OnceLock;

use maskwright_grammar::regular::ByteSet;
use smallvec::SmallVec;

use super::{Node, NodeId, Program};

/// The nodes to look at before giving up. Where the answer is kept, that is enough for an expression
/// of a programming language. Where it is not, it is enough for what follows a JSON value.
const MOST_NODES: usize = 512;
const FEW_NODES: usize = 8;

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
