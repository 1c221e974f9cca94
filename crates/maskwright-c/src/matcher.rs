//! One output's matcher.

use std::borrow::BorrowMut;

use maskwright::binding::{Lease, Slot};
use maskwright::{Matcher, TokenId};

use crate::arguments::{array, array_mut, copy_out, free, new_handle, one, output, token_ids};
use crate::error::{Result, error, guard, mw_error, mw_error_kind};
use crate::masker::mw_compiled;
use crate::vocabulary::Encoder;

/// Follows one output through a compiled grammar, and says which tokens may come next.
pub struct mw_matcher {
    slot: Slot<Matcher>,
    encoder: Encoder,
}

pub type Leased<'a> = Lease<Matcher, &'a Slot<Matcher>>;

pub unsafe fn lease<'a>(matcher: *const mw_matcher) -> Result<Leased<'a>> {
    let fault = "the matcher is in use by another call, or is in a batch twice; fork it";
    let lease = Lease::take(&unsafe { one(matcher, "matcher") }?.slot);
    lease.ok_or_else(|| error(mw_error_kind::MW_ERROR_IN_USE, fault))
}

/// Runs `work` on the matcher, and writes its result to `out`.
unsafe fn ask<T: Default>(
    matcher: *mut mw_matcher,
    out: *mut T,
    work: impl FnOnce(&mut Matcher) -> Result<T>,
) -> *mut mw_error {
    unsafe { output(out, T::default(), || work(lease(matcher)?.borrow_mut())) }
}

unsafe fn run(
    matcher: *mut mw_matcher,
    work: impl FnOnce(&mut Matcher) -> Result<()>,
) -> *mut mw_error {
    guard(|| work(unsafe { lease(matcher) }?.borrow_mut()))
}

fn numbers(tokens: Vec<TokenId>) -> Vec<u32> {
    tokens.into_iter().map(|token| token.0).collect()
}

/// Makes a matcher at the start of a new output. `stop_ids`, of which there may be none, end this
/// output as the vocabulary's own stop tokens do, and are never text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_matcher_new(
    compiled: *const mw_compiled,
    stop_ids: *const u32,
    stop_count: usize,
    out: *mut *mut mw_matcher,
) -> *mut mw_error {
    unsafe {
        new_handle(out, || {
            let mw_compiled { core, encoder } = one(compiled, "compiled")?;
            let core =
                core.matcher_with_stop_tokens(&token_ids(stop_ids, stop_count, "stop_ids")?)?;
            Ok(mw_matcher { slot: Slot::new(core), encoder: *encoder })
        })
    }
}

/// Makes an independent matcher with the same history and budget.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_matcher_fork(
    matcher: *mut mw_matcher,
    out: *mut *mut mw_matcher,
) -> *mut mw_error {
    unsafe {
        new_handle(out, || {
            let fork = Matcher::fork(lease(matcher)?.borrow_mut());
            Ok(mw_matcher { slot: Slot::new(fork), encoder: (*matcher).encoder })
        })
    }
}

/// Frees a matcher.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_matcher_free(matcher: *mut mw_matcher) {
    unsafe { free(matcher) }
}

/// Writes the tokens that may come next to all of `row`, which needs a bit for each id of the
/// vocabulary. Once the output is finished, only stop tokens may. After an error, do not use the row.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_matcher_fill_bitmask(
    matcher: *mut mw_matcher,
    row: *mut u32,
    words: usize,
) -> *mut mw_error {
    unsafe { run(matcher, |core| Ok(core.fill_bitmask(array_mut(row, words, "row")?)?)) }
}

/// Adds a token to the output if it may come next, and tells whether it did.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_matcher_accept_token(
    matcher: *mut mw_matcher,
    id: u32,
    accepted: *mut bool,
) -> *mut mw_error {
    unsafe { ask(matcher, accepted, |core| Ok(core.accept_token(TokenId(id))?)) }
}

