//! Runs a program a symbol at a time, on all parses at once, as a GLL parser does.
//!
//! Between symbols the state is a set of [`Item`]s that have just read one. [`Parser::expand`]
//! follows them through forks, calls and returns to the *ready* items, which read the next.
//! Every item can be finished, so a prefix is valid exactly when some item is left.

mod arena;
mod lists;
mod small_map;

use maskwright_grammar::regular::{StateId, Window};
use maskwright_grammar::work::Meter;

use arena::Trail;
pub(crate) use arena::{Arena, Edge, Extent, NONE, Record, StackId, TrailId, WordSet};
pub(crate) use lists::Excluded;
use small_map::SmallMap;

use crate::program::{Node, NodeId, Program, Span, Text};
use crate::{Result, TokenId, Vocabulary};

/// One letter of the alphabet that grammars are written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    /// A byte of text.
    Byte(u8),
    /// A token that the grammar names.
    Token(TokenId),
}

/// Up to this many items are advanced in place, where they stay within their nodes.
const FEW_ITEMS: usize = 4;
/// More marks than any grammar has reason to pass at one position.
const MOST_NEW_MARKS: usize = 4096;
/// The state of an item that has only just arrived at its node.
const ARRIVED: StateId = StateId(u32::MAX);
/// The state of an item whose undeclared key has ended somewhere in a table.
pub(crate) const DEPARTED: StateId = StateId(u32::MAX - 1);

/// One parse, as far as it has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Item {
    pub node: NodeId,
    /// The frame's count or record; zero in a new frame.
    pub register: u32,
    pub stack: StackId,
    pub trail: TrailId,
    /// In a terminal: the automaton's state, and the count so far.
    pub state: StateId,
    pub count: u32,
    /// The words, or the declared keys, that start with the `depth` bytes read so far. A terminal
    /// that counts tokens keeps in `depth` whether it has counted the current one.
    pub words: Span,
    pub depth: u32,
    /// In an undeclared key: the rest of each earlier one that starts as this one does.
    pub earlier: WordSet,
}

impl Item {
    pub fn start(node: NodeId) -> Self {
        let (stack, trail) = (StackId(NONE), TrailId(NONE));
        Self {
            node,
            register: 0,
            stack,
            trail,
            state: ARRIVED,
            count: 0,
            words: Span::default(),
            depth: 0,
            earlier: WordSet::EMPTY,
        }
    }

    /// The same parse, arriving at `node`.
    #[inline]
    pub fn to(&self, node: NodeId) -> Self {
        Self { register: self.register, stack: self.stack, trail: self.trail, ..Self::start(node) }
    }

    #[inline]
    pub fn has_just_arrived(&self) -> bool {
        self.state == ARRIVED
    }

    /// The same parse after more of its terminal, which took it to `state` and added `count`.
    #[inline]
    pub fn within(&self, text: &Text, state: StateId, count: u32) -> Self {
        // Past its lower bound an unbounded count no longer matters, and items can merge.
        let most = if text.window.max == u32::MAX { text.window.min } else { u32::MAX };
        Self { state, count: (self.count + count).min(most), ..*self }
    }

    /// The bounds on what the item's terminal may still count.
    #[inline]
    pub fn window(&self, text: &Text) -> Window {
        text.window.after(self.count).unwrap_or(Window { min: 1, max: 0 })
    }
}

/// Buffers that are reused from step to step.
#[derive(Debug, Default)]
pub(crate) struct Scratch {
    pub ready: Vec<Item>,
    open: Vec<Item>,
    arrivals: SmallMap<(NodeId, u32, StackId), ()>,
    frames: SmallMap<(NodeId, TrailId), StackId>,
    returned: SmallMap<StackId, TrailId>,
    trails: SmallMap<(TrailId, u32), TrailId>,
    records: SmallMap<Record, u32>,
    word_sets: SmallMap<(WordSet, u32), WordSet>,
    distinct: SmallMap<Item, ()>,
    by_name: Vec<Item>,
}

pub(crate) struct Parser<'a> {
    pub program: &'a Program,
    pub vocabulary: &'a Vocabulary,
    pub arena: &'a mut Arena,
    pub scratch: &'a mut Scratch,
    pub meter: Meter,
    /// Set when an expansion needed a [`WordSet::UNKNOWN`], and so may have gone wrong.
    pub unsure: bool,
    /// The oldest frame that an expansion has returned from.
    pub oldest_frame: u32,
}

