//! C's pointers as Rust's references. Whatever can be checked is, and the caller vouches for the rest.

use std::ffi::{CStr, c_char};
use std::ptr;

use maskwright::TokenId;

use crate::error::{Result, guard, invalid_argument, mw_error};

/// Whether `count` items can be at `first`. If there are none, the pointer does not matter.
fn has_items<T>(first: *const T, count: usize, name: &str) -> Result<bool> {
    let fault = match count {
        0 => return Ok(false),
        _ if first.is_null() => "is NULL",
        _ if !first.is_aligned() => "is not aligned",
        _ if count > isize::MAX as usize / size_of::<T>() => "is longer than memory",
        _ => return Ok(true),
    };
    Err(invalid_argument(format!("{name} {fault}")))
}

pub unsafe fn array<'a, T>(first: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    let slice = || unsafe { std::slice::from_raw_parts(first, count) };
    Ok(has_items(first, count, name)?.then(slice).unwrap_or_default())
}

pub unsafe fn array_mut<'a, T>(first: *mut T, count: usize, name: &str) -> Result<&'a mut [T]> {
    let slice = || unsafe { std::slice::from_raw_parts_mut(first, count) };
    Ok(has_items(first, count, name)?.then(slice).unwrap_or_default())
}

pub unsafe fn one<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    Ok(&unsafe { array(pointer, 1, name) }?[0])
}

pub unsafe fn token_ids(first: *const u32, count: usize, name: &str) -> Result<Vec<TokenId>> {
    Ok(unsafe { array(first, count, name) }?.iter().copied().map(TokenId).collect())
}

pub unsafe fn string<'a>(text: *const c_char, name: &str) -> Result<&'a str> {
    has_items(text, 1, name)?;
    let text = unsafe { CStr::from_ptr(text) }.to_str();
    text.map_err(|error| invalid_argument(format!("{name} is not UTF-8: {error}")))
}

pub unsafe fn strings<'a>(
    first: *const *const c_char,
    count: usize,
    name: &str,
) -> Result<Vec<&'a str>> {
    let texts = unsafe { array(first, count, name) }?.iter().enumerate();
    texts.map(|(index, &text)| unsafe { string(text, &format!("{name}[{index}]")) }).collect()
}

/// Options, in which NULL stands for the defaults.
pub unsafe fn json<'a>(text: *const c_char, name: &str) -> Result<&'a str> {
    if text.is_null() { Ok("{}") } else { unsafe { string(text, name) } }
}

/// Guards `work`, and writes its result to `out`, or else `nothing`.
pub unsafe fn output<T>(
    out: *mut T,
    nothing: T,
    work: impl FnOnce() -> Result<T>,
) -> *mut mw_error {
    guard(|| {
        has_items(out, 1, "the output argument")?;
        unsafe { out.write(nothing) };
        work().map(|value| unsafe { out.write(value) })
    })
}

/// Guards `make`, and hands its result to the caller.
pub unsafe fn new_handle<T>(out: *mut *mut T, make: impl FnOnce() -> Result<T>) -> *mut mw_error {
    unsafe { output(out, ptr::null_mut(), || Ok(Box::into_raw(Box::new(make()?)))) }
}

pub unsafe fn free<T>(handle: *mut T) {
    if !handle.is_null() {
        _ = maskwright::binding::catch_panic(|| drop(unsafe { Box::from_raw(handle) }));
    }
}

/// Copies as many of `items` as fit to the caller's array, and tells how many that is.
pub unsafe fn copy_out<T: Copy>(items: &[T], first: *mut T, capacity: usize) -> Result<usize> {
    let room = unsafe { array_mut(first, capacity, "the output array") }?;
    room.iter_mut().zip(items).for_each(|(slot, &item)| *slot = item);
    Ok(items.len().min(capacity))
}
