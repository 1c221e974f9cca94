//! Each measure is checked against the one below it, and the lowest against the parser.

use std::collections::BTreeSet;

use maskwright_grammar::regular::{StateId, Window};

use super::bounds::ending_at_most;
use super::spelling::{SuffixId, Suffixes};
use super::{ENDLESS, Load, Pricing, Unit};
use crate::parser::Symbol;
use crate::vocabulary::has_bit;
use crate::{CompiledGrammar, Grammar, Limits, Masker, TokenId, Vocabulary, json_schema};

const STOP: TokenId = TokenId(256);
const LONGER: [&str; 12] = [
    "ab",
    "abc",
    "bcd",
    "aaaa",
    "aaaaaaaaaaaaaaaaaaaaaaaa",
    "[[[[",
    "]]",
    "\",\"",
    "((",
    "я",
    "яя",
    "да",
];

fn compile(grammar: &Grammar) -> CompiledGrammar {
    let bytes = (0..=u8::MAX).map(|byte| vec![byte]);
    let tokens = bytes.chain(["<stop>"].into_iter().chain(LONGER).map(Vec::from));
    Masker::new(Vocabulary::new(tokens.collect(), &[STOP], &[], None).unwrap())
        .compile(grammar)
        .unwrap()
}

fn schema(text: &str) -> CompiledGrammar {
    compile(&Grammar::json_schema(text, &json_schema::Options::default()).unwrap())
}

fn regex(pattern: &str) -> CompiledGrammar {
    compile(&Grammar::regex(pattern, &Limits::default()).unwrap())
}

/// The smallest budget that is accepted.
fn needed(compiled: &CompiledGrammar) -> usize {
    (1..1000).find(|&budget| compiled.matcher_with_budget(budget).is_ok()).unwrap()
}

#[test]
fn suffixes_take_the_fewest_tokens() {
    let compiled = &regex("a").0;
    let (speller, mut suffixes) =
        (compiled.estimates.speller(&compiled.shared), Suffixes::default());
    for (text, tokens) in [("abcd", 2), ("aabcd", 3), ("abbcd", 2), ("aaaaabcd", 3), ("", 0)] {
        let symbols = Vec::from_iter(text.bytes().map(Symbol::Byte));
        let suffix = suffixes.prepend(speller, &symbols, SuffixId::default());
        assert_eq!(suffixes.len(suffix), tokens, "{text}");
        assert_eq!(speller.text_of(&Vec::from_iter(suffixes.tokens(suffix))), text.as_bytes());
    }
}

#[test]
fn owed_characters_are_counted_in_tokens() {
    // A first character comes before the padding, and may leave its last run a short one.
    for (pattern, fewest) in [("[a-z]{2400}", 101), ("[а-я]{20}", 11), ("[а-я]{20}-[а-я]{20}", 22)]
    {
        assert!((fewest..fewest + 8).contains(&needed(&regex(pattern))), "{pattern}");
    }
}

