//! Advances items by bytes and tokens.

use maskwright_grammar::regular::{ByteSet, StateId, Window};

use super::{Item, NONE, Parser, Symbol, TrailId};
use crate::program::{Node, NodeId, Span, Text};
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
            Node::Words(_) | Node::Declared(_) => {
                Ok(self.with_words(item, program.narrow(item.words, item.depth, byte), 1))
            }
            Node::Text { text, .. } => read_text(item, &program[text], byte),
            Node::Other { list, class } => {
                let list = &program[list];
                let text = &program[list.others[class as usize].key];
                let next = read_text(item, text, byte)?;
                next.map_or(Ok(None), |next| self.exclude_keys(next, list, text, &[byte]))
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
        self.merge(items);
        Ok(bytes.len())
    }

    /// How many of `bytes` the item reads before it could leave its node, and what it is then.
    /// `None` if it fails before that.
    #[inline(always)]
    fn read_within_node(&self, item: &Item, bytes: &[u8]) -> Result<Option<(usize, Item)>> {
        let program = self.program;
        match program[item.node] {
            _ if item.has_just_arrived() => Ok(Some((0, *item))),
            Node::Text { text, next } => {
                read_within_text(item, &program[text], bytes, || program.first_bytes(next))
            }
            Node::Other { list, class } => {
                let list = &program[list];
                let text = &program[list.others[class as usize].key];
                let Some((read, next)) = read_within_text(item, text, bytes, || ByteSet::ALL)?
                else {
                    return Ok(None);
                };
                Ok(self.exclude_keys(next, list, text, &bytes[..read])?.map(|next| (read, next)))
            }
            _ => {
                let (words, read) = program.narrow_until_ended(item.words, item.depth, bytes);
                Ok(self.with_words(item, words, read as u32).map(|next| (read, next)))
            }
        }
    }

    /// The item after `read` more bytes, which left it `words`, if it can finish one of them.
    #[inline]
    fn with_words(&self, item: &Item, words: Span, read: u32) -> Option<Item> {
        let next = Item { words, depth: item.depth + read, ..*item };
        (words == item.words || self.has_usable_word(&next)).then_some(next)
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

/// As [`Parser::read_within_node`], for a terminal after which only `follow` can come.
#[inline]
fn read_within_text(
    item: &Item,
    text: &Text,
    bytes: &[u8],
    follow: impl Fn() -> ByteSet,
) -> Result<Option<(usize, Item)>> {
    let (automaton, mut item, mut known) = (&text.automaton, *item, None);
    let is_unbounded = text.window == Window::ANY && !text.counts_tokens;
    let mut state = automaton.state(item.state);
    for (read, &byte) in bytes.iter().enumerate() {
        if state.accepting && known.get_or_insert_with(&follow).contains(byte) {
            return Ok(Some((read, item)));
        }
        let before = item.state;
        if is_unbounded {
            item.state = automaton.next(state, byte)?;
        } else {
            item = read_text(&item, text, byte)?.unwrap_or(Item { state: StateId::DEAD, ..item });
        }
        match item.state {
            StateId::DEAD => return Ok(None),
            after if after != before => state = automaton.state(after),
            _ => {}
        }
    }
    Ok(Some((bytes.len(), item)))
}
