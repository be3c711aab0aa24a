//! `[models.NAME.serve]`

use std::net::{IpAddr, SocketAddr};

use super::table::Table;
use super::value::{Value, resolve_path};
use crate::error::Result;
use crate::pipeline::Serving;
use crate::serving::{Endpoint, FrigateSettings, Subnet};

const KEYS: [&str; 5] = ["fps", "queue", "queue_limit", "frigate", "allow"];

pub fn read(model: &Table) -> Result<Option<Serving>> {
    let Some(serve) = model.table("serve", &KEYS)? else { return Ok(None) };
    let defaults = Serving::default();
    Ok(Some(Serving {
        fps: serve.read("fps", Value::fps)?,
        queue: serve.read("queue", |value| value.whole(1..=256))?.unwrap_or(defaults.queue),
        queue_limit: serve.read("queue_limit", |value| value.size(1 << 20))?.unwrap_or(defaults.queue_limit),
        needs_boxes: serve.get("frigate").is_some(),
    }))
}

pub fn read_frigate(models: &[(String, Table)]) -> Result<Vec<FrigateSettings>> {
    let mut all: Vec<FrigateSettings> = Vec::new();
    for (name, model) in models {
        let Some(serve) = model.table("serve", &KEYS)? else { continue };
        let endpoint = serve.read("frigate", endpoint)?;
        let allow = serve.read("allow", |value| value.list(subnet))?;
        match (&endpoint, &allow) {
            (Some(Endpoint::Tcp(address)), None) if !address.ip().is_loopback() => {
                return Err(serve.error(
                    "listens for Frigate beyond this machine, and that protocol has no password. List who may connect, \
                     as in allow = [\"192.168.1.20\"]",
                ));
            }
            (None | Some(Endpoint::Ipc(_)), Some(_)) => {
                return Err(serve.error("has `allow`, which is only for a `frigate` at tcp://. Remove it"));
            }
            (_, Some(allow)) if allow.is_empty() => return Err(serve.error("allows nobody. List at least one address")),
            _ => {}
        }
        let Some(endpoint) = endpoint else { continue };
        if let Some(other) = all.iter().find(|other| other.endpoint.collides_with(&endpoint)) {
            return Err(serve.error(format!(
                "has the same `frigate` as the model {}. Frigate's requests name no model, so give each its own",
                other.model
            )));
        }
        all.push(FrigateSettings { model: name.clone(), endpoint, allow });
    }
    Ok(all)
}

fn endpoint(value: &Value) -> Result<Endpoint> {
    let endpoint = match value.text()?.split_once("://") {
        Some((scheme, address)) if scheme.eq_ignore_ascii_case("tcp") => {
            let address = address.to_lowercase().replace("localhost:", "127.0.0.1:").replace("*:", "0.0.0.0:");
            address.parse::<SocketAddr>().ok().map(Endpoint::Tcp)
        }
        Some((scheme, path)) if scheme.eq_ignore_ascii_case("ipc") && !path.is_empty() => {
            Some(Endpoint::Ipc(resolve_path(value.folder(), path)))
        }
        _ => None,
    };
    endpoint
        .ok_or_else(|| value.wrong("an IP address and a port, as in \"tcp://127.0.0.1:5555\", or ipc:// and a path"))
}

fn subnet(value: &Value) -> Result<Subnet> {
    let text = value.text()?;
    let (address, bits) = text.split_once('/').map_or((text, None), |(address, bits)| (address, Some(bits)));
    let parse = || Subnet::new(address.parse::<IpAddr>().ok()?, bits.map(str::parse).transpose().ok()?);
    parse().ok_or_else(|| value.wrong("an IP address such as \"192.168.1.20\", or a network such as \"172.17.0.0/16\""))
}
