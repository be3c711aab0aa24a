//! A picture, a folder of pictures or the test pattern, shown at the camera's `fps`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::captured::Position;
use super::pacing::Pacer;
use super::picture::{is_picture, read_picture};
use super::reader::{Read, Reader};
use super::source::{CameraSettings, Source, VideoMode};
use crate::error::{Context, Result, refuse};
use crate::util::stop::Stop;
use crate::vision::Frame;

/// Returns a frame of eight colour bars.
pub fn test_pattern([width, height]: [usize; 2]) -> Result<Frame> {
    const ON: u8 = 191;
    const BARS: [[u8; 3]; 8] =
        [[ON, ON, ON], [ON, ON, 0], [0, ON, ON], [0, ON, 0], [ON, 0, ON], [ON, 0, 0], [0, 0, ON], [0, 0, 0]];
    let row: Vec<u8> = (0..width).flat_map(|x| BARS[x * BARS.len() / width]).collect();
    Frame::from_rgb([width, height], Arc::new(row.repeat(height)))
}

pub fn mode(settings: &CameraSettings) -> Result<VideoMode> {
    let size = match Stills::open(settings)?.content {
        Content::One(frame) => frame.size(),
        Content::Many { paths, .. } => match paths.iter().find_map(|path| read_picture(path, settings.size).ok()) {
            Some(frame) => frame.size(),
            None => read_picture(&paths[0], settings.size)?.size(),
        },
    };
    Ok(VideoMode { size: size.map(|extent| extent as usize), ..settings.requested_mode() })
}

enum Content {
    One(Frame),
    Many { paths: Vec<PathBuf>, size: Option<[usize; 2]> },
}

pub struct Stills {
    content: Content,
    /// Counts the pictures that have been read.
    next: usize,
    interval: Duration,
    loops: bool,
    pacer: Pacer,
}

impl Stills {
    pub fn open(settings: &CameraSettings) -> Result<Self> {
        let content = match &settings.source {
            Source::Picture(path) => Content::One(read_picture(path, settings.size)?),
            Source::Folder(folder) => Content::Many { paths: pictures_in(folder)?, size: settings.size },
            _ => Content::One(test_pattern(settings.requested_mode().size)?),
        };
        Ok(Self {
            content,
            next: 0,
            interval: Duration::from_secs_f64(settings.requested_mode().fps.recip()),
            loops: settings.loops,
            pacer: Pacer::for_file(settings.on_demand),
        })
    }

    pub fn count(&self) -> usize {
        match &self.content {
            Content::One(_) => 1,
            Content::Many { paths, .. } => paths.len(),
        }
    }

    /// In a folder, returns the path of the picture that was read last.
    pub fn path(&self) -> Option<&Path> {
        let Content::Many { paths, .. } = &self.content else { return None };
        Some(&paths[self.next.checked_sub(1)? % paths.len()])
    }

    fn release(&mut self, stop: &Stop) -> Read {
        let last = self.next - 1;
        let count = self.count();
        let from_start = self.interval.mul_f64((last % count) as f64);
        // One picture that is shown over and over is a scene that stands still, and has no end.
        let is_endless = self.loops && count == 1;
        let position = if is_endless { None } else { Some(Position { round: (last / count) as u64, from_start }) };
        self.pacer.release(stop).at(position)
    }
}

fn pictures_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().or_refuse(format!("cannot read {}", folder.display()))?;
    // macOS leaves a hidden `._name.jpg` beside each picture that it copies.
    let visible = entries.flatten().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<PathBuf> =
        visible.map(|entry| entry.path()).filter(|path| is_picture(path) && path.is_file()).collect();
    if paths.is_empty() {
        refuse!("{} has no pictures. Put .png, .jpg, .bmp or .webp files in it", folder.display());
    }
    paths.sort();
    Ok(paths)
}

impl Reader for Stills {
    fn read(&mut self, stop: &Stop) -> Result<Read> {
        if self.pacer.is_holding() {
            return Ok(self.release(stop));
        }
        if !self.loops && self.next == self.count() {
            return Ok(Read::Ended);
        }
        let frame = match &self.content {
            Content::One(frame) => Ok(frame.clone()),
            Content::Many { paths, size } => read_picture(&paths[self.next % paths.len()], *size),
        };
        self.next += 1;
        match frame {
            Ok(frame) => self.pacer.hold(frame, self.interval),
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
