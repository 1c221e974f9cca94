//! The representation that front ends write and the engine reads. Not a stable interface.
//!
//! A grammar is context-free *structure* ([`Expr`]) over regular [`Terminal`]s. The split has no
//! effect on meaning, since a terminal may end wherever its language allows, but it decides speed:
//! token tables belong to terminals and are shared between grammars by content, while structure is
//! followed directly. So a front end puts whatever repeats character by character in a terminal,
//! and keeps what is peculiar to one grammar (keys, names, enum values) in literals.

use std::collections::HashSet;
use std::ops::{Index, RangeInclusive};
use std::sync::Arc;

use crate::regular::Terminal;
use crate::reorderings::Reorderings;
use crate::work::deeper;
use crate::{GrammarError, Location, Result, Warning, WarningCode};

/// A set of outputs, independent of any vocabulary. Immutable, and cheap to clone.
#[derive(Clone, Debug)]
pub struct Grammar(pub(crate) Arc<Definition>);

impl Grammar {
    /// What was read as meant, can never be written or was dropped, each once and with its location.
    pub fn warnings(&self) -> &[Warning] {
        &self.0.warnings
    }

    /// Fails if a schema in the grammar has an `"x-quote": true` that was given no sources.
    #[doc(hidden)]
    pub fn check_quotes(&self) -> Result<()> {
        let Some(place) = &self.0.open_quote else { return Ok(()) };
        let message = "this quote has no source, and there is no prompt here to take one from; \
                       give the text to quote from, as in \"x-quote\": \"the text\"";
        Err(GrammarError::invalid(message).at(place.clone()))
    }

    #[doc(hidden)]
    pub fn definition(&self) -> &Definition {
        &self.0
    }
}

/// An expression of one [`Definition`]. Its operands always have smaller ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ExprId(pub u32);

/// A rule of one [`Definition`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RuleId(pub u32);

/// A label that a matcher records when the output passes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mark(pub u32);

/// A set of sequences of bytes and named tokens.
///
/// The engine compiles an expression once for each place that uses it, so anything large that is
/// used twice belongs in a rule.
#[derive(Clone, Debug)]
pub enum Expr {
    /// This text, which may be empty.
    Literal(Box<str>),
    /// Any text of the terminal.
    Terminal(Terminal),
    /// One whole token of the set.
    Token(Box<TokenSet>),
    /// This text, in which the name of a special token stands for that token.
    Markup(Box<str>),
    /// `present` if one token of the vocabulary has `name` as its name or text, else `absent`.
    IfToken { name: Box<str>, present: ExprId, absent: ExprId },
    /// Each in turn.
    Sequence(Vec<ExprId>),
    /// Any one; nothing at all if there is none.
    Choice(Vec<ExprId>),
    /// `body`, `min` to `max` times. The count lives in a register, so large bounds are free.
    Repeat { body: ExprId, min: u32, max: Option<u32> },
    /// A list in which keys do not repeat.
    Members(Box<Members>),
    /// The rule's body. Any recursion is allowed.
    Call(RuleId),
    /// The empty text, recorded in the matcher's history.
    Mark(Mark),
    /// Another grammar, whole.
    Embed(Grammar),
}

/// Tokens by name and id.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TokenSet {
    /// Special tokens' names, or the exact text of ordinary tokens.
    pub names: Vec<Box<str>>,
    pub ids: Vec<RangeInclusive<u32>>,
    /// Every *ordinary* token that is not listed: a special token is only ever allowed by name.
    pub negated: bool,
}

