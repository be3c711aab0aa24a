//! The models that commands have switched off. That may have been for someone's privacy, so it outlasts reloads
//! and restarts, in `commands.json`.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Context, Result, refuse};
use crate::util::state_file::{read_if_present, write_atomically};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    switched_off: BTreeSet<String>,
}

pub struct SwitchedOff {
    /// A model that the configuration no longer has stays here, so that it is still off if it returns.
    models: BTreeSet<String>,
    path: Option<PathBuf>,
}

impl SwitchedOff {
    /// Nothing is kept without a folder. The file is not read unless commands are accepted.
    pub fn open(folder: Option<&Path>, accepts_commands: bool) -> Result<Self> {
        let path = folder.map(|folder| folder.join("commands.json"));
        let models = match &path {
            Some(path) if accepts_commands => read(path)?,
            _ => BTreeSet::new(),
        };
        Ok(Self { models, path })
    }

    pub fn contains(&self, model: &str) -> bool {
        self.models.contains(model)
    }

    /// The change holds in memory even if the file cannot be written.
    pub fn set(&mut self, model: &str, is_off: bool) -> Result<()> {
        if is_off {
            self.models.insert(model.into());
        } else {
            self.models.remove(model);
        }
        let Some(path) = &self.path else { return Ok(()) };
        let doing = format!("cannot write {}", path.display());
        let json =
            serde_json::to_vec(&Stored { version: VERSION, switched_off: self.models.clone() }).or_fail(&doing)?;
        // An automation may repeat its command every few seconds, and the file is on flash.
        match std::fs::read(path) {
            Ok(stored) if stored == json => Ok(()),
            Err(error) if error.kind() == ErrorKind::NotFound && self.models.is_empty() => Ok(()),
            _ => write_atomically(path, |file| file.write_all(&json).or_fail(&doing)),
        }
    }

    /// Switches every model on again. Once commands are off, nothing else could.
    pub fn clear(&mut self) {
        self.models.clear();
        let Some(path) = self.path.as_ref().filter(|path| path.exists()) else { return };
        if let Err(error) = std::fs::remove_file(path) {
            tracing::warn!(
                "cannot remove {}: {error}. Its models will be off again once `commands` is on",
                path.display()
            );
        }
    }
}

fn read(path: &Path) -> Result<BTreeSet<String>> {
    let Some(bytes) = read_if_present(path)? else { return Ok(BTreeSet::new()) };
    match serde_json::from_slice::<Stored>(&bytes) {
        Ok(stored) if stored.version == VERSION => Ok(stored.switched_off),
        _ => refuse!(
            "{} is damaged or from a later release, so it is not known which models were switched off. Remove it to \
             start with all of them on",
            path.display()
        ),
    }
}
