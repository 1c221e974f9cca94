//! The course of one search: within the current nodes, across borders, and then token by token.

use super::{Mask, MaskCache, Memo, Position, Scratch, TokenOrigin, Waiting, Workspace};
use crate::fast_path::FastPath;
use crate::parser::{Item, NONE, Parser};
use crate::shared::Shared;
use crate::vocabulary::Trie;
use crate::{GrammarError, Result};

/// Tokens that cross more borders than this are left to the parser, which merges their parses.
const MOST_BORDERS: u32 = 24;
/// The same goes for all that remain once the search has taken this many steps.
const MOST_SEARCH_STEPS: usize = 200_000;

/// How long a search may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effort {
    /// It gives up rather than do much work, so that Python need not release the GIL for it.
    Quick,
    Full,
}

/// How a search ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    Done,
    /// A quick search would have taken long. Its mask is unfinished.
    GaveUp,
}

/// Why a search stops early.
pub(super) enum Halt {
    GaveUp,
    Failed(GrammarError),
}

impl From<GrammarError> for Halt {
    fn from(error: GrammarError) -> Self {
        Self::Failed(error)
    }
}

/// Asks a search to say where each token leads. Such a search cannot use the mask cache.
pub(crate) struct Trace<'s> {
    /// They point into the arena, so they are valid until the caller truncates it.
    pub origins: &'s mut Vec<TokenOrigin>,
    /// Whether a token that keeps an undeclared key on an excluded one gets an origin of its own.
    pub exact_keys: bool,
}

pub(crate) struct Search<'s, 'a> {
    pub(super) parser: &'s mut Parser<'a>,
    pub(super) shared: &'s Shared,
    cache: &'s MaskCache,
    pub(super) mask: &'s mut Mask,
    memo: &'s mut Memo,
    pub(super) scratch: &'s mut Scratch,
    pub(super) effort: Effort,
    pub(super) trace: Option<Trace<'s>>,
    pub(super) hits: u64,
    pub(super) misses: u64,
}

impl<'s, 'a> Search<'s, 'a> {
    pub fn new(
        parser: &'s mut Parser<'a>,
        shared: &'s Shared,
        cache: &'s MaskCache,
        Workspace { mask, memo, scratch }: &'s mut Workspace,
        effort: Effort,
    ) -> Self {
        Self { parser, shared, cache, mask, memo, scratch, effort, trace: None, hits: 0, misses: 0 }
    }

    pub fn traced(self, trace: Trace<'s>) -> Self {
        trace.origins.clear();
        Self { trace: Some(trace), ..self }
    }

    /// Fills the workspace's mask with the tokens that may follow `items`. The caller truncates
    /// the arena afterwards.
    pub fn run(mut self, items: &[Item]) -> Result<Progress> {
        let (progress, hits) = match self.search(items) {
            Ok(()) => (Progress::Done, self.hits),
            // The full search that follows will count the same hits.
            Err(Halt::GaveUp) => (Progress::GaveUp, 0),
            Err(Halt::Failed(error)) => return Err(error),
        };
        self.shared.count_lookups(hits, self.misses);
        Ok(progress)
    }

    /// Whether `path`, which would skip a part of the search, may be tried.
    fn may_skip(&self, path: FastPath) -> bool {
        self.trace.is_none() && self.shared.paths.is_on(path)
    }

    fn search(&mut self, items: &[Item]) -> Result<(), Halt> {
        let (shared, subject) = (self.shared, items.iter().map(|&item| (None, item)));
        self.mask.cached_whole = None;
        if self.may_skip(FastPath::CachedMask)
            && let Some((cached, _)) =
                self.cache.get(shared, self.parser.arena, subject.clone(), &mut self.scratch.key)
            && shared.paths.take(FastPath::CachedMask)
        {
            (self.mask.cached_whole, self.hits) = (Some(cached), 1);
            return Ok(());
        }
        self.mask.within.clear();
        self.scratch.waiting.clear();
        let extent = self.parser.arena.extent();
        self.parser.expand(items)?;
        let is_lasting = self.parser.arena.extent() == extent;
        self.collect_named();
        let trie = shared.vocabulary.trie().id;
        self.collect_ready(Position { trie, node: Trie::ROOT, depth: 0, table: None }, 0)?;
        let (own_steps, own_frame) = (self.parser.fuel.spent(), self.parser.oldest_frame);
        self.cross_borders(is_lasting)?;
        let before = self.parser.fuel.spent();
        self.decide_context_dependent(items)?;
        let steps = own_steps + self.parser.fuel.spent() - before;
        // The text of a key that must not come again is part of the state, but not of a cache key.
        if self.may_skip(FastPath::CachedMask)
            && MaskCache::is_worth_it(shared, steps)
            && !items.iter().any(|item| self.parser.is_in_distinct_key(item))
        {
            let oldest = own_frame.min(self.memo.oldest_frame).min(self.parser.oldest_frame);
            let (parts, key) = ([&self.mask.within, self.mask.across()], &mut self.scratch.key);
            self.cache.insert(shared, self.parser.arena, subject, oldest, &parts, key);
        }
        Ok(())
    }

