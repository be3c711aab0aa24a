//! A bounded queue that drops its oldest items to make room for new ones, and counts them.

use std::collections::VecDeque;

/// Each item has a size, in whatever unit the maximum is in: 1 to bound a count, or its bytes to bound memory.
pub struct BoundedQueue<T> {
    items: VecDeque<(T, usize)>,
    size: usize,
    max_size: usize,
    dropped: u64,
}

impl<T> BoundedQueue<T> {
    pub fn new(max_size: usize) -> Self {
        Self { items: VecDeque::new(), size: 0, max_size, dropped: 0 }
    }

    /// An item that is larger than the maximum is still taken, and is then the only one.
    pub fn push(&mut self, item: T, size: usize) {
        self.push_dropping_first(item, size, |_| true);
    }

    /// As `push`, but items for which `is_expendable` holds are dropped before any other, the new one included.
    pub fn push_dropping_first(&mut self, item: T, size: usize, is_expendable: impl Fn(&T) -> bool) {
        while !self.has_room_for(size) && !self.items.is_empty() {
            self.dropped += 1;
            let oldest_expendable = self.items.iter().position(|(queued, _)| is_expendable(queued));
            if oldest_expendable.is_none() && is_expendable(&item) {
                return;
            }
            self.size -= self.items.remove(oldest_expendable.unwrap_or(0)).map_or(0, |(_, freed)| freed);
        }
        self.size += size;
        self.items.push_back((item, size));
    }

    pub fn pop(&mut self) -> Option<T> {
        let (item, size) = self.items.pop_front()?;
        self.size -= size;
        Some(item)
    }

    /// Offers the items to `shrink`, the oldest first, until their sizes add up to `size` or less.
    /// `shrink` returns the item's new size.
    pub fn shrink_to(&mut self, size: usize, mut shrink: impl FnMut(&mut T) -> usize) {
        for (item, item_size) in &mut self.items {
            if self.size <= size {
                return;
            }
            self.size -= *item_size;
            *item_size = shrink(item);
            self.size += *item_size;
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.items.iter().map(|(item, _)| item)
    }

    pub fn oldest(&self) -> Option<&T> {
        self.items.front().map(|(item, _)| item)
    }

    pub fn has_room_for(&self, size: usize) -> bool {
        self.size + size <= self.max_size
    }

    /// The sum of the items' sizes.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// Returns how many items have been dropped since the last call.
    pub fn take_dropped(&mut self) -> u64 {
        std::mem::take(&mut self.dropped)
    }
}

#[test]
fn expendable_items_go_first_then_the_oldest_and_each_is_counted() {
    let mut queue = BoundedQueue::new(3);
    for number in [1, 2, 3, 5, 7, 8] {
        queue.push_dropping_first(number, 1, |queued| queued % 2 == 0);
    }
    assert_eq!(queue.take_dropped(), 3);
    assert_eq!(std::iter::from_fn(|| queue.pop()).collect::<Vec<_>>(), [3, 5, 7]);
}
