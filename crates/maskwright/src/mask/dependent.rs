//! Gives the parser those tokens that tables could not decide.

use super::collect::QUICK_STEPS;
use super::search::Halt;
use super::{Effort, Mask, Part, Search, TokenOrigin};
use crate::Result;
use crate::parser::Item;

impl Search<'_, '_> {
    /// Leaves all context-dependent tokens, and the verdicts on them, in the mask's first part.
    pub(super) fn decide_context_dependent(&mut self, items: &[Item]) -> Result<(), Halt> {
        let Mask { within, across, cached_across, .. } = &mut *self.mask;
        let Part { tokens, refused, context_dependent, named, .. } = within;
        let across = cached_across.as_ref().map_or(&*across, |cached| &cached.part);
        context_dependent.extend(&across.context_dependent);
        if context_dependent.is_empty() {
            return Ok(());
        }
        if self.effort == Effort::Quick && context_dependent.len() > QUICK_STEPS / 16 {
            return Err(Halt::GaveUp);
        }
        let (vocabulary, program) = (&self.shared.vocabulary, self.parser.program);
        context_dependent.retain(|&token| !named.iter().any(|&set| program[set].contains(token)));
        context_dependent.sort_unstable_by_key(|&token| (vocabulary.bytes(token), token));
        context_dependent.dedup();
        if let Some(trace) = &mut self.trace {
            let is_dependent = |token| {
                context_dependent
                    .binary_search_by_key(&(vocabulary.bytes(token), token), |&id| {
                        (vocabulary.bytes(id), id)
                    })
                    .is_ok()
            };
            trace.origins.retain(
                |origin| !matches!(origin, TokenOrigin::Token(token, _) if is_dependent(*token)),
            );
        }
        // The items, and the arena's extent, after each prefix of the last suspect that had any.
        let mut prefixes = vec![(items.to_vec(), self.parser.arena.extent())];
        let (start, mut last): (u32, &[u8]) = (self.parser.arena.output.len(), &[]);
        for &token in context_dependent.iter() {
            let bytes = vocabulary.bytes(token);
            let shared = bytes
                .iter()
                .zip(std::mem::replace(&mut last, bytes))
                .take_while(|(a, b)| a == b)
                .count();
            prefixes.truncate(shared + 1);
            if self.trace.is_none() {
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
            if let Some(trace) = &mut self.trace {
                trace.origins.extend(items.into_iter().map(|item| TokenOrigin::Token(token, item)));
            }
        }
        self.parser.arena.output.truncate(start);
        Ok(())
    }
}
