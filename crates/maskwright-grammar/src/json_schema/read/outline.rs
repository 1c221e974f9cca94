//! A schema as the reader understands it, written out again for a prompt or a table's columns.

use crate::json_schema::value::{Address, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Map, Value as Json, json};
use std::cell::RefCell;

use super::assertions::tuple_and_rest;
use super::keywords::{Keywords, numeral};
use super::type_names::TypeName;
use super::{Reader, References, slips, uri};
use crate::json_schema::fault::Outcome;
use crate::json_schema::keyword::Keyword;
use crate::json_schema::scope::Scope;
use crate::json_schema::sets::Sets;
use crate::work::deeper;

/// The annotations that say something about a value.
const KEPT: [&str; 6] =
    ["title", "description", "default", "examples", "deprecated", "discriminator"];

type Schema = Map<String, Json>;

/// The reachable part of the schema in draft 2020-12's spelling, with every reference into `$defs`.
pub(in crate::json_schema) fn outline<'a>(
    sets: &mut Sets<'a>,
    references: &RefCell<References<'a>>,
) -> Outcome<'a, Json> {
    let (root, scope) = (sets.root.document, sets.root);
    let mut outliner = Outliner {
        reader: Reader { sets, references },
        names: FxHashMap::default(),
        taken: FxHashSet::default(),
        waiting: Vec::new(),
    };
    let mut whole = outliner.object(root, scope)?;
    let mut definitions = Map::new();
    while let Some((name, target, scope)) = outliner.waiting.pop() {
        definitions.insert(name, outliner.object(target, scope)?.into());
    }
    if !definitions.is_empty() {
        whole.insert("$defs".into(), definitions.into());
    }
    Ok(whole.into())
}

struct Outliner<'s, 'a> {
    reader: Reader<'s, 'a>,
    /// By the address of a reference's target, and the dynamic anchors in force there.
    names: FxHashMap<(Address, usize), String>,
    taken: FxHashSet<String>,
    /// The targets that have a name and are not written yet.
    waiting: Vec<(String, &'a Value<'a>, Scope<'a>)>,
}

impl<'a> Outliner<'_, 'a> {
    fn schema(&mut self, schema: &'a Value<'a>, scope: Scope<'a>) -> Outcome<'a, Json> {
        match schema {
            Value::Bool(truth) => Ok(Json::Bool(*truth)),
            _ => deeper(|| self.object(schema, scope)).map(Json::Object),
        }
    }

    /// A part that is faulty gets here only if the reading passed over it, and allows any value.
    fn object(&mut self, schema: &'a Value<'a>, scope: Scope<'a>) -> Outcome<'a, Schema> {
        let mut out = Schema::new();
        if schema.as_bool() == Some(false) {
            out.insert("not".into(), json!({}));
        }
        let Some((keywords, scope)) = passed_over(self.reader.keywords(schema, scope))? else {
            return Ok(out);
        };
        for name in KEPT {
            out.extend(schema.get(name).map(|value| (name.into(), copy(value))));
        }
        // Its `mapping` has references that are not followed.
        if let Some(Json::Object(discriminator)) = out.get_mut("discriminator") {
            discriminator.retain(|key, _| key == "propertyName");
        }
        self.types(&keywords, &mut out);
        for (keyword, name, value) in keywords.assertions() {
            if let Some(written) = self.assertion(keyword, value, scope)? {
                out.insert(name.into(), written);
            }
        }
        exclusive_bounds(&mut out);
        let (prefix, rest) = tuple_and_rest(&keywords);
        if let Some(prefix) = prefix {
            out.insert("prefixItems".into(), self.list(prefix, scope)?);
        }
        if let Some(rest) = rest {
            out.insert("items".into(), self.schema(rest, scope)?);
        }
        self.required(&keywords, scope, &mut out)?;
        for &(keyword, name, value) in &keywords.applicators {
            match keyword {
                Keyword::Ref => self.reference(name, value, scope, &mut out)?,
                Keyword::Not | Keyword::If => {
                    out.insert(name.into(), self.schema(value, scope)?);
                }
                Keyword::Dependencies => self.dependencies(value, scope, &mut out)?,
                _ => {
                    out.insert(name.into(), self.list(value, scope)?);
                }
            }
        }
        Ok(out)
    }

    fn types(&mut self, keywords: &Keywords<'a>, out: &mut Schema) {
        let Some(value) = keywords.get(Keyword::Type) else {
            let implied = keywords.implied_type().filter(|_| self.reader.sets.options.nested_maps);
            out.extend(implied.map(|(name, _)| ("type".into(), name.into())));
            return;
        };
        let names = value.one_or_many();
        let Some(mut options) = names.iter().map(TypeName::of).collect::<Option<Vec<_>>>() else {
            return;
        };
        options.extend(keywords.is_nullable().then_some(TypeName::NULL));
        out.extend(TypeName::Union(options).schema());
    }

    /// `None` for a keyword that is written together with others.
    fn assertion(
        &mut self,
        keyword: Keyword,
        value: &'a Value<'a>,
        scope: Scope<'a>,
    ) -> Outcome<'a, Option<Json>> {
        use Keyword::*;
        Ok(match keyword {
            Type | Nullable | Items | PrefixItems | AdditionalItems | Required => None,
            Enum | Const | Pattern | Quote | Format | UniqueItems => Some(copy(value)),
            Properties | PatternProperties => {
                let mut members = Map::new();
                for (key, schema) in value.as_object().into_iter().flatten() {
                    members.insert(key.into(), self.schema(schema, scope)?);
                }
                Some(members.into())
            }
            Contains
            | AdditionalProperties
            | PropertyNames
            | Then
            | Else
            | UnevaluatedItems
            | UnevaluatedProperties => Some(self.schema(value, scope)?),
            _ if value.as_bool().is_some() => Some(copy(value)),
            _ => numeral(value).and_then(|text| text.parse().ok()).map(Json::Number),
        })
    }

    fn required(
        &mut self,
        keywords: &Keywords<'a>,
        scope: Scope<'a>,
        out: &mut Schema,
    ) -> Outcome<'a, ()> {
        let listed = keywords.get(Keyword::Required).and_then(Value::as_array);
        let mut keys: Vec<_> = listed.into_iter().flatten().filter_map(Value::as_str).collect();
        let declared = keywords.get(Keyword::Properties).and_then(Value::as_object);
        for (key, schema) in declared.into_iter().flatten() {
            if slips::is_marked_required(schema) || self.reader.must_be_written(schema, scope)? {
                keys.push(key);
            }
        }
        let mut seen = FxHashSet::default();
        keys.retain(|key| seen.insert(*key));
        if !keys.is_empty() {
            out.insert("required".into(), keys.into());
        }
        Ok(())
    }

