//! The structural tag front end: the JSON with which servers describe text around tool calls.
//!
//! Every fixed text is written whole as [`Expr::Markup`], never split at a trigger, since only the
//! vocabulary knows which parts of it name special tokens.

mod free_text;
mod node;
mod schema;
mod special_tokens;
mod styles;

use rustc_hash::FxHashMap;

use self::node::{Node, Token, token_set};
use crate::ir::{Builder, Expr, ExprId};
use crate::json_schema::{Options, Value, with_json};
use crate::work::{Meter, deeper};
use crate::{Grammar, GrammarError, Result};

impl Grammar {
    /// The outputs that the structural tag in `text` describes, in its current or legacy form.
    ///
    /// `options` apply to every schema in it. Servers expect [`Options::bare`].
    pub fn structural_tag(text: &str, options: &Options) -> Result<Self> {
        let mut translator = Translator {
            builder: Builder::default(),
            options,
            meter: Meter::normalization(&options.limits),
            schemas: FxHashMap::default(),
        };
        let root = with_json(text, &options.limits, |json| translator.envelope(&Node::root(json)))?;
        Ok(translator.builder.finish(root))
    }
}

struct Translator<'o> {
    builder: Builder,
    options: &'o Options,
    meter: Meter,
    /// By source text: servers repeat a tool's schema for each way to begin its call.
    schemas: FxHashMap<String, Grammar>,
}

/// What ends the enclosing tag, which free text inside it must avoid.
#[derive(Default)]
struct Ends<'a> {
    texts: Vec<&'a str>,
    token: Option<Token<'a>>,
}

impl Translator<'_> {
    fn envelope(&mut self, root: &Node) -> Result<ExprId> {
        if let Some(kind) = root.optional("type")
            && kind.text()? != "structural_tag"
        {
            return Err(kind.invalid(
                "expected {\"type\": \"structural_tag\", \"format\": ...} around the format",
            ));
        }
        match root.optional("structures") {
            Some(structures) if root.optional("format").is_none() => {
                self.triggered_tags(root, &structures, &Ends::default(), Self::legacy_tag)
            }
            _ => self.format(&root.field("format")?, &Ends::default()),
        }
    }

    fn format<'a>(&mut self, node: &Node<'a>, ends: &Ends<'a>) -> Result<ExprId> {
        self.meter.spend(1 + node.pointer.len() / 64)?;
        if node.optional("type").is_none() && node.optional("begin").is_some() {
            return deeper(|| self.tag(node));
        }
        let kind = node.field("type")?;
        let Some(fields) = fields_of(kind.text()?) else {
            let name = GrammarError::excerpt(kind.text()?);
            return Err(kind.invalid(format!("unknown format type \"{name}\"")));
        };
        node.expect_fields(fields)?;
        deeper(|| self.format_of_type(kind.text()?, node, ends))
    }

    fn format_of_type<'a>(
        &mut self,
        kind: &str,
        node: &Node<'a>,
        ends: &Ends<'a>,
    ) -> Result<ExprId> {
        match kind {
            "const_string" => Ok(self.markup(node.field("value")?.text()?)),
            "json_schema" => self.schema_format(node, "json"),
            "qwen_xml_parameter" => self.schema_format(node, "qwen_xml"),
            "regex" => {
                let pattern = node.field("pattern")?;
                match crate::regex::parse_nonempty(pattern.text()?, &self.options.limits) {
                    Ok(language) => self.regex_with_tokens(&language),
                    Err(error) => self.embed(&pattern, Err(error)),
                }
            }
            "grammar" => self.grammar(node),
            "any_text" => self.any_text(node, ends),
            "token" => Ok(self.token(node.field("token")?.token()?)),
            "exclude_token" => self.other_token(node, Vec::new(), ends),
            "any_tokens" => {
                let token = self.other_token(node, Vec::new(), ends)?;
                Ok(self.builder.repeat(token, 0, node.optional_count("max_tokens")?))
            }
            "sequence" | "or" => {
                let list = node.field("elements")?;
                let elements = list.nonempty_items()?.map(|element| self.format(&element, ends));
                let elements = elements.collect::<Result<Vec<_>>>()?;
                Ok(match kind {
                    "or" => self.builder.choice(elements),
                    _ => self.builder.sequence(elements),
                })
            }
            "tag" => self.tag(node),
            "triggered_tags" => self.triggered_tags(node, &node.field("tags")?, ends, Self::tag),
            "token_triggered_tags" => self.token_triggered_tags(node, ends),
            "tags_with_separator" => self.separated_tags(node),
            "dispatch" => self.dispatch(node, ends),
            "token_dispatch" => self.token_dispatch(node, ends),
            _ => {
                let (min, max) = bounds(kind, node)?;
                let content = self.format(&node.field("content")?, ends)?;
                Ok(self.builder.repeat(content, min, max))
            }
        }
    }

    fn markup(&mut self, text: &str) -> ExprId {
        if text.is_empty() { Builder::EMPTY } else { self.builder.add(Expr::Markup(text.into())) }
    }

    fn token(&mut self, token: Token) -> ExprId {
        self.builder.tokens(token_set(&[token], false))
    }

    fn grammar(&mut self, node: &Node) -> Result<ExprId> {
        let read = match node.optional("syntax") {
            None => Grammar::gbnf,
            Some(syntax) => match syntax.text()? {
                "ebnf" => Grammar::gbnf,
                "lark" => Grammar::lark,
                _ => return Err(syntax.invalid("expected \"ebnf\" or \"lark\"")),
            },
        };
        let source = node.field("grammar")?;
        self.embed(&source, read(source.text()?, &self.options.limits))
    }

    /// Takes in the grammar that was read from `source`, with its errors and warnings placed there.
    fn embed(&mut self, source: &Node, grammar: Result<Grammar>) -> Result<ExprId> {
        let grammar = grammar.map_err(|error| source.locate(error))?;
        for warning in grammar.warnings() {
            self.builder.warn_as(
                warning.code,
                match warning.text.strip_prefix('#') {
                    Some(rest) => format!("{}{rest}", source.pointer),
                    None => format!("{}: {warning}", source.pointer),
                },
            );
        }
        Ok(self.builder.add(Expr::Embed(grammar)))
    }

    fn tag(&mut self, node: &Node) -> Result<ExprId> {
        if let Some(kind) = node.optional("type")
            && kind.text()? != "tag"
        {
            return Err(kind.invalid("only a format of type \"tag\" can stand here"));
        }
        node.expect_fields(&["begin", "content", "end"])?;
        let (begin, content) = (node.field("begin")?, node.field("content")?);
        let opening = match begin.value {
            Value::Object(_) => self.token(begin.field("token")?.token()?),
            _ => self.markup(begin.text()?),
        };
        let (closing, ends) = self.end(&node.field("end")?)?;
        let mut body = self.format(&content, &ends)?;
        if begin.value.as_str().is_some_and(|begin| begin.ends_with("to=")) {
            body = self.open_header(&content, body)?;
        }
        Ok(self.builder.sequence([opening, body, closing]))
    }

    fn legacy_tag(&mut self, node: &Node) -> Result<ExprId> {
        let opening = self.markup(node.field("begin")?.text()?);
        let body = match node.optional("schema") {
            Some(schema) => self.schema(node, &schema, "json")?,
            None => self.schema(node, &Node::root(&Value::Bool(true)), "json")?,
        };
        let (closing, _) = self.end(&node.field("end")?)?;
        Ok(self.builder.sequence([opening, body, closing]))
    }

    fn end<'a>(&mut self, end: &Node<'a>) -> Result<(ExprId, Ends<'a>)> {
        let mut texts = match end.value {
            Value::Object(_) => {
                let token = end.field("token")?.token()?;
                let texts = if let Token::Name(name) = token { vec![name] } else { Vec::new() };
                return Ok((self.token(token), Ends { texts, token: Some(token) }));
            }
            Value::Array(_) => {
                end.nonempty_items()?.map(|end| end.text()).collect::<Result<_>>()?
            }
            _ => vec![end.text()?],
        };
        let options: Vec<_> = texts.iter().map(|text| self.markup(text)).collect();
        texts.retain(|text| !text.is_empty());
        Ok((self.builder.choice(options), Ends { texts, token: None }))
    }

    fn separated_tags(&mut self, node: &Node) -> Result<ExprId> {
        let list = node.field("tags")?;
        let tags = list.nonempty_items()?.map(|tag| self.tag(&tag)).collect::<Result<Vec<_>>>()?;
        let separator = self.markup(node.field("separator")?.text()?);
        let mut tags = self.builder.choice(tags);
        if !node.flag("stop_after_first", false)? {
            let tag = self.builder.shared("tag", tags);
            let next = self.builder.sequence([separator, tag]);
            let rest = self.builder.repeat(next, 0, None);
            tags = self.builder.sequence([tag, rest]);
        }
        Ok(if node.flag("at_least_one", false)? { tags } else { self.builder.optional(tags) })
    }
}

