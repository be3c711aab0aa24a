use std::time::UNIX_EPOCH;

use super::*;

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const YEAR: i64 = 365 * DAY;
/// This is in 2040, so that a clock that is ten years behind is still set.
const START: i64 = 70 * YEAR;
const WRONG_BY: [i64; 5] = [-START, -10 * YEAR, -90 * DAY, 90 * DAY, 10 * YEAR];

/// A machine with a database. All times are in seconds.
struct Machine {
    database: Connection,
    max_age: Option<Duration>,
    boots: usize,
    machine_boot: &'static str,
    uptime: i64,
    true_time: i64,
    clock_error: i64,
}

impl Machine {
    fn new(max_age: i64) -> Self {
        let machine = Self {
            database: Connection::open_in_memory().unwrap(),
            max_age: Some(Duration::from_secs(max_age as u64)),
            boots: 0,
            machine_boot: "first",
            uptime: 20,
            true_time: START,
            clock_error: 0,
        };
        open(&machine.database, None, &machine.clocks()).unwrap();
        machine
    }

    fn clocks(&self) -> Clocks {
        let wall = at(self.true_time + self.clock_error);
        Clocks {
            machine_boot: self.machine_boot,
            uptime: Duration::from_secs(self.uptime as u64),
            wall: wall_clock::is_plausible(wall).then_some(wall),
        }
    }

    fn add(&self, id: i64) {
        note(&self.database, id..=id, self.max_age, &self.clocks()).unwrap();
    }

    fn expired(&self) -> Option<i64> {
        expired(&self.database, self.max_age, &self.clocks()).unwrap()
    }

    /// Returns what has expired after that time.
    fn run(&mut self, seconds: i64) -> Option<i64> {
        self.expired();
        self.uptime += seconds;
        self.true_time += seconds;
        self.expired()
    }

    fn switch_off_for(&mut self, seconds: i64) {
        self.boots += 1;
        self.machine_boot = self.boots.to_string().leak();
        self.uptime = 20;
        self.true_time += seconds;
    }
}

fn at(seconds: i64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(seconds as u64)
}

#[test]
fn rows_expire_on_time_whatever_the_wall_clock_does() {
    for max_age in [4, 30 * DAY] {
        for (error_before, error_after) in
            WRONG_BY.into_iter().flat_map(|error| [(0, error), (error, 0), (error, error)])
        {
            let mut machine = Machine::new(max_age);
            machine.clock_error = error_before;
            machine.add(1);
            machine.run(max_age / 2);
            machine.add(2);
            machine.clock_error = error_after;
            assert_eq!(machine.run(max_age / 2 - 1), None);
            assert_eq!(machine.run(1), Some(1));
            forget(&machine.database, 1).unwrap();
            assert_eq!(machine.run(max_age / 2 - 1), None);
            assert_eq!(machine.run(1), Some(2));
        }
    }
}

#[test]
fn time_for_which_the_machine_was_off_counts_once_the_clock_has_held() {
    for first_error in [0, -START, 90 * DAY, 10 * YEAR] {
        let mut machine = Machine::new(30 * DAY);
        machine.add(1);
        machine.run(10 * DAY);
        machine.add(2);
        machine.switch_off_for(25 * DAY);
        machine.clock_error = first_error;
        machine.add(3);
        assert_eq!(machine.run(5 * MINUTE), None);
        machine.clock_error = 0;
        assert_eq!(machine.run(50 * MINUTE), None);
        assert_eq!(machine.run(10 * MINUTE), Some(1), "{first_error}");
        assert_eq!(machine.run(4 * DAY), Some(1));
        assert_eq!(machine.run(DAY), Some(2));
        assert_eq!(machine.run(24 * DAY), Some(2));
    }
}

#[test]
fn a_boot_with_a_wrong_clock_ages_nothing_and_nor_does_the_next_with_a_right_one() {
    // A clock that is months ahead from a boot on, and stays so, cannot be told from months of downtime.
    for error in [-START, -10 * YEAR, -90 * DAY, 10 * YEAR] {
        let mut machine = Machine::new(30 * DAY);
        machine.add(1);
        for clock_error in [error, error, 0] {
            machine.switch_off_for(MINUTE);
            machine.clock_error = clock_error;
            assert_eq!(machine.run(DAY), None, "{error}");
        }
        machine.switch_off_for(28 * DAY);
        assert_eq!(machine.run(2 * HOUR), Some(1), "{error}");
    }
}

