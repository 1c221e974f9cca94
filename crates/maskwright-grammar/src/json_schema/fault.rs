//! An error together with the part of the schema that caused it.

use std::fmt::Write;

use serde_json::Value;

use crate::GrammarError;
use crate::work::deeper;

/// An error whose place is a value of some document. Finding that value's pointer takes a search,
/// which is left until the error is reported.
#[derive(Clone, Debug)]
pub(super) struct Fault<'a> {
    pub error: GrammarError,
    pub at: Option<&'a Value>,
}

pub(super) type Outcome<'a, T> = Result<T, Fault<'a>>;

impl From<GrammarError> for Fault<'_> {
    fn from(error: GrammarError) -> Self {
        Self { error, at: None }
    }
}

impl<'a> Fault<'a> {
    pub fn invalid(at: &'a Value, message: impl Into<String>) -> Self {
        Self { error: GrammarError::invalid(message), at: Some(at) }
    }

    pub fn unsupported(at: &'a Value, message: impl Into<String>) -> Self {
        Self { error: GrammarError::unsupported(message), at: Some(at) }
    }

    /// The keyword's value `at` is not what it `must` be.
    pub fn malformed(at: &'a Value, must: &str) -> Self {
        let found = match at {
            Value::Array(_) => "this array".into(),
            Value::Object(_) => "an object".into(),
            scalar => GrammarError::excerpt(&scalar.to_string()),
        };
        Self::invalid(at, format!("must be {must}, not {found}"))
    }

    /// Placed at `at`, unless it already has a place.
    pub fn or_at(self, at: Option<&'a Value>) -> Self {
        Self { at: self.at.or(at), ..self }
    }
}

/// The JSON pointer from `root` to `target`, which is compared by address.
pub(super) fn pointer_to(root: &Value, target: &Value) -> Option<String> {
    let mut steps = Vec::new();
    find(root, target, &mut steps).then(|| {
        steps.iter().rev().fold(String::new(), |mut pointer, step| {
            let _ = write!(pointer, "/{}", step.replace('~', "~0").replace('/', "~1"));
            pointer
        })
    })
}

fn find(here: &Value, target: &Value, steps: &mut Vec<String>) -> bool {
    if std::ptr::eq(here, target) {
        return true;
    }
    let step = match here {
        Value::Array(items) => deeper(|| items.iter().position(|item| find(item, target, steps)))
            .map(|index| index.to_string()),
        Value::Object(map) => deeper(|| map.iter().find(|(_, value)| find(value, target, steps)))
            .map(|(key, _)| key.clone()),
        _ => None,
    };
    step.map(|step| steps.push(step)).is_some()
}
