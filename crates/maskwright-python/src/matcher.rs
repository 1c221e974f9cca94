//! `Matcher`.

use std::borrow::BorrowMut;
use std::sync::{Arc, Mutex, PoisonError};

use maskwright::binding::{Lease, Slot};
use maskwright::{Error, Matcher as Core, Symbol, TokenId};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList};
use pyo3::{PyTraverseError, PyVisit};

use crate::arguments::{Integer, bytes, each};
use crate::arrays::Matrix;
use crate::draft::read_context;
use crate::errors::OrRaise;
use crate::gil;
use crate::vocabulary::{Encoder, Vocabulary};

/// Inputs of more bytes or tokens than this are worth releasing the GIL for.
const SHORT_INPUT: usize = 64;

/// Follows one sequence through a grammar, and says which tokens may come next.
#[pyclass(module = "maskwright", frozen, weakref)]
pub struct Matcher {
    pub slot: Arc<Slot<Core>>,
    pub size: usize,
    /// The fewest settled marks and bytes that rollbacks have left since a chat stream last asked.
    rewound: Mutex<Option<(usize, usize)>>,
    vocabulary: Py<Vocabulary>,
}

#[cold]
pub fn in_use(subject: &str) -> PyErr {
    PyRuntimeError::new_err(format!(
        "{subject} is in use by another thread, or by a fill_bitmasks_async that was not waited \
         for; give each sequence its own matcher, or fork() this one"
    ))
}

impl Matcher {
    pub fn new(core: Core, vocabulary: Py<Vocabulary>) -> Self {
        let size = core.vocabulary().size();
        Self { slot: Arc::new(Slot::new(core)), size, rewound: Mutex::default(), vocabulary }
    }

    /// Notes how much of the output a rollback or a reset has left of `core`.
    fn note_rewind(&self, core: &mut Core) {
        // If a limit is in the way, the stream reads everything again.
        let (marks, end) = core.settled(usize::MAX).map_or((0, 0), |it| (it.total_marks, it.end));
        let mut rewound = self.rewound.lock().unwrap_or_else(PoisonError::into_inner);
        *rewound = Some(rewound.map_or((marks, end), |old| (old.0.min(marks), old.1.min(end))));
    }

    #[inline]
    pub fn lease(&self) -> PyResult<Lease<Core, &Slot<Core>>> {
        Lease::take(&*self.slot).ok_or_else(|| in_use("the matcher"))
    }

    /// Runs `work` with the GIL as long as it is `short`, and otherwise without, open to Ctrl-C.
    #[inline]
    fn run<T: Send>(
        &self,
        py: Python<'_>,
        short: bool,
        mut work: impl FnMut(&mut Core) -> Result<T, Error> + Send,
    ) -> PyResult<T> {
        let mut lease = self.lease()?;
        let work = || work(lease.borrow_mut());
        if short { gil::usually_quick(py, work) } else { gil::interruptible(py, work) }?
            .or_raise(py)
    }

    #[inline]
    fn quick<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnMut(&mut Core) -> Result<T, Error> + Send,
    ) -> PyResult<T> {
        self.run(py, true, work)
    }
}

fn numbers(tokens: Vec<TokenId>) -> Vec<u32> {
    tokens.into_iter().map(|token| token.0).collect()
}

/// Marks as labels and output offsets, and the offset that they are final to.
type Settled = (Vec<(u32, usize)>, usize);

#[pymethods]
impl Matcher {
    /// Writes the tokens that may come next into one row of `bitmask`.
    #[pyo3(signature = (bitmask, row=Integer(0)), text_signature = "($self, bitmask, row=0)")]
    fn fill_bitmask(&self, bitmask: &Bound<'_, PyAny>, row: Integer) -> PyResult<()> {
        let py = bitmask.py();
        let bitmask = Matrix::bitmask_to_fill(bitmask, self.size.div_ceil(32))?;
        // SAFETY: the row is in range, is taken once, and is not used after `bitmask` is dropped.
        let words = unsafe { bitmask.words(row.row(bitmask.rows)?) }?;
        let mut lease = self.lease()?;
        let core: &mut Core = lease.borrow_mut();
        if gil::usually_quick(py, || core.try_fill_bitmask(words))?.or_raise(py)? {
            return Ok(());
        }
        gil::interruptible(py, || core.fill_bitmask(words))?.or_raise(py)
    }

    /// Advances by one token. Returns `False`, and changes nothing, if it is not allowed.
    fn accept_token(&self, py: Python<'_>, id: Integer) -> PyResult<bool> {
        let token = id.token(self.size)?;
        self.quick(py, |core| core.accept_token(token))
    }

    /// Advances by all of `data`. Returns `False`, and changes nothing, if it is not allowed.
    fn accept_bytes(&self, data: &Bound<'_, PyAny>) -> PyResult<bool> {
        let (py, data) = (data.py(), bytes(data, "data")?);
        self.run(py, data.len() <= SHORT_INPUT, |core| core.accept_bytes(&data))
    }

    /// How many tokens at the start of a draft would be accepted. Changes nothing.
    fn validate_tokens(&self, ids: &Bound<'_, PyAny>) -> PyResult<usize> {
        let draft = each(ids, "ids", |id| id.extract::<Integer>()?.token(self.size))?;
        self.run(ids.py(), draft.len() <= SHORT_INPUT, |core| core.validate_tokens(&draft))
    }

