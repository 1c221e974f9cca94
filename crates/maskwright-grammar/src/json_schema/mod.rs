//! JSON Schema as a grammar.

mod options;
mod source;

use serde_json::Value;

pub use options::{KeyOrder, Options, Whitespace};
pub(crate) use options::{Parameters, Style};
pub(crate) use source::parse_json;

use crate::ir::{Builder, ExprId};
use crate::{Grammar, GrammarError};

impl Grammar {
    /// The JSON texts that satisfy the schema in `text`.
    pub fn json_schema(text: &str, options: &Options) -> Result<Self, GrammarError> {
        let schema = parse_json(text, &options.limits)?;
        let mut builder = Builder::default();
        let root = emit(&mut builder, &schema, options, &Style::Json)?;
        Ok(builder.finish(root))
    }

    /// Any JSON object.
    pub fn json_object() -> Self {
        Self::json_schema(r#"{"type": "object"}"#, &Options::default())
            .expect("the schema is valid and within the default limits")
    }
}

/// Writes the values of `schema`. Errors are located within `schema`.
pub(crate) fn emit(
    _builder: &mut Builder,
    _schema: &Value,
    _options: &Options,
    _style: &Style,
) -> Result<ExprId, GrammarError> {
    Err(GrammarError::unsupported("JSON Schema is not implemented yet"))
}
