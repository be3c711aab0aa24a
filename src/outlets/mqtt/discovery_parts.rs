//! Spreads Home Assistant's components over as many messages as a broker's limit makes necessary.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

/// Each component's settings, by its key.
pub type Components = Map<String, Value>;

/// Which message each component is in. Those in the first, number 0, are left out.
pub type Places = BTreeMap<String, usize>;

/// What was announced before.
pub struct Earlier<'a> {
    /// Each component's platform, by its key.
    pub platforms: &'a BTreeMap<String, String>,
    pub places: &'a Places,
}

pub fn size_of(key: &str, settings: &Value) -> usize {
    json!({key: settings}).to_string().len()
}

fn place_of(key: &str, places: &Places) -> usize {
    places.get(key).copied().unwrap_or(0)
}

/// `room` is the bytes that one message has for components. Each stays where it was while it fits
/// there, since one that moves is removed and added again.
pub fn place(components: &Components, earlier: &Earlier, room: usize) -> Places {
    let mut used = BTreeMap::<usize, usize>::new();
    let mut places = Places::new();
    let mut unplaced = Vec::new();
    let mut put = |key: &String, part: usize, size: usize| {
        let used = used.entry(part).or_default();
        let fits = *used == 0 || *used + size <= room;
        if fits {
            *used += size;
            places.insert(key.clone(), part);
        }
        fits
    };
    for (key, settings) in components {
        let size = size_of(key, settings);
        let has_stayed = earlier.platforms.contains_key(key) && put(key, place_of(key, earlier.places), size);
        if !has_stayed {
            unplaced.push((key, size));
        }
    }
    for (key, size) in unplaced {
        let mut part = 0;
        while !put(key, part, size) {
            part += 1;
        }
    }
    places.retain(|_, part| *part > 0);
    places
}

/// The messages to send, in order, each with its number. All removals come first, so that no
/// component is in two at once. One with no components clears its topic.
pub fn messages(components: &Components, places: &Places, earlier: &Earlier, room: usize) -> Vec<(usize, Components)> {
    let parts: BTreeSet<usize> = places.values().chain(earlier.places.values()).copied().chain([0]).collect();
    let mut removals = Vec::new();
    let mut configurations = Vec::new();
    for part in parts {
        let is_here = |key: &String| components.contains_key(key) && place_of(key, places) == part;
        let here: Components = components
            .iter()
            .filter(|(key, _)| is_here(key))
            .map(|(key, settings)| (key.clone(), settings.clone()))
            .collect();
        let gone = earlier.platforms.iter().filter(|(key, _)| place_of(key, earlier.places) == part && !is_here(key));
        // A component with only its platform is one to remove.
        let mut stubs: Components = gone.map(|(key, platform)| (key.clone(), json!({"platform": platform}))).collect();
        // Where it is all one message, the others are repeated in it, as Home Assistant's manual shows.
        if !stubs.is_empty() && places.is_empty() && earlier.places.is_empty() {
            stubs.extend(here.clone());
        }
        removals.extend(chunks(stubs, room).into_iter().map(|chunk| (part, chunk)));
        configurations.push((part, here));
    }
    removals.extend(configurations);
    removals
}

fn chunks(components: Components, room: usize) -> Vec<Components> {
    let mut chunks = Vec::<Components>::new();
    let mut used = 0;
    for (key, settings) in components {
        let size = size_of(&key, &settings);
        match chunks.last_mut() {
            Some(chunk) if used + size <= room => {
                chunk.insert(key, settings);
                used += size;
            }
            _ => {
                chunks.push(Components::from_iter([(key, settings)]));
                used = size;
            }
        }
    }
    chunks
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sensors(keys: &str) -> Components {
        keys.chars().map(|key| (key.into(), json!({"platform": "sensor", "name": "x".repeat(60)}))).collect()
    }

    #[test]
    fn components_keep_their_places_and_are_removed_from_their_own_message() {
        let nothing = Earlier { platforms: &BTreeMap::new(), places: &Places::new() };
        let room = 200;
        let first = place(&sensors("abcde"), &nothing, room);
        assert_eq!(json!(first), json!({"c": 1, "d": 1, "e": 2}));

        let platforms = "abcde".chars().map(|key| (key.into(), "sensor".into())).collect();
        let earlier = Earlier { platforms: &platforms, places: &first };
        let now = sensors("zacd");
        let second = place(&now, &earlier, room);
        let keys =
            |(part, components): (usize, Components)| (part, components.keys().map(String::as_str).collect::<String>());
        let sent: Vec<_> = messages(&now, &second, &earlier, room).into_iter().map(keys).collect();
        assert_eq!(json!(sent), json!([[0, "b"], [2, "e"], [0, "za"], [1, "cd"], [2, ""]]));
    }
}
