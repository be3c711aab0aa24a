//! Loading the driver, its functions, and its status codes.

use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;

use cudarc::driver::sys::{
    self, CUDA_MEMCPY2D, CUcontext, CUdevice, CUdevice_attribute, CUevent, CUfunction, CUgraph, CUgraphExec,
    CUgraphicsResource, CUmodule, CUstream,
};

use crate::error::{Error, Result, refuse};

/// `CUeglFrame`
#[derive(Default)]
#[repr(C)]
pub struct EglFrame {
    pub planes: [u64; 3],
    pub width: u32,
    pub height: u32,
    pub depth: u32,
    pub pitch: u32,
    pub plane_count: u32,
    pub channels: u32,
    pub frame_type: u32,
    pub color_format: u32,
    pub element_format: u32,
}

/// `cudarc` declares these too, but as returning an enum, which a newer driver's codes are outside
/// of. It also panics at a function that is missing, and lacks some that JetPack 4 needs.
macro_rules! functions {
    (needed { $($needed:ident($($a:ty),*);)* } optional { $($optional:ident($($b:ty),*);)* }) => {
        #[allow(non_snake_case)]
        pub struct Functions {
            $(pub $needed: Option<unsafe extern "C" fn($($a),*) -> u32>,)*
            $(pub $optional: Option<unsafe extern "C" fn($($b),*) -> u32>,)*
        }

        impl Functions {
            /// # Safety
            /// The driver must be installed.
            unsafe fn look_up() -> Self {
                // SAFETY: the types are those of `cuda.h` and `cudaEGL.h`.
                unsafe {
                    Self {
                        $($needed: sys::culib().get(stringify!($needed)).ok().map(|function| *function),)*
                        $($optional: sys::culib().get(stringify!($optional)).ok().map(|function| *function),)*
                    }
                }
            }

            fn first_missing(&self) -> Option<&'static str> {
                $(if self.$needed.is_none() { return Some(stringify!($needed)); })*
                None
            }
        }
    };
}

functions! {
    needed {
        cuInit(u32);
        cuDriverGetVersion(*mut i32);
        cuGetErrorName(u32, *mut *const c_char);
        cuDeviceGetCount(*mut i32);
        cuDeviceGet(*mut CUdevice, i32);
        cuDeviceGetName(*mut c_char, i32, CUdevice);
        cuDeviceGetPCIBusId(*mut c_char, i32, CUdevice);
        cuDeviceGetAttribute(*mut i32, CUdevice_attribute, CUdevice);
        cuDeviceTotalMem_v2(*mut usize, CUdevice);
        cuDevicePrimaryCtxRetain(*mut CUcontext, CUdevice);
        cuCtxSetCurrent(CUcontext);
        cuCtxGetStreamPriorityRange(*mut i32, *mut i32);
        cuStreamCreateWithPriority(*mut CUstream, u32, i32);
        cuStreamDestroy_v2(CUstream);
        cuEventCreate(*mut CUevent, u32);
        cuEventRecord(CUevent, CUstream);
        cuEventSynchronize(CUevent);
        cuEventElapsedTime(*mut f32, CUevent, CUevent);
        cuEventDestroy_v2(CUevent);
        cuMemGetInfo_v2(*mut usize, *mut usize);
        cuMemAlloc_v2(*mut u64, usize);
        cuMemFree_v2(u64);
        cuMemHostAlloc(*mut *mut c_void, usize, u32);
        cuMemHostGetDevicePointer_v2(*mut u64, *mut c_void, u32);
        cuMemFreeHost(*mut c_void);
        cuMemcpyHtoDAsync_v2(u64, *const c_void, usize, CUstream);
        cuMemcpyDtoHAsync_v2(*mut c_void, u64, usize, CUstream);
        cuMemcpy2DAsync_v2(*const CUDA_MEMCPY2D, CUstream);
        cuMemsetD8Async(u64, u8, usize, CUstream);
        cuModuleLoadDataEx(*mut CUmodule, *const c_void, u32, *mut c_void, *mut *mut c_void);
        cuModuleGetFunction(*mut CUfunction, CUmodule, *const c_char);
        cuLaunchKernel(CUfunction, u32, u32, u32, u32, u32, u32, u32, CUstream, *mut *mut c_void, *mut *mut c_void);
    }
    optional {
        cuStreamBeginCapture_v2(CUstream, u32);
        cuStreamEndCapture(CUstream, *mut CUgraph);
        cuGraphInstantiate(*mut CUgraphExec, CUgraph, *mut c_void, *mut c_char, usize);
        cuGraphInstantiate_v2(*mut CUgraphExec, CUgraph, *mut c_void, *mut c_char, usize);
        cuGraphInstantiateWithFlags(*mut CUgraphExec, CUgraph, u64);
        cuGraphLaunch(CUgraphExec, CUstream);
        cuGraphDestroy(CUgraph);
        cuGraphExecDestroy(CUgraphExec);
        cuGraphicsEGLRegisterImage(*mut CUgraphicsResource, *mut c_void, u32);
        cuGraphicsResourceGetMappedEglFrame(*mut EglFrame, CUgraphicsResource, u32, u32);
        cuGraphicsUnregisterResource(CUgraphicsResource);
    }
}

