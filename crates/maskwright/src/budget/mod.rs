//! Token budgets: a token passes only if a known completion still fits after it.
//!
//! Two measures serve. The *cost* of an item adds up its completion piece by piece, which is quick
//! and never too low. A *witness* is that completion as the fewest tokens that spell it. While even
//! the dearest allowed token fits by cost, masks are untouched. After that each is judged, and the
//! witness that let the accepted one pass is kept: its first token is always allowed next.

mod completion;
mod costs;
mod lists;
mod spelling;

use std::sync::Arc;

use maskwright_grammar::regular::Window;
use rustc_hash::FxHashMap;

pub(crate) use costs::Costs;

use crate::mask::{Mask, TokenOrigin};
use crate::parser::{Excluded, Item, KeySet, Parser, Record, Symbol};
use crate::program::{CompiledTerminal, Node, NodeId, Span};
use crate::tables::Tables;
use crate::vocabulary::{TokenSet, clear_bit, has_bit, set_bit};
use crate::{Result, TokenId};

/// A completion is not spelled out to see whether it fits if its cost is this many times the budget.
const HOPELESS: u64 = 64;
/// Of many parses, only the cheapest few are spelled out.
const MOST_SPELLED: usize = 4;

/// The tokens that finish an output. None are listed where they are sure to be found again.
type Witness = Arc<[TokenId]>;

/// The tokens that fit, and why.
#[derive(Debug)]
pub(crate) struct Verdicts {
    pub row: Vec<u32>,
    /// Whether the grammar allows some token that does not fit.
    pub is_binding: bool,
    tokens: FxHashMap<TokenId, Witness>,
    sets: Vec<(TokenSet, Witness)>,
}

impl Verdicts {
    /// What finishes the output after `token`, if that passes.
    pub fn witness_after(&self, token: TokenId) -> Option<&[TokenId]> {
        let in_set = || self.sets.iter().find(|set| set.0.contains(token)).map(|set| &set.1);
        has_bit(&self.row, token)
            .then(|| self.tokens.get(&token).or_else(in_set).map_or(&[][..], |witness| witness))
    }
}

pub(crate) struct Pricing<'p, 'a> {
    pub parser: &'p mut Parser<'a>,
    costs: &'p Costs,
    spelled: FxHashMap<Vec<Symbol>, Witness>,
    /// By the arguments of [`Pricing::finish_list`].
    list_costs: FxHashMap<(NodeId, Record, bool, u32), u64>,
}

impl<'p, 'a> Pricing<'p, 'a> {
    pub fn new(parser: &'p mut Parser<'a>, costs: &'p Costs) -> Self {
        Self { parser, costs, spelled: FxHashMap::default(), list_costs: FxHashMap::default() }
    }

    /// The witness for `prefix` and then the completion of `item`.
    fn spell(&mut self, prefix: &[Symbol], item: &Item) -> Result<Witness> {
        let mut symbols = prefix.to_vec();
        self.finish(item, &mut Some(&mut symbols))?;
        self.parser.fuel.spend(symbols.len() / 8)?;
        let vocabulary = self.parser.vocabulary;
        Ok(self
            .spelled
            .entry(symbols)
            .or_insert_with_key(|symbols| spelling::fewest_tokens(vocabulary, symbols).into())
            .clone())
    }

    /// The shortest witness among the cheapest `items`, or the cost of one that is far too long.
    fn shortest(
        &mut self,
        prefix: &[Symbol],
        items: &[Item],
        left: u64,
    ) -> Result<Result<Witness, u64>> {
        self.parser.expand(items)?;
        let mut priced = Vec::new();
        for item in self.parser.scratch.ready.clone() {
            priced.push((self.finish(&item, &mut None)?, item));
        }
        for item in items {
            priced.push((self.finish(item, &mut None)?, *item));
        }
        priced.sort_by_key(|pair| pair.0);
        let mut best: Result<Witness, u64> = Err(priced.first().map_or(u64::MAX, |pair| pair.0));
        for (_, item) in
            priced.iter().take(MOST_SPELLED).filter(|pair| pair.0 / HOPELESS <= left.max(256))
        {
            let witness = self.spell(prefix, item)?;
            if !best.as_ref().is_ok_and(|best| best.len() <= witness.len()) {
                best = Ok(witness);
            }
        }
        Ok(best)
    }

    /// A number of tokens that is enough: the fewest known, unless `left` is plainly enough.
    pub fn tokens_needed(&mut self, items: &[Item], left: u64) -> Result<u64> {
        let cost = self.finish(&items[0], &mut None)?;
        if cost <= left {
            return Ok(cost);
        }
        Ok(self
            .shortest(&[], items, left)?
            .map_or_else(|cost| cost, |witness| witness.len() as u64))
    }

    /// At most `left` tokens that spell `prefix`, which led to `items`, and finish the output.
    pub fn best_witness(
        &mut self,
        prefix: &[Symbol],
        items: &[Item],
        left: u64,
    ) -> Result<Option<Vec<TokenId>>> {
        Ok(self
            .shortest(prefix, items, left)?
            .ok()
            .filter(|witness| witness.len() as u64 <= left)
            .map(|witness| witness.to_vec()))
    }

    /// No token of the mask leaves a higher cost.
    pub fn dearest(
        &mut self,
        tables: &Tables,
        mask: &Mask,
        origins: &[TokenOrigin],
    ) -> Result<u64> {
        origins
            .iter()
            .try_fold(0, |dearest, origin| Ok(dearest.max(self.bound(tables, mask, origin)?)))
    }

