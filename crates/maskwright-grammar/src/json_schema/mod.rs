//! JSON Schema as a grammar.
//!
//! A schema is read (`read`) into sets of values (`sets`), which are normalized and then written as
//! grammar expressions (`emit`). Each step is taken only for the subschemas that an output can
//! reach, so `sets` asks for a subschema to be read, through its trait `Read`.

mod emit;
mod fault;
mod keyword;
mod notation;
mod notes;
mod options;
mod read;
mod scope;
mod sets;
mod source;
mod types;
mod value;
mod wrapper;

use std::cell::RefCell;
use std::rc::Rc;

use bumpalo::Bump;

pub(crate) use notation::{Frame, Frames, Parameters, RawString, Syntax, Values};
pub use options::{KeyOrder, Options, Whitespace};
pub(crate) use source::with_json;
pub(crate) use value::Value;

use fault::{Fault, Outcome, pointer_to};
use read::References;
use sets::Sets;

use crate::ir::{Builder, ExprId};
use crate::{ErrorKind, Grammar, GrammarError, Location, Remedy, Result};

/// Native stack for one level of nesting, when an outline is written or dropped.
const STACK_PER_LEVEL: usize = 2 << 10;

impl Grammar {
    /// The JSON texts that satisfy the schema in `text`.
    pub fn json_schema(text: &str, options: &Options) -> Result<Self> {
        let mut builder = Builder::default();
        let root =
            with_json(text, &options.limits, |schema| emit(&mut builder, schema, options, None))?;
        Ok(builder.finish(root))
    }

    /// The schema in `text` as it is understood, for people and models to read: without wrappers,
    /// slips or unreachable parts, and with every reference pointing into its own `$defs`.
    #[doc(hidden)]
    pub fn outline(text: &str, options: &Options) -> Result<String> {
        let stack = (options.limits.nesting.min(text.len()) + 64) * STACK_PER_LEVEL;
        with_json(text, &options.limits, |schema| {
            with_sets(schema, options, |sets, references| {
                stacker::maybe_grow(stack, stack, || {
                    Ok(read::outline(sets, references)?.to_string())
                })
            })
        })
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
    with_sets(schema, options, |sets, references| {
        let root = sets.root;
        read::check_document(root.document, &mut sets.notes);
        let (set, written) = loop {
            let attempt = sets.schema(root.document, root).and_then(|set| {
                sets.share(set);
                Ok((set, emit::write(builder, sets, set, parameters)?))
            });
            match attempt {
                Ok(done) => break done,
                // A contradiction or a cycle shows only after other sets were built on it.
                Err(fault) if sets.waive(fault.at.unwrap_or(root.document), &fault) => {
                    sets.restart()
                }
                Err(fault) => return Err(fault),
            }
        };
        // Running out of work for a warning is no reason to refuse the grammar.
        if let Err(fault) = sets.warn_of_unwritable_parts(set)
            && fault.error.kind() == ErrorKind::Interrupted
        {
            return Err(fault);
        }
        if !sets.notes.warnings.is_empty() || sets.notes.open_quote.is_some() {
            report_notes(builder, sets, &references.borrow());
        }
        Ok(written)
    })
}

/// Runs `work` on the sets of the schema in `source`, and places its fault there.
fn with_sets<T>(
    source: &Value,
    options: &Options,
    work: impl for<'a> FnOnce(&mut Sets<'a>, &RefCell<References<'a>>) -> Outcome<'a, T>,
) -> Result<T> {
    let root = wrapper::unwrap(source).map_err(|Fault { error, at }| {
        let pointer = at.and_then(|at| pointer_to(source, at)).unwrap_or_default();
        error.at(Location::Pointer(format!("#{pointer}")))
    })?;
    let documents = Bump::new();
    let references = References::new(source, root, options, &documents);
    let scope = references.root();
    let references = Rc::new(RefCell::new(references));
    let outcome = work(&mut Sets::new(options, references.clone(), scope), &references);
    outcome.map_err(|fault| reported(&fault, &references.borrow(), options))
}

#[cold]
fn report_notes(builder: &mut Builder, sets: &Sets, references: &References) {
    let parts: Vec<_> = sets.notes.warnings.iter().map(|(part, ..)| *part).collect();
    for (place, (_, code, warning)) in references.locate(&parts).iter().zip(&sets.notes.warnings) {
        builder.warn_as(*code, format!("{place}: {warning}"));
    }
    if let Some(quote) = sets.notes.open_quote {
        builder.leave_quote_open(references.locate(&[quote]).remove(0));
    }
}

/// The error for a fault that ended the reading.
#[cold]
fn reported<'a>(fault: &Fault<'a>, references: &References<'a>, options: &Options) -> GrammarError {
    let place = references.locate(&[fault.at.unwrap_or(references.root().document)]).remove(0);
    let error = fault.error.clone().reworded(fault.cause()).at(place);
    let is_droppable = error.kind() == ErrorKind::Unsupported && !options.lenient;
    match error.remedy() {
        None if is_droppable => error.with_remedy(Remedy::Lenient),
        _ => error,
    }
}
