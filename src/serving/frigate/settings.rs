//! Where Frigate may connect, and from where.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq)]
pub struct FrigateSettings {
    pub model: String,
    pub endpoint: Endpoint,
    /// `None` is anyone who can reach the endpoint, which is then on this machine.
    pub allow: Option<Vec<Subnet>>,
}

impl FrigateSettings {
    pub fn allows(&self, host: Option<IpAddr>) -> bool {
        self.allow.as_ref().zip(host).is_none_or(|(subnets, host)| subnets.iter().any(|subnet| subnet.contains(host)))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Endpoint {
    Tcp(SocketAddr),
    Ipc(PathBuf),
}

impl Endpoint {
    /// Whether only one of the two can be listened on.
    pub fn collides_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Tcp(own), Self::Tcp(other)) if own.ip().is_unspecified() || other.ip().is_unspecified() => {
                own.port() == other.port()
            }
            _ => self == other,
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => write!(f, "tcp://{address}"),
            Self::Ipc(path) => write!(f, "ipc://{}", path.display()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Subnet {
    address: u128,
    /// How many bits at the end may differ.
    free_bits: u32,
}

fn as_number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().into(),
        IpAddr::V6(address) => address.into(),
    }
}

impl Subnet {
    /// With no `prefix` it is that one address. `None` if the prefix is longer than the address.
    pub fn new(address: IpAddr, prefix: Option<u32>) -> Option<Self> {
        let bits: u32 = if address.is_ipv4() { 32 } else { 128 };
        Some(Self { address: as_number(address), free_bits: bits.checked_sub(prefix.unwrap_or(bits))? })
    }

    fn contains(&self, address: IpAddr) -> bool {
        (self.address ^ as_number(address)).checked_shr(self.free_bits).unwrap_or(0) == 0
    }
}

#[test]
fn a_subnet_holds_its_own_addresses_and_no_others() {
    let holds = |address: &str, prefix, other: &str| {
        Subnet::new(address.parse().unwrap(), prefix).unwrap().contains(other.parse().unwrap())
    };
    assert!(holds("10.0.0.1", None, "10.0.0.1") && !holds("10.0.0.1", None, "10.0.0.0"));
    assert!(holds("172.17.0.0", Some(16), "172.17.255.3") && !holds("172.17.0.0", Some(16), "172.16.0.1"));
    assert!(
        holds("0.0.0.0", Some(0), "8.8.8.8") && !holds("0.0.0.0", Some(0), "::1") && holds("::", Some(0), "fe80::1")
    );
    assert!(Subnet::new("10.0.0.1".parse().unwrap(), Some(33)).is_none());
}
