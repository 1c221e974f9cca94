//! The course of one search: within the current nodes, across borders, and then token by token.

use std::sync::Arc;

use super::cache::CachedMask;
use super::dfa::LazyDfa;
use super::result::Start;
use super::{Mask, MaskCache, Position, Scratch, TokenOrigin, Waiting, Workspace};
use crate::fast_path::FastPath;
use crate::parser::{Item, NONE, Parser, Reliance};
use crate::program::Initials;
use crate::shared::Shared;
use crate::tables::Source;
use crate::vocabulary::Trie;
use crate::{GrammarError, Result};

/// Hardly any token of text or code crosses more borders than this. Those that do are runs such as
/// `********`, whose parses multiply, and which the parser reads faster than the search.
const MOST_BORDERS: u32 = 4;
/// The same goes for all further tokens after this much fuel, which is some milliseconds' worth.
const MOST_SEARCH_FUEL: usize = 200_000;
/// Or once tables have passed this many on. They are then passing the same ones back and forth, as
/// `[^ae]+` and `[^st]+` do in a loop, and each round would double the tables.
const MOST_CARRIED: usize = 40_000;
/// Or at the second border, if this many parses meet there.
const MOST_SEEDS: usize = 12;
/// A quick search gives up after this much fuel, which is some tens of microseconds.
const QUICK_FUEL: usize = 4_000;
/// While most searches are long, none is tried quickly, since its work would be done again.
const MOST_LONG_SEARCHES: u8 = 6;
/// A search that took less fuel is as quick to repeat as to keep and find again.
const FUEL_WORTH_CACHING: usize = 40;
/// Merging the items at a position costs more than it saves unless there are more than this.
const FEW_SEEDS: usize = 4;
/// What a string may stand between.
const QUOTES: &[u8] = b"\"'";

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
    pub(super) scratch: &'s mut Scratch,
    long_searches: &'s mut u8,
    pub(super) effort: Effort,
    pub(super) trace: Option<Trace<'s>>,
    /// How many tokens the tables so far have left over.
    pub(super) carried: usize,
    /// Made when it is first needed.
    pub(super) shallow: Option<LazyDfa>,
    /// How many tokens it has left undecided. A second pass with it would do no better.
    pub(super) too_deep: usize,
    pub(super) hits: u64,
    pub(super) misses: u64,
}

impl<'s, 'a> Search<'s, 'a> {
    pub fn new(
        parser: &'s mut Parser<'a>,
        shared: &'s Shared,
        cache: &'s MaskCache,
        Workspace { mask, scratch, long_searches }: &'s mut Workspace,
        effort: Effort,
    ) -> Self {
        Self {
            parser,
            shared,
            cache,
            mask,
            scratch,
            long_searches,
            effort,
            trace: None,
            carried: 0,
            shallow: None,
            too_deep: 0,
            hits: 0,
            misses: 0,
        }
    }

    pub fn traced(self, trace: Trace<'s>) -> Self {
        trace.origins.clear();
        Self { trace: Some(trace), ..self }
    }

    /// Fills the workspace's mask with the tokens that may follow `items`. The caller truncates
    /// the arena afterwards.
    pub fn run(mut self, items: &[Item]) -> Result<Progress> {
        if self.effort == Effort::Quick && *self.long_searches > MOST_LONG_SEARCHES / 2 {
            return Ok(Progress::GaveUp);
        }
        let (progress, hits) = match self.search(items) {
            Ok(()) => {
                *self.long_searches = match self.parser.fuel.spent() > QUICK_FUEL {
                    true => MOST_LONG_SEARCHES.min(*self.long_searches + 2),
                    false => self.long_searches.saturating_sub(1),
                };
                (Progress::Done, self.hits)
            }
            // The full search that follows will count the same hits.
            Err(Halt::GaveUp) => (Progress::GaveUp, 0),
            Err(Halt::Failed(error)) => return Err(error),
        };
        self.shared.count_lookups(hits, self.misses);
        Ok(progress)
    }

    fn search(&mut self, items: &[Item]) -> Result<(), Halt> {
        self.mask.clear();
        let trie = self.shared.vocabulary.trie();
        let root = Position::root(trie.id, trie.node(Trie::ROOT).height, None);
        let whole = items.iter().map(|&item| Waiting { position: root, borders: 0, item });
        if self.may_use_cache()
            && let Some(found) = self.cache.get(
                &self.shared.store,
                self.parser.arena,
                &mut self.scratch.key,
                whole.clone(),
            )
        {
            self.add_cached(found);
            return Ok(());
        }
        self.scratch.waiting.clear();
        self.parser.expand(items)?;
        self.settle_reliance(root);
        self.collect_named();
        self.collect_ready(root, &trie.node(Trie::ROOT).children, 0)?;
        let before = self.parser.fuel.spent();
        if !self.scratch.waiting.all.is_empty() {
            self.cross_borders()?;
        }
        let across = self.parser.fuel.spent() - before;
        if !self.mask.context_dependent.is_empty() {
            self.finish(items)?;
        }
        if self.is_worth_caching(self.parser.fuel.spent() - across) {
            self.mask.context_dependent.clear();
            let all = (&*self.mask, Start::default());
            self.cache.insert(self.shared, self.parser, &mut self.scratch.key, whole, all);
        }
        Ok(())
    }

    /// Gives up if this is a quick search and `more` fuel would make it a long one.
    #[inline]
    pub(super) fn check_effort(&self, more: usize) -> Result<(), Halt> {
        let most = self.shared.paths.threshold(QUICK_FUEL, 100);
        let is_long = self.effort == Effort::Quick && self.parser.fuel.spent() + more > most;
        if is_long { Err(Halt::GaveUp) } else { Ok(()) }
    }

