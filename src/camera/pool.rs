//! Frame buffers that are used again once no model holds them.

use std::sync::Arc;

#[derive(Default)]
pub struct Pool(Vec<Arc<Vec<u8>>>);

impl Pool {
    /// It grows to the number of frames that are held at once, in queues and in turns.
    pub fn fill<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> (Arc<Vec<u8>>, T) {
        let free = self.0.iter().position(|buffer| Arc::strong_count(buffer) == 1);
        let mut buffer = free.map(|index| self.0.swap_remove(index)).unwrap_or_default();
        let outcome = write(Arc::make_mut(&mut buffer));
        self.0.push(buffer.clone());
        (buffer, outcome)
    }
}
