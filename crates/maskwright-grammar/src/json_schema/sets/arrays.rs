//! Shapes of arrays.

use std::rc::Rc;

use super::{SetId, Sets, outside, overlap};
use crate::json_schema::fault::Outcome;
use crate::json_schema::value::Value;
use crate::regular::Window;

/// A bound on how many of the items from index `from` on are in a set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::json_schema) struct Contains {
    pub from: usize,
    pub items: SetId,
    pub count: Window,
}

/// The arrays that meet every field: by default, all.
#[derive(Clone, Default)]
pub(in crate::json_schema) struct ArrayShape<'a> {
    /// The first items, as far as the array has them.
    pub prefix: Vec<SetId>,
    pub rest: SetId,
    pub count: Window,
    pub contains: Vec<Contains>,
    /// Whether the items must all differ, or must not; and the keyword that says so.
    pub unique: Option<(bool, &'a Value<'a>)>,
    /// The only array that the shape can hold, if it stems from a constant.
    pub constant: Option<&'a Value<'a>>,
}

impl ArrayShape<'_> {
    pub fn item(&self, index: usize) -> SetId {
        self.prefix.get(index).copied().unwrap_or(self.rest)
    }

    pub(super) fn is_free(&self) -> bool {
        (self.rest, self.count) == (SetId::ANY, Window::ANY)
            && self.prefix.is_empty()
            && self.contains.is_empty()
            && self.unique.is_none()
    }
}

impl<'a> Sets<'a> {
    pub(super) fn intersect_arrays(
        &mut self,
        left: &Rc<ArrayShape<'a>>,
        right: &Rc<ArrayShape<'a>>,
    ) -> Outcome<'a, Option<Rc<ArrayShape<'a>>>> {
        if left.is_free() || right.is_free() {
            return Ok(Some(if left.is_free() { right } else { left }.clone()));
        }
        let length = left.prefix.len().max(right.prefix.len());
        self.meter.spend(8 + length + left.contains.len() * right.contains.len())?;
        if matches!((left.unique, right.unique), (Some(left), Some(right)) if left.0 != right.0) {
            return Ok(None);
        }
        let prefix = (0..length).map(|index| self.and(left.item(index), right.item(index)));
        let mut shape = ArrayShape {
            prefix: prefix.collect::<Outcome<_>>()?,
            rest: self.and(left.rest, right.rest)?,
            count: left.count.intersect(right.count),
            contains: left.contains.clone(),
            unique: left.unique.or(right.unique),
            constant: left.constant.or(right.constant),
        };
        for &new in &right.contains {
            match shape.contains.iter_mut().find(|it| (it.from, it.items) == (new.from, new.items))
            {
                Some(known) => known.count = known.count.intersect(new.count),
                None => shape.contains.push(new),
            }
        }
        Ok(self.may_hold_an_array(&shape)?.then(|| Rc::new(shape)))
    }

    fn may_hold_an_array(&mut self, shape: &ArrayShape<'a>) -> Outcome<'a, bool> {
        let mut fewest = shape.count.min as usize;
        if shape.unique.is_some_and(|(unique, _)| !unique) {
            fewest = fewest.max(2);
        }
        for contains in &shape.contains {
            if contains.count.min > contains.count.max {
                return Ok(false);
            }
            if contains.count.min > 0 {
                fewest = fewest.max(contains.from + contains.count.min as usize);
                let found = self.and(shape.rest, contains.items)?;
                if contains.from >= shape.prefix.len() && self.is_empty(found)? {
                    return Ok(false);
                }
            }
        }
        for index in 0..fewest.min(shape.prefix.len() + 1) {
            if self.is_empty(shape.item(index))? {
                return Ok(false);
            }
        }
        Ok(fewest <= shape.count.max as usize)
    }

    /// Adds to `rest` shapes for the arrays of `left` that are not in `right`.
    pub(super) fn subtract_array(
        &mut self,
        left: &Rc<ArrayShape<'a>>,
        right: &Rc<ArrayShape<'a>>,
        rest: &mut Vec<Rc<ArrayShape<'a>>>,
    ) -> Outcome<'a, ()> {
        if self.intersect_arrays(left, right)?.is_none() {
            rest.push(left.clone());
            return Ok(());
        }
        let mut failures: Vec<_> =
            outside(right.count).map(|count| ArrayShape { count, ..Default::default() }).collect();
        // The other ways to fail need only cover the arrays of the right length.
        let base = ArrayShape { count: right.count, ..Default::default() };
        for (index, &item) in right.prefix.iter().enumerate() {
            self.meter.spend(index / 4)?;
            let Some(count) = overlap(base.count, Window::new(index as u32 + 1, None)) else {
                break;
            };
            for part in self.conjuncts(item) {
                let mut prefix = vec![SetId::ANY; index];
                prefix.push(part.negated());
                failures.push(ArrayShape { prefix, count, ..base.clone() });
            }
        }
        let some = Window::new(1, None);
        let strays = self.conjuncts(right.rest).into_iter().map(|part| Contains {
            from: right.prefix.len(),
            items: part.negated(),
            count: some,
        });
        let miscounts = right.contains.iter().flat_map(|&contains| {
            outside(contains.count).map(move |count| Contains { count, ..contains })
        });
        for contains in strays.chain(miscounts) {
            failures.push(ArrayShape { contains: vec![contains], ..base.clone() });
        }
        if let Some((unique, source)) = right.unique {
            failures.push(ArrayShape { unique: Some((!unique, source)), ..base });
        }
        for failure in failures {
            if self.may_hold_an_array(&failure)? {
                rest.extend(self.intersect_arrays(left, &Rc::new(failure))?);
            }
        }
        Ok(())
    }

    /// Whether `outer` evidently holds every array of `inner`.
    pub(super) fn array_covers(&self, outer: &ArrayShape<'a>, inner: &ArrayShape<'a>) -> bool {
        let length = outer.prefix.len().max(inner.prefix.len()) + 1;
        outer.count.intersect(inner.count) == inner.count
            && (0..length.min(inner.count.max as usize))
                .all(|index| self.implies(inner.item(index), outer.item(index)))
            && outer.contains.iter().all(|contains| inner.contains.contains(contains))
            && outer.unique.is_none_or(|(unique, _)| inner.unique.is_some_and(|it| it.0 == unique))
    }
}
