//! Lowers choices so that branches which start alike are followed as one.

use maskwright_grammar::ir::{Expr, ExprId};
use maskwright_grammar::work::deeper;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{After, Lowering, Scope};
use crate::Result;
use crate::program::{Node, NodeId, Program, Span, TokensId};
use crate::vocabulary::{TokenId, TokenSet};

impl<'a> Lowering<'a> {
    /// Lowers choices within choices as one, so that a long chain of `a | b` is merged once.
    pub(super) fn choice(
        &mut self,
        scope: &Scope<'a>,
        options: &[ExprId],
        after: After,
    ) -> Result<NodeId> {
        let mut branches = Vec::with_capacity(options.len());
        let mut open = Vec::from_iter(options.iter().rev().map(|&option| (scope.clone(), option)));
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
                            Scope { definition, reaches: self.analysis.grammar(grammar)? },
                            definition.root,
                        ));
                    }
                }
                _ => branches.push(self.expr(&scope, option, after)?),
            }
            self.analysis.meter.spend(1)?;
        }
        self.embedded.extend(flattened.into_iter().map(|definition| (definition, branches.len())));
        Ok(self.fork(branches))
    }

    /// Branches that start with words become one sorted list, which is walked like a trie.
    pub(super) fn fork(&mut self, mut branches: Vec<NodeId>) -> NodeId {
        branches.retain(|&branch| branch != NodeId::NOWHERE);
        self.join_equal_tokens(&mut branches);
        let words_of = |branch: &NodeId| {
            if let Node::Words(words) = self.program[*branch] { Some(words) } else { None }
        };
        let merged = Vec::from_iter(branches.iter().filter_map(words_of));
        if let (Some(first), 2..) =
            (branches.iter().position(|branch| words_of(branch).is_some()), merged.len())
        {
            branches.retain(|branch| words_of(branch).is_none());
            let words =
                merged.iter().flat_map(|span| &self.program.words[span.range()]).copied().collect();
            let words = self.sorted_words(words);
            branches.insert(first, self.push(Node::Words(words)));
        }
        if let [only] = branches[..] {
            return only;
        }
        let fork = self.plain_fork(&branches);
        self.push(fork)
    }

    /// Makes one branch of those that start with the same token, such as the tags of many tools.
    fn join_equal_tokens(&mut self, branches: &mut Vec<NodeId>) {
        let mut groups = FxHashMap::<TokenId, (TokensId, Vec<NodeId>)>::default();
        branches.retain(|&branch| {
            let Some((token, tokens, next)) = self.program.single_token(branch) else {
                return true;
            };
            let nexts = &mut groups.entry(token).or_insert((tokens, Vec::new())).1;
            nexts.push(next);
            nexts.len() == 1
        });
        for branch in branches {
            let group = self.program.single_token(*branch).and_then(|it| groups.remove(&it.0));
            if let Some((tokens, nexts)) = group.filter(|group| group.1.len() > 1) {
                let next = deeper(|| self.fork(nexts));
                *branch = self.push(Node::Token { tokens, next });
            }
        }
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
