//! The blocks that only tool-call formats need.

use super::include;
use crate::ir::{Builder, Expr, ExprId};
use crate::json_schema::{
    Frames, Options, Parameters, RawString, Syntax, Value, Values, emit, with_json,
};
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
    /// `notation` is [`Parameters`] as JSON, in which a number is an index into `delimiters`.
    #[doc(hidden)]
    pub fn parameters(
        schema: &str,
        options: &Options,
        notation: &str,
        delimiters: &[Self],
    ) -> Result<Self> {
        let mut builder = Builder::default();
        let ids = Vec::from_iter(delimiters.iter().map(|grammar| include(&mut builder, grammar)));
        let parameters = with_json(notation, &Limits::default(), |it| Ok(read_notation(it, &ids)))?
            .ok_or_else(|| GrammarError::invalid("the notation of the parameters is malformed"))?;
        let options = Options { nested_maps: true, ..options.clone() };
        let root = with_json(schema, &options.limits, |schema| {
            emit(&mut builder, schema, &options, Some(&parameters))
        })?;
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

fn read_notation(notation: &Value, ids: &[ExprId]) -> Option<Parameters> {
    let id = |index: &Value| ids.get(usize::try_from(index.as_u64()?).ok()?).copied();
    let frame = |pair: &Value| match pair.as_array()? {
        [before, after] => Some((id(before)?, id(after)?)),
        _ => None,
    };
    let texts = |list: &Value| -> Option<Vec<String>> {
        list.as_array()?.iter().map(|text| text.as_str().map(String::from)).collect()
    };
    let raw_string = |way: &Value| {
        Some(RawString {
            frame: frame(&way["frame"])?,
            not_containing: texts(&way["not_containing"])?,
            after_repeated_key: way["after_repeated_key"].as_str().map(String::from),
            not_starting: texts(&way["not_starting"])?,
            not_ending: texts(&way["not_ending"])?,
            is_labelled: way["is_labelled"].as_bool() == Some(true),
        })
    };
    let (frames, raw_strings) = (&notation["frames"], notation["raw_strings"].as_array()?);
    Some(Parameters {
        whole: (Builder::EMPTY, Builder::EMPTY),
        before_key: id(&notation["before_key"])?,
        after_key: id(&notation["after_key"])?,
        frames: Frames {
            string: frame(&frames["string"])?,
            integer: frame(&frames["integer"])?,
            number: frame(&frames["number"])?,
            boolean: frame(&frames["boolean"])?,
            null: frame(&frames["null"])?,
            array: frame(&frames["array"])?,
            object: frame(&frames["object"])?,
        },
        after_value: id(&notation["after_value"])?,
        after_repeated_key: id(&notation["after_repeated_key"]),
        separator: id(&notation["separator"])?,
        item: frame(&notation["item"])?,
        raw_strings: raw_strings.iter().map(raw_string).collect::<Option<_>>()?,
        syntax: Syntax {
            values: match notation["values"].as_str()? {
                "python" => Values::Python,
                "nested" => Values::Nested,
                _ => Values::Json,
            },
            quoted_strings: notation["quoted_strings"].as_bool() == Some(true),
            python_scalars: notation["python_scalars"].as_bool() == Some(true),
            closing_tag: notation["closing_tag"].as_str()?.into(),
            keys: parse(notation["keys"].as_str()?, Dialect::Python, "", &Limits::default())
                .ok()?,
            is_read_by_marks: true,
        },
    })
}
