//! What the meaning of a subschema depends on, beside its text.

use super::value::Value;

/// The version of JSON Schema that `$schema` names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Draft {
    Three,
    Four,
    Six,
    Seven,
    Of2019,
    Of2020,
    /// 2020-12, with the older spellings that it leaves free.
    Unstated,
}

impl Draft {
    /// The draft in force inside `schema`, given the one around it.
    pub fn within(self, schema: &Value) -> Self {
        let Some(uri) = schema.get("$schema").and_then(Value::as_str) else { return self };
        let names = [
            ("draft-03", Self::Three),
            ("draft-04", Self::Four),
            ("draft-06", Self::Six),
            ("draft-07", Self::Seven),
            ("draft/2019-09", Self::Of2019),
            ("draft/2020-12", Self::Of2020),
        ];
        names.into_iter().find(|(name, _)| uri.contains(name)).map_or(self, |(_, draft)| draft)
    }

    /// The schema's identifier, if it counts in this draft.
    pub fn id<'a>(self, schema: &Value<'a>) -> Option<&'a str> {
        let id = match self {
            Self::Three | Self::Four => schema.get("id"),
            Self::Unstated => schema.get("$id").or_else(|| schema.get("id")),
            _ => schema.get("$id"),
        };
        id?.as_str().filter(|_| self > Self::Seven || schema.get("$ref").is_none())
    }
}

/// The place of a subschema, as far as references and drafts go.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scope<'a> {
    pub draft: Draft,
    pub document: &'a Value<'a>,
    /// The nearest schema around this one that has a URI.
    pub resource: &'a Value<'a>,
    /// The dynamic anchors in force: one more than an index into `References::bindings`, or 0.
    pub dynamic: usize,
}

impl<'a> Scope<'a> {
    pub fn of_document(document: &'a Value<'a>, draft: Draft) -> Self {
        Self { draft: draft.within(document), document, resource: document, dynamic: 0 }
    }

    pub fn within(self, schema: &'a Value<'a>) -> Self {
        let draft = self.draft.within(schema);
        let has_uri = draft.id(schema).is_some_and(|id| !id.is_empty() && !id.starts_with('#'));
        if has_uri { Self { draft, resource: schema, ..self } } else { self }
    }
}
