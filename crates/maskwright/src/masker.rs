//! Compiles grammars for one vocabulary.

use std::sync::{Arc, OnceLock};

use crate::budget::Costs;
use crate::mask::Memory;
use crate::pool::Pool;
use crate::program::{Names, NodeId, Program};
use crate::tables::{Cache, CacheInfo};
use crate::{Error, Grammar, GrammarError, Limits, Matcher, Result, Vocabulary, check};

/// How a [`Masker`] uses the machine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MaskerOptions {
    /// The threads that work on a batch; by default one for each core.
    pub threads: Option<usize>,
    /// The most memory that the table cache may hold.
    pub cache_bytes: usize,
    /// Bounds on compiling and matching.
    pub limits: Limits,
}

impl Default for MaskerOptions {
    fn default() -> Self {
        Self { threads: None, cache_bytes: 128 << 20, limits: Limits::default() }
    }
}

/// Compiles grammars for one vocabulary, and owns what they share: the table cache and the threads.
#[derive(Debug)]
pub struct Masker {
    cache: Arc<Cache>,
    pub(crate) pool: Pool,
}

impl Masker {
    /// A masker with the default options.
    pub fn new(vocabulary: Vocabulary) -> Self {
        Self::with_options(vocabulary, MaskerOptions::default())
    }

    /// A masker with these options.
    pub fn with_options(vocabulary: Vocabulary, options: MaskerOptions) -> Self {
        let cache = Arc::new(Cache::new(vocabulary, options.cache_bytes, options.limits));
        crate::warm_up::run(&cache);
        Self { cache, pool: Pool::new(options.threads) }
    }

    /// The vocabulary that masks are for.
    pub fn vocabulary(&self) -> &Vocabulary {
        &self.cache.vocabulary
    }

    /// Fails if the grammar has no output that the vocabulary can write.
    pub fn compile(&self, grammar: &Grammar) -> Result<CompiledGrammar> {
        let compiled = CompiledGrammar::new(grammar, self.cache.clone(), Names::Tokens)?;
        if compiled.0.start != NodeId::NOWHERE {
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
        self.cache.info()
    }
}

/// A grammar bound to a vocabulary. Cheap to clone, and shared by any number of matchers.
#[derive(Clone, Debug)]
pub struct CompiledGrammar(pub(crate) Arc<Compiled>);

#[derive(Debug)]
pub(crate) struct Compiled {
    pub program: Program,
    pub start: NodeId,
    pub cache: Arc<Cache>,
    pub memory: Memory,
    /// Worked out for the first matcher that has a budget.
    pub costs: OnceLock<Costs>,
}

impl CompiledGrammar {
    pub(crate) fn new(grammar: &Grammar, cache: Arc<Cache>, names: Names) -> Result<Self> {
        let (program, start) = Program::new(grammar, &cache, names)?;
        Ok(Self(Arc::new(Compiled {
            program,
            start,
            cache,
            memory: Memory::default(),
            costs: OnceLock::new(),
        })))
    }

    /// The vocabulary that masks are for.
    pub fn vocabulary(&self) -> &Vocabulary {
        &self.0.cache.vocabulary
    }

    /// A matcher at the start of a new output.
    pub fn matcher(&self) -> Matcher {
        Matcher::new(self.clone())
    }

    /// A matcher that steers so that a valid output and its stop token fit in `max_tokens` tokens.
    pub fn matcher_with_budget(&self, max_tokens: usize) -> Result<Matcher, Error> {
        self.matcher().with_budget(max_tokens)
    }
}
