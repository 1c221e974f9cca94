//! Random vocabularies and grammars. They share a few characters, so that tokens often fit.

use maskwright_grammar::Grammar;
use maskwright_grammar::ir::{
    Builder, Declared, Expr, ExprId, Mark, Members, Other, RuleId, TokenSet,
};
use maskwright_grammar::regular::{Escapes, GraphState, Regex, Spelling, Terminal, Window};

use crate::{Dice, Kind, Tokens};

/// Characters of each length in UTF-8, and some that JSON escapes.
pub(crate) const CHARACTERS: &str = "abca0 1,b7\"\\\né€😀/\u{1f}'";
const ESCAPES: [&str; 8] =
    ["\\\"", "\\n", "\\\\", "\\u00", "\\u00e9", "\\ud83d", "\\uDE00", "\\u20AC"];
const SPECIAL: [&str; 3] = ["<s>", "<t>", "<s>b"];
const STOP: [&str; 2] = ["<end>", "<eot>"];

fn character(dice: &mut Dice) -> char {
    dice.pick(&CHARACTERS.chars().collect::<Vec<_>>())
}

fn text(dice: &mut Dice, least: usize, most: usize) -> String {
    dice.several(least, most, character).into_iter().collect()
}

/// About `count` longer tokens beside the single bytes, of which a few may be missing. Tokens may
/// start or end inside a character, some are empty or equal, and a few are long runs.
pub fn tokens(dice: &mut Dice, count: usize) -> Tokens {
    let missing = if dice.one_in(3) {
        dice.several(1, 3, |dice| dice.pick(b"c7\\u\"\x80\xa9\xe2\x9fdE"))
    } else {
        Vec::new()
    };
    let padding = dice.pick(&[0, 1, 40]);
    let dice = &mut dice.spawn(32 * count + 2048);
    let bytes = (0..=u8::MAX).filter(|byte| !missing.contains(byte)).map(|byte| vec![byte]);
    let longer = (0..count).map(|_| {
        if dice.one_in(24) {
            let run = dice.pick(&["a", "b", "ab", "0", "a,", "é"]).repeat(2 + dice.below(11));
            return (run + &text(dice, 0, 2)).into_bytes();
        }
        let lettered = count > 1000 && !dice.one_in(3);
        let pieces = dice.several(1, 5, |dice| match dice.below(8) {
            1.. if lettered => dice.pick(b"abcdexyzQ ").escape_ascii().to_string(),
            7 => dice.pick(&ESCAPES).into(),
            _ => character(dice).into(),
        });
        let mut bytes = pieces.concat().into_bytes();
        bytes.truncate(bytes.len() - usize::from(dice.one_in(6)));
        bytes.split_off(usize::from(dice.one_in(6) && !bytes.is_empty()))
    });
    let mut texts: Vec<_> = bytes.chain(longer).collect();
    texts.retain(|text| text.len() != 1 || !missing.contains(&text[0]));
    texts.extend(["", "ab", "ab", "<s", "xx"].map(Vec::from));
    let mut entries: Vec<_> = texts.into_iter().map(|text| (Kind::Ordinary, text)).collect();
    entries.extend(SPECIAL.map(|name| (Kind::Special, name.into())));
    entries.extend(STOP.map(|name| (Kind::Stop, name.into())));
    for index in 1..entries.len() {
        entries.swap(index, dice.below(index + 1));
    }
    Tokens { entries, padding }
}

fn class(dice: &mut Dice) -> Regex {
    match dice.below(8) {
        0 => Regex::ranges([('a', 'c')]),
        1 => Regex::ranges([('a', 'z')]),
        2 => Regex::ranges([('0', '9')]),
        3 => Regex::any_char(),
        4 => Regex::ranges([('\0', '!'), ('#', '['), (']', char::MAX)]),
        5 => Regex::ranges([('\0', '`'), ('c', 'è'), ('ê', '😀')]),
        _ => Regex::ranges(dice.several(1, 3, |dice| {
            let low = character(dice);
            (low, if dice.one_in(3) { character(dice) } else { low })
        })),
    }
}

fn bounds(dice: &mut Dice) -> (u32, Option<u32>) {
    match dice.below(6) {
        0 | 1 => (0, None),
        2 => (0, Some(1)),
        3 => (1, None),
        _ => {
            let min = dice.pick(&[0, 1, 2, 3, 7]);
            (min, dice.pick(&[Some(0), Some(1), Some(2), Some(6), None]).map(|more| min + more))
        }
    }
}

