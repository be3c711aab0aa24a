//! What an appliance is to run, from a file or from a program.

use std::path::{Path, PathBuf};

use super::error::Error;
use crate::config::Config;

/// What an appliance is to run. It has been checked, but its models have not been loaded.
#[derive(Clone)]
pub struct Spec {
    pub(crate) config: Config,
    /// For the log.
    pub(crate) origin: String,
}

impl Spec {
    /// Reads a configuration file. Paths in it are relative to the file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let config = Config::load(path.as_ref()).map_err(Error::of)?;
        Ok(Self { config, origin: path.as_ref().display().to_string() })
    }

    /// Starts one with no camera and no model. Unlike a file's, its HTTP server is off until
    /// `http.listen` is set.
    pub fn builder() -> SpecBuilder {
        SpecBuilder { settings: Vec::new() }.set("http.listen", "off")
    }
}

impl std::fmt::Debug for Spec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Spec").field("origin", &self.origin).finish_non_exhaustive()
    }
}

/// Builds a [`Spec`] with the keys of the configuration file, which are checked in the same way.
///
/// ```
/// use tasuki::{ErrorKind, Spec};
///
/// let builder = Spec::builder().camera("front", "test://").set("models.people.sim_ms", 20);
/// assert!(builder.clone().set("models.people.fps", 10).build().is_ok());
///
/// let error = builder.set("models.people.pfs", 10).build().unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Invalid);
/// assert!(error.to_string().ends_with("The nearest is `fps`"));
/// ```
#[derive(Clone)]
#[must_use]
pub struct SpecBuilder {
    /// Each key is split at its dots. A later setting replaces an earlier one.
    settings: Vec<(Vec<String>, Setting)>,
}

impl SpecBuilder {
    /// Adds a camera. `source` is as in the file, or `push://` for frames that come through
    /// [`Appliance::push`](crate::Appliance::push).
    pub fn camera(self, name: &str, source: &str) -> Self {
        self.with(["cameras", name, "source"], source.into())
    }

    /// Adds a model that runs at `fps` on the only camera. With several, also set `models.NAME.camera`.
    pub fn model(self, name: &str, file: impl AsRef<Path>, fps: f64) -> Self {
        self.with(["models", name, "file"], file.as_ref().into()).with(["models", name, "fps"], fps.into())
    }

    /// Lets [`Appliance::infer`](crate::Appliance::infer) and other programs use the model, in the time
    /// that the cameras leave. To give them a budget, set `models.NAME.serve.fps`.
    pub fn serve(self, model: &str) -> Self {
        self.with(["models", model, "serve"], Setting(toml::Table::new().into()))
    }

    /// Sets any key of the configuration file, with dots between its tables: `models.people.threshold`.
    pub fn set(self, key: &str, value: impl Into<Setting>) -> Self {
        self.with(key.split('.'), value.into())
    }

    fn with<'a>(mut self, key: impl IntoIterator<Item = &'a str>, value: Setting) -> Self {
        self.settings.push((key.into_iter().map(String::from).collect(), value));
        self
    }

    /// Checks it. Paths are relative to the working folder.
    pub fn build(self) -> Result<Spec, Error> {
        let mut root = toml::Value::Table(toml::Table::new());
        for (key, Setting(value)) in self.settings {
            let mut place = &mut root;
            for part in &key {
                let Some(table) = place.as_table_mut() else {
                    return Err(Error::invalid(format!(
                        "`{}` lies below a key that has a value. Remove one",
                        key.join(".")
                    )));
                };
                place = table.entry(part).or_insert(toml::Table::new().into());
            }
            // `serve` must not empty a table whose keys were set before it.
            if !(value.is_table() && place.is_table()) {
                *place = value;
            }
        }
        let config = Config::of_generated(toml::to_string(&root).map_err(Error::invalid)?).map_err(Error::of)?;
        Ok(Spec { config, origin: "the specification".into() })
    }
}

/// A value for [`SpecBuilder::set`]: text, a path, a number, a flag, or a list of those.
#[derive(Clone)]
pub struct Setting(toml::Value);

macro_rules! setting_from {
    ($($kind:ty),+) => {$(
        impl From<$kind> for Setting {
            fn from(value: $kind) -> Self {
                Self(value.into())
            }
        }
    )+};
}

setting_from!(&str, String, bool, i32, i64, u32, f64);

impl From<&Path> for Setting {
    fn from(path: &Path) -> Self {
        Self(path.to_string_lossy().as_ref().into())
    }
}

impl From<PathBuf> for Setting {
    fn from(path: PathBuf) -> Self {
        path.as_path().into()
    }
}

impl<T: Into<Self>> From<Vec<T>> for Setting {
    fn from(items: Vec<T>) -> Self {
        Self(toml::Value::Array(items.into_iter().map(|item| item.into().0).collect()))
    }
}

impl<T: Into<Self>, const LENGTH: usize> From<[T; LENGTH]> for Setting {
    fn from(items: [T; LENGTH]) -> Self {
        Vec::from(items).into()
    }
}
