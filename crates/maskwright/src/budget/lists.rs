//! Finishes a list: its required members, and cheap ones until it has enough.
//!
//! A cost must hold whichever undeclared keys were used, since a mask is judged for many keys at
//! once. So it only counts them: after `n` members, one of a class's first `n + 1` spare keys is free.

use std::rc::Rc;
use std::sync::{Arc, PoisonError};

use maskwright_grammar::Reorderings;
use rustc_hash::FxHashSet;

use super::completion::Sink;
use super::{ENDLESS, Pricing};
use crate::parser::{Excluded, KeySet, Record};
use crate::program::{List, NodeId, Other};
use crate::{Result, TokenId};

/// The first keys of a class that are not declared, short ones first.
#[derive(Debug, Default)]
pub(super) struct Spares {
    /// Each key's text and tokens, and the most tokens of it or any before it.
    keys: Vec<(Vec<u8>, Vec<TokenId>, u64)>,
    /// Whether the class has no others.
    are_all: bool,
}

impl Spares {
    /// What a free key costs at most, if there is one, once `used` keys may have been taken.
    pub fn cost_after(&self, used: u32) -> u64 {
        self.keys.get(used as usize).or(self.keys.last()).map_or(0, |key| key.2)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Member {
    /// By its place in the order of declaration.
    Declared(u32),
    /// A free key of this class.
    Undeclared(usize),
    /// A free key of any class: each may have run out, but the parser has seen that one has not.
    LastFree,
}

impl Pricing<'_, '_> {
    /// The cost of the members that a list still needs. If `is_due`, a key must come at once.
    pub(super) fn finish_list(
        &mut self,
        list: &List,
        record: Record,
        is_due: bool,
        sink: &mut Sink,
    ) -> Result<u64> {
        if !is_due && list.may_end(&record) {
            return Ok(0);
        }
        let (members, cost) = self.missing_members(list, &record, is_due)?;
        let separators = members.len() as u64 - u64::from(is_due || record.count == 0);
        if sink.is_some() {
            self.write_members(list, &record, &members, separators, sink)?;
        }
        Ok(cost.saturating_add(self.prices.route(list.separator).cost.saturating_mul(separators)))
    }

    fn missing_members(
        &mut self,
        list: &List,
        record: &Record,
        is_due: bool,
    ) -> Result<(Vec<Member>, u64)> {
        let (mut members, mut cost) = (Vec::new(), 0u64);
        let written = list.required.partition_point(|&it| it < record.next_ordinal);
        let required =
            list.required[written..].iter().filter(|&&it| !self.parser.has_seen(record, it));
        for &place in required.take(record.required_keys as usize) {
            members.push(Member::Declared(place));
            cost = cost.saturating_add(self.declared_cost(list.keys[place as usize].literal));
        }
        let owed = record.required_keys + record.required_classes.count_ones();
        let total = list.size.min.saturating_sub(record.count).max(owed).max(is_due.into());
        self.parser.fuel.spend(total as usize)?;
        if members.len() == total as usize {
            return Ok((members, cost));
        }
        let before_last = record.taken + total - 1;
        let spares = list.others.iter().map(|other| self.spares(list, other, before_last));
        let spares = spares.collect::<Result<Vec<_>>>()?;
        let (optional, prices) = (self.optional_members(list), self.prices);
        let is_free = |member: &&(u64, u32)| !self.parser.has_seen(record, member.1);
        let mut optional = optional.iter().filter(is_free).peekable();
        let mut classes =
            (0..list.others.len()).filter(|&it| record.required_classes & list.others[it].bit != 0);
        while members.len() < total as usize {
            let used = if list.distinct { record.taken + members.len() as u32 } else { 0 };
            let undeclared = |class: usize| {
                let value = prices.route(list.others[class].value).cost;
                (spares[class].cost_after(used).saturating_add(value), Member::Undeclared(class))
            };
            let (price, member) = classes.next().map(undeclared).unwrap_or_else(|| {
                let sure = (0..spares.len()).filter(|&it| spares[it].keys.len() > used as usize);
                let declared = optional.peek().map(|member| (member.0, Member::Declared(member.1)));
                sure.map(undeclared).chain(declared).min().unwrap_or_else(|| {
                    let dearest = (0..spares.len()).map(|class| undeclared(class).0).max();
                    (dearest.unwrap_or(ENDLESS), Member::LastFree)
                })
            });
            optional.next_if(|_| matches!(member, Member::Declared(_)));
            members.push(member);
            cost = cost.saturating_add(price);
        }
        Ok((members, cost))
    }

    /// The last `separators` of the members each get one before them.
    fn write_members(
        &mut self,
        list: &List,
        record: &Record,
        members: &[Member],
        separators: u64,
        sink: &mut Sink,
    ) -> Result<()> {
        let (program, enough) = (self.parser.program, record.taken + members.len() as u32);
        // The keys written here, and for each class how many spare keys have been passed over.
        let (mut written, mut passed) = (FxHashSet::default(), vec![0; list.others.len()]);
        for (left, &member) in (1..=members.len() as u64).rev().zip(members) {
            if left <= separators {
                self.follow(list.separator, sink)?;
            }
            let classes = match member {
                Member::Declared(place) => {
                    let literal = &program.literals[list.keys[place as usize].literal as usize];
                    self.write_text(program.bytes_of(literal), sink);
                    self.follow(literal.next, sink)?;
                    continue;
                }
                _ if record.undeclared == KeySet::UNKNOWN => {
                    self.is_guess = true;
                    return Ok(());
                }
                Member::Undeclared(class) => class..class + 1,
                Member::LastFree => 0..list.others.len(),
            };
            for class in classes {
                let spares = self.spares(list, &list.others[class], enough)?;
                let mut unused = spares.keys[passed[class]..].iter().enumerate();
                let is_free = |text| !self.parser.arena.holds(record.undeclared, text);
                if let Some((index, (_, tokens, _))) = unused.find(|(_, (text, ..))| {
                    !list.distinct || (is_free(text) && written.insert(text.clone()))
                }) {
                    passed[class] += index;
                    self.write_tokens(tokens, sink);
                    self.follow(list.others[class].value, sink)?;
                    break;
                }
            }
        }
        Ok(())
    }

    /// The cost of a declared key and its value.
    pub(super) fn declared_cost(&self, literal: u32) -> u64 {
        let value = self.parser.program.literals[literal as usize].next;
        self.prices.literals[literal as usize].saturating_add(self.prices.route(value).cost)
    }

    pub(super) fn longest_declared(&self, list: &List) -> u64 {
        let program = self.parser.program;
        let literals = program.literals[list.literals.range()].iter();
        literals.map(|literal| program.bytes_of(literal).len() as u64).max().unwrap_or(0)
    }

    /// The cost and the place of each optional member, the cheapest first.
    fn optional_members(&mut self, list: &List) -> Rc<[(u64, u32)]> {
        if !self.memo.optional.contains_key(&list.key) {
            let program = self.parser.program;
            let optional = (0..).zip(&list.keys).filter(|(_, key)| {
                !key.required && program.literals[key.literal as usize].next != NodeId::NOWHERE
            });
            let mut costs =
                Vec::from_iter(optional.map(|it| (self.declared_cost(it.1.literal), it.0)));
            costs.sort_unstable();
            self.memo.optional.insert(list.key, costs.into());
        }
        self.memo.optional[&list.key].clone()
    }

    /// Spare keys of one class: enough that one is free after this many `members`, or else all.
    pub(super) fn spares(&self, list: &List, other: &Other, members: u32) -> Result<Arc<Spares>> {
        let needed = if list.distinct { members as usize + 1 } else { 1 };
        let known = || self.estimates.spares.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(it) =
            known().get(&other.node).filter(|it| it.are_all || it.keys.len() >= needed)
        {
            return Ok(it.clone());
        }
        let (key, mut spares) = (&self.parser.program[other.key], Spares::default());
        let declared = Excluded { declared: list.literals, ..Excluded::NOTHING };
        let mut values = FxHashSet::default();
        self.speller.each_text(key, |text, tokens| {
            // An earlier item rules out all orders of its members, so only one of them is a spare.
            if !self.is_excluded(declared, text)
                && (!list.any_member_order || values.insert(Reorderings::new(text).sorted()))
            {
                let most = spares.cost_after(u32::MAX).max(tokens.len() as u64);
                spares.keys.push((text.to_vec(), tokens, most));
            }
            spares.keys.len() >= needed.next_power_of_two()
        })?;
        spares.are_all = spares.keys.len() < needed.next_power_of_two();
        Ok(known().entry(other.node).insert_entry(spares.into()).get().clone())
    }

    /// Whether `rest` makes a key one of those that are `excluded`.
    pub(super) fn is_excluded(&self, excluded: Excluded, rest: &[u8]) -> bool {
        let after = rest.iter().fold(excluded, |it, &byte| self.parser.excluded_after(it, byte));
        self.parser.is_excluded(after)
    }
}
