//! Token budgets: a token passes only if a known completion still fits after it.
//!
//! From every item there is one chosen way to finish the output (`completion`, `lists`, `endings`).
//! Three measures of it serve, each a true bound on the next, and each tried only if the one before
//! does not fit:
//!
//! 1. The `ceiling` holds for the whole grammar. While it fits, a step does nothing for the budget.
//! 2. The *cost* adds up the pieces of one item's completion. While it fits for every item that the
//!    mask's search comes to, the mask is unchanged.
//! 3. The *witness* is that completion in its fewest tokens (`spelling`). The matcher holds one that
//!    the parser has accepted, and always allows its first token, so a mask is never empty.
//!
//! Nothing below this layer knows of budgets.

mod bounds;
mod ceiling;
mod completion;
mod endings;
mod judge;
mod lists;
mod prices;
mod spelling;
#[cfg(test)]
mod tests;

use std::rc::Rc;
use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;

pub(crate) use ceiling::Load;
pub(crate) use judge::Verdicts;
use lists::Spares;
use prices::{Prices, Unit};
use spelling::{Avoided, Speller, SuffixId, Suffixes};

use crate::parser::{FrameId, Item, Parser};
use crate::program::NodeId;
use crate::shared::Shared;
use crate::{Result, TokenId};

/// The cost of what cannot be finished, and the bound on what has none.
const ENDLESS: u64 = u64::MAX;

/// What the matchers of one grammar have worked out about finishing it, each part on first need.
#[derive(Debug, Default)]
pub(crate) struct Estimates {
    avoided: Avoided,
    /// By [`Unit`].
    prices: [OnceLock<Prices>; 2],
    /// By the node of a class of undeclared keys.
    spares: Mutex<FxHashMap<NodeId, Arc<Spares>>>,
}

impl Estimates {
    /// For completions that use none of the tokens `avoided`.
    pub fn avoiding(avoided: Arc<[TokenId]>) -> Self {
        Self { avoided, ..Self::default() }
    }

    /// Whether the ceilings known so far show that every token leaves room to finish.
    #[inline]
    pub fn is_known_roomy(&self, load: Load, left: u64) -> bool {
        self.prices.iter().filter_map(OnceLock::get).any(|prices| prices.ceiling.under(load) < left)
    }

    /// As [`Estimates::is_known_roomy`], working out as many ceilings as that takes.
    pub fn is_roomy(
        &self,
        parser: &mut Parser,
        shared: &Shared,
        load: Load,
        left: u64,
    ) -> Result<bool> {
        let mut fits = |unit| Ok(self.prices(parser, shared, unit)?.ceiling.under(load) < left);
        if fits(Unit::Bytes)? { Ok(true) } else { fits(Unit::Tokens) }
    }

    fn prices(&self, parser: &mut Parser, shared: &Shared, unit: Unit) -> Result<&Prices> {
        let slot = &self.prices[unit as usize];
        if let Some(known) = slot.get() {
            return Ok(known);
        }
        let prices = Prices::new(parser, shared, self, unit)?;
        Ok(slot.get_or_init(|| prices))
    }

    fn speller<'s>(&'s self, shared: &'s Shared) -> Speller<'s> {
        Speller { shared, avoided: &self.avoided }
    }
}

/// Prices completions, for as long as the parser's arena is not truncated.
pub(crate) struct Pricing<'p, 'a> {
    pub parser: &'p mut Parser<'a>,
    speller: Speller<'p>,
    estimates: &'p Estimates,
    prices: &'p Prices,
    memo: Memo,
    /// Set when what was written is incomplete, since it depends on a key whose text is unknown.
    is_guess: bool,
}

#[derive(Default)]
struct Memo {
    callers: FxHashMap<FrameId, (u64, Option<u32>)>,
    optional: FxHashMap<NodeId, Rc<[(u64, u32)]>>,
    spelled: FxHashMap<Item, Option<SuffixId>>,
    suffixes: Suffixes,
    symbols_spelled: usize,
    proofs: Vec<SuffixId>,
}

impl<'p, 'a> Pricing<'p, 'a> {
    pub fn new(
        parser: &'p mut Parser<'a>,
        shared: &'p Shared,
        estimates: &'p Estimates,
    ) -> Result<Self> {
        let prices = estimates.prices(parser, shared, Unit::Tokens)?;
        Ok(Self::with_prices(parser, shared, estimates, prices))
    }

    fn with_prices(
        parser: &'p mut Parser<'a>,
        shared: &'p Shared,
        estimates: &'p Estimates,
        prices: &'p Prices,
    ) -> Self {
        let speller = estimates.speller(shared);
        Self { parser, speller, estimates, prices, memo: Memo::default(), is_guess: false }
    }
}
