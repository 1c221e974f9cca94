//! The handle that every front end returns.

use std::sync::Arc;

use crate::ir::Definition;
use crate::{GrammarError, Result, Warning};

/// A set of outputs, independent of any vocabulary. Immutable, and cheap to clone.
#[derive(Clone, Debug)]
pub struct Grammar(pub(crate) Arc<Definition>);

impl Grammar {
    /// What was read as meant, can never be written or was dropped, each once and with its location.
    pub fn warnings(&self) -> &[Warning] {
        &self.0.warnings
    }

    /// Fails if a schema in the grammar has an `"x-quote": true` that was given no sources.
    #[doc(hidden)]
    pub fn check_quotes(&self) -> Result<()> {
        let Some(place) = &self.0.open_quote else { return Ok(()) };
        let message = "this quote has no source, and there is no prompt here to take one from; \
                       give the text to quote from, as in \"x-quote\": \"the text\"";
        Err(GrammarError::invalid(message).at(place.clone()))
    }

    #[doc(hidden)]
    pub fn definition(&self) -> &Definition {
        &self.0
    }
}
