//! What to say about a word that is not among those allowed: the one that was probably meant, or else all of them.

/// No name is longer than this, and the comparison takes quadratic time.
const MAX_LETTERS: usize = 128;
/// This is enough for the keys of any table.
const MAX_LISTED: usize = 50;

/// Returns the choice that `word` is a slip of the keyboard away from, if there is one.
pub fn nearest<'a>(word: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = letters_of(word);
    let likeness = |choice: &str| {
        let choice = letters_of(choice);
        strsim::jaro_winkler(&word, &choice) + strsim::normalized_damerau_levenshtein(&word, &choice)
    };
    let close = choices.into_iter().filter(|choice| is_close(&word, &letters_of(choice)));
    close.max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

/// Returns a sentence, with no full stop, that names the nearest choice, or lists the choices if none is near.
pub fn hint<'a>(word: &str, choices: impl IntoIterator<Item = &'a str>) -> String {
    let choices: Vec<&str> = choices.into_iter().filter(|choice| !choice.is_empty()).collect();
    match nearest(word, choices.iter().copied()) {
        Some(nearest) => format!("The nearest is {nearest:?}"),
        None if choices.is_empty() => "There are none".into(),
        None => format!("The choices are {}", listed(&choices)),
    }
}

/// As `hint`, for the keys of a table.
pub fn key_hint(word: &str, keys: &[&str]) -> String {
    match nearest(word, keys.iter().copied()) {
        Some(nearest) => format!("The nearest is `{nearest}`"),
        None => format!("It takes {}", listed(keys)),
    }
}

fn listed(choices: &[&str]) -> String {
    match choices.split_at_checked(MAX_LISTED) {
        Some((first, rest)) if !rest.is_empty() => format!("{}, and {} more", first.join(", "), rest.len()),
        _ => choices.join(", "),
    }
}

/// Letter case, and the way in which words are joined, do not count as differences.
fn letters_of(word: &str) -> String {
    let letters = word.chars().filter(|letter| !['_', '-', ' '].contains(letter));
    letters.flat_map(char::to_lowercase).take(MAX_LETTERS).collect()
}

/// Two wrong letters make another word of a short one: `size` is not `resize`, nor `name` `lane`.
fn is_close(a: &str, b: &str) -> bool {
    let [a_length, b_length] = [a, b].map(|word| word.chars().count());
    let allowed = match (a_length.min(b_length), a_length.max(b_length)) {
        (0, _) => return false,
        (_, ..=2) => 0,
        (..=5, _) => 1,
        _ => 2,
    };
    strsim::damerau_levenshtein(a, b) <= allowed
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEYS: [&str; 9] = ["fps", "on", "lane", "resize", "input_size", "threshold", "classes", "color", "std"];

    #[test]
    fn only_a_slip_gets_a_suggestion() {
        let slips = [("fsp", "fps"), ("onn", "on"), ("InputSize", "input_size"), ("tresold", "threshold")];
        for (slip, meant) in slips.into_iter().chain([("colour", "color"), ("clases", "classes")]) {
            assert_eq!(nearest(slip, KEYS), Some(meant), "{slip}");
        }
        for other in ["name", "size", "conf", "id", "in", "max_fps", "batch", "labels", "confidence", "", "_", "猫"] {
            assert_eq!(nearest(other, KEYS), None, "{other}");
        }
    }

    #[test]
    fn without_a_suggestion_the_choices_are_listed_up_to_a_limit() {
        assert_eq!(hint("yard", ["front", "", "back"]), "The choices are front, back");
        assert_eq!(key_hint("host", &["url", "prefix"]), "It takes url, prefix");
        let labels: Vec<String> = (0..1000).map(|number| number.to_string()).collect();
        assert!(hint("helmet", labels.iter().map(String::as_str)).ends_with("48, 49, and 950 more"));
    }
}