    /// The cache does not say where tokens lead, so a trace has no use for it.
    #[inline]
    fn may_use_cache(&self) -> bool {
        self.trace.is_none() && self.shared.paths.is_on(FastPath::MaskCache)
    }

    /// The cache's keys leave out the text of undeclared keys, so a result must not rely on that.
    fn is_worth_caching(&self, fuel: usize) -> bool {
        fuel >= self.shared.paths.threshold(FUEL_WORTH_CACHING, 4)
            && self.may_use_cache()
            && self.parser.on_keys != Reliance::Always
    }

    /// Where the last expansion has started a key, finds the tokens at `position` that end it too.
    /// Earlier keys matter to no others.
    #[inline]
    fn settle_reliance(&mut self, position: Position) {
        let Parser { unsure, on_keys, .. } = &mut *self.parser;
        if *unsure != Reliance::IfKeyEnds && *on_keys != Reliance::IfKeyEnds {
            return;
        }
        let Source { trie, node, .. } = self.mask.source(&self.shared.tables, position);
        let opened = QUOTES.iter().filter_map(|&it| Some((trie.node(node).child(it)?, it)));
        if *on_keys == Reliance::IfKeyEnds {
            let ends_key = opened.clone().any(|(child, quote)| trie.node(child).may_hold(quote));
            *on_keys = if ends_key { Reliance::Always } else { Reliance::None };
        }
        // A budget also asks which keys a token is on the way to.
        if self.trace.as_ref().is_some_and(|it| it.exact_keys) && *unsure != Reliance::None {
            *unsure = Reliance::Always;
        } else if *unsure == Reliance::IfKeyEnds {
            let ending = opened.flat_map(|(child, quote)| trie.holding(child, quote));
            let tokens = Vec::from_iter(ending.map(|entry| entry.token));
            self.mask.context_dependent.extend(tokens);
        }
    }

    /// Adds an entry of the cache to the mask. It may depend on frames down to `oldest`.
    #[inline]
    fn add_cached(&mut self, (cached, oldest): (Arc<CachedMask>, u32)) {
        self.shared.paths.take(FastPath::MaskCache);
        self.parser.oldest_frame = self.parser.oldest_frame.min(oldest);
        self.hits += 1;
        self.mask.context_dependent.extend(&cached.context_dependent);
        self.mask.refused.extend(&cached.refused);
        self.mask.cached = Some(cached);
    }

    /// Adds the tokens of the waiting items, and of all that they lead to. These items are the same
    /// all through a key or a number, and wherever the same value comes again, so this part of a
    /// mask is cached by itself.
    fn cross_borders(&mut self) -> Result<(), Halt> {
        let (shared, may_use_cache) = (self.shared, self.may_use_cache());
        let Scratch { key, waiting, .. } = &mut *self.scratch;
        let items = waiting.all.iter().copied();
        if may_use_cache
            && let Some(found) = self.cache.get(&shared.store, self.parser.arena, key, items)
        {
            self.add_cached(found);
            return Ok(());
        }
        let (count, start, fuel) = (waiting.all.len(), self.mask.end(), self.parser.fuel.spent());
        // Only the frames and keys that are read from here on decide this part.
        let oldest_before = std::mem::replace(&mut self.parser.oldest_frame, NONE);
        let on_keys_before = std::mem::replace(&mut self.parser.on_keys, Reliance::None);
        while let Some((position, borders)) = self.scratch.waiting.pop(&mut self.scratch.seeds) {
            self.search_position(position, borders)?;
        }
        debug_assert!(self.mask.refused.is_empty(), "only `finish` refuses tokens");
        if self.is_worth_caching(self.parser.fuel.spent() - fuel) {
            let Scratch { key, waiting, .. } = &mut *self.scratch;
            let items = waiting.all[..count].iter().copied();
            self.cache.insert(shared, self.parser, key, items, (self.mask, start));
        }
        self.parser.oldest_frame = self.parser.oldest_frame.min(oldest_before);
        self.parser.on_keys = self.parser.on_keys.max(on_keys_before);
        Ok(())
    }

    /// Adds the tokens of the seeds, which wait at `position` after as many as `borders`.
    fn search_position(&mut self, position: Position, borders: u32) -> Result<(), Halt> {
        let (Shared { tables, paths, .. }, parser) = (self.shared, &mut *self.parser);
        let seeds = &mut self.scratch.seeds;
        // In each of these cases, reading the tokens that are left is quicker than searching on.
        if borders > paths.threshold(MOST_BORDERS, 2)
            || parser.fuel.spent() > paths.threshold(MOST_SEARCH_FUEL, 400)
            || self.carried > paths.threshold(MOST_CARRIED, 300)
            || (borders >= 2 && seeds.len() > MOST_SEEDS)
        {
            return self.read_rest(position, self.take_shallow_stacks());
        }
        if seeds.len() > paths.threshold(FEW_SEEDS, 1) {
            parser.merge(seeds)?;
        }
        parser.unsure = Reliance::None;
        let bytes = self.mask.bytes_at(tables, position);
        parser.expand_before(seeds, Some(Initials::of(&bytes)))?;
        self.settle_reliance(position);
        // An expansion that needed the text of a key may be wrong, so whole tokens must decide.
        match self.parser.unsure == Reliance::Always {
            true => self.read_rest(position, false),
            false => self.collect_ready(position, &bytes, borders),
        }
    }
}
