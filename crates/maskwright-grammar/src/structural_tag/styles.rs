//! The styles in which a tag may write a schema's objects, one for each family of models.
//!
//! The Python package's named tool formats take their delimiters from here too.

use crate::Grammar;
use crate::ir::{Builder, Expr, ExprId};
use crate::json_schema::{Frames, Parameters, RawString, Syntax, Values};
use crate::regex::built_in;
use crate::regular::{Regex, Terminal, classes};

/// In a delimiter, this stands where whitespace may come.
const GAP: char = '␣';
/// The longest run of whitespace between the parts of a style, so that a model cannot loop on it.
const LONGEST_GAP: u32 = 8;

/// The texts before and after something.
type Pair = (&'static str, &'static str);

/// The delimiters of [`Parameters`], as text.
pub(super) struct Style {
    pub name: &'static str,
    /// Around all the parameters.
    whole: Pair,
    before_key: &'static str,
    after_key: &'static str,
    /// A side that is a line break may be left out.
    string: Pair,
    /// Around any other value, unless `typed` has its type.
    other: Pair,
    typed: &'static [(&'static str, Pair)],
    after_value: &'static str,
    after_repeated_key: Option<&'static str>,
    separator: &'static str,
    /// Around each item of an array, in a style that is the same at every depth.
    item: Option<Pair>,
    /// What ends a string, if not `after_value`.
    closing_tag: Option<&'static str>,
    /// A regex for undeclared keys.
    keys: &'static str,
    python_scalars: bool,
}

/// What most styles have in common.
const XML: Style = Style {
    name: "",
    whole: ("", "␣"),
    before_key: "",
    after_key: "",
    string: ("", ""),
    other: ("␣", ""),
    typed: &[],
    after_value: "",
    after_repeated_key: None,
    separator: "",
    item: None,
    closing_tag: None,
    keys: r#"[^"\n]+"#,
    python_scalars: false,
};

const DEEPSEEK: Style = Style {
    name: "deepseek_xml",
    before_key: "␣<｜DSML｜parameter name=\"",
    after_key: "\" string=\"",
    string: ("true\">", ""),
    other: ("false\">␣", ""),
    after_value: "</｜DSML｜parameter>",
    ..XML
};

pub(super) const STYLES: [Style; 9] = [
    Style {
        name: "qwen_xml",
        before_key: "␣<parameter=",
        after_key: ">",
        string: ("\n", "\n"),
        other: ("␣", "␣"),
        after_value: "</parameter>",
        keys: r"[^>\n]+",
        python_scalars: true,
        ..XML
    },
    Style {
        name: "glm_xml",
        before_key: "␣<arg_key>",
        after_key: "</arg_key>␣<arg_value>",
        after_value: "</arg_value>",
        keys: r"[^<\n]+",
        ..XML
    },
    DEEPSEEK,
    Style {
        name: "deepseek_v4_1_xml",
        before_key: "␣<｜DSML｜ parameter name=\"",
        after_value: "</｜DSML｜ parameter>",
        ..DEEPSEEK
    },
    Style {
        name: "minimax_xml",
        before_key: "␣<parameter name=\"",
        after_key: "\">",
        after_value: "</parameter>",
        ..XML
    },
    Style {
        name: "minimax_m3_xml",
        before_key: "␣]<]minimax[>[<",
        after_key: ">",
        other: ("", ""),
        typed: &[("array", ("", "␣")), ("object", ("", "␣"))],
        after_value: "]<]minimax[>[</",
        after_repeated_key: Some(">"),
        item: Some(("␣]<]minimax[>[<item>", "]<]minimax[>[</item>")),
        closing_tag: Some("]<]minimax[>["),
        ..XML
    },
    Style {
        name: "kimi_k3_xml",
        before_key: "␣<|open|>argument key=\"",
        after_key: "\" type=\"",
        string: ("string\"<|sep|>", ""),
        other: ("number\"<|sep|>␣", ""),
        typed: &[
            ("integer", ("integer\"<|sep|>␣", "")),
            ("boolean", ("boolean\"<|sep|>␣", "")),
            ("null", ("null\"<|sep|>␣", "")),
            ("array", ("array\"<|sep|>␣", "")),
            ("object", ("object\"<|sep|>␣", "")),
        ],
        after_value: "<|close|>argument<|sep|>",
        ..XML
    },
    Style {
        name: "cohere_xml",
        before_key: "␣<cofl:value name=\"",
        after_key: "\"",
        string: (" type=\"raw\">", ""),
        other: (" type=\"json\">␣", ""),
        typed: &[("array", (" type=\"list\">", "␣")), ("object", (" type=\"dict\">", "␣"))],
        after_value: "</cofl:value>",
        item: Some(("␣<cofl:value", "</cofl:value>")),
        keys: r#"[^"\n&<>]+"#,
        ..XML
    },
    Style {
        name: "gemma",
        whole: ("{␣", "}"),
        after_key: "␣:␣",
        string: ("<|\"|>", "<|\"|>␣"),
        other: ("", "␣"),
        typed: &[("array", ("[␣", "]␣")), ("object", ("{␣", "}␣"))],
        separator: ",␣",
        item: Some(("", "")),
        closing_tag: Some("<|\"|>"),
        keys: r#"[^ \t\r\n"<>:,{}\[\]]+( +[^ \t\r\n"<>:,{}\[\]]+)*"#,
        ..XML
    },
];

