//! `tasuki infer` on a video or a folder: every frame once, or those that `--fps` chooses.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Instant;

use image::ImageFormat;
use serde::Serialize;

use super::rate::FramePicker;
use crate::camera::{CameraSettings, Captured, PictureFile, Recording, Source, VideoMode, VideoWriter};
use crate::cli::terminal::is_heard;
use crate::error::{Context, Error, Result, fail};
use crate::pipeline::{Offline, ResultMessage};
use crate::util::stop::Stop;
use crate::vision::{Drawing, Findings, PrivacyMask, Shape, Tiling};

/// Drawing goes on beside inference, and may be this many frames behind.
const MAX_UNDRAWN: usize = 2;

pub enum DrawnCopy {
    Video(VideoWriter),
    Folder(PathBuf),
}

struct Undrawn {
    captured: Captured,
    mask: PrivacyMask,
    findings: Arc<Findings>,
    /// A picture's copy in a folder gets this file name.
    name: PathBuf,
}

impl DrawnCopy {
    pub fn create(path: &Path, source: &Source, mode: VideoMode) -> Result<Self> {
        if !matches!(source, Source::Folder(_)) {
            return VideoWriter::create(path, mode.size, mode.fps).map(Self::Video);
        }
        std::fs::create_dir_all(path).or_refuse(format!("cannot make the folder {}", path.display()))?;
        Ok(Self::Folder(path.into()))
    }

    fn draw_all(self, frames: Receiver<Undrawn>, shapes: &[Shape], tiling: &Tiling) -> Result<()> {
        for Undrawn { captured, mask, findings, name } in frames {
            let plain = Drawing::of(&captured.frame, &mask);
            let picture =
                Drawing { findings: &[&findings], places: shapes, tiling: Some(tiling), ..plain }.render(i32::MAX);
            match &self {
                Self::Video(video) => {
                    video.write(
                        picture,
                        captured.stamp.position.map(|position| position.from_start).unwrap_or_default(),
                    )?;
                }
                Self::Folder(folder) => {
                    let path = folder.join(name);
                    picture.save(&path).or_fail(format!("cannot write {}", path.display()))?;
                }
            }
        }
        match self {
            Self::Video(video) => video.finish(),
            Self::Folder(_) => Ok(()),
        }
    }
}

/// A copy has its picture's name where that names a format for colour. Any other name gets `.png` added, and a file's
/// later pages their number too.
fn name_of_copy(file: &PictureFile) -> PathBuf {
    use ImageFormat::{Bmp, Jpeg, Png, Tiff, WebP};
    let mut name = file.path.file_name().unwrap_or_default().to_os_string();
    if file.page > 1 {
        name.push(format!(".{}.png", file.page));
    } else if !matches!(ImageFormat::from_path(file.path), Ok(Bmp | Jpeg | Png | Tiff | WebP)) {
        name.push(".png");
    }
    name.into()
}

#[derive(Serialize)]
struct NamedResult<'a> {
    #[serde(flatten)]
    result: &'a ResultMessage,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
}

/// On a `stop` it ends early, and the copy is whole up to there.
pub fn work_through(
    settings: &CameraSettings,
    picker: Option<FramePicker>,
    model: Offline,
    copy: Option<DrawnCopy>,
    stop: &Stop,
) -> Result<()> {
    let recording = Recording::open(settings)?;
    let shapes = model.shapes();
    let tiling = model.tiling().clone();
    let Some(copy) = copy else { return infer_all(recording, picker, model, None, stop) };
    let (to_draw, undrawn) = sync_channel(MAX_UNDRAWN);
    std::thread::scope(|scope| {
        let drawing = scope.spawn(|| copy.draw_all(undrawn, &shapes, &tiling));
        let inferred = infer_all(recording, picker, model, Some(to_draw), stop);
        let drawn =
            drawing.join().unwrap_or_else(|_| Err(Error::failure("drawing panicked, which is a bug in tasuki")));
        drawn.and(inferred)
    })
}

fn infer_all(
    mut recording: Recording,
    mut picker: Option<FramePicker>,
    mut model: Offline,
    to_draw: Option<SyncSender<Undrawn>>,
    stop: &Stop,
) -> Result<()> {
    let bar = crate::util::progress::playing();
    let start = Instant::now();
    let mut frames = 0;
    let mut dropped_results = 0;
    let mut last_drop_cause = None;
    while !stop.is_requested()
        && let Some(captured) = recording.next_frame()?
    {
        if bar.length().is_none()
            && let Some(duration) = recording.duration()
        {
            bar.set_length(duration.as_millis() as u64);
        }
        let position = captured.stamp.position.map(|position| position.from_start).unwrap_or_default();
        bar.set_position(position.as_millis() as u64);
        bar.set_message(format!("frame {}", captured.stamp.number + 1));
        let is_taken = picker.as_mut().is_none_or(|picker| picker.takes(position));
        if !is_taken {
            continue;
        }
        let file = recording.picture_file();
        let name = file.as_ref().and_then(|file| file.path.file_name());
        let messages = model.process(&captured)?;
        let findings = match messages.result {
            Ok(result) => {
                if !print(&[NamedResult { result: &result, file: name.map(|name| name.display().to_string()) }])? {
                    return Ok(());
                }
                result.findings
            }
            // A model that has never given a good result is wrongly set up, and the rest of the file would not help.
            Err(dropped) if dropped.fails_model && dropped_results == frames => {
                print(&messages.events)?;
                return Err(dropped.cause);
            }
            Err(dropped) => {
                dropped_results += 1;
                last_drop_cause = Some(dropped.cause);
                Arc::new(Findings::Detections(Vec::new()))
            }
        };
        if !print(&messages.events)? {
            return Ok(());
        }
        frames += 1;
        let mask = model.mask_for(captured.stamp);
        let undrawn = Undrawn { captured, mask, findings, name: file.as_ref().map(name_of_copy).unwrap_or_default() };
        if to_draw.as_ref().is_some_and(|to_draw| to_draw.send(undrawn).is_err()) {
            // The drawing thread has the cause.
            return Ok(());
        }
    }
    print(&model.finish())?;
    drop(bar);
    let seconds = start.elapsed().as_secs_f64();
    tracing::info!("{frames} frames in {seconds:.1} s, at {:.1} FPS", f64::from(frames) / seconds);
    if stop.is_requested() {
        fail!("it was stopped before the recording's end");
    }
    if let Some(cause) = last_drop_cause {
        return Err(cause.about(format!("the results of {dropped_results} of its {frames} frames were dropped")));
    }
    if recording.damaged > 0 {
        fail!("{} of its frames could not be read, and were skipped", recording.damaged);
    }
    Ok(())
}

/// Returns whether anyone still reads.
fn print(messages: &[impl Serialize]) -> Result<bool> {
    for message in messages {
        if !is_heard(serde_json::to_string(message).or_fail("cannot write the result")?)? {
            return Ok(false);
        }
    }
    Ok(true)
}
