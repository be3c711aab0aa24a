//! A Jetson's video buffer, as CUDA sees it through EGL.

use std::ffi::c_void;
use std::ptr::null_mut;

use cudarc::driver::sys::CUmemorytype::{CU_MEMORYTYPE_ARRAY, CU_MEMORYTYPE_DEVICE};
use cudarc::driver::sys::{CUDA_MEMCPY2D, CUgraphicsResource};

use super::driver::{EglFrame, call};
use super::{Gpu, Stream};
use crate::error::{Result, fail};

/// The other type is pitch-linear memory.
const ARRAYS: u32 = 0;

pub struct EglImage {
    gpu: &'static Gpu,
    resource: CUgraphicsResource,
    frame: EglFrame,
}

impl EglImage {
    /// # Safety
    /// `image` must be an `EGLImageKHR` that outlives the result.
    pub unsafe fn register(gpu: &'static Gpu, image: *mut c_void) -> Result<Self> {
        let mut resource = null_mut();
        gpu.bind()?;
        // SAFETY: the caller vouches for the image, and the pointers are to live values.
        unsafe {
            call!(cuGraphicsEGLRegisterImage(&mut resource, image, 0))?;
            let mut this = Self { gpu, resource, frame: EglFrame::default() };
            call!(cuGraphicsResourceGetMappedEglFrame(&mut this.frame, resource, 0, 0))?;
            Ok(this)
        }
    }

    /// Queues a copy of its NV12 picture to `to`, as rows of `width` bytes: luma, then chroma.
    /// `pitches` are its planes' own, which CUDA tells only for the first.
    ///
    /// # Safety
    /// `to` must have room for that. It and the image must stay alive until the stream has been waited for.
    pub unsafe fn copy_nv12(
        &self,
        [width, height]: [usize; 2],
        pitches: [usize; 2],
        to: u64,
        stream: &Stream,
    ) -> Result<()> {
        let frame = &self.frame;
        if frame.plane_count != 2 || (frame.width as usize) < width || (frame.height as usize) < height {
            fail!(
                "a buffer has {} planes of {} × {}, for an NV12 picture of {width} × {height}",
                frame.plane_count,
                frame.width,
                frame.height
            );
        }
        for (plane, first_row, rows) in [(0, 0, height), (1, height, height / 2)] {
            let is_array = frame.frame_type == ARRAYS;
            let copy = CUDA_MEMCPY2D {
                srcXInBytes: 0,
                srcY: 0,
                srcMemoryType: if is_array { CU_MEMORYTYPE_ARRAY } else { CU_MEMORYTYPE_DEVICE },
                srcHost: std::ptr::null(),
                srcDevice: if is_array { 0 } else { frame.planes[plane] },
                srcArray: if is_array { frame.planes[plane] as _ } else { null_mut() },
                srcPitch: pitches[plane],
                dstXInBytes: 0,
                dstY: 0,
                dstMemoryType: CU_MEMORYTYPE_DEVICE,
                dstHost: null_mut(),
                dstDevice: to + (first_row * width) as u64,
                dstArray: null_mut(),
                dstPitch: width,
                WidthInBytes: width,
                Height: rows,
            };
            // SAFETY: the source has that many rows and columns, and the caller vouches for the rest.
            unsafe { call!(cuMemcpy2DAsync_v2(&copy, stream.handle().cast()))? };
        }
        Ok(())
    }
}

impl Drop for EglImage {
    fn drop(&mut self) {
        // SAFETY: the registration is ours, and is ended once.
        self.gpu.release(|| unsafe { call!(cuGraphicsUnregisterResource(self.resource)) });
    }
}
