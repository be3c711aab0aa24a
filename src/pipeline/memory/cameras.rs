//! What cameras take in memory. Separate processes would each pay for their own.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::camera::{CameraHealth, CameraSettings, CameraStatus, Captured, Consumer, Source, supervise};
use crate::pipeline::spec::Spec;
use crate::telemetry::Resident;
use crate::util::heap::give_back_free_memory;
use crate::util::stop::Stop;

/// After this many frames, a decoder has filled its pool of buffers.
const MIN_FRAMES: u32 = 8;
const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
pub struct CameraMemory {
    pub in_one_process: u64,
    pub in_separate_processes: u64,
}

#[derive(Default)]
struct FrameCounter {
    frames: Mutex<u32>,
    changed: Condvar,
}

impl FrameCounter {
    /// Returns how many frames have come, once there are enough or the deadline has passed.
    fn wait_for_frames(&self, deadline: Instant) -> u32 {
        let mut frames = self.frames.lock();
        self.changed.wait_while_until(&mut frames, |frames| *frames < MIN_FRAMES, deadline);
        *frames
    }
}

impl Consumer for FrameCounter {
    fn wants_frame(&self) -> bool {
        true
    }

    fn wait_until_taken(&self) {}

    fn deliver(&self, _: Captured) {
        *self.frames.lock() += 1;
        self.changed.notify_all();
    }

    fn health(&self, _: CameraHealth) {}
}

/// The one reader of a device or a pipe may be a running appliance, and a still picture takes next to nothing.
fn is_measured(camera: &CameraSettings) -> bool {
    !camera.source.has_one_reader() && !matches!(camera.source, Source::Test | Source::Picture(_))
}

impl CameraMemory {
    /// Opens the cameras for a few frames. Returns `None` if none of those in use can be shared.
    pub fn measure(spec: &Spec) -> Option<Self> {
        let users =
            |camera: &CameraSettings| spec.models.iter().filter(|model| model.cameras.contains(&camera.name)).count();
        let cameras: Vec<_> = spec.cameras.iter().filter(|camera| is_measured(camera) && users(camera) > 0).collect();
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
    let stop = &Stop::default();
    let deadline = Instant::now() + TIMEOUT;
    let counters: Vec<Arc<FrameCounter>> = cameras.iter().map(|_| Arc::default()).collect();
    std::thread::scope(|scope| {
        for (camera, counter) in cameras.iter().zip(&counters) {
            let consumer: Arc<dyn Consumer> = counter.clone();
            // A short file would otherwise be closed before its memory is measured.
            let camera = CameraSettings { loops: true, ..(*camera).clone() };
            scope.spawn(move || {
                if let Err(error) = supervise(&camera, &Mutex::new(CameraStatus::default()), &consumer, stop) {
                    tracing::warn!("camera {}: {error}", camera.name);
                }
            });
        }
        for (camera, counter) in cameras.iter().zip(&counters) {
            let frames = counter.wait_for_frames(deadline);
            if frames == 0 {
                tracing::warn!("camera {}: it gave no frame, so its memory is left out", camera.name);
            }
        }
        let resident = Resident::now();
        stop.request();
        resident
    })
}
