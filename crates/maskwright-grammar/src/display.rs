//! A grammar as rules for people to read, in a notation close to GBNF. It is not meant to be
//! parsed.
//!
//! Whatever is large and used twice is written once, under a name, so the text grows with the
//! grammar's size in memory and not with its expansion.

use std::collections::VecDeque;
use std::fmt::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Grammar;
use crate::ir::{Definition, Expr, ExprId, Members, RuleId, TokenSet};
use crate::regular::{CharClass, Escapes, Graph, Regex, Shape, Spelling, Terminal, Window};
use crate::work::deeper;

/// A shared regular expression of this size gets a name.
const NAMED_SIZE: usize = 24;
/// The ranges of a class that are shown. Unicode's properties have hundreds.
const SHOWN_RANGES: usize = 16;

/// How tightly the surroundings bind.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Choice,
    Intersection,
    Sequence,
    Operand,
}

#[derive(Clone, Copy)]
enum Part<'a> {
    Expr(&'a Definition, ExprId),
    Rule(&'a Definition, RuleId),
    Regex(&'a Regex),
}

#[derive(PartialEq, Eq, Hash)]
enum Identity<'a> {
    Expr(*const Definition, ExprId),
    Rule(*const Definition, RuleId),
    Regex(&'a Regex),
}

impl<'a> Part<'a> {
    fn root(grammar: &'a Grammar) -> Self {
        Self::Expr(grammar.definition(), grammar.definition().root)
    }

    fn identity(self) -> Identity<'a> {
        match self {
            Self::Expr(definition, id) => Identity::Expr(definition, id),
            Self::Rule(definition, id) => Identity::Rule(definition, id),
            Self::Regex(regex) => Identity::Regex(regex),
        }
    }

    fn is_small(self) -> bool {
        match self {
            Self::Expr(definition, id) => match &definition[id] {
                Expr::Literal(text) | Expr::Markup(text) => text.len() < 4 * NAMED_SIZE,
                Expr::Terminal(terminal) => terminal.language.size() < NAMED_SIZE,
                Expr::Choice(options) => options.is_empty(),
                expr => matches!(expr, Expr::Call(_) | Expr::Mark(_) | Expr::Token(_)),
            },
            Self::Rule(..) => false,
            Self::Regex(regex) => regex.size() < NAMED_SIZE,
        }
    }
}

#[derive(Default)]
struct Printer<'a> {
    text: String,
    seen: FxHashSet<Identity<'a>>,
    shared: FxHashSet<Identity<'a>>,
    names: FxHashMap<Identity<'a>, String>,
    /// How many parts have asked for each name.
    namesakes: FxHashMap<String, usize>,
    unwritten: VecDeque<Part<'a>>,
}

impl fmt::Display for Grammar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The first pass only finds what is shared.
        let mut first = Printer::default();
        first.grammar(self)?;
        let mut second = Printer { shared: first.shared, ..Printer::default() };
        second.grammar(self)?;
        f.write_str(second.text.trim_end())
    }
}

impl Write for Printer<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.text.write_str(text)
    }
}

impl<'a> Printer<'a> {
    fn grammar(&mut self, grammar: &'a Grammar) -> fmt::Result {
        let definition = grammar.definition();
        match definition[definition.root] {
            Expr::Call(rule) => self.name(Part::Rule(definition, rule), "root"),
            _ => self.name(Part::root(grammar), "root"),
        };
        while let Some(part) = self.unwritten.pop_front() {
            write!(self.text, "{} ::= ", self.names[&part.identity()])?;
            self.contents(part, Binding::Choice)?;
            self.write_str("\n")?;
        }
        Ok(())
    }

    fn name(&mut self, part: Part<'a>, wish: &str) -> String {
        let name = self.names.entry(part.identity()).or_insert_with(|| {
            self.unwritten.push_back(part);
            let plain = |c: char| if c.is_alphanumeric() || c == '-' { c } else { '_' };
            let name: String = wish.chars().take(60).map(plain).collect();
            let count = self.namesakes.entry(name.clone()).or_default();
            *count += 1;
            if *count == 1 && !name.is_empty() { name } else { format!("{name}.{count}") }
        });
        name.clone()
    }

    fn part(&mut self, part: Part<'a>, binding: Binding) -> fmt::Result {
        let wish = match part {
            Part::Rule(definition, rule) => &definition[rule].name,
            _ if part.is_small()
                || !self.shared.contains(&part.identity()) && self.seen.insert(part.identity()) =>
            {
                return deeper(|| self.contents(part, binding));
            }
            _ => {
                self.shared.insert(part.identity());
                "part"
            }
        };
        let name = self.name(part, wish);
        self.write_str(&name)
    }