#[test]
fn every_ending_fits_its_window_and_its_bound() {
    let mut checked = 0;
    for keywords in [
        r#""minLength": 70"#,
        r#""minLength": 5, "maxLength": 7"#,
        r#""pattern": "^(ab)+c?$", "minLength": 31"#,
        r#""pattern": "^x[a-c]*(yy|é)$", "minLength": 40, "maxLength": 40"#,
        r#""pattern": "^(a*|(bc)*)$", "minLength": 50"#,
        r#""pattern": "^(aaa|語)+b$", "maxLength": 3"#,
        r#""format": "date""#,
        r#""x-quote": "a \"b\" é語\n😀 \\ cd", "minLength": 3, "maxLength": 9"#,
        r#""x-quote": "a \"b\" é語\n😀""#,
        r#""pattern": "^(?=.*é)(?=.*[0-9])(?!.*ab).{1,4}$""#,
        r#""allOf": [{"pattern": "語x"}, {"pattern": "\"$"}], "maxLength": 5"#,
    ] {
        let compiled = &schema(&format!(r#"{{"type": "string", {keywords}}}"#)).0;
        let speller = compiled.estimates.speller(&compiled.shared);
        let terminal =
            compiled.program.terminals.iter().find(|it| it.first.contains(b'"')).unwrap();
        let automaton = &terminal.automaton;
        let key = |(state, window): (StateId, Window)| (state, window.min, window.max);
        let (mut open, mut met) = (vec![(terminal.start, terminal.window)], BTreeSet::new());
        while let Some((state, window)) = open.pop() {
            if !met.insert(key((state, window))) {
                continue;
            }
            let tokens = &speller.ending(automaton, state, window).unwrap().tokens;
            let step = |(state, window), byte| automaton.step(state, window, byte).unwrap();
            let end = speller.text_of(tokens).into_iter().try_fold((state, window), step).unwrap();
            assert!(automaton.state(end.0).accepting && end.1.min == 0, "{keywords}");
            let bound = ending_at_most(automaton, state, window).unwrap();
            assert!(tokens.len() as u64 <= bound, "{keywords}: {bound}");
            for (window, enough) in [(window, 0), (terminal.window, ENDLESS - 1)] {
                let bound = speller.longest_ending(terminal, window, enough).unwrap();
                assert!(tokens.len() as u64 <= bound && bound < 2000, "{keywords}: {bound}");
            }
            open.extend((0..=u8::MAX).filter_map(|byte| step((state, window), byte)));
            checked += 1;
        }
    }
    assert!(checked > 1000, "only {checked} states were checked");
}

#[test]
fn each_ending_is_offered_once() {
    let compiled = &regex("[ab]{1,2}c?").0;
    let (terminal, mut texts) = (&compiled.program.terminals[0], Vec::new());
    let offer = |text: &[u8], _| {
        texts.push(String::from_utf8(text.to_vec()).unwrap());
        false
    };
    let speller = compiled.estimates.speller(&compiled.shared);
    speller.each_ending(&terminal.automaton, terminal.start, terminal.window, offer).unwrap();
    texts.sort();
    assert_eq!(texts.join(" "), "a aa aac ab abc ac b ba bac bb bbc bc");
}

/// Rules that call each other, in tail position too, and owe texts of very different lengths.
fn nested_rules(mut random: usize) -> String {
    let mut below = |bound: usize| {
        random = random.wrapping_mul(1_103_515_245).wrapping_add(12_345);
        (random >> 16 & 0x7fff) % bound
    };
    let mut grammar = String::from("root ::= r0\n");
    for rule in 0..5 {
        grammar += &format!(r#"r{rule} ::= [de]+ "{}""#, "!".repeat(below(3) * 40));
        for _ in 0..1 + below(2) {
            // Most calls lead down, so that the rules fall into several groups.
            let callee = if below(4) == 0 { below(5) } else { (rule + below(3)).min(4) };
            let (opening, owed) = (["(", "[", "a"][below(3)], "?".repeat(below(3) * below(60)));
            grammar += &format!(r#" | "{opening}" r{callee} "{owed}""#);
        }
        grammar += "\n";
    }
    grammar
}

#[test]
fn a_ceiling_takes_linear_work_where_rules_share_their_ends() {
    let rule = |at| format!("r{at} ::= [a-e]+ | \"(\" r{0} \")\" | \"{at};\" r{0}\n", at + 1);
    let rules = String::from_iter((0..2000).map(rule));
    let grammar = format!("root ::= r0\n{rules}r2000 ::= \"x\" root?");
    let compiled = compile(&Grammar::gbnf(&grammar, &Limits::default()).unwrap());
    let it = &*compiled.0;
    let fuel = compiled.matcher().speculate(|parser, _, _| {
        it.estimates.prices(parser, &it.shared, Unit::Bytes).unwrap();
        parser.fuel.spent()
    });
    assert!(fuel < 20 * it.program.nodes.len(), "{fuel}");
}

#[test]
fn a_ceiling_pays_for_recursion_where_a_frame_owes_something() {
    let ceiling = |grammar: &str| {
        let compiled = compile(&Grammar::gbnf(grammar, &Limits::default()).unwrap());
        let (it, deep) = (&*compiled.0, Load { frames: 100, key_bytes: 0 });
        compiled.matcher().speculate(|parser, _, _| {
            it.estimates.prices(parser, &it.shared, Unit::Bytes).unwrap().ceiling.under(deep)
        })
    };
    let nest = r#"nest ::= "[" nest "]" | "a""#;
    let item = format!(r#""(" nest "{}""#, "!".repeat(200));
    assert!(ceiling(&format!("root ::= {item} root | \"\"\n{nest}")) < 1000);
    assert!(ceiling(&format!("root ::= \"(\" root {item} | \"\"\n{nest}")) > 20_000);
    // `inner` is met after `outer` or before it, and owes its long text only by way of that.
    let long = "!".repeat(1000);
    let group = format!("outer ::= \"(\" inner | \"x{long}\"\ninner ::= \"[\" outer \"]\" | \"y\"");
    for root in [format!(r#"outer | "a" inner "{long}""#), format!(r#""a" inner "{long}" | outer"#)]
    {
        assert!(ceiling(&format!("root ::= {root}\n{group}")) > 2000);
    }
}

/// The walks like long tokens, which open the most brackets.
#[test]
fn a_ceiling_bounds_the_witness_after_the_next_token() {
    let gbnf = |text: &str| compile(&Grammar::gbnf(text, &Limits::default()).unwrap());
    let chosen = [
        schema(r#"{"type": "array"}"#),
        schema(
            r#"{"type": "array", "uniqueItems": true, "minItems": 2, "items": {"type": "object",
                "properties": {"abc": {"const": "0123456789"}}, "required": ["abc"]}}"#,
        ),
        schema(
            r##"{"type": "array", "prefixItems": [{"anyOf": [{"$ref": "#"}, {"const": 0}]},
                {"const": "0123456789"}], "minItems": 2}"##,
        ),
        schema(
            r#"{"type": "array", "uniqueItems": true, "minItems": 5,
                "items": {"type": "string", "pattern": "^a*$"}}"#,
        ),
        schema(r#"{"type": "object", "minProperties": 3, "required": ["abc"]}"#),
        gbnf(r#"root ::= "(" root ")0123456789" | root "+" root | "[" root{3} "]" | "a""#),
    ];
    let drawn = (0..200).map(|seed| (gbnf(&nested_rules(seed)), 12));
    for (compiled, steps) in chosen.into_iter().map(|it| (it, 150)).chain(drawn) {
        let (mut matcher, mut random, it) = (compiled.matcher(), 1usize, &*compiled.0);
        let mut row = vec![0; compiled.vocabulary().bitmask_words()];
        for _ in 0..steps {
            let ceilings = matcher.speculate(|parser, items, _| {
                let load = Load::of(parser.arena, items);
                [Unit::Bytes, Unit::Tokens].map(|unit| {
                    it.estimates.prices(parser, &it.shared, unit).unwrap().ceiling.under(load)
                })
            });
            matcher.fill_bitmask(&mut row).unwrap();
            let ids = (0..compiled.vocabulary().size() as u32).map(TokenId);
            let allowed = Vec::from_iter(ids.filter(|&id| id != STOP && has_bit(&row, id)));
            random = random.wrapping_mul(1_103_515_245).wrapping_add(12_345);
            let Some(&token) = allowed.iter().rev().take(6).cycle().nth(random >> 16 & 255) else {
                break;
            };
            assert!(matcher.accept_token(token).unwrap());
            let witness = matcher.speculate(|parser, items, _| {
                Pricing::new(parser, &it.shared, &it.estimates)?.witness(items, &[], ENDLESS)
            });
            let witness = witness.unwrap().unwrap();
            assert_eq!(matcher.validate_tokens(&witness).unwrap(), witness.len());
            assert!(
                ceilings.iter().all(|ceiling| (witness.len() as u64..ENDLESS).contains(ceiling))
            );
        }
    }
}