/// Any shape but [`Regex::multiple`], which only some terminals may have.
fn regex(dice: &mut Dice, depth: usize) -> Regex {
    let operand = |dice: &mut Dice| regex(dice, depth - 1);
    match dice.below(if depth == 0 { 2 } else { 13 }) {
        0 => Regex::literal(&text(dice, 0, 3)),
        1 => class(dice),
        2..=4 => Regex::sequence(dice.several(2, 3, operand)),
        5 | 6 => Regex::choice(dice.several(2, 3, operand)),
        7 | 8 => {
            let (min, max) = bounds(dice);
            class(dice).repeat(min, max)
        }
        9 => {
            let (min, max) = bounds(dice);
            operand(dice).repeat(min, max)
        }
        10 => {
            let (wide, other) = (Regex::choice([class(dice), operand(dice)]).star(), operand(dice));
            Regex::intersection([wide, if dice.one_in(2) { other } else { other.complement() }])
        }
        11 => Regex::sequence([class(dice).star(), operand(dice), Regex::any_text()]).complement(),
        _ => {
            let count = 1 + dice.below(3);
            Regex::graph(dice.several(count, count, |dice| GraphState {
                accepting: !dice.one_in(2),
                edges: dice.several(0, 3, |dice| (operand(dice), dice.below(count) as u32)),
            }))
        }
    }
}

/// Repeats with counts around the lengths of the longest tokens.
fn counted(dice: &mut Dice, depth: usize) -> Regex {
    let parts = dice.several(1, 2, |dice| {
        let body = match dice.below(6) {
            0 => Regex::literal(dice.pick(&["a", "ab", "a,", "é"])),
            1 if depth > 0 => counted(dice, depth - 1),
            2 => Regex::choice([class(dice), regex(dice, 0)]),
            _ => class(dice),
        };
        let min = if dice.one_in(3) { dice.below(30) } else { dice.below(2) } as u32;
        let max = (!dice.one_in(6)).then(|| min + dice.below(20) as u32);
        Regex::sequence([body.repeat(min, max), Regex::literal(&text(dice, 0, 1))])
    });
    if dice.one_in(4) { Regex::choice(parts) } else { Regex::sequence(parts) }
}

fn terminal(dice: &mut Dice) -> Terminal {
    let escapes = [Escapes::Any, Escapes::Canonical, Escapes::NonAscii];
    let spelling = match dice.below(12) {
        9..=11 => Spelling::Json(dice.pick(&escapes)),
        8 => Spelling::SingleQuoted(dice.pick(&escapes)),
        _ => Spelling::Utf8,
    };
    let language = match dice.below(10) {
        6 if dice.one_in(2) => counted(dice, 0),
        7 => {
            let needle = Regex::literal(&text(dice, 1, 3));
            let holding = Regex::sequence([Regex::any_text(), needle, Regex::any_text()]);
            if dice.one_in(2) { holding } else { holding.complement() }
        }
        8 => Regex::any_text(),
        9 if spelling == Spelling::Utf8 => {
            let digits = Regex::sequence([Regex::ranges([('0', '9')]).plus(), regex(dice, 1)]);
            Regex::intersection([digits, Regex::multiple(dice.pick(&[3, 4, 7, 10]))])
        }
        _ => regex(dice, 2),
    };
    let (min, max) = if dice.one_in(3) { bounds(dice) } else { (0, None) };
    Terminal::new(language, spelling, Window::new(min, max))
}

struct Writer<'a> {
    builder: Builder,
    rules: Vec<RuleId>,
    /// Without them, only what GBNF can say is written.
    tokens: Option<&'a Tokens>,
    /// Marks stay out of rules, where a cycle could pass one any number of times at one place.
    in_root: bool,
    /// Whether the grammar is written to test marks. Each then has text beside it, since the engine
    /// does not count the times round a loop that read nothing.
    is_marked: bool,
}

/// A grammar with any kind of expression, for `tokens`.
pub fn grammar(dice: &mut Dice, tokens: &Tokens) -> Grammar {
    let mut writer = Writer::new(dice, Some(tokens));
    let mut root = writer.expr(dice, 3);
    if dice.one_in(6) {
        let endings = dice.several(1, 2, |dice| {
            let stop = writer.builder.add(Expr::Markup(dice.pick(&STOP).into()));
            let last = writer.expr(dice, 0);
            writer.builder.sequence([last, stop])
        });
        let ending = writer.builder.choice(endings);
        root = writer.builder.sequence([root, ending]);
    }
    writer.builder.finish(root)
}

/// A grammar with many marks.
pub fn marked_grammar(dice: &mut Dice, tokens: &Tokens) -> Grammar {
    let mut writer = Writer { is_marked: true, ..Writer::new(dice, Some(tokens)) };
    let root = writer.expr(dice, 2);
    writer.builder.finish(root)
}

