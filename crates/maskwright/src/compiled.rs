//! A grammar bound to a vocabulary, with all that its matchers share.

use std::sync::Arc;

use crate::budget::Estimates;
use crate::mask::MaskCache;
use crate::program::{Names, Program};
use crate::shared::Shared;
use crate::{Grammar, Result, Vocabulary};

/// A grammar bound to a vocabulary. Cheap to clone, and shared by any number of matchers.
#[derive(Clone, Debug)]
pub struct CompiledGrammar(pub(crate) Arc<Compiled>);

#[derive(Debug)]
pub(crate) struct Compiled {
    pub program: Program,
    pub shared: Arc<Shared>,
    pub mask_cache: MaskCache,
    pub estimates: Estimates,
}

impl Drop for Compiled {
    fn drop(&mut self) {
        self.mask_cache.clear(&self.shared.store);
    }
}

impl CompiledGrammar {
    pub(crate) fn new(grammar: &Grammar, shared: Arc<Shared>, names: Names) -> Result<Self> {
        let program = Program::new(grammar, &shared, names)?;
        let (mask_cache, estimates) = Default::default();
        Ok(Self(Arc::new(Compiled { program, shared, mask_cache, estimates })))
    }

    /// The vocabulary that masks are for.
    pub fn vocabulary(&self) -> &Vocabulary {
        &self.0.shared.vocabulary
    }

    /// Whether the vocabulary can write any output of the grammar.
    pub(crate) fn has_output(&self) -> bool {
        self.0.program.start != crate::program::NodeId::NOWHERE
    }
}
