use crate::config::Config;
use crate::pipeline::Trigger;

const SITE: &str = "
    [cameras.road]
    source = 'test://'
    ground = { picture = [[0, 0], [1, 0], [1, 1], [0, 1]], metres = [[0, 0], [9, 0], [9, 9], [0, 9]] }
    [models.cars]
    sim_ms = 1
    camera = 'all'
    zones.bay = { camera = 'road', polygon = [[0, 0], [0.4, 0], [0.4, 0.4]], classes = ['car'] }
    zones.porch = { camera = 'yard', polygon = [[0, 0], [0.4, 0], [0.4, 0.4]] }
    lines.gate = { camera = 'yard', from = [0.5, 0], to = [0.5, 1] }
    [models.faces]
    sim_ms = 1
    camera = 'road'
    [models.plates]
    sim_ms = 1
    on = 'cars'
    on_classes = ['car']
    [models.plate]
    sim_ms = 1
    on = 'plates'
    [cameras.yard]
    source = 'test://'
";

/// `rest` goes on in the table of the camera `yard`. `file` is written as `file.txt`.
fn load_with(rest: &str, file: &[u8]) -> Result<Config, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("file.txt"), file).unwrap();
    std::fs::write(folder.path().join("a.toml"), format!("{SITE}{rest}")).unwrap();
    Config::load(&folder.path().join("a.toml")).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_refused(table: &str, cases: &[(&str, &str)]) {
    for (lines, expected) in cases {
        let error = load_with(&format!("{table}\n{lines}"), b"\n# hunter2\n").err().unwrap_or_default();
        assert!(error.contains(expected) && !error.contains("hunter2"), "{lines} gave {error:?}");
    }
}

#[test]
fn an_alert_that_could_never_be_raised_is_refused_with_the_remedy() {
    assert_refused(
        "[alerts.a]",
        &[
            ("stays = 1", "needs a `model`: one of cars, faces"),
            ("model = 'plate'\nstays = 1", "Write model = \"cars\", with attribute = \"plate\""),
            ("model = 'faces'\nstays = 1", "Add [models.faces.zones.NAME]"),
            ("model = 'faces'\ncrosses = 'in'", "Add [models.faces.lines.NAME]"),
        ],
    );
    assert_refused(
        "[alerts.a]\nmodel = 'cars'",
        &[
            ("", "Give it `stays`, `more_than`, `crosses` or `faster_than`"),
            ("stays = 1\nmore_than = 2", "Make two alerts"),
            ("stays = 'long'", "`stays` must be a time"),
            ("more_than = 2000", "a whole number from 0 to 1999"),
            ("crosses = 'both'", "one of in, out, any"),
            ("crosses = 'in'\nzone = 'bay'", "`crosses` is for a `line`"),
            ("stays = 1\nline = 'gate'", "`stays` is for a `zone`"),
            ("stays = 1\nzone = 'bey'", "The nearest is \"bay\""),
            ("stays = 1\nzone = 'bay'\ncamera = 'yard'", "has no such zone on its `camera`"),
            ("stays = 1\nzone = 'bay'\nclasses = ['person']", "Add them to the `classes` there"),
            ("faster_than = 30", "a speed with its unit"),
            ("faster_than = '-3m/s'", "a speed with its unit"),
            ("faster_than = '3m/s'\ncamera = []", "at least one"),
            ("faster_than = '3m/s'\nline = 'gate'", "the camera yard has no `ground`"),
            ("stays = 1\nbetween = ['22:00', '25:00']", "two times of day"),
            ("stays = 1\nbetween = ['10pm', '6am']", "two times of day"),
            ("stays = 1\nbetween = '22:00-06:00'", "two times of day"),
            ("stays = 1\nbetween = ['0:00', '24:00']", "For the whole day, leave it out"),
            ("stays = 1\nattribute = 'plate'", "Add `one_of` or `none_of`"),
            ("stays = 1\none_of = ['a']", "needs an `attribute`"),
            ("stays = 1\nattribute = 'plates'\none_of = ['a']", "The nearest is \"plate\""),
            ("stays = 1\nattribute = 'plate'\none_of = ['a']\nnone_of = ['b']", "not both"),
            ("stays = 1\nattribute = 'plate'\none_of = []", "has no values"),
            ("stays = 1\nattribute = 'plate'\none_of = ['--']", "a letter or a digit"),
            ("stays = 1\nattribute = 'plate'\nnone_of = 'file.txt'", "has no values"),
            ("stays = 1\nattribute = 'plate'\nnone_of = 'AB123'", "For a single value, write"),
            ("stays = 1\nattribute = 'plate'\none_of = ['a']\nclasses = ['person']", "`on_classes` leave out"),
        ],
    );
}

