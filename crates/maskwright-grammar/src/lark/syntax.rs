//! Reads Lark's notation into definitions whose names are not yet resolved.

use rustc_hash::FxHashMap;

use super::{bundled, inline, literal};
use crate::fuse::{Node, NodeId, RuleOptions, Rules, Scanner};
use crate::ir::Builder;
use crate::regular::Regex;
use crate::work::deeper;
use crate::{GrammarError, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ItemId(pub usize);

#[derive(Clone)]
pub(super) enum Item<'a> {
    Text(literal::Text),
    /// What may stand in a rule but not in a terminal, and what to call it.
    Whole(NodeId, &'static str),
    /// A name and, for a template, its arguments.
    Name(&'a str, Vec<ItemId>),
    Sequence(Vec<ItemId>),
    Choice(Vec<ItemId>),
    Intersection(Vec<ItemId>),
    Complement(ItemId),
    Repeat(ItemId, u32, Option<u32>),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Definition<'a> {
    pub at: usize,
    pub parameters: Vec<&'a str>,
    pub options: RuleOptions,
    pub priority: i64,
    pub suffix: Option<ItemId>,
    /// The first, and one more for each `%extend`.
    pub bodies: Vec<ItemId>,
    /// The library and the name there, if it was imported.
    pub import: Option<(&'a str, &'a str)>,
}

/// `%override` or `%extend`, and the name and definition after it.
type Change<'a> = (&'a str, (&'a str, Definition<'a>));

pub(super) struct Syntax<'a> {
    pub scanner: Scanner<'a>,
    pub rules: Rules<'a>,
    /// Each with its offset in the source.
    pub items: Vec<(Item<'a>, usize)>,
    pub definitions: FxHashMap<&'a str, Definition<'a>>,
    pub ignored: Vec<ItemId>,
    /// Whether the text is split as a lexer would split it.
    pub longest_match: bool,
}

pub(super) fn is_terminal(name: &str) -> bool {
    name.trim_start_matches('_').starts_with(|c: char| c.is_ascii_uppercase())
}

impl<'a> Syntax<'a> {
    pub fn read(scanner: Scanner<'a>) -> Result<Self> {
        let rules = Rules::new(&scanner);
        let (items, definitions, ignored) = Default::default();
        let mut syntax = Self { scanner, rules, items, definitions, ignored, longest_match: true };
        // These apply last, so that they may stand before what they change.
        let mut changes = Vec::new();
        let mut is_broken = false;
        while let Some(next) = syntax.skip(true) {
            // What is left of a refused statement may hold more to refuse.
            let read = match is_broken && syntax.scanner.eat("|") {
                true => syntax.choice().map(drop),
                false => syntax.statement(next, &mut changes),
            };
            is_broken = read.is_err();
            if let Err(error) = read {
                syntax.scanner.refusals.defer(error)?;
                syntax.scanner.abandon_line();
            }
        }
        for (directive, (name, change)) in changes {
            syntax
                .change(directive, name, change)
                .or_else(|it| syntax.scanner.refusals.defer(it))?;
        }
        Ok(syntax)
    }

    /// Reads a definition or a directive, which starts with `next`.
    fn statement(&mut self, next: char, changes: &mut Vec<Change<'a>>) -> Result<()> {
        let at = self.scanner.at;
        let directive = if next == '%' { self.directive() } else { "" };
        match directive {
            "" => {
                let (name, definition) = self.definition()?;
                self.define(name, definition)?;
            }
            "%override" | "%extend" => changes.push((directive, self.definition()?)),
            "%ignore" => {
                let item = self.choice()?;
                self.ignored.push(item);
            }
            "%import" => self.import()?,
            "%longest_match" => {
                self.longest_match = self.scanner.eat("true");
                if !self.longest_match && !self.scanner.eat("false") {
                    return Err(self.scanner.expected("`true` or `false`"));
                }
            }
            "%llguidance" => inline::check_settings(&mut self.scanner)?,
            _ => return Err(self.refuse(directive, at)),
        }
        match self.skip(false) {
            None | Some('\n' | '\r') => Ok(()),
            _ => Err(self.scanner.expected("the end of the line")),
        }
    }

    /// The text that `item` is, or that is all of the terminal which it names.
    pub fn text(&self, item: ItemId) -> Option<&literal::Text> {
        let item = match &self.items[item.0].0 {
            Item::Name(name, _) => match self.definitions.get(name)?.bodies[..] {
                [only] => only,
                _ => return None,
            },
            _ => item,
        };
        if let Item::Text(text) = &self.items[item.0].0 { Some(text) } else { None }
    }

    /// Skips spaces and comments, and returns the next character. Lines only end outside brackets.
    fn skip(&mut self, past_lines: bool) -> Option<char> {
        let past_lines = past_lines || self.scanner.is_nested();
        loop {
            self.scanner
                .take_while(|c| c.is_whitespace() && (past_lines || !matches!(c, '\n' | '\r')));
            let rest = self.scanner.rest();
            if rest.starts_with('#') || rest.starts_with("//") {
                self.scanner.skip_line();
            } else if !self.scanner.eat("\\\n") && !self.scanner.eat("\\\r\n") {
                return self.scanner.peek();
            }
        }
    }

    fn eat(&mut self, text: &str) -> bool {
        self.skip(false);
        self.scanner.eat(text)
    }

    fn directive(&mut self) -> &'a str {
        let at = self.scanner.at;
        self.scanner.take();
        self.scanner.take_while(|c| c.is_ascii_alphabetic() || c == '_');
        let directive = &self.scanner.source[at..self.scanner.at];
        self.skip(false);
        directive
    }

    fn refuse(&self, feature: &str, at: usize) -> GrammarError {
        let message = match feature {
            "%declare" => {
                "`%declare` needs a post-lexer, which masks cannot run; define the terminal"
            }
            "%lark" => "a nested `%lark` grammar is not supported; move its rules into this one",
            "@" => "`@` names a grammar that is not here; move its rules into this one",
            "%if" | "::" => "parametric rules are not supported; write a rule for each value",
            _ => {
                let directive = GrammarError::excerpt(feature);
                return self.scanner.invalid(at, format!("`{directive}` cannot stand here"));
            }
        };
        self.scanner.unsupported(at, message)
    }

    /// Takes the place of a `feature` that is refused, so that the rest can still be read.
    fn stand_in(&self, feature: &str, at: usize) -> Result<Item<'a>> {
        self.scanner.refusals.defer(self.refuse(feature, at)).map(|()| Item::Sequence(Vec::new()))
    }

    fn name(&mut self) -> Result<&'a str> {
        if !self.skip(false).is_some_and(|c| c.is_ascii_alphabetic() || c == '_') {
            return Err(self.scanner.expected("a name"));
        }
        let name = self.scanner.take_while(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        let kept = name.trim_end_matches('-');
        self.scanner.at -= name.len() - kept.len();
        Ok(kept)
    }

    /// Reads `item, item, ...` in brackets, after the first bracket.
    fn list<T>(&mut self, closer: &str, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let opened = self.scanner.at - 1;
        self.scanner.enter()?;
        let mut items = vec![deeper(|| item(self))?];
        while self.eat(",") {
            items.push(deeper(|| item(self))?);
        }
        self.scanner.leave(closer, opened).map(|()| items)
    }

    fn import(&mut self) -> Result<()> {
        let at = self.scanner.at;
        let library = if self.scanner.peek() == Some('.') { "" } else { self.name()? };
        if !bundled::LIBRARIES.contains(&library) {
            let message = "only `common`, `python` and `unicode` can be imported, as no file is \
                           read; paste the rules in";
            return Err(self.scanner.unsupported(at, message));
        }
        let names = if self.eat("(") {
            self.list(")", Self::name)?.into_iter().map(|name| (name, name)).collect()
        } else {
            self.scanner.expect(".")?;
            let name = self.name()?;
            vec![(name, if self.eat("->") { self.name()? } else { name })]
        };
        for (name, alias) in names {
            let Some((pattern, priority)) = bundled::pattern(library, name) else {
                let name = GrammarError::excerpt(name);
                self.scanner.refusals.defer(match library == "python" && !is_terminal(&name) {
                    true => self.scanner.unsupported(at, format!(
                        "of the rules of `python`, only `name`, `number` and `string` can be imported; paste `{name}` in"
                    )),
                    false => self.scanner.invalid(at, format!("`{library}` has no `{name}`")),
                })?;
                continue;
            };
            let import = Some((library, name));
            if self.definitions.get(alias).is_none_or(|known| known.import != import) {
                let text = literal::Text::pattern(&pattern, "", self.scanner.limits)?;
                let bodies = vec![self.add(Item::Text(text), at)?];
                self.define(
                    alias,
                    Definition { at, bodies, import, priority, ..Definition::default() },
                )?;
            }
        }
        Ok(())
    }

    fn define(&mut self, name: &'a str, definition: Definition<'a>) -> Result<()> {
        let at = definition.at;
        if self.definitions.insert(name, definition).is_some() {
            let name = GrammarError::excerpt(name);
            let message = format!("`{name}` is defined twice; use `%extend` or `%override`");
            return Err(self.scanner.invalid(at, message));
        }
        Ok(())
    }

    fn change(&mut self, directive: &str, name: &'a str, change: Definition<'a>) -> Result<()> {
        let problem = match self.definitions.get_mut(name) {
            None => "is not defined",
            Some(known) if directive == "%override" => {
                *known = change;
                return Ok(());
            }
            Some(known) if known.parameters != change.parameters => "has other parameters",
            Some(_) if change.options.change_language() => "keeps its own options",
            Some(known) => {
                known.bodies.extend(change.bodies);
                return Ok(());
            }
        };
        let name = GrammarError::excerpt(name);
        Err(self.scanner.invalid(change.at, format!("`{directive}` fails: `{name}` {problem}")))
    }

    /// Modifiers and aliases only shape parse trees, so they are dropped.
    fn definition(&mut self) -> Result<(&'a str, Definition<'a>)> {
        let at = self.scanner.at;
        self.scanner.take_while(|c| c == '?' || c == '!');
        let name = self.name()?;
        let parameters = if self.eat("{") { self.list("}", Self::name)? } else { Vec::new() };
        let mut suffix = None;
        let options = RuleOptions::read(&mut self.scanner, |scanner, option| {
            let item = match scanner.peek() {
                Some('"' | '/') => Item::Text(literal::read(scanner)?),
                _ => match scanner.take_while(|c| c.is_ascii_alphanumeric() || c == '_') {
                    "" => return Err(scanner.expected("a string, a pattern or a terminal")),
                    name => Item::Name(name, Vec::new()),
                },
            };
            if option == "suffix" {
                suffix = Some(item);
            }
            Ok(())
        })?;
        let suffix = suffix.map(|item| self.add(item, at)).transpose()?;
        let mut priority = 0;
        if self.eat(".") {
            let sign =
                if self.scanner.take_while(|c| c == '-' || c == '+') == "-" { -1 } else { 1 };
            priority = sign * i64::from(self.scanner.number()?);
        }
        if self.skip(false).is_some() && self.scanner.rest().starts_with("::=") {
            return Err(self.scanner.expected("`:` (is this GBNF?)"));
        }
        if self.scanner.eat("::") {
            return Err(self.refuse("::", at));
        }
        self.scanner.expect(":")?;
        let bodies = vec![self.choice()?];
        Ok((name, Definition { at, parameters, options, priority, suffix, bodies, import: None }))
    }

    fn add(&mut self, item: Item<'a>, at: usize) -> Result<ItemId> {
        self.scanner.spend(Regex::NODE_STEPS)?;
        self.items.push((item, at));
        Ok(ItemId(self.items.len() - 1))
    }

    fn join(
        &mut self,
        items: Vec<ItemId>,
        kind: fn(Vec<ItemId>) -> Item<'a>,
        at: usize,
    ) -> Result<ItemId> {
        if let [only] = items[..] { Ok(only) } else { self.add(kind(items), at) }
    }

    fn choice(&mut self) -> Result<ItemId> {
        let (at, mut options) = (self.scanner.at, Vec::new());
        loop {
            let mut operands = vec![self.sequence()?];
            let operator = self.scanner.at;
            while self.eat("&") {
                operands.push(self.sequence()?);
            }
            options.push(self.join(operands, Item::Intersection, operator)?);
            if self.eat("->") {
                self.name()?;
            }
            let line_end = self.scanner.at;
            if self.skip(true) != Some('|') {
                self.scanner.at = line_end;
                self.skip(false);
                return self.join(options, Item::Choice, at);
            }
            self.scanner.take();
        }
    }

    fn sequence(&mut self) -> Result<ItemId> {
        let (at, mut parts) = (self.scanner.at, Vec::new());
        while !matches!(
            self.skip(false),
            None | Some('\n' | '\r' | '|' | '&' | ')' | ']' | '}' | ',' | '-')
        ) {
            let mut part = self.atom()?;
            while let Some((min, max)) = self.repetition()? {
                part = self.add(Item::Repeat(part, min, max), at)?;
            }
            parts.push(part);
        }
        self.join(parts, Item::Sequence, at)
    }

    /// Whether `opener` comes next, and then a count.
    fn at_count(&self, opener: char) -> bool {
        let is_count = |rest: &str| rest.starts_with(|c: char| c.is_ascii_digit() || c == ',');
        self.scanner.rest().strip_prefix(opener).is_some_and(|rest| is_count(rest.trim_start()))
    }

    fn repetition(&mut self) -> Result<Option<(u32, Option<u32>)>> {
        self.skip(false);
        if !self.at_count('~') {
            return self.scanner.repetition();
        }
        let at = self.scanner.at;
        self.scanner.take();
        self.skip(false);
        let min = self.scanner.number()?;
        let max =
            if self.eat("..") && self.skip(false).is_some() { self.scanner.number()? } else { min };
        self.scanner.check_range(min, max, at).map(|()| Some((min, Some(max))))
    }

    fn atom(&mut self) -> Result<ItemId> {
        let (next, at) = (self.skip(false), self.scanner.at);
        let item = match next {
            Some('"' | '/') => Item::Text(literal::read(&mut self.scanner)?),
            Some('(' | '[') => {
                self.scanner.enter()?;
                let optional = self.scanner.take() == Some('[');
                let inner = deeper(|| self.choice())?;
                self.scanner.leave(if optional { "]" } else { ")" }, at)?;
                if !optional {
                    return Ok(inner);
                }
                Item::Repeat(inner, 0, Some(1))
            }
            Some('~') => {
                self.scanner.take();
                Item::Complement(deeper(|| self.atom())?)
            }
            Some('<') => Item::Whole(self.rules.tokens(self.scanner.tokens()?), "a token"),
            Some('%') => match self.directive() {
                "%json" => {
                    let expr = inline::json(&mut self.scanner, &mut self.rules.builder).or_else(
                        |error| self.scanner.refusals.defer(error).map(|()| Builder::EMPTY),
                    )?;
                    Item::Whole(self.rules.add(Node::Finished(expr)), "`%json`")
                }
                "%regex" => Item::Text(inline::substring(&mut self.scanner)?.into()),
                "%lark" => {
                    let mut depth = 0;
                    while let Some(c) = self.scanner.take() {
                        depth += i32::from(c == '{') - i32::from(c == '}');
                        if depth == 0 {
                            break;
                        }
                    }
                    self.stand_in("%lark", at)?
                }
                directive => return Err(self.refuse(directive, at)),
            },
            Some('@') => {
                self.scanner.take_while(|c| c.is_ascii_alphanumeric() || "@_-".contains(c));
                self.stand_in("@", at)?
            }
            Some(c) if c.is_ascii_alphabetic() || c == '_' => {
                let name = self.name()?;
                if self.eat("::") {
                    return Err(self.refuse("::", at));
                }
                let is_template = !self.at_count('{') && self.eat("{");
                Item::Name(name, if is_template { self.list("}", Self::choice)? } else { vec![] })
            }
            _ => return Err(self.scanner.expected("a \"string\", a /pattern/, a name or a group")),
        };
        self.add(item, at)
    }
}
