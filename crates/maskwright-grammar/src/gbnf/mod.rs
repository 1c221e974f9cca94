//! GBNF, in the dialects of llama.cpp and xgrammar at once.
//!
//! A rule ends where the next one starts a line, which agrees with both. The two disagree on `\x`
//! before more than two hexadecimal digits, on a dot after a name and on the names of macros, and
//! there the rest of the grammar decides.

mod macros;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::fuse::{Node, NodeId, RuleIndex, RuleOptions, Rules, Scanner};
use crate::regular::{CharClass, Regex, classes};
use crate::work::deeper;
use crate::{ErrorKind, Grammar, GrammarError, Limits, Result};

impl Grammar {
    /// The texts of the rule `root` of a GBNF grammar, as llama.cpp or xgrammar writes it.
    pub fn gbnf(text: &str, limits: &Limits) -> Result<Self> {
        let mut parser = Parser::new(text, limits)?;
        let mut root = parser.grammar();
        if parser.hex.seen_long && !parser.llama_only && (parser.xgrammar_only || root.is_err()) {
            let mut greedy = Parser::new(text, limits)?;
            greedy.hex.greedy = true;
            if let found @ Ok(_) = greedy.grammar() {
                (parser, root) = (greedy, found);
            }
        }
        match root {
            Ok(root) => parser.rules.into_grammar(root, limits),
            // What only llama.cpp tolerates is more often a mistake, such as a forgotten quote.
            // So its error stands unless the grammar works with it.
            Err(error) if error.kind() == ErrorKind::Invalid => {
                let mut tolerant = Parser::new(text, limits)?;
                tolerant.scanner.is_tolerant = true;
                let root = tolerant.grammar();
                root.and_then(|root| tolerant.rules.into_grammar(root, limits)).map_err(|_| error)
            }
            Err(error) => Err(error),
        }
    }
}

/// How `\x` is read.
struct Hex {
    greedy: bool,
    seen_long: bool,
}

struct Name {
    rule: RuleIndex,
    first_mention: usize,
    defined: bool,
}

