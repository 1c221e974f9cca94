//! One output in the making: its parses, its history and its masks.

mod lookahead;
mod marks;
mod steering;
mod stops;

use std::ops::Range;
use std::sync::Arc;

use maskwright_grammar::work::Meter;

use lookahead::Continuations;
pub use marks::Settled;
use steering::Steering;
use stops::read_added_stop;

use crate::budget::Estimates;
use crate::compiled::Compiled;
use crate::fast_path::FastPath;
use crate::log::Log;
use crate::mask::{Effort, Progress, Search, Workspace};
use crate::parser::{Arena, Extent, Item, NONE, Parser, Reliance, Scratch, Symbol};
use crate::vocabulary::set_bit;
use crate::{CompiledGrammar, Error, Result, TokenId, Vocabulary};

/// A fork copies what this many steps have added, at most, and shares the rest.
const STEPS_PER_FREEZE: u32 = 32;
/// A new matcher has room for this much, so that a typical output's steps never wait for the allocator.
const USUAL_STEPS: usize = 128;
const USUAL_ITEMS: usize = 8;

/// What a rollback restores, beside the items.
#[derive(Clone, Copy, Debug, Default)]
struct Moment {
    extent: Extent,
    is_finished: bool,
    steering: Steering,
}

/// Follows one output through a [`CompiledGrammar`], and says which tokens may come next.
///
/// A call that fails, or that returns `false`, changes nothing.
#[derive(Debug)]
pub struct Matcher {
    grammar: CompiledGrammar,
    /// The request's stop tokens that are not the vocabulary's.
    added_stops: Arc<[TokenId]>,
    /// Replaces the grammar's estimates, if its completions might use one of those tokens.
    own_estimates: Option<Arc<Estimates>>,
    state: State,
    buffers: Box<Buffers>,
}

#[derive(Clone, Debug)]
struct State {
    items: Vec<Item>,
    now: Moment,
    arena: Arena,
    /// The state before each accepted call, with where its items start in `past_items`.
    past: Log<(Moment, u32)>,
    past_items: Log<Item>,
    /// The symbols that [`Steering`] points into.
    symbols: Log<Symbol>,
}

#[derive(Debug, Default)]
struct Buffers {
    scratch: Scratch,
    next_items: Vec<Item>,
    workspace: Workspace,
    /// Whether the workspace holds the mask of the current items. Within a long string it stays so.
    mask_is_current: bool,
    steered: Option<steering::Steered>,
    /// No token of the workspace's mask leaves a cost to finish above this.
    dearest: Option<u64>,
}

impl Compiled {
    #[inline]
    fn parser<'a>(&'a self, arena: &'a mut Arena, scratch: &'a mut Scratch) -> Parser<'a> {
        let (vocabulary, fuel) = (&self.shared.vocabulary, Meter::mask(&self.shared.limits));
        Parser {
            program: &self.program,
            vocabulary,
            paths: &self.shared.paths,
            arena,
            scratch,
            fuel,
            unsure: Reliance::None,
            on_keys: Reliance::None,
            oldest_frame: NONE,
        }
    }
}

impl CompiledGrammar {
    /// A matcher at the start of a new output.
    pub fn matcher(&self) -> Matcher {
        Matcher::new(self.clone())
    }

    /// A matcher that steers so that a valid output and its stop token fit in `max_tokens` tokens.
    pub fn matcher_with_budget(&self, max_tokens: usize) -> Result<Matcher, Error> {
        let mut matcher = self.matcher();
        matcher.set_budget(max_tokens)?;
        Ok(matcher)
    }
}

impl Matcher {
    fn new(grammar: CompiledGrammar) -> Self {
        let mut items = Vec::with_capacity(USUAL_ITEMS);
        items.push(Item::start(grammar.0.program.start));
        let state = State {
            items,
            now: Moment::default(),
            arena: Arena::with_room(USUAL_STEPS),
            past: Log::with_capacity(USUAL_STEPS),
            past_items: Log::with_capacity(USUAL_STEPS),
            symbols: Log::default(),
        };
        let (next_items, workspace) = (Vec::with_capacity(USUAL_ITEMS), Workspace::with_room());
        Self {
            grammar,
            added_stops: Arc::default(),
            own_estimates: None,
            state,
            buffers: Box::new(Buffers { next_items, workspace, ..Buffers::default() }),
        }
    }

    /// The vocabulary that masks are for.
    pub fn vocabulary(&self) -> &Vocabulary {
        self.grammar.vocabulary()
    }

