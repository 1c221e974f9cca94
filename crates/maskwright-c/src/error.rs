//! Errors, and the border that no panic crosses.

use std::ffi::{CString, c_char};
use std::ptr;

use maskwright::binding::catch_panic;
use maskwright::{Error, ErrorKind, GrammarError, Location, Remedy};

use crate::arguments::{free, string};

pub type Result<T> = std::result::Result<T, Box<mw_error>>;

/// The class of an error. Later versions may add others.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum mw_error_kind {
    /// There is no error: the pointer is NULL.
    MW_ERROR_NONE = 0,
    /// An argument makes no sense, such as a null pointer or a token id out of range.
    MW_ERROR_ARGUMENT = 1,
    /// A constraint or its options are malformed, or nothing satisfies it.
    MW_ERROR_GRAMMAR = 2,
    /// A constraint is well formed, but cannot be enforced.
    MW_ERROR_UNSUPPORTED = 3,
    /// A limit was passed, in compiling or in matching.
    MW_ERROR_LIMIT = 4,
    /// No valid output fits a token budget.
    MW_ERROR_BUDGET = 5,
    /// Another call is using the matcher.
    MW_ERROR_IN_USE = 6,
    /// A bug in this library. Free the matchers that the call was given.
    MW_ERROR_INTERNAL = 7,
}

/// Why a call failed. Its strings last until it is freed.
pub struct mw_error {
    kind: mw_error_kind,
    message: CString,
    pointer: Option<CString>,
    line: usize,
    column: usize,
}

/// A zero byte in the user's own text must not cut a message short.
pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

#[cold]
pub fn error(kind: mw_error_kind, message: &str) -> Box<mw_error> {
    Box::new(mw_error { kind, message: c_string(message), pointer: None, line: 0, column: 0 })
}

pub fn invalid_argument(message: String) -> Box<mw_error> {
    error(mw_error_kind::MW_ERROR_ARGUMENT, &message)
}

impl mw_error {
    /// The same error, about the entry at `index` of a batch.
    pub(crate) fn in_batch(mut self: Box<Self>, index: usize) -> Box<Self> {
        self.message = c_string(&format!("matchers[{index}]: {}", self.message.to_string_lossy()));
        self
    }
}

impl From<GrammarError> for Box<mw_error> {
    fn from(cause: GrammarError) -> Self {
        let kind = match cause.kind() {
            ErrorKind::Unsupported => mw_error_kind::MW_ERROR_UNSUPPORTED,
            ErrorKind::Limit => mw_error_kind::MW_ERROR_LIMIT,
            _ => mw_error_kind::MW_ERROR_GRAMMAR,
        };
        let is_droppable = cause.remedy() == Some(Remedy::Lenient);
        let remedy =
            if is_droppable { r#" (or drop it with the option "lenient": true)"# } else { "" };
        let mut made = error(kind, &format!("{cause}{remedy}"));
        match cause.location() {
            Some(Location::Pointer(pointer)) => made.pointer = Some(c_string(pointer)),
            Some(&Location::Text { line, column }) => (made.line, made.column) = (line, column),
            _ => {}
        }
        made
    }
}

impl From<Error> for Box<mw_error> {
    fn from(cause: Error) -> Self {
        match cause {
            Error::Grammar(cause) => cause.into(),
            Error::BudgetTooSmall { .. } => {
                error(mw_error_kind::MW_ERROR_BUDGET, &cause.to_string())
            }
            _ => invalid_argument(cause.to_string()),
        }
    }
}

/// Runs the body of a function that can fail, and gives that function's result.
pub fn guard(body: impl FnOnce() -> Result<()>) -> *mut mw_error {
    let internal = |message: String| Err(error(mw_error_kind::MW_ERROR_INTERNAL, &message));
    catch_panic(body).unwrap_or_else(internal).err().map_or(ptr::null_mut(), Box::into_raw)
}

/// Makes an error of the kind MW_ERROR_ARGUMENT, for a layer over this library. The message is copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_error_new(message: *const c_char) -> *mut mw_error {
    guard(|| Err(invalid_argument(unsafe { string(message, "message") }?.into())))
}

/// The class of `error`, which may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_error_get_kind(error: *const mw_error) -> mw_error_kind {
    unsafe { error.as_ref() }.map_or(mw_error_kind::MW_ERROR_NONE, |error| error.kind)
}

/// The place, the cause and the way out, fit to show to whoever wrote the constraint. Empty for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_error_message(error: *const mw_error) -> *const c_char {
    unsafe { error.as_ref() }.map_or(c"".as_ptr(), |error| error.message.as_ptr())
}

/// The place in a JSON document, such as "#/properties/name", or NULL if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_error_pointer(error: *const mw_error) -> *const c_char {
    let pointer = unsafe { error.as_ref() }.and_then(|error| error.pointer.as_ref());
    pointer.map_or(ptr::null(), |pointer| pointer.as_ptr())
}

/// The line in a constraint's text, from 1, or 0 if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_error_line(error: *const mw_error) -> usize {
    unsafe { error.as_ref() }.map_or(0, |error| error.line)
}

/// The column in that line, in characters from 1, or 0 if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_error_column(error: *const mw_error) -> usize {
    unsafe { error.as_ref() }.map_or(0, |error| error.column)
}

/// Frees an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_error_free(error: *mut mw_error) {
    unsafe { free(error) }
}

#[test]
fn a_panic_becomes_an_error() {
    let caught = unsafe { Box::from_raw(guard(|| panic!("on\0purpose"))) };
    assert!(matches!(caught.kind, mw_error_kind::MW_ERROR_INTERNAL));
    assert!(caught.message.to_str().unwrap().ends_with("report it: on\\0purpose"));
}