#[test]
fn an_alert_that_is_not_narrowed_watches_all_that_it_can() {
    let sites = |lines: &str| {
        let spec = load_with(&format!("[alerts.a]\nmodel = 'cars'\n{lines}"), b"").unwrap().spec;
        let (_, alert) = spec.alerts().next().unwrap();
        (alert.trigger, alert.sites.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
    };
    assert_eq!(sites("stays = '1m'"), (Trigger::Stays(60.0), "the zone bay on road, the zone porch on yard".into()));
    assert_eq!(sites("more_than = 3\nclasses = 'person'"), (Trigger::MoreThan(3), "the zone porch on yard".into()));
    assert_eq!(sites("faster_than = '100 MPH'"), (Trigger::FasterThan(44.704), "all of road".into()));
}

#[test]
fn a_list_is_read_as_editors_and_spreadsheets_save_it() {
    let text = "\u{feff}AD 799-KB\r\n\r\n# staff\r\n\"b xy 123\";Ann # the manager\r\n";
    let utf_16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in [text.as_bytes(), &utf_16] {
        let alert = "[alerts.a]\nmodel = 'cars'\ncrosses = 'in'\nattribute = 'plate'\nnone_of = 'file.txt'";
        let spec = load_with(alert, file).unwrap().spec;
        let filter = spec.models[0].alerts()[0].attribute.as_ref().unwrap();
        let readings = [Some("AD799KB"), Some("B-XY 123"), Some("staff"), Some("AD799K"), None];
        assert_eq!(readings.map(|reading| filter.passes(reading)), [false, false, true, true, true]);
    }
}

#[test]
fn a_scene_or_a_webhook_that_cannot_work_is_refused_and_no_secret_is_quoted() {
    assert_refused(
        "",
        &[
            ("blur = ['faces']", "Add yard to that model's `camera`"),
            (
                "ground = { picture = [[0.45, 0.8], [0.55, 0.8], [1, 1], [0, 1]], metres = [[0, 0], [9, 0], [9, 50], [0, 50]] }\n\
                 [alerts.a]\nmodel = 'cars'\nzone = 'porch'\nfaster_than = '3m/s'",
                "too near the horizon",
            ),
            ("blur = ['face']", "The nearest is \"faces\""),
            ("privacy = [[0, 0], [1, 0], [1, 1], [0, 1]]", "covers all that the model cars sees"),
            ("privacy = [[0, 0], [0.45, 0], [0.45, 0.45], [0, 0.45]]", "covers the zone porch of the model cars"),
            ("ground.picture = [[0, 0], [1, 0], [1, 1], [0, 1]]", "needs `picture` and `metres`"),
            ("ground = { picture = [[0, 0], [1, 0], [1, 1]], metres = [] }", "`picture` has 3 points"),
            (
                "ground = { picture = [[0, 0], [0.5, 0.5], [1, 1], [0, 1]], metres = [[0, 0], [9, 0], [9, 9], [0, 9]] }",
                "lie on one line",
            ),
        ],
    );
    assert_refused(
        "[webhooks.w]",
        &[
            ("", "needs a `url`"),
            ("url = 'ftp://host/hunter2'", "must look like https://host/path"),
            ("url = 'host/hunter2'", "must look like https://host/path"),
            ("url = 'https://user:12/hunter2@host/'", "Write @ as %40"),
            ("url = 'http://host:81/?to=a@b'\nheaders_file = 'Authorization: Bearer hunter2'", "not its content"),
            ("url_file = 'https://host/hunter2'", "the file does not exist"),
            ("url_file = 'file.txt'", "must look like https://host/path"),
            ("url = 'http://host/hunter2'\nca_file = 'file.txt'", "does not start with https://"),
            ("url = 'https://host/?hunter2'\nformat = 'ntfy'", "must end with a topic"),
            ("url = 'https://host/hunter2'\nevents = ['alerts']", "The nearest is \"alert\""),
            ("url = 'https://host/hunter2'\nevents = []", "at least one event"),
        ],
    );
    let error =
        load_with("[webhooks.w]\nurl = 'http://host'\nheaders_file = 'file.txt'", b"A: b\n\nhunter2").unwrap_err();
    assert!(error.contains("file.txt:3: this is no header") && !error.contains("hunter2"), "{error}");
}

#[test]
fn a_cascade_in_blur_stands_for_the_boxes_that_it_looks_within() {
    assert_eq!(load_with("blur = 'plates'", b"").unwrap().spec.scene("yard").blur, ["cars"]);
}
