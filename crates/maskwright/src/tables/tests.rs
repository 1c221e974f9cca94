//! Tables against the plainest way to get them: running each token by itself.

use std::collections::BTreeSet;
use std::sync::Arc;

use maskwright_grammar::ir::Expr;
use maskwright_grammar::regular::{Escapes, Regex, Spelling, StateId, Terminal, Window};

use super::*;
use crate::fast_path::{FastPath, FastPaths, Tuning};
use crate::store::Store;
use crate::{ErrorKind, Grammar, Limits, Vocabulary};

/// Every byte, every text of up to three pieces, and a few long runs.
fn vocabulary() -> Vocabulary {
    let pieces =
        ["", "a", "b", "s", "o", "Z", "0", "7", " ", ".", "-", "\"", "\\", "\n", "é", "東", "→"];
    let pairs = pieces.iter().flat_map(|a| pieces.map(|b| format!("{a}{b}")));
    let triples = pairs.flat_map(|ab| pieces.map(|c| format!("{ab}{c}")));
    let runs = (4..30).flat_map(|n| ["a".repeat(n), " ".repeat(n) + "\n", "so".repeat(n) + "."]);
    let mut texts = BTreeSet::from_iter(triples.chain(runs).map(String::into_bytes));
    texts.extend((0..=u8::MAX).map(|byte| vec![byte]));
    texts.extend([&b" \xe6\x9d"[..], b"\x9d\xb1", b"\xb1a", b"a\xc3"].map(Vec::from));
    // The empty text comes first, and serves as the stop token.
    Vocabulary::new(Vec::from_iter(texts), &[TokenId(0)], &[], None).unwrap()
}

fn tables(vocabulary: &Vocabulary, limits: &Limits, off: &[FastPath]) -> Tables {
    let tuning = Tuning { off: off.to_vec(), counting: true, eager: false };
    let (paths, store) = (Arc::new(FastPaths::new(&tuning)), Arc::new(Store::new(64 << 20)));
    Tables::new(vocabulary, limits, &paths, &store)
}

fn terminal(pattern: &str, spelling: Spelling, length: Window) -> Terminal {
    let grammar = Grammar::regex(pattern, &Limits::default()).unwrap();
    let mut exprs = grammar.definition().exprs.iter();
    let language = exprs.find_map(|it| if let Expr::Terminal(it) = it { Some(it) } else { None });
    Terminal::new(language.unwrap().language.clone(), spelling, length)
}

fn source<'a>(vocabulary: &'a Vocabulary, path: &[u8]) -> Source<'a> {
    let trie = vocabulary.trie();
    Source { trie, node: trie.find(path).unwrap(), depth: path.len() as u32 }
}

fn query(state: StateId, window: Window) -> TableQuery {
    TableQuery { state, window, without: None, followers: Followers::ALL }
}

/// Checks the table's accepted tokens, and that it keeps every way for the others to leave.
fn check(tables: &Tables, source: Source, automaton: &SharedAutomaton, query: TableQuery) {
    let table = tables.build(source, automaton, query).unwrap();
    let (table, node) = (&*table, source.trie.node(source.node));
    let Exits { children, leftovers, skipped } = &table.exits;
    let mut kept = BTreeSet::new();
    kept.extend(leftovers.iter().flat_map(|it| it.trie.past(it.trie.node(Trie::ROOT))).copied());
    let below = children.iter().flat_map(|&child| source.trie.past(source.trie.node(child)));
    let referred =
        BTreeSet::from_iter(below.map(|it| Entry { len: it.len - source.depth - 1, ..*it }));
    let (mut accepted, mut exits) = (BTreeSet::new(), BTreeSet::new());
    for &entry in source.trie.past(node) {
        let text = &tables.vocabulary.suffix(entry)[source.depth as usize..];
        let (mut at, mut own) = (Some((query.state, query.window)), Vec::new());
        for (offset, &byte) in text.iter().enumerate() {
            let Some((state, window)) = at else { break };
            if offset > 0 && automaton.state(state).accepting && window.min == 0 {
                own.push((Entry { len: (text.len() - offset) as u32, ..entry }, byte));
            }
            at = automaton.step(state, window, byte).unwrap();
        }
        exits.extend(own.iter().map(|exit| exit.0));
        if at.is_some() {
            accepted.insert(entry.token);
        } else {
            for (exit, byte) in own.into_iter().filter(|it| query.followers.may_hold(it.1)) {
                let is_skipped =
                    |it: &Skipped| it.first.contains(byte) && it.tokens.contains(&exit.token);
                let is_known = kept.contains(&exit) || referred.contains(&exit);
                assert!(is_known || skipped.as_deref().is_some_and(is_skipped), "{text:?}");
            }
        }
    }
    assert_eq!(BTreeSet::from_iter(table.accepted.iter()), accepted);
    assert!(kept.is_subset(&exits));
}

