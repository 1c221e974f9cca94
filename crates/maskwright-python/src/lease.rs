//! Exclusive use of a value that Python threads share, refused rather than waited for.

use std::borrow::{Borrow, BorrowMut};
use std::cell::UnsafeCell;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};

/// Like a mutex that is only ever tried, but whose guard may own it and move to another thread.
pub struct Slot<T> {
    leased: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through a lease, and there is one of those at a time.
unsafe impl<T: Send> Sync for Slot<T> {}

impl<T> Slot<T> {
    pub fn new(value: T) -> Self {
        Self { leased: AtomicBool::new(false), value: UnsafeCell::new(value) }
    }
}

/// The use of a slot, through a `&Slot` or an `Arc<Slot>`.
pub struct Lease<T, S: Deref<Target = Slot<T>>>(S);

impl<T, S: Deref<Target = Slot<T>>> Lease<T, S> {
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
