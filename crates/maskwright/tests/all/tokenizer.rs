//! Vocabularies from `tokenizer.json`, against the library's own decoder.

use maskwright::{TokenId, Vocabulary};
use tokenizers::{DecodeOptions, Tokenizer};

const BYTE_LEVEL: &str =
    r#"{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true}"#;
const AS_LLAMA_2: &str = r#"{"type": "Sequence", "decoders": [
    {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"},
    {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]}"#;

/// A BPE tokenizer of `pieces`, followed by the special `</s>` and the added words `<é a>` and `Zü`.
fn tokenizer(pieces: &[String], pre_tokenizer: &str, decoder: &str) -> Tokenizer {
    let escaped = |piece: &String| piece.replace('\\', r"\\").replace('"', r#"\""#);
    let entries = pieces.iter().enumerate().map(|(id, it)| format!(r#""{}": {id}"#, escaped(it)));
    let added = [("</s>", true, 0), ("<é a>", false, 1), ("Zü", false, 2)].map(
        |(content, special, index)| {
            let flags =
                r#""single_word": false, "lstrip": false, "rstrip": false, "normalized": false"#;
            let id = pieces.len() + index;
            format!(r#"{{"id": {id}, "content": "{content}", "special": {special}, {flags}}}"#)
        },
    );
    let (vocab, added) = (Vec::from_iter(entries).join(", "), added.join(", "));
    tokenizers::from_str(&format!(
        r#"{{"version": "1.0", "added_tokens": [{added}], "normalizer": null,
            "pre_tokenizer": {pre_tokenizer}, "post_processor": null, "decoder": {decoder},
            "model": {{"type": "BPE", "vocab": {{{vocab}}}, "merges": []}}}}"#
    ))
    .unwrap()
}

fn assert_decodes_alike(tokenizer: &Tokenizer, vocabulary: &Vocabulary, ids: &[u32]) {
    let bytes = ids.iter().flat_map(|&id| vocabulary.token_bytes(TokenId(id)).unwrap());
    let expected = tokenizer.decode(ids, &DecodeOptions::keep_specials()).unwrap();
    assert_eq!(String::from_utf8_lossy(&Vec::from_iter(bytes.copied())), expected);
}

#[test]
fn byte_level_tokens_have_their_bytes() {
    let alphabet = ('!'..='~').chain('¡'..='¬').chain('®'..='\u{143}').map(String::from);
    let pieces = Vec::from_iter(alphabet.chain(["Ġthe".into(), "Ã©Ċ".into()]));
    let tokenizer = tokenizer(&pieces, BYTE_LEVEL, BYTE_LEVEL);
    let vocabulary = Vocabulary::from_tokenizer(&tokenizer, &["</s>"], Some(288)).unwrap();
    let lead = tokenizer.token_to_id("Ã").unwrap();
    (0..260).for_each(|id| assert_decodes_alike(&tokenizer, &vocabulary, &[id, lead, id]));
    // The library's releases disagree on an added `Zü`: this one decodes it as its text, and Python's
    // 0.23 as byte-level letters. Those bytes are never allowed as a `ü`, which is safe under both.
    assert_eq!(vocabulary.token_bytes(TokenId(260)).unwrap(), b"Z\xfc");
    assert_eq!(vocabulary.token_bytes(TokenId(lead)).unwrap(), [0xc3]);
    assert_eq!(vocabulary.token_bytes(TokenId(256)).unwrap(), b" the");
    assert_eq!((vocabulary.size(), vocabulary.stop_token_ids()), (288, &[TokenId(258)][..]));
    assert!(!vocabulary.is_special(TokenId(259)));
}

#[test]
fn sentencepiece_tokens_keep_their_leading_space() {
    let pieces = ["a", "▁a", "▁▁", "<0xC3>", "<0xA9>", "<0x0A>"].map(String::from);
    let tokenizer = tokenizer(&pieces, "null", AS_LLAMA_2);
    let vocabulary = Vocabulary::from_tokenizer(&tokenizer, &["</s>"], None).unwrap();
    assert_decodes_alike(&tokenizer, &vocabulary, &[0, 1, 2, 3, 4, 5, 7, 1, 6]);
}

#[test]
fn what_cannot_be_loaded_is_explained() {
    let refusal = |decoder, stop| {
        let tokenizer = tokenizer(&["a".into()], "null", decoder);
        Vocabulary::from_tokenizer(&tokenizer, &[stop], None).unwrap_err().to_string()
    };
    let word_piece = r###"{"type": "WordPiece", "prefix": "##", "cleanup": true}"###;
    assert!(refusal(word_piece, "</s>").contains("WordPiece"));
    assert!(refusal("null", "</s>").contains("no decoder"));
    assert!(refusal(AS_LLAMA_2, "<eos>").contains("no token \"<eos>\""));
}
