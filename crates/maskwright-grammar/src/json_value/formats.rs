//! The formats of JSON Schema 2020-12.
//!
//! Where the specification, the official tests and Python's `jsonschema` disagree, a format's
//! language is what they all accept.

use std::sync::OnceLock;

use crate::regex::{built_in, unite};
use crate::regular::{Regex, Window};

/// The strings of one format.
#[derive(Clone, Debug)]
pub(crate) struct Format {
    pub(crate) language: Regex,
    pub(crate) length: Window,
    /// If not, `language` is a safe subset, and its complement holds valid strings.
    pub(crate) exact: bool,
    /// Holds every valid string, so its complement is a safe subset of the invalid ones.
    pub(crate) superset: Regex,
}

/// The format of this name, if the specification has one.
pub(crate) fn format(name: &str) -> Option<Format> {
    type Build = fn() -> Format;
    const FORMATS: [(&str, Build); 19] = [
        ("date", || subset(&date(), "0000-.*")),
        ("time", || subset(TIME, ".{5}:60.*")),
        ("date-time", || subset(&format!("{}[Tt]{TIME}", date()), "0000-.*|.{16}:60.*")),
        ("duration", || exact(&duration())),
        ("email", || subset(&email("", "", ""), ".*@.*")),
        ("idn-email", || {
            subset(&email(r"\x80-\u{10ffff}", IDN_LETTERS, r"\u0300-\u033f"), ".*@.*")
        }),
        ("hostname", || host(&hostname(), r"[A-Za-z\d.-]+")),
        ("idn-hostname", || host(&idn_hostname(), r"[A-Za-z\d.\x80-\u{10ffff}-]+")),
        ("ipv4", || exact(&ipv4())),
        ("ipv6", || exact(&ipv6())),
        ("uri", || identifier(false, false)),
        ("uri-reference", || identifier(false, true)),
        ("iri", || identifier(true, false)),
        ("iri-reference", || identifier(true, true)),
        ("uri-template", || subset(&uri_template(), ".*")),
        ("uuid", || exact(&[8, 4, 4, 4, 12].map(|count| format!("{HEX}{{{count}}}")).join("-"))),
        ("json-pointer", || exact(POINTER)),
        // `jsonschema` refuses any digit after a zero.
        ("relative-json-pointer", || subset(&format!("(0|[1-9]+0?)(#|{POINTER})"), r"\d.*")),
        ("regex", || subset(&regex(), ".*")),
    ];
    static BUILT: [OnceLock<Format>; FORMATS.len()] = [const { OnceLock::new() }; FORMATS.len()];
    let index = FORMATS.iter().position(|(known, _)| *known == name)?;
    Some(BUILT[index].get_or_init(FORMATS[index].1).clone())
}

fn exact(pattern: &str) -> Format {
    let language = built_in(pattern);
    Format { superset: language.clone(), language, length: Window::ANY, exact: true }
}

/// `doubtful` holds every other string that is valid, or that a validator takes to be.
fn subset(pattern: &str, doubtful: &str) -> Format {
    let safe = exact(pattern);
    Format { exact: false, superset: unite([safe.superset, built_in(doubtful)]), ..safe }
}

fn host(pattern: &str, doubtful: &str) -> Format {
    Format { length: Window::new(0, Some(253)), ..subset(pattern, doubtful) }
}

const HEX: &str = r"[\dA-Fa-f]";
const POINTER: &str = "(/([^~]|~[01])*)?";
/// Without leap seconds, which Python cannot load.
const TIME: &str = r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d+)?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)";

/// Without the year 0, which Python cannot load.
fn date() -> String {
    let year = r"[1-9]\d{3}|0([1-9]\d\d|0([1-9]\d|0[1-9]))";
    let fourth = "(0[48]|[2468][048]|[13579][26])";
    let day = r"(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31";
    format!(r"(({year})-({day})|(\d\d{fourth}|{fourth}00)-02-29)")
}

/// RFC 3339, appendix A.
fn duration() -> String {
    let units = |[a, b, c]: [char; 3]| format!(r"\d+({a}(\d+{b}(\d+{c})?)?|{b}(\d+{c})?|{c})");
    let (date, time) = (units(['Y', 'M', 'D']), units(['H', 'M', 'S']));
    format!(r"P({date}(T{time})?|T{time}|\d+W)")
}

