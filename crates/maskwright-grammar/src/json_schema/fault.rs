//! An error together with the part of the schema that caused it.

use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::work::deeper;
use crate::{GrammarError, Location};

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
        Self::invalid(at, format!("must be {must}, not {}", quote(at)))
    }

    /// `at` stands where a schema must.
    pub fn not_a_schema(at: &'a Value) -> Self {
        let advice = match at {
            Value::String(name) if super::read::names_type(name) => {
                format!("; write {{\"type\": {}}}", quote(at))
            }
            Value::Array(items) if items.first().is_some_and(Value::is_string) => {
                "; a list of names belongs in \"required\", beside \"properties\", or in \"enum\""
                    .into()
            }
            _ => String::new(),
        };
        let found = quote(at);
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

    /// Placed at `at`, unless it already has a place.
    pub fn or_at(self, at: Option<&'a Value>) -> Self {
        Self { at: self.at.or(at), ..self }
    }
}

/// The start of `value` as JSON, for a message.
pub(super) fn quote(value: &Value) -> String {
    // Writing stops with an error once the buffer is full, so a huge or deep value costs nothing.
    let mut buffer = std::io::Cursor::new([0; 256]);
    let _ = serde_json::to_writer(&mut buffer, value);
    let written = &buffer.get_ref()[..buffer.position() as usize];
    GrammarError::excerpt(&String::from_utf8_lossy(written))
}

/// The JSON pointer from `root` to `target`, which is compared by address.
pub(super) fn pointer_to(root: &Value, target: &Value) -> Option<String> {
    let mut pointers = Pointers::from_iter([(std::ptr::from_ref(target), None)]);
    find_pointers(root, &mut String::new(), &mut pointers);
    pointers.into_values().next().flatten()
}

/// Values that are sought, by address, each with its pointer once that is found.
pub(super) type Pointers = FxHashMap<*const Value, Option<String>>;

/// Fills in the `pointers` of the values within `here`, whose own pointer is `path`.
pub(super) fn find_pointers(here: &Value, path: &mut String, pointers: &mut Pointers) {
    if let Some(pointer) = pointers.get_mut(&std::ptr::from_ref(here)) {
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
        Value::Array(items) => (0..).zip(items).for_each(|(at, it)| descend(&format!("{at}"), it)),
        Value::Object(map) => map.iter().for_each(|(key, value)| descend(key, value)),
        _ => {}
    }
}
