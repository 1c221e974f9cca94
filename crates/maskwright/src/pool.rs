//! The lasting threads that share a batch with its caller.
//!
//! The caller always works on its own batch, and never waits for a helper that has yet to arrive.
//! So a pool that is asleep, busy or could not be started costs a batch nothing but the invitation.

use std::any::Any;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};
use std::{process, ptr, thread};

/// The most threads that a masker uses unless it is told otherwise.
const DEFAULT_THREADS: usize = 16;
const MAX_THREADS: usize = 256;

/// Less work than this is over before a sleeping helper could make a difference.
const WORTH_SHARING: Duration = Duration::from_micros(100);

/// The items between two looks at the clock, and the most that a thread claims at once.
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
    threads: usize,
    /// Null or from `Box::into_raw`. It is not a lock, which a fork could leave held.
    helpers: AtomicPtr<Helpers>,
}

struct Helpers {
    process: u32,
    threads: rayon::ThreadPool,
}

impl Pool {
    pub(crate) fn new(threads: Option<usize>) -> Self {
        let default =
            || thread::available_parallelism().map_or(1, |n| n.get().min(DEFAULT_THREADS));
        let threads = threads.unwrap_or_else(default).clamp(1, MAX_THREADS);
        Self { threads, helpers: AtomicPtr::default() }
    }

