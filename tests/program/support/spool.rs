//! An appliance whose spool a test has filled.

use super::{HTTP, Project, free_port};

/// Configures an appliance that publishes no result, and gives it an empty spool. `lines` go after its `[mqtt]`.
pub fn idle_appliance(port: u16, lines: &str) -> Project {
    let project = Project::new();
    let configure = |port| {
        let mqtt = format!("[mqtt]\nurl = 'mqtt://127.0.0.1:{port}'\n{lines}");
        project.configure("sim", &format!("[models.m]\nsim_ms = 1\npublish = 'none'\n{HTTP}{mqtt}"));
    };
    configure(free_port());
    project.run(&["run", "tasuki.toml", "--duration", "0.01"], 0);
    configure(port);
    project
}

/// Adds messages to the table `results` or `events`, after all that the spool has.
pub fn fill_spool(project: &Project, table: &str, topic: &str, payloads: &[String]) {
    let mut spool = rusqlite::Connection::open(project.path("state/spool.sqlite")).unwrap();
    let transaction = spool.transaction().unwrap();
    let last = "SELECT ifnull(max(number), 0) FROM (SELECT number FROM results UNION ALL SELECT number FROM events)";
    let last: i64 = transaction.query_row(last, [], |row| row.get(0)).unwrap();
    for (number, payload) in (last + 1..).zip(payloads) {
        let insert = format!("INSERT INTO {table} VALUES (?, ?, ?)");
        transaction.execute(&insert, rusqlite::params![number, topic, payload.as_bytes()]).unwrap();
    }
    transaction.commit().unwrap();
}