fn ipv4() -> String {
    [r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"; 4].join(r"\.")
}

/// RFC 3986: eight groups, or at most seven around `::`. The last two may be an IPv4 address.
fn ipv6() -> String {
    let (group, ipv4) = (format!("{HEX}{{1,4}}"), ipv4());
    let after = |room: usize| match room {
        0 => String::new(),
        1 => format!("({group})?"),
        _ => format!("(({group}:){{0,{}}}({group}(:{group})?|{ipv4}))?", room - 2),
    };
    let shortened = (1..8).map(|before| format!("|({group}:){{{before}}}:{}", after(7 - before)));
    let shortened: String = shortened.collect();
    format!("(({group}:){{6}}({group}:{group}|{ipv4})|::{}{shortened})", after(7))
}

/// RFC 5321's mailbox, with more characters in the local part, in labels, and inside labels.
fn email(local: &str, letters: &str, marks: &str) -> String {
    let atom = format!(r"[\w!#$%&'*+/=?^`{{|}}~\-{local}]+");
    let quoted = format!(r#""([ !#-[\]-~{local}]|\\[ -~])*""#);
    let label = format!(r"[A-Za-z\d{letters}](-*[A-Za-z\d{letters}{marks}])*");
    let address = format!(r"\[({}|IPv6:{})\]", ipv4(), ipv6());
    format!(r"({atom}(\.{atom})*|{quoted})@({label}(\.{label})*|{address})")
}

/// From 1 to `most` of the `letters` and hyphens, of which the last is no hyphen.
fn label_end(letters: &str, most: usize) -> String {
    format!(r"([{letters}\-]{{0,{}}}[{letters}])", most - 1)
}

const ASCII_LETTERS: &str = r"A-Za-z\d";

/// RFC 1123, without labels that start with `xn--`: whether Punycode is valid is not regular.
fn hostname() -> String {
    let end = |used: usize| label_end(ASCII_LETTERS, 63 - used);
    let (one, two, three, four) = (end(1), end(2), end(3), end(4));
    let any = ASCII_LETTERS;
    let after_xn = format!("[{any}]{three}?|-[{any}]{four}?");
    let after_x = format!(r"[A-MO-Za-mo-z\d]{two}?|-{two}|[Nn]({after_xn})?");
    let label = format!(r"([A-WYZa-wyz\d]{one}?|[Xx]({after_x})?)");
    format!(r"{label}(\.{label})*")
}

/// Letters that IDNA 2008 allows in any position: lower-case Latin, Greek and Cyrillic, kana, Han
/// and Hangul.
const IDN_LETTERS: &str =
    "ß-öø-ÿāăąćčďđēėęěğīįıķĺļľłńņňōőœŕřśşšţťūůűųźżžșțά-ώа-џぁ-ゖァ-ヺー一-龥가-힣";

fn idn_hostname() -> String {
    // Hyphens may not be both third and fourth.
    let label = |any: &str, most: usize| {
        let (short, three, four) =
            (label_end(any, 2), label_end(any, most - 3), label_end(any, most - 4));
        format!(r"[{any}]({short}|[{any}\-]([{any}]{three}|-[{any}]{four}?))?")
    };
    // However far apart its letters, the Punycode of 11 fits a label, and four labels fit a name.
    let (ascii, other) = (label(ASCII_LETTERS, 63), label(&format!(r"a-z\d{IDN_LETTERS}"), 11));
    let short = format!("({other}|{})", label(ASCII_LETTERS, 62));
    format!(r"{ascii}(\.{ascii})*|{short}(\.{short}){{0,3}}")
}

/// RFC 3987's `ucschar`.
fn international() -> String {
    let planes = (1..14).map(|plane| format!(r"\u{{{plane:x}0000}}-\u{{{plane:x}fffd}}"));
    format!(
        r"\xa0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef\u{{e1000}}-\u{{efffd}}{}",
        planes.collect::<String>()
    )
}

const PRIVATE_USE: &str = r"\ue000-\uf8ff\u{f0000}-\u{ffffd}\u{100000}-\u{10fffd}";

/// RFC 3986's URI, or RFC 3987's IRI; or a reference to one.
fn identifier(is_international: bool, is_reference: bool) -> Format {
    let (letters, private) =
        if is_international { (international(), PRIVATE_USE) } else { (String::new(), "") };
    let unit = |more: &str| format!(r"([\w.~!$&'()*+,;=\-{letters}{more}]|%{HEX}{HEX})");
    let (name, user, segment, path) = (unit(""), unit(":"), unit(":@"), unit(":@/"));
    let (query, fragment) = (unit(&format!(":@/?{private}")), unit(":@/?"));
    let literal = format!(r"\[({}|v{HEX}+\.[\w.~!$&'()*+,;=:-]+)\]", ipv6());
    let rooted = format!(r"/(/({user}*@)?({name}*|{literal})(:\d*)?(/{path}*)?|{segment}{path}*)?");
    let scheme = r"[A-Za-z][A-Za-z\d+.-]*:";
    let head = match is_reference {
        true => {
            format!("({scheme})?{rooted}|{scheme}({segment}{path}*)?|({}+(/{path}*)?)?", unit("@"))
        }
        false => format!("{scheme}({rooted}|{segment}{path}*)?"),
    };
    // `jsonschema` knows future address formats only by a small `v`.
    subset(&format!(r"({head})(\?{query}*)?(#{fragment}*)?"), r".*\[V.*")
}

/// RFC 6570 as `jsonschema` reads it: no name starts with `%`, and no prefix has four digits.
fn uri_template() -> String {
    let literal = format!(r"[!#$&-;=?-[\]_a-z~{}{PRIVATE_USE}]|%{HEX}{HEX}", international());
    let variable = format!(r"\w(\.?(\w|%{HEX}{HEX}))*(:[1-9]\d{{0,2}}|\*)?");
    format!(r"({literal}|\{{[+#./;?&]?{variable}(,{variable})*\}})*")
}

/// The everyday syntax that ECMA-262 and Python share, with groups up to three deep.
fn regex() -> String {
    let escape = r"\\[dDsSwWfnrtv^$\\.*+?()[\]{}|/]";
    let member = format!(r"[^\\[\]^-]|{escape}|\\-|a-[a-z]|A-[A-Z]|0-\d|1-[1-9]");
    let class = format!(r"\[\^?-?({member})+-?\]");
    let ordered: String = (0..10).map(|min| format!("|{min},[{min}-9]")).collect();
    let counts = format!(r"\d{{1,3}},?|\d,[1-9]\d{{1,2}}|\d\d,[1-9]\d\d{ordered}");
    let quantifier = format!(r"(([*+?]|\{{({counts})\}})\??)?");
    let atom = format!(r"[^^$\\*+?()[\]{{}}|]|{escape}|{class}");
    let flat = format!(r"(({atom}){quantifier}|[|^$]|\\[bB])*");
    (0..3).fold(flat, |inner, _| {
        format!(r"(({atom}|\((\?:)?{inner}\)){quantifier}|\(\?[=!]{inner}\)|[|^$]|\\[bB])*")
    })
}
