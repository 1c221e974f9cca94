//! One level of a set of values, split by JSON type, and the three operations on it.

use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::{ArrayShape, ObjectShape, Piece, Property, Sets, Strings, Types};
use crate::json_schema::fault::Outcome;
use crate::json_value::NumberSet;

/// Unions wider than this are not searched for shapes that others cover.
const WIDEST_SIMPLIFIED_UNION: usize = 200;

/// The union of its fields.
#[derive(Clone)]
pub(in crate::json_schema) struct Form<'a> {
    /// Which of `null`, `true` and `false`.
    pub keywords: Types,
    /// `None` if there is no number.
    pub numbers: Option<NumberSet>,
    pub strings: Strings<'a>,
    pub arrays: Vec<Rc<ArrayShape<'a>>>,
    pub objects: Vec<Rc<ObjectShape<'a>>>,
    /// The types of which a lenient reading holds too many values. They are never subtracted, so
    /// that dropping a keyword cannot lose a valid value.
    pub loose: Types,
    /// The types that it holds only because a subschema with `properties` or `items` has no `type`.
    /// They are left out when writing and no sooner, so that a negation stays exact.
    pub unmeant: Types,
}

impl Form<'_> {
    /// Every value of the types.
    pub fn of(types: Types) -> Self {
        Self {
            keywords: types.only(Types::NULL | Types::BOOLEAN),
            numbers: match types.only(Types::NUMBER) {
                Types::NONE => None,
                Types::INTEGER => Some(NumberSet::integers()),
                _ => Some(NumberSet::all()),
            },
            strings: Strings {
                listed: Vec::new(),
                pieces: types.has(Types::STRING).then(Piece::any).into_iter().collect(),
            },
            arrays: types.has(Types::ARRAY).then(Rc::default).into_iter().collect(),
            objects: types.has(Types::OBJECT).then(Rc::default).into_iter().collect(),
            loose: Types::NONE,
            unmeant: Types::NONE,
        }
    }

    /// The types of which it may hold a value.
    pub fn types(&self) -> Types {
        let present = [
            (self.numbers.is_some(), Types::NUMBER),
            (!self.strings.listed.is_empty() || !self.strings.pieces.is_empty(), Types::STRING),
            (!self.arrays.is_empty(), Types::ARRAY),
            (!self.objects.is_empty(), Types::OBJECT),
        ];
        present.iter().filter(|kind| kind.0).fold(self.keywords, |types, kind| types | kind.1)
    }

    fn meant(&self) -> Types {
        self.types().without(self.unmeant)
    }

    /// The types that the schema has asked for, as opposed to saying nothing of types.
    fn named(&self) -> Types {
        Some(self.meant()).filter(|&types| types != Types::ALL).unwrap_or(Types::NONE)
    }

    /// `None` if that changes nothing, or would leave nothing.
    pub(super) fn without_unmeant(&self) -> Option<Self> {
        let meant = Some(self.meant()).filter(|&it| it != self.types() && it != Types::NONE)?;
        let mut form = Self { keywords: self.keywords.only(meant), ..self.clone() };
        form.numbers.take_if(|_| !meant.has(Types::NUMBER));
        if !meant.has(Types::STRING) {
            form.strings = Strings::default();
        }
        form.arrays.retain(|_| meant.has(Types::ARRAY));
        form.objects.retain(|_| meant.has(Types::OBJECT));
        Some(form)
    }

    /// Marks the keys that some of its shapes require, though the same declaration is optional in
    /// another. `None` if there are none.
    pub(super) fn with_movable_keys(&self) -> Option<Self> {
        let shapes = self.objects.get(1).map(|_| &self.objects)?;
        // Keys are borrowed from the schema's text, so their address tells where they are declared.
        let properties = || shapes.iter().flat_map(|shape| &shape.properties);
        let optional =
            FxHashSet::from_iter(properties().filter(|it| !it.required).map(|it| it.key.as_ptr()));
        let is_movable = |it: &Property| it.required && optional.contains(&it.key.as_ptr());
        let mut form = properties().any(is_movable).then(|| self.clone())?;
        for property in form.objects.iter_mut().flat_map(|it| &mut Rc::make_mut(it).properties) {
            property.movable = is_movable(property);
        }
        Some(form)
    }

    pub(super) fn is_everything(&self) -> bool {
        self.types() == Types::ALL
            && (self.loose | self.unmeant) == Types::NONE
            && self.strings.pieces == [Piece::any()]
            && self.arrays.iter().all(|shape| shape.is_free())
            && self.objects.iter().all(|shape| shape.is_free())
            && self.numbers == Some(NumberSet::all())
    }

    fn size(&self) -> usize {
        1 + self.strings.listed.len() / 8
            + self.strings.pieces.len()
            + self.arrays.len()
            + self.objects.len()
    }

    /// The values that it gives one by one or as ranges, and those that it gives as shapes and
    /// pieces.
    pub(super) fn split(&self) -> (Self, Self) {
        let mut plain = self.clone();
        let shaped = Self {
            strings: Strings {
                listed: Vec::new(),
                pieces: std::mem::take(&mut plain.strings.pieces),
            },
            arrays: std::mem::take(&mut plain.arrays),
            objects: std::mem::take(&mut plain.objects),
            loose: self.loose,
            unmeant: self.unmeant,
            ..Self::of(Types::NONE)
        };
        (plain, shaped)
    }
}

