//! Building blocks: small grammars, and ways to combine them.

mod tool_calls;

use crate::ir::{Builder, Expr, ExprId, Mark, TokenSet};
use crate::regular::{Regex, Terminal};
use crate::{Grammar, GrammarError, Result, WarningCode};

impl Grammar {
    /// Exactly this text.
    pub fn literal(text: &str) -> Self {
        Builder::build(|builder| builder.literal(text))
    }

    /// Exactly one of these texts.
    pub fn choice(texts: &[&str]) -> Result<Self> {
        check_options(texts.len())?;
        Ok(Builder::build(|builder| {
            let options: Vec<_> = texts.iter().map(|text| builder.literal(text)).collect();
            builder.choice(options)
        }))
    }

    /// The one token that has this name, or this text. Compiling fails if the vocabulary has none.
    pub fn token(name: &str) -> Result<Self> {
        if name.is_empty() {
            return Err(GrammarError::invalid("a token's name cannot be empty"));
        }
        Ok(Self::tokens(TokenSet { names: vec![name.into()], ..TokenSet::default() }))
    }

    /// The token with this id.
    pub fn token_id(id: u32) -> Self {
        Self::tokens(TokenSet { ids: vec![id..=id], ..TokenSet::default() })
    }

    fn tokens(set: TokenSet) -> Self {
        Builder::build(|builder| builder.tokens(set))
    }

    /// Any text, the empty one too, that contains none of `excluding` and spans at most
    /// `max_tokens` tokens. Special tokens are not text.
    pub fn text(excluding: &[&str], max_tokens: Option<u32>) -> Result<Self> {
        if excluding.contains(&"") {
            return Err(GrammarError::invalid(
                "every text contains the empty string, so it cannot be excluded",
            ));
        }
        if max_tokens == Some(0) {
            return Ok(Self::literal(""));
        }
        let terminal = Terminal::capped(Regex::avoiding(excluding), None, max_tokens);
        Ok(Builder::build(|builder| builder.terminal(terminal)))
    }

    /// Each of `parts` in turn.
    pub fn sequence(parts: &[Self]) -> Self {
        Builder::build(|builder| {
            let parts: Vec<_> = parts.iter().map(|part| include(builder, part)).collect();
            builder.sequence(parts)
        })
    }

    /// Any one of `options`.
    pub fn any_of(options: &[Self]) -> Result<Self> {
        check_options(options.len())?;
        Ok(Builder::build(|builder| {
            let options: Vec<_> = options.iter().map(|option| include(builder, option)).collect();
            builder.choice(options)
        }))
    }

    /// This grammar, `min` to `max` times.
    pub fn repeat(&self, min: u32, max: Option<u32>) -> Result<Self> {
        if let Some(max) = max.filter(|&max| max < min) {
            return Err(GrammarError::invalid(format!(
                "a repetition's min ({min}) is greater than its max ({max})"
            )));
        }
        Ok(Builder::build(|builder| {
            let body = include(builder, self);
            builder.repeat(body, min, max)
        }))
    }

    /// The empty text, which a matcher records under `label` when the output passes it.
    #[doc(hidden)]
    pub fn mark(label: u32) -> Self {
        Builder::build(|builder| builder.add(Expr::Mark(Mark(label))))
    }

    /// `present` if one token of the vocabulary has `name` as its name or text, else `absent`.
    #[doc(hidden)]
    pub fn if_token(name: &str, present: &Self, absent: &Self) -> Self {
        Builder::build(|builder| {
            let (present, absent) = (include(builder, present), include(builder, absent));
            builder.add(Expr::IfToken { name: name.into(), present, absent })
        })
    }

    /// This grammar, with `subject` in front of each of its warnings.
    #[doc(hidden)]
    pub fn about(&self, subject: &str) -> Self {
        Builder::build(|builder| {
            for warning in self.warnings() {
                builder.warn_as(warning.code, format!("{subject}: {warning}"));
            }
            builder.add(Expr::Embed(self.clone()))
        })
    }

    /// This grammar, with further `warnings` of what was left out of it.
    #[doc(hidden)]
    pub fn warned(&self, warnings: Vec<String>) -> Self {
        Builder::build(|builder| {
            warnings.into_iter().for_each(|warning| builder.warn_as(WarningCode::Dropped, warning));
            builder.embed(self)
        })
    }
}

fn check_options(count: usize) -> Result<()> {
    if count == 0 {
        return Err(GrammarError::invalid("a choice needs at least one option"));
    }
    Ok(())
}

/// Copies a short literal or a mark and embeds anything else, so that options which begin with
/// literals are seen to, and share one trie.
fn include(builder: &mut Builder, grammar: &Grammar) -> ExprId {
    const LONGEST_COPIED: usize = 256;
    let definition = grammar.definition();
    match &definition[definition.root] {
        _ if !grammar.warnings().is_empty() => builder.embed(grammar),
        Expr::Literal(text) if text.len() <= LONGEST_COPIED => builder.literal(text),
        Expr::Mark(mark) => builder.add(Expr::Mark(*mark)),
        _ => builder.embed(grammar),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json_schema::Options;

    #[test]
    fn a_shared_part_warns_once() {
        let options = Options { lenient: true, ..Options::default() };
        let part = Grammar::json_schema(r#"{"$ref": "elsewhere"}"#, &options).unwrap();
        let doubled =
            (0..12).fold(part.clone(), |half, _| Grammar::sequence(&[half.clone(), half]));
        assert_eq!(part.warnings().len(), 1);
        assert_eq!(doubled.warnings(), part.warnings());
    }
}