/// Adds bytes to the output if they may all come next, and tells whether it did. It fails under a
/// budget, since bytes have no token count.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_matcher_accept_bytes(
    matcher: *mut mw_matcher,
    bytes: *const u8,
    length: usize,
    accepted: *mut bool,
) -> *mut mw_error {
    unsafe { ask(matcher, accepted, |core| Ok(core.accept_bytes(array(bytes, length, "bytes")?)?)) }
}

/// Tells how many of `ids`, from the first, would be accepted one after another. Changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_matcher_validate_tokens(
    matcher: *mut mw_matcher,
    ids: *const u32,
    count: usize,
    valid: *mut usize,
) -> *mut mw_error {
    unsafe { ask(matcher, valid, |core| Ok(core.validate_tokens(&token_ids(ids, count, "ids")?)?)) }
}

/// Undoes the last `count` accept calls that succeeded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_matcher_rollback(
    matcher: *mut mw_matcher,
    count: usize,
) -> *mut mw_error {
    unsafe { run(matcher, |core| Ok(core.rollback(count)?)) }
}

/// Goes back to the start of a new output, with the budget that it had there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_matcher_reset(matcher: *mut mw_matcher) -> *mut mw_error {
    let reset = |core: &mut Matcher| {
        core.reset();
        Ok(())
    };
    unsafe { run(matcher, reset) }
}

/// From here on, steers so that a valid output and its stop token take at most `max_tokens` more tokens.
/// If they cannot, it fails with MW_ERROR_BUDGET, and the message says how many would do.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_matcher_set_budget(
    matcher: *mut mw_matcher,
    max_tokens: usize,
) -> *mut mw_error {
    unsafe { run(matcher, |core| Ok(core.set_budget(max_tokens)?)) }
}

/// Tells whether the budget narrowed a mask on the way here, so that it may have shortened the output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_matcher_budget_was_binding(
    matcher: *mut mw_matcher,
    out: *mut bool,
) -> *mut mw_error {
    unsafe { ask(matcher, out, |core| Ok(core.budget_was_binding())) }
}

/// Tells whether the output is valid as it stands, so that a stop token may come.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_matcher_is_complete(
    matcher: *mut mw_matcher,
    out: *mut bool,
) -> *mut mw_error {
    unsafe { ask(matcher, out, |core| Ok(core.is_complete()?)) }
}

/// Tells whether a stop token has been accepted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_matcher_is_finished(
    matcher: *mut mw_matcher,
    out: *mut bool,
) -> *mut mw_error {
    unsafe { ask(matcher, out, |core| Ok(core.is_finished())) }
}

/// Writes the bytes that every valid output goes on with, at most `capacity` of them, and tells how many
/// it wrote. Changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_matcher_forced_bytes(
    matcher: *mut mw_matcher,
    bytes: *mut u8,
    capacity: usize,
    written: *mut usize,
) -> *mut mw_error {
    unsafe { ask(matcher, written, |core| copy_out(&core.forced_bytes()?, bytes, capacity)) }
}

/// Writes the tokens that must come next, as the vocabulary's encoder splits them, at most `capacity` of
/// them, and tells how many it wrote. Changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_matcher_forced_tokens(
    matcher: *mut mw_matcher,
    ids: *mut u32,
    capacity: usize,
    written: *mut usize,
) -> *mut mw_error {
    unsafe {
        ask(matcher, written, |core| {
            let forced = core.forced_tokens(&mut |text| (*matcher).encoder.encode(text))?;
            copy_out(&numbers(forced), ids, capacity)
        })
    }
}

/// Writes up to `capacity` tokens that are likely to come next, for the model to verify, and tells how
/// many it wrote. `context` is text that the output may copy from, such as the prompt. Changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_matcher_draft(
    matcher: *mut mw_matcher,
    context: *const u8,
    context_length: usize,
    ids: *mut u32,
    capacity: usize,
    written: *mut usize,
) -> *mut mw_error {
    unsafe {
        ask(matcher, written, |core| {
            let context = array(context, context_length, "context")?;
            let draft =
                core.draft(capacity, context, &mut |text| (*matcher).encoder.encode(text))?;
            copy_out(&numbers(draft), ids, capacity)
        })
    }
}
