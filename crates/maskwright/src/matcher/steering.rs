//! Narrows masks from outside the grammar: to symbols that the caller requires, and to a budget.

use super::Matcher;
use crate::budget::{Costs, Pricing, Verdicts};
use crate::log::Log;
use crate::mask::{Effort, Progress, Search, Trace, Workspace};
use crate::parser::{Item, Parser, Symbol};
use crate::program::Span;
use crate::vocabulary::{has_bit, set_bit};
use crate::{Error, Result, TokenId};

/// The part of a matcher's state that narrows its masks.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Steering {
    /// Symbols that must come next.
    required: Span,
    /// Tokens that finish the output within the budget. If there are none, the search for a
    /// completion is sure to find some.
    witness: Span,
    was_binding: bool,
}

/// What a budget makes of the current mask.
#[derive(Debug)]
pub(super) enum Steered {
    Untouched,
    Narrowed(Verdicts),
}

impl Steering {
    /// The first symbol that is not referred to.
    pub fn end(&self) -> u32 {
        self.required.end.max(self.witness.end)
    }

    /// The steering after `text`, unless that goes against what is required.
    pub fn after_text(mut self, symbols: &Log<Symbol>, text: &[u8]) -> Option<Self> {
        for &byte in text.iter().take(self.required.range().len()) {
            (symbols[self.required.start] == Symbol::Byte(byte)).then_some(())?;
            self.required.start += 1;
        }
        Some(self)
    }
}

impl Matcher {
    /// From here on, steers so that a valid output and its stop token take at most `max_tokens` more.
    pub fn set_budget(&mut self, max_tokens: usize) -> Result<(), Error> {
        let compiled = self.grammar.0.clone();
        if compiled.costs.get().is_none() {
            let costs = self.speculate(|parser, _, _| Costs::new(parser))?;
            _ = compiled.costs.set(costs);
        }
        let needed =
            self.price(|pricing, items, _| pricing.tokens_needed(items, max_tokens as u64))?;
        if needed > max_tokens as u64 {
            return Err(Error::BudgetTooSmall {
                max_tokens,
                needed: needed.try_into().unwrap_or(usize::MAX),
            });
        }
        self.state.max_tokens =
            Some(self.state.past.len().saturating_add(max_tokens.try_into().unwrap_or(u32::MAX)));
        self.buffers.steered = None;
        Ok(())
    }

    /// A fork that takes bytes, and whose masks no budget narrows.
    pub(crate) fn fork_without_budget(&self) -> Self {
        let mut fork = self.fork();
        fork.state.max_tokens = None;
        fork
    }

    /// Whether the budget narrowed a mask on the way here, so that it may have shaped the output.
    pub fn budget_was_binding(&self) -> bool {
        self.state.now.steering.was_binding
    }

    #[inline]
    pub(super) fn is_steered(&self) -> bool {
        self.state.max_tokens.is_some() || !self.state.now.steering.required.is_empty()
    }

    pub(super) fn required(&self) -> impl Iterator<Item = Symbol> {
        let required = self.state.now.steering.required;
        self.state.symbols.range(required.start..required.end)
    }

    /// The tokens that the budget still has, if there is one.
    fn tokens_left(&self) -> Option<u64> {
        self.state
            .max_tokens
            .map(|max_tokens| max_tokens.saturating_sub(self.state.past.len()).into())
    }

    fn price<T>(&mut self, work: impl FnOnce(&mut Pricing, &[Item], &mut Workspace) -> T) -> T {
        let compiled = self.grammar.0.clone();
        let costs = compiled.costs.get().expect("a budget is set only once the costs are known");
        self.speculate(|parser, items, workspace| {
            work(&mut Pricing::new(parser, costs), items, workspace)
        })
    }

    fn store(&mut self, symbols: impl IntoIterator<Item = Symbol>) -> Span {
        let range = self.state.symbols.extend(symbols);
        Span { start: range.start, end: range.end }
    }

    fn stored_witness(&self) -> Vec<TokenId> {
        let witness = self.state.now.steering.witness;
        let token = |symbol| if let Symbol::Token(token) = symbol { Some(token) } else { None };
        self.state.symbols.range(witness.start..witness.end).filter_map(token).collect()
    }

    /// Makes `symbols` come next. Returns false if they cannot, within the budget if there is one.
    /// A rollback past this point undoes it.
    #[doc(hidden)]
    pub fn require(&mut self, symbols: &[Symbol]) -> Result<bool, Error> {
        for symbol in symbols {
            if let Symbol::Token(token) = symbol {
                self.vocabulary().check(*token)?;
            }
        }
        if self.is_finished()
            || self.required().zip(symbols).any(|(required, &symbol)| required != symbol)
        {
            return Ok(false);
        }
        if self.required().count() >= symbols.len() {
            return Ok(true);
        }
        let read = |parser: &mut Parser, items: &[Item]| {
            let mut items = items.to_vec();
            symbols
                .iter()
                .try_for_each(|&symbol| parser.read_symbol(&mut items, symbol))
                .map(|()| items)
        };
        let witness = match self.tokens_left() {
            Some(left) => self.price(|pricing, items, _| {
                let items = read(pricing.parser, items)?;
                pricing.best_witness(symbols, &items, left)
            })?,
            None => {
                (!self.speculate(|parser, items, _| read(parser, items))?.is_empty()).then(Vec::new)
            }
        };
        let Some(witness) = witness else { return Ok(false) };
        self.state.now.steering.required = self.store(symbols.iter().copied());
        self.state.now.steering.witness = self.store(witness.into_iter().map(Symbol::Token));
        self.forget_masks();
        Ok(true)
    }

