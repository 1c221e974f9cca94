//! What `%import` offers: the terminals of the grammars that come with Lark.

pub(super) const LIBRARIES: [&str; 3] = ["common", "python", "unicode"];

macro_rules! float {
    () => {
        r"(?:(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+)"
    };
}

macro_rules! number {
    () => {
        r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
    };
}

/// The pattern of `name` in `library`, and its priority.
pub(super) fn pattern(library: &str, name: &str) -> Option<(String, i64)> {
    let pattern = match (library, name) {
        ("common", _) => common(name)?,
        ("python", _) => return python(name),
        ("unicode", "WS_INLINE") => r"[\t \xa0]+",
        ("unicode", "WS") => r"[\t\n\f\r \xa0]+",
        _ => return None,
    };
    Some((pattern.into(), 0))
}

fn common(name: &str) -> Option<&'static str> {
    Some(match name {
        "DIGIT" => "[0-9]",
        "HEXDIGIT" => "[0-9A-Fa-f]",
        "INT" => "[0-9]+",
        "SIGNED_INT" => "[+-]?[0-9]+",
        "DECIMAL" => r"[0-9]+\.[0-9]*|\.[0-9]+",
        "_EXP" => "[eE][+-]?[0-9]+",
        "FLOAT" => float!(),
        "SIGNED_FLOAT" => concat!("[+-]?", float!()),
        "NUMBER" => number!(),
        "SIGNED_NUMBER" => concat!("[+-]?", number!()),
        "_STRING_INNER" => ".*?",
        "_STRING_ESC_INNER" => r".*?(?<!\\)(?:\\\\)*",
        "ESCAPED_STRING" => r#""(?:[^"\\\n]|\\.)*""#,
        "LCASE_LETTER" => "[a-z]",
        "UCASE_LETTER" => "[A-Z]",
        "LETTER" => "[A-Za-z]",
        "WORD" => "[A-Za-z]+",
        "CNAME" => "[A-Za-z_][0-9A-Za-z_]*",
        "WS_INLINE" => r"[\t ]+",
        "WS" => r"[\t\n\f\r ]+",
        "CR" => r"\r",
        "LF" => r"\n",
        "NEWLINE" => r"(?:\r?\n)+",
        "SH_COMMENT" => "#.*",
        "CPP_COMMENT" => "//.*",
        "C_COMMENT" => r"/\*[^*]*\*+(?:[^*/][^*]*\*+)*/",
        "SQL_COMMENT" => "--.*",
        _ => return None,
    })
}

fn python(name: &str) -> Option<(String, i64)> {
    let any_of = |names: &[&str]| {
        let patterns = names.iter().filter_map(|name| python(name)).map(|(pattern, _)| pattern);
        format!("(?:{})", patterns.collect::<Vec<_>>().join("|"))
    };
    let in_quotes = |quoted: fn(char) -> String| {
        format!("(?i:[bfu]?r?|r[bfu])(?:{}|{})", quoted('"'), quoted('\''))
    };
    let digits = "[0-9](?:_?[0-9])*";
    let exponent = format!("[eE][+-]?{digits}");
    let decimal = format!(r"(?:{digits}\.(?:{digits})?|\.{digits})");
    let float = format!("(?:{decimal}(?:{exponent})?|{digits}{exponent})");
    let pattern = match name {
        "NAME" | "name" => r"[^\W\p{Nd}]\w*".into(),
        "COMMENT" => "#.*".into(),
        "_NEWLINE" => r"(?:\r?\n[\t ]*|#.*)+".into(),
        "SLASH" => "/".into(),
        "ASYNC" | "AWAIT" => name.to_lowercase(),
        "STRING" => in_quotes(|q| format!(r"{q}(?!{q}{q})(?:[^{q}\\\n]|\\.)*{q}")),
        "LONG_STRING" => {
            in_quotes(|q| format!(r"(?s:{q}{{3}}(?:{q}{{0,2}}(?:[^{q}\\]|\\.))*{q}{{3}})"))
        }
        "_SPECIAL_DEC" => digits.into(),
        "_EXP" => exponent,
        "DECIMAL" => decimal,
        "DEC_NUMBER" => "[1-9](?:_?[0-9])*|0(?:_?0)*(?![1-9])".into(),
        "HEX_NUMBER" => "0[xX](?:_?[0-9A-Fa-f])+".into(),
        "OCT_NUMBER" => "0[oO](?:_?[0-7])+".into(),
        "BIN_NUMBER" => "0[bB](?:_?[01])+".into(),
        "FLOAT_NUMBER" => float,
        "IMAG_NUMBER" => format!("(?:{digits}|{float})[jJ]"),
        "string" => any_of(&["STRING", "LONG_STRING"]),
        "number" => any_of(&[
            "DEC_NUMBER",
            "HEX_NUMBER",
            "OCT_NUMBER",
            "BIN_NUMBER",
            "FLOAT_NUMBER",
            "IMAG_NUMBER",
        ]),
        _ => return None,
    };
    Some((pattern, if name.ends_with("_NUMBER") && name != "DEC_NUMBER" { 2 } else { 0 }))
}