    /// Finds the tokens across borders. If `is_lasting`, the waiting items will stay in the arena.
    fn cross_borders(&mut self, is_lasting: bool) -> Result<(), Halt> {
        let (shared, waiting) = (self.shared, &self.scratch.waiting);
        let identity = |it: &Waiting| (it.position.source_id(), it.item);
        if !waiting.is_empty()
            && self.trace.is_none()
            && waiting.iter().map(identity).eq(self.memo.waiting.iter().map(identity))
            && shared.paths.take(FastPath::SameBorders)
        {
            return Ok(());
        }
        self.mask.across.clear();
        self.memo.waiting.clear();
        (self.mask.cached_across, self.memo.oldest_frame) = (None, NONE);
        if waiting.is_empty() {
            return Ok(());
        }
        // The memo stays empty until the search has succeeded.
        let mut origin = std::mem::take(&mut self.memo.waiting);
        origin.extend(waiting);
        let subject = origin.iter().map(|waiting| (Some(waiting.position), waiting.item));
        let may_cache = self.may_skip(FastPath::CachedBorders);
        if may_cache
            && let Some((cached, frame)) =
                self.cache.get(shared, self.parser.arena, subject.clone(), &mut self.scratch.key)
            && shared.paths.take(FastPath::CachedBorders)
        {
            (self.mask.cached_across, self.memo.oldest_frame) = (Some(cached), frame);
            self.hits += 1;
        } else {
            let before = self.parser.fuel.spent();
            self.parser.oldest_frame = NONE;
            while let Some((position, borders)) = self.expand_next_position()? {
                self.collect_ready(position, borders)?;
            }
            self.memo.oldest_frame = self.parser.oldest_frame;
            if may_cache && MaskCache::is_worth_it(shared, self.parser.fuel.spent() - before) {
                let (oldest, key) = (self.memo.oldest_frame, &mut self.scratch.key);
                self.cache.insert(
                    shared,
                    self.parser.arena,
                    subject,
                    oldest,
                    &[&self.mask.across],
                    key,
                );
            }
        }
        if !is_lasting {
            origin.clear();
        }
        self.memo.waiting = origin;
        Ok(())
    }

    /// Expands the items that wait at the next position worth searching.
    fn expand_next_position(&mut self) -> Result<Option<(Position, u32)>> {
        let Scratch { waiting, seeds, .. } = &mut *self.scratch;
        while let Some(&Waiting { position, borders, .. }) = waiting.last() {
            let is_here = |other: &&Waiting| other.position.source_id() == position.source_id();
            let here = waiting.iter().rev().take_while(is_here).count();
            seeds.clear();
            seeds.extend(waiting.drain(waiting.len() - here..).map(|waiting| waiting.item));
            self.parser.unsure =
                borders > MOST_BORDERS || self.parser.fuel.spent() > MOST_SEARCH_STEPS;
            if !self.parser.unsure {
                self.parser.expand(seeds)?;
            }
            if !self.parser.unsure {
                return Ok(Some((position, borders)));
            }
            let mut dependent = std::mem::take(&mut self.mask.across.context_dependent);
            let source = self.mask.source(&self.shared.tables, position);
            let past = source.trie.past(source.trie.node(source.node));
            dependent.extend(past.iter().map(|entry| entry.token));
            self.parser.fuel.spend(past.len())?;
            self.mask.across.context_dependent = dependent;
        }
        Ok(None)
    }
}
