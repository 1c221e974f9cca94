//! The keyword `type`, with the names that programming languages and other APIs have for types.

use std::rc::Rc;

use super::Reader;
use crate::json_schema::value::Value;
use serde_json::{Map, Value as Json, json};
use smallvec::SmallVec;

use super::keywords::Keywords;
use crate::json_schema::fault::{Fault, Outcome};
use crate::json_schema::keyword::Keyword;
use crate::json_schema::sets::{ArrayShape, Form, KeyRule, Node, ObjectShape, SetId, Types};
use crate::json_schema::types::{STANDARD, meaning, unqualified};
use crate::regular::Window;
use crate::{WarningCode, json_value};

/// A longer text is no type's name. This also bounds the recursion over its brackets.
const LONGEST_NAME: usize = 120;

/// What one name under `type` says. A name such as `list[int]` says more than a JSON type does.
pub(super) enum TypeName {
    Plain(&'static str, Types),
    Union(Vec<Self>),
    List { items: Box<Self>, is_unique: bool },
    Tuple(Vec<Self>),
    Map(Box<Self>),
}

impl TypeName {
    pub const NULL: Self = Self::Plain("null", Types::NULL);

    pub fn of(name: &Value) -> Option<Self> {
        Self::parse(&if name.is_null() { "null" } else { name.as_str()? }.to_ascii_lowercase())
    }

    /// Reads a word, or an annotation such as `list[int]`, `string[]` or `str | none`.
    fn parse(text: &str) -> Option<Self> {
        let list = |items, is_unique| Self::List { items: Box::new(items), is_unique };
        let each =
            |texts: &[&str]| texts.iter().map(|it| Self::parse(it)).collect::<Option<Vec<_>>>();
        let text = Some(text.trim()).filter(|text| text.len() <= LONGEST_NAME)?;
        // Docstrings say "optional" of a key that may be left out, not of one that may be null.
        let text = text.strip_suffix(", optional").unwrap_or(text);
        let text = &*text.replace(" or ", "|");
        if let options @ [_, _, ..] = &split_outside_brackets(text, '|')[..] {
            return each(options).map(Self::Union);
        }
        if let Some(item) = text.strip_suffix("[]") {
            return Some(list(Self::parse(item)?, false));
        }
        if let Some(items) = text.strip_prefix("array of ").or(text.strip_prefix("list of ")) {
            return Some(list(Self::parse(items.strip_suffix('s').unwrap_or(items))?, false));
        }
        let generic = text.strip_suffix([']', '>']).and_then(|text| text.split_once(['[', '<']));
        let bare_set = matches!(unqualified(text), "set" | "frozenset").then_some((text, "any"));
        let Some((head, arguments)) = generic.or(bare_set) else {
            return meaning(text).map(|(name, types)| Self::Plain(name, types));
        };
        let mut arguments = split_outside_brackets(arguments, ',');
        let is_endless = arguments.pop_if(|last| last.trim() == "...").is_some();
        let mut arguments = each(&arguments)?;
        let head = unqualified(head);
        Some(match (head, meaning(head).map(|(_, types)| types), arguments.len()) {
            ("optional" | "union", ..) => {
                arguments.extend((head == "optional").then_some(Self::NULL));
                Self::Union(arguments)
            }
            ("tuple", ..) if !is_endless => Self::Tuple(arguments),
            ("set" | "frozenset" | "hashset", _, 1) => list(arguments.pop()?, true),
            (_, Some(Types::ARRAY), 1) => list(arguments.pop()?, false),
            (_, Some(Types::OBJECT), 2) => Self::Map(Box::new(arguments.pop()?)),
            _ => return None,
        })
    }

