//! Drafts: tokens that are likely to come next, for the model to verify in one forward pass.
//!
//! A fork of the matcher runs ahead on the likeliest `guess`, a piece of text at a time, until the
//! chance that all pieces are right is too low. The text is then split into tokens. A wrong draft
//! costs only time, so the guesses need no proof; the matcher has the last word on the tokens.

mod guess;
mod layout;
mod repeats;

use crate::forced::Splitter;
use crate::{Error, Matcher, TokenId};
use guess::Guesser;

/// A token is drafted if it and all before it are at least this likely. Lower values save a few
/// more passes, but the model then verifies more wrong tokens than right ones.
const LEAST_CHANCE: f32 = 0.4;
/// Text is guessed for tokens of this many bytes. Few drafts have longer ones on average.
const BYTES_PER_TOKEN: usize = 6;
/// No model verifies more at once, and a repeat that is forced could go on without end.
const MOST_TOKENS: usize = 256;

impl Matcher {
    /// [`Matcher::draft`] looks for repeats in this many bytes at the end of its context, and at the
    /// end of the output.
    pub const DRAFT_CONTEXT_BYTES: usize = 1 << 16;

    /// Up to `count` tokens that are likely to come next: forced text, the next declared key, the
    /// layout so far, and text that repeats the output or `context`, such as the prompt.
    ///
    /// `encode` is as for [`Matcher::forced_tokens`]. The result always passes
    /// [`Matcher::validate_tokens`] and holds no stop token, and the state is unchanged.
    pub fn draft(
        &mut self,
        count: usize,
        context: &[u8],
        encode: &mut dyn FnMut(&str) -> Option<Vec<TokenId>>,
    ) -> Result<Vec<TokenId>, Error> {
        let vocabulary = self.vocabulary().clone();
        let mut splitter = Splitter { vocabulary: &vocabulary, encode, context: &[] };
        let mut guesser = Guesser::new(self.fork_without_budget(), context);
        let (mut tokens, mut chance, count) = (Vec::new(), 1.0, count.min(MOST_TOKENS));
        while tokens.len() < count {
            let (mut text, mut likely) = (Vec::new(), 0);
            while chance >= LEAST_CHANCE
                && text.len() / BYTES_PER_TOKEN <= count - tokens.len()
                && let Some(guess) = guesser.advance()?
            {
                // The gap after a colon is the same whichever value follows.
                likely += usize::from(text.ends_with(b":") && guess.text.starts_with(b" "));
                chance *= guess.chance;
                text.extend(guess.text);
                likely = if chance >= LEAST_CHANCE { text.len() } else { likely };
            }
            // The piece that was too unlikely still shows where the token before it ends.
            let mut end = 0;
            tokens.extend(splitter.split(&text).into_iter().take_while(|&token| {
                end += vocabulary.text(token).len();
                end <= likely
            }));
            match guesser.advance_by_name()? {
                Some(named) if end == text.len() && chance >= LEAST_CHANCE => tokens.push(named),
                _ => break,
            }
        }
        tokens.truncate(count);
        let valid = self.validate_tokens(&tokens)?;
        tokens.truncate(valid);
        Ok(tokens)
    }
}
