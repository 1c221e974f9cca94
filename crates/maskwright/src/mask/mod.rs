//! Finds every token that the parser would take, without trying them one by one.
//!
//! The search runs the parser over *positions* in tries of tokens. At a position, each ready item
//! takes all the tokens it can in one go: a terminal through its table, words by a walk along the
//! trie. Where an item ends, the parser goes on at the position of the bytes left over. The few
//! tokens that this cannot decide are *suspects*, and are given to the parser whole.

mod exclusion;
mod plan;
mod recall;
mod suspects;
mod take;

pub(crate) use plan::{Lead, Plan};
use plan::{Position, Waiting, source_in};
pub(crate) use recall::{Memory, Remembered};

use crate::Result;
use crate::parser::{Item, NONE, Parser};
use crate::tables::Cache;
use crate::vocabulary::Trie;

/// Tokens that span more terminals than this are left to the parser, which merges their parses.
const MOST_HOPS: u32 = 24;
/// The same goes for all that remain once the search has taken this many steps.
const MOST_SEARCH_STEPS: usize = 200_000;
/// What a mask may take and still count as quick: parser steps, and entries in a table's source.
const QUICK_STEPS: usize = 4_000;
const QUICK_SOURCE: usize = 2_000;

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

    fn is_priced(self) -> bool {
        matches!(self, Self::Priced { .. })
    }
}

pub(crate) struct Search<'s, 'a> {
    parser: &'s mut Parser<'a>,
    cache: &'s Cache,
    memory: &'s Memory,
    plan: &'s mut Plan,
    mode: Mode,
    hits: u64,
    misses: u64,
}

impl<'s, 'a> Search<'s, 'a> {
    pub fn new(
        parser: &'s mut Parser<'a>,
        cache: &'s Cache,
        memory: &'s Memory,
        plan: &'s mut Plan,
        mode: Mode,
    ) -> Self {
        Self { parser, cache, memory, plan, mode, hits: 0, misses: 0 }
    }

    /// Fills the plan with the tokens that may follow `items`, or returns false if a quick search
    /// gave up. The caller truncates the arena, which the leads point into.
    pub fn run(mut self, items: &[Item]) -> Result<bool> {
        let is_done = self.search(items)?;
        self.cache.count(if is_done { self.hits } else { 0 }, self.misses);
        Ok(is_done)
    }

    fn search(&mut self, items: &[Item]) -> Result<bool> {
        let (cache, plan) = (self.cache, &mut *self.plan);
        let subject = items.iter().map(|&item| (None, item));
        plan.dearest = None;
        plan.recalled_whole = None;
        if !self.mode.is_priced() {
            plan.recalled_whole = self
                .memory
                .recall(cache, self.parser.arena, subject.clone(), &mut plan.situations[0])
                .map(|found| found.0);
            if plan.recalled_whole.is_some() {
                self.hits += 1;
                return Ok(true);
            }
        }
        plan.near.clear();
        plan.leads.clear();
        plan.waiting.clear();
        let extent = self.parser.arena.extent();
        self.parser.expand(items)?;
        let is_lasting = self.parser.arena.extent() == extent;
        self.take_named();
        let root =
            Position { trie: cache.vocabulary.trie().id, node: Trie::ROOT, depth: 0, table: None };
        if !self.take_ready(root, 0)? {
            return Ok(false);
        }
        let (near_steps, near_frame) = (self.parser.meter.spent(), self.parser.oldest_frame);
        if !self.find_far(is_lasting)? {
            return Ok(false);
        }
        let before_suspects = self.parser.meter.spent();
        if !self.try_suspects(items)? {
            return Ok(false);
        }
        let steps = near_steps + self.parser.meter.spent() - before_suspects;
        // The text of a key that must not come again is part of the state, but not of a situation.
        if !self.mode.is_priced()
            && Memory::is_worth_it(self.parser.program, steps)
            && !items.iter().any(|item| self.parser.is_in_distinct_key(item))
        {
            let (plan, mut words) = (&mut *self.plan, Vec::new());
            std::mem::swap(&mut words, &mut plan.situations[0]);
            let oldest = near_frame.min(plan.far_frame).min(self.parser.oldest_frame);
            self.memory.remember(
                cache,
                self.parser.arena,
                subject,
                oldest,
                &[&plan.near, plan.far_part()],
                &mut words,
            );
            plan.situations[0] = words;
        }
        Ok(true)
    }

    /// Finds the far part from the waiting items. If `is_lasting`, they will stay in the arena.
    fn find_far(&mut self, is_lasting: bool) -> Result<bool> {
        let (cache, plan) = (self.cache, &mut *self.plan);
        let is_same = |(a, b): (&Waiting, &Waiting)| {
            a.position.place() == b.position.place() && a.item == b.item
        };
        let is_known = !plan.waiting.is_empty()
            && plan.waiting.len() == plan.far_origin.len()
            && plan.waiting.iter().zip(&plan.far_origin).all(is_same);
        if is_known && !self.mode.is_priced() {
            return Ok(true);
        }
        plan.far.clear();
        plan.far_origin.clear();
        (plan.recalled_far, plan.far_frame) = (None, NONE);
        if plan.waiting.is_empty() {
            return Ok(true);
        }
        let mut origin = std::mem::take(&mut plan.far_origin);
        origin.extend(&plan.waiting);
        let subject = origin.iter().map(|waiting| (Some(waiting.position), waiting.item));
        let recalled = (!self.mode.is_priced()).then(|| {
            self.memory.recall(cache, self.parser.arena, subject.clone(), &mut plan.situations[1])
        });
        if let Some((far, frame)) = recalled.flatten() {
            (plan.recalled_far, plan.far_frame) = (Some(far), frame);
            self.hits += 1;
        } else {
            let before = self.parser.meter.spent();
            self.parser.oldest_frame = NONE;
            while let Some((position, hops)) = self.expand_next_position()? {
                if !self.take_ready(position, hops)? {
                    return Ok(false);
                }
            }
            let plan = &mut *self.plan;
            plan.far_frame = self.parser.oldest_frame;
            if !self.mode.is_priced()
                && Memory::is_worth_it(self.parser.program, self.parser.meter.spent() - before)
            {
                self.memory.remember(
                    cache,
                    self.parser.arena,
                    subject,
                    plan.far_frame,
                    &[&plan.far],
                    &mut plan.situations[1],
                );
            }
        }
        if !is_lasting {
            origin.clear();
        }
        self.plan.far_origin = origin;
        Ok(true)
    }

    /// Expands the items that wait at the next position worth searching.
    fn expand_next_position(&mut self) -> Result<Option<(Position, u32)>> {
        let Plan { near, far, waiting, seeds, .. } = &mut *self.plan;
        while let Some(&Waiting { position, hops, .. }) = waiting.last() {
            let here = waiting
                .iter()
                .rev()
                .take_while(|other| other.position.place() == position.place())
                .count();
            seeds.clear();
            seeds.extend(waiting.drain(waiting.len() - here..).map(|waiting| waiting.item));
            self.parser.unsure = hops > MOST_HOPS || self.parser.meter.spent() > MOST_SEARCH_STEPS;
            if !self.parser.unsure {
                self.parser.expand(seeds)?;
            }
            if !self.parser.unsure {
                return Ok(Some((position, hops)));
            }
            let mut suspects = std::mem::take(&mut far.suspects);
            let source = source_in(self.cache, near, far, position);
            let past = source.trie.past(source.trie.node(source.node));
            suspects.extend(past.iter().map(|entry| entry.token));
            self.parser.meter.spend(past.len())?;
            far.suspects = suspects;
        }
        Ok(None)
    }
}
