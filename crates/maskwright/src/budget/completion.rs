//! One way to finish the output from any item: its cost, and on request its symbols.
//!
//! The same functions add up and write, so what is written never takes more tokens than it cost.

use std::collections::hash_map::Entry;

use maskwright_grammar::work::deeper;

use super::spelling::SuffixId;
use super::{ENDLESS, Pricing};
use crate::parser::{Excluded, FrameId, Item, KeySet, NONE, Register, Symbol};
use crate::program::{Node, NodeId};
use crate::{Result, TokenId};

/// A longer token is padding. Leaving it whole spares spelling thousands of spaces again.
const LONGEST_RESPELLED: usize = 16;

/// Where the symbols go, if they are wanted.
pub(super) type Sink<'s> = Option<&'s mut Vec<Symbol>>;

/// A completion in two parts: the rest of the item's own node, and the arrival that follows.
pub(super) type Split = (Vec<TokenId>, Item);

impl Pricing<'_, '_> {
    /// Unless `is_real`, the item comes from a mask's search, and the arena lacks its last bytes.
    pub(super) fn split(&mut self, item: &Item, is_real: bool) -> Result<Split> {
        if item.has_just_arrived() {
            return Ok((Vec::new(), *item));
        }
        let Some(terminal) = self.parser.terminal_of(item.node) else {
            return Ok(self.split_literal(item));
        };
        let (automaton, window, mut tokens) =
            (&terminal.automaton, item.window(terminal), Vec::new());
        self.speller.each_ending(automaton, item.state, window, |text, ending| {
            tokens = ending;
            !self.is_excluded(Excluded::of(item), text)
        })?;
        let key = (is_real && self.parser.is_in_distinct_key(item)).then(|| {
            let output = &self.parser.arena.output;
            let start = output.range(output.len() - item.depth..output.len());
            Vec::from_iter(start.chain(self.speller.text_of(&tokens)))
        });
        let keys = match (key, self.parser.program[item.node]) {
            (Some(key), Node::Other { list, class }) => {
                let list = &self.parser.program[list];
                let earlier = self.parser.record(list, item.register).undeclared;
                Some(self.parser.with_key(list, &list.others[class as usize], earlier, &key)?)
            }
            _ => None,
        };
        Ok((tokens, self.after_terminal(item, keys)))
    }

    /// The arrival after the terminal that `item` is in. `keys` are its list's by then, if known.
    pub(super) fn after_terminal(&mut self, item: &Item, keys: Option<KeySet>) -> Item {
        let (list, other) = match self.parser.program[item.node] {
            Node::Other { list, class } => (&self.parser.program[list], class as usize),
            Node::Terminal { next, .. } => return item.to(next),
            _ => unreachable!("the item is in a terminal"),
        };
        let other = &list.others[other];
        let mut record = list.after_undeclared(&self.parser.record(list, item.register), other);
        if list.distinct {
            record.undeclared = keys.unwrap_or(KeySet::UNKNOWN);
        }
        Item { register: self.parser.arena.register(record), ..item.to(other.value) }
    }

    fn split_literal(&mut self, item: &Item) -> Split {
        let program = self.parser.program;
        let list = match program[item.node] {
            Node::Declared(list) => {
                Some((&program[list], self.parser.record(&program[list], item.register)))
            }
            _ => None,
        };
        // A required key has to be paid for anyway.
        let added_cost = |index: &u32| match (list, &program.literals[*index as usize]) {
            (Some((list, record)), it) if !self.parser.allows_declared(list, &record, it) => {
                ENDLESS
            }
            (Some((list, _)), it) if list.keys[it.ordinal as usize].required => 0,
            _ => self.declared_cost(*index).min(ENDLESS - 1),
        };
        let best = (item.literals.start..item.literals.end).min_by_key(added_cost);
        let literal = &program.literals[best.expect("a live item has a literal left") as usize];
        let rest =
            self.speller.tokenize(&program.bytes_of(literal)[item.depth as usize..]).collect();
        let register = list.map_or(item.register, |(list, record)| {
            let record = self.parser.after_declared(list, &record, literal.ordinal);
            self.parser.arena.register(record)
        });
        (rest, Item { register, ..item.to(literal.next) })
    }

    /// The cost of finishing the output from `arrival`, the stop token included.
    pub(super) fn cost(&mut self, arrival: &Item) -> Result<u64> {
        let frame = self.finish_frame(arrival.node, arrival.register, &mut None)?;
        Ok(frame.saturating_add(self.cheapest_caller(arrival.stack)?.0))
    }

    /// The completion that [`Pricing::cost`] counts, unless it needs a key that is not known.
    pub(super) fn spell(&mut self, arrival: &Item) -> Result<Option<SuffixId>> {
        let (mut unspelled, mut next) = (Vec::new(), Some(*arrival));
        while let Some(item) = next.filter(|item| !self.memo.spelled.contains_key(item)) {
            unspelled.push(item);
            let edge = self.cheapest_caller(item.stack)?.1.map(|it| self.parser.arena.edges[it]);
            next = edge.map(|it| Item {
                register: it.register,
                stack: it.stack,
                ..Item::start(it.node)
            });
        }
        let mut suffix = next.map_or(Some(SuffixId::default()), |item| self.memo.spelled[&item]);
        for item in unspelled.into_iter().rev() {
            let mut symbols = Vec::new();
            self.finish_frame(item.node, item.register, &mut Some(&mut symbols))?;
            let is_guess = std::mem::take(&mut self.is_guess);
            suffix =
                suffix.filter(|_| !is_guess).map(|it| self.prepend(&symbols, it)).transpose()?;
            self.memo.spelled.insert(item, suffix);
        }
        Ok(suffix)
    }

