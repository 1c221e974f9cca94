//! Walks that test what a matcher remembers: the marks that it has passed, and a long past.

use super::{Case, MOST_ITEMS, Walker};
use crate::{Dice, Kind, coverage};

/// Enough steps that the start of a matcher's history is frozen, and shared with its forks.
const LONG_WALK: usize = 800;

impl Case<'_> {
    /// Walks to the end of an output, if it finds one in `steps` steps. Marks that have settled must
    /// never change, and the last ones must be those of some parse of the whole output.
    pub fn walk_past_marks(&self, dice: &mut Dice, steps: usize) {
        let walker = &mut self.walker();
        let mut settled = vec![walker.matcher.settled(0).unwrap()];
        for step in (0..steps).take_while(|_| self.oracle.items_made() < MOST_ITEMS) {
            let allowed = self.mask(walker);
            let stop = self.tokens.ids(Kind::Stop).find(|id| allowed.contains(id));
            let id = stop.filter(|_| step >= 3).unwrap_or_else(|| self.choose(dice, &allowed));
            self.accept(walker, id);
            let (before, now) = (&settled[settled.len() - 1], walker.matcher.settled(0).unwrap());
            let new = now.marks.strip_prefix(&before.marks[..]);
            let only_grew = new.is_some_and(|new| new.iter().all(|mark| mark.1 >= before.end));
            self.check(walker, only_grew, &format!("{before:?} has become {now:?}"));
            if self.parse(walker).is_finished() {
                let output = Vec::from_iter(walker.history.iter().map(|step| step.0));
                let is_parse = self.oracle.has_parse_with(&output, &now.marks);
                self.check(walker, is_parse, &format!("no parse has the marks {:?}", now.marks));
                return coverage::add("marks", now.marks.len());
            }
            settled.push(now);
            if dice.one_in(6) {
                walker.roll_back(1);
                settled.pop();
                let again = walker.matcher.settled(0).ok();
                self.check(
                    walker,
                    again.as_ref() == settled.last(),
                    "a rollback changes the marks",
                );
            }
        }
    }

    /// Walks far, rolls back hundreds of steps, and goes on another way. A fork from before the
    /// rollback then does the same, and must not have noticed.
    pub fn walk_far_and_back(&self, dice: &mut Dice) {
        let (dice, mut walker) = (&mut dice.spawn(4 * LONG_WALK), self.walker());
        while walker.history.len() < LONG_WALK {
            let mut allowed = self.mask(&mut walker);
            allowed.retain(|&id| self.tokens.entries[id as usize].0 != Kind::Stop);
            if allowed.is_empty() || self.oracle.items_made() > MOST_ITEMS / 2 {
                return;
            }
            self.accept(&mut walker, self.choose(dice, &allowed));
        }
        let fork = walker.fork();
        for mut walker in [walker, fork] {
            for count in [0, 300 + dice.below(250), 200] {
                walker.roll_back(count);
                self.compare_some_steps(dice, &mut walker);
            }
            coverage::add("long rollbacks", 2);
        }
    }

    fn compare_some_steps(&self, dice: &mut Dice, walker: &mut Walker) {
        for _ in 0..2 {
            let (found, expected) = (self.mask(walker), self.oracle.mask(self.parse(walker)));
            self.check_mask(walker, &found, &expected);
            self.accept(walker, self.choose(dice, &expected));
        }
    }
}
