//! A grammar as plain productions over bytes, tokens, terminals and lists of members.

use std::collections::BTreeSet;

use maskwright_grammar::Grammar;
use maskwright_grammar::ir::{Definition, Expr, ExprId, TokenSet};
use rustc_hash::FxHashMap;

use crate::members::{List, Progress};
use crate::spelled::{Place, Spelled};
use crate::{Kind, Tokens};

/// Past this many symbols the oracle gives up on a case.
const MOST_SYMBOLS: usize = 2000;
/// The same for the members that a list declares or needs, whose subsets are searched.
const MOST_MEMBERS: usize = 7;

pub enum Symbol {
    Byte(u8),
    Tokens(BTreeSet<u32>),
    Mark(u32),
    Terminal(Box<Spelled>),
    List(List),
    /// Any one of these sequences of symbols.
    Productions(Vec<Vec<usize>>),
}

pub struct Lowered {
    pub symbols: Vec<Symbol>,
    /// By symbol: whether it matches anything that the vocabulary can supply.
    pub productive: Vec<bool>,
    pub root: usize,
}

impl Lowered {
    pub fn new(grammar: &Grammar, tokens: &Tokens) -> Option<Self> {
        let alphabet = tokens.alphabet();
        let symbols = (0..=u8::MAX).map(Symbol::Byte).collect();
        let mut lowering =
            Lowering { tokens, alphabet: &alphabet, symbols, known: FxHashMap::default() };
        let root = lowering.symbol(grammar.definition(), grammar.definition().root)?;
        let symbols = lowering.symbols;
        let mut productive = vec![false; symbols.len()];
        loop {
            let is_productive = |symbol: &Symbol| match symbol {
                Symbol::Byte(byte) => alphabet.contains(byte),
                Symbol::Mark(_) => true,
                Symbol::Tokens(ids) => !ids.is_empty(),
                Symbol::Terminal(spelled) => match spelled.terminal.max_tokens {
                    Some(count) => spelled.finishes_within(&Place::default(), count),
                    None => spelled.is_live(&Place::default()),
                },
                Symbol::List(list) => list.can_finish(&Progress::default(), &productive),
                Symbol::Productions(all) => {
                    all.iter().any(|parts| parts.iter().all(|&part| productive[part]))
                }
            };
            let next: Vec<_> = symbols.iter().map(is_productive).collect();
            if next == productive {
                return Some(Self { symbols, productive, root });
            }
            productive = next;
        }
    }
}

struct Lowering<'a> {
    tokens: &'a Tokens,
    alphabet: &'a [u8],
    /// The first 256 are the bytes.
    symbols: Vec<Symbol>,
    known: FxHashMap<(*const Definition, ExprId), usize>,
}

