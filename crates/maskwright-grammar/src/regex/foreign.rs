//! The syntax of POSIX, Java, PCRE, .NET and Rust that turns up in patterns. Read strictly as
//! ECMA-262's Annex B or as Python has it, most of it would silently match something else.

use super::flat;
use super::parser::Parser;
use super::pattern::Pattern;
use crate::Result;
use crate::regular::{CharClass, Regex, classes};
use crate::work::deeper;

/// The ASCII class that POSIX writes `[:name:]`, and Java `\p{Name}`.
fn posix_class(name: &str) -> Option<CharClass> {
    let ranges: &[(char, char)] = match name {
        "alnum" => &[('0', '9'), ('A', 'Z'), ('a', 'z')],
        "alpha" => &[('A', 'Z'), ('a', 'z')],
        "ascii" => &[('\0', '\x7f')],
        "blank" => &[('\t', '\t'), (' ', ' ')],
        "cntrl" => &[('\0', '\x1f'), ('\x7f', '\x7f')],
        "digit" => &[('0', '9')],
        "graph" => &[('!', '~')],
        "lower" => &[('a', 'z')],
        "print" => &[(' ', '~')],
        "punct" => &[('!', '/'), (':', '@'), ('[', '`'), ('{', '~')],
        "space" => classes::ASCII_SPACES,
        "upper" => &[('A', 'Z')],
        "word" => return Some(classes::word(false)),
        "xdigit" => &[('0', '9'), ('A', 'F'), ('a', 'f')],
        _ => return None,
    };
    Some(classes::of(ranges))
}

/// What Java means by `\p{name}`, for the names that Unicode lacks or defines more widely.
pub(super) fn java_class(name: &str) -> Option<CharClass> {
    let properties: &[&str] = match name {
        "InBasicLatin" | "InBASIC_LATIN" | "IsBasicLatin" => return posix_class("ascii"),
        "InLatin-1Supplement" | "InLatin1Supplement" | "IsLatin-1Supplement" => {
            return Some(classes::of(&[('\u{80}', '\u{ff}')]));
        }
        "L1" => return Some(classes::of(&[('\0', '\u{ff}')])),
        "all" => &["Any"],
        "LD" | "javaLetterOrDigit" => &["L", "Nd"],
        "L&" => &["LC"],
        "javaLetter" => &["L"],
        "javaDigit" => &["Nd"],
        "javaAlphabetic" => &["Alphabetic"],
        "javaLowerCase" => &["Lowercase"],
        "javaUpperCase" => &["Uppercase"],
        "javaSpaceChar" => &["Z"],
        "javaWhitespace" => return posix_class("space"),
        // ECMA-262 has `digit`, `punct` and others in lower case, with Unicode's meanings.
        _ if name.starts_with(char::is_uppercase) => {
            return posix_class(&name.to_ascii_lowercase());
        }
        _ => return classes::property(name).or_else(|| posix_class(name)),
    };
    let parts: Vec<_> = properties.iter().filter_map(|name| classes::property(name)).collect();
    Some(CharClass::new(parts.iter().flat_map(CharClass::iter).copied()))
}

/// How a class in brackets is combined with the members before it.
#[derive(Clone, Copy)]
pub(super) enum SetOperator {
    Union,
    Intersection,
    Difference,
    SymmetricDifference,
}

/// What a pattern means that is still written as JavaScript's literal `/^a$/i`. Without an anchor
/// beside a slash, which no text could match, the slashes are taken to be part of it.
pub(crate) fn without_delimiters(pattern: &str) -> Option<String> {
    let (body, flags) = pattern.strip_prefix('/')?.rsplit_once('/')?;
    let is_anchored = body.starts_with('^') || (body.ends_with('$') && !body.ends_with(r"\$"));
    (is_anchored && flags.chars().all(|flag| "gimsu".contains(flag))).then(|| {
        let flags = flags.replace(['g', 'u'], "");
        if flags.is_empty() { body.into() } else { format!("(?{flags}){body}") }
    })
}

