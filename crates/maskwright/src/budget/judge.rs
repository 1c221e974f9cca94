//! Decides which tokens of a mask leave room to finish, and finds the witnesses that show it.

use super::bounds::ending_at_most;
use super::completion::Split;
use super::spelling::{SuffixId, Suffixes};
use super::{ENDLESS, Load, Memo, Pricing};
use crate::mask::{Mask, TokenOrigin};
use crate::parser::{Excluded, Item, Parser, Symbol};
use crate::program::Node;
use crate::vocabulary::{clear_bit, has_bit, set_bit};
use crate::{Result, TokenId};

/// Spelling saves tokens where pieces merge. No token merges more pieces than about this, so a cost
/// that many times the budget is not worth spelling.
const MOST_MERGED: u64 = 64;
/// Once a mask has spelled this many symbols, which takes about 2 ms, costs alone decide the rest.
const MOST_SPELLED_SYMBOLS: usize = 30_000;
/// Of many parses, only the cheapest few are spelled.
const MOST_SPELLED_PARSES: usize = 4;

/// The tokens that fit.
#[derive(Debug)]
pub(crate) struct Verdicts {
    pub row: Vec<u32>,
    /// How many tokens the grammar allows that do not fit.
    refused: u32,
    /// The completions by which tokens passed whose cost was too high.
    proofs: Vec<SuffixId>,
    suffixes: Suffixes,
}

impl Verdicts {
    /// For a mask of `words` words that could not be judged.
    pub fn none(words: usize) -> Self {
        let (proofs, suffixes) = Default::default();
        Self { row: vec![0; words], refused: u32::MAX, proofs, suffixes }
    }

    pub fn is_binding(&self) -> bool {
        self.refused > 0
    }

    /// Adds a token that the grammar allows, and that is known to fit.
    pub fn admit(&mut self, token: TokenId) {
        self.refused -= u32::from(!has_bit(&self.row, token));
        set_bit(&mut self.row, token);
    }

    /// A witness for what is left after `token`, which has passed. If there is none here, the
    /// token passed by its cost.
    pub fn witness_after(
        &self,
        parser: &mut Parser,
        items: &[Item],
        token: TokenId,
    ) -> Result<Vec<TokenId>> {
        let mut items = items.to_vec();
        parser.read_token(&mut items, token)?;
        for &proof in &self.proofs {
            if finishes(parser, &items, self.suffixes.tokens(proof))? {
                return Ok(self.suffixes.tokens(proof).collect());
            }
        }
        Ok(Vec::new())
    }
}

/// Whether the parser takes `tokens`, the last of which is a stop token, after `items`.
fn finishes(
    parser: &mut Parser,
    items: &[Item],
    mut tokens: impl Iterator<Item = TokenId>,
) -> Result<bool> {
    let (mut items, extent) = (items.to_vec(), parser.arena.extent());
    while let Some(token) = tokens.next().filter(|_| !items.is_empty()) {
        parser.read_token(&mut items, token)?;
    }
    parser.arena.truncate(extent);
    Ok(!items.is_empty())
}

impl Pricing<'_, '_> {
    /// The fewest tokens known that write `prefix` and then finish the output from `items`. The
    /// parser has accepted them. If there are none of at most `left`, gives a number that would do.
    pub fn witness(
        &mut self,
        items: &[Item],
        prefix: &[Symbol],
        left: u64,
    ) -> Result<Result<Vec<TokenId>, u64>> {
        let (extent, mut after, mut parses) =
            (self.parser.arena.extent(), items.to_vec(), Vec::new());
        prefix.iter().try_for_each(|&symbol| self.parser.read_symbol(&mut after, symbol))?;
        for item in &after {
            let split = self.split(item, true)?;
            parses.push((self.cost(&split.1)?.saturating_add(split.0.len() as u64), split));
        }
        parses.sort_by_key(|parse| parse.0);
        let cost = parses.first().map_or(ENDLESS, |it| it.0.saturating_add(prefix.len() as u64));
        let mut spelled = Vec::new();
        for (cost, split) in parses.iter().take(MOST_SPELLED_PARSES) {
            if cost / MOST_MERGED <= left.max(256) {
                spelled.extend(
                    self.spell_split(split)?.map(|it| self.prepend(prefix, it)).transpose()?,
                );
            }
        }
        self.parser.arena.truncate(extent);
        spelled.sort_by_key(|&suffix| self.memo.suffixes.len(suffix));
        for suffix in spelled {
            let tokens = Vec::from_iter(self.memo.suffixes.tokens(suffix));
            if tokens.len() as u64 > left {
                return Ok(Err(tokens.len() as u64));
            } else if finishes(self.parser, items, tokens.iter().copied())? {
                return Ok(Ok(tokens));
            }
        }
        Ok(Err(cost))
    }