impl Lowering<'_> {
    fn add(&mut self, symbol: Symbol) -> Option<usize> {
        self.symbols.push(symbol);
        Some(self.symbols.len() - 1).filter(|&index| index < MOST_SYMBOLS)
    }

    fn symbol(&mut self, definition: &Definition, id: ExprId) -> Option<usize> {
        if let Some(&known) = self.known.get(&(definition, id)) {
            return Some(known);
        }
        let index = self.add(Symbol::Productions(Vec::new()))?;
        self.known.insert((definition, id), index);
        self.symbols[index] = self.lower(definition, id)?;
        Some(index)
    }

    fn lower(&mut self, definition: &Definition, id: ExprId) -> Option<Symbol> {
        let mut all = |ids: &[ExprId]| {
            ids.iter().map(|&id| self.symbol(definition, id)).collect::<Option<Vec<_>>>()
        };
        Some(Symbol::Productions(match &definition[id] {
            Expr::Literal(text) => vec![text.bytes().map(usize::from).collect()],
            Expr::Terminal(terminal) => {
                return Some(Symbol::Terminal(Spelled::new(terminal, self.alphabet)?.into()));
            }
            Expr::Token(set) => return Some(Symbol::Tokens(self.ids(set)?)),
            Expr::Markup(text) => vec![self.markup(text.as_bytes())?],
            Expr::IfToken { name, present, absent } => {
                let found = self.tokens.entries.iter().any(|entry| entry.1 == name.as_bytes());
                vec![vec![self.symbol(definition, if found { *present } else { *absent })?]]
            }
            Expr::Sequence(parts) => vec![all(parts)?],
            Expr::Choice(options) => all(options)?.into_iter().map(|option| vec![option]).collect(),
            Expr::Repeat { body, min, max } => {
                let body = all(&[*body])?[0];
                let mut rest = self.add(Symbol::Productions(vec![Vec::new()]))?;
                if max.is_none() {
                    self.symbols[rest] = Symbol::Productions(vec![vec![], vec![rest, body]]);
                }
                for count in (0..max.unwrap_or(*min)).rev() {
                    let stop = (count >= *min).then(Vec::new);
                    rest = self.add(Symbol::Productions(
                        [vec![body, rest]].into_iter().chain(stop).collect(),
                    ))?;
                }
                vec![vec![rest]]
            }
            Expr::Members(list)
                if (list.declared.len() + list.others.len()).max(list.min as usize)
                    > MOST_MEMBERS =>
            {
                return None;
            }
            Expr::Members(members) => {
                let separator = all(&[members.separator])?[0];
                let values =
                    all(&members.others.iter().map(|other| other.value).collect::<Vec<_>>())?;
                let mut declared = Vec::new();
                for member in &members.declared {
                    let parts = member
                        .key
                        .bytes()
                        .map(usize::from)
                        .chain([self.symbol(definition, member.value)?]);
                    declared.push(self.add(Symbol::Productions(vec![parts.collect()]))?);
                }
                let keys =
                    members.others.iter().map(|other| Spelled::new(&other.key, self.alphabet));
                let others = keys.collect::<Option<Vec<_>>>()?.into_iter().zip(values).collect();
                return Some(Symbol::List(List {
                    members: members.clone(),
                    separator,
                    declared,
                    others,
                }));
            }
            Expr::Call(rule) => vec![all(&[definition[*rule].body])?],
            Expr::Mark(mark) => return Some(Symbol::Mark(mark.0)),
            Expr::Embed(grammar) => {
                vec![vec![self.symbol(grammar.definition(), grammar.definition().root)?]]
            }
        }))
    }

    /// `None` if the set asks for a token that is not there, which the engine refuses.
    fn ids(&self, set: &TokenSet) -> Option<BTreeSet<u32>> {
        let is_known =
            |name: &str| self.tokens.entries.iter().any(|entry| entry.1 == name.as_bytes());
        let known = set.names.iter().all(|name| is_known(name))
            && set.ids.iter().all(|ids| (*ids.start() as usize) < self.tokens.size());

        let allowed = |&(id, (kind, text)): &(u32, &(Kind, Vec<u8>))| {
            let listed = set.ids.iter().any(|ids| ids.contains(&id))
                || set.names.iter().any(|name| name.as_bytes() == text);
            match kind {
                Kind::Ordinary => !text.is_empty() && listed != set.negated,
                Kind::Special | Kind::Stop => listed && !set.negated,
            }
        };
        let ids = (0..).zip(&self.tokens.entries).filter(allowed).map(|(id, _)| id);
        (known || set.negated).then(|| ids.collect())
    }

    fn markup(&mut self, mut text: &[u8]) -> Option<Vec<usize>> {
        let mut parts = Vec::new();
        while !text.is_empty() {
            let is_named =
                |entry: &(Kind, Vec<u8>)| entry.0 != Kind::Ordinary && text.starts_with(&entry.1);
            let named = (0..).zip(&self.tokens.entries).filter(|(_, entry)| is_named(entry));
            let (part, length) = match named.max_by_key(|(_, entry)| entry.1.len()) {
                Some((id, entry)) => {
                    (self.add(Symbol::Tokens(BTreeSet::from([id])))?, entry.1.len())
                }
                None => (text[0].into(), 1),
            };
            parts.push(part);
            text = &text[length..];
        }
        Some(parts)
    }
}
