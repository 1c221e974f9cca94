//! Reads one subschema at a time into the definition of a set.

mod assertions;
mod holders;
mod inert;
mod keywords;
mod outline;
mod references;
mod slips;
mod strays;
mod type_names;
mod unevaluated;
mod uri;

use std::cell::RefCell;
use std::rc::Rc;

use smallvec::SmallVec;

use keywords::{Keywords, list, members};
pub(super) use outline::outline;
pub(super) use references::References;
pub(super) use strays::check_document;

use super::fault::{Fault, Outcome};
use super::keyword::Keyword;
use super::scope::{Draft, Scope};
use super::sets::{Form, Node, ObjectShape, Property, Rank, Read, SetId, Sets, Types};
use crate::json_schema::value::Value;
use crate::{Remedy, WarningCode};

/// Reads subschemas into `sets`. Asking those a question may start another reader on a further
/// subschema, which is why `references` is shared, and never borrowed for longer than one call.
struct Reader<'r, 'a> {
    sets: &'r mut Sets<'a>,
    references: &'r RefCell<References<'a>>,
}

impl<'a> Read<'a> for RefCell<References<'a>> {
    fn read(
        &self,
        sets: &mut Sets<'a>,
        set: SetId,
        schema: &'a Value<'a>,
        scope: Scope<'a>,
    ) -> Outcome<'a, Node<'a>> {
        Reader { sets, references: self }.read(set, schema, scope)
    }
}

