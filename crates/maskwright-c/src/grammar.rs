//! The constructors of grammars.

use std::ffi::{CString, c_char};
use std::ptr;

use maskwright::json_schema::Options;
use maskwright::{Grammar, Limits};
use serde_json::Value;

use crate::arguments::{array, free, json, new_handle, one, output, string, strings};
use crate::error::{Result, c_string, mw_error};

/// For a repetition or a text without an upper bound.
pub const MW_UNBOUNDED: u32 = 0xFFFF_FFFF;

/// A constraint. It knows no vocabulary.
pub struct mw_grammar {
    pub(crate) core: Grammar,
    /// The code and the text of each warning.
    warnings: Vec<[CString; 2]>,
}

unsafe fn new_grammar(
    out: *mut *mut mw_grammar,
    make: impl FnOnce() -> Result<Grammar>,
) -> *mut mw_error {
    let wrap = |core: Grammar| {
        let warnings = core.warnings().iter().map(|it| [it.code().name(), it.text()].map(c_string));
        mw_grammar { warnings: warnings.collect(), core }
    };
    unsafe { new_handle(out, || make().map(wrap)) }
}

unsafe fn read_options(options: *const c_char) -> Result<Options> {
    Ok(Options::from_json(unsafe { json(options, "options") }?)?)
}

/// A tag's schemas come from requests, so they are bare unless the options say otherwise.
unsafe fn read_tag_options(options: *const c_char) -> Result<Options> {
    let Ok(Value::Object(mut given)) = serde_json::from_str(unsafe { json(options, "options") }?)
    else {
        return unsafe { read_options(options) };
    };
    if given.get("bare").is_none_or(Value::is_null) {
        given.insert("bare".into(), true.into());
    }
    Ok(Options::from_json(&Value::Object(given).to_string())?)
}

unsafe fn read_limits(limits: *const c_char) -> Result<Limits> {
    Ok(Limits::from_json(unsafe { json(limits, "limits") }?)?)
}

unsafe fn cores(first: *const *const mw_grammar, count: usize) -> Result<Vec<Grammar>> {
    let core = |(index, &it)| {
        Ok(unsafe { one::<mw_grammar>(it, &format!("parts[{index}]")) }?.core.clone())
    };
    unsafe { array(first, count, "parts") }?.iter().enumerate().map(core).collect()
}

fn bound(most: u32) -> Option<u32> {
    (most != MW_UNBOUNDED).then_some(most)
}

/// The JSON texts that satisfy `schema`. `options` is NULL or a JSON object, such as
/// {"bare": true, "whitespace": "compact", "limits": {"nesting": 64}}.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_grammar_json_schema(
    schema: *const c_char,
    options: *const c_char,
    out: *mut *mut mw_grammar,
) -> *mut mw_error {
    unsafe {
        new_grammar(out, || {
            Ok(Grammar::json_schema(string(schema, "schema")?, &read_options(options)?)?)
        })
    }
}

/// The texts that a structural tag describes, such as tool calls within free text. `tag` is JSON, and
/// `options` are those of mw_grammar_json_schema, for the schemas in it. Here "bare" is true by default.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_grammar_structural_tag(
    tag: *const c_char,
    options: *const c_char,
    out: *mut *mut mw_grammar,
) -> *mut mw_error {
    unsafe {
        new_grammar(out, || {
            Ok(Grammar::structural_tag(string(tag, "tag")?, &read_tag_options(options)?)?)
        })
    }
}

/// The texts that match all of `pattern`. `limits` is NULL or a JSON object, such as {"nesting": 64}.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_grammar_regex(
    pattern: *const c_char,
    limits: *const c_char,
    out: *mut *mut mw_grammar,
) -> *mut mw_error {
    unsafe {
        new_grammar(out, || Ok(Grammar::regex(string(pattern, "pattern")?, &read_limits(limits)?)?))
    }
}

/// The texts of the rule `root` of a GBNF grammar. `limits` is as for mw_grammar_regex.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_grammar_gbnf(
    text: *const c_char,
    limits: *const c_char,
    out: *mut *mut mw_grammar,
) -> *mut mw_error {
    unsafe { new_grammar(out, || Ok(Grammar::gbnf(string(text, "text")?, &read_limits(limits)?)?)) }
}

