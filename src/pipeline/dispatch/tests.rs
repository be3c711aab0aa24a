//! The dispatcher on a virtual clock, with engines and interpreters that only keep books.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use fastrand::Rng;

use super::*;
use crate::backend::Outputs;
use crate::camera::{Captured, test_pattern};
use crate::pipeline::item::{EngineOutput, FramePart, Item};
use crate::schedule::{
    Camera, CameraId, EngineId, Lane, ModelId, Policy, Seconds, Task, TaskId, TaskInput, TrialTurn, Turn, Workload,
};
use crate::vision::findings::Class;
use crate::vision::{Detection, Frame, Tiles, Tiling};

const CAMERA_FPS: f64 = 30.0;
const CAMERAS: u64 = 3;
const RECORDED_FRAMES: u64 = 100;
/// The model that no change touches, on the camera that is never lost.
const UNTOUCHED: ModelId = ModelId(0);

pub fn frame(number: u64) -> Captured {
    static PIXELS: LazyLock<Frame> = LazyLock::new(|| test_pattern([8, 8]).unwrap());
    Captured::new(number, PIXELS.clone(), Instant::now())
}

pub fn crop(captured: Arc<Captured>, track_id: u64) -> TrackedBox {
    TrackedBox {
        captured,
        track_id,
        is_settled: false,
        detection: Detection::new(Class { label: "a".into(), class_id: 0, score: 1.0 }, [0.0; 4]),
    }
}

#[derive(Clone)]
struct Model {
    parent: Option<ModelId>,
    cameras: Vec<CameraId>,
    fps: Option<f64>,
    /// The frames have no thumbnails, so every one counts as changed.
    max_fps: Option<f64>,
    is_tiled: bool,
    /// One for each device.
    engines: Vec<EngineId>,
    slices: usize,
    is_failing: bool,
    is_enabled: bool,
}

/// What a model's interpreter has been told.
#[derive(Default)]
struct Books {
    version: u32,
    last_ticket: BTreeMap<CameraId, Ticket>,
    last_frame: BTreeMap<CameraId, u64>,
    /// The cameras on which it has live tracks.
    seeing: BTreeSet<CameraId>,
    /// The result that it is working on, and until when.
    busy: Option<(ResultId, Seconds)>,
    results: u64,
    rate_changes: u64,
}

