//! Sets of numbers, closed under intersection, union and complement.
//!
//! Finitely many cuts split the line into open intervals. Each cut is in the set or not, and within
//! an interval a [`Rule`] decides by divisibility.

use super::Decimal;
use crate::{GrammarError, Result};

/// The most steps, common multiples included, that one rule may tell apart.
const MOST_STEPS: usize = 128;

/// The most pairs of steps that combining two sets may compare.
const MOST_COMPARISONS: usize = 1 << 21;

fn too_many_steps() -> GrammarError {
    GrammarError::unsupported(
        "too many or too long multipleOf values apply to one number; use fewer",
    )
}

/// Whether a value is in a set, and how it may be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Member {
    Out,
    /// An integer, to be written without a fraction or exponent.
    Bare,
    Any,
}

impl Member {
    fn opposite(self, is_integer: bool) -> Self {
        match self {
            Self::Out if is_integer => Self::Bare,
            Self::Out => Self::Any,
            _ => Self::Out,
        }
    }
}

/// Decides a value by the greatest of `steps` that divides it, or else by `other`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Rule {
    /// Positive, ascending, and closed under least common multiples.
    pub(super) steps: Vec<(Decimal, Member)>,
    pub(super) other: Member,
}

impl Rule {
    fn constant(other: Member) -> Self {
        Self { steps: Vec::new(), other }
    }

    pub(super) fn decide(&self, value: &Decimal) -> Member {
        let step = self.steps.iter().rfind(|(step, _)| value.is_multiple_of(step));
        step.map_or(self.other, |&(_, member)| member)
    }

    fn combine(&self, other: &Self, join: Join) -> Result<Self> {
        let own = self.steps.iter().chain(&other.steps);
        let mut steps: Vec<_> = own.map(|(step, _)| step.clone()).collect();
        for (first, _) in &self.steps {
            steps.extend(other.steps.iter().map(|(second, _)| first.least_common_multiple(second)));
        }
        steps.sort();
        steps.dedup();
        let too_long = |step: &Decimal| step.first_place() - step.last_place() > 100;
        if steps.len() > MOST_STEPS || steps.iter().any(too_long) {
            return Err(too_many_steps());
        }
        let decided = |step| {
            let member = join(self.decide(&step), other.decide(&step));
            (step, member)
        };
        Ok(Self::simplest(steps.into_iter().map(decided).collect(), join(self.other, other.other)))
    }

    /// Leaves out each step that makes no difference.
    fn simplest(steps: Vec<(Decimal, Member)>, other: Member) -> Self {
        let mut rule = Self::constant(other);
        for (step, member) in steps {
            // Among non-integers, `1.0` is as natural a spelling as `1`.
            let member = if member == Member::Out { member } else { member.max(other) };
            let divisors = rule.steps.iter().rev().filter(|(kept, _)| step.is_multiple_of(kept));
            let mut divisors = divisors.map(|(kept, _)| kept);
            let is_common_multiple = divisors
                .next()
                .is_some_and(|greatest| divisors.any(|lesser| !greatest.is_multiple_of(lesser)));
            if is_common_multiple || rule.decide(&step) != member {
                rule.steps.push((step, member));
            }
        }
        rule
    }

    fn complement(&self) -> Self {
        let opposite =
            |(step, member): &(Decimal, Member)| (step.clone(), member.opposite(step.is_integer()));
        Self::simplest(self.steps.iter().map(opposite).collect(), self.other.opposite(false))
    }

    fn holds_between(&self, low: Option<&Decimal>, high: Option<&Decimal>) -> bool {
        let mut steps = self.steps.iter().filter(|(_, member)| *member != Member::Out);
        self.other != Member::Out
            || steps.any(|(step, _)| match low.zip(high) {
                // A multiple that no greater step divides is never far away.
                Some((low, high)) => step
                    .multiples_above(low)
                    .take_while(|value| value < high)
                    .any(|value| self.decide(&value) != Member::Out),
                None => true,
            })
    }
}

type Join = fn(Member, Member) -> Member;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Cut {
    pub(super) value: Decimal,
    /// Whether validators compare with the nearest double, rather than with the exact integer.
    pub(super) rounded: bool,
    pub(super) member: Member,
    /// The rule up to the next cut.
    pub(super) above: Rule,
}

/// A set of numbers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NumberSet {
    /// The rule below the first cut.
    pub(super) lowest: Rule,
    /// Ascending.
    pub(super) cuts: Vec<Cut>,
}

impl NumberSet {
    fn uncut(lowest: Rule) -> Self {
        Self { lowest, cuts: Vec::new() }
    }

    fn cut(below: Member, value: Decimal, member: Member, above: Member) -> Self {
        // Small integers are doubles, so for them it makes no difference.
        let rounded =
            !value.is_integer() || (value.is_written_as_float() && value.first_place() >= 15);
        let cut = Cut { value, rounded, member, above: Rule::constant(above) };
        Self { lowest: Rule::constant(below), cuts: vec![cut] }
    }

