//! Reads what the output means from the marks that its parses have passed.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use super::{Continuations, Matcher};
use crate::parser::{Arena, FrameId, Item, NONE, Parser, Symbol, TrailId};
use crate::program::{Node, NodeId};
use crate::{Error, Result};

/// The states that the search for a mark may visit.
const MOST_PATH_STATES: usize = 20_000;
/// A grammar that names more tokens at one place means "any token", and they all lead the same way.
const MOST_TOKENS_TRIED: usize = 64;

/// The marks on which all live parses agree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settled {
    /// The label and the output offset of each mark that the caller does not know yet.
    pub marks: Vec<(u32, usize)>,
    /// The number of marks, those already known included.
    pub total_marks: usize,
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
            // Trails form a tree, and the settled marks are those up to the common ancestor.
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

    /// A shortest continuation after which a parse has passed a mark of `labels` and none of
    /// `avoiding`. If `certain`, every other parse has passed one of `labels` too, so that the mark
    /// holds whatever follows. Settled marks do not count.
    #[doc(hidden)]
    pub fn path_to_mark(
        &mut self,
        labels: &[u32],
        avoiding: &[u32],
        certain: bool,
    ) -> Result<Option<Vec<Symbol>>, Error> {
        let known = self.settled(usize::MAX)?.total_marks;
        let required = Vec::from_iter(self.required());
        self.speculate(|parser, items, _| {
            let start = parser.arena.output.len();
            let mut open = VecDeque::from([(items.to_vec(), Vec::new(), Vec::new())]);
            let (mut met, mut hopeless) = (FxHashSet::default(), FxHashSet::default());
            while let Some((items, path, text)) =
                open.pop_front().filter(|_| met.len() < MOST_PATH_STATES)
            {
                let rewind = |arena: &mut Arena| {
                    arena.output.truncate(start);
                    arena.output.extend_from_slice(&text);
                };
                rewind(parser.arena);
                parser.expand(&items)?;
                let (ready, arena) = (parser.scratch.ready.clone(), &*parser.arena);
                let has_passed = |item: &Item, labels: &[u32]| {
                    marks_after(arena, item.trail, known).any(|mark| labels.contains(&mark.0))
                };
                let mut wanted = ready.iter().filter(|item| !has_passed(item, avoiding));
                let is_passed = wanted.clone().any(|item| has_passed(item, labels));
                if is_passed && (!certain || ready.iter().all(|item| has_passed(item, labels))) {
                    return Ok(Some(path));
                }
                // Counts and records are left out, so that a loop is gone round only once.
                let place = |item: &Item| {
                    let callers = (item.stack.0 != NONE).then(|| arena.edges[item.stack.0].node);
                    let marks = (has_passed(item, labels), has_passed(item, avoiding));
                    (item.node, item.state, item.literals, item.depth, callers, marks)
                };
                let is_new = met.insert(Vec::from_iter(ready.iter().map(place)));
                let leads_on = |item| may_reach(parser, item, labels, avoiding, &mut hopeless);
                if !(is_new || path.len() <= required.len()) || !(is_passed || wanted.any(leads_on))
                {
                    continue;
                }
                let next = Continuations::of(parser, &ready, required.get(path.len()).copied())?;
                let tokens = next.tokens.into_iter().take(MOST_TOKENS_TRIED).map(Symbol::Token);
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

/// Whether the program has a way from `item` to a mark of `labels` that passes none of `avoiding`,
/// counts and keys aside. `hopeless` gathers the places that have none.
fn may_reach(
    parser: &Parser,
    item: &Item,
    labels: &[u32],
    avoiding: &[u32],
    hopeless: &mut FxHashSet<(NodeId, FrameId)>,
) -> bool {
    let (mut open, mut met) = (vec![(item.node, item.stack)], FxHashSet::default());
    while let Some((node, stack)) = open.pop() {
        if hopeless.contains(&(node, stack)) || !met.insert((node, stack)) {
            continue;
        }
        match parser.program[node] {
            Node::Mark { label, .. } if labels.contains(&label) => return true,
            Node::Mark { label, .. } if avoiding.contains(&label) => continue,
            // The callee's return needs no frame, since the caller's next node is followed anyway.
            Node::Call { entry, .. } => open.push((entry, FrameId(NONE))),
            Node::Return if stack.0 != NONE => {
                let edges = parser.arena.edges_of(stack).map(|edge| parser.arena.edges[edge]);
                open.extend(edges.map(|edge| (edge.node, edge.stack)));
            }
            _ => {}
        }
        parser.program.successors(node, |next| open.push((next, stack)));
    }
    hopeless.extend(met);
    false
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
