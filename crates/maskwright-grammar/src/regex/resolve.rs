//! Restates assertions with intersection and complement, wherever that needs no automaton.
//!
//! An assertion at either end of the text is a condition on the whole text. A lookahead elsewhere
//! is a condition on the rest of it, which is known if the pattern is read backwards.

use super::flat::{self, concatenate, intersect, negate, unite};
use super::pattern::{Form, Pattern};
use super::unfold::unfold;
use crate::regular::{Regex, classes};
use crate::side::Side;
use crate::work::{Meter, deeper};
use crate::{Limits, Result};

/// The options of a choice each hold what follows it, so choices in a row double an expression.
/// Past this size an automaton is the better form.
const LARGEST_SHARED_REST: usize = 1 << 14;

pub(super) struct Resolver<'a> {
    pub(super) limits: &'a Limits,
    pub(super) meter: &'a mut Meter,
}

/// The texts that may follow a position.
#[derive(Clone)]
struct Rest {
    anywhere: Regex,
    /// Those that may follow as well if the position is the start of the text.
    at_start: Regex,
}

impl Rest {
    fn new(anywhere: Regex) -> Self {
        Self { anywhere, at_start: Regex::nothing() }
    }
}

impl Resolver<'_> {
    /// The texts that hold a match of `pattern`, with anything at all on the `open` sides of it.
    pub(super) fn containing(&mut self, pattern: &Pattern, open: &[Side]) -> Result<Regex> {
        let pattern = open.iter().fold(pattern.clone(), |pattern, &side| pattern.trim(side));
        if let ([_, _], Some(regex)) = (open, pattern.as_plain())
            && let Some(class) = flat::as_class(regex)
        {
            // Matching the first such character leaves an automaton no choice to track.
            let before = flat::repeat(flat::one_of(classes::negated(class)), 0, None);
            return Ok(concatenate([before, regex.clone(), Regex::any_text()]));
        }
        match pattern.form() {
            Form::Choice(options) => {
                let options = options.iter().map(|option| deeper(|| self.containing(option, open)));
                Ok(unite(options.collect::<Result<Vec<_>, _>>()?))
            }
            _ => self.whole(open.iter().fold(pattern, |pattern, &side| pad(pattern, side))),
        }
    }

    fn whole(&mut self, pattern: Pattern) -> Result<Regex> {
        let mut parts = pattern.parts();
        let mut conditions = Vec::new();
        for side in [Side::Start, Side::End] {
            while let Some((outer, rest)) = side.split(parts).filter(|split| split.0.is_assertion())
            {
                if !matches!(outer.form(), Form::Edge(edge) if *edge == side) {
                    conditions.push(self.at_edge(outer, side)?);
                }
                parts = rest;
            }
        }
        let mut inner = Pattern::sequence(parts);
        // An automaton for `((?!sorry).){1,280}` would repeat its states for each count. If every
        // round is one character, the count is a condition on the length instead.
        if let Form::Repeat { body, min, max } = inner.form()
            && max.unwrap_or(*min) > 1
            && is_one_character(body)
        {
            conditions.push(flat::repeat(Regex::any_char(), *min, *max));
            inner = body.clone().repeat(0, None);
        }
        let language = match inner.form() {
            Form::Plain(regex) => regex.clone(),
            Form::Choice(_) => deeper(|| self.containing(&inner, &[]))?,
            _ => match self.before(&inner, Rest::new(Regex::empty()))? {
                Some(rest) => unite([rest.anywhere, rest.at_start]),
                None => unfold(&inner, self.limits, self.meter)?,
            },
        };
        conditions
            .into_iter()
            .try_fold(language, |language, condition| self.both(language, condition))
    }

    fn both(&mut self, first: Regex, second: Regex) -> Result<Regex> {
        self.meter.spend(1 + (first.size() + second.size()) / 16)?;
        Ok(intersect(first, second))
    }

    /// The texts at whose `edge` the pattern can match without consuming anything.
    fn at_edge(&mut self, pattern: &Pattern, edge: Side) -> Result<Regex> {
        self.meter.spend(1)?;
        deeper(|| {
            Ok(match pattern.form() {
                Form::Plain(regex) if !flat::matches_empty(regex) => Regex::nothing(),
                Form::Edge(side) if *side != edge => Regex::empty(),
                Form::Plain(_) | Form::Edge(_) | Form::Repeat { min: 0, .. } => Regex::any_text(),
                Form::Repeat { body, .. } => self.at_edge(body, edge)?,
                Form::Look { side, negated, body } => {
                    let found = match *side == edge {
                        true => self.at_edge(body, edge)?,
                        false => self.containing(body, &[*side])?,
                    };
                    if *negated { negate(found) } else { found }
                }
                Form::Sequence(parts) => {
                    parts.iter().try_fold(Regex::any_text(), |all, part| {
                        let own = self.at_edge(part, edge)?;
                        self.both(all, own)
                    })?
                }
                Form::Choice(options) => {
                    let options = options.iter().map(|option| self.at_edge(option, edge));
                    unite(options.collect::<Result<Vec<_>, _>>()?)
                }
            })
        })
    }

    /// What may follow a position if a match of `pattern` starts there and `rest` follows the
    /// match. `None` for a lookbehind, or an assertion in a loop.
    fn before(&mut self, pattern: &Pattern, rest: Rest) -> Result<Option<Rest>> {
        let size = rest.anywhere.size() + rest.at_start.size();
        self.meter.spend(1 + size / 16)?;
        let restricted = |this: &mut Self, condition: Regex| {
            let anywhere = this.both(rest.anywhere.clone(), condition.clone())?;
            Ok(Some(Rest { anywhere, at_start: this.both(rest.at_start.clone(), condition)? }))
        };
        deeper(|| match pattern.form() {
            Form::Plain(regex) => {
                let stays = rest.at_start.is_nothing() || flat::matches_empty(regex);
                Ok(Some(Rest {
                    anywhere: concatenate([regex.clone(), rest.anywhere.clone()]),
                    at_start: if stays { rest.at_start.clone() } else { Regex::nothing() },
                }))
            }
            Form::Edge(Side::Start) => Ok(Some(Rest {
                anywhere: Regex::nothing(),
                at_start: unite([rest.anywhere.clone(), rest.at_start.clone()]),
            })),
            Form::Edge(Side::End) => restricted(self, Regex::empty()),
            Form::Look { side: Side::End, negated, body } => {
                match self.before(body, Rest::new(Regex::any_text()))? {
                    Some(Rest { anywhere, at_start }) if at_start.is_nothing() => {
                        restricted(self, if *negated { negate(anywhere) } else { anywhere })
                    }
                    _ => Ok(None),
                }
            }
            Form::Sequence(parts) => {
                parts.iter().rev().try_fold(Some(rest.clone()), |rest, part| {
                    rest.map_or(Ok(None), |rest| self.before(part, rest))
                })
            }
            Form::Choice(options) if size <= LARGEST_SHARED_REST => {
                let options = options.iter().map(|option| self.before(option, rest.clone()));
                Ok(options.collect::<Result<Option<Vec<_>>, _>>()?.map(|options| Rest {
                    anywhere: unite(options.iter().map(|option| option.anywhere.clone())),
                    at_start: unite(options.into_iter().map(|option| option.at_start)),
                }))
            }
            _ => Ok(None),
        })
    }
}

