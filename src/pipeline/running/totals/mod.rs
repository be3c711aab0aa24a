//! Keeps the totals of zones and lines across restarts, in `totals.json`, and with them the stays that are under way.
//! The interpreters do the counting: each reads its own from here once, and afterwards only reports them.

mod format;
mod pacing;
mod since;

use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};

use crate::error::{Error, Result};
use crate::pipeline::interpreter::{ModelStays, PlaceTotals, totals_key};
use crate::util::state_folder::{FileHealth, StateFile, StateFolder};
use crate::vision::Shape;
use format::{Contents, Opened};
use pacing::{Difference, MIN_INTERVAL, Pacing};

pub const FILE_NAME: &str = "totals.json";

pub struct TotalsFile {
    /// Without a file, nothing is written.
    file: Option<Arc<StateFile>>,
    state: Mutex<State>,
    /// This wakes the totals' thread when a total has changed, and on `close`.
    writer_needed: Condvar,
    last_save_ended: Condvar,
}

struct State {
    latest: Contents,
    /// What the file has been given to write. This is `None` if it must be written whatever `latest` is.
    on_disk: Option<Contents>,
    is_closed: bool,
    /// This is `None` until the save after `close` has ended.
    last_save: Option<Result<()>>,
}

impl State {
    fn difference(&self) -> Option<Difference> {
        match &self.on_disk {
            Some(on_disk) => Difference::between(on_disk, &self.latest),
            None => Some(Difference::Totals),
        }
    }
}

impl TotalsFile {
    pub fn open(folder: Option<&StateFolder>) -> Result<Self> {
        let file = folder.map(|folder| folder.file(FILE_NAME));
        let Opened { contents, has_lost_stays } = file.as_deref().map(format::read).transpose()?.unwrap_or_default();
        let on_disk = if has_lost_stays { None } else { Some(contents.clone()) };
        let state = State { latest: contents, on_disk, is_closed: false, last_save: None };
        Ok(Self { file, state: Mutex::new(state), writer_needed: Condvar::new(), last_save_ended: Condvar::new() })
    }

    /// Returns whether there is a file, in which stays can outlast a stop.
    pub fn is_kept(&self) -> bool {
        self.file.is_some()
    }

    pub fn health(&self) -> FileHealth {
        self.file.as_ref().map(|file| file.health()).unwrap_or_default()
    }

    /// Call this before there is anything to count, so that totals can be written even on a disk that fills up later.
    pub fn reserve_room(&self) {
        if let Some(file) = &self.file {
            file.reserve_room();
        }
    }

    pub fn stored_for(&self, model: &str) -> PlaceTotals {
        let prefix = format!("{model}/");
        let state = self.state.lock();
        let totals = state.latest.totals.iter();
        totals.filter_map(|(key, counts)| Some((key.strip_prefix(&prefix)?.into(), counts.clone()))).collect()
    }

    pub fn stays_of(&self, model: &str) -> ModelStays {
        self.state.lock().latest.stays.get(model).cloned().unwrap_or_default()
    }

    pub fn models_with_stays(&self) -> Vec<String> {
        self.state.lock().latest.stays.keys().cloned().collect()
    }

    /// Both must be of the same moment.
    pub fn update(&self, model: &str, totals: PlaceTotals, stays: ModelStays) {
        let mut state = self.state.lock();
        for (key, counts) in totals {
            let key = format!("{model}/{key}");
            if state.latest.totals.get(&key) != Some(&counts) {
                state.latest.totals.insert(key, counts);
                self.writer_needed.notify_one();
            }
        }
        if stays.is_empty() {
            state.latest.stays.remove(model);
        } else {
            state.latest.stays.insert(model.into(), stays);
        }
    }

    /// For a place that has no totals yet, counting begins with the first call.
    pub fn begin_counting(&self, model: &str, place: &str, shape: &Shape) {
        let key = format!("{model}/{}", totals_key(place, shape));
        let latest = &mut self.state.lock().latest;
        if !latest.totals.contains_key(&key) {
            latest.since.begin(&key);
        }
    }

    /// Returns when counting began at that place, if that is known.
    pub fn since(&self, model: &str, place: &str, shape: &Shape) -> Option<String> {
        self.state.lock().latest.since.get(&format!("{model}/{}", totals_key(place, shape)))
    }

    /// This is the whole work of the totals' thread. It returns after the save that follows `close`.
    pub fn keep_saving(&self) {
        let mut pacing = Pacing::new(Instant::now());
        while let Some(difference) = self.wait_until_due(&pacing) {
            // The file reports an error itself, and is written later.
            self.save().ok();
            pacing.note_write(difference, Instant::now());
        }
        let saved = self.save_for_the_last_time();
        self.state.lock().last_save = Some(saved);
        self.last_save_ended.notify_all();
    }

    fn save_for_the_last_time(&self) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        let mut state = self.state.lock();
        state.latest.since.correct();
        let is_up_to_date = state.difference().is_none();
        drop(state);
        if is_up_to_date { file.repair() } else { self.save() }
    }

    /// Returns `None` once the file has been closed.
    fn wait_until_due(&self, pacing: &Pacing) -> Option<Difference> {
        let mut state = self.state.lock();
        while !state.is_closed {
            let now = Instant::now();
            // Stays and the clock wake nobody when they change, so they are looked at this often.
            let mut next_look = now + MIN_INTERVAL;
            state.latest.since.correct();
            if let Some(difference) = state.difference() {
                let due = pacing.due(difference);
                if due <= now {
                    return Some(difference);
                }
                next_look = next_look.min(due);
            }
            self.writer_needed.wait_until(&mut state, next_look);
        }
        None
    }

    fn save(&self) -> Result<()> {
        let latest = self.state.lock().latest.clone();
        let written = self.file.as_ref().map_or(Ok(()), |file| format::write(file, &latest));
        self.state.lock().on_disk = Some(latest);
        written
    }

    /// Call this once every interpreter has reported for the last time.
    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.writer_needed.notify_one();
    }

    pub fn wait_until_closed(&self, deadline: Instant) -> Result<()> {
        let mut state = self.state.lock();
        self.last_save_ended.wait_while_until(&mut state, |state| state.last_save.is_none(), deadline);
        let saved = state.last_save.clone().unwrap_or_else(|| Err(Error::failure("the disk was too slow")));
        saved.map_err(|error| error.about("the latest totals of zones and lines were lost"))
    }
}
