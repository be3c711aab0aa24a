//! "Did you mean …?"

pub fn nearest<'a>(word: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // The comparison is quadratic, and no name is longer than this.
    let word: String = word.to_lowercase().chars().take(64).collect();
    let likeness = |choice: &str| {
        let choice = choice.to_lowercase();
        strsim::jaro_winkler(&word, &choice) + strsim::normalized_damerau_levenshtein(&word, &choice)
    };
    choices.into_iter().filter(|choice| !choice.is_empty()).max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}
