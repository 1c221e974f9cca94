use maskwright_grammar::ir::{Builder, Expr, Members, Other};
use maskwright_grammar::regular::{Escapes, Regex, Spelling, Terminal, Window};

use crate::testing::{after, allowed, gbnf, masker, texts};
use crate::vocabulary::Trie;
use crate::{FastPath, Grammar, Tuning};

const NESTED: &str = r#"root ::= "(" ([ab]+ | root) ")""#;

fn eager() -> Tuning {
    Tuning { eager: true, ..Tuning::default() }
}

/// The steps that docs/architecture.md describes.
#[test]
fn the_worked_mask() {
    let masker = masker(&["a", "b", "(", ")", "ab", "a)", "b))", "a)))", ")("], Tuning::default());
    let compiled = masker.compile(&gbnf(NESTED)).unwrap();
    let mut matcher = after(compiled.matcher(), "((a");
    assert_eq!(allowed(&mut matcher), ["a", "b", ")", "ab", "a)", "b))"]);
    matcher.speculate(|parser, items, workspace| {
        parser.expand(items).unwrap();
        assert_eq!((items.len(), parser.scratch.ready.len()), (1, 2));
        let (mask, vocabulary) = (&workspace.mask, parser.vocabulary);
        let table = &mask.tables[0];
        assert_eq!(texts(vocabulary, table.accepted.iter()), ["a", "b", "ab"]);
        let trie = &table.exits.leftovers.as_ref().unwrap().trie;
        let rests = trie.through(trie.node(Trie::ROOT)).iter().map(|&it| vocabulary.suffix(it));
        assert_eq!(Vec::from_iter(rests), [&b")"[..], b"))", b")))"]);
        assert_eq!(texts(vocabulary, mask.tokens.clone()), [")", "a)", "b))"]);
        assert!(mask.context_dependent.is_empty());
    });
}

#[test]
fn a_second_matcher_finds_the_first_ones_masks() {
    let masker = masker(&["a", "b", "(", ")", "a)", "b))"], eager());
    let compiled = masker.compile(&gbnf(NESTED)).unwrap();
    let first = allowed(&mut after(compiled.matcher(), "((a"));
    assert_eq!(masker.times_taken(FastPath::MaskCache), 0);
    assert_eq!(allowed(&mut after(compiled.matcher(), "((bab")), first);
    assert_eq!(masker.times_taken(FastPath::MaskCache), 1);
}

/// Neither a cache key nor a shallow stack holds this many frames, yet the depth must be exact.
#[test]
fn a_token_that_closes_many_frames_sees_the_whole_stack() {
    let closers = Vec::from_iter((1..60).map(|count| format!("a{}", ")".repeat(count))));
    let tokens = ["a", "b", "(", ")"].into_iter().chain(closers.iter().map(String::as_str));
    let tokens = Vec::from_iter(tokens);
    for tuning in [Tuning::default(), eager()] {
        let masker = masker(&tokens, tuning);
        let compiled = masker.compile(&gbnf(NESTED)).unwrap();
        for depth in (1..58).chain((1..58).rev()) {
            let mut matcher = after(compiled.matcher(), &format!("{}a", "(".repeat(depth)));
            assert_eq!(allowed(&mut matcher)[3..], closers[..depth]);
        }
        assert!(masker.times_taken(FastPath::ShallowStacks) > 0);
    }
}

#[test]
fn a_token_that_would_repeat_a_key_is_context_dependent() {
    let tokens = ["{", "}", "\"", ":", ",", "1", "a", "b", "a\"", "b\"", "ab\""];
    let masker = masker(&tokens, Tuning::default());
    let schema = r#"{"type": "object", "properties": {"a": {"const": 1}}}"#;
    let compiled = masker.compile(&Grammar::json_schema(schema, &<_>::default()).unwrap());
    let mut matcher = after(compiled.unwrap().matcher(), r#"{"a":1,""#);
    assert_eq!(allowed(&mut matcher)[8..], ["b\"", "ab\""]);
    matcher.speculate(|parser, _, workspace| {
        assert_eq!(texts(parser.vocabulary, workspace.mask.refused.clone()), ["a\""]);
    });
}

#[test]
fn a_key_in_single_quotes_is_not_repeated() {
    let mut builder = Builder::default();
    let spelling = Spelling::SingleQuoted(Escapes::Canonical);
    let key = Terminal::new(Regex::any_text(), spelling, Window::ANY);
    let (value, separator) = (builder.literal(":"), builder.literal(","));
    let root = builder.add(Expr::Members(Box::new(Members {
        declared: Vec::new(),
        others: vec![Other { key, value, required: false }],
        separator,
        ordered: false,
        distinct: true,
        any_member_order: false,
        min: 0,
        max: None,
    })));
    let masker = masker(&["'", ":", ",", "a", "b", "a'", "a':", "b'"], Tuning::default());
    let compiled = masker.compile(&builder.finish(root)).unwrap();
    assert_eq!(allowed(&mut after(compiled.matcher(), "'a':,'"))[5..], ["b'"]);
    assert_eq!(allowed(&mut after(compiled.matcher(), "'a':,'a"))[0], ":");
}

/// The mask cache knows only that a map has had some keys, and these tokens ask which.
#[test]
fn a_cached_mask_serves_other_keys_only_if_no_token_spells_one() {
    let signs = ["{", "}", "[", "]", "\"", ":", ",", "1", "a", "b"];
    let spanning = ["],", "],\"", "],\"a\"", "],\"b\":", "\":[],\"a\"", "1,1"];
    let masker = masker(&[&signs[..], &spanning].concat(), eager());
    let schema =
        r#"{"type": "object", "additionalProperties": {"items": {"items": {"const": 1}}}}"#;
    let compiled = masker.compile(&Grammar::json_schema(schema, &<_>::default()).unwrap()).unwrap();
    let long_ones = |text: &str| {
        let all = allowed(&mut after(compiled.matcher(), text));
        Vec::from_iter(all.into_iter().filter(|token| token.len() > 4))
    };
    for _ in 0..2 {
        assert_eq!(long_ones(r#"{"a":[1"#), [spanning[3]]);
        assert_eq!(long_ones(r#"{"b":[1"#), [spanning[2]]);
        assert_eq!(long_ones(r#"{"ab":[1"#), spanning[2..4]);
        assert!(!long_ones(r#"{"a"#).contains(&spanning[4].into()));
        assert!(long_ones(r#"{"b"#).contains(&spanning[4].into()));
    }
    long_ones(r#"{"a":[[1"#);
    let before = masker.times_taken(FastPath::MaskCache);
    long_ones(r#"{"b":1,"ab":[[1"#);
    assert!(masker.times_taken(FastPath::MaskCache) > before);
}

#[test]
fn a_quick_search_leaves_large_tables_to_a_full_one() {
    let words = Vec::from_iter((0..9000).map(|number| number.to_string()));
    let masker = masker(&Vec::from_iter(words.iter().map(String::as_str)), Tuning::default());
    // Compiling finds the first mask, so it is the second that is new.
    let compiled = masker.compile(&gbnf(r#"root ::= "0" [1-9]+"#)).unwrap();
    let matcher = || after(compiled.matcher(), "0");
    let mut row = vec![0; masker.vocabulary().bitmask_words()];
    assert!(!matcher().try_fill_bitmask(&mut row).unwrap());
    matcher().fill_bitmask(&mut row).unwrap();
    assert!(matcher().try_fill_bitmask(&mut row).unwrap());
}
