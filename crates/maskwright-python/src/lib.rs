//! `maskwright._native`: the engine's types as Python classes.
//!
//! This crate checks arguments and buffers, decides when to let go of the GIL, and translates
//! errors. `python/maskwright/_native.pyi` describes what it exports.

mod apply;
mod arguments;
mod arrays;
mod batch;
mod draft;
mod draft_rows;
mod errors;
mod follower;
mod gil;
mod grammar;
mod json;
mod limits;
mod masker;
mod matcher;
mod pending_rows;
mod vocabulary;

use pyo3::prelude::*;

#[pymodule(gil_used = false)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("CacheInfo", masker::cache_info_class(module.py())?)?;
    module.add_class::<batch::PendingBitmasks>()?;
    module.add_class::<follower::Follower>()?;
    module.add_class::<grammar::Grammar>()?;
    module.add_class::<limits::Limits>()?;
    module.add_class::<masker::CompiledGrammar>()?;
    module.add_class::<masker::Masker>()?;
    module.add_class::<matcher::Matcher>()?;
    module.add_class::<vocabulary::TokenizerJson>()?;
    module.add_class::<vocabulary::Vocabulary>()?;
    module.add_function(wrap_pyfunction!(apply::apply_bitmask, module)?)?;
    module.add_function(wrap_pyfunction!(apply::check_not_pending, module)?)?;
    module.add_function(wrap_pyfunction!(json::dump_json, module)?)?;
    errors::register(module)?;
    gil::set_up(module)
}
