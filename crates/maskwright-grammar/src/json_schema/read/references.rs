//! Resolves `$ref` and its dynamic relatives. URIs are worked out only if a reference needs them.

use bumpalo::Bump;
use rustc_hash::FxHashMap;

use super::holders::Holders;
use super::uri;
use crate::WarningCode;
use crate::json_schema::Options;
use crate::json_schema::fault::{Fault, Outcome, Pointers, find_pointers};
use crate::json_schema::keyword::asserts;
use crate::json_schema::notes::Notes;
use crate::json_schema::scope::{Draft, Scope};
use crate::json_schema::source::parse_json;
use crate::json_schema::value::{Address, Value};
use crate::work::deeper;
use crate::{GrammarError, Location, Result};

/// A subschema, with the scope inside it.
type Target<'a> = (&'a Value<'a>, Scope<'a>);

/// The name under which `$recursiveAnchor` is kept among dynamic anchors.
const RECURSIVE: &str = "";

pub(in crate::json_schema) struct References<'a> {
    root: Scope<'a>,
    /// What the caller passed, which may be a wrapper around the root.
    source: &'a Value<'a>,
    options: &'a Options,
    /// The caller's documents, parsed on first use.
    documents: Vec<Option<&'a Value<'a>>>,
    arena: &'a Bump,
    by_uri: FxHashMap<String, Scope<'a>>,
    uris: FxHashMap<Address, String>,
    anchors: FxHashMap<(Address, &'a str), Target<'a>>,
    dynamic_anchors: FxHashMap<Address, Vec<&'a str>>,
    /// Each is an outer binding and a resource that adds to it.
    bindings: Vec<(usize, &'a Value<'a>)>,
    has_dynamic_anchors: Option<bool>,
    /// Filled in when a reference first names nothing.
    holders: Option<Holders<'a>>,
}

impl<'a> References<'a> {
    pub fn new(
        source: &'a Value<'a>,
        root: &'a Value<'a>,
        options: &'a Options,
        arena: &'a Bump,
    ) -> Self {
        Self {
            root: Scope::of_document(root, Draft::Unstated),
            source,
            options,
            documents: vec![None; options.documents.len()],
            arena,
            by_uri: FxHashMap::default(),
            uris: FxHashMap::default(),
            anchors: FxHashMap::default(),
            dynamic_anchors: FxHashMap::default(),
            bindings: Vec::new(),
            has_dynamic_anchors: None,
            holders: None,
        }
    }

