//! The two ends of a sequence, for passes that treat them alike.

/// An end of a text or of a list of parts, or the direction towards it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Start,
    End,
}

impl Side {
    /// The item at this end, and the others.
    pub fn split<T>(self, items: &[T]) -> Option<(&T, &[T])> {
        if self == Self::Start { items.split_first() } else { items.split_last() }
    }

    /// `items` with `item` added at this end.
    pub fn join<T: Clone>(self, items: &[T], item: T) -> Vec<T> {
        let item = &[item][..];
        if self == Self::Start { [item, items].concat() } else { [items, item].concat() }
    }

    /// Drops items from this end until `shorten` leaves something of one.
    pub fn trim<T: Clone>(self, mut items: &[T], shorten: impl Fn(&T) -> Option<T>) -> Vec<T> {
        while let Some((outer, rest)) = self.split(items) {
            if let Some(outer) = shorten(outer) {
                return self.join(rest, outer);
            }
            items = rest;
        }
        Vec::new()
    }
}
