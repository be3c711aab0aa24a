//! The models that commands have switched off. That may have been for someone's privacy, so it outlasts reloads
//! and restarts, in `commands.json`.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::{Context, Result, refuse};
use crate::util::state_folder::{StateFile, StateFolder};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    switched_off: BTreeSet<String>,
}

pub struct SwitchedOff {
    /// A model that the configuration no longer has stays here, so that it is still off if it returns.
    models: BTreeSet<String>,
    file: Option<Arc<StateFile>>,
}

impl SwitchedOff {
    /// Nothing is kept without a folder. The file is not read unless commands are accepted.
    pub fn open(folder: Option<&StateFolder>, accepts_commands: bool) -> Result<Self> {
        let file = folder.map(|folder| folder.file("commands.json"));
        let models = match &file {
            Some(file) if accepts_commands => read(file)?,
            _ => BTreeSet::new(),
        };
        Ok(Self { models, file })
    }

    /// Call this while commands are accepted, so that one can be stored even on a full disk.
    pub fn reserve_room(&self) {
        if let Some(file) = &self.file {
            file.reserve_room();
        }
    }

    pub fn contains(&self, model: &str) -> bool {
        self.models.contains(model)
    }

    /// The change holds even if the file cannot be written, which is then done as soon as it can be.
    pub fn set(&mut self, model: &str, is_off: bool) -> Result<()> {
        if is_off {
            self.models.insert(model.into());
        } else {
            self.models.remove(model);
        }
        let Some(file) = &self.file else { return Ok(()) };
        if self.models.is_empty() && file.read()?.is_none() {
            return Ok(());
        }
        let stored = Stored { version: VERSION, switched_off: self.models.clone() };
        file.write(serde_json::to_vec(&stored).or_fail("cannot store the command")?)
    }

    /// Switches every model on again. Once commands are off, nothing else could.
    pub fn clear(&mut self) {
        self.models.clear();
        if let Some(file) = &self.file {
            // The file reports an error itself, and is removed later.
            file.remove().ok();
        }
    }
}

fn read(file: &StateFile) -> Result<BTreeSet<String>> {
    let Some(bytes) = file.read()? else { return Ok(BTreeSet::new()) };
    match serde_json::from_slice::<Stored>(&bytes) {
        Ok(stored) if stored.version == VERSION => Ok(stored.switched_off),
        _ => refuse!(
            "{} is damaged or from a later release, so it is not known which models were switched off. Remove it to \
             start with all of them on",
            file.path().display()
        ),
    }
}
