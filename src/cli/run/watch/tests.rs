use std::fs::File;
use std::io::Write;

use super::*;
use crate::config::Config;

const MAIN: &str = "include = ['rates.toml']\n[cameras.c]\nsource = 'test://'\n[models.m]\nsim_ms = 1\n";

/// A watch on a clock of its own.
struct Watched {
    folder: tempfile::TempDir,
    watch: Watch,
    now: Instant,
}

impl Watched {
    fn new() -> Self {
        let mut watched = Self { folder: tempfile::tempdir().unwrap(), watch: Watch::new(), now: Instant::now() };
        watched.write("main.toml", MAIN);
        watched.write("rates.toml", "[models.m]\nfps = 15\n");
        let main = watched.path("main.toml");
        watched.watch.load(|note| Config::load_noting(&main, note)).unwrap();
        watched.watch.note_applied();
        watched
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// It renames, since a child that another test is just starting may keep a written file open for a moment.
    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path("partial"), text).unwrap();
        std::fs::rename(self.path("partial"), self.path(name)).unwrap();
    }

    /// Returns the model's rate, or the error, of each reload in that time.
    fn reloads_within(&mut self, seconds: u64) -> Vec<String> {
        let main = self.path("main.toml");
        let end = self.now + Duration::from_secs(seconds);
        let mut reloads = Vec::new();
        while self.now < end {
            self.now += INTERVAL;
            match self.watch.load_if_changed(self.now, |note| Config::load_noting(&main, note)) {
                Some(Ok(config)) => {
                    self.watch.note_applied();
                    reloads.push(format!("{:?}", config.spec.models[0].fps));
                }
                Some(Err(error)) => reloads.push(error.to_string()),
                None => {}
            }
        }
        reloads
    }

    fn next_reloads(&mut self) -> Vec<String> {
        (0..1000).map(|_| self.reloads_within(60)).find(|reloads| !reloads.is_empty()).unwrap()
    }
}

#[test]
fn a_change_is_applied_once_and_the_same_content_is_no_change() {
    let mut watched = Watched::new();
    watched.write("main.toml", MAIN);
    assert_eq!(watched.reloads_within(60), [""; 0]);
    watched.write("rates.toml", "[models.m]\nfps = 7\n");
    assert_eq!(watched.reloads_within(1), [""; 0]);
    assert_eq!(watched.reloads_within(2), ["Some(7.0)"]);
    assert_eq!(watched.reloads_within(60), [""; 0]);
}

#[test]
fn a_valid_half_is_not_applied_while_its_writer_has_the_file_open() {
    for is_made_anew in [false, true] {
        let mut watched = Watched::new();
        if is_made_anew {
            std::fs::remove_file(watched.path("rates.toml")).unwrap();
        }
        let mut file = File::create(watched.path("rates.toml")).unwrap();
        file.write_all(b"[models.m]\n").unwrap();
        assert_eq!(watched.reloads_within(600), [""; 0]);
        assert!(watched.watch.pending_change().unwrap().contains("rates.toml is being written"));
        file.write_all(b"fps = 3\n").unwrap();
        drop(file);
        assert_eq!(watched.next_reloads(), ["Some(3.0)"]);
    }
}

#[test]
fn a_file_that_is_cut_off_is_refused_and_one_with_no_last_line_break_is_waited_for() {
    for half in ["", "[models.m]\nfps = 1", "models.m.fps = 2"] {
        let mut watched = Watched::new();
        watched.write("rates.toml", half);
        let reloads = watched.reloads_within(600);
        assert!(reloads.len() == 1 && reloads[0].contains("rates.toml is empty, or ends in the middle"), "{reloads:?}");
        watched.write("rates.toml", "[models.m]\nfps = 15\n");
        assert_eq!(watched.reloads_within(3), ["Some(15.0)"]);
    }
    let mut watched = Watched::new();
    watched.write("rates.toml", "[models.m]\nfps = 2");
    assert_eq!(watched.reloads_within(8), [""; 0]);
    assert_eq!(watched.reloads_within(3), ["Some(2.0)"]);
}

#[test]
fn a_file_that_is_named_before_it_arrives_is_applied_when_it_does() {
    let mut watched = Watched::new();
    watched.write("main.toml", &MAIN.replace("rates.toml", "late.toml"));
    let reloads = watched.reloads_within(60);
    assert!(reloads.len() == 1 && reloads[0].contains("late.toml"), "{reloads:?}");
    watched.write("late.toml", "[models.m]\nfps = 4\n");
    assert_eq!(watched.reloads_within(3), ["Some(4.0)"]);
    watched.write("rates.toml", "no longer included");
    assert_eq!(watched.reloads_within(60), [""; 0]);
}

#[test]
fn a_file_that_is_included_while_it_is_being_written_is_waited_for() {
    let mut watched = Watched::new();
    let mut file = File::create(watched.path("new.toml")).unwrap();
    file.write_all(b"[models.m]\nfps = 1\n").unwrap();
    assert_eq!(watched.reloads_within(5), [""; 0]);
    watched.write("main.toml", &MAIN.replace("rates.toml", "new.toml"));
    assert_eq!(watched.reloads_within(600), [""; 0]);
}

#[test]
fn a_file_whose_time_has_been_set_holds_no_other_change_up() {
    let mut watched = Watched::new();
    let status = std::process::Command::new("touch").arg("-cm").arg(watched.path("main.toml")).status();
    assert!(status.unwrap().success());
    watched.write("rates.toml", "[models.m]\nfps = 7\n");
    assert_eq!(watched.next_reloads(), ["Some(7.0)"]);
}