impl<'a> Sets<'a> {
    pub fn intersect(&mut self, left: &Form<'a>, right: &Form<'a>) -> Outcome<'a, Form<'a>> {
        self.meter.spend(left.size() + right.size())?;
        let assumptions = self.assumptions;
        let mut form = Form {
            keywords: left.keywords.only(right.keywords),
            strings: self.intersect_strings(&left.strings, &right.strings)?,
            ..Form::of(Types::NONE)
        };
        if (left.unmeant | right.unmeant) != Types::NONE {
            form.unmeant = (left.unmeant | right.unmeant).without(left.named() | right.named());
        }
        if let (Some(left), Some(right)) = (&left.numbers, &right.numbers) {
            form.numbers = Some(left.intersect(right)?).filter(|numbers| !numbers.is_empty());
        }
        for (left, right) in pairs(&left.arrays, &right.arrays) {
            form.arrays.extend(self.intersect_arrays(left, right)?);
        }
        for (left, right) in pairs(&left.objects, &right.objects) {
            form.objects.extend(self.intersect_objects(left, right)?);
        }
        form.loose = left.loose | right.loose | self.loosened_since(assumptions);
        if left.objects.len() > 1 && right.objects.len() > 1 {
            self.simplified(form)
        } else {
            Ok(form)
        }
    }

    pub(super) fn unite(&mut self, union: &mut Form<'a>, other: &Form<'a>) -> Outcome<'a, ()> {
        self.meter.spend(other.size())?;
        union.unmeant = (union.unmeant | other.unmeant).without(union.meant() | other.meant());
        union.keywords = union.keywords | other.keywords;
        union.loose = union.loose | other.loose;
        union.numbers = match (union.numbers.take(), &other.numbers) {
            (Some(left), Some(right)) => Some(left.union(right)?),
            (left, right) => left.or_else(|| right.clone()),
        };
        union.strings.listed.extend_from_slice(&other.strings.listed);
        union.strings.pieces.extend_from_slice(&other.strings.pieces);
        union.arrays.extend_from_slice(&other.arrays);
        union.objects.extend_from_slice(&other.objects);
        Ok(())
    }

    pub(super) fn subtract(&mut self, left: &Form<'a>, right: &Form<'a>) -> Outcome<'a, Form<'a>> {
        self.meter.spend(left.size() + right.size())?;
        let assumptions = self.assumptions;
        let mut form = left.clone();
        form.keywords = left.keywords.without(right.keywords.without(right.loose));
        if let (Some(left), Some(right), false) =
            (&left.numbers, &right.numbers, right.loose.has(Types::NUMBER))
        {
            form.numbers = Some(left.intersect(&right.complement())?).filter(|it| !it.is_empty());
        }
        if !right.loose.has(Types::STRING) {
            form.strings = self.subtract_strings(form.strings, &right.strings)?;
        }
        for right in right.arrays.iter().filter(|_| !right.loose.has(Types::ARRAY)) {
            for left in std::mem::take(&mut form.arrays) {
                self.subtract_array(&left, right, &mut form.arrays)?;
            }
            self.drop_covered(&mut form.arrays, Self::array_covers)?;
        }
        for right in right.objects.iter().filter(|_| !right.loose.has(Types::OBJECT)) {
            let before = form.objects.len();
            for left in std::mem::take(&mut form.objects) {
                self.subtract_object(&left, right, &mut form.objects)?;
            }
            if before > 1 && form.objects.len() > before {
                self.drop_covered(&mut form.objects, Self::object_covers)?;
            }
        }
        form.loose = left.loose | right.loose | self.loosened_since(assumptions);
        Ok(form)
    }

    /// A quick and partial test that two forms have no value in common.
    pub(super) fn told_apart(&mut self, left: &Form<'a>, right: &Form<'a>) -> Outcome<'a, bool> {
        for (left, right) in pairs(&left.objects, &right.objects) {
            if !self.discriminated(left, right)? {
                return Ok(false);
            }
        }
        Ok(!left.types().without(Types::OBJECT).has(right.types()))
    }

    /// The same values, without the options that add none.
    pub(super) fn simplified(&mut self, mut form: Form<'a>) -> Outcome<'a, Form<'a>> {
        form.strings.simplify();
        self.drop_covered(&mut form.arrays, Self::array_covers)?;
        self.drop_covered(&mut form.objects, Self::object_covers)?;
        Ok(form)
    }

    fn drop_covered<T>(
        &mut self,
        shapes: &mut Vec<Rc<T>>,
        covers: fn(&Self, &T, &T) -> bool,
    ) -> Outcome<'a, ()> {
        if !(2..=WIDEST_SIMPLIFIED_UNION).contains(&shapes.len()) {
            return Ok(());
        }
        self.meter.spend(shapes.len() * shapes.len() / 4)?;
        for shape in std::mem::take(shapes) {
            if !shapes.iter().any(|kept| Rc::ptr_eq(kept, &shape) || covers(self, kept, &shape)) {
                shapes.retain(|kept| !covers(self, &shape, kept));
                shapes.push(shape);
            }
        }
        Ok(())
    }

    pub fn loosened_since(&self, assumptions: usize) -> Types {
        if self.assumptions > assumptions { Types::OBJECT } else { Types::NONE }
    }
}

fn pairs<'s, T>(left: &'s [T], right: &'s [T]) -> impl Iterator<Item = (&'s T, &'s T)> {
    left.iter().flat_map(move |left| right.iter().map(move |right| (left, right)))
}
