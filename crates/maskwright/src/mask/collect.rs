//! Lets the items that are ready at one position collect their tokens.

use std::sync::Arc;

use maskwright_grammar::regular::ByteSet;

use super::exclusion::Exclusion;
use super::search::Halt;
use super::{Effort, Position, Scratch, Search, TokenOrigin, Waiting};
use crate::Result;
use crate::fast_path::FastPath;
use crate::parser::{Excluded, Item, Phase};
use crate::program::{CompiledTerminal, Initials, Node, NodeId};
use crate::tables::{Leftovers, Table, TableQuery};

/// The fuel that looking up a table costs.
const TABLE_STEPS: usize = 3;
/// The most entries over which a quick search builds a table, which takes some tens of microseconds.
const QUICK_SOURCE: usize = 4_000;
/// The tables of one position that are looked through for an equal one. More would be quadratic.
const RECENT_TABLES: usize = 32;

impl Search<'_, '_> {
    /// Lets each ready item collect its tokens at `position`, where tokens go on with `bytes`.
    pub(super) fn collect_ready(
        &mut self,
        position: Position,
        bytes: &ByteSet,
        borders: u32,
    ) -> Result<(), Halt> {
        let mut ready = std::mem::take(&mut self.scratch.ready);
        std::mem::swap(&mut ready, &mut self.parser.scratch.ready);
        self.scratch.tables_here.clear();
        for item in &ready {
            if let Some(terminal) = self.parser.terminal_of(item.node) {
                if !(item.next_bytes(terminal) & *bytes).is_empty() {
                    self.collect_terminal(item, terminal, position, borders)?;
                }
            } else if !item.has_just_arrived() {
                self.collect_literals(item, position, borders)?;
            }
        }
        self.scratch.ready = ready;
        self.check_effort(0)
    }

    /// Collects the tokens that the grammar names, and the stop tokens if the output is complete.
    pub(super) fn collect_named(&mut self) {
        for item in &self.parser.scratch.ready {
            match self.parser.program[item.node] {
                Node::End => self.mask.tokens.extend(self.shared.vocabulary.stop_token_ids()),
                Node::Token { tokens, next } => {
                    self.mask.named.push(tokens);
                    if let Some(trace) = &mut self.trace {
                        trace.origins.push(TokenOrigin::Named(tokens, item.to(next)));
                    }
                }
                _ => {}
            }
        }
    }

    /// Walks the item's literals and the trie in step, and takes each token that is a prefix of one.
    fn collect_literals(&mut self, item: &Item, position: Position, borders: u32) -> Result<()> {
        let Scratch { waiting, walks, .. } = &mut *self.scratch;
        let mut tokens = std::mem::take(&mut self.mask.tokens);
        let trie = self.mask.source(&self.shared.tables, position).trie;
        let (program, mut steps) = (self.parser.program, 0);
        // Breadth first, so that the nodes of many literals are on their way from memory at once.
        let mut next = Some((position.node, item.literals, item.depth));
        while let Some((id, mut literals, depth)) = next.take().or_else(|| walks.pop_front()) {
            let node = trie.node(id);
            if depth > item.depth {
                steps += 1;
                for token in trie.tokens_at(node) {
                    tokens.push(token);
                    if let Some(trace) = &mut self.trace {
                        trace
                            .origins
                            .push(TokenOrigin::Token(token, Item { literals, depth, ..*item }));
                    }
                }
                if node.height == 0 {
                    continue;
                }
                // Where some literals end and tokens go on, there is a border.
                let ended;
                (ended, literals) = program.split_ended(literals, depth);
                if !ended.is_empty() {
                    let (height, read) = (node.height, position.depth + depth - item.depth);
                    let position = Position { height, node: id, depth: read, ..position };
                    let after = Item { literals: ended, depth, ..*item };
                    waiting.push(Waiting { position, borders: borders + 1, item: after });
                    if literals.is_empty()
                        || !self.parser.has_usable_literal(&Item { literals, ..*item })
                    {
                        continue;
                    }
                }
            }
            let (all, bytes) = (literals, &node.children);
            while let Some((byte, literals)) = program.pop_branch(&mut literals, depth, bytes) {
                let Some(id) = node.child(byte) else { continue };
                // A walk that does not branch needs no queue.
                if literals == all && walks.is_empty() {
                    next = Some((id, literals, depth + 1));
                } else if literals == all
                    || self.parser.has_usable_literal(&Item { literals, ..*item })
                {
                    trie.prefetch(id);
                    walks.push_back((id, literals, depth + 1));
                }
            }
        }
        self.mask.tokens = tokens;
        self.parser.fuel.spend(steps + item.literals.range().len() / 4)
    }

