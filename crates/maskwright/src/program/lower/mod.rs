//! Lowers a grammar to a [`Program`], from the end backwards, leaving out all that matches nothing.

mod choices;
mod lists;
mod shortcuts;

use std::rc::Rc;

use maskwright_grammar::Cause;
use maskwright_grammar::ir::{self, Definition, Expr, ExprId};
use maskwright_grammar::regular::Window;
use maskwright_grammar::work::deeper;
use rustc_hash::FxHashMap;

use super::productivity::{Analysis, Productivity};
use super::resolve::{self, Names, Piece};
use super::{Literal, Node, NodeId, Program, Span, TokensId};
use crate::fast_path::FastPath;
use crate::shared::Shared;
use crate::vocabulary::TokenSet;
use crate::{Grammar, GrammarError, Result};

/// An embedded grammar that took no more expressions than this is copied rather than called.
const LARGEST_COPIED: usize = 12;
const USUAL_LITERAL_BYTES: usize = 8;

/// One grammar, with the productivity of its expressions.
#[derive(Clone)]
struct Scope<'a> {
    definition: &'a Definition,
    productivities: Rc<[Productivity]>,
}

impl Scope<'_> {
    fn productivity(&self, id: ExprId) -> Productivity {
        self.productivities[id.0 as usize]
    }
}

/// What comes after an expression.
#[derive(Clone, Copy)]
struct After {
    node: NodeId,
    /// Whether the output may be complete there, so that a stop token may come before.
    may_end: bool,
}

struct Lowering<'a> {
    program: Program,
    analysis: Analysis<'a>,
    /// The entry of each body that is called, by grammar, body and `may_end`.
    entries: FxHashMap<(*const Definition, ExprId, bool), NodeId>,
    unlowered: Vec<(Scope<'a>, ExprId, bool, NodeId)>,
    /// How many expressions each embedded grammar took at its first use.
    embedded: FxHashMap<*const Definition, usize>,
    lowered: usize,
}

impl Program {
    pub fn new(grammar: &Grammar, shared: &Shared, names: Names) -> Result<Self> {
        let mut analysis = Analysis::new(shared, names);
        let scope =
            Scope { definition: grammar.definition(), productivities: analysis.grammar(grammar)? };
        let mut root = scope.definition.root;
        if let Expr::Call(rule) = scope.definition[root] {
            root = scope.definition[rule].body;
        }
        let mut program = Self::default();
        // An expression is often lowered more than once. Growing would touch twice the memory.
        let size = scope.definition.exprs.len();
        program.nodes.reserve(2 * size + 16);
        program.literals.reserve(size);
        program.bytes.reserve(USUAL_LITERAL_BYTES * size);
        program.branches.reserve(size);
        program.nodes.extend([Node::End, Node::Return, Node::Fork(Span::default())]);
        let (entries, unlowered, embedded) = Default::default();
        let mut lowering = Lowering { program, analysis, entries, unlowered, embedded, lowered: 0 };
        let start = lowering.expr(&scope, root, After { node: NodeId::END, may_end: true })?;
        while let Some((scope, body, may_end, entry)) = lowering.unlowered.pop() {
            let first = lowering.expr(&scope, body, After { node: NodeId::RETURN, may_end })?;
            lowering.program.nodes[entry.0 as usize] = lowering.program[first];
        }
        lowering.program.terminals = lowering.analysis.terminals;
        let mut program = Self { start, ..lowering.program };
        let is_text = shared.paths.threshold(program.has_prose(), true) && program.lists.is_empty();
        if is_text && shared.paths.take(FastPath::Shortcuts) {
            program.take_shortcuts();
        }
        // In JSON alone, FIRST sets are seldom needed twice and take a few steps to find, so room for
        // them would only slow compiling down.
        if program.has_prose() || program.lists.is_empty() {
            program.initials.resize_with(program.nodes.len(), Default::default);
        }
        // JSON's terminals keep all their leftovers, so that every grammar shares their tables.
        if is_text && shared.paths.take(FastPath::Followers) {
            program.find_followers();
        }
        Ok(program)
    }
}

impl<'a> Lowering<'a> {
    fn push(&mut self, node: Node) -> NodeId {
        self.program.nodes.push(node);
        NodeId(self.program.nodes.len() as u32 - 1)
    }

