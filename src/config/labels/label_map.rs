//! TensorFlow's label map: `item { id: 1 name: "cat" }` for each class, in Protobuf's text format.

use crate::error::{Result, refuse};

/// Whether a line that starts with `item` and goes on like this opens an item.
pub fn opens_item(rest: &str) -> bool {
    rest.trim_start_matches([' ', ':']).starts_with('{')
}

#[derive(PartialEq)]
enum Token {
    Open,
    Close,
    Word(String),
}

#[derive(Default)]
struct MapEntry {
    id: Option<usize>,
    name: Option<String>,
    /// COCO's map has a code as `name`, and the word here.
    display_name: Option<String>,
}

pub fn parse(text: &str) -> Result<Vec<(usize, String)>> {
    let mut tokens = tokens(text)?.into_iter().peekable();
    let mut pairs = Vec::new();
    let mut item = MapEntry::default();
    let mut depth = 0_usize;
    while let Some(token) = tokens.next() {
        match token {
            Token::Open => depth += 1,
            Token::Close if depth == 1 => {
                let MapEntry { id, name, display_name } = std::mem::take(&mut item);
                match id.zip(display_name.or(name)) {
                    Some(pair) => pairs.push(pair),
                    None => refuse!("item {} of the label map lacks an `id` or a `name`", pairs.len() + 1),
                }
                depth = 0;
            }
            Token::Close => depth = depth.saturating_sub(1),
            // Keypoints have ids and names of their own, one level down.
            Token::Word(key) if depth == 1 => {
                let Some(Token::Word(value)) = tokens.next_if(|next| matches!(next, Token::Word(_))) else { continue };
                match &*key {
                    "id" => item.id = value.parse().ok(),
                    "name" => item.name = Some(value),
                    "display_name" => item.display_name = Some(value),
                    _ => {}
                }
            }
            Token::Word(_) => {}
        }
    }
    if depth > 0 {
        refuse!("the label map ends inside an item");
    }
    Ok(pairs)
}

fn tokens(text: &str) -> Result<Vec<Token>> {
    let mut tokens = Vec::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '#' => rest.find('\n').unwrap_or(rest.len()),
            '{' | '}' => {
                tokens.push(if first == '{' { Token::Open } else { Token::Close });
                1
            }
            '"' | '\'' => {
                let (word, length) = quoted(rest.as_bytes())?;
                tokens.push(Token::Word(word));
                length
            }
            _ if is_word_letter(first) => {
                let length = rest.find(|letter| !is_word_letter(letter)).unwrap_or(rest.len());
                tokens.push(Token::Word(rest[..length].into()));
                length
            }
            _ => first.len_utf8(),
        };
        rest = &rest[length..];
    }
    Ok(tokens)
}

fn is_word_letter(letter: char) -> bool {
    letter.is_alphanumeric() || "_-.".contains(letter)
}

/// The string at the start, and its length with both quotes. Protobuf writes each byte beyond ASCII in octal.
fn quoted(text: &[u8]) -> Result<(String, usize)> {
    let mut bytes = Vec::new();
    let mut at = 1;
    loop {
        let (byte, length) = match text[at..] {
            [end, ..] if end == text[0] => return Ok((String::from_utf8_lossy(&bytes).into(), at + 1)),
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', ..] => {
                ((high - b'0') * 64 + (middle - b'0') * 8 + (low - b'0'), 4)
            }
            [b'\\', escaped, ..] => (escaped, 2),
            [] | [b'\n', ..] => refuse!("a name in the label map lacks its closing quote"),
            [plain, ..] => (plain, 1),
        };
        bytes.push(byte);
        at += length;
    }
}
