//! States that no text can kill, and the one state that stands in for them all.
//!
//! JSON Schema's patterns are not anchored, so a string that must hold a UUID may go on with any
//! text at all. So may a key that must be none of some names. Such a state tells tokens apart only
//! where they close the string, and following all that it remembers on the way would be wasted.

use super::automaton::Place;
use super::terms::{Term, TermId, Terms};
use super::{Automaton, StateId};
use crate::Result;

impl Automaton {
    /// The state of a quoted string of any text, if up to the closing quote it takes just the bytes
    /// that `state` does, and is not `state` itself.
    pub fn stand_in(&self, state: StateId) -> Result<Option<StateId>> {
        let (term, place) = (self.state(state).term, self.state(state).place);
        self.construct(|it, fuel| {
            let has_wide = it.decoder.letters().iter().any(|letter| !letter.sample.is_ascii());
            let is_open = |&part: &TermId| is_open(&it.terms, part, has_wide);
            let is_open = match it.terms.term(term) {
                _ if !it.speller.is_quoted() || place == Place::AfterQuote => false,
                Term::Or(parts) => parts.iter().any(is_open),
                _ => is_open(&term),
            };
            is_open.then(|| self.state_of(it, it.terms.universal, place, fuel)).transpose()
        })
    }
}

/// Whether it is plain that every text starts one of `term`'s. `has_wide` says whether some
/// character past ASCII can be spelled, which is the way out of any set of ASCII texts.
fn is_open(terms: &Terms, term: TermId, has_wide: bool) -> bool {
    let lacks_only_ascii = |&part: &TermId| match *terms.term(part) {
        Term::Minus(keep, drop) => has_wide && keep == terms.universal && terms[drop].is_ascii,
        _ => false,
    };
    match terms.term(term) {
        &Term::Concat(head, tail) => head == terms.universal && terms[tail].enough.is_some(),
        Term::And(parts) => parts.iter().all(lacks_only_ascii),
        _ => lacks_only_ascii(&term),
    }
}
