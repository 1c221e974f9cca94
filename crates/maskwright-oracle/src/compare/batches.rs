//! Walks of several matchers at once, through the batch calls.

use maskwright::{DraftRows, Masker, TokenId};

use super::engine::{dirty_row, ids};
use super::{Case, MOST_ITEMS, Walker};
use crate::{Dice, coverage};

impl Case<'_> {
    /// Takes `steps` steps with each of a few matchers, whose masks come from `masker`'s threads.
    pub fn walk_in_batches(&self, masker: &Masker, dice: &mut Dice, steps: usize) {
        let mut walkers = dice.several(2, 5, |_| self.walker());
        for _ in (0..steps).take_while(|_| self.oracle.items_made() < MOST_ITEMS) {
            let mut rows = Vec::from_iter(walkers.iter().map(|it| dirty_row(&it.matcher)));
            match dice.below(3) {
                0 => self.fill_drafts(masker, dice, &mut walkers, &mut rows),
                1 => {
                    // The pool owns these matchers while it works, so it gets forks.
                    let forks = walkers.iter().map(|walker| Some(walker.matcher.fork()));
                    let filled = masker.fill_bitmasks_async(forks.zip(rows)).wait();
                    rows = filled.map(|(_, row, outcome)| outcome.map(|()| row).unwrap()).collect();
                }
                _ => {
                    let matchers = walkers.iter_mut().map(|walker| Some(&mut walker.matcher));
                    let batch = matchers.zip(rows.iter_mut().map(Vec::as_mut_slice));
                    masker.fill_bitmasks(batch).into_iter().for_each(Result::unwrap);
                }
            }
            let mut chosen = Vec::new();
            for (walker, row) in walkers.iter().zip(&rows) {
                let expected = self.oracle.mask(self.parse(walker));
                self.check_mask(walker, &ids(row), &expected);
                chosen.push(self.choose(dice, &expected));
            }
            coverage::add("rows of batches", rows.len());
            let matchers = walkers.iter_mut().map(|walker| &mut walker.matcher);
            let outcomes = masker.accept_tokens(matchers.zip(chosen.iter().map(|&id| TokenId(id))));
            for ((walker, id), outcome) in walkers.iter_mut().zip(chosen).zip(outcomes) {
                self.record(walker, id, outcome);
            }
        }
    }

    /// Fills `rows` as the first rows of drafts of one token, and checks the second rows.
    fn fill_drafts(
        &self,
        masker: &Masker,
        dice: &mut Dice,
        walkers: &mut [Walker],
        rows: &mut [Vec<u32>],
    ) {
        let draft = |walker| [TokenId(self.choose(dice, &self.oracle.mask(self.parse(walker))))];
        let (drafts, mut next_rows) = (Vec::from_iter(walkers.iter().map(draft)), rows.to_vec());
        let pairs = rows.iter_mut().zip(&mut next_rows).map(|(a, b)| [&mut a[..], &mut b[..]]);
        let batch = walkers.iter_mut().zip(&drafts).zip(pairs).map(|((walker, draft), rows)| {
            DraftRows::chain(&mut walker.matcher, draft, rows).expect("one token needs two rows")
        });
        let valid = masker.fill_draft_bitmasks(batch);
        for (index, walker) in walkers.iter().enumerate() {
            self.check(walker, valid[index] == Ok(1), "a valid draft is refused");
            let after = self.oracle.accept(self.parse(walker), drafts[index][0].0).unwrap();
            self.check_mask(walker, &ids(&next_rows[index]), &self.oracle.mask(&after));
        }
        coverage::add("rows of drafts", walkers.len());
    }
}
