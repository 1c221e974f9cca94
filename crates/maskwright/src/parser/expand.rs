//! Follows items through forks, calls and returns to those that can read a symbol.

use maskwright_grammar::regular::ByteSet;

use super::arena::Trail;
use super::{Edge, Excluded, FrameId, Item, NONE, Parser, Phase, Register, Reliance, TrailId};
use crate::Result;
use crate::fast_path::FastPath;
use crate::program::{CompiledTerminal, Initials, Node, NodeId};

/// More marks than any grammar has reason to pass at one position.
const MOST_NEW_MARKS: usize = 4096;

/// An item that has read nothing of its node, and so has only these fields.
#[derive(Clone, Copy, Debug)]
pub(super) struct Arrival {
    pub node: NodeId,
    pub register: Register,
    pub stack: FrameId,
    pub trail: TrailId,
}

impl Arrival {
    #[inline]
    pub fn of(item: &Item, node: NodeId) -> Self {
        Self { node, register: item.register, stack: item.stack, trail: item.trail }
    }

    #[inline]
    pub fn to(self, node: NodeId) -> Self {
        Self { node, ..self }
    }

    #[inline]
    pub fn item(self) -> Item {
        let Self { node, register, stack, trail } = self;
        Item { register, stack, trail, ..Item::start(node) }
    }
}

