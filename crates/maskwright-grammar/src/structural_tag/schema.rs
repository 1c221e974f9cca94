//! Schemas in tags, written as JSON or in the style of a model family.

use super::Translator;
use super::node::Node;
use super::styles::{STYLES, Style};
use crate::ir::{Builder, Expr, ExprId};
use crate::json_schema::Value;
use crate::json_schema::{KeyOrder, Options, emit};
use crate::{Grammar, GrammarError, Result};

impl Translator<'_> {
    pub(super) fn schema_format(&mut self, node: &Node, default_style: &str) -> Result<ExprId> {
        let style = node.optional("style");
        let name = style.as_ref().map_or(Ok(default_style), Node::text)?;
        if name != "json" && STYLES.iter().all(|style| style.name != name) {
            return Err(style.as_ref().unwrap_or(node).locate(GrammarError::unsupported(format!(
                "the style \"{}\" is not supported; use one of json, {}",
                GrammarError::excerpt(name),
                STYLES.map(|style| style.name).join(", ")
            ))));
        }
        self.schema(node, &node.field("json_schema")?, name)
    }

    /// The values of `schema`, under the settings that `format` gives.
    pub(super) fn schema(&mut self, format: &Node, schema: &Node, style: &str) -> Result<ExprId> {
        let any_order = format.flag("any_order", false)?;
        let max_whitespace = format.optional_count("max_whitespace_cnt")?;
        let excludes = format.list("excludes", Node::nonempty_text)?;
        let key = format!("{style} {any_order} {max_whitespace:?} {excludes:?} {}", schema.value);
        if let Some(grammar) = self.schemas.get(&key) {
            return Ok(self.builder.add(Expr::Embed(grammar.clone())));
        }
        let options = Options {
            key_order: if any_order { KeyOrder::Any } else { self.options.key_order },
            max_whitespace,
            nested_maps: true,
            excludes: excludes.into_iter().map(String::from).collect(),
            ..self.options.clone()
        };
        let grammar = translate(schema.value, &options, STYLES.iter().find(|it| it.name == style));
        if let Ok(grammar) = &grammar {
            self.meter.spend(grammar.definition().exprs.len())?;
            self.schemas.insert(key, grammar.clone());
        }
        self.embed(schema, grammar)
    }
}

fn translate(schema: &Value, options: &Options, style: Option<&Style>) -> Result<Grammar> {
    let mut builder = Builder::default();
    let Some(style) = style else {
        let root = emit(&mut builder, schema, options, None)?;
        return Ok(builder.finish(root));
    };
    let parameters = style.parameters(&mut builder, options.max_whitespace);
    let root = emit(&mut builder, schema, options, Some(&parameters))?;
    Ok(builder.finish(root))
}