    fn contents(&mut self, part: Part<'a>, binding: Binding) -> fmt::Result {
        match part {
            Part::Rule(definition, id) => {
                self.part(Part::Expr(definition, definition[id].body), binding)
            }
            Part::Expr(definition, id) => self.expr(definition, id, binding),
            Part::Regex(regex) => self.regex(regex, binding),
        }
    }

    fn expr(&mut self, definition: &'a Definition, id: ExprId, binding: Binding) -> fmt::Result {
        let part = |id: &ExprId| Part::Expr(definition, *id);
        match &definition[id] {
            Expr::Literal(text) => write!(self, "{}", Quoted(text)),
            Expr::Terminal(terminal) => self.terminal(terminal, binding),
            Expr::Token(set) => self.tokens(set),
            Expr::Markup(text) => write!(self, "markup({})", Quoted(text)),
            Expr::IfToken { name, present, absent } => {
                write!(self, "if_token({}, ", Quoted(name))?;
                self.part(part(present), Binding::Choice)?;
                self.write_str(", ")?;
                self.part(part(absent), Binding::Choice)?;
                self.write_str(")")
            }
            Expr::Sequence(parts) => self.list(parts.iter().map(part), Binding::Sequence, binding),
            Expr::Choice(options) => self.list(options.iter().map(part), Binding::Choice, binding),
            Expr::Repeat { body, min, max } => self.repeat(part(body), *min, *max, binding),
            Expr::Members(members) => self.members(definition, members),
            Expr::Call(rule) => self.part(Part::Rule(definition, *rule), binding),
            Expr::Mark(mark) => write!(self, "mark({})", mark.0),
            Expr::Embed(grammar) => self.part(Part::root(grammar), binding),
        }
    }

    fn regex(&mut self, regex: &'a Regex, binding: Binding) -> fmt::Result {
        let operands = regex.shape().operands().map(Part::Regex);
        match regex.shape() {
            Shape::Literal(text) => write!(self, "{}", Quoted(text)),
            Shape::Class(class) => self.class(class),
            Shape::Sequence(_) => self.list(operands, Binding::Sequence, binding),
            Shape::Choice(_) => self.list(operands, Binding::Choice, binding),
            Shape::Intersection(_) => self.list(operands, Binding::Intersection, binding),
            Shape::Repeat { body, min, max } => self.repeat(Part::Regex(body), *min, *max, binding),
            Shape::Complement(body) => {
                self.write_str("not(")?;
                self.part(Part::Regex(body), Binding::Choice)?;
                self.write_str(")")
            }
            Shape::Graph(graph) => self.graph(graph),
            Shape::Spans(spans) => {
                let mut text = spans.sources().flatten().flat_map(str::chars);
                let mut shown = String::from_iter(text.by_ref().take(60));
                shown.extend(text.next().map(|_| '…'));
                write!(self, "spans_of({})", Quoted(&shown))
            }
            Shape::Multiple(modulus) => write!(self, "multiple_of({modulus})"),
        }
    }

    fn list(
        &mut self,
        parts: impl Iterator<Item = Part<'a>>,
        kind: Binding,
        binding: Binding,
    ) -> fmt::Result {
        let mut parts = parts.peekable();
        let (separator, if_empty) = match kind {
            Binding::Choice => (" | ", "nothing"),
            Binding::Intersection => (" & ", ".*"),
            _ => (" ", "\"\""),
        };
        if parts.peek().is_none() {
            return self.write_str(if_empty);
        }
        self.write_str(if binding > kind { "(" } else { "" })?;
        while let Some(part) = parts.next() {
            self.part(part, kind)?;
            self.write_str(if parts.peek().is_some() { separator } else { "" })?;
        }
        self.write_str(if binding > kind { ")" } else { "" })
    }

    fn repeat(
        &mut self,
        body: Part<'a>,
        min: u32,
        max: Option<u32>,
        binding: Binding,
    ) -> fmt::Result {
        let (open, close) = if binding == Binding::Operand { ("(", ")") } else { ("", "") };
        self.write_str(open)?;
        self.part(body, Binding::Operand)?;
        match (min, max) {
            (0, None) => write!(self, "*{close}"),
            (1, None) => write!(self, "+{close}"),
            (0, Some(1)) => write!(self, "?{close}"),
            _ => write!(self, "{}{close}", Bounds(Window::new(min, max))),
        }
    }

