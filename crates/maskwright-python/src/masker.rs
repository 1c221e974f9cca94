//! `Masker` and `CompiledGrammar`.

use maskwright::{FastPath, MaskerOptions};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::IntoPyDict;
use pyo3::{PyTraverseError, PyVisit, intern};

use crate::arguments::{Integer, each};
use crate::batch::{self, PendingBitmasks};
use crate::errors::{OrRaise, wrong_type};
use crate::gil;
use crate::grammar::Grammar;
use crate::limits::Chosen;
use crate::matcher::Matcher;
use crate::vocabulary::Vocabulary;

/// The named tuple that `Masker.cache_info` returns.
pub fn cache_info_class(py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
    static CLASS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let class = CLASS.get_or_try_init(py, || {
        let options = [("module", "maskwright")].into_py_dict(py)?;
        let fields = ("CacheInfo", "bytes hits misses");
        let class = py.import("collections")?.call_method("namedtuple", fields, Some(&options))?;
        class.setattr("__doc__", "The size of a masker's cache, and how its lookups have gone.")?;
        PyResult::Ok(class.unbind())
    })?;
    Ok(class.bind(py))
}

/// Compiles grammars for one vocabulary, and owns their token tables and a pool of threads.
///
/// Make one for each model, and share it between threads.
#[pyclass(module = "maskwright", frozen, weakref)]
pub struct Masker {
    pub core: maskwright::Masker,
    /// The vocabulary that masks are made for.
    #[pyo3(get)]
    pub vocabulary: Py<Vocabulary>,
}

#[pymethods]
impl Masker {
    #[new]
    #[pyo3(signature = (vocabulary, *, threads=None, cache_bytes=None, limits=None))]
    fn new(
        vocabulary: &Bound<'_, PyAny>,
        threads: Option<Integer>,
        cache_bytes: Option<Integer>,
        limits: Option<Chosen>,
    ) -> PyResult<Self> {
        let expected = "a Vocabulary, such as Vocabulary.from_tokenizer returns";
        let vocabulary: &Bound<'_, Vocabulary> =
            vocabulary.cast().map_err(|_| wrong_type("vocabulary", expected, vocabulary))?;
        let mut options = MaskerOptions::default();
        options.threads = threads.map(|threads| threads.count("threads")).transpose()?;
        if options.threads == Some(0) {
            return Err(PyValueError::new_err(
                "threads must be at least 1, or None for every core",
            ));
        }
        if let Some(bytes) = cache_bytes {
            options.cache_bytes = bytes.count("cache_bytes")?;
        }
        options.limits = limits.unwrap_or_default().0;
        // Every mask goes to a NumPy array. The import takes 0.1 s, which no request should wait for.
        vocabulary.py().import("numpy")?;
        let tokens = vocabulary.get().core.clone();
        let core =
            gil::released(vocabulary.py(), || maskwright::Masker::with_options(tokens, options))?;
        Ok(Self { core, vocabulary: vocabulary.clone().unbind() })
    }

    /// For benchmarks: a masker with the fast paths named in `off` switched off.
    #[staticmethod]
    #[pyo3(name = "_tuned", signature = (vocabulary, *, off=Vec::new(), counting=false, threads=1))]
    fn tuned(
        vocabulary: Bound<'_, Vocabulary>,
        off: Vec<String>,
        counting: bool,
        threads: usize,
    ) -> PyResult<Self> {
        let mut options = MaskerOptions::default();
        (options.threads, options.tuning.counting) = (Some(threads), counting);
        for name in off {
            let path = FastPath::ALL.iter().find(|path| format!("{path:?}") == name);
            let unknown = || PyValueError::new_err(format!("there is no fast path {name:?}"));
            options.tuning.off.push(*path.ok_or_else(unknown)?);
        }
        let core = maskwright::Masker::with_options(vocabulary.get().core.clone(), options);
        Ok(Self { core, vocabulary: vocabulary.unbind() })
    }

    /// The name of each fast path, and how often a counting masker has taken it.
    #[pyo3(name = "_times_taken")]
    fn times_taken(&self) -> Vec<(String, u64)> {
        let entry = |&path: &FastPath| (format!("{path:?}"), self.core.times_taken(path));
        FastPath::ALL.iter().map(entry).collect()
    }

    /// Prepares a grammar for this vocabulary. Raises `GrammarError` if it cannot write any output.
    fn compile(&self, grammar: &Bound<'_, PyAny>) -> PyResult<CompiledGrammar> {
        let py = grammar.py();
        let native = grammar.getattr_opt(intern!(py, "_native"))?;
        let Some(native) = native.and_then(|native| native.cast_into::<Grammar>().ok()) else {
            let expected = "a Grammar, such as Grammar.json_schema returns";
            return Err(wrong_type("grammar", expected, grammar));
        };
        let source = &native.get().0;
        Ok(CompiledGrammar {
            core: gil::interruptible(py, || self.core.compile(source))?.or_raise(py)?,
            grammar: grammar.clone().unbind(),
            vocabulary: self.vocabulary.clone_ref(py),
        })
    }

