//! Compiles grammars for one vocabulary.

use std::sync::Arc;

use crate::fast_path::{FastPath, Tuning};
use crate::pool::Pool;
use crate::program::Names;
use crate::shared::{CacheInfo, Shared};
use crate::{CompiledGrammar, Grammar, GrammarError, Limits, Result, Vocabulary, check, warm_up};

/// How a [`Masker`] uses the machine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MaskerOptions {
    /// The threads that work on a batch; by default one for each core, and at most 16.
    pub threads: Option<usize>,
    /// The most memory that the table cache may hold.
    pub cache_bytes: usize,
    /// Bounds on compiling and matching.
    pub limits: Limits,
    /// For tests and benchmarks.
    #[doc(hidden)]
    pub tuning: Tuning,
}

impl Default for MaskerOptions {
    fn default() -> Self {
        Self {
            threads: None,
            cache_bytes: 128 << 20,
            limits: Limits::default(),
            tuning: Tuning::default(),
        }
    }
}

/// Compiles grammars for one vocabulary, and owns what they share: the table cache and the threads.
#[derive(Debug)]
pub struct Masker {
    shared: Arc<Shared>,
    pub(crate) pool: Pool,
}

impl Masker {
    /// A masker with the default options.
    pub fn new(vocabulary: Vocabulary) -> Self {
        Self::with_options(vocabulary, MaskerOptions::default())
    }

    /// A masker with these options.
    pub fn with_options(vocabulary: Vocabulary, options: MaskerOptions) -> Self {
        let MaskerOptions { threads, cache_bytes, limits, tuning } = options;
        let shared = Arc::new(Shared::new(vocabulary, cache_bytes, limits, &tuning));
        warm_up::run(&shared, cache_bytes);
        Self { shared, pool: Pool::new(threads) }
    }

    /// The vocabulary that masks are for.
    pub fn vocabulary(&self) -> &Vocabulary {
        &self.shared.vocabulary
    }

    /// Fails if the grammar has no output that the vocabulary can write.
    pub fn compile(&self, grammar: &Grammar) -> Result<CompiledGrammar> {
        let compiled = CompiledGrammar::new(grammar, self.shared.clone(), Names::Tokens)?;
        if compiled.has_output() {
            return Ok(compiled);
        }
        let missing = check::missing_bytes(grammar, self.vocabulary().alphabet())?;
        if missing.is_empty() {
            return Err(GrammarError::invalid("the grammar matches no output at all"));
        }
        let shown = Vec::from_iter(
            missing.iter().map(|byte| format!("'{}' (0x{byte:02x})", byte.escape_ascii())),
        );
        Err(GrammarError::invalid(format!(
            "the vocabulary cannot write this grammar: it has no token for the byte {}",
            shown.join(", nor for ")
        )))
    }

    /// The size and the record of the table cache.
    pub fn cache_info(&self) -> CacheInfo {
        self.shared.cache_info()
    }

    /// How often `path` was taken, if the options asked for counting.
    #[doc(hidden)]
    pub fn times_taken(&self, path: FastPath) -> u64 {
        self.shared.paths.count(path)
    }
}
