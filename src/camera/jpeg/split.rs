//! Finds the pictures in an MJPEG stream by their own markers. Cameras get boundaries, headers and
//! lengths wrong in many ways, so whatever lies between two pictures is ignored.

use crate::error::{Result, fail};

pub const START_OF_IMAGE: [u8; 3] = [0xff, 0xd8, 0xff];
pub const END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];
pub const MAX_PICTURE_BYTES: usize = 32 << 20;

pub enum Extent {
    /// Its end marker is at this offset.
    Ends(usize),
    /// Another picture starts at this offset, with no end marker before it.
    IsInterrupted(usize),
    /// The search can go on from this offset once there are more bytes.
    GoesOn(usize),
}

/// Walks over a picture's markers from offset `at`. Segments are skipped by their lengths, since
/// one may hold a thumbnail with markers of its own.
pub fn find_extent(jpeg: &[u8], mut at: usize) -> Extent {
    loop {
        let rest = jpeg.get(at..).unwrap_or_default();
        at += rest.iter().position(|byte| *byte == 0xff).unwrap_or(rest.len());
        match jpeg.get(at..).unwrap_or_default() {
            [_, 0xd9, ..] => return Extent::Ends(at),
            [_, 0xd8, ..] => return Extent::IsInterrupted(at),
            // A data byte, a restart marker or padding.
            [_, 0..0xc0 | 0xd0..=0xd7 | 0xff, ..] => at += 1,
            [_, _, high, low, ..] => at += 2 + usize::from(u16::from_be_bytes([*high, *low])),
            _ => return Extent::GoesOn(at),
        }
    }
}

#[derive(Default)]
pub struct Splitter {
    /// From the start of a picture on, once one has been found.
    bytes: Vec<u8>,
    /// How far that picture has been walked.
    walked: Option<usize>,
    /// A line of text, such as a boundary or a header, ends where `bytes` begin.
    follows_line: bool,
    last_opened_part: bool,
}

impl Splitter {
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// The next picture. Whether one that lacks its end marker is whole is for the decoder to say.
    pub fn next_picture(&mut self) -> Result<Option<Vec<u8>>> {
        let Some(walked) = self.walked.or_else(|| self.find_start()) else { return Ok(None) };
        self.walked = None;
        self.last_opened_part = self.follows_line;
        match find_extent(&self.bytes, walked) {
            Extent::Ends(at) => Ok(Some(self.take(at + 2))),
            Extent::IsInterrupted(at) => Ok(Some(without_part_headers(self.take(at)))),
            Extent::GoesOn(_) if self.bytes.len() > MAX_PICTURE_BYTES => {
                self.bytes.clear();
                fail!("a JPEG frame is larger than the limit of 32 MiB")
            }
            Extent::GoesOn(at) => {
                self.walked = Some(at);
                Ok(None)
            }
        }
    }

    /// Returns whether the picture that was found last opens a part of a multipart stream.
    pub fn has_opened_part(&self) -> bool {
        self.last_opened_part
    }

    /// At the end of the stream: a picture that was begun and has not ended.
    pub fn finish(&mut self) -> Option<Vec<u8>> {
        let rest = std::mem::take(&mut self.bytes);
        self.walked.take().map(|_| without_part_headers(rest))
    }

    /// Drops what comes before the next picture, and returns the offset after its first marker.
    fn find_start(&mut self) -> Option<usize> {
        let start = self.bytes.array_windows().position(|window| *window == START_OF_IMAGE);
        // The marker may be split between two reads.
        let dropped = self.bytes.drain(..start.unwrap_or(self.bytes.len().saturating_sub(2)));
        if let Some(last) = dropped.as_slice().last() {
            self.follows_line = *last == b'\n';
        }
        start.map(|_| 2)
    }

    fn take(&mut self, length: usize) -> Vec<u8> {
        let rest = self.bytes.split_off(length);
        self.follows_line = self.bytes.ends_with(b"\n");
        std::mem::replace(&mut self.bytes, rest)
    }
}

/// Cuts off the boundary and the headers of the next part, which a decoder would take for pixels.
fn without_part_headers(mut jpeg: Vec<u8>) -> Vec<u8> {
    let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    let text_from = jpeg.iter().rposition(|byte| !is_text(byte)).map_or(0, |last| last + 1);
    let text = &jpeg[text_from..];
    let boundary = text.array_windows().position(|window| window == b"\r\n" || window == b"--");
    jpeg.truncate(text_from + boundary.unwrap_or(text.len()));
    jpeg
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pictures_are_found_whatever_lies_between_them_and_however_they_arrive() {
        let plain = b"\xff\xd8\xff\xda\x00\x02\x80\xff\x00\xff\xd1\x81\xff\xd9".to_vec();
        let with_thumbnail = [b"\xff\xd8\xff\xe1\x00\x10", &plain[..], &plain[2..]].concat();
        let unended = plain[..plain.len() - 2].to_vec();
        let pictures = [plain.clone(), with_thumbnail, unended, plain];
        for between in ["", "\r\n--b\r\nContent-type:image/jpeg\r\nContent-Length:1\r\n\r\n", "--b\n\n"] {
            let stream = pictures.join(between.as_bytes());
            for piece in 1..stream.len() {
                let mut splitter = Splitter::default();
                let mut found = Vec::new();
                for bytes in stream.chunks(piece) {
                    splitter.push(bytes);
                    while let Some(picture) = splitter.next_picture().unwrap() {
                        found.push(picture);
                    }
                }
                assert_eq!(found, pictures, "{between:?} in pieces of {piece}");
            }
        }
    }

    #[test]
    fn a_picture_that_never_ends_is_given_up() {
        let mut splitter = Splitter::default();
        splitter.push(&START_OF_IMAGE);
        splitter.push(&vec![0; MAX_PICTURE_BYTES]);
        assert!(splitter.next_picture().is_err() && splitter.bytes.is_empty());
    }
}
