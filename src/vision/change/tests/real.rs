//! A real video, and the ways of real pedestrians.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use super::scene::*;
use crate::vision::{Frame, PixelFormat, Plane, Thumbnail, YuvEncoding};

fn data(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("TASUKI_TEST_DATA").unwrap()).join(name)
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn an_empty_room_is_quiet_and_a_visitor_is_change() {
    const SIZE: [usize; 2] = [768, 432];
    let decoded = Command::new("ffmpeg")
        .args(["-v", "error", "-i"])
        .arg(data("clips/one-by-one-person-detection.mp4"))
        .args(["-frames:v", "80", "-f", "rawvideo", "-pix_fmt", "gray", "-"])
        .output()
        .unwrap();
    let mut watch = Watch::whole();
    let has_changed = |pixels: &[u8]| {
        let planes = [Plane { offset: 0, stride: SIZE[0] }];
        let frame = Frame::new(PixelFormat::Grey, YuvEncoding::default(), SIZE, &planes, Arc::new(pixels.to_vec()));
        watch.show_one(&Thumbnail::of(&frame.unwrap()))
    };
    let changes: Vec<bool> = decoded.stdout.chunks(SIZE[0] * SIZE[1]).map(has_changed).collect();
    // The clip has 10 frames a second. Its first visitor walks to the table from 6.2 s on.
    assert_eq!(count(&changes[..50]), 0);
    assert_eq!(count(&changes[62..]), 18);
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn each_pedestrian_alone_is_change_while_walking_far_away_where_a_clock_could_be() {
    let mut ways: BTreeMap<u32, Vec<[f32; 4]>> = BTreeMap::new();
    for line in std::fs::read_to_string(data("tasks/tracking/PETS09-S2L1/gt.txt")).unwrap().lines() {
        let fields: Vec<f32> = line.split(',').map(|field| field.trim().parse().unwrap()).collect();
        // The clip's 576 rows fill the top quarter of the picture.
        ways.entry(fields[1] as u32).or_default().push([2, 3, 4, 5].map(|index| fields[index] / 24.0));
    }
    assert_eq!(ways.len(), 19);
    for (id, way) in ways {
        let mut watch = Watch::whole();
        watch.has_promised_turns = false;
        watch.show(1, |_, _| Picture::plain(100.0));
        let mut inferred_at = way[0];
        for (frame, place) in way.iter().enumerate().take(40) {
            let picture = Picture::plain(100.0).with_object(*place, -50.0).with_noise(1.0, frame as u64);
            if watch.show_one(&picture.thumbnail()) {
                inferred_at = *place;
            }
            assert!((place[0] - inferred_at[0]).abs() < place[2], "{id} has gone a width unnoticed by frame {frame}");
        }
    }
}
