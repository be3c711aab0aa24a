//! Plain words for the common mistakes in TOML.

/// Returns the cause and the remedy of a common mistake, or `None` where the parser's own message says it well enough.
/// `found` is the text that the parser points at, which is empty where it points between two characters.
/// `next` is the character at that place.
pub fn plain_cause(message: &str, found: &str, next: Option<char>) -> Option<&'static str> {
    if found.chars().chain(next).any(|letter| letter.is_whitespace() && !letter.is_ascii()) {
        return Some("the line has a special space, as text that is copied from a web page may. Type plain spaces");
    }
    let problem = message.split(", expected").next().unwrap_or_default();
    match problem {
        "duplicate key" => Some("this key or table has been given before. Join the two, or remove one"),
        "unexpected key or value" if next == Some(',') => {
            Some("a comma follows the value. A list needs [ and ] around it, and a fraction a decimal point")
        }
        "unexpected key or value" => {
            Some("the line goes on after its value or heading. Each key and each [table] needs a line of its own")
        }
        "cannot extend value of type inline table with a dotted key" => {
            Some("this adds to a table that was written with { and }. Put it between those")
        }
        "missing comma between array elements" => Some("a list lacks a comma, or an earlier list lacks its ]"),
        "invalid basic string" | "invalid literal string" if found.is_empty() => {
            Some("the text lacks its closing quote")
        }
        "missing escaped value" | "too few unicode value digits" => {
            Some("a backslash between double quotes begins an escape. Put single quotes around the text")
        }
        "invalid mantissa" => Some("a number needs a digit before its point, and text needs straight quotes around it"),
        // The parser guesses from its first letter what a bare word was meant to be.
        "string values must be quoted" | "invalid boolean" | "invalid float" | "missing opening quote" => {
            Some(cause_of_bare_value(problem, found))
        }
        _ => None,
    }
}

fn cause_of_bare_value(problem: &str, found: &str) -> &'static str {
    let words: Vec<&str> = found.split_whitespace().collect();
    if words.is_empty() && problem == "string values must be quoted" {
        "the key has no value"
    } else if words.len() > 1 && words.iter().all(|word| word.parse::<f64>().is_ok()) {
        "numbers need commas between them"
    } else if found.eq_ignore_ascii_case("true") || found.eq_ignore_ascii_case("false") {
        "true and false are written in lower case"
    } else {
        "text needs straight quotes around it"
    }
}

#[test]
fn invalid_toml_gets_its_true_cause_and_is_not_quoted() {
    for (text, cause) in [
        ("a = 1\na = 2", "given before"),
        ("a = 1, 2", "a comma follows the value"),
        ("a = [1]b = 2", "a line of its own"),
        ("a = { b = 1 }\na.c = 2", "Put it between those"),
        ("a = \"secret", "lacks its closing quote"),
        ("a = \"C:\\secret\"", "a backslash"),
        ("a = secret", "straight quotes"),
        ("a = True", "lower case"),
        ("a =\n", "has no value"),
        ("a =\u{a0}\"secret\"", "a special space"),
        ("a\u{a0}= \"secret\"", "a special space"),
    ] {
        let message = super::sources::Source::generated(text.into()).unwrap().parse().unwrap_err().to_string();
        assert!(message.contains(cause) && !message.contains("secret"), "{text}: {message}");
    }
}