/// Members, each a key and then a value, with a separator between them. This is a JSON object's
/// body; with empty values it is a list of distinct items.
///
/// - A declared key occurs at most once, and a required one exactly once.
/// - An undeclared key is a text of one of `others` that is not, byte for byte, a declared key.
/// - If `ordered`, the only keys that may precede a required declared key, unless that is
///   movable, are those that are declared before it. So an optional key that was skipped may come at any later place.
#[derive(Clone, Debug)]
pub struct Members {
    /// No two have the same key. To forbid a key, give it a value that matches nothing.
    pub declared: Vec<Declared>,
    pub others: Vec<Other>,
    pub separator: ExprId,
    pub ordered: bool,
    /// Whether undeclared keys must differ from each other too, byte for byte.
    pub distinct: bool,
    /// Whether undeclared keys are JSON texts that count as one key if they differ only in the
    /// order of their objects' members. At most one class then has objects.
    pub any_member_order: bool,
    /// Bounds on the number of members.
    pub min: u32,
    pub max: Option<u32>,
}

impl Members {
    /// A text that is equal for two undeclared keys just if they count as one.
    pub(crate) fn identity(&self, key: &[u8]) -> Vec<u8> {
        if self.any_member_order { Reorderings::new(key).sorted() } else { key.to_vec() }
    }
}

/// A member with a fixed, non-empty key.
#[derive(Clone, Debug)]
pub struct Declared {
    pub key: Box<str>,
    pub value: ExprId,
    pub required: bool,
    /// Whether it may be skipped and come later like an optional key, even if it is required.
    pub movable: bool,
}

/// A class of members with undeclared keys. Classes may overlap; a member counts for one of them.
#[derive(Clone, Debug)]
pub struct Other {
    /// Never matches the empty text.
    pub key: Terminal,
    pub value: ExprId,
    /// Whether at least one member must be of this class. In a `distinct` list, a required class
    /// must have more keys than an output could use up.
    pub required: bool,
}

/// A named expression.
#[derive(Clone, Debug)]
pub struct Rule {
    /// For people only: names need not be unique.
    pub name: Box<str>,
    pub body: ExprId,
}

/// The contents of a [`Grammar`].
#[derive(Debug)]
pub struct Definition {
    pub exprs: Vec<Expr>,
    pub rules: Vec<Rule>,
    pub root: ExprId,
    pub warnings: Vec<Warning>,
    /// The place of a quote that has no source, here or in an embedded grammar.
    pub open_quote: Option<Location>,
}

impl Index<ExprId> for Definition {
    type Output = Expr;

    fn index(&self, id: ExprId) -> &Expr {
        &self.exprs[id.0 as usize]
    }
}

impl Index<RuleId> for Definition {
    type Output = Rule;

    fn index(&self, id: RuleId) -> &Rule {
        &self.rules[id.0 as usize]
    }
}

impl Drop for Definition {
    fn drop(&mut self) {
        // Embedded grammars nest as deep as the caller composed them.
        deeper(|| self.exprs.clear());
    }
}

/// Most sequences and choices turn out to have one operand, and then need no allocation.
type Operands = smallvec::SmallVec<[ExprId; 8]>;

/// Writes a [`Definition`]. Parts that can match nothing are fine: the engine prunes them.
#[derive(Debug)]
pub struct Builder(Definition);

impl Default for Builder {
    fn default() -> Self {
        let exprs = vec![Expr::Literal("".into()), Expr::Choice(Vec::new())];
        Self(Definition {
            exprs,
            rules: Vec::new(),
            root: Self::NOTHING,
            warnings: Vec::new(),
            open_quote: None,
        })
    }
}

impl Builder {
    /// Matches the empty text.
    pub const EMPTY: ExprId = ExprId(0);
    /// Matches nothing.
    pub const NOTHING: ExprId = ExprId(1);

    /// The grammar whose root `write` returns.
    pub(crate) fn build(write: impl FnOnce(&mut Self) -> ExprId) -> Grammar {
        let mut builder = Self::default();
        let root = write(&mut builder);
        builder.finish(root)
    }

    /// What has been written so far.
    pub(crate) fn definition(&self) -> &Definition {
        &self.0
    }

    /// Makes room for about `more` expressions, so that they are not moved as they come.
    pub(crate) fn reserve(&mut self, more: usize) {
        self.0.exprs.reserve(more);
    }