    /// The same in standard keywords.
    pub fn schema(&self) -> Map<String, Json> {
        let each = |names: &[Self]| Vec::from_iter(names.iter().map(Self::schema));
        let written = match self {
            Self::Plain(_, Types::ALL) => json!({}),
            Self::Plain(name, _) => json!({"type": name}),
            Self::Union(options) => {
                let mut options = each(options);
                options.dedup();
                let names = options
                    .iter()
                    .map(|it| it.get("type").filter(|name| name.is_string() && it.len() == 1));
                match names.collect::<Option<Vec<_>>>() {
                    _ if options.len() == 1 => json!(options[0]),
                    Some(names) => json!({"type": names}),
                    None => json!({"anyOf": options}),
                }
            }
            Self::List { items, is_unique: false } => {
                json!({"type": "array", "items": items.schema()})
            }
            Self::List { items, .. } => {
                json!({"type": "array", "items": items.schema(), "uniqueItems": true})
            }
            Self::Tuple(items) => {
                json!({"type": "array", "prefixItems": each(items), "items": false, "minItems": items.len()})
            }
            Self::Map(values) => json!({"type": "object", "additionalProperties": values.schema()}),
        };
        if let Json::Object(keywords) = written { keywords } else { Map::new() }
    }
}

impl<'a> Reader<'_, 'a> {
    /// The types that the keywords allow and, where a name says more than that, its values.
    pub(super) fn types(&mut self, keywords: &Keywords<'a>) -> Outcome<'a, (Types, Option<SetId>)> {
        let Some(value) = keywords.get(Keyword::Type) else {
            // Only the schemas of objects lose single keywords.
            return Ok((if keywords.is_loosened { Types::OBJECT } else { Types::ALL }, None));
        };
        let mut types = if keywords.is_nullable() { Types::NULL } else { Types::NONE };
        let mut described = SmallVec::<[SetId; 2]>::new();
        for name in value.one_or_many() {
            match STANDARD.iter().find(|standard| name.as_str() == Some(standard.0)) {
                Some((_, named)) => types = types | *named,
                None => types = types | self.foreign_type(name, &mut described)?,
            }
        }
        if described.is_empty() {
            return Ok((types, None));
        }
        described.push(self.sets.typed(types));
        Ok((Types::ALL, Some(self.sets.add(Node::Any(described[..].into()), Some(value)))))
    }

    /// The types that `name` stands for. If it says more, its values go to `described` instead.
    #[cold]
    fn foreign_type(
        &mut self,
        name: &'a Value<'a>,
        described: &mut SmallVec<[SetId; 2]>,
    ) -> Outcome<'a, Types> {
        let (reading, types) = match TypeName::of(name).ok_or_else(|| unknown_type(name))? {
            TypeName::Plain(standard, types) => (standard, types),
            annotation => {
                described.push(self.annotated(&annotation, name));
                ("a type annotation", Types::NONE)
            }
        };
        self.sets.notes.warn(
            WarningCode::Mended,
            name,
            format!("{} is read as {reading}", name.excerpt()),
        );
        Ok(types)
    }

    /// The values of an annotation that is written at `source`.
    fn annotated(&mut self, annotation: &TypeName, source: &'a Value<'a>) -> SetId {
        let mut each = |names: &[TypeName]| {
            Vec::from_iter(names.iter().map(|name| self.annotated(name, source)))
        };
        let array = match annotation {
            TypeName::Plain(_, types) => return self.sets.typed(*types),
            TypeName::Union(options) => {
                let options = each(options);
                return self.sets.add(Node::Any(options.into()), None);
            }
            TypeName::Map(values) => {
                let rules =
                    vec![KeyRule { keys: SetId::ANY, value: self.annotated(values, source) }];
                let shape = ObjectShape { rules, speaks_of_others: true, ..Default::default() };
                let objects = vec![Rc::new(shape)];
                return self.sets.given(Form { objects, ..Form::of(Types::NONE) }, None);
            }
            TypeName::Tuple(items) => {
                let count = Window::new(items.len() as u32, Some(items.len() as u32));
                ArrayShape { prefix: each(items), count, ..Default::default() }
            }
            TypeName::List { items, is_unique } => ArrayShape {
                rest: self.annotated(items, source),
                unique: is_unique.then_some((true, source)),
                ..Default::default()
            },
        };
        self.sets.given(Form { arrays: vec![Rc::new(array)], ..Form::of(Types::NONE) }, None)
    }
}

fn unknown_type<'a>(name: &'a Value<'a>) -> Fault<'a> {
    let text = name.as_str().unwrap_or_default().to_ascii_lowercase();
    let format = if text == "datetime" { "date-time" } else { &text };
    let advice = match name {
        Value::Object(_) => "; a key called \"type\" is declared under \"properties\"".into(),
        _ if json_value::format(format).is_some() => {
            format!("; write \"type\": \"string\", \"format\": \"{format}\"")
        }
        _ => String::new(),
    };
    let known = "one of string, number, integer, boolean, null, array and object";
    Fault::invalid(name, format!("must be {known}, not {}{advice}", name.excerpt()))
}

fn split_outside_brackets(text: &str, separator: char) -> Vec<&str> {
    let mut depth = 0;
    let separates = |c: char| {
        depth += i32::from(matches!(c, '[' | '<')) - i32::from(matches!(c, ']' | '>'));
        depth == 0 && c == separator
    };
    text.split(separates).collect()
}