    /// A node to be filled in once what leads back to it is lowered.
    fn reserve(&mut self) -> NodeId {
        self.push(Node::Fork(Span::default()))
    }

    fn expr(&mut self, scope: &Scope<'a>, id: ExprId, after: After) -> Result<NodeId> {
        if scope.productivity(id) == Productivity::NoMatch {
            return Ok(NodeId::NOWHERE);
        }
        self.lowered += 1;
        self.analysis.fuel.spend(4)?;
        let limit = self.analysis.shared.limits.automaton_states;
        if self.program.nodes.len() > limit {
            return Err(GrammarError::limit(
                "the compiled grammar's size",
                "automaton_states",
                limit,
            ));
        }
        let next = after.node;
        match &scope.definition[id] {
            Expr::Literal(text) => Ok(self.literal(text.as_bytes(), next)),
            Expr::Terminal(terminal) => {
                let terminal = self.analysis.terminal(terminal, next == NodeId::END)?.0;
                Ok(self.push(Node::Terminal { terminal, next }))
            }
            Expr::Token(set) => self.token_set(set, after),
            Expr::Markup(markup) => self.markup(markup, after),
            Expr::Mark(mark) => Ok(self.push(Node::Mark { label: mark.0, next })),
            Expr::Call(rule) => Ok(self.call(scope, scope.definition[*rule].body, after)),
            Expr::IfToken { name, present, absent } => deeper(|| {
                self.expr(
                    scope,
                    if self.analysis.has_token(name) { *present } else { *absent },
                    after,
                )
            }),
            Expr::Sequence(parts) => deeper(|| {
                let before = |after: After, &part: &ExprId| {
                    let may_end =
                        after.may_end && scope.productivity(part) == Productivity::Nullable;
                    Ok(After { node: self.expr(scope, part, after)?, may_end })
                };
                parts.iter().rev().try_fold(after, before).map(|first| first.node)
            }),
            Expr::Choice(options) => deeper(|| self.choice(scope, options, after)),
            Expr::Repeat { body, min, max } => {
                deeper(|| self.repeat(scope, *body, Window::new(*min, *max), after))
            }
            Expr::Members(members) => deeper(|| self.members(scope, members, next)),
            Expr::Embed(grammar) => deeper(|| self.embed(grammar, after)),
        }
    }

    fn new_literal(&mut self, text: &[u8], next: NodeId, ordinal: usize) -> Literal {
        let start = self.program.bytes.len();
        self.program.bytes.extend_from_slice(text);
        Literal { bytes: Span::of(start..start + text.len()), next, ordinal: ordinal as u32 }
    }

    fn sorted_literals(&mut self, mut literals: Vec<Literal>) -> Span {
        literals.sort_by_key(|literal| self.program.bytes_of(literal));
        let start = self.program.literals.len();
        self.program.literals.extend(literals);
        Span::of(start..self.program.literals.len())
    }

    fn literal(&mut self, text: &[u8], next: NodeId) -> NodeId {
        if text.is_empty() {
            return next;
        }
        let (literal, index) = (self.new_literal(text, next, 0), self.program.literals.len());
        self.program.literals.push(literal);
        self.push(Node::Literals(Span::of(index..index + 1)))
    }

    fn token_set(&mut self, set: &ir::TokenSet, after: After) -> Result<NodeId> {
        if self.analysis.names == Names::Tokens {
            return self.tokens(resolve::tokens(set, &self.analysis.shared.vocabulary)?, after);
        }
        if set.negated {
            return self.tokens(
                resolve::tokens(
                    &ir::TokenSet { ids: Vec::new(), ..set.clone() },
                    &self.analysis.shared.vocabulary,
                )?,
                after,
            );
        }
        let names =
            set.names.iter().map(|name| self.literal(name.as_bytes(), after.node)).collect();
        self.fork(names)
    }

