//! Tags: the constants under one key by which a schema tells its kinds of object apart.
//!
//! With many kinds, comparing each with every other would be quadratic or worse. Sorting them by
//! their tags first leaves each to be compared with the few that share its tag.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::formulas::Shared;
use super::{Form, Node, ObjectShape, Property, SetId, Sets, Text, Types};
use crate::json_schema::fault::Outcome;
use crate::json_schema::value::Value;
use crate::json_value::{Decimal, NumberSet};

/// With fewer tags than this, conditions are as quick to apply one after the other.
const FEWEST_TAGS: usize = 8;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Tag<'a> {
    String(Text<'a>),
    Number(Decimal),
}

/// A set such as `if`/`then`/`else`, whose condition holds only for certain tags.
struct Conditional<'a> {
    /// Each key that the condition tests, with the tags that can pass.
    tests: Vec<(Text<'a>, Vec<Tag<'a>>)>,
    /// What is left of the set where the condition fails.
    otherwise: SetId,
}

impl<'a> Sets<'a> {
    /// The values of `set`, if they are strings and numbers that the schema lists.
    fn listed_tags(&mut self, set: SetId) -> Outcome<'a, Option<Vec<Tag<'a>>>> {
        let Some(form) = self.guess(|sets| sets.form(set))? else { return Ok(None) };
        if form.types().without(Types::STRING | Types::NUMBER) != Types::NONE
            || !form.strings.pieces.is_empty()
        {
            return Ok(None);
        }
        self.meter.spend(form.strings.listed.len())?;
        let mut tags = Vec::from_iter(form.strings.listed.iter().cloned().map(Tag::String));
        if let Some(numbers) = &form.numbers {
            // A set of numbers is kept as ranges, so its members are sought where it was written.
            let set = self.resolve(set)?;
            let listed = self.source(set).into_iter().flat_map(|schema| {
                schema["enum"].as_array().into_iter().flatten().chain(schema.get("const"))
            });
            let points =
                listed.filter_map(Value::as_number).filter_map(|it| Decimal::parse(it).ok());
            let points = Vec::from_iter(points);
            if *numbers != NumberSet::points(points.clone()) {
                return Ok(None);
            }
            tags.extend(points.into_iter().map(Tag::Number));
        }
        Ok(Some(tags))
    }

    /// For one key, the constant that each of `forms` requires under it. Forms with different tags
    /// have no value in common.
    pub(super) fn tags(&mut self, forms: &[Shared<'a>]) -> Outcome<'a, Vec<Option<Tag<'a>>>> {
        let mut key = None;
        let mut tag_of = |form: &Form<'a>| {
            let ([shape], Types::OBJECT) = (&form.objects[..], form.types()) else {
                return Ok(None);
            };
            for property in shape.properties.iter().filter(|property| property.required) {
                if key.as_ref().is_none_or(|key| *key == property.key)
                    && let Some([tag]) = self.listed_tags(property.value)?.as_deref()
                {
                    key = Some(property.key.clone());
                    return Ok(Some(tag.clone()));
                }
            }
            Ok(None)
        };
        forms.iter().map(|form| tag_of(form)).collect()
    }

    /// Recognizes "not the condition", alone or as one option of a union.
    fn as_conditional(&mut self, set: SetId) -> Outcome<'a, Option<Conditional<'a>>> {
        let set = self.try_resolve(set)?;
        let mut failures = Vec::new();
        match self.guess(|sets| sets.node(set))? {
            _ if set.is_negated() => failures.push((set, SetId::ANY)),
            Some(Node::If { condition, otherwise, .. }) => {
                failures.push((condition.negated(), otherwise));
            }
            Some(Node::Any(options)) => {
                for &option in options.iter() {
                    let option = self.try_resolve(option)?;
                    failures.extend(option.is_negated().then_some((option, SetId::ANY)));
                }
            }
            _ => {}
        }
        for (failure, otherwise) in failures {
            let Some(form) = self.guess(|sets| sets.form(failure.negated()))? else { continue };
            let ([shape], Types::NONE) = (&form.objects[..], form.loose) else { continue };
            let mut tests = Vec::new();
            for property in &shape.properties {
                tests
                    .extend(self.listed_tags(property.value)?.map(|it| (property.key.clone(), it)));
            }
            if !tests.is_empty() {
                return Ok(Some(Conditional { tests, otherwise }));
            }
        }
        Ok(None)
    }

