//! Hints about memory, which change nothing but speed.

use std::mem::MaybeUninit;
use std::ops::Deref;

/// Starts loading a value that will be needed soon.
#[inline]
pub(crate) fn prefetch<T>(value: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has this instruction, and it changes no memory.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch(value.cast(), _MM_HINT_T0);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}

const HUGE_PAGE: usize = 2 << 20;

/// A slice that lies on huge pages if it is large. A walk jumps all over a trie, and with small pages
/// most jumps also miss the TLB. Its first nodes matter most, so it starts where a page does.
#[derive(Debug)]
pub(crate) struct Paged<T> {
    /// What comes before `start` is never written.
    memory: Box<[MaybeUninit<T>]>,
    start: usize,
    len: usize,
}

impl<T: Copy> Paged<T> {
    pub fn new(values: &[T]) -> Self {
        // Smaller tries are those of leftovers, which a mask waits for, and a huge page is slow to clear.
        let (len, is_large) = (values.len(), size_of_val(values) >= HUGE_PAGE * 3 / 4);
        let slack = if is_large { HUGE_PAGE.div_ceil(size_of::<T>()) } else { 0 };
        let mut memory = Box::new_uninit_slice(len + 2 * slack);
        let skipped = if is_large { memory.as_ptr().addr().wrapping_neg() % HUGE_PAGE } else { 0 };
        if is_large {
            let first = memory.as_mut_ptr().cast::<u8>().wrapping_add(skipped);
            advise_huge_pages(first, size_of_val(values).next_multiple_of(HUGE_PAGE));
        }
        let start = skipped.div_ceil(size_of::<T>());
        memory[start..].iter_mut().zip(values).for_each(|(slot, &value)| _ = slot.write(value));
        Self { memory, start, len }
    }
}

impl<T> Deref for Paged<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: `new` has written these values, which lie within `memory`.
        unsafe { std::slice::from_raw_parts(self.memory.as_ptr().add(self.start).cast(), self.len) }
    }
}

#[cfg(target_os = "linux")]
fn advise_huge_pages(first: *mut u8, length: usize) {
    // SAFETY: this advice leaves the contents of any memory alone.
    unsafe { libc::madvise(first.cast(), length, libc::MADV_HUGEPAGE) };
}

#[cfg(not(target_os = "linux"))]
fn advise_huge_pages(_: *mut u8, _: usize) {}
