use super::*;

const BASE: &str = "[cameras.front]\nsource = \"test://\"\n[models.b]\nsim_ms = 70\n";

fn load(bytes: impl AsRef<[u8]>) -> Result<Config, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("gate.toml"), bytes).unwrap();
    Config::load(&folder.path().join("gate.toml")).map_err(|error| {
        assert_eq!(error.exit_status(), 2);
        error.to_string()
    })
}

#[test]
fn mistakes_are_named_with_their_line_and_the_nearest_choice() {
    let cases = [
        ("treshold = 0.5", ":5: unknown key \"treshold\" in [models.b]. The nearest is `threshold`"),
        ("decoder = \"yolo8\"", "The nearest is \"yolov8\""),
        ("camera = \"frnt\"", ":5: there is no camera \"frnt\". The nearest is \"front\""),
        ("catalog = \"resnet-18\"", "The nearest is \"resnet18\""),
        ("fps = 0", ":5: `fps` must be a number from 0.001 to 1000, not 0"),
        ("fps = nan", "`fps` must be a number"),
        ("fps = 1\nFPS = 2", ":6: `FPS` is set twice"),
        ("slices = 65", "\"auto\" or a whole number from 1 to 64"),
        ("crop = 87.5", ":5: `crop` must be a number from 0.01 to 1, not 87.5"),
        ("crop = 0.9\nresize = \"stretch\"", ":5: `crop` is for `resize = \"crop\"`"),
        ("resize = \"height\"\ncentred = true", ":6: `centred` is for `resize = \"letterbox\"`"),
        ("smoothing = \"bicubik\"", "The nearest is \"bicubic\""),
        ("std = [1, 0, 1]", "`std` must be a number from 0.001"),
        ("file = \"absent.onnx\"", "absent.onnx does not exist"),
        ("file = \"hf://a/b/../../c.onnx\"", "hf://owner/repo/file.onnx"),
        ("lane = \"express\"", ":3: [models.b] is on the express lane with no `fps`"),
        ("device = [0, 0]", "with none twice"),
        ("device = \"least_bussy\"", "The nearest is \"least-busy\""),
        ("on = \"b\"", ":5: `on` goes in a loop: b on b"),
        ("on = \"c\"\n[models.c]\nsim_ms = 1\non = \"b\"", "loop: b on c on b"),
        ("on = \"x\"", "there is no model \"x\""),
        ("snapshots = [\"cross\"]", "there is no event \"cross\""),
        ("snapshots = [\"zone_leave\"]", ":5: this model has no zone, so zone_leave never happens"),
        ("snapshots = [\"line_cross\"]\nzones.z.polygon = [[0, 0], [1, 1], [1, 0]]", ":5: this model has no line"),
        ("[models.b.zones.z]\npolygon = [[0, 0], [1, 1]]", ":6: the polygon has 2 different points"),
        ("[models.b.zones.z]\npolygon = [[0, 0], [1, 1], [1, 0], [0, 1]]", ":6: the polygon crosses itself"),
        ("[models.b.zones.z]\npolygon = [[0, 0], [1, 1], [640, 0]]", "from 0 to 1, not 640. A point is in fractions"),
        ("[models.b.zones.z]\npolygn = 1", "in [models.b.zones.z]. The nearest is `polygon`"),
        ("[models.b.zones.z]\nlabels = [\"car\"]", "unknown key \"labels\" in [models.b.zones.z]. It takes "),
        ("[models.b.lines.l]\nlabels = [\"car\"]", "unknown key \"labels\" in [models.b.lines.l]. It takes "),
        ("[models.b.lines.\"a b\"]\nfrom = [0, 0]", "the name \"a b\" cannot go into a topic"),
        ("[models.b.lines.l]\nfrom = [0, 0]\nto = [0, 0]", "[models.b.lines.l] needs two different points"),
        ("position = \"middle\"", ":5: `position` must be one of bottom, centre, center, not \"middle\""),
        ("lost_after = \"soon\"", ":5: `lost_after` must be a time from \"100ms\" to \"1day\", not \"soon\""),
        ("lost_after = -1", "`lost_after` must be a time"),
        ("cameras = [\"front\"]", "To say which cameras the model watches, use `camera`"),
        ("[models.b.cameras.frnt]", ":5: [models.b.cameras.frnt] is for a camera that this model does not watch"),
        ("[models.b.cameras.front]\n[models.b.cameras.Front]", ":6: [models.b.cameras.Front] is the second table"),
        ("[models.b.cameras.front]\npositon = 1", "in [models.b.cameras.front]. The nearest is `position`"),
        ("[models.c]\nsim_ms = 1\non = \"b\"\nlost_after = 5", ":8: `lost_after` is for a model that has tracks of"),
        ("[models.c]\nsim_ms = 1\non = \"b\"\ncameras.front = {}", "runs `on` another. Give it to that one"),
        ("camera = []\nserve = {}\nposition = \"centre\"", ":7: `position` is for a model on a camera"),
        ("fps = 0.09\nlines.l = { from = [0, 0], to = [1, 1] }", ":5: the line l of the model b would count nothing"),
        ("maxfps = 5", "The nearest is `max_fps`"),
        ("cameras.front.tile = 5", "The nearest is `tiles`"),
        ("max_fps = 5", ":5: `max_fps` needs an `fps`"),
        ("cameras.Front.max_fps = 5", ":5: `max_fps` needs an `fps`"),
        ("fps = 6\nmax_fps = 5", ":6: `max_fps` is 5, which is under the 6 that `fps` promises. Raise `max_fps`"),
        ("fps = 6\ncameras.front.max_fps = 5", ":6: `max_fps` is 5 on the camera front, which is under the 6"),
        ("fps = 1\nmax_fps = 5\ncameras.front.fps = 6", "Raise `max_fps` to 6 or more for that camera"),
        ("cameras.front = { fps = 6, max_fps = 5 }", "`max_fps` is 5 on the camera front"),
        ("fps = 1\nmax_fps = 5\nlane = 'express'", ":6: `max_fps` is not for a model with lane"),
        ("fps = 1\nmax_fps = 5\n[runtime]\npolicy = 'free'", ":6: `max_fps` needs policy = \"paced\""),
        (
            "[models.c]\nsim_ms = 1\non = 'b'\nfps = 1\nmax_fps = 5",
            ":9: `max_fps` is for a model that takes a camera's",
        ),
        ("[models.c]\nsim_ms = 1\non = 'b'\ntiles = 'auto'", ":8: `tiles` is for a model that takes a camera's"),
        ("camera = []\nserve = {}\nregion = [0, 0, 1, 1]", ":7: `region` is for a model on a camera"),
        ("cameras.front.threshold = 50", ":5: `threshold` must be a number from 0 to 1"),
        ("region = [0.5, 0, 1.2, 1]", ":5: `region` reaches outside the frame, to 1.2. Give its left"),
        ("region = [-0.1, 0, 1, 1]", "`region` reaches outside the frame, to -0.1"),
        ("region = [900, 300, 1668, 876]", "in fractions of the frame, not in pixels"),
        ("region = [0.5, 0, 0.5, 1]", "`region` is empty: its right edge, 0.5, must be greater than its left"),
        ("cameras.front.region = [0, 1, 1, 0]", "`region` is empty: its bottom edge, 0, must be greater than its top"),
        ("region = [[0, 0], [1, 1]]", "`region` must be [left, top, right, bottom]"),
        ("region = [0, 0, 1, nan]", "`region` must be [left, top, right, bottom]"),
        ("tiles = [9, 8]", ":5: `tiles` asks for 9 × 8 tiles, and the limit is 64"),
        ("tiles = [1e18, 1e18]", "and the limit is 64"),
        ("tiles = [0, 2]", "with 1 to 64 tiles in all, not this array. For no tiles, give [1, 1]"),
        ("tiles = 4", "`tiles` must be \"auto\" or [columns, rows]"),
        ("ignore = [0, 0, 0.5, 0.5]", ":5: `ignore` must be a list of polygons"),
        ("ignore = [[[0, 0], [1, 1]]]", "in `ignore`, the polygon has 2 different points"),
        ("ignore = [[[0, 0], [1, 1], [1, 0], [0, 1]]]", "in `ignore`, the polygon crosses itself"),
        ("ignore = [[[0, 0], [640, 0], [0, 480]]]", "`ignore` must be a number from 0 to 1, not 640"),
        ("region = [0, 0, 0.4, 0.4]\nignore = [[0, 0], [1, 0], [0, 1]]", "`ignore` covers all that it sees there"),
        (
            "region = [0, 0, 0.4, 0.4]\nzones.z.polygon = [[1, 0], [1, 1], [0, 1]]",
            ":6: the zone z lies wholly outside the model's `region` on the camera front",
        ),
        ("region = [0, 0, 0.4, 0.4]\nlines.l = { from = [1, 0], to = [0, 1] }", "the line l lies wholly outside"),
        (
            "ignore = [[1, 0], [1, 1], [0, 1]]\nzones.z.polygon = [[1, 0], [1, 1], [0, 1]]",
            "the zone z lies wholly in what the model ignores",
        ),
        (
            "ignore = [[[0, 0], [0.6, 0], [0, 1]], [[1, 0], [0.4, 0], [1, 1]]]\nlines.l = { from = [0, 0.1], to = [1, 0.1] }",
            "the line l lies wholly in what the model ignores",
        ),
        (
            "fps = 5\ncameras.front.fps = 0.05\nlines.l = { from = [0, 0], to = [1, 1] }",
            "its `fps` on the camera front",
        ),
        ("fps = 0.01\nmax_fps = 0.05\nlines.l = { from = [0, 0], to = [1, 1] }", "Raise its `max_fps`"),
        ("[runtime]\nmemory_limit = \"170%\"", "a share such as \"70%\""),
        ("[http]\nlisten = \"0.0.0.0:8420\"", "needs a `token_file`"),
        ("[mqtt]\nurl = \"mqtt://h\"\nca_file = \"gate.toml\"", "does not start with mqtts://"),
        ("[mqtt]\nurl = \"mqtts://h\"\nca_file = \"gate.toml\"", "has no certificate in PEM form"),
        ("[mqtt]\nurl = \"mqtt://h\"\nspool_limit = 256", "a size of 64 KiB or more"),
        ("fps = ten", ":5: this is not valid TOML"),
        ("[models.c]\nsim_ms = 0", ":6: `sim_ms` must be a number from 0.01 to 60000"),
        ("[models.c]\nfps = 1", ":5: [models.c] needs a `file`"),
        ("[models.\"a/#\"]\nsim_ms = 1", ":5: the name \"a/#\" cannot go into a topic"),
        ("[cameras.back]\nsource = \"test://\"", "needs a `camera`: one of front, back"),
        (
            "[runtime]\npolicy = \"pace\"",
            ":6: `policy` must be one of paced, round-robin, free, not \"pace\". The nearest is \"paced\"",
        ),
        ("camera = []", "a list of at least one name with none twice"),
        ("camera = [\"front\", \"Front\"]", "with none twice"),
        (
            "camera = \"all\"\nlines.l = { from = [0, 0], to = [1, 1] }\n[cameras.back]\nsource = \"test://\"",
            "[models.b.lines.l] needs a `camera`, since its model has several: front, back",
        ),
        (
            "camera = \"front\"\nlines.l = { camera = \"back\", from = [0, 0], to = [1, 1] }\n[cameras.back]\nsource = \"test://\"",
            "there is no camera of this model called \"back\"",
        ),
        ("[mqqt]", "The nearest is `mqtt`"),
        ("[mqtt]\nurl = \"mqtt://h\"\nprefix = \"a/#\"", ":7: `prefix` must be a topic"),
    ];
    for (line, expected) in cases {
        let error = load(format!("{BASE}{line}\n")).unwrap_err();
        assert!(error.contains("gate.toml:") && error.contains(expected), "{line}: {error}");
    }
}

