//! Marks where the oracle's random grammars do not put them.

use maskwright::{Grammar, Masker, Matcher, Symbol, TokenId, Vocabulary};
use maskwright_grammar::ir::{Builder, Expr, Mark};

const TAG: TokenId = TokenId(2);

fn matcher(grammar: &Grammar) -> Matcher {
    let tokens = ["a", "b", "<tag>", "<stop>"].map(Vec::from).to_vec();
    let vocabulary = Vocabulary::new(tokens, &[TokenId(3)], &[TAG], None).unwrap();
    Masker::new(vocabulary).compile(grammar).unwrap().matcher()
}

fn mask(matcher: &mut Matcher) -> u32 {
    let mut row = [0];
    matcher.fill_bitmask(&mut row).unwrap();
    row[0]
}

#[test]
fn a_mark_before_a_left_recursion_ends() {
    let mut builder = Builder::default();
    let rule = builder.rule("r");
    let longer = [builder.add(Expr::Mark(Mark(0))), builder.call(rule), builder.literal("b")];
    let options = [builder.sequence(longer), builder.literal("a")];
    let (body, root) = (builder.choice(options), builder.call(rule));
    builder.define(rule, body);

    let matcher = &mut matcher(&builder.finish(root));
    assert_eq!(mask(matcher), 0b0001);
    for byte in [b"a", b"b", b"b"] {
        assert!(matcher.accept_bytes(byte).unwrap());
        assert_eq!(mask(matcher), 0b1010);
    }
}

#[test]
fn branches_that_start_with_one_token_keep_their_marks() {
    let branch = |label, text| {
        let tag = Grammar::token("<tag>").unwrap();
        Grammar::sequence(&[tag.clone(), tag, Grammar::mark(label), Grammar::literal(text)])
    };
    let texts = (1..).zip(["a", "ba", "bba", "bbba", "bbbb"]);
    let branches = Vec::from_iter(texts.clone().map(|(label, text)| branch(label, text)));
    let grammar = Grammar::any_of(&branches).unwrap();
    for (label, text) in texts {
        let matcher = &mut matcher(&grammar);
        assert!(matcher.accept_token(TAG).unwrap() && matcher.accept_token(TAG).unwrap());
        assert_eq!(mask(matcher), 0b0011);
        assert!(matcher.accept_bytes(text.as_bytes()).unwrap());
        assert_eq!(matcher.settled(0).unwrap().marks, [(label, 0)]);
    }
}

#[test]
fn of_two_parses_the_earlier_branch_decides_the_marks() {
    let (tag, b) = (Grammar::token("<tag>").unwrap(), Grammar::literal("b"));
    let mut branches = Vec::from_iter(
        (1..6).map(|len| Grammar::sequence(&[tag.clone(), Grammar::literal(&"a".repeat(len))])),
    );
    branches.push(Grammar::sequence(&[Grammar::mark(1), tag.clone(), b.clone()]));
    branches.push(Grammar::sequence(&[tag, Grammar::mark(2), b]));
    let matcher = &mut matcher(&Grammar::any_of(&branches).unwrap());
    for token in [TAG, TokenId(1), TokenId(3)] {
        assert!(matcher.accept_token(token).unwrap());
    }
    assert_eq!(matcher.settled(0).unwrap().marks, [(1, 0)]);
}

#[test]
fn a_path_to_a_mark_rules_out_longer_names() {
    let name = |text, label| {
        Grammar::sequence(&[Grammar::literal(text), Grammar::mark(label), Grammar::literal("b")])
    };
    let matcher = &mut matcher(&Grammar::any_of(&[name("a", 1), name("aa", 2)]).unwrap());
    let path = |text: &str| Some(Vec::from_iter(text.bytes().map(Symbol::Byte)));
    assert_eq!(matcher.path_to_mark(&[1], &[2], false).unwrap(), path("a"));
    assert_eq!(matcher.path_to_mark(&[1], &[2], true).unwrap(), path("ab"));
    assert_eq!(matcher.path_to_mark(&[2], &[1], true).unwrap(), path("aa"));
    assert!(matcher.accept_bytes(b"ab").unwrap());
    assert_eq!(matcher.path_to_mark(&[2], &[], true).unwrap(), None);
}
