//! Maskers, compiled grammars, and applying a mask.

use std::ffi::c_char;

use maskwright::{
    BFloat16, CompiledGrammar, Float16, GrammarError, Limits, Logit, Masker, MaskerOptions,
};
use serde_json::{Map, Value};

use crate::arguments::{array, array_mut, free, json, new_handle, one};
use crate::error::{Result, guard, invalid_argument, mw_error};
use crate::grammar::mw_grammar;
use crate::vocabulary::{Encoder, mw_vocabulary};

/// Compiles grammars for one vocabulary, and owns their token tables and a pool of threads.
pub struct mw_masker {
    pub(crate) core: Masker,
    encoder: Encoder,
}

/// A grammar that is prepared for one vocabulary. Any number of matchers may share it.
pub struct mw_compiled {
    pub(crate) core: CompiledGrammar,
    pub(crate) encoder: Encoder,
}

fn read_options(text: &str) -> Result<MaskerOptions> {
    let malformed = |error| invalid_argument(format!("options must be a JSON object: {error}"));
    let given: Map<String, Value> = serde_json::from_str(text).map_err(malformed)?;
    let mut options = MaskerOptions::default();
    for (name, value) in given.iter().filter(|(_, value)| !value.is_null()) {
        let count = |least: usize| {
            let count = value.as_u64().and_then(|count| usize::try_from(count).ok());
            let fault = || invalid_argument(format!("{name} must be an integer, at least {least}"));
            count.filter(|&count| count >= least).ok_or_else(fault)
        };
        match name.as_str() {
            "threads" => options.threads = Some(count(1)?),
            "cache_bytes" => options.cache_bytes = count(0)?,
            "limits" => options.limits = Limits::from_json(&value.to_string())?,
            _ => {
                return Err(invalid_argument(format!(
                    "there is no option \"{}\"; the options are threads, cache_bytes and limits",
                    GrammarError::excerpt(name)
                )));
            }
        }
    }
    Ok(options)
}

/// Makes a masker. Keep one for each model. `options` is NULL or a JSON object, such as
/// {"threads": 4, "cache_bytes": 134217728, "limits": {"mask_work": 1000000}}.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_masker_new(
    vocabulary: *const mw_vocabulary,
    options: *const c_char,
    out: *mut *mut mw_masker,
) -> *mut mw_error {
    unsafe {
        new_handle(out, || {
            let mw_vocabulary { core, encoder } = one(vocabulary, "vocabulary")?;
            let core = Masker::with_options(core.clone(), read_options(json(options, "options")?)?);
            Ok(mw_masker { core, encoder: *encoder })
        })
    }
}

/// The number of ids in the masker's vocabulary, or 0 for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_masker_size(masker: *const mw_masker) -> usize {
    unsafe { masker.as_ref() }.map_or(0, |masker| masker.core.vocabulary().size())
}

/// Frees a masker. What it compiled remains usable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_masker_free(masker: *mut mw_masker) {
    unsafe { free(masker) }
}

/// Prepares `grammar` for the masker's vocabulary. Fails if that cannot write any output of it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_masker_compile(
    masker: *const mw_masker,
    grammar: *const mw_grammar,
    out: *mut *mut mw_compiled,
) -> *mut mw_error {
    unsafe {
        new_handle(out, || {
            let (masker, grammar) = (one(masker, "masker")?, one(grammar, "grammar")?);
            Ok(mw_compiled { core: masker.core.compile(&grammar.core)?, encoder: masker.encoder })
        })
    }
}

/// Frees a compiled grammar. Its matchers remain usable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_compiled_free(compiled: *mut mw_compiled) {
    unsafe { free(compiled) }
}

unsafe fn apply<T: Logit>(
    logits: *mut T,
    count: usize,
    row: *const u32,
    words: usize,
) -> *mut mw_error {
    guard(|| unsafe {
        maskwright::apply_bitmask(array_mut(logits, count, "logits")?, array(row, words, "row")?);
        Ok(())
    })
}

/// Sets each logit whose bit in `row` is clear, or lies past its end, to negative infinity.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_apply_bitmask_f32(
    logits: *mut f32,
    count: usize,
    row: *const u32,
    words: usize,
) -> *mut mw_error {
    unsafe { apply(logits, count, row, words) }
}

/// The same, for the bits of IEEE 754 half-precision numbers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_apply_bitmask_f16(
    logits: *mut u16,
    count: usize,
    row: *const u32,
    words: usize,
) -> *mut mw_error {
    unsafe { apply(logits.cast::<Float16>(), count, row, words) }
}

/// The same, for the bits of bfloat16 numbers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_apply_bitmask_bf16(
    logits: *mut u16,
    count: usize,
    row: *const u32,
    words: usize,
) -> *mut mw_error {
    unsafe { apply(logits.cast::<BFloat16>(), count, row, words) }
}