struct Parser<'a> {
    scanner: Scanner<'a>,
    rules: Rules<'a>,
    names: FxHashMap<&'a str, Name>,
    /// The names that start a line before `::=`, known before any rule is read.
    heads: FxHashSet<&'a str>,
    hex: Hex,
    /// Whether syntax was seen that only one dialect has.
    llama_only: bool,
    xgrammar_only: bool,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, limits: &'a Limits) -> Result<Self> {
        let scanner = Scanner::new(text, limits)?;
        let heads = scanner.source.split(['\n', '\r']).filter_map(|line| line.split_once("::="));
        let heads = heads.filter_map(|(head, _)| head.split('[').next()).map(str::trim).collect();
        Ok(Self {
            heads,
            rules: Rules::new(&scanner),
            scanner,
            names: FxHashMap::default(),
            hex: Hex { greedy: false, seen_long: false },
            llama_only: false,
            xgrammar_only: false,
        })
    }

    /// Reads every rule, and returns the root.
    fn grammar(&mut self) -> Result<RuleIndex> {
        while self.skip().is_some() {
            self.rule()?;
        }
        let undefined = self.names.iter().filter(|(_, name)| !name.defined);
        if let Some((text, name)) = undefined.min_by_key(|(_, name)| name.first_mention) {
            let message = format!("rule `{}` is not defined", GrammarError::excerpt(text));
            return Err(self.scanner.invalid(name.first_mention, message));
        }
        let missing = || self.scanner.invalid(0, "there is no rule `root`; add `root ::= ...`");
        self.names.get("root").map(|name| name.rule).ok_or_else(missing)
    }

    /// Skips whitespace and comments, and returns the next character.
    fn skip(&mut self) -> Option<char> {
        loop {
            self.scanner.take_while(char::is_whitespace);
            match self.scanner.peek() {
                Some('#') => self.scanner.skip_line(),
                next => return next,
            }
        }
    }

    fn name(&mut self) -> &'a str {
        let name = self.scanner.take_while(|c| starts_name(c) || c == '.');
        self.xgrammar_only |= name.contains(['_', '.']);
        name
    }

    fn mention(&mut self, name: &'a str, at: usize) -> &mut Name {
        self.names.entry(name).or_insert_with(|| Name {
            rule: self.rules.declare(name, false),
            first_mention: at,
            defined: false,
        })
    }

    fn call(&mut self, name: &'a str, at: usize) -> NodeId {
        let rule = self.mention(name, at).rule;
        self.rules.add(Node::Call(rule))
    }

    fn rule(&mut self) -> Result<()> {
        let at = self.scanner.at;
        let name = self.name();
        self.scanner.spend(2 * Regex::NODE_STEPS)?;
        if name.is_empty() {
            return Err(self.scanner.expected("a rule, as in `name ::= ...`"));
        }
        self.skip();
        self.xgrammar_only |= self.scanner.peek() == Some('[');
        let options = RuleOptions::read(&mut self.scanner, |scanner, option| match option {
            "suffix" => Err(scanner.unsupported(scanner.at, "only Lark has `suffix`; use `lazy`")),
            _ => scanner.quoted(|scanner| self.hex.escape(scanner)).map(drop),
        })?;
        self.skip();
        if !self.scanner.eat("::=") {
            let hint = if self.scanner.peek() == Some(':') { " (is this Lark?)" } else { "" };
            return Err(self.scanner.expected(&format!("`::=`{hint}")));
        }
        let body = self.choice()?;
        // A lookahead only tells xgrammar what the callers already say.
        if self.scanner.rest().starts_with("(=") {
            self.xgrammar_only = true;
            self.group("(=")?;
        }
        let body = options.apply(&mut self.rules, body);
        let entry = self.mention(name, at);
        let rule = entry.rule;
        if std::mem::replace(&mut entry.defined, true) {
            let name = GrammarError::excerpt(name);
            let outcome = "as in llama.cpp, this definition replaces the earlier one";
            self.warn(at, &format!("rule `{name}` is defined twice; {outcome}"))?;
        }
        self.rules.define(rule, body, at);
        Ok(())
    }

    fn warn(&mut self, at: usize, message: &str) -> Result<()> {
        // Finding the line takes a pass over the source.
        self.scanner.spend(at / 64)?;
        self.rules.warn(at, message);
        Ok(())
    }

    /// Reads the name of a rule that is called. To xgrammar a dot is a part of a name, and to
    /// llama.cpp it is any character, so it belongs to the name if a rule is called so.
    fn callee(&mut self) -> &'a str {
        let (at, xgrammar_only) = (self.scanner.at, self.xgrammar_only);
        let name = self.name();
        match name.split_once('.') {
            Some((stem, _)) if self.heads.contains(stem) && !self.heads.contains(name) => {
                (self.scanner.at, self.xgrammar_only) = (at + stem.len(), xgrammar_only);
                stem
            }
            _ => name,
        }
    }

    /// Whether `name ::=` or `name[options] ::=` starts a line here.
    fn at_next_rule(&mut self) -> bool {
        let at = self.scanner.at;
        let indented = self.scanner.source[..at].trim_end_matches([' ', '\t']);
        if !indented.ends_with(['\n', '\r']) || self.name().is_empty() {
            return false;
        }
        if self.skip() == Some('[') {
            self.scanner.take_while(|c| !matches!(c, ']' | '\n'));
            self.scanner.take();
            self.skip();
        }
        let found = self.scanner.eat("::=");
        self.scanner.at = at;
        found
    }

    fn choice(&mut self) -> Result<NodeId> {
        let mut options = vec![self.sequence()?];
        while self.scanner.eat("|") {
            self.scanner.spend(1)?;
            options.push(self.sequence()?);
        }
        Ok(self.rules.choice(options))
    }

    fn sequence(&mut self) -> Result<NodeId> {
        let mut parts = Vec::new();
        while !matches!(self.skip(), None | Some('|' | ')'))
            && !self.scanner.rest().starts_with("(=")
            && !self.at_next_rule()
        {
            let mut part = self.element()?;
            loop {
                self.scanner.spend(Regex::NODE_STEPS)?;
                self.skip();
                let Some((min, max)) = self.scanner.repetition()? else { break };
                part = self.rules.repeat(part, min, max);
            }
            parts.push(part);
        }
        Ok(self.rules.sequence(parts))
    }

    fn group(&mut self, opener: &str) -> Result<NodeId> {
        let opened = self.scanner.at;
        self.scanner.enter()?;
        self.scanner.eat(opener);
        let inner = deeper(|| self.choice())?;
        self.scanner.leave(")", opened).map(|()| inner)
    }

    fn element(&mut self) -> Result<NodeId> {
        let at = self.scanner.at;
        let regex = match self.scanner.peek() {
            Some('(') => return self.group("("),
            Some('"') => Regex::literal(&self.string()?),
            Some('[') => self.class()?,
            Some('.') => {
                self.llama_only = self.scanner.eat(".");
                Regex::any_char()
            }
            Some('<' | '!') => {
                self.llama_only = true;
                let negated = self.scanner.eat("!");
                if self.scanner.peek() != Some('<') {
                    return Err(self.scanner.expected("a token, as in `!<think>` or `!<[5]>`"));
                }
                let mut set = self.scanner.tokens()?;
                set.negated ^= negated;
                return Ok(self.rules.tokens(set));
            }
            Some(c) if starts_name(c) => {
                let name = self.callee();
                return Ok(self.expand_macro(name, at)?.unwrap_or_else(|| self.call(name, at)));
            }
            _ if self.scanner.eat("::=") => {
                return Err(self.scanner.invalid(at, "each rule must start on a line of its own"));
            }
            _ => return Err(self.scanner.expected("a \"string\", a [class], a rule or a group")),
        };
        Ok(self.rules.text(regex))
    }

    fn string(&mut self) -> Result<String> {
        self.scanner.quoted(|scanner| self.hex.escape(scanner))
    }

    fn class(&mut self) -> Result<Regex> {
        let opened = self.scanner.at;
        self.scanner.take();
        let negated = self.scanner.eat("^");
        let mut ranges = Vec::new();
        while !self.scanner.eat("]") {
            let (at, low) = (self.scanner.at, self.class_member(opened)?);
            let is_range = !self.scanner.rest().starts_with("-]") && self.scanner.eat("-");
            let high = if is_range { self.class_member(opened)? } else { low };
            if !self.scanner.is_tolerant {
                self.scanner.check_range(low, high, at)?;
            } else if low > high {
                self.warn(at, "the range runs backwards, so as in llama.cpp it matches nothing")?;
            }
            ranges.extend(classes::code_points(low, high));
        }
        let class = CharClass::new(ranges);
        Ok(Regex::class(if negated { classes::negated(class) } else { class }))
    }

    fn class_member(&mut self, opened: usize) -> Result<u32> {
        match self.scanner.take() {
            Some('\n') if self.scanner.is_tolerant => Ok('\n'.into()),
            None | Some('\n') => Err(self.scanner.invalid(opened, "this class has no closing `]`")),
            Some('\\') => self.hex.escape(&mut self.scanner),
            Some(c) => Ok(c.into()),
        }
    }
}

