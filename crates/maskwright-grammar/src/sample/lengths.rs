//! The length of each expression's shortest text.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::ir::{Definition, Expr, ExprId, Members};
use crate::regular::{Alphabet, Automaton, Terminal};
use crate::work::{Meter, deeper};
use crate::{Limits, Result};

/// The length of one byte. A call has the length 1, so that going round a cycle is never shortest.
pub(super) const BYTE: u64 = 64;
/// The length of an expression that matches nothing. Two of these still add up without overflow.
pub(super) const NO_TEXT: u64 = u64::MAX / 4;
/// A token that has only an id cannot be shown as text, so any other way is preferred.
const UNNAMED_TOKEN: u64 = 1000 * BYTE;

#[derive(Default)]
pub(super) struct Lengths<'a> {
    by_definition: FxHashMap<*const Definition, Vec<u64>>,
    automata: FxHashMap<&'a Terminal, Automaton>,
}

fn sum(lengths: impl IntoIterator<Item = u64>) -> u64 {
    lengths.into_iter().fold(0, |sum, length| NO_TEXT.min(sum + length))
}

fn times(length: u64, count: u32) -> u64 {
    length.saturating_mul(count.into()).min(NO_TEXT)
}

impl<'a> Lengths<'a> {
    pub fn of(&self, definition: &Definition, id: ExprId) -> u64 {
        self.by_definition[&std::ptr::from_ref(definition)][id.0 as usize]
    }

    pub fn automaton(&mut self, terminal: &'a Terminal) -> Result<&Automaton> {
        Ok(match self.automata.entry(terminal) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(Automaton::new(terminal, Alphabet::ALL, &Limits::default())?)
            }
        })
    }

    /// Finds the lengths of `definition` and of what it embeds, as a least fixed point.
    pub fn measure(&mut self, definition: &'a Definition, meter: &mut Meter) -> Result<()> {
        let Entry::Vacant(new) = self.by_definition.entry(definition) else { return Ok(()) };
        new.insert(vec![NO_TEXT; definition.exprs.len()]);
        for expr in &definition.exprs {
            if let Expr::Embed(inner) = expr {
                deeper(|| self.measure(inner.definition(), meter))?;
            }
        }
        // Operands come before their users, and rules mostly after theirs, so passes alternate.
        let mut order = Vec::from_iter(0..definition.exprs.len());
        loop {
            meter.spend(order.len())?;
            let mut has_changed = false;
            for &index in &order {
                let length = self.shortest(definition, &definition.exprs[index])?;
                let lengths = self.by_definition.entry(definition).or_default();
                has_changed |= std::mem::replace(&mut lengths[index], length) != length;
            }
            if !has_changed {
                return Ok(());
            }
            order.reverse();
        }
    }

    fn shortest(&mut self, definition: &'a Definition, expr: &'a Expr) -> Result<u64> {
        let of = |id: &ExprId| self.of(definition, *id);
        Ok(match expr {
            Expr::Literal(text) | Expr::Markup(text) => text.len() as u64 * BYTE,
            Expr::Terminal(terminal) => self.of_terminal(terminal)?,
            Expr::Token(set) if set.negated || !set.names.is_empty() => BYTE,
            Expr::Token(set) if set.ids.is_empty() => NO_TEXT,
            Expr::Token(_) => UNNAMED_TOKEN,
            Expr::Mark(_) => 0,
            Expr::IfToken { present, .. } => of(present),
            Expr::Call(rule) => sum([1, of(&definition[*rule].body)]),
            Expr::Embed(inner) => self.of(inner.definition(), inner.definition().root),
            Expr::Sequence(parts) => sum(parts.iter().map(of)),
            Expr::Choice(options) => options.iter().map(of).min().unwrap_or(NO_TEXT),
            Expr::Repeat { body, min, .. } => times(of(body), *min),
            Expr::Members(members) => self.shortest_list(definition, members)?,
        })
    }

    /// A lower bound, unless the terminal has no text.
    fn of_terminal(&mut self, terminal: &'a Terminal) -> Result<u64> {
        let automaton = self.automaton(terminal)?;
        let bytes = automaton.state(automaton.start()).shortest.max(terminal.length.min);
        Ok(if automaton.is_empty()? { NO_TEXT } else { times(BYTE, bytes) })
    }

    /// The length of each declared member, and of a member of each class.
    pub fn of_members(
        &mut self,
        definition: &Definition,
        members: &'a Members,
    ) -> Result<(Vec<u64>, Vec<u64>)> {
        let mut others = Vec::new();
        for class in &members.others {
            others.push(sum([self.of_terminal(&class.key)?, self.of(definition, class.value)]));
        }
        let declared = members
            .declared
            .iter()
            .map(|it| sum([it.key.len() as u64 * BYTE, self.of(definition, it.value)]));
        Ok((declared.collect(), others))
    }

    fn shortest_list(&mut self, definition: &Definition, members: &'a Members) -> Result<u64> {
        let (declared, others) = self.of_members(definition, members)?;
        let class = others.iter().copied().min().unwrap_or(NO_TEXT);
        let (mut required, mut optional) = (Vec::new(), Vec::new());
        for (member, length) in members.declared.iter().zip(declared) {
            if member.required { required.push(length) } else { optional.push(length.min(class)) }
        }
        required
            .extend(members.others.iter().zip(others).filter(|it| it.0.required).map(|it| it.1));
        let missing = members.min.saturating_sub(required.len() as u32);
        optional.sort_unstable();
        optional.truncate(missing as usize);
        let undeclared = times(class, missing - optional.len() as u32);
        Ok(sum(required.into_iter().chain(optional).chain([undeclared])))
    }
}
