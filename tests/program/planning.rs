//! `plan`, `bench`, `build` and `--trace`. What they measure is left to the benchmarks.

use serde_json::Value;

use crate::support::*;

const HEAVY_AND_LIGHT: &str = "[models.light]\nsim_ms = 8\nfps = 30\n[models.heavy]\nsim_ms = 120\nfps = 5\n";

#[test]
fn plan_cuts_the_heavy_model_and_draws_the_turns() {
    let project = Project::new();
    project.configure("auto", HEAVY_AND_LIGHT);
    let plan = project.run(&["plan", "tasuki.toml", "--json", "--svg", "turns.svg"], 0).messages().remove(0);
    let figure = |mode: &str, model: &str, name: &str| plan["modes"][mode]["models"][model][name].as_f64().unwrap();
    assert!(plan["fits"] == true && plan["modes"]["processes"]["simulated"] == true, "{plan}");
    assert!(figure("paced", "heavy", "slices") > 4.0 && figure("round-robin", "heavy", "slices") == 1.0);
    assert!((figure("paced", "light", "fps") - 30.0).abs() < 0.15 && figure("paced", "light", "jitter_p99_ms") < 8.4);
    assert!(figure("round-robin", "light", "fps") <= 20.1 && figure("free", "light", "jitter_p99_ms") > 20.0);
    assert!(std::fs::read_to_string(project.path("turns.svg")).unwrap().matches("<rect").count() > 20);
    let text = project.run(&["plan", "tasuki.toml"], 0).output();
    assert!(
        ["The rates fit", "free (simulated)", "processes (simulated)", "▒", "█"]
            .iter()
            .all(|phrase| text.contains(phrase)),
        "{text}"
    );
}

#[test]
fn plan_exits_3_and_says_what_to_change() {
    let project = Project::new();
    let cases = [
        (format!("{HEAVY_AND_LIGHT}slices = 1"), "set slices = 6 or more on heavy"),
        (HEAVY_AND_LIGHT.replace("fps = 5", "fps = 10"), "lower light to 18."),
        ("[models.m]\nsim_ms = 1\nfps = 100".into(), "its camera gives 30"),
        ("[models.m]\nsim_ms = 60000\nfps = 1000".into(), "at most 95% can be promised"),
    ];
    for (models, advice) in cases {
        project.configure("sim", &models);
        let plan = project.run(&["plan", "tasuki.toml", "--json"], 3).messages().remove(0);
        assert!(plan["fits"] == false && plan["advice"].to_string().contains(advice), "{plan}");
    }
}

#[test]
fn following_the_advice_on_overload_makes_the_rates_fit() {
    let project = Project::new();
    project.configure("sim", &HEAVY_AND_LIGHT.replace("fps = 5", "fps = 10"));
    let plan = project.run(&["plan", "tasuki.toml", "--json"], 3).messages().remove(0);
    let advice = plan["advice"].to_string();

    let mut tables = String::new();
    for (model, sim_ms) in [("light", 8), ("heavy", 120)] {
        let suggested = plan["suggested"][model].as_object().unwrap();
        assert!(advice.contains(&format!("{model} to {} FPS", suggested["fps"].as_f64().unwrap())), "{plan}");
        tables += &format!("[models.{model}]\nsim_ms = {sim_ms}\n");
        for (key, value) in suggested {
            tables += &format!("{key} = {value}\n");
        }
    }
    project.configure("sim", &tables);
    let plan = project.report("plan");
    // Any rates that are low enough would fit, so the advice must also leave little of the device unused.
    assert!(plan["fits"] == true && plan["utilization"].as_f64() > Some(0.85), "{plan}");
}

#[test]
fn the_trace_has_every_slice_and_no_two_turns_overlap() {
    let project = Project::new();
    project.configure("sim", &format!("{HEAVY_AND_LIGHT}slices = 6"));
    let mut running = project.start(&["run", "tasuki.toml", "--print", "--trace", "trace.json"]);
    running.wait_for_results("heavy", 3);
    running.terminate();
    let trace: Vec<Value> = serde_json::from_slice(&std::fs::read(project.path("trace.json")).unwrap()).unwrap();
    let mut turns: Vec<&Value> = trace.iter().filter(|event| event["ph"] == "X").collect();
    let time = |turn: &Value, field: &str| turn[field].as_f64().unwrap();
    turns.sort_by(|a, b| time(a, "ts").total_cmp(&time(b, "ts")));
    assert!(turns.windows(2).all(|pair| time(pair[0], "ts") + time(pair[0], "dur") <= time(pair[1], "ts") + 0.2));
    let slices: Vec<_> =
        turns.iter().filter(|turn| turn["name"] == "heavy").map(|turn| &turn["args"]["slice"]).take(8).collect();
    assert_eq!(slices, [1, 2, 3, 4, 5, 6, 1, 2]);
}

#[test]
fn after_build_a_start_builds_and_measures_nothing() {
    let mut project = Project::new();
    let standin = Standin::install(&mut project, "8.2.1");
    project.write("mean.onnx", MeanColor::default().onnx());
    project.configure("tensorrt", &format!("{}fps = 5\nslices = 2", MeanColor::TABLE));
    assert!(project.run(&["build", "tasuki.toml"], 0).output().contains("tensorrt"));
    assert_eq!(Standin::details(&standin.take_clean_calls(), "build").len(), 2);
    project.run(&["run", "tasuki.toml", "--duration", "0.2"], 0);
    let calls = standin.take_clean_calls();
    assert!(Standin::details(&calls, "build").is_empty());
    assert_eq!(
        calls.iter().filter(|call| call.name == "enqueue" && !call.thread.starts_with("model")).count(),
        4,
        "two runs of two slices: one warms up, and one captures the graphs"
    );
}

#[test]
fn bench_runs_synthetic_kernels_in_every_mode_and_in_really_separate_processes() {
    let mut project = Project::new();
    let standin = Standin::install(&mut project, "8.2.1");
    project.configure("auto", "[models.a]\nsim_ms = 20\nfps = 5\n[models.b]\nsim_ms = 5\nfps = 5");
    let bench = project
        .run(&["bench", "tasuki.toml", "--synthetic", "--duration", "1", "--json", "--svg", "fps.svg"], 0)
        .messages()
        .remove(0);
    let modes = bench["modes"].as_object().unwrap();
    assert_eq!(modes.keys().collect::<Vec<_>>(), ["paced", "round-robin", "free", "processes"]);
    assert!(
        modes.values().all(|mode| mode["simulated"] == false && mode["models"]["b"]["fps"].as_f64() > Some(0.0)),
        "{bench}"
    );
    assert!(modes["processes"]["memory_mb"].as_f64() > modes["paced"]["memory_mb"].as_f64());
    assert!(std::fs::read_to_string(project.path("fps.svg")).unwrap().contains("round-robin"));

    let calls = standin.take_clean_calls();
    let launches = calls.iter().filter(|call| call.detail == "burn" && call.thread.starts_with("model"));
    assert_eq!(launches.map(|call| call.process).collect::<std::collections::HashSet<_>>().len(), 3 + 2);
    assert!(Standin::details(&calls, "createInferRuntime").is_empty(), "the driver alone");
}
