//! A cursor over a grammar's source, and the pieces of syntax that GBNF and Lark have in common.

use super::Refusals;
use crate::ir::TokenSet;
use crate::regular::{Regex, classes};
use crate::work::Meter;
use crate::{GrammarError, Limits, Location, Result};

pub(crate) struct Scanner<'a> {
    pub source: &'a str,
    /// The offset of the next character.
    pub at: usize,
    pub limits: &'a Limits,
    /// Whether to take what llama.cpp does: raw line breaks in literals, and backward ranges.
    pub is_tolerant: bool,
    pub refusals: Refusals,
    meter: Meter,
    depth: usize,
}

impl<'a> Scanner<'a> {
    /// Skips a byte order mark, so that it does not count as a column.
    pub fn new(source: &'a str, limits: &'a Limits) -> Result<Self> {
        limits.check_source(source)?;
        let source = source.strip_prefix('\u{feff}').unwrap_or(source);
        let (meter, refusals) = (Meter::normalization(limits), Refusals::default());
        let scanner = Self { source, at: 0, limits, is_tolerant: false, refusals, meter, depth: 0 };
        if source.as_bytes().iter().take(8).any(|&byte| byte == 0) {
            return Err(scanner.invalid(0, "the text looks like UTF-16; save it as UTF-8"));
        }
        Ok(scanner)
    }

