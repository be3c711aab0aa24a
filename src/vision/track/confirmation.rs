//! Decides what a new track is: an object that counts from now on, or one that has been hidden.

use super::boxes::{Neighbours, centre_of};
use super::doubles::may_be_part_of;
use super::geometry::{along_and_across, minus};
use super::object::{Stage, Track};
use super::pace::ResultContext;
use super::pairs::{Pair, best_first};
use super::rejoin::Join;
use crate::vision::Detection;

/// A doubtful track counts once it has lasted this long. It is no whole number of results at the usual rates.
const DOUBT_SECONDS: f64 = 0.29;

/// Confirms the tentative tracks that have proved themselves. One that turns out to be a hidden object is removed, and
/// that object's track goes on with its box.
pub fn confirm_or_rejoin(
    tracks: &mut Vec<Track>,
    detections: &mut [Detection],
    threshold: f32,
    context: ResultContext,
) {
    let is_candidate = |track: &Track| track.is_seen() && !track.counts();
    if !tracks.iter().any(is_candidate) {
        return;
    }
    let seen = tracks.iter().enumerate().filter(|(_, track)| track.is_seen());
    let seen = Neighbours::new(seen.map(|(index, track)| (index, track.detection.corners)));
    let hidden: Vec<usize> =
        (0..tracks.len()).filter(|index| tracks[*index].counts() && !tracks[*index].is_seen()).collect();

    let mut ready = Vec::new();
    let mut pairs = Vec::new();
    for (index, track) in tracks.iter().enumerate().filter(|(_, track)| is_candidate(track)) {
        let mut joins = hidden.iter().filter_map(|other| {
            Some(Pair { cost: Join::of(&tracks[*other], track, context)?.cost, track: *other, other: index })
        });
        if track.start.is_doubtful {
            // A long first step is borne out if the step before it leads back to an object that has just vanished.
            pairs.extend(joins.filter(|pair| leads_back_to(track, &tracks[pair.track])));
            continue;
        }
        if track.age() >= DOUBT_SECONDS {
            ready.push(index);
            pairs.extend(joins);
            continue;
        }
        let own = &track.detection;
        let is_part =
            || seen.touching(own.corners).any(|other| other < index && may_be_part_of(own, &tracks[other].detection));
        // A track that may be a hidden object waits too, since its velocity says much about that.
        if track.is_confident && !is_part() && joins.next().is_none() {
            ready.push(index);
        }
    }

    let mut rejoined = Vec::new();
    for pair in best_first(pairs) {
        let Ok([hidden, new]) = tracks.get_disjoint_mut([pair.track, pair.other]) else { continue };
        if !hidden.is_seen()
            && let Some(detection) = box_of(new, detections)
            && let Some(join) = Join::of(hidden, new, context)
        {
            hidden.continue_as(new, join.path);
            hidden.claim(detection, threshold);
            rejoined.push(new.id);
        }
    }
    for index in ready {
        let track = &mut tracks[index];
        if let Some(detection) = box_of(track, detections) {
            track.stage = Stage::JustConfirmed;
            track.detection.tentative = false;
            detection.tentative = false;
        }
    }
    if !rejoined.is_empty() {
        tracks.retain(|track| !rejoined.contains(&track.id));
    }
}

/// Returns whether a track that has only just gone missing was last seen on the line of the new one's first step.
fn leads_back_to(new: &Track, hidden: &Track) -> bool {
    let step = minus(centre_of(new.last.whole), centre_of(new.first.whole));
    let way = minus(centre_of(new.first.whole), centre_of(hidden.last.whole));
    let [along, across] = along_and_across(way, step);
    hidden.absence.results <= 2 && along > 0.0 && across < along / 4.0
}

fn box_of<'a>(track: &Track, detections: &'a mut [Detection]) -> Option<&'a mut Detection> {
    detections.iter_mut().find(|found| found.track_id == Some(track.id))
}