struct World {
    random: Rng,
    /// A configuration is the number of the `apply` that brought it.
    dispatcher: Dispatcher<u32>,
    version: u32,
    /// The versions differ in nothing that a decoder would notice.
    keeps_decoders: bool,
    next_id: u64,
    now: Seconds,
    next_frame: u64,
    lost: BTreeSet<CameraId>,
    /// This camera is a file of `RECORDED_FRAMES` that waits for its models.
    recording: Option<CameraId>,
    frames_played: u64,
    models: BTreeMap<ModelId, Model>,
    books: BTreeMap<ModelId, Books>,
    /// By device: the turn in progress, or the loader's, with its start and its end.
    running: BTreeMap<usize, (Option<Turn>, Seconds, Seconds)>,
    has_asked_for_trial: bool,
    /// By engine: the slice that must come next, and for which task.
    engines: BTreeMap<EngineId, Option<(TaskId, usize)>>,
    /// By model, camera and frame: the version under which each result was begun.
    begun: BTreeMap<(ModelId, CameraId, u64), u32>,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut world = Self {
            random: Rng::with_seed(seed),
            dispatcher: Dispatcher::new(Policy::Paced),
            version: 0,
            keeps_decoders: false,
            next_id: 0,
            now: 0.0,
            next_frame: 0,
            lost: BTreeSet::new(),
            recording: None,
            frames_played: 0,
            models: BTreeMap::new(),
            books: BTreeMap::new(),
            running: BTreeMap::new(),
            has_asked_for_trial: false,
            engines: BTreeMap::new(),
            begun: BTreeMap::new(),
        };
        world.add(None, vec![CameraId(0)], Some(10.0), 1);
        world
    }

    fn new_engine(&mut self) -> EngineId {
        self.next_id += 1;
        self.engines.insert(EngineId(self.next_id), None);
        EngineId(self.next_id)
    }

    fn add(&mut self, parent: Option<ModelId>, cameras: Vec<CameraId>, fps: Option<f64>, devices: usize) -> ModelId {
        let (id, engines) = (ModelId(self.next_id), (0..devices).map(|_| self.new_engine()).collect());
        self.models.insert(
            id,
            Model {
                parent,
                cameras,
                fps,
                max_fps: None,
                is_tiled: false,
                engines,
                slices: 2,
                is_failing: false,
                is_enabled: true,
            },
        );
        self.books.insert(id, Books { version: self.version + 1, ..Books::default() });
        self.apply();
        id
    }

    fn apply(&mut self) {
        self.version += 1;
        let (mut workload, mut plans) = (Workload::empty(Policy::Paced), Vec::new());
        for (id, model) in &self.models {
            let tiling = Tiling { tiles: model.is_tiled.then_some(Tiles::Grid([2, 1])), ..Tiling::default() };
            let camera_plan = CameraPlan { tiling, looks_for_change: model.max_fps.is_some(), ..CameraPlan::default() };
            for (device, engine) in model.engines.iter().enumerate() {
                for camera in &model.cameras {
                    workload.cameras.insert(
                        *camera,
                        Camera { name: String::new(), fps: CAMERA_FPS, on_demand: self.recording == Some(*camera) },
                    );
                    let input =
                        if model.parent.is_some() { TaskInput::Crops(*camera) } else { TaskInput::Camera(*camera) };
                    workload.tasks.push(Task {
                        id: TaskId { model: *id, input, device },
                        engine: *engine,
                        max_fps: model.max_fps,
                        tiles: if model.is_tiled { 2 } else { 0 },
                        fps: model.fps.map(|fps| fps / model.engines.len() as f64),
                        slices: vec![0.002; model.slices],
                        ..Task::default()
                    });
                }
            }
            plans.push(ModelPlan {
                id: *id,
                parent: model.parent,
                threshold: None,
                has_same_decoder: self.keeps_decoders,
                cameras: model.cameras.iter().map(|camera| (*camera, camera_plan.clone())).collect(),
                is_enabled: model.is_enabled,
                configuration: self.version,
            });
        }
        self.dispatcher.apply(plans, &workload, self.now);
    }

    fn random_cameras(&mut self) -> Vec<CameraId> {
        let first = self.random.u64(..CAMERAS);
        (0..self.random.u64(1..=CAMERAS)).map(|step| CameraId((first + step) % CAMERAS)).collect()
    }

    /// At most 6 models of 8 ms on 3 cameras at 5 FPS, so the set always fits.
    fn change_something(&mut self) {
        let fps = self.random.choice([Some(1.0), Some(3.0), Some(5.0), None]).unwrap();
        let (devices, cameras) = (self.random.usize(1..=2), self.random_cameras());
        let others: Vec<ModelId> = self.models.keys().copied().filter(|id| *id != UNTOUCHED).collect();
        let Some(id) = self.random.choice(others) else {
            self.add(None, cameras, fps, devices);
            return;
        };
        let is_leaf = self.models.values().all(|model| model.parent != Some(id));
        let (has_room, model) = (self.models.len() < 6, self.models.get_mut(&id).unwrap());
        match self.random.u8(..13) {
            0 if has_room => _ = self.add(None, cameras, fps, devices),
            1 if has_room => _ = self.add(Some(id), self.models[&id].cameras.clone(), fps, devices),
            2 if is_leaf => drop(self.models.remove(&id)),
            3 if is_leaf && model.parent.is_none() => model.cameras = cameras,
            4 | 5 => {
                let engines = (0..devices).map(|_| self.new_engine()).collect();
                let model = self.models.get_mut(&id).unwrap();
                (model.engines, model.slices) = (engines, self.random.usize(1..=4));
            }
            6 => {
                model.is_enabled = !model.is_enabled;
                return self.dispatcher.handle_enabled(id, model.is_enabled, self.now);
            }
            7 => model.is_failing = !model.is_failing,
            8 => {
                model.fps = fps;
                return self.dispatcher.handle_rate(id, fps, self.now);
            }
            9 => {
                let camera = CameraId(self.random.u64(1..CAMERAS));
                if !self.lost.remove(&camera) {
                    self.lose(camera);
                }
                return;
            }
            10 if !std::mem::replace(&mut self.has_asked_for_trial, true) => {
                let turn = TrialTurn { device: 0, lane: Lane::Shared, expected: 0.01 };
                return self.dispatcher.handle_trial_request(turn, self.now);
            }
            11 if model.parent.is_none() => model.max_fps = model.max_fps.xor(Some(20.0)),
            12 if model.parent.is_none() && model.cameras.len() == 1 => model.is_tiled = !model.is_tiled,
            _ => {}
        }
        self.apply();
    }

    fn lose(&mut self, camera: CameraId) {
        self.lost.insert(camera);
        self.dispatcher.handle_camera_lost(camera, self.now);
    }

    fn run_for(&mut self, seconds: Seconds) {
        let end = self.now + seconds;
        while self.now < end {
            self.step();
            let turns = self.running.values().map(|(_, _, end)| *end);
            let readings = self.books.values().filter_map(|books| Some(books.busy?.1));
            let moments = turns.chain(readings).chain(self.dispatcher.poll_wake());
            self.now = moments.fold(end.min(self.next_frame as f64 / CAMERA_FPS), f64::min).max(self.now);
        }
    }

    fn step(&mut self) {
        let now = self.now;
        if self.next_frame as f64 / CAMERA_FPS <= now {
            for camera in (0..CAMERAS).map(CameraId).filter(|camera| !self.lost.contains(camera)) {
                if self.recording != Some(camera) && self.dispatcher.handle_offer(camera, now) {
                    self.dispatcher.handle_frame(camera, frame(self.next_frame), now);
                }
            }
            self.next_frame += 1;
        }
        for (_, (turn, start, end)) in self.running.extract_if(.., |_, (_, _, end)| *end <= now).collect::<Vec<_>>() {
            self.end_turn(turn, start, end);
        }
        for id in self.books.keys().copied().collect::<Vec<_>>() {
            self.interpret(id);
        }
        if let Some(camera) = self.recording
            && self.frames_played < RECORDED_FRAMES
            && self.dispatcher.is_ready_for_next_frame(camera)
        {
            self.dispatcher.handle_frame(camera, frame(self.frames_played), now);
            self.frames_played += 1;
        }
        if self.dispatcher.poll_trial(now) {
            assert!(self.running.insert(0, (None, now, now + 0.01)).is_none(), "the loader's turn overlaps another");
        }
        while let Some(grant) = self.dispatcher.poll_grant(now) {
            self.start_turn(grant);
        }
        while let Some(engine) = self.dispatcher.poll_retired() {
            assert!(self.running.values().all(|(turn, ..)| turn.is_none_or(|turn| turn.engine != engine)));
            assert!(self.engines.remove(&engine).is_some());
        }
        self.dispatcher.poll_models_with_notices().for_each(drop);
        self.dispatcher.poll_released();
    }

    fn start_turn(&mut self, Grant { turn, start }: Grant<u32>) {
        let TaskId { model: id, input, device } = turn.task;
        let camera = input.camera().unwrap();
        let end = self.now + 0.002 * (0.9 + 0.2 * self.random.f64());
        assert!(self.running.insert(device, (Some(turn), self.now, end)).is_none(), "two turns overlap");
        let expected = self.engines.get_mut(&turn.engine).expect("a retired engine got a turn");
        assert!(turn.slice == 0 || *expected == Some((turn.task, turn.slice)), "an engine's results were mixed");
        *expected = Some((turn.task, turn.slice + 1));
        let Some(ItemStart { item: Item::Picture { captured, part }, configuration, .. }) = start else { return };
        if matches!(part, FramePart::Part(tile) if tile.index > 0) {
            return assert_eq!(self.begun[&(id, camera, captured.stamp.number)], configuration);
        }
        let is_crop = matches!(part, FramePart::Around(_));

        let (model, number) = (&self.models[&id], captured.stamp.number);
        assert!(model.engines.contains(&turn.engine) && configuration == self.version, "it began on an old engine");
        let mut sources = std::iter::successors(Some(model), |model| model.parent.map(|parent| &self.models[&parent]));
        assert!(sources.all(|model| model.is_enabled) && !self.lost.contains(&camera), "it began while blind");
        let age = self.now - number as f64 / CAMERA_FPS;
        let max_age = if is_crop { 10.0 } else { 0.6 };
        assert!(age < max_age || self.recording == Some(camera), "it began on a frame that is {age} s old");
        let is_new = self.begun.insert((id, camera, number), configuration).is_none();
        assert!(is_new || is_crop, "a frame was used twice");
    }

    fn end_turn(&mut self, turn: Option<Turn>, start: Seconds, end: Seconds) {
        let Some(turn) = turn else {
            self.has_asked_for_trial = false;
            self.dispatcher.handle_trial_end(end - start, self.now);
            return;
        };
        let output = match self.models.get(&turn.task.model).is_some_and(|model| model.is_failing) {
            true => Err(crate::error::Error::failure("broken")),
            false => Ok(EngineOutput { outputs: Outputs::none(), framing: None }),
        };
        self.dispatcher.handle_turn_end(TurnEnd { task: turn.task, start, end, output }, self.now);
    }

    fn interpret(&mut self, id: ModelId) {
        let books = self.books.get_mut(&id).unwrap();
        if let Some((result_id, _)) = books.busy.take_if(|(_, until)| *until <= self.now) {
            let cascades = self.models.iter().filter(|(_, model)| model.parent == Some(id));
            let crops = || (1..=3).map(|track| crop(frame(result_id.frame).into(), track)).collect();
            let outcome = ResultOutcome::Published {
                for_cascades: cascades.map(|(cascade, _)| CascadeBoxes { cascade: *cascade, boxes: crops() }).collect(),
                activity: Activity::default(),
                vote: None,
            };
            self.dispatcher.handle_review(id, ResultReview { id: result_id, cpu_time: 0.0, outcome }, self.now);
        }
        while books.busy.is_none()
            && let Some(notice) = self.dispatcher.poll_notice(id)
        {
            match notice {
                Notice::Finished(result) => {
                    let ResultId { ticket, camera, frame, .. } = result.id;
                    assert!(books.last_ticket.insert(camera, ticket) < Some(ticket), "results are out of order");
                    if result.subject.is_none() {
                        assert!(books.last_frame.insert(camera, frame) < Some(frame), "frames are out of order");
                        let is_read_right = self.keeps_decoders || self.begun[&(id, camera, frame)] == books.version;
                        assert!(is_read_right, "it is read by another decoder");
                    }
                    books.seeing.insert(camera);
                    books.results += 1;
                    books.busy = Some((result.id, self.now + 0.02 * self.random.f64()));
                }
                Notice::Interrupted(camera) => drop(books.seeing.remove(&camera)),
                Notice::Reconfigure(version) => {
                    books.version = version;
                    self.dispatcher.handle_reconfigured(id);
                }
                Notice::RateChanged { .. } => books.rate_changes += 1,
                Notice::Retire => {
                    assert!(books.seeing.is_empty() && !self.models.contains_key(&id));
                    return drop(self.books.remove(&id));
                }
                _ => {}
            }
        }
    }

    /// After a quiet while: whoever cannot see has been told so, and nothing is left over.
    fn assert_settled(&self) {
        assert!(self.dispatcher.is_settled() && self.books.keys().eq(self.models.keys()));
        assert_eq!(self.engines.len(), self.models.values().map(|model| model.engines.len()).sum::<usize>());
        for (id, model) in &self.models {
            let mut sources = std::iter::successors(Some(*id), |id| self.models[id].parent);
            let is_blind = sources.any(|id| {
                self.dispatcher.model(id).is_some_and(|snapshot| !snapshot.is_enabled || snapshot.is_failing)
            });
            let may_see = |camera| !is_blind && model.cameras.contains(camera) && !self.lost.contains(camera);
            assert!(self.books[id].seeing.iter().all(may_see), "{id:?} has not been told that it cannot see");
        }
    }
}