    /// Undoes the last `n` accept calls that succeeded.
    fn rollback(&self, py: Python<'_>, n: Integer) -> PyResult<()> {
        let n = n.count("n")?;
        self.quick(py, |core| core.rollback(n).map(|()| self.note_rewind(core)))
    }

    /// From here on, steers so that a valid output and its stop token take at most `max_tokens`
    /// more. Raises `ValueError`, and changes nothing, if they cannot.
    fn set_budget(&self, py: Python<'_>, max_tokens: Integer) -> PyResult<()> {
        let max_tokens = max_tokens.count("max_tokens")?;
        self.quick(py, |core| core.set_budget(max_tokens))
    }

    /// An independent matcher with the same history.
    fn fork(&self, py: Python<'_>) -> PyResult<Self> {
        Ok(Self::new(self.quick(py, |core| Ok(core.fork()))?, self.vocabulary.clone_ref(py)))
    }

    /// Goes back to the empty output.
    fn reset(&self, py: Python<'_>) -> PyResult<()> {
        self.quick(py, |core| {
            core.reset();
            self.note_rewind(core);
            Ok(())
        })
    }

    /// The bytes that every valid output goes on with.
    fn forced_bytes(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        self.quick(py, Core::forced_bytes)
    }

    /// The tokens that must come next, as the model's tokenizer would write them.
    fn forced_tokens(&self, py: Python<'_>) -> PyResult<Vec<u32>> {
        if self.vocabulary.get().encode.is_none() {
            return self.quick(py, |_| Ok(Vec::new()));
        }
        let mut encoder = Encoder::new(self.vocabulary.get());
        let tokens = self.run(py, false, |core| core.forced_tokens(&mut |it| encoder.encode(it)));
        encoder.finish().and(tokens).map(numbers)
    }

    /// Up to `n` tokens that are likely to come next, for the model to verify. Changes nothing.
    ///
    /// `context` is text or token ids that the output may copy from, such as the prompt.
    #[pyo3(signature = (n, context=None))]
    fn draft(
        &self,
        py: Python<'_>,
        n: Integer,
        context: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Vec<u32>> {
        let (count, vocabulary) = (n.count("n")?, self.vocabulary.get());
        let context = context.map(|it| read_context(it, &vocabulary.core)).transpose()?;
        let (context, mut encoder) = (context.unwrap_or_default(), Encoder::new(vocabulary));
        let draft = |core: &mut Core| core.draft(count, &context, &mut |it| encoder.encode(it));
        let tokens = self.run(py, false, draft);
        encoder.finish().and(tokens).map(numbers)
    }

    /// Whether the output is valid as it stands, so that it may stop.
    #[getter]
    fn is_complete(&self, py: Python<'_>) -> PyResult<bool> {
        self.quick(py, Core::is_complete)
    }

    /// Whether a stop token has been accepted.
    #[getter]
    fn is_finished(&self, py: Python<'_>) -> PyResult<bool> {
        self.quick(py, |core| Ok(core.is_finished()))
    }

    /// Whether `max_tokens` narrowed a mask on the way to this output.
    #[getter]
    fn budget_was_binding(&self, py: Python<'_>) -> PyResult<bool> {
        self.quick(py, |core| Ok(core.budget_was_binding()))
    }

    fn _take_rewound(&self) -> Option<(usize, usize)> {
        self.rewound.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    fn _output(&self, py: Python<'_>, start: usize, end: usize) -> PyResult<Vec<u8>> {
        self.quick(py, |core| Ok(core.output(start..end)))
    }

    fn _settled(&self, py: Python<'_>, known: usize) -> PyResult<Settled> {
        let settled = self.quick(py, |core| core.settled(known))?;
        Ok((settled.marks, settled.end))
    }

    fn _require(&self, symbols: &Bound<'_, PyAny>) -> PyResult<bool> {
        let runs = each(symbols, "symbols", |item| match item.cast::<PyBytes>() {
            Ok(bytes) => Ok(bytes.as_bytes().iter().copied().map(Symbol::Byte).collect()),
            Err(_) => Ok(vec![Symbol::Token(item.extract::<Integer>()?.token(self.size)?)]),
        })?;
        self.run(symbols.py(), false, |core| core.require(&runs.concat()))
    }

    #[pyo3(signature = (labels, avoiding, *, certain=true))]
    fn _path_to_mark<'py>(
        &self,
        py: Python<'py>,
        labels: Vec<u32>,
        avoiding: Vec<u32>,
        certain: bool,
    ) -> PyResult<Option<Bound<'py, PyList>>> {
        let path = self.run(py, false, |core| core.path_to_mark(&labels, &avoiding, certain))?;
        let Some(path) = path else { return Ok(None) };
        let list = PyList::empty(py);
        for symbol in path {
            match symbol {
                Symbol::Byte(byte) => list.append(PyBytes::new(py, &[byte]))?,
                Symbol::Token(token) => list.append(token.0)?,
            }
        }
        Ok(Some(list))
    }

    fn __copy__(&self, py: Python<'_>) -> PyResult<Self> {
        self.fork(py)
    }

    fn __deepcopy__(&self, memo: &Bound<'_, PyAny>) -> PyResult<Self> {
        self.fork(memo.py())
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.vocabulary)
    }
}
