//! Seeded random scenes of people and vehicles, whose counts must be exact.
//!
//! `TASUKI_SCENE_SEEDS=0..5000` runs those seeds instead of the usual ones, and a failure says what share failed.

mod fairness;
mod sites;
mod truth;

use std::ops::Range;

use fastrand::Rng;

use super::*;
use truth::{Passage, passages};

const SEEDS: Range<u64> = 0..25;
/// Every route ends by this time, unless its object stays to the end.
const BUSY_SECONDS: f64 = 70.0;
const SECONDS: f64 = BUSY_SECONDS + 15.0;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("TASUKI_SCENE_SEEDS") else { return SEEDS };
    let range = text.split_once("..").and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    range.expect("TASUKI_SCENE_SEEDS must be a range, such as 0..5000")
}

fn outage(random: &mut Rng) -> Outage {
    let troubles = [
        Trouble::Gap,
        Trouble::Interrupt(Reason::Lost),
        Trouble::Covered,
        Trouble::NewSize([1280, 720]),
        Trouble::Restart,
    ];
    let start = between(random, 15.0..45.0);
    let length = if random.bool() { 0.3..1.5 } else { 4.0..15.0 };
    Outage { trouble: random.choice(troubles).unwrap(), during: start..start + between(random, length) }
}

fn generate(seed: u64, site: fn(&mut Rng, f64) -> sites::Site) -> Scene {
    let random = &mut Rng::with_seed(seed);
    let fps = random.choice([2.0, 3.0, 5.0, 7.5, 10.0, 15.0, 30.0]).unwrap();
    let sites::Site { perspective, places, obstacles, objects } = site(random, fps);
    let detector = Detector {
        noise: between(random, 0.005..0.025),
        misses: between(random, 0.0..0.1),
        low_scores: between(random, 0.0..0.1),
        false_boxes: between(random, 0.0..0.3),
    };
    let mut scene = Scene {
        jitter: between(random, 0.0..0.3),
        perspective: Some(perspective),
        obstacles,
        detector,
        outages: if random.bool() { vec![outage(random)] } else { Vec::new() },
        ..Scene::new(seed, fps, places, objects).until(SECONDS)
    };
    fairness::remove_unfair_objects(&mut scene);
    scene
}

/// Returns a line for each object whose events are not its true ones.
fn differences(scene: &Scene, truth: &[Vec<Passage>], outcome: &Outcome) -> Vec<String> {
    let mut lines = Vec::new();
    for object in (0..truth.len()).map(Some).chain([None]) {
        let counted =
            outcome.events.iter().filter(|event| event.object == object && !event.kind().starts_with("track"));
        let counted = Vec::from_iter(counted);
        let expected = object.map_or(&[][..], |object| &truth[object]);
        let differs = |kind: &&str| {
            counted.iter().filter(|event| event.kind() == *kind).count()
                != expected.iter().filter(|passage| passage.kind == *kind).count()
        };
        if ["in", "out", "zone_enter", "zone_leave"].iter().any(differs) {
            let name = object.map_or("a false box".into(), |index| {
                let label = LABELS[scene.objects[index].body.class_id];
                format!("{label} {index}, with the ids {:?},", outcome.ids.get(&index).unwrap_or(&[].into()))
            });
            lines.push(format!("\n    {name} has {counted:?}, not {expected:?}"));
        }
    }
    lines
}

fn has_exact_counts(site: fn(&mut Rng, f64) -> sites::Site) {
    let true_events = std::cell::Cell::new(0);
    sweep(|case| {
        let scene = generate(case.each("seed", seeds()), site);
        let truth = Vec::from_iter(scene.objects.iter().map(|object| passages(&scene, object)));
        let count = |kind| truth.iter().flatten().filter(|passage| passage.kind == kind).count();
        true_events.set(true_events.get() + truth.iter().flatten().count());
        let outcome = scene.run();
        let totals = outcome.totals();
        // A restart ends the tracks outside zones, so the number of tracks is not checked.
        let expected =
            tracks(totals.tracks).crossings(count("in"), count("out")).visits(count("zone_enter"), count("zone_leave"));
        let about = format!("at {} FPS, with {:.3?} and {:.1?}", (scene.fps)(0.0), scene.detector, scene.outages);
        ensure!(totals == expected, "{about}:{}", differences(&scene, &truth, &outcome).concat());
        outcome.has_no_warning().map_err(|problem| format!("{about}: {problem}"))
    });
    let mean = true_events.get() / seeds().count();
    assert!(seeds().count() < 10 || mean >= 5, "the rules of fairness leave only {mean} events a scene");
}

#[test]
fn random_streets_have_exact_counts() {
    has_exact_counts(sites::street);
}

#[test]
fn random_roads_that_lead_towards_the_camera_have_exact_counts() {
    has_exact_counts(sites::road);
}

#[test]
fn random_car_parks_have_exact_counts() {
    has_exact_counts(sites::car_park);
}

#[test]
fn random_shops_have_exact_counts() {
    has_exact_counts(sites::shop);
}