#[test]
fn whatever_changes_nothing_overlaps_or_is_stale_reused_or_out_of_order_and_the_untouched_misses_nothing() {
    let mut results_of_others = 0;
    for seed in 0..150 {
        let mut world = World { keeps_decoders: seed % 4 == 0, ..World::new(seed) };
        for _ in 0..4 {
            for _ in 0..30 {
                world.change_something();
                // Often within a turn of the last change, which is where the races are.
                let pause = world.random.choice([0.0, 0.003, 0.03, 1.0]).unwrap() * world.random.f64();
                world.run_for(pause);
            }
            world.run_for(1.0);
            world.assert_settled();
        }
        let account = world.dispatcher.accounts().into_iter().find(|account| account.model == UNTOUCHED).unwrap();
        assert_eq!((account.counts.missed, account.counts.frameless), (0, 0), "seed {seed}");
        assert!((world.books[&UNTOUCHED].results as f64 - 10.0 * world.now).abs() <= 2.0, "seed {seed}");
        results_of_others += world.books.iter().skip(1).map(|(_, books)| books.results).sum::<u64>();
    }
    assert!(results_of_others > 20_000, "{results_of_others}");
}

#[test]
fn a_cascade_falls_silent_with_its_camera_though_crops_were_waiting() {
    let mut world = World::new(1);
    let parent = world.add(None, vec![CameraId(1)], Some(5.0), 1);
    let cascade = world.add(Some(parent), vec![CameraId(1)], Some(1.0), 1);
    world.run_for(3.5);
    let answers = world.books[&cascade].results;
    world.lose(CameraId(1));
    world.run_for(40.0);
    assert!(answers >= 3 && world.books[&cascade].results == answers);
    world.assert_settled();
}

