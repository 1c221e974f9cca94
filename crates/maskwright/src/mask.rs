//! Finds every token that the parser would take, without trying them one by one.
//!
//! The search runs the parser over *positions* in tries of tokens. At a position, each ready item
//! takes all the tokens it can in one go: a terminal through its table, words by a walk along the
//! trie. Where an item ends, the parser goes on at the position of the bytes left over. The few
//! tokens that this cannot decide are *suspects*, and are given to the parser whole.

use std::sync::Arc;

use maskwright_grammar::regular::{StateId, Window};

use crate::parser::{DEPARTED, Excluded, Item, Parser, WordSet};
use crate::program::{Node, NodeId, Text, TokensId};
use crate::tables::{Cache, Question, Source, Table};
use crate::vocabulary::{Entry, TokenSet, Trie, TrieId, TrieNode, TrieNodeId, clear_bit, set_bit};
use crate::{Result, TokenId};

/// Tokens that span more terminals than this are left to the parser, which merges their parses.
const MOST_HOPS: u32 = 24;
/// The same goes for all that remain once the search has taken this many steps.
const MOST_SEARCH_STEPS: usize = 200_000;
/// What a mask may take and still count as quick: parser steps, and entries in a table's source.
const QUICK_STEPS: usize = 4_000;
const QUICK_SOURCE: usize = 2_000;

/// A node of the vocabulary's trie, or of the leftovers of one of a plan's tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    trie: TrieId,
    node: TrieNodeId,
    depth: u32,
    table: Option<u32>,
}

/// Why some tokens are allowed: what a budget needs to know to price them.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Lead {
    /// After the token, this item is live.
    Token(TokenId, Item),
    /// The item takes the set.
    Named(TokensId, Item),
    /// The item takes the accepted tokens of one of the plan's tables.
    Table { table: usize, item: Item, position: Position, question: Question },
}

/// A mask as the union of its parts.
#[derive(Debug, Default)]
pub(crate) struct Plan {
    pub tables: Vec<Arc<Table>>,
    pub named: Vec<TokensId>,
    pub tokens: Vec<TokenId>,
    /// Suspects that the parser refused, whatever the other parts say.
    pub refused: Vec<TokenId>,
    /// These overrule `tables` too. In the order of their text.
    pub suspects: Vec<TokenId>,
    /// Only kept when the search is [`Mode::Priced`].
    pub leads: Vec<Lead>,
    /// For a budget: no allowed token leaves a cost to finish above this.
    pub dearest: Option<u64>,
    pending: Vec<(Position, u32, Item)>,
    seeds: Vec<Item>,
    ready: Vec<Item>,
    walks: Vec<(TrieNodeId, Item)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Gives up rather than do much work.
    Quick,
    Full,
    /// Keeps leads. If `exact`, every token that keeps a key on an excluded one is a suspect.
    Priced {
        quick: bool,
        exact: bool,
    },
}

impl Mode {
    fn is_quick(self) -> bool {
        matches!(self, Self::Quick | Self::Priced { quick: true, .. })
    }
}

impl Plan {
    pub fn source<'s>(&'s self, cache: &'s Cache, position: Position) -> Source<'s> {
        Source {
            trie: trie_at(cache, &self.tables, position),
            node: position.node,
            depth: position.depth,
        }
    }

    /// `row` is as wide as the vocabulary's bitmask.
    #[inline]
    pub fn write(&self, program: &crate::program::Program, row: &mut [u32]) {
        let dense =
            self.tables.iter().position(|table| matches!(table.accepted, TokenSet::Dense(_)));
        match dense.map(|index| &self.tables[index].accepted) {
            Some(TokenSet::Dense(bits)) => row.copy_from_slice(bits),
            _ => row.fill(0),
        }
        for (index, table) in self.tables.iter().enumerate() {
            if Some(index) != dense {
                table.accepted.add_to(row);
            }
        }
        self.named.iter().for_each(|&tokens| program[tokens].add_to(row));
        self.tokens.iter().for_each(|&token| set_bit(row, token));
        self.refused.iter().for_each(|&token| clear_bit(row, token));
    }
}

pub(crate) struct Search<'s, 'a> {
    parser: &'s mut Parser<'a>,
    cache: &'s Cache,
    plan: &'s mut Plan,
    mode: Mode,
    hits: u64,
    misses: u64,
}