    /// The steering after `token`, as far as what is required goes.
    fn after_required(&self, token: TokenId) -> Option<Steering> {
        let (mut steering, text) = (self.state.now.steering, self.vocabulary().text(token));
        match self.required().next() {
            None => Some(steering),
            Some(Symbol::Byte(_)) => {
                steering.after_text(&self.state.symbols, text).filter(|_| !text.is_empty())
            }
            Some(Symbol::Token(required)) => {
                steering.required.start += 1;
                (required == token).then_some(steering)
            }
        }
    }

    /// The steering after `token`, or `None` if it is ruled out. The grammar may still refuse it.
    pub(super) fn steer(&mut self, token: TokenId) -> Result<Option<Steering>> {
        let Some(mut steering) = self.after_required(token) else { return Ok(None) };
        if self.state.max_tokens.is_none() {
            return Ok(Some(steering));
        }
        if self.required().next().is_some() {
            steering.witness.start += 1;
            return Ok((self.stored_witness()[0] == token).then_some(steering));
        }
        self.apply_budget(Effort::Full)?;
        let mut witness = Vec::new();
        if let Some(Steered::Narrowed(verdicts)) = &self.buffers.steered {
            let Some(rest) = verdicts.witness_after(token) else { return Ok(None) };
            witness.extend(rest.iter().copied().map(Symbol::Token));
            steering.was_binding |= verdicts.is_binding;
        }
        steering.witness = self.store(witness);
        Ok(Some(steering))
    }

    pub(super) fn fill_steered(&mut self, row: &mut [u32], effort: Effort) -> Result<bool> {
        let required = self.required().next();
        match (required, self.state.max_tokens) {
            (None, _) if !self.apply_budget(effort)? => return Ok(false),
            (None, _) => match &self.buffers.steered {
                Some(Steered::Narrowed(verdicts)) => row.copy_from_slice(&verdicts.row),
                _ => self.write_mask(row),
            },
            (Some(_), Some(_)) => {
                row.fill(0);
                set_bit(row, self.stored_witness()[0]);
            }
            (Some(_), None) if !self.update_mask(effort)? => return Ok(false),
            (Some(first), None) => {
                self.write_mask(row);
                let mut allowed = match first {
                    Symbol::Byte(byte) => Vec::from_iter(self.vocabulary().extensions(&[byte])),
                    Symbol::Token(token) => vec![token],
                };
                allowed
                    .retain(|&token| has_bit(row, token) && self.after_required(token).is_some());
                row.fill(0);
                allowed.into_iter().for_each(|token| set_bit(row, token));
            }
        }
        Ok(true)
    }

    /// Sets `buffers.steered`, and with it the mask, unless that is too much for a quick `effort`.
    fn apply_budget(&mut self, effort: Effort) -> Result<bool> {
        if self.buffers.steered.is_some() {
            return Ok(true);
        }
        let left = self.tokens_left().unwrap_or(u64::MAX);
        let (compiled, is_current) = (self.grammar.0.clone(), self.buffers.mask_is_current);
        let (shared, cache, mut origins) = (&compiled.shared, &compiled.mask_cache, Vec::new());
        if !is_current || self.buffers.dearest.is_none() {
            self.buffers.mask_is_current = false;
            self.buffers.dearest = self.price(|pricing, items, workspace| {
                let progress = Search::new(pricing.parser, shared, cache, workspace, effort)
                    .traced(Trace { origins: &mut origins, exact_keys: false })
                    .run(items)?;
                let dearest = || pricing.dearest(&shared.tables, &workspace.mask, &origins);
                (progress == Progress::Done).then(dearest).transpose()
            })?;
            self.buffers.mask_is_current = self.buffers.dearest.is_some();
        }
        if self.buffers.dearest.is_some_and(|dearest| dearest < left) {
            self.buffers.steered = Some(Steered::Untouched);
        } else if effort != Effort::Quick {
            let stored = self.stored_witness();
            self.buffers.mask_is_current = false;
            let verdicts = self.price(|pricing, items, workspace| {
                Search::new(pricing.parser, shared, cache, workspace, effort)
                    .traced(Trace { origins: &mut origins, exact_keys: true })
                    .run(items)?;
                pricing.judge(&shared.tables, items, &workspace.mask, &origins, stored, left)
            })?;
            self.buffers.steered = Some(Steered::Narrowed(verdicts));
        }
        Ok(self.buffers.steered.is_some())
    }
}
