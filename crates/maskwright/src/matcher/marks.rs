//! Reads what the output means from the marks that its parses have passed.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use super::{Continuations, Matcher};
use crate::parser::{Arena, Item, NONE, Symbol, TrailId};
use crate::{Error, Result};

/// The states that the search for a mark may visit.
const MOST_PATH_STATES: usize = 20_000;

/// The marks on which all live parses agree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settled {
    /// The label and the output offset of each mark that the caller does not know yet.
    pub marks: Vec<(u32, usize)>,
    /// The number of marks, those already known included.
    total_marks: usize,
    /// No further mark will ever come before this offset.
    pub end: usize,
}

impl Matcher {
    /// The settled marks after the first `known_marks`.
    #[doc(hidden)]
    pub fn settled(&mut self, known_marks: usize) -> Result<Settled, Error> {
        self.speculate(|parser, items, _| {
            parser.expand(items)?;
            let arena = &*parser.arena;
            let mut end = arena.output.len();
            let meet = |mut a: TrailId, mut b: TrailId| {
                while a != b {
                    let longer =
                        if arena.trail_len(a) >= arena.trail_len(b) { &mut a } else { &mut b };
                    end = end.min(arena.trails[longer.0].offset);
                    *longer = arena.trails[longer.0].previous;
                }
                a
            };
            let common = parser
                .scratch
                .ready
                .iter()
                .map(|item| item.trail)
                .reduce(meet)
                .unwrap_or(items[0].trail);
            let mut marks = Vec::from_iter(marks_after(arena, common, known_marks));
            marks.reverse();
            Ok(Settled { marks, total_marks: arena.trail_len(common) as usize, end: end as usize })
        })
    }

    /// A shortest continuation after which some parse has passed a mark of `labels`, and on the way
    /// none of `avoiding`. Settled marks do not count.
    #[doc(hidden)]
    pub fn path_to_mark(
        &mut self,
        labels: &[u32],
        avoiding: &[u32],
    ) -> Result<Option<Vec<Symbol>>, Error> {
        let known = self.settled(usize::MAX)?.total_marks;
        let required = Vec::from_iter(self.required());
        self.speculate(|parser, items, _| {
            let start = parser.arena.output.len();
            let mut open = VecDeque::from([(items.to_vec(), Vec::new(), Vec::new())]);
            let mut met = FxHashSet::default();
            while let Some((items, path, text)) =
                open.pop_front().filter(|_| met.len() < MOST_PATH_STATES)
            {
                let rewind = |arena: &mut Arena| {
                    arena.output.truncate(start);
                    arena.output.extend(text.iter().copied());
                };
                rewind(parser.arena);
                parser.expand(&items)?;
                let arena = &*parser.arena;
                let has_passed = |item: &Item, labels: &[u32]| {
                    marks_after(arena, item.trail, known).any(|mark| labels.contains(&mark.0))
                };
                let mut ready = Vec::from_iter(
                    parser.scratch.ready.iter().copied().filter(|item| !has_passed(item, avoiding)),
                );
                if ready.iter().any(|item| has_passed(item, labels)) {
                    return Ok(Some(path));
                }
                // Each parse is followed from the first path that reaches its place.
                let callers = |item: &Item| {
                    let frames = std::iter::successors(Some(item.stack), |frame| {
                        (frame.0 != NONE).then(|| arena.edges[frame.0].stack)
                    });
                    let edges = frames
                        .take(4)
                        .filter(|frame| frame.0 != NONE)
                        .flat_map(|frame| arena.edges_of(frame));
                    Vec::from_iter(edges.map(|edge| arena.edges[edge].node))
                };
                let place = |item: &Item| {
                    (
                        item.node,
                        item.state,
                        item.literals,
                        item.depth,
                        callers(item),
                        arena.trail_len(item.trail).min(known as u32 + 8),
                    )
                };
                ready.retain(|item| met.insert(place(item)) || path.len() <= required.len());
                let next = Continuations::of(parser, &ready, required.get(path.len()).copied())?;
                let tokens = next.tokens.into_iter().take(64).map(Symbol::Token);
                for symbol in tokens.chain(next.bytes.into_iter().map(Symbol::Byte)) {
                    rewind(parser.arena);
                    let mut items = ready.clone();
                    parser.read_symbol(&mut items, symbol)?;
                    let text =
                        parser.arena.output.range(start..parser.arena.output.len()).collect();
                    open.push_back((items, [&path[..], &[symbol]].concat(), text));
                }
            }
            Ok(None)
        })
    }
}

/// The marks of `trail` after the first `known`, the last one first.
fn marks_after(
    arena: &Arena,
    mut trail: TrailId,
    known: usize,
) -> impl Iterator<Item = (u32, usize)> {
    std::iter::from_fn(move || {
        let mark = (arena.trail_len(trail) as usize > known).then(|| arena.trails[trail.0])?;
        trail = mark.previous;
        Some((mark.label, mark.offset as usize))
    })
}
