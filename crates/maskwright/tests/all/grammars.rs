//! GBNF and Lark: where terminals' borders fall, how grammars print, and large or deep sources.

use maskwright::{ErrorKind, Grammar, Limits, Masker, TokenId, Vocabulary, accepts};

fn gbnf(text: &str) -> Grammar {
    Grammar::gbnf(text, &Limits::default()).unwrap()
}

fn terminals(grammar: &Grammar) -> Vec<String> {
    use maskwright_grammar::ir::{Builder, Expr};
    let written =
        grammar.definition().exprs.iter().filter(|expr| matches!(expr, Expr::Terminal(_))).map(
            |expr| {
                let mut builder = Builder::default();
                let root = builder.add(expr.clone());
                builder.finish(root).to_string().replace("root ::= ", "")
            },
        );
    let mut written: Vec<_> = written.collect();
    written.sort();
    written.dedup();
    written
}

fn on_a_small_stack(work: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(128 << 10).spawn(work).unwrap().join().unwrap();
}

fn rules(count: usize, rule: impl Fn(usize, usize) -> String) -> String {
    (0..count).map(|index| rule(index, index + 1) + "\n").collect()
}

#[test]
fn regular_parts_become_few_terminals() {
    for (source, expected) in [
        ("root ::= s\ns ::= c s | \"\"\nc ::= [a-y] | \"z\"", &["[a-z]*"][..]),
        ("root ::= root \",\" [a-z]+ | \"x\"", &["\"x\" (\",\" [a-z]+)*"]),
        ("root ::= \"yes\" | \"no\" \"!\"?", &[]),
        ("root ::= ([a-z] | \"(\" root \")\")*", &["[a-z]*"]),
        ("root ::= part*\npart ::= [a-z] | \"(\" part+ \")\"", &["[a-z]*", "[a-z]+"]),
        ("root ::= c{1,99}\nc ::= [a-z] | [0-9]", &["text([0-9a-z]*, length={1,99})"]),
    ] {
        assert_eq!(terminals(&gbnf(source)), expected, "{source}");
    }
}

#[test]
fn fifty_fields_share_one_string_terminal() {
    let names: Vec<_> = (0..50).map(|index| format!("f{index}")).collect();
    let fields = rules(50, |index, _| format!("f{index} ::= \"key{index}\" ws \":\" ws string"));
    let lexemes = "string ::= \"'\" [^']* \"'\"\nws ::= [ ]*";
    let grammar = gbnf(&format!("root ::= {}\n{fields}{lexemes}", names.join(" \",\" ")));
    assert_eq!(terminals(&grammar), ["\"'\" [^']* \"'\"", "[ ]*"]);
}

#[test]
fn automata_become_one_terminal() {
    let ring =
        rules(2000, |index, next| format!("r{index} ::= \"k{index} \"? r{} | \"\"", next % 2000));
    let ring = gbnf(&format!("root ::= r0 \".\"\n{ring}"));
    assert_eq!(terminals(&ring).len(), 1);
    assert!(accepts(&ring, b"k1999 k3 k3 .").unwrap() && !accepts(&ring, b"k2000 .").unwrap());

    let starts: Vec<_> = (0..2000).map(|index| format!("s{index}")).collect();
    let chain = rules(2000, |index, next| format!("s{index} ::= \"{}\" s{next}?", index % 7));
    let chain = gbnf(&format!("root ::= {}\n{chain}s2000 ::= \"!\"", starts.join(" | ")));
    assert_eq!(terminals(&chain).len(), 1);
    assert!(accepts(&chain, b"5601234!").unwrap() && !accepts(&chain, b"57").unwrap());
}

