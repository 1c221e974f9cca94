//! The parser as a lazy DFA, for reading many tokens whole.
//!
//! A state is a set of items. Thousands of tokens usually pass through a few dozen states, so most
//! bytes cost one lookup. Each byte opens frames of its own, so of those with equal callers one
//! stands for all, and `********` comes back to the same states.
//!
//! That fails where the stack grows with each byte, as it does for `------` in a language with a
//! unary minus. So a *shallow* DFA keeps only the top of each stack, which makes the states repeat.
//! What it accepts is valid. What it refuses is invalid, unless some parse on the way tried to
//! return to a caller that was cut off.

use maskwright_grammar::work::deeper;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::parser::{Edge, FrameId, Item, NONE, Parser, Register, Reliance, TrailId};
use crate::program::NodeId;
use crate::{Result, TokenId};

/// A state takes a kilobyte. With more than this many, all are dropped and made again as needed.
const MOST_STATES: usize = 4096;
/// The frames that a shallow stack keeps, and the callers that each of them keeps. With fewer, an
/// operator and the blanks after it lose their way back. With more, states take longer to repeat.
const KEPT_FRAMES: u32 = 2;
const KEPT_CALLERS: usize = 8;
/// The same for the items of a state. Those that are dropped count as cut off.
const KEPT_ITEMS: usize = 16;

/// The state without items.
const DEAD: u32 = 0;
/// Set in a transition on which a parse may have been lost.
const LOSSY: u32 = 1 << 31;
const UNKNOWN: u32 = u32::MAX;
/// The depth of a stack that is not cut.
const WHOLE: u32 = u32::MAX;
/// Among a frame's callers, the frame itself, as a left recursion has it.
const ITSELF: FrameId = FrameId(NONE - 1);

struct State {
    items: Vec<Item>,
    /// The items that are left if a token ends here, once one has.
    at_end: Option<Vec<Item>>,
    next: [u32; 256],
}

/// It points into the parser's arena, and so lasts for one search.
#[derive(Default)]
pub(super) struct LazyDfa {
    states: Vec<State>,
    ids: FxHashMap<Vec<Item>, u32>,
    /// In a shallow DFA, the frame that stands for all that is cut off. It leads nowhere.
    bottom: Option<FrameId>,
    /// The frames from here on were opened while this was reading.
    first_new_frame: u32,
    /// What stands for each frame, when that is cut to a depth or is [`WHOLE`].
    copies: FxHashMap<(FrameId, u32), FrameId>,
    /// The one frame with these callers, so that equal stacks have equal ids.
    by_callers: FxHashMap<Vec<Edge>, FrameId>,
}

fn caller(node: NodeId, stack: FrameId) -> Edge {
    Edge { node, register: Register::FRESH, stack, next: NONE }
}

impl LazyDfa {
    pub fn exact(parser: &Parser) -> Self {
        Self { first_new_frame: parser.arena.edges.len(), ..Self::default() }
    }

    pub fn shallow(parser: &mut Parser) -> Self {
        let bottom = parser.arena.edges.push(caller(NodeId::NOWHERE, FrameId(NONE)));
        Self { bottom: Some(FrameId(bottom)), ..Self::default() }
    }

    /// Reads each text after `items`, and reports the items that it leaves. There are none if the
    /// text is refused, and `None` is reported if a shallow DFA cannot tell.
    pub fn read_all<'t>(
        &mut self,
        parser: &mut Parser,
        items: &[Item],
        texts: impl Iterator<Item = (TokenId, &'t [u8])>,
        mut report: impl FnMut(TokenId, Option<&[Item]>),
    ) -> Result<()> {
        let (output, mut start) = (parser.arena.output.len(), None);
        for (token, text) in texts {
            parser.fuel.spend(1 + text.len() / 8)?;
            if !(1..parser.paths.threshold(MOST_STATES, 24)).contains(&self.states.len()) {
                (self.states, self.ids, start) = Default::default();
                self.state_of(parser, Vec::new())?;
            }
            let first = start.map_or_else(|| self.state_of(parser, items.to_vec()), Ok)?;
            let (mut at, mut flags) = (*start.insert(first) as usize, 0);
            for (read, &byte) in text.iter().enumerate() {
                let mut next = self.states[at].next[usize::from(byte)];
                if next == UNKNOWN {
                    // The parser takes the text of an undeclared key from the output.
                    parser.arena.output.extend_from_slice(&text[..read]);
                    next = self.add_transition(parser, at, byte)?;
                    parser.arena.output.truncate(output);
                }
                (at, flags) = ((next & !LOSSY) as usize, flags | next);
                if at == DEAD as usize {
                    break;
                }
            }
            let State { items, at_end, .. } = &mut self.states[at];
            if at_end.is_none() {
                parser.end_token(at_end.insert(items.clone()))?;
            }
            report(token, at_end.as_deref().filter(|it| !it.is_empty() || flags & LOSSY == 0));
        }
        parser.rely_on_whole_keys();
        Ok(())
    }