    fn list(&mut self, schemas: &'a Value<'a>, scope: Scope<'a>) -> Outcome<'a, Json> {
        let written = schemas.as_array().into_iter().flatten().map(|schema| {
            match slips::is_null_branch(schema) {
                true => Ok(json!({"type": "null"})),
                false => self.schema(schema, scope),
            }
        });
        written.collect()
    }

    fn dependencies(
        &mut self,
        dependents: &'a Value<'a>,
        scope: Scope<'a>,
        out: &mut Schema,
    ) -> Outcome<'a, ()> {
        for (key, dependent) in dependents.as_object().into_iter().flatten() {
            let (keyword, written) = match dependent {
                Value::Array(_) => ("dependentRequired", copy(dependent)),
                Value::String(_) => ("dependentRequired", vec![copy(dependent)].into()),
                _ => ("dependentSchemas", self.schema(dependent, scope)?),
            };
            out.entry(keyword).or_insert(json!({}))[key] = written;
        }
        Ok(())
    }

    fn reference(
        &mut self,
        keyword: &str,
        uri: &'a Value<'a>,
        scope: Scope<'a>,
        out: &mut Schema,
    ) -> Outcome<'a, ()> {
        let found = passed_over(self.reader.target(keyword, uri, scope));
        let Some((target, scope)) = found? else { return Ok(()) };
        let name = self.names.entry((target.address(), scope.dynamic)).or_insert_with(|| {
            let mut name = definition_name(uri.as_str().unwrap_or_default());
            while !self.taken.insert(name.clone()) {
                name = format!("{name}_{}", self.taken.len());
            }
            self.waiting.push((name.clone(), target, scope));
            name
        });
        out.entry("$ref").or_insert_with(|| format!("#/$defs/{name}").into());
        Ok(())
    }
}

/// The last step of a reference, in characters that a pointer need not escape.
fn definition_name(reference: &str) -> String {
    let (address, fragment) = uri::split_fragment(reference);
    let path = if fragment.is_empty() { address.trim_end_matches(".json") } else { &fragment };
    let last = path.rsplit('/').next().filter(|last| !last.is_empty()).unwrap_or("root");
    last.replace(|c: char| !c.is_alphanumeric() && !matches!(c, '-' | '.'), "_")
}

/// Draft 4 says that a bound is exclusive with a boolean beside it.
fn exclusive_bounds(out: &mut Schema) {
    for (bound, exclusive) in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")] {
        if let Some(is_exclusive) = out.get(exclusive).and_then(Json::as_bool) {
            out.shift_remove(exclusive);
            if is_exclusive && let Some(value) = out.shift_remove(bound) {
                out.insert(exclusive.into(), value);
            }
        }
    }
}

/// Only running out of work ends the outline. Any other fault has been reported or waived.
fn passed_over<T>(outcome: Outcome<'_, T>) -> Outcome<'_, Option<T>> {
    match outcome {
        Err(fault) if fault.is_fatal() => Err(fault),
        other => Ok(other.ok()),
    }
}

fn copy(value: &Value) -> Json {
    deeper(|| match *value {
        Value::Null => Json::Null,
        Value::Bool(truth) => truth.into(),
        Value::Number(text) => text.parse().map_or(Json::Null, Json::Number),
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(copy).collect(),
        Value::Object(map) => map.iter().map(|(key, value)| (key, copy(value))).collect(),
    })
}
