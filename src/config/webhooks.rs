//! `[webhooks.NAME]`. No error quotes an address or a header.

use super::table::Table;
use super::text::read_text;
use super::value::Value;
use crate::error::Result;
use crate::outlets::{Endpoint, WebhookFormat, WebhookSettings};
use crate::pipeline::Event;
use crate::util::tls;
use crate::vision::Happening;

const MAX_WEBHOOKS: usize = 16;
const DEFAULT_SPOOL_LIMIT: u64 = 64 << 20;
const KEYS: [&str; 7] = ["url", "url_file", "headers_file", "ca_file", "events", "format", "spool_limit"];

pub fn read(root: &Table) -> Result<Vec<WebhookSettings>> {
    let tables = root.named_tables("webhooks", &KEYS, MAX_WEBHOOKS)?;
    tables.into_iter().map(|(name, table)| read_webhook(name, &table)).collect()
}

fn read_webhook(name: String, table: &Table) -> Result<WebhookSettings> {
    let mut endpoint = read_address(table)?;
    table.read("headers_file", |value| add_headers(value, &mut endpoint))?;
    let authorities = |value: &Value| {
        if !endpoint.is_encrypted() {
            return Err(value.error("`ca_file` is for TLS, but the address does not start with https://. Change one"));
        }
        tls::certificates(&value.existing_path()?).map_err(|error| value.error(error))
    };
    let formats = [("json", WebhookFormat::Json), ("ntfy", WebhookFormat::Ntfy)];
    let format = table.read("format", |value| value.choice(&formats))?.unwrap_or(WebhookFormat::Json);
    if format == WebhookFormat::Ntfy && !endpoint.has_path() {
        return Err(table.error("is for ntfy, so its address must end with a topic, as in https://ntfy.sh/TOPIC"));
    }
    Ok(WebhookSettings {
        name,
        authorities: table.read("ca_file", authorities)?,
        events: table.read("events", events)?.unwrap_or(vec!["alert"]),
        format,
        spool_limit: table.read("spool_limit", |value| value.size(64 << 10))?.unwrap_or(DEFAULT_SPOOL_LIMIT),
        endpoint,
    })
}

fn read_address(table: &Table) -> Result<Endpoint> {
    match (table.get("url"), table.get("url_file")) {
        (Some(_), Some(both)) => Err(both.error("there is a `url` too. Remove one")),
        (Some(url), None) => Endpoint::parse(url.text()?).map_err(|error| url.error(error)),
        (None, Some(file)) => {
            let path = file.file_of_secrets()?;
            Endpoint::parse(read_text(&path)?.trim()).map_err(|error| file.error(error.about(path.display())))
        }
        (None, None) => Err(table.error("needs a `url`, or a `url_file` that has one in it")),
    }
}

fn add_headers(value: &Value, endpoint: &mut Endpoint) -> Result<()> {
    const MAX_HEADERS: usize = 64;
    let path = value.file_of_secrets()?;
    let text = read_text(&path)?;
    let lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    if lines.clone().count() > MAX_HEADERS {
        return Err(value.error(format!("{} has more than the limit of {MAX_HEADERS} headers", path.display())));
    }
    for (number, line) in lines {
        endpoint.add_header(line).map_err(|error| error.about(format!("{}:{number}", path.display())))?;
    }
    Ok(())
}

fn events(value: &Value) -> Result<Vec<&'static str>> {
    let names = [&Event::OTHER_NAMES[..], &Happening::NAMES].concat();
    if value.items().is_empty() {
        return Err(value.wrong("at least one event's name, such as [\"alert\"]"));
    }
    value.list(|item| Ok(names[item.one_of("event", names.iter().copied())?]))
}
