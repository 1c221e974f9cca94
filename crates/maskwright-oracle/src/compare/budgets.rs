//! Walks under a token budget.

use maskwright::Error;

use super::{Case, Walker, mask};
use crate::{Dice, coverage};

impl Case<'_> {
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
            self.accept(walker, self.choose(dice, &found));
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
