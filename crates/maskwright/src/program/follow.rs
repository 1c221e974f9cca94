//! The bytes that can come right after a terminal, so that most bytes need not look beyond it.

use maskwright_grammar::regular::ByteSet;
use smallvec::SmallVec;

use super::{Node, NodeId, Program};

/// The nodes to look at before giving up, where the answer is kept and where it is not.
const MOST_NODES: usize = 64;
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
