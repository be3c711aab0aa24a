//! NVIDIA's two libraries for NVMM buffers: `nvbuf_utils` on JetPack 4, and `NvBufSurface` from 5 on.
//! The structs here are the starts of those in their headers.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::OnceLock;

use libloading::os::unix::Library as SharedObject;

use crate::backend::cuda::Gpu;
use crate::error::{Error, Result, fail};
use crate::vision::YuvEncoding;

/// Each library's numbers for NV12 in BT.601, in its full range, in BT.709, and in its full range.
const NV12_IN_NVBUF_UTILS: [u32; 4] = [5, 6, 30, 31];
const NV12_IN_NVBUF_UTILS_BEFORE_L4T_32_7: [u32; 4] = [4, 5, 29, 30];
const NV12_IN_NVBUFSURFACE: [u32; 4] = [6, 7, 33, 34];
const SURFACE_ARRAY: u32 = 4;

/// `NvBufferParams`
#[derive(Default)]
#[repr(C)]
struct BufferParams {
    fd: u32,
    buffer: u64,
    payload_type: u32,
    memory_size: i32,
    buffer_size: u32,
    color_format: u32,
    planes: Planes,
    layouts: [u32; 4],
    /// In case a release has added to it.
    room: [u64; 32],
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Planes {
    count: u32,
    widths: [u32; 4],
    heights: [u32; 4],
    pitches: [u32; 4],
    offsets: [u32; 4],
    sizes: [u32; 4],
}

/// `NvBufSurface`
#[repr(C)]
struct Batch {
    gpu: u32,
    size: u32,
    filled: u32,
    is_contiguous: u8,
    memory_type: u32,
    surfaces: *mut SurfaceParams,
    reserved: [usize; 4],
}

/// `NvBufSurfaceParams`
#[repr(C)]
struct SurfaceParams {
    width: u32,
    height: u32,
    pitch: u32,
    color_format: u32,
    layout: u32,
    fd: u64,
    data_size: u32,
    data: usize,
    planes: Planes,
    bytes_per_pixel: [u32; 4],
    reserved: [usize; 16],
    mapped_planes: [usize; 4],
    egl_image: *mut c_void,
}

pub enum Library {
    BufferUtils(BufferUtils),
    BufSurface(BufSurface),
}

pub struct BufferUtils {
    nv12: [u32; 4],
    extract_fd: unsafe extern "C" fn(*const u8, *mut i32) -> i32,
    get_params: unsafe extern "C" fn(i32, *mut BufferParams) -> i32,
    image_from_fd: unsafe extern "C" fn(*mut c_void, i32) -> *mut c_void,
    destroy_image: unsafe extern "C" fn(*mut c_void, *mut c_void) -> i32,
    release_fd: unsafe extern "C" fn(i32) -> i32,
}

pub struct BufSurface {
    map_image: unsafe extern "C" fn(*mut Batch, i32) -> i32,
    unmap_image: unsafe extern "C" fn(*mut Batch, i32) -> i32,
}

/// One NV12 buffer as an EGL image.
pub struct Surface {
    pub egl_image: *mut c_void,
    pub pitches: [usize; 2],
    pub yuv: YuvEncoding,
    _held: Vec<Held>,
}

/// Something that is given back when it is dropped.
struct Held(Box<dyn Fn()>);

impl Drop for Held {
    fn drop(&mut self) {
        (self.0)();
    }
}

impl Library {
    /// A board may have both, so the choice goes by what its GStreamer elements use.
    pub fn load() -> Result<&'static Self> {
        static LOADED: OnceLock<Result<Library>> = OnceLock::new();
        let is_jetpack_4 = || Gpu::driver_version().is_ok_and(|version| version < 11_000);
        // SAFETY: these are NVIDIA's libraries, and the types are those of their headers.
        let load = || unsafe { if is_jetpack_4() { Self::buffer_utils() } else { Self::buf_surface() } };
        let explain = |error: libloading::Error| {
            Error::refusal(std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string))
        };
        LOADED.get_or_init(|| load().map_err(explain)).as_ref().map_err(Error::clone)
    }

    unsafe fn buffer_utils() -> Result<Self, libloading::Error> {
        // SAFETY: the caller vouches for it, and the library is never unloaded.
        unsafe {
            let library = std::mem::ManuallyDrop::new(SharedObject::new("libnvbuf_utils.so.1.0.0")?);
            Ok(Self::BufferUtils(BufferUtils {
                nv12: nv12_in_nvbuf_utils(),
                extract_fd: *library.get("ExtractFdFromNvBuffer")?,
                get_params: *library.get("NvBufferGetParams")?,
                image_from_fd: *library.get("NvEGLImageFromFd")?,
                destroy_image: *library.get("NvDestroyEGLImage")?,
                release_fd: *library.get("NvReleaseFd")?,
            }))
        }
    }

    unsafe fn buf_surface() -> Result<Self, libloading::Error> {
        // SAFETY: as above.
        unsafe {
            let library = std::mem::ManuallyDrop::new(SharedObject::new("libnvbufsurface.so.1.0.0")?);
            Ok(Self::BufSurface(BufSurface {
                map_image: *library.get("NvBufSurfaceMapEglImage")?,
                unmap_image: *library.get("NvBufSurfaceUnMapEglImage")?,
            }))
        }
    }

    /// `is_pooled` says that the buffer is `nvvidconv`'s own.
    ///
    /// # Safety
    /// `descriptor` must be what mapping an NVMM buffer gives, and that buffer's memory must outlive the result.
    pub unsafe fn surface(&'static self, descriptor: &[u8], is_pooled: bool) -> Result<Surface> {
        // SAFETY: the caller vouches for it.
        unsafe {
            match self {
                Self::BufferUtils(library) => library.surface(descriptor, is_pooled),
                Self::BufSurface(library) => library.surface(descriptor),
            }
        }
    }
}

