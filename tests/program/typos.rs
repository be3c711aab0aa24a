//! `status CONFIG` and `events CONFIG`, while the file of a running appliance has a mistake in it.

use crate::support::*;

/// An appliance with a token, whose history holds a crossing.
struct Gate {
    project: Project,
    running: Running,
    port: u16,
    config: String,
}

impl Gate {
    fn start() -> Self {
        let project = Project::new();
        let port = free_port();
        write_scene(&project);
        project.write("token", "hunter2\n");
        let config = format!(
            "name = 'gate'\nstate_dir = 'state'\n[runtime]\nbackend = 'cpu'\n\
             [cameras.front]\nsource = 'walk'\nfps = 10\nrealtime = false\n[cameras.idle]\nsource = 'test://'\n\
             [models.idle]\nsim_ms = 1\nfps = 1\ncamera = 'idle'\n\
             {WALKER}camera = 'front'\n[models.m.lines.gate]\nfrom = [0.5, 1]\nto = [0.5, 0]\n[history]\n\
             [http]\nlisten = '127.0.0.1:{port}'\ntoken_file = 'token'\n"
        );
        project.write("tasuki.toml", &config);
        let mut running = project.appliance();
        running.wait_for_messages("event", "camera_ended", 1);
        let gate = Self { project, running, port, config };
        wait_for("the crossing in the history", || (gate.crossings().messages().len() == 1).then_some(()));
        gate
    }

    fn edit(&self, right: &str, wrong: &str) {
        assert!(self.config.contains(right), "{right}");
        self.project.write("tasuki.toml", self.config.replacen(right, wrong, 1));
    }

    #[track_caller]
    fn crossings(&self) -> Running {
        self.project.run(&["events", "tasuki.toml", "--event", "line_cross", "--json"], 0)
    }

    #[track_caller]
    fn assert_both_answer(&self, mistake: &str) {
        let status = self.project.run(&["status", "tasuki.toml", "--json"], 0);
        assert_eq!(status.messages()[0]["boot"], self.running.messages()[0]["boot"], "{mistake}");
        status.assert_logged(&["tasuki.toml:", "asked all the same"]);
        assert!(!status.log().contains("hunter2"));
        assert_eq!(self.crossings().messages().len(), 1, "{mistake}");
    }
}

#[test]
fn status_and_events_answer_whatever_the_mistake_in_the_file() {
    let gate = Gate::start();
    assert_eq!(gate.project.run(&["status", "tasuki.toml"], 0).log(), "");
    let listen = format!("'127.0.0.1:{}'", gate.port);
    let mistakes = [
        // Unknown keys.
        ("name = 'gate'", "name = 'gate'\ncolour = 'red'"),
        ("fps = 10", "fsp = 10"),
        ("[history]", "[histroy]"),
        ("[http]", "[http]\ntimeout = 5"),
        // Bad values and missing files.
        ("fps = 10", "fps = -1"),
        ("'cpu'", "'cup'"),
        ("walker.onnx", "absent.onnx"),
        ("'gate'", "'the gate'"),
        // Text that is not TOML.
        ("fps = 10", "fps = ten"),
        ("from = [0.5, 1]", "from = [0.5, 1"),
        ("'cpu'", "'''cpu'"),
        ("[runtime]", "[runtime"),
        ("[history]", "[history]\n[history]"),
        // Mistakes in the very lines that say where the appliance is.
        ("name =", "nmae ="),
        ("state_dir", "statedir"),
        ("state_dir", "folder"),
        ("'state'", "“state”"),
        ("state_dir = 'state'\n[runtime]", "[runtime]\nstate_dir = 'state'"),
        ("[http]", "[htpp]"),
        ("[http]", "[http"),
        ("[http]", "http]"),
        ("[http]", "[[http]]"),
        ("[http]\n", ""),
        ("listen =", "lisen ="),
        ("listen =", "address ="),
        ("listen =", "listen:"),
        (&listen, listen.trim_matches('\'')),
        ("127.0.0.1", "127.0.0"),
        ("token_file", "tokenfile"),
        ("token_file", "token"),
        ("'token'", "'token"),
    ];
    for (right, wrong) in mistakes {
        gate.edit(right, wrong);
        gate.assert_both_answer(wrong);
    }
    gate.project.write("tasuki.toml", [b"# caf\xe9\n", gate.config.as_bytes()].concat());
    gate.assert_both_answer("a comment in Latin-1");
}

#[test]
fn an_answer_that_may_be_another_appliance_s_is_refused_or_comes_with_a_warning() {
    let gate = Gate::start();
    let status = |expected| gate.project.run(&["status", "tasuki.toml"], expected);

    let of_the_yard = gate.config.replacen("'gate'", "'yard'", 1);
    gate.project.write("tasuki.toml", &of_the_yard);
    status(0).assert_logged(&["is called gate, which is not the file's name"]);
    gate.project.write("tasuki.toml", of_the_yard.replace("listen", "lisen"));
    let refused = status(2);
    refused.assert_logged(&["is called gate, so it is another one", "--address"]);
    assert_eq!(refused.output(), "");

    gate.edit("listen", "lisen");
    status(0).assert_logged(&[&format!("taken to mean the appliance gate at 127.0.0.1:{}", gate.port)]);
    gate.edit(&format!(":{}", gate.port), ":port");
    status(2).assert_logged(&["does not say where the appliance listens", "--address"]);
    gate.project.run(&["status", "tasuki.toml", "--address", &format!("127.0.0.1:{}", gate.port)], 0);

    // The default state folder now has a history too, which must not be read in place of the right one.
    gate.project.shell("mkdir tasuki; cp state/history.sqlite tasuki");
    gate.edit("state_dir = 'state'", "stat_dir = 'absent'");
    let events = gate.project.run(&["events", "tasuki.toml"], 2);
    events.assert_logged(&["stat_dir", "state folder is taken to be", "there is no history"]);
}