    /// `parts`, in which an intersection that holds a conditional is replaced by its own parts.
    fn conditionals(
        &mut self,
        parts: &[SetId],
    ) -> Outcome<'a, Vec<(SetId, Option<Conditional<'a>>)>> {
        let mut found = Vec::new();
        for &part in parts {
            let (set, mut inner) = (self.try_resolve(part)?, Vec::new());
            if let (Some(Node::All(parts)), false) =
                (self.guess(|sets| sets.node(set))?, set.is_negated())
            {
                for &part in parts.iter() {
                    inner.push((part, self.as_conditional(part)?));
                }
            }
            match inner.iter().any(|it| it.1.is_some()) {
                true => found.append(&mut inner),
                false => found.push((part, self.as_conditional(part)?)),
            }
        }
        Ok(found)
    }

    /// If many of `parts` are conditions on one key: forms whose union is the values of `within`
    /// that are in all of `parts`, with one for each tag.
    pub(super) fn split_by_tag(
        &mut self,
        within: &Shared<'a>,
        parts: &[SetId],
    ) -> Outcome<'a, Option<Vec<Shared<'a>>>> {
        if parts.len() < FEWEST_TAGS {
            return Ok(None);
        }
        let parts = self.conditionals(parts)?;
        let Some(Cases { key, tags }) = Cases::of(&parts) else { return Ok(None) };
        let mut is_tested = vec![false; parts.len()];
        tags.iter().flat_map(|it| &it.1).for_each(|&index| is_tested[index] = true);
        // What comes before the first condition, as the object's own keywords do, is applied once.
        let first = is_tested.iter().position(|&it| it).unwrap_or(0);
        let within = self.restrict_all(within.clone(), parts[..first].iter().map(|it| it.0))?;
        let untagged = |index: usize| match &parts[index] {
            (_, Some(conditional)) if is_tested[index] => conditional.otherwise,
            (set, _) => *set,
        };
        let shared = Vec::from_iter((first..parts.len()).filter(|&it| untagged(it) != SetId::ANY));

        let mut cases = Vec::from_iter(tags.iter().map(|it| (self.of_tags([&it.0]), &it.1[..])));
        cases.push((self.of_tags(tags.iter().map(|it| &it.0)).negated(), &[]));
        let mut options = Vec::new();
        for (value, own) in cases {
            let tagged = self.intersect(&within, &with_key(&key, value, Types::NONE))?;
            let mut indexes = [own, &shared].concat();
            indexes.sort_unstable();
            indexes.dedup();
            let sets = indexes
                .into_iter()
                .map(|it| if own.contains(&it) { parts[it].0 } else { untagged(it) });
            options.push(self.restrict_all(Rc::new(tagged), sets)?);
        }
        // An object without the key, or a value of another type, may pass any of the conditions.
        let others = with_key(&key, SetId::NOTHING, Types::ALL.without(Types::OBJECT));
        let others = Rc::new(self.intersect(&within, &others)?);
        options.push(self.restrict_all(others, parts[first..].iter().map(|it| it.0))?);
        Ok(Some(options))
    }

    fn of_tags<'t>(&mut self, tags: impl IntoIterator<Item = &'t Tag<'a>>) -> SetId
    where
        'a: 't,
    {
        let (mut form, mut numbers) = (Form::of(Types::NONE), Vec::new());
        for tag in tags {
            match tag {
                Tag::String(text) => form.strings.listed.push(text.clone()),
                Tag::Number(number) => numbers.push(number.clone()),
            }
        }
        form.numbers = (!numbers.is_empty()).then(|| NumberSet::points(numbers));
        self.given(form, None)
    }
}

/// The values of the types `others`, and the objects that have `key` with a value of the set. For
/// the empty set, those that lack it.
fn with_key<'a>(key: &Text<'a>, value: SetId, others: Types) -> Form<'a> {
    let properties = vec![Property::mentioned(key.clone(), value, value != SetId::NOTHING)];
    Form {
        objects: vec![Rc::new(ObjectShape { properties, ..Default::default() })],
        ..Form::of(others)
    }
}

/// The tags of one key in order of appearance, each with the indexes of the parts that test for it.
struct Cases<'a> {
    key: Text<'a>,
    tags: Vec<(Tag<'a>, Vec<usize>)>,
}

impl<'a> Cases<'a> {
    /// For the key that has the most tags, if those are many.
    fn of(parts: &[(SetId, Option<Conditional<'a>>)]) -> Option<Self> {
        let (mut all, mut keys, mut places) =
            (Vec::new(), FxHashMap::default(), FxHashMap::default());
        for (index, (_, conditional)) in parts.iter().enumerate() {
            for (key, tags) in conditional.iter().flat_map(|it| &it.tests) {
                let known = *keys.entry(key).or_insert(all.len());
                all.extend(
                    (known == all.len()).then(|| Self { key: key.clone(), tags: Vec::new() }),
                );
                let cases = &mut all[known].tags;
                for tag in tags {
                    let place = *places.entry((key, tag)).or_insert(cases.len());
                    cases.extend((place == cases.len()).then(|| (tag.clone(), Vec::new())));
                    cases[place].1.push(index);
                }
            }
        }
        all.into_iter().max_by_key(|it| it.tags.len()).filter(|it| it.tags.len() >= FEWEST_TAGS)
    }
}