    /// Works alone until a second costly item, or the pace, shows that the rest is worth sharing.
    ///
    /// `attempt` does an item's work only if that is cheap, and says whether it did. `finish` does
    /// it at any cost, and may be given an item that is done already, which it must leave alone.
    pub(crate) fn run<T: Send>(
        &self,
        items: &mut [T],
        attempt: impl Fn(&mut T) -> bool,
        finish: impl Fn(&mut T) + Sync,
    ) {
        if self.threads == 1 || items.len() == 1 {
            return items.iter_mut().for_each(finish);
        }
        let (mut first_costly, mut pace) = (None, Pace::default());
        for index in 0..items.len() {
            let is_second_costly =
                !attempt(&mut items[index]) && *first_costly.get_or_insert(index) != index;
            if is_second_costly || index % STRETCH == 0 && pace.is_slow(items.len() - index) {
                let rest = &mut items[first_costly.unwrap_or(index + 1)..];
                let helpers = rest.len().min(self.threads).saturating_sub(1);
                // SAFETY: the job is over within this statement, while both are still borrowed.
                return unsafe { self.invite(helpers, rest, &finish) }.finish();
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
        let claims = Claims::new(items, helpers + 1);
        let drain: Box<dyn Fn() + Send + Sync + '_> = Box::new(move || claims.drain(&work));
        // SAFETY: only the lifetime changes. Dropping the job destroys the closure, after waiting
        // for every call of it, and the caller vouches for the time until then.
        let drain =
            unsafe { std::mem::transmute::<Box<dyn Fn() + Send + Sync + '_>, Drain>(drain) };
        let shared = Arc::new(Shared { drain: RwLock::new(Some(drain)), panic: Mutex::default() });
        for _ in 0..helpers {
            let Some(threads) = self.threads_of_this_process() else { break };
            let shared = Arc::clone(&shared);
            INVITATIONS.fetch_add(1, Ordering::Relaxed);
            threads.spawn(move || {
                shared.take_part();
                INVITATIONS.fetch_sub(1, Ordering::Release);
            });
        }
        Job(shared)
    }

    /// `None` if the system will not start threads.
    fn threads_of_this_process(&self) -> Option<&rayon::ThreadPool> {
        let process = process::id();
        loop {
            let current = self.helpers.load(Ordering::Acquire);
            // SAFETY: a pointer that was stored is freed only when the pool is dropped.
            if let Some(helpers) = unsafe { current.as_ref() }.filter(|h| h.process == process) {
                return Some(&helpers.threads);
            }
            let builder = rayon::ThreadPoolBuilder::new().num_threads(self.helper_count());
            let threads = builder.thread_name(|n| format!("maskwright-{n}")).build().ok()?;
            let new = Box::into_raw(Box::new(Helpers { process, threads }));
            // The parent's helpers are leaked: stopping them would signal threads that are not here.
            if self
                .helpers
                .compare_exchange(current, new, Ordering::AcqRel, Ordering::Acquire)
                .is_err()
            {
                // SAFETY: the pointer came from a box just above, and was never shared.
                drop(unsafe { Box::from_raw(new) });
            }
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let helpers = std::mem::replace(self.helpers.get_mut(), ptr::null_mut());
        // SAFETY: the pointer is null or from a box that only this pool owns.
        unsafe {
            if helpers.as_ref().is_some_and(|helpers| helpers.process == process::id()) {
                drop(Box::from_raw(helpers));
            }
        }
    }
}

/// How fast one thread gets through a batch.
#[derive(Default)]
struct Pace {
    last_look: Option<Instant>,
    last_stretch: Duration,
}

impl Pace {
    /// Called once for each stretch. One slow stretch may be chance, so it takes two in a row.
    fn is_slow(&mut self, items_left: usize) -> bool {
        let stretches_left = (items_left / STRETCH) as u32;
        if stretches_left == 0 {
            return false;
        }
        let now = Instant::now();
        let stretch = self.last_look.replace(now).map_or(Duration::ZERO, |last| now - last);
        let before = std::mem::replace(&mut self.last_stretch, stretch);
        stretch.min(before) * stretches_left > WORTH_SHARING
    }
}

/// Hands out each item of a slice once.
///
/// Each thread starts on a share of its own, and only then helps with the others. So from step to
/// step a matcher and its row mostly stay in one core's caches.
struct Claims<'a, T> {
    first: AtomicPtr<T>,
    grain: usize,
    shares: Vec<Share>,
    /// Like a mutex, this may be shared if the items may be sent.
    items: PhantomData<Mutex<&'a mut [T]>>,
}

#[repr(align(128))]
struct Share {
    next: AtomicUsize,
    end: usize,
}

impl<'a, T> Claims<'a, T> {
    fn new(items: &'a mut [T], threads: usize) -> Self {
        // Claims are small enough that a costly item leaves no thread with a long queue.
        let grain = (items.len() / (32 * threads)).clamp(1, STRETCH);
        let start = |share: usize| items.len() * share / threads;
        let share = |share| Share { next: start(share).into(), end: start(share + 1) };
        let shares = (0..threads).map(share).collect();
        Self { first: AtomicPtr::new(items.as_mut_ptr()), grain, shares, items: PhantomData }
    }

    fn drain(&self, work: impl Fn(&mut T)) {
        let first = self.first.load(Ordering::Relaxed);
        let own = rayon::current_thread_index().map_or(0, |helper| helper + 1);
        let (before, after) = self.shares.split_at(own % self.shares.len());
        for share in after.iter().chain(before) {
            while let start = share.next.fetch_add(self.grain, Ordering::Relaxed)
                && start < share.end
            {
                for index in start..share.end.min(start + self.grain) {
                    // SAFETY: the index is within one share of the slice, and that share's counter
                    // gave it to no other thread.
                    work(unsafe { &mut *first.add(index) });
                }
            }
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
        while self.0.drain.try_write().is_err() && began.elapsed() < WORTH_SHARING {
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
        // An item is its index, whether it is done, and how often it was worked on.
        type Item = (usize, bool, u32);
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
            let finish = |(_, done, count): &mut Item| {
                thread::sleep(Duration::from_micros(pause));
                *count += u32::from(!std::mem::replace(done, true));
            };
            let attempt = |item: &mut Item| {
                assert!(!item.1);
                (!(item.0 + 1).is_multiple_of(costly_every)).then(|| finish(item)).is_some()
            };
            let pool = Pool::new(Some(threads));
            let mut items: Vec<Item> = (0..length).map(|index| (index, false, 0)).collect();
            pool.run(&mut items, attempt, finish);
            let items = pool.start(items, |item| item.2 += 10).wait();
            assert_eq!(items, (0..length).map(|index| (index, true, 11)).collect::<Vec<_>>());
        }
    }

    #[test]
    fn costly_items_run_side_by_side() {
        let (all_three, mut leaders) = (Barrier::new(3), [false; 3]);
        let meet = |leader: &mut bool| *leader = all_three.wait().is_leader();
        Pool::new(Some(3)).run(&mut leaders, |_| false, meet);
        assert_eq!(leaders.iter().filter(|&&leader| leader).count(), 1);
    }

    #[test]
    fn a_task_runs_unattended_and_does_not_hold_up_other_batches() {
        let (pool, gate) = (Pool::new(Some(2)), Arc::new(Barrier::new(2)));
        let task = pool.start(vec![Arc::clone(&gate)], |gate| _ = (gate.wait(), gate.wait()));
        gate.wait();
        let mut items = [0; 4];
        pool.run(&mut items, |_| false, |item| *item += 1);
        assert_eq!(items, [1; 4]);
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
