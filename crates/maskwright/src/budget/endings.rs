//! Finishes a terminal in few tokens.
//!
//! A search finds a short text, and tokens are then chosen for the states that it passes rather
//! than for its bytes, so `[а-я]{20}` ends in Russian words. Owed characters are not searched for:
//! the search stops at a state that some tokens lead back to, and *pads* with those.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use maskwright_grammar::regular::{ByteSet, StateId, Window};
use maskwright_grammar::work::Meter;
use rustc_hash::{FxHashMap, FxHashSet};

use super::ENDLESS;
use super::bounds::ending_at_most;
use super::spelling::{Avoided, Speller};
use crate::program::CompiledTerminal;
use crate::store::Stored;
use crate::tables::SharedAutomaton;
use crate::vocabulary::Trie;
use crate::{Result, TokenId};

/// The trie nodes of each depth that the search for long tokens goes on from. It then takes about
/// a twentieth of a walk over all tokens.
const BEAM_WIDTH: usize = 24;
/// A shorter text is a token or two however it is spelled.
const SHORTEST_RESPELLED: usize = 6;

/// Letters and digits come first: they are harmless, and make the longest tokens.
fn preference(&byte: &u8) -> impl Ord + use<> {
    (!byte.is_ascii_lowercase(), !byte.is_ascii_alphanumeric(), byte < b' ', byte)
}

fn in_preferred_order(bytes: impl Iterator<Item = u8>) -> Vec<u8> {
    let mut bytes = Vec::from_iter(bytes);
    bytes.sort_unstable_by_key(preference);
    bytes
}

/// Tokens that finish a terminal, and what they add to its count.
#[derive(Debug)]
pub(super) struct Ending {
    pub tokens: Vec<TokenId>,
    count: u32,
}

impl Stored for Ending {
    type Key = (u64, StateId, Window, Avoided);

    fn weight(self: &Arc<Self>, _: &Self::Key) -> usize {
        size_of_val(&self.tokens[..])
    }
}

/// The first texts of a terminal, as [`Speller::each_ending`] offers them, each with its tokens.
#[derive(Debug)]
struct FirstTexts(Vec<(Vec<u8>, Vec<TokenId>)>);

impl Stored for FirstTexts {
    /// The number says how many were asked for.
    type Key = (u64, Window, usize, Avoided);

    fn weight(self: &Arc<Self>, _: &Self::Key) -> usize {
        let contents = self.0.iter().map(|(text, tokens)| text.len() + size_of_val(&tokens[..]));
        size_of_val(&self.0[..]) + contents.sum::<usize>()
    }
}

/// Some long tokens that one state takes, by the state and the count that they lead to.
#[derive(Debug)]
struct Strides(FxHashMap<(StateId, u32), TokenId>);

impl Stored for Strides {
    type Key = (u64, StateId, Avoided);

    fn weight(self: &Arc<Self>, _: &Self::Key) -> usize {
        self.0.capacity() * size_of::<(StateId, u32, TokenId)>()
    }
}

/// Tokens that lead from a state back to it, by their counts. The last one counts 1.
pub(super) struct Padding(Vec<(Reverse<u32>, TokenId)>);

impl Padding {
    pub fn longest(&self) -> u32 {
        self.0[0].0.0
    }

    /// Tokens, and how often to write each, that count `owed` in all.
    pub fn runs(&self, mut owed: u32) -> impl Iterator<Item = (TokenId, usize)> {
        self.0.iter().map(move |&(Reverse(count), token)| {
            let times = owed / count;
            owed %= count;
            (token, times as usize)
        })
    }
}

/// Where a text has come after `byte`.
#[derive(Clone, Copy)]
struct Step {
    previous: Option<usize>,
    byte: u8,
    state: StateId,
    window: Window,
    count: u32,
}

