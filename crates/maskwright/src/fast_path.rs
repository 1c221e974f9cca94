//! A switch and a counter for each optimization that must not change any mask.
//!
//! The oracle runs with each path off, and fails if one is never taken. `benches/ablation.py`
//! measures what each one gains. To add a path, add a line to the list below, and guard its code
//! with [`FastPaths::take`].

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

macro_rules! fast_paths {
    ($($(#[$doc:meta])* $path:ident,)*) => {
        /// An optimization that can be switched off without changing any result.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum FastPath {
            $($(#[$doc])* $path,)*
        }

        impl FastPath {
            /// Every path, in the order of the pipeline.
            pub const ALL: &[Self] = &[$(Self::$path,)*];
        }
    };
}

fast_paths! {
    // Tables.
    /// A wide table is built from a trie over classes of characters, not over bytes.
    ClassTries,
    /// A sweep skips the children of a stretch of nodes that are all dead.
    PrunedSweep,
    /// A narrow table, or a name's, is built by a walk along the live paths of the trie.
    Walks,
    /// Digits that any remainder of a `multipleOf` has room to make up for are not followed.
    FreeDigits,
    /// If no text can make a string invalid before it closes, only the tokens with a quote are swept.
    StandIns,
    /// A large set of tokens is made from stored rows, not bit by bit.
    PrefixRows,
    /// Windows that are too far off to tell apart share one table.
    SharedWindows,
    /// Under a distant upper bound, only the longest tokens are judged.
    OnlyLongTokens,
    /// A large subtree that leaves a terminal after one byte is referred to, not copied.
    LargeExits,
    /// Leftovers are dropped if they start with a kind of byte that cannot follow their terminal.
    Followers,
    /// Edges lead past tail calls, and to the first of the nodes that behave alike.
    Shortcuts,
    /// A thread finds the tables and automata that it has used lately without the store.
    RecentTables,

    // The parser and the search.
    /// Bytes that cannot end any item's literal or terminal are read without expanding the items.
    ReadWithinNodes,
    /// Parses at the same point become one, with the callers of both and the lower count.
    MergedParses,
    /// A token that leaves the items as they were leaves the mask as it was.
    SameItems,
    /// A branch is not followed if it cannot start with any of the bytes that come next.
    Lookahead,
    /// A mask, or the part of it that crosses borders, is found in the mask cache.
    MaskCache,
    /// Tokens that cross many borders are read by a DFA of the parser, which keeps only the top of the stack.
    ShallowStacks,

    // The masker.
    /// A new masker builds the tables that nearly every JSON grammar needs.
    WarmUp,
    /// Compiling builds the first tables of terminals that are new.
    HeadStart,
}

/// How a test or a benchmark sets up the fast paths of a masker.
#[derive(Clone, Debug, Default)]
pub struct Tuning {
    /// The paths that are switched off.
    pub off: Vec<FastPath>,
    /// Whether to count how often each path is taken. Counting slows the engine down.
    pub counting: bool,
    /// Whether to lower the thresholds, so that tiny test cases take the paths meant for large ones.
    pub eager: bool,
}

/// The switches and counters of one masker.
#[derive(Debug)]
pub(crate) struct FastPaths {
    /// A bit for each path that is switched off.
    off: u64,
    eager: bool,
    counts: Option<Box<[AtomicU64]>>,
}

impl FastPaths {
    pub fn new(tuning: &Tuning) -> Self {
        let counters = || FastPath::ALL.iter().map(|_| AtomicU64::new(0)).collect();
        let off = tuning.off.iter().fold(0, |bits, &path| bits | 1 << path as u32);
        Self { off, eager: tuning.eager, counts: tuning.counting.then(counters) }
    }

    /// Whether `path` is switched on. This does not count as taking it.
    #[inline]
    pub fn is_on(&self, path: FastPath) -> bool {
        self.off >> path as u32 & 1 == 0
    }

    /// Whether `path` is switched on, in which case it counts as taken. So this comes last in the
    /// condition that guards a path.
    #[inline]
    pub fn take(&self, path: FastPath) -> bool {
        if let Some(counts) = &self.counts {
            counts[path as usize].fetch_add(self.is_on(path).into(), Relaxed);
        }
        self.is_on(path)
    }

    /// `usual`, or `eager` if a test has asked for low thresholds.
    #[inline]
    pub fn threshold<T>(&self, usual: T, eager: T) -> T {
        if self.eager { eager } else { usual }
    }

    /// How often `path` was taken, if paths are counted.
    pub fn count(&self, path: FastPath) -> u64 {
        self.counts.as_ref().map_or(0, |counts| counts[path as usize].load(Relaxed))
    }
}