/// A grammar whose outputs can go on for ever, through lists, calls and marks.
pub fn endless_grammar(dice: &mut Dice, tokens: &Tokens) -> Grammar {
    let mut writer = Writer { is_marked: true, ..Writer::new(dice, Some(tokens)) };
    let parts = [writer.members(dice, 0), writer.expr(dice, 1), writer.builder.literal("~")];
    let round = writer.builder.sequence(parts);
    let root = writer.builder.repeat(round, 1, None);
    writer.builder.finish(root)
}

/// Terminals that can end almost anywhere, next to each other in a counted or an endless loop, and
/// brackets that may be the same on both sides.
pub fn ambiguous_grammar(dice: &mut Dice) -> Grammar {
    let mut builder = Builder::default();
    let (rule, (min, max)) = (builder.rule("item"), bounds(dice));
    let item = builder.call(rule);
    let items = builder.repeat(item, min.min(3), max.map(|max| max + 2));
    let options = dice.several(2, 4, |dice| {
        if dice.one_in(2) {
            let (min, max) = dice.pick(&[(1, None), (1, None), (1, Some(3)), (2, Some(5))]);
            return builder.terminal(Terminal::text(class(dice).repeat(min, max)));
        }
        let [open, close] =
            [(); 2].map(|()| builder.literal(dice.pick(&["a", "a", "b", "ab", ",", ""])));
        builder.sequence([open, dice.pick(&[item, items]), close])
    });
    let body = builder.choice(options);
    builder.define(rule, body);
    builder.finish(items)
}

/// One terminal with distant counts, and what may follow it within a token.
pub fn counted_grammar(dice: &mut Dice) -> Grammar {
    let mut builder = Builder::default();
    let parts = [counted(dice, 1), regex(dice, 1)].map(|it| builder.terminal(Terminal::text(it)));
    let root = builder.sequence(parts);
    builder.finish(root)
}

/// Rules over literals and single characters, often recursive at one end. Its text is GBNF.
pub fn plain_grammar(dice: &mut Dice) -> Grammar {
    let mut writer = Writer::new(dice, None);
    let parts =
        dice.several(
            1,
            3,
            |dice| if dice.one_in(3) { writer.expr(dice, 2) } else { writer.call(dice) },
        );
    let root = writer.builder.sequence(parts);
    writer.builder.finish(root)
}

impl<'a> Writer<'a> {
    fn new(dice: &mut Dice, tokens: Option<&'a Tokens>) -> Self {
        let mut builder = Builder::default();
        let rules = (0..=dice.below(4)).map(|index| builder.rule(&format!("r{index}"))).collect();
        let mut writer = Self { builder, rules, tokens, in_root: false, is_marked: false };
        // Calls mostly stand at the same end throughout, as they do in an automaton.
        let habit = dice.below(4);
        for rule in writer.rules.clone() {
            let mut options = dice.several(0, 2, |dice| {
                let depth = dice.below(3);
                let (part, call) = (writer.expr(dice, depth), writer.call(dice));
                let parts = match if dice.one_in(4) { dice.below(5) } else { habit } {
                    0 => vec![part, call],
                    1 => vec![call, part],
                    2 => vec![part, writer.builder.optional(call)],
                    3 => vec![part, call, writer.expr(dice, 0)],
                    _ => vec![call, part, writer.call(dice)],
                };
                writer.builder.sequence(parts)
            });
            if options.is_empty() || !dice.one_in(6) {
                options.push(writer.expr(dice, 1));
            }
            let body = writer.builder.choice(options);
            writer.builder.define(rule, body);
        }
        Self { in_root: true, ..writer }
    }

    fn call(&mut self, dice: &mut Dice) -> ExprId {
        self.builder.call(dice.pick(&self.rules))
    }

    fn expr(&mut self, dice: &mut Dice, depth: usize) -> ExprId {
        let expr = self.unmarked_expr(dice, depth);
        if !self.is_marked || dice.one_in(2) {
            return expr;
        }
        let mark = self.builder.add(Expr::Mark(Mark(dice.below(4) as u32)));
        let letters = self.builder.terminal(Terminal::text(Regex::ranges([('a', 'c')]).plus()));
        let text = if dice.one_in(3) { letters } else { self.builder.literal(&text(dice, 1, 2)) };
        self.builder.sequence(dice.pick(&[
            [mark, text, expr],
            [expr, text, mark],
            [text, mark, expr],
        ]))
    }

