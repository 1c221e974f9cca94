//! Reads backslash escapes and bracketed classes.

use super::parser::Parser;
use super::pattern::Pattern;
use super::{classes, flat};
use crate::Result;
use crate::regular::{CharClass, Regex};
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
            let word = Pattern::from(Regex::class(self.word()));
            let inside = self.source[..self.at].ends_with('B');
            let case = |before: bool| {
                Pattern::sequence(&[
                    Pattern::look(Side::Start, !before, word.clone()),
                    Pattern::look(Side::End, before != inside, word.clone()),
                ])
            };
            Ok(Pattern::choice(vec![case(true), case(false)]))
        } else if self.eat("k<") {
            self.named_reference(start, ">")
        } else if self.rest().starts_with(|c| matches!(c, '1'..='9'))
            && !self.rest().as_bytes().get(..3).is_some_and(is_octal)
        {
            let group = self.take(2, |c| c.is_ascii_digit()).parse().unwrap_or(usize::MAX);
            self.reference(group, start)
        } else {
            let class = match self.escape(start)? {
                Item::CodePoint(code) => {
                    self.folded(CharClass::new(classes::code_points(code, code)))?
                }
                Item::Set(class) => class,
            };
            Ok(flat::one_of(class).into())
        }
    }

    /// Reads on from the `[` at `start`.
    pub(super) fn bracket(&mut self, start: usize) -> Result<CharClass> {
        let negated = self.eat("^");
        let first = self.at;
        let (mut ranges, mut sets) = (Vec::new(), Vec::new());
        // In Python a class is never empty, so a `]` that comes first is a member.
        while (self.is_python() && self.at == first) || !self.eat("]") {
            let item_start = self.at;
            let low = self.member(start)?;
            let is_range = !self.rest().starts_with("-]") && self.eat("-");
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
        let mut class = self.folded(CharClass::new(ranges))?;
        if !sets.is_empty() {
            class.union(&CharClass::new(sets));
        }
        Ok(if negated { classes::negated(class) } else { class })
    }

    fn member(&mut self, bracket: usize) -> Result<Item> {
        let start = self.at;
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
        match classes::property(name).filter(|_| !braced || self.eat("}")) {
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
            'a' if python => Some(0x07),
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
            'x' | 'u' if self.eat("{") => {
                let digits = self.take(8, |c| c.is_ascii_hexdigit());
                u32::from_str_radix(digits, 16).ok().filter(|_| self.eat("}"))
            }
            'x' => self.hexadecimal(2),
            'u' => self.hexadecimal(4).map(|unit| self.surrogate_pair(unit).unwrap_or(unit)),
            'U' if python => self.hexadecimal(8),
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
