//! Frames from a Jetson's camera and video decoder, taken from NVMM memory without a pass through RAM.
//!
//! Each is copied within the device, which takes a fraction of a millisecond. That turns the
//! decoder's tiles into rows, and gives the camera its buffer back at once, however long models,
//! crops and pictures hold on to the frame.

mod libraries;
mod trial;

use std::ffi::c_void;
use std::sync::{Arc, LazyLock};

use gstreamer as gst;
use gstreamer::glib::Quark;
use gstreamer::glib::translate::IntoGlib;
use gstreamer_video::VideoInfo;

use super::cuda::{EglImage, Frames};
use crate::error::{Context, Result, fail};
use crate::vision::{Frame, PixelFormat, Plane, check_frame_size};
use libraries::{Library, Surface};
pub(super) use trial::try_nvmm_frames;

/// The type of the memory in `nvvidconv`'s own pool, whose surfaces last as long as that memory.
const POOLED_MEMORY: &str = "nvfilter";

pub struct Nvmm {
    library: &'static Library,
    frames: Arc<Frames>,
}

/// The fields drop in this order: CUDA lets go of the image before it is destroyed.
struct Registered {
    image: EglImage,
    surface: Surface,
}

impl Nvmm {
    pub fn open(frames: Arc<Frames>) -> Result<Self> {
        Ok(Self { library: Library::load()?, frames })
    }

    pub fn import(&self, sample: &gst::Sample) -> Result<Frame> {
        let is_in_nvmm = |caps: &&gst::CapsRef| caps.features(0).is_some_and(|memory| memory.contains("memory:NVMM"));
        let (Some(buffer), Some(caps)) = (sample.buffer(), sample.caps().filter(is_in_nvmm)) else {
            fail!("a frame came empty, or not in NVMM memory")
        };
        let info = VideoInfo::from_caps(caps).or_fail("a frame's format is not understood")?;
        // A last odd row or column has no colour of its own.
        let [width, height] = [info.width(), info.height()].map(|extent| extent as usize & !1);
        check_frame_size(width, height)?;
        if buffer.n_memory() != 1 {
            fail!("an NVMM buffer has {} parts", buffer.n_memory());
        }
        let memory = buffer.peek_memory(0);
        let descriptor = memory.map_readable().or_fail("an NVMM buffer cannot be read")?;
        let is_pooled = memory.is_type(POOLED_MEMORY);
        let register = || {
            // SAFETY: the caps say that this is a surface's descriptor. The surface outlives
            // the registration, which ends in this call or when its memory is freed.
            unsafe {
                let surface = self.library.surface(&descriptor, is_pooled)?;
                Ok(Registered { image: EglImage::register(self.frames.gpu(), surface.egl_image)?, surface })
            }
        };
        let for_this_frame;
        let Registered { image, surface } = if is_pooled {
            kept_with(memory, register)?
        } else {
            for_this_frame = register()?;
            &for_this_frame
        };
        let bytes = width * height * 3 / 2;
        // SAFETY: the block has that many bytes, and `filled` waits while it and the image are held.
        let pixels = self
            .frames
            .filled(bytes, |stream, to| unsafe { image.copy_nv12([width, height], surface.pitches, to, stream) })?;
        let planes = [0, width * height].map(|offset| Plane { offset, stride: width });
        Frame::on_device(
            PixelFormat::Nv12,
            surface.yuv,
            [width, height],
            &planes,
            bytes,
            self.frames.gpu().index,
            Arc::new(pixels),
        )
    }
}

/// Registers a surface once, and hangs the registration on its memory. A descriptor's number would
/// not do as a key: a pool that is made anew gets the same numbers for other surfaces.
fn kept_with(memory: &gst::MemoryRef, register: impl FnOnce() -> Result<Registered>) -> Result<&Registered> {
    static KEY: LazyLock<Quark> = LazyLock::new(|| Quark::from_str("tasuki-cuda-registration"));
    unsafe extern "C" fn unregister(registered: *mut c_void) {
        // SAFETY: GStreamer calls this once, with the box from below.
        drop(unsafe { Box::from_raw(registered.cast::<Registered>()) });
    }
    let object = memory.as_mut_ptr().cast();
    // SAFETY: only this function uses the key, on the one thread that pulls the camera's buffers.
    // What it stores lasts until the memory is freed.
    unsafe {
        let mut registered = gst::ffi::gst_mini_object_get_qdata(object, KEY.into_glib());
        if registered.is_null() {
            registered = Box::into_raw(Box::new(register()?)).cast();
            gst::ffi::gst_mini_object_set_qdata(object, KEY.into_glib(), registered, Some(unregister));
        }
        Ok(&*registered.cast::<Registered>())
    }
}