/// The texts of the rule `start` of a Lark grammar. `limits` is as for mw_grammar_regex.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_grammar_lark(
    text: *const c_char,
    limits: *const c_char,
    out: *mut *mut mw_grammar,
) -> *mut mw_error {
    unsafe { new_grammar(out, || Ok(Grammar::lark(string(text, "text")?, &read_limits(limits)?)?)) }
}

/// Exactly this text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_grammar_literal(
    text: *const c_char,
    out: *mut *mut mw_grammar,
) -> *mut mw_error {
    unsafe { new_grammar(out, || Ok(Grammar::literal(string(text, "text")?))) }
}

/// Exactly one of these texts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_grammar_choice(
    texts: *const *const c_char,
    count: usize,
    out: *mut *mut mw_grammar,
) -> *mut mw_error {
    unsafe { new_grammar(out, || Ok(Grammar::choice(&strings(texts, count, "texts")?)?)) }
}

/// The one token that has this name, or this text. Compiling fails if the vocabulary has none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_grammar_token(
    name: *const c_char,
    out: *mut *mut mw_grammar,
) -> *mut mw_error {
    unsafe { new_grammar(out, || Ok(Grammar::token(string(name, "name")?)?)) }
}

/// The token with this id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_grammar_token_id(id: u32, out: *mut *mut mw_grammar) -> *mut mw_error {
    unsafe { new_grammar(out, || Ok(Grammar::token_id(id))) }
}

/// Any text that contains none of `excluding`, and has at most `max_tokens` tokens or MW_UNBOUNDED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_grammar_text(
    excluding: *const *const c_char,
    count: usize,
    max_tokens: u32,
    out: *mut *mut mw_grammar,
) -> *mut mw_error {
    unsafe {
        new_grammar(out, || {
            Ok(Grammar::text(&strings(excluding, count, "excluding")?, bound(max_tokens))?)
        })
    }
}

/// Each of `parts` in turn. The parts remain the caller's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_grammar_sequence(
    parts: *const *const mw_grammar,
    count: usize,
    out: *mut *mut mw_grammar,
) -> *mut mw_error {
    unsafe { new_grammar(out, || Ok(Grammar::sequence(&cores(parts, count)?))) }
}

/// Any one of `parts`. The parts remain the caller's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_grammar_any_of(
    parts: *const *const mw_grammar,
    count: usize,
    out: *mut *mut mw_grammar,
) -> *mut mw_error {
    unsafe { new_grammar(out, || Ok(Grammar::any_of(&cores(parts, count)?)?)) }
}

/// `body`, from `min` to `max` times. `max` may be MW_UNBOUNDED. The body remains the caller's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_grammar_repeat(
    body: *const mw_grammar,
    min: u32,
    max: u32,
    out: *mut *mut mw_grammar,
) -> *mut mw_error {
    unsafe { new_grammar(out, || Ok(one(body, "body")?.core.repeat(min, bound(max))?)) }
}

/// The warning at `index`, from 0, or NULL past the last: what was read as meant, can never be written
/// or was dropped. If `code` is not NULL, it gets the warning's class, such as "dropped". Both strings
/// last as long as `grammar`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_grammar_warning(
    grammar: *const mw_grammar,
    index: usize,
    code: *mut *const c_char,
) -> *const c_char {
    let warning = unsafe { grammar.as_ref() }.and_then(|grammar| grammar.warnings.get(index));
    let [class, text] = warning.map_or([ptr::null(); 2], |it| it.each_ref().map(|it| it.as_ptr()));
    if !code.is_null() {
        unsafe { code.write(class) };
    }
    text
}

/// Tells whether `text` is a whole output of `grammar`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_grammar_accepts(
    grammar: *const mw_grammar,
    text: *const u8,
    length: usize,
    out: *mut bool,
) -> *mut mw_error {
    unsafe {
        output(out, false, || {
            Ok(maskwright::accepts(&one(grammar, "grammar")?.core, array(text, length, "text")?)?)
        })
    }
}

/// Frees a grammar.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_grammar_free(grammar: *mut mw_grammar) {
    unsafe { free(grammar) }
}
