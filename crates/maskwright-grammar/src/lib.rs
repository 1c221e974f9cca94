//! Constraints as [`Grammar`]s: one representation, and one front end for each notation.
//!
//! Nothing here knows a vocabulary. The `maskwright` crate compiles a grammar against one, and
//! re-exports all that users need.

mod blocks;
mod display;
mod error;
mod fields;
mod fuse;
mod gbnf;
mod json_escaped;
pub mod json_schema;
mod json_value;
mod lark;
mod limits;
mod regex;
mod reorderings;
mod sample;
mod side;
mod structural_tag;
mod warning;

#[doc(hidden)]
#[allow(missing_docs)]
pub mod ir;
#[doc(hidden)]
#[allow(missing_docs)]
pub mod regular;
#[doc(hidden)]
#[allow(missing_docs)]
pub mod work;

#[doc(hidden)]
pub use error::Cause;
#[doc(hidden)]
pub use error::Remedy;
pub use error::{ErrorKind, GrammarError, Location};
pub use ir::Grammar;
pub use limits::Limits;
#[doc(hidden)]
pub use reorderings::{Fork, Reorderings};
pub use warning::{Warning, WarningCode};

type Result<T, E = GrammarError> = std::result::Result<T, E>;
