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

    /// As `push`, but items for which `is_expendable` holds are dropped before any other.
    pub fn push_dropping_first(&mut self, item: T, size: usize, is_expendable: impl Fn(&T) -> bool) {
        while self.size + size > self.max_size {
            let oldest_expendable = self.items.iter().position(|(queued, _)| is_expendable(queued));
            let Some((_, freed)) = self.items.remove(oldest_expendable.unwrap_or(0)) else { break };
            self.size -= freed;
            self.dropped += 1;
        }
        self.size += size;
        self.items.push_back((item, size));
    }

    pub fn pop(&mut self) -> Option<T> {
        let (item, size) = self.items.pop_front()?;
        self.size -= size;
        Some(item)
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
    for number in [1, 2, 3, 5, 7] {
        queue.push_dropping_first(number, 1, |queued| queued % 2 == 0);
    }
    assert_eq!(queue.take_dropped(), 2);
    assert_eq!(std::iter::from_fn(|| queue.pop()).collect::<Vec<_>>(), [3, 5, 7]);
}
