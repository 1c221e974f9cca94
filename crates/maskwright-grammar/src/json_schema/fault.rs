//! An error together with the part of the schema that caused it.

use rustc_hash::FxHashMap;

use super::value::{Address, Value};
use crate::work::deeper;
use crate::{ErrorKind, GrammarError, Location};

/// An error whose place is a value of some document. Finding that value's pointer takes a search,
/// which is left until the error is reported.
#[derive(Clone, Debug)]
pub(super) struct Fault<'a> {
    pub error: GrammarError,
    pub at: Option<&'a Value<'a>>,
}

pub(super) type Outcome<'a, T> = Result<T, Fault<'a>>;

impl From<GrammarError> for Fault<'_> {
    fn from(error: GrammarError) -> Self {
        Self { error, at: None }
    }
}

impl<'a> Fault<'a> {
    pub fn invalid(at: &'a Value<'a>, message: impl Into<String>) -> Self {
        Self { error: GrammarError::invalid(message), at: Some(at) }
    }

    pub fn unsupported(at: &'a Value<'a>, message: impl Into<String>) -> Self {
        Self { error: GrammarError::unsupported(message), at: Some(at) }
    }

    /// The keyword's value `at` is not what it `must` be.
    pub fn malformed(at: &'a Value<'a>, must: &str) -> Self {
        Self::invalid(at, format!("must be {must}, not {}", at.excerpt()))
    }

    /// `at` stands where a schema must.
    pub fn not_a_schema(at: &'a Value<'a>) -> Self {
        let advice = match at {
            Value::String(name) if super::types::names_type(name) => {
                format!("; write {{\"type\": {}}}", at.excerpt())
            }
            Value::Array(items) if items.first().and_then(Value::as_str).is_some() => {
                "; a list of names belongs in \"required\", beside \"properties\", or in \"enum\""
                    .into()
            }
            _ => String::new(),
        };
        let found = at.excerpt();
        Self::invalid(at, format!("must be a schema (an object or a boolean), not {found}{advice}"))
    }

    /// The error's message. If the part is a pattern, it says where in the pattern.
    pub fn cause(&self) -> String {
        let message = self.error.message();
        match self.error.location() {
            Some(Location::Text { column, .. }) => {
                format!("{message} (at character {column} of the pattern)")
            }
            _ => message.into(),
        }
    }

    /// Whether the work has to stop, whatever part it was at.
    pub fn is_fatal(&self) -> bool {
        matches!(self.error.kind(), ErrorKind::Limit | ErrorKind::Interrupted)
    }

    /// Placed at `at`, unless it already has a place.
    pub fn or_at(self, at: Option<&'a Value<'a>>) -> Self {
        Self { at: self.at.or(at), ..self }
    }
}

/// The JSON pointer from `root` to `target`, which is compared by address.
pub(super) fn pointer_to(root: &Value, target: &Value) -> Option<String> {
    let mut pointers = Pointers::from_iter([(target.address(), None)]);
    find_pointers(root, &mut String::new(), &mut pointers);
    pointers.into_values().next().flatten()
}

/// Values that are sought, by address, each with its pointer once that is found.
pub(super) type Pointers = FxHashMap<Address, Option<String>>;

/// Fills in the `pointers` of the values within `here`, whose own pointer is `path`.
pub(super) fn find_pointers(here: &Value, path: &mut String, pointers: &mut Pointers) {
    if let Some(pointer) = pointers.get_mut(&here.address()) {
        *pointer = Some(path.clone());
    }
    let mut descend = |step: &str, inner: &Value| {
        let length = path.len();
        path.push('/');
        match step.contains(['~', '/']) {
            true => path.push_str(&step.replace('~', "~0").replace('/', "~1")),
            false => path.push_str(step),
        }
        deeper(|| find_pointers(inner, path, pointers));
        path.truncate(length);
    };
    match here {
        Value::Array(items) => (0..).zip(*items).for_each(|(at, it)| descend(&format!("{at}"), it)),
        Value::Object(map) => map.iter().for_each(|(key, value)| descend(key, value)),
        _ => {}
    }
}
