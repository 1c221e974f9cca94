//! The blocks that only tool-call formats need.

use super::include;
use crate::ir::{Builder, Expr};
use crate::json_schema::{Frames, Guard, Options, Parameters, Syntax, emit, parse_json};
use crate::regex::{Dialect, parse};
use crate::regular::{Regex, Terminal};
use crate::{Grammar, GrammarError, Limits, Result};

impl Grammar {
    /// The objects of `schema` as the JSON arguments of a call.
    #[doc(hidden)]
    pub fn arguments(schema: &str, options: &Options) -> Result<Self> {
        Self::json_schema(schema, &Options { nested_maps: true, ..options.clone() })
    }

    /// The objects of `schema` as delimited parameters.
    ///
    /// `delimiters` are named as the fields of [`Parameters`] are. A frame has two, such as
    /// `before_string` and `after_string`. `guard` is the text of the guard's frame.
    #[doc(hidden)]
    pub fn parameters(
        schema: &str,
        options: &Options,
        syntax: Syntax,
        guard: Option<(String, String)>,
        delimiters: &[(&str, Self)],
    ) -> Result<Self> {
        let schema = parse_json(schema, &options.limits)?;
        let mut builder = Builder::default();
        // One grammar gets one id, by which the types that share a frame are recognized.
        let mut ids = Vec::new();
        for (index, (_, grammar)) in delimiters.iter().enumerate() {
            let is_same =
                |other: &(_, Self)| std::ptr::eq(other.1.definition(), grammar.definition());
            let earlier = delimiters[..index].iter().position(is_same);
            ids.push(earlier.map_or_else(|| include(&mut builder, grammar), |at| ids[at]));
        }
        let find = |name: &str| delimiters.iter().position(|it| it.0 == name).map(|at| ids[at]);
        let get = |name: &str| {
            find(name).ok_or_else(|| GrammarError::invalid(format!("{name} is missing")))
        };
        let frame = |name: &str| -> Result<_> {
            Ok((get(&format!("before_{name}"))?, get(&format!("after_{name}"))?))
        };
        let guard = guard.map(|(opening, closing)| {
            frame("guard").map(|frame| Guard { frame, opening, closing })
        });
        let parameters = Parameters {
            whole: (Builder::EMPTY, Builder::EMPTY),
            before_key: get("before_key")?,
            after_key: get("after_key")?,
            frames: Frames {
                string: frame("string")?,
                integer: frame("integer")?,
                number: frame("number")?,
                boolean: frame("boolean")?,
                null: frame("null")?,
                array: frame("array")?,
                object: frame("object")?,
            },
            after_value: get("after_value")?,
            after_repeated_key: find("after_repeated_key"),
            separator: get("separator")?,
            item: frame("item")?,
            guard: guard.transpose()?,
            syntax,
        };
        let options = Options { nested_maps: true, ..options.clone() };
        let root = emit(&mut builder, &schema, &options, Some(&parameters))?;
        Ok(builder.finish(root))
    }

    /// Exactly `text`, in which the name of a special token stands for that token.
    #[doc(hidden)]
    pub fn markup(text: &str) -> Self {
        Builder::build(|builder| builder.add(Expr::Markup(text.into())))
    }

    /// Any text that contains none of `excluding`, unless it starts with a match of `opening`.
    #[doc(hidden)]
    pub fn text_unless(opening: &str, excluding: &[&str]) -> Result<Self> {
        let opening = parse(opening, Dialect::Python, "", &Limits::default())?;
        let unopened = Regex::sequence([opening, Regex::any_text()]).complement();
        let language = Regex::intersection([Regex::avoiding(excluding), unopened]);
        Ok(Builder::build(|builder| builder.terminal(Terminal::text(language))))
    }
}
