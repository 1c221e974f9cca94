//! The sets of characters that patterns and grammars name.

use std::sync::LazyLock;

use regex_syntax::hir::{Class, ClassUnicodeRange, HirKind};

use super::CharClass;

pub(crate) fn of(ranges: &[(char, char)]) -> CharClass {
    CharClass::new(ranges.iter().map(|&(low, high)| ClassUnicodeRange::new(low, high)))
}

pub(crate) fn negated(mut class: CharClass) -> CharClass {
    class.negate();
    class
}

/// The characters among the code points `low` to `high`. No text holds a surrogate.
pub(crate) fn code_points(low: u32, high: u32) -> Option<ClassUnicodeRange> {
    let low = char::from_u32(low).unwrap_or('\u{e000}');
    let high = char::from_u32(high).unwrap_or('\u{d7ff}');
    (low <= high).then(|| ClassUnicodeRange::new(low, high))
}

/// The code point of the surrogate `high` and of the `\uXXXX` that starts `rest`, if they pair.
pub(crate) fn surrogate_pair(high: u32, rest: &str) -> Option<u32> {
    let low = u32::from_str_radix(rest.strip_prefix(r"\u")?.get(..4)?, 16).ok()?;
    ((0xd800..0xdc00).contains(&high) && (0xdc00..0xe000).contains(&low))
        .then(|| 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00))
}

pub(crate) fn holds(class: &CharClass, c: char) -> bool {
    let ranges = class.ranges();
    ranges.get(ranges.partition_point(|range| range.end() < c)).is_some_and(|r| r.start() <= c)
}

/// What `\p{name}` matches, if Unicode has such a property.
pub(crate) fn property(name: &str) -> Option<CharClass> {
    if !name.chars().all(|c| c.is_ascii_alphanumeric() || "_=: -".contains(c)) {
        return None;
    } else if matches!(name, "Cs" | "Surrogate") {
        return Some(CharClass::empty());
    }
    match regex_syntax::parse(&format!(r"\p{{{name}}}")).ok()?.into_kind() {
        HirKind::Class(Class::Unicode(class)) => Some(class),
        HirKind::Literal(bytes) => {
            str::from_utf8(&bytes.0).ok()?.chars().next().map(|c| of(&[(c, c)]))
        }
        _ => None,
    }
}

pub(crate) fn word(unicode: bool) -> CharClass {
    // Python's `str.isalnum`, which unlike Rust's `\w` has no marks.
    static UNICODE: LazyLock<CharClass> = LazyLock::new(|| {
        let mut word = of(&[('_', '_')]);
        ["L", "N"].into_iter().filter_map(property).for_each(|class| word.union(&class));
        word
    });
    if unicode { UNICODE.clone() } else { of(&[('0', '9'), ('A', 'Z'), ('_', '_'), ('a', 'z')]) }
}

/// What a JSON string may hold without an escape.
pub(crate) const JSON_UNESCAPED: &[(char, char)] = &[(' ', '!'), ('#', '['), (']', char::MAX)];
pub(crate) const JSON_SPACES: &[(char, char)] = &[('\t', '\n'), ('\r', '\r'), (' ', ' ')];

pub(crate) const ASCII_SPACES: &[(char, char)] = &[('\t', '\r'), (' ', ' ')];
pub(crate) const PYTHON_SPACES: &[(char, char)] = &[('\x1c', '\x1f'), ('\u{85}', '\u{85}')];
pub(crate) const ECMA_SPACES: &[(char, char)] = &[('\u{feff}', '\u{feff}')];
/// The spaces past ASCII that both dialects know.
pub(crate) const UNICODE_SPACES: &[(char, char)] = &[
    ('\u{a0}', '\u{a0}'),
    ('\u{1680}', '\u{1680}'),
    ('\u{2000}', '\u{200a}'),
    ('\u{2028}', '\u{2029}'),
    ('\u{202f}', '\u{202f}'),
    ('\u{205f}', '\u{205f}'),
    ('\u{3000}', '\u{3000}'),
];

/// Adds the other case of each ASCII letter.
pub(crate) fn fold_ascii(class: &mut CharClass) {
    let mut letters = of(&[('A', 'Z'), ('a', 'z')]);
    letters.intersect(class);
    let other = |letter: char| char::from(letter as u8 ^ 0x20);
    let others = letters.iter().map(|range| (other(range.start()), other(range.end())));
    class.union(&of(&others.collect::<Vec<_>>()));
}

/// Python takes the dotted and the dotless `i` for cases of one letter; Unicode does not.
pub(crate) fn fold_dotted_i(class: &mut CharClass) {
    let all = of(&[('I', 'I'), ('i', 'i'), ('İ', 'ı')]);
    let mut present = all.clone();
    present.intersect(class);
    if !present.ranges().is_empty() {
        class.union(&all);
    }
}
