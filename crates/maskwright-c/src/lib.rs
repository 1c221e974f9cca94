//! maskwright as a C library. `include/maskwright.h` is made from this crate, comments included.
//!
//! Each function checks its pointers, calls the engine inside `error::guard`, and does nothing else.

// The names are C's, and one contract, at the top of the header, covers the pointers of all functions.
#![allow(non_camel_case_types, clippy::missing_safety_doc, clippy::undocumented_unsafe_blocks)]

mod arguments;
mod batch;
mod error;
mod grammar;
mod masker;
mod matcher;
mod vocabulary;

use std::ffi::c_char;

/// The library's version, such as "0.1.0". The string is static.
#[unsafe(no_mangle)]
pub extern "C" fn mw_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

#[test]
fn the_header_is_up_to_date() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config).with_src(root.join("src/lib.rs"));
    let (mut made, path) = (Vec::new(), root.join("include/maskwright.h"));
    builder.generate().unwrap().write(&mut made);
    if std::env::var_os("MASKWRIGHT_WRITE_HEADER").is_some() {
        std::fs::write(&path, &made).unwrap();
    }
    let remedy = "the header is out of date; run this test with MASKWRIGHT_WRITE_HEADER=1";
    assert!(std::fs::read(path).unwrap() == made, "{remedy}");
}
