//! Narrows masks from outside the grammar: to symbols that the caller requires, and to a budget.

use maskwright_grammar::work;

use super::Matcher;
use crate::budget::{Estimates, Load, Pricing, Verdicts};
use crate::log::Log;
use crate::mask::{Effort, Mask, Search, TokenOrigin, Trace, Workspace};
use crate::parser::{Item, Symbol};
use crate::program::Span;
use crate::vocabulary::{has_bit, set_bit};
use crate::{Error, ErrorKind, Result, TokenId};

/// The part of a matcher's state that narrows its masks.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Steering {
    /// Symbols that must come next.
    required: Span,
    /// How many tokens the whole output may have, if there is a budget.
    pub max_tokens: Option<u32>,
    /// Tokens that finish the output within the budget. If there are none, a bound has shown that
    /// the items' own completion does.
    witness: Span,
    /// What the output no longer carries of all that it has; see [`Load::at_most`].
    shed: Load,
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

    #[inline]
    pub fn without_witness(mut self) -> Self {
        self.witness.start = self.witness.end;
        self
    }

    /// The steering after `token`, if the witness starts with it.
    fn along_witness(mut self, symbols: &Log<Symbol>, token: TokenId) -> Option<Self> {
        let first = symbols.range(self.witness.start..self.witness.end).next()?;
        self.witness.start += 1;
        (first == Symbol::Token(token)).then_some(self)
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
    /// From here on, steers so that a valid output and its stop token take at most `max_tokens`
    /// more tokens. This replaces any budget so far, and a rollback past this point undoes it.
    pub fn set_budget(&mut self, max_tokens: usize) -> Result<(), Error> {
        let left = max_tokens.min((u32::MAX - self.state.past.len()) as usize) as u32;
        let (required, mut witness) = (Vec::from_iter(self.required()), Vec::new());
        if !self.is_finished() && (!required.is_empty() || !self.is_roomy(left.into())?) {
            let found =
                self.price(|pricing, items, _| pricing.witness(items, &required, left.into()))?;
            let needed = |tokens: u64| tokens.try_into().unwrap_or(usize::MAX);
            witness =
                found.map_err(|it| Error::BudgetTooSmall { max_tokens, needed: needed(it) })?;
        }
        self.state.now.steering.max_tokens = Some(self.state.past.len() + left);
        self.state.now.steering.witness = self.store(witness.into_iter().map(Symbol::Token));
        self.buffers.steered = None;
        Ok(())
    }

    /// A fork that takes bytes, and whose masks no budget narrows.
    pub(crate) fn fork_without_budget(&self) -> Self {
        let mut fork = self.fork();
        fork.state.now.steering.max_tokens = None;
        fork
    }

    /// Whether the budget narrowed a mask on the way here, so that it may have shaped the output.
    pub fn budget_was_binding(&self) -> bool {
        self.state.now.steering.was_binding
    }

    /// Whether this step needs more than the grammar's own mask. Under a roomy budget it does not.
    #[inline]
    pub(super) fn is_steered(&self) -> bool {
        let may_bind = |left| {
            let load = Load::at_most(&self.state.arena, self.state.now.steering.shed);
            !self.estimates().is_known_roomy(load, left)
                && !matches!(self.buffers.steered, Some(Steered::Untouched))
        };
        !self.state.now.steering.required.is_empty() || self.tokens_left().is_some_and(may_bind)
    }

    pub(super) fn required(&self) -> impl Iterator<Item = Symbol> {
        let required = self.state.now.steering.required;
        self.state.symbols.range(required.start..required.end)
    }

    /// The tokens that the budget still has, if there is one.
    #[inline]
    fn tokens_left(&self) -> Option<u64> {
        Some(self.state.now.steering.max_tokens?.saturating_sub(self.state.past.len()).into())
    }

    #[inline]
    fn estimates(&self) -> &Estimates {
        self.own_estimates.as_deref().unwrap_or(&self.grammar.0.estimates)
    }

    /// Whether a ceiling shows that every token leaves room to finish.
    fn is_roomy(&mut self, left: u64) -> Result<bool> {
        let (compiled, own) = (self.grammar.0.clone(), self.own_estimates.clone());
        let estimates = own.as_deref().unwrap_or(&compiled.estimates);
        let load = Load::of(&self.state.arena, &self.state.items);
        self.state.now.steering.shed = Load::at_most(&self.state.arena, load);
        self.speculate(|parser, _, _| estimates.is_roomy(parser, &compiled.shared, load, left))
    }

    fn price<T>(
        &mut self,
        work: impl FnOnce(&mut Pricing, &[Item], &mut Workspace) -> Result<T>,
    ) -> Result<T> {
        // This is never quick, so a caller that holds Python's GIL gets its chance to let go.
        work::poll()?;
        let (compiled, own) = (self.grammar.0.clone(), self.own_estimates.clone());
        let estimates = own.as_deref().unwrap_or(&compiled.estimates);
        self.speculate(|parser, items, workspace| {
            work(&mut Pricing::new(parser, &compiled.shared, estimates)?, items, workspace)
        })
    }

    fn store(&mut self, symbols: impl IntoIterator<Item = Symbol>) -> Span {
        let range = self.state.symbols.extend(symbols);
        Span { start: range.start, end: range.end }
    }

    /// The first token of the witness, which is found now if a bound has stood in for it.
    fn witness_start(&mut self, left: u64) -> Result<TokenId, Error> {
        if self.state.now.steering.witness.is_empty() {
            // Only a stop token that the grammar cannot do without makes the bounds untrue.
            let witness = self.price(|pricing, items, _| pricing.witness(items, &[], left))?;
            let fault = "the output cannot finish within max_tokens without one of stop_token_ids";
            let witness = witness.map_err(|_| Error::InvalidArgument(fault.into()))?;
            self.state.now.steering.witness = self.store(witness.into_iter().map(Symbol::Token));
        }
        match self.state.symbols[self.state.now.steering.witness.start] {
            Symbol::Token(token) => Ok(token),
            Symbol::Byte(_) => unreachable!("a witness is made of tokens"),
        }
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
        let witness = match self.tokens_left() {
            Some(left) => {
                self.price(|pricing, items, _| pricing.witness(items, symbols, left))?.ok()
            }
            None => self.speculate(|parser, items, _| {
                let mut items = items.to_vec();
                let read = symbols.iter().try_for_each(|&it| parser.read_symbol(&mut items, it));
                read.map(|()| (!items.is_empty()).then(Vec::new))
            })?,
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
    pub(super) fn steer(&mut self, token: TokenId) -> Result<Option<Steering>, Error> {
        let Some(left) = self.tokens_left() else { return Ok(self.after_required(token)) };
        if self.required().next().is_some() {
            self.witness_start(left)?;
            let steering = self.after_required(token);
            return Ok(steering.and_then(|it| it.along_witness(&self.state.symbols, token)));
        }
        self.apply_budget(left)?;
        let mut steering = self.state.now.steering;
        let Some(Steered::Narrowed(verdicts)) = &self.buffers.steered else {
            return Ok(Some(steering.without_witness()));
        };
        steering.was_binding |= verdicts.is_binding();
        let followed = steering.along_witness(&self.state.symbols, token);
        if followed.is_some() || !has_bit(&verdicts.row, token) {
            return Ok(followed);
        }
        let (state, scratch) = (&mut self.state, &mut self.buffers.scratch);
        let parser = &mut self.grammar.0.parser(&mut state.arena, scratch);
        let witness = verdicts.witness_after(parser, &state.items, token);
        parser.arena.truncate(state.now.extent);
        let stored = state.symbols.extend(witness?.into_iter().map(Symbol::Token));
        Ok(Some(Steering { witness: Span { start: stored.start, end: stored.end }, ..steering }))
    }

    pub(super) fn fill_steered(&mut self, row: &mut [u32], effort: Effort) -> Result<bool, Error> {
        let required = self.required().next();
        match (required, self.tokens_left()) {
            (Some(_), Some(left)) => {
                row.fill(0);
                set_bit(row, self.witness_start(left)?);
            }
            (None, _) if effort == Effort::Quick => return Ok(false),
            (None, left) => {
                self.apply_budget(left.unwrap_or(u64::MAX))?;
                match &self.buffers.steered {
                    Some(Steered::Narrowed(verdicts)) => row.copy_from_slice(&verdicts.row),
                    _ => self.update_mask(effort).map(|_| self.write_mask(row))?,
                }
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

    /// Sets `buffers.steered`, by the cheapest measure that decides.
    fn apply_budget(&mut self, left: u64) -> Result<(), Error> {
        if self.buffers.steered.is_none() {
            let steered = match self.is_roomy(left)? || self.dearest()? < left {
                true => Steered::Untouched,
                false => Steered::Narrowed(self.judge(left)?),
            };
            self.buffers.steered = Some(steered);
        }
        Ok(())
    }

    fn judge(&mut self, left: u64) -> Result<Verdicts, Error> {
        let words = self.vocabulary().bitmask_words();
        let mut verdicts = match self.trace(true, |it, mask, all| it.judge(mask, all, left)) {
            // The witness needs no judging, so the output can still finish.
            Err(error) if error.kind() == ErrorKind::Limit => Verdicts::none(words),
            verdicts => verdicts?,
        };
        if verdicts.is_binding() {
            verdicts.admit(self.witness_start(left)?);
        }
        Ok(verdicts)
    }

    /// No token of the current mask leaves a cost above this. It lasts as long as the mask does.
    fn dearest(&mut self) -> Result<u64> {
        if let Some(known) = self.buffers.dearest.filter(|_| self.buffers.mask_is_current) {
            return Ok(known);
        }
        let load = Load::at_most(&self.state.arena, self.state.now.steering.shed);
        let dearest = self.trace(false, |pricing, _, origins| pricing.dearest(origins, load))?;
        Ok(*self.buffers.dearest.insert(dearest))
    }

    /// Finds the mask, and gives `work` the items that its tokens lead to.
    fn trace<T>(
        &mut self,
        exact_keys: bool,
        work: impl FnOnce(&mut Pricing, &Mask, &[TokenOrigin]) -> Result<T>,
    ) -> Result<T> {
        let (compiled, mut origins) = (self.grammar.0.clone(), Vec::new());
        self.buffers.mask_is_current = false;
        let result = self.price(|pricing, items, workspace| {
            let (shared, cache) = (&compiled.shared, &compiled.mask_cache);
            let search = Search::new(pricing.parser, shared, cache, workspace, Effort::Full);
            search.traced(Trace { origins: &mut origins, exact_keys }).run(items)?;
            work(pricing, &workspace.mask, &origins)
        })?;
        self.buffers.mask_is_current = true;
        Ok(result)
    }
}
