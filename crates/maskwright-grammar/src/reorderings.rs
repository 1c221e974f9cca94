//! The other texts of a JSON value, in which its objects have their members in other orders.
//!
//! The items of a `uniqueItems` array are told apart by their bytes, so to write one takes all of
//! these. An object of `k` members has `k!` orders, but they form a graph of only `2^k` forks,
//! since what may follow depends on which members are written and not on their order.

use std::ops::Range;

use fixedbitset::FixedBitSet;

use crate::work::deeper;

/// An object with several members.
#[derive(Debug)]
struct Object {
    members: Vec<Range<usize>>,
}

/// A JSON text, with whitespace after commas and colons only.
#[derive(Debug)]
pub struct Reorderings<'t> {
    text: &'t [u8],
    /// In the order in which they start.
    objects: Vec<Object>,
}

/// A place before a member: the objects that are open, each with the members that it has had.
/// The default is the start of the text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fork(Vec<(usize, FixedBitSet)>);

impl<'t> Reorderings<'t> {
    /// Finds the objects of `text`.
    pub fn new(text: &'t [u8]) -> Self {
        // For each bracket that is open: its members so far, and where the next one starts.
        let mut open: Vec<(Vec<Range<usize>>, usize)> = Vec::new();
        let (mut objects, mut in_string, mut is_escaped) = (Vec::new(), false, false);
        for (at, &byte) in text.iter().enumerate() {
            match (byte, open.last_mut()) {
                _ if is_escaped => is_escaped = false,
                (b'\\', _) => is_escaped = true,
                (b'"', _) => in_string = !in_string,
                _ if in_string => {}
                (b'{' | b'[', _) => open.push((Vec::new(), at + 1)),
                (b',', Some((members, start))) => {
                    members.push(*start..at);
                    *start = at + 1 + usize::from(text.get(at + 1) == Some(&b' '));
                }
                (b'}', Some((members, start))) if !members.is_empty() => {
                    members.push(*start..at);
                    objects.extend(open.pop().map(|(members, _)| Object { members }));
                }
                (b'}' | b']', _) => drop(open.pop()),
                _ => {}
            }
        }
        objects.sort_unstable_by_key(|object| object.members[0].start);
        Self { text, objects }
    }

    /// Each way on from `fork`: the bytes up to the next fork, and that fork unless the text ends.
    pub fn steps(&self, fork: &Fork) -> impl Iterator<Item = (Vec<u8>, Option<Fork>)> {
        let first = fork.0.is_empty().then(|| self.run(0..self.text.len(), Fork::default()));
        let unwritten = fork.0.last().into_iter().flat_map(|(object, written)| {
            written.zeroes().map(|member| {
                let mut next = fork.clone();
                next.0[fork.0.len() - 1].1.insert(member);
                self.run(self.objects[*object].members[member].clone(), next)
            })
        });
        first.into_iter().chain(unwritten)
    }

    /// Copies `part`, which reaches to the end of a member or of the text, up to the next fork.
    fn run(&self, mut part: Range<usize>, mut fork: Fork) -> (Vec<u8>, Option<Fork>) {
        let mut bytes = Vec::new();
        loop {
            if let Some(index) = self.first_object_in(&part) {
                let members = &self.objects[index].members;
                bytes.extend(&self.text[part.start..members[0].start]);
                fork.0.push((index, FixedBitSet::with_capacity(members.len())));
                return (bytes, Some(fork));
            }
            bytes.extend(&self.text[part]);
            let Some((index, written)) = fork.0.last() else { return (bytes, None) };
            let object = &self.objects[*index];
            if !written.is_full() {
                bytes.extend(&self.text[object.separator()]);
                return (bytes, Some(fork));
            }
            // The object is done, so the member that holds it goes on from its closing brace.
            fork.0.pop();
            let around = fork.0.last().into_iter().flat_map(|it| &self.objects[it.0].members);
            let end = around.map(|member| member.end).find(|&end| end > object.end());
            part = object.end()..end.unwrap_or(self.text.len());
        }
    }

    fn first_object_in(&self, part: &Range<usize>) -> Option<usize> {
        let index = self.objects.partition_point(|it| it.members[0].start <= part.start);
        self.objects.get(index).filter(|it| it.members[0].start < part.end).map(|_| index)
    }

    /// The one text among them in which every object has its members sorted.
    pub fn sorted(&self) -> Vec<u8> {
        self.sorted_within(0..self.text.len())
    }

    fn sorted_within(&self, mut part: Range<usize>) -> Vec<u8> {
        let mut bytes = Vec::new();
        while let Some(object) = self.first_object_in(&part).map(|index| &self.objects[index]) {
            let sorted = |member: &Range<usize>| deeper(|| self.sorted_within(member.clone()));
            let mut members = Vec::from_iter(object.members.iter().map(sorted));
            members.sort_unstable();
            bytes.extend(&self.text[part.start..object.members[0].start]);
            bytes.extend(members.join(&self.text[object.separator()]));
            part.start = object.end();
        }
        bytes.extend(&self.text[part]);
        bytes
    }
}

impl Object {
    fn separator(&self) -> Range<usize> {
        self.members[0].end..self.members[1].start
    }

    /// The place of its closing brace.
    fn end(&self) -> usize {
        self.members[self.members.len() - 1].end
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::Value;

    use super::*;

    fn texts(orders: &Reorderings, fork: &Fork) -> Vec<Vec<u8>> {
        let steps = orders.steps(fork).flat_map(|(bytes, next)| {
            let rests = next.map_or(vec![Vec::new()], |next| texts(orders, &next));
            rests.into_iter().map(move |rest| [&bytes[..], &rest].concat())
        });
        steps.collect()
    }

    #[test]
    fn every_order_is_the_same_value_and_sorts_alike() {
        for (text, count) in [
            (r#""{a, b}""#, 1),
            (r#"{"b":1,"a":"\\","c":"\",}"}"#, 6),
            (r#"[{}, {"b": [{"y": 1, "x": 2}, {"z": {"q": 1, "p": 2}}], "a": {"k": []}}, 3]"#, 8),
        ] {
            let orders = Reorderings::new(text.as_bytes());
            let all = BTreeSet::from_iter(texts(&orders, &Fork::default()));
            assert_eq!(all.len(), count);
            for other in &all {
                let value: Value = serde_json::from_slice(other).unwrap();
                assert_eq!(value, text.parse::<Value>().unwrap());
                assert_eq!(Some(&Reorderings::new(other).sorted()), all.first());
            }
        }
    }
}
