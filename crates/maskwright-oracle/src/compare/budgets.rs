//! Walks under a token budget.

use maskwright::Error;

use super::{Case, Walker, mask, masker};
use crate::{Dice, coverage, generate, owing};

/// A grammar whose shortest output has more tokens takes the oracle too long.
const LONGEST_SWEPT: usize = 60;

/// What a model may have a taste for.
#[derive(Clone, Copy)]
enum Sampler {
    Random,
    LowestId,
    Whitespace,
    Longest,
    /// The keys that a budget would itself fall back on, which it then cannot have.
    ShortKeys,
}

/// Walks a schema that owes much, under each budget from the smallest that is accepted up.
pub fn tight_budgets(dice: &mut Dice) {
    let tokens = generate::tokens(dice, 100);
    let (masker, Ok(grammar)) = (masker(dice, &tokens), owing::grammar(dice)) else { return };
    let Some(case) = Case::new(masker.compile(&grammar), &tokens, &grammar, &grammar) else {
        return;
    };
    if let Err(Error::BudgetTooSmall { needed: needed @ ..=LONGEST_SWEPT, .. }) =
        case.compiled.matcher_with_budget(0)
    {
        coverage::add("schemas under tight budgets", 1);
        let dice = &mut dice.spawn(8000);
        (needed..needed + 4).chain([needed + 12]).for_each(|it| case.walk_within(dice, it));
    }
}

impl Case<'_> {
    fn sample(&self, sampler: Sampler, dice: &mut Dice, allowed: &[u32]) -> u32 {
        let liking = |id: u32| {
            let text = &self.tokens.entries[id as usize].1[..];
            match sampler {
                Sampler::Random => 0,
                Sampler::LowestId => usize::from(id == allowed[0]),
                Sampler::Whitespace => usize::from(text.trim_ascii().is_empty()),
                Sampler::Longest => text.len(),
                Sampler::ShortKeys => usize::from(matches!(text, b"a" | b"b" | b"\"" | b",")),
            }
        };
        let most = allowed.iter().map(|&id| liking(id)).max();
        let liked = allowed.iter().copied().filter(|&id| Some(liking(id)) == most);
        self.choose(dice, &Vec::from_iter(liked))
    }

    /// Walks under a token budget, which may only narrow masks and must be enough to finish.
    pub fn walk_within(&self, dice: &mut Dice, mut budget: usize) {
        let matcher = match self.compiled.matcher_with_budget(budget) {
            Err(Error::BudgetTooSmall { needed, .. }) => {
                assert!(needed > budget, "a budget of {budget} is refused, but {needed} would do");
                budget = needed;
                self.compiled.matcher_with_budget(needed)
            }
            other => other,
        };
        let matcher = matcher.unwrap_or_else(|error| panic!("{error}\n{}", self.description));
        let walker = &mut Walker { matcher, history: Vec::new() };
        let mut rollbacks = 2;
        let sampler = dice.pick(&[
            Sampler::Random,
            Sampler::Random,
            Sampler::LowestId,
            Sampler::Whitespace,
            Sampler::Longest,
            Sampler::ShortKeys,
        ]);
        while !self.parse(walker).is_finished() {
            let found = self.mask(walker);
            self.check(
                walker,
                !found.is_empty(),
                &format!("a dead end under a budget of {budget}"),
            );
            self.check(
                walker,
                walker.history.len() < budget,
                &format!("a budget of {budget} is overrun"),
            );
            let parse = self.parse(walker);
            let valid: Vec<_> = found
                .iter()
                .copied()
                .filter(|&id| self.oracle.accept(parse, id).is_some())
                .collect();
            self.check_subset(walker, &found, &valid, "a budgeted mask wrongly allows");
            coverage::add("masks under a budget", 1);
            for _ in 0..8 {
                self.try_stranger(dice, walker, &found);
            }
            self.accept(walker, self.sample(sampler, dice, &found));
            if rollbacks > 0 && dice.one_in(8) {
                rollbacks -= 1;
                walker.matcher.rollback(1).expect("a token was accepted");
                walker.history.pop();
                self.check(
                    walker,
                    found == mask(&mut walker.matcher.fork()).unwrap(),
                    "a rollback changes a mask",
                );
            }
        }
    }
}
