//! The whitespace that JSON is likely to have between two signs, judged by the text before them.

use std::borrow::Cow;

/// One level of indentation, until the text shows its own.
const USUAL_INDENT: &[u8] = b"  ";

/// The whitespace that is still to come before the sign `next`, or `None` if `text` already ends
/// with other whitespace than that sign would have.
pub(super) fn gap(text: &[u8], next: u8) -> Option<Vec<u8>> {
    let (before, written) = text.split_at(text.trim_ascii_end().len());
    let Some((&last, earlier)) = before.split_last() else { return Some(Vec::new()) };
    let (opens, closes) = (b"{[".contains(&last), b"}]".contains(&next));
    let mut indents = before.rsplit(|&byte| byte == b'\n').map(indent_of);
    let whole: Cow<[u8]> = match last {
        _ if b",:".contains(&next) || (opens && closes) => b"".into(),
        b':' => space(earlier).into(),
        _ if !opens && !closes && last != b',' => written.into(),
        _ if !written.contains(&b'\n')
            && is_inline(if opens { earlier } else { before }, opens) =>
        {
            if last == b',' { space(earlier) } else { b"" }.into()
        }
        _ => {
            let own = indents.next().unwrap_or_default();
            let outer = indents.find(|indent| indent.len() < own.len());
            let level = outer.map_or(USUAL_INDENT, |outer| &own[outer.len()..]);
            let indent = if closes { outer.unwrap_or_default() } else { own };
            [&b"\n"[..], indent, if opens { level } else { b"" }].concat().into()
        }
    };
    whole.strip_prefix(written).map(<[u8]>::to_vec)
}

fn indent_of(line: &[u8]) -> &[u8] {
    &line[..line.len() - line.trim_ascii_start().len()]
}

/// What follows a colon, or a comma within a line: a space, unless the last key had none.
fn space(text: &[u8]) -> &'static [u8] {
    let last_key = text.windows(3).rfind(|window| window.starts_with(b"\":"));
    if last_key.is_none_or(|window| window[2] == b' ') { b" " } else { b"" }
}

/// Whether the members at the end of `text` share a line: a bracket on that line is still open.
/// If a bracket `opens` on a line without indentation, nothing speaks for breaking it yet.
fn is_inline(text: &[u8], opens: bool) -> bool {
    let (mut closed, mut first) = (0, b'{');
    for &byte in text.iter().rev().take_while(|&&byte| byte != b'\n') {
        match byte {
            b'{' | b'[' if closed == 0 => return true,
            b'{' | b'[' => closed -= 1,
            b'}' | b']' => closed += 1,
            _ => {}
        }
        first = byte;
    }
    opens && !first.is_ascii_whitespace()
}
