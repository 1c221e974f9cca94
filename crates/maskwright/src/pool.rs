//! The lasting threads that share a batch with its caller.
//!
//! The caller always works on its own batch, and never waits for a helper that has yet to arrive.
//! So a pool that is asleep, busy or could not be started costs a batch nothing but the invitation.
//!
//! That is why this is not rayon's `par_iter`, nor its `in_place_scope`. Both wait for a helper to be
//! scheduled, and beside a model that keeps the cores busy, that takes milliseconds. These are the
//! microseconds of a step as in `benches/batches.py`, on two threads and two cores, with a pause of
//! 2 ms between steps for the model's turn:
//!
//! | sequences | cores | this pool | `par_iter` | `in_place_scope`, shared when this pool would |
//! |--:|---|--:|--:|--:|
//! | 4 | idle | 59 | 143 | 66 |
//! | 256 | idle | 1,104 | 1,269 | 1,251 |
//! | 4 | busy | 57 | 1,407 | 64 |
//! | 256 | busy | 2,082 | 7,208 | 6,718 |

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};
use std::{mem, process, thread};

use crate::mask::Effort;

/// The most threads that a masker uses unless it is told otherwise.
const DEFAULT_THREADS: usize = 16;
const MAX_THREADS: usize = 256;

/// Less work than this is over before a sleeping helper could make a difference.
const WORTH_SHARING: Duration = Duration::from_micros(40);

/// How long the caller stays awake for a helper's last items.
const LONGEST_SPIN: Duration = Duration::from_micros(100);

/// The most items between two looks at the clock, and the most that a thread claims at once.
const STRETCH: usize = 8;

/// The invitations, from all pools, that a helper has yet to be done with.
static INVITATIONS: AtomicUsize = AtomicUsize::new(0);

/// Whether no pool has work running or queued.
pub(crate) fn all_idle() -> bool {
    INVITATIONS.load(Ordering::Acquire) == 0
}

/// Threads that are started on first use, and again in a forked process.
#[derive(Debug)]
pub(crate) struct Pool {
    /// The caller's own included.
    pub(crate) threads: usize,
    /// Only ever tried: a fork could leave it locked, and a batch can do without helpers.
    helpers: Mutex<Option<Helpers>>,
}

#[derive(Debug)]
struct Helpers {
    process: u32,
    threads: rayon::ThreadPool,
}

impl Pool {
    pub(crate) fn new(threads: Option<usize>) -> Self {
        let default =
            || thread::available_parallelism().map_or(1, |n| n.get().min(DEFAULT_THREADS));
        let threads = threads.unwrap_or_else(default).clamp(1, MAX_THREADS);
        Self { threads, helpers: Mutex::default() }
    }

    /// The result of `work` for each item. With a quick effort it may give `None` rather than take
    /// long, and then gets the item again.
    pub(crate) fn map<T: Send, R: Send>(
        &self,
        items: impl IntoIterator<Item = T>,
        work: impl Fn(&mut T, Effort) -> Option<R> + Sync,
    ) -> Vec<R> {
        let mut jobs = Vec::from_iter(items.into_iter().map(|item| (item, None)));
        self.run(&mut jobs, |(item, result), effort| {
            *result = result.take().or_else(|| work(item, effort));
            result.is_some()
        });
        jobs.into_iter().map(|(_, result)| result.expect("a full effort has a result")).collect()
    }

    /// Works alone until a second costly item, or the pace, shows that the rest is worth sharing.
    ///
    /// `work` says whether the item is done. It may be given one that is done already.
    fn run<T: Send>(&self, items: &mut [T], work: impl Fn(&mut T, Effort) -> bool + Sync) {
        let finish = |item: &mut T| _ = work(item, Effort::Full);
        if self.threads == 1 || items.len() == 1 {
            return items.iter_mut().for_each(finish);
        }
        let (mut first_costly, mut pace) = (None, Pace::default());
        for index in 0..items.len() {
            let is_costly = !work(&mut items[index], Effort::Quick);
            let is_second_costly = is_costly && *first_costly.get_or_insert(index) != index;
            if is_second_costly || pace.is_slow(index, items.len() - index - 1) {
                let rest = &mut items[first_costly.unwrap_or(index + 1)..];
                let helpers = rest.len().min(self.threads).saturating_sub(1);
                // SAFETY: the job is over within this statement, while both are still borrowed.
                return unsafe { self.invite(helpers, rest, finish) }.finish();
            }
        }
        first_costly.into_iter().for_each(|index| finish(&mut items[index]));
    }

