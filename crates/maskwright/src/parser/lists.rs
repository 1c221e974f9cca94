//! Lists with unrepeated keys: which key may come next, given those that came before.
//!
//! Each rule here looks ahead as far as the list's end, so that no key leads to a dead end.

use std::ops::Range;

use maskwright_grammar::regular::{StateId, Window};
use smallvec::SmallVec;

use super::{Arrival, Item, KeySet, NONE, Parser, Phase, Record, Register};
use crate::Result;
use crate::program::{CompiledTerminal, Key, List, Literal, Node, NodeId, Other, Span};

/// Up to this many candidates are followed one by one, rather than among all of a list's keys.
const FEW_KEYS: usize = 2;

/// The keys that an undeclared key must not turn out to be, given its first `depth` bytes.
#[derive(Clone, Copy)]
pub(crate) struct Excluded {
    pub declared: Span,
    pub depth: u32,
    pub earlier: KeySet,
}

impl Excluded {
    pub const NOTHING: Self =
        Self { declared: Span { start: 0, end: 0 }, depth: 0, earlier: KeySet::EMPTY };

    #[inline]
    pub fn of(item: &Item) -> Self {
        Self { declared: item.literals, depth: item.depth, earlier: item.earlier }
    }

    #[inline]
    pub fn is_nothing(self) -> bool {
        self.declared.is_empty() && self.earlier == KeySet::EMPTY
    }
}

/// How far the ready items depend on the undeclared keys that their lists have had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reliance {
    None,
    /// One starts a key that may be any string, so earlier keys matter only at its closing quote.
    IfKeyEnds,
    Always,
}

impl List {
    /// Whether a required key is due that only earlier declared keys may precede.
    #[inline]
    fn is_in_order(&self, record: &Record) -> bool {
        (record.in_order as usize) < self.in_order.len()
    }

    /// The ordinals of the declared keys that the order allows next, unless they were written.
    #[inline]
    fn candidates(&self, record: &Record) -> Range<u32> {
        let due = self.in_order.get(record.in_order as usize);
        record.next_ordinal..due.map_or(self.keys.len() as u32, |due| due + 1)
    }

    /// Whether one more member leaves room for the required ones.
    #[inline]
    fn has_room(&self, record: &Record, is_required: bool) -> bool {
        let owed = record.required_keys + record.required_classes.count_ones();
        is_required || record.count + owed < self.size.max
    }

    pub fn may_end(&self, record: &Record) -> bool {
        record.required_keys == 0 && record.required_classes == 0 && record.count >= self.size.min
    }

    /// The record with one more member.
    fn counted(&self, record: &Record) -> Record {
        // Past its lower bound an unbounded count only tells whether a separator is due.
        let most = if self.size.max == u32::MAX { self.size.min.max(1) } else { u32::MAX };
        let taken = record.taken + u32::from(self.distinct);
        Record { count: (record.count + 1).min(most), taken, ..*record }
    }

    pub fn after_undeclared(&self, record: &Record, other: &Other) -> Record {
        Record { required_classes: record.required_classes & !other.bit, ..self.counted(record) }
    }
}