impl Parser<'_> {
    /// Fills `scratch.ready` with the items that `items` lead to without reading anything.
    #[inline]
    pub fn expand(&mut self, items: &[Item]) -> Result<()> {
        self.expand_before(items, None)
    }

    /// As [`Parser::expand`], but may leave out items that can read none of the `next` bytes.
    pub fn expand_before(&mut self, items: &[Item], next_bytes: Option<Initials>) -> Result<()> {
        self.scratch.clear();
        for item in items {
            let mut next = match item.has_just_arrived() {
                true => Some(Arrival::of(item, item.node)),
                false => self.resume(item)?,
            };
            self.fuel.spend(1)?;
            while let Some(arrival) = next.or_else(|| self.scratch.open.pop()) {
                self.fuel.spend(1)?;
                next = self.arrive(arrival, next_bytes)?;
            }
        }
        Ok(())
    }

    /// Whether the last expansion returned from `frame`.
    pub fn has_returned_from(&self, frame: FrameId) -> bool {
        self.scratch.returned.get(&frame).is_some()
    }

    /// Whether `item` may lead to one that reads one of `bytes`. This overwrites `scratch.ready`.
    pub fn may_read(&mut self, item: Item, bytes: &ByteSet) -> Result<bool> {
        self.unsure = Reliance::None;
        self.expand_before(&[item], Some(Initials::of(bytes)))?;
        let reads = |item: &Item| match self.terminal_of(item.node) {
            Some(terminal) => !(item.next_bytes(terminal) & *bytes).is_empty(),
            None => !self.program.next_bytes(item.literals, item.depth, bytes).is_empty(),
        };
        Ok(self.unsure != Reliance::None || self.scratch.ready.iter().any(reads))
    }

    /// Returns the first arrival that follows, and leaves any others in `scratch.open`.
    #[inline(always)]
    fn arrive(&mut self, at: Arrival, next_bytes: Option<Initials>) -> Result<Option<Arrival>> {
        let (program, paths) = (self.program, self.paths);
        let is_ruled_out = |node| {
            next_bytes.is_some_and(|bytes| program.cannot_start_with(node, bytes))
                && paths.take(FastPath::Lookahead)
        };
        if is_ruled_out(at.node) {
            return Ok(None);
        }
        // A tail call: the callee returns to this frame's callers. A repeat is noticed at its entry.
        if let Node::Call { entry, next: NodeId::RETURN } = program[at.node] {
            return Ok(Some(Arrival { register: Register::FRESH, ..at.to(entry) }));
        }
        // The trail is no part of the key: of two parses with the same future, the first one stays.
        if !self.scratch.arrivals.add((at.node, at.register, at.stack), ()) {
            return Ok(None);
        }
        match program[at.node] {
            Node::End | Node::Token { .. } => self.scratch.ready.push(at.item()),
            Node::Literals(literals) => {
                self.scratch.ready.push(Item { phase: Phase::Reading, literals, ..at.item() })
            }
            Node::Terminal { terminal, next } => {
                let terminal = &program[terminal];
                if !terminal.first.is_empty() {
                    self.scratch.ready.push(Item {
                        phase: Phase::Reading,
                        state: terminal.start,
                        ..at.item()
                    });
                }
                return Ok(terminal.may_be_empty.then_some(at.to(next)));
            }
            Node::Fork(branches) => {
                let open = program.branches(branches).iter().rev();
                let open = open.filter(|&&node| !is_ruled_out(node));
                self.scratch.open.extend(open.map(|&node| at.to(node)))
            }
            Node::Call { entry, next } => return Ok(self.call(at, entry, next)),
            Node::Return => {
                debug_assert!(at.stack.0 != NONE, "the outermost code ends, and never returns");
                self.scratch.returned.add(at.stack, at.trail);
                self.oldest_frame = self.oldest_frame.min(at.stack.0);
                let callers = self.arena.callers(at.stack).filter(|it| !is_ruled_out(it.node));
                for Edge { node, register, stack, .. } in callers {
                    self.scratch.open.push(Arrival { node, register, stack, ..at });
                }
            }
            Node::Mark { label, next } => {
                return Ok(Some(Arrival { trail: self.mark(at.trail, label), ..at.to(next) }));
            }
            Node::Count { body, times } => {
                if at.register.count() >= times.min {
                    self.scratch
                        .open
                        .push(Arrival { register: Register::FRESH, ..at.to(NodeId::RETURN) });
                }
                return Ok((at.register.count() < times.max).then_some(at.to(body)));
            }
            Node::Tally(head) => return Ok(self.tally(at, head)),
            Node::Gap(list) => return self.gap(at, &program[list]),
            Node::Key(list) => self.start_keys(&at.item(), &program[list])?,
            Node::Declared(_) | Node::Other { .. } => {
                unreachable!("keys are entered through their list")
            }
        }
        Ok(None)
    }

    /// Counts one more time round a repetition, and goes back to its head.
    fn tally(&self, at: Arrival, head: NodeId) -> Option<Arrival> {
        let Node::Count { times, .. } = self.program[head] else {
            unreachable!("a tally belongs to a count")
        };
        // A lower count at this position can do all that a higher one can. This is also what
        // stops a body that matches the empty text from going round.
        let is_dominated = at.register.count() >= times.min
            && self.scratch.arrivals.get(&(head, at.register, at.stack)).is_some();
        let most = if times.max == u32::MAX { times.min } else { times.max };
        let count = (at.register.count() + 1).min(most);
        let of = if count >= times.min { Register::of_enough } else { Register::of_count };
        (!is_dominated).then(|| Arrival { register: of(count), ..at.to(head) })
    }

    /// As [`Parser::arrive`], for an item that is within its node.
    #[inline(always)]
    fn resume(&mut self, item: &Item) -> Result<Option<Arrival>> {
        let program = self.program;
        Ok(match program[item.node] {
            Node::Literals(_) | Node::Declared(_) => {
                let (ended, literals) = program.split_ended(item.literals, item.depth);
                let longer = Item { literals, ..*item };
                if !literals.is_empty() && (ended.is_empty() || self.has_usable_literal(&longer)) {
                    self.scratch.ready.push(longer);
                }
                for literal in program.literals[ended.range()].iter().rev() {
                    let next = match program[item.node] {
                        Node::Declared(list) => {
                            self.end_declared_key(item, &program[list], literal)
                        }
                        _ => Some(Arrival::of(item, literal.next)),
                    };
                    if let Some(next) = next {
                        self.scratch.open.push(next);
                    }
                }
                None
            }
            Node::Terminal { terminal, next } => {
                self.continue_terminal(item, &program[terminal]).then(|| Arrival::of(item, next))
            }
            Node::Other { list, class } => {
                let (list, class) = (&program[list], class as usize);
                let ends = item.phase == Phase::KeyEnded
                    || (self.continue_terminal(item, &program[list.others[class].key])
                        && !self.is_excluded(Excluded::of(item)));
                ends.then(|| self.end_undeclared_key(item, list, class)).transpose()?
            }
            _ => unreachable!("only literals and terminals take several steps"),
        })
    }

    /// Keeps the item if its terminal may go on, and returns whether it may end.
    #[inline]
    fn continue_terminal(&mut self, item: &Item, terminal: &CompiledTerminal) -> bool {
        let state = terminal.automaton.state(item.state);
        if !state.first.is_empty() {
            self.scratch.ready.push(*item);
        }
        state.accepting && item.count >= terminal.window.min
    }

    /// Enters a rule. The first caller at this position opens its frame, and later ones add an edge.
    fn call(&mut self, at: Arrival, entry: NodeId, next: NodeId) -> Option<Arrival> {
        let edges = &mut self.arena.edges;
        let edge = Edge { node: next, register: at.register, stack: at.stack, next: NONE };
        // Callers share a frame only if they have passed the same marks, unless marks keep coming:
        // within a left recursion they would never stop.
        let trail =
            if self.scratch.trails.len() < MOST_NEW_MARKS { at.trail } else { TrailId(NONE) };
        let Some(frame) = self.scratch.frames.get(&(entry, trail)) else {
            let stack = FrameId(edges.push(edge));
            self.scratch.frames.add((entry, trail), stack);
            return Some(Arrival { register: Register::FRESH, stack, ..at.to(entry) });
        };
        edges.recent_mut(frame.0).next = edges.push(Edge { next: edges[frame.0].next, ..edge });
        // If the rule has matched the empty text already, this caller has missed that return.
        self.scratch.returned.get(&frame).map(|trail| Arrival { trail, ..at.to(next) })
    }

    fn mark(&mut self, previous: TrailId, label: u32) -> TrailId {
        self.scratch.trails.get(&(previous, label)).unwrap_or_else(|| {
            let (offset, len) = (self.arena.output.len(), self.arena.trail_len(previous) + 1);
            let trail = TrailId(self.arena.trails.push(Trail { previous, label, offset, len }));
            self.scratch.trails.add((previous, label), trail);
            trail
        })
    }
}
