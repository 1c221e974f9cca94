//! Compiles grammars for one vocabulary.

use std::sync::Arc;

use crate::fast_path::{FastPath, Tuning};
use crate::pool::{self, Pool};
use crate::program::Names;
use crate::shared::{CacheInfo, Shared};
use crate::{
    CompiledGrammar, Error, Grammar, GrammarError, Limits, Result, Vocabulary, check, warm_up,
};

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
    warms_up: bool,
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
        let warms_up = warm_up::is_worth_it(&shared, cache_bytes);
        if warms_up && shared.paths.take(FastPath::WarmUp) {
            warm_up::run(&shared);
        }
        Self { shared, pool: Pool::new(threads), warms_up: warms_up || tuning.eager }
    }

    /// The vocabulary that masks are for.
    pub fn vocabulary(&self) -> &Vocabulary {
        &self.shared.vocabulary
    }

    /// Fails if the grammar has no output that the vocabulary can write, or if its first mask
    /// would pass a limit.
    pub fn compile(&self, grammar: &Grammar) -> Result<CompiledGrammar> {
        grammar.check_quotes()?;
        let compiled = CompiledGrammar::new(grammar, self.shared.clone(), Names::Tokens)?;
        if compiled.has_output() {
            return self.prepare(&compiled).map(|()| compiled);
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

    /// Gets a grammar's new terminals ready for decoding, where a slow step holds up a whole batch.
    fn prepare(&self, compiled: &CompiledGrammar) -> Result<()> {
        // JSON's objects start narrow, and most of their terminals are in members that an output
        // leaves out. So for them the caller's own time would be wasted.
        let (program, has_helpers) = (&compiled.0.program, self.pool.threads > 1);
        let has_objects = !program.lists.is_empty();
        if !has_objects || program.has_prose() {
            let mut row = vec![0; self.vocabulary().bitmask_words()];
            if let Err(Error::Grammar(error)) = compiled.matcher().fill_bitmask(&mut row) {
                return Err(error);
            }
        }
        // In a burst of compiles, head starts would queue up, and keep the helpers from the batches.
        let is_unwanted = if has_helpers { !pool::all_idle() } else { has_objects };
        if is_unwanted {
            return Ok(());
        }
        let terminals = warm_up::new_terminals(compiled);
        // A head start ends by running out of steps, and a mask builds whatever it did not.
        if self.warms_up && !terminals.is_empty() && self.shared.paths.take(FastPath::HeadStart) {
            let short = warm_up::SHORT_HEAD_START + warm_up::STEPS_PER_TERMINAL * terminals.len();
            let compiled = compiled.clone();
            let run = move |steps| _ = warm_up::head_start(&compiled, &terminals, steps);
            match has_helpers {
                true => self.pool.spawn(move || run(warm_up::LONG_HEAD_START)),
                false => run(short.min(warm_up::LONG_HEAD_START / 4)),
            }
        }
        Ok(())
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