impl Hex {
    /// Reads what follows a backslash.
    fn escape(&mut self, scanner: &mut Scanner<'_>) -> Result<u32> {
        let at = scanner.at - 1;
        Ok(match scanner.take() {
            Some('x') => {
                let digits = scanner.rest().bytes().take(3).take_while(u8::is_ascii_hexdigit);
                self.seen_long |= digits.count() == 3;
                scanner.code_point(1, if self.greedy { usize::MAX } else { 2 })?
            }
            Some('u') => scanner.code_point(4, 4)?,
            Some('U') => scanner.code_point(8, 8)?,
            Some('0') => 0,
            Some('a') => 0x07,
            Some('b') => 0x08,
            Some('t') => 0x09,
            Some('n') => 0x0a,
            Some('v') => 0x0b,
            Some('f') => 0x0c,
            Some('r') => 0x0d,
            Some('e') => 0x1b,
            Some(c) if c.is_ascii_punctuation() => c.into(),
            _ => {
                let escape = GrammarError::excerpt(&scanner.source[at..scanner.at]);
                let advice = "list the characters, or write a backslash as \\\\";
                return Err(scanner.invalid(at, format!("GBNF has no escape `{escape}`; {advice}")));
            }
        })
    }
}

fn starts_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-' || c == '_'
}