impl<'a> Reader<'_, 'a> {
    fn read(
        &mut self,
        set: SetId,
        schema: &'a Value<'a>,
        scope: Scope<'a>,
    ) -> Outcome<'a, Node<'a>> {
        if self.sets.notes.waived_schemas.contains(schema) {
            return Ok(Node::Same(self.sets.unknown(Types::ALL)));
        }
        let (keywords, scope) = self.keywords(schema, scope)?;
        let (types, annotated) = self.types(&keywords)?;
        inert::check_against_types(&keywords, types, &mut self.sets.notes);
        let own = match keywords.has_any(Keyword::Enum, Keyword::MaxProperties) {
            true => Some(self.assertions(&keywords, types, scope)?),
            false => None,
        };
        let has_unevaluated =
            keywords.has_any(Keyword::UnevaluatedItems, Keyword::UnevaluatedProperties);
        let loosening = keywords.is_loosened.then(|| self.sets.unknown(Types::OBJECT));
        if keywords.applicators.is_empty() && !has_unevaluated && annotated.or(loosening).is_none()
        {
            return Ok(match own {
                Some(form) => self.sets.give(set, form),
                None => Node::Same(self.sets.typed(types)),
            });
        }
        // The subschema's own keywords go first, since they prune its applicators' cases. Its keys
        // are declared where `properties` stands.
        let mut parts = SmallVec::<[SetId; 4]>::new();
        let early = own.as_ref().filter(|_| keywords.before_properties > 0).map(undeclared);
        parts.extend(early.map(|form| self.sets.given(form, Some(schema))));
        let own = match own {
            Some(form) => self.sets.given(form, Some(schema)),
            None => self.sets.typed(types),
        };
        let (before, after) = keywords.applicators.split_at(keywords.before_properties);
        for &applicator in before {
            self.apply(applicator, &keywords, scope, &mut parts)?;
        }
        parts.push(own);
        parts.extend(annotated.into_iter().chain(loosening));
        for &applicator in after {
            self.apply(applicator, &keywords, scope, &mut parts)?;
        }
        if has_unevaluated {
            parts.extend(self.unevaluated(&keywords, scope)?);
        }
        parts.retain(|part| *part != SetId::ANY);
        Ok(match parts[..] {
            [] => Node::Same(SetId::ANY),
            [only] => Node::Same(only),
            _ => Node::All(parts[..].into()),
        })
    }

    /// The keywords of `schema`, and the scope inside it.
    fn keywords(
        &mut self,
        schema: &'a Value<'a>,
        mut scope: Scope<'a>,
    ) -> Outcome<'a, (Keywords<'a>, Scope<'a>)> {
        let map = schema.as_object().ok_or_else(|| Fault::malformed(schema, "a schema"))?;
        self.sets.meter.spend(1 + map.len() / 4)?;
        if map.keys().any(|key| key == "$id" || key == "id") {
            scope = self.references.borrow_mut().enter(scope, schema);
        }
        if scope.draft == Draft::Three {
            let message = "draft 3 is not supported; rewrite the schema in a later draft";
            let fault = Fault::unsupported(schema.get("$schema").unwrap_or(schema), message);
            return Err(Fault { error: fault.error.with_remedy(Remedy::Rewrite), ..fault });
        }
        let is_root = std::ptr::eq(schema, self.sets.root.document);
        Ok((Keywords::new(schema, scope.draft, is_root, &mut self.sets.notes), scope))
    }

    /// Adds to `parts` the sets that one applicator stands for.
    fn apply(
        &mut self,
        (keyword, name, value): (Keyword, &str, &'a Value<'a>),
        keywords: &Keywords<'a>,
        scope: Scope<'a>,
        parts: &mut SmallVec<[SetId; 4]>,
    ) -> Outcome<'a, ()> {
        match keyword {
            Keyword::Ref => parts.push(self.reference(name, value, scope)?),
            Keyword::AllOf => parts.extend(self.schemas(value, scope)?),
            Keyword::AnyOf | Keyword::OneOf => {
                let branches = list(value, "schemas")?.iter();
                let options = branches.map(|branch| self.branch(branch, scope));
                let options = options.collect::<Outcome<_>>()?;
                let node =
                    if keyword == Keyword::AnyOf { Node::Any(options) } else { Node::One(options) };
                parts.push(self.sets.add(node, Some(value)));
            }
            Keyword::Not => parts.push(self.sets.schema(value, scope)?.negated()),
            Keyword::If => {
                let condition = self.sets.schema(value, scope)?;
                let then = self.optional_schema(keywords.get(Keyword::Then), scope)?;
                let otherwise = self.optional_schema(keywords.get(Keyword::Else), scope)?;
                if (then, otherwise) != (SetId::ANY, SetId::ANY) {
                    parts.push(self.conditional(condition, then, otherwise, value));
                }
            }
            _ => {
                for (key, dependent) in members(Some(value))? {
                    let then = match dependent {
                        Value::Array(_) | Value::String(_) => self.requiring(dependent)?,
                        _ => self.sets.schema(dependent, scope)?,
                    };
                    let present = self.having(key);
                    parts.push(self.conditional(present, then, SetId::ANY, dependent));
                }
            }
        }
        Ok(())
    }

    /// The values of one branch of a union.
    fn branch(&mut self, schema: &'a Value<'a>, scope: Scope<'a>) -> Outcome<'a, SetId> {
        if slips::is_null_branch(schema) {
            self.sets.notes.warn(
                WarningCode::Mended,
                schema.get("type").unwrap_or(schema),
                "null is read as \"null\"",
            );
            return Ok(self.sets.typed(Types::NULL));
        }
        self.sets.schema(schema, scope)
    }

    /// The subschema that a reference names, and the scope inside it.
    fn target(
        &mut self,
        keyword: &str,
        uri: &'a Value<'a>,
        scope: Scope<'a>,
    ) -> Outcome<'a, (&'a Value<'a>, Scope<'a>)> {
        self.references.borrow_mut().resolve(keyword, uri, scope, &mut self.sets.notes)
    }

    fn reference(
        &mut self,
        keyword: &str,
        uri: &'a Value<'a>,
        scope: Scope<'a>,
    ) -> Outcome<'a, SetId> {
        match self.target(keyword, uri, scope) {
            Ok((target, scope)) => self.sets.schema(target, scope).map(|set| self.sets.share(set)),
            Err(fault) => self.sets.refuse(fault).map(|()| self.sets.unknown(Types::ALL)),
        }
    }

    fn conditional(
        &mut self,
        condition: SetId,
        then: SetId,
        otherwise: SetId,
        source: &'a Value<'a>,
    ) -> SetId {
        let cases = [[condition, then], [condition.negated(), otherwise]];
        let cases = cases.map(|case| self.sets.add(Node::All(case.into()), Some(source)));
        self.sets.add(Node::If { condition, otherwise, cases: cases.into() }, Some(source))
    }

    /// The objects that have `key`.
    fn having(&mut self, key: &'a str) -> SetId {
        let properties = vec![Property::mentioned(key.into(), SetId::ANY, true)];
        let objects = vec![Rc::new(ObjectShape { properties, ..Default::default() })];
        self.sets.given(Form { objects, ..Form::of(Types::NONE) }, None)
    }

    /// The objects that have every key in the list `keys`.
    fn requiring(&mut self, keys: &'a Value<'a>) -> Outcome<'a, SetId> {
        let mut shape = ObjectShape::default();
        self.require(&mut shape, keys)?;
        Ok(self
            .sets
            .given(Form { objects: vec![Rc::new(shape)], ..Form::of(Types::NONE) }, Some(keys)))
    }

    fn schemas(&mut self, value: &'a Value<'a>, scope: Scope<'a>) -> Outcome<'a, Vec<SetId>> {
        list(value, "schemas")?.iter().map(|schema| self.sets.schema(schema, scope)).collect()
    }

    fn optional_schema(
        &mut self,
        schema: Option<&'a Value<'a>>,
        scope: Scope<'a>,
    ) -> Outcome<'a, SetId> {
        schema.map_or(Ok(SetId::ANY), |schema| self.sets.schema(schema, scope))
    }
}

/// The same values, with no say in the order of keys.
fn undeclared<'a>(form: &Form<'a>) -> Form<'a> {
    let mut form = form.clone();
    for property in form.objects.iter_mut().flat_map(|shape| &mut Rc::make_mut(shape).properties) {
        property.rank = Rank::Mentioned;
    }
    form
}