impl Parser<'_> {
    /// Reads `[:alpha:]` or `[:^alpha:]` within brackets, if one comes next.
    pub(super) fn posix_member(&mut self) -> Result<Option<CharClass>> {
        let start = self.at;
        if !self.eat("[:") {
            return Ok(None);
        }
        let (negated, name) = (self.eat("^"), self.take(16, |c| c.is_ascii_alphabetic()));
        if name.is_empty() || !self.eat(":]") {
            self.at = start;
            return Ok(None);
        }
        let Some(class) = posix_class(&name.to_ascii_lowercase()) else {
            let message = "names no POSIX class; write one such as [:alpha:] or [:digit:]";
            return Err(self.invalid(start, format!("{} {message}", self.since(start))));
        };
        let class = self.folded(class)?;
        Ok(Some(if negated { classes::negated(class) } else { class }))
    }

    /// Reads POSIX's `[.-.]` or `[=a=]` within brackets, if one comes next.
    pub(super) fn collating_member(&mut self) -> Option<char> {
        let mut next = self.rest().strip_prefix('[').filter(|_| !self.is_python())?.chars();
        let (sign, c) = (next.next().filter(|&it| it == '.' || it == '=')?, next.next()?);
        // In `[[.a.]`, the only closer is the outer class's.
        let after = next.as_str().strip_prefix(sign)?.strip_prefix(']')?;
        after.contains(']').then(|| self.at = self.source.len() - after.len()).map(|()| c)
    }

    /// Reads an atom that ECMA-262 would take for something else, if one comes next: an edge of a
    /// word, or a POSIX class that lacks its outer brackets.
    pub(super) fn foreign_atom(&mut self) -> Result<Option<Pattern>> {
        Ok(if self.is_python() {
            None
        } else if self.eat(r"\b{start}") || self.eat("[[:<:]]") {
            Some(self.between(false, true))
        } else if self.eat(r"\b{end}") || self.eat("[[:>:]]") {
            Some(self.between(true, false))
        } else if self.rest().strip_prefix("[:").is_some_and(|rest| {
            let name = rest.split(|c: char| !c.is_ascii_lowercase()).next().unwrap_or_default();
            posix_class(name).is_some() && rest[name.len()..].starts_with(":]")
        }) {
            self.posix_member()?.map(|class| flat::one_of(class).into())
        } else {
            None
        })
    }

    /// The operator and its length, if a class within the class comes next: `[a-z[0-9]]`,
    /// `[\w&&[^_]]`, `[a-z-[aeiou]]` or `[a-z--[aeiou]]`. ECMA-262 would end the outer class at the
    /// inner `]`, so an inner class is one only if the outer one's `]` would be left over.
    pub(super) fn next_set_operator(&mut self) -> Result<Option<(SetOperator, usize)>> {
        let operators = [
            ("&&", SetOperator::Intersection),
            ("--", SetOperator::Difference),
            ("~~", SetOperator::SymmetricDifference),
            ("-", SetOperator::Difference),
            ("", SetOperator::Union),
        ];
        if self.is_python() {
            return Ok(None);
        }
        for (sign, operator) in operators {
            let Some(operand) = self.rest().strip_prefix(sign) else { continue };
            let is_class = match operand.as_bytes() {
                // `[[]` is the usual way to write a bracket, and `[:` starts a POSIX class.
                [b'[', b']' | b':', ..] if sign.len() < 2 => false,
                [b'[', b'.' | b'=', _, b'.' | b'=', b']', ..] => false,
                [b'[', ..] => self.has_spare_closer(operand)?,
                [b'\\', b'p' | b'P', ..] => sign.len() == 2,
                [b'\\', b'd' | b'D' | b's' | b'S' | b'w' | b'W', ..] => sign == "&&",
                _ => false,
            };
            if is_class {
                return Ok(Some((operator, sign.len())));
            }
        }
        Ok(None)
    }

    /// Reads the class in brackets, or the escape, that follows a set operator.
    pub(super) fn set_operand(&mut self) -> Result<CharClass> {
        let start = self.at;
        if self.eat(r"\") {
            return self.escaped_class(start);
        } else if let Some(class) = self.posix_member()? {
            return Ok(class);
        }
        self.next();
        self.depth += 1;
        self.limits.check_nesting(self.depth)?;
        let class = deeper(|| self.bracket(start));
        self.depth -= 1;
        class
    }

    /// Whether `text` has an unescaped `]` that closes no `[` of its own.
    pub(super) fn has_spare_closer(&mut self, text: &str) -> Result<bool> {
        let (mut bytes, mut open) = (text.bytes(), 0);
        while let Some(byte) = bytes.next() {
            self.meter.spend(1)?;
            match byte {
                b'\\' => drop(bytes.next()),
                b'[' => open += 1,
                b']' if open == 0 => return Ok(true),
                b']' => open -= 1,
                _ => {}
            }
        }
        Ok(false)
    }

    /// Reads on from the backslash of `\R`, which is any line break, if that comes next.
    pub(super) fn any_line_break(&mut self) -> Option<Pattern> {
        (!self.is_python() && self.eat("R")).then(|| {
            let breaks =
                classes::of(&[('\n', '\r'), ('\u{85}', '\u{85}'), ('\u{2028}', '\u{2029}')]);
            flat::unite([Regex::literal("\r\n"), Regex::class(breaks)]).into()
        })
    }

    /// Reads `\Q...\E`, if it comes next, and returns the text that it quotes.
    pub(super) fn quoted_text(&mut self) -> Option<String> {
        let rest = self.rest().strip_prefix(r"\Q").filter(|_| !self.is_python())?;
        let text = rest.split(r"\E").next().unwrap_or_default();
        self.at += r"\Q".len() + text.len();
        self.eat(r"\E");
        Some(text.into())
    }

    /// Refuses an escape that ECMA-262 reads as a letter, and other dialects in different ways.
    pub(super) fn check_foreign_escape(&self, letter: char, start: usize) -> Result<()> {
        let meaning = match letter {
            'h' | 'H' => "a space in PCRE and Java, but a hexadecimal digit in Ruby",
            'i' | 'I' | 'C' => "a character of a name in XML Schema",
            'g' | 'G' | 'K' | 'N' | 'Q' | 'R' | 'V' | 'X' => "an escape of PCRE or Java",
            'm' | 'M' => "an edge of a word in PostgreSQL",
            'U' => "a character in Python and Rust, if eight hexadecimal digits follow",
            _ => return Ok(()),
        };
        let message = format!(
            r"\{letter} is the letter {letter} in ECMA-262, and {meaning}; write what is meant"
        );
        Err(self.unsupported(start, message))
    }
}
