//! Where a quote may start and end: at Unicode's word boundaries (UAX #29), and a few more.
//!
//! Those rules keep `don't`, `3.14` and `1,000` whole, and part a word from punctuation and currency
//! signs. They also part the characters of Chinese, hiragana and Thai, which are written without
//! spaces.

use unicode_segmentation::UnicodeSegmentation;

/// The pieces of `text` between two boundaries.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_word_bounds().flat_map(|word| {
        let is_plain = word.len() == 1 || word.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let cuts = (!is_plain).then(|| word.grapheme_indices(true).map(|it| it.0).skip(1));
        let cuts = cuts.into_iter().flatten().filter(|&at| is_cut(&word[..at], &word[at..]));
        cuts.chain([word.len()])
            .scan(0, |start, end| Some(&word[std::mem::replace(start, end)..end]))
    })
}

/// Whether what Unicode takes for one word has a part on each side that is worth quoting alone.
fn is_cut(before: &str, after: &str) -> bool {
    let is_apostrophe = |c| c == '\'' || c == '’';
    // As in `Name:Ada` and `Oslo.Then`, but not in `3.14`.
    let is_joint = |c| c == ':' || c == '.';
    let starts_name = |text: &str| text.starts_with(char::is_alphabetic);
    let at_joint = after.strip_prefix(is_joint).is_some_and(starts_name)
        || before.ends_with(is_joint) && starts_name(after);
    // As in `Ada's` and `l'Italie`.
    let is_possessive = matches!(after.strip_prefix(is_apostrophe), Some("s" | "S"));
    let is_elided = matches!(before.strip_suffix(is_apostrophe), Some("l" | "L" | "d" | "D"));
    at_joint
        || is_possessive
        || is_elided
        || before.ends_with(is_katakana)
        || after.starts_with(is_katakana)
}

/// Japanese writes foreign words in these one after the other, with nothing between them.
fn is_katakana(c: char) -> bool {
    matches!(c, '\u{30a0}'..='\u{30ff}' | '\u{31f0}'..='\u{31ff}' | '\u{ff66}'..='\u{ff9f}')
}