    /// Starts `work` on other threads, even if the pool was made for one.
    pub(crate) fn start<T: Send + 'static>(&self, mut items: Vec<T>, work: fn(&mut T)) -> Task<T> {
        let helpers = items.len().min(self.helper_count());
        // SAFETY: the task owns the items, whose place does not change when it moves. It does not
        // touch them until its job is over, and if it is leaked then so are they.
        let job = unsafe { self.invite(helpers, &mut items, work) };
        Task { job, items }
    }

    fn helper_count(&self) -> usize {
        (self.threads - 1).max(1)
    }

    /// # Safety
    ///
    /// `items`, and whatever `work` borrows, must be kept alive and left alone until the job is
    /// dropped.
    unsafe fn invite<T: Send>(
        &self,
        helpers: usize,
        items: &mut [T],
        work: impl Fn(&mut T) + Send + Sync,
    ) -> Job {
        let drain: Box<dyn Fn() + Send + Sync + '_> = Box::new(drain(items, helpers + 1, work));
        // SAFETY: only the lifetime changes. Dropping the job destroys the closure, after waiting
        // for every call of it, and the caller vouches for the time until then.
        let drain = unsafe { mem::transmute::<Box<dyn Fn() + Send + Sync + '_>, Drain>(drain) };
        let shared = Arc::new(Shared { drain: RwLock::new(Some(drain)), panic: Mutex::default() });
        for _ in 0..helpers {
            let shared = Arc::clone(&shared);
            self.spawn(move || shared.take_part());
        }
        Job(shared)
    }

    /// Gives a helper `work`, which must not panic. It is dropped if another caller is sending for
    /// one, or if the system will not start threads.
    pub(crate) fn spawn(&self, work: impl FnOnce() + Send + 'static) {
        let Ok(mut helpers) = self.helpers.try_lock() else { return };
        forget_inherited(&mut helpers);
        if helpers.is_none() {
            let builder = rayon::ThreadPoolBuilder::new().num_threads(self.helper_count());
            let threads = builder.thread_name(|n| format!("maskwright-{n}")).build().ok();
            *helpers = threads.map(|threads| Helpers { process: process::id(), threads });
        }
        let Some(Helpers { threads, .. }) = &*helpers else { return };
        INVITATIONS.fetch_add(1, Ordering::Relaxed);
        threads.spawn(move || {
            work();
            INVITATIONS.fetch_sub(1, Ordering::Release);
        });
    }
}

/// After a fork, the parent's helpers are leaked: stopping them would signal threads that are gone.
fn forget_inherited(helpers: &mut Option<Helpers>) {
    mem::forget(helpers.take_if(|helpers| helpers.process != process::id()));
}

impl Drop for Pool {
    fn drop(&mut self) {
        forget_inherited(self.helpers.get_mut().unwrap_or_else(PoisonError::into_inner));
    }
}

/// How fast one thread gets through a batch.
#[derive(Default)]
struct Pace {
    /// When the clock was last read, and after which item.
    last_look: Option<(Instant, usize)>,
    last_per_item: Duration,
}

impl Pace {
    /// Called after each item. The first stretches are short, so that a slow batch is soon shared.
    /// One slow stretch may be chance, so it takes two in a row.
    fn is_slow(&mut self, index: usize, items_left: usize) -> bool {
        let stretch = if index < STRETCH { 2 } else { STRETCH };
        if items_left < STRETCH || !index.is_multiple_of(stretch) {
            return false;
        }
        let now = Instant::now();
        let Some((then, earlier)) = self.last_look.replace((now, index)) else { return false };
        let per_item = (now - then) / (index - earlier) as u32;
        let before = mem::replace(&mut self.last_per_item, per_item);
        per_item.min(before) * items_left as u32 > WORTH_SHARING
    }
}

/// A function for each of `threads` to call. Between them, the calls do `work` once on each item.
///
/// Each thread starts on a share of its own, and only then helps with the others. So from step to
/// step a matcher and its row mostly stay in one core's caches.
fn drain<T: Send>(items: &mut [T], threads: usize, work: impl Fn(&mut T)) -> impl Fn() {
    // Claims are small enough that a costly item leaves no thread with a long queue.
    let grain = (items.len() / (32 * threads)).clamp(1, STRETCH);
    let shares = items.chunks_mut(items.len().div_ceil(threads).max(1));
    let shares = Vec::from_iter(shares.map(|share| Mutex::new(share.chunks_mut(grain))));
    move || {
        let own = rayon::current_thread_index().map_or(0, |helper| helper + 1);
        for share in shares.iter().cycle().skip(own).take(shares.len()) {
            let claim = || share.lock().unwrap_or_else(PoisonError::into_inner).next();
            std::iter::from_fn(claim).flatten().for_each(&work);
        }
    }
}

