//! The integration tests, in one binary so that they link once.

mod grammars;
mod layers;
mod marks;
mod memory;
mod released;
#[cfg(feature = "tokenizers")]
mod tokenizer;
