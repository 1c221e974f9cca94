//! Works out the form of a set that is defined by other sets.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::tags::Tag;
use super::{Form, Node, Progress, SetId, Sets, Types};
use crate::json_schema::fault::Outcome;
use crate::work::deeper;

/// Subtracting a form takes one of the ways to fail for each of its shapes. With more shapes than
/// this, negating the definition gives fewer cases.
const MOST_SUBTRACTED_SHAPES: usize = 2;

/// Looking for cases that others cover is quadratic, so more shapes than this split one by one.
const MOST_SHAPES_SPLIT_TOGETHER: usize = 12;

pub(super) type Shared<'a> = Rc<Form<'a>>;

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

    pub(super) fn restrict_all(
        &mut self,
        within: Shared<'a>,
        mut sets: impl Iterator<Item = SetId>,
    ) -> Outcome<'a, Shared<'a>> {
        sets.try_fold(within, |form, set| self.restrict(form, set))
    }

    /// The form of the intersection of `parts`, if it has been worked out.
    fn known_meet(&mut self, parts: &[SetId]) -> Option<Shared<'a>> {
        let set = *self.meets.get(parts)?;
        if let Progress::Done(form) = self.progress(set) { Some(form.clone()) } else { None }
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
        let mut options = Vec::new();
        match (self.node(set)?, set.is_negated()) {
            (Node::All(parts), false) => match self.split_by_tag(&within, &parts)? {
                Some(cases) => options = cases,
                None => return self.restrict_all(within, parts.iter().copied()),
            },
            (Node::Meet(parts), false) => {
                // A chain of conditions adds one part at a time, so each form builds on the last.
                let (earlier, last) = parts.split_at(parts.len() - 1);
                return match self.known_meet(earlier).filter(|_| within.is_everything()) {
                    Some(form) => self.restrict(form, last[0]),
                    None => self.restrict_all(within, parts.iter().copied()),
                };
            }
            (Node::Any(parts) | Node::If { cases: parts, .. }, true) => {
                return self.restrict_all(within, parts.iter().map(|part| part.negated()));
            }
            // The cases that one shape splits into are compared with each other only.
            _ if within.objects.len() > MOST_SHAPES_SPLIT_TOGETHER => {
                let only = |shape: &Rc<_>| Form {
                    objects: vec![Rc::clone(shape)],
                    loose: within.loose,
                    ..Form::of(Types::NONE)
                };
                let others = Form { objects: Vec::new(), ..Form::clone(&within) };
                for part in within.objects.iter().map(only).chain([others]) {
                    options.push(self.expand(Rc::new(part), set)?);
                }
                return self.union(options).map(Rc::new);
            }
            (Node::All(parts) | Node::Meet(parts), true)
            | (Node::Any(parts) | Node::If { cases: parts, .. }, false) => {
                for &part in parts.iter() {
                    options.push(self.restrict(within.clone(), sign(part))?);
                }
            }
            (Node::One(parts), false) => options = self.exactly_one(&within, &parts)?,
            (Node::One(parts), true) => {
                let none = |form, part: &SetId| self.restrict(form, part.negated());
                options.push(parts.iter().try_fold(within.clone(), none)?);
                for (index, &part) in parts.iter().enumerate() {
                    let first = self.restrict(within.clone(), part)?;
                    for &other in &parts[..index] {
                        options.push(self.restrict(first.clone(), other)?);
                        options.pop_if(|both| both.types() == Types::NONE);
                    }
                }
            }
            _ => return Err(self.cycle(set)),
        }
        let union = self.union(options)?;
        self.simplified(union).map(Rc::new)
    }

    fn union(&mut self, forms: Vec<Shared<'a>>) -> Outcome<'a, Form<'a>> {
        let merged =
            in_halves(forms.into_iter().map(Rc::unwrap_or_clone).collect(), |left, right| {
                self.unite(left, &right)
            });
        Ok(merged?.unwrap_or_else(|| Form::of(Types::NONE)))
    }

    /// Forms whose union is the values of `within` that are in just one of `parts`.
    fn exactly_one(&mut self, within: &Form<'a>, parts: &[SetId]) -> Outcome<'a, Vec<Shared<'a>>> {
        let forms = parts.iter().map(|&part| self.form(part)).collect::<Outcome<Vec<_>>>()?;
        let (plain, shaped): (Vec<_>, Vec<_>) = forms.iter().map(|form| form.split()).unzip();
        // Plain values are tallied, since lists of titled constants are long. A string that is
        // also in a piece is left to that piece.
        let tallies = plain.into_iter().map(|once| (once, Form::of(Types::NONE))).collect();
        let tally = in_halves(tallies, |(once, twice), other| {
            let repeated = self.intersect(once, &other.0)?;
            self.unite(twice, &repeated)?;
            self.unite(twice, &other.1)?;
            self.unite(once, &other.0)
        });
        let Some((once, mut twice)) = tally? else { return Ok(Vec::new()) };
        twice.strings.pieces.extend(shaped.iter().flat_map(|form| &form.strings.pieces).cloned());
        let plain = self.subtract(&once, &twice)?;
        let mut options = vec![Rc::new(self.intersect(within, &plain)?)];

        let tags = self.tags(&forms)?;
        let mut by_tag = FxHashMap::<Option<&Tag>, Vec<usize>>::default();
        for (index, tag) in tags.iter().enumerate() {
            by_tag.entry(tag.as_ref()).or_default().push(index);
        }
        for (index, shaped) in shaped.iter().enumerate().filter(|(_, it)| it.types() != Types::NONE)
        {
            let rivals = match tags[index].as_ref() {
                None => Vec::from_iter(0..parts.len()),
                tag => [tag, None]
                    .iter()
                    .filter_map(|tag| by_tag.get(tag))
                    .flatten()
                    .copied()
                    .collect(),
            };
            self.meter.spend(rivals.len())?;
            let mut alone = Rc::new(self.intersect(within, shaped)?);
            for rival in rivals.into_iter().filter(|&rival| rival != index) {
                if !self.told_apart(&alone, &forms[rival])? {
                    alone = self.restrict(alone, parts[rival].negated())?;
                }
            }
            options.push(alone);
        }
        Ok(options)
    }
}

/// Merges `items` in order as a balanced tree would, since a merge costs the size of both sides.
fn in_halves<'a, T>(
    mut items: Vec<T>,
    mut merge: impl FnMut(&mut T, T) -> Outcome<'a, ()>,
) -> Outcome<'a, Option<T>> {
    while items.len() > 1 {
        let mut unmerged = std::mem::take(&mut items).into_iter();
        while let Some(mut left) = unmerged.next() {
            unmerged.next().map_or(Ok(()), |right| merge(&mut left, right))?;
            items.push(left);
        }
    }
    Ok(items.pop())
}