    pub fn add(&mut self, expr: Expr) -> ExprId {
        if let Expr::Embed(inner) = &expr
            && let Some(place) = &inner.0.open_quote
        {
            self.leave_quote_open(place.clone());
        }
        self.0.exprs.push(expr);
        ExprId(self.0.exprs.len() as u32 - 1)
    }

    pub fn literal(&mut self, text: &str) -> ExprId {
        if text.is_empty() { Self::EMPTY } else { self.add(Expr::Literal(text.into())) }
    }

    pub fn terminal(&mut self, terminal: Terminal) -> ExprId {
        self.add(Expr::Terminal(terminal))
    }

    pub(crate) fn tokens(&mut self, set: TokenSet) -> ExprId {
        self.add(Expr::Token(Box::new(set)))
    }

    pub fn sequence(&mut self, parts: impl IntoIterator<Item = ExprId>) -> ExprId {
        let parts: Operands = parts.into_iter().filter(|&part| part != Self::EMPTY).collect();
        match parts[..] {
            [] => Self::EMPTY,
            [only] => only,
            _ if parts.contains(&Self::NOTHING) => Self::NOTHING,
            _ => self.add(Expr::Sequence(parts.into_vec())),
        }
    }

    pub fn choice(&mut self, options: impl IntoIterator<Item = ExprId>) -> ExprId {
        let options: Operands =
            options.into_iter().filter(|&option| option != Self::NOTHING).collect();
        match options[..] {
            [] => Self::NOTHING,
            [only] => only,
            _ => self.add(Expr::Choice(options.into_vec())),
        }
    }

    pub fn repeat(&mut self, body: ExprId, min: u32, max: Option<u32>) -> ExprId {
        match (min, max) {
            (_, Some(max)) if min > max => Self::NOTHING,
            (_, Some(0)) => Self::EMPTY,
            (1, Some(1)) => body,
            _ => self.add(Expr::Repeat { body, min, max }),
        }
    }

    pub fn optional(&mut self, body: ExprId) -> ExprId {
        self.repeat(body, 0, Some(1))
    }

    /// Also takes over the grammar's warnings.
    pub(crate) fn embed(&mut self, grammar: &Grammar) -> ExprId {
        self.0.warnings.extend_from_slice(grammar.warnings());
        self.add(Expr::Embed(grammar.clone()))
    }

    /// A new rule, which matches nothing until it is defined.
    pub fn rule(&mut self, name: &str) -> RuleId {
        self.0.rules.push(Rule { name: name.into(), body: Self::NOTHING });
        RuleId(self.0.rules.len() as u32 - 1)
    }

    pub fn define(&mut self, rule: RuleId, body: ExprId) {
        self.0.rules[rule.0 as usize].body = body;
    }

    pub fn call(&mut self, rule: RuleId) -> ExprId {
        self.add(Expr::Call(rule))
    }

    /// `body` as a rule, so that it is compiled once however often it is used.
    pub(crate) fn shared(&mut self, name: &str, body: ExprId) -> ExprId {
        let rule = self.rule(name);
        self.define(rule, body);
        self.call(rule)
    }

    /// Warns of something in a GBNF or Lark grammar.
    pub(crate) fn warn(&mut self, text: String) {
        self.warn_as(WarningCode::Notation, text);
    }

    pub(crate) fn warn_as(&mut self, code: WarningCode, text: String) {
        self.0.warnings.push(Warning { code, text });
    }

    pub(crate) fn leave_quote_open(&mut self, place: Location) {
        self.0.open_quote.get_or_insert(place);
    }

    pub fn finish(mut self, root: ExprId) -> Grammar {
        self.0.root = root;
        // A grammar that is embedded twice at each level would otherwise double its warnings too.
        let mut seen = HashSet::new();
        self.0.warnings.retain(|warning| seen.insert(warning.clone()));
        Grammar(Arc::new(self.0))
    }
}
