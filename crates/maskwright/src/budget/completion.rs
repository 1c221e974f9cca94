//! A known way to finish the output from an item: its cost, and on request its symbols.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use maskwright_grammar::regular::{StateId, Window};
use maskwright_grammar::work::deeper;
use rustc_hash::FxHashSet;

use super::Pricing;
use super::costs::ENDLESS;
use crate::Result;
use crate::parser::{Excluded, FrameId, Item, KeySet, NONE, Register, Symbol};
use crate::program::{CompiledTerminal, Literal, Node, NodeId};

/// Where the symbols go, if they are wanted.
pub(super) type Sink<'s> = Option<&'s mut Vec<Symbol>>;

pub(super) fn write(sink: &mut Sink, bytes: &[u8]) {
    if let Some(symbols) = sink {
        symbols.extend(bytes.iter().copied().map(Symbol::Byte));
    }
}

impl Pricing<'_, '_> {
    /// The cost of finishing the output from `item`, the stop token included.
    pub(super) fn finish(&mut self, item: &Item, sink: &mut Sink) -> Result<u64> {
        let program = self.parser.program;
        if item.has_just_arrived() {
            let frame = self.finish_frame(item.node, item.register, sink)?;
            return Ok(frame.saturating_add(self.finish_stack(item.stack, sink)?));
        }
        if let Some(terminal) = self.parser.terminal_of(item.node) {
            let excluded = if matches!(program[item.node], Node::Other { .. }) {
                Excluded::of(item)
            } else {
                Excluded::NOTHING
            };
            let rest = self.finish_text(terminal, item.state, item.window(terminal), excluded)?;
            write(sink, &rest);
            return Ok(self.after_text(item, Some(&rest), sink)?.saturating_add(rest.len() as u64));
        }
        let mut best = (ENDLESS, item.literals.start as usize);
        for index in item.literals.range() {
            let literal = &program.literals[index];
            let rest = if item.depth == 0 {
                self.costs.literals[index]
            } else {
                program.bytes_of(literal).len() as u64 - u64::from(item.depth)
            };
            if rest < best.0 {
                best = best.min((
                    rest.saturating_add(self.after_literal(item, literal, &mut None)?),
                    index,
                ));
            }
        }
        if sink.is_some() {
            write(sink, &program.bytes_of(&program.literals[best.1])[item.depth as usize..]);
            self.after_literal(item, &program.literals[best.1], sink)?;
        }
        Ok(best.0.saturating_add(self.finish_stack(item.stack, sink)?))
    }

    fn after_literal(&mut self, item: &Item, literal: &Literal, sink: &mut Sink) -> Result<u64> {
        let Node::Declared(list) = self.parser.program[item.node] else {
            return self.finish_frame(literal.next, item.register, sink);
        };
        let list = &self.parser.program[list];
        let record = self.parser.record(list, item.register);
        if !self.parser.allows_declared(list, &record, literal) {
            return Ok(ENDLESS);
        }
        let record = self.parser.after_declared(list, &record, literal.ordinal);
        Ok(self
            .follow(literal.next, sink)?
            .saturating_add(self.finish_list(list, record, true, 0, sink)?))
    }

    /// The cost once the terminal that `item` is in has ended, with `rest` if that is known.
    pub(super) fn after_text(
        &mut self,
        item: &Item,
        rest: Option<&[u8]>,
        sink: &mut Sink,
    ) -> Result<u64> {
        let frame = match self.parser.program[item.node] {
            Node::Other { list, class } => {
                let list = &self.parser.program[list];
                let other = &list.others[class as usize];
                let mut record =
                    list.after_undeclared(&self.parser.record(list, item.register), other);
                // A cost must hold whatever the key is. Symbols are only asked for where it is known.
                let mut unknown_keys = u32::from(list.distinct);
                if let (Some(rest), true, false) =
                    (rest, sink.is_some() && list.distinct, list.may_end(&record))
                {
                    let end = self.parser.arena.output.len();
                    let key = Vec::from_iter(
                        self.parser
                            .arena
                            .output
                            .range(end.saturating_sub(item.depth)..end)
                            .chain(rest.iter().copied()),
                    );
                    (record.undeclared, unknown_keys) =
                        (self.parser.arena.with_key(record.undeclared, &key), 0);
                }
                self.follow(other.value, sink)?.saturating_add(self.finish_list(
                    list,
                    record,
                    true,
                    unknown_keys,
                    sink,
                )?)
            }
            Node::Terminal { next, .. } => self.finish_frame(next, item.register, sink)?,
            _ => unreachable!("the item is in a terminal"),
        };
        Ok(frame.saturating_add(self.finish_stack(item.stack, sink)?))
    }

