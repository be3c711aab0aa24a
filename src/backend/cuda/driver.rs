//! Loading the driver, and its status codes.

use std::ffi::CStr;

use cudarc::driver::sys;

use crate::error::{Error, Result, refuse};

/// `cudarc` panics at the first use of a missing symbol, so all are looked up beforehand.
const SYMBOLS: [&str; 27] = [
    "cuInit",
    "cuGetErrorName",
    "cuDeviceGetCount",
    "cuDeviceGet",
    "cuDeviceGetName",
    "cuDeviceGetPCIBusId",
    "cuDeviceGetAttribute",
    "cuDeviceTotalMem_v2",
    "cuDevicePrimaryCtxRetain",
    "cuCtxSetCurrent",
    "cuCtxGetStreamPriorityRange",
    "cuStreamCreateWithPriority",
    "cuStreamDestroy_v2",
    "cuEventCreate",
    "cuEventRecord",
    "cuEventSynchronize",
    "cuEventDestroy_v2",
    "cuMemGetInfo_v2",
    "cuMemAlloc_v2",
    "cuMemFree_v2",
    "cuMemHostAlloc",
    "cuMemFreeHost",
    "cuMemcpyHtoDAsync_v2",
    "cuMemcpyDtoHAsync_v2",
    "cuModuleLoadDataEx",
    "cuModuleGetFunction",
    "cuLaunchKernel",
];

/// Calls the driver, and names the call in any error. Must stand in an `unsafe` block.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        $crate::backend::cuda::driver::check(stringify!($function), cudarc::driver::sys::$function($($argument),*))
    };
}
pub(super) use call;

pub fn initialise() -> Result<()> {
    // SAFETY: loading NVIDIA's driver runs only its own initialisers, and no symbol is called here.
    let missing = unsafe {
        if !sys::is_culib_present() {
            refuse!(
                "there is no CUDA driver (libcuda.so.1). Install JetPack or NVIDIA's driver, and in a container \
                 use NVIDIA's runtime; or set backend = \"cpu\""
            );
        }
        SYMBOLS.into_iter().find(|name| sys::culib().get::<*const ()>(*name).is_err())
    };
    if let Some(name) = missing {
        refuse!("the CUDA driver has no {name}. Install one for CUDA 10.0 or later");
    }
    // SAFETY: the symbol exists, and takes no pointer.
    unsafe { call!(cuInit(0)) }
}

pub fn check(function: &str, status: sys::CUresult) -> Result<()> {
    let code = status as u32;
    if code == 0 {
        return Ok(());
    }
    let mut text = std::ptr::null();
    // SAFETY: the driver sets the pointer to a static string, or leaves it null.
    let name = unsafe {
        sys::cuGetErrorName(status, &mut text);
        if text.is_null() { c"an unknown error" } else { CStr::from_ptr(text) }
    };
    let is_sticky = function != "cuInit" && matches!(code, 214 | 700 | 702 | 709 | 710 | 714..=719 | 810 | 911 | 999);
    let remedy = match code {
        2 => "The GPU's memory is used up: stop other programs, or run fewer or smaller models",
        34 => "This is the toolkit's stub library: take its `stubs` folder out of LD_LIBRARY_PATH",
        _ if function == "cuInit" => {
            "Check that the GPU's driver is loaded, that this user is in the `video` group, and CUDA_VISIBLE_DEVICES"
        }
        209 | 218 | 222 => "The GPU must have compute capability 5.3 or later",
        _ if is_sticky => "The CUDA context is lost, and only a restart mends that",
        _ => "See the kernel's log (`dmesg`) for faults of the GPU",
    };
    let message = format!("{function} failed with {} ({code}). {remedy}", name.to_string_lossy());
    Err(if is_sticky { Error::fatal(message) } else { Error::failure(message) })
}
