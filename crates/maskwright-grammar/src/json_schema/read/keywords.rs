//! The keywords that assert something, and the checks on their values.

use serde_json::{Map, Value};
use smallvec::SmallVec;

use super::references::Draft;
use crate::json_schema::fault::{Fault, Outcome};
use crate::json_schema::sets::Types;
use crate::json_value::Decimal;
use crate::regular::Window;

/// Those before `Ref` constrain the value directly; the others apply further schemas to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Keyword {
    Type,
    Nullable,
    Enum,
    Const,
    Minimum,
    Maximum,
    ExclusiveMinimum,
    ExclusiveMaximum,
    MultipleOf,
    MinLength,
    MaxLength,
    Pattern,
    Format,
    Items,
    PrefixItems,
    AdditionalItems,
    MinItems,
    MaxItems,
    UniqueItems,
    Contains,
    MinContains,
    MaxContains,
    Properties,
    Required,
    PatternProperties,
    AdditionalProperties,
    PropertyNames,
    MinProperties,
    MaxProperties,
    Then,
    Else,
    UnevaluatedItems,
    UnevaluatedProperties,
    Ref,
    AllOf,
    AnyOf,
    OneOf,
    Not,
    If,
    Dependencies,
}

/// The keyword of this name, and the first draft that has it.
fn lookup(name: &str) -> Option<(Keyword, Draft)> {
    use {Draft::*, Keyword::*};
    Some(match name {
        "type" => (Type, Four),
        "nullable" => (Nullable, Unstated),
        "enum" => (Enum, Four),
        "const" => (Const, Six),
        "minimum" => (Minimum, Four),
        "maximum" => (Maximum, Four),
        "exclusiveMinimum" => (ExclusiveMinimum, Four),
        "exclusiveMaximum" => (ExclusiveMaximum, Four),
        "multipleOf" => (MultipleOf, Four),
        "minLength" => (MinLength, Four),
        "maxLength" => (MaxLength, Four),
        "pattern" => (Pattern, Four),
        "format" => (Format, Four),
        "items" => (Items, Four),
        "prefixItems" => (PrefixItems, Of2020),
        "additionalItems" => (AdditionalItems, Four),
        "minItems" => (MinItems, Four),
        "maxItems" => (MaxItems, Four),
        "uniqueItems" => (UniqueItems, Four),
        "contains" => (Contains, Six),
        "minContains" => (MinContains, Of2019),
        "maxContains" => (MaxContains, Of2019),
        "properties" => (Properties, Four),
        "required" => (Required, Four),
        "patternProperties" => (PatternProperties, Four),
        "additionalProperties" => (AdditionalProperties, Four),
        "propertyNames" => (PropertyNames, Six),
        "minProperties" => (MinProperties, Four),
        "maxProperties" => (MaxProperties, Four),
        "then" => (Then, Seven),
        "else" => (Else, Seven),
        "unevaluatedItems" => (UnevaluatedItems, Of2019),
        "unevaluatedProperties" => (UnevaluatedProperties, Of2019),
        "$ref" => (Ref, Four),
        "$recursiveRef" => (Ref, Of2019),
        "$dynamicRef" => (Ref, Of2020),
        "allOf" => (AllOf, Four),
        "anyOf" => (AnyOf, Four),
        "oneOf" => (OneOf, Four),
        "not" => (Not, Four),
        "if" => (If, Seven),
        "dependencies" => (Dependencies, Four),
        "dependentRequired" | "dependentSchemas" => (Dependencies, Of2019),
        _ => return None,
    })
}

/// Whether `name` is a keyword that asserts something, in any draft.
pub(in crate::json_schema) fn asserts(name: &str) -> bool {
    lookup(name).is_some()
}

/// The keywords of one subschema that count in its draft.
pub(super) struct Keywords<'a> {
    values: [Option<&'a Value>; Keyword::Ref as usize],
    present: u64,
    /// In order of appearance, each with its name.
    pub applicators: SmallVec<[(Keyword, &'a str, &'a Value); 2]>,
    /// How many of `applicators` come before `properties`.
    pub before_properties: usize,
}