fn fields_of(kind: &str) -> Option<&'static [&'static str]> {
    Some(match kind {
        "const_string" => &["value"],
        "json_schema" => &["json_schema", "style", "any_order", "max_whitespace_cnt", "excludes"],
        "qwen_xml_parameter" => &["json_schema"],
        "regex" => &["pattern"],
        "grammar" => &["grammar", "syntax"],
        "any_text" => &["excludes", "max_tokens", "max_chars"],
        "token" => &["token"],
        "exclude_token" => &["exclude_tokens"],
        "any_tokens" => &["exclude_tokens", "max_tokens"],
        "sequence" | "or" => &["elements"],
        "optional" | "star" | "plus" => &["content"],
        "repeat" => &["min", "max", "content"],
        "tag" => &["begin", "content", "end"],
        "triggered_tags" => &["triggers", "tags", "at_least_one", "stop_after_first", "excludes"],
        "token_triggered_tags" => {
            &["trigger_tokens", "tags", "exclude_tokens", "at_least_one", "stop_after_first"]
        }
        "tags_with_separator" => &["tags", "separator", "at_least_one", "stop_after_first"],
        "dispatch" => &["rules", "loop", "excludes"],
        "token_dispatch" => &["rules", "loop", "exclude_tokens"],
        _ => return None,
    })
}

/// How often a repetition of type `kind` matches its content.
fn bounds(kind: &str, node: &Node) -> Result<(u32, Option<u32>)> {
    match kind {
        "optional" => return Ok((0, Some(1))),
        "star" => return Ok((0, None)),
        "plus" => return Ok((1, None)),
        _ => {}
    }
    let (min, max) = (node.field("min")?.count()?, node.field("max")?);
    match max.count() {
        _ if max.value.as_number() == Some("-1") => Ok((min, None)),
        Ok(max) if min <= max => Ok((min, Some(max))),
        _ => Err(max.invalid(format!("expected an integer from {min} up, or -1 for no bound"))),
    }
}