    fn add_transition(&mut self, parser: &mut Parser, from: usize, byte: u8) -> Result<u32> {
        let mut items = self.states[from].items.clone();
        parser.unsure = Reliance::None;
        parser.step(&mut items, byte)?;
        let is_lossy = self.bottom.is_some_and(|bottom| parser.has_returned_from(bottom));
        let next = match parser.unsure != Reliance::None {
            true => DEAD | LOSSY,
            false => self.state_of(parser, items)? | if is_lossy { LOSSY } else { 0 },
        };
        self.states[from].next[usize::from(byte)] = next;
        Ok(next)
    }

    fn state_of(&mut self, parser: &mut Parser, mut items: Vec<Item>) -> Result<u32> {
        parser.fuel.spend(4 + items.len())?;
        let most = parser.paths.threshold(KEPT_ITEMS, 3);
        if let Some(bottom) = self.bottom.filter(|_| items.len() > most) {
            items.truncate(most);
            items.push(Item { stack: bottom, ..Item::start(NodeId::RETURN) });
        }
        for item in &mut items {
            item.stack = match self.bottom {
                Some(bottom) => self.cut(parser, item.stack, KEPT_FRAMES, bottom)?,
                None => self.first_equal(parser, item.stack)?,
            };
            item.trail = TrailId(NONE);
        }
        items.sort_unstable();
        items.dedup();
        let new = self.states.len() as u32;
        // In a key that must not come again, the future depends on the text, not only on the items.
        let id = match items.iter().any(|item| parser.is_in_distinct_key(item)) {
            true => new,
            false => *self.ids.entry(items.clone()).or_insert(new),
        };
        if id == new {
            self.states.push(State { items, at_end: None, next: [UNKNOWN; 256] });
        }
        Ok(id)
    }

    /// The first frame that had the same callers as `frame`, all the way down.
    fn first_equal(&mut self, parser: &mut Parser, frame: FrameId) -> Result<FrameId> {
        if frame.0 == NONE || frame.0 < self.first_new_frame {
            return Ok(frame);
        }
        if let Some(&known) = self.copies.get(&(frame, WHOLE)) {
            return Ok(known);
        }
        // A longer cycle that comes back here finds the frame equal only to itself.
        self.copies.insert((frame, WHOLE), frame);
        let mut callers = Vec::from_iter(parser.arena.callers(frame));
        parser.fuel.spend(4 + callers.len())?;
        for edge in &mut callers {
            let stack = match edge.stack == frame {
                true => ITSELF,
                false => deeper(|| self.first_equal(parser, edge.stack))?,
            };
            *edge = Edge { stack, next: NONE, ..*edge };
        }
        callers.sort_unstable();
        callers.dedup();
        let first = *self.by_callers.entry(callers).or_insert(frame);
        self.copies.insert((frame, WHOLE), first);
        Ok(first)
    }

    /// A copy of the top `depth` frames of a stack.
    fn cut(
        &mut self,
        parser: &mut Parser,
        frame: FrameId,
        depth: u32,
        bottom: FrameId,
    ) -> Result<FrameId> {
        if frame.0 == NONE || frame == bottom || depth == 0 {
            return Ok(if frame.0 == NONE { frame } else { bottom });
        }
        if let Some(&known) = self.copies.get(&(frame, depth)) {
            return Ok(known);
        }
        let (most, mut callers) = (parser.paths.threshold(KEPT_CALLERS, 2), Vec::new());
        parser.oldest_frame = parser.oldest_frame.min(frame.0);
        let edges = SmallVec::<[_; 16]>::from_iter(parser.arena.callers(frame).take(most + 1));
        for (index, edge) in edges.into_iter().enumerate() {
            callers.push(match index < most {
                true => Edge {
                    stack: self.cut(parser, edge.stack, depth - 1, bottom)?,
                    next: NONE,
                    ..edge
                },
                false => caller(NodeId::RETURN, bottom),
            });
        }
        parser.fuel.spend(4 + callers.len())?;
        callers.sort_unstable();
        callers.dedup();
        let copy = *self.by_callers.entry(callers).or_insert_with_key(|it| parser.arena.frame(it));
        self.copies.insert((frame, depth), copy);
        Ok(copy)
    }
}
