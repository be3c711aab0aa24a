//! What cameras take in memory. Separate processes would each pay for their own.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::camera::{CameraHealth, CameraSettings, CameraStatus, Captured, Consumer, Source, supervise};
use crate::pipeline::spec::Spec;
use crate::telemetry::Resident;
use crate::util::heap::give_back_free_memory;
use crate::util::stop::Stop;

/// By then a decoder has filled its pool of pictures.
const FRAMES: u32 = 8;
const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
pub struct CameraMemory {
    pub in_one_process: u64,
    pub in_separate_processes: u64,
}

#[derive(Default)]
struct FrameCounter(AtomicU32);

impl Consumer for FrameCounter {
    fn wants_frame(&self) -> bool {
        true
    }

    fn wait_until_taken(&self) {}

    fn deliver(&self, _: Captured) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    fn health(&self, _: CameraHealth) {}
}

/// A device or a pipe has only one reader, and that may be a running appliance.
fn can_be_shared(camera: &CameraSettings) -> bool {
    matches!(camera.source, Source::Video(_) | Source::Rtsp(_) | Source::Http(_) | Source::Folder(_))
}

impl CameraMemory {
    /// Opens the cameras for a few frames. `None` if none of those in use can be shared.
    pub fn measure(spec: &Spec) -> Option<Self> {
        let users = |camera: &CameraSettings| spec.models.iter().filter(|it| it.cameras.contains(&camera.name)).count();
        let cameras: Vec<_> = spec.cameras.iter().filter(|camera| can_be_shared(camera) && users(camera) > 0).collect();
        if cameras.is_empty() {
            return None;
        }
        give_back_free_memory();
        let before = Resident::now();
        let after = resident_with(&cameras);
        let code = after.from_files.saturating_sub(before.from_files);
        let data = after.anonymous().saturating_sub(before.anonymous());
        let openings: usize = cameras.iter().map(|camera| users(camera)).sum();
        // Processes share the pages of their libraries, and nothing else.
        let data_apart = data * openings as u64 / cameras.len() as u64;
        Some(Self { in_one_process: code + data, in_separate_processes: code + data_apart })
    }
}

fn resident_with(cameras: &[&CameraSettings]) -> Resident {
    let (stop, deadline) = (&Stop::default(), Instant::now() + TIMEOUT);
    let counters: Vec<Arc<FrameCounter>> = cameras.iter().map(|_| Arc::default()).collect();
    std::thread::scope(|scope| {
        for (camera, counter) in cameras.iter().zip(&counters) {
            let consumer: Arc<dyn Consumer> = counter.clone();
            scope.spawn(move || {
                if let Err(error) = supervise(camera, &Mutex::new(CameraStatus::default()), &consumer, stop) {
                    tracing::warn!("camera {}: {error}", camera.name);
                }
            });
        }
        let is_filling = || counters.iter().any(|counter| counter.0.load(Ordering::Relaxed) < FRAMES);
        while is_filling() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(20));
        }
        for (camera, counter) in cameras.iter().zip(&counters) {
            if counter.0.load(Ordering::Relaxed) == 0 {
                tracing::warn!("camera {}: it gave no frame, so its memory is left out", camera.name);
            }
        }
        let resident = Resident::now();
        stop.request();
        resident
    })
}
