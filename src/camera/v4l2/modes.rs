//! What a camera offers, and which of it is nearest to what was asked for.

use v4l::frameinterval::FrameIntervalEnum;
use v4l::framesize::FrameSizeEnum;
use v4l::video::Capture;
use v4l::{Device, FourCC, Fraction};

use super::faults::explain;
use crate::camera::source::VideoMode;
use crate::error::{Result, refuse};
use crate::vision::PixelFormat;

/// The cheapest to handle first. `None` is JPEG.
const FORMATS: [(&[u8; 4], Option<PixelFormat>); 9] = [
    (b"NV12", Some(PixelFormat::Nv12)),
    (b"YU12", Some(PixelFormat::I420)),
    (b"YUYV", Some(PixelFormat::Yuyv)),
    (b"UYVY", Some(PixelFormat::Uyvy)),
    (b"RGB3", Some(PixelFormat::Rgb)),
    (b"BGR3", Some(PixelFormat::Bgr)),
    (b"MJPG", None),
    (b"JPEG", None),
    (b"GREY", Some(PixelFormat::Grey)),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Offer {
    pub code: [u8; 4],
    pub mode: VideoMode,
}

impl Offer {
    /// Each format that can be read, by its name.
    pub fn formats() -> [(&'static str, [u8; 4]); FORMATS.len()] {
        FORMATS.map(|(code, _)| (str::from_utf8(code).unwrap_or_default(), *code))
    }

    pub fn format_name(&self) -> String {
        String::from_utf8_lossy(&self.code).into()
    }

    /// `None` is JPEG.
    pub fn pixel_format(&self) -> Option<PixelFormat> {
        FORMATS.iter().find(|(code, _)| **code == self.code)?.1
    }

    /// Too few frames count for much, too many for little, and the format only settles ties.
    fn distance_from(&self, asked: VideoMode) -> f64 {
        let size: f64 =
            [0, 1].map(|axis| (self.mode.size[axis] as f64 / asked.size[axis] as f64).ln().abs()).iter().sum();
        let rate = (self.mode.fps / asked.fps).ln();
        let format = FORMATS.iter().position(|(code, _)| **code == self.code).unwrap_or(0);
        size + if rate < -0.01 { -2.0 * rate } else { 0.1 * rate.max(0.0) } + 0.001 * format as f64
    }

    pub fn nearest(offers: &[Self], asked: VideoMode) -> Option<Self> {
        offers.iter().copied().min_by(|a, b| a.distance_from(asked).total_cmp(&b.distance_from(asked)))
    }
}

pub fn rate_of(interval: Fraction) -> Option<f64> {
    Some(f64::from(interval.denominator) / f64::from(interval.numerator)).filter(|fps| fps.is_normal())
}

/// A range of sizes or rates is offered at its nearest to `asked`, or else at its highest.
pub fn offers(device: &Device, asked: Option<VideoMode>) -> Result<Vec<Offer>> {
    let codes: Vec<[u8; 4]> = device.enum_formats().map_err(explain)?.iter().map(|format| format.fourcc.repr).collect();
    let mut offers = Vec::new();
    for code in usable(&codes)? {
        let fourcc = FourCC::new(&code);
        let size_of = |size: v4l::FrameSize| match size.size {
            FrameSizeEnum::Discrete(size) => [size.width, size.height],
            FrameSizeEnum::Stepwise(range) => {
                let [width, height] = asked.map_or([u32::MAX; 2], |asked| asked.size.map(|extent| extent as u32));
                [width.min(range.max_width).max(range.min_width), height.min(range.max_height).max(range.min_height)]
            }
        };
        let rate = |interval: v4l::FrameInterval| match interval.interval {
            FrameIntervalEnum::Discrete(interval) => rate_of(interval),
            FrameIntervalEnum::Stepwise(range) => {
                Some(asked.map_or(f64::MAX, |asked| asked.fps).min(rate_of(range.min)?).max(rate_of(range.max)?))
            }
        };
        // A driver that lists no sizes or rates is asked for ours, and says what it grants.
        let fallback = asked.unwrap_or_default();
        let mut sizes: Vec<[u32; 2]> =
            device.enum_framesizes(fourcc).unwrap_or_default().into_iter().map(size_of).collect();
        if sizes.is_empty() {
            sizes.push(fallback.size.map(|extent| extent as u32));
        }
        for [width, height] in sizes {
            let mut rates: Vec<f64> = device
                .enum_frameintervals(fourcc, width, height)
                .unwrap_or_default()
                .into_iter()
                .filter_map(rate)
                .collect();
            if rates.is_empty() {
                rates.push(fallback.fps);
            }
            offers.extend(
                rates
                    .into_iter()
                    .map(|fps| Offer { code, mode: VideoMode { size: [width as usize, height as usize], fps } }),
            );
        }
    }
    Ok(offers)
}

fn usable(codes: &[[u8; 4]]) -> Result<Vec<[u8; 4]>> {
    let usable: Vec<[u8; 4]> =
        codes.iter().copied().filter(|code| FORMATS.iter().any(|(known, _)| *known == code)).collect();
    if !usable.is_empty() {
        return Ok(usable);
    }
    let names: Vec<_> = codes.iter().map(|code| String::from_utf8_lossy(code)).collect();
    let is_bayer = |name: &str| {
        ["RG1", "BG1", "GB1", "BA1", "BA8", "BYR", "RGGB", "GRBG", "GBRG", "pR", "pB", "pG", "pg"]
            .iter()
            .any(|start| name.starts_with(start))
    };
    if names.iter().any(|name| is_bayer(name)) {
        refuse!("it gives only raw Bayer data ({}), so it is a CSI sensor. Use source = \"csi://0\"", names.join(", "));
    }
    refuse!(
        "none of its formats ({}) can be read directly. Use a gst:// pipeline that starts with v4l2src",
        names.join(", ")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_webcam_gives_raw_frames_unless_only_mjpeg_is_fast_enough() {
        let offer = |code: &[u8; 4], size, fps| Offer { code: *code, mode: VideoMode { size, fps } };
        let offers = [
            offer(b"MJPG", [640, 480], 30.0),
            offer(b"YUYV", [640, 480], 30.0),
            offer(b"YUYV", [1280, 720], 10.0),
            offer(b"MJPG", [1280, 720], 60.0),
            offer(b"MJPG", [1280, 720], 30.0),
        ];
        for (size, fps, expected) in [
            ([640, 480], 30.0, 1),
            ([600, 400], 15.0, 1),
            ([1280, 720], 10.0, 2),
            ([1280, 720], 30.0, 4),
            ([4000, 3000], 50.0, 3),
        ] {
            assert_eq!(Offer::nearest(&offers, VideoMode { size, fps }), Some(offers[expected]), "{size:?} at {fps}");
        }
    }

    #[test]
    fn a_bayer_only_node_is_sent_to_argus() {
        assert!(usable(&[*b"RG10"]).unwrap_err().to_string().contains("csi://0"));
        assert!(usable(&[*b"H264"]).unwrap_err().to_string().contains("gst://"));
        assert_eq!(usable(&[*b"RG10", *b"UYVY"]).unwrap(), [*b"UYVY"]);
    }
}
