//! `unevaluatedProperties` and `unevaluatedItems`, restated with the other operations.
//!
//! What counts as evaluated depends on which subschemas a value passes. Each combination is a
//! case, and a value is valid if in some case that it meets, all that is left passes the keyword.
//! A value that meets one case may meet smaller ones too; those allow no more, so they are
//! harmless.

use std::rc::Rc;

use super::Reader;
use super::assertions::tuple_and_rest;
use super::keywords::{Keywords, list, members};
use crate::json_schema::fault::{Fault, Outcome};
use crate::json_schema::keyword::Keyword;
use crate::json_schema::scope::{Draft, Scope};
use crate::json_schema::sets::{
    ArrayShape, Form, KeyRule, Node, ObjectShape, Property, SetId, Types,
};
use crate::json_schema::value::Value;
use crate::work::deeper;

/// What is evaluated in the values that are in every set of `conditions`.
#[derive(Clone, Default)]
struct Case<'a> {
    conditions: Vec<SetId>,
    everything: bool,
    keys: Vec<&'a str>,
    prefix: usize,
    /// The keys that match a pattern, or the items that match `contains`.
    matched: Vec<SetId>,
}

impl Case<'_> {
    fn size(&self) -> usize {
        self.conditions.len() + self.keys.len() + self.matched.len()
    }

    fn evaluates_nothing(&self) -> bool {
        !self.everything && self.keys.is_empty() && self.prefix == 0 && self.matched.is_empty()
    }

    fn and(&self, other: &Self) -> Self {
        Self {
            conditions: [&self.conditions[..], &other.conditions].concat(),
            everything: self.everything || other.everything,
            keys: [&self.keys[..], &other.keys].concat(),
            prefix: self.prefix.max(other.prefix),
            matched: [&self.matched[..], &other.matched].concat(),
        }
    }
}

/// A search for what the subschemas around one of the two keywords evaluate.
struct Search<'s, 'r, 'a> {
    reader: &'s mut Reader<'r, 'a>,
    keyword: Keyword,
    path: Vec<&'a Value<'a>>,
}

impl<'a> Reader<'_, 'a> {
    /// The sets that the two keywords stand for, beside the rest of `keywords`.
    pub(super) fn unevaluated(
        &mut self,
        keywords: &Keywords<'a>,
        scope: Scope<'a>,
    ) -> Outcome<'a, Vec<SetId>> {
        let mut parts = Vec::new();
        for keyword in [Keyword::UnevaluatedProperties, Keyword::UnevaluatedItems] {
            let Some(schema) = keywords.get(keyword) else { continue };
            let leftover = self.sets.schema(schema, scope)?;
            let cases = match leftover {
                SetId::ANY => vec![Case { everything: true, ..Default::default() }],
                _ => Search { reader: self, keyword, path: Vec::new() }.beside(keywords, scope)?,
            };
            let mut options = Vec::new();
            for mut case in cases {
                let form = match keyword {
                    Keyword::UnevaluatedItems => self.leftover_items(&case, leftover),
                    _ => self.leftover_keys(&mut case, leftover)?,
                };
                case.conditions.insert(0, self.sets.given(form, Some(schema)));
                options.push(self.sets.add(Node::All(case.conditions.into()), Some(schema)));
            }
            parts.push(self.sets.add(Node::Any(options.into()), Some(schema)));
        }
        Ok(parts)
    }

    fn leftover_items(&mut self, case: &Case<'a>, leftover: SetId) -> Form<'a> {
        let mut form = Form::of(Types::ALL);
        if !case.everything {
            let rest = match case.matched[..] {
                [] => leftover,
                _ => {
                    self.sets.add(Node::Any([&case.matched[..], &[leftover]].concat().into()), None)
                }
            };
            let prefix = vec![SetId::ANY; case.prefix];
            form.arrays = vec![Rc::new(ArrayShape { prefix, rest, ..Default::default() })];
        }
        form
    }

    fn leftover_keys(&mut self, case: &mut Case<'a>, leftover: SetId) -> Outcome<'a, Form<'a>> {
        let mut shape = ObjectShape { speaks_of_others: true, ..Default::default() };
        if !case.everything {
            case.keys.sort_unstable();
            case.keys.dedup();
            let free = |&key: &&'a str| Property::mentioned(key.into(), SetId::ANY, false);
            shape.properties = case.keys.iter().map(free).collect();
            let keys = case
                .matched
                .iter()
                .try_fold(SetId::ANY, |keys, it| self.sets.and(keys, it.negated()))?;
            shape.rules.push(KeyRule { keys, value: leftover });
        }
        Ok(Form { objects: vec![Rc::new(shape)], ..Form::of(Types::ALL.without(Types::OBJECT)) })
    }
}

impl<'a> Search<'_, '_, 'a> {
    /// The cases of the values that pass `schema`.
    fn inside(
        &mut self,
        schema: Option<&'a Value<'a>>,
        scope: Scope<'a>,
    ) -> Outcome<'a, Vec<Case<'a>>> {
        let Some(schema) = schema.filter(|schema| schema.as_object().is_some()) else {
            return Ok(vec![Case::default()]);
        };
        self.reader.sets.meter.spend(self.path.len() / 8)?;
        if self.path.iter().any(|&outer| std::ptr::eq(outer, schema)) {
            return Err(Fault { at: Some(schema), ..self.reader.sets.cycle(SetId::ANY) });
        }
        let (keywords, scope) = self.reader.keywords(schema, scope)?;
        if keywords.get(self.keyword).is_some() {
            return Ok(vec![Case { everything: true, ..Default::default() }]);
        }
        self.path.push(schema);
        let cases = deeper(|| self.beside(&keywords, scope));
        self.path.pop();
        cases
    }

