//! A picture, a file with several, a folder of pictures or the test pattern. An animation is shown at its own pace,
//! and all else at the camera's `fps`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::captured::Position;
use super::folder::Listing;
use super::pacing::Pacer;
use super::picture::{FileKind, Page, Pages, read_pages, read_picture};
use super::reader::{Read, Reader};
use super::source::{CameraSettings, Source, VideoMode};
use crate::error::{Result, refuse};
use crate::util::stop::Stop;
use crate::vision::Frame;

/// An animation's rate is the mean over this many of its first frames.
const FRAMES_TO_MEASURE: usize = 16;

/// Returns a frame of eight colour bars.
pub fn test_pattern([width, height]: [usize; 2]) -> Result<Frame> {
    const ON: u8 = 191;
    const BARS: [[u8; 3]; 8] =
        [[ON, ON, ON], [ON, ON, 0], [0, ON, ON], [0, ON, 0], [ON, 0, ON], [ON, 0, 0], [0, 0, ON], [0, 0, 0]];
    let row: Vec<u8> = (0..width).flat_map(|x| BARS[x * BARS.len() / width]).collect();
    Frame::from_rgb([width, height], Arc::new(row.repeat(height)))
}

/// Also warns of what a folder has that is not played, since this comes once before each use of a source.
pub fn mode(settings: &CameraSettings) -> Result<VideoMode> {
    let mut mode = settings.requested_mode();
    let frame = match &settings.source {
        Source::Folder(folder) => {
            let listing = Listing::of(folder)?;
            if let Some(names) = listing.left_out() {
                tracing::warn!("{}: leaving out what is hidden or is not a picture: {names}", folder.display());
            }
            let readable = listing.pictures.iter().find_map(|path| read_picture(path, settings.size).ok());
            readable.map_or_else(|| read_picture(&listing.pictures[0], settings.size), Ok)?
        }
        Source::Sequence(path) => {
            mode.fps = rate_of_animation(path).unwrap_or(mode.fps);
            read_picture(path, settings.size)?
        }
        Source::Picture(path) => read_picture(path, settings.size)?,
        _ => return Ok(mode),
    };
    Ok(VideoMode { size: frame.size().map(|extent| extent as usize), ..mode })
}

fn rate_of_animation(path: &Path) -> Option<f64> {
    let durations: Vec<Duration> =
        read_pages(path).take(FRAMES_TO_MEASURE).map_while(|page| page.ok()?.duration).collect();
    if durations.is_empty() {
        return None;
    }
    Some(durations.len() as f64 / durations.iter().sum::<Duration>().as_secs_f64())
}

/// The file of a folder that a frame came from.
pub struct PictureFile<'a> {
    pub path: &'a Path,
    /// Counts the file's pictures from 1.
    pub page: usize,
}

/// Every picture of these files, in turn.
struct Files {
    paths: Vec<PathBuf>,
    /// Counts the files that have been opened in this round.
    opened: usize,
    pages: Option<Pages<'static>>,
    /// Counts the pictures that have been read from the open file.
    page: usize,
}

impl Files {
    fn new(paths: Vec<PathBuf>) -> Self {
        Self { paths, opened: 0, pages: None, page: 0 }
    }

    /// Returns `None` after the last picture.
    fn next_page(&mut self) -> Option<Result<Page>> {
        loop {
            if let Some(page) = self.pages.as_mut().and_then(Iterator::next) {
                self.page += 1;
                return Some(page);
            }
            self.page = 0;
            self.pages = None;
            self.pages = Some(read_pages(self.paths.get(self.opened)?));
            self.opened += 1;
        }
    }
}

enum Content {
    One(Frame),
    Sequence(Files),
    Folder(Files),
}

pub struct Stills {
    content: Content,
    size: Option<[usize; 2]>,
    interval: Duration,
    loops: bool,
    /// One picture that is shown over and over is a scene that stands still, and has no end.
    is_endless: bool,
    /// Where the picture that was read last is.
    position: Option<Position>,
    next_position: Position,
    /// How long the picture that was read last is shown.
    last_duration: Duration,
    pacer: Pacer,
}

impl Stills {
    pub fn open(settings: &CameraSettings) -> Result<Self> {
        let content = match &settings.source {
            Source::Picture(path) => Content::One(read_picture(path, settings.size)?),
            Source::Sequence(path) => Content::Sequence(Files::new(vec![path.clone()])),
            Source::Folder(folder) => Content::Folder(Files::new(Listing::of(folder)?.pictures)),
            _ => Content::One(test_pattern(settings.requested_mode().size)?),
        };
        let is_one_picture = match &content {
            Content::One(_) => true,
            Content::Sequence(_) => false,
            Content::Folder(files) => {
                matches!(&files.paths[..], [only] if FileKind::of_file(only) == FileKind::Picture)
            }
        };
        let interval = Duration::from_secs_f64(settings.requested_mode().fps.recip());
        Ok(Self {
            content,
            size: settings.size,
            interval,
            loops: settings.loops,
            is_endless: settings.loops && is_one_picture,
            position: None,
            next_position: Position { round: 0, from_start: Duration::ZERO },
            last_duration: interval,
            pacer: Pacer::for_file(settings.on_demand),
        })
    }

    /// Returns how long a folder plays, if each of its files has one picture.
    pub fn duration(&self) -> Option<Duration> {
        let Content::Folder(files) = &self.content else { return None };
        Some(self.interval.mul_f64(files.paths.len() as f64))
    }

    /// In a folder, returns the file of the picture that was read last.
    pub fn file(&self) -> Option<PictureFile<'_>> {
        let Content::Folder(files) = &self.content else { return None };
        Some(PictureFile { path: &files.paths[files.opened.checked_sub(1)?], page: files.page })
    }

    /// Returns the next frame of this round, and sets `last_duration` to how long it is shown.
    fn next_frame(&mut self) -> Option<Result<Frame>> {
        let page = match &mut self.content {
            Content::One(frame) if self.next_position.from_start.is_zero() => return Some(Ok(frame.clone())),
            Content::One(_) => return None,
            Content::Folder(files) => files.next_page()?,
            Content::Sequence(files) => {
                let page = files.next_page()?;
                self.last_duration = page.as_ref().ok().and_then(|page| page.duration).unwrap_or(self.interval);
                page
            }
        };
        Some(page.and_then(|page| page.into_frame(self.size)))
    }

    fn release(&mut self, stop: &Stop) -> Read {
        self.pacer.release(stop).at(if self.is_endless { None } else { self.position })
    }
}

impl Reader for Stills {
    fn read(&mut self, stop: &Stop) -> Result<Read> {
        if self.pacer.is_holding() {
            return Ok(self.release(stop));
        }
        let interval = self.last_duration;
        let Some(frame) = self.next_frame() else {
            if !self.loops {
                return Ok(Read::Ended);
            }
            if self.next_position.from_start.is_zero() {
                refuse!("it has no pictures");
            }
            if let Content::Sequence(files) | Content::Folder(files) = &mut self.content {
                files.opened = 0;
            }
            self.next_position = Position { round: self.next_position.round + 1, from_start: Duration::ZERO };
            return Ok(Read::Nothing);
        };
        self.position = Some(self.next_position);
        self.next_position.from_start += self.last_duration;
        match frame {
            Ok(frame) => self.pacer.hold(frame, interval),
            Err(error) => {
                // A folder that loops would spin if none of its pictures could be read.
                if self.loops {
                    stop.sleep(Duration::from_millis(10));
                }
                return Ok(Read::Damaged(error.to_string()));
            }
        }
        Ok(self.release(stop))
    }
}