    /// Takes the accepted tokens of the item's table, and lets what follows wait at its exits.
    fn collect_terminal(
        &mut self,
        item: &Item,
        terminal: &CompiledTerminal,
        position: Position,
        borders: u32,
    ) -> Result<(), Halt> {
        let (tables, mut window) = (&self.shared.tables, item.window(terminal));
        // Under a cap in tokens, the token that this mask is for counts as one.
        if terminal.counts_tokens && window.max == 0 {
            return Ok(());
        }
        window.max -= u32::from(terminal.counts_tokens);
        let mut query =
            TableQuery { state: item.state, window, without: None, followers: terminal.followers };
        let mut dependent = Vec::new();
        let after = match self.parser.program[item.node] {
            Node::Terminal { next, .. } => item.to(next),
            // The terminal is an undeclared key, and its table knows nothing of the excluded ones.
            _ => {
                let exact =
                    !terminal.is_endless || self.trace.as_ref().is_some_and(|it| it.exact_keys);
                let source = self.mask.source(tables, position);
                let mut exclusion = Exclusion {
                    parser: self.parser,
                    trie: source.trie,
                    terminal,
                    exact,
                    context_dependent: &mut dependent,
                };
                query.without = exclusion.find(
                    source.trie.node(source.node),
                    item.state,
                    Excluded::of(item),
                )?;
                self.parser.fuel.spend(item.literals.range().len() / 4)?;
                Item { phase: Phase::KeyEnded, ..item.to(item.node) }
            }
        };
        let index = self.add_table(terminal, position, query)?;
        let table = &self.mask.tables[index as usize];
        if let Some(trace) = &mut self.trace {
            trace.origins.push(TokenOrigin::Table { item: *item, position, query });
        }
        // Tokens that leave the terminal go on with `after`, unless the output ends there.
        if after.node != NodeId::END {
            let wait_at = |position| Waiting { position, borders: borders + 1, item: after };
            for &node in &table.exits.children {
                let height = self.mask.source(tables, position).trie.node(node).height;
                let child = Position { height, node, depth: position.depth + 1, ..position };
                self.scratch.waiting.push(wait_at(child));
            }
            if let Some(Leftovers { id, height, first, .. }) = table.exits.leftovers
                && !(self.parser.program.cannot_start_with(after.node, Initials::of(&first))
                    && self.shared.paths.take(FastPath::Lookahead))
            {
                self.scratch.waiting.push(wait_at(Position::root(id, height, Some(index))));
            }
            if let Some(skipped) = &table.exits.skipped
                && self.parser.may_read(after, &skipped.first)?
            {
                self.mask.context_dependent.extend(&skipped.tokens);
            }
        }
        self.mask.context_dependent.extend(dependent);
        Ok(())
    }

    /// The index of a table in the mask. Many items are often in the same terminal, such as the
    /// blanks that may follow any symbol, and they share one lookup.
    #[inline]
    fn add_table(
        &mut self,
        terminal: &CompiledTerminal,
        position: Position,
        query: TableQuery,
    ) -> Result<u32, Halt> {
        self.parser.fuel.spend(TABLE_STEPS)?;
        let (id, index) = (terminal.automaton.id, self.mask.tables.len() as u32);
        let mut recent = self.scratch.tables_here.iter().rev().take(RECENT_TABLES);
        if let Some(known) = recent.find(|it| it.0 == id && it.1 == query) {
            return Ok(known.2);
        }
        let table = self.table(terminal, position, query)?;
        self.carried += table.exits.token_count();
        self.mask.tables.push(table);
        self.scratch.tables_here.push((id, query, index));
        Ok(index)
    }

    /// Finds or builds a table. A quick search gives up rather than build a large one.
    #[inline]
    fn table(
        &mut self,
        terminal: &CompiledTerminal,
        position: Position,
        query: TableQuery,
    ) -> Result<Arc<Table>, Halt> {
        let tables = &self.shared.tables;
        if let Some(table) = tables.find(position.source_id(), &terminal.automaton, query)? {
            self.hits += 1;
            return Ok(table);
        }
        let source = self.mask.source(tables, position);
        let size = source.behind(terminal.automaton.state(query.state).first);
        if self.effort == Effort::Quick && size > self.shared.paths.threshold(QUICK_SOURCE, 100) {
            return Err(Halt::GaveUp);
        }
        self.misses += 1;
        Ok(tables.build(source, &terminal.automaton, query)?)
    }
}