impl<'s, 'a> Search<'s, 'a> {
    /// Fills `plan` with the tokens that may follow `items`, or returns false if a quick search
    /// gave up. The caller truncates the arena, which the leads point into.
    pub fn run(
        parser: &'s mut Parser<'a>,
        cache: &'s Cache,
        items: &[Item],
        plan: &'s mut Plan,
        mode: Mode,
    ) -> Result<bool> {
        plan.tables.clear();
        plan.named.clear();
        plan.tokens.clear();
        plan.refused.clear();
        plan.suspects.clear();
        plan.leads.clear();
        plan.pending.clear();
        plan.dearest = None;
        let mut search = Self { parser, cache, plan, mode, hits: 0, misses: 0 };
        let is_done = search.explore(items)? && search.try_suspects(items)?;
        cache.count(if is_done { search.hits } else { 0 }, search.misses);
        Ok(is_done)
    }

    fn explore(&mut self, items: &[Item]) -> Result<bool> {
        let cache = self.cache;
        let root =
            Position { trie: cache.vocabulary.trie().id, node: Trie::ROOT, depth: 0, table: None };
        self.parser.expand(items)?;
        self.take_named()?;
        let (mut position, mut hops) = (root, 0);
        loop {
            let known = self.plan.pending.len();
            let mut ready = std::mem::take(&mut self.plan.ready);
            std::mem::swap(&mut ready, &mut self.parser.scratch.ready);
            for item in &ready {
                match self.parser.text_of(item.node) {
                    Some(text) if !self.take_text(item, text, position, hops + 1)? => {
                        return Ok(false);
                    }
                    None if !item.has_just_arrived() => {
                        self.take_words(item, position, hops + 1)?
                    }
                    _ => {}
                }
            }
            self.plan.ready = ready;
            if self.plan.pending.len() > known + 1 {
                self.plan.pending[known..].sort_by_key(|pending| (pending.0.trie, pending.0.node));
            }
            if self.mode.is_quick() && self.parser.meter.spent() > QUICK_STEPS {
                return Ok(false);
            }
            match self.next_position()? {
                Some(next) => (position, hops) = next,
                None => return Ok(true),
            }
        }
    }

    /// Expands the items that wait at the next position worth searching.
    fn next_position(&mut self) -> Result<Option<(Position, u32)>> {
        while let Some(&(position, hops, _)) = self.plan.pending.last() {
            let plan = &mut *self.plan;
            let is_here = |pending: &&(Position, u32, Item)| {
                (pending.0.trie, pending.0.node) == (position.trie, position.node)
            };
            let first = plan.pending.len() - plan.pending.iter().rev().take_while(is_here).count();
            plan.seeds.clear();
            plan.seeds.extend(plan.pending.drain(first..).map(|pending| pending.2));
            self.parser.unsure = hops > MOST_HOPS || self.parser.meter.spent() > MOST_SEARCH_STEPS;
            if !self.parser.unsure {
                self.parser.expand(&plan.seeds)?;
            }
            if !self.parser.unsure {
                return Ok(Some((position, hops)));
            }
            let mut suspects = std::mem::take(&mut plan.suspects);
            let source = plan.source(self.cache, position);
            let past = source.trie.past(source.trie.node(source.node));
            suspects.extend(past.iter().map(|entry| entry.token));
            self.parser.meter.spend(past.len())?;
            plan.suspects = suspects;
        }
        Ok(None)
    }