static FUNCTIONS: OnceLock<Functions> = OnceLock::new();

/// The driver's function of that name, if it has been loaded and has one.
macro_rules! function {
    ($function:ident) => {
        $crate::backend::cuda::driver::functions().and_then(|functions| functions.$function)
    };
}

/// Calls the driver, and names the call in any error. Must stand in an `unsafe` block.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        $crate::backend::cuda::driver::check(
            stringify!($function),
            $crate::backend::cuda::driver::function!($function).map(|function| function($($argument),*)),
        )
    };
}
pub(super) use {call, function};

pub fn functions() -> Option<&'static Functions> {
    FUNCTIONS.get()
}

pub fn initialise() -> Result<()> {
    // SAFETY: loading NVIDIA's driver runs only its own initialisers, and no symbol is called here.
    let functions = unsafe {
        if !sys::is_culib_present() {
            refuse!(
                "there is no CUDA driver (libcuda.so.1). Install JetPack or NVIDIA's driver, and in a container \
                 use NVIDIA's runtime; or set backend = \"cpu\""
            );
        }
        FUNCTIONS.get_or_init(|| Functions::look_up())
    };
    if let Some(name) = functions.first_missing() {
        refuse!("the CUDA driver has no {name}. Install one for CUDA 10.0 or later");
    }
    // SAFETY: it takes no pointer.
    unsafe { call!(cuInit(0)) }
}

/// `status` is `None` if the driver has no such function.
pub fn check(function: &str, status: Option<u32>) -> Result<()> {
    let Some(code) = status else { refuse!("the CUDA driver has no {function}") };
    if code == 0 {
        return Ok(());
    }
    let mut text = std::ptr::null();
    // SAFETY: the driver sets the pointer to a static string, or leaves it null.
    let name = unsafe {
        if let Some(name_of) = function!(cuGetErrorName) {
            name_of(code, &mut text);
        }
        if text.is_null() { c"an unknown error" } else { CStr::from_ptr(text) }
    };
    let is_sticky = function != "cuInit" && matches!(code, 214 | 700 | 702 | 709 | 710 | 714..=719 | 810 | 911 | 999);
    let remedy = match code {
        2 => "The GPU's memory is used up: stop other programs, or run fewer or smaller models",
        34 => "This is the toolkit's stub library: take its `stubs` folder out of LD_LIBRARY_PATH",
        46 => "Another process has the GPU to itself: stop that, or run `sudo nvidia-smi -c DEFAULT`",
        _ if function == "cuInit" => {
            "Check that the GPU's driver is loaded, that this user is in the `video` group, and CUDA_VISIBLE_DEVICES"
        }
        209 | 218 | 222 => "The GPU must have compute capability 5.3 or later",
        900..=908 => "This work cannot be captured as a graph",
        _ if is_sticky => "The CUDA context is lost, and only a restart mends that",
        _ => "See the kernel's log (`dmesg`) for faults of the GPU",
    };
    let message = format!("{function} failed with {} ({code}). {remedy}", name.to_string_lossy());
    Err(if is_sticky { Error::fatal(message) } else { Error::failure(message) })
}
