//! What a binding to another language needs, whose callers the compiler does not check: exclusive
//! use of a value that threads share, refused rather than waited for, and a border that panics stop at.

use std::any::Any;
use std::borrow::{Borrow, BorrowMut};
use std::cell::UnsafeCell;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};

/// Runs `work`. A panic, which is a bug in this crate, becomes a message for the user.
#[inline]
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(describe)
}

#[cold]
fn describe(panic: Box<dyn Any + Send>) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let cause = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
    format!("internal error in maskwright; please report it: {cause}")
}

/// Like a mutex that is only ever tried, but whose guard may own it and move to another thread.
pub struct Slot<T> {
    leased: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through a lease, and there is one of those at a time.
unsafe impl<T: Send> Sync for Slot<T> {}

impl<T> Slot<T> {
    /// A slot that nobody is using.
    pub fn new(value: T) -> Self {
        Self { leased: AtomicBool::new(false), value: UnsafeCell::new(value) }
    }
}

/// The use of a slot, through a `&Slot` or an `Arc<Slot>`.
pub struct Lease<T, S: Deref<Target = Slot<T>>>(S);

impl<T, S: Deref<Target = Slot<T>>> Lease<T, S> {
    /// `None` if the slot is in use.
    #[inline]
    pub fn take(slot: S) -> Option<Self> {
        (!slot.leased.swap(true, Ordering::Acquire)).then(|| Self(slot))
    }
}

impl<T, S: Deref<Target = Slot<T>>> Drop for Lease<T, S> {
    #[inline]
    fn drop(&mut self) {
        self.0.leased.store(false, Ordering::Release);
    }
}

impl<T: Sync, S: Deref<Target = Slot<T>>> Borrow<T> for Lease<T, S> {
    fn borrow(&self) -> &T {
        // SAFETY: this is the slot's only lease.
        unsafe { &*self.0.value.get() }
    }
}

impl<T: Sync, S: Deref<Target = Slot<T>>> BorrowMut<T> for Lease<T, S> {
    #[inline]
    fn borrow_mut(&mut self) -> &mut T {
        // SAFETY: this is the slot's only lease, and it is borrowed exclusively.
        unsafe { &mut *self.0.value.get() }
    }
}
