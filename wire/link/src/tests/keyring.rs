//! The keyring's files, with no network.

use std::{fs, os::unix::fs::PermissionsExt as _, thread};

use super::*;
use crate::key::ProvenKey;

fn at_lab(options: InviteOptions) -> InviteOptions {
    InviteOptions { addresses: vec!["lab:7443".into()], ..options }
}

#[test]
fn files_are_private_and_hold_no_invite_secret() {
    let home = TempDir::new().unwrap();
    let dir = home.path().join("keys");
    let token = Keyring::open(&dir, Role::Node).unwrap().invite(at_lab(named("laptop"))).unwrap();

    let mode = |path: &std::path::Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(&dir), 0o700);
    assert_eq!(["key.json", "peers.json"].map(|name| mode(&dir.join(name))), [0o600; 2]);
    let stored = fs::read_to_string(dir.join("peers.json")).unwrap();
    assert!(stored.contains(Digest::of(&token.0.secret).as_str()));
    assert!(!stored.contains(&data_encoding::HEXLOWER.encode(&token.0.secret)));
}

#[test]
fn commands_started_at_once_share_one_key_and_lose_no_invite() {
    let home = TempDir::new().unwrap();
    let command = |number: u32| {
        let keyring = Keyring::open(home.path(), Role::Node).unwrap();
        keyring.invite(at_lab(named(&format!("n{number}")))).unwrap().listener_key()
    };
    let keys =
        thread::scope(|s| [0, 1, 2, 3, 4, 5, 6, 7].map(|n| s.spawn(move || command(n))).map(|t| t.join().unwrap()));

    let keyring = Keyring::open(home.path(), Role::Node).unwrap();
    assert!(keys.iter().all(|key| *key == keyring.public_key()));
    for number in 0..8 {
        keyring.revoke(&format!("n{number}")).unwrap();
    }
}

#[test]
fn a_signature_holds_only_for_its_key_and_message() {
    let home = TempDir::new().unwrap();
    let [signer, other] = ["a", "b"].map(|dir| Keyring::open(home.path().join(dir), Role::Node).unwrap());
    let signature = signer.sign(b"seal");
    assert!(verify_signature(&signer.public_key(), b"seal", &signature));
    assert!(!verify_signature(&signer.public_key(), b"deal", &signature));
    assert!(!verify_signature(&other.public_key(), b"seal", &signature));
    assert!(!verify_signature("not hex", b"seal", &signature));
}

#[test]
fn a_damaged_key_or_another_roles_is_named_and_left_alone() {
    let home = TempDir::new().unwrap();
    Keyring::open(home.path(), Role::Node).unwrap();
    assert_eq!(Keyring::open(home.path(), Role::Controller).unwrap_err().cause, Cause::WrongRole);

    let key = home.path().join("key.json");
    fs::write(&key, "{").unwrap();
    assert!(Keyring::open(home.path(), Role::Node).unwrap_err().message.contains("key.json: line 1 is damaged"));
    assert_eq!(fs::read_to_string(key).unwrap(), "{");
}

#[test]
fn an_invite_that_could_not_work_is_not_made() {
    let home = TempDir::new().unwrap();
    let keyring = Keyring::open(home.path(), Role::Controller).unwrap();
    for (options, fault) in [
        (named("rack"), "--listen"),
        (at_lab(named("Local")), "reserved"),
        (at_lab(named("a/b")), "letters, digits"),
        (at_lab(named("..")), "letters, digits"),
        (at_lab(named("")), "letters, digits"),
        (at_lab(InviteOptions { uses: 0, ..named("rack") }), "at least one use"),
    ] {
        assert!(keyring.invite(options).unwrap_err().message.contains(fault), "{fault}");
    }
}

/// As version 0.1.0 left them once `old` was revoked, and `rack` had joined and rotated its key. Since then the
/// controller was renamed, and zeros were put in place of the private key.
#[test]
fn keys_and_peers_of_the_first_format_are_still_trusted() {
    let open = |home: &TempDir, role: Role, files: &[(&str, &str)]| {
        files.iter().for_each(|(name, content)| fs::write(home.path().join(name), content).unwrap());
        Keyring::open(home.path(), role).unwrap()
    };
    let (rack, laptop) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let key = ("key.json", include_str!("../../tests/format-1/node/key.json"));
    let node = open(&rack, Role::Node, &[key, ("peers.json", include_str!("../../tests/format-1/node/peers.json"))]);
    assert_eq!(node.public_key(), "3b6a27bcceb6a42d62a3a8d02a6f0d73653215771de243a63ac048a18b59da29");
    let dialled = node.peers().unwrap().remove(0);
    assert_eq!((dialled.name.as_str(), dialled.role), ("laptop", Role::Controller));
    assert_eq!(dialled.addresses, ["127.0.0.1:18474"]);

    let peers = ("peers.json", include_str!("../../tests/format-1/controller/peers.json"));
    let controller = open(&laptop, Role::Controller, &[peers]);
    let (peer, trust) = (controller.peers().unwrap().remove(0), controller.trust().unwrap());
    assert!(peer.name == "rack" && peer.labels.contains("lab") && peer.former_keys.len() == 1, "{peer:?}");
    assert_eq!(ProvenKey::new(peer.key, &node.identity().lineage).former, peer.former_keys);
    assert_eq!((trust.revoked[0].name.as_str(), trust.listening), ("old", Some(([127, 0, 0, 1], 18474).into())));
    assert_eq!(serde_json::to_value(&*trust).unwrap()["invites"][0]["used_by"][0], peer.former_keys[0]);
}

#[test]
fn a_peer_of_the_first_format_is_known_by_the_invite_that_it_used() {
    let home = TempDir::new().unwrap();
    let second = include_str!("../../tests/format-1/controller/peers.json").replacen("\"rack\"", "\"rack-2\"", 1);
    fs::write(home.path().join("peers.json"), second).unwrap();
    let keyring = Keyring::open(home.path(), Role::Controller).unwrap();
    // It is written down before the invite's own record goes.
    keyring.invite(at_lab(named("other"))).unwrap();
    let stored: serde_json::Value = serde_json::from_slice(&fs::read(home.path().join("peers.json")).unwrap()).unwrap();
    assert_eq!([&stored["peers"][0]["name"], &stored["peers"][0]["invite"]], ["rack-2", "rack"]);
}
