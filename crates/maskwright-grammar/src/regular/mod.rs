//! Regular languages: how front ends describe them, and the automaton that recognizes them.
//! Not a stable interface.

mod regex;
mod terminal;

pub use regex::{CharClass, Graph, GraphState, Regex, Shape};
pub use terminal::{Escapes, Spelling, Terminal, Window};