#[test]
fn a_swap_costs_no_result() {
    let mut world = World::new(2);
    let swapped = world.add(None, vec![CameraId(0)], Some(30.0), 1);
    for round in 0..200 {
        world.run_for(0.0507);
        let engine = world.new_engine();
        let model = world.models.get_mut(&swapped).unwrap();
        (model.engines, model.slices) = (vec![engine], 1 + round % 4);
        world.apply();
    }
    assert!((world.books[&swapped].results as f64 - 30.0 * world.now).abs() <= 1.5);
}

#[test]
fn a_reload_does_not_wait_for_the_tiles_of_a_job_and_costs_no_result() {
    for keeps_decoders in [false, true] {
        let mut world = World { keeps_decoders, ..World::new(4) };
        let tiled = world.add(None, vec![CameraId(1)], Some(1.0), 1);
        let model = world.models.get_mut(&tiled).unwrap();
        (model.is_tiled, model.slices) = (true, 1);
        world.apply();
        for _ in 0..10 {
            while world.running.values().all(|(turn, ..)| turn.is_none_or(|turn| turn.task.model != tiled)) {
                world.run_for(0.001);
            }
            let results = world.books[&tiled].results;
            world.apply();
            world.run_for(0.003);
            assert_eq!(world.books[&tiled].version, world.version);
            world.run_for(0.5);
            assert_eq!(world.books[&tiled].results, results + 1);
        }
    }
}