/// Works until no item is left to claim.
type Drain = Box<dyn Fn() + Send + Sync>;

struct Shared {
    /// A thread holds this for reading while it works. `None` turns latecomers away.
    drain: RwLock<Option<Drain>>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Shared {
    fn take_part(&self) {
        // The lock is only ever taken for writing to close the job.
        if let Ok(open) = self.drain.try_read()
            && let Some(drain) = &*open
            && let Err(panic) = catch_unwind(AssertUnwindSafe(drain))
        {
            *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
        }
    }
}

/// Work that helpers were invited to. Once this is dropped, none of them touches it.
struct Job(Arc<Shared>);

impl Job {
    /// Does what is left, waits for the items that helpers are on, and passes on a panic.
    fn finish(self) {
        let shared = Arc::clone(&self.0);
        shared.take_part();
        drop(self);
        if let Some(panic) = shared.panic.lock().unwrap_or_else(PoisonError::into_inner).take() {
            resume_unwind(panic);
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // A helper's last item is usually done sooner than this thread could sleep and wake.
        let began = Instant::now();
        while self.0.drain.try_write().is_err() && began.elapsed() < LONGEST_SPIN {
            std::hint::spin_loop();
        }
        *self.0.drain.write().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

/// Items that are being worked on in the background.
pub(crate) struct Task<T> {
    /// Declared first, so that it is over before the items are dropped.
    job: Job,
    items: Vec<T>,
}

impl<T> Task<T> {
    pub(crate) fn wait(self) -> Vec<T> {
        self.job.finish();
        self.items
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn each_item_is_worked_on_once() {
        for (threads, length, costly_every, pause) in [
            (1, 20, 3, 0),
            (2, 0, 1, 0),
            (2, 1, 1, 0),
            (2, 9, 1000, 0),
            (2, 9, 6, 0),
            (2, 300, 1000, 20),
            (2, 300, 200, 20),
            (5, 100, 7, 0),
        ] {
            // An item is its index, and how often it was worked on.
            let work = |(index, count): &mut &mut (usize, u32), effort| {
                let is_costly = (*index + 1).is_multiple_of(costly_every);
                (effort == Effort::Full || !is_costly).then(|| {
                    thread::sleep(Duration::from_micros(pause));
                    *count += 1;
                    *index
                })
            };
            let pool = Pool::new(Some(threads));
            let mut items = Vec::from_iter((0..length).map(|index| (index, 0)));
            assert_eq!(pool.map(&mut items, work), Vec::from_iter(0..length));
            let items = pool.start(items, |item| item.1 += 10).wait();
            assert_eq!(items, Vec::from_iter((0..length).map(|index| (index, 11))));
        }
    }

    #[test]
    fn costly_items_run_side_by_side() {
        let all_three = Barrier::new(3);
        let meet =
            |_: &mut _, effort| (effort == Effort::Full).then(|| all_three.wait().is_leader());
        let leaders = Pool::new(Some(3)).map(0..3, meet);
        assert_eq!(leaders.iter().filter(|&&leader| leader).count(), 1);
    }

    #[test]
    fn a_task_runs_unattended_and_does_not_hold_up_other_batches() {
        let (pool, gate) = (Pool::new(Some(2)), Arc::new(Barrier::new(2)));
        let task = pool.start(vec![Arc::clone(&gate)], |gate| _ = (gate.wait(), gate.wait()));
        gate.wait();
        let costly = |item: &mut i32, effort| (effort == Effort::Full).then_some(*item + 1);
        assert_eq!(pool.map([0; 4], costly), [1; 4]);
        gate.wait();
        assert_eq!(task.wait().len(), 1);
    }

    #[test]
    fn a_panic_reaches_the_caller_and_spares_the_pool() {
        let pool = Pool::new(Some(2));
        let task = pool.start(vec![0], |_| panic!("in a helper"));
        assert!(catch_unwind(AssertUnwindSafe(|| task.wait())).is_err());
        assert_eq!(pool.start(vec![0], |item| *item += 1).wait(), [1]);
    }
}
