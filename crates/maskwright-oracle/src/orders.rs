//! Every text of a JSON value that differs only in the order of members, listed one by one.

/// `text` has whitespace only after commas and colons, and the same after each.
pub fn every_order(text: &[u8]) -> Vec<Vec<u8>> {
    let (opening, closing) = match text {
        [b' ', rest @ ..] => return product(&[vec![b" ".to_vec()], every_order(rest)], b""),
        [opening @ (b'{' | b'['), .., closing] => (*opening, *closing),
        _ => return vec![text.to_vec()],
    };
    let parts = split(&text[1..text.len() - 1], b',');
    let comma: &[u8] = if parts.get(1).is_some_and(|it| it[0] == b' ') { b", " } else { b"," };
    let spellings = |part: &&[u8]| {
        let key_and_value = split(part.trim_ascii_start(), b':');
        product(&Vec::from_iter(key_and_value.into_iter().map(every_order)), b":")
    };
    let parts = Vec::from_iter(parts.iter().map(spellings));
    let orders = if opening == b'{' { permutations(&parts) } else { vec![parts] };
    let insides = orders.iter().flat_map(|parts| product(parts, comma));
    insides.map(|inside| [&[opening][..], &inside, &[closing]].concat()).collect()
}

/// Splits at each `separator` that is outside strings and brackets.
fn split(text: &[u8], separator: u8) -> Vec<&[u8]> {
    let (mut depth, mut in_string, mut is_escaped) = (0, false, false);
    let separates = |&byte: &u8| {
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        if !in_string {
            depth += i32::from(b"[{".contains(&byte)) - i32::from(b"]}".contains(&byte));
        }
        byte == separator && depth == 0 && !in_string
    };
    text.split(separates).collect()
}

/// One text of each part, in turn.
fn product(parts: &[Vec<Vec<u8>>], separator: &[u8]) -> Vec<Vec<u8>> {
    let Some((first, others)) = parts.split_first() else { return vec![Vec::new()] };
    let separator_here = if others.is_empty() { &[] } else { separator };
    let rests = product(others, separator);
    let with = |head: &Vec<u8>| {
        Vec::from_iter(rests.iter().map(|rest| [head, separator_here, rest].concat()))
    };
    first.iter().flat_map(with).collect()
}

fn permutations<T: Clone>(items: &[T]) -> Vec<Vec<T>> {
    let Some((last, earlier)) = items.split_last() else { return vec![Vec::new()] };
    let with_last = |order: Vec<T>| {
        (0..items.len())
            .map(move |at| [&order[..at], std::slice::from_ref(last), &order[at..]].concat())
    };
    permutations(earlier).into_iter().flat_map(with_last).collect()
}
