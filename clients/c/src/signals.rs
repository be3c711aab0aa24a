//! Keeps a peer that hangs up from ending the host program.

use std::mem::MaybeUninit;

/// A write to a closed socket or pipe raises SIGPIPE, which a Rust program ignores and a C program dies of. So it is
/// blocked while this lives. Threads that are started meanwhile inherit that, and the host's own are left as they were.
pub struct SigpipeBlock {
    mask_before: libc::sigset_t,
}

impl SigpipeBlock {
    pub fn new() -> Self {
        let mut sigpipe = MaybeUninit::zeroed();
        let mut mask_before = MaybeUninit::zeroed();
        // SAFETY: the calls only write to these two sets, and zeros are a valid set.
        unsafe {
            libc::sigemptyset(sigpipe.as_mut_ptr());
            libc::sigaddset(sigpipe.as_mut_ptr(), libc::SIGPIPE);
            libc::pthread_sigmask(libc::SIG_BLOCK, sigpipe.as_ptr(), mask_before.as_mut_ptr());
            Self { mask_before: mask_before.assume_init() }
        }
    }
}

impl Drop for SigpipeBlock {
    fn drop(&mut self) {
        // SAFETY: the set is one that the same call has filled in.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.mask_before, std::ptr::null_mut()) };
    }
}
