//! The vocabulary again, split by the kind of characters that follow a token's first byte.
//!
//! In the whole trie nearly every large subtree holds some odd token. Within a slice a subtree is
//! uniform, so a table can take it whole once it knows that its state survives such characters.

use maskwright_grammar::regular::{Alphabet, Automaton, Regex, Terminal};
use rustc_hash::FxHashMap;

use super::{Entry, TokenSet, Trie, TrieNodeId};
use crate::{Limits, Result};

const WORD: [(char, char); 4] = [('a', 'z'), ('A', 'Z'), ('0', '9'), ('_', '_')];
/// Without controls, spaces and line ends, which `.` and `\S` treat apart.
const PAST_ASCII: [(char, char); 5] = [
    ('\u{a1}', '\u{167f}'),
    ('\u{1681}', '\u{1fff}'),
    ('\u{2060}', '\u{2fff}'),
    ('\u{3001}', '\u{fefe}'),
    ('\u{ff00}', char::MAX),
];
/// Without the space, the quote and the backslash.
const PRINTABLE: [(char, char); 3] = [('!', '!'), ('#', '['), (']', '~')];

#[derive(Debug)]
pub(crate) struct Slice {
    /// Matches all that lies below any node but the root that starts a character. The last slice,
    /// of the tokens that fit no other, has none.
    pub characters: Option<Automaton>,
    pub trie: Trie,
    /// The tokens past each large node.
    pub large: FxHashMap<TrieNodeId, TokenSet>,
}

pub(super) fn split<'a>(
    sorted: &[Entry],
    text: impl Fn(Entry) -> &'a [u8],
    words: usize,
) -> Result<Vec<Slice>> {
    let kinds = [&WORD[..1], &WORD[..2], &WORD, &[&WORD[..], &PAST_ASCII].concat(), &PRINTABLE];
    let automaton = |ranges: &[(char, char)]| {
        Automaton::new(
            &Terminal::text(Regex::ranges(ranges.to_vec()).star()),
            Alphabet::ALL,
            &Limits::default(),
        )
    };
    let automata = kinds.into_iter().map(automaton).collect::<Result<Vec<_>>>()?;
    let mut members = vec![Vec::new(); automata.len() + 1];
    for &entry in sorted {
        let bytes = text(entry);
        let tail = &bytes[usize::from(bytes[0].is_ascii())..];
        let holds = |automaton: &Automaton| automaton.matches(tail).unwrap_or(false);
        members[automata.iter().position(holds).unwrap_or(automata.len())].push(entry);
    }
    let slice = |(characters, entries)| {
        let trie = Trie::from_sorted(entries, &text);
        let large =
            trie.nodes().filter(|(_, node)| node.size() > 64 + words / 8).map(|(id, node)| {
                let mut tokens = TokenSet::default();
                tokens.extend(trie.past(node).iter().map(|entry| entry.token), words);
                (id, tokens)
            });
        Slice { characters, large: large.collect(), trie }
    };
    Ok(automata.into_iter().map(Some).chain([None]).zip(members).map(slice).collect())
}