    fn beside(&mut self, keywords: &Keywords<'a>, scope: Scope<'a>) -> Outcome<'a, Vec<Case<'a>>> {
        let mut cases = vec![self.own(keywords, scope)?];
        for &(keyword, name, value) in &keywords.applicators {
            match keyword {
                _ if cases.iter().all(|case| case.everything) => break,
                Keyword::Ref => {
                    // A reference that fails is reported, or dropped, where it is applied.
                    let inner = match self.reader.target(name, value, scope) {
                        Ok((target, scope)) => self.inside(Some(target), scope)?,
                        Err(_) => {
                            let conditions =
                                vec![self.reader.sets.unknown(Types::ARRAY | Types::OBJECT)];
                            vec![Case { conditions, everything: true, ..Default::default() }]
                        }
                    };
                    cases = self.product(&cases, &inner)?;
                }
                Keyword::AllOf => {
                    for schema in list(value, "schemas")? {
                        let inner = self.inside(Some(schema), scope)?;
                        cases = self.product(&cases, &inner)?;
                    }
                }
                Keyword::AnyOf => {
                    for schema in list(value, "schemas")? {
                        let condition = self.reader.sets.schema(schema, scope)?;
                        cases = self.perhaps(cases, condition, schema, scope)?;
                    }
                }
                Keyword::OneOf => {
                    let mut options = Vec::new();
                    for schema in list(value, "schemas")? {
                        let condition = self.reader.sets.schema(schema, scope)?;
                        options.extend(provided(condition, self.inside(Some(schema), scope)?));
                    }
                    cases = self.product(&cases, &options)?;
                }
                Keyword::If => {
                    let condition = self.reader.sets.schema(value, scope)?;
                    let tested = self.inside(Some(value), scope)?;
                    let then = self.inside(keywords.get(Keyword::Then), scope)?;
                    let otherwise = self.inside(keywords.get(Keyword::Else), scope)?;
                    let mut options = provided(condition, self.product(&tested, &then)?);
                    options.extend(provided(condition.negated(), otherwise));
                    cases = self.product(&cases, &options)?;
                }
                Keyword::Dependencies => {
                    for (key, schema) in members(Some(value))? {
                        let condition = self.reader.having(key);
                        cases = self.perhaps(cases, condition, schema, scope)?;
                    }
                }
                _ => {}
            }
        }
        Ok(cases)
    }

    /// What the keywords evaluate by themselves.
    fn own(&mut self, keywords: &Keywords<'a>, scope: Scope<'a>) -> Outcome<'a, Case<'a>> {
        let mut case = Case::default();
        if self.keyword == Keyword::UnevaluatedItems {
            let (tuple, rest) = tuple_and_rest(keywords);
            case.everything = rest.is_some();
            case.prefix = tuple.and_then(Value::as_array).map_or(0, <[_]>::len);
            if let Some(schema) =
                keywords.get(Keyword::Contains).filter(|_| scope.draft >= Draft::Of2020)
            {
                case.matched.push(self.reader.sets.schema(schema, scope)?);
            }
        } else {
            case.everything = keywords.get(Keyword::AdditionalProperties).is_some();
            case.keys.extend(members(keywords.get(Keyword::Properties))?.map(|(key, _)| key));
            for (pattern, schema) in members(keywords.get(Keyword::PatternProperties))? {
                case.matched.push(self.reader.sets.pattern(pattern, schema)?);
            }
        }
        Ok(case)
    }

    /// `cases`, each with and without what `schema` evaluates in the values of `condition`.
    fn perhaps(
        &mut self,
        cases: Vec<Case<'a>>,
        condition: SetId,
        schema: &'a Value<'a>,
        scope: Scope<'a>,
    ) -> Outcome<'a, Vec<Case<'a>>> {
        let mut options = provided(condition, self.inside(Some(schema), scope)?);
        options.retain(|case| !case.evaluates_nothing());
        let mut both = Vec::new();
        // Branches usually exclude each other, which keeps the number of cases linear.
        for case in self.product(&cases, &options)? {
            let met = case
                .conditions
                .iter()
                .try_fold(SetId::ANY, |met, &it| self.reader.sets.and(met, it))?;
            if !self.reader.sets.is_empty(met)? {
                both.push(case);
            }
        }
        Ok([cases, both].concat())
    }

    fn product(&mut self, left: &[Case<'a>], right: &[Case<'a>]) -> Outcome<'a, Vec<Case<'a>>> {
        let mut cases = Vec::new();
        for first in left {
            for second in right {
                self.reader.sets.meter.spend(16 + first.size() + second.size())?;
                cases.push(first.and(second));
            }
        }
        Ok(cases)
    }
}

fn provided(condition: SetId, mut cases: Vec<Case>) -> Vec<Case> {
    cases.iter_mut().for_each(|case| case.conditions.insert(0, condition));
    cases
}
