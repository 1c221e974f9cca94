//! The handle that every front end returns.

use std::sync::Arc;

use crate::ir::Definition;

/// A set of outputs, independent of any vocabulary. Immutable, and cheap to clone.
#[derive(Clone, Debug)]
pub struct Grammar(pub(crate) Arc<Definition>);

impl Grammar {
    /// What was read as meant, can never be written or was dropped, each once and with its location.
    pub fn warnings(&self) -> &[String] {
        &self.0.warnings
    }

    #[doc(hidden)]
    pub fn definition(&self) -> &Definition {
        &self.0
    }
}
