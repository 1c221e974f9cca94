//! Regular languages: how front ends describe them, and the automaton that recognizes them.
//! Not a stable interface.
//!
//! A [`Terminal`]'s regex becomes terms over characters (`translate`, `terms`), each with the
//! `facts` that follow from its operands. The states of its [`Automaton`] are derivatives of those
//! terms, made on first use and only if some text can still follow (`distances`). A `decoder` turns
//! the bytes of its `spelling` into characters. `lengths` says how long the rest of a text can be,
//! and `finish` how long it need be at worst. `digits`, `stand_in` and `quote` tell a table builder what it
//! need not follow. A quote is a term over an index of its source (`spans`, `words`).

mod automaton;
mod byte_set;
pub(crate) mod classes;
mod decoder;
mod digits;
mod distances;
pub(crate) mod explicit;
mod facts;
mod finish;
mod lengths;
mod numbering;
mod quote;
mod regex;
mod spans;
mod spelling;
mod stand_in;
mod terminal;
mod terms;
#[cfg(test)]
mod tests;
mod translate;
mod words;

pub use automaton::{Automaton, State, StateId};
pub use byte_set::{Alphabet, ByteSet};
pub(crate) use numbering::{Numbering, sorted};
pub use quote::QuoteState;
pub(crate) use regex::{CharClass, Graph};
pub use regex::{GraphState, Regex, Shape};
pub use spans::{Cursor, Rest, Spans};
pub use terminal::{Counting, Escapes, Spelling, Terminal, Window};