    fn unmarked_expr(&mut self, dice: &mut Dice, depth: usize) -> ExprId {
        match (dice.below(if depth == 0 { 6 } else { 15 }), self.tokens) {
            (0 | 1, _) => self.builder.literal(&text(dice, 0, 3)),
            (2..=5, None) => self.builder.terminal(Terminal::text(class(dice))),
            (2..=4, _) => self.builder.terminal(terminal(dice)),
            (5, Some(tokens)) => self.rare_leaf(dice, tokens),
            (6 | 7, _) => self.call(dice),
            (8 | 9, _) => {
                let parts = dice.several(2, 4, |dice| self.expr(dice, depth - 1));
                self.builder.sequence(parts)
            }
            (10, Some(_)) if dice.one_in(3) => {
                let options = dice.several(5, 8, |dice| {
                    let tag = dice.pick(&["<s>", "<s>a", "<s><t>", "<s><t>", "<s><t>b", "<t>"]);
                    let parts = [self.builder.add(Expr::Markup(tag.into())), self.expr(dice, 0)];
                    self.builder.sequence(parts)
                });
                self.builder.choice(options)
            }
            (10 | 11, _) => {
                let options = dice.several(2, 4, |dice| self.expr(dice, depth - 1));
                self.builder.choice(options)
            }
            (14, Some(_)) => self.members(dice, depth - 1),
            _ => {
                let (body, (min, max)) = (self.expr(dice, depth - 1), bounds(dice));
                self.builder.repeat(body, min, max)
            }
        }
    }

    fn rare_leaf(&mut self, dice: &mut Dice, tokens: &Tokens) -> ExprId {
        let expr = match dice.below(8) {
            0 if self.in_root && !self.is_marked => Expr::Mark(Mark(dice.below(3) as u32)),
            1 => Expr::Markup(
                [&*text(dice, 0, 1), dice.pick(&["<s>", "<t><s>", "<u>"]), &text(dice, 0, 1)]
                    .concat()
                    .into(),
            ),
            2 => Expr::IfToken {
                name: dice.pick(&["<t>", "<u>", "xx"]).into(),
                present: self.expr(dice, 0),
                absent: self.expr(dice, 0),
            },
            3 => {
                let mut inner = Writer::new(dice, None);
                let root = inner.call(dice);
                Expr::Embed(inner.builder.finish(root))
            }
            4 => {
                let language = if dice.one_in(2) { regex(dice, 2) } else { class(dice).star() };
                Expr::Terminal(Terminal {
                    max_tokens: Some(1 + dice.below(4) as u32),
                    ..Terminal::text(language)
                })
            }
            5 => return Builder::NOTHING,
            _ => {
                let names = dice.several(0, 2, |dice| dice.pick(&["<s>", "<t>", "xx"]).into());
                let mut ids = dice.several(0, 2, |dice| {
                    let first = dice.below(tokens.entries.len() - 4) as u32;
                    first..=first + dice.below(4) as u32
                });
                ids.retain(|ids| tokens.ids(Kind::Stop).all(|stop| !ids.contains(&stop)));
                Expr::Token(Box::new(TokenSet { names, ids, negated: dice.one_in(3) }))
            }
        };
        self.builder.add(expr)
    }

    fn members(&mut self, dice: &mut Dice, depth: usize) -> ExprId {
        let mut keys =
            dice.several(0, 4, |dice| dice.pick(&["a", "b", "ab", "\"a\"", "\"é\"", "0,", "c"]));
        let mut seen = Vec::new();
        keys.retain(|key| {
            !seen.contains(key) && {
                seen.push(*key);
                true
            }
        });
        let declared = keys.into_iter().map(|key| Declared {
            key: key.into(),
            value: self.expr(dice, depth),
            required: dice.one_in(3),
            movable: matches!(key, "b" | "0,"),
        });
        let declared = declared.collect();
        let others = dice.several(0, 2, |dice| {
            let letters = Regex::ranges([('a', 'c')]);
            let string = |escapes, max| {
                Terminal::new(Regex::any_text(), Spelling::Json(escapes), Window::new(0, max))
            };
            let (key, endless) = match dice.below(6) {
                0 => (Terminal::text(letters.plus()), true),
                1 => (string(Escapes::Canonical, None), true),
                2 => (string(Escapes::NonAscii, Some(2)), true),
                3 => (Terminal::text(Regex::ranges([('a', 'b')]).repeat(1, Some(2))), false),
                4 => (Terminal::text(letters), false),
                _ => (Terminal::text(Regex::sequence([class(dice), regex(dice, 1)])), false),
            };
            Other { key, value: self.expr(dice, depth), required: endless && dice.one_in(4) }
        });
        let separator = if dice.one_in(3) { self.expr(dice, 0) } else { self.builder.literal(",") };
        let min = dice.pick(&[0, 0, 1, 2, 4]);
        let max = dice.pick(&[None, None, Some(0), Some(1), Some(3)]).map(|more| min + more);
        let (ordered, distinct) = (dice.one_in(2), dice.one_in(2));
        self.builder.add(Expr::Members(Box::new(Members {
            declared,
            others,
            separator,
            ordered,
            distinct,
            any_member_order: false,
            min,
            max,
        })))
    }
}
