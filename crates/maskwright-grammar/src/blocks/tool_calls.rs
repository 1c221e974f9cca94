//! The blocks that only tool-call formats need.

use super::include;
use crate::ir::Builder;
use crate::json_schema::{Options, Parameters, emit, parse_json};
use crate::regex::{Dialect, parse};
use crate::regular::{Regex, Terminal};
use crate::{Grammar, Limits, Result};

impl Grammar {
    /// The objects of `schema` as XML-like parameters. `frames` come before a key, before a raw
    /// string, before any other value, after a value, and between two parameters.
    #[doc(hidden)]
    pub fn parameters(
        schema: &str,
        options: &Options,
        frames: &[Self; 5],
        excluding: &[&str],
        python_scalars: bool,
    ) -> Result<Self> {
        let schema = parse_json(schema, &options.limits)?;
        let mut builder = Builder::default();
        let [before_key, before_string, before_json, after_value, separator] =
            frames.each_ref().map(|frame| include(&mut builder, frame));
        let parameters = Parameters {
            before_key,
            before_string,
            before_json,
            after_value,
            separator,
            key_excludes: vec!["<", ">", "\"", "\n"],
            string_excludes: excluding.iter().map(|&text| text.into()).collect(),
            python_scalars,
            strings_are_labelled: false,
        };
        let root = emit(&mut builder, &schema, options, Some(&parameters))?;
        Ok(builder.finish(root))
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