    pub fn rest(&self) -> &'a str {
        &self.source[self.at..]
    }

    pub fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    pub fn take(&mut self) -> Option<char> {
        self.peek().inspect(|c| self.at += c.len_utf8())
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.rest().starts_with(text);
        self.at += if found { text.len() } else { 0 };
        found
    }

    pub fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.find(|c| !wanted(c)).unwrap_or(rest.len());
        self.at += length;
        &rest[..length]
    }

    pub fn skip_spaces(&mut self) {
        self.take_while(|c| c == ' ' || c == '\t');
    }

    pub fn skip_line(&mut self) {
        self.take_while(|c| c != '\n' && c != '\r');
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub fn expected(&self, what: &str) -> GrammarError {
        let found = match self.rest().lines().next() {
            None => "the end of the text".into(),
            Some("") => "the end of the line".into(),
            Some(line) => format!("`{}`", GrammarError::excerpt(line)),
        };
        self.invalid(self.at, format!("expected {what}, but found {found}"))
    }

    pub fn invalid(&self, at: usize, message: impl Into<String>) -> GrammarError {
        self.locate(GrammarError::invalid(message), at)
    }

    pub fn unsupported(&self, at: usize, message: impl Into<String>) -> GrammarError {
        self.locate(GrammarError::unsupported(message), at)
    }

    pub fn locate(&self, error: GrammarError, at: usize) -> GrammarError {
        error.in_text(self.source, at)
    }

    /// Places an error from a pattern or a schema that starts at offset `at`.
    pub fn locate_within(&self, error: GrammarError, at: usize) -> GrammarError {
        match (error.location(), Location::in_text(self.source, at)) {
            (
                Some(&Location::Text { line: down, column: right }),
                Location::Text { line, column },
            ) => {
                let column = if down == 1 { column + right - 1 } else { right };
                error.at(Location::Text { line: line + down - 1, column })
            }
            (_, start) => GrammarError::new(error.kind(), error.to_string()).at(start),
        }
    }

    pub fn spend(&mut self, steps: usize) -> Result<()> {
        self.meter.spend(steps)
    }

    /// Counts a pattern, which was read under a meter of its own.
    pub fn spend_on(&mut self, pattern: &Regex) -> Result<()> {
        self.spend(pattern.size().min(self.limits.normalization_work / 100))
    }

    /// Notes that a bracket opens here.
    pub fn enter(&mut self) -> Result<()> {
        self.depth += 1;
        self.limits.check_nesting(self.depth).map_err(|error| self.locate(error, self.at))
    }

    /// Takes the `closer` of the bracket that opened at offset `opened`.
    pub fn leave(&mut self, closer: &str, opened: usize) -> Result<()> {
        self.depth -= 1;
        if self.eat(closer) {
            return Ok(());
        }
        let expected = self.expected(&format!("`{closer}` to close this bracket"));
        Err(self.locate(expected, opened))
    }

    /// Gives up the rest of the line, and the brackets that are open.
    pub fn abandon_line(&mut self) {
        self.skip_line();
        self.depth = 0;
    }

    pub fn is_nested(&self) -> bool {
        self.depth > 0
    }

    pub fn number(&mut self) -> Result<u32> {
        let at = self.at;
        match self.take_while(|c| c.is_ascii_digit()) {
            "" => Err(self.expected("a number")),
            digits => digits.parse().ok().filter(|&number| number < u32::MAX).ok_or_else(|| {
                self.invalid(at, format!("the number is too large; the most is {}", u32::MAX - 1))
            }),
        }
    }

    /// Reads `*`, `+`, `?`, `{m}`, `{m,}`, `{,n}` or `{m,n}`, if one comes next.
    pub fn repetition(&mut self) -> Result<Option<(u32, Option<u32>)>> {
        let at = self.at;
        for (sign, bounds) in [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))] {
            if self.eat(sign) {
                return Ok(Some(bounds));
            }
        }
        if !self.eat("{") {
            return Ok(None);
        }
        self.skip_spaces();
        let min = if self.peek() == Some(',') { 0 } else { self.number()? };
        self.skip_spaces();
        let mut max = Some(min);
        if self.eat(",") {
            self.skip_spaces();
            let open = self.eat("-1") || self.peek() == Some('}');
            max = if open { None } else { Some(self.number()?) };
            self.skip_spaces();
        }
        self.expect("}")?;
        self.check_range(min, max.unwrap_or(min), at)?;
        Ok(Some((min, max)))
    }

    pub fn check_range(&self, low: u32, high: u32, at: usize) -> Result<()> {
        if low > high {
            return Err(self.invalid(at, "the range runs backwards; write its lower end first"));
        }
        Ok(())
    }

    /// Reads a code point of `least` to `most` hexadecimal digits, joining a surrogate pair.
    pub fn code_point(&mut self, least: usize, most: usize) -> Result<u32> {
        let count = self.rest().bytes().take(most).take_while(u8::is_ascii_hexdigit).count();
        let code = u32::from_str_radix(&self.rest()[..count], 16).unwrap_or(u32::MAX);
        if count < least {
            return Err(self.expected(&format!("{least} hexadecimal digits")));
        }
        if code > u32::from(char::MAX) {
            return Err(self.invalid(self.at, "the escape lies past U+10FFFF, the last character"));
        }
        self.at += count;
        let pair = classes::surrogate_pair(code, self.rest());
        Ok(pair.inspect(|_| self.at += r"\uDC00".len()).unwrap_or(code))
    }

    /// Reads a text in double quotes. `escape` reads what follows a backslash.
    pub fn quoted(&mut self, mut escape: impl FnMut(&mut Self) -> Result<u32>) -> Result<String> {
        let (opened, mut text) = (self.at, String::new());
        self.expect("\"")?;
        loop {
            let at = self.at;
            text.push(match self.take() {
                None => return Err(self.invalid(opened, "this string has no closing quote")),
                Some('"') => return Ok(text),
                // A file that was saved on Windows means the same.
                Some('\r') if self.is_tolerant && self.eat("\n") => '\n',
                Some('\n' | '\r') if !self.is_tolerant => {
                    let message = "this string does not close on its line; write a newline as \\n";
                    return Err(self.invalid(opened, message));
                }
                Some('\\') => char::from_u32(escape(self)?)
                    .ok_or_else(|| self.invalid(at, "a lone surrogate is not a character"))?,
                Some(c) => c,
            });
        }
    }

    /// Reads `<name>`, `<[5,7-9]>`, `<[^5]>` or `<[*]>`.
    pub fn tokens(&mut self) -> Result<TokenSet> {
        let (opened, mut set) = (self.at, TokenSet::default());
        if self.eat("<[*]>") {
            return Ok(TokenSet { negated: true, ..set });
        }
        if !self.eat("<[") {
            self.take_while(|c| !matches!(c, '>' | '\n' | '\r'));
            if !self.eat(">") {
                return Err(self.invalid(opened, "this token's name has no closing `>`"));
            }
            set.names.push(self.source[opened..self.at].into());
            return Ok(set);
        }
        set.negated = self.eat("^");
        loop {
            self.skip_spaces();
            let (at, low) = (self.at, self.number()?);
            let high = if self.eat("-") { self.number()? } else { low };
            self.check_range(low, high, at)?;
            set.ids.push(low..=high);
            self.skip_spaces();
            if !self.eat(",") {
                return self.expect("]>").map(|()| set);
            }
        }
    }
}
