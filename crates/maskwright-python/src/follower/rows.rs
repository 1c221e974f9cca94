//! Keeps matchers in step with rows of token ids, which a decoding strategy rewrites as it likes.

use maskwright::{Error, Matcher, TokenId};
use rustc_hash::FxHashMap;

/// One row's output, and a matcher that has accepted as much of it as it could.
pub struct Row {
    pub matcher: Matcher,
    /// Which of the processor's constraints the matcher is for.
    pub constraint: usize,
    pub output: Vec<i64>,
    pub accepted: usize,
}

impl Row {
    /// False after a stop token, and after a masked one: padding, a bad draft or a dead beam.
    pub fn is_live(&self) -> bool {
        self.accepted == self.output.len() && !self.matcher.is_finished()
    }

    fn fork(&self) -> Self {
        Self { matcher: self.matcher.fork(), output: self.output.clone(), ..*self }
    }

    /// Replaces all but the first `kept` tokens of the output with `rest`.
    fn rewrite(&mut self, kept: usize, rest: &[i64]) -> Result<(), Error> {
        self.matcher.rollback(self.accepted.saturating_sub(kept))?;
        self.accepted = self.accepted.min(kept);
        self.output.truncate(kept);
        self.output.extend_from_slice(rest);
        let ids = 0..self.matcher.vocabulary().size() as i64;
        for token in &self.output[self.accepted..] {
            if !(ids.contains(token) && self.matcher.accept_token(TokenId(*token as u32))?) {
                break;
            }
            self.accepted += 1;
        }
        Ok(())
    }
}

/// The rows of one generation. A matcher follows the generated tokens, never a row's position.
pub struct Rows {
    pub rows: Vec<Row>,
    prompts: Vec<Vec<i64>>,
}

impl Rows {
    /// The prompts are of one length, and their number is a multiple of that of `starts`. Beams and
    /// return sequences repeat each prompt's row consecutively.
    pub fn new(starts: &[&Matcher], prompts: &[&[i64]]) -> Self {
        let row = |index: usize| {
            let constraint = index / (prompts.len() / starts.len());
            Row { matcher: starts[constraint].fork(), constraint, output: Vec::new(), accepted: 0 }
        };
        Self {
            rows: (0..prompts.len()).map(row).collect(),
            prompts: prompts.iter().map(|prompt| prompt.to_vec()).collect(),
        }
    }

    /// Moves to `sequences`, or returns false if they do not start with the prompts.
    ///
    /// Each sequence lacks its first `skipped` ids, which the caller knows to be unchanged.
    pub fn follow(&mut self, sequences: &[&[i64]], skipped: usize) -> Result<bool, Error> {
        let prompt_length = self.prompts[0].len();
        let (compared, known) =
            (prompt_length.saturating_sub(skipped), skipped.saturating_sub(prompt_length));
        let has_prompt = |(sequence, prompt): (&&[i64], &Vec<i64>)| {
            sequence.starts_with(&prompt[prompt_length - compared..])
        };
        if sequences.len() != self.rows.len()
            || known > self.rows[0].output.len()
            || !sequences.iter().zip(&self.prompts).all(has_prompt)
        {
            return Ok(false);
        }
        let outputs = Vec::from_iter(sequences.iter().map(|sequence| &sequence[compared..]));
        let shared = |(row, output): (&Row, &&[i64])| shared_length(&row.output[known..], output);
        let mut kept = Vec::from_iter(self.rows.iter().zip(&outputs).map(shared));
        if known == 0 {
            self.swap_in_parents(&outputs, &mut kept);
        }
        // A row that fails does not hold up the others, so the outputs stay of one length.
        let mut outcome = Ok(true);
        for ((row, output), kept) in self.rows.iter_mut().zip(outputs).zip(kept) {
            outcome = row.rewrite(known + kept, &output[kept..]).and(outcome);
        }
        outcome
    }

    /// Beam search continues a row from any other. Forking that one saves reading its tokens again.
    fn swap_in_parents(&mut self, outputs: &[&[i64]], kept: &mut [usize]) {
        let length = self.rows[0].output.len();
        if self.rows.len() == 1 || outputs[0].len() < length || kept.iter().all(|&n| n == length) {
            return;
        }
        let parents = self.rows.iter().map(|row| ((row.constraint, &row.output[..]), row));
        let parents = FxHashMap::from_iter(parents);
        let moved = self.rows.iter().enumerate().filter(|&(index, _)| kept[index] < length);
        let forks = Vec::from_iter(moved.filter_map(|(index, row)| {
            Some((index, parents.get(&(row.constraint, &outputs[index][..length]))?.fork()))
        }));
        for (index, fork) in forks {
            (self.rows[index], kept[index]) = (fork, length);
        }
    }
}

/// The length of the longest prefix of both.
fn shared_length(old: &[i64], new: &[i64]) -> usize {
    // The usual case is one `memcmp`.
    if new.starts_with(old) {
        return old.len();
    }
    old.iter().zip(new).take_while(|(old, new)| old == new).count()
}
