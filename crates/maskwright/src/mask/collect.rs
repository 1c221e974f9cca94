//! Lets the items that are ready at one position collect their tokens.

use super::exclusion::Exclusion;
use super::search::Halt;
use super::{Effort, Position, Scratch, Search, TokenOrigin, Waiting};
use crate::Result;
use crate::fast_path::FastPath;
use crate::parser::{Excluded, Item, Phase};
use crate::program::{CompiledTerminal, Node, NodeId};
use crate::tables::{Leftovers, TableQuery, TableRef};
use crate::vocabulary::Trie;

/// The steps that looking up a table counts as.
const TABLE_STEPS: usize = 3;
/// What a mask may take and still count as quick: parser steps, and entries in a table's source.
pub(super) const QUICK_STEPS: usize = 4_000;
const QUICK_SOURCE: usize = 2_000;

impl Search<'_, '_> {
    /// Lets each ready item collect its tokens at `position`.
    pub(super) fn collect_ready(&mut self, position: Position, borders: u32) -> Result<(), Halt> {
        let known = self.scratch.waiting.len();
        let mut ready = std::mem::take(&mut self.scratch.ready);
        std::mem::swap(&mut ready, &mut self.parser.scratch.ready);
        for item in &ready {
            if let Some(terminal) = self.parser.terminal_of(item.node) {
                self.collect_terminal(item, terminal, position, borders)?;
            } else if !item.has_just_arrived() {
                let is_covered = self.trace.is_none()
                    && self.parser.is_covered(item, &ready)
                    && self.shared.paths.take(FastPath::CoveredKeys);
                self.collect_literals(item, is_covered, position, borders)?;
            }
        }
        self.scratch.ready = ready;
        if self.scratch.waiting.len() > known + 1 {
            self.scratch.waiting[known..].sort_by_key(|waiting| waiting.position.source_id());
        }
        if self.effort == Effort::Quick && self.parser.fuel.spent() > QUICK_STEPS {
            return Err(Halt::GaveUp);
        }
        Ok(())
    }

    /// Collects the tokens that the grammar names, and the stop tokens if the output is complete.
    pub(super) fn collect_named(&mut self) {
        for item in &self.parser.scratch.ready {
            match self.parser.program[item.node] {
                Node::End => {
                    self.mask.within.tokens.extend(self.shared.vocabulary.stop_token_ids())
                }
                Node::Token { tokens, next } => {
                    self.mask.within.named.push(tokens);
                    if let Some(trace) = &mut self.trace {
                        trace.origins.push(TokenOrigin::Named(tokens, item.to(next)));
                    }
                }
                _ => {}
            }
        }
    }

    /// If `is_covered`, another item takes every token that stops short of a key's closing quote.
    fn collect_literals(
        &mut self,
        item: &Item,
        is_covered: bool,
        position: Position,
        borders: u32,
    ) -> Result<()> {
        let Scratch { waiting, walks, .. } = &mut *self.scratch;
        let mut tokens = std::mem::take(&mut self.mask.part_mut(borders).tokens);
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
                let ended;
                (ended, literals) = program.split_ended(literals, depth);
                if !ended.is_empty() {
                    let position = Position {
                        node: id,
                        depth: position.depth + depth - item.depth,
                        ..position
                    };
                    let after = Item { literals: ended, depth, ..*item };
                    waiting.push(Waiting { position, borders: borders + 1, item: after });
                    if literals.is_empty()
                        || !self.parser.has_usable_literal(&Item { literals, ..*item })
                    {
                        continue;
                    }
                }
            }
            let all = literals;
            let bytes = if is_covered && !node.may_hold(b'"') { continue } else { &node.children };
            while let Some((byte, literals)) = program.pop_branch(&mut literals, depth, bytes) {
                let Some(id) = node.child(byte) else { continue };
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
        self.mask.part_mut(borders).tokens = tokens;
        self.parser.fuel.spend(steps + item.literals.range().len() / 4)
    }

    fn collect_terminal(
        &mut self,
        item: &Item,
        terminal: &CompiledTerminal,
        position: Position,
        borders: u32,
    ) -> Result<(), Halt> {
        let (tables, mut window) = (&self.shared.tables, item.window(terminal));
        let first = match item.state == terminal.start {
            true => &terminal.first,
            false => &terminal.automaton.state(item.state).first,
        };
        if (*self.mask.bytes_at(tables, position) & *first).is_empty()
            || (terminal.counts_tokens && window.max == 0)
        {
            return Ok(());
        }
        window.max -= u32::from(terminal.counts_tokens);
        let mut query =
            TableQuery { state: item.state, window, without: None, is_last: terminal.is_last };
        let mut dependent = Vec::new();
        let after = match self.parser.program[item.node] {
            Node::Terminal { next, .. } => item.to(next),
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
        let found = self.table(terminal, position, query)?;
        let table = tables.get(&found);
        let in_across = if borders == 0 { 0 } else { self.mask.across.tables.len() };
        let index = (self.mask.within.tables.len() + in_across) as u32;
        if let Some(trace) = &mut self.trace {
            trace.origins.push(TokenOrigin::Table { table: index, item: *item, position, query });
        }
        if after.node != NodeId::END {
            dependent.extend(table.exits.skipped.iter().flat_map(|it| &it.tokens));
            let wait_at = |position| Waiting { position, borders: borders + 1, item: after };
            for &node in &table.exits.children {
                let depth = position.depth + 1;
                self.scratch.waiting.push(wait_at(Position { node, depth, ..position }));
            }
            if let Some(Leftovers { id, .. }) = table.exits.leftovers {
                let root = Position { trie: id, node: Trie::ROOT, depth: 0, table: Some(index) };
                self.scratch.waiting.push(wait_at(root));
            }
        }
        let part = self.mask.part_mut(borders);
        if !dependent.is_empty() || !table.context_dependent.is_empty() {
            part.context_dependent.extend(dependent.iter().chain(&table.context_dependent));
        }
        part.tables.push(found);
        Ok(())
    }

    /// Finds or builds a table. A quick search gives up rather than build a large one.
    #[inline]
    fn table(
        &mut self,
        terminal: &CompiledTerminal,
        position: Position,
        query: TableQuery,
    ) -> Result<TableRef, Halt> {
        let tables = &self.shared.tables;
        self.parser.fuel.spend(TABLE_STEPS)?;
        if let Some(table) = tables.find(position.source_id(), &terminal.automaton, query)? {
            self.hits += 1;
            return Ok(table);
        }
        let source = self.mask.source(tables, position);
        let size = source.trie.node(source.node).size();
        if self.effort == Effort::Quick && size > self.shared.paths.threshold(QUICK_SOURCE, 100) {
            return Err(Halt::GaveUp);
        }
        self.misses += 1;
        Ok(tables.build(source, &terminal.automaton, query)?)
    }
}