    fn finish_stack(&mut self, mut stack: FrameId, sink: &mut Sink) -> Result<u64> {
        if stack.0 == NONE {
            return Ok(0);
        }
        if self.parser.arena.frame_costs.len() <= stack.0 {
            self.price_frames()?;
        }
        let cost = self.parser.arena.frame_costs[stack.0].0;
        while sink.is_some() && stack.0 != NONE {
            let edge = self.parser.arena.edges[self.parser.arena.frame_costs[stack.0].1];
            self.finish_frame(edge.node, edge.register, sink)?;
            stack = edge.stack;
        }
        Ok(cost)
    }

    /// Finds the cheapest edge of each new frame. Frames of one position may form cycles.
    fn price_frames(&mut self) -> Result<()> {
        let new = self.parser.arena.frame_costs.len()..self.parser.arena.edges.len();
        let mut own = Vec::with_capacity(new.len());
        for index in new.clone() {
            let edge = self.parser.arena.edges[index];
            own.push(self.finish_frame(edge.node, edge.register, &mut None)?);
        }
        let arena = &mut *self.parser.arena;
        let later_edges =
            FxHashSet::from_iter(arena.edges.range(new.clone()).map(|edge| edge.next));
        arena.frame_costs.extend(new.clone().map(|index| (ENDLESS, index)));
        let mut improved = true;
        while std::mem::take(&mut improved) {
            for frame in new.clone().filter(|index| !later_edges.contains(index)) {
                let price = |index: u32| {
                    let below = arena.edges[index].stack;
                    (
                        own[(index - new.start) as usize].saturating_add(if below.0 == NONE {
                            0
                        } else {
                            arena.frame_costs[below.0].0
                        }),
                        index,
                    )
                };
                if let Some(best) = arena
                    .edges_of(FrameId(frame))
                    .map(price)
                    .min()
                    .filter(|best| best.0 < arena.frame_costs[frame].0)
                {
                    (*arena.frame_costs.recent_mut(frame), improved) = (best, true);
                }
            }
            self.parser.fuel.spend(new.len())?;
        }
        Ok(())
    }

    /// The cost from arriving at `node` to the end of its frame.
    pub(super) fn finish_frame(
        &mut self,
        node: NodeId,
        register: Register,
        sink: &mut Sink,
    ) -> Result<u64> {
        let program = self.parser.program;
        let (cost, end) = (self.follow(node, sink)?, self.costs.route(node).end);
        let rest = match program[end] {
            Node::End => {
                sink.iter_mut().for_each(|symbols| {
                    symbols.push(Symbol::Token(self.parser.vocabulary.stop_token_ids()[0]))
                });
                1
            }
            Node::Tally(head) => {
                self.finish_frame(head, Register::of_count(register.count() + 1), sink)?
            }
            Node::Count { body, times } => {
                let owed = times.min.saturating_sub(register.count());
                for _ in 0..if sink.is_some() { owed } else { 0 } {
                    self.follow(body, sink)?;
                }
                self.costs.route(body).cost.saturating_mul(owed.into())
            }
            Node::Gap(list) | Node::Key(list) => {
                let mut record = self.parser.record(&program[list], register);
                let is_unknown = record.undeclared == KeySet::UNKNOWN;
                if is_unknown {
                    record.undeclared = KeySet::EMPTY;
                }
                let may_end = matches!(program[end], Node::Gap(_));
                self.finish_list(&program[list], record, may_end, u32::from(is_unknown), sink)?
            }
            _ => 0,
        };
        Ok(cost.saturating_add(rest))
    }

