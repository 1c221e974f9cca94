//! Reads the bytes of each token from a `tokenizer.json`, whose decoder says what they are.

use serde_json::Value;

use crate::vocabulary::MAX_SIZE;
use crate::{Error, TokenId};

/// The tokens of a `tokenizer.json`.
#[derive(Debug)]
pub struct TokenizerJson {
    /// By id: the bytes of a token, its name if it is special, or nothing if the id is unused.
    pub tokens: Vec<Vec<u8>>,
    /// The control tokens, and the one for unknown text.
    pub special: Vec<TokenId>,
    /// The tokens that were added on top of the model's, special or not.
    pub added: Vec<TokenId>,
    /// What gave the tokens their bytes.
    pub decoder: TokenDecoder,
}

/// What a tokenizer's decoder does to one token in the middle of a text. The library's own `decode`
/// will not do: it gives a string, and many tokens hold only a part of a character.
#[derive(Debug, Default)]
pub struct TokenDecoder {
    /// Whether tokens are written in the alphabet of byte-level BPE.
    pub is_byte_level: bool,
    /// Whether a token such as `<0x0A>` is that byte.
    has_byte_fallback: bool,
    replacements: Vec<(String, String)>,
}

impl TokenizerJson {
    /// Fails for a tokenizer whose tokens do not stand for fixed bytes, such as WordPiece.
    pub fn read(json: &str) -> Result<Self, Error> {
        let file: Value = serde_json::from_str(json).map_err(|it| malformed(&it.to_string()))?;
        let (model, mut tokens) = (&file["model"], Vec::new());
        let (pieces, unknown): (Vec<_>, _) = match &model["vocab"] {
            Value::Object(ids) => (
                ids.iter().map(|(piece, id)| (Some(&piece[..]), id.as_u64())).collect(),
                model["unk_token"].as_str().and_then(|name| ids.get(name)?.as_u64()),
            ),
            Value::Array(scored) => (
                scored.iter().zip(0..).map(|(piece, id)| (piece[0].as_str(), Some(id))).collect(),
                model["unk_id"].as_u64(),
            ),
            _ => return Err(malformed("it has no model with a vocab")),
        };
        let decoder = TokenDecoder::of(&file)?;
        for (piece, id) in pieces {
            *slot(&mut tokens, id)? = decoder.bytes(piece.ok_or_else(no_text)?);
        }
        let mut special = Vec::from_iter(unknown.map(|id| TokenId(id as u32)));
        let mut added = Vec::new();
        for token in file["added_tokens"].as_array().into_iter().flatten() {
            let (id, content) =
                (token["id"].as_u64(), token["content"].as_str().ok_or_else(no_text)?);
            let (bytes, id) = (slot(&mut tokens, id)?, TokenId(id.unwrap_or_default() as u32));
            added.push(id);
            if token["special"] == true {
                *bytes = content.into();
                special.push(id);
            } else if bytes.is_empty() {
                *bytes = decoder.bytes(content);
            }
        }
        Ok(Self { tokens, special, added, decoder })
    }
}

/// The place of the token `id`.
fn slot(tokens: &mut Vec<Vec<u8>>, id: Option<u64>) -> Result<&mut Vec<u8>, Error> {
    let id = id.filter(|&id| id < MAX_SIZE as u64);
    let id = id.ok_or_else(|| malformed(&format!("a token has no id below {MAX_SIZE}")))? as usize;
    tokens.resize(tokens.len().max(id + 1), Vec::new());
    Ok(&mut tokens[id])
}

