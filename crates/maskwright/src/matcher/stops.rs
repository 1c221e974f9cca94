//! Stop tokens of one request, which end its output as the vocabulary's own do and are never text.

use super::Matcher;
use crate::budget::Estimates;
use crate::parser::{Item, Parser};
use crate::vocabulary::{clear_bit, has_bit, set_bit};
use crate::{CompiledGrammar, Error, Result, TokenId};

impl CompiledGrammar {
    /// A matcher for which `tokens` are stop tokens too: allowed only where the output is complete.
    pub fn matcher_with_stop_tokens(&self, tokens: &[TokenId]) -> Result<Matcher, Error> {
        tokens.iter().try_for_each(|&token| self.vocabulary().check(token))?;
        let added = tokens.iter().copied().filter(|&token| !self.vocabulary().is_stop(token));
        let mut matcher = Matcher { added_stops: added.collect(), ..self.matcher() };
        let is_usable =
            |&token: &TokenId| !self.vocabulary().is_special(token) || self.0.program.names(token);
        if matcher.added_stops.iter().any(is_usable) {
            matcher.own_estimates = Some(Estimates::avoiding(matcher.added_stops.clone()).into());
        }
        Ok(matcher)
    }
}

impl Matcher {
    /// Corrects `row`, a mask that was made without regard to the added stop tokens.
    pub(super) fn place_added_stops(&mut self, row: &mut [u32]) -> Result<(), Error> {
        let is_complete = self.vocabulary().stop_token_ids().iter().any(|&stop| has_bit(row, stop));
        for &token in self.added_stops.clone().iter() {
            let ends_by_name = |parser: &mut Parser, items: &[Item], _: &mut _| {
                let mut items = items.to_vec();
                read_added_stop(parser, &mut items, token).map(|()| !items.is_empty())
            };
            let is_named = has_bit(row, token) && self.grammar.0.program.names(token);
            if is_complete || (is_named && self.speculate(ends_by_name)?) {
                set_bit(row, token)
            } else {
                clear_bit(row, token)
            }
        }
        if row.iter().all(|&word| word == 0) {
            let fault = "the output can only go on with one of the request's stop_token_ids";
            return Err(Error::InvalidArgument(fault.into()));
        }
        Ok(())
    }
}

/// Reads `token` as one of the vocabulary's stop tokens or, if the grammar names it last, by name.
pub(super) fn read_added_stop(
    parser: &mut Parser,
    items: &mut Vec<Item>,
    token: TokenId,
) -> Result<()> {
    let mut after_name = Vec::new();
    if parser.program.names(token) && parser.vocabulary.is_special(token) {
        after_name.clone_from(items);
        parser.read_token(&mut after_name, token)?;
    }
    after_name.append(items);
    for &stop in parser.vocabulary.stop_token_ids() {
        if items.is_empty() {
            items.clone_from(&after_name);
            parser.read_token(items, stop)?;
        }
    }
    Ok(())
}
