//! `username`, with `password_file` or `password_env`, for a broker or a camera.

use super::table::Table;
use super::text::read_text;
use super::value::Value;
use crate::error::Result;
use crate::util::secret::Secret;

pub const KEYS: [&str; 3] = ["username", "password_file", "password_env"];

pub struct Credentials {
    pub username: Option<String>,
    pub password: Option<Secret>,
}

pub fn read(table: &Table) -> Result<Credentials> {
    let username = table.read("username", |value| value.text().map(String::from))?;
    let password = match (table.get("password_file"), table.get("password_env")) {
        (Some(_), Some(both)) => return Err(both.error("there is a `password_file` too. Remove one")),
        (Some(file), None) => Some(read_text(&file.file_of_secrets()?)?.trim_end_matches('\n').into()),
        (None, Some(variable)) => Some(from_environment(variable)?),
        (None, None) => None,
    };
    if password.is_some() && username.is_none() {
        return Err(table.error("has a password but no `username`. Add one"));
    }
    Ok(Credentials { username, password: password.map(Secret) })
}

fn from_environment(variable: &Value) -> Result<String> {
    // The value is not quoted in the error: it may be the password itself, put there by mistake.
    let unset = "the variable that `password_env` names is not set. Set it, or use `password_file`";
    std::env::var(variable.text()?).map_err(|_| variable.error(unset))
}
