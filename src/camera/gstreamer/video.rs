//! A video file, played at its own rate.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use gstreamer as gst;
use gstreamer::prelude::*;

use super::elements::{element, video_decoder};
use super::faults::VIDEO_REMEDY;
use super::pipeline::{Pipeline, Pulled};
use super::playback::{Playback, stated_fps};
use crate::camera::captured::Position;
use crate::camera::consumer::NvmmImporter;
use crate::camera::pacing::Pacer;
use crate::camera::reader::{OpenContext, Quirks, READ_TIMEOUT, Read, Reader};
use crate::camera::source::{CameraSettings, VideoMode};
use crate::error::{Result, fail, refuse};
use crate::util::stop::Stop;

/// A hardware decoder's first start can be slow.
const FIRST_FRAME_TIMEOUT: Duration = Duration::from_secs(15);
/// A stated rate that this many intervals bear out is believed.
const INTERVALS_TO_CONFIRM: u32 = 4;
const INTERVALS_TO_MEASURE: u32 = 60;

pub struct Video {
    pipeline: Pipeline,
    path: PathBuf,
    context: OpenContext,
    playback: Playback,
    round: Round,
    rounds_played: u64,
}

/// One pass through the file.
#[derive(PartialEq)]
enum Round {
    NotStarted,
    Started,
    /// It began with a seek, and has given no frame yet.
    Sought,
    HasFrames,
}

impl Video {
    pub fn open(path: &Path, settings: &CameraSettings, nvmm_importer: Option<NvmmImporter>) -> Result<Self> {
        // The hardware decoder fails on some JPEG frames, and a file must play at the first attempt.
        let quirks = Arc::new(Quirks { hardware_jpeg_fails: true.into(), ..Quirks::default() });
        let context = OpenContext {
            settings: settings.clone(),
            gate: Arc::default(),
            quirks,
            nvmm_importer,
            response_timeout: Duration::ZERO,
            frames_to_skip: 0,
        };
        let playback = Playback::new(Pacer::for_file(settings.on_demand), Some(settings.requested_mode().fps));
        Ok(Self {
            pipeline: assemble(path, &context)?,
            path: path.into(),
            context,
            playback,
            round: Round::NotStarted,
            rounds_played: 0,
        })
    }

    /// Gives that many frames at once, before it starts to keep their times.
    pub fn hurrying(mut self, frames: u64) -> Self {
        self.playback.pacer.hurry(frames);
        self
    }

    /// Reads the first frames. The rate of a file whose frames come unevenly is their mean.
    pub fn mode(&mut self) -> Result<VideoMode> {
        self.pipeline.play_file()?;
        let Some(first) = self.next_sample()? else { refuse!("it has no frames. {VIDEO_REMEDY}") };
        let size = self.pipeline.frame_of(&first)?.size().map(|extent| extent as usize);
        let stated = stated_fps(&first);
        let mut fps = stated.unwrap_or(self.context.settings.requested_mode().fps);
        self.playback.advance(&first);
        drop(first);
        let mut position = Duration::ZERO;
        for intervals in 1..=INTERVALS_TO_MEASURE {
            // A file that is damaged further on still plays up to there.
            let Ok(Some(sample)) = self.next_sample() else { break };
            position += self.playback.advance(&sample);
            fps = f64::from(intervals) / position.as_secs_f64();
            if let Some(stated) = stated.filter(|stated| (fps / stated - 1.0).abs() < 0.03) {
                fps = stated;
                if intervals >= INTERVALS_TO_CONFIRM {
                    break;
                }
            }
        }
        Ok(VideoMode { size, fps: fps.clamp(0.001, 10_000.0) })
    }

    fn next_sample(&self) -> Result<Option<gst::Sample>> {
        let asked = Instant::now();
        loop {
            match self.pipeline.pull_from_file(READ_TIMEOUT)? {
                Pulled::Sample(sample) => return Ok(Some(sample)),
                Pulled::Nothing if asked.elapsed() < FIRST_FRAME_TIMEOUT => {}
                _ => return Ok(None),
            }
        }
    }

    /// Returns `None` until it plays, and for a file that does not say.
    pub fn duration(&self) -> Option<Duration> {
        self.pipeline.bin.query_duration::<gst::ClockTime>().map(Duration::from)
    }

    fn position(&self) -> Option<Position> {
        self.playback.position.map(|from_start| Position { round: self.rounds_played, from_start })
    }

    /// Demuxers end a file that was cut off as they end a whole one.
    fn warn_if_cut_off(&self) {
        let Some(stated) = self.duration().map(|duration| duration.as_secs_f64()) else { return };
        let Some(reached) = self.playback.position.map(|position| position.as_secs_f64()) else { return };
        // The last frame takes time too, and the sound may go on a little longer.
        if stated - reached > (0.1 * stated).max(1.5) {
            let path = self.path.display();
            tracing::warn!(
                "{path} says that it lasts {stated:.1} s, but its last frame is at {reached:.1} s. It may be cut off"
            );
        }
    }

    fn rewind(&mut self) -> Result<()> {
        self.rounds_played += 1;
        self.playback.rewind();
        // Seeking is quick and keeps the decoder, but not every container can do it.
        let has_sought = match self.round {
            Round::HasFrames => self.pipeline.bin.seek_simple(gst::SeekFlags::FLUSH, gst::ClockTime::ZERO).is_ok(),
            _ => false,
        };
        if has_sought {
            self.round = Round::Sought;
        } else {
            self.pipeline = assemble(&self.path, &self.context)?;
            self.round = Round::NotStarted;
        }
        Ok(())
    }
}

fn assemble(path: &Path, context: &OpenContext) -> Result<Pipeline> {
    let file = element("filesrc")?;
    file.set_property("location", &*path.to_string_lossy());
    Pipeline::new(&[file, video_decoder()?], context)
}

impl Reader for Video {
    fn frame_pipeline(&self) -> Option<&Pipeline> {
        Some(&self.pipeline)
    }

    fn read(&mut self, stop: &Stop) -> Result<Read> {
        if self.playback.pacer.is_holding() {
            return Ok(self.playback.pacer.release(stop).at(self.position()));
        }
        if self.round == Round::NotStarted {
            self.round = Round::Started;
            self.pipeline.play_file()?;
        }
        match self.pipeline.pull_from_file(READ_TIMEOUT)? {
            Pulled::Sample(sample) => {
                self.round = Round::HasFrames;
                Ok(self.playback.play(&self.pipeline, &sample, stop).at(self.position()))
            }
            Pulled::Nothing => Ok(Read::Nothing),
            Pulled::End if self.round == Round::Started => fail!("the video has no frames"),
            Pulled::End if !self.context.settings.loops => {
                self.warn_if_cut_off();
                Ok(Read::Ended)
            }
            Pulled::End => self.rewind().map(|()| Read::Nothing),
        }
    }
}
