//! Finds which expressions match anything, once the vocabulary has had its say.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::rc::Rc;

use maskwright_grammar::Grammar;
use maskwright_grammar::ir::{Definition, Expr, ExprId, Members, Other};
use maskwright_grammar::regular::{Spelling, Terminal};
use maskwright_grammar::work::{Meter, deeper};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::resolve::{self, Names, Piece};
use super::{CompiledTerminal, TerminalId};
use crate::Result;
use crate::shared::Shared;
use crate::tables::Followers;

/// About as many as a JSON Schema has.
const USUAL_TERMINALS: usize = 28;

/// The least that an expression matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Productivity {
    NoMatch,
    NonNullable,
    Nullable,
}

impl Productivity {
    fn non_nullable_if(matches: bool) -> Self {
        if matches { Self::NonNullable } else { Self::NoMatch }
    }
}

pub(super) struct Analysis<'a> {
    pub shared: &'a Shared,
    pub names: Names,
    pub terminals: Vec<CompiledTerminal>,
    pub fuel: Meter,
    terminal_ids: FxHashMap<(&'a Terminal, bool), (TerminalId, Productivity)>,
    grammars: FxHashMap<*const Definition, Rc<[Productivity]>>,
}

impl<'a> Analysis<'a> {
    pub fn new(shared: &'a Shared, names: Names) -> Self {
        let (terminals, grammars) = (Vec::with_capacity(USUAL_TERMINALS), FxHashMap::default());
        let terminal_ids = FxHashMap::with_capacity_and_hasher(USUAL_TERMINALS, FxBuildHasher);
        Self { shared, names, terminals, fuel: Meter::mask(&shared.limits), terminal_ids, grammars }
    }

    pub fn has_token(&self, name: &str) -> bool {
        self.names == Names::AsText || self.shared.vocabulary.find(name.as_bytes()).is_some()
    }

    /// Compiles `terminal`, once for all its uses. If `is_last`, nothing can follow it.
    pub fn terminal(
        &mut self,
        terminal: &'a Terminal,
        is_last: bool,
    ) -> Result<(TerminalId, Productivity)> {
        if let Some(&known) = self.terminal_ids.get(&(terminal, is_last)) {
            return Ok(known);
        }
        self.fuel.spend(100)?;
        // A count is cheap only where a token cannot both pass the bound and leave the terminal.
        let is_delimited = terminal.spelling != Spelling::Utf8;
        let mut lifted = if is_last || is_delimited {
            terminal.with_repetition_as_length()
        } else {
            terminal.clone()
        };
        // Without a vocabulary there is no telling how many tokens a text takes.
        lifted.max_tokens.take_if(|_| self.names == Names::AsText);
        let (automaton, window) = (self.shared.tables.automaton(&lifted)?, lifted.window());
        let may_be_empty = automaton.accepts_empty && window.min == 0;
        let productivity = match automaton.fits(automaton.start(), window)? {
            true if may_be_empty => Productivity::Nullable,
            fits => Productivity::non_nullable_if(fits),
        };
        // With any two letters, a string has more ways to go on than any list has keys.
        let has_letters =
            b"ab".iter().all(|&byte| self.shared.vocabulary.alphabet().contains(byte));
        let is_endless =
            is_delimited && has_letters && lifted.language.is_any_text() && window.max == u32::MAX;
        let id = TerminalId(self.terminals.len() as u32);
        self.terminals.push(CompiledTerminal {
            start: automaton.start(),
            first: automaton.first,
            may_be_empty,
            automaton,
            window,
            counts_tokens: lifted.max_tokens.is_some(),
            followers: if is_last { Followers::NONE } else { Followers::ALL },
            is_endless,
        });
        self.terminal_ids.insert((terminal, is_last), (id, productivity));
        Ok((id, productivity))
    }

    pub fn literal(&self, text: &[u8]) -> Productivity {
        let alphabet = self.shared.vocabulary.alphabet();
        if text.is_empty() {
            Productivity::Nullable
        } else {
            Productivity::non_nullable_if(text.iter().all(|&byte| alphabet.contains(byte)))
        }
    }

