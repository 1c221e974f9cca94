//! Leads each edge of a program past tail calls, and to the first of the nodes that behave alike.
//!
//! In a programming language's grammar, half of all nodes only pass on to another rule, as `product`
//! does in `sum: product | sum "+" product`. And Lark's lexer leaves copies of a rule that turn out
//! equal, which the parser would follow side by side.

use rustc_hash::FxHashMap;

use crate::program::{Node, NodeId, Program};

/// A longer chain of tail calls is only shortened, so that this takes linear time.
const MOST_HOPS: usize = 8;
/// The rounds in which nodes must be told apart, or none are merged. SQL takes 14.
const MOST_ROUNDS: usize = 24;

impl Program {
    /// For a program without lists.
    pub(super) fn take_shortcuts(&mut self) {
        let ids = (0..self.nodes.len() as u32).map(NodeId);
        let mut targets = Vec::from_iter(ids.map(|id| self.past_tail_calls(id)));
        if let Some(firsts) = self.first_alike(&targets) {
            targets.iter_mut().for_each(|target| *target = firsts[target.0 as usize]);
        }
        // The nodes that edges still lead to move up, and keep their order.
        let mut is_kept = vec![false; targets.len()];
        targets.iter().for_each(|target| is_kept[target.0 as usize] = true);
        let ranks = is_kept.iter().scan(0, |rank, &is_kept| {
            Some(NodeId(std::mem::replace(rank, *rank + u32::from(is_kept))))
        });
        let (ranks, mut is_kept) = (Vec::from_iter(ranks), is_kept.into_iter());
        self.nodes.retain(|_| is_kept.next() == Some(true));
        let redirect = |node: &mut NodeId| *node = ranks[targets[node.0 as usize].0 as usize];
        redirect(&mut self.start);
        self.branches.iter_mut().for_each(redirect);
        self.literals.iter_mut().for_each(|literal| redirect(&mut literal.next));
        for node in &mut self.nodes {
            match node {
                Node::Call { entry, next } => [entry, next].into_iter().for_each(redirect),
                Node::Terminal { next, .. }
                | Node::Token { next, .. }
                | Node::Mark { next, .. }
                | Node::Count { body: next, .. }
                | Node::Tally(next) => redirect(next),
                Node::End | Node::Return | Node::Literals(_) | Node::Fork(_) => {}
                Node::Gap(_) | Node::Key(_) | Node::Declared(_) | Node::Other { .. } => {
                    unreachable!("the program has no lists")
                }
            }
        }
    }

    fn past_tail_calls(&self, mut node: NodeId) -> NodeId {
        for _ in 0..MOST_HOPS {
            match self[node] {
                // A count needs the fresh register that a call gives it.
                Node::Call { entry, next: NodeId::RETURN }
                    if !matches!(self[entry], Node::Count { .. }) =>
                {
                    node = entry
                }
                _ => break,
            }
        }
        node
    }

    /// For each of the `targets`, the first node that reads the same and leads to nodes that are
    /// alike. This is Moore's algorithm, in which a node that has become unique is not looked at again.
    fn first_alike(&self, targets: &[NodeId]) -> Option<Vec<NodeId>> {
        let mut firsts = Vec::from_iter((0..self.nodes.len() as u32).map(NodeId));
        let (mut open, mut labels) = (firsts.clone(), FxHashMap::default());
        open.retain(|&node| {
            let (mut texts, own) = (Vec::new(), node.0 as usize);
            let kind = match self[node] {
                _ if targets[own] != node || node == NodeId::NOWHERE => return false,
                Node::Fork(_) => (0, 0),
                Node::Call { .. } => (1, 0),
                Node::Terminal { terminal, .. } => (2, terminal.0),
                Node::Literals(all) => {
                    texts.extend(self.literals[all.range()].iter().map(|it| self.bytes_of(it)));
                    (3, 0)
                }
                _ => return false,
            };
            firsts[own] = *labels.entry((kind, texts)).or_insert(node);
            true
        });
        let (mut edges, mut ends, mut has_company) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..MOST_ROUNDS {
            edges.clear();
            ends.clear();
            for &node in &open {
                edges.push(firsts[node.0 as usize]);
                let mut add =
                    |next: NodeId| edges.push(firsts[targets[next.0 as usize].0 as usize]);
                if let Node::Call { entry, .. } = self[node] {
                    add(entry);
                }
                self.successors(node, add);
                ends.push(edges.len());
            }
            let mut met = FxHashMap::with_capacity_and_hasher(open.len(), Default::default());
            let (mut start, mut has_split) = (0, false);
            has_company.clear();
            has_company.resize(firsts.len(), false);
            for (&node, &end) in open.iter().zip(&ends) {
                let first =
                    *met.entry(&edges[std::mem::replace(&mut start, end)..end]).or_insert(node);
                has_split |= std::mem::replace(&mut firsts[node.0 as usize], first) != first;
                has_company[first.0 as usize] |= first != node;
            }
            if !has_split {
                return Some(firsts);
            }
            open.retain(|node| has_company[firsts[node.0 as usize].0 as usize]);
        }
        None
    }
}
