//! Fuzzes the one of `tasuki::TARGETS` that TARGET names, and puts its seed in the folder CORPUS.

#![no_main]

use std::sync::LazyLock;

static RUN: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    let [name, corpus] = ["TARGET", "CORPUS"].map(|variable| std::env::var(variable).expect("scripts/fuzz sets it"));
    let target = tasuki::TARGETS.into_iter().find(|target| target.name == name).expect("there is no such target");
    std::fs::write(format!("{corpus}/seed"), (target.seed)()).expect("the corpus can be written");
    target.run
});

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&RUN), |bytes: &[u8]| RUN(bytes));
