//! What `totals.json` holds. Totals and stays are in one file, so that they agree whenever a crash comes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::since::{StartTimes, UnsetTime};
use crate::error::{Context, Result, refuse};
use crate::pipeline::interpreter::{CountsByLabel, ModelStays};
use crate::util::state_folder::StateFile;

const VERSION: u32 = 1;
const STAYS_VERSION: u32 = 1;

#[derive(Clone, Default)]
pub struct Contents {
    /// The keys are `<model>/zones/<name>` and `<model>/lines/<name>`. Places that the configuration no longer
    /// has are kept, in case they return.
    pub totals: BTreeMap<String, CountsByLabel>,
    pub since: StartTimes,
    /// The key is the model's name. A model with nothing in its zones is left out.
    pub stays: BTreeMap<String, ModelStays>,
}

#[derive(Serialize, Deserialize)]
struct StoredFile {
    version: u32,
    totals: BTreeMap<String, CountsByLabel>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    since: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    since_by_unset_clock: BTreeMap<String, UnsetTime>,
    /// This is a `StoredStays`. It is read by itself, so that a fault in it does not cost the totals.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stays: Option<Box<RawValue>>,
}

#[derive(Serialize, Deserialize)]
struct StoredStays<Models> {
    version: u32,
    models: Models,
}

/// What a start has found in the file.
#[derive(Default)]
pub struct Opened {
    pub contents: Contents,
    /// The file has stays that could not be used, so it must be written again.
    pub has_lost_stays: bool,
}

pub fn read(source: &StateFile) -> Result<Opened> {
    let Some(bytes) = source.read()? else { return Ok(Opened::default()) };
    let Some(file) = serde_json::from_slice::<StoredFile>(&bytes).ok().filter(|file| file.version == VERSION) else {
        source.set_aside("it is damaged, or from a later release, so totals start from 0")?;
        return Ok(Opened::default());
    };
    let stays = file.stays.as_deref().map_or(Ok(BTreeMap::new()), read_stays);
    if let Err(error) = &stays {
        source.set_copy_aside(&format!("{error}. The totals go on, but whatever is in a zone now is counted again"));
    }
    let has_lost_stays = stays.is_err();
    let since = StartTimes { known: file.since, unset: file.since_by_unset_clock };
    let contents = Contents { totals: file.totals, since, stays: stays.unwrap_or_default() };
    Ok(Opened { contents, has_lost_stays })
}

fn read_stays(json: &RawValue) -> Result<BTreeMap<String, ModelStays>> {
    const DAMAGED: &str = "its stays are damaged";
    let stored: StoredStays<Option<&RawValue>> = serde_json::from_str(json.get()).or_refuse(DAMAGED)?;
    if stored.version != STAYS_VERSION {
        refuse!("its stays have the version {}, from a later release", stored.version);
    }
    let stored: StoredStays<BTreeMap<String, ModelStays>> = serde_json::from_str(json.get()).or_refuse(DAMAGED)?;
    stored.models.values().try_for_each(ModelStays::check).or_refuse(DAMAGED)?;
    Ok(stored.models)
}

pub fn write(destination: &StateFile, contents: &Contents) -> Result<()> {
    let doing = format!("cannot write {}", destination.path().display());
    let mut file = StoredFile {
        version: VERSION,
        totals: contents.totals.clone(),
        since: contents.since.known.clone(),
        since_by_unset_clock: contents.since.unset.clone(),
        stays: None,
    };
    if !contents.stays.is_empty() {
        let stays = StoredStays { version: STAYS_VERSION, models: &contents.stays };
        file.stays = Some(to_raw_value(&stays).or_fail(&doing)?);
    }
    destination.write(serde_json::to_vec_pretty(&file).or_fail(&doing)?)
}