    fn terminal(&mut self, terminal: &'a Terminal, binding: Binding) -> fmt::Result {
        let language = Part::Regex(&terminal.language);
        let (kind, escapes) = match terminal.spelling {
            Spelling::Utf8 if terminal.length == Window::ANY && terminal.max_tokens.is_none() => {
                return self.part(language, binding);
            }
            Spelling::Utf8 => ("text", ""),
            Spelling::SingleQuoted(_) => ("single_quoted_string", ""),
            Spelling::Json(Escapes::Any) => ("json_string", ""),
            Spelling::Json(Escapes::NonAscii) => ("json_string", ", escapes=non_ascii"),
            Spelling::Json(Escapes::Canonical) => ("json_string", ", escapes=canonical"),
        };
        write!(self, "{kind}(")?;
        self.part(language, Binding::Choice)?;
        if terminal.length != Window::ANY {
            write!(self, ", length={}", Bounds(terminal.length))?;
        }
        if let Some(max_tokens) = terminal.max_tokens {
            write!(self, ", max_tokens={max_tokens}")?;
        }
        write!(self, "{escapes})")
    }

    fn tokens(&mut self, set: &TokenSet) -> fmt::Result {
        let names = set.names.iter().map(|name| Quoted(name).to_string());
        let ids = set.ids.iter().map(|ids| match (ids.start(), ids.end()) {
            (low, high) if low == high => low.to_string(),
            (low, high) => format!("{low}-{high}"),
        });
        let kind = if set.negated { "token_except" } else { "token" };
        write!(self, "{kind}({})", names.chain(ids).collect::<Vec<_>>().join(", "))
    }

    fn members(&mut self, definition: &'a Definition, members: &'a Members) -> fmt::Result {
        let need = |required| if required { "required" } else { "optional" };
        write!(self, "members({}", if members.ordered { "in order" } else { "in any order" })?;
        self.write_str(if members.distinct { ", distinct" } else { "" })?;
        let count = Window::new(members.min, members.max);
        if count != Window::ANY {
            write!(self, ", count={}", Bounds(count))?;
        }
        self.write_str(", separator=")?;
        self.part(Part::Expr(definition, members.separator), Binding::Choice)?;
        for member in &members.declared {
            write!(self, ",\n    {} {} ", need(member.required), Quoted(&member.key))?;
            self.part(Part::Expr(definition, member.value), Binding::Sequence)?;
        }
        for other in &members.others {
            write!(self, ",\n    {} others ", need(other.required))?;
            self.terminal(&other.key, Binding::Operand)?;
            self.write_str(" ")?;
            self.part(Part::Expr(definition, other.value), Binding::Sequence)?;
        }
        self.write_str(")")
    }

    fn graph(&mut self, graph: &'a Graph) -> fmt::Result {
        self.write_str("automaton(")?;
        for (index, state) in graph.iter().enumerate() {
            write!(self, "\n    {index}:{}", if state.accepting { " end;" } else { "" })?;
            for (label, target) in &state.edges {
                self.write_str(" ")?;
                self.part(Part::Regex(label), Binding::Sequence)?;
                write!(self, " -> {target};")?;
            }
        }
        self.write_str(")")
    }

    fn class(&mut self, class: &CharClass) -> fmt::Result {
        let mut class = class.clone();
        let negated = class.ranges().last().is_some_and(|range| range.end() == char::MAX);
        if negated {
            class.negate();
            if class.ranges().is_empty() {
                return self.write_str(".");
            }
        }
        self.write_str(if negated { "[^" } else { "[" })?;
        for range in class.iter().take(SHOWN_RANGES) {
            write_char(self, range.start(), "\\]^-")?;
            if range.end() != range.start() {
                self.write_str("-")?;
                write_char(self, range.end(), "\\]^-")?;
            }
        }
        match class.ranges().len().saturating_sub(SHOWN_RANGES) {
            0 => self.write_str("]"),
            hidden => write!(self, " and {hidden} more ranges]"),
        }
    }
}

struct Quoted<'a>(&'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("\"")?;
        self.0.chars().try_for_each(|c| write_char(f, c, "\\\""))?;
        f.write_str("\"")
    }
}

struct Bounds(Window);

impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Window { min, max: u32::MAX } => write!(f, "{{{min},}}"),
            Window { min, max } if min == max => write!(f, "{{{min}}}"),
            Window { min, max } => write!(f, "{{{min},{max}}}"),
        }
    }
}

fn write_char(out: &mut impl Write, c: char, special: &str) -> fmt::Result {
    match c {
        _ if special.contains(c) => write!(out, "\\{c}"),
        '\t' | '\n' | '\r' => write!(out, "{}", c.escape_default()),
        ' '..='~' => out.write_char(c),
        _ if c.escape_debug().len() == 1 => out.write_char(c),
        '\0'..='\u{ffff}' => write!(out, "\\u{:04x}", u32::from(c)),
        _ => write!(out, "\\U{:08x}", u32::from(c)),
    }
}
