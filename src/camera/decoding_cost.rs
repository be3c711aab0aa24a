//! Opens cameras for a moment, to learn their real sizes and rates and the CPU time that a frame takes.
//!
//! Decoders work on threads that belong to no camera in particular, so the time is that of the whole process.
//! Cameras are therefore measured one after another, and nothing else may run meanwhile.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use super::attempt::ReaderThread;
use super::captured::Captured;
use super::consumer::{CameraHealth, Consumer};
use super::gate::Gate;
use super::gstreamer::{Pipeline, reads_a_pipe, reads_a_udp_port};
use super::open::open;
use super::reader::{OpenContext, READ_TIMEOUT, Read, Reader};
use super::source::{CameraSettings, Source, VideoMode};
use super::supervisor::FIRST_FRAME_TIMEOUT;
use crate::error::{Error, Result, fail, refuse};
use crate::util::cpu_time;
use crate::util::stop::Stop;

/// A live camera that has given no frame by then is taken to be absent. Key frames are often 4 s apart.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
/// A camera is read for this long, which is a usual distance between key frames, unless it has given `MAX_FRAMES`.
const MEASURING_TIME: Duration = Duration::from_secs(2);
const MAX_FRAMES: usize = 100;
/// A slow camera is read for longer, until it has given this many frames or `MAX_MEASURING_TIME` has passed.
const MIN_FRAMES: usize = 4;
const MAX_MEASURING_TIME: Duration = Duration::from_secs(5);
/// The rate that a stream or its configuration states is believed if the measured one is this close to it.
const STATED_RATE_TOLERANCE: f64 = 0.1;
/// Otherwise, a rate that is measured this close to a whole number is taken to be that.
const WHOLE_RATE_TOLERANCE: f64 = 0.03;

#[derive(Clone, Debug, PartialEq)]
pub struct DecodingCost {
    /// The size is that before any `rotate`. Only a live camera's rate is measured, and a file has its stated one.
    pub mode: VideoMode,
    /// The CPU time to receive, decode and convert one frame.
    pub frame_time: Duration,
    /// The name of the GStreamer element, if the frames are decoded in hardware.
    pub hardware_decoder: Option<String>,
    /// Frames that no model wants are dropped before they are decoded.
    pub skips_unused_frames: bool,
    /// One thread decodes all frames, so the camera can use only one core.
    pub is_on_one_thread: bool,
}

/// Returns each camera's cost, or why it cannot be measured. No error holds a secret.
pub fn measure_decoding(cameras: &[&CameraSettings]) -> Vec<Result<DecodingCost>> {
    let contexts: Vec<Result<OpenContext>> = cameras.iter().map(|camera| context_for(camera)).collect();
    // Absent cameras are waited for side by side. That opens each one twice, which a single camera does not need, and
    // which a sender that serves only one client would not survive.
    let may_open_twice = |source: &Source| source.is_live() && !source.has_one_reader();
    let has_several = contexts.iter().flatten().filter(|context| may_open_twice(&context.settings.source)).count() > 1;
    let twins: Vec<Option<usize>> = (0..cameras.len()).map(|index| earlier_twin(cameras, index)).collect();
    let mut answers = vec![Ok(()); cameras.len()];
    if has_several {
        std::thread::scope(|scope| {
            for ((context, twin), answer) in contexts.iter().zip(&twins).zip(&mut answers) {
                if let (Ok(context), None) = (context, twin)
                    && may_open_twice(&context.settings.source)
                {
                    scope.spawn(move || *answer = with_reader(context, ANSWER_TIMEOUT, |_| Ok(())));
                }
            }
        });
    }
    let mut costs: Vec<Result<DecodingCost>> = Vec::new();
    for ((context, twin), answer) in contexts.into_iter().zip(twins).zip(answers) {
        let cost = match twin {
            Some(twin) => costs[twin].clone(),
            None => answer.and(context).and_then(|context| {
                let source = &context.settings.source;
                let may_be_absent = source.is_live() && !(has_several && may_open_twice(source));
                with_reader(&context, if may_be_absent { ANSWER_TIMEOUT } else { FIRST_FRAME_TIMEOUT }, measure)
            }),
        };
        costs.push(cost);
    }
    costs
}

/// Finds an earlier camera that differs from this one only in its name.
fn earlier_twin(cameras: &[&CameraSettings], index: usize) -> Option<usize> {
    let is_twin =
        |other: &&CameraSettings| **other == CameraSettings { name: other.name.clone(), ..cameras[index].clone() };
    cameras[..index].iter().position(is_twin)
}