    /// The productivity of each expression of `grammar`, as a least fixed point.
    pub fn grammar(&mut self, grammar: &'a Grammar) -> Result<Rc<[Productivity]>> {
        let definition = grammar.definition();
        if let Some(known) = self.grammars.get(&std::ptr::from_ref(definition)) {
            return Ok(known.clone());
        }
        let mut productivities = vec![Productivity::NoMatch; definition.exprs.len()];
        // Only a call can refer to a later expression. Such calls are settled as soon as all their
        // rules have been seen, which for JSON's "any value" involves just its own few expressions.
        let (mut stale, mut last_body) = (Vec::new(), 0);
        for (index, expr) in definition.exprs.iter().enumerate() {
            productivities[index] = deeper(|| self.expr(definition, expr, &productivities))?;
            if let Expr::Call(rule) = *expr
                && let body = definition[rule].body.0 as usize
                && body >= index
            {
                stale.push(Reverse(index));
                last_body = last_body.max(body);
            }
            if let Some(&Reverse(first)) = stale.first().filter(|_| index == last_body) {
                let stale = std::mem::take(&mut stale).into();
                self.settle(definition, first..index + 1, &mut productivities, stale)?;
            }
        }
        let productivities: Rc<[Productivity]> = productivities.into();
        self.grammars.insert(definition, productivities.clone());
        Ok(productivities)
    }

    /// Evaluates `stale` expressions again, and then whatever in `range` uses one that changed.
    fn settle(
        &mut self,
        definition: &'a Definition,
        range: Range<usize>,
        productivities: &mut [Productivity],
        mut stale: BinaryHeap<Reverse<usize>>,
    ) -> Result<()> {
        let mut uses = Vec::with_capacity(2 * range.len());
        for (user, expr) in range.clone().zip(&definition.exprs[range]) {
            for_each_operand(definition, expr, |operand| uses.push((operand.0 as usize, user)));
        }
        uses.sort_unstable();
        while let Some(Reverse(index)) = stale.pop() {
            while stale.peek() == Some(&Reverse(index)) {
                stale.pop();
            }
            let productivity = self.expr(definition, &definition.exprs[index], productivities)?;
            if std::mem::replace(&mut productivities[index], productivity) != productivity {
                let users = uses[uses.partition_point(|pair| pair.0 < index)..]
                    .iter()
                    .take_while(|pair| pair.0 == index);
                stale.extend(users.map(|pair| Reverse(pair.1)));
            }
        }
        Ok(())
    }

    fn expr(
        &mut self,
        definition: &'a Definition,
        expr: &'a Expr,
        productivities: &[Productivity],
    ) -> Result<Productivity> {
        let of = |id: &ExprId| productivities[id.0 as usize];
        self.fuel.spend(if let Expr::Sequence(parts) | Expr::Choice(parts) = expr {
            1 + parts.len() / 8
        } else {
            1
        })?;
        Ok(match expr {
            Expr::Literal(text) => self.literal(text.as_bytes()),
            Expr::Terminal(terminal) => self.terminal(terminal, false)?.1,
            Expr::Token(set) if self.names == Names::AsText => {
                Productivity::non_nullable_if(set.negated || !set.names.is_empty())
            }
            // An unknown name is an error only if it is lowered: it may be in a branch not taken.
            Expr::Token(set) => Productivity::non_nullable_if(
                resolve::tokens(set, &self.shared.vocabulary)
                    .map_or(true, |set| set.iter().next().is_some()),
            ),
            Expr::Markup(markup) => resolve::pieces(markup, &self.shared.vocabulary)
                .into_iter()
                .fold(Productivity::Nullable, |productivity, piece| {
                    productivity.min(if let Piece::Text(text) = piece {
                        self.literal(text)
                    } else {
                        Productivity::NonNullable
                    })
                }),
            Expr::IfToken { name, present, absent } => {
                of(if self.has_token(name) { present } else { absent })
            }
            Expr::Sequence(parts) => parts.iter().map(of).min().unwrap_or(Productivity::Nullable),
            Expr::Choice(options) => options.iter().map(of).max().unwrap_or(Productivity::NoMatch),
            Expr::Repeat { min, max: Some(max), .. } if min > max => Productivity::NoMatch,
            Expr::Repeat { min: 0, .. } | Expr::Mark(_) => Productivity::Nullable,
            Expr::Repeat { body, .. } => of(body),
            Expr::Members(members) => self.members(members, productivities)?,
            Expr::Call(rule) => of(&definition[*rule].body),
            Expr::Embed(grammar) => self.grammar(grammar)?[grammar.definition().root.0 as usize],
        })
    }

