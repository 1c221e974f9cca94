//! The special tokens that servers' tags leave inside a regex or in free text.
//!
//! Servers assume that a special token matches as its name's bytes anywhere. Here control tokens
//! are not text, so each place where a server's tag counts on that is given its tokens by name.

use super::Translator;
use super::node::{Node, Token};
use crate::Result;
use crate::ir::{Builder, Expr, ExprId};
use crate::regular::{Regex, Shape, Terminal};
use crate::work::deeper;

/// The tokens that Harmony's header still needs after its recipient.
const HEADER: [&str; 3] = ["<|channel|>", "<|constrain|>", "<|message|>"];
/// For the trigger of a call, the tokens that its family writes in the free text before one:
/// Cohere's models put markers around a plan or an answer, and Llama may announce a call.
const BEFORE_TRIGGERS: [(&str, &[&str]); 3] = [
    ("<|START_ACTION|>", &COHERE),
    ("<cofl:tool_calls>", &COHERE),
    ("{\"name\"", &["<|python_tag|>"]),
];
const COHERE: [&str; 6] = [
    "<|START_THINKING|>",
    "<|END_THINKING|>",
    "<|START_RESPONSE|>",
    "<|END_RESPONSE|>",
    "<|START_TEXT|>",
    "<|END_TEXT|>",
];

impl Translator<'_> {
    /// For Harmony's built-in tools, vLLM lets `any_text` stand for all that follows `to=`. So each
    /// token of the header is admitted there, once.
    pub(super) fn open_header(&mut self, content: &Node, text: ExprId) -> Result<ExprId> {
        let is_bounded = ["max_tokens", "max_chars"].iter().any(|&n| content.optional(n).is_some());
        if content.value["type"].as_str() != Some("any_text") || is_bounded {
            return Ok(text);
        }
        let mut parts = vec![text];
        for token in self.known_tokens(&HEADER, &content.list("excludes", Node::text)?) {
            let part = self.builder.sequence([token, text]);
            parts.push(self.builder.optional(part));
        }
        Ok(self.builder.sequence(parts))
    }

    /// What may come before free text that avoids `needles`: more such text, among the tokens that
    /// go with one of `triggers`.
    pub(super) fn before_triggers(
        &mut self,
        triggers: &[&str],
        needles: &[&str],
    ) -> Result<ExprId> {
        let is_present = |start: &str| triggers.iter().any(|trigger| trigger.starts_with(start));
        let Some((_, names)) = BEFORE_TRIGGERS.iter().find(|entry| is_present(entry.0)) else {
            return Ok(Builder::EMPTY);
        };
        let (text, tokens) = (self.text_without(needles)?, self.known_tokens(names, needles));
        let parts = [self.builder.terminal(Terminal::text(text)), self.builder.choice(tokens)];
        let round = self.builder.sequence(parts);
        Ok(self.builder.repeat(round, 0, None))
    }

    /// Each of `names` that holds nothing `excluded`: its token, if the vocabulary has one.
    fn known_tokens(&mut self, names: &[&'static str], excluded: &[&str]) -> Vec<ExprId> {
        let allowed = names.iter().filter(|name| !excluded.iter().any(|it| name.contains(it)));
        Vec::from_iter(allowed.map(|&name| {
            let (present, absent) = (self.token(Token::Name(name)), Builder::NOTHING);
            self.builder.add(Expr::IfToken { name: name.into(), present, absent })
        }))
    }

    /// The texts of `regex`, in whose fixed parts the name of a special token stands for that token.
    pub(super) fn regex_with_tokens(&mut self, regex: &Regex) -> Result<ExprId> {
        self.meter.spend(regex.size())?;
        if !may_name_a_token(regex) {
            return Ok(self.builder.pattern(regex));
        }
        let mut operands = Vec::new();
        if let Shape::Sequence(parts) = regex.shape() {
            // Neighbours that name no token stay one terminal.
            for run in parts.chunk_by(|a, b| !may_name_a_token(a) && !may_name_a_token(b)) {
                let run = Regex::sequence(run.iter().cloned());
                operands.push(deeper(|| self.regex_with_tokens(&run))?);
            }
            return Ok(self.builder.sequence(operands));
        }
        for operand in regex.shape().operands() {
            operands.push(deeper(|| self.regex_with_tokens(operand))?);
        }
        Ok(match regex.shape() {
            Shape::Literal(text) => self.markup(text),
            Shape::Repeat { min, max, .. } => self.builder.repeat(operands[0], *min, *max),
            _ => self.builder.choice(operands),
        })
    }
}

/// Whether a fixed text outside lookarounds has a word in brackets, as the names of tokens do.
fn may_name_a_token(regex: &Regex) -> bool {
    match regex.shape() {
        Shape::Literal(text) => {
            let opened = text.find(['<', '[']).map_or("", |at| &text[at..]);
            opened.rfind(['>', ']']).is_some_and(|at| at > 1)
        }
        Shape::Sequence(_) | Shape::Choice(_) | Shape::Repeat { .. } => {
            regex.shape().operands().any(|operand| deeper(|| may_name_a_token(operand)))
        }
        _ => false,
    }
}
