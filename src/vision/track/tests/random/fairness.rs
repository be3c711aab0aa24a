//! Keeps in a scene only what a careful person who saw the boxes alone could count with certainty.

use super::truth::{Sample, samples, sides};
use super::*;

/// An object is clear of a line or of a zone's edge when it is this many of its own heights from it.
const MARGIN: f64 = 0.3;

/// A frame in which an object has a box with a score above the threshold, and at least half of it shows.
struct Seen {
    seconds: f64,
    is_whole: bool,
}

pub fn remove_unfair_objects(scene: &mut Scene) {
    for object in std::mem::take(&mut scene.objects) {
        let has_clear_path = scene.places.iter().all(|place| has_clear_path(&samples(scene, &object, place)));
        let is_distinct = || scene.objects.iter().all(|other| are_distinct(scene, &object, other));
        if has_clear_path && sits_out_long_outages(scene, &object) && is_distinct() {
            scene.objects.push(object);
        }
    }
    // Taking an object out uncovers others, so they are judged again.
    while let Some(index) = last_badly_seen(scene) {
        scene.objects.remove(index);
    }
}

fn last_badly_seen(scene: &Scene) -> Option<usize> {
    let mut seen = Vec::from_iter(scene.objects.iter().map(|_| Vec::new()));
    for shot in scene.film() {
        for sighting in shot.sightings.iter().filter(|sighting| sighting.score >= THRESHOLD && sighting.visible >= 0.5)
        {
            if let Some(object) = sighting.object {
                seen[object].push(Seen { seconds: shot.seconds, is_whole: sighting.visible > 0.9 });
            }
        }
    }
    scene.objects.iter().zip(&seen).rposition(|(object, seen)| {
        let is_seen_on_each_side = |place| is_seen_on_each_side(scene, object, place, seen);
        !(is_seen_from_start_to_end(scene, object, seen)
            && is_predictable_while_unseen(scene, object, seen)
            && scene.places.iter().all(is_seen_on_each_side))
    })
}

fn is_clear(sample: &Sample) -> bool {
    sample.depth.abs() > MARGIN * sample.rect.size().y
}

/// Nobody starts, ends, lingers or turns back within the margin of a line or of a zone's edge.
/// Nobody passes one outside the picture.
fn has_clear_path(samples: &[Sample]) -> bool {
    let passes_straight_through = |near: &[Sample]| {
        sides(near).count() == 2
            && near[near.len() - 1].seconds - near[0].seconds < 4.0
            && near.iter().all(|sample| FRAME.contains(sample.rect.foot()))
    };
    let mut stretches = samples.chunk_by(|a, b| is_clear(a) == is_clear(b));
    // Something fast can pass the whole margin between two samples, or be sampled on one side of it only.
    let is_too_brief_to_turn = |near: &[Sample]| near.len() <= 2 && FRAME.contains(near[0].rect.foot());
    samples.first().is_some_and(is_clear)
        && samples.last().is_some_and(is_clear)
        && stretches.all(|near| is_clear(&near[0]) || passes_straight_through(near) || is_too_brief_to_turn(near))
}

/// Before and after each passage, the object is seen whole and clear of the margin at least three times.
/// So no visit happens wholly behind something, between two frames or inside an outage.
fn is_seen_on_each_side(scene: &Scene, object: &Object, place: &Place, seen: &[Seen]) -> bool {
    sides(&samples(scene, object, place)).all(|side| {
        let during = side[0].seconds..side[side.len() - 1].seconds;
        let whole = seen.iter().filter(|seen| seen.is_whole && during.contains(&seen.seconds));
        let boxes = whole.filter_map(|seen| scene.true_box(object, seen.seconds));
        boxes.filter(|rect| depth_in(place, rect.foot()).abs() > MARGIN * rect.size().y).count() >= 3
    })
}

/// It is in pixels a second, and zero for what does not exist then.
fn velocity(scene: &Scene, object: &Object, now: f64) -> Xy {
    let step = || Some(scene.true_box(object, now)?.foot() - scene.true_box(object, now - 0.1)?.foot());
    step().map_or(xy(0.0, 0.0), |step| step * 10.0)
}

/// Whether the object stays within half of its width and a quarter of its height from where its velocity leads.
fn holds_its_course(scene: &Scene, object: &Object, during: Range<f64>) -> bool {
    let Some(start) = scene.true_box(object, during.start) else { return false };
    let velocity = velocity(scene, object, during.start);
    [0.25, 0.5, 0.75, 1.0].map(|share| share * (during.end - during.start)).into_iter().all(|seconds| {
        scene.true_box(object, during.start + seconds).is_some_and(|rect| {
            let error = rect.foot() - (start.foot() + velocity * seconds);
            error.x.abs() < rect.size().x / 2.0 && error.y.abs() < rect.size().y / 4.0
        })
    })
}

