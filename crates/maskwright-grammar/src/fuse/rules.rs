//! Rules as a front end read them, before their regular parts are found.

use std::ops::Index;

use super::{Refusals, Scanner};
use crate::ir::{Builder, ExprId, TokenSet};
use crate::regular::Regex;
use crate::{GrammarError, Location};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NodeId(pub(super) usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RuleIndex(pub(super) usize);

/// A part of a rule. Passes visit a node once for each use, so only small ones may be shared.
#[derive(Clone, Debug)]
pub(crate) enum Node {
    Text(Regex),
    /// Already written to the builder, and never part of a terminal.
    Finished(ExprId),
    Call(RuleIndex),
    Sequence(Vec<NodeId>),
    Choice(Vec<NodeId>),
    Repeat {
        body: NodeId,
        min: u32,
        max: Option<u32>,
    },
    /// An operator that only applies to regular operands, and its offset in the source.
    Trim {
        trim: Trim,
        operands: Vec<NodeId>,
        at: usize,
    },
}

/// Operators under which context-free languages are not closed. Only the first has several
/// operands.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Trim {
    Intersection,
    Complement,
    /// The texts that do not start with a shorter one.
    Shortest,
    Bounded {
        max_chars: Option<u32>,
        max_tokens: Option<u32>,
    },
}

impl Node {
    pub(super) fn operands(&self) -> &[NodeId] {
        match self {
            Self::Text(_) | Self::Finished(_) | Self::Call(_) => &[],
            Self::Sequence(operands) | Self::Choice(operands) | Self::Trim { operands, .. } => {
                operands
            }
            Self::Repeat { body, .. } => std::slice::from_ref(body),
        }
    }
}

pub(super) struct Rule<'a> {
    pub name: &'a str,
    /// The offset of its definition in the source.
    pub at: usize,
    pub body: NodeId,
    /// Whether the author called it a terminal.
    pub lexical: bool,
}

/// A grammar's rules, and the builder for what they do not describe.
pub(crate) struct Rules<'a> {
    pub builder: Builder,
    pub refusals: Refusals,
    source: &'a str,
    pub(super) nodes: Vec<Node>,
    pub(super) rules: Vec<Rule<'a>>,
}

impl Index<NodeId> for Rules<'_> {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }
}

impl<'a> Rules<'a> {
    pub const EMPTY: NodeId = NodeId(0);
    pub const NOTHING: NodeId = NodeId(1);

    pub fn new(scanner: &Scanner<'a>) -> Self {
        let (source, refusals) = (scanner.source, scanner.refusals.clone());
        let nodes = vec![Node::Text(Regex::empty()), Node::Choice(Vec::new())];
        Self { builder: Builder::default(), refusals, source, nodes, rules: Vec::new() }
    }

    pub fn add(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        NodeId(self.nodes.len() - 1)
    }

    pub fn text(&mut self, regex: Regex) -> NodeId {
        if regex.is_empty_text() { Self::EMPTY } else { self.add(Node::Text(regex)) }
    }

    pub fn tokens(&mut self, set: TokenSet) -> NodeId {
        let expr = self.builder.tokens(set);
        self.add(Node::Finished(expr))
    }

    pub fn sequence(&mut self, parts: impl IntoIterator<Item = NodeId>) -> NodeId {
        let parts: Vec<_> = parts.into_iter().filter(|&part| part != Self::EMPTY).collect();
        match parts[..] {
            [] => Self::EMPTY,
            [only] => only,
            _ if parts.contains(&Self::NOTHING) => Self::NOTHING,
            _ => self.add(Node::Sequence(parts)),
        }
    }

    pub fn choice(&mut self, options: impl IntoIterator<Item = NodeId>) -> NodeId {
        let mut options: Vec<_> = options.into_iter().collect();
        options.retain(|&option| option != Self::NOTHING);
        match options[..] {
            [] => Self::NOTHING,
            [only] => only,
            _ => self.add(Node::Choice(options)),
        }
    }

    /// `min` is at most `max`.
    pub fn repeat(&mut self, body: NodeId, min: u32, max: Option<u32>) -> NodeId {
        match (body, min, max) {
            (Self::EMPTY, ..) | (Self::NOTHING, 0, _) | (.., Some(0)) => Self::EMPTY,
            (Self::NOTHING, ..) | (_, 1, Some(1)) => body,
            (_, 0, Some(1)) if matches!(self[body], Node::Repeat { min: 0, .. }) => body,
            _ => self.add(Node::Repeat { body, min, max }),
        }
    }

    pub fn trim(&mut self, trim: Trim, operands: Vec<NodeId>, at: usize) -> NodeId {
        self.add(Node::Trim { trim, operands, at })
    }

    /// A new rule, which matches nothing until it is defined.
    pub fn declare(&mut self, name: &'a str, lexical: bool) -> RuleIndex {
        self.rules.push(Rule { name, at: 0, body: Self::NOTHING, lexical });
        RuleIndex(self.rules.len() - 1)
    }

    pub fn define(&mut self, rule: RuleIndex, body: NodeId, at: usize) {
        let rule = &mut self.rules[rule.0];
        (rule.body, rule.at) = (body, at);
    }

    /// A new rule with the name, the place and the kind of `original`.
    pub fn declare_like(&mut self, original: RuleIndex) -> RuleIndex {
        self.rules.push(Rule { body: Self::NOTHING, ..self.rules[original.0] });
        RuleIndex(self.rules.len() - 1)
    }

    pub fn redefine(&mut self, rule: RuleIndex, body: NodeId) {
        self.rules[rule.0].body = body;
    }

    /// Makes `node` stand for the texts of `regex`, for all its users.
    pub fn replace(&mut self, node: NodeId, regex: Regex) {
        match self[node] {
            Node::Call(rule) => self.rules[rule.0].body = self.text(regex),
            _ => self.nodes[node.0] = Node::Text(regex),
        }
    }

    /// Moves a node that has operands into a rule, so that it can have many users.
    pub fn share(&mut self, node: NodeId) {
        if !self[node].operands().is_empty() {
            let (rule, moved) = (self.declare("part", false), self.add(self[node].clone()));
            self.redefine(rule, moved);
            self.nodes[node.0] = Node::Call(rule);
        }
    }

    /// The operands of `node`, or the body of the rule that it calls.
    pub fn parts(&self, node: NodeId) -> Vec<NodeId> {
        match &self[node] {
            Node::Call(rule) => vec![self.body(*rule)],
            other => other.operands().to_vec(),
        }
    }

    pub fn is_lexical(&self, rule: RuleIndex) -> bool {
        self.rules[rule.0].lexical
    }

    /// The offset of the rule's definition.
    pub fn place(&self, rule: RuleIndex) -> usize {
        self.rules[rule.0].at
    }

    pub fn body(&self, rule: RuleIndex) -> NodeId {
        self.rules[rule.0].body
    }

    /// One entry for each call in the rule's body.
    pub(super) fn callees(&self, rule: RuleIndex) -> Vec<RuleIndex> {
        let (mut callees, mut pending) = (Vec::new(), vec![self.body(rule)]);
        while let Some(node) = pending.pop() {
            match &self[node] {
                Node::Call(callee) => callees.push(*callee),
                node => pending.extend(node.operands()),
            }
        }
        callees
    }

    /// Adds a warning about the offset `at` of the source.
    pub fn warn(&mut self, at: usize, message: &str) {
        self.builder.warn(format!("{}: {message}", Location::in_text(self.source, at)));
    }

    pub fn locate(&self, error: GrammarError, at: usize) -> GrammarError {
        error.in_text(self.source, at)
    }
}
