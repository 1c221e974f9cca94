//! xgrammar's macros: `Token`, `ExcludeToken`, `Regex`, `Substring` and the two dispatchers.

use super::Parser;

use crate::fuse::NodeId;
use crate::ir::TokenSet;
use crate::regex::{self, Dialect};
use crate::regular::{Regex, classes};
use crate::{GrammarError, Result};

/// A trigger and the rule that follows it, what free text may not hold, and whether more follows.
struct Dispatch<T> {
    cases: Vec<(T, NodeId)>,
    excludes: Vec<T>,
    loops: bool,
}

impl<'a> Parser<'a> {
    /// Reads the arguments of the macro `name`, if it is one and no rule has that name.
    pub(super) fn expand_macro(&mut self, name: &str, at: usize) -> Result<Option<NodeId>> {
        if self.scanner.peek() != Some('(') || self.heads.contains(name) {
            return Ok(None);
        }
        let node = match name {
            "Token" | "ExcludeToken" => {
                let ids = self.list(|parser| parser.scanner.number())?;
                self.token_ids(ids, name == "ExcludeToken")
            }
            "Substring" => {
                let chunks = self.list(Self::string)?;
                let chunks: Vec<_> = chunks.iter().map(String::as_str).collect();
                self.rules.text(Regex::substrings(&chunks))
            }
            "Regex" => self.regex(at)?,
            "TagDispatch" => self.tag_dispatch(at)?,
            "TokenTagDispatch" => self.token_dispatch()?,
            _ => return Ok(None),
        };
        self.xgrammar_only = true;
        Ok(Some(node))
    }

    /// Reads `(item, item, ...)`.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        self.scanner.expect("(")?;
        while self.skip() != Some(')') {
            self.scanner.spend(1)?;
            items.push(item(self)?);
            self.skip();
            if !self.scanner.eat(",") {
                break;
            }
        }
        self.scanner.expect(")").map(|()| items)
    }

    /// Reads `name =`, where the name must be one of `known`.
    fn keyword(&mut self, known: &[&str]) -> Result<&'a str> {
        let (at, name) = (self.scanner.at, self.name());
        if name.is_empty() {
            return Err(self.scanner.expected("an argument"));
        }
        if !known.contains(&name) {
            let (name, known) = (GrammarError::excerpt(name), known.join("` and `"));
            let message = format!("the argument `{name}` is not supported; there are `{known}`");
            return Err(self.scanner.unsupported(at, message));
        }
        self.skip();
        self.scanner.expect("=")?;
        self.skip();
        Ok(name)
    }

    fn boolean(&mut self) -> Result<bool> {
        let value = self.scanner.eat("true");
        if value || self.scanner.eat("false") {
            return Ok(value);
        }
        Err(self.scanner.expected("`true` or `false`"))
    }

    fn token_ids(&mut self, ids: Vec<u32>, negated: bool) -> NodeId {
        let ids = ids.into_iter().map(|id| id..=id).collect();
        self.rules.tokens(TokenSet { names: Vec::new(), ids, negated })
    }

    fn regex(&mut self, at: usize) -> Result<NodeId> {
        // Without `flags`, xgrammar's dot matches a newline.
        let (mut pattern, mut flags, mut in_json) = (None, String::from("s"), false);
        self.list(|parser| {
            if pattern.is_none() {
                pattern = Some(parser.string()?);
            } else if parser.keyword(&["flags", "json_string"])? == "flags" {
                flags = parser.string()?;
            } else {
                in_json = parser.boolean()?;
            }
            Ok(())
        })?;
        let pattern = pattern.ok_or_else(|| self.scanner.invalid(at, "`Regex` needs a pattern"))?;
        let mut language = regex::parse(&pattern, Dialect::Ecma, &flags, self.scanner.limits)
            .map_err(|error| self.scanner.locate(error, at))?;
        self.scanner.spend_on(&language)?;
        if in_json {
            let unescaped = Regex::class(classes::of(classes::JSON_UNESCAPED));
            language = Regex::intersection([language, unescaped.star()]);
        }
        Ok(self.rules.text(language))
    }

    fn dispatch<T>(&mut self, trigger: fn(&mut Self) -> Result<T>) -> Result<Dispatch<T>> {
        let mut dispatch = Dispatch { cases: Vec::new(), excludes: Vec::new(), loops: true };
        self.list(|parser| {
            if parser.scanner.eat("(") {
                parser.skip();
                let trigger = trigger(parser)?;
                parser.skip();
                parser.scanner.expect(",")?;
                parser.skip();
                let (at, name) = (parser.scanner.at, parser.name());
                if name.is_empty() {
                    return Err(parser.scanner.expected("the name of a rule"));
                }
                dispatch.cases.push((trigger, parser.call(name, at)));
                parser.skip();
                parser.scanner.expect(")")?;
            } else if parser.keyword(&["excludes", "loop_after_dispatch"])? == "excludes" {
                dispatch.excludes = parser.list(trigger)?;
            } else {
                dispatch.loops = parser.boolean()?;
            }
            Ok(())
        })?;
        Ok(dispatch)
    }

    fn tag_dispatch(&mut self, at: usize) -> Result<NodeId> {
        let Dispatch { cases, excludes, loops } = self.dispatch(Self::string)?;
        let excludes: Vec<_> = excludes.iter().map(String::as_str).collect();
        let stops: Vec<_> = cases.iter().map(|case| &*case.0).chain(excludes.clone()).collect();
        if stops.contains(&"") {
            return Err(self.scanner.invalid(at, "a trigger or an excluded text cannot be empty"));
        }
        let free = Regex::avoiding(&stops);
        let first_stop =
            [Regex::sequence([free.clone(), Regex::any_char()]), Regex::avoiding(&excludes)];
        let mut calls = Vec::new();
        for (trigger, rule) in &cases {
            self.scanner.spend(stops.len())?;
            let ending = Regex::sequence([Regex::any_text(), Regex::literal(trigger)]);
            let text = Regex::intersection(first_stop.iter().cloned().chain([ending]));
            let text = self.rules.text(text);
            calls.push(self.rules.sequence([text, *rule]));
        }
        let (calls, free) = (self.rules.choice(calls), self.rules.text(free));
        if !loops {
            return Ok(self.rules.choice([calls, free]));
        }
        let calls = self.rules.repeat(calls, 0, None);
        Ok(self.rules.sequence([calls, free]))
    }

    fn token_dispatch(&mut self) -> Result<NodeId> {
        let Dispatch { cases, mut excludes, loops } =
            self.dispatch(|parser| parser.scanner.number())?;
        let mut calls = Vec::new();
        for (id, rule) in cases {
            excludes.push(id);
            let trigger = self.token_ids(vec![id], false);
            calls.push(self.rules.sequence([trigger, rule]));
        }
        let (calls, other) = (self.rules.choice(calls), self.token_ids(excludes, true));
        if loops {
            let step = self.rules.choice([other, calls]);
            return Ok(self.rules.repeat(step, 0, None));
        }
        let parts = [self.rules.repeat(other, 0, None), self.rules.repeat(calls, 0, Some(1))];
        Ok(self.rules.sequence(parts))
    }
}
