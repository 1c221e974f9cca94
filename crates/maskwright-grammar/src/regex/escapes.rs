//! Reads backslash escapes and bracketed classes.

use std::mem::take;

use regex_syntax::hir::ClassUnicodeRange;

use super::flat;
use super::foreign::{SetOperator, java_class};
use super::parser::Parser;
use super::pattern::Pattern;
use crate::Result;
use crate::regular::{CharClass, Regex, classes};
use crate::side::Side;

/// What an escape means both inside brackets and outside them.
enum Item {
    /// Possibly a surrogate.
    CodePoint(u32),
    Set(CharClass),
}

impl Parser<'_> {
    /// Reads on from the backslash at `start`, outside brackets.
    pub(super) fn escaped_atom(&mut self, start: usize) -> Result<Pattern> {
        let is_octal = |digits: &[u8]| digits.iter().all(|digit| matches!(digit, b'0'..=b'7'));
        if self.eat("A") {
            Ok(Pattern::edge(Side::Start))
        } else if self.eat("Z") || self.eat("z") {
            Ok(Pattern::edge(Side::End))
        } else if self.eat("b") || self.eat("B") {
            let inside = self.source[..self.at].ends_with('B');
            Ok(Pattern::choice(vec![self.between(true, inside), self.between(false, !inside)]))
        } else if let Some(line_break) = self.any_line_break() {
            Ok(line_break)
        } else if self.eat("k<") {
            self.named_reference(start, ">")
        } else if self.rest().starts_with(|c| matches!(c, '1'..='9'))
            && !self.rest().as_bytes().get(..3).is_some_and(is_octal)
        {
            let group = self.take(2, |c| c.is_ascii_digit()).parse().unwrap_or(usize::MAX);
            self.reference(group, start)
        } else {
            Ok(flat::one_of(self.escaped_class(start)?).into())
        }
    }

    /// The places where it is as given whether a word character comes `before` and `after`.
    pub(super) fn between(&self, before: bool, after: bool) -> Pattern {
        let word = Pattern::from(Regex::class(self.word()));
        Pattern::sequence(&[
            Pattern::look(Side::Start, !before, word.clone()),
            Pattern::look(Side::End, !after, word),
        ])
    }

    /// Reads on from the `[` at `start`.
    pub(super) fn bracket(&mut self, start: usize) -> Result<CharClass> {
        let negated = self.eat("^");
        let first = self.at;
        let (mut ranges, mut sets) = (Vec::new(), Vec::new());
        // Outside ECMA-262 a class is never empty, so a `]` that comes first is a member.
        let starts_with_member = match self.rest().strip_prefix(']') {
            Some(rest) => self.is_python() || self.has_spare_closer(rest)?,
            None => true,
        };
        while (starts_with_member && self.at == first) || !self.eat("]") {
            let item_start = self.at;
            if let Some((operator, length)) = self.next_set_operator()? {
                self.at += length;
                let mut class = self.gathered(take(&mut ranges), take(&mut sets))?;
                let operand = self.set_operand()?;
                self.meter.spend(class.ranges().len() + operand.ranges().len())?;
                match operator {
                    SetOperator::Union => class.union(&operand),
                    SetOperator::Intersection => class.intersect(&operand),
                    SetOperator::Difference => class.difference(&operand),
                    SetOperator::SymmetricDifference => class.symmetric_difference(&operand),
                }
                sets.extend_from_slice(class.ranges());
                continue;
            }
            let low = self.member(start)?;
            let is_range = !self.rest().starts_with("-]")
                && self.next_set_operator()?.is_none()
                && self.eat("-");
            let high = if is_range { Some(self.member(start)?) } else { None };
            self.meter.spend(1 + sets.len() / 1024)?;
            match (low, high) {
                (Item::CodePoint(low), Some(Item::CodePoint(high))) if low <= high => {
                    ranges.extend(classes::code_points(low, high));
                }
                (Item::CodePoint(_), Some(Item::CodePoint(_))) => {
                    let found = self.since(item_start);
                    let message =
                        format!(r"the range {found} runs backwards; swap its ends or write \-");
                    return Err(self.invalid(item_start, message));
                }
                // Beside a set, as in `[\w-.]`, a hyphen is a member.
                (low, high) => {
                    let hyphen = is_range.then_some(Item::CodePoint('-'.into()));
                    for item in [Some(low), hyphen, high].into_iter().flatten() {
                        match item {
                            Item::CodePoint(code) => {
                                ranges.extend(classes::code_points(code, code))
                            }
                            Item::Set(set) => sets.extend_from_slice(set.ranges()),
                        }
                    }
                }
            }
        }
        let class = self.gathered(ranges, sets)?;
        Ok(if negated { classes::negated(class) } else { class })
    }

    /// The class of `ranges` in every case that counts, and of `sets`, which are folded already.
    fn gathered(
        &mut self,
        ranges: Vec<ClassUnicodeRange>,
        sets: Vec<ClassUnicodeRange>,
    ) -> Result<CharClass> {
        let mut class = self.folded(CharClass::new(ranges))?;
        if !sets.is_empty() {
            class.union(&CharClass::new(sets));
        }
        Ok(class)
    }

    fn member(&mut self, bracket: usize) -> Result<Item> {
        let start = self.at;
        if let Some(class) = self.posix_member()? {
            return Ok(Item::Set(class));
        } else if let Some(c) = self.collating_member() {
            return Ok(Item::CodePoint(c.into()));
        }
        match self.next() {
            Some('\\') => self.escape(start),
            Some(c) => Ok(Item::CodePoint(c.into())),
            None => {
                Err(self
                    .invalid(bracket, r"this [ is never closed; add a ], or write \[ to match one"))
            }
        }
    }

    fn word(&self) -> CharClass {
        let mut word = classes::word(self.is_python() && !self.flags.ascii);
        if !self.is_python() && self.flags.ignore_case && !self.flags.ascii {
            word.case_fold_simple();
        }
        word
    }

    fn spaces(&self) -> CharClass {
        let own = if self.is_python() { classes::PYTHON_SPACES } else { classes::ECMA_SPACES };
        let sets = [classes::ASCII_SPACES, own, classes::UNICODE_SPACES];
        classes::of(&sets[..if self.flags.ascii { 1 } else { 3 }].concat())
    }

    /// Reads on from the backslash at `start`, as a class.
    pub(super) fn escaped_class(&mut self, start: usize) -> Result<CharClass> {
        match self.escape(start)? {
            Item::CodePoint(code) => self.folded(CharClass::new(classes::code_points(code, code))),
            Item::Set(class) => Ok(class),
        }
    }

    fn escape(&mut self, start: usize) -> Result<Item> {
        let Some(letter) = self.next() else {
            return Err(
                self.invalid(start, r"the pattern ends in a backslash; write \\ to match one")
            );
        };
        let set = match letter {
            'd' | 'D' => classes::of(&[('0', '9')]),
            'w' | 'W' => self.word(),
            's' | 'S' => self.spaces(),
            'p' | 'P' => self.property(start)?,
            _ => return self.code_point(letter, start).map(Item::CodePoint),
        };
        self.meter.spend(set.ranges().len() / 4)?;
        Ok(Item::Set(if letter.is_ascii_uppercase() { classes::negated(set) } else { set }))
    }

    fn property(&mut self, start: usize) -> Result<CharClass> {
        let braced = self.eat("{");
        let name = self.take(if braced { 100 } else { 1 }, |c| c != '}');
        self.meter.spend(200)?;
        let (negated, name) = name.strip_prefix('^').map_or((false, name), |name| (true, name));
        // In a schema, `Alpha`, `Lower` and `Upper` nearly always come from Java, where they are
        // ASCII. What matches them there also matches Unicode's properties of those names.
        let class = match self.is_python() {
            true => classes::property(name).or_else(|| java_class(name)),
            false => java_class(name).or_else(|| classes::property(name)),
        };
        let is_closed = !braced || self.eat("}");
        match class.filter(|_| is_closed) {
            Some(class) if negated => self.folded(class).map(classes::negated),
            Some(class) => self.folded(class),
            None => {
                let found = self.since(start);
                let message =
                    format!(r"{found} names no Unicode property; write one such as \p{{Letter}}");
                Err(self.invalid(start, message))
            }
        }
    }

    fn code_point(&mut self, letter: char, start: usize) -> Result<u32> {
        let (python, after_letter) = (self.is_python(), self.at);
        let code = match letter {
            'a' => Some(0x07),
            'e' if !python => Some(0x1b),
            'b' => Some(0x08),
            't' => Some(0x09),
            'n' => Some(0x0a),
            'v' => Some(0x0b),
            'f' => Some(0x0c),
            'r' => Some(0x0d),
            '0'..='7' => {
                self.at -= 1;
                let most = if letter <= '3' || python { 3 } else { 2 };
                u32::from_str_radix(self.take(most, |c| c.is_digit(8)), 8)
                    .ok()
                    .filter(|&code| code < 256)
            }
            'x' | 'u' | 'U' if self.eat("{") => {
                let digits = self.take(8, |c| c.is_ascii_hexdigit());
                u32::from_str_radix(digits, 16).ok().filter(|_| self.eat("}"))
            }
            'o' if !python && self.eat("{") => {
                u32::from_str_radix(self.take(8, |c| c.is_digit(8)), 8)
                    .ok()
                    .filter(|_| self.eat("}"))
            }
            'x' => self.hexadecimal(2),
            'u' => self.hexadecimal(4).map(|unit| self.surrogate_pair(unit).unwrap_or(unit)),
            'U' => self.hexadecimal(8),
            'N' if python => {
                let message =
                    r"\N{...} is not supported; write the character itself or its \u escape";
                return Err(self.unsupported(start, message));
            }
            'c' if !python => match self.take(1, |c| c.is_ascii_alphabetic()).bytes().next() {
                Some(control) => Some(u32::from(control) % 32),
                None => {
                    self.at -= 1;
                    Some('\\'.into())
                }
            },
            _ => Some(letter.into()).filter(|_| !letter.is_ascii_alphanumeric()),
        };
        match code.filter(|&code| code <= char::MAX.into()) {
            Some(code) => Ok(code),
            None if python => {
                let found = self.since(start);
                Err(self.invalid(
                    start,
                    format!(r"{found} is not a valid escape; write \\ to match a backslash"),
                ))
            }
            // ECMA-262's Annex B: a letter that starts no escape stands for itself.
            None => {
                self.check_foreign_escape(letter, start)?;
                self.at = after_letter;
                Ok(letter.into())
            }
        }
    }

    fn hexadecimal(&mut self, length: usize) -> Option<u32> {
        let digits = self.take(length, |c| c.is_ascii_hexdigit());
        u32::from_str_radix(digits, 16).ok().filter(|_| digits.len() == length)
    }

    /// Reads the escape of a low surrogate, if one completes `high`.
    fn surrogate_pair(&mut self, high: u32) -> Option<u32> {
        classes::surrogate_pair(high, self.rest()).inspect(|_| self.at += r"\uDC00".len())
    }
}
