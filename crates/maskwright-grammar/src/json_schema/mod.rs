//! JSON Schema as a grammar.
//!
//! A schema is read (`read`) into sets of values (`sets`), which are normalized and then written as
//! grammar expressions (`emit`). Each step is taken only for the subschemas that an output can
//! reach.

mod emit;
mod fault;
mod options;
mod read;
mod sets;
mod source;
mod wrapper;

use std::cell::OnceCell;

use serde_json::Value;

pub(crate) use options::Parameters;
pub use options::{KeyOrder, Options, Whitespace};
pub(crate) use source::parse_json;

use fault::{Fault, pointer_to};
use read::References;
use sets::Sets;

use crate::ir::{Builder, ExprId};
use crate::{ErrorKind, Grammar, GrammarError, Location, Result};

impl Grammar {
    /// The JSON texts that satisfy the schema in `text`.
    pub fn json_schema(text: &str, options: &Options) -> Result<Self> {
        let schema = parse_json(text, &options.limits)?;
        let mut builder = Builder::default();
        let root = emit(&mut builder, &schema, options, None)?;
        Ok(builder.finish(root))
    }

    /// Any JSON object.
    pub fn json_object() -> Self {
        Self::json_schema(r#"{"type": "object"}"#, &Options::default())
            .expect("the schema is valid and within the default limits")
    }
}

/// Writes the values of `schema` as JSON or, given `parameters`, its objects as their members only.
/// Errors are located within `schema`.
pub(crate) fn emit(
    builder: &mut Builder,
    schema: &Value,
    options: &Options,
    parameters: Option<&Parameters>,
) -> Result<ExprId> {
    let root = wrapper::unwrap(schema).map_err(|Fault { error, at }| {
        let pointer = at.and_then(|at| pointer_to(schema, at)).unwrap_or_default();
        error.at(Location::Pointer(format!("#{pointer}")))
    })?;
    let documents: Vec<_> = options.documents.iter().map(|_| OnceCell::new()).collect();
    let mut sets = Sets::new(options, References::new(schema, root, options, &documents));
    let (root, scope) = sets.references.root();
    let written = sets.schema(root, scope).and_then(|set| {
        sets.share(set);
        emit::write(builder, &mut sets, set, parameters)
    });
    let written = written.map_err(|Fault { error, at }| {
        let mut message = error.message().to_owned();
        if let Some(Location::Text { column, .. }) = error.location() {
            message += &format!(" (at character {column} of the pattern)");
        }
        if error.kind() == ErrorKind::Unsupported
            && !options.lenient
            && !message.contains("lenient")
        {
            message += if message.contains("; ") { "," } else { "; change it," };
            message += " or pass lenient=True to drop it";
        }
        GrammarError::new(error.kind(), message).at(sets.references.locate(at.unwrap_or(root)))
    })?;
    for Fault { error, at } in &sets.dropped {
        let place = sets.references.locate(at.unwrap_or(root));
        builder.warn(format!("{place}: dropped: {}", error.message()));
    }
    Ok(written)
}
