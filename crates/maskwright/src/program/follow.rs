//! The bytes that can come right after a terminal, so that most bytes need not look beyond it.

use maskwright_grammar::regular::ByteSet;

use super::{Node, NodeId, Program};

/// The nodes to look at before giving up.
const MOST_NODES: usize = 64;

impl Program {
    /// Holds every byte that can be read first on arriving at `node`.
    #[inline]
    pub fn first_bytes(&self, node: NodeId) -> &ByteSet {
        let known = self.first_bytes.get(node.0 as usize);
        known.map_or(&ByteSet::ALL, |known| {
            known.get_or_init(|| self.find_first_bytes(node).unwrap_or(ByteSet::ALL))
        })
    }

    /// Gives up where the answer depends on the stack or on a register.
    fn find_first_bytes(&self, start: NodeId) -> Option<ByteSet> {
        let (mut bytes, mut nodes) = (ByteSet::NONE, vec![start]);
        for index in 0..MOST_NODES {
            let Some(&node) = nodes.get(index) else { return Some(bytes) };
            if nodes[..index].contains(&node) {
                continue;
            }
            match self[node] {
                Node::End | Node::Token { .. } => {}
                Node::Words(words) => bytes = bytes | self.next_bytes(words, 0),
                Node::Text { text, next } => {
                    let start = self[text].automaton.state(self[text].automaton.start());
                    bytes = bytes | start.first;
                    nodes.extend(start.accepting.then_some(next));
                }
                Node::Fork(branches) => {
                    nodes.extend(self.branches(branches).iter().take(MOST_NODES))
                }
                Node::Call { entry: next, .. } | Node::Mark { next, .. } => nodes.push(next),
                _ => return None,
            }
        }
        None
    }
}
