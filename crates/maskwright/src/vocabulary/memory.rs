//! Hints about memory, which change nothing but speed.

/// Starts loading a value that will be needed soon.
#[inline]
pub(crate) fn prefetch<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has this instruction, and it changes no memory.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch(std::ptr::from_ref(value).cast(), _MM_HINT_T0);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}

/// An empty vector with room for `capacity` values. A walk jumps all over a large trie, and with
/// small pages most jumps also miss the TLB.
pub(super) fn with_huge_pages<T>(capacity: usize) -> Vec<T> {
    let mut vector = Vec::with_capacity(capacity);
    advise_huge_pages(vector.spare_capacity_mut());
    vector
}

#[cfg(target_os = "linux")]
fn advise_huge_pages<T>(memory: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let (bytes, start) = (size_of_val(memory), memory.as_mut_ptr().cast::<u8>());
    let skipped = start.align_offset(HUGE_PAGE);
    // Smaller tries are those of leftovers, which a mask waits for, and a huge page is slow to clear.
    if let Some(length) = bytes.checked_sub(skipped).filter(|&length| length >= 2 * HUGE_PAGE) {
        let length = length - length % HUGE_PAGE;
        // SAFETY: the range lies within `memory`, and this advice leaves its contents alone.
        unsafe { libc::madvise(start.add(skipped).cast(), length, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn advise_huge_pages<T>(_: &mut [T]) {}