    pub(super) fn prepend(&mut self, symbols: &[Symbol], suffix: SuffixId) -> Result<SuffixId> {
        self.parser.fuel.spend(2 * symbols.len())?;
        self.memo.symbols_spelled += symbols.len();
        Ok(self.memo.suffixes.prepend(self.speller, symbols, suffix))
    }

    /// What finishing costs once `stack` has returned, and the edge that has that cost.
    fn cheapest_caller(&mut self, stack: FrameId) -> Result<(u64, Option<u32>)> {
        if let Some(&known) = self.memo.callers.get(&stack) {
            return Ok(known);
        }
        self.memo.callers.insert(FrameId(NONE), (0, None));
        let (mut edges, mut open) = (Vec::new(), vec![stack]);
        while let Some(frame) = open.pop() {
            if let Entry::Vacant(unknown) = self.memo.callers.entry(frame) {
                unknown.insert((ENDLESS, None));
                for index in Vec::from_iter(self.parser.arena.edges_of(frame)) {
                    let edge = self.parser.arena.edges[index];
                    let cost = self.finish_frame(edge.node, edge.register, &mut None)?;
                    edges.push((frame.0, index, cost, edge.stack));
                    open.push(edge.stack);
                }
            }
        }
        // Older frames come first. Those of one position may form cycles, and take more rounds.
        edges.sort_unstable_by_key(|edge| (edge.0, edge.1));
        let mut improved = true;
        while std::mem::take(&mut improved) {
            self.parser.fuel.spend(edges.len())?;
            for &(frame, index, cost, below) in &edges {
                let cost = cost.saturating_add(self.memo.callers[&below].0);
                if cost < self.memo.callers[&FrameId(frame)].0 {
                    self.memo.callers.insert(FrameId(frame), (cost, Some(index)));
                    improved = true;
                }
            }
        }
        Ok(self.memo.callers[&stack])
    }

    /// The cost from arriving at `node` to the end of its frame.
    pub(super) fn finish_frame(
        &mut self,
        node: NodeId,
        register: Register,
        sink: &mut Sink,
    ) -> Result<u64> {
        let program = self.parser.program;
        let (cost, end) = (self.follow(node, sink)?, self.prices.route(node).end);
        let rest = match program[end] {
            Node::End => self.write_tokens(&self.parser.vocabulary.stop_token_ids()[..1], sink),
            Node::Tally(head) => {
                self.finish_frame(head, Register::of_count(register.count() + 1), sink)?
            }
            Node::Count { body, times } => {
                let owed = times.min.saturating_sub(register.count());
                for _ in 0..if sink.is_some() { owed } else { 0 } {
                    self.follow(body, sink)?;
                }
                self.prices.route(body).cost.saturating_mul(owed.into())
            }
            Node::Gap(list) | Node::Key(list) => {
                let (list, record) = (&program[list], self.parser.record(&program[list], register));
                self.finish_list(list, record, end == list.key, sink)?
            }
            _ => 0,
        };
        Ok(cost.saturating_add(rest))
    }

    /// The cost of the route from `node`, which needs no register.
    pub(super) fn follow(&mut self, mut node: NodeId, sink: &mut Sink) -> Result<u64> {
        let (program, cost) = (self.parser.program, self.prices.route(node).cost);
        while sink.is_some() && cost != ENDLESS && node != self.prices.route(node).end {
            self.parser.fuel.spend(4)?;
            let choice = self.prices.route(node).choice as usize;
            node = match program[node] {
                Node::Literals(_) => {
                    self.write_text(program.bytes_of(&program.literals[choice]), sink);
                    program.literals[choice].next
                }
                Node::Fork(branches) => program.branches(branches)[choice],
                Node::Terminal { terminal, next } => {
                    let it = &program[terminal];
                    let ending = self.speller.ending(&it.automaton, it.start, it.window)?;
                    self.write_tokens(&ending.tokens, sink);
                    next
                }
                Node::Token { tokens, next } => {
                    let mut usable =
                        program[tokens].iter().filter(|it| !self.speller.avoided.contains(it));
                    let token = usable.next().or_else(|| program[tokens].iter().next());
                    sink.iter_mut().for_each(|symbols| symbols.extend(token.map(Symbol::Token)));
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

    pub(super) fn write_text(&self, text: &[u8], sink: &mut Sink) {
        if let Some(symbols) = sink {
            symbols.extend(text.iter().copied().map(Symbol::Byte));
        }
    }

    /// Writes tokens as their bytes, so that they can merge with their neighbours, and counts them.
    pub(super) fn write_tokens(&self, tokens: &[TokenId], sink: &mut Sink) -> u64 {
        for &token in tokens {
            match self.parser.vocabulary.text(token) {
                text if (1..=LONGEST_RESPELLED).contains(&text.len()) => {
                    self.write_text(text, sink)
                }
                _ => sink.iter_mut().for_each(|symbols| symbols.push(Symbol::Token(token))),
            }
        }
        tokens.len() as u64
    }
}
