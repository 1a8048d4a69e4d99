//! Everything that is turned away, and what each side is told.

use std::sync::Arc;

use rustls::sign::CertifiedKey;
use tokio::time::Instant;

use super::*;
use crate::{
    handshake::{Hello, Limits, Meeting},
    transport::{self, Path},
};

/// Dials host 1 without a `Network`, so that a test can then break the rules.
async fn dial_by_hand(lab: &Lab, from: u8, key: Arc<CertifiedKey>) -> Result<Meeting, LinkError> {
    let path = Path::lasting(lab.net.socket(host(from)), &lab.node.command().identity()).unwrap();
    let config = transport::client_config(key, &LinkSettings::default())?;
    let connection = path.endpoint.connect_with(config, host(1), "tapproof").unwrap().await?;
    Meeting::with_listener(path, connection, &lab.token.listener_key()).await
}

fn key_of(party: &Party) -> Arc<CertifiedKey> {
    transport::presented_by(&party.command().identity())
}

fn hello(role: Role) -> Hello {
    Hello { name: "by-hand".into(), role, limits: Limits::of(&LinkSettings::default()), lineage: vec![], secret: None }
}

async fn welcome_by_hand(lab: &Lab, key: Arc<CertifiedKey>, hello: Hello) -> Result<Meeting, LinkError> {
    let mut meeting = dial_by_hand(lab, 2, key).await?;
    meeting.hello(hello).await.map(|_| meeting)
}

async fn assert_both_hear(lab: &mut Lab, refusal: Option<LinkError>, cause: Cause, words: &str) {
    let refusal = refusal.expect("it was let in");
    assert_eq!(refusal.cause, cause, "{refusal}");
    assert!(refusal.message.contains(words), "{refusal}");
    assert_eq!(lab.controller.refusal().await, (cause, refusal.message));
    assert_eq!(lab.controller.peer_names(), ["rack"]);
}

#[tokio::test(start_paused = true)]
async fn an_unknown_key() {
    let mut lab = Lab::new().await;
    let stranger = Party::new(&lab.net, 3, Role::Node);
    let refusal = welcome_by_hand(&lab, key_of(&stranger), hello(Role::Node)).await.err();
    assert_both_hear(&mut lab, refusal, Cause::UnknownKey, "host1 does not know the key").await;
}

#[tokio::test(start_paused = true)]
async fn a_known_key_without_its_private_half() {
    let mut lab = Lab::new().await;
    let stranger = Party::new(&lab.net, 3, Role::Node);
    let borrowed = CertifiedKey::new(key_of(&lab.node).cert.clone(), key_of(&stranger).key.clone());
    let refusal = welcome_by_hand(&lab, Arc::new(borrowed), hello(Role::Node)).await.err();
    assert_both_hear(&mut lab, refusal, Cause::UnprovenKey, "without its private half").await;
}

#[tokio::test(start_paused = true)]
async fn a_rotation_that_the_known_key_did_not_sign() {
    let mut lab = Lab::new().await;
    let stranger = Party::new(&lab.net, 3, Role::Node);
    let own = stranger.command().public_key();
    stranger.command().rotate().unwrap();
    let lineage = serde_json::to_string(&stranger.command().identity().lineage).unwrap();
    let lineage = serde_json::from_str(&lineage.replace(&own, &lab.to_node.peer().key)).unwrap();
    let refusal = welcome_by_hand(&lab, key_of(&stranger), Hello { lineage, ..hello(Role::Node) }).await.err();
    assert_both_hear(&mut lab, refusal, Cause::UnknownKey, "does not know the key").await;
}

