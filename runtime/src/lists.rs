//! Many short lists in one vector.

/// Lists that are made one after another, and found by their numbers.
#[derive(Clone, Debug)]
pub(crate) struct Lists<T> {
    /// Where each list starts in `items`, and then where the last one ends.
    starts: Vec<u32>,
    items: Vec<T>,
}

impl<T: Copy> Lists<T> {
    /// No lists yet, but room for so many, with so many items in all.
    pub(crate) fn with_capacity(lists: usize, items: usize) -> Self {
        let mut starts = Vec::with_capacity(lists + 1);
        starts.push(0);
        Self { starts, items: Vec::with_capacity(items) }
    }

    /// The number of lists that are complete.
    pub(crate) fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// Adds `item` to the list that is being made.
    #[inline]
    pub(crate) fn add(&mut self, item: T) {
        self.items.push(item);
    }

    /// Completes the list that is being made, with `items` as its last.
    #[inline]
    pub(crate) fn close(&mut self, items: impl IntoIterator<Item = T>) {
        self.items.extend(items);
        self.starts.push(self.items.len() as u32);
    }

    #[inline]
    pub(crate) fn of(&self, list: usize) -> &[T] {
        &self.items[self.starts[list] as usize..self.starts[list + 1] as usize]
    }

    /// The same relation from its other side, as `count` lists. `turn` is given each item with the number of its list,
    /// and says in which new list it is which item. Each new list is in the order of the old ones.
    pub(crate) fn transposed<U>(&self, count: usize, turn: impl Fn(usize, T) -> (usize, U)) -> Lists<U> {
        // A counting sort. The items are only placeholders at first.
        let mut items: Vec<U> = self.items.iter().map(|&item| turn(0, item).1).collect();
        let mut starts = vec![0; count + 1];
        for &item in &self.items {
            starts[turn(0, item).0] += 1;
        }
        for list in 1..=count {
            starts[list] += starts[list - 1];
        }
        // Each entry is now where its list ends. Filling from the back leaves it where the list starts.
        for list in (0..self.len()).rev() {
            for (target, item) in self.of(list).iter().map(|&item| turn(list, item)) {
                starts[target] -= 1;
                items[starts[target] as usize] = item;
            }
        }
        Lists { starts, items }
    }
}