/// Refuses a source that opening would harm, or would tell nothing about.
fn context_for(camera: &CameraSettings) -> Result<OpenContext> {
    const PIPE: &str = "what is read from a pipe would be missing from the run";
    const UDP: &str = "a second reader of a UDP port would take packets from a tasuki that is running";
    match &camera.source {
        Source::Pushed => refuse!("its frames are decoded by the program that pushes them"),
        Source::Pipe(_) => refuse!("{PIPE}"),
        Source::Pipeline(description) if reads_a_pipe(description) => refuse!("{PIPE}"),
        Source::Stream(address) if address.scheme() == "udp" => refuse!("{UDP}"),
        Source::Pipeline(description) if reads_a_udp_port(description) => refuse!("{UDP}"),
        source if source.uses_argus() => {
            refuse!("its frames are made by the image processor and by nvargus-daemon, which are not measured")
        }
        _ => {}
    }
    // A file is read as fast as it can be decoded, and a short one again and again.
    let is_file = !camera.source.is_live();
    let settings = CameraSettings { on_demand: is_file || camera.on_demand, loops: true, ..camera.clone() };
    Ok(OpenContext {
        settings,
        gate: Arc::default(),
        quirks: Arc::default(),
        nvmm_importer: None,
        response_timeout: ANSWER_TIMEOUT,
        frames_to_skip: 0,
    })
}

/// Wants every frame, and notes whether the source has asked.
#[derive(Default)]
struct EveryFrame {
    was_asked: AtomicBool,
}

impl Consumer for EveryFrame {
    fn wants_frame(&self) -> bool {
        self.was_asked.store(true, Relaxed);
        true
    }

    fn wait_until_taken(&self) {}

    fn deliver(&self, _: Captured) {}

    fn health(&self, _: CameraHealth) {}
}

/// A source that has given its first frame.
struct Opened {
    reader: Box<dyn Reader>,
    context: OpenContext,
    consumer: Arc<EveryFrame>,
    size: [usize; 2],
}

/// Opens the source and does `work` on a thread of its own, since drivers and decoders can block for ever.
fn with_reader<T: Send + 'static>(
    context: &OpenContext,
    first_frame_timeout: Duration,
    work: fn(&mut Opened) -> Result<T>,
) -> Result<T> {
    let (first_frame_sender, first_frame) = channel::<()>();
    let (sender, outcome) = channel();
    let deadline = Instant::now() + first_frame_timeout;
    let own_context = context.clone();
    let thread = ReaderThread::spawn(&context.settings, move || {
        // A second attempt can succeed where the first has failed, as with an RTSP camera that refuses TCP.
        let mut opened = open_until_first_frame(&own_context, deadline);
        if opened.is_err() && own_context.quirks.needs_udp.load(Relaxed) {
            opened = open_until_first_frame(&own_context, deadline);
        }
        drop(first_frame_sender);
        // The outcome is sent before the source is closed, since closing can block.
        sender.send(opened.as_mut().map_err(|error| error.clone()).and_then(work)).ok();
    })?;
    first_frame.recv_timeout(first_frame_timeout).ok();
    let time_for_work = if Instant::now() < deadline { 2 * MAX_MEASURING_TIME } else { Duration::ZERO };
    let outcome = outcome.recv_timeout(time_for_work + 2 * READ_TIMEOUT).unwrap_or_else(|_| Err(silence()));
    thread.finish();
    outcome.map_err(|error| error.about(&context.settings.source))
}

fn silence() -> Error {
    Error::failure("it gave no picture in time")
}

fn open_until_first_frame(context: &OpenContext, deadline: Instant) -> Result<Opened> {
    let consumer = Arc::new(EveryFrame::default());
    let gate = Arc::new(Gate::new(&(consumer.clone() as Arc<dyn Consumer>)));
    let context = OpenContext { gate, ..context.clone() };
    let mut reader = open(&context)?;
    let mut error = silence();
    while Instant::now() < deadline {
        match reader.read(&Stop::default())? {
            Read::Frame { frame, .. } => {
                context.gate.mark_delivered();
                return Ok(Opened { reader, context, consumer, size: frame.size().map(|side| side as usize) });
            }
            Read::Damaged(cause) => error = Error::failure(format!("it gave only damaged pictures: {cause}")),
            Read::Nothing | Read::NotDue | Read::Ended => {}
        }
    }
    Err(error)
}

