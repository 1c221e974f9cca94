//! The unsupported constructs of one grammar, gathered so that one error can report them all.

use std::cell::RefCell;
use std::rc::Rc;

use crate::{ErrorKind, GrammarError, Location, Result};

/// Reading stops at this many. Finding each one's line takes a pass over the source.
const MOST_REFUSALS: usize = 100;

/// Clones share one list.
#[derive(Clone, Default)]
pub(crate) struct Refusals(Rc<RefCell<Vec<GrammarError>>>);

impl Refusals {
    /// Keeps an unsupported construct for later, so that reading can go on. From then on a mistake
    /// is passed over too, since it may only come from what was left out.
    pub fn defer(&self, error: GrammarError) -> Result<()> {
        let mut list = self.0.borrow_mut();
        match error.kind() {
            ErrorKind::Unsupported if list.contains(&error) => {}
            ErrorKind::Unsupported if list.len() < MOST_REFUSALS => list.push(error),
            ErrorKind::Invalid if !list.is_empty() => {}
            _ => return Err(error),
        }
        Ok(())
    }

    /// `result`, unless something was refused. The error has the first one's place.
    pub fn conclude<T>(&self, result: Result<T>) -> Result<T> {
        let mut list = self.0.take();
        list.sort_by_key(|error| match error.location() {
            Some(&Location::Text { line, column }) => (line, column),
            _ => (0, 0),
        });
        let is_interrupted = result.as_ref().is_err_and(|it| it.kind() == ErrorKind::Interrupted);
        let Some((first, others)) = list.split_first().filter(|_| !is_interrupted) else {
            return result;
        };
        let others: String = others.iter().map(|error| format!(";\n{error}")).collect();
        Err(first.clone().reworded(format!("{}{others}", first.message())))
    }
}
