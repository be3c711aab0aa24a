//! Frame buffers that are used again once no model holds them.

use std::sync::Arc;

#[derive(Default)]
pub struct Pool {
    buffers: Vec<Arc<Vec<u8>>>,
}

impl Pool {
    /// Lets `write` fill a free buffer. The pool grows to the number of frames that are held at once, in queues and
    /// in turns, and it keeps only buffers of the newest frame's size.
    pub fn fill<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> (Arc<Vec<u8>>, T) {
        let free = self.buffers.iter().position(|buffer| Arc::strong_count(buffer) == 1);
        let mut buffer = free.map(|index| self.buffers.swap_remove(index)).unwrap_or_default();
        let bytes = Arc::make_mut(&mut buffer);
        let outcome = write(bytes);
        bytes.shrink_to_fit();
        self.buffers.retain(|other| other.len() == buffer.len());
        self.buffers.push(buffer.clone());
        (buffer, outcome)
    }
}