fn measure(Opened { reader, context, consumer, size }: &mut Opened) -> Result<DecodingCost> {
    let timestamps = reader.frame_pipeline().map(Pipeline::record_timestamps);
    let start = Instant::now();
    let cpu_time_at_start = cpu_time::of_this_process();
    let mut cpu_time_used = Duration::ZERO;
    let mut arrivals = Vec::new();
    let mut lost_frames = 0;
    context.gate.take_undelivered();
    let time_for = |frames: usize| if frames < MIN_FRAMES { MAX_MEASURING_TIME } else { MEASURING_TIME };
    while arrivals.len() < MAX_FRAMES && start.elapsed() < time_for(arrivals.len()) {
        match reader.read(&Stop::default()) {
            Ok(Read::Frame { captured_at, .. }) => {
                cpu_time_used = cpu_time::of_this_process() - cpu_time_at_start;
                lost_frames += context.gate.take_undelivered().dropped;
                let number = arrivals.len() as u64 + lost_frames;
                arrivals.push(FrameTime { number, time: captured_at.saturating_duration_since(start) });
            }
            Ok(Read::Damaged(_)) => lost_frames += 1,
            Ok(Read::Nothing | Read::NotDue | Read::Ended) => {}
            Err(error) if arrivals.len() < MIN_FRAMES => return Err(error),
            Err(_) => break,
        }
    }

    // A stream's own timestamps hold even if this machine is too slow for it.
    let stamped = timestamps.map_or(Vec::new(), |timestamps| timestamps.lock().clone());
    let stamped: Vec<FrameTime> = (0..).zip(stamped).map(|(number, time)| FrameTime { number, time }).collect();
    let settings = &context.settings;
    let stated_fps = reader.frame_pipeline().and_then(Pipeline::stated_fps).filter(|fps| *fps > 0.0);
    let fps = match rate_of(&stamped).or_else(|| rate_of(&arrivals)) {
        // Only the first frame, which came just before the start, and at most one more show the rate of a slow camera.
        _ if arrivals.len() < 2 && settings.source.is_live() => {
            let period = arrivals.first().map_or(MAX_MEASURING_TIME, |second| second.time.max(MEASURING_TIME));
            period.as_secs_f64().recip().min(settings.fps.unwrap_or(f64::INFINITY))
        }
        _ if arrivals.len() < 2 => fail!("it gave too few frames in {} s", MAX_MEASURING_TIME.as_secs()),
        Some(fps) if settings.source.is_live() => likely_rate(fps, stated_fps.or(settings.fps)),
        _ => settings.requested_mode().fps,
    };
    let decoder = reader.frame_pipeline().and_then(Pipeline::decoder);
    let frames_stand_alone = decoder.as_ref().is_none_or(|decoder| decoder.is_for_jpeg);
    Ok(DecodingCost {
        mode: VideoMode { size: *size, fps },
        frame_time: cpu_time_used / arrivals.len().max(1) as u32,
        skips_unused_frames: frames_stand_alone && consumer.was_asked.load(Relaxed),
        is_on_one_thread: frames_stand_alone && !matches!(settings.source, Source::Pipeline(_)),
        hardware_decoder: decoder.filter(|decoder| decoder.is_hardware).map(|decoder| decoder.name),
    })
}

#[derive(Clone, Copy)]
struct FrameTime {
    number: u64,
    time: Duration,
}

/// Takes the median over pairs of frames that are half of the list apart, so that a burst or a pause changes little.
fn rate_of(frames: &[FrameTime]) -> Option<f64> {
    let pairs = frames.iter().zip(&frames[frames.len().div_ceil(2)..]);
    let mut rates: Vec<f64> = pairs
        .filter(|(earlier, later)| later.time > earlier.time)
        .map(|(earlier, later)| (later.number - earlier.number) as f64 / (later.time - earlier.time).as_secs_f64())
        .collect();
    rates.sort_by(f64::total_cmp);
    rates.get(rates.len() / 2).copied()
}

/// A camera that is measured at 29.6 FPS over 2 s must not be found too slow for a model that asks for 30.
fn likely_rate(measured: f64, stated: Option<f64>) -> f64 {
    let is_within = |tolerance: f64| move |rate: &f64| (measured / rate - 1.0).abs() <= tolerance;
    let nearest_multiple_of_5 = (measured / 5.0).round() * 5.0;
    let whole = [nearest_multiple_of_5, measured.round()].into_iter().find(is_within(WHOLE_RATE_TOLERANCE));
    let to_two_decimals = (measured * 100.0).round().max(1.0) / 100.0;
    stated.filter(is_within(STATED_RATE_TOLERANCE)).or(whole).unwrap_or(to_two_decimals)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rate_at(milliseconds: impl Iterator<Item = u64>) -> Option<f64> {
        let frame = |(number, time)| FrameTime { number, time: Duration::from_millis(time) };
        rate_of(&(0..).zip(milliseconds).map(frame).collect::<Vec<_>>())
    }

    #[test]
    fn a_rate_is_found_in_spite_of_an_opening_burst_pairs_of_frames_or_a_late_frame() {
        assert_eq!(rate_at((0..50).map(|frame| frame.max(8) * 40)), Some(25.0));
        assert_eq!(rate_at((0..48).map(|frame| frame / 2 * 80)), Some(25.0));
        assert_eq!(rate_at((0..50).map(|frame| frame * 40 + if frame == 49 { 900 } else { 0 })), Some(25.0));
        assert_eq!(rate_at([0, 2000].into_iter()), Some(0.5));
        assert_eq!(rate_at([7, 7, 7].into_iter()), None);
        assert_eq!(rate_at([].into_iter()), None);
    }

    #[test]
    fn a_measured_rate_is_rounded_only_within_its_error() {
        let cases = [(29.3, None, 30.0), (12.5, None, 12.5), (7.9, None, 8.0), (0.2, None, 0.2), (7.4, Some(7.5), 7.5)];
        for (measured, stated, expected) in cases {
            assert_eq!(likely_rate(measured, stated), expected);
        }
        assert_eq!(likely_rate(14.9, Some(30.0)), 15.0);
    }
}