#[test]
fn a_word_that_is_near_nothing_gets_the_choices_and_no_suggestion() {
    let cases = [
        ("confidence = 0.5", "threshold, iou"),
        ("name = 'x'", "It takes file, "),
        ("size = 640", "input_size"),
        ("[models.b.zones.z]\nlabels = ['car']", "classes"),
        ("[logging]", "runtime, cameras, models"),
        ("[mqtt]\nhost = 'h'", "It takes url, "),
        ("priority = 'urgent'", "one of high, normal, low"),
        ("camera = 'yard'", "The choices are front"),
        ("[models.b.cameras.yard]", "The choices are front"),
        ("catalog = 'mobilenet'", "resnet18"),
        ("[cameras.c]\nsource = 'onvif://c'", "rtsp://, rtsps://"),
    ];
    for (line, expected) in cases {
        let error = load(format!("{BASE}{line}\n")).unwrap_err();
        assert!(error.contains(expected) && !error.contains("nearest"), "{line}: {error}");
    }
}

#[test]
fn a_cameras_own_keys_replace_the_models_one_by_one_and_only_lost_after_asks_for_tracks() {
    use crate::vision::{BoxPoint, TrackSettings};

    let model = |keys: &str| {
        let text = format!("[cameras.back]\nsource = 'test://'\n{BASE}camera = 'all'\n{keys}");
        load(text).unwrap().spec.models.remove(0)
    };
    let both = model("position = 'Center'\nlost_after = '2 min'\ncameras.Back.lost_after = 1.5");
    for (camera, seconds) in [("front", 120.0), ("back", 1.5)] {
        assert_eq!(
            both.track_settings(camera),
            TrackSettings { position: BoxPoint::Centre, lost_after: Some(seconds), is_rate_varying: false }
        );
    }
    assert_eq!(model("").track_settings("front"), TrackSettings::default());
    let keys = ["position = 'centre'", "lost_after = 5", "cameras.back.lost_after = 5"];
    assert_eq!(keys.map(|key| model(key).tracking.is_some()), [false, true, true]);
}

