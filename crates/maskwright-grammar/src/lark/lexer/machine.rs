//! The automaton that accepts a text, with the end of each lexeme marked, if a lexer splits it so.
//!
//! A lexer looks ahead and this cannot, so the end of a lexeme leaves *conditions* on the text to
//! come: that a lookahead holds, and that no other terminal turns out to match more.

use rustc_hash::FxHashMap;

use super::Lexeme;
use super::competition::Competition;
use crate::Result;
use crate::regex::BORDER;
use crate::regular::explicit::{EDGES_PER_STEP, Explicit, Letters, State};
use crate::regular::{Numbering, sorted};
use crate::work::Meter;

/// A lexeme by number, and a state of its automaton.
type Thread = (usize, u32);

/// Whether a lexeme matches, as far as the text so far can tell.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Verdict {
    No,
    Yes,
    /// It does if this state of its automaton accepts the rest of the text.
    Open(u32),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Condition {
    /// The open verdict of this thread must turn out so.
    Must(Thread, bool),
    /// This thread began with an earlier lexeme, and must not come to match. The flag says that it
    /// has already outlived a further one.
    NoLonger(Thread, bool),
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Position {
    /// Whether a lexeme starts here.
    is_border: bool,
    /// The lexemes that can still match the text since the last border. A border itself leaves them
    /// out, since they follow from `behind`.
    running: Vec<Thread>,
    /// The open verdicts on shorter matches that would win by their priority.
    shorter: Vec<Thread>,
    /// The lexemes with lookarounds, each in its state after all the text so far.
    behind: Vec<Thread>,
    conditions: Vec<Condition>,
}

impl Position {
    fn border(behind: Vec<Thread>, conditions: Vec<Condition>) -> Self {
        Self { is_border: true, behind, conditions: sorted(conditions), ..Self::default() }
    }
}

struct Builder<'b> {
    lexemes: &'b [Lexeme],
    competition: &'b Competition,
    /// The letter that marks a match within the language of a lexeme with lookarounds.
    border: Option<u32>,
    letter_count: u32,
}

/// The symbols after the letters each end one of `lexemes`. The states that they lead to are the
/// borders, and a border accepts if the text may end there.
pub(super) fn build(
    lexemes: &[Lexeme],
    competition: &Competition,
    letters: &Letters,
    meter: &mut Meter,
) -> Result<Explicit> {
    let looking = (0..lexemes.len()).filter(|&it| lexemes[it].is_in_context());
    let behind: Vec<_> =
        looking.filter(|&it| !lexemes[it].dfa.0.is_empty()).map(|it| (it, 0)).collect();
    let border = (!behind.is_empty()).then(|| letters.holding(BORDER));
    let builder = Builder { lexemes, competition, border, letter_count: letters.count() };
    let (mut positions, mut dfa) = (Numbering::new(), Explicit::default());
    positions.number(Position::border(behind, Vec::new()));
    let mut by_letter = vec![Vec::new(); letters.count() as usize];
    while let Some(mut here) = positions.values.get(dfa.0.len()).cloned() {
        if here.is_border {
            here.running = builder.starting(&here.behind);
        }
        let threads = here.running.len() + here.behind.len() + here.conditions.len();
        meter.spend(letters.count() as usize * (EDGES_PER_STEP + threads) / EDGES_PER_STEP / 2)?;
        // Each thread that can end here is compared with all the others.
        let ending = here.running.iter().filter(|&&it| builder.verdict(it) != Verdict::No);
        meter.spend(ending.count() * threads / EDGES_PER_STEP)?;
        // Each letter goes on with only a few of the threads.
        by_letter.iter_mut().for_each(Vec::clear);
        for &thread in &here.running {
            for &(letter, to) in &builder.state(thread).edges {
                by_letter[letter as usize].push((thread.0, to));
            }
        }
        // Unless something else watches the text, letters with the same threads lead to one position.
        let is_watched = here.running.len() < threads || !here.shorter.is_empty();
        let (mut edges, mut known) = (Vec::new(), FxHashMap::default());
        let steps = (0..).zip(&by_letter).filter(|it| Some(it.0) != border && !it.1.is_empty());
        for (letter, running) in steps {
            let mut step =
                || Some(positions.number(builder.step(&here, letter, running.clone())?));
            let next = if is_watched { step() } else { *known.entry(running).or_insert_with(step) };
            edges.extend(next.map(|next| (letter, next)));
        }
        edges.extend(here.running.iter().filter_map(|&thread| {
            Some((letters.count() + thread.0 as u32, positions.number(builder.end(&here, thread)?)))
        }));
        let may_stop = here.conditions.iter().all(|condition| match *condition {
            Condition::Must(thread, wanted) => (builder.state(thread).label != 0) == wanted,
            Condition::NoLonger(..) => true,
        });
        dfa.0.push(State { label: u32::from(here.is_border && may_stop), edges });
    }
    Ok(dfa.minimized(&[0], meter)?.0)
}

