//! Guesses the next piece of an output, from the grammar and from the text so far.
//!
//! The chances are rough rates, taken from JSON documents. They rank guesses, and end a draft.

use super::layout;
use super::repeats::Repeat;
use crate::parser::{Item, Parser};
use crate::program::Node;
use crate::{Error, Matcher, TokenId};

/// Where more bytes than this may come, the output is in free text, and no byte is special.
const MOST_SIGNS: usize = 48;

pub(super) struct Guess {
    pub text: Vec<u8>,
    pub chance: f32,
}

pub(super) struct Guesser<'a> {
    /// A fork of the matcher, which has accepted the guesses so far.
    ahead: Matcher,
    /// The end of its output.
    output: Vec<u8>,
    context: &'a [u8],
    /// The longest repeat of the output's end, if it is known.
    repeat: Option<Repeat>,
}

impl<'a> Guesser<'a> {
    pub fn new(ahead: Matcher, context: &'a [u8]) -> Self {
        let start = |end: usize| end.saturating_sub(Matcher::DRAFT_CONTEXT_BYTES);
        let output = ahead.output(start(ahead.output_len())..ahead.output_len());
        Self { ahead, output, context: &context[start(context.len())..], repeat: None }
    }

    /// Accepts the token that the grammar names next, if it allows nothing else but whitespace.
    pub fn advance_by_name(&mut self) -> Result<Option<TokenId>, Error> {
        let next = self.ahead.continuations()?;
        let [named] = next.tokens[..] else { return Ok(None) };
        let is_alone = !next.may_stop && next.bytes.iter().all(u8::is_ascii_whitespace);
        Ok((is_alone && self.ahead.accept_token(named)?).then_some(named))
    }

    /// Accepts the likeliest guess that the grammar allows.
    pub fn advance(&mut self) -> Result<Option<Guess>, Error> {
        let next = self.ahead.continuations()?;
        let is_free = next.bytes.len() > MOST_SIGNS;
        let has_gap = !is_free && next.bytes.len() > 1 && next.bytes.contains(&b' ');
        // To stop, or to write a named token, is one more choice.
        let rivals = next.tokens.len() + usize::from(next.may_stop);
        let mut guesses = if is_free { Vec::new() } else { self.signs(&next.bytes, rivals)? };
        if guesses.iter().all(|guess| guess.chance < 1.0) {
            guesses.extend(self.key());
            guesses
                .extend(self.repeat().filter(|it| !has_gap || !it.text[0].is_ascii_whitespace()));
        }
        guesses.sort_by(|a, b| b.chance.total_cmp(&a.chance));
        for Guess { text, chance } in guesses {
            let gap = if has_gap { layout::gap(&self.output, text[0]) } else { None };
            for text in gap.map(|gap| [gap, text.clone()].concat()).into_iter().chain([text]) {
                if self.ahead.accept_bytes(&text)? {
                    self.output.extend(&text);
                    let sources = [self.context, &self.output];
                    self.repeat = self.repeat.and_then(|it| it.after(sources, &text));
                    return Ok(Some(Guess { text, chance }));
                }
            }
        }
        Ok(None)
    }

    /// Each of a few `bytes`, with its share of their weights.
    fn signs(&mut self, bytes: &[u8], rivals: usize) -> Result<Vec<Guess>, Error> {
        let may_close = bytes.contains(&b'}') && bytes.contains(&b',');
        let has_keys_left = may_close && self.has_key_after_comma()?;
        let last = self.output.trim_ascii_end().last().copied().unwrap_or(b':');
        let is_after_gap = self.output.last().is_some_and(u8::is_ascii_whitespace);
        let weight = |byte: u8| match byte {
            _ if byte.is_ascii_whitespace() => f32::from(bytes.len() == 1) + f32::MIN_POSITIVE,
            // A comma seldom follows whitespace, and brackets are seldom empty.
            b',' if is_after_gap => 0.01,
            b'}' | b']' if b"{[".contains(&last) => 0.1,
            b',' if has_keys_left => 6.0,
            b',' if may_close => 0.3,
            b',' | b':' | b'"' | b'{' | b'[' | b'}' | b']' => 1.0,
            b'0'..=b'9' | b'e' | b'E' => 0.04,
            b'-' => 0.03,
            _ => 0.15,
        };
        let total = bytes.iter().map(|&byte| weight(byte)).sum::<f32>() + rivals as f32;
        let guess = |&byte| Guess { text: vec![byte], chance: weight(byte) / total };
        Ok(bytes.iter().map(guess).collect())
    }

    fn has_key_after_comma(&mut self) -> Result<bool, Error> {
        for comma in [&b", "[..], b","] {
            if self.ahead.accept_bytes(comma)? {
                let has_key = self.key().is_some_and(|key| key.chance > 0.5);
                return self.ahead.rollback(1).map(|()| has_key);
            }
        }
        Ok(false)
    }

    /// The rest of a declared key, where one may start or go on.
    fn key(&mut self) -> Option<Guess> {
        self.ahead.speculate(|parser, items, _| {
            parser.expand(items).ok()?;
            parser.scratch.ready.iter().find_map(|item| next_key(parser, item))
        })
    }

    /// The word that followed the longest earlier match of the output's end.
    fn repeat(&mut self) -> Option<Guess> {
        let (output, sources) = (&self.output[..], [self.context, &self.output]);
        self.repeat = self.repeat.or_else(|| Repeat::find(sources, output));
        let Repeat { source, end, length } = self.repeat?;
        let rest = &sources[source][end..];
        let is_word = |byte: &u8| byte.is_ascii_alphabetic() || !byte.is_ascii();
        let word = rest[1..].iter().take_while(|byte| is_word(byte) && rest[0] != b'"').count();
        // The punctuation before a string is the same everywhere, and says little about the string.
        let inside = output.iter().rev().take(length).take_while(|&&byte| byte != b'"').count();
        let evidence = inside as f32 + if length > inside + 6 { 2.0 } else { 0.0 };
        let doubt = if is_word(&rest[0]) && is_word(output.last()?) { 2.0 } else { 3.5 };
        Some(Guess { text: rest[..=word].to_vec(), chance: evidence / (evidence + doubt) })
    }
}

/// The rest of the key that is declared first after the last one written, or else before it.
fn next_key(parser: &Parser, item: &Item) -> Option<Guess> {
    let Node::Declared(list) = parser.program[item.node] else { return None };
    let list = &parser.program[list];
    let (record, places) = (parser.record(list, item.register), 0..list.keys.len());
    let after = places.clone().rfind(|&place| parser.has_seen(&record, place as u32));
    let literal = |place: usize| &parser.program.literals[list.keys[place].literal as usize];
    let mut usable =
        (after.unwrap_or(0)..places.end).chain(0..after.unwrap_or(0)).filter(|&place| {
            item.literals.range().contains(&(list.keys[place].literal as usize))
                && parser.allows_declared(list, &record, literal(place))
        });
    let place = usable.next()?;
    let chance = match usable.next() {
        None if item.depth > 1 => 0.98,
        _ if Some(place) < after => 0.45,
        Some(_) if !list.keys[place].required => 0.8,
        _ => 0.95,
    };
    Some(Guess {
        text: parser.program.bytes_of(literal(place))[item.depth as usize..].to_vec(),
        chance,
    })
}
