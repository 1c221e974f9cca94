//! A readable text of one terminal: a made-up word or number, and then a short way to an end.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use fastrand::Rng;
use rustc_hash::FxHashSet;

use crate::regular::{Automaton, StateId, Window};
use crate::work::Meter;
use crate::{GrammarError, Result};

/// With fewer letters to choose from, they are no word but a part of a number, such as its `e`.
const FEWEST_LETTERS: usize = 6;
/// With this many, they are a word and not hexadecimal digits.
const WORD_LETTERS: usize = 20;

/// One terminal may be a whole object, as a unique item is.
const MOST_WORDS: usize = 6;

/// An automaton's state, and the bounds on what it may still count.
type Position = (StateId, Window);

pub(super) struct Writer<'w> {
    pub automaton: &'w Automaton,
    pub random: &'w mut Rng,
    pub meter: &'w mut Meter,
}

impl Writer<'_> {
    /// A text, and whether a space may follow as part of it. Its words are about `size` times the
    /// usual length, and up to this many `turns` take it off the shortest way where no word can come.
    pub fn text(
        &mut self,
        window: Window,
        size: usize,
        mut turns: usize,
    ) -> Result<(Vec<u8>, bool)> {
        let (mut text, mut position) = (Vec::new(), (self.automaton.start(), window));
        for words_left in (0..MOST_WORDS).rev() {
            position = self.word(position, size, &mut turns, &mut text)?;
            // The way to an end may pass the place for another word, such as an object's next value.
            let mut is_finished = true;
            for (byte, next) in self.way_to_an_end(position)? {
                self.push(&mut text, position, byte, next)?;
                position = next;
                let first = self.automaton.state(next.0).first.iter();
                if size > 0
                    && words_left > 0
                    && !byte.is_ascii_alphanumeric()
                    && byte.is_ascii()
                    && first.filter(u8::is_ascii_lowercase).count() >= WORD_LETTERS
                {
                    is_finished = false;
                    break;
                }
            }
            if is_finished {
                break;
            }
        }
        let spaced = self.automaton.step(position.0, position.1, b' ')?;
        Ok((text, spaced.is_some_and(|it| self.may_end(it))))
    }

    /// Some text that is not `taken`, if there is one. It follows a taken text until it can turn off.
    pub fn text_outside(
        &mut self,
        window: Window,
        taken: &BTreeSet<Vec<u8>>,
    ) -> Result<Option<Vec<u8>>> {
        let mut pending = vec![(Vec::new(), (self.automaton.start(), window))];
        while let Some((mut text, position)) = pending.pop() {
            self.meter.spend(8 + text.len() / 8)?;
            if self.may_end(position) && !taken.contains(&text) {
                return Ok(Some(text));
            } else if !taken.range(text.clone()..).next().is_some_and(|it| it.starts_with(&text)) {
                text.extend(self.way_to_an_end(position)?.into_iter().map(|step| step.0));
                return Ok(Some(text));
            }
            let mut steps = self.steps(position)?;
            steps.sort_unstable_by_key(|&(byte, _)| Reverse((ugliness(byte), byte)));
            pending.extend(steps.into_iter().map(|(byte, to)| ([&text[..], &[byte]].concat(), to)));
        }
        Ok(None)
    }

    /// Adds `byte`, which leads `from` one position `to` another, in its most readable form.
    fn push(&mut self, text: &mut Vec<u8>, from: Position, byte: u8, to: Position) -> Result<()> {
        let automaton = self.automaton;
        let step = |(state, window): Position, byte| automaton.step(state, window, byte);
        let last = text.last().copied().unwrap_or(b' ');
        // A space that changes nothing parts two keywords. In free text, no byte changes anything.
        if (byte.is_ascii_alphanumeric() || last == b',')
            && wants_space(last, byte)
            && let Some(spaced) = step(from, b' ')?
            && spaced.0 != to.0
            && step(spaced, byte)? == Some(to)
        {
            text.push(b' ');
        }
        // A lone letter after a digit, such as the `T` in a time, is usually a capital.
        let letters = automaton.state(from.0).first.iter().filter(u8::is_ascii_lowercase);
        let is_capital = last.is_ascii_digit()
            && letters.count() == 1
            && step(from, byte.to_ascii_uppercase())? == Some(to);
        text.push(if is_capital { byte.to_ascii_uppercase() } else { byte });
        Ok(())
    }

    /// Adds a word or a number to `text`, and returns the position after it.
    fn word(
        &mut self,
        mut position: Position,
        size: usize,
        turns: &mut usize,
        text: &mut Vec<u8>,
    ) -> Result<Position> {
        let mut wanted = size * self.random.usize(4..=8);
        while wanted > 0 || position.1.min > 0 {
            let steps = self.steps(position)?;
            // Where only one character can come, such as a quote, the word has not begun.
            let step = if steps.len() == 1 && !self.may_end(position) {
                Some(steps[0])
            } else if let Some(step) = self.next_in_word(&steps, text.last().copied()) {
                // Numbers are kept shorter than words.
                wanted = wanted.saturating_sub(if step.0.is_ascii_digit() { 3 } else { 1 });
                Some(step)
            } else if *turns > 0 {
                *turns -= 1;
                let onward = steps
                    .into_iter()
                    .filter(|it| it.0.is_ascii_graphic() && !b"]}".contains(&it.0));
                self.random.choice(Vec::from_iter(onward))
            } else {
                None
            };
            let Some((byte, next)) = step else { break };
            self.push(text, position, byte, next)?;
            position = next;
        }
        Ok(position)
    }

    fn may_end(&self, (state, window): Position) -> bool {
        self.automaton.state(state).accepting && window.min == 0
    }

    /// Each byte that can come next, and where it leads.
    fn steps(&mut self, (state, window): Position) -> Result<Vec<(u8, Position)>> {
        let mut steps = Vec::new();
        for byte in self.automaton.state(state).first.iter() {
            self.meter.spend(1)?;
            steps.extend(self.automaton.step(state, window, byte)?.map(|next| (byte, next)));
        }
        Ok(steps)
    }

    /// Draws a letter or a digit, with vowels and consonants in turn. `None` if none can come.
    fn next_in_word(
        &mut self,
        steps: &[(u8, Position)],
        last: Option<u8>,
    ) -> Option<(u8, Position)> {
        let count = |test: fn(&u8) -> bool| steps.iter().filter(|step| test(&step.0)).count();
        let (small, capitals) = (count(u8::is_ascii_lowercase), count(u8::is_ascii_uppercase));
        let (letters, digits) = (small.max(capitals), count(u8::is_ascii_digit));
        let is_vowel = |byte: u8| b"aeiou".contains(&byte.to_ascii_lowercase());
        let weight = |byte: u8| match byte {
            b'0'..=b'9' if letters < WORD_LETTERS => 10,
            b'.' if digits > 0 && letters < FEWEST_LETTERS => 30,
            b'-' if digits > 0 && letters == 0 && last.is_none() => 10,
            b'A'..=b'Z' if small >= capitals => 0,
            _ if !byte.is_ascii_alphabetic() || (digits > 0 && letters < FEWEST_LETTERS) => 0,
            _ if letters < WORD_LETTERS => 10,
            _ if last.is_some_and(is_vowel) == is_vowel(byte)
                && last.is_some_and(|it| it.is_ascii_alphabetic()) =>
            {
                0
            }
            _ => 10,
        };
        let total: u32 = steps.iter().map(|step| weight(step.0)).sum();
        let mut left = self.random.u32(..total.max(1));
        steps
            .iter()
            .copied()
            .find(|step| left.checked_sub(weight(step.0)).map(|rest| left = rest).is_none())
    }

    /// The steps of a short and plain way to an end, found by weighted A*.
    fn way_to_an_end(&mut self, start: Position) -> Result<Vec<(u8, Position)>> {
        // Each entry of `reached` is a position, the entry before it and the byte between them.
        let (mut reached, mut done) = (vec![(start, 0, 0)], FxHashSet::default());
        let mut open = BinaryHeap::from([Reverse((0, 0, 0))]);
        while let Some(Reverse((_, cost, index))) = open.pop() {
            let position = reached[index].0;
            if self.may_end(position) {
                let entries = std::iter::successors(Some(index), |&at| Some(reached[at].1));
                let steps =
                    entries.take_while(|&at| at > 0).map(|at| (reached[at].2, reached[at].0));
                return Ok(Vec::from_iter(steps).into_iter().rev().collect());
            } else if !done.insert(position) {
                continue;
            }
            let mut steps: Vec<_> = self
                .steps(position)?
                .into_iter()
                .map(|(byte, next)| (ugliness(byte) + self.random.u64(..8), byte, next))
                .collect();
            steps.sort_unstable_by_key(|&(cost, _, (state, _))| (state, cost));
            steps.dedup_by_key(|step| step.2);
            for (own, byte, next) in steps {
                let left = u64::from(self.automaton.state(next.0).shortest.max(next.1.min));
                open.push(Reverse((cost + own + 2 * PLAIN * left, cost + own, reached.len())));
                reached.push((next, index, byte));
            }
        }
        Err(GrammarError::invalid("no text matches the grammar"))
    }
}

/// Whether a reader expects a space between these two bytes, where the grammar has room for one.
pub(super) fn wants_space(last: u8, next: u8) -> bool {
    let is_word = |byte: u8, others: &[u8]| byte.is_ascii_alphanumeric() || others.contains(&byte);
    !next.is_ascii_whitespace()
        && (b",:;".contains(&last) || (is_word(last, b")]'\"*") && is_word(next, b"'\"*")))
}

/// What a lowercase letter or a digit costs on the way to an end.
const PLAIN: u64 = 16;

fn ugliness(byte: u8) -> u64 {
    match byte {
        b'a'..=b'z' | b'0'..=b'9' | b' ' => PLAIN,
        b'A'..=b'Z' | b'\n' => PLAIN + 8,
        b'!'..=b'~' if byte != b'\\' => PLAIN + 12,
        _ => 3 * PLAIN,
    }
}
