//! The integration tests, in one binary so that they link once.

mod grammars;
mod layers;
mod marks;
mod released;
