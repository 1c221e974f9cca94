//! The cache's bound, against what the allocator has really handed out.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use maskwright::{Grammar, Limits, Masker, MaskerOptions, TokenId, Vocabulary};

thread_local!(static HELD: Cell<isize> = const { Cell::new(0) });

/// Counts for each thread, so that other tests do not show up.
struct Counting;

// SAFETY: every call is passed on to the system's allocator as it is.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HELD.set(HELD.get() + layout.size() as isize);
        // SAFETY: the caller's promises are the ones that this needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        HELD.set(HELD.get() - layout.size() as isize);
        // SAFETY: as above.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The bytes that dropping a masker frees after many different grammars, and those that it reported.
fn held_and_reported(cache_bytes: usize) -> (f64, f64) {
    let numbers = (10..4000).map(|number| format!("{number}{}", [",", ")", "", ""][number % 4]));
    let tokens = (0..=u8::MAX).map(|byte| vec![byte]).chain(numbers.map(Vec::from)).collect();
    let vocabulary = Vocabulary::new(tokens, &[TokenId(0)], &[], None).unwrap();
    let mut options = MaskerOptions::default();
    (options.threads, options.cache_bytes) = (Some(1), cache_bytes);
    let masker = Masker::with_options(vocabulary.clone(), options);
    let mut row = vec![0; vocabulary.bitmask_words()];
    for number in 0..200 {
        let source = format!(r#"root ::= "(" (("x{number}" | [0-9])+ | root) ("," root)* ")""#);
        let grammar = Grammar::gbnf(&source, &Limits::default()).unwrap();
        let mut matcher = masker.compile(&grammar).unwrap().matcher();
        for byte in b"((12),(3))" {
            matcher.fill_bitmask(&mut row).unwrap();
            assert!(matcher.accept_bytes(&[*byte]).unwrap());
        }
    }
    let (before, reported) = (HELD.get(), masker.cache_info().bytes);
    drop(masker);
    ((before - HELD.get()) as f64, reported as f64)
}

#[test]
fn the_cache_holds_about_what_it_reports_and_may() {
    const BOUND: usize = 400_000;
    let (needed, reported) = held_and_reported(64 << 20);
    assert!(needed > 4.0 * BOUND as f64, "{needed} bytes do not test the bound");
    assert!((0.5..1.25).contains(&(needed / reported)), "{needed} held, {reported} reported");
    let (held, _) = held_and_reported(BOUND);
    assert!(held < 1.25 * BOUND as f64, "{held} bytes are held");
}