    fn bound(&mut self, tables: &Tables, mask: &Mask, origin: &TokenOrigin) -> Result<u64> {
        let (table, item, source, query) = match origin {
            TokenOrigin::Token(_, item) | TokenOrigin::Named(_, item) => {
                return self.finish(item, &mut None);
            }
            TokenOrigin::Table { table, item, position, query } => {
                (mask.table(tables, *table), item, mask.source(tables, *position), query)
            }
        };
        let terminal = self.terminal(item);
        let mut longest = table.longest_finish.get().copied();
        // Only a loose window shares its table, and with it the completions within the terminal.
        if longest.is_none() {
            let mut most = 0;
            tables.select(source, &terminal.automaton, *query, |state, count| {
                let window = query.window.after(count).unwrap_or(Window::ANY);
                most =
                    most.max(
                        self.finish_text(terminal, state, window, Excluded::NOTHING)?.len() as u64
                    );
                Ok(false)
            })?;
            longest = Some(*table.longest_finish.get_or_init(|| most));
        }
        // To get past the excluded keys, a key may have to outgrow the longest.
        let detour = match self.parser.program[item.node] {
            Node::Other { list, .. } if !Excluded::of(item).is_nothing() => {
                let earlier =
                    if item.earlier == KeySet::EMPTY { 0 } else { self.parser.arena.output.len() };
                self.costs.longest_key(list) + u64::from(earlier) + 8
            }
            _ => 0,
        };
        Ok(self.after_text(item, None, &mut None)?.saturating_add(longest.unwrap_or(0) + detour))
    }

    fn terminal(&self, item: &Item) -> &'a CompiledTerminal {
        self.parser.terminal_of(item.node).expect("a table belongs to a terminal")
    }

    /// The witness for `item` if that has fewer than `left` tokens.
    fn fitting(&mut self, item: &Item, left: u64) -> Result<Option<Witness>> {
        let cost = self.finish(item, &mut None)?;
        if cost < left {
            return Ok(Some(Witness::default()));
        }
        // A witness holds for every token of a group only if it does not depend on the key's text.
        if cost / HOPELESS > left || self.depends_on_key(item) {
            return Ok(None);
        }
        Ok(Some(self.spell(&[], item)?).filter(|witness| (witness.len() as u64) < left))
    }

    /// Judges every token of `mask`. `stored` is the witness kept for `items`, if any.
    pub fn judge(
        &mut self,
        tables: &Tables,
        items: &[Item],
        mask: &Mask,
        origins: &[TokenOrigin],
        stored: Vec<TokenId>,
        left: u64,
    ) -> Result<Verdicts> {
        let (vocabulary, program) = (self.parser.vocabulary, self.parser.program);
        let mut allowed = vec![0; vocabulary.bitmask_words()];
        mask.write(tables, program, &mut allowed);
        let mut verdicts = Verdicts {
            row: vec![0; allowed.len()],
            is_binding: false,
            tokens: FxHashMap::default(),
            sets: Vec::new(),
        };
        for origin in origins {
            match *origin {
                TokenOrigin::Table { item, position, query, .. } => {
                    let terminal = self.terminal(&item);
                    let (source, automaton) = (mask.source(tables, position), &terminal.automaton);
                    let mut ends = FxHashMap::<Witness, Vec<_>>::default();
                    tables.select(source, automaton, query, |state, count| {
                        let added = count + u32::from(terminal.counts_tokens);
                        let next = item.within(terminal, state, added);
                        let next =
                            Item { literals: Span::default(), earlier: KeySet::EMPTY, ..next };
                        if let Some(witness) = self.fitting(&next, left)? {
                            ends.entry(witness).or_default().push((state, count));
                        }
                        Ok(false)
                    })?;
                    for (witness, ends) in ends {
                        let is_among = |state, count| Ok(ends.contains(&(state, count)));
                        let tokens = tables.select(source, automaton, query, is_among)?;
                        tokens.add_to(&mut verdicts.row);
                        verdicts.sets.push((tokens, witness));
                    }
                }
                TokenOrigin::Named(..) | TokenOrigin::Token(..) => {}
            }
        }
        mask.context_dependent.iter().for_each(|&token| clear_bit(&mut verdicts.row, token));
        for origin in origins {
            match *origin {
                TokenOrigin::Named(tokens, item) => {
                    if let Some(witness) = self.fitting(&item, left)? {
                        program[tokens].add_to(&mut verdicts.row);
                        verdicts.sets.insert(0, (program[tokens].clone(), witness));
                    }
                }
                TokenOrigin::Token(token, item) if !has_bit(&verdicts.row, token) => {
                    if let Some(witness) = self.fitting(&item, left)? {
                        set_bit(&mut verdicts.row, token);
                        verdicts.tokens.insert(token, witness);
                    }
                }
                TokenOrigin::Token(..) | TokenOrigin::Table { .. } => {}
            }
        }
        let witness = if stored.is_empty() {
            self.best_witness(&[], items, left)?.unwrap_or_default()
        } else {
            stored
        };
        let stops = vocabulary.stop_token_ids().iter().map(|&stop| (stop, &[][..]));
        for (token, rest) in
            witness.split_first().map(|(&first, rest)| (first, rest)).into_iter().chain(stops)
        {
            if has_bit(&allowed, token) {
                set_bit(&mut verdicts.row, token);
                verdicts.tokens.insert(token, rest.into());
            }
        }
        verdicts.is_binding = verdicts.row != allowed;
        Ok(verdicts)
    }

    fn depends_on_key(&mut self, item: &Item) -> bool {
        let Node::Other { list, class } = self.parser.program[item.node] else { return false };
        let list = &self.parser.program[list];
        let record = list.after_undeclared(
            &self.parser.record(list, item.register),
            &list.others[class as usize],
        );
        list.distinct && !list.may_end(&record)
    }
}
