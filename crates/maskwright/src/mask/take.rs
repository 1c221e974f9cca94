//! Lets the items that are ready at one position take their tokens.

use super::exclusion::Exclusion;
use super::plan::{Position, Waiting, source_in};
use super::{Lead, Mode, Plan, QUICK_SOURCE, QUICK_STEPS, Search};
use crate::Result;
use crate::parser::{DEPARTED, Excluded, Item};
use crate::program::{Node, NodeId, Text};
use crate::tables::{Leftovers, Question, Table};
use crate::vocabulary::Trie;

/// The steps that looking up a table counts as.
const TABLE_STEPS: usize = 3;

impl Search<'_, '_> {
    /// Lets each ready item take its tokens at `position`.
    pub(super) fn take_ready(&mut self, position: Position, hops: u32) -> Result<bool> {
        let known = self.plan.waiting.len();
        let mut ready = std::mem::take(&mut self.plan.ready);
        std::mem::swap(&mut ready, &mut self.parser.scratch.ready);
        for item in &ready {
            if let Some(text) = self.parser.text_of(item.node) {
                if !self.take_text(item, text, position, hops)? {
                    return Ok(false);
                }
            } else if !item.has_just_arrived() {
                let is_covered = !self.mode.is_priced() && self.parser.is_covered(item, &ready);
                self.take_words(item, is_covered, position, hops)?;
            }
        }
        self.plan.ready = ready;
        if self.plan.waiting.len() > known + 1 {
            self.plan.waiting[known..].sort_by_key(|waiting| waiting.position.place());
        }
        Ok(!self.mode.is_quick() || self.parser.meter.spent() <= QUICK_STEPS)
    }

    /// Takes the tokens that the grammar names, and the stop tokens if the output is complete.
    pub(super) fn take_named(&mut self) {
        for item in &self.parser.scratch.ready {
            match self.parser.program[item.node] {
                Node::End => self.plan.near.tokens.extend(self.cache.vocabulary.stop_token_ids()),
                Node::Token { tokens, next } => {
                    self.plan.near.named.push(tokens);
                    self.plan
                        .leads
                        .extend(self.mode.is_priced().then(|| Lead::Named(tokens, item.to(next))));
                }
                _ => {}
            }
        }
    }

    /// If `is_covered`, another item takes every token that stops short of a word's closing quote.
    fn take_words(
        &mut self,
        item: &Item,
        is_covered: bool,
        position: Position,
        hops: u32,
    ) -> Result<()> {
        let Plan { near, far, leads, waiting, walks, .. } = &mut *self.plan;
        let mut tokens = std::mem::take(if hops == 0 { &mut near.tokens } else { &mut far.tokens });
        let trie = source_in(self.cache, near, far, position).trie;
        let (program, is_priced, mut steps) = (self.parser.program, self.mode.is_priced(), 0);
        // Breadth first, so that the nodes of many words are on their way from memory at once.
        let mut next = Some((position.node, item.words, item.depth));
        while let Some((id, mut words, depth)) = next.take().or_else(|| walks.pop_front()) {
            let node = trie.node(id);
            if depth > item.depth {
                steps += 1;
                for token in trie.tokens_at(node) {
                    tokens.push(token);
                    if is_priced {
                        leads.push(Lead::Token(token, Item { words, depth, ..*item }));
                    }
                }
                if node.height == 0 {
                    continue;
                }
                let ended;
                (ended, words) = program.split_ended(words, depth);
                if !ended.is_empty() {
                    let position = Position {
                        node: id,
                        depth: position.depth + depth - item.depth,
                        ..position
                    };
                    let after = Item { words: ended, depth, ..*item };
                    waiting.push(Waiting { position, hops: hops + 1, item: after });
                    if words.is_empty() || !self.parser.has_usable_word(&Item { words, ..*item }) {
                        continue;
                    }
                }
            }
            let all = words;
            let bytes = if is_covered { trie.toward_quote(node) } else { &node.children };
            while let Some((byte, words)) = program.pop_branch(&mut words, depth, bytes) {
                let Some(id) = node.child(byte) else { continue };
                if words == all && walks.is_empty() {
                    next = Some((id, words, depth + 1));
                } else if words == all || self.parser.has_usable_word(&Item { words, ..*item }) {
                    trie.prefetch(id);
                    walks.push_back((id, words, depth + 1));
                }
            }
        }
        *(if hops == 0 { &mut near.tokens } else { &mut far.tokens }) = tokens;
        self.parser.meter.spend(steps + item.words.range().len() / 4)
    }