    /// Runs `work` on a parser and the current items, and then forgets what it added to the arena.
    #[inline]
    pub(crate) fn speculate<T>(
        &mut self,
        work: impl FnOnce(&mut Parser, &[Item], &mut Workspace) -> T,
    ) -> T {
        let Buffers { scratch, workspace, .. } = &mut *self.buffers;
        let result = work(
            &mut self.grammar.0.parser(&mut self.state.arena, scratch),
            &self.state.items,
            workspace,
        );
        self.state.arena.truncate(self.state.now.extent);
        result
    }

    /// Sets bit `t % 32` of word `t / 32` if token `t` may come next, and clears every other bit.
    /// Once the output is finished, only stop tokens may.
    pub fn fill_bitmask(&mut self, row: &mut [u32]) -> Result<(), Error> {
        self.fill(row, Effort::Full).map(drop)
    }

    /// As [`Matcher::fill_bitmask`], but returns false, with `row` untouched, rather than take long.
    #[doc(hidden)]
    pub fn try_fill_bitmask(&mut self, row: &mut [u32]) -> Result<bool, Error> {
        self.fill(row, Effort::Quick)
    }

    #[inline]
    pub(crate) fn fill(&mut self, row: &mut [u32], effort: Effort) -> Result<bool, Error> {
        let (words, given) = (self.vocabulary().bitmask_words(), row.len());
        let Some((row, padding)) = row.split_at_mut_checked(words) else {
            return Err(Error::InvalidArgument(format!(
                "a bitmask row needs {words} words for this vocabulary, not {given}"
            )));
        };
        if self.is_finished() {
            row.fill(0);
            self.vocabulary().stop_token_ids().iter().for_each(|&stop| set_bit(row, stop));
        } else if self.is_steered() {
            if !self.fill_steered(row, effort)? {
                return Ok(false);
            }
        } else if self.update_mask(effort)? {
            self.write_mask(row);
        } else {
            return Ok(false);
        }
        if !self.added_stops.is_empty() {
            self.place_added_stops(row)?;
        }
        if !padding.is_empty() {
            padding.fill(0);
        }
        Ok(true)
    }

    #[inline]
    fn write_mask(&self, row: &mut [u32]) {
        self.buffers.workspace.mask.write(&self.grammar.0.program, row);
    }

    #[inline]
    fn update_mask(&mut self, effort: Effort) -> Result<bool> {
        let (compiled, buffers) = (&*self.grammar.0, &mut *self.buffers);
        if buffers.mask_is_current {
            return Ok(true);
        }
        let mut parser = compiled.parser(&mut self.state.arena, &mut buffers.scratch);
        let is_done = Search::new(
            &mut parser,
            &compiled.shared,
            &compiled.mask_cache,
            &mut buffers.workspace,
            effort,
        )
        .run(&self.state.items);
        self.state.arena.truncate(self.state.now.extent);
        buffers.mask_is_current = is_done? == Progress::Done;
        buffers.dearest = None;
        Ok(buffers.mask_is_current)
    }

    /// Adds `token` to the output if it may come next. A finished output takes further stop tokens.
    pub fn accept_token(&mut self, token: TokenId) -> Result<bool, Error> {
        self.vocabulary().check(token)?;
        let is_added_stop = self.added_stops.contains(&token);
        let is_stop = is_added_stop || self.vocabulary().is_stop(token);
        let mut steering = self.state.now.steering.without_witness();
        if self.is_finished() {
            return Ok(is_stop && self.advance(true, steering, |_, _| Ok(()))?);
        }
        if is_added_stop && self.may_stop()? {
            let read = |parser: &mut Parser, items: &mut _| read_added_stop(parser, items, token);
            return Ok(self.advance(true, steering, read)?);
        }
        if self.is_steered() {
            let Some(next) = self.steer(token)? else { return Ok(false) };
            steering = next;
        }
        Ok(self.advance(is_stop, steering, |parser, items| match is_added_stop {
            true => read_added_stop(parser, items, token),
            false => parser.read_token(items, token),
        })?)
    }

    /// Adds `bytes` to the output if they may all come next. A matcher with a budget refuses, since
    /// it cannot tell how many tokens they are.
    pub fn accept_bytes(&mut self, bytes: &[u8]) -> Result<bool, Error> {
        if self.state.now.steering.max_tokens.is_some() {
            return Err(Error::InvalidArgument(
                "a matcher with max_tokens accepts only tokens, not bytes".into(),
            ));
        }
        let steering = self.state.now.steering.after_text(&self.state.symbols, bytes);
        match steering.filter(|_| !self.is_finished() || bytes.is_empty()) {
            Some(steering) => Ok(self.advance(self.is_finished(), steering, |parser, items| {
                parser.read_bytes(items, bytes)
            })?),
            None => Ok(false),
        }
    }

