//! What the engine is tested against: a recognizer that is slow on purpose, and random cases.
//!
//! The [`Oracle`] is an Earley parser over textbook automata. It reads a grammar's representation,
//! shares no code with the engine, and decides every token on its own, symbol by symbol. The tests
//! and the fuzz targets draw cases from the same [`Dice`], and [`compare`] them bit for bit.

pub mod compare;
pub mod coverage;
mod dfa;
mod dice;
mod earley;
pub mod generate;
mod lower;
mod members;
mod orders;
mod owing;
mod spelled;
mod tokens;

pub use dice::Dice;
pub use earley::{Oracle, Parse};
pub use tokens::{Kind, Tokens};
