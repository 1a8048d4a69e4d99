//! Joining, naming and changing keys.

use super::*;

#[tokio::test(start_paused = true)]
async fn a_node_joins_a_listening_controller_as_its_invite_says() {
    let net = network();
    let (mut controller, mut node) =
        (Party::listening(&net, 1, Role::Controller).await, Party::new(&net, 2, Role::Node));
    let token = controller.invite(InviteOptions { labels: ["ci".to_owned()].into(), ..named("rack") });

    let listener = node.network.join(&token, None).await.unwrap();

    assert_eq!((listener.name.as_str(), listener.role), ("host1", Role::Controller));
    assert_eq!(listener.addresses, [host(1).to_string()]);
    let to_node = controller.link().await;
    let Peer { name, role, labels, key, .. } = to_node.peer();
    assert_eq!((name.as_str(), *role, key), ("rack", Role::Node, &node.command().public_key()));
    assert!(labels.contains("ci"));
    assert_carries(&node.link().await, &to_node).await;
    assert!(matches!(controller.notices.try_recv(), Ok(Notice::Joined { name, .. }) if name == "rack"));
    let status = controller.network.status().remove(0);
    assert_eq!((status.connected, status.transport), (true, Some(Transport::Udp)));
    assert!(status.round_trip.unwrap() >= 2 * ONE_WAY);
}

#[tokio::test(start_paused = true)]
async fn a_controller_joins_listening_nodes_under_names_of_its_choice() {
    let net = network();
    let mut controller = Party::new(&net, 1, Role::Controller);
    let (mut mac, other) = (Party::listening(&net, 2, Role::Node).await, Party::listening(&net, 3, Role::Node).await);

    controller.network.join(&mac.invite(InviteOptions::default()), Some("mac")).await.unwrap();

    assert_carries(&mac.link().await, &controller.link().await).await;
    assert_eq!((controller.peer_names(), mac.peer_names()), (vec!["mac".into()], vec!["host1".into()]));
    let token = other.invite(InviteOptions::default());
    assert!(controller.network.join(&token, Some("MAC")).await.unwrap_err().message.contains("another peer"));
    controller.network.join(&token, Some("mini")).await.expect("the refused name did not spend the invite");
}

#[tokio::test(start_paused = true)]
async fn an_announced_name_is_made_safe() {
    let net = network();
    let controller = Party::listening(&net, 1, Role::Controller).await;
    let token = controller.invite(InviteOptions { uses: 2, ..InviteOptions::default() });
    for announced in ["local", "../a/b\x1b"] {
        let start =
            |keyring| Network::start_on(keyring, announced, LinkSettings::default(), net.socket(host(2))).unwrap();
        Party::start(TempDir::new().unwrap(), Role::Node, start).network.join(&token, None).await.unwrap();
    }
    assert_eq!(controller.peer_names(), ["local-2", "a-b-"]);
}

#[tokio::test(start_paused = true)]
async fn runners_racing_for_a_reusable_invite_get_distinct_names_and_no_extra_use() {
    let net = network();
    let controller = Party::listening(&net, 1, Role::Controller).await;
    let token = controller.invite(InviteOptions { uses: 3, ..named("ci") });
    let runners: Vec<_> = (2..8).map(|number| Party::new(&net, number, Role::Node)).collect();

    let joins = futures_util::future::join_all(runners.iter().map(|runner| runner.network.join(&token, None))).await;

    let refusals: Vec<_> = joins.into_iter().filter_map(|join| Some(join.err()?.cause)).collect();
    assert_eq!(refusals, [Cause::InviteUsed; 3]);
    assert_eq!(controller.peer_names(), ["ci", "ci-2", "ci-3"]);
}

#[tokio::test(start_paused = true)]
async fn the_key_that_spent_an_invite_can_ask_again_and_its_newer_link_wins() {
    let mut lab = Lab::new().await;

    lab.node.network.join(&lab.token, None).await.unwrap();

    assert_eq!(soon(lab.to_node.closed()).await.cause, Cause::Replaced);
    assert_carries(&lab.node.link().await, &lab.controller.link().await).await;
    assert_eq!(lab.controller.peer_names(), ["rack"]);
    sleep(Duration::from_secs(60)).await;
    assert!(lab.controller.links.is_empty(), "the two links kept replacing each other");
}

#[tokio::test(start_paused = true)]
async fn an_ephemeral_peer_is_forgotten_only_after_it_has_left_and_may_come_back() {
    let net = network();
    let settings = LinkSettings { forget_ephemeral_after: Duration::from_secs(20), ..LinkSettings::default() };
    let mut lab = Lab::with(net.clone(), settings).await;
    let runner = Party::new(&net, 3, Role::Node);
    let token = lab.controller.invite(InviteOptions { ephemeral: true, uses: 2, ..named("ci") });
    runner.network.join(&token, None).await.unwrap();
    lab.controller.link().await;

    sleep(Duration::from_secs(60)).await;
    assert_eq!(lab.controller.peer_names(), ["rack", "ci"]);
    net.unplug(host(2));
    net.partition(host(1).ip(), host(3).ip());
    sleep(Duration::from_secs(60)).await;
    assert_eq!(lab.controller.peer_names(), ["rack"]);

    net.heal(host(1).ip(), host(3).ip());
    assert_eq!(lab.controller.link().await.peer().name, "ci");
}

#[tokio::test(start_paused = true)]
async fn both_sides_rotate_while_apart_and_meet_again() {
    let Lab { net, mut controller, mut node, .. } = Lab::new().await;
    let (spooled, old_key) = (node.command().sign(b"seal"), node.command().public_key());
    net.partition(host(1).ip(), host(2).ip());

    let [_, controller_key] = [(); 2].map(|()| controller.command().rotate().unwrap());
    let [_, node_key] = [(); 2].map(|()| node.command().rotate().unwrap());
    sleep(Duration::from_secs(20)).await;
    net.heal(host(1).ip(), host(2).ip());

    let (to_node, to_controller) = (controller.link().await, node.link().await);
    assert_carries(&to_controller, &to_node).await;
    assert_eq!((&to_node.peer().key, &to_controller.peer().key), (&node_key, &controller_key));
    assert_eq!(controller.command().peers().unwrap(), [to_node.peer().clone()]);
    assert_eq!(to_node.peer().signing_key(b"seal", &spooled), Some(old_key.as_str()));
}

#[tokio::test(start_paused = true)]
async fn a_key_that_was_rotated_away_opens_nothing() {
    let mut lab = Lab::new().await;
    let copy = TempDir::new().unwrap();
    for file in ["key.json", "peers.json"] {
        std::fs::copy(lab.node.home.path().join(file), copy.path().join(file)).unwrap();
    }
    let new_key = lab.node.command().rotate().unwrap();
    assert_eq!(lab.controller.link().await.peer().key, new_key);

    let start = |keyring| Network::start_on(keyring, "old", LinkSettings::default(), lab.net.socket(host(3))).unwrap();
    let stale = Party::start(copy, Role::Node, start);

    stale.reports("does not know the key").await;
    assert_eq!(stale.network.join(&lab.token, None).await.unwrap_err().cause, Cause::InviteUsed);
}

#[tokio::test(start_paused = true)]
async fn an_invite_outlives_a_rotation() {
    let net = network();
    let (controller, node) = (Party::listening(&net, 1, Role::Controller).await, Party::new(&net, 2, Role::Node));
    let token = controller.invite(named("rack"));
    let new_key = controller.command().rotate().unwrap();
    assert_eq!(node.network.join(&token, None).await.unwrap().key, new_key);
}
