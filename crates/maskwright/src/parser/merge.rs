//! Merges parses that have come to the same point, so that ambiguity does not pile items up.
//!
//! In `root ::= word+`, a new word may start at every letter, and each start opens a frame of its
//! own. Without merging, the number of items would grow with the output. One parse *covers* another
//! if it can go on in every way that the other can, and a covered parse is dropped.

use smallvec::SmallVec;

use super::{Edge, FrameId, Item, NONE, Parser, TrailId};
use crate::Result;
use crate::fast_path::FastPath;

/// The pairs of frames that are compared in order to merge two parses. A loop takes one or two. A
/// truly ambiguous stack would take a number that grows with the output, and merge no better.
const MOST_COMPARISONS: usize = 8;
/// The earlier parses at the same point that a parse is compared with. Parses with different marks
/// may never merge, and comparing all of those would be quadratic.
const MOST_RIVALS: usize = 32;

impl Parser<'_> {
    /// Leaves fewer `items` that allow the same continuations. Their order is kept, since the first
    /// of two parses with the same future decides the marks.
    #[inline]
    pub fn merge(&mut self, items: &mut Vec<Item>) -> Result<()> {
        if items.len() > 1 { self.merge_several(items) } else { Ok(()) }
    }

    fn merge_several(&mut self, items: &mut Vec<Item>) -> Result<()> {
        self.scratch.points.clear();
        let mut kept = 0;
        for index in 0..items.len() {
            let (item, point) = (items[index], self.point(&items[index]));
            let mut is_new = true;
            if !self.scratch.points.add(point, kept) {
                let first = self.scratch.points.get(&point).unwrap_or(0);
                let mut rivals = 0;
                for earlier in &mut items[first..kept] {
                    self.fuel.spend(1)?;
                    if self.point(earlier) == point {
                        (is_new, rivals) = (!self.absorb(earlier, &item)?, rivals + 1);
                    }
                    if !is_new || rivals == MOST_RIVALS {
                        break;
                    }
                }
            }
            items[kept] = item;
            kept += usize::from(is_new);
        }
        items.truncate(kept);
        Ok(())
    }

    /// `item` without all that parses at the same point may differ in: the stack, the marks, and
    /// how far a count is past its lower bound.
    #[inline]
    fn point(&self, item: &Item) -> Item {
        let mut point = Item { stack: FrameId(NONE), trail: TrailId(NONE), ..*item };
        if !self.paths.is_on(FastPath::MergedParses) {
            return Item { stack: item.stack, ..point };
        }
        point.register = item.register.without_surplus();
        if item.count > 0 {
            point.count = item.count.min(self.terminal_of(item.node).map_or(0, |it| it.window.min));
        }
        point
    }

    /// Tries to make `earlier` stand for `later` too, which is at the same point.
    fn absorb(&mut self, earlier: &mut Item, later: &Item) -> Result<bool> {
        self.scratch.covered.clear();
        if self.covers(earlier, later)? {
            return Ok(true);
        }
        if earlier.trail != later.trail {
            return Ok(false);
        }
        if self.covers(later, earlier)? {
            *earlier = *later;
        } else if (earlier.register, earlier.count) == (later.register, later.count) {
            earlier.stack = self.unite(earlier.stack, later.stack)?;
        } else {
            return Ok(false);
        }
        Ok(self.paths.take(FastPath::MergedParses))
    }

    /// Whether `wide` can go on in every way that `narrow` can, which is at the same point.
    fn covers(&mut self, wide: &Item, narrow: &Item) -> Result<bool> {
        debug_assert_eq!(self.point(wide), self.point(narrow));
        // Past the lower bound, a lower count leaves more room and owes no more.
        Ok(wide.count <= narrow.count
            && wide.register.covers(narrow.register)
            && self.frame_covers(wide.stack, narrow.stack)?)
    }

    /// Whether each caller of `narrow` is covered by one of `wide`. A false answer may be too
    /// careful, which only costs time.
    fn frame_covers(&mut self, wide: FrameId, narrow: FrameId) -> Result<bool> {
        if wide == narrow || wide.0 == NONE || narrow.0 == NONE {
            return Ok(wide == narrow);
        }
        if let Some(&known) = self.scratch.covered.get(&(wide, narrow)) {
            return Ok(known);
        }
        if self.scratch.covered.len() >= MOST_COMPARISONS {
            return Ok(false);
        }
        // A cycle of frames that comes back to this pair finds that it does not hold.
        self.scratch.covered.insert((wide, narrow), false);
        self.oldest_frame = self.oldest_frame.min(narrow.0);
        let mut next = narrow.0;
        while next != NONE {
            let wanted = self.arena.edges[next];
            // Two left recursions match where each points back at its own frame.
            let stack = if wanted.stack == narrow { wide } else { wanted.stack };
            if !self.has_cover(wide, Edge { stack, ..wanted })? {
                return Ok(false);
            }
            next = wanted.next;
        }
        self.scratch.covered.insert((wide, narrow), true);
        Ok(true)
    }

    /// Whether one of the callers of `frame` covers `wanted`.
    fn has_cover(&mut self, frame: FrameId, wanted: Edge) -> Result<bool> {
        self.oldest_frame = self.oldest_frame.min(frame.0);
        let (mut alike, mut seen) = (SmallVec::<[FrameId; MOST_COMPARISONS]>::new(), 0);
        let is_same = self.arena.callers(frame).any(|offer| {
            seen += 1;
            let is_alike = offer.node == wanted.node && offer.register.covers(wanted.register);
            if is_alike && alike.len() < MOST_COMPARISONS {
                alike.push(offer.stack);
            }
            is_alike && offer.stack == wanted.stack
        });
        self.fuel.spend(2 + seen / 8)?;
        alike
            .iter()
            .try_fold(is_same, |found, &it| Ok(found || self.frame_covers(it, wanted.stack)?))
    }

    /// A frame with the callers of both. It shares the edges of `first`, behind those that it adds.
    fn unite(&mut self, first: FrameId, second: FrameId) -> Result<FrameId> {
        self.oldest_frame = self.oldest_frame.min(second.0);
        let (mut united, mut next) = (first.0, second.0);
        while next != NONE {
            let wanted = self.arena.edges[next];
            if !self.has_cover(first, wanted)? {
                united = self.arena.edges.push(Edge { next: united, ..wanted });
            }
            next = wanted.next;
        }
        Ok(FrameId(united))
    }
}
