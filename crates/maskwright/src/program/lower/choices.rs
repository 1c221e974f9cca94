//! Lowers choices so that branches which start alike are followed as one.

use maskwright_grammar::ir::{Expr, ExprId};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{After, Lowering, Scope};
use crate::Result;
use crate::program::{Node, NodeId, Program, Span, TokensId};
use crate::vocabulary::{TokenId, TokenSet};

/// Fewer branches than this cost little apart, and a budget then tries each one's completion.
const FEWEST_JOINED: usize = 5;
/// Joining to any depth would determinize the grammar, which can grow it without bound.
const MOST_JOINED_TOKENS: usize = 4;
/// Enough for each type of JSON value, so that most choices need no allocation.
const USUAL_BRANCHES: usize = 8;

type Branches = SmallVec<[NodeId; USUAL_BRANCHES]>;

impl<'a> Lowering<'a> {
    /// Lowers choices within choices as one, so that a long chain of `a | b` is merged once.
    pub(super) fn choice(
        &mut self,
        scope: &Scope<'a>,
        options: &[ExprId],
        after: After,
    ) -> Result<NodeId> {
        let mut branches = Branches::with_capacity(options.len());
        let mut open: SmallVec<[_; USUAL_BRANCHES]> =
            options.iter().rev().map(|&option| (scope.clone(), option)).collect();
        let mut flattened = FxHashSet::default();
        while let Some((scope, option)) = open.pop() {
            match &scope.definition[option] {
                Expr::Choice(options) => {
                    open.extend(options.iter().rev().map(|&option| (scope.clone(), option)))
                }
                Expr::Embed(grammar)
                    if matches!(
                        grammar.definition()[grammar.definition().root],
                        Expr::Choice(_)
                    ) && !self
                        .embedded
                        .contains_key(&std::ptr::from_ref(grammar.definition())) =>
                {
                    let definition = grammar.definition();
                    if flattened.insert(std::ptr::from_ref(definition)) {
                        open.push((
                            Scope { definition, productivities: self.analysis.grammar(grammar)? },
                            definition.root,
                        ));
                    }
                }
                _ => branches.push(self.expr(&scope, option, after)?),
            }
            self.analysis.fuel.spend(1)?;
        }
        self.embedded.extend(flattened.into_iter().map(|definition| (definition, branches.len())));
        self.fork(branches)
    }

    pub(super) fn fork(&mut self, branches: Branches) -> Result<NodeId> {
        self.joined_fork(branches, MOST_JOINED_TOKENS)
    }

    fn joined_fork(&mut self, mut branches: Branches, depth: usize) -> Result<NodeId> {
        let mut met = FxHashSet::default();
        // Most branches are new nodes, in the order in which they were made.
        let may_repeat = !branches.is_sorted_by(|a, b| a < b);
        branches
            .retain(|&mut branch| branch != NodeId::NOWHERE && (!may_repeat || met.insert(branch)));
        if depth > 0 && branches.len() >= FEWEST_JOINED {
            branches = self.join_tokens(branches, depth)?;
        }
        self.join_literals(&mut branches)?;
        if let [only] = branches[..] {
            return Ok(only);
        }
        let fork = self.plain_fork(&branches);
        Ok(self.push(fork))
    }

    /// Branches that start with literals become one sorted list, which is walked like a trie.
    fn join_literals(&mut self, branches: &mut Branches) -> Result<()> {
        let literals_of = |branch: &NodeId| {
            if let Node::Literals(literals) = self.program[*branch] { Some(literals) } else { None }
        };
        let merged: SmallVec<[_; USUAL_BRANCHES]> =
            branches.iter().filter_map(literals_of).collect();
        if let (Some(first), 2..) =
            (branches.iter().position(|branch| literals_of(branch).is_some()), merged.len())
        {
            branches.retain(|branch| literals_of(branch).is_none());
            self.analysis.fuel.spend(merged.iter().map(|span| span.range().len()).sum())?;
            let mut literals = Vec::from_iter(
                merged.iter().flat_map(|span| &self.program.literals[span.range()]).copied(),
            );
            // Lists that were joined before may hold copies of one literal.
            if literals.len() > merged.len() {
                let mut met = FxHashSet::default();
                literals.retain(|literal| met.insert(literal.bytes));
            }
            let literals = self.sorted_literals(literals);
            branches.insert(first, self.push(Node::Literals(literals)));
        }
        Ok(())
    }

    /// Makes one branch of many that start with the same token, such as the tags of all tools.
    fn join_tokens(&mut self, branches: Branches, depth: usize) -> Result<Branches> {
        let (mut groups, mut open) = (Vec::<SmallVec<[NodeId; 2]>>::new(), FxHashMap::default());
        for branch in branches {
            let mut index = groups.len();
            match self.program.single_token(branch) {
                Some((token, ..)) => index = *open.entry(token).or_insert(index),
                None if matches!(self.program[branch], Node::Literals(_)) => {}
                // The first parse decides the marks, so no branch may overtake a possible rival.
                None => open = FxHashMap::default(),
            }
            groups.resize_with(groups.len().max(index + 1), SmallVec::new);
            groups[index].push(branch);
        }
        let mut joined = Branches::with_capacity(groups.len());
        for group in groups {
            match self.program.single_token(group[0]) {
                Some((_, tokens, _)) if group.len() >= FEWEST_JOINED => {
                    let nodes = group.iter().filter_map(|&it| self.program.single_token(it));
                    let next = self.joined_fork(nodes.map(|it| it.2).collect(), depth - 1)?;
                    joined.push(self.push(Node::Token { tokens, next }));
                }
                _ => joined.extend(group),
            }
        }
        Ok(joined)
    }

    pub(super) fn plain_fork(&mut self, branches: &[NodeId]) -> Node {
        let start = self.program.branches.len();
        self.program.branches.extend(branches);
        Node::Fork(Span::of(start..self.program.branches.len()))
    }
}

impl Program {
    /// The one token that `node` reads, if it is such a node, with its fields.
    fn single_token(&self, node: NodeId) -> Option<(TokenId, TokensId, NodeId)> {
        let Node::Token { tokens, next } = self[node] else { return None };
        match &self[tokens] {
            TokenSet::Listed(list) if list.len() == 1 => Some((list[0], tokens, next)),
            _ => None,
        }
    }
}
