//! Constrained decoding: which tokens keep a language model's output valid.
//!
//! ```
//! use maskwright::{Grammar, Limits, Masker, TokenId, Vocabulary};
//!
//! let tokens = ["a", "b", "ab", "<stop>"].map(|text| text.as_bytes().to_vec());
//! let masker = Masker::new(Vocabulary::new(tokens.to_vec(), &[TokenId(3)], &[], None)?);
//! let mut matcher = masker.compile(&Grammar::regex("ab+", &Limits::default())?)?.matcher();
//!
//! let mut row = [0];
//! matcher.fill_bitmask(&mut row)?;
//! assert_eq!(row, [0b0101]);
//! assert!(matcher.accept_token(TokenId(2))? && matcher.is_complete()?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Data flows one way. A [`Grammar`] is lowered to a `program`, which the `parser` runs a symbol at
//! a time. A `mask` takes many symbols at a time, through the `vocabulary`'s trie and the token
//! `tables`. A `matcher` holds the history of one output, and a `budget` steers it to an end.

mod apply;
mod batch;
#[doc(hidden)]
pub mod binding;
mod budget;
mod check;
mod compiled;
mod draft;
mod error;
mod fast_path;
mod forced;
mod log;
mod mask;
mod masker;
mod matcher;
mod parser;
mod pool;
mod program;
mod shared;
mod store;
mod tables;
#[cfg(test)]
mod testing;
mod tokenizer;
mod vocabulary;
mod warm_up;

pub use apply::{BFloat16, Float16, Logit, apply_bitmask};
#[doc(hidden)]
pub use apply::{apply_bitmask_strided, copy_masked, stream_masked};
pub use batch::{DraftRows, PendingBitmasks};
pub use check::accepts;
#[doc(hidden)]
pub use check::{Mismatch, find_mismatch};
pub use compiled::CompiledGrammar;
pub use error::Error;
#[doc(hidden)]
pub use fast_path::{FastPath, Tuning};
pub use masker::{Masker, MaskerOptions};
#[doc(hidden)]
pub use maskwright_grammar::Remedy;
pub use maskwright_grammar::{
    ErrorKind, Grammar, GrammarError, Limits, Location, Warning, WarningCode, json_schema,
};
pub use matcher::Matcher;
#[doc(hidden)]
pub use matcher::Settled;
#[doc(hidden)]
pub use parser::Symbol;
pub use shared::CacheInfo;
pub use tokenizer::{TokenDecoder, TokenizerJson};
pub use vocabulary::{TokenId, Vocabulary};

#[cfg(all(doctest, feature = "tokenizers"))]
#[doc = include_str!("../../../docs/rust.md")]
mod manual {}

type Result<T, E = GrammarError> = std::result::Result<T, E>;
