//! Sets of JSON strings and numbers as regular languages, for the JSON Schema front end.

mod decimal;
mod formats;
mod magnitudes;
mod multiples;
mod number_set;
mod spellings;
#[cfg(test)]
mod tests;

pub(crate) use decimal::Decimal;
pub(crate) use formats::{Format, format};
pub(crate) use number_set::NumberSet;