    /// Takes the tokens that the grammar names, and the stop tokens if the output is complete.
    fn take_named(&mut self) -> Result<()> {
        let (program, stops) = (self.parser.program, self.cache.vocabulary.stop_token_ids());
        for item in &self.parser.scratch.ready {
            match program[item.node] {
                Node::End => self.plan.tokens.extend(stops),
                Node::Token { tokens, next } => {
                    self.plan.named.push(tokens);
                    if let Mode::Priced { .. } = self.mode {
                        self.plan.leads.push(Lead::Named(tokens, item.to(next)));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn take_words(&mut self, item: &Item, position: Position, hops: u32) -> Result<()> {
        let Plan { tables, tokens, leads, pending, walks, .. } = &mut *self.plan;
        let trie = trie_at(self.cache, tables, position);
        let program = self.parser.program;
        let is_priced = matches!(self.mode, Mode::Priced { .. });
        let mut steps = 0;
        walks.clear();
        let mut walk = Some((position.node, *item));
        while let Some((node, from)) = walk.take().or_else(|| walks.pop()) {
            let (node, mut words) = (trie.node(node), from.words);
            while let Some((byte, branch)) = program.pop_branch(&mut words, from.depth) {
                steps += 1;
                let Some(id) = node.child(byte) else { continue };
                let next = Item { words: branch, depth: from.depth + 1, ..from };
                if branch != from.words && !self.parser.has_usable_word(&next) {
                    continue;
                }
                let child = trie.node(id);
                for entry in trie.at(child) {
                    tokens.push(entry.token);
                    if is_priced {
                        leads.push(Lead::Token(entry.token, next));
                    }
                }
                if child.height == 0 {
                    continue;
                }
                let (ended, longer) = program.split_ended(branch, next.depth);
                if !ended.is_empty() {
                    let depth = position.depth + next.depth - item.depth;
                    pending.push((
                        Position { node: id, depth, ..position },
                        hops,
                        Item { words: ended, ..next },
                    ));
                }
                let longer = Item { words: longer, ..next };
                if ended.is_empty() || self.parser.has_usable_word(&longer) {
                    walks.extend(walk.replace((id, longer)));
                }
            }
        }
        self.parser.meter.spend(steps / 2)
    }

    fn take_text(
        &mut self,
        item: &Item,
        text: &Text,
        position: Position,
        hops: u32,
    ) -> Result<bool> {
        let Plan { tables, suspects, leads, pending, .. } = &mut *self.plan;
        let source = Source {
            trie: trie_at(self.cache, tables, position),
            node: position.node,
            depth: position.depth,
        };
        let node = source.trie.node(source.node);
        let mut window = item.window(text);
        if (node.children & text.automaton.state(item.state).first).is_empty()
            || (text.counts_tokens && window.max == 0)
        {
            return Ok(true);
        }
        window.max -= u32::from(text.counts_tokens);
        let mut question =
            Question { state: item.state, window, without: None, is_last: text.is_last };
        let after = match self.parser.program[item.node] {
            Node::Text { next, .. } => item.to(next),
            _ => {
                let exact =
                    !text.is_endless || matches!(self.mode, Mode::Priced { exact: true, .. });
                let mut exclusion =
                    Exclusion { parser: self.parser, trie: source.trie, text, exact, suspects };
                question.without = exclusion.find(node, item.state, Excluded::of(item))?;
                Item { state: DEPARTED, ..item.to(item.node) }
            }
        };
        let table = match self.cache.known_table(source, &text.automaton, question) {
            Some(table) => {
                self.hits += 1;
                table
            }
            None if self.mode.is_quick() && node.size() > QUICK_SOURCE => return Ok(false),
            None => {
                self.misses += 1;
                self.parser.meter.spend(16 + node.size() / 64)?;
                self.cache.build_table(source, &text.automaton, question)?
            }
        };
        if after.node != NodeId::END {
            let children = table.exits.children.iter().map(|&node| Position {
                node,
                depth: position.depth + 1,
                ..position
            });
            let table_index = Some(tables.len() as u32);
            let leftovers = table.exits.leftovers.iter().map(|trie| Position {
                trie: trie.id,
                node: Trie::ROOT,
                depth: 0,
                table: table_index,
            });
            children.chain(leftovers).for_each(|position| pending.push((position, hops, after)));
        }
        suspects.extend(&table.suspects);
        if let Mode::Priced { .. } = self.mode {
            leads.push(Lead::Table { table: tables.len(), item: *item, position, question });
        }
        tables.push(table);
        Ok(true)
    }

    fn try_suspects(&mut self, items: &[Item]) -> Result<bool> {
        let Plan { tokens, refused, suspects, leads, named, .. } = &mut *self.plan;
        if suspects.is_empty() {
            return Ok(true);
        }
        if self.mode.is_quick() && suspects.len() > QUICK_STEPS / 16 {
            return Ok(false);
        }
        let (vocabulary, program) = (&self.cache.vocabulary, self.parser.program);
        suspects.retain(|&token| !named.iter().any(|&set| program[set].contains(token)));
        suspects.sort_unstable_by_key(|&token| (vocabulary.bytes(token), token));
        suspects.dedup();
        let is_priced = matches!(self.mode, Mode::Priced { .. });
        if is_priced {
            let is_suspect = |token| {
                suspects
                    .binary_search_by_key(&(vocabulary.bytes(token), token), |&id| {
                        (vocabulary.bytes(id), id)
                    })
                    .is_ok()
            };
            leads.retain(|lead| !matches!(lead, Lead::Token(token, _) if is_suspect(*token)));
        }
        // The items, and the arena's extent, after each prefix of the last suspect that had any.
        let mut prefixes = vec![(items.to_vec(), self.parser.arena.extent())];
        let (start, mut last): (u32, &[u8]) = (self.parser.arena.output.len(), &[]);
        for &token in suspects.iter() {
            let bytes = vocabulary.bytes(token);
            let shared = bytes
                .iter()
                .zip(std::mem::replace(&mut last, bytes))
                .take_while(|(a, b)| a == b)
                .count();
            prefixes.truncate(shared + 1);
            if !is_priced {
                self.parser.arena.truncate(prefixes[prefixes.len() - 1].1);
            }
            self.parser.arena.output.truncate(start + prefixes.len() as u32 - 1);
            let mut items = prefixes[prefixes.len() - 1].0.clone();
            while !items.is_empty() && prefixes.len() <= bytes.len() {
                self.parser.step(&mut items, bytes[prefixes.len() - 1])?;
                prefixes.push((items.clone(), self.parser.arena.extent()));
            }
            self.parser.end_token(&mut items)?;
            if items.is_empty() {
                refused.push(token)
            } else {
                tokens.push(token)
            }
            leads.extend(
                items.into_iter().filter(|_| is_priced).map(|item| Lead::Token(token, item)),
            );
        }
        self.parser.arena.output.truncate(start);
        Ok(true)
    }
}

#[inline]
fn trie_at<'t>(cache: &'t Cache, tables: &'t [Arc<Table>], position: Position) -> &'t Trie {
    position
        .table
        .and_then(|table| tables[table as usize].exits.leftovers.as_deref())
        .unwrap_or(cache.vocabulary.trie())
}

/// Finds the tokens on which an undeclared key's table, which knows of no excluded keys, may be wrong.
struct Exclusion<'e, 'a> {
    parser: &'e Parser<'a>,
    trie: &'e Trie,
    text: &'e Text,
    /// Whether a token that merely stays on an excluded key matters, and not only one that ends it.
    exact: bool,
    suspects: &'e mut Vec<TokenId>,
}

impl Exclusion<'_, '_> {
    /// Returns a byte that would end the key as an excluded one. The table is to leave it out,
    /// since it starts too many tokens to make them all suspects.
    fn find(&mut self, node: &TrieNode, state: StateId, excluded: Excluded) -> Result<Option<u8>> {
        let (parser, automaton) = (self.parser, &self.text.automaton);
        let mut without = None;
        let mut open = smallvec::SmallVec::<[_; 8]>::from_elem(
            (node, excluded),
            usize::from(!excluded.is_nothing()),
        );
        while let Some((node, from)) = open.pop() {
            let mut bytes = parser.program.next_bytes(from.declared, from.depth);
            if from.earlier != WordSet::EMPTY {
                parser.arena.branches(from.earlier).for_each(|(byte, _)| bytes.insert(byte));
            }
            for byte in (bytes & node.children).iter() {
                let Some(child) = node.child(byte).map(|id| self.trie.node(id)) else { continue };
                if !self.exact && byte != b'"' && !child.may_hold(b'"') {
                    continue;
                }
                let next = parser.excluded_after(from, byte);
                if !parser.is_excluded(next) {
                    self.suspect(if self.exact { self.trie.at(child) } else { &[] });
                    open.push((child, next));
                } else if without.is_none()
                    && from.depth == excluded.depth
                    && automaton
                        .step(state, Window::ANY, byte)?
                        .is_none_or(|(state, _)| automaton.state(state).first.is_empty())
                {
                    without = Some(byte);
                } else {
                    self.suspect(self.trie.through(child));
                }
            }
        }
        Ok(without)
    }

    fn suspect(&mut self, entries: &[Entry]) {
        self.suspects.extend(entries.iter().map(|entry| entry.token));
    }
}
