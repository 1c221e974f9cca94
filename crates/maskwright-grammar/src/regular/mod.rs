//! Regular languages: how front ends describe them, and the automaton that recognizes them.
//! Not a stable interface.
//!
//! A [`Terminal`]'s regex becomes terms over characters (`translate`, `terms`), each with the
//! `facts` that follow from its operands. The states of its [`Automaton`] are derivatives of those
//! terms, made on first use and only if some text can still follow (`distances`). A `decoder` turns
//! the bytes of its `spelling` into characters. `lengths` says how long the rest of a text can be,
//! and `finish` how long it need be at worst. `digits` and `stand_in` tell a table builder what it
//! need not follow.

mod automaton;
mod byte_set;
mod decoder;
mod digits;
mod distances;
pub(crate) mod explicit;
mod facts;
mod finish;
mod lengths;
mod numbering;
mod regex;
mod spelling;
mod stand_in;
mod terminal;
mod terms;
#[cfg(test)]
mod tests;
mod translate;

pub use automaton::{Automaton, State, StateId};
pub use byte_set::{Alphabet, ByteSet};
pub(crate) use numbering::{Numbering, sorted};
pub(crate) use regex::{CharClass, Graph};
pub use regex::{GraphState, Regex, Shape};
pub use terminal::{Counting, Escapes, Spelling, Terminal, Window};