/// Whether it is plain that `pattern` always consumes exactly one character.
fn is_one_character(pattern: &Pattern) -> bool {
    deeper(|| match pattern.form() {
        Form::Plain(regex) => flat::as_class(regex).is_some(),
        Form::Choice(options) => options.iter().all(is_one_character),
        Form::Sequence(parts) => {
            let mut consuming = parts.iter().filter(|part| !part.is_assertion());
            consuming.next().is_some_and(is_one_character) && consuming.next().is_none()
        }
        Form::Edge(_) | Form::Look { .. } | Form::Repeat { .. } => false,
    })
}

/// `pattern` with any text on its `side`, unless it is anchored there.
fn pad(pattern: Pattern, side: Side) -> Pattern {
    let assertions = pattern.parts().iter();
    let is_anchor = |part: &&Pattern| matches!(part.form(), Form::Edge(edge) if *edge == side);
    let is_outermost = |part: &&Pattern| part.is_assertion();
    let anchor = match side {
        Side::Start => assertions.take_while(is_outermost).find(is_anchor),
        Side::End => assertions.rev().take_while(is_outermost).find(is_anchor),
    };
    match anchor {
        Some(_) => pattern,
        None => Pattern::sequence(&side.join(pattern.parts(), Regex::any_text().into())),
    }
}
