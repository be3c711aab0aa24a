//! Settings for glibc's allocator, which is also that of TensorRT, ONNX Runtime and GStreamer.

/// By default each new thread may get a heap of its own, so every reconnection of a camera strands
/// some memory in another; and a large tensor goes back to the kernel each time that it is freed,
/// only to be faulted in again for the next frame.
pub fn tune() {
    #[cfg(target_env = "gnu")]
    for (parameter, value) in
        [(libc::M_ARENA_MAX, 1), (libc::M_MMAP_THRESHOLD, 32 << 20), (libc::M_TRIM_THRESHOLD, 256 << 20)]
    {
        // SAFETY: it takes only numbers, and is called before there is a second thread.
        unsafe { libc::mallopt(parameter, value) };
    }
}

/// Returns the heap's free pages to the kernel, which `tune` keeps the allocator from doing by itself. Call it when
/// much memory has been freed for good: after loading, after a camera has closed, or after its frames have shrunk.
pub fn give_back_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes only a number, and touches only free memory.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// How many more bytes the allocator has handed out after `work` than before it. Unlike the
/// resident size, this does not depend on what the heap had spare.
pub fn kept_by<T>(work: impl FnOnce() -> T) -> (T, usize) {
    let before = in_use();
    let outcome = work();
    (outcome, growth_since(before))
}

pub fn growth_since(in_use_before: u32) -> usize {
    (in_use().wrapping_sub(in_use_before) as i32).max(0) as usize
}

/// Modulo 4 GiB: `mallinfo2` is newer than JetPack 4.
pub fn in_use() -> u32 {
    #[cfg(target_env = "gnu")]
    {
        // SAFETY: it takes nothing, and only reads the allocator's statistics.
        let statistics = unsafe { libc::mallinfo() };
        (statistics.uordblks as u32).wrapping_add(statistics.hblkhd as u32)
    }
    #[cfg(not(target_env = "gnu"))]
    0
}
