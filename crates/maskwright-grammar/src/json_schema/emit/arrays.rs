//! Writes arrays: a plain list as a counted repetition, any other as a rule for each state.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::Emitter;
use super::punctuation::Sign;
use crate::ir::{Builder, ExprId};
use crate::json_schema::Values;
use crate::json_schema::fault::{Fault, Outcome};
use crate::json_schema::sets::{ArrayShape, SetId};
use crate::regular::Window;

pub(super) const BRACKETS: [Sign; 3] = [Sign::OpenArray, Sign::CloseArray, Sign::CloseEmptyArray];

/// Up to this minimum, `contains` guesses which items count, and so needs no complement.
const LARGEST_GUESSED_COUNT: u32 = 2;

/// What matters about the items written so far.
#[derive(Clone, PartialEq, Eq, Hash)]
struct State {
    /// Their number, up to the point past which it makes no difference.
    length: u32,
    /// For each `contains`, likewise, how many matched.
    matches: SmallVec<[u32; 2]>,
    /// Which of the distinct values they used.
    used: u32,
}

impl<'a> Emitter<'_, 'a> {
    pub(super) fn array(&mut self, shape: &ArrayShape<'a>, name: &str) -> Outcome<'a, ExprId> {
        if let Some((unique, source)) = shape.unique {
            let forbidden =
                shape.prefix.iter().chain([&shape.rest]).position(|&it| it == SetId::NOTHING);
            let most = forbidden.unwrap_or(usize::MAX).min(shape.count.max as usize);
            let written = match (unique, most > 1) {
                (true, true) if self.values() != Values::Json => {
                    self.unique_parameter_array(shape, source, name)
                }
                (true, true) => self.unique_array(shape, source, name),
                (true, false) => self.array_of_states(shape, None, name),
                (false, false) => Ok(Builder::NOTHING),
                (false, true) => Err(Fault::unsupported(
                    source,
                    "an array with a repeated item, as not, oneOf or if needs here, \
                     cannot be enforced",
                )),
            };
            match written {
                Ok(written) => return Ok(written),
                Err(fault) => self.sets.refuse(fault.or_at(Some(source)))?,
            }
        }
        if !shape.prefix.is_empty() || !shape.contains.is_empty() || shape.count.max == 0 {
            return self.array_of_states(shape, None, name);
        }
        let parts = [self.item(shape.rest, name)?, self.further_items(shape, 1, name)?];
        let items = self.builder.sequence(parts);
        Ok(self.bracketed(BRACKETS, items, shape.count.min == 0))
    }

    /// What may follow `length` items, once all that matters is the count.
    fn further_items(
        &mut self,
        shape: &ArrayShape<'a>,
        length: u32,
        name: &str,
    ) -> Outcome<'a, ExprId> {
        let Some(count) = shape.count.after(length) else {
            return Ok(Builder::NOTHING);
        };
        let parts = [self.sign(Sign::Comma), self.item(shape.rest, name)?];
        Ok(match self.builder.sequence(parts) {
            Builder::NOTHING if count.min == 0 => Builder::EMPTY,
            Builder::NOTHING => Builder::NOTHING,
            item => self.builder.repeat(item, count.min, count.most()),
        })
    }

    /// `distinct`: the sets, of one value each, from which items are taken without repeating.
    pub(super) fn array_of_states(
        &mut self,
        shape: &ArrayShape<'a>,
        distinct: Option<&[SetId]>,
        name: &str,
    ) -> Outcome<'a, ExprId> {
        let starts = shape.contains.iter().map(|contains| contains.from);
        let uniform = starts.fold(shape.prefix.len().max(1), usize::max) as u32;
        let horizon =
            if shape.count.max < u32::MAX { u32::MAX } else { uniform.max(shape.count.min) };
        let start = State { length: 0, matches: smallvec![0; shape.contains.len()], used: 0 };
        let first = self.builder.rule(name);
        let (mut calls, mut pending) =
            (FxHashMap::<State, ExprId>::default(), vec![(start, first)]);
        while let Some((state, rule)) = pending.pop() {
            let counts = || shape.contains.iter().map(|it| it.count).zip(&state.matches);
            let is_satisfied = counts().all(|(count, &matches)| count.contains(matches));
            let close =
                self.sign(if state.length == 0 { Sign::CloseEmptyArray } else { Sign::CloseArray });
            let is_settled = is_satisfied && counts().all(|(count, _)| count.max == u32::MAX);
            if is_settled && state.length >= uniform && distinct.is_none() {
                let parts = [self.further_items(shape, state.length, name)?, close];
                let body = self.builder.sequence(parts);
                self.builder.define(rule, body);
                continue;
            }
            let mut options = Vec::new();
            options.extend((is_satisfied && shape.count.contains(state.length)).then_some(close));
            let separator = if state.length == 0 { Builder::EMPTY } else { self.sign(Sign::Comma) };
            for (items, mut next) in self.next_items(shape, distinct, &state)? {
                let item = self.item(items, name)?;
                if item != Builder::NOTHING {
                    next.length = horizon.min(state.length + 1);
                    let call = *calls.entry(next).or_insert_with_key(|next| {
                        let rule = self.builder.rule(name);
                        pending.push((next.clone(), rule));
                        self.builder.call(rule)
                    });
                    options.push(self.builder.sequence([separator, item, call]));
                }
            }
            let body = self.builder.choice(options);
            self.builder.define(rule, body);
        }
        let parts = [self.sign(Sign::OpenArray), self.builder.call(first)];
        Ok(self.builder.sequence(parts))
    }

    /// Each kind of item that may come next, with its effect on `state` apart from the length.
    fn next_items(
        &mut self,
        shape: &ArrayShape<'a>,
        distinct: Option<&[SetId]>,
        state: &State,
    ) -> Outcome<'a, Vec<(SetId, State)>> {
        let index = state.length as usize;
        let item =
            if state.length < shape.count.max { shape.item(index) } else { return Ok(Vec::new()) };
        let mut kinds = Vec::from_iter(distinct.is_none().then(|| (item, state.clone())));
        for (bit, &value) in distinct.unwrap_or_default().iter().enumerate() {
            if state.used >> bit & 1 == 0 {
                kinds.push((
                    self.sets.and(item, value)?,
                    State { used: state.used | 1 << bit, ..state.clone() },
                ));
            }
        }
        for (which, contains) in
            shape.contains.iter().enumerate().filter(|(_, it)| index >= it.from)
        {
            let (Window { min, max }, matches) = (contains.count, state.matches[which]);
            if max == u32::MAX && matches >= min {
                continue;
            }
            for (items, state) in std::mem::take(&mut kinds) {
                self.sets.meter.spend(16)?;
                let matching = self.sets.and(items, contains.items)?;
                if matches < max && !self.sets.is_empty(matching)? {
                    let mut next = state.clone();
                    next.matches[which] += 1;
                    kinds.push((matching, next));
                }
                let is_guessed = max == u32::MAX && min <= LARGEST_GUESSED_COUNT;
                let uncounted = if is_guessed { SetId::ANY } else { contains.items.negated() };
                kinds.push((self.sets.and(items, uncounted)?, state));
            }
        }
        self.sets.meter.spend(8 * (1 + kinds.len()))?;
        Ok(kinds)
    }
}
