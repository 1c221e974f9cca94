//! What a quoted string that is nothing but a quote can tell from its index, with no new states.
//!
//! At the start of a quote from a long source, tens of thousands of tokens each lead to a state of
//! their own. Making those would take many times as long as finding the tokens.

use rustc_hash::FxHashSet;

use super::automaton::{Construction, Place};
use super::terms::{NOTHING, Term, TermId};
use super::{Automaton, ByteSet, Cursor, Spans, StateId, Window};
use crate::Result;
use crate::work::Meter;

/// A state of a quote, before its text or between two of its characters.
pub struct QuoteState<'a> {
    pub spans: &'a Spans,
    pub cursor: Cursor,
    /// The bytes that stand for themselves.
    pub literal: ByteSet,
    /// The quotation mark, and whether the opening one has been written.
    pub mark: u8,
    pub is_open: bool,
}

impl Automaton {
    /// Whether the terminal is a quoted string of [`Spans`], whose bytes the alphabet all has.
    #[inline]
    pub fn is_quote(&self) -> bool {
        self.quote.is_some()
    }

    /// `None` unless the terminal [is a quote](Self::is_quote), and `state` is such a one.
    pub fn quote_state(&self, state: StateId) -> Result<Option<QuoteState<'_>>> {
        let state = self.state(state);
        let (Some(spans), Place::BeforeQuote | Place::Between { .. }) = (&self.quote, state.place)
        else {
            return Ok(None);
        };
        self.construct(|Construction { terms, speller, .. }, _| {
            let &Term::Span(_, cursor) = terms.term(state.term) else { return Ok(None) };
            let (literal, mark) = (speller.direct | !ByteSet::ASCII, speller.quote);
            let is_open = state.place != Place::BeforeQuote;
            Ok(Some(QuoteState { spans, cursor, literal, mark, is_open }))
        })
    }

    /// For a quote, the bytes of a short way to finish from `state` within `window`. After its first
    /// byte this is at least one less, so a search that follows it never has to turn back.
    pub fn quote_ending(&self, state: StateId, window: Window) -> Result<Option<u32>> {
        let (Some(spans), state) = (&self.quote, self.state(state)) else { return Ok(None) };
        self.construct(|it, fuel| {
            let mut fewest = None;
            for way in it.ways(state.term, state.place) {
                let Some(window) = window.after(way.count) else { continue };
                let rest = match *it.terms.term(way.rest) {
                    Term::Span(_, cursor) => {
                        fuel.spend(cursor.count() / 8)?;
                        spans.rests(cursor, window).map(|rest| rest.spelled).min()
                    }
                    _ => (window.min == 0).then_some(0),
                };
                fewest = fewest.into_iter().chain(rest.map(|rest| rest + way.bytes)).min();
            }
            Ok(fewest)
        })
    }

    /// For a quote, no [`Automaton::quote_ending`] is longer while `owed` characters are due.
    pub fn longest_quote_ending(&self, owed: u32) -> Option<u64> {
        let spans = self.quote.as_ref()?;
        // Two quotes, and the rest of a surrogate pair that is under way.
        let around = 2 + 11;
        Some(
            (u64::from(owed) + u64::from(spans.longest_chunk)) * u64::from(spans.widest()) + around,
        )
    }

    /// The memory of the indexes that this shares with its terminal.
    pub fn index_bytes(&self) -> usize {
        self.index_bytes
    }
}

impl Construction {
    /// Whether some term has a text with a length in its window, by a search in depth. The levels
    /// of a source's spans would be as large as the source, while nearly any one span will do.
    pub(super) fn dives_to(
        &mut self,
        mut pending: Vec<(TermId, Window)>,
        fuel: &mut Meter,
    ) -> Result<bool> {
        let mut met = FxHashSet::default();
        while let Some((term, window)) = pending.pop() {
            fuel.spend(1 + std::mem::take(&mut self.terms.work))?;
            if let &Term::Span(index, cursor) = self.terms.term(term) {
                if self.terms.spans[index as usize].rests(cursor, window).next().is_some() {
                    return Ok(true);
                }
                fuel.spend(cursor.count() / 8)?;
            } else if window.min == 0 && self.terms[term].nullable {
                return Ok(true);
            } else if let Some(window) = window.after(1) {
                fuel.spend(self.decoder.letters().len() / 8)?;
                let next =
                    self.decoder.letters().iter().map(|it| self.terms.derive(term, it.sample));
                let next = next.filter(|&term| term != NOTHING).map(|term| (term, window));
                pending.extend(next.filter(|&it| met.insert(it)));
            }
        }
        Ok(false)
    }
}