impl<'a> Parser<'a> {
    /// The terminal that a ready item is in, if any.
    #[inline]
    pub fn text_of(&self, node: NodeId) -> Option<&'a Text> {
        let program = self.program;
        match program[node] {
            Node::Text { text, .. } => Some(&program[text]),
            Node::Other { list, class } => Some(&program[program[list].others[class as usize].key]),
            _ => None,
        }
    }

    /// Fills `scratch.ready` with the items that `items` lead to without reading anything.
    pub fn expand(&mut self, items: &[Item]) -> Result<()> {
        let scratch = &mut *self.scratch;
        scratch.ready.clear();
        scratch.open.clear();
        scratch.arrivals.clear();
        scratch.frames.clear();
        scratch.returned.clear();
        scratch.trails.clear();
        scratch.records.clear();
        scratch.word_sets.clear();
        for item in items {
            let mut next = Some(*item);
            while let Some(item) = next.or_else(|| self.scratch.open.pop()) {
                self.meter.spend(1)?;
                next = if item.has_just_arrived() { self.arrive(item)? } else { self.resume(item) };
            }
        }
        Ok(())
    }

    /// Returns the first item that follows, and leaves any others in `scratch.open`.
    #[inline]
    fn arrive(&mut self, item: Item) -> Result<Option<Item>> {
        let program = self.program;
        if !self.scratch.arrivals.add((item.node, item.register, item.stack), ()) {
            return Ok(None);
        }
        match program[item.node] {
            Node::End | Node::Token { .. } => self.scratch.ready.push(item),
            Node::Words(words) => {
                self.scratch.ready.push(Item { state: StateId::DEAD, words, ..item })
            }
            Node::Text { text, .. } => {
                return Ok(self.resume(Item { state: program[text].automaton.start(), ..item }));
            }
            Node::Fork(branches) => self
                .scratch
                .open
                .extend(program.branches(branches).iter().rev().map(|&node| item.to(node))),
            Node::Call { entry, next: NodeId::RETURN } => {
                return Ok(Some(Item { register: 0, ..item.to(entry) }));
            }
            Node::Call { entry, next } => return Ok(self.call(&item, entry, next)),
            Node::Return => {
                self.scratch.returned.add(item.stack, item.trail);
                self.oldest_frame = self.oldest_frame.min(item.stack.0);
                let edges = self.arena.edges_of(item.stack).map(|edge| self.arena.edges[edge]);
                self.scratch.open.extend(edges.map(|edge| Item {
                    register: edge.register,
                    stack: edge.stack,
                    ..item.to(edge.node)
                }));
            }
            Node::Mark { label, next } => {
                return Ok(Some(Item { trail: self.mark(item.trail, label), ..item.to(next) }));
            }
            Node::Count { body, times } => {
                if item.register >= times.min {
                    self.scratch.open.push(Item { register: 0, ..item.to(NodeId::RETURN) });
                }
                return Ok((item.register < times.max).then(|| item.to(body)));
            }
            Node::Tally(head) => {
                let Node::Count { times, .. } = program[head] else {
                    unreachable!("a tally belongs to a count")
                };
                // A lower count at this position can do all that a higher one can. This is also
                // what stops a body that matches the empty text from going round.
                let is_dominated = item.register >= times.min
                    && self.scratch.arrivals.get(&(head, item.register, item.stack)).is_some();
                let register = (item.register + 1).min(if times.max == u32::MAX {
                    times.min
                } else {
                    times.max
                });
                return Ok((!is_dominated).then(|| Item { register, ..item.to(head) }));
            }
            Node::Gap(list) => return self.gap(&item, &program[list]),
            Node::Key(list) => self.start_keys(&item, &program[list])?,
            Node::Declared(_) | Node::Other { .. } => {
                unreachable!("keys are entered through their list")
            }
        }
        Ok(None)
    }

    /// As [`Parser::arrive`], for an item that is within its node.
    #[inline]
    fn resume(&mut self, item: Item) -> Option<Item> {
        let program = self.program;
        match program[item.node] {
            Node::Words(_) | Node::Declared(_) => {
                let (ended, words) = program.split_ended(item.words, item.depth);
                let longer = Item { words, ..item };
                if !words.is_empty() && (ended.is_empty() || self.has_usable_word(&longer)) {
                    self.scratch.ready.push(longer);
                }
                for word in program.words[ended.range()].iter().rev() {
                    let next = match program[item.node] {
                        Node::Declared(list) => self.end_declared_key(&item, &program[list], word),
                        _ => Some(item.to(word.next)),
                    };
                    self.scratch.open.extend(next);
                }
                None
            }
            Node::Text { text, next } => {
                self.continue_text(&item, &program[text]).then(|| item.to(next))
            }
            Node::Other { list, class } => {
                let (list, class) = (&program[list], class as usize);
                let ends = item.state == DEPARTED
                    || (self.continue_text(&item, &program[list.others[class].key])
                        && !self.is_excluded(Excluded::of(&item)));
                ends.then(|| self.end_undeclared_key(&item, list, class))
            }
            _ => unreachable!("only words and terminals take several steps"),
        }
    }

    /// Keeps the item if its terminal may go on, and returns whether it may end.
    #[inline]
    fn continue_text(&mut self, item: &Item, text: &Text) -> bool {
        let state = text.automaton.state(item.state);
        if !state.first.is_empty() {
            self.scratch.ready.push(*item);
        }
        state.accepting && item.count >= text.window.min
    }

    fn call(&mut self, item: &Item, entry: NodeId, next: NodeId) -> Option<Item> {
        let edges = &mut self.arena.edges;
        let edge = Edge { node: next, register: item.register, stack: item.stack, next: NONE };
        // Callers share a frame only if they have passed the same marks, unless marks keep coming:
        // within a left recursion they would never stop.
        let trail =
            if self.scratch.trails.len() < MOST_NEW_MARKS { item.trail } else { TrailId(NONE) };
        let Some(frame) = self.scratch.frames.get(&(entry, trail)) else {
            let stack = StackId(edges.push(edge));
            self.scratch.frames.add((entry, trail), stack);
            return Some(Item { register: 0, stack, ..item.to(entry) });
        };
        edges.recent_mut(frame.0).next = edges.push(Edge { next: edges[frame.0].next, ..edge });
        self.scratch.returned.get(&frame).map(|trail| Item { trail, ..item.to(next) })
    }

    fn mark(&mut self, previous: TrailId, label: u32) -> TrailId {
        self.scratch.trails.get(&(previous, label)).unwrap_or_else(|| {
            let (offset, len) = (self.arena.output.len(), self.arena.trail_len(previous) + 1);
            let trail = TrailId(self.arena.trails.push(Trail { previous, label, offset, len }));
            self.scratch.trails.add((previous, label), trail);
            trail
        })
    }

    /// The ready `item` after `byte`.
    #[inline]
    pub fn read(&self, item: &Item, byte: u8) -> Result<Option<Item>> {
        let program = self.program;
        match program[item.node] {
            Node::Words(_) | Node::Declared(_) => {
                let next = Item {
                    words: program.narrow(item.words, item.depth, byte),
                    depth: item.depth + 1,
                    ..*item
                };
                Ok((next.words == item.words || self.has_usable_word(&next)).then_some(next))
            }
            Node::Text { text, .. } => read_text(item, &program[text], byte),
            Node::Other { list, class } => {
                self.read_undeclared_key(item, &program[list], class as usize, byte)
            }
            _ => Ok(None),
        }
    }

    /// Replaces `items` with what the ready ones become after `byte`.
    #[inline]
    fn read_ready(&mut self, items: &mut Vec<Item>, byte: u8) -> Result<()> {
        items.clear();
        for item in &self.scratch.ready {
            items.extend(self.read(item, byte)?);
        }
        self.arena.output.push(byte);
        self.merge(items);
        Ok(())
    }

    /// Of parses that differ only in their marks, the first is kept.
    #[inline]
    fn merge(&mut self, items: &mut Vec<Item>) {
        if items.len() > 1 {
            let distinct = &mut self.scratch.distinct;
            distinct.clear();
            items.retain(|item| distinct.add(Item { trail: TrailId(NONE), ..*item }, ()));
        }
    }

    /// Advances `items` by one byte of a token.
    #[inline]
    pub fn step(&mut self, items: &mut Vec<Item>, byte: u8) -> Result<()> {
        self.expand(items)?;
        self.read_ready(items, byte)
    }

    /// Advances `items` by `bytes`, which count as one token.
    pub fn read_bytes(&mut self, items: &mut Vec<Item>, mut bytes: &[u8]) -> Result<()> {
        while let [byte, rest @ ..] = bytes
            && !items.is_empty()
        {
            let read =
                if items.len() <= FEW_ITEMS { self.read_within_nodes(items, bytes)? } else { 0 };
            if read == 0 {
                self.step(items, *byte)?;
            }
            bytes = if read == 0 { rest } else { &bytes[read..] };
        }
        self.end_token(items)
    }

    /// Reads bytes for as long as no item could leave its node, which needs no expanding, and
    /// returns how many.
    #[inline]
    fn read_within_nodes(&mut self, items: &mut Vec<Item>, bytes: &[u8]) -> Result<usize> {
        let mut read = 0;
        if let [item] = &mut items[..]
            && let Node::Text { text, next } = self.program[item.node]
            && let text = &self.program[text]
            && text.window == Window::ANY
            && !text.counts_tokens
            && !item.has_just_arrived()
        {
            let mut state = text.automaton.state(item.state);
            while read < bytes.len()
                && !(state.accepting && self.program.first_bytes(next).contains(bytes[read]))
            {
                item.state = text.automaton.next(state, bytes[read])?;
                (state, read) = (text.automaton.state(item.state), read + 1);
            }
            items.retain(|item| item.state != StateId::DEAD);
        }
        while read < bytes.len()
            && !items.is_empty()
            && items.iter().all(|item| self.must_stay(item, bytes[read]))
        {
            for index in (0..items.len()).rev() {
                match self.read(&items[index], bytes[read])? {
                    Some(next) => items[index] = next,
                    None => _ = items.remove(index),
                }
            }
            read += 1;
        }
        if read > 0 {
            self.arena.output.extend_from_slice(&bytes[..read]);
            self.merge(items);
        }
        Ok(read)
    }

    /// Whether the item could read `byte` only within its word or terminal.
    #[inline]
    fn must_stay(&self, item: &Item, byte: u8) -> bool {
        let program = self.program;
        let may_end = |text: &Text| text.automaton.state(item.state).accepting;
        !item.has_just_arrived()
            && match program[item.node] {
                Node::Text { text, next } => {
                    !may_end(&program[text]) || !program.first_bytes(next).contains(byte)
                }
                _ => match self.text_of(item.node) {
                    Some(text) => !may_end(text),
                    None => program.split_ended(item.words, item.depth).0.is_empty(),
                },
            }
    }

    /// Drops the items whose terminal could not finish with the tokens that it has left.
    #[inline]
    pub fn end_token(&mut self, items: &mut Vec<Item>) -> Result<()> {
        for index in (0..items.len()).rev() {
            let item = &mut items[index];
            if let Node::Text { text, .. } = self.program[item.node]
                && item.depth != 0
            {
                item.depth = 0;
                let text = &self.program[text];
                if !text.automaton.fits(item.state, item.window(text))? {
                    items.remove(index);
                }
            }
        }
        Ok(())
    }

    /// Advances `items` by a token, both as a name and as text. After a stop token, all that can be
    /// left is one item at the end.
    pub fn read_token(&mut self, items: &mut Vec<Item>, token: TokenId) -> Result<()> {
        let text = self.vocabulary.text(token);
        if !text.is_empty() && !self.program.names(token) {
            return self.read_bytes(items, text);
        }
        self.expand(items)?;
        let mut by_name = std::mem::take(&mut self.scratch.by_name);
        by_name.clear();
        by_name.extend(self.scratch.ready.iter().filter_map(|item| {
            match self.program[item.node] {
                Node::Token { tokens, next } if self.program[tokens].contains(token) => {
                    Some(item.to(next))
                }
                Node::End if self.vocabulary.is_stop(token) => Some(*item),
                _ => None,
            }
        }));
        items.clear();
        if let [first, rest @ ..] = text {
            let end = self.arena.output.len() + text.len() as u32;
            self.read_ready(items, *first)?;
            self.read_bytes(items, rest)?;
            self.arena.output.extend(
                text[text.len() - (end - self.arena.output.len()) as usize..].iter().copied(),
            );
        }
        items.splice(0..0, by_name.iter().copied());
        self.scratch.by_name = by_name;
        if self.vocabulary.is_stop(token) {
            self.expand(items)?;
            items.clear();
            items.extend(self.scratch.ready.iter().find(|item| item.node == NodeId::END));
        }
        Ok(())
    }

    pub fn read_symbol(&mut self, items: &mut Vec<Item>, symbol: Symbol) -> Result<()> {
        match symbol {
            Symbol::Byte(byte) => self.read_bytes(items, &[byte]),
            Symbol::Token(token) => self.read_token(items, token),
        }
    }
}

#[inline]
fn read_text(item: &Item, text: &Text, byte: u8) -> Result<Option<Item>> {
    let automaton = &text.automaton;
    if text.counts_tokens {
        let (state, count) =
            (automaton.next(automaton.state(item.state), byte)?, item.count + 1 - item.depth);
        return Ok((state != StateId::DEAD && count <= text.window.max).then_some(Item {
            state,
            count,
            depth: 1,
            ..*item
        }));
    }
    let next = automaton.step(item.state, item.window(text), byte)?;
    Ok(next.map(|(state, _)| {
        item.within(
            text,
            state,
            u32::from(text.window != Window::ANY && automaton.state(state).counts),
        )
    }))
}
