//! Which GPU each model runs on, and why.

use serde::Serialize;

use crate::error::{Result, refuse};

/// For the CUDA context and TensorRT's libraries, on each GPU that is used.
const CONTEXT_BYTES: u64 = 768 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum DeviceChoice {
    #[default]
    Auto,
    MostFreeMemory,
    LeastBusy,
    /// The model gets an engine on each of these.
    Listed(Vec<usize>),
}

/// A device as it was before this process used it. Its index is its place in the list.
#[derive(Clone, Copy, Debug, Default)]
pub struct DeviceState {
    pub free_bytes: Option<u64>,
    /// The share of its time that other processes take.
    pub busy: f64,
}

pub struct DeviceRequest<'a> {
    pub name: &'a str,
    pub choice: &'a DeviceChoice,
    /// The share of one device's time that it needs.
    pub load: f64,
    pub bytes: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Placement {
    /// There is at least one.
    pub devices: Vec<usize>,
    pub reason: String,
    /// It is not where the configuration asked for it.
    pub fell_back: bool,
}

impl std::fmt::Display for Placement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let devices: Vec<String> = self.devices.iter().map(usize::to_string).collect();
        write!(f, "device {}: {}", devices.join(", "), self.reason)
    }
}

/// Models that name their devices are placed first, and then the others from the heaviest down.
pub fn place(states: &[DeviceState], requests: &[DeviceRequest], may_fall_back: bool) -> Result<Vec<Placement>> {
    let mut devices = states.to_vec();
    let mut order: Vec<usize> = (0..requests.len()).collect();
    let is_free_to_move = |index: usize| !matches!(requests[index].choice, DeviceChoice::Listed(_));
    order.sort_by(|a, b| {
        is_free_to_move(*a).cmp(&is_free_to_move(*b)).then(requests[*b].load.total_cmp(&requests[*a].load))
    });
    let mut placements = vec![Placement::default(); requests.len()];
    for index in order {
        let request = &requests[index];
        let placement = place_one(&devices, request, may_fall_back)?;
        for device in &placement.devices {
            devices[*device].busy += request.load / placement.devices.len() as f64;
            devices[*device].free_bytes = devices[*device].free_bytes.map(|free| free.saturating_sub(request.bytes));
        }
        placements[index] = placement;
    }
    Ok(placements)
}

fn place_one(devices: &[DeviceState], request: &DeviceRequest, may_fall_back: bool) -> Result<Placement> {
    let all = || (0..devices.len()).rev();
    let roomiest = all().max_by_key(|device| devices[*device].free_bytes).unwrap_or(0);
    let idler = |a: &usize, b: &usize| {
        devices[*b].busy.total_cmp(&devices[*a].busy).then(devices[*a].free_bytes.cmp(&devices[*b].free_bytes))
    };
    let has_room =
        |device: &usize| devices[*device].free_bytes.is_none_or(|free| free >= CONTEXT_BYTES + request.bytes);
    let on = |device: usize, why: &str| {
        let DeviceState { free_bytes, busy } = devices[device];
        let free = free_bytes.map_or(String::new(), |free| format!(", with {} MiB free", free >> 20));
        let reason = if devices.len() == 1 {
            "it is the only device".into()
        } else {
            format!("{why} ({:.0}% busy{free})", busy * 100.0)
        };
        Placement { devices: vec![device], reason, fell_back: false }
    };
    Ok(match request.choice {
        DeviceChoice::MostFreeMemory => on(roomiest, "it has the most free memory"),
        DeviceChoice::Auto | DeviceChoice::LeastBusy => match all().filter(has_room).max_by(idler) {
            Some(device) => on(device, "it is the least busy of those with room"),
            None => on(roomiest, "none has room to spare, and it has the most"),
        },
        DeviceChoice::Listed(listed) => {
            let (present, missing): (Vec<usize>, Vec<usize>) =
                listed.iter().partition(|device| **device < devices.len());
            let absence = format!("`device` names {missing:?}, but the back end has only 0 to {}", devices.len() - 1);
            if missing.is_empty() {
                Placement { devices: present, reason: "`device` says so".into(), fell_back: false }
            } else if !may_fall_back {
                refuse!(
                    "model {}: {absence}. Check CUDA_VISIBLE_DEVICES and `tasuki devices`, or set fallback = true",
                    request.name
                );
            } else {
                let devices = match present.is_empty() {
                    true => {
                        place_one(devices, &DeviceRequest { choice: &DeviceChoice::Auto, ..*request }, true)?.devices
                    }
                    false => present,
                };
                Placement { devices, reason: format!("falling back, as {absence}"), fell_back: true }
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use DeviceChoice::*;

    fn devices_for(choices: &[(DeviceChoice, f64)]) -> Vec<Vec<usize>> {
        let gpus = [(100, 0.0), (4000, 0.3), (7000, 0.5), (3000, 0.0)];
        let gpus = gpus.map(|(free, busy): (u64, f64)| DeviceState { free_bytes: Some(free << 20), busy });
        let requests: Vec<_> = choices
            .iter()
            .map(|(choice, load)| DeviceRequest { name: "m", choice, load: *load, bytes: 200 << 20 })
            .collect();
        place(&gpus, &requests, true).unwrap().into_iter().map(|placement| placement.devices).collect()
    }

    #[test]
    fn each_choice_goes_where_it_says_and_auto_spreads_around_a_full_gpu() {
        assert_eq!(devices_for(&[(MostFreeMemory, 0.1), (LeastBusy, 0.1)]), [[2], [3]]);
        assert_eq!(devices_for(&[(Auto, 0.1), (Auto, 0.8), (Auto, 0.4), (Auto, 0.05)]), [[2], [3], [1], [2]]);
        assert_eq!(devices_for(&[(Auto, 0.9), (Listed(vec![3]), 0.6)]), [[1], [3]]);
        assert_eq!(devices_for(&[(Listed(vec![2, 9, 1]), 0.2), (Listed(vec![9]), 0.1)]), [vec![2, 1], vec![3]]);
    }
}