#[test]
fn doubling_stays_small() {
    let doubling = rules(100, |index, next| format!("r{index} ::= r{next} r{next} | \"x\""));
    let grammar = gbnf(&format!("root ::= r0\n{doubling}r100 ::= [a-z]"));
    assert!(grammar.to_string().len() < 20_000);
    assert!(accepts(&grammar, b"xxxxx").unwrap() && !accepts(&grammar, b"xa").unwrap());

    let embedded = (0..100).fold(grammar, |half, _| Grammar::sequence(&[half.clone(), half]));
    assert!(embedded.to_string().len() < 30_000);
    assert!(embedded.json_escaped().unwrap().to_string().len() < 30_000);
}

#[test]
fn long_chains_and_deep_brackets_fit_a_small_stack() {
    on_a_small_stack(|| {
        let chain =
            rules(20_000, |index, next| format!("r{index} ::= [a-c] r{next} \"z\" | \"x\""));
        let grammar = gbnf(&format!("root ::= r0\n{chain}r20000 ::= \"y\""));
        assert!(grammar.to_string().starts_with("root ::= "));
        assert!(accepts(&grammar, b"abxzz").unwrap() && !accepts(&grammar, b"abxz").unwrap());

        let nested = |depth| format!("{}\"b\"{}", "(\"a\" ".repeat(depth), ")?".repeat(depth));
        for (parse, head) in
            [(Grammar::gbnf as fn(&str, &Limits) -> _, "root ::="), (Grammar::lark, "start:")]
        {
            let parse = |body: String| parse(&format!("{head} {body}"), &Limits::default());
            assert!(accepts(&parse(nested(500)).unwrap(), b"aaa").unwrap());
            assert!(
                accepts(&parse(format!("\"a\"{}", "?".repeat(20_000))).unwrap(), b"a").unwrap()
            );
            let error = parse(nested(100_000)).unwrap_err();
            assert!(error.kind() == ErrorKind::Limit && error.location().is_some(), "{error}");
        }
    });
}

#[test]
fn token_terminals_print_as_sets() {
    let source = "root ::= <a> !<b> <[5,7-9]> Token(1, 2) ExcludeToken(3) TokenTagDispatch((4, x), excludes=(6))\nx ::= \"x\"";
    let expected = "root ::= token(\"<a>\") token_except(\"<b>\") token(5, 7-9) token(1, 2) token_except(3) \
                    (token_except(6, 4) | token(4) x)*\nx ::= \"x\"";
    assert_eq!(gbnf(source).to_string(), expected);
    let lark = Grammar::lark("start: <[^5]> <[*]> t\nt[max_tokens=3]: /a*/", &Limits::default());
    let expected = "root ::= token_except(5) token_except() t\nt ::= text(\"a\"*, max_tokens=3)";
    assert_eq!(lark.unwrap().to_string(), expected);
}

#[test]
fn chains_of_choices_that_start_alike_stay_small() {
    let (tag, empty) = (Grammar::token("t").unwrap(), Grammar::literal(""));
    let runs = Vec::from_iter((0..6).map(|count| Grammar::sequence(&vec![tag.clone(); count])));
    let words = ["x", "y"].map(Grammar::literal);
    let optional = |word: &Grammar| Grammar::any_of(&[empty.clone(), word.clone()]).unwrap();
    let vocabulary = ["t", "a", "x", "y", "<stop>"].map(Vec::from).to_vec();
    let masker = Masker::new(Vocabulary::new(vocabulary, &[TokenId(4)], &[], None).unwrap());
    for (options, first) in [
        (vec![tag.clone(); 6], 0b0001),
        (runs[1..].to_vec(), 0b0001),
        (vec![empty.clone(); 2], 0b0010),
        (words.iter().map(optional).collect(), 0b1110),
    ] {
        let mut parts = vec![Grammar::any_of(&options).unwrap(); 200];
        parts.push(Grammar::literal("a"));
        let (compiled, mut row) = (masker.compile(&Grammar::sequence(&parts)).unwrap(), [0]);
        compiled.matcher().fill_bitmask(&mut row).unwrap();
        assert_eq!(row, [first]);
    }
}
