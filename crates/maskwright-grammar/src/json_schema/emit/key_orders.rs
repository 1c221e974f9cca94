//! The keys of an object among unique items in every order that is allowed, as a regular language.

use rustc_hash::FxHashMap;

use crate::Result;
use crate::regular::{GraphState, Regex, Window};
use crate::work::Meter;

/// A state is the set of the keys that are written, so this many serve eight keys in any order.
const MOST_STATES: usize = 256;
/// Each edge holds a whole member, and together they may have this [`Regex::size`].
const LARGEST: usize = 200_000;

/// A member of a list, at its place among the others.
pub(super) struct Slot {
    pub text: Regex,
    pub required: bool,
    /// Whether later slots must wait for it.
    pub holds_back: bool,
}

/// The members of one object.
pub(super) struct KeyOrders<'s> {
    pub declared: Vec<&'s Slot>,
    /// The non-empty lists of undeclared members, which come last and are not counted.
    pub undeclared: Regex,
    pub count: Window,
    pub comma: &'s str,
}

impl KeyOrders<'_> {
    /// Whether any order but that of the declaration is allowed.
    pub fn has_choice(&self) -> bool {
        let earlier = self.declared.split_last().map_or(&[][..], |(_, earlier)| earlier);
        earlier.iter().any(|slot| !slot.holds_back)
    }

    /// `None` if it would be too large.
    pub fn language(&self, meter: &mut Meter) -> Result<Option<Regex>> {
        if self.declared.len() > u64::BITS as usize {
            return Ok(None);
        }
        let bits = |test: fn(&Slot) -> bool| -> u64 {
            self.declared.iter().enumerate().filter(|it| test(it.1)).map(|it| 1 << it.0).sum()
        };
        let (required, holding_back) = (bits(|slot| slot.required), bits(|slot| slot.holds_back));
        let after_comma =
            |text: &Regex| Regex::sequence([Regex::literal(self.comma), text.clone()]);
        let later = Vec::from_iter(self.declared.iter().map(|slot| after_comma(&slot.text)));
        let (mut states, mut ids) = (vec![0u64], FxHashMap::default());
        let (mut graph, mut size) = (Vec::new(), 0);
        while let Some(&written) = states.get(graph.len()) {
            let missing = required & !written;
            let last = (holding_back & !written).trailing_zeros() as usize;
            let has_room = written.count_ones() < self.count.max;
            let mut edges = Vec::new();
            for index in
                (0..later.len()).filter(|&it| has_room && it <= last && written >> it & 1 == 0)
            {
                let to = *ids.entry(written | 1 << index).or_insert_with(|| {
                    states.push(written | 1 << index);
                    states.len() as u32 - 1
                });
                let text = if written == 0 { &self.declared[index].text } else { &later[index] };
                size += text.size();
                edges.push((text.clone(), to));
            }
            meter.spend(1 + edges.len())?;
            if states.len() > MOST_STATES || size > LARGEST {
                return Ok(None);
            }
            let accepting = missing == 0 && written.count_ones() >= self.count.min;
            graph.push(GraphState { accepting, edges });
        }
        if !self.undeclared.is_nothing() {
            // All states lead to one copy of the undeclared members, which may be large.
            let start = graph.len() as u32;
            for (index, state) in graph.iter_mut().enumerate().filter(|(_, it)| it.accepting) {
                state.edges.push((Regex::literal(if index == 0 { "" } else { self.comma }), start));
            }
            let edges = vec![(self.undeclared.clone(), start + 1)];
            graph.push(GraphState { accepting: false, edges });
            graph.push(GraphState { accepting: true, edges: Vec::new() });
        }
        Ok(Some(Regex::graph(graph)))
    }
}
