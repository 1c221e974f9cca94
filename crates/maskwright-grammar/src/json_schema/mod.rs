//! JSON Schema as a grammar.
//!
//! A schema is read (`read`) into sets of values (`sets`), which are normalized and then written as
//! grammar expressions (`emit`). Each step is taken only for the subschemas that an output can
//! reach.

mod emit;
mod fault;
mod notation;
mod notes;
mod options;
mod read;
mod sets;
mod source;
mod wrapper;

use std::cell::OnceCell;

use serde_json::Value;

pub(crate) use notation::{Frame, Frames, Parameters, RawString, Syntax, Values};
pub use options::{KeyOrder, Options, Whitespace};
pub(crate) use source::parse_json;

use fault::{Fault, pointer_to};
use read::References;
use sets::Sets;

use crate::ir::{Builder, ExprId};
use crate::{ErrorKind, Grammar, GrammarError, Location, Remedy, Result};

impl Grammar {
    /// The JSON texts that satisfy the schema in `text`.
    pub fn json_schema(text: &str, options: &Options) -> Result<Self> {
        let schema = parse_json(text, &options.limits)?;
        let mut builder = Builder::default();
        let root = emit(&mut builder, &schema, options, None)?;
        Ok(builder.finish(root))
    }

    /// The schema in `text` as it is understood, for people and models to read: without wrappers,
    /// slips or unreachable parts, and with every reference pointing into its own `$defs`.
    #[doc(hidden)]
    pub fn outline(text: &str, options: &Options) -> Result<String> {
        let schema = parse_json(text, &options.limits)?;
        let documents: Vec<_> = options.documents.iter().map(|_| OnceCell::new()).collect();
        let references = References::new(&schema, unwrapped(&schema)?, options, &documents);
        let mut sets = Sets::new(options, references);
        // Writing and dropping the outline recurse as deep as the source nests.
        let written = source::with_stack_for(options.limits.nesting.min(1 << 16), || {
            read::outline(&mut sets).map(|outline| outline.to_string())
        });
        written.map_err(|fault| reported(&fault, &sets))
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
    let root = unwrapped(schema)?;
    let documents: Vec<_> = options.documents.iter().map(|_| OnceCell::new()).collect();
    let mut sets = Sets::new(options, References::new(schema, root, options, &documents));
    let (root, scope) = sets.references.root();
    read::check_document(root, &mut sets.notes);
    let (set, written) = loop {
        let attempt = sets.schema(root, scope).and_then(|set| {
            sets.share(set);
            Ok((set, emit::write(builder, &mut sets, set, parameters)?))
        });
        match attempt {
            Ok(done) => break done,
            // A contradiction or a cycle shows only after other sets were built on it.
            Err(fault) if sets.waive(fault.at.unwrap_or(root), &fault) => sets = sets.restarted(),
            Err(fault) => return Err(reported(&fault, &sets)),
        }
    };
    // Running out of work for a warning is no reason to refuse the grammar.
    if let Err(fault) = sets.warn_of_unwritable_parts(set)
        && fault.error.kind() == ErrorKind::Interrupted
    {
        return Err(fault.error);
    }
    let parts: Vec<_> = sets.notes.warnings.iter().map(|(part, ..)| *part).collect();
    for (place, (_, code, warning)) in
        sets.references.locate(&parts).iter().zip(&sets.notes.warnings)
    {
        builder.warn_as(*code, format!("{place}: {warning}"));
    }
    if let Some(quote) = sets.notes.open_quote {
        builder.leave_quote_open(sets.references.locate(&[quote]).remove(0));
    }
    Ok(written)
}

fn unwrapped(schema: &Value) -> Result<&Value> {
    wrapper::unwrap(schema).map_err(|Fault { error, at }| {
        let pointer = at.and_then(|at| pointer_to(schema, at)).unwrap_or_default();
        error.at(Location::Pointer(format!("#{pointer}")))
    })
}

/// The error for a fault that ended the reading.
fn reported<'a>(fault: &Fault<'a>, sets: &Sets<'a>) -> GrammarError {
    let part = fault.at.unwrap_or(sets.references.root().0);
    let place = sets.references.locate(&[part]).remove(0);
    let error = fault.error.clone().reworded(fault.cause()).at(place);
    let is_droppable = error.kind() == ErrorKind::Unsupported && !sets.options.lenient;
    match error.remedy() {
        None if is_droppable => error.with_remedy(Remedy::Lenient),
        _ => error,
    }
}
