//! Every call into the engine goes through here, and holds the GIL or not as its length deserves.
//!
//! The engine has locks of its own, and two rules keep them from deadlocking:
//!
//! - To notice Ctrl-C, the main thread takes the GIL in the middle of a long call, perhaps holding
//!   such a lock. While it may do so, no other thread enters the engine with the GIL.
//! - A fork would copy a lock that another thread holds. So it waits until all have left the engine.
//!
//! On a free-threaded interpreter, "holding the GIL" means being attached to it. A collection waits
//! for attached threads and keeps others from attaching, so the first rule is needed there too. But
//! nothing orders a thread's look at a flag there, and letting go is cheap. So every call lets go.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use maskwright::binding::catch_panic;
use maskwright::{Error, ErrorKind};
use maskwright_grammar::work;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

/// Taking the GIL from a busy thread costs 5 ms, so signals are looked for no more often than this.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
const FORK_POLL_INTERVAL: Duration = Duration::from_micros(100);

static IS_FREE_THREADED: AtomicBool = AtomicBool::new(false);
/// Written and read with the GIL held, which is what orders it.
static MAIN_THREAD_POLLS: AtomicBool = AtomicBool::new(false);
static FORKING_THREADS: AtomicUsize = AtomicUsize::new(0);

/// The calls that are in the engine without the GIL are the sum of these counters. Threads take
/// them in turn, since passing one cache line between cores would cost as much as a mask.
static RELEASED_CALLS: [Counter; 64] = [const { Counter(AtomicUsize::new(0)) }; 64];
static THREADS_SEEN: AtomicUsize = AtomicUsize::new(0);

#[repr(align(128))]
struct Counter(AtomicUsize);

