//! Reads a line of tegrastats. Its fields come, go and change order from board to board and from
//! release to release, so they are known by their shape, and what is not understood is skipped.

use super::Reading;

/// A sensor that is switched off reads -256 °C.
pub const COLDEST_REAL: f64 = -200.0;
pub const MAX_LINE_BYTES: u64 = 64 << 10;

/// `None` if the line has no reading in it.
pub fn parse(line: &str) -> Option<Reading> {
    let mut reading = Reading::default();
    let words: Vec<&str> = line.split_whitespace().collect();
    for (index, word) in words.iter().enumerate() {
        let value = words.get(index + 1).copied().unwrap_or_default();
        match (&*word.to_ascii_uppercase(), value) {
            ("RAM", _) if value.ends_with("MB") => {
                (reading.ram_used_mb, reading.ram_total_mb) = pair(value, "MB").unzip()
            }
            ("SWAP", _) if value.ends_with("MB") => reading.swap_used_mb = pair(value, "MB").map(|(used, _)| used),
            ("CPU", _) if value.starts_with('[') => {
                reading.cpu_load_pct =
                    value[1..].split_once(']').map(|(cores, _)| cores.split(',').map(percent).collect());
            }
            ("GR3D_FREQ" | "GR3D", _) => (reading.gpu_load_pct, reading.gpu_mhz) = (percent(value), megahertz(value)),
            ("EMC_FREQ" | "EMC", _) => reading.emc_load_pct = percent(value),
            _ if is_name(word) => reading.power_mw.extend(pair(value, "mW").map(|(now, _)| (word.to_string(), now))),
            _ => reading.temps_c.extend(temperature(word)),
        }
    }
    (reading != Reading::default()).then_some(Reading { source: "tegrastats".into(), ..reading })
}

fn is_name(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_alphabetic())
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}

/// `12/34`, each with or without the unit, and at times followed by a third number.
fn pair(value: &str, unit: &str) -> Option<(u64, u64)> {
    let mut numbers = value.split('/').map(|number| number.strip_suffix(unit).unwrap_or(number).parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

fn percent(value: &str) -> Option<u64> {
    value.split_once('%')?.0.parse().ok()
}

/// `0%@306`, or one clock for each cluster: `0%@[305,305]`.
fn megahertz(value: &str) -> Option<u64> {
    value.split_once('@')?.1.trim_matches(['[', ']']).split(',').filter_map(|clock| clock.parse().ok()).max()
}

/// `GPU@41.5C`, or `gpu@41.8C/41.8C`.
fn temperature(word: &str) -> Option<(String, f64)> {
    let (name, values) = word.split_once('@').filter(|(name, _)| is_name(name))?;
    let degrees: f64 = values.split('/').next()?.strip_suffix('C')?.parse().ok()?;
    (degrees.is_finite() && degrees > COLDEST_REAL).then(|| (name.into(), degrees))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const UNSEEN: &str = "01-02-2030 10:00:00 NEW 7% IRAM 0/252kB(lfb 252kB) CPU [off,9%@10] npu@41.8C/45C dead@-256C VDD_X 5mW/6mW/7mW CPU 3/4 RAM 1/2MB";

    #[test]
    fn goes_by_shape_on_a_board_that_it_has_never_seen() {
        let reading = json!(parse(UNSEEN));
        assert_eq!(reading["temps_c"], json!({"npu": 41.8}));
        assert_eq!(reading["power_mw"], json!({"CPU": 3, "VDD_X": 5}));
        assert_eq!(reading["cpu_load_pct"], json!([null, 9]));
        assert_eq!((&reading["ram_used_mb"], &reading["gpu_load_pct"]), (&json!(1), &Value::Null));
        assert_eq!(parse("Error: another instance is running"), None);
    }

    #[test]
    fn any_fields_in_any_order_and_style_are_read_back() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..2000 {
            let mut expected = Reading { source: "tegrastats".into(), ..Reading::default() };
            let used = random.u64(..99_999);
            let load = random.u64(..=100);
            expected.ram_used_mb = Some(used);
            expected.ram_total_mb = Some(99_999);
            expected.gpu_load_pct = Some(load);
            let mut fields =
                vec![format!("RAM {used}/99999MB (lfb 5x4MB)"), format!("GR3D_FREQ {load}%"), "NVDEC 268".into()];
            for _ in 0..random.usize(..8) {
                let name: String = (0..12).map(|_| random.alphabetic()).collect();
                let degrees = f64::from(random.i32(-400..1200)) / 10.0;
                let power = random.u64(..60_000);
                let unit = if random.bool() { "mW" } else { "" };
                fields.extend([format!("{name}@{degrees}C"), format!("{name} {power}{unit}/1{unit}")]);
                expected.temps_c.insert(name.clone(), degrees);
                expected.power_mw.insert(name, power);
            }
            random.shuffle(&mut fields);
            assert_eq!(parse(&fields.join(" ")), Some(expected));
        }
    }

    #[test]
    fn mangled_lines_give_no_panic_and_no_impossible_number() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..20_000 {
            let mut letters: Vec<char> = UNSEEN.chars().collect();
            for _ in 0..6 {
                let at = random.usize(..letters.len());
                letters[at] = random.choice("[]@%/, C-e9é".chars().collect::<Vec<_>>()).unwrap();
            }
            let line: String = letters[..random.usize(..letters.len())].iter().collect();
            assert!(parse(&line).unwrap_or_default().temps_c.values().all(|degrees| degrees.is_finite()));
        }
    }
}
