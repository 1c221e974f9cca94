//! How many tokens an ending of a terminal takes at most, told without looking for one.

use std::sync::Arc;

use maskwright_grammar::regular::{StateId, Window};
use rustc_hash::{FxHashMap, FxHashSet};

use super::ENDLESS;
use super::spelling::{Avoided, Speller};
use crate::Result;
use crate::program::CompiledTerminal;
use crate::store::Stored;
use crate::tables::SharedAutomaton;

/// The bytes of JSON's longest escape, a surrogate pair.
const WIDEST_CHARACTER: u64 = 12;
/// A larger automaton is not built in full for the sake of a bound. A JSON string has some 30 states.
const MOST_SURVEYED_STATES: usize = 128;

/// What a look at every state of a small automaton shows.
#[derive(Debug)]
struct Survey {
    /// An ending meets no state twice, so it has fewer bytes than this.
    states: u64,
    /// Owing `n` characters adds at most `n / stride + overhead` tokens, or else the widest of each.
    stride_and_overhead: Option<(u64, u64)>,
}

impl Stored for Survey {
    /// The flag says whether padding was looked for.
    type Key = (u64, bool, Avoided);

    fn weight(self: &Arc<Self>, _: &Self::Key) -> usize {
        0
    }
}

/// The ending from `state` within `window` has no more tokens. This spares a search for each of the
/// hundreds of states in which a mask's tokens can leave a pattern.
pub(super) fn ending_at_most(
    automaton: &SharedAutomaton,
    state: StateId,
    window: Window,
) -> Result<u64> {
    if let Some(bytes) = automaton.quote_ending(state, window)? {
        return Ok(bytes.into());
    }
    // An intersection's ending need not be its shortest, and this leaves it room.
    let slack = if automaton.is_shortest_exact() { 1 } else { 2 };
    let bytes = slack * u64::from(automaton.finish_from(state)?);
    Ok(if window.min == 0 && bytes <= window.max.into() { bytes } else { ENDLESS })
}

impl Speller<'_> {
    /// No ending of `terminal` within `window`, or within what is left of it later, has more tokens.
    /// The first bound found that is at most `enough` is taken.
    pub fn longest_ending(
        &self,
        terminal: &CompiledTerminal,
        window: Window,
        enough: u64,
    ) -> Result<u64> {
        let (automaton, owed) = (&terminal.automaton, u64::from(window.min));
        if let Some(bytes) = automaton.longest_quote_ending(window.min) {
            return Ok(bytes);
        }
        let finish = automaton.longest_finish()?.map_or(ENDLESS, u64::from);
        let bound = match window {
            Window::ANY => finish,
            _ if terminal.counts_tokens => finish.min(window.max.into()),
            // To fit the window, the text may have to take fewer characters but wider ones. Two more
            // stand for the quotes and for a character that is under way.
            Window { max, .. } => {
                let most = if max == u32::MAX { ENDLESS } else { u64::from(max) + 2 };
                finish.saturating_add(owed).min(most).saturating_mul(WIDEST_CHARACTER)
            }
        };
        if bound <= enough {
            return Ok(bound);
        }
        let key = (automaton.id, owed > 0, self.avoided.clone());
        let survey = self.shared.store.get_or_build(key, |_| self.survey(automaton, owed > 0))?;
        let padding = survey.stride_and_overhead.map(|(stride, overhead)| owed / stride + overhead);
        Ok(bound.min(survey.states.saturating_add(padding.unwrap_or(owed * WIDEST_CHARACTER))))
    }

    fn survey(&self, automaton: &SharedAutomaton, with_padding: bool) -> Result<Survey> {
        let (mut successors, mut open) = (FxHashMap::default(), vec![automaton.start()]);
        while let Some(state) = open.pop() {
            if successors.len() > MOST_SURVEYED_STATES {
                return Ok(Survey { states: ENDLESS, stride_and_overhead: None });
            } else if state != StateId::DEAD && !successors.contains_key(&state) {
                let from = automaton.state(state);
                let bytes = automaton.classes_among(from.first).filter_map(|it| it.first());
                let next = bytes.map(|byte| automaton.next(from, byte));
                let next = next.collect::<Result<FxHashSet<_>>>()?;
                open.extend(&next);
                successors.insert(state, next);
            }
        }
        let states = successors.len() as u64;
        let (mut stride, mut remainder) = (ENDLESS, 0);
        for state in Vec::from_iter(successors.keys().copied().filter(|_| with_padding)) {
            if let Some(padding) = self.padding(automaton, state)? {
                let tokens = |owed| padding.runs(owed).map(|run| run.1 as u64).sum();
                remainder = (0..padding.longest()).map(tokens).fold(remainder, u64::max);
                stride = stride.min(padding.longest().into());
                successors.remove(&state);
            }
        }
        // How many bytes a text can go without meeting padding, unless it can go round without.
        let mut reached = FxHashSet::from_iter(successors.keys().copied());
        let detour = (0..=states).take_while(|_| with_padding).find(|_| {
            let is_over = reached.is_empty();
            let next = reached.iter().flat_map(|state| &successors[state]).copied();
            reached = next.filter(|state| successors.contains_key(state)).collect();
            is_over
        });
        Ok(Survey { states, stride_and_overhead: detour.map(|bytes| (stride, bytes + remainder)) })
    }
}
