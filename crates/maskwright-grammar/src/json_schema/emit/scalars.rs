//! Writes `null`, booleans, numbers and strings.

use std::sync::LazyLock;

use super::{Alternatives, Emitter};
use crate::Limits;
use crate::ir::Expr;
use crate::json_schema::fault::Outcome;
use crate::json_schema::sets::{Piece, Strings, Types};
use crate::json_value::NumberSet;
use crate::regular::{Escapes, Regex, Spelling, Terminal};

/// The sets that most schemas use, with their spellings under the default limits.
static PLAIN_NUMBERS: LazyLock<Vec<(NumberSet, Regex)>> = LazyLock::new(|| {
    let spelled = |set: NumberSet| set.language(false, &Limits::default()).ok().map(|it| (set, it));
    [NumberSet::integers(), NumberSet::all()].into_iter().filter_map(spelled).collect()
});

pub(super) fn keywords(types: Types) -> impl Iterator<Item = &'static str> {
    let all = [(Types::NULL, "null"), (Types::TRUE, "true"), (Types::FALSE, "false")];
    all.into_iter().filter(move |(kind, _)| types.has(*kind)).map(|(_, text)| text)
}

/// `text` in the one canonical form that `spelling` has for it.
pub(super) fn spelled(text: &str, spelling: Spelling) -> Box<str> {
    let swap = |text: &str| -> String {
        let other = |c| match c {
            '"' => '\'',
            '\'' => '"',
            c => c,
        };
        text.chars().map(other).collect()
    };
    match spelling {
        Spelling::Utf8 => text.into(),
        Spelling::Json(_) => quoted(text),
        Spelling::SingleQuoted(_) => swap(&quoted(&swap(text))).into(),
    }
}

/// `text` as a JSON string, in its one canonical spelling.
pub(super) fn quoted(text: &str) -> Box<str> {
    if text.bytes().all(|byte| byte >= b' ' && byte != b'"' && byte != b'\\') {
        return ["\"", text, "\""].concat().into();
    }
    serde_json::Value::from(text).to_string().into()
}

impl<'a> Emitter<'_, 'a> {
    /// `canonical`: with one spelling for each value.
    pub(super) fn number_terminal(
        &mut self,
        numbers: &NumberSet,
        canonical: bool,
    ) -> Outcome<'a, Terminal> {
        let limits = &self.sets.options.limits;
        let is_usual = !canonical && limits.number_digits == Limits::default().number_digits;
        if let Some((_, language)) =
            PLAIN_NUMBERS.iter().find(|(set, _)| is_usual && set == numbers)
        {
            return Ok(Terminal::text(language.clone()));
        }
        let language = numbers.language(canonical, limits)?;
        self.sets.meter.spend(language.size().min(2000) / 4)?;
        Ok(Terminal::text(language))
    }

    pub(super) fn is_permitted(&self, text: &str) -> bool {
        !self.excludes.iter().any(|banned| text.contains(banned))
    }

    /// The piece's strings that are also in `within`. A constrained string loses the escapes of
    /// ASCII characters, which would multiply its automaton's states.
    pub(super) fn string_terminal(
        &mut self,
        piece: &Piece,
        spelling: Spelling,
        within: Option<&Regex>,
    ) -> Outcome<'a, Terminal> {
        let (language, length) = self.sets.enforced(piece)?;
        let spelling = match spelling {
            Spelling::Json(Escapes::Any) if !language.is_any_text() => {
                Spelling::Json(Escapes::NonAscii)
            }
            spelling => spelling,
        };
        let language = match (&self.permitted, within) {
            (None, None) => language,
            (permitted, _) => Regex::intersection(
                [language].into_iter().chain(permitted.iter().chain(within).cloned()),
            ),
        };
        Ok(Terminal::new(language, spelling, length))
    }

    /// Adds the strings to `options`. Only those that are not listed are cut down to `within`.
    pub(super) fn strings(
        &mut self,
        strings: &Strings<'a>,
        spelling: Spelling,
        within: Option<&Regex>,
        options: &mut Alternatives,
    ) -> Outcome<'a, ()> {
        self.sets.meter.spend(strings.listed.len())?;
        for text in &strings.listed {
            if self.is_permitted(text) {
                options.push(self.builder.add(Expr::Literal(spelled(text, spelling))));
            }
        }
        for piece in &strings.pieces {
            let terminal = self.string_terminal(piece, spelling, within)?;
            let written = self.builder.terminal(terminal);
            self.doubtful.extend(piece.is_compound().then_some(written));
            options.push(written);
        }
        Ok(())
    }

    /// Every text of `terminal`, if there are at most `limit`.
    pub(super) fn words(
        &mut self,
        terminal: &Terminal,
        limit: usize,
    ) -> Outcome<'a, Option<Vec<String>>> {
        if terminal.language.is_any_text() && terminal.length.max > 0 {
            return Ok(None);
        }
        let words = self
            .sets
            .explore(terminal, |automaton| automaton.words_within(terminal.window(), limit))?;
        let decoded = |word: Vec<u8>| String::from_utf8_lossy(&word).into_owned();
        Ok(words.map(|words| words.into_iter().map(decoded).collect()))
    }
}
