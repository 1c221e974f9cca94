//! Works out the form of a set that is defined by other sets.

use std::rc::Rc;

use super::{Form, Node, SetId, Sets, Types};
use crate::json_schema::fault::Outcome;
use crate::work::deeper;

/// Subtracting a form takes one of the ways to fail for each of its shapes. With more shapes than
/// this, negating the definition gives fewer cases.
const MOST_SUBTRACTED_SHAPES: usize = 2;

type Shared<'a> = Rc<Form<'a>>;

impl<'a> Sets<'a> {
    /// The values of `within` that are in `set`.
    ///
    /// What is already known of a value prunes the cases of a union, so definitions are followed
    /// where they can be. What a reference names is worked out once and alone.
    fn restrict(&mut self, within: Shared<'a>, set: SetId) -> Outcome<'a, Shared<'a>> {
        let set = self.resolve(set)?;
        if within.types() == Types::NONE {
            return Ok(within);
        }
        let is_whole = self.slots[set.slot()].shared || matches!(self.node(set)?, Node::Given);
        if !is_whole || (set.is_negated() && self.subtractable(set.negated())?.is_some()) {
            return deeper(|| self.expand(within, set));
        }
        let form = self.form(set)?;
        if within.is_everything() { Ok(form) } else { self.intersect(&within, &form).map(Rc::new) }
    }

    /// The form of `set`, if subtracting it is the best way to its complement.
    fn subtractable(&mut self, set: SetId) -> Outcome<'a, Option<Shared<'a>>> {
        let form = self.form(set)?;
        let is_small = form.arrays.len().max(form.objects.len()) <= MOST_SUBTRACTED_SHAPES;
        Ok((is_small || matches!(self.node(set)?, Node::Given)).then_some(form))
    }

    /// The same as [`Sets::restrict`], by the set's definition.
    pub(super) fn expand(&mut self, within: Shared<'a>, set: SetId) -> Outcome<'a, Shared<'a>> {
        self.meter.spend(1)?;
        if set.is_negated()
            && let Some(form) = self.subtractable(set.negated())?
        {
            return self.subtract(&within, &form).map(Rc::new);
        }
        let sign = |part: SetId| if set.is_negated() { part.negated() } else { part };
        let mut union = Form::of(Types::NONE);
        match (self.node(set)?, set.is_negated()) {
            (Node::All(parts) | Node::Meet(parts), false) | (Node::Any(parts), true) => {
                return parts
                    .iter()
                    .try_fold(within, |form, &part| self.restrict(form, sign(part)));
            }
            (Node::All(parts) | Node::Meet(parts), true) | (Node::Any(parts), false) => {
                for &part in parts.iter() {
                    let option = self.restrict(within.clone(), sign(part))?;
                    self.unite(&mut union, &option)?;
                }
            }
            (Node::One(parts), false) => self.exactly_one(&within, &parts, &mut union)?,
            (Node::One(parts), true) => {
                let none = parts
                    .iter()
                    .try_fold(within.clone(), |form, part| self.restrict(form, part.negated()))?;
                self.unite(&mut union, &none)?;
                for (index, &part) in parts.iter().enumerate() {
                    let first = self.restrict(within.clone(), part)?;
                    for &other in &parts[..index] {
                        let both = self.restrict(first.clone(), other)?;
                        self.unite(&mut union, &both)?;
                    }
                }
            }
            _ => return Err(self.cycle(set)),
        }
        self.simplified(union).map(Rc::new)
    }

    /// Adds to `union` the values of `within` that are in just one of `parts`.
    fn exactly_one(
        &mut self,
        within: &Form<'a>,
        parts: &[SetId],
        union: &mut Form<'a>,
    ) -> Outcome<'a, ()> {
        // Plain values are tallied in one pass, since lists of titled constants are long. Strings
        // that are also in a piece are left to that piece.
        let (mut once, mut twice) = (Form::of(Types::NONE), Form::of(Types::NONE));
        let mut branches = Vec::new();
        for &part in parts {
            let form = self.form(part)?;
            let (plain, shaped) = form.split();
            let repeated = self.intersect(&once, &plain)?;
            self.unite(&mut twice, &repeated)?;
            self.unite(&mut once, &plain)?;
            twice.strings.pieces.extend_from_slice(&shaped.strings.pieces);
            branches.push((part, form, shaped));
        }
        let plain = self.subtract(&once, &twice)?;
        *union = self.intersect(within, &plain)?;
        for (index, (.., shaped)) in branches.iter().enumerate() {
            let mut alone = Rc::new(self.intersect(within, shaped)?);
            for (other_index, (other, form, _)) in branches.iter().enumerate() {
                if alone.types() == Types::NONE {
                    break;
                }
                if other_index != index && !self.told_apart(&alone, form)? {
                    alone = self.restrict(alone, other.negated())?;
                }
            }
            self.unite(union, &alone)?;
        }
        Ok(())
    }
}