fn on_two_cameras(keys: &str) -> Spec {
    load(format!("[cameras.back]\nsource = 'test://'\n{BASE}camera = 'all'\n{keys}")).unwrap().spec
}

#[test]
fn a_camera_can_replace_or_undo_each_of_the_models_settings() {
    use crate::vision::{Tiles, Tiling};

    let spec = on_two_cameras(
        "fps = 1\nmax_fps = 15\nthreshold = 0.5\nregion = [0.5, 0, 1, 1]\ntiles = 'Auto'\nignore = [[1, 0], [1, 1], [0.9, 0]]\n\
         [models.b.cameras.back]\nfps = 20\nmax_fps = 20\nthreshold = 0.25\nregion = [0, 0, 1, 1]\ntiles = [1, 1]\nignore = []",
    );
    let model = &spec.models[0];
    let settings = |camera| (model.fps_on(camera), model.max_fps_on(camera), model.threshold_on(camera));
    assert_eq!(settings("front"), (Some(1.0), Some(15.0), Some(0.5)));
    assert_eq!(settings("back"), (Some(20.0), Some(20.0), Some(0.25)));
    let ignore = vec![vec![[1.0, 0.0], [1.0, 1.0], [0.9, 0.0]]];
    assert_eq!(
        model.tiling_on("front"),
        Tiling { region: Some([0.5, 0.0, 1.0, 1.0]), tiles: Some(Tiles::Auto), ignore }
    );
    assert_eq!(model.tiling_on("back"), Tiling::default());
    assert!(model.check_fps(15.0).is_ok());
    assert!(model.check_fps(16.0).unwrap_err().to_string().contains("above the `max_fps` of 15"));
}

