//! Messages as JSON text.

pub fn to_json(message: &impl serde::Serialize) -> String {
    serde_json::to_string(message).expect("messages have only text for keys")
}
