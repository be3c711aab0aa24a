//! How processes that share a cache learn of each other's work on the GPU, such as the service and a `tasuki build`.

use std::fs::{File, TryLockError};

use crate::error::{Context, Result};
use crate::model::Cache;
use crate::util::activity::Activity;

#[derive(Clone, Copy, Debug)]
pub enum CacheLock {
    /// An engine is being built. Two builds at once would spoil each other's timings, and need twice the memory.
    Building,
    /// An appliance is running models. Each of its engines holds this.
    Running,
}

impl CacheLock {
    fn entry(self) -> &'static str {
        match self {
            Self::Building => "locks/building",
            Self::Running => "locks/running",
        }
    }

    /// The lock is held until the file is dropped, or the process ends.
    pub fn hold(self, cache: &Cache, activity: &Activity) -> Result<File> {
        let file = cache.open_lock_file(self.entry())?;
        let locked = match self {
            Self::Running => file.lock_shared(),
            Self::Building if self.is_held(cache) => {
                let doing = "waiting for another process's build to end";
                tracing::info!("{doing}");
                activity.while_doing(doing.into(), || file.lock())
            }
            Self::Building => file.lock(),
        };
        locked.or_fail(format!("cannot lock {}", cache.path(self.entry()).display()))?;
        Ok(file)
    }

    /// This process counts like any other.
    pub fn is_held(self, cache: &Cache) -> bool {
        let Ok(file) = File::open(cache.path(self.entry())) else { return false };
        let attempt = match self {
            Self::Building => file.try_lock_shared(),
            Self::Running => file.try_lock(),
        };
        matches!(attempt, Err(TryLockError::WouldBlock))
    }
}
