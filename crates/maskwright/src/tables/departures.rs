//! The places at which refused tokens could have left a terminal, gathered into what a table keeps.

use std::ops::Range;

use maskwright_grammar::regular::ByteSet;
use maskwright_grammar::work::Meter;

use super::{Skipped, Source};
use crate::Result;
use crate::fast_path::{FastPath, FastPaths};
use crate::vocabulary::{Entry, Trie, TrieNodeId};

/// A child of the source with this many departing entries is referred to, not copied. Each
/// reference is one more position for every mask to search, so smaller ones do not pay.
const LARGE_DEPARTURE: usize = 1024;
/// A token such as a run of spaces and then a line end may leave at every byte, and its leftovers
/// may again, which is quadratic. With more exits than this, a token keeps only its last.
const MOST_EXITS: usize = 8;
/// Sorting this many leftovers takes several sweeps' time. With more, none is kept.
const MOST_LEFTOVERS: usize = 16 << 10;

/// Where refused tokens may leave the terminal, each with the count added up to there.
#[derive(Debug, Default)]
pub(super) struct Departures {
    pub children: Vec<(TrieNodeId, u32)>,
    pub entries: Vec<(Entry, u32)>,
    pub skipped: Skipped,
}

/// Entries that the automaton refuses, though it could have ended after `offset` of their bytes.
#[derive(Clone)]
pub(super) struct Exit {
    pub entries: Range<u32>,
    pub first_byte: u8,
    /// The byte after the exit. In the other entries it is one of the same class.
    pub next_byte: u8,
    pub offset: u32,
    pub count: u32,
}

#[derive(Default)]
pub(super) struct FoundExits {
    pub all: Vec<Exit>,
    /// The entries that have exits which are not kept, and the bytes that may follow those exits.
    skipped: Vec<Range<u32>>,
    after_skipped: ByteSet,
}

impl FoundExits {
    /// The exits from index `first` on are all those of one range of entries.
    #[inline]
    pub fn keep_few(&mut self, first: usize, paths: &FastPaths) {
        if self.all.len() - first > paths.threshold(MOST_EXITS, 2) {
            self.skipped.push(self.all[first].entries.clone());
            let dropped = self.all.drain(first..self.all.len() - 1);
            self.after_skipped = self.after_skipped | dropped.map(|it| it.next_byte).collect();
        }
    }

    /// The entries are those of `trie`, which is the source's own unless some bytes are `merged`.
    pub fn departures(
        mut self,
        source: Source,
        trie: &Trie,
        merged: ByteSet,
        paths: &FastPaths,
        fuel: &mut Meter,
    ) -> Result<Departures> {
        let mut departures = Departures::default();
        if self.all.is_empty() {
            return Ok(departures);
        }
        let is_child = |exit: &Exit| exit.offset == 1 && !merged.contains(exit.first_byte);
        let mut totals = [0; 256];
        for exit in self.all.iter().filter(|exit| is_child(exit)) {
            totals[usize::from(exit.first_byte)] += exit.entries.len();
        }
        self.all.retain(|exit| {
            let is_large = is_child(exit)
                && totals[usize::from(exit.first_byte)] >= paths.threshold(LARGE_DEPARTURE, 16)
                && paths.take(FastPath::LargeExits);
            let child = is_large.then(|| source.trie.node(source.node).child(exit.first_byte));
            departures.children.extend(child.flatten().map(|child| (child, exit.count)));
            child.flatten().is_none()
        });
        let count: usize = self.all.iter().map(|exit| exit.entries.len()).sum();
        fuel.spend(count / 2)?;
        if count > paths.threshold(MOST_LEFTOVERS, 200) {
            for exit in self.all.drain(..) {
                self.after_skipped.insert(exit.next_byte);
                self.skipped.push(exit.entries);
            }
            self.skipped.dedup();
        }
        for exit in self.all {
            let rest = |it: &Entry| Entry { len: it.len - source.depth - exit.offset, ..*it };
            let entries = trie.entries_in(exit.entries.clone());
            departures.entries.extend(entries.iter().map(|entry| (rest(entry), exit.count)));
        }
        // The order no longer depends on the trie, so that equal leftovers are found to be equal.
        departures
            .entries
            .sort_unstable_by_key(|(it, _)| u64::from(it.token.0) << 32 | u64::from(it.len));
        departures.children.sort_unstable();
        departures.children.dedup();
        let skipped = self.skipped.into_iter().flat_map(|it| trie.entries_in(it));
        departures.skipped.tokens = skipped.map(|entry| entry.token).collect();
        // A byte of a class stands for all the others.
        let classes = merged | ByteSet::range(128..=255);
        let has_class = !merged.is_empty() && !(self.after_skipped & classes).is_empty();
        departures.skipped.first =
            self.after_skipped | if has_class { classes } else { ByteSet::NONE };
        Ok(departures)
    }
}
