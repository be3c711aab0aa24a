//! A disk whose syncs are slow, from `tests/standin/slow_disk.cpp`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use super::Project;

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("libslow_disk.so");
    // It is renamed into place, since another run of the tests may be loading it.
    let partial = library.with_extension(std::process::id().to_string());
    let compiled = Command::new("c++")
        .args(["-std=c++17", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-o"])
        .arg(&partial)
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/standin/slow_disk.cpp"))
        .output()
        .unwrap();
    assert!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));
    std::fs::rename(partial, &library).unwrap();
    library
});

impl Project {
    /// Makes each sync of the runs that are started from now on take this long. Calling it again also changes
    /// the time for those runs while they go on.
    pub fn slow_down_syncs(&mut self, sync_time: Duration) -> &mut Self {
        let file = self.path("sync-ms");
        std::fs::rename(self.write("sync-ms.new", sync_time.as_millis().to_string()), &file).unwrap();
        self.set("LD_PRELOAD", &*LIBRARY).set("STANDIN_SYNC_MS_FILE", file)
    }
}
