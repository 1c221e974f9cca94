//! Why a call on a vocabulary or a matcher failed.

use crate::GrammarError;

/// Why a call failed. A call that fails changes nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A limit was passed while matching.
    #[error(transparent)]
    Grammar(#[from] GrammarError),
    /// A token id lies outside the vocabulary.
    #[error("token id {id} is out of range for a vocabulary of {size} ids")]
    TokenOutOfRange {
        /// The id given.
        id: u32,
        /// The vocabulary's size.
        size: usize,
    },
    /// An argument makes no sense; the text says why.
    #[error("{0}")]
    InvalidArgument(String),
    /// No output was found that fits the token budget.
    #[error(
        "no valid output was found that fits max_tokens={max_tokens}; {needed} tokens would do"
    )]
    BudgetTooSmall {
        /// The budget given.
        max_tokens: usize,
        /// A budget that is enough, the stop token included.
        needed: usize,
    },
}
