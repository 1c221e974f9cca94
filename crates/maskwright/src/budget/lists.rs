//! A known way to finish a list: its required members, and short ones until it has enough.

use super::Pricing;
use super::completion::{Sink, write};
use super::costs::ENDLESS;
use super::spelling::tokenize;
use crate::Result;
use crate::parser::{Excluded, Item, Record, Register};
use crate::program::{List, Other};

impl Pricing<'_, '_> {
    /// The cost of a list's remaining members. Unless `at_gap`, a key is due at once.
    /// `unknown_keys` undeclared keys were used that `record` does not hold.
    pub(super) fn finish_list(
        &mut self,
        list: &List,
        record: Record,
        at_gap: bool,
        unknown_keys: u32,
        sink: &mut Sink,
    ) -> Result<u64> {
        if at_gap && list.may_end(&record) {
            return Ok(0);
        }
        let query = (list.key, record, at_gap, unknown_keys);
        if let Some(&cost) = self.list_costs.get(&query).filter(|_| sink.is_none()) {
            return Ok(cost);
        }
        let cost = self.add_members(list, record, at_gap, unknown_keys, sink)?;
        self.list_costs.insert(query, cost);
        Ok(cost)
    }

    fn add_members(
        &mut self,
        list: &List,
        mut record: Record,
        at_gap: bool,
        unknown_keys: u32,
        sink: &mut Sink,
    ) -> Result<u64> {
        let program = self.parser.program;
        let (mut cost, mut is_due) = (0u64, !at_gap);
        let mut next_required = 0;
        while is_due || !list.may_end(&record) {
            self.parser.fuel.spend(1)?;
            if record.count > 0 && !is_due {
                cost = cost.saturating_add(self.follow(list.separator, sink)?);
            }
            is_due = false;
            let mut undeclared: Option<(u64, Vec<u8>, &Other)> = None;
            let price = |index: u32| {
                self.costs.literals[index as usize]
                    .saturating_add(self.costs.route(program.literals[index as usize].next).cost)
            };
            let owed = record.required_keys + record.required_classes.count_ones();
            // An ordered, closed list cannot go back for the optional keys that its minimum needs.
            let keys = if record.required_keys > 0
                && (!list.ordered
                    || !list.others.is_empty()
                    || record.count + owed >= list.size.min)
            {
                next_required = next_required.max(record.next_ordinal);
                while !list.keys[next_required as usize].required
                    || self.parser.has_seen(&record, next_required)
                {
                    next_required += 1;
                }
                &list.keys[next_required as usize..=next_required as usize]
            } else if record.required_classes == 0 {
                &list.keys[list.candidates(&record)]
            } else {
                &[]
            };
            let allowed = keys.iter().filter(|key| {
                self.parser.allows_declared(list, &record, &program.literals[key.literal as usize])
            });
            let declared = allowed.map(|key| (price(key.literal), key.literal)).min();
            let wanted = list.others.iter().filter(|other| {
                record.required_classes == 0 || record.required_classes & other.bit != 0
            });
            for other in wanted.filter(|_| record.required_keys == 0) {
                if let Some((price, key)) =
                    self.undeclared_member(list, &record, other, unknown_keys)?
                    && undeclared.as_ref().is_none_or(|(best, ..)| price < *best)
                {
                    undeclared = Some((price, key, other));
                }
            }
            let price = match (declared, undeclared) {
                (Some((price, index)), other)
                    if other.as_ref().is_none_or(|other| price <= other.0) =>
                {
                    let literal = &program.literals[index as usize];
                    write(sink, program.bytes_of(literal));
                    self.follow(literal.next, sink)?;
                    record = self.parser.after_declared(list, &record, literal.ordinal);
                    price
                }
                (_, Some((price, key, other))) => {
                    write(sink, &key);
                    self.follow(other.value, sink)?;
                    record = list.after_undeclared(&record, other);
                    if list.distinct {
                        record.undeclared = self.parser.arena.with_key(record.undeclared, &key);
                    }
                    price
                }
                _ => ENDLESS,
            };
            cost = cost.saturating_add(price);
            if cost == ENDLESS {
                break;
            }
        }
        Ok(cost)
    }

    /// Short keys of one class, one more than the list's minimum takes.
    pub(super) fn spare_keys(&mut self, list: &List, other: &Other) -> Result<Vec<Vec<u8>>> {
        let mut record = Record {
            required_keys: 0,
            required_classes: other.bit,
            ..self.parser.record(list, Register::FRESH)
        };
        let mut keys = Vec::new();
        while keys.len() <= list.size.min as usize
            && let Some((_, key)) = self.undeclared_member(list, &record, other, 0)?
        {
            record.undeclared = self.parser.arena.with_key(record.undeclared, &key);
            keys.push(key);
        }
        Ok(keys)
    }

    /// The price and key of a short member of one class, which holds however `unknown_keys` were spelled.
    fn undeclared_member(
        &mut self,
        list: &List,
        record: &Record,
        other: &Other,
        unknown_keys: u32,
    ) -> Result<Option<(u64, Vec<u8>)>> {
        let terminal = &self.parser.program[other.key];
        let (mut record, mut first, mut dearest) = (*record, None, 0);
        for _ in 0..=unknown_keys {
            let Some(start) =
                self.parser.start_undeclared_key(&Item::start(other.node), list, &record, other)?
            else {
                break;
            };
            let mut spare = self.costs.spare_keys.get(&other.node).into_iter().flatten();
            let key = match spare.find(|key| !self.parser.arena.holds(start.earlier, key)) {
                Some(key) => key.clone(),
                None => {
                    self.finish_text(terminal, start.state, terminal.window, Excluded::of(&start))?
                }
            };
            self.parser.fuel.spend(record.count as usize / 8)?;
            dearest = dearest.max(if list.distinct {
                key.len()
            } else {
                tokenize(self.parser.vocabulary, &key).len()
            });
            if unknown_keys > 0 {
                record.undeclared = self.parser.arena.with_key(record.undeclared, &key);
            }
            first.get_or_insert(key);
        }
        Ok(first
            .map(|key| (self.costs.route(other.value).cost.saturating_add(dearest as u64), key)))
    }
}
