//! The keywords of one subschema, and the checks on their values.

use smallvec::SmallVec;

use super::{inert, slips, strays};
use crate::GrammarError;
use crate::WarningCode;
use crate::json_schema::fault::{Fault, Outcome};
use crate::json_schema::keyword::{ASSERTING, Keyword, lookup};
use crate::json_schema::notes::Notes;
use crate::json_schema::scope::Draft;
use crate::json_schema::sets::Types;
use crate::json_schema::value::Value;
use crate::json_value::Decimal;
use crate::regular::Window;

/// The keywords of one subschema that count in its draft.
pub(super) struct Keywords<'a> {
    values: [Option<&'a Value<'a>>; Keyword::Ref as usize],
    present: u64,
    /// In order of appearance, each with its name.
    pub applicators: SmallVec<[(Keyword, &'a str, &'a Value<'a>); 2]>,
    /// How many of `applicators` come before `properties`.
    pub before_properties: usize,
    /// Whether a lenient reading has left a faulty keyword out.
    pub is_loosened: bool,
}

impl<'a> Keywords<'a> {
    fn none() -> Self {
        let applicators = SmallVec::new();
        Self {
            values: [None; _],
            present: 0,
            applicators,
            before_properties: 0,
            is_loosened: false,
        }
    }

    pub fn new(
        subschema: &'a Value<'a>,
        draft: Draft,
        is_root: bool,
        notes: &mut Notes<'a>,
    ) -> Self {
        let (mut found, mut has_stray) = (Self::none(), false);
        for (name, value) in subschema.as_object().into_iter().flatten() {
            let Some((keyword, since)) = lookup(name) else {
                match value.as_str().filter(|_| name == "x-warning") {
                    Some(text) => notes.warn(
                        WarningCode::Unenforced,
                        subschema,
                        GrammarError::printable(text),
                    ),
                    None if strays::is_annotation(name) => {}
                    None => {
                        has_stray = true;
                        strays::check_key(subschema, name, value, notes);
                    }
                }
                continue;
            };
            if notes.hidden_keywords.contains(value) {
                continue;
            }
            if since > draft {
                inert::warn_of_draft(name, value, notes);
                continue;
            }
            if notes.waived_keywords.contains(value) {
                found.is_loosened = true;
                continue;
            }
            let Some(value) = slips::as_meant(keyword, value, is_root, notes) else { continue };
            if keyword == Keyword::Ref && draft <= Draft::Seven {
                inert::check_beside_reference(subschema, notes);
                let applicators = SmallVec::from_slice(&[(keyword, name, value)]);
                return Self { applicators, ..Self::none() };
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
        if has_stray && !is_root {
            strays::check_subschema(subschema, notes);
        }
        found
    }

    pub fn get(&self, keyword: Keyword) -> Option<&'a Value<'a>> {
        self.values[keyword as usize]
    }

    /// The keywords that constrain the value directly, each with its name.
    pub fn assertions(&self) -> impl Iterator<Item = (Keyword, &'static str, &'a Value<'a>)> {
        let named = ASSERTING.iter().filter_map(|&name| Some((lookup(name)?.0, name)));
        named.filter_map(|(keyword, name)| {
            Some((keyword, name, (*self.values.get(keyword as usize)?)?))
        })
    }

    pub fn is_nullable(&self) -> bool {
        self.get(Keyword::Nullable).and_then(Value::as_bool) == Some(true)
    }

    /// The type that the author of a subschema without `type` had in mind, and its name.
    pub fn implied_type(&self) -> Option<(&'static str, Types)> {
        if self.get(Keyword::Type).is_some() || self.has_any(Keyword::Enum, Keyword::Const) {
            return None;
        }
        let has_items = self.has_any(Keyword::Items, Keyword::PrefixItems);
        match (self.get(Keyword::Properties).is_some(), has_items) {
            (true, _) => Some(("object", Types::OBJECT)),
            (_, true) => Some(("array", Types::ARRAY)),
            _ => None,
        }
    }

    /// Whether any keyword from `first` to `last` is present.
    pub fn has_any(&self, first: Keyword, last: Keyword) -> bool {
        self.present & ((2 << last as u32) - (1 << first as u32)) != 0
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
fn count<'a>(value: &'a Value<'a>) -> Outcome<'a, u32> {
    let approximate = numeral(value).and_then(|text| text.parse::<f64>().ok());
    match approximate {
        Some(count) if count >= 0.0 && count.floor() == count => Ok(count as u32),
        _ => Err(Fault::malformed(value, "a non-negative integer")),
    }
}

/// The text of a number, or of a string that starts as one does.
pub(super) fn numeral<'a>(value: &Value<'a>) -> Option<&'a str> {
    let is_numeral = |text: &&str| text.starts_with(|c: char| c.is_ascii_digit() || c == '-');
    match value {
        Value::Number(number) => Some(number),
        _ => Some(value.as_str()?.trim().trim_start_matches('+')).filter(is_numeral),
    }
}

pub(super) fn decimal<'a>(value: &'a Value<'a>) -> Outcome<'a, Decimal> {
    let text = numeral(value).ok_or_else(|| Fault::malformed(value, "a number"))?;
    Decimal::parse(text).map_err(|error| Fault { error, at: Some(value) })
}

pub(super) fn text<'a>(value: &'a Value<'a>) -> Outcome<'a, &'a str> {
    value.as_str().ok_or_else(|| Fault::malformed(value, "a string"))
}

pub(super) fn list<'a>(value: &'a Value<'a>, of: &str) -> Outcome<'a, &'a [Value<'a>]> {
    value.as_array().ok_or_else(|| Fault::malformed(value, &format!("an array of {of}")))
}

/// The members of the object `value`, or none if it is absent.
pub(super) fn members<'a>(
    value: Option<&'a Value<'a>>,
) -> Outcome<'a, impl Iterator<Item = (&'a str, &'a Value<'a>)>> {
    let map =
        value.map(|value| value.as_object().ok_or_else(|| Fault::malformed(value, "an object")));
    Ok(map.transpose()?.into_iter().flatten())
}
