//! Patterns that are parts of a longer text, whose lookarounds may see that text.

use super::flat::{self, concatenate};
use super::pattern::{Form, Pattern};
use super::resolve::Resolver;
use super::{Dialect, parser};
use crate::regular::{Alphabet, Automaton, Regex, Shape, Terminal, classes};
use crate::side::Side;
use crate::work::{Meter, deeper};
use crate::{Limits, Result};

/// Stands for an end of the match. Unicode keeps this character for a program's internal use.
pub(crate) const BORDER: char = char::MAX;

/// How the matches of a pattern are written as a language.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum View {
    /// The match is the whole text.
    Alone,
    /// The text before it, a [`BORDER`], the match, another one, and the text after it.
    InContext,
}

impl View {
    /// A language without lookarounds, in this view.
    pub fn of(self, language: Regex) -> Regex {
        match self {
            Self::Alone => language,
            Self::InContext => {
                let inside = flat::intersect(language, text());
                concatenate([text(), border(), inside, border(), text()])
            }
        }
    }
}

/// Whether the texts around a match make no difference to it, given its language in both views.
pub(crate) fn ignores_context(alone: &Regex, in_context: &Regex, limits: &Limits) -> Result<bool> {
    let anywhere = View::InContext.of(alone.clone());
    for (one, other) in [(&anywhere, in_context), (in_context, &anywhere)] {
        let only_one = Regex::intersection([one.clone(), other.clone().complement()]);
        if !Automaton::new(&Terminal::text(only_one), Alphabet::ALL, limits)?.is_empty()? {
            return Ok(false);
        }
    }
    Ok(true)
}

impl Pattern {
    /// Reads Python's syntax, under `flags` such as `"is"`.
    pub(crate) fn read(source: &str, flags: &str, limits: &Limits) -> Result<Self> {
        parser::read(source, Dialect::Python, flags, limits, &mut Meter::normalization(limits))
    }

    /// `None` unless `regex` has only the shapes that a pattern is written with.
    pub(crate) fn plain(regex: &Regex) -> Option<Self> {
        fn is_plain(regex: &Regex) -> bool {
            use Shape::{Choice, Class, Literal, Repeat, Sequence};
            matches!(regex.shape(), Literal(_) | Class(_) | Sequence(_) | Choice(_) | Repeat { .. })
                && deeper(|| regex.shape().operands().all(is_plain))
        }
        is_plain(regex).then(|| regex.clone().into())
    }

    /// The matches, or only the `shortest` one at each place.
    pub(crate) fn language(&self, view: View, shortest: bool, limits: &Limits) -> Result<Regex> {
        let mut resolver = Resolver { limits, meter: &mut Meter::normalization(limits) };
        let more = Pattern::from(character().plus());
        let (start, body, end) = match view {
            View::Alone => (Regex::empty(), self.clone(), Regex::empty()),
            View::InContext => (
                concatenate([text(), border()]),
                self.among_borders(None),
                concatenate([border(), text()]),
            ),
        };
        let (start, end) = (Pattern::from(start), Pattern::from(end));
        let all = Self::sequence(&[start.clone(), body.clone(), end.clone()]);
        let all = resolver.containing(&all, &[])?;
        if !shortest {
            return Ok(all);
        }
        let overlong = resolver.containing(&Self::sequence(&[start, body, more, end]), &[])?;
        Ok(flat::intersect(all, flat::negate(overlong)))
    }

    /// The same pattern for a text with borders in it. A match holds none, and a lookaround that
    /// `looks` to one side passes over them.
    fn among_borders(&self, looks: Option<Side>) -> Self {
        let each = |parts: &[Self]| Vec::from_iter(parts.iter().map(|it| it.among_borders(looks)));
        deeper(|| match self.form() {
            Form::Plain(regex) => among_borders(regex, looks).into(),
            Form::Edge(side) => {
                Self::look(*side, true, among_borders(&character(), Some(*side)).into())
            }
            Form::Look { side, negated, body } => {
                Self::look(*side, *negated, body.among_borders(Some(*side)))
            }
            Form::Sequence(parts) => Self::sequence(&each(parts)),
            Form::Choice(options) => Self::choice(each(options)),
            Form::Repeat { body, min, max } => body.among_borders(looks).repeat(*min, *max),
        })
    }

    /// Whether fixed text or a lookahead ends it, so that a lazy run before that has a place to stop.
    pub(crate) fn has_closer(&self) -> bool {
        deeper(|| match self.form() {
            Form::Plain(regex) => has_closer(regex),
            Form::Look { side, negated, .. } => *side == Side::End && !negated,
            Form::Sequence(parts) => {
                let last = parts.iter().rfind(|part| part.has_closer() || !part.is_assertion());
                last.is_some_and(Self::has_closer)
            }
            Form::Choice(options) => options.iter().all(Self::has_closer),
            Form::Edge(_) | Form::Repeat { .. } => false,
        })
    }
}

/// Whether its last part is a fixed text, such as a closing quote.
pub(crate) fn has_closer(regex: &Regex) -> bool {
    let has_loop = |option: &Regex| {
        option.parts().iter().any(|part| matches!(part.shape(), Shape::Repeat { max: None, .. }))
    };
    deeper(|| match regex.shape() {
        Shape::Literal(text) => !text.is_empty(),
        Shape::Class(class) => class.literal().is_some(),
        Shape::Sequence(parts) => parts.last().is_some_and(has_closer),
        // As in `".*?"|'.*?'`. Options without a loop, as in `ab|a`, are not meant to be cut short.
        Shape::Choice(options) => options.iter().all(|it| has_loop(it) && has_closer(it)),
        _ => false,
    })
}

fn among_borders(regex: &Regex, looks: Option<Side>) -> Regex {
    let one = |mut class: crate::regular::CharClass| {
        class.difference(&classes::of(&[(BORDER, BORDER)]));
        match looks {
            Some(side) => concatenate(side.join(&[border().star()], flat::one_of(class))),
            None => flat::one_of(class),
        }
    };
    let operands = regex.shape().operands().map(|part| deeper(|| among_borders(part, looks)));
    match regex.shape() {
        Shape::Literal(text) => concatenate(text.chars().map(|c| one(classes::of(&[(c, c)])))),
        Shape::Class(class) => one(class.clone()),
        Shape::Choice(_) => flat::unite(operands),
        Shape::Repeat { min, max, .. } => flat::repeat(concatenate(operands), *min, *max),
        _ => concatenate(operands),
    }
}

fn border() -> Regex {
    Regex::literal(&BORDER.to_string())
}

fn character() -> Regex {
    Regex::class(classes::negated(classes::of(&[(BORDER, BORDER)])))
}

fn text() -> Regex {
    character().star()
}