impl Builder<'_> {
    fn state(&self, (lexeme, state): Thread) -> &State {
        &self.lexemes[lexeme].dfa[state]
    }

    fn next(&self, thread: Thread, letter: u32) -> Option<Thread> {
        Some((thread.0, self.state(thread).next(letter)?))
    }

    /// The verdict on a match that ends here.
    fn verdict(&self, thread: Thread) -> Verdict {
        match self.border.filter(|_| self.lexemes[thread.0].is_in_context()) {
            Some(border) => self.reconsidered(thread, border),
            None if self.state(thread).label != 0 => Verdict::Yes,
            None => Verdict::No,
        }
    }

    /// The verdict after one more letter. The smallest automaton has one state that accepts any
    /// rest, with a loop for each letter but the border.
    fn reconsidered(&self, thread: Thread, letter: u32) -> Verdict {
        let Some(next) = self.next(thread, letter) else { return Verdict::No };
        let State { label, edges } = self.state(next);
        let loops = edges.iter().take_while(|edge| edge.1 == next.1).count();
        match *label != 0 && loops + 1 == self.letter_count as usize {
            true => Verdict::Yes,
            false => Verdict::Open(next.1),
        }
    }

    /// The threads that start at a border.
    fn starting(&self, behind: &[Thread]) -> Vec<Thread> {
        let plain = self.lexemes.iter().enumerate();
        let plain = plain.filter(|(_, it)| !it.is_in_context() && !it.dfa.0.is_empty());
        let looking = behind.iter().filter_map(|&thread| self.next(thread, self.border?));
        sorted(plain.map(|(lexeme, _)| (lexeme, 0)).chain(looking).collect())
    }

    /// Whether any match of `rival` wins over even a longer one of `lexeme`.
    fn outranks(&self, rival: usize, lexeme: usize) -> bool {
        self.competition.superiors[lexeme].contains(rival)
    }

    /// `running` are the threads of `from` that have gone on with `letter`.
    fn step(&self, from: &Position, letter: u32, mut running: Vec<Thread>) -> Option<Position> {
        let (mut conditions, mut shorter) = (Vec::new(), Vec::new());
        for &condition in &from.conditions {
            match condition {
                Condition::Must(thread, wanted) => {
                    require(&mut conditions, thread.0, self.reconsidered(thread, letter), wanted)?;
                }
                Condition::NoLonger(thread, is_old) => {
                    if let Some(next) = self.next(thread, letter) {
                        require(&mut conditions, next.0, self.verdict(next), false)?;
                        conditions.push(Condition::NoLonger(next, is_old));
                    }
                }
            }
        }
        let earlier = from.shorter.iter().map(|&it| (it.0, self.reconsidered(it, letter)));
        let matches = running.iter().map(|&it| (it.0, self.verdict(it))).chain(earlier);
        for (rival, verdict) in Vec::from_iter(matches.filter(|it| it.1 != Verdict::No)) {
            match verdict {
                Verdict::Yes => running.retain(|thread| !self.outranks(rival, thread.0)),
                Verdict::Open(state) if running.iter().any(|it| self.outranks(rival, it.0)) => {
                    shorter.push((rival, state));
                }
                _ => {}
            }
        }
        (!running.is_empty()).then(|| Position {
            is_border: false,
            running,
            shorter: sorted(shorter),
            behind: from.behind.iter().filter_map(|&thread| self.next(thread, letter)).collect(),
            conditions: sorted(conditions),
        })
    }

    /// The border after the lexeme of `thread`, if that can end here.
    fn end(&self, from: &Position, thread: Thread) -> Option<Position> {
        let (number, own, mut conditions) = (thread.0, &self.lexemes[thread.0], Vec::new());
        require(&mut conditions, number, self.verdict(thread), true)?;
        for &condition in &from.conditions {
            conditions.push(match condition {
                Condition::NoLonger(..) if own.atom.is_ignored || from.is_border => condition,
                // `/` and `*` open a comment if it ever closes. To follow that to the end of the
                // text would double the grammar, so such a text is given up.
                Condition::NoLonger(_, true) => return None,
                Condition::NoLonger(thread, false) => Condition::NoLonger(thread, true),
                Condition::Must(..) => condition,
            });
        }
        for &other in from.shorter.iter().filter(|it| self.outranks(it.0, number)) {
            conditions.push(Condition::Must(other, false));
        }
        // A terminal that matches the empty text only stands for nothing there.
        for &other in from.running.iter().filter(|_| !from.is_border) {
            let Competition { rivals, ranks, .. } = self.competition;
            if rivals[number].contains(other.0) && ranks[other.0].priority >= ranks[number].priority
            {
                if ranks[other.0] > ranks[number] {
                    require(&mut conditions, other.0, self.verdict(other), false)?;
                }
                let can_go_on = !self.state(other).edges.is_empty();
                conditions.extend(can_go_on.then_some(Condition::NoLonger(other, false)));
            }
        }
        Some(Position::border(from.behind.clone(), conditions))
    }
}

/// Demands that a verdict on `lexeme` turns out as `wanted`. `None` if it already has not.
fn require(all: &mut Vec<Condition>, lexeme: usize, verdict: Verdict, wanted: bool) -> Option<()> {
    match verdict {
        Verdict::Open(state) => all.push(Condition::Must((lexeme, state), wanted)),
        _ if (verdict == Verdict::Yes) != wanted => return None,
        _ => {}
    }
    Some(())
}