    pub(crate) fn all() -> Self {
        Self::uncut(Rule::constant(Member::Any))
    }

    pub(super) fn none() -> Self {
        Self::uncut(Rule::constant(Member::Out))
    }

    /// The integers, written without a fraction or exponent.
    pub(crate) fn integers() -> Self {
        let steps = vec![(Decimal::power_of_ten(0), Member::Bare)];
        Self::uncut(Rule { steps, other: Member::Out })
    }

    /// One value. An integer that was parsed from `1.0` may be written so too.
    pub(crate) fn point(value: Decimal) -> Self {
        let bare = value.is_integer() && !value.is_written_as_float();
        Self::cut(Member::Out, value, if bare { Member::Bare } else { Member::Any }, Member::Out)
    }

    /// These values, each as [`Self::point`] has it.
    pub(crate) fn points(values: impl IntoIterator<Item = Decimal>) -> Self {
        let mut cuts: Vec<_> =
            values.into_iter().flat_map(|value| Self::point(value).cuts).collect();
        cuts.sort_by(|a, b| a.value.cmp(&b.value).then(b.member.cmp(&a.member)));
        cuts.dedup_by(|a, b| a.value == b.value);
        Self { cuts, ..Self::none() }
    }

    pub(crate) fn above(bound: Decimal, inclusive: bool) -> Self {
        let member = if inclusive { Member::Any } else { Member::Out };
        Self::cut(Member::Out, bound, member, Member::Any)
    }

    pub(crate) fn below(bound: Decimal, inclusive: bool) -> Self {
        let member = if inclusive { Member::Any } else { Member::Out };
        Self::cut(Member::Any, bound, member, Member::Out)
    }

    /// `step` is positive.
    pub(crate) fn multiples(step: Decimal) -> Self {
        Self::uncut(Rule { steps: vec![(step, Member::Any)], other: Member::Out })
    }

    pub(crate) fn intersect(&self, other: &Self) -> Result<Self> {
        self.combine(other, Member::min)
    }

    pub(crate) fn union(&self, other: &Self) -> Result<Self> {
        self.combine(other, Member::max)
    }

    pub(crate) fn complement(&self) -> Self {
        let mut set = Self::uncut(self.lowest.complement());
        for cut in &self.cuts {
            let member = cut.member.opposite(cut.value.is_integer());
            set.push(Cut { member, above: cut.above.complement(), ..cut.clone() });
        }
        set
    }

    fn combine(&self, other: &Self, join: Join) -> Result<Self> {
        let mut rules = [&self.lowest, &other.lowest];
        let mut comparisons = 0;
        let mut pending = [&self.cuts[..], &other.cuts[..]];
        let mut set = Self::uncut(self.lowest.combine(&other.lowest, join)?);
        while let Some(value) = pending.iter().flat_map(|cuts| cuts.first()).map(|c| &c.value).min()
        {
            let mut rounded = false;
            let [first, second] = [0, 1].map(|side| match pending[side] {
                [cut, rest @ ..] if cut.value == *value => {
                    (rules[side], pending[side]) = (&cut.above, rest);
                    rounded |= cut.rounded;
                    cut.member
                }
                _ => rules[side].decide(value),
            });
            let above = rules[0].combine(rules[1], join)?;
            comparisons += (rules[0].steps.len() + rules[1].steps.len() + above.steps.len()).pow(2);
            if comparisons > MOST_COMPARISONS {
                return Err(too_many_steps());
            }
            set.push(Cut { value: value.clone(), rounded, member: join(first, second), above });
        }
        Ok(set)
    }

    /// Adds a cut above all others, if it makes a difference.
    fn push(&mut self, mut cut: Cut) {
        let below = self.cuts.last().map_or(&self.lowest, |last| &last.above);
        if cut.member != Member::Out {
            cut.member = cut.member.max(below.other).max(cut.above.other);
        }
        if *below != cut.above || below.decide(&cut.value) != cut.member {
            self.cuts.push(cut);
        }
    }

    /// Each open interval's rule, between the cuts at its ends.
    pub(super) fn intervals(&self) -> impl Iterator<Item = (Option<&Cut>, &Rule, Option<&Cut>)> {
        (0..=self.cuts.len()).map(|index| {
            let low = index.checked_sub(1).map(|before| &self.cuts[before]);
            (low, low.map_or(&self.lowest, |cut| &cut.above), self.cuts.get(index))
        })
    }

    #[cfg(test)]
    pub(crate) fn contains(&self, value: &Decimal) -> bool {
        let member = match self.cuts.binary_search_by(|cut| cut.value.cmp(value)) {
            Ok(index) => self.cuts[index].member,
            Err(0) => self.lowest.decide(value),
            Err(index) => self.cuts[index - 1].above.decide(value),
        };
        member != Member::Out
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.cuts.iter().all(|cut| cut.member == Member::Out)
            && !self.intervals().any(|(low, rule, high)| {
                rule.holds_between(low.map(|cut| &cut.value), high.map(|cut| &cut.value))
            })
    }
}