thread_local! {
    static COUNTER: &'static AtomicUsize =
        &RELEASED_CALLS[THREADS_SEEN.fetch_add(1, Ordering::Relaxed) % RELEASED_CALLS.len()].0;
    static IS_MAIN_THREAD: Cell<Option<bool>> = const { Cell::new(None) };
    /// This thread's share of `RELEASED_CALLS` and `FORKING_THREADS`. Callbacks and hooks can nest
    /// one in the other, and a thread must not wait for itself.
    static OWN_RELEASED_CALLS: Cell<usize> = const { Cell::new(0) };
    static IS_FORKING: Cell<bool> = const { Cell::new(false) };
    static LAST_POLL: Cell<Option<Instant>> = const { Cell::new(None) };
    static SIGNAL: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// PyO3's own exception for a panic is not an `Exception`, and would take a server down.
#[cold]
fn internal_error(message: String) -> PyErr {
    PyRuntimeError::new_err(message)
}

/// Runs work that is over sooner than the GIL could be won back.
#[inline]
pub fn quick<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> PyResult<T> {
    if MAIN_THREAD_POLLS.load(Ordering::Relaxed) || IS_FREE_THREADED.load(Ordering::Relaxed) {
        return released(py, work);
    }
    catch_panic(work).map_err(internal_error)
}

/// Runs work that is usually [`quick`], and that changes nothing if it fails. If it turns out not
/// to be, it is stopped at its first look for an interrupt, and run again as [`interruptible`].
#[inline]
pub fn usually_quick<T: Send>(
    py: Python<'_>,
    mut work: impl FnMut() -> Result<T, Error> + Send,
) -> PyResult<Result<T, Error>> {
    match quick(py, || work::interruptible(|| true, &mut work))? {
        Err(Error::Grammar(error)) if error.kind() == ErrorKind::Interrupted => {
            interruptible(py, work)
        }
        outcome => Ok(outcome),
    }
}

/// Runs work while other Python threads do theirs.
#[inline(never)]
pub fn released<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> PyResult<T> {
    // A call and a fork each announce themselves before looking for the other, so one of them sees.
    let counter = COUNTER.with(|counter| *counter);
    counter.fetch_add(1, Ordering::SeqCst);
    while FORKING_THREADS.load(Ordering::SeqCst) > 0
        && !IS_FORKING.get()
        && OWN_RELEASED_CALLS.get() == 0
    {
        counter.fetch_sub(1, Ordering::Relaxed);
        py.detach(|| thread::sleep(FORK_POLL_INTERVAL));
        counter.fetch_add(1, Ordering::SeqCst);
    }
    let outer = OWN_RELEASED_CALLS.replace(OWN_RELEASED_CALLS.get() + 1);
    let outcome = py.detach(|| {
        let outcome = catch_panic(work);
        counter.fetch_sub(1, Ordering::Release);
        outcome
    });
    OWN_RELEASED_CALLS.set(outer);
    outcome.map_err(internal_error)
}

/// [`released`], but stopped by the exception of a signal handler, such as Ctrl-C's.
pub fn interruptible<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> PyResult<T> {
    if !is_main_thread(py)? {
        return released(py, work);
    }
    LAST_POLL.set(None);
    let outer = MAIN_THREAD_POLLS.swap(true, Ordering::Relaxed);
    let outcome = released(py, || work::interruptible(signal_raised, work));
    MAIN_THREAD_POLLS.store(outer, Ordering::Relaxed);
    SIGNAL.take().map_or(outcome, Err)
}

/// Python runs signal handlers on no other thread.
fn is_main_thread(py: Python<'_>) -> PyResult<bool> {
    if let Some(known) = IS_MAIN_THREAD.get() {
        return Ok(known);
    }
    let threading = py.import("threading")?;
    let main = threading.call_method0("main_thread")?.getattr("ident")?;
    let is_main = main.eq(threading.call_method0("get_ident")?)?;
    IS_MAIN_THREAD.set(Some(is_main));
    Ok(is_main)
}

fn signal_raised() -> bool {
    let mut raised = SIGNAL.take();
    let last = LAST_POLL.get();
    if raised.is_none() && last.is_none_or(|last| last.elapsed() >= SIGNAL_INTERVAL) {
        // The first look only starts the clock: a short compile never takes the GIL.
        raised = last.and_then(|_| Python::attach(|py| py.check_signals().err()));
        LAST_POLL.set(Some(Instant::now()));
    }
    let stop = raised.is_some();
    SIGNAL.set(raised);
    stop
}

#[pyfunction]
fn before_fork(py: Python<'_>) {
    IS_FORKING.set(true);
    FORKING_THREADS.fetch_add(1, Ordering::SeqCst);
    let calls = || RELEASED_CALLS.iter().map(|it| it.0.load(Ordering::SeqCst)).sum::<usize>();
    while calls() > OWN_RELEASED_CALLS.get() || !maskwright::Masker::all_pools_are_idle() {
        py.detach(|| thread::sleep(FORK_POLL_INTERVAL));
    }
}

#[pyfunction]
fn after_fork_in_parent() {
    if IS_FORKING.replace(false) {
        FORKING_THREADS.fetch_sub(1, Ordering::Relaxed);
    }
}

#[pyfunction]
fn after_fork_in_child() {
    IS_FORKING.set(false);
    IS_MAIN_THREAD.set(Some(true));
    FORKING_THREADS.store(0, Ordering::Relaxed);
    MAIN_THREAD_POLLS.store(false, Ordering::Relaxed);
}

pub fn set_up(module: &Bound<'_, PyModule>) -> PyResult<()> {
    // Not `sys._is_gil_enabled()`: the GIL is on while an extension is being imported.
    IS_FREE_THREADED.store(Python::version_str().contains("free-threading"), Ordering::Relaxed);
    // Windows cannot fork.
    if let Some(register) = module.py().import("os")?.getattr_opt("register_at_fork")? {
        let hooks = PyDict::new(module.py());
        hooks.set_item("before", wrap_pyfunction!(before_fork, module)?)?;
        hooks.set_item("after_in_parent", wrap_pyfunction!(after_fork_in_parent, module)?)?;
        hooks.set_item("after_in_child", wrap_pyfunction!(after_fork_in_child, module)?)?;
        register.call((), Some(&hooks))?;
    }
    Ok(())
}