    /// Whether a list has enough usable keys for its lower bound, and room for its required ones.
    fn members(
        &mut self,
        members: &'a Members,
        productivities: &[Productivity],
    ) -> Result<Productivity> {
        self.fuel.spend(members.declared.len())?;
        let (mut required, mut usable) = (0, 0);
        for key in &members.declared {
            let is_usable = productivities[key.value.0 as usize] != Productivity::NoMatch
                && self.literal(key.key.as_bytes()) != Productivity::NoMatch;
            if key.required && !is_usable {
                return Ok(Productivity::NoMatch);
            }
            required += usize::from(key.required);
            usable += usize::from(is_usable);
        }
        let wanted = (members.min as usize).saturating_sub(usable);
        let mut undeclared = Some(FxHashSet::default());
        for other in members.others.iter().filter(|other| other.required || wanted > 0) {
            let keys = self.undeclared_keys(
                members,
                other,
                productivities,
                if members.distinct { wanted } else { 0 },
            )?;
            if other.required && keys.as_ref().is_some_and(Vec::is_empty) {
                return Ok(Productivity::NoMatch);
            }
            required += usize::from(other.required);
            match (keys.filter(|keys| members.distinct || keys.is_empty()), &mut undeclared) {
                (Some(keys), Some(all)) => all.extend(keys),
                _ => undeclared = None,
            }
        }
        let fewest = required.max(members.min as usize);
        let has_keys = undeclared.is_none_or(|keys| keys.len() >= wanted);
        Ok(if fewest == 0 {
            Productivity::Nullable
        } else {
            Productivity::non_nullable_if(
                has_keys && fewest <= most_members(members, productivities) as usize,
            )
        })
    }

    /// The keys that members of a class can have, or `None` if there are more than `enough`.
    pub fn undeclared_keys(
        &mut self,
        members: &Members,
        other: &'a Other,
        productivities: &[Productivity],
        enough: usize,
    ) -> Result<Option<Vec<Vec<u8>>>> {
        let (id, productivity) = self.terminal(&other.key, false)?;
        let key = &self.terminals[id.0 as usize];
        if productivity == Productivity::NoMatch
            || productivities[other.value.0 as usize] == Productivity::NoMatch
        {
            return Ok(Some(Vec::new()));
        }
        if key.is_endless {
            return Ok(None);
        }
        let Some(mut keys) =
            key.automaton.words_within(key.window, enough + members.declared.len())?
        else {
            return Ok(None);
        };
        let declared: FxHashSet<_> =
            members.declared.iter().map(|key| key.key.as_bytes()).collect();
        keys.retain(|key| !declared.contains(&key[..]));
        Ok(Some(keys))
    }
}

pub(super) fn most_members(members: &Members, productivities: &[Productivity]) -> u32 {
    let most = members.max.unwrap_or(u32::MAX);
    if productivities[members.separator.0 as usize] == Productivity::NoMatch {
        most.min(1)
    } else {
        most
    }
}

fn for_each_operand(definition: &Definition, expr: &Expr, mut visit: impl FnMut(ExprId)) {
    match expr {
        Expr::Literal(_)
        | Expr::Terminal(_)
        | Expr::Token(_)
        | Expr::Markup(_)
        | Expr::Mark(_)
        | Expr::Embed(_) => {}
        Expr::IfToken { present, absent, .. } => [*present, *absent].into_iter().for_each(visit),
        Expr::Sequence(parts) | Expr::Choice(parts) => parts.iter().copied().for_each(visit),
        Expr::Repeat { body, .. } => visit(*body),
        Expr::Call(rule) => visit(definition[*rule].body),
        Expr::Members(members) => {
            let values = members
                .declared
                .iter()
                .map(|key| key.value)
                .chain(members.others.iter().map(|other| other.value));
            values.chain([members.separator]).for_each(visit);
        }
    }
}