#[test]
fn tables_agree_with_running_each_token() {
    let vocabulary = vocabulary();
    let patterns = [
        "(?s:.)*",
        r"[a-z]+( [a-z]+)*",
        r"(\w+\s?){1,3}",
        r"(?!.*so\b).+",
        r"[0-9a-f]+\.",
        r"\s+",
        r"[^\n]",
        r"[so]?[^so]*",
        r".*a.{4}",
        "(?s).*so[a7].*",
        r"(?s)(?!(so|[a7]+)\Z).*",
    ];
    let windows =
        [Window::ANY, Window::new(0, Some(3)), Window::new(2, Some(40)), Window::new(70, None)];
    let paths = [
        FastPath::ClassTries,
        FastPath::PrunedSweep,
        FastPath::PrefixRows,
        FastPath::SharedWindows,
        FastPath::OnlyLongTokens,
        FastPath::StandIns,
    ];
    for off in [&[][..], &paths] {
        let tables = tables(&vocabulary, &Limits::default(), off);
        for (pattern, window) in patterns.iter().flat_map(|it| windows.map(|window| (it, window))) {
            for (spelling, text) in
                [(Spelling::Utf8, "a"), (Spelling::Json(Escapes::NonAscii), "\"")]
            {
                let automaton = &tables.automaton(&terminal(pattern, spelling, window)).unwrap();
                let later = automaton.after(automaton.start(), text.as_bytes()).unwrap();
                for (state, path) in
                    [(automaton.start(), ""), (later, ""), (later, " "), (later, "s")]
                {
                    if automaton.fits(state, window).unwrap() {
                        let source = source(&vocabulary, path.as_bytes());
                        let some = b"aZ.\xc3".iter().copied().cycle().skip(pattern.len()).take(2);
                        for followers in
                            [Followers::ALL, some.fold(Followers::NONE, Followers::with)]
                        {
                            check(
                                &tables,
                                source,
                                automaton,
                                TableQuery { followers, ..query(state, window) },
                            );
                        }
                    }
                }
            }
        }
        assert!(paths.iter().all(|&path| (tables.paths.count(path) > 0) == off.is_empty()));
    }
}

#[test]
fn digits_with_room_for_any_remainder_need_no_states() {
    let vocabulary = vocabulary();
    let tables = tables(&vocabulary, &Limits::default(), &[]);
    for (modulus, most) in [(7, 3), (77, 4), (4096, 5), (4096, 6), (86_400, 20)] {
        let digits = Regex::ranges([('0', '9')]).repeat(1, Some(most));
        let multiples = Terminal::text(Regex::intersection([digits, Regex::multiple(modulus)]));
        let automaton = &tables.automaton(&multiples).unwrap();
        let start = query(automaton.start(), Window::ANY);
        tables.build(source(&vocabulary, b""), automaton, start).unwrap();
        assert!(most < 20 || automaton.state_count() < 20);
        for text in ["", "1", "40", "409"] {
            let state = automaton.after(automaton.start(), text.as_bytes()).unwrap();
            if state != StateId::DEAD {
                check(&tables, source(&vocabulary, b""), automaton, query(state, Window::ANY));
            }
        }
    }
    assert!(tables.paths.count(FastPath::FreeDigits) > 0);
}

#[test]
fn distant_bounds_share_one_table() {
    let vocabulary = vocabulary();
    let tables = tables(&vocabulary, &Limits::default(), &[]);
    let bounded = terminal("[a-z]*", Spelling::Utf8, Window::new(0, Some(900)));
    let automaton = &tables.automaton(&bounded).unwrap();
    let [far, farther, near] = [500, 900, 5].map(|max| {
        let query = query(automaton.start(), Window::new(0, Some(max)));
        tables.build(source(&vocabulary, b""), automaton, query).unwrap()
    });
    assert!(Arc::ptr_eq(&far, &farther));
    assert!(near.accepted.iter().count() < far.accepted.iter().count());
}

#[test]
fn a_selection_holds_exactly_the_tokens_whose_ends_pass() {
    let vocabulary = vocabulary();
    let tables = tables(&vocabulary, &Limits::default(), &[]);
    let automaton = &tables.automaton(&terminal(".*so", Spelling::Utf8, Window::ANY)).unwrap();
    let query = query(automaton.start(), Window::ANY);
    let is_accepting = |state, _| Ok(automaton.state(state).accepting);
    let found = tables.select(source(&vocabulary, b""), automaton, query, 0, is_accepting).unwrap();
    let matches = |&token: &TokenId| {
        str::from_utf8(vocabulary.bytes(token))
            .is_ok_and(|it| it.ends_with("so") && !it.contains('\n'))
    };
    let expected = BTreeSet::from_iter((0..vocabulary.size() as u32).map(TokenId).filter(matches));
    assert!(expected.len() > 10);
    assert_eq!(BTreeSet::from_iter(found.iter()), expected);
}

#[test]
fn a_sweep_counts_against_the_limit_on_work() {
    let (vocabulary, mut limits) = (vocabulary(), Limits::default());
    limits.mask_work = 500;
    let tables = tables(&vocabulary, &limits, &[FastPath::ClassTries]);
    let automaton = &tables.automaton(&terminal(".*", Spelling::Utf8, Window::ANY)).unwrap();
    let query = query(automaton.start(), Window::ANY);
    let error = tables.build(source(&vocabulary, b""), automaton, query).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
}
