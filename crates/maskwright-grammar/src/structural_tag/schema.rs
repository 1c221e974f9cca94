//! Schemas in tags, written as JSON or in one of the XML-like styles.

use std::fmt::Write;

use serde_json::Value;

use super::Translator;
use super::node::Node;
use crate::ir::{Builder, Expr, ExprId};
use crate::json_schema::{KeyOrder, Options, Parameters, emit};
use crate::regex::classes;
use crate::regular::{Regex, Terminal};
use crate::work::deeper;
use crate::{Grammar, GrammarError, Result};

/// The delimiters of an XML-like style. Whitespace may come around parameters, and before a value
/// that is not a string.
struct Delimiters {
    name: &'static str,
    before_key: &'static str,
    /// Each is split where whitespace may come.
    before_string: &'static [&'static str],
    before_json: &'static [&'static str],
    after_value: &'static str,
    /// What a key cannot contain, since it would end there.
    key_end: &'static str,
    /// Qwen's template puts each value on a line of its own, and writes scalars as Python does.
    is_qwen: bool,
}

const XML_STYLES: [Delimiters; 3] = [
    Delimiters {
        name: "qwen_xml",
        before_key: "<parameter=",
        before_string: &[">"],
        before_json: &[">"],
        after_value: "</parameter>",
        key_end: ">",
        is_qwen: true,
    },
    Delimiters {
        name: "glm_xml",
        before_key: "<arg_key>",
        before_string: &["</arg_key>", "<arg_value>"],
        before_json: &["</arg_key>", "<arg_value>"],
        after_value: "</arg_value>",
        key_end: "<",
        is_qwen: false,
    },
    Delimiters {
        name: "deepseek_xml",
        before_key: "<｜DSML｜parameter name=\"",
        before_string: &["\" string=\"true\">"],
        before_json: &["\" string=\"false\">"],
        after_value: "</｜DSML｜parameter>",
        key_end: "\"",
        is_qwen: false,
    },
];

/// The longest run of whitespace between XML-like parts, so that a model cannot loop on it.
const LONGEST_GAP: u32 = 8;

impl Translator<'_> {
    pub(super) fn schema_format(&mut self, node: &Node, default_style: &str) -> Result<ExprId> {
        let style = node.optional("style");
        let name = style.as_ref().map_or(Ok(default_style), Node::text)?;
        if name != "json" && XML_STYLES.iter().all(|style| style.name != name) {
            return Err(style.as_ref().unwrap_or(node).locate(GrammarError::unsupported(format!(
                "the style \"{}\" is not supported; use json, qwen_xml, glm_xml or deepseek_xml",
                GrammarError::excerpt(name)
            ))));
        }
        self.schema(node, &node.field("json_schema")?, name)
    }

    /// The values of `schema`, under the settings that `format` gives.
    pub(super) fn schema(&mut self, format: &Node, schema: &Node, style: &str) -> Result<ExprId> {
        let any_order = format.flag("any_order", false)?;
        let max_whitespace = format.optional_count("max_whitespace_cnt")?;
        let excludes = format.list("excludes", Node::nonempty_text)?;
        let mut key = format!("{style} {any_order} {max_whitespace:?} {excludes:?} ");
        write_source(&mut key, schema.value);
        if let Some(grammar) = self.schemas.get(&key) {
            return Ok(self.builder.add(Expr::Embed(grammar.clone())));
        }
        let options = Options {
            closed_objects: true,
            key_order: if any_order { KeyOrder::Any } else { self.options.key_order },
            max_whitespace,
            excludes: excludes.into_iter().map(String::from).collect(),
            ..self.options.clone()
        };
        let delimiters = XML_STYLES.iter().find(|delimiters| delimiters.name == style);
        let grammar = translate(schema.value, &options, delimiters);
        if let Ok(grammar) = &grammar {
            self.meter.spend(grammar.definition().exprs.len())?;
            self.schemas.insert(key, grammar.clone());
        }
        self.embed(schema, grammar)
    }
}

fn translate(schema: &Value, options: &Options, style: Option<&Delimiters>) -> Result<Grammar> {
    let mut builder = Builder::default();
    let Some(style) = style else {
        let root = emit(&mut builder, schema, options, None)?;
        return Ok(builder.finish(root));
    };
    let longest = options.max_whitespace.map_or(LONGEST_GAP, |max| max.min(LONGEST_GAP));
    let space = Regex::class(classes::of(classes::JSON_SPACES));
    let gap = builder.terminal(Terminal::text(space.repeat(0, Some(longest))));
    let newline = builder.literal(if style.is_qwen { "\n" } else { "" });
    let newline = if style.is_qwen { builder.optional(newline) } else { newline };
    let mut delimiter = |before: ExprId, texts: &[&str], after: ExprId| {
        let mut parts = vec![before];
        for text in texts {
            parts.extend([builder.add(Expr::Markup((*text).into())), gap]);
        }
        parts.pop();
        parts.push(after);
        builder.sequence(parts)
    };
    let parameters = Parameters {
        before_key: delimiter(gap, &[style.before_key], Builder::EMPTY),
        before_string: delimiter(Builder::EMPTY, style.before_string, newline),
        before_json: delimiter(Builder::EMPTY, style.before_json, gap),
        after_value: delimiter(newline, &[style.after_value], Builder::EMPTY),
        separator: Builder::EMPTY,
        key_excludes: vec![style.key_end, "\n"],
        string_excludes: vec![style.after_value.into()],
        python_scalars: style.is_qwen,
        strings_are_labelled: style.before_string != style.before_json,
    };
    let members = emit(&mut builder, schema, options, Some(&parameters))?;
    let root = builder.sequence([members, gap]);
    Ok(builder.finish(root))
}

/// Appends a text that is equal only for equal values with their keys in the same order.
fn write_source(out: &mut String, value: &Value) {
    match value {
        Value::Array(items) => {
            out.push('[');
            items.iter().for_each(|item| deeper(|| write_source(out, item)));
        }
        Value::Object(members) => {
            out.push('{');
            for (key, value) in members {
                let _ = write!(out, "{}:{key}", key.len());
                deeper(|| write_source(out, value));
            }
        }
        scalar => {
            let _ = write!(out, "{scalar}");
        }
    }
    out.push(';');
}