impl TokenDecoder {
    fn of(file: &Value) -> Result<Self, Error> {
        let (model, mut steps) = (&file["model"], steps_of(&file["decoder"]));
        let has = |setting: &str| model[setting].as_str().is_some_and(|text| !text.is_empty());
        if has("continuing_subword_prefix") || steps.iter().any(|it| it["type"] == "WordPiece") {
            return Err(unmappable("WordPiece tokens mark where words continue, and not spaces"));
        } else if has("end_of_word_suffix") {
            return Err(unmappable("its tokens mark where words end, and not spaces"));
        }
        if steps.is_empty() {
            // It was saved without a decoder, so the pre-tokenizer's work is undone.
            steps = steps_of(&file["pre_tokenizer"]);
            steps.retain(|step| step["type"] == "ByteLevel" || step["type"] == "Metaspace");
        }
        if steps.is_empty() {
            return Err(unmappable(
                "it has no decoder, so nothing says what lies between two tokens",
            ));
        }
        let mut decoder =
            Self { has_byte_fallback: model["byte_fallback"] == true, ..Self::default() };
        let mut is_fused = false;
        for step in steps {
            let text = |value: &Value| value.as_str().map(String::from).ok_or_else(no_text);
            match step["type"].as_str().unwrap_or_default() {
                "Metaspace" => decoder.replacements.push((text(&step["replacement"])?, " ".into())),
                "Replace" if step["pattern"]["String"].is_string() => {
                    let replacement = (text(&step["pattern"]["String"])?, text(&step["content"])?);
                    decoder.replacements.push(replacement);
                }
                "ByteFallback" => decoder.has_byte_fallback = true,
                "ByteLevel" => (decoder.is_byte_level, is_fused) = (true, true),
                "Fuse" => is_fused = true,
                // Once tokens are fused, this only removes the space that encoding put first.
                "Strip" if is_fused => {}
                kind => {
                    let cause =
                        format!("its {kind:.40?} decoder does not give each token a fixed text");
                    return Err(unmappable(&cause));
                }
            }
        }
        Ok(decoder)
    }

    /// The bytes of the token `piece`, be it one of the model's or an added one.
    pub fn bytes(&self, piece: &str) -> Vec<u8> {
        let hex = piece.strip_prefix("<0x").and_then(|rest| rest.strip_suffix('>'));
        let hex = hex.filter(|digits| self.has_byte_fallback && digits.len() == 2);
        if let Some(byte) = hex.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            return vec![byte];
        }
        let replace = |text: String, (old, new): &(String, String)| text.replace(old, new);
        let text = self.replacements.iter().fold(piece.into(), replace);
        // A piece with a character outside the alphabet is plain text to the library too.
        let bytes = self.is_byte_level.then(|| text.chars().map(byte_of).collect());
        bytes.flatten().unwrap_or_else(|| text.into())
    }
}

/// A decoder's or a pre-tokenizer's steps, with nested sequences opened.
fn steps_of(component: &Value) -> Vec<&Value> {
    match component["decoders"].as_array().or(component["pretokenizers"].as_array()) {
        Some(parts) => parts.iter().flat_map(steps_of).collect(),
        None => Vec::from_iter(component.is_object().then_some(component)),
    }
}

/// The byte-level alphabet shows each visible byte as itself, and numbers the others from U+0100.
fn byte_of(shown: char) -> Option<u8> {
    match shown {
        '!'..='~' | '¡'..='¬' | '®'..='ÿ' => Some(shown as u8),
        _ => (0..=0x20).chain(0x7f..=0xa0).chain([0xad]).nth((shown as usize).checked_sub(0x100)?),
    }
}

fn malformed(cause: &str) -> Error {
    Error::InvalidArgument(format!("this is not a tokenizer.json file: {cause}"))
}

fn no_text() -> Error {
    malformed("a token or a replacement is not a string")
}

fn unmappable(cause: &str) -> Error {
    Error::InvalidArgument(format!(
        "this tokenizer cannot be mapped to bytes: {cause}. Masks need a byte-level BPE, \
         SentencePiece, tiktoken or Tekken tokenizer"
    ))
}

#[cfg(feature = "tokenizers")]
impl crate::Vocabulary {
    /// The vocabulary of a `tokenizer.json`, as `tokenizers::from_file` has loaded it.
    ///
    /// That file does not say which tokens end an output, so `stop` names them. `size` is the width
    /// of the logits, if that is more than the number of tokens. This fails for a tokenizer whose
    /// tokens do not stand for fixed bytes, such as WordPiece.
    pub fn from_tokenizer(
        tokenizer: &tokenizers::Tokenizer,
        stop: &[&str],
        size: Option<usize>,
    ) -> Result<Self, Error> {
        let json = tokenizers::to_json(tokenizer).map_err(|it| unmappable(&it.to_string()))?;
        let TokenizerJson { tokens, special, .. } = TokenizerJson::read(&json)?;
        let id_of = |name: &&str| {
            let unknown = || format!("the tokenizer has no token {name:?} to stop at");
            let id = tokenizer.token_to_id(name);
            id.map(TokenId).ok_or_else(|| Error::InvalidArgument(unknown()))
        };
        Self::new(tokens, &stop.iter().map(id_of).collect::<Result<Vec<_>, _>>()?, &special, size)
    }
}
