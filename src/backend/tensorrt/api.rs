//! Loads TensorRT's libraries and the shim. The types here mirror `shim.cpp`.

use std::ffi::{OsStr, c_char, c_void};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY, RTLD_LOCAL};

use super::version::Version;
use super::{allocator, log};
use crate::backend::cuda::Gpu;
use crate::error::{Context, Error, Result, fail, refuse};

const INTERFACE_VERSION: i32 = 2;
const MAJOR_VERSIONS: [i32; 5] = [11, 10, 8, 7, 6];
/// Looked for only so that the refusal can name what is installed.
const OTHER_MAJOR_VERSIONS: [i32; 6] = [14, 13, 12, 9, 5, 4];

#[repr(C)]
struct Hooks {
    log: unsafe extern "C" fn(i32, *const c_char),
    allocate: extern "C" fn(&'static Gpu, u64) -> *mut c_void,
    release: extern "C" fn(*mut c_void),
}

#[repr(C)]
pub struct TensorDescription {
    pub name: *const c_char,
    pub shape: [i64; 9],
    pub rank: i32,
    pub element: i32,
    pub is_input: bool,
    pub is_linear: bool,
}

#[repr(C)]
pub struct Names {
    pub names: *const *const c_char,
    pub count: usize,
}

#[repr(C)]
pub struct BuildArguments {
    pub onnx: *const u8,
    pub onnx_size: usize,
    pub timings: *const u8,
    pub timings_size: usize,
    pub half_tensors: Names,
    pub overflowing_tensors: Names,
    pub workspace: usize,
    pub fp16: bool,
    pub int8: bool,
    pub may_use_cudnn: bool,
    pub may_use_cublas: bool,
    pub user: *mut c_void,
    pub deliver: unsafe extern "C" fn(user: *mut c_void, is_plan: bool, data: *const u8, size: usize),
    pub progress: unsafe extern "C" fn(phase: *const c_char, step: i32, steps: i32),
}

pub const BUILT: i32 = 0;
pub const NOT_PARSED: i32 = 1;

type Handle = *mut c_void;

macro_rules! shim_functions {
    ($($name:ident: fn($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[derive(Clone, Copy)]
        pub struct Api {
            pub version: Version,
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Api {
            unsafe fn look_up(shim: &Library, version: Version) -> Result<Self, libloading::Error> {
                // SAFETY: the caller has checked the version of the interface that gives these types.
                unsafe { Ok(Self { version, $($name: *shim.get(concat!("tasuki_", stringify!($name)))?,)* }) }
            }
        }
    };
}

shim_functions! {
    runtime_create: fn(*const c_void) -> Handle;
    runtime_count_memory: fn(Handle);
    runtime_destroy: fn(Handle);
    engine_load: fn(Handle, *const u8, usize, bool) -> Handle;
    engine_destroy: fn(Handle);
    tensor_count: fn(Handle) -> i32;
    tensor_describe: fn(Handle, i32, bool, *mut TensorDescription);
    tensor_set_shape: fn(Handle, i32, *const i32) -> bool;
    tensor_bind: fn(Handle, i32, u64) -> bool;
    scratch_size: fn(Handle) -> usize;
    scratch_set: fn(Handle, u64, usize);
    enqueue: fn(Handle, *mut c_void) -> bool;
    build: fn(*const BuildArguments) -> i32;
}

/// Never unloaded: these libraries register things that outlive any one user. Their symbols are
/// global, which is how the shim and plugins find them.
fn open(name: impl AsRef<OsStr>) -> Result<ManuallyDrop<Library>, String> {
    open_with(name, RTLD_GLOBAL)
}

fn open_with(name: impl AsRef<OsStr>, visibility: i32) -> Result<ManuallyDrop<Library>, String> {
    // SAFETY: these are NVIDIA's and the system's libraries, our shim, and plugins that the user asked to have run.
    let library = unsafe { Library::open(Some(name.as_ref()), RTLD_LAZY | visibility) };
    library
        .map(ManuallyDrop::new)
        .map_err(|error| std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string))
}

/// An old glibc on aarch64 has little room for the thread-local storage that these two need, and
/// TensorRT's libraries use it up. A GStreamer plugin that needs either would then fail to load,
/// with "cannot allocate memory in static TLS block". Where one is not installed, nothing needs it.
pub fn reserve_thread_local_storage() {
    for name in ["libgomp.so.1", "libGLdispatch.so.0"] {
        if let Err(cause) = open_with(name, RTLD_LOCAL) {
            tracing::debug!("{cause}");
        }
    }
}

fn number_from(library: &Library, function: &str) -> Result<i32, libloading::Error> {
    // SAFETY: each function that is named here takes nothing and returns an int.
    unsafe { Ok(library.get::<unsafe extern "C" fn() -> i32>(function)?()) }
}

/// The name and version of the TensorRT to use. Its symbols stay private until it has been chosen.
fn find_tensorrt() -> Result<(String, Version)> {
    // The bare name comes with the headers, so it is the version that the shim will be compiled for.
    let numbered = MAJOR_VERSIONS.into_iter().chain(OTHER_MAJOR_VERSIONS).map(|major| format!("libnvinfer.so.{major}"));
    let mut broken = None;
    let mut unsupported = None;
    for name in std::iter::once("libnvinfer.so".into()).chain(numbered) {
        match open_with(&name, RTLD_LOCAL) {
            Ok(library) => {
                let number = number_from(&library, "getInferLibVersion").or_refuse("libnvinfer is not TensorRT's")?;
                let version = Version::from_number(number);
                if MAJOR_VERSIONS.contains(&version.major) {
                    return Ok((name, version));
                }
                unsupported.get_or_insert(version);
            }
            // The loader starts with the name of the file that it could not find.
            Err(cause) if cause.starts_with(&name) => {}
            Err(cause) => _ = broken.get_or_insert(cause),
        }
    }
    match (broken, unsupported) {
        (Some(cause), _) => {
            Err(cannot_load("TensorRT", &cause, "Install what it lacks, or add that to LD_LIBRARY_PATH"))
        }
        (None, Some(version)) => refuse!("TensorRT {version} is not supported. Install version 6, 7, 8, 10 or 11"),
        (None, None) => refuse!(
            "TensorRT (libnvinfer.so) is not installed. On a Jetson: `sudo apt install nvidia-tensorrt`; elsewhere add it to LD_LIBRARY_PATH"
        ),
    }
}

fn cannot_load(what: &str, cause: &str, usual_remedy: &str) -> Error {
    let remedy = if cause.starts_with("libnvdla_compiler.so") {
        "Some JetPack 6.2 images lack it: run `sudo apt install nvidia-l4t-dla-compiler && sudo ldconfig`"
    } else {
        usual_remedy
    };
    Error::refusal(format!("{what} cannot be loaded: {cause}")).with_remedy(remedy)
}

pub fn load_libraries(with_parser: bool) -> Result<Version> {
    reserve_thread_local_storage();
    let (name, version) = find_tensorrt()?;
    let parts = ["libnvinfer_plugin"].into_iter().chain(with_parser.then_some("libnvonnxparser"));
    for name in std::iter::once(name).chain(parts.map(|part| format!("{part}.so.{}", version.major))) {
        let remedy = "Install all of it, as with `sudo apt install nvidia-tensorrt`";
        open(name).map_err(|cause| cannot_load("a part of TensorRT", &cause, remedy))?;
    }
    Ok(version)
}

/// A plugin library registers its layers as it loads.
pub fn load_plugins(plugins: &[PathBuf]) -> Result<()> {
    for plugin in plugins {
        if let Err(cause) = open(plugin) {
            refuse!("the plugin library cannot be loaded: {cause}. Build it on this machine, against this TensorRT");
        }
    }
    Ok(())
}

impl Api {
    /// `load_libraries` must have found `version`.
    pub fn load(path: &Path, version: Version) -> Result<Self> {
        let shown = format!("the TensorRT shim {}", path.display());
        let remedy = "Build it against this TensorRT's headers, or remove `tensorrt_shim` to have that done";
        let shim = match open(path) {
            Ok(shim) => shim,
            Err(cause) => refuse!("{shown} cannot be loaded: {cause}. {remedy}"),
        };
        if number_from(&shim, "tasuki_interface_version").ok() != Some(INTERFACE_VERSION) {
            refuse!("{shown} is not from this release of tasuki. {remedy}");
        }
        let built_for = Version::from_number(number_from(&shim, "tasuki_header_version").or_refuse(&shown)?);
        if built_for != version {
            refuse!("{shown} was built for TensorRT {built_for}, but the library is {version}. {remedy}");
        }
        let hooks = Hooks { log: log::receive, allocate: allocator::allocate, release: allocator::release };
        // SAFETY: the interface's version fixes the functions' types, and the shim copies the hooks.
        unsafe {
            if !shim.get::<unsafe extern "C" fn(&Hooks) -> bool>("tasuki_initialise").or_refuse(&shown)?(&hooks) {
                fail!("TensorRT could not register its plugins: {}", log::cause());
            }
            Self::look_up(&shim, version).or_refuse(&shown)
        }
    }
}
