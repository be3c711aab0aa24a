//! A non-blocking stream, and the work that can be queued on it.

use std::ffi::c_void;
use std::ptr::{from_ref, null_mut};

use cudarc::driver::sys::{CUevent, CUfunction, CUstream};

use super::driver::call;
use super::readback::Thinning;
use super::{DeviceBuffer, Gpu, PinnedBuffer};
use crate::error::Result;
use crate::vision::{Sampling, Smoothing, Thumbnail, ThumbnailSampling};

const NON_BLOCKING: u32 = 1;
/// The default wait spins a core.
const BLOCKING_SYNC_WITHOUT_TIMING: u32 = 1 | 2;

/// Dropping it waits for its work.
pub struct Stream {
    pub(super) gpu: &'static Gpu,
    stream: CUstream,
    finished: CUevent,
}

// SAFETY: streams and events belong to a context, not to a thread.
unsafe impl Send for Stream {}

impl Stream {
    pub fn new(gpu: &'static Gpu, high_priority: bool) -> Result<Self> {
        let mut stream = null_mut();
        let mut lowest = 0;
        let mut highest = 0;
        gpu.bind()?;
        // SAFETY: every pointer is to a live value of the right type.
        unsafe {
            call!(cuCtxGetStreamPriorityRange(&mut lowest, &mut highest))?;
            call!(cuStreamCreateWithPriority(&mut stream, NON_BLOCKING, if high_priority { highest } else { lowest }))?;
            let mut this = Self { gpu, stream, finished: null_mut() };
            call!(cuEventCreate(&mut this.finished, BLOCKING_SYNC_WITHOUT_TIMING))?;
            Ok(this)
        }
    }

    pub fn handle(&self) -> *mut c_void {
        self.stream.cast()
    }

    /// Sleeps until the device has done all that was queued.
    pub fn wait(&self) -> Result<()> {
        self.gpu.bind()?;
        // SAFETY: both handles live as long as `self`.
        unsafe {
            call!(cuEventRecord(self.finished, self.stream))?;
            call!(cuEventSynchronize(self.finished))
        }
    }

    /// Waits, also if `queued` says that the work was not all queued.
    pub fn finish<T>(&self, queued: Result<T>) -> Result<T> {
        self.wait().and(queued)
    }

    /// # Safety
    /// Here and below: each address must have room for what is done there, and the memory must be
    /// left alone, and alive, until `wait` has returned.
    pub unsafe fn upload(&self, from: &PinnedBuffer, to: u64, bytes: usize) -> Result<()> {
        self.gpu.bind()?;
        // SAFETY: the size is within the buffer, and the caller vouches for the rest.
        unsafe { call!(cuMemcpyHtoDAsync_v2(to, from.pointer.cast(), bytes.min(from.bytes()), self.stream)) }
    }

    pub unsafe fn download(&self, from: u64, to: &mut PinnedBuffer, bytes: usize) -> Result<()> {
        self.gpu.bind()?;
        // SAFETY: the size is within the buffer, and the caller vouches for the rest.
        unsafe { call!(cuMemcpyDtoHAsync_v2(to.pointer.cast(), from, bytes.min(to.bytes()), self.stream)) }
    }

    /// Writes the count of a table's rows that matter to `kept`, and after it as many as fit.
    pub(super) unsafe fn thin(&self, thinning: &Thinning, table: u64, kept: u64) -> Result<()> {
        const BLOCK: u32 = 128;
        let grid = (thinning.rows as u32).div_ceil(BLOCK);
        self.gpu.bind()?;
        // SAFETY: these are the kernel's arguments, in its order.
        unsafe {
            call!(cuMemsetD8Async(kept, 0, size_of::<u32>(), self.stream))?;
            self.launch(
                self.gpu.thin,
                [grid, 1],
                [BLOCK, 1],
                &mut [argument(thinning), argument(&table), argument(&kept)],
            )
        }
    }

    /// `sampling` must be for the frame at that address, and for the tensor.
    pub unsafe fn preprocess(&self, sampling: &Sampling, frame: u64, tensor: &DeviceBuffer) -> Result<()> {
        let kernel = if sampling.smoothing == Smoothing::None { self.gpu.preprocess } else { self.gpu.smooth };
        let (grid, block) = preprocessing_grid_and_block(sampling);
        let tensor = tensor.address();
        self.gpu.bind()?;
        // SAFETY: these are the arguments of both kernels, in their order.
        unsafe { self.launch(kernel, grid, block, &mut [argument(sampling), argument(&frame), argument(&tensor)]) }
    }

    /// `sampling` must be for the frame at that address, and `samples` must have room for a thumbnail.
    pub(super) unsafe fn thumbnail(
        &self,
        sampling: &ThumbnailSampling,
        frame: u64,
        samples: &DeviceBuffer,
    ) -> Result<()> {
        const BLOCK: [u32; 2] = [32, 8];
        let grid = [Thumbnail::WIDTH as u32 / BLOCK[0], Thumbnail::HEIGHT as u32 / BLOCK[1]];
        let samples = samples.address();
        self.gpu.bind()?;
        // SAFETY: these are the kernel's arguments, in its order.
        unsafe {
            self.launch(
                self.gpu.thumbnail,
                grid,
                BLOCK,
                &mut [argument(sampling), argument(&frame), argument(&samples)],
            )
        }
    }

    /// Keeps every multiprocessor full, as a network's layers do.
    pub unsafe fn burn(&self, rounds: u32, sink: &DeviceBuffer) -> Result<()> {
        let sink = sink.address();
        self.gpu.bind()?;
        // SAFETY: these are the kernel's arguments, in its order.
        unsafe {
            self.launch(
                self.gpu.burn,
                [8 * self.gpu.multiprocessors, 1],
                [256, 1],
                &mut [argument(&rounds), argument(&sink)],
            )
        }
    }

    unsafe fn launch(
        &self,
        kernel: CUfunction,
        grid: [u32; 2],
        block: [u32; 2],
        arguments: &mut [*mut c_void],
    ) -> Result<()> {
        // SAFETY: the caller vouches for the arguments, which the driver copies before it returns.
        unsafe {
            call!(cuLaunchKernel(
                kernel,
                grid[0],
                grid[1],
                1,
                block[0],
                block[1],
                1,
                0,
                self.stream,
                arguments.as_mut_ptr(),
                null_mut()
            ))
        }
    }
}

/// How the kernel for that sampling is launched.
pub(super) fn preprocessing_grid_and_block(sampling: &Sampling) -> ([u32; 2], [u32; 2]) {
    /// kernels.cu has the same number.
    const SMOOTHING_THREADS: u32 = 128;
    let (block, first_axis) = match sampling.smoothing {
        Smoothing::None => ([32, 8], 0),
        Smoothing::Bilinear | Smoothing::Bicubic => ([SMOOTHING_THREADS, 1], sampling.line_axis as usize),
    };
    let size = [first_axis, 1 - first_axis].map(|axis| sampling.tensor_size[axis] as u32);
    ([size[0].div_ceil(block[0]), size[1].div_ceil(block[1])], block)
}

fn argument<T>(value: &T) -> *mut c_void {
    from_ref(value).cast_mut().cast()
}

impl Drop for Stream {
    fn drop(&mut self) {
        if !self.finished.is_null() {
            self.gpu.release(|| self.wait());
            // SAFETY: the event is ours, and is destroyed once.
            self.gpu.release(|| unsafe { call!(cuEventDestroy_v2(self.finished)) });
        }
        // SAFETY: so is the stream.
        self.gpu.release(|| unsafe { call!(cuStreamDestroy_v2(self.stream)) });
    }
}
