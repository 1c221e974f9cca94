//! Groups rules that call each other, callees first (Tarjan's algorithm, without recursion).

use rustc_hash::{FxHashMap, FxHashSet};

use super::RuleIndex;

/// Rules that all reach each other.
pub(super) struct Component {
    pub rules: Vec<RuleIndex>,
    /// False for one rule that does not reach itself.
    pub cyclic: bool,
}

struct Visit {
    callees: std::vec::IntoIter<RuleIndex>,
    /// The rule's place among the open ones, and the lowest place that it reaches.
    place: usize,
    lowest: usize,
    cyclic: bool,
}

/// The components of everything that `roots` reach. `callees` is asked once for each rule.
pub(super) fn components(
    roots: &[RuleIndex],
    mut callees: impl FnMut(RuleIndex) -> Vec<RuleIndex>,
) -> Vec<Component> {
    const CLOSED: usize = usize::MAX;
    let mut places = FxHashMap::default();
    let (mut open, mut path, mut found) = (Vec::new(), Vec::<Visit>::new(), Vec::new());
    let mut roots = roots.iter().copied();
    loop {
        let next = match path.last_mut() {
            Some(visit) => visit.callees.next(),
            None => roots.next(),
        };
        let lowest = match next {
            Some(rule) if places.contains_key(&rule) => places[&rule],
            Some(rule) => {
                let (place, callees) = (open.len(), callees(rule).into_iter());
                places.insert(rule, place);
                open.push(rule);
                path.push(Visit { callees, place, lowest: place, cyclic: false });
                continue;
            }
            None => match path.pop() {
                None => return found,
                Some(visit) if visit.lowest < visit.place => visit.lowest,
                Some(visit) => {
                    let rules = open.split_off(visit.place);
                    places.extend(rules.iter().map(|&rule| (rule, CLOSED)));
                    found.push(Component { rules, cyclic: visit.cyclic });
                    continue;
                }
            },
        };
        if let Some(caller) = path.last_mut() {
            caller.lowest = caller.lowest.min(lowest);
            caller.cyclic |= lowest != CLOSED;
        }
    }
}

/// The components of `rules`, ignoring calls to any other rule.
pub(super) fn components_among(
    rules: &[RuleIndex],
    mut callees: impl FnMut(RuleIndex) -> Vec<RuleIndex>,
) -> Vec<Component> {
    let members: FxHashSet<_> = rules.iter().copied().collect();
    components(rules, |rule| {
        callees(rule).into_iter().filter(|callee| members.contains(callee)).collect()
    })
}
