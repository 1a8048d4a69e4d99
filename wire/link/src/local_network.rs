//! macOS's Local Network consent. From version 15, a program that lacks it gets "No route to host" for every address on
//! the LAN, and for no other.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, UdpSocket},
};

use tapproof_types::device::Diagnosis;

/// `None` on other systems. macOS asks for the consent as a socket is connected, so no packet is sent.
pub fn diagnose() -> Option<Diagnosis> {
    let connect = || UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?.connect((Ipv4Addr::new(224, 0, 0, 251), 9));
    cfg!(target_os = "macos").then(|| diagnosis(&connect()))
}

fn diagnosis(connected: &io::Result<()>) -> Diagnosis {
    match connected {
        Ok(()) => Diagnosis::ok(NAME, "macOS lets this program reach it"),
        Err(error) if error.kind() == io::ErrorKind::HostUnreachable => {
            Diagnosis::problem(NAME, "macOS keeps this program from other machines on the LAN", REMEDY)
        }
        Err(error) => Diagnosis::ok(NAME, format!("not checked: {error}")),
    }
}

/// What to add to the news that this address cannot be reached from this system.
pub(crate) fn hint(system: &str, address: IpAddr) -> Option<String> {
    let is_on_lan = match address.to_canonical() {
        IpAddr::V4(own) => own.is_private() || own.is_link_local(),
        IpAddr::V6(own) => own.is_unique_local() || own.is_unicast_link_local(),
    };
    (system == "macos" && is_on_lan).then(|| format!("if that machine is up, {REMEDY}"))
}

const NAME: &str = "local network";
const REMEDY: &str = "allow this program in System Settings > Privacy & Security > Local Network, and start it again";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refused_lan_on_macos_names_the_setting() {
        assert_eq!(diagnosis(&Err(io::ErrorKind::HostUnreachable.into())).remedy.as_deref(), Some(REMEDY));
        assert!(diagnosis(&Err(io::ErrorKind::NetworkUnreachable.into())).ok);
        let is_hinted = |system, address: &str| hint(system, address.parse().unwrap()).is_some();
        assert!(is_hinted("macos", "192.168.1.7") && is_hinted("macos", "fe80::1"));
        assert!(
            !is_hinted("macos", "127.0.0.1") && !is_hinted("macos", "192.0.2.1") && !is_hinted("linux", "10.0.0.1")
        );
    }
}
