//! A picture, a folder of pictures or the test pattern, shown over and over at the camera's `fps`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::pacing::Pacer;
use super::{CameraSettings, Mode, Read, Reader, Source, read_picture};
use crate::error::{Context, Result, refuse};
use crate::stop::Stop;
use crate::vision::Frame;

pub fn is_picture(path: &Path) -> bool {
    let known = |extension: &std::ffi::OsStr| {
        ["png", "jpg", "jpeg", "bmp", "webp"].iter().any(|known| extension.eq_ignore_ascii_case(known))
    };
    path.extension().is_some_and(known)
}

/// Eight colour bars.
pub fn test_pattern([width, height]: [usize; 2]) -> Result<Frame> {
    let bar = |x: usize| [1, 2, 0].map(|bit| if (x * 8 / width) >> bit & 1 == 0 { 191_u8 } else { 0 });
    Frame::from_rgb([width, height], Arc::new((0..width).flat_map(bar).collect::<Vec<_>>().repeat(height)))
}

pub fn mode(settings: &CameraSettings) -> Result<Mode> {
    let size = match Stills::open(settings)?.content {
        Content::One(frame) => frame.size(),
        Content::Many { paths, .. } => match paths.iter().find_map(|path| read_picture(path, settings.size).ok()) {
            Some(frame) => frame.size(),
            None => read_picture(&paths[0], settings.size)?.size(),
        },
    };
    Ok(Mode { size: size.map(|extent| extent as usize), ..settings.asked_mode() })
}

enum Content {
    One(Frame),
    Many { paths: Vec<PathBuf>, next: usize, size: Option<[usize; 2]> },
}

pub struct Stills {
    content: Content,
    interval: Duration,
    pacer: Pacer,
}

impl Stills {
    pub fn open(settings: &CameraSettings) -> Result<Self> {
        let content = match &settings.source {
            Source::Picture(path) => Content::One(read_picture(path, settings.size)?),
            Source::Folder(folder) => Content::Many { paths: pictures_in(folder)?, next: 0, size: settings.size },
            _ => Content::One(test_pattern(settings.asked_mode().size)?),
        };
        Ok(Self {
            content,
            interval: Duration::from_secs_f64(settings.asked_mode().fps.recip()),
            pacer: Pacer::new(settings.on_demand),
        })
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
        if !self.pacer.is_holding() {
            let frame = match &mut self.content {
                Content::One(frame) => frame.clone(),
                Content::Many { paths, next, size } => {
                    let path = &paths[*next];
                    *next = (*next + 1) % paths.len();
                    match read_picture(path, *size) {
                        Ok(frame) => frame,
                        Err(error) => {
                            // If all are unreadable, this must not spin.
                            stop.sleep(Duration::from_millis(10));
                            return Ok(Read::Damaged(error.to_string()));
                        }
                    }
                }
            };
            self.pacer.hold(frame, self.interval);
        }
        Ok(self.pacer.release(stop))
    }
}