/// L4T 32.7, which is JetPack 4's last, put a new format before the others. A container may not say
/// which release it is on, and is then taken to be on that one.
fn nv12_in_nvbuf_utils() -> [u32; 4] {
    match std::fs::read_to_string("/etc/nv_tegra_release") {
        Ok(release) if !release.contains("REVISION: 7.") => NV12_IN_NVBUF_UTILS_BEFORE_L4T_32_7,
        _ => NV12_IN_NVBUF_UTILS,
    }
}

impl BufferUtils {
    unsafe fn surface(&'static self, descriptor: &[u8], is_pooled: bool) -> Result<Surface> {
        let mut fd = -1;
        let mut params = BufferParams::default();
        let mut held = Vec::new();
        // SAFETY: the caller vouches for the descriptor. What is taken here is given back once.
        unsafe {
            if descriptor.len() == size_of::<Batch>() {
                // One of DeepStream's elements made it.
                fd = (*first_surface(descriptor)?).fd as i32;
            } else if (self.extract_fd)(descriptor.as_ptr(), &mut fd) != 0 {
                fail!("ExtractFdFromNvBuffer failed");
            } else if !is_pooled {
                held.push(Held(Box::new(move || _ = (self.release_fd)(fd))));
            }
            if (self.get_params)(fd, &mut params) != 0 {
                fail!("NvBufferGetParams failed");
            }
            let egl_image = (self.image_from_fd)(null_mut(), fd);
            if egl_image.is_null() {
                fail!("NvEGLImageFromFd failed. If DISPLAY names a screen that is not this board's own, unset it");
            }
            held.insert(0, Held(Box::new(move || _ = (self.destroy_image)(null_mut(), egl_image))));
            Surface::new(egl_image, &params.planes, params.color_format, self.nv12, held)
        }
    }
}

impl BufSurface {
    unsafe fn surface(&'static self, descriptor: &[u8]) -> Result<Surface> {
        let batch = descriptor.as_ptr().cast_mut().cast::<Batch>();
        let mut held = Vec::new();
        // SAFETY: the caller vouches for the descriptor, which is the library's own struct.
        unsafe {
            let params = first_surface(descriptor)?;
            // If another element has mapped it, that one unmaps it too.
            if (*params).egl_image.is_null() {
                if (self.map_image)(batch, 0) != 0 || (*params).egl_image.is_null() {
                    fail!(
                        "NvBufSurfaceMapEglImage failed. If DISPLAY names a screen that is not this board's own, unset it"
                    );
                }
                held.push(Held(Box::new(move || _ = (self.unmap_image)(batch, 0))));
            }
            Surface::new((*params).egl_image, &(*params).planes, (*params).color_format, NV12_IN_NVBUFSURFACE, held)
        }
    }
}

fn first_surface(descriptor: &[u8]) -> Result<*mut SurfaceParams> {
    if descriptor.len() < size_of::<Batch>() {
        fail!("an NVMM buffer of {} bytes is no NvBufSurface", descriptor.len());
    }
    // SAFETY: there are that many bytes, and any bits are valid for the struct.
    let batch = unsafe { descriptor.as_ptr().cast::<Batch>().read_unaligned() };
    if batch.memory_type != SURFACE_ARRAY || batch.size == 0 || batch.surfaces.is_null() {
        fail!("an NVMM buffer is of memory type {}, and not a surface array", batch.memory_type);
    }
    Ok(batch.surfaces)
}

impl Surface {
    fn new(egl_image: *mut c_void, planes: &Planes, format: u32, nv12: [u32; 4], held: Vec<Held>) -> Result<Self> {
        let kind = if planes.count == 2 { nv12.iter().position(|known| *known == format) } else { None };
        let Some(kind) = kind else {
            fail!("an NVMM buffer has the colour format {format} in {} planes, and not NV12", planes.count);
        };
        let yuv = YuvEncoding { bt709: kind >= 2, full_range: kind % 2 == 1 };
        Ok(Self { egl_image, pitches: [0, 1].map(|plane| planes.pitches[plane] as usize), yuv, _held: held })
    }
}