    /// Fills row `rows[i]`, by default `i`, from matcher `i`. A `None` allows every id.
    #[pyo3(signature = (matchers, bitmask, *, rows=None))]
    fn fill_bitmasks(
        &self,
        matchers: &Bound<'_, PyAny>,
        bitmask: &Bound<'_, PyAny>,
        rows: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<()> {
        batch::Rows::new(&self.core, matchers, bitmask, rows)?.fill(&self.core)
    }

    /// Starts `fill_bitmasks` on other threads. Call `wait()` on the result before using the rows
    /// or the matchers.
    #[pyo3(signature = (matchers, bitmask, *, rows=None))]
    fn fill_bitmasks_async(
        &self,
        matchers: &Bound<'_, PyAny>,
        bitmask: &Bound<'_, PyAny>,
        rows: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<PendingBitmasks> {
        batch::Rows::new(&self.core, matchers, bitmask, rows)?.start(&self.core)
    }

    /// Fills a row for each matcher, and one after each token of its draft. Tells how many tokens of
    /// each draft are valid, and leaves the matchers as they were.
    ///
    /// Matcher `i` has the rows from `rows[i]` on, by default those after the last matcher's. A draft
    /// is a chain, or a tree if `parents[i]` gives the index of each token's parent, or -1 for none.
    #[pyo3(signature = (matchers, drafts, bitmask, *, parents=None, rows=None))]
    fn fill_draft_bitmasks(
        &self,
        matchers: &Bound<'_, PyAny>,
        drafts: &Bound<'_, PyAny>,
        bitmask: &Bound<'_, PyAny>,
        parents: Option<&Bound<'_, PyAny>>,
        rows: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Vec<usize>> {
        crate::draft_rows::fill(&self.core, matchers, drafts, bitmask, parents, rows)
    }

    /// `Matcher.draft` for each matcher, with the context beside it. A `None` has an empty draft.
    #[pyo3(signature = (matchers, n, *, contexts=None))]
    fn draft(
        &self,
        matchers: &Bound<'_, PyAny>,
        n: Integer,
        contexts: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Vec<Vec<u32>>> {
        crate::draft::batch(&self.core, self.vocabulary.get(), matchers, n.count("n")?, contexts)
    }

    /// Gives each matcher one token, and tells which accepted theirs.
    fn accept_tokens(
        &self,
        matchers: &Bound<'_, PyAny>,
        token_ids: &Bound<'_, PyAny>,
    ) -> PyResult<Vec<bool>> {
        batch::accept_tokens(&self.core, matchers, token_ids)
    }

    /// The table cache's `bytes`, `hits` and `misses`, as a named tuple.
    fn cache_info<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let info = gil::quick(py, || self.core.cache_info())?;
        cache_info_class(py)?.call1((info.bytes, info.hits, info.misses))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.vocabulary)
    }
}

/// A grammar prepared for one vocabulary. Any number of matchers and threads may share it.
#[pyclass(module = "maskwright", frozen, weakref)]
pub struct CompiledGrammar {
    core: maskwright::CompiledGrammar,
    /// The grammar that was compiled.
    #[pyo3(get)]
    grammar: Py<PyAny>,
    /// The vocabulary that it was compiled for.
    #[pyo3(get)]
    vocabulary: Py<Vocabulary>,
}

#[pymethods]
impl CompiledGrammar {
    /// A matcher for one new sequence.
    ///
    /// With `max_tokens`, it steers so that a valid output and its stop token fit in that many.
    /// `stop_token_ids` end this sequence as the vocabulary's stop tokens do, and are never text.
    #[pyo3(signature = (*, max_tokens=None, stop_token_ids=None))]
    fn matcher(
        &self,
        py: Python<'_>,
        max_tokens: Option<Integer>,
        stop_token_ids: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Matcher> {
        let size = self.core.vocabulary().size();
        let token = |id: Bound<'_, PyAny>| id.extract::<Integer>()?.token(size);
        let stops = stop_token_ids.map(|ids| each(ids, "stop_token_ids", token)).transpose()?;
        let new = || self.core.matcher_with_stop_tokens(stops.as_deref().unwrap_or_default());
        let mut core = gil::quick(py, new)?.or_raise(py)?;
        if let Some(budget) = max_tokens.map(|budget| budget.count("max_tokens")).transpose()? {
            gil::usually_quick(py, || core.set_budget(budget))?.or_raise(py)?;
        }
        Ok(Matcher::new(core, self.vocabulary.clone_ref(py)))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.grammar)?;
        visit.call(&self.vocabulary)
    }
}