#[tokio::test(start_paused = true)]
async fn a_used_expired_altered_or_withdrawn_invite() {
    let mut lab = Lab::new().await;
    let expired = lab.controller.invite(InviteOptions { lifetime: Duration::ZERO, ..named("late") });
    let mut altered = lab.controller.invite(named("other"));
    altered.0.secret[0] ^= 1;
    let withdrawn = lab.controller.invite(named("mistake"));
    lab.controller.command().revoke("mistake").unwrap();
    let stranger = Party::new(&lab.net, 3, Role::Node);

    for (token, cause, words) in [
        (lab.token.clone(), Cause::InviteUsed, "already been used"),
        (expired, Cause::InviteExpired, "it expired at 20"),
        (altered, Cause::InviteUnknown, "did not issue it"),
        (withdrawn, Cause::InviteUnknown, "withdrew it"),
    ] {
        let refusal = stranger.network.join(&token, None).await.err();
        assert_both_hear(&mut lab, refusal, cause, words).await;
    }
    assert!(stranger.peer_names().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_listener_with_the_wrong_fingerprint_never_hears_the_secret() {
    let mut lab = Lab::new().await;
    // The secret is good, so this listener would enrol whoever sent it.
    let mut token = lab.controller.invite(named("other"));
    token.0.fingerprint[0] ^= 1;
    let refusal = Party::new(&lab.net, 3, Role::Node).network.join(&token, None).await.err();
    assert_both_hear(&mut lab, refusal, Cause::WrongFingerprint, "192.0.2.1:7443 has the wrong fingerprint").await;
}

#[tokio::test(start_paused = true)]
async fn another_listener_at_a_paired_address() {
    let lab = Lab::new().await;
    let other = Party::listening(&lab.net, 1, Role::Controller).await;
    lab.node.reports("wrong fingerprint").await;
    assert!(other.links.is_empty() && lab.node.links.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_peer_revoked_by_another_process_loses_its_link_until_it_is_invited_again() {
    let mut lab = Lab::new().await;
    lab.to_controller.send(Message::Event { line: "queued".into() }).await.unwrap();
    sleep(4 * ONE_WAY).await;
    let before = Instant::now();

    lab.controller.command().revoke("rack").unwrap();

    let told = soon(lab.to_controller.closed()).await;
    assert_eq!((told.cause, told.message.as_str()), (Cause::Revoked, "rack was revoked by host1"));
    assert!(before.elapsed() < Duration::from_secs(1));
    assert_eq!(lab.to_node.recv().await, Err(told.clone()));
    assert!(matches!(lab.controller.notices.try_recv(), Ok(Notice::Joined { .. })));
    assert!(matches!(lab.controller.notices.try_recv(), Ok(Notice::Revoked { name, .. }) if name == "rack"));
    assert_eq!(lab.controller.refusal().await, (Cause::Revoked, told.message));
    lab.node.reports("revoked by host1").await;

    lab.node.network.join(&lab.controller.invite(named("rack")), None).await.unwrap();
    assert_carries(&lab.node.link().await, &lab.controller.link().await).await;
}

#[tokio::test(start_paused = true)]
async fn a_revoked_peer_cannot_return_by_rotating_or_with_its_reusable_invite() {
    let net = network();
    let (controller, node) = (Party::listening(&net, 1, Role::Controller).await, Party::new(&net, 2, Role::Node));
    let token = controller.invite(InviteOptions { uses: 9, ..InviteOptions::default() });
    node.network.join(&token, None).await.unwrap();
    assert!(controller.network.revoke("hots2").unwrap_err().message.contains("did you mean \"host2\""));
    controller.network.revoke("host2").unwrap();

    node.command().rotate().unwrap();

    assert_eq!(node.network.join(&token, None).await.unwrap_err().cause, Cause::Revoked);
}

#[tokio::test(start_paused = true)]
async fn a_listener_revoked_by_its_dialer_is_told_and_left_alone() {
    let lab = Lab::new().await;
    lab.node.network.revoke("host1").unwrap();
    lab.controller.reports("host1 was revoked by host2").await;
    sleep(Duration::from_secs(60)).await;
    assert!(lab.controller.links.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_node_acting_as_a_controller() {
    let mut lab = Lab::new().await;
    lab.to_controller.send(Message::Request { id: 1, json: "{}".into() }).await.unwrap();
    let refusal = soon(lab.to_controller.closed()).await;
    assert_eq!(lab.to_node.recv().await, Err(refusal.clone()));
    assert_both_hear(&mut lab, Some(refusal), Cause::WrongRole, "rack is a node acting as a controller").await;

    let refusal = welcome_by_hand(&lab, key_of(&lab.node), hello(Role::Controller)).await.err();
    assert_both_hear(&mut lab, refusal, Cause::WrongRole, "does not link to another controller").await;
}

#[tokio::test(start_paused = true)]
async fn an_invite_for_the_other_role() {
    let net = network();
    let token = Party::listening(&net, 1, Role::Node).await.invite(named("laptop"));
    let refusal = Party::new(&net, 2, Role::Node).network.join(&token, None).await.unwrap_err();
    assert_eq!(refusal.message, "this invite is for a controller, and a node cannot use it");
}

#[tokio::test(start_paused = true)]
async fn an_oversized_frame_is_refused_from_its_length_alone() {
    let mut lab = Lab::new().await;
    let mut meeting = welcome_by_hand(&lab, key_of(&lab.node), hello(Role::Node)).await.unwrap();
    meeting.send.write_all(&((16 << 20) + 1_u32).to_be_bytes()).await.unwrap();
    let refusal = soon(meeting.connection.closed()).await.into();
    assert_both_hear(&mut lab, Some(refusal), Cause::Oversized, "over the limit of 16777216").await;
}

#[tokio::test(start_paused = true)]
async fn a_blob_that_is_not_what_its_header_says() {
    let mut lab = Lab::new().await;
    let meeting = welcome_by_hand(&lab, key_of(&lab.node), hello(Role::Node)).await.unwrap();
    let link = lab.controller.link().await;
    let (blob, _) = content(1, 100);
    for (sent, words) in [(&[1; 99][..], "cut short at 99"), (&[1; 101], "longer than"), (&[2; 100], "SHA-256")] {
        let mut stream = meeting.connection.open_uni().await.unwrap();
        frame::write_small(&mut stream, &blob).await.unwrap();
        stream.write_all(sent).await.unwrap();
        drop(stream);
        let fault = soon(link.accept_blob()).await.unwrap().into_vec().await.unwrap_err();
        assert!(fault.message.contains(words), "{fault}");
    }

    let mut stream = meeting.connection.open_uni().await.unwrap();
    frame::write_small(&mut stream, &Blob { bytes: u64::MAX, ..blob }).await.unwrap();
    assert_eq!(soon(link.accept_blob()).await.unwrap_err().cause, Cause::Oversized);
}

#[tokio::test(start_paused = true)]
async fn connections_that_say_nothing_are_few_and_brief() {
    let lab = Lab::with(network(), LinkSettings { max_untrusted: 4, ..LinkSettings::default() }).await;
    let mut silent = Vec::new();
    for from in 10..14 {
        silent.push(dial_by_hand(&lab, from, key_of(&lab.node)).await.unwrap());
    }
    let (late, token) = (Party::new(&lab.net, 3, Role::Node), lab.controller.invite(named("late")));

    assert_eq!(late.network.join(&token, None).await.unwrap_err().cause, Cause::Busy);
    assert_carries(&lab.to_controller, &lab.to_node).await;
    for meeting in silent {
        timeout(Duration::from_secs(6), meeting.connection.closed()).await.unwrap();
    }
    late.network.join(&token, None).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_damaged_keyring_lets_nobody_in_and_shows_no_path() {
    let mut lab = Lab::new().await;
    std::fs::write(lab.controller.home.path().join("peers.json"), "{").unwrap();
    let refusal = welcome_by_hand(&lab, key_of(&lab.node), hello(Role::Node)).await.err().unwrap();
    assert_eq!(refusal.message, "host1 cannot use its keyring: see its log");
    assert!(lab.controller.refusal().await.1.contains("peers.json"));
}

/// Without a cap, reserving the gigabytes that a peer announces would go unnoticed.
#[test]
#[cfg(target_os = "linux")]
fn what_is_over_a_limit_is_refused_within_a_memory_cap() {
    let mut capped = std::process::Command::new("sh");
    capped.args(["-c", r#"ulimit -d 131072 && exec "$0" "$@""#]).arg(std::env::current_exe().unwrap());
    capped.args(["an_oversized_frame", "a_blob_that_is_not_what", "connections_that_say_nothing"]);
    let report = String::from_utf8(capped.output().unwrap().stdout).unwrap();
    assert!(report.contains("ok. 3 passed"), "{report}");
}