    /// A node that reads one of `tokens`. Stop tokens are left out where more must follow.
    fn tokens(&mut self, mut tokens: TokenSet, after: After) -> Result<NodeId> {
        let vocabulary = &self.analysis.shared.vocabulary;
        if let Some(&stop) = vocabulary
            .stop_token_ids()
            .iter()
            .find(|&&stop| !after.may_end && tokens.contains(stop))
        {
            let others = Vec::from_iter(tokens.iter().filter(|&token| !vocabulary.is_stop(token)));
            if others.is_empty() {
                let name = GrammarError::excerpt(&String::from_utf8_lossy(vocabulary.bytes(stop)));
                let way_out = "move it to the end, or do not list it among the stop tokens";
                return Err(GrammarError::invalid(format!(
                    "the stop token {name} comes where more must follow; {way_out}"
                ))
                .because(Cause::StopTokenMidway));
            }
            tokens = TokenSet::default();
            tokens.extend(others.into_iter(), vocabulary.bitmask_words());
        }
        self.analysis.fuel.spend(tokens.heap_bytes() / 4)?;
        if tokens.iter().any(|token| !self.program.names(token)) {
            self.program.named.unite(&tokens, vocabulary.bitmask_words());
        }
        self.program.token_sets.push(tokens);
        Ok(self.push(Node::Token {
            tokens: TokensId(self.program.token_sets.len() as u32 - 1),
            next: after.node,
        }))
    }

    fn markup(&mut self, markup: &str, mut after: After) -> Result<NodeId> {
        for piece in resolve::pieces(markup, &self.analysis.shared.vocabulary).into_iter().rev() {
            let node = match piece {
                Piece::Text([]) => continue,
                Piece::Text(text) => self.literal(text, after.node),
                Piece::Token(token) => self.tokens(TokenSet::Listed(vec![token]), after)?,
            };
            after = After { node, may_end: false };
        }
        Ok(after.node)
    }

    /// A call of `body`, which is lowered later, and only once for each value of `may_end`.
    fn call(&mut self, scope: &Scope<'a>, body: ExprId, after: After) -> NodeId {
        let key = (std::ptr::from_ref(scope.definition), body, after.may_end);
        let entry = self.entries.get(&key).copied().unwrap_or_else(|| {
            let entry = self.reserve();
            self.entries.insert(key, entry);
            self.unlowered.push((scope.clone(), body, after.may_end, entry));
            entry
        });
        self.push(Node::Call { entry, next: after.node })
    }

    fn embed(&mut self, grammar: &'a Grammar, after: After) -> Result<NodeId> {
        let scope = Scope {
            definition: grammar.definition(),
            productivities: self.analysis.grammar(grammar)?,
        };
        let key = std::ptr::from_ref(scope.definition);
        if self.embedded.get(&key).is_some_and(|&size| size > LARGEST_COPIED) {
            return Ok(self.call(&scope, scope.definition.root, after));
        }
        let before = self.lowered;
        let first = self.expr(&scope, scope.definition.root, after)?;
        self.embedded.insert(key, self.lowered - before);
        Ok(first)
    }

    fn repeat(
        &mut self,
        scope: &Scope<'a>,
        body: ExprId,
        mut times: Window,
        after: After,
    ) -> Result<NodeId> {
        match scope.productivity(body) {
            Productivity::NoMatch => return Ok(after.node),
            _ if times.max == 0 => return Ok(after.node),
            // Empty times round make up any lower bound.
            Productivity::Nullable if times.max > 1 => times.min = 0,
            _ => {}
        }
        if times.max == 1 {
            let once = self.expr(scope, body, after)?;
            let optional = self.plain_fork(&[once, after.node]);
            return Ok(if times.min == 0 { self.push(optional) } else { once });
        }
        let head = self.reserve();
        let may_end = after.may_end && times.min <= 1;
        // `*` and `+` need no count, and so no frame.
        if times.min <= 1 && times.max == u32::MAX {
            let once = self.expr(scope, body, After { node: head, may_end })?;
            self.program.nodes[head.0 as usize] = self.plain_fork(&[once, after.node]);
            return Ok(if times.min == 0 { head } else { once });
        }
        let tally = self.push(Node::Tally(head));
        let body = self.expr(scope, body, After { node: tally, may_end })?;
        self.program.nodes[head.0 as usize] = Node::Count { body, times };
        Ok(self.push(Node::Call { entry: head, next: after.node }))
    }
}