#[test]
fn what_can_count_at_some_rate_and_in_some_part_is_accepted() {
    let line = "lines.l = { camera = 'back', from = [0, 0.5], to = [1, 0.5] }";
    for keys in [
        "fps = 0.01\nmax_fps = 5",
        "fps = 0.01\ncameras.back.fps = 5",
        "max_fps = 5\ncameras.back.fps = 1\ncameras.front.fps = 2",
        "lane = 'express'\ncameras.back.fps = 1\ncameras.front.fps = 2",
        "region = [0.499, 0.4, 0.501, 0.6]\nzones.z = { camera = 'back', polygon = [[0, 0], [1, 0], [0.5, 1]] }",
        "cameras.front.region = [0, 0, 1, 0.4]",
        "ignore = [[0, 0], [0.95, 0], [0.95, 1], [0, 1]]",
    ] {
        assert!(on_two_cameras(&format!("{line}\n{keys}")).models[0].tracking.is_some());
    }
}

#[test]
fn only_rates_and_the_number_of_tiles_are_other_work() {
    let is_same = |before: &str, after: &str| {
        on_two_cameras(&format!("fps = 1\n{before}")).asks_for_same_work(&on_two_cameras(&format!("fps = 1\n{after}")))
    };
    for keys in
        ["region = [0, 0, 1, 0.5]", "ignore = [[0, 0], [1, 0], [0, 1]]", "tiles = [1, 1]", "cameras.back.fps = 1"]
    {
        assert!(is_same("", keys), "{keys}");
    }
    for keys in ["max_fps = 2", "cameras.back.fps = 2", "cameras.back.tiles = [2, 1]"] {
        assert!(!is_same("", keys), "{keys}");
    }
    assert!(!is_same("tiles = 'auto'", "tiles = 'auto'\nregion = [0, 0, 1, 0.5]"));
}

