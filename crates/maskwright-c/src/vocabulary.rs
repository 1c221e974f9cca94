//! Vocabularies, and the caller's tokenizer.

use std::ffi::{c_char, c_void};

use maskwright::{TokenId, Vocabulary};

use crate::arguments::{array, free, new_handle, one, token_ids};
use crate::error::mw_error;

/// Bytes that someone else owns. They may hold zeros, and need not end with one.
#[repr(C)]
pub struct mw_bytes {
    pub data: *const u8,
    pub length: usize,
}

/// A model's tokenizer. It adds no leading space or start token, and reads the names of special tokens
/// as ordinary text. `text` has `length` bytes and no zero after them, and `ids` has room for `length`
/// ids. It returns how many it wrote, or SIZE_MAX if it fails.
///
/// It runs on the threads that call mw_matcher_forced_tokens and mw_matcher_draft, so perhaps on several
/// at once. It must not throw or jump out.
pub type mw_encoder = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        text: *const c_char,
        length: usize,
        ids: *mut u32,
    ) -> usize,
>;

/// What a vocabulary is made from. Leave the fields that you do not need zero.
#[repr(C)]
pub struct mw_tokens {
    /// The bytes that each id adds to the output, or its name if it is special.
    pub tokens: *const mw_bytes,
    pub token_count: usize,
    /// The ids that end an output. There must be one at least. They are special.
    pub stop_ids: *const u32,
    pub stop_count: usize,
    /// The ids of control tokens, which are never text.
    pub special_ids: *const u32,
    pub special_count: usize,
    /// The width of the logits, if that is more than `token_count`.
    pub size: usize,
    /// Without one, there are no forced tokens and no drafts.
    pub encode: mw_encoder,
    /// Passed to `encode`. It must stay valid until the last call on a matcher of this vocabulary.
    pub user_data: *mut c_void,
}

/// The caller's tokenizer, which each handle passes on to those that are made from it.
#[derive(Clone, Copy)]
pub struct Encoder(mw_encoder, *mut c_void);

impl Encoder {
    pub(crate) fn encode(self, text: &str) -> Option<Vec<TokenId>> {
        // Every token of a text has a byte of it, so a tokenizer that needs more room has failed.
        let (first, length, mut ids) = (text.as_ptr().cast(), text.len(), vec![0; text.len()]);
        let count = unsafe { self.0?(self.1, first, length, ids.as_mut_ptr()) };
        Some(ids.get(..count)?.iter().copied().map(TokenId).collect())
    }
}

/// What each token id means.
pub struct mw_vocabulary {
    pub(crate) core: Vocabulary,
    pub(crate) encoder: Encoder,
}

/// Makes a vocabulary. The tokens are copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_vocabulary_new(
    tokens: *const mw_tokens,
    out: *mut *mut mw_vocabulary,
) -> *mut mw_error {
    unsafe {
        new_handle(out, || {
            let given = one(tokens, "tokens")?;
            let copy = |it: &mw_bytes| array(it.data, it.length, "a token's data").map(Vec::from);
            let texts = array(given.tokens, given.token_count, "tokens->tokens")?.iter().map(copy);
            let core = Vocabulary::new(
                texts.collect::<Result<_, _>>()?,
                &token_ids(given.stop_ids, given.stop_count, "stop_ids")?,
                &token_ids(given.special_ids, given.special_count, "special_ids")?,
                (given.size > 0).then_some(given.size),
            )?;
            Ok(mw_vocabulary { core, encoder: Encoder(given.encode, given.user_data) })
        })
    }
}

/// The number of ids, padding included, or 0 for NULL. A row of a bitmask has (size + 31) / 32 words.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_vocabulary_size(vocabulary: *const mw_vocabulary) -> usize {
    unsafe { vocabulary.as_ref() }.map_or(0, |vocabulary| vocabulary.core.size())
}

/// A token's bytes, or its name if it is special. They last as long as `vocabulary`. Padding, an id out
/// of range and a NULL vocabulary give none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_vocabulary_token(
    vocabulary: *const mw_vocabulary,
    id: u32,
) -> mw_bytes {
    let bytes = unsafe { vocabulary.as_ref() }.and_then(|it| it.core.token_bytes(TokenId(id)));
    let bytes = bytes.unwrap_or_default();
    mw_bytes { data: bytes.as_ptr(), length: bytes.len() }
}

/// Frees a vocabulary.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mw_vocabulary_free(vocabulary: *mut mw_vocabulary) {
    unsafe { free(vocabulary) }
}
