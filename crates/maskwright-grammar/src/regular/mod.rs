//! Regular languages: how front ends describe them, and the automaton that recognizes them.
//! Not a stable interface.
//!
//! A [`Terminal`] is spelled out as terms over bytes (`spelling`). The states of its [`Automaton`]
//! are derivatives of those terms (`terms`), made on first use and only if some text can still
//! follow (`liveness`). `lengths` says how long that text can be, and `blur` which states
//! agree on short texts.

mod automaton;
mod blur;
mod byte_set;
mod lengths;
mod liveness;
mod regex;
mod spelling;
mod terminal;
mod terms;

pub use automaton::{Automaton, State, StateId};
pub use blur::Blurred;
pub use byte_set::{Alphabet, ByteSet};
pub(crate) use regex::{CharClass, Graph};
pub use regex::{GraphState, Regex, Shape};
pub use terminal::{Counting, Escapes, Spelling, Terminal, Window};