impl<'a> Keywords<'a> {
    pub fn new(schema: &'a Map<String, Value>, draft: Draft) -> Self {
        let mut found = Self {
            values: [None; _],
            present: 0,
            applicators: SmallVec::new(),
            before_properties: 0,
        };
        for (name, value) in schema {
            let Some((keyword, _)) = lookup(name).filter(|&(_, since)| since <= draft) else {
                continue;
            };
            if keyword == Keyword::Ref && draft <= Draft::Seven {
                let applicators = SmallVec::from_slice(&[(keyword, name.as_str(), value)]);
                return Self { values: [None; _], present: 0, applicators, before_properties: 0 };
            }
            if keyword >= Keyword::Ref {
                found.applicators.push((keyword, name, value));
                continue;
            }
            found.values[keyword as usize] = Some(value);
            found.present |= 1 << keyword as u32;
            if keyword == Keyword::Properties {
                found.before_properties = found.applicators.len();
            }
        }
        found
    }

    pub fn get(&self, keyword: Keyword) -> Option<&'a Value> {
        self.values[keyword as usize]
    }

    /// Whether any keyword from `first` to `last` is present.
    pub fn has_any(&self, first: Keyword, last: Keyword) -> bool {
        self.present & ((2 << last as u32) - (1 << first as u32)) != 0
    }

    pub fn types(&self) -> Outcome<'a, Types> {
        let Some(value) = self.get(Keyword::Type) else { return Ok(Types::ALL) };
        let names = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let nullable = self.get(Keyword::Nullable) == Some(&Value::Bool(true));
        names.iter().try_fold(if nullable { Types::NULL } else { Types::NONE }, |types, name| {
            let named = match name.as_str() {
                Some("string") => Types::STRING,
                Some("object") => Types::OBJECT,
                Some("integer") => Types::INTEGER,
                Some("number") => Types::NUMBER,
                Some("array") => Types::ARRAY,
                Some("boolean") => Types::BOOLEAN,
                Some("null") => Types::NULL,
                _ => {
                    let known = "one of string, number, integer, boolean, null, array and object";
                    return Err(Fault::malformed(name, known));
                }
            };
            Ok(types | named)
        })
    }

    pub fn window(&self, min: Keyword, max: Keyword) -> Outcome<'a, Window> {
        let least = self.get(min).map(count).transpose()?;
        if let Some(value) = self.get(min).filter(|_| least == Some(u32::MAX)) {
            return Err(Fault::invalid(value, "no output can be this long; lower the bound"));
        }
        Ok(Window::new(least.unwrap_or(0), self.get(max).map(count).transpose()?))
    }
}

/// Counts too large for any output to reach come out as `u32::MAX`.
fn count(value: &Value) -> Outcome<'_, u32> {
    let approximate = value.as_number().and_then(|number| number.as_str().parse::<f64>().ok());
    match approximate {
        Some(count) if count >= 0.0 && count.floor() == count => Ok(count as u32),
        _ => Err(Fault::malformed(value, "a non-negative integer")),
    }
}

pub(super) fn decimal(value: &Value) -> Outcome<'_, Decimal> {
    let number = value.as_number().ok_or_else(|| Fault::malformed(value, "a number"))?;
    Decimal::parse(number.as_str()).map_err(|error| Fault { error, at: Some(value) })
}

pub(super) fn text(value: &Value) -> Outcome<'_, &str> {
    value.as_str().ok_or_else(|| Fault::malformed(value, "a string"))
}

pub(super) fn list<'a>(value: &'a Value, of: &str) -> Outcome<'a, &'a [Value]> {
    let items = value.as_array().map(Vec::as_slice);
    items.ok_or_else(|| Fault::malformed(value, &format!("an array of {of}")))
}

/// The members of the object `value`, or none if it is absent.
pub(super) fn members(
    value: Option<&Value>,
) -> Outcome<'_, impl Iterator<Item = (&String, &Value)>> {
    let map =
        value.map(|value| value.as_object().ok_or_else(|| Fault::malformed(value, "an object")));
    Ok(map.transpose()?.into_iter().flatten())
}
