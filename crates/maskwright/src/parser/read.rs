//! Advances items by bytes and tokens.

use maskwright_grammar::regular::{StateId, Window};

use super::{Item, Parser, Phase, Symbol};
use crate::fast_path::FastPath;
use crate::program::{CompiledTerminal, Initials, Node, NodeId, Span};
use crate::{Result, TokenId};

/// Up to this many items are advanced in place, where they stay within their nodes.
const FEW_ITEMS: usize = 4;
/// One item may read this many bytes in vain, before another turns out to stop short of them.
const MOST_REREAD: usize = 32;

impl Parser<'_> {
    /// The ready `item` after `byte`.
    #[inline]
    pub fn read(&self, item: &Item, byte: u8) -> Result<Option<Item>> {
        let program = self.program;
        match program[item.node] {
            Node::Literals(_) | Node::Declared(_) => {
                Ok(self.with_literals(item, program.narrow(item.literals, item.depth, byte), 1))
            }
            Node::Terminal { terminal, .. } => read_terminal(item, &program[terminal], byte),
            Node::Other { list, class } => {
                let list = &program[list];
                let terminal = &program[list.others[class as usize].key];
                let next = read_terminal(item, terminal, byte)?;
                next.map_or(Ok(None), |next| self.exclude_keys(next, list, terminal, &[byte]))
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
        self.merge(items)
    }

    /// Advances `items` by one byte of a token.
    #[inline]
    pub fn step(&mut self, items: &mut Vec<Item>, byte: u8) -> Result<()> {
        self.expand_before(items, Some(Initials::of_byte(byte)))?;
        self.read_ready(items, byte)
    }

    /// Advances `items` by `bytes`, which count as one token.
    pub fn read_bytes(&mut self, items: &mut Vec<Item>, mut bytes: &[u8]) -> Result<()> {
        while let [byte, rest @ ..] = bytes
            && !items.is_empty()
        {
            let read = if items.len() <= FEW_ITEMS && self.paths.take(FastPath::ReadWithinNodes) {
                self.read_within_nodes(items, bytes)?
            } else {
                0
            };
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
    fn read_within_nodes(&mut self, items: &mut Vec<Item>, mut bytes: &[u8]) -> Result<usize> {
        if items.len() > 1 {
            bytes = &bytes[..bytes.len().min(MOST_REREAD)];
        }
        let mut after = [Item::start(NodeId::END); FEW_ITEMS];
        let (mut index, mut alive) = (0, 0);
        while let Some(item) = items.get(index) {
            index += 1;
            match self.read_within_node(item, bytes)? {
                None => {}
                Some((0, _)) => return Ok(0),
                // The items before this one have read too far.
                Some((read, _)) if read < bytes.len() && alive > 0 => {
                    (bytes, index, alive) = (&bytes[..read], 0, 0)
                }
                Some((read, item)) => {
                    (bytes, after[alive], alive) = (&bytes[..read], item, alive + 1)
                }
            }
        }
        items.clear();
        after[..alive].iter().for_each(|&item| items.push(item));
        self.arena.output.extend_from_slice(bytes);
        self.merge(items)?;
        Ok(bytes.len())
    }

    /// How many of `bytes` the item reads before it could leave its node, and what it is then.
    /// `None` if it fails before that.
    #[inline(always)]
    fn read_within_node(&self, item: &Item, bytes: &[u8]) -> Result<Option<(usize, Item)>> {
        let program = self.program;
        match program[item.node] {
            _ if item.has_just_arrived() => Ok(Some((0, *item))),
            Node::Terminal { terminal, next } => {
                read_within_terminal(item, &program[terminal], bytes, || program.initials(next))
            }
            Node::Other { list, class } => {
                let list = &program[list];
                let terminal = &program[list.others[class as usize].key];
                let Some((read, next)) =
                    read_within_terminal(item, terminal, bytes, || Initials::ALL)?
                else {
                    return Ok(None);
                };
                Ok(self
                    .exclude_keys(next, list, terminal, &bytes[..read])?
                    .map(|next| (read, next)))
            }
            _ => {
                let (literals, read) = program.narrow_until_ended(item.literals, item.depth, bytes);
                Ok(self.with_literals(item, literals, read as u32).map(|next| (read, next)))
            }
        }
    }

    /// The item after `read` more bytes, which left it `literals`, if it can finish one of them.
    #[inline]
    fn with_literals(&self, item: &Item, literals: Span, read: u32) -> Option<Item> {
        let next = Item { literals, depth: item.depth + read, ..*item };
        (literals == item.literals || self.has_usable_literal(&next)).then_some(next)
    }

    /// Drops the items whose terminal could not finish with the tokens that it has left.
    #[inline]
    pub fn end_token(&mut self, items: &mut Vec<Item>) -> Result<()> {
        for index in (0..items.len()).rev() {
            let item = &mut items[index];
            if let Node::Terminal { terminal, .. } = self.program[item.node]
                && item.phase == Phase::TokenCounted
            {
                item.phase = Phase::Reading;
                let terminal = &self.program[terminal];
                if !terminal.automaton.fits(item.state, item.window(terminal))? {
                    items.remove(index);
                }
            }
        }
        Ok(())
    }

    /// Advances `items` by a token, both as a name and as text. After a stop token, all that can be
    /// left is one item at the end.
    pub fn read_token(&mut self, items: &mut Vec<Item>, token: TokenId) -> Result<()> {
        let bytes = self.vocabulary.text(token);
        if !bytes.is_empty() && !self.program.names(token) {
            return self.read_bytes(items, bytes);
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
        if let [first, rest @ ..] = bytes {
            // The output gets all of the bytes, even if only the parses that took the name survive.
            let end = self.arena.output.len() + bytes.len() as u32;
            self.read_ready(items, *first)?;
            self.read_bytes(items, rest)?;
            self.arena.output.extend(
                bytes[bytes.len() - (end - self.arena.output.len()) as usize..].iter().copied(),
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
fn read_terminal(item: &Item, terminal: &CompiledTerminal, byte: u8) -> Result<Option<Item>> {
    let automaton = &terminal.automaton;
    if terminal.counts_tokens {
        let (state, count) = (
            automaton.next(automaton.state(item.state), byte)?,
            item.count + u32::from(item.phase != Phase::TokenCounted),
        );
        return Ok((state != StateId::DEAD && count <= terminal.window.max).then_some(Item {
            state,
            count,
            phase: Phase::TokenCounted,
            ..*item
        }));
    }
    let next = automaton.step(item.state, item.window(terminal), byte)?;
    Ok(next.map(|(state, _)| {
        item.within(
            terminal,
            state,
            u32::from(terminal.window != Window::ANY && automaton.state(state).counts),
        )
    }))
}

/// As [`Parser::read_within_node`], for a terminal after which only `follow` can come.
#[inline]
fn read_within_terminal(
    item: &Item,
    terminal: &CompiledTerminal,
    bytes: &[u8],
    follow: impl Fn() -> Initials,
) -> Result<Option<(usize, Item)>> {
    let (automaton, mut item, mut known) = (&terminal.automaton, *item, None);
    let is_unbounded = terminal.window == Window::ANY && !terminal.counts_tokens;
    let mut state = automaton.state(item.state);
    for (read, &byte) in bytes.iter().enumerate() {
        if state.accepting && known.get_or_insert_with(&follow).meets(Initials::of_byte(byte)) {
            return Ok(Some((read, item)));
        }
        let before = item.state;
        if is_unbounded {
            item.state = automaton.next(state, byte)?;
        } else {
            item = read_terminal(&item, terminal, byte)?
                .unwrap_or(Item { state: StateId::DEAD, ..item });
        }
        match item.state {
            StateId::DEAD => return Ok(None),
            after if after != before => state = automaton.state(after),
            _ => {}
        }
    }
    Ok(Some((bytes.len(), item)))
}