    fn spell_split(&mut self, (head, arrival): &Split) -> Result<Option<SuffixId>> {
        let mut symbols = Vec::new();
        self.write_tokens(head, &mut Some(&mut symbols));
        self.spell(arrival)?.map(|suffix| self.prepend(&symbols, suffix)).transpose()
    }

    /// No token of a mask leaves a completion of more tokens than this.
    pub fn dearest(&mut self, origins: &[TokenOrigin], load: Load) -> Result<u64> {
        origins.iter().try_fold(0, |dearest, origin| {
            let (head, arrival) = match origin {
                TokenOrigin::Table { item, .. } => {
                    // A key may have to outgrow those that it must not be.
                    let detour = match self.parser.program[item.node] {
                        Node::Other { list, .. } if !Excluded::of(item).is_nothing() => {
                            let declared = self.longest_declared(&self.parser.program[list]);
                            declared.max(load.key_bytes.into()) + 1
                        }
                        _ => 0,
                    };
                    (
                        self.longest_rest(item)?.saturating_add(detour),
                        self.after_terminal(item, None),
                    )
                }
                TokenOrigin::Token(_, item) | TokenOrigin::Named(_, item) => {
                    self.split(item, false).map(|(head, arrival)| (head.len() as u64, arrival))?
                }
            };
            Ok(self.cost(&arrival)?.saturating_add(head).max(dearest))
        })
    }

    fn longest_rest(&self, item: &Item) -> Result<u64> {
        let terminal = self.parser.terminal_of(item.node).expect("a table belongs to a terminal");
        self.speller.longest_ending(terminal, item.window(terminal), 32)
    }

    /// Whether a completion has fewer than `left` tokens: by its `cost`, or else when spelled.
    fn fits(&mut self, split: &Split, cost: u64, left: u64) -> Result<bool> {
        let cost = cost.saturating_add(split.0.len() as u64);
        if cost < left
            || cost / MOST_MERGED > left
            || self.memo.symbols_spelled > MOST_SPELLED_SYMBOLS
        {
            return Ok(cost < left);
        }
        let proof = self.spell_split(split)?.filter(|&it| self.memo.suffixes.len(it) < left);
        self.memo.proofs.extend(proof);
        Ok(proof.is_some())
    }

    /// Judges every token of `mask`, whose `origins` tell the keys apart that are excluded.
    pub fn judge(&mut self, mask: &Mask, origins: &[TokenOrigin], left: u64) -> Result<Verdicts> {
        let (vocabulary, program) = (self.parser.vocabulary, self.parser.program);
        let (tables, mut row) = (&self.speller.shared.tables, vec![0; vocabulary.bitmask_words()]);
        let mut allowed = row.clone();
        mask.write(program, &mut allowed);
        for origin in origins {
            let &TokenOrigin::Table { item, position, query, .. } = origin else { continue };
            let terminal =
                self.parser.terminal_of(item.node).expect("a table belongs to a terminal");
            let (automaton, arrival) = (&terminal.automaton, self.after_terminal(&item, None));
            let cost = self.cost(&arrival)?;
            let all_fit = self.longest_rest(&item)?.saturating_add(cost) < left;
            let fits = |state, count| {
                let end = item.within(terminal, state, count + u32::from(terminal.counts_tokens));
                let window = end.window(terminal);
                if all_fit || ending_at_most(automaton, state, window)?.saturating_add(cost) < left
                {
                    return Ok(true);
                }
                let ending = self.speller.ending(automaton, state, window)?;
                self.fits(&(ending.tokens.clone(), arrival), cost, left)
            };
            let (source, room) = (mask.source(tables, position), left.saturating_sub(cost));
            tables.select(source, automaton, query, room, fits)?.add_to(&mut row);
        }
        mask.context_dependent.iter().for_each(|&token| clear_bit(&mut row, token));
        for origin in origins {
            let item = match origin {
                TokenOrigin::Token(token, item) if !has_bit(&row, *token) => item,
                TokenOrigin::Named(_, item) => item,
                _ => continue,
            };
            let split = self.split(item, false)?;
            let cost = self.cost(&split.1)?;
            match (self.fits(&split, cost, left)?, *origin) {
                (true, TokenOrigin::Token(token, _)) => set_bit(&mut row, token),
                (true, TokenOrigin::Named(tokens, _)) => program[tokens].add_to(&mut row),
                _ => {}
            }
        }
        vocabulary.stop_token_ids().iter().for_each(|&token| set_bit(&mut row, token));
        let mut refused = 0;
        for (word, allowed) in row.iter_mut().zip(allowed) {
            refused += (allowed & !*word).count_ones();
            *word &= allowed;
        }
        let Memo { mut proofs, suffixes, .. } = std::mem::take(&mut self.memo);
        proofs.dedup();
        Ok(Verdicts { row, refused, proofs, suffixes })
    }
}
