//! The threads that serve batches.

#[derive(Debug)]
pub(crate) struct Pool;

impl Pool {
    pub fn new(_threads: Option<usize>) -> Self {
        Self
    }
}