impl Style {
    fn closing_tag(&self) -> &'static str {
        self.closing_tag.unwrap_or(self.after_value)
    }

    /// The delimiters. `max_whitespace` bounds each gap.
    pub fn parameters(&self, builder: &mut Builder, max_whitespace: Option<u32>) -> Parameters {
        let longest = max_whitespace.map_or(LONGEST_GAP, |max| max.min(LONGEST_GAP));
        let space = Regex::class(classes::of(classes::JSON_SPACES));
        let gap = builder.terminal(Terminal::text(space.repeat(0, Some(longest))));
        let mut known: Vec<(&str, ExprId)> = Vec::new();
        let mut delimiter = |text: &'static str| {
            if let Some(&(_, id)) = known.iter().find(|it| it.0 == text) {
                return id;
            }
            let mut parts = Vec::new();
            for piece in text.split_inclusive(GAP) {
                let fixed = piece.trim_end_matches(GAP);
                parts.extend((!fixed.is_empty()).then(|| builder.add(Expr::Markup(fixed.into()))));
                parts.extend(piece.ends_with(GAP).then_some(gap));
            }
            known.push((text, builder.sequence(parts)));
            known[known.len() - 1].1
        };
        let typed =
            |kind: &str| self.typed.iter().find(|it| it.0 == kind).map_or(self.other, |it| it.1);
        let mut frame = |(before, after): Pair| (delimiter(before), delimiter(after));
        let frames = Frames {
            string: frame(self.string),
            integer: frame(typed("integer")),
            number: frame(typed("number")),
            boolean: frame(typed("boolean")),
            null: frame(typed("null")),
            array: frame(typed("array")),
            object: frame(typed("object")),
        };
        let (item, whole) = (frame(self.item.unwrap_or_default()), frame(self.whole));
        let mut raw_strings = Vec::new();
        for (before, not_starting) in spellings(self.string.0) {
            for (after, not_ending) in spellings(self.string.1) {
                raw_strings.push(RawString {
                    frame: frame((before, after)),
                    not_containing: Vec::new(),
                    after_repeated_key: None,
                    not_starting: not_starting.clone(),
                    not_ending,
                    is_labelled: !before.trim().is_empty(),
                });
            }
        }
        Parameters {
            whole,
            before_key: delimiter(self.before_key),
            after_key: delimiter(self.after_key),
            frames,
            after_value: delimiter(self.after_value),
            after_repeated_key: self.after_repeated_key.map(&mut delimiter),
            separator: delimiter(self.separator),
            item,
            raw_strings,
            syntax: Syntax {
                values: if self.item.is_some() { Values::Nested } else { Values::Json },
                python_scalars: self.python_scalars,
                quoted_strings: false,
                closing_tag: self.closing_tag().into(),
                keys: built_in(self.keys),
                is_read_by_marks: false,
            },
        }
    }
}

/// The ways to write one side of a string, each with what the string cannot have on that side.
/// Where a line break is left out, a server's parser would take the string's own for it.
fn spellings(side: &'static str) -> Vec<(&'static str, Vec<String>)> {
    let omitted = (side == "\n").then(|| ("", vec![side.into()]));
    [(side, Vec::new())].into_iter().chain(omitted).collect()
}

impl Grammar {
    /// What a style's chat template writes before a key, before a string and after it, and the tag
    /// that ends a string.
    #[doc(hidden)]
    pub fn style_delimiters(name: &str) -> Option<[String; 4]> {
        let style = STYLES.iter().find(|style| style.name == name)?;
        let before_value = [style.after_key, style.string.0].concat();
        let after_value = [style.string.1, style.after_value].concat();
        let texts = [style.before_key, &before_value, &after_value, style.closing_tag()];
        Some(texts.map(|text| text.replace(GAP, "")))
    }
}
