//! Rules as a front end read them, before their regular parts are found.

use std::ops::Index;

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

    pub fn new(source: &'a str) -> Self {
        let nodes = vec![Node::Text(Regex::empty()), Node::Choice(Vec::new())];
        Self { builder: Builder::default(), source, nodes, rules: Vec::new() }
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

    pub(super) fn body(&self, rule: RuleIndex) -> NodeId {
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

    pub(super) fn locate(&self, error: GrammarError, at: usize) -> GrammarError {
        error.in_text(self.source, at)
    }
}
