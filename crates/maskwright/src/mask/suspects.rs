//! Gives the parser those tokens that tables could not decide.

use super::plan::Part;
use super::{Lead, Plan, QUICK_STEPS, Search};
use crate::Result;
use crate::parser::Item;

impl Search<'_, '_> {
    /// Leaves all suspects, and the verdicts on them, in the plan's near part.
    pub(super) fn try_suspects(&mut self, items: &[Item]) -> Result<bool> {
        let Plan {
            near: Part { tokens, refused, suspects, named, .. },
            far,
            recalled_far,
            leads,
            ..
        } = &mut *self.plan;
        suspects.extend(&recalled_far.as_ref().map_or(&*far, |far| &far.part).suspects);
        if suspects.is_empty() {
            return Ok(true);
        }
        if self.mode.is_quick() && suspects.len() > QUICK_STEPS / 16 {
            return Ok(false);
        }
        let (vocabulary, program) = (&self.cache.vocabulary, self.parser.program);
        suspects.retain(|&token| !named.iter().any(|&set| program[set].contains(token)));
        suspects.sort_unstable_by_key(|&token| (vocabulary.bytes(token), token));
        suspects.dedup();
        let is_priced = self.mode.is_priced();
        if is_priced {
            let is_suspect = |token| {
                suspects
                    .binary_search_by_key(&(vocabulary.bytes(token), token), |&id| {
                        (vocabulary.bytes(id), id)
                    })
                    .is_ok()
            };
            leads.retain(|lead| !matches!(lead, Lead::Token(token, _) if is_suspect(*token)));
        }
        // The items, and the arena's extent, after each prefix of the last suspect that had any.
        let mut prefixes = vec![(items.to_vec(), self.parser.arena.extent())];
        let (start, mut last): (u32, &[u8]) = (self.parser.arena.output.len(), &[]);
        for &token in suspects.iter() {
            let bytes = vocabulary.bytes(token);
            let shared = bytes
                .iter()
                .zip(std::mem::replace(&mut last, bytes))
                .take_while(|(a, b)| a == b)
                .count();
            prefixes.truncate(shared + 1);
            if !is_priced {
                self.parser.arena.truncate(prefixes[prefixes.len() - 1].1);
            }
            self.parser.arena.output.truncate(start + prefixes.len() as u32 - 1);
            let mut items = prefixes[prefixes.len() - 1].0.clone();
            while !items.is_empty() && prefixes.len() <= bytes.len() {
                self.parser.step(&mut items, bytes[prefixes.len() - 1])?;
                prefixes.push((items.clone(), self.parser.arena.extent()));
            }
            self.parser.end_token(&mut items)?;
            if items.is_empty() {
                refused.push(token)
            } else {
                tokens.push(token)
            }
            leads.extend(
                items.into_iter().filter(|_| is_priced).map(|item| Lead::Token(token, item)),
            );
        }
        self.parser.arena.output.truncate(start);
        Ok(true)
    }
}