#[test]
fn a_model_whose_results_are_not_read_gets_no_more_turns_and_the_cpu_is_blamed() {
    let mut world = World::new(3);
    let slow = world.add(None, vec![CameraId(0)], Some(30.0), 1);
    world.run_for(1.0);
    let stuck = ResultId { ticket: 0, camera: CameraId(0), device: 0, frame: 0, is_lent: false, was_quiet: false };
    world.books.get_mut(&slow).unwrap().busy = Some((stuck, 100.0));
    world.run_for(10.0);
    let counts = world.dispatcher.accounts()[1].counts;
    assert!(counts.results <= 35 && counts.held >= 290 && counts.held == counts.missed, "{counts:?}");
    assert!(world.books[&UNTOUCHED].results >= 109);
}

#[test]
fn a_recording_waits_for_every_box_of_its_cascades_at_any_rates_and_no_rate_is_lowered() {
    for (seed, fps) in [None, Some(20.0), Some(1000.0)].into_iter().enumerate() {
        let mut world = World::new(seed as u64);
        world.recording = Some(CameraId(1));
        let parent = world.add(None, vec![CameraId(1)], Some(1000.0), 2);
        let cascade = world.add(Some(parent), vec![CameraId(1)], fps, 1);
        let nested = world.add(Some(cascade), vec![CameraId(1)], fps, 2);
        world.run_for(120.0);
        assert!(world.dispatcher.is_drained(CameraId(1)));
        assert_eq!([parent, cascade, nested].map(|id| world.books[&id].results), [100, 300, 900]);
        assert!(world.books.values().all(|books| books.rate_changes == 0));
        assert!(world.dispatcher.accounts().iter().all(|account| account.counts.missed == 0));
    }
}
