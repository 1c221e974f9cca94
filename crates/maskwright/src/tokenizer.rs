//! Reads a vocabulary off a tokenizer of the `tokenizers` crate.

use tokenizers::Tokenizer;
use tokenizers::decoders::{Decode, Decoder};

use crate::{Error, TokenId, Vocabulary};

impl Vocabulary {
    /// The vocabulary of a `tokenizer.json`, as `tokenizers::from_file` has loaded it.
    ///
    /// That file does not say which tokens end an output, so `stop` names them. `size` is the width
    /// of the logits, if that is more than the number of tokens. This fails for a tokenizer whose
    /// tokens do not stand for fixed bytes, such as WordPiece.
    pub fn from_tokenizer(
        tokenizer: &Tokenizer,
        stop: &[&str],
        size: Option<usize>,
    ) -> Result<Self, Error> {
        let decoder = tokenizer.get_decoder().ok_or_else(|| unmappable("it has no decoder"))?;
        let ids = tokenizer.get_vocab(true).map(|(_, id)| id as usize + 1);
        let (mut tokens, mut special) = (vec![Vec::new(); ids.max().unwrap_or(0)], Vec::new());
        for (piece, id) in tokenizer.get_vocab(false) {
            if let Some(token) = tokens.get_mut(id as usize) {
                *token = spell(decoder, piece.into_bytes())?;
            }
        }
        for (id, added) in tokenizer.get_added_vocabulary().get_added_tokens_decoder() {
            // An added token is written as plain text, not in the byte-level alphabet.
            let (token, text) = (&mut tokens[id as usize], added.content.into_bytes());
            if added.special || (token.is_empty() && is_byte_level(decoder)) {
                *token = text;
            } else if token.is_empty() {
                *token = spell(decoder, text)?;
            }
            special.extend(added.special.then_some(TokenId(id)));
        }
        let id_of = |name: &&str| {
            let unknown = || format!("the tokenizer has no token {name:?} to stop at");
            tokenizer
                .token_to_id(name)
                .map(TokenId)
                .ok_or_else(|| Error::InvalidArgument(unknown()))
        };
        Self::new(tokens, &stop.iter().map(id_of).collect::<Result<Vec<_>, _>>()?, &special, size)
    }
}

fn unmappable(cause: &str) -> Error {
    Error::InvalidArgument(format!("the tokenizer's tokens do not stand for fixed bytes: {cause}"))
}

fn is_byte_level(decoder: &Decoder) -> bool {
    matches!(decoder, Decoder::ByteLevel(_))
        || matches!(decoder, Decoder::Sequence(steps) if steps.iter().any(is_byte_level))
}

/// The bytes that `decoder` makes of `piece` in the middle of a text. The library's own `decode`
/// will not do: it gives a string, and many tokens hold only a part of a character.
fn spell(decoder: &Decoder, piece: Vec<u8>) -> Result<Vec<u8>, Error> {
    let Ok(text) = str::from_utf8(&piece) else { return Ok(piece) };
    Ok(match decoder {
        Decoder::Sequence(steps) => {
            // Once tokens are fused, `Strip` only removes the space that encoding put first.
            let fused = steps.iter().position(|step| matches!(step, Decoder::Fuse(_)));
            let is_skipped = |at, step: &_| {
                matches!(step, &Decoder::Strip(_)) && fused.is_some_and(|fused| fused < at)
            };
            let mut steps = steps.iter().enumerate().filter(|(at, step)| !is_skipped(*at, *step));
            steps.try_fold(piece, |piece, (_, step)| spell(step, piece))?
        }
        Decoder::ByteLevel(_) => text.chars().map(byte_of).collect::<Option<_>>().unwrap_or(piece),
        Decoder::ByteFallback(_) => {
            let hex = text.strip_prefix("<0x").and_then(|rest| rest.strip_suffix('>'));
            let byte =
                hex.filter(|it| it.len() == 2).and_then(|it| u8::from_str_radix(it, 16).ok());
            byte.map_or(piece, |byte| vec![byte])
        }
        Decoder::Metaspace(step) => text.replace(step.get_replacement(), " ").into(),
        Decoder::Replace(_) | Decoder::Fuse(_) => {
            decoder.decode(vec![text.into()]).map_err(|it| unmappable(&it.to_string()))?.into()
        }
        _ => return Err(unmappable("its decoder writes a token according to its neighbours")),
    })
}

/// The byte-level alphabet shows each visible byte as itself, and numbers the others from U+0100.
fn byte_of(shown: char) -> Option<u8> {
    let mut invisible = (0..=0x20).chain(0x7f..=0xa0).chain([0xad]);
    match u8::try_from(shown) {
        Ok(byte) => invisible.all(|other| other != byte).then_some(byte),
        Err(_) => invisible.nth(shown as usize - 0x100),
    }
}
