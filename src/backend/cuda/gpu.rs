//! One GPU, with the one context that everything in the process shares.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::sys::{CUcontext, CUdevice, CUfunction};
use parking_lot::Mutex;

use super::driver::{call, initialise};
use crate::backend::Ledger;
use crate::error::{Result, refuse};

const KERNELS: &str = concat!(include_str!("kernels.ptx"), "\0");

static OPEN: Mutex<BTreeMap<usize, &'static Gpu>> = Mutex::new(BTreeMap::new());

/// What can be known of a GPU without using it.
pub struct GpuInfo {
    pub index: usize,
    pub name: String,
    pub integrated: bool,
    pub bus_id: Option<String>,
    pub total_memory: usize,
    device: CUdevice,
}

fn read_info(index: usize) -> Result<GpuInfo> {
    let mut device = 0;
    let mut total_memory = 0;
    let mut integrated = 0;
    let mut name = [0 as c_char; 256];
    let mut bus_id = [0 as c_char; 32];
    // SAFETY: every pointer is to a live local of the right type; each text's last byte stays 0.
    unsafe {
        call!(cuDeviceGet(&mut device, index as i32))?;
        call!(cuDeviceGetName(name.as_mut_ptr(), 255, device))?;
        call!(cuDeviceTotalMem_v2(&mut total_memory, device))?;
        call!(cuDeviceGetAttribute(&mut integrated, CU_DEVICE_ATTRIBUTE_INTEGRATED, device))?;
        let on_bus = integrated == 0 && call!(cuDeviceGetPCIBusId(bus_id.as_mut_ptr(), 31, device)).is_ok();
        let text = |letters: &[c_char]| CStr::from_ptr(letters.as_ptr()).to_string_lossy().into_owned();
        let bus_id = on_bus.then(|| text(&bus_id));
        Ok(GpuInfo { index, name: text(&name), integrated: integrated != 0, bus_id, total_memory, device })
    }
}

/// Lives as long as the process, as does its primary context, which TensorRT holds too.
pub struct Gpu {
    pub index: usize,
    pub name: String,
    pub compute_capability: [i32; 2],
    pub multiprocessors: u32,
    /// It shares its memory with the CPU, as on a Jetson.
    pub integrated: bool,
    /// `None` for an integrated GPU.
    pub bus_id: Option<String>,
    pub total_memory: usize,
    /// All that this process has allocated on it, whichever model pays.
    pub ledger: Arc<Ledger>,
    context: CUcontext,
    pub(super) preprocess: CUfunction,
    pub(super) smooth: CUfunction,
    pub(super) thumbnail: CUfunction,
    pub(super) thin: CUfunction,
    pub(super) burn: CUfunction,
}

// SAFETY: the driver lets any thread use a context and its functions.
unsafe impl Sync for Gpu {}

impl Gpu {
    pub fn open(index: usize) -> Result<&'static Self> {
        let mut open = OPEN.lock();
        if let Some(gpu) = open.get(&index) {
            return Ok(gpu);
        }
        let gpu = Box::leak(Box::new(Self::create(index)?));
        open.insert(index, gpu);
        Ok(gpu)
    }

    /// Every GPU that CUDA sees. This makes no context, which would take memory on each.
    pub fn survey() -> Result<Vec<GpuInfo>> {
        (0..Self::count()?).map(read_info).collect()
    }

    fn count() -> Result<usize> {
        initialise()?;
        let mut count = 0;
        // SAFETY: the pointer is to a live local.
        unsafe { call!(cuDeviceGetCount(&mut count)) }.map(|()| count as usize)
    }

    /// The newest CUDA that the driver serves: 10020 is 10.2. A GPU must have been opened.
    pub fn driver_version() -> Result<i32> {
        let mut version = 0;
        // SAFETY: the pointer is to a live local.
        unsafe { call!(cuDriverGetVersion(&mut version)) }.map(|()| version)
    }

    pub fn in_use() -> Vec<&'static Self> {
        OPEN.lock().values().copied().collect()
    }

    fn create(index: usize) -> Result<Self> {
        let count = Self::count()?;
        if index >= count {
            refuse!("there is no GPU {index}: CUDA sees {count}. Check CUDA_VISIBLE_DEVICES");
        }
        let GpuInfo { name, integrated, bus_id, total_memory, device, .. } = read_info(index)?;
        let mut context = null_mut();
        let mut module = null_mut();
        // SAFETY: every pointer is to a live local of the right type.
        unsafe {
            call!(cuDevicePrimaryCtxRetain(&mut context, device))?;
            call!(cuCtxSetCurrent(context))?;
            call!(cuModuleLoadDataEx(&mut module, KERNELS.as_ptr().cast(), 0, null_mut(), null_mut()))?;
            let kernel = |name: &CStr| {
                let mut function = null_mut();
                call!(cuModuleGetFunction(&mut function, module, name.as_ptr())).map(|()| function)
            };
            let attribute = |which| {
                let mut value = 0;
                call!(cuDeviceGetAttribute(&mut value, which, device)).map(|()| value)
            };
            Ok(Self {
                index,
                name,
                compute_capability: [
                    attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                    attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
                ],
                multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as u32,
                integrated,
                bus_id,
                total_memory,
                ledger: Arc::default(),
                context,
                preprocess: kernel(c"preprocess")?,
                smooth: kernel(c"smooth")?,
                thumbnail: kernel(c"thumbnail")?,
                thin: kernel(c"thin")?,
                burn: kernel(c"burn")?,
            })
        }
    }

    /// Makes the context this thread's. Costs next to nothing when it already is.
    pub fn bind(&self) -> Result<()> {
        // SAFETY: the context is never released.
        unsafe { call!(cuCtxSetCurrent(self.context)) }
    }

    /// On an integrated GPU this is the whole system's.
    pub fn free_memory(&self) -> Result<usize> {
        self.bind()?;
        let mut free = 0;
        let mut total = 0;
        // SAFETY: both pointers are to live locals.
        unsafe { call!(cuMemGetInfo_v2(&mut free, &mut total)) }.map(|()| free)
    }

    pub fn description(&self) -> String {
        let [major, minor] = self.compute_capability;
        format!("{} (compute {major}.{minor}, {} multiprocessors)", self.name, self.multiprocessors)
    }

    /// For `Drop`, which can report to nobody. After a sticky error every release fails alike.
    pub(super) fn release(&self, release: impl FnOnce() -> Result<()>) {
        if let Err(error) = self.bind().and_then(|()| release()) {
            tracing::debug!("{error}");
        }
    }
}