impl Speller<'_> {
    /// Finishes the text from `state`, which must fit `window`.
    pub fn ending(
        &self,
        automaton: &SharedAutomaton,
        state: StateId,
        window: Window,
    ) -> Result<Arc<Ending>> {
        let within = |window| {
            let key = (automaton.id, state, window, self.avoided.clone());
            self.shared.store.get_or_build(key, |_| self.find_ending(automaton, state, window))
        };
        // An upper bound seldom matters, and without it one ending serves every count.
        let ending = within(Window { max: u32::MAX, ..window })?;
        if ending.count <= window.max { Ok(ending) } else { within(window) }
    }

    fn find_ending(
        &self,
        automaton: &SharedAutomaton,
        state: StateId,
        window: Window,
    ) -> Result<Ending> {
        // The very shortest text that meets several lookaheads is costly to find. Any will do that
        // keeps to the bounds, which the shortest always does.
        let may_dive = window == Window::ANY && !automaton.is_shortest_exact();
        let (mut path, padding) = self.search(automaton, state, window, may_dive)?;
        if may_dive {
            let longest = automaton.longest_finish()?.map_or(ENDLESS, u64::from);
            if path.len() as u64 - 1 > longest.min(ending_at_most(automaton, state, window)?) {
                path = self.search(automaton, state, window, false)?.0;
            }
        }
        let Step { state, window, mut count, .. } = path[path.len() - 1];
        let mut tokens = self.cover(automaton, &path)?;
        if let Some(padding) = padding {
            let owed = window.min.saturating_sub(automaton.fewest(state)?);
            Meter::mask(&self.shared.limits).spend(8 * (owed / padding.longest()) as usize)?;
            tokens.extend(padding.runs(owed).flat_map(|run| std::iter::repeat_n(run.0, run.1)));
            let window = Window { min: 0, ..window.after(owed).unwrap_or(window) };
            let rest = self.ending(automaton, state, window)?;
            tokens.extend(&rest.tokens);
            count += owed + rest.count;
        }
        Ok(Ending { tokens, count })
    }

    /// The bytes to the end of the text or, while characters are owed, to some padding. This is A*,
    /// and finds the fewest, unless it `dives` after an estimate that may be too high.
    fn search(
        &self,
        automaton: &SharedAutomaton,
        state: StateId,
        window: Window,
        dives: bool,
    ) -> Result<(Vec<Step>, Option<Padding>)> {
        let mut fuel = Meter::mask(&self.shared.limits);
        let mut steps = vec![Step { previous: None, byte: 0, state, window, count: 0 }];
        let mut open = BinaryHeap::from([(Reverse(0), 0, Reverse(0))]);
        let mut fewest_bytes = FxHashMap::from_iter([((state, window), 0)]);
        loop {
            let (_, len, Reverse(index)) = open.pop().expect("a state that fits can finish");
            let Step { state, window, count, .. } = steps[index];
            let padding = if window.min > 0 { self.padding(automaton, state)? } else { None };
            if padding.is_some() || (window.min == 0 && automaton.state(state).accepting) {
                let path =
                    std::iter::successors(Some(steps[index]), |it| Some(steps[it.previous?]));
                return Ok((Vec::from_iter(path).into_iter().rev().collect(), padding));
            }
            let classes = automaton.classes_among(automaton.state(state).first);
            let samples = classes.filter_map(|class| class.iter().min_by_key(preference));
            for byte in in_preferred_order(samples) {
                fuel.spend(8)?;
                let Some((state, window)) = automaton.step(state, window, byte)? else { continue };
                let (known, next) = (
                    fewest_bytes.entry((state, window)).or_insert(u64::MAX),
                    automaton.state(state),
                );
                if len + 1 < *known {
                    *known = len + 1;
                    let rest = match automaton.quote_ending(state, window)? {
                        Some(bytes) => bytes.into(),
                        None if dives => 2 * u64::from(automaton.guess_finish(state)?),
                        None => next.shortest.max(window.min).into(),
                    };
                    open.push((Reverse(len + 1 + rest), len + 1, Reverse(steps.len())));
                    let count = count + u32::from(next.counts);
                    steps.push(Step { previous: Some(index), byte, state, window, count });
                }
            }
        }
    }

    /// Tokens that lead from the start of `path` to its end, each as far along it as can be.
    fn cover(&self, automaton: &SharedAutomaton, path: &[Step]) -> Result<Vec<TokenId>> {
        let text = Vec::from_iter(path[1..].iter().map(|step| step.byte));
        let places = FxHashMap::from_iter(path.iter().map(|it| (it.state, it.count)).zip(0..));
        let (mut tokens, mut at) = (Vec::new(), 0);
        while at < text.len() {
            let (len, token) = self.longest_prefix(&text[at..]);
            let mut best = (at + len, true, token);
            if text.len() - at >= SHORTEST_RESPELLED
                && self.has_longer_token(automaton.state(path[at].state).first, len)
            {
                for (&(state, count), &token) in &self.strides(automaton, path[at].state)?.0 {
                    let place = places.get(&(state, path[at].count + count));
                    best = best.max((place.copied().unwrap_or(0), false, token));
                }
            }
            tokens.push(best.2);
            at = best.0;
        }
        Ok(tokens)
    }

    /// Whether a token that starts with one of `bytes` has more than `len` bytes. For digits, mostly
    /// none has. That spares a `multipleOf` a thousand new remainders for each one that it is at.
    fn has_longer_token(&self, bytes: ByteSet, len: usize) -> bool {
        let trie = self.shared.vocabulary.trie();
        let mut children = bytes.iter().filter_map(|byte| trie.node(Trie::ROOT).child(byte));
        children.any(|child| trie.node(child).height as usize >= len)
    }

    /// The padding at `state`, if it has some for every count.
    pub fn padding(&self, automaton: &SharedAutomaton, state: StateId) -> Result<Option<Padding>> {
        if !automaton.state(state).counts {
            return Ok(None);
        }
        let strides = self.strides(automaton, state)?;
        let loops = strides.0.iter().filter(|(end, _)| end.0 == state);
        let mut loops = Vec::from_iter(loops.map(|(end, &token)| (Reverse(end.1), token)));
        loops.sort_unstable();
        Ok(strides.0.contains_key(&(state, 1)).then_some(Padding(loops)))
    }

    /// A beam search down the trie, toward its longest tokens.
    fn strides(&self, automaton: &SharedAutomaton, state: StateId) -> Result<Arc<Strides>> {
        self.shared.store.get_or_build((automaton.id, state, self.avoided.clone()), |_| {
            let (trie, mut strides) = (self.shared.vocabulary.trie(), FxHashMap::default());
            let mut fuel = Meter::mask(&self.shared.limits);
            let mut level = vec![(trie.node(Trie::ROOT), state, 0)];
            // In a quote no state comes again, and only one text leads to each.
            while !level.is_empty() && !automaton.is_quote() {
                for (node, state, count) in std::mem::take(&mut level) {
                    let from = automaton.state(state);
                    for byte in (node.children & from.first).iter() {
                        let state = automaton.next(from, byte)?;
                        if let Some(child) = node.child(byte).filter(|_| state != StateId::DEAD) {
                            let count = count + u32::from(automaton.state(state).counts);
                            level.push((trie.node(child), state, count));
                        }
                    }
                }
                fuel.spend(level.len())?;
                level.sort_by_key(|(node, ..)| Reverse(node.height));
                for &(node, state, count) in &level {
                    if let Some(token) = self.token_at(node) {
                        strides.entry((state, count)).or_insert(token);
                    }
                }
                level.truncate(BEAM_WIDTH);
            }
            Ok(Strides(strides))
        })
    }

    /// Offers `is_last` every way to finish from `state`, short ones first, until it returns true.
    ///
    /// Each is some bytes and then their [`Ending`], in the order of the bytes and tokens that this
    /// takes. So an ending that is not among texts of up to `n` bytes comes before any that takes
    /// over `n + 1` tokens more than the terminal's longest ending.
    pub fn each_ending(
        &self,
        automaton: &SharedAutomaton,
        state: StateId,
        window: Window,
        mut is_last: impl FnMut(&[u8], Vec<TokenId>) -> bool,
    ) -> Result<()> {
        let (mut fuel, mut offered) = (Meter::mask(&self.shared.limits), FxHashSet::default());
        let mut starts = vec![(Vec::new(), state, window, self.ending(automaton, state, window)?)];
        // By cost, the longer start first, and whether it has been offered and is now to be extended.
        let mut open = BinaryHeap::from([(Reverse(0), 0, Reverse(0), false)]);
        while let Some((Reverse(cost), len, Reverse(index), is_offered)) = open.pop() {
            let (start, state, window, ending) = starts[index].clone();
            if !is_offered {
                let text = [&start[..], &self.text_of(&ending.tokens)].concat();
                let tokens = self.tokenize(&start).chain(ending.tokens.iter().copied());
                fuel.spend(16 + text.len())?;
                if !offered.contains(&text) && is_last(&text, tokens.collect()) {
                    break;
                }
                offered.insert(text);
                open.push((Reverse(len + ending.tokens.len() + 1), len, Reverse(index), true));
                continue;
            }
            for byte in in_preferred_order(automaton.state(state).first.iter()) {
                fuel.spend(16 + cost)?;
                if let Some((state, window)) = automaton.step(state, window, byte)? {
                    let ending = self.ending(automaton, state, window)?;
                    let cost = len + 1 + ending.tokens.len();
                    open.push((Reverse(cost), len + 1, Reverse(starts.len()), false));
                    starts.push(([&start[..], &[byte]].concat(), state, window, ending));
                }
            }
        }
        Ok(())
    }

    /// As [`Speller::each_ending`] from the terminal's start. Every open object asks this of the
    /// same string, so the answers are stored.
    pub fn each_text(
        &self,
        CompiledTerminal { automaton, start, window, .. }: &CompiledTerminal,
        mut is_last: impl FnMut(&[u8], Vec<TokenId>) -> bool,
    ) -> Result<()> {
        let (mut offered, mut count) = (0, 1);
        loop {
            let key = (automaton.id, *window, count, self.avoided.clone());
            let FirstTexts(texts) = &*self.shared.store.get_or_build(key, |_| {
                let mut texts = Vec::new();
                self.each_ending(automaton, *start, *window, |text, tokens| {
                    texts.push((text.to_vec(), tokens));
                    texts.len() == count
                })?;
                Ok(FirstTexts(texts))
            })?;
            let mut new = texts.iter().skip(offered);
            if new.any(|(text, tokens)| is_last(text, tokens.clone())) || texts.len() < count {
                return Ok(());
            }
            (offered, count) = (count, 2 * count);
        }
    }

    pub fn text_of(&self, tokens: &[TokenId]) -> Vec<u8> {
        tokens.iter().flat_map(|&token| self.shared.vocabulary.text(token)).copied().collect()
    }
}