#[test]
fn a_slow_camera_is_refused_only_a_line_of_its_own() {
    let with_line_on = |camera: &str| {
        let line = format!("lines.l = {{ camera = '{camera}', from = [0, 0], to = [1, 1] }}");
        load(format!("[cameras.back]\nsource = 'test://'\nfps = 0.05\n{BASE}camera = 'all'\n{line}"))
    };
    assert!(with_line_on("front").is_ok());
    assert!(with_line_on("back").unwrap_err().contains("Raise the rate of the camera back"));
}

#[test]
fn health_is_a_flag_or_a_list_of_causes_and_is_refused_for_a_recording() {
    use crate::vision::Impairment::{Covered, Frozen, Moved};
    let health = |keys: &str| {
        let config = load(format!("[cameras.front]\nsource = 'push://'\n{keys}\n[models.b]\nsim_ms = 70\n"));
        config.map(|config| config.spec.cameras[0].health.clone())
    };
    assert_eq!(health(""), Ok(None));
    assert_eq!(health("health = true"), Ok(Some(vec![Frozen, Covered, Moved])));
    assert_eq!(health("health = false\nrealtime = false"), Ok(Some(Vec::new())));
    assert_eq!(health("health = ['covered', 'frozen']"), Ok(Some(vec![Covered, Frozen])));
    assert!(health("health = ['blurred']").unwrap_err().contains(":3: `health` must be true, false, or a list"));
    assert!(health("health = true\nrealtime = false").unwrap_err().contains("Remove one"));
}

#[test]
fn no_error_shows_a_password() {
    for url in ["\"mqtt://u:hunter2@h\"", "\"http://u:hunter2@h\"", "mqtt://u:hunter2@h", "\"mqtt://u:hunter2@h"] {
        assert!(!load(format!("{BASE}[mqtt]\nurl = {url}\n")).unwrap_err().contains("hunter2"));
    }
    for camera in ["[cameras]\na = 'rtsp://c/password=hunter2'", "[cameras.a]\nsource = 'rtsp:/c/password=hunter2'"] {
        assert!(!load(camera).unwrap_err().contains("hunter2"));
    }
}

#[test]
fn a_file_as_windows_saves_it_reads_like_a_clean_one() {
    let clean = format!("{BASE}fps = 10\nslices = 2\npriority = \"high\"\nlabels = [\"é\"]\n[models.a]\nsim_ms = 1\n");
    let untidy = clean
        .replace("10", "10.0")
        .replace("= 2", "= 2.0")
        .replace("high", "High")
        .replace("fps", "FPS")
        .replace('\n', "\r\n");
    let utf16 =
        |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{untidy}").encode_utf16().flat_map(unit).collect::<Vec<u8>>();
    let expected = load(&clean).unwrap();
    assert_eq!(expected.spec.models.iter().map(|model| &*model.name).collect::<String>(), "ba", "the file's order");
    for bytes in [format!("\u{feff}{untidy}").into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        assert_eq!(load(bytes).unwrap().spec, expected.spec);
    }
}

#[test]
fn a_camera_that_is_called_all_is_still_that_one_camera() {
    let config = load(format!("{BASE}camera = 'all'\n[cameras.all]\nsource = 'test://'")).unwrap();
    assert_eq!(config.spec.models[0].cameras, ["all"]);
}

#[test]
fn limits_are_named() {
    let models: String = (0..64).map(|index| format!("[models.m{index}]\nsim_ms = 1\n")).collect();
    assert!(load(format!("{BASE}{models}")).unwrap_err().contains("there are 65 models, and the limit is 64"));
    assert!(load(format!("{BASE}#{}", " ".repeat(1 << 20))).unwrap_err().contains("limit of 1 MiB"));
    let cameras: String = (0..32).map(|index| format!("[cameras.c{index}]\nsource = 'test://'\n")).collect();
    let on_all =
        |count| (0..count).map(|index| format!("[models.m{index}]\nsim_ms = 1\ncamera = 'all'\n")).collect::<String>();
    assert!(load(cameras.clone() + &on_all(8)).is_ok());
    assert!(load(cameras + &on_all(9)).unwrap_err().contains("[models.m8] takes the file past the limit of 256"));
    assert!(load("").unwrap_err().contains("has no cameras"));
}