impl Parser<'_> {
    #[inline]
    pub fn record(&self, list: &List, register: Register) -> Record {
        self.arena.record(register).copied().unwrap_or(Record {
            count: 0,
            taken: 0,
            next_ordinal: 0,
            required_keys: list.required_keys,
            in_order: 0,
            required_classes: list.required_classes,
            seen: 0,
            more_seen: NONE,
            undeclared: KeySet::EMPTY,
        })
    }

    /// Equal records that arise at one position share a register, so that their items can merge.
    fn register(&mut self, record: Record) -> Register {
        self.scratch.records.get(&record).unwrap_or_else(|| {
            let register = self.arena.register(record);
            self.scratch.records.add(record, register);
            register
        })
    }

    /// Which of the 64 declared keys from `64 * index` on have a bit in the record.
    #[inline]
    fn seen_bits(&self, record: &Record, index: u32) -> u64 {
        match index {
            0 => record.seen,
            _ if record.more_seen == NONE => 0,
            _ => self.arena.bits[record.more_seen + index],
        }
    }

    #[inline]
    pub fn has_seen(&self, record: &Record, ordinal: u32) -> bool {
        ordinal < record.next_ordinal
            || self.seen_bits(record, ordinal / 64) >> (ordinal % 64) & 1 == 1
    }

    /// The first ordinal from `from` on that has no bit in the record.
    #[inline]
    fn first_unseen(&self, list: &List, record: &Record, mut from: u32) -> u32 {
        while (from as usize) < list.keys.len() {
            match (self.seen_bits(record, from / 64) >> (from % 64)).trailing_ones() {
                0 => break,
                seen => from += seen,
            }
        }
        from
    }

    /// The declared keys that may come next, as indexes of the program's literals.
    #[inline]
    fn next_declared(&self, list: &List, record: &Record) -> impl Iterator<Item = u32> {
        let Range { start, end } = list.candidates(record);
        let next = move |ordinal: &u32| Some(self.first_unseen(list, record, ordinal + 1));
        let unseen = std::iter::successors(Some(start), next).take_while(move |&it| it < end);
        let is_usable =
            |key: &Key| self.program.literals[key.literal as usize].next != NodeId::NOWHERE;
        let keys = unseen.map(|ordinal| list.keys[ordinal as usize]);
        keys.filter(move |key| is_usable(key) && list.has_room(record, key.required))
            .map(|key| key.literal)
    }

    #[inline(always)]
    pub fn allows_declared(&self, list: &List, record: &Record, literal: &Literal) -> bool {
        list.candidates(record).contains(&literal.ordinal)
            && literal.next != NodeId::NOWHERE
            && !self.has_seen(record, literal.ordinal)
            && list.has_room(record, list.keys[literal.ordinal as usize].required)
    }

    /// Whether an item at literals or declared keys can still finish one.
    #[inline]
    pub fn has_usable_literal(&self, item: &Item) -> bool {
        match self.program[item.node] {
            Node::Declared(list) => {
                let (list, literals) =
                    (&self.program[list], &self.program.literals[item.literals.range()]);
                let record = self.record(list, item.register);
                literals.iter().any(|literal| self.allows_declared(list, &record, literal))
            }
            _ => !item.literals.is_empty(),
        }
    }

    pub fn is_in_distinct_key(&self, item: &Item) -> bool {
        matches!(self.program[item.node], Node::Other { list, .. } if self.program[list].distinct)
    }

    /// The item that starts an undeclared key of this class, if one may come.
    pub fn start_undeclared_key(
        &mut self,
        item: &Item,
        list: &List,
        record: &Record,
        other: &Other,
    ) -> Result<Option<Item>> {
        if list.is_in_order(record)
            || !list.has_room(record, record.required_classes & other.bit != 0)
        {
            return Ok(None);
        }
        let terminal = &self.program[other.key];
        let mut key = Item {
            phase: Phase::Reading,
            state: terminal.start,
            literals: list.literals,
            earlier: record.undeclared,
            ..item.to(other.node)
        };
        if key.earlier == KeySet::UNKNOWN {
            key.earlier = KeySet::EMPTY;
        }
        if !terminal.is_endless {
            self.rely_on(record.undeclared, Reliance::Always);
        }
        Ok(self.can_avoid(terminal, key.state, terminal.window, Excluded::of(&key))?.then_some(key))
    }

    #[inline]
    fn rely_on(&mut self, keys: KeySet, reliance: Reliance) {
        match keys {
            KeySet::EMPTY => {}
            KeySet::UNKNOWN => self.unsure = self.unsure.max(reliance),
            _ => self.on_keys = self.on_keys.max(reliance),
        }
    }

    /// Notes that any key which was started may have been read to its end.
    pub fn rely_on_whole_keys(&mut self) {
        if self.on_keys == Reliance::IfKeyEnds {
            self.on_keys = Reliance::Always;
        }
    }

    /// Between members: ends the list if it may end, and goes on if some key can still come.
    pub(super) fn gap(&mut self, at: Arrival, list: &List) -> Result<Option<Arrival>> {
        let record = self.record(list, at.register);
        let mut may_go_on = !list.may_end(&record);
        if !may_go_on {
            self.scratch.open.push(Arrival { register: Register::FRESH, ..at.to(NodeId::RETURN) });
            for other in &list.others {
                may_go_on = may_go_on
                    || self.start_undeclared_key(&at.item(), list, &record, other)?.is_some();
            }
            may_go_on = may_go_on || self.next_declared(list, &record).next().is_some();
        }
        Ok(may_go_on.then(|| at.to(if record.count == 0 { list.key } else { list.separator })))
    }

    /// Makes an item ready for the declared keys that may come, and one for each class of others.
    pub(super) fn start_keys(&mut self, item: &Item, list: &List) -> Result<()> {
        let record = self.record(list, item.register);
        let keys = SmallVec::<[u32; FEW_KEYS + 1]>::from_iter(
            self.next_declared(list, &record).take(FEW_KEYS + 1),
        );
        let reading = |literals| Item { phase: Phase::Reading, literals, ..item.to(list.declared) };
        if keys.len() > FEW_KEYS {
            self.scratch.ready.push(reading(list.literals));
        } else {
            let spans = keys.into_iter().map(|start| Span { start, end: start + 1 });
            self.scratch.ready.extend(spans.map(reading));
        }
        for other in &list.others {
            if let Some(key) = self.start_undeclared_key(item, list, &record, other)? {
                self.rely_on(record.undeclared, Reliance::IfKeyEnds);
                self.scratch.ready.push(key);
            }
        }
        Ok(())
    }

    /// The record after the declared key `ordinal`.
    pub fn after_declared(&mut self, list: &List, record: &Record, ordinal: u32) -> Record {
        let required_keys = record.required_keys - u32::from(list.keys[ordinal as usize].required);
        let mut next = Record { required_keys, ..list.counted(record) };
        next.in_order += u32::from(list.in_order.get(record.in_order as usize) == Some(&ordinal));
        if ordinal < 64 {
            next.seen |= 1 << ordinal;
        } else if ordinal != record.next_ordinal {
            // The arena is append-only, so the bits are copied with the new one set.
            next.more_seen = self.arena.bits.push(list.keys.len().div_ceil(64) as u64 - 1);
            for index in 1..list.keys.len().div_ceil(64) as u32 {
                let bits = if record.more_seen == NONE {
                    0
                } else {
                    self.arena.bits[record.more_seen + index]
                };
                self.arena.bits.push(bits | u64::from(index == ordinal / 64) << (ordinal % 64));
            }
        }
        if ordinal == record.next_ordinal {
            next.next_ordinal = self.first_unseen(list, &next, ordinal + 1);
        }
        next
    }

    pub(super) fn end_declared_key(
        &mut self,
        item: &Item,
        list: &List,
        literal: &Literal,
    ) -> Option<Arrival> {
        let record = self.record(list, item.register);
        self.allows_declared(list, &record, literal).then(|| {
            let record = self.after_declared(list, &record, literal.ordinal);
            Arrival { register: self.register(record), ..Arrival::of(item, literal.next) }
        })
    }

    pub(super) fn end_undeclared_key(
        &mut self,
        item: &Item,
        list: &List,
        class: usize,
    ) -> Result<Arrival> {
        let mut record =
            list.after_undeclared(&self.record(list, item.register), &list.others[class]);
        if list.distinct {
            record.undeclared = if item.phase == Phase::KeyEnded {
                KeySet::UNKNOWN
            } else {
                self.with_last_bytes(list, &list.others[class], record.undeclared, item.depth)?
            };
        }
        Ok(Arrival {
            register: self.register(record),
            ..Arrival::of(item, list.others[class].value)
        })
    }

    /// `set` and the key that the last `len` bytes of the output are.
    fn with_last_bytes(
        &mut self,
        list: &List,
        other: &Other,
        set: KeySet,
        len: u32,
    ) -> Result<KeySet> {
        // Lists that reorder members add what their own language allows, so they share nothing.
        if let Some(known) =
            self.scratch.key_sets.get(&(set, len)).filter(|_| !list.any_member_order)
        {
            return Ok(known);
        }
        let end = self.arena.output.len();
        let key = Vec::from_iter(self.arena.output.range(end - len..end));
        let larger = self.with_key(list, other, set, &key)?;
        if !list.any_member_order {
            self.scratch.key_sets.add((set, len), larger);
        }
        Ok(larger)
    }

    /// Brings the excluded keys of `item` up to date with its terminal, which has just read `bytes`.
    #[inline]
    pub(super) fn exclude_keys(
        &self,
        item: Item,
        list: &List,
        terminal: &CompiledTerminal,
        bytes: &[u8],
    ) -> Result<Option<Item>> {
        let mut excluded = Excluded::of(&item);
        for &byte in bytes {
            if excluded.is_nothing() {
                break;
            }
            excluded = self.excluded_after(excluded, byte);
        }
        let needs_depth = list.distinct || !excluded.is_nothing();
        let depth = if needs_depth { item.depth + bytes.len() as u32 } else { 0 };
        let next = Item { literals: excluded.declared, depth, earlier: excluded.earlier, ..item };
        Ok(self.can_avoid(terminal, next.state, next.window(terminal), excluded)?.then_some(next))
    }

    #[inline]
    pub fn excluded_after(&self, excluded: Excluded, byte: u8) -> Excluded {
        let declared = self.program.narrow(excluded.declared, excluded.depth, byte);
        Excluded {
            declared,
            depth: excluded.depth + 1,
            earlier: self.arena.after(excluded.earlier, byte),
        }
    }

    /// Whether the bytes so far are a whole excluded key.
    #[inline]
    pub fn is_excluded(&self, excluded: Excluded) -> bool {
        !self.program.split_ended(excluded.declared, excluded.depth).0.is_empty()
            || self.arena.holds_empty_key(excluded.earlier)
    }

    /// Whether a key that can be finished can also be finished as none of `excluded`.
    #[inline]
    fn can_avoid(
        &self,
        terminal: &CompiledTerminal,
        state: StateId,
        window: Window,
        excluded: Excluded,
    ) -> Result<bool> {
        let automaton = &terminal.automaton;
        if excluded.is_nothing()
            || (terminal.is_endless && !automaton.state(state).first.is_empty())
        {
            return Ok(true);
        }
        self.finds_way_around(terminal, (state, window, excluded))
    }

    /// Searches the terminal's texts for one that is not excluded. The search ends, since it
    /// succeeds as soon as a text leaves the finitely many excluded ones.
    fn finds_way_around(
        &self,
        terminal: &CompiledTerminal,
        start: (StateId, Window, Excluded),
    ) -> Result<bool> {
        let automaton = &terminal.automaton;
        let mut open = SmallVec::<[_; 16]>::from_elem(start, 1);
        while let Some((state, window, excluded)) = open.pop() {
            if automaton.state(state).accepting && window.min == 0 && !self.is_excluded(excluded) {
                return Ok(true);
            }
            for byte in automaton.state(state).first.iter() {
                if let Some((state, window)) = automaton.step(state, window, byte)? {
                    let excluded = self.excluded_after(excluded, byte);
                    if excluded.is_nothing() {
                        return Ok(true);
                    }
                    open.push((state, window, excluded));
                }
            }
        }
        Ok(false)
    }
}
