//! A configuration in several files.

use super::*;
use crate::model::Checksum;

const SITE: &str = "[cameras.front]\nsource = 'test://'\n[models.b]\nsim_ms = 7\nfps = 5\n[models.a]\nsim_ms = 9\n";

/// The first file is the one that is loaded.
fn load(files: &[(&str, &str)]) -> (tempfile::TempDir, Result<Config, String>) {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let config = Config::load(&folder.path().join(files[0].0));
    assert!(config.as_ref().err().is_none_or(Error::is_refusal));
    let shown = |error: Error| error.to_string().replace(&format!("{}/", folder.path().display()), "");
    let config = config.map_err(shown);
    (folder, config)
}

fn rates(files: &[(&str, &str)]) -> Vec<(String, Option<f64>)> {
    load(files).1.unwrap().spec.models.iter().map(|model| (model.name.clone(), model.fps)).collect()
}

#[test]
fn later_files_go_over_earlier_ones_table_by_table_and_the_including_file_over_all() {
    let later = ("later.toml", "\u{feff}[Models.b]\r\nFPS = 6\r\n[Models.a]\r\nfps = 2\r\n[Models.B]\r\nsim_ms = 1");
    let main = "include = ['site.toml', 'later.toml']\n";
    let expected = [("b".into(), Some(6.0)), ("a".into(), Some(2.0)), ("B".into(), None)];
    assert_eq!(rates(&[("box.toml", main), ("site.toml", SITE), later]), expected);
    let own = format!("{main}models.b.fps = 8");
    assert_eq!(rates(&[("box.toml", &own), ("site.toml", SITE), later])[0].1, Some(8.0));
}

#[test]
fn a_file_that_two_others_include_does_not_undo_the_first_of_them() {
    let files = [
        ("box.toml", "include = ['fast.toml', 'other.toml']"),
        ("fast.toml", "include = 'site.toml'\nmodels.b.fps = 9"),
        ("other.toml", "include = ['./site.toml']"),
        ("site.toml", SITE),
    ];
    assert_eq!(rates(&files)[0].1, Some(9.0));
}

#[test]
fn a_path_is_relative_to_the_file_that_has_it_and_a_list_is_replaced_whole() {
    let site = format!("state_dir = 'state'\n{SITE}labels = 'labels.txt'\nclasses = ['cat', 'dog']");
    let main = "include = ['fleet/site.toml']\n[models.a]\nclasses = ['dog']";
    let (folder, config) = load(&[("box.toml", main), ("fleet/site.toml", &site), ("fleet/labels.txt", "cat\ndog")]);
    let config = config.unwrap();
    assert_eq!(config.spec.state_dir, folder.path().join("fleet/state"));
    let alone = load(&[("box.toml", &site.replace("'cat', ", "")), ("labels.txt", "cat\ndog")]).1.unwrap();
    assert_eq!(config.keys.differences(&alone.keys), [""; 0]);

    assert_eq!(config.digests.config_sha256.unwrap(), Checksum::of((site.clone() + main).as_bytes()).to_string());
    let of_site = &config.digests.config_files[folder.path().join("fleet/site.toml").to_str().unwrap()];
    assert_eq!(*of_site, Checksum::of(site.as_bytes()).to_string());
}

#[test]
fn a_mistake_is_named_with_its_own_file_and_line() {
    let main = ("box.toml", "# A box\ninclude = ['site.toml']\n");
    for (site, words) in [
        (format!("{SITE}fsp = 1"), "site.toml:8: unknown key \"fsp\" in [models.a]"),
        (format!("{SITE}classes = [\n3.5]"), "site.toml:9: "),
        (format!("{SITE}fps = 1\nFPS = 2"), "site.toml:9: `FPS` is set twice"),
        (format!("{SITE}fps = "), "site.toml:8: this is not valid TOML"),
        (format!("{SITE}include = ['a.toml']"), "site.toml:8: `include` is in [models.a]. Move it above"),
        ("include = ['absent.toml']".into(), "site.toml:1: cannot include absent.toml: No such file"),
        ("include = ['box.toml']".into(), "circular, since box.toml includes site.toml includes it"),
        ("include = ['site.toml']".into(), "cannot include site.toml: the includes are circular"),
        ("include = ['.']".into(), "it is not a file"),
        ("include = [7]".into(), "site.toml:1: `include` must be a list of files"),
        ("include = ['https://user:secret@example.org/a']".into(), "must be a list of files on this machine"),
        (String::new(), "box.toml:1: the file has no cameras"),
    ] {
        let error = load(&[main, ("site.toml", &site)]).1.unwrap_err();
        assert!(error.contains(words) && !error.contains("secret"), "{site}: {error}");
    }
}

#[test]
fn a_table_that_one_file_spells_in_two_ways_is_refused_and_not_lost() {
    let main = ("box.toml", "include = ['site.toml']\n[Models.c]\nsim_ms = 1\n[models.d]\nsim_ms = 1");
    assert_eq!(load(&[main, ("site.toml", SITE)]).1.unwrap_err(), "box.toml:4: `models` is set twice. Remove one");
}

#[test]
fn includes_that_are_too_deep_or_too_many_are_refused_by_name() {
    let load_numbered = |texts: Vec<String>| {
        let names: Vec<String> = (0..texts.len()).map(|number| format!("{number}.toml")).collect();
        load(&names.iter().zip(&texts).map(|(name, text)| (&**name, &**text)).collect::<Vec<_>>()).1.map(drop)
    };
    let chain =
        |depth: usize| (1..=depth).map(|next| format!("include = '{next}.toml'")).chain([SITE.into()]).collect();
    assert_eq!(load_numbered(chain(8)), Ok(()));
    assert!(
        load_numbered(chain(9)).unwrap_err().starts_with("8.toml:1: cannot include 9.toml: includes may be 8 deep")
    );

    let fan = |count: usize| {
        let names: Vec<String> = (1..=count).map(|number| format!("{number}.toml")).collect();
        [vec![format!("include = {names:?}")], vec![SITE.into(); count]].concat()
    };
    assert_eq!(load_numbered(fan(64)), Ok(()));
    assert!(load_numbered(fan(65)).unwrap_err().contains("cannot include 65.toml"));
}

#[test]
fn the_appliance_is_found_through_its_includes_also_while_one_has_a_mistake() {
    for mistake in ["", "fps = ["] {
        let main =
            format!("include = [\n  'absent.toml',\n  'fleet/site.toml',\n]\n[http]\nlisten = '[::1]:9001'\n{mistake}");
        let site = "include = '../box.toml'\nstate_dir = 'state'\n[http]\nlisten = '[::1]:9000'\ntoken_file = 'token'";
        let (folder, _) = load(&[("box.toml", &main), ("fleet/site.toml", site), ("fleet/token", "hunter2")]);
        let config = LenientConfig::read(&folder.path().join("box.toml")).unwrap();
        let addresses = config.addresses().unwrap();
        assert!(addresses.len() == 1 && addresses[0].value.port() == 9001 && !addresses[0].is_guess);
        assert_eq!(config.token().unwrap().0, "hunter2");
        assert_eq!(config.state_dir().unwrap().value, folder.path().join("fleet/state"));
    }
}
