//! Rewrites a grammar so that it can stand inside a JSON string.

use rustc_hash::FxHashMap;

use crate::ir::{Builder, Definition, Expr};
use crate::regular::{GraphState, Regex, Shape, Spelling, Terminal, classes};
use crate::work::deeper;
use crate::{Grammar, GrammarError, Result};

impl Grammar {
    /// This grammar's texts as they are written between the quotes of a JSON string.
    #[doc(hidden)]
    pub fn json_escaped(&self) -> Result<Self> {
        Escaper::default().grammar(self)
    }
}

/// Rewrites each character to its one canonical spelling in a JSON string. No spelling is a prefix
/// of another, so this commutes with intersection, and with complement within the escaped texts.
#[derive(Default)]
pub(crate) struct Escaper {
    /// By address. The original is kept so that its address is not used again.
    regexes: FxHashMap<usize, (Regex, Regex)>,
    /// By address too. The originals are parts of the grammar that is being rewritten.
    grammars: FxHashMap<*const Definition, Grammar>,
}

impl Escaper {
    fn grammar(&mut self, grammar: &Grammar) -> Result<Grammar> {
        let definition = grammar.definition();
        if let Some(escaped) = self.grammars.get(&std::ptr::from_ref(definition)) {
            return Ok(escaped.clone());
        }
        let mut builder = Builder::default();
        // Expressions and rules keep their ids.
        for expr in &definition.exprs[builder.definition().exprs.len()..] {
            builder.add(match expr {
                Expr::Literal(text) => Expr::Literal(escape(text).into()),
                Expr::Terminal(terminal) if terminal.spelling == Spelling::Utf8 => {
                    Expr::Terminal(self.terminal(terminal)?)
                }
                Expr::Embed(inner) => Expr::Embed(deeper(|| self.grammar(inner))?),
                Expr::Sequence(_) | Expr::Choice(_) | Expr::Repeat { .. } | Expr::Call(_) => {
                    expr.clone()
                }
                _ => return Err(unsupported()),
            });
        }
        for rule in &definition.rules {
            let id = builder.rule(&rule.name);
            builder.define(id, rule.body);
        }
        let escaped = builder.finish(definition.root);
        self.grammars.insert(definition, escaped.clone());
        Ok(escaped)
    }

    fn terminal(&mut self, terminal: &Terminal) -> Result<Terminal> {
        let language = self.regex(&terminal.bounded_language())?;
        Ok(Terminal { max_tokens: terminal.max_tokens, ..Terminal::text(language) })
    }

    pub fn regex(&mut self, regex: &Regex) -> Result<Regex> {
        if let Some((_, escaped)) = self.regexes.get(&regex.address()) {
            return Ok(escaped.clone());
        }
        let operands = regex.shape().operands().map(|operand| deeper(|| self.regex(operand)));
        let mut operands = operands.collect::<Result<Vec<_>>>()?.into_iter();
        let escaped = match regex.shape() {
            Shape::Literal(text) => Regex::literal(&escape(text)),
            Shape::Class(class) => {
                let special = ('\0'..' ').chain(['"', '\\']).filter(|&c| classes::holds(class, c));
                let escapes = special.map(|c| Regex::literal(&escape(&c.to_string())));
                let mut plain = classes::of(classes::JSON_UNESCAPED);
                plain.intersect(class);
                Regex::choice(escapes.chain([Regex::class(plain)]))
            }
            Shape::Sequence(_) => Regex::sequence(operands),
            Shape::Choice(_) => Regex::choice(operands),
            Shape::Intersection(_) => Regex::intersection(operands),
            Shape::Repeat { min, max, .. } => Regex::sequence(operands).repeat(*min, *max),
            Shape::Complement(_) => Regex::intersection([
                Regex::sequence(operands).complement(),
                self.regex(&Regex::any_text())?,
            ]),
            Shape::Graph(states) => {
                let relabel = |state: &GraphState| GraphState {
                    accepting: state.accepting,
                    edges: state
                        .edges
                        .iter()
                        .zip(&mut operands)
                        .map(|(edge, label)| (label, edge.1))
                        .collect(),
                };
                Regex::graph(states.iter().map(relabel).collect())
            }
            Shape::Spans(spans) => self.regex(&spans.to_graph())?,
            Shape::Multiple(_) => return Err(unsupported()),
        };
        self.regexes.insert(regex.address(), (regex.clone(), escaped.clone()));
        Ok(escaped)
    }
}

fn escape(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

fn unsupported() -> GrammarError {
    GrammarError::unsupported(
        "a grammar with tokens or a JSON schema in it cannot be written inside a JSON string; \
         use plain text rules, or a function tool",
    )
}