    /// The cost of the route from `node`, which needs no register.
    pub(super) fn follow(&mut self, mut node: NodeId, sink: &mut Sink) -> Result<u64> {
        let (program, cost) = (self.parser.program, self.costs.route(node).cost);
        while sink.is_some() && cost != ENDLESS && node != self.costs.route(node).end {
            self.parser.fuel.spend(1)?;
            let choice = self.costs.route(node).choice as usize;
            node = match program[node] {
                Node::Literals(_) => {
                    write(sink, program.bytes_of(&program.literals[choice]));
                    program.literals[choice].next
                }
                Node::Fork(branches) => program.branches(branches)[choice],
                Node::Terminal { terminal, next } => {
                    write(sink, &self.costs.terminals[terminal.0 as usize].0);
                    next
                }
                Node::Token { tokens, next } => {
                    sink.iter_mut().for_each(|symbols| {
                        symbols.extend(program[tokens].iter().next().map(Symbol::Token))
                    });
                    next
                }
                Node::Call { entry, next } => {
                    deeper(|| self.finish_frame(entry, Register::FRESH, sink)).map(|_| next)?
                }
                Node::Mark { next, .. } => next,
                _ => unreachable!("every other node ends a route"),
            };
        }
        Ok(cost)
    }

    /// A short way to finish a terminal, found best first. The same question always gets the same answer.
    pub(super) fn finish_text(
        &mut self,
        terminal: &CompiledTerminal,
        state: StateId,
        window: Window,
        excluded: Excluded,
    ) -> Result<Vec<u8>> {
        let automaton = &terminal.automaton;
        let ends = |state, window: Window, excluded| {
            automaton.state(state).accepting
                && window.min == 0
                && !self.parser.is_excluded(excluded)
        };
        if ends(state, window, excluded) {
            return Ok(Vec::new());
        }
        // Charged up front, so that a text too long to find is refused before it fills memory.
        self.parser
            .fuel
            .clone()
            .spend(64 * automaton.state(state).shortest.max(window.min) as usize)?;
        let mut steps = vec![(usize::MAX, 0, state, window, excluded)];
        let mut open = BinaryHeap::from([(Reverse(0), 0u32, Reverse(0))]);
        let (mut met, mut work) = (FxHashSet::default(), 0);
        let last = loop {
            let Some((_, len, Reverse(index))) = open.pop() else { break 0 };
            let (_, _, state, window, excluded) = steps[index];
            if ends(state, window, excluded) {
                break index;
            }
            let mut untried = automaton.state(state).first;
            for &byte in &self.costs.preferred_bytes {
                if !untried.contains(byte) {
                    continue;
                }
                let excluded = self.parser.excluded_after(excluded, byte);
                untried = untried
                    & !if excluded.is_nothing() {
                        automaton.class_of(byte)
                    } else {
                        [byte].into_iter().collect()
                    };
                work += 1;
                if let Some((state, window)) = automaton.step(state, window, byte)?
                    && (!excluded.is_nothing()
                        || met.insert((state, window.min, window.max.min(LOOSE))))
                {
                    // Weighting what is left makes the search dive, where a bound says little.
                    let left = automaton.state(state).shortest.max(window.min);
                    open.push((
                        Reverse(u64::from(len) + 1 + 2 * u64::from(left)),
                        len + 1,
                        Reverse(steps.len()),
                    ));
                    steps.push((index, byte, state, window, excluded));
                }
                if untried.is_empty() {
                    break;
                }
            }
            if work > 1 << 14 {
                self.parser.fuel.clone().spend(work)?;
            }
        };
        self.parser.fuel.spend(work / 8)?;
        let path = std::iter::successors(Some(last), |&index| Some(steps[index].0))
            .take_while(|&index| index != 0);
        let mut bytes = Vec::from_iter(path.map(|index| steps[index].1));
        bytes.reverse();
        Ok(bytes)
    }
}

/// An upper bound this far away is as good as none.
const LOOSE: u32 = 64;
