//! The little of RFC 3986 that references need. Bases may be relative, or empty.

use std::borrow::Cow;

/// The part before `#`, and the percent-decoded part after it.
pub(super) fn split_fragment(reference: &str) -> (&str, Cow<'_, str>) {
    let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
    let Some((head, escaped)) = fragment.split_once('%') else { return (address, fragment.into()) };
    let mut bytes = head.as_bytes().to_vec();
    for part in escaped.split('%') {
        match part.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => bytes.extend([byte].iter().chain(&part.as_bytes()[2..])),
            None => bytes.extend(b"%".iter().chain(part.as_bytes())),
        }
    }
    (address, String::from_utf8_lossy(&bytes).into_owned().into())
}

/// `reference`, which has no fragment, as seen from `base`.
pub(super) fn join(base: &str, reference: &str) -> String {
    let (scheme, authority, path) = split(reference);
    let (base_scheme, base_authority, base_path) = split(base);
    let base_path = base_path.split('?').next().unwrap_or_default();
    let (scheme, authority, path) = match (scheme, authority, path) {
        ("", "", "") => return base.into(),
        ("", "", _) if path.starts_with('?') => {
            return [base_scheme, base_authority, base_path, path].concat();
        }
        ("", "", _) if !path.starts_with('/') => {
            let root = if base_authority.is_empty() { "" } else { "/" };
            let folder = base_path.rfind('/').map_or(root, |end| &base_path[..=end]);
            (base_scheme, base_authority, format!("{folder}{path}"))
        }
        ("", "", _) => (base_scheme, base_authority, path.into()),
        ("", ..) => (base_scheme, authority, path.into()),
        _ => (scheme, authority, path.into()),
    };
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "." => {}
            ".." if segments.last().is_some_and(|last: &&str| !last.is_empty()) => {
                segments.pop();
            }
            ".." => {}
            _ => segments.push(segment),
        }
    }
    format!("{scheme}{authority}{}", segments.join("/"))
}

/// `scheme:`, `//authority` and the rest, any of which may be empty.
fn split(uri: &str) -> (&str, &str, &str) {
    let colon = uri.find([':', '/', '?']).filter(|&at| uri[at..].starts_with(':'));
    let (scheme, rest) = uri.split_at(colon.map_or(0, |at| at + 1));
    let end =
        rest.strip_prefix("//").map_or(0, |host| 2 + host.find(['/', '?']).unwrap_or(host.len()));
    (scheme, &rest[..end], &rest[end..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joins_as_the_rfc_shows() {
        for (reference, expected) in [
            ("g:h", "g:h"),
            ("./g", "http://a/b/c/g"),
            ("/g", "http://a/g"),
            ("//g", "http://g"),
            ("?y", "http://a/b/c/d;p?y"),
            ("", "http://a/b/c/d;p?q"),
            ("../g", "http://a/b/g"),
            ("../../../g", "http://a/g"),
            ("g/../h", "http://a/b/c/h"),
        ] {
            assert_eq!(join("http://a/b/c/d;p?q", reference), expected);
        }
    }

    #[test]
    fn decodes_fragments() {
        assert_eq!(split_fragment("a#/b%22%C3%A9%"), ("a", "/b\"é%".into()));
    }
}