    /// Moves on to the items that `read` leaves, if there are any.
    #[inline]
    fn advance(
        &mut self,
        is_finished: bool,
        steering: Steering,
        read: impl FnOnce(&mut Parser, &mut Vec<Item>) -> Result<()>,
    ) -> Result<bool> {
        let (state, buffers) = (&mut self.state, &mut *self.buffers);
        buffers.next_items.clone_from(&state.items);
        let outcome = read(
            &mut self.grammar.0.parser(&mut state.arena, &mut buffers.scratch),
            &mut buffers.next_items,
        );
        if outcome.is_err() || buffers.next_items.is_empty() {
            state.arena.truncate(state.now.extent);
            return outcome.map(|()| false);
        }
        let first_item = state.past_items.len();
        state.past_items.extend_from_slice(&state.items);
        state.past.push((state.now, first_item));
        if state.past.len() % STEPS_PER_FREEZE == 0 {
            state.past.freeze();
            state.past_items.freeze();
            state.symbols.freeze();
            state.arena.freeze();
        }
        state.now = Moment { extent: state.arena.extent(), is_finished, steering };
        buffers.mask_is_current = buffers.mask_is_current
            && state.items == buffers.next_items
            && self.grammar.0.shared.paths.take(FastPath::SameItems);
        buffers.steered = None;
        std::mem::swap(&mut state.items, &mut buffers.next_items);
        Ok(true)
    }

    /// How many of `tokens`, from the first, would be accepted one after another.
    pub fn validate_tokens(&mut self, tokens: &[TokenId]) -> Result<usize, Error> {
        tokens.iter().try_for_each(|&token| self.vocabulary().check(token))?;
        let start = self.state.past.len();
        let refused = tokens
            .iter()
            .map(|&token| self.accept_token(token))
            .find(|outcome| !matches!(outcome, Ok(true)));
        let accepted = (self.state.past.len() - start) as usize;
        self.rollback(accepted)?;
        refused.transpose().map(|_| accepted)
    }

    /// Undoes the last `count` successful accept calls.
    pub fn rollback(&mut self, count: usize) -> Result<(), Error> {
        let (accepted, state) = (self.state.past.len() as usize, &mut self.state);
        let Some(kept) = accepted.checked_sub(count).map(|kept| kept as u32) else {
            return Err(Error::InvalidArgument(format!(
                "cannot roll back {count} steps: only {accepted} were accepted"
            )));
        };
        if count > 0 {
            let (moment, first_item) = state.past[kept];
            let end = if count == 1 { state.past_items.len() } else { state.past[kept + 1].1 };
            state.items.clear();
            state.items.extend(state.past_items.range(first_item..end));
            state.past_items.truncate(first_item);
            state.past.truncate(kept);
            state.arena.truncate(moment.extent);
            state.symbols.truncate(moment.steering.end());
            state.now = moment;
            self.forget_masks();
        }
        Ok(())
    }

    fn forget_masks(&mut self) {
        (self.buffers.mask_is_current, self.buffers.steered) = (false, None);
    }

    /// An independent matcher in the same state, with the same history.
    pub fn fork(&self) -> Self {
        let (grammar, added_stops) = (self.grammar.clone(), self.added_stops.clone());
        let (own_estimates, state) = (self.own_estimates.clone(), self.state.clone());
        Self { grammar, added_stops, own_estimates, state, buffers: Box::default() }
    }

    /// Goes back to the start of a new output, with the budget that it had there.
    pub fn reset(&mut self) {
        let first = if self.state.past.len() == 0 { self.state.now } else { self.state.past[0].0 };
        self.state = self.grammar.matcher().state;
        self.state.now.steering.max_tokens = first.steering.max_tokens;
        self.forget_masks();
    }

    /// Whether a stop token may come now.
    pub fn is_complete(&mut self) -> Result<bool, Error> {
        Ok(self.may_stop()?)
    }

    /// Whether a stop token was accepted.
    pub fn is_finished(&self) -> bool {
        self.state.now.is_finished
    }

    #[doc(hidden)]
    pub fn output_len(&self) -> usize {
        self.state.arena.output.len() as usize
    }

    /// As much of `range` as the output has.
    #[doc(hidden)]
    pub fn output(&self, range: Range<usize>) -> Vec<u8> {
        let clip = |offset: usize| offset.min(self.output_len()) as u32;
        self.state.arena.output.range(clip(range.start)..clip(range.end)).collect()
    }
}
