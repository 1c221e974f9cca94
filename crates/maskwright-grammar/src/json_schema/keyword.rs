//! The keywords that assert something.

use super::scope::Draft;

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
    Quote,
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

/// Defines both the list of names and a `match` on them, which is quicker than searching the list.
macro_rules! keywords {
    ($($name:literal => $meaning:expr,)*) => {
        pub(super) const ASSERTING: &[&str] = &[$($name),*];

        /// The keyword of this name, and the first draft that has it.
        pub(super) fn lookup(name: &str) -> Option<(Keyword, Draft)> {
            use {Draft::*, Keyword::*};
            match name {
                $($name => Some($meaning),)*
                _ => None,
            }
        }
    };
}

keywords! {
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
    "x-quote" => (Quote, Four),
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
    "dependentRequired" => (Dependencies, Of2019),
    "dependentSchemas" => (Dependencies, Of2019),
}

/// Whether `name` is a keyword that asserts something, in any draft.
pub(super) fn asserts(name: &str) -> bool {
    lookup(name).is_some()
}