#[test]
fn a_step_just_before_or_after_a_boot_ages_nothing() {
    for error in WRONG_BY {
        let mut machine = Machine::new(30 * DAY);
        machine.add(1);
        machine.clock_error = error;
        machine.run(MINUTE);
        machine.switch_off_for(MINUTE);
        machine.clock_error = 0;
        // Within the first day, months ahead cannot be told from what NTP does to a clock that stood still.
        machine.run(if error == 90 * DAY { DAY } else { MINUTE });
        machine.clock_error = error;
        assert_eq!(machine.run(DAY), None, "{error}");
    }
}

#[test]
fn a_clock_that_goes_on_from_the_shutdown_gives_the_downtime_once_its_step_has_held() {
    for time_to_step in [MINUTE, 5 * HOUR] {
        let mut machine = Machine::new(30 * DAY);
        machine.add(1);
        machine.run(10 * DAY);
        machine.add(2);
        machine.clock_error = -25 * DAY;
        // The step must not count for both boots.
        for break_time in [25 * DAY, 0] {
            machine.switch_off_for(break_time);
            assert_eq!(machine.run(time_to_step), None);
        }
        for excursion in [90 * DAY, 10 * YEAR] {
            machine.clock_error = excursion;
            assert_eq!(machine.run(59 * MINUTE), None);
            machine.clock_error = -25 * DAY;
            assert_eq!(machine.run(2 * HOUR), None);
        }
        machine.clock_error = 0;
        assert_eq!(machine.run(59 * MINUTE), None);
        assert_eq!(machine.run(MINUTE), Some(1));
        machine.clock_error = 90 * DAY;
        assert_eq!(machine.run(4 * DAY), Some(1));
        assert_eq!(machine.run(DAY), Some(2));
    }
}

#[test]
fn a_machine_that_is_only_ever_on_for_minutes_still_ages_its_rows() {
    for (clock_error, max_age, boots) in [(0, 30 * DAY, 30..=34), (-START, 4 * HOUR, 12..=12)] {
        let mut machine = Machine::new(max_age);
        machine.clock_error = clock_error;
        machine.add(1);
        while machine.run(20 * MINUTE + 1).is_none() && machine.boots < 100 {
            machine.switch_off_for(DAY - 20 * MINUTE);
            machine.clock_error = if clock_error == 0 { 0 } else { -machine.true_time };
        }
        assert!(boots.contains(&(machine.boots + 1)), "{}", machine.boots);
    }
}

#[test]
fn it_writes_little_and_keeps_few_marks() {
    let mut machine = Machine::new(30 * DAY);
    let changes_in_an_hour = |machine: &mut Machine| {
        let before = machine.database.total_changes();
        for _ in 0..360 {
            machine.run(10);
        }
        machine.database.total_changes() - before
    };
    assert_eq!(changes_in_an_hour(&mut machine), 0);
    for id in 1..=200 {
        machine.add(id);
        machine.run(MINUTE);
    }
    assert_eq!(changes_in_an_hour(&mut machine), 6);
    assert_eq!(super::super::number(&machine.database, "SELECT count(*) FROM age_marks").unwrap(), 4);
}

#[test]
fn ids_may_start_again() {
    let mut machine = Machine::new(HOUR);
    machine.add(5);
    assert_eq!(machine.run(HOUR), Some(5));
    note(&machine.database, 1..=9, machine.max_age, &machine.clocks()).unwrap();
    assert_eq!(machine.run(HOUR - 1), None);
    assert_eq!(machine.run(1), Some(9));
}

#[test]
fn rows_from_before_count_as_new_until_their_dates_are_believed() {
    let mut machine = Machine::new(30 * DAY);
    open(&machine.database, Some(50), &machine.clocks()).unwrap();
    for (last_id, age) in [(10, START), (20, 31 * DAY), (30, 29 * DAY), (40, 90 * DAY), (50, -YEAR)] {
        note_dates(&machine.database, last_id, at(START - age), &machine.clocks()).unwrap();
    }
    assert_eq!(machine.run(59 * MINUTE), None);
    assert_eq!(machine.run(MINUTE), Some(20));
    assert_eq!(machine.run(DAY), Some(40));
    assert_eq!(machine.run(29 * DAY), Some(50));
}
