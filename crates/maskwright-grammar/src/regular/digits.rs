//! How many digits may follow a state, whichever they are, for a number with a `multipleOf`.
//!
//! Each digit leads to a remainder of its own, so the 1,000 tokens of three digits lead to 1,000
//! states. But four more digits can bring any number to a multiple of 4,096. While the number's
//! range has room for those, every token of digits is allowed, and none of the states is needed.

use super::automaton::Place;
use super::facts::{Run, UNBOUNDED};
use super::terms::{Term, TermId, Terms};
use super::{Automaton, StateId};
use crate::Result;
use crate::work::deeper;

/// Any digits at all can be made a text of the term, of each of these `lengths` that leaves room
/// for `tail` more digits.
#[derive(Clone, Copy)]
struct Room {
    lengths: Run,
    tail: u32,
}

impl Room {
    fn free_digits(self) -> u32 {
        if self.lengths.is_empty() { 0 } else { self.lengths.high.saturating_sub(self.tail) }
    }
}

impl Automaton {
    /// Any text of up to this many digits keeps `state` live. It is 0 where no `multipleOf` applies.
    pub fn free_digits(&self, state: StateId) -> Result<u32> {
        if !self.has_remainders || !matches!(self.state(state).place, Place::Between { .. }) {
            return Ok(0);
        }
        let term = self.state(state).term;
        self.construct(|it, _| Ok(room(&it.terms, term).map_or(0, Room::free_digits)))
    }
}

fn room(terms: &Terms, term: TermId) -> Option<Room> {
    if terms[term].is_plain {
        return None;
    }
    deeper(|| match terms.term(term) {
        Term::Remainder { modulus, .. } if terms.has_digits => {
            Some(Room { lengths: Run { low: 0, high: UNBOUNDED }, tail: modulus.ilog10() + 1 })
        }
        &Term::Concat(head, tail) if !terms[tail].some_digits.is_empty() => {
            let (room, more) = (room(terms, head)?, terms[tail].some_digits.low);
            Some(Room {
                lengths: room.lengths.then(Run::only(more)),
                tail: room.tail.saturating_add(more),
            })
        }
        Term::Or(parts) => {
            parts.iter().filter_map(|&part| room(terms, part)).max_by_key(|it| it.free_digits())
        }
        Term::And(parts) => parts.iter().find_map(|&part| {
            let room = room(terms, part)?;
            let others = parts.iter().filter(|&&other| other != part);
            let lengths = others.fold(room.lengths, |all, &other| all.and(terms[other].all_digits));
            Some(Room { lengths, ..room })
        }),
        _ => None,
    })
}