fn stands_still(object: &Object, during: Range<f64>) -> bool {
    let point = |share: f64| object.point_at(during.start + share * (during.end - during.start));
    point(0.0).is_some() && (1..=8).all(|eighth| point(f64::from(eighth) / 8.0) == point(0.0))
}

/// Whatever is about during a restart or a long outage stands still from three seconds before it to three after.
fn sits_out_long_outages(scene: &Scene, object: &Object) -> bool {
    scene.outages.iter().all(|Outage { trouble, during }| {
        let is_short = *trouble != Trouble::Restart && during.end - during.start < 2.0;
        let is_away = object.end() < during.start || object.start() > during.end;
        is_short || is_away || stands_still(object, during.start - 3.0..during.end + 3.0)
    })
}

/// An object is seen within about a second of coming into the picture, and within 4 s of its end.
/// So none starts as a sliver behind something, which nobody could match with the whole of it later on.
fn is_seen_from_start_to_end(scene: &Scene, object: &Object, seen: &[Seen]) -> bool {
    let (Some(first), Some(last)) = (seen.first(), seen.last()) else { return false };
    let before = first.seconds - 0.5 - 1.5 / (scene.fps)(0.0);
    let was_in_picture = scene.true_box(object, before).is_some_and(|rect| FRAME.contains(rect.foot()));
    !was_in_picture && last.seconds > object.end().min(scene.seconds) - 4.0
}

/// An object goes unseen only once it has been seen three times. It is then away for at most 4 s and holds its
/// course, or it stands still and is away for at most 8 s besides any outage.
fn is_predictable_while_unseen(scene: &Scene, object: &Object, seen: &[Seen]) -> bool {
    let one_frame = 1.01 * (1.0 + scene.jitter) / (scene.fps)(0.0);
    seen.windows(2).enumerate().all(|(index, pair)| {
        let during = pair[0].seconds..pair[1].seconds;
        let length = during.end - during.start;
        let outages = scene.outages.iter().map(|outage| &outage.during);
        let outage_s: f64 = outages.map(|out| (out.end.min(during.end) - out.start.max(during.start)).max(0.0)).sum();
        let is_parked = || length - outage_s <= 8.0 && stands_still(object, during.clone());
        let is_on_course = || length <= 4.0 && holds_its_course(scene, object, during.clone());
        length <= one_frame || (index >= 2 && (is_parked() || is_on_course()))
    })
}

/// No two objects are in one spot. Two of like size come close only to pass each other: well inside the picture,
/// at clearly different velocities, and each holding its course. So nobody could take one for the other, neither
/// while they are hidden, nor at an edge, nor from one frame to the next.
fn are_distinct(scene: &Scene, a: &Object, b: &Object) -> bool {
    let period = (scene.fps)(0.0).recip();
    let start = a.start().max(b.start());
    let end = a.end().min(b.end()).min(scene.seconds);
    // One that has just gone could be taken for one that comes, so each is held at the ends of its route.
    let held_box = |object: &Object, now: f64| scene.true_box(object, now.clamp(object.start(), object.end() - 1e-6));
    let times = (0..).map(|step| start + 0.1 * f64::from(step)).take_while(|now| *now < end + 1.5);
    times.into_iter().all(|now| {
        let (Some(first), Some(second)) = (held_box(a, now), held_box(b, now)) else { return true };
        let size = (first.size() + second.size()) * 0.5;
        let apart = first.foot() - second.foot();
        if apart.x.abs() < size.x && apart.y.abs() < 0.08 * size.y {
            return false;
        }
        let velocities = [a, b].map(|object| velocity(scene, object, now));
        let reach = |axis: Xy| 2.0 * period * velocities[0].dot(axis).abs().max(velocities[1].dot(axis).abs());
        let is_close =
            apart.x.abs() < size.x + reach(xy(1.0, 0.0)) && apart.y.abs() < 0.3 * size.y + reach(xy(0.0, 1.0));
        let are_alike = (0.5..2.0).contains(&(first.size().x / second.size().x))
            && (0.65..1.55).contains(&(first.size().y / second.size().y));
        let passes = |object: &Object| {
            let is_inside = |now| scene.true_box(object, now).is_some_and(|rect| FRAME.contains(rect.foot()));
            is_inside(now - 1.0) && is_inside(now + 1.0) && holds_its_course(scene, object, now - 1.0..now + 1.0)
        };
        !(is_close && are_alike) || ((velocities[0] - velocities[1]).length() > 0.5 * size.y && passes(a) && passes(b))
    })
}