    /// Returns false if a quick search would have to build a large table.
    fn take_text(
        &mut self,
        item: &Item,
        text: &Text,
        position: Position,
        hops: u32,
    ) -> Result<bool> {
        let mut window = item.window(text);
        let first = match item.state == text.start {
            true => &text.first,
            false => &text.automaton.state(item.state).first,
        };
        if (*self.plan.bytes_at(self.cache, position) & *first).is_empty()
            || (text.counts_tokens && window.max == 0)
        {
            return Ok(true);
        }
        window.max -= u32::from(text.counts_tokens);
        let mut question =
            Question { state: item.state, window, without: None, is_last: text.is_last };
        let mut suspects = Vec::new();
        let after = match self.parser.program[item.node] {
            Node::Text { next, .. } => item.to(next),
            _ => {
                let exact =
                    !text.is_endless || matches!(self.mode, Mode::Priced { exact: true, .. });
                let source = self.plan.source(self.cache, position);
                let mut exclusion = Exclusion {
                    parser: self.parser,
                    trie: source.trie,
                    text,
                    exact,
                    suspects: &mut suspects,
                };
                question.without = exclusion.find(
                    source.trie.node(source.node),
                    item.state,
                    Excluded::of(item),
                )?;
                self.parser.meter.spend(item.words.range().len() / 4)?;
                Item { state: DEPARTED, ..item.to(item.node) }
            }
        };
        self.parser.meter.spend(TABLE_STEPS)?;
        let found = match self.cache.known_table(position.place(), &text.automaton, question)? {
            Some(table) => {
                self.hits += 1;
                table
            }
            None => {
                let source = self.plan.source(self.cache, position);
                let size = source.trie.node(source.node).size();
                if self.mode.is_quick() && size > QUICK_SOURCE {
                    return Ok(false);
                }
                self.misses += 1;
                self.parser.meter.spend(size / 4096)?;
                let built = self.cache.build_table(source, &text.automaton, question)?;
                // Sorting the leftovers is most of the work where there are many.
                let leftovers = self.cache.table(&built).exits.leftovers.as_ref();
                self.parser
                    .meter
                    .spend(leftovers.map_or(0, |it| it.trie.node(Trie::ROOT).size() / 2))?;
                built
            }
        };
        let table = self.cache.table(&found);
        let Plan { near, far, leads, waiting, .. } = &mut *self.plan;
        let index = (near.tables.len() + if hops == 0 { 0 } else { far.tables.len() }) as u32;
        leads.extend(self.mode.is_priced().then_some(Lead::Table {
            table: index,
            item: *item,
            position,
            question,
        }));
        let part = if hops == 0 { near } else { far };
        if !suspects.is_empty() || !table.suspects.is_empty() {
            part.suspects.extend(suspects.iter().chain(&table.suspects));
        }
        if after.node != NodeId::END {
            wait_at_exits(table, index, Waiting { position, hops: hops + 1, item: after }, waiting);
        }
        part.tables.push(found);
        Ok(true)
    }
}

/// Has `after` wait wherever tokens leave `table`, the plan's table number `index`.
#[inline]
fn wait_at_exits(table: &Table, index: u32, after: Waiting, waiting: &mut Vec<Waiting>) {
    for &node in &table.exits.children {
        waiting.push(Waiting {
            position: Position { node, depth: after.position.depth + 1, ..after.position },
            ..after
        });
    }
    if let Some(Leftovers { id, .. }) = table.exits.leftovers {
        waiting.push(Waiting {
            position: Position { trie: id, node: Trie::ROOT, depth: 0, table: Some(index) },
            ..after
        });
    }
}