    pub fn root(&self) -> Scope<'a> {
        self.root
    }

    /// The place of each of `parts`, found in one pass over the documents.
    pub fn locate(&self, parts: &[&Value]) -> Vec<Location> {
        let mut pointers = Pointers::from_iter(parts.iter().map(|&part| (part.address(), None)));
        let named = self.options.documents.iter().zip(&self.documents);
        let others = named.filter_map(|((uri, _), json)| Some((uri.as_str(), (*json)?)));
        for (uri, document) in [("", self.source)].into_iter().chain(others) {
            if !parts.is_empty() {
                let mut path = format!("{}#", uri.trim_end_matches('#'));
                find_pointers(document, &mut path, &mut pointers);
            }
        }
        let pointer =
            |part: &&Value| pointers[&part.address()].clone().unwrap_or_else(|| "#".into());
        parts.iter().map(pointer).map(Location::Pointer).collect()
    }

    /// The scope inside `schema`, which has an identifier.
    pub fn enter(&mut self, scope: Scope<'a>, schema: &'a Value<'a>) -> Scope<'a> {
        if std::ptr::eq(scope.resource, schema) { scope } else { self.bind(scope.within(schema)) }
    }

    /// Adds the dynamic anchors of the scope's resource to those in force.
    fn bind(&mut self, scope: Scope<'a>) -> Scope<'a> {
        if std::ptr::eq(scope.resource, self.root.resource) {
            return scope;
        }
        let (root, documents) = (self.root.document, &self.options.documents);
        let in_use = *self.has_dynamic_anchors.get_or_insert_with(|| {
            mentions_dynamic_anchor(root)
                || documents.iter().any(|(_, text)| text.contains("Anchor"))
        });
        if !in_use {
            return scope;
        }
        self.index_root();
        let mut names = self.dynamic_anchors.get(&scope.resource.address()).into_iter().flatten();
        if names.all(|name| self.outermost(scope.dynamic, name).is_some()) {
            return scope;
        }
        let is_same = |&(outer, resource): &(usize, &Value)| {
            outer == scope.dynamic && std::ptr::eq(resource, scope.resource)
        };
        let index = self.bindings.iter().position(is_same).unwrap_or_else(|| {
            self.bindings.push((scope.dynamic, scope.resource));
            self.bindings.len() - 1
        });
        Scope { dynamic: index + 1, ..scope }
    }

    fn outermost(&self, dynamic: usize, name: &str) -> Option<Target<'a>> {
        let binding = |dynamic: usize| Some(self.bindings[dynamic.checked_sub(1)?]);
        let inward = std::iter::successors(binding(dynamic), |&(outer, _)| binding(outer));
        let resources = inward.map(|(_, resource)| resource).chain([self.root.resource]);
        resources.filter_map(|resource| self.dynamic_anchor(resource, name)).last()
    }

    fn dynamic_anchor(&self, resource: &Value, name: &str) -> Option<Target<'a>> {
        let names = self.dynamic_anchors.get(&resource.address())?;
        let name = names.iter().find(|&&known| known == name)?;
        self.anchors.get(&(resource.address(), *name)).copied()
    }

    /// What `reference`, the value of `keyword`, names.
    pub fn resolve(
        &mut self,
        keyword: &str,
        reference: &'a Value<'a>,
        scope: Scope<'a>,
        notes: &mut Notes<'a>,
    ) -> Outcome<'a, Target<'a>> {
        let text = reference.as_str().ok_or_else(|| Fault::malformed(reference, "a URI"))?;
        let (address, fragment) = uri::split_fragment(text);
        let start =
            if address.is_empty() { scope } else { self.resource(address, reference, scope)? };
        // Generators often give every subschema an `id`, and still mean `#` as the document.
        let document = Scope { resource: scope.document, ..scope };
        let found = self
            .find(start, &fragment)
            .or_else(|| address.is_empty().then(|| self.find(document, &fragment)).flatten());
        let found = found.or_else(|| {
            let found =
                address.is_empty().then(|| self.find_pasted(reference, &fragment, scope))??;
            let place = "from the subschema around it that has these definitions";
            notes.warn(
                WarningCode::Mended,
                reference,
                format!("{} is resolved {place}", GrammarError::excerpt(text)),
            );
            Some(found)
        });
        let found = found.or_else(|| {
            let target = address.is_empty().then(|| self.find_moved(&fragment))??;
            let text = GrammarError::excerpt(text);
            notes.warn(
                WarningCode::Mended,
                reference,
                format!("{text} is read as the one definition of that name"),
            );
            Some((target, document.within(target)))
        });
        let (mut target, mut inner) = found.ok_or_else(|| {
            let (text, hint) = (GrammarError::excerpt(text), self.dangling(start, &fragment));
            Fault::invalid(reference, format!("{text} names nothing in the schema; {hint}"))
        })?;
        if keyword != "$ref" && fragment.is_empty() == (keyword == "$recursiveRef") {
            self.index_root();
            let is_dynamic = self.dynamic_anchor(inner.resource, &fragment).is_some();
            let outermost = self.outermost(scope.dynamic, &fragment).filter(|_| is_dynamic);
            (target, inner) = outermost.unwrap_or((target, inner));
        }
        Ok((target, self.bind(Scope { dynamic: scope.dynamic, ..inner })))
    }

    /// Says where a pointer that names nothing breaks off, and what is there.
    #[cold]
    fn dangling(&mut self, start: Scope<'a>, fragment: &str) -> String {
        const MOST_SHOWN: usize = 12;
        let mut last = None;
        for (at, _) in fragment.match_indices('/').take(self.options.limits.nesting) {
            let Some((found, _)) = self.find(start, &fragment[..at]) else { break };
            last = found.as_object().filter(|map| !map.is_empty()).map(|map| (at, map));
        }
        let Some((at, map)) = last else { return "check its spelling".into() };
        let step = fragment[at + 1..].split('/').next().unwrap_or_default();
        let mut keys = Vec::from_iter(map.keys().take(MOST_SHOWN).map(GrammarError::excerpt));
        keys.extend((map.len() > MOST_SHOWN).then(|| "...".into()));
        let [place, step] = [&fragment[..at], step].map(GrammarError::excerpt);
        format!("#{place} has no member '{step}', only {}", keys.join(", "))
    }

    /// When a whole schema is pasted into another, its definitions are no longer at the root, where
    /// its references look for them. This looks in the subschemas around the reference instead.
    fn find_pasted(
        &mut self,
        reference: &Value,
        fragment: &str,
        scope: Scope<'a>,
    ) -> Option<Target<'a>> {
        let around = self.holders().around.get(&reference.address())?.clone();
        let from = |&resource: &&'a Value<'a>| self.find(Scope { resource, ..scope }, fragment);
        let (target, inner) = around.iter().rev().find_map(from)?;
        Some((target, Scope { resource: scope.resource, ..inner }))
    }

    /// Tools that convert schemas move definitions, as from `#/components/schemas` to `#/$defs`, and
    /// leave the references. This finds a definition by its name, if all of that name are equal.
    fn find_moved(&mut self, fragment: &str) -> Option<&'a Value<'a>> {
        let homes = ["/$defs/", "/definitions/", "/components/schemas/"];
        let name = homes.iter().find_map(|home| fragment.strip_prefix(home))?;
        self.holders().by_name.get(name).copied().flatten()
    }

    fn holders(&mut self) -> &Holders<'a> {
        self.holders.get_or_insert_with(|| {
            let mut holders = Holders::default();
            holders.list(self.root.document, &mut Vec::new());
            holders
        })
    }

    fn find(&mut self, start: Scope<'a>, fragment: &str) -> Option<Target<'a>> {
        if fragment.is_empty() {
            return Some((start.resource, start));
        }
        let Some(pointer) = fragment.strip_prefix('/') else {
            self.index_root();
            let anchors: &FxHashMap<(Address, &str), Target<'a>> = &self.anchors;
            return anchors.get(&(start.resource.address(), fragment)).copied();
        };
        pointer.split('/').try_fold((start.resource, start), |(here, scope), step| {
            let next = match here {
                Value::Array(items) => items.get(step.parse::<usize>().ok()?),
                _ if step.contains('~') => here.get(&step.replace("~1", "/").replace("~0", "~")),
                _ => here.get(step),
            }?;
            Some((next, scope.within(next)))
        })
    }

    fn resource(
        &mut self,
        relative: &str,
        reference: &'a Value<'a>,
        scope: Scope<'a>,
    ) -> Outcome<'a, Scope<'a>> {
        self.index_root();
        let base =
            [scope.resource, scope.document].iter().find_map(|&it| self.uris.get(&it.address()));
        let wanted = uri::join(base.map_or("", String::as_str), relative);
        let documents = &self.options.documents;
        let names = |index: &usize, uri: &str| {
            uri::join("", documents[*index].0.trim_end_matches('#')) == uri
        };
        // The document of that name first, then any that may hold a resource of that name.
        let all = 0..documents.len();
        for index in all.clone().filter(|index| names(index, &wanted)).chain(all) {
            if self.by_uri.contains_key(&wanted) {
                break;
            }
            self.load(index)?;
        }
        let found = self.by_uri.get(&wanted).or_else(|| self.by_uri.get(&uri::join("", relative)));
        found.copied().ok_or_else(|| {
            let wanted = GrammarError::excerpt(&wanted);
            let advice = "nothing is fetched; pass it in documents";
            Fault::unsupported(reference, format!("{wanted} is not a known document, and {advice}"))
        })
    }

    fn load(&mut self, index: usize) -> Result<()> {
        let (name, text) = &self.options.documents[index];
        if self.documents[index].is_none() {
            let json = parse_json(text, self.arena, &self.options.limits).map_err(|error| {
                let message = format!("in the document {}: {error}", GrammarError::excerpt(name));
                GrammarError::new(error.kind(), message)
            })?;
            self.documents[index] = Some(json);
            let scope = Scope::of_document(json, self.root.draft);
            self.index_document(scope, uri::join("", name.trim_end_matches('#')));
        }
        Ok(())
    }

    fn index_root(&mut self) {
        if self.uris.is_empty() {
            self.index_document(self.root, String::new());
        }
    }

    fn index_document(&mut self, scope: Scope<'a>, uri: String) {
        self.by_uri.entry(uri.clone()).or_insert(scope);
        self.uris.insert(scope.document.address(), uri);
        self.index(scope.document, scope);
    }

    fn index(&mut self, schema: &'a Value<'a>, outer: Scope<'a>) {
        let map = match schema {
            Value::Object(map) => map,
            Value::Array(items) => {
                return items.iter().for_each(|it| deeper(|| self.index(it, outer)));
            }
            _ => return,
        };
        let scope = outer.within(schema);
        let resource = scope.resource.address();
        // Old drafts ignore an `id` beside `$ref`, but a document's own name is always useful.
        let is_document = std::ptr::eq(schema, scope.document);
        let id = if is_document { Draft::Unstated.id(schema) } else { scope.draft.id(schema) };
        let (relative, fragment) = id.map_or(("", ""), |id| id.split_once('#').unwrap_or((id, "")));
        if !relative.is_empty() {
            let uri = uri::join(&self.uris[&outer.resource.address()], relative);
            self.by_uri.entry(uri.clone()).or_insert(scope);
            self.uris.insert(resource, uri);
        }
        self.anchors.entry((resource, fragment)).or_insert((schema, scope));
        for (keyword, value) in *map {
            match (keyword, value) {
                ("$anchor" | "$dynamicAnchor", Value::String(name)) => {
                    self.anchors.insert((resource, name), (schema, scope));
                    if keyword == "$dynamicAnchor" {
                        self.dynamic_anchors.entry(resource).or_default().push(name);
                    }
                }
                ("$recursiveAnchor", Value::Bool(true)) if resource == schema.address() => {
                    self.anchors.insert((resource, RECURSIVE), (schema, scope));
                    self.dynamic_anchors.entry(resource).or_default().push(RECURSIVE);
                }
                (
                    "$defs" | "definitions" | "properties" | "patternProperties" | "dependencies"
                    | "dependentSchemas",
                    Value::Object(named),
                ) => named.values().for_each(|inner| deeper(|| self.index(inner, scope))),
                ("const" | "enum", _) => {}
                (keyword, _) if asserts(keyword) => deeper(|| self.index(value, scope)),
                _ => {}
            }
        }
    }
}

fn mentions_dynamic_anchor(value: &Value) -> bool {
    match value {
        Value::Array(items) => deeper(|| items.iter().any(mentions_dynamic_anchor)),
        Value::Object(map) => deeper(|| {
            map.iter().any(|(key, value)| {
                key == "$dynamicAnchor"
                    || key == "$recursiveAnchor"
                    || mentions_dynamic_anchor(value)
            })
        }),
        _ => false,
    }
}
