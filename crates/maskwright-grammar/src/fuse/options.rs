//! The options in brackets after a rule's name, such as `[max_tokens=20, lazy]`.

use super::{NodeId, Rules, Scanner, Trim};
use crate::{GrammarError, Result};

/// The options that bear on a rule's language.
#[derive(Clone, Debug, Default)]
pub(crate) struct RuleOptions {
    at: usize,
    lazy: bool,
    max_chars: Option<u32>,
    max_tokens: Option<u32>,
}

impl RuleOptions {
    /// Reads the options, if a bracket comes next. `value` reads the text or the pattern that
    /// follows the named option.
    pub fn read<'a>(
        scanner: &mut Scanner<'a>,
        mut value: impl FnMut(&mut Scanner<'a>, &str) -> Result<()>,
    ) -> Result<Self> {
        let mut options = Self { at: scanner.at, ..Self::default() };
        if !scanner.eat("[") {
            return Ok(options);
        }
        loop {
            scanner.skip_spaces();
            let at = scanner.at;
            let name = scanner.take_while(|c| c.is_ascii_alphanumeric() || c == '_');
            scanner.skip_spaces();
            let assigned = scanner.eat("=");
            scanner.skip_spaces();
            match (name, assigned) {
                ("lazy", false) => options.lazy = true,
                ("max_chars", true) => options.max_chars = Some(scanner.number()?),
                ("max_tokens", true) => options.max_tokens = Some(scanner.number()?),
                ("capture", false) => {}
                ("capture" | "stop_capture", true) => value(scanner, name)?,
                ("suffix", true) => {
                    options.lazy = true;
                    value(scanner, name)?;
                }
                _ => {
                    scanner.refusals.defer(refuse(scanner, name, at))?;
                    match scanner.peek() {
                        Some('"' | '/') => value(scanner, name)?,
                        _ => drop(scanner.take_while(|c| !matches!(c, ',' | ']' | '\n'))),
                    }
                }
            }
            scanner.skip_spaces();
            if !scanner.eat(",") {
                return scanner.expect("]").map(|()| options);
            }
        }
    }

    pub fn change_language(&self) -> bool {
        self.lazy || self.max_chars.is_some() || self.max_tokens.is_some()
    }

    /// The texts of `body` that the options leave.
    pub fn apply(&self, rules: &mut Rules<'_>, mut body: NodeId) -> NodeId {
        let Self { at, lazy, max_chars, max_tokens } = *self;
        if lazy {
            body = rules.trim(Trim::Shortest, vec![body], at);
        }
        if max_chars.or(max_tokens).is_some() {
            body = rules.trim(Trim::Bounded { max_chars, max_tokens }, vec![body], at);
        }
        body
    }
}

fn refuse(scanner: &Scanner<'_>, name: &str, at: usize) -> GrammarError {
    let message = match name {
        "" => return scanner.expected("the name of a rule option"),
        "lazy" => return scanner.invalid(at, "`lazy` takes no value"),
        "max_chars" | "max_tokens" | "stop_capture" | "suffix" => return scanner.expected("`=`"),
        "stop" => {
            "`stop` removes text from the output, which a mask cannot do; use `suffix`".into()
        }
        "temperature" => "a mask cannot set `temperature`; remove it, and set the sampler's".into(),
        _ => {
            format!("the rule option `{}` is not supported; remove it", GrammarError::excerpt(name))
        }
    };
    scanner.unsupported(at, message)
}
