//! Links that break, and how they come back.

use tokio::time::Instant;

use super::*;

#[tokio::test(start_paused = true)]
async fn a_quiet_link_stays_up_and_a_cut_one_is_noticed_and_remade() {
    let mut lab = Lab::new().await;
    sleep(Duration::from_secs(120)).await;
    assert_carries(&lab.to_controller, &lab.to_node).await;

    lab.net.partition(host(1).ip(), host(2).ip());
    let cut = Instant::now();
    for link in [&lab.to_node, &lab.to_controller] {
        assert_eq!(soon(link.closed()).await.cause, Cause::Unreachable);
    }
    assert!(cut.elapsed() < Duration::from_secs(13), "{:?}", cut.elapsed());
    lab.node.reports("cannot reach 192.0.2.1:7443").await;

    sleep(Duration::from_secs(600)).await;
    lab.net.heal(host(1).ip(), host(2).ip());
    let healed = Instant::now();
    assert_carries(&lab.node.link().await, &lab.controller.link().await).await;
    assert!(healed.elapsed() < Duration::from_secs(21), "{:?}", healed.elapsed());
    assert_eq!(lab.node.network.status()[0].last_error, None);
}

#[tokio::test(start_paused = true)]
async fn links_that_end_at_once_are_remade_ever_more_slowly() {
    let mut lab = Lab::new().await;
    let (mut link, mut made) = (lab.to_node.clone(), 0);
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(60) {
        link.close("not now");
        link = lab.controller.link().await;
        made += 1;
    }
    assert!((6..16).contains(&made), "{made}");
}

#[tokio::test(start_paused = true)]
async fn a_restarted_dialer_finds_its_way_back_from_a_new_address() {
    let Lab { net, mut controller, node, to_node, .. } = Lab::new().await;
    let mut node = node.restart(&net, 2, 9);
    assert_carries(&node.link().await, &controller.link().await).await;
    assert_eq!(to_node.closed().await.cause, Cause::Replaced);
}

#[tokio::test(start_paused = true)]
async fn a_dialer_whose_address_changes_keeps_its_link() {
    let lab = Lab::new().await;
    sleep(Duration::from_secs(1)).await;
    lab.net.readdress(host(2), host(9));
    assert_carries(&lab.to_controller, &lab.to_node).await;
    assert_eq!(lab.to_node.remote_address(), host(9));
}

#[tokio::test(start_paused = true)]
async fn a_listener_is_found_at_any_of_its_addresses_even_past_a_stranger() {
    let net = network();
    let (controller, mut node) = (Party::listening(&net, 1, Role::Controller).await, Party::new(&net, 2, Role::Node));
    let addresses = [1, 8, 9].map(|number| host(number).to_string()).into();
    node.network.join(&controller.invite(InviteOptions { addresses, ..named("rack") }), None).await.unwrap();
    node.link().await;

    let mut controller = controller.restart(&net, 1, 9);
    controller.network.listen(host(9)).await.unwrap();
    let _stranger = Party::listening(&net, 1, Role::Controller).await;

    assert_carries(&node.link().await, &controller.link().await).await;
}

#[tokio::test(start_paused = true)]
async fn a_party_that_stops_says_so_and_yields_no_more_links() {
    let mut lab = Lab::new().await;
    lab.controller.network.shutdown().await;
    assert_eq!(soon(lab.to_controller.recv()).await.unwrap_err().message, "host1 is stopping");
    assert!(lab.to_controller.send(Message::Event { line: String::new() }).await.is_err());
    assert_eq!(soon(lab.controller.links.recv()).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_listener_that_was_killed_and_restarted_is_found_before_the_timeout() {
    let Lab { net, controller, mut node, .. } = Lab::new().await;
    sleep(Duration::from_secs(10)).await;
    let mut controller = controller.restart(&net, 1, 1);
    controller.network.listen(host(1)).await.unwrap();
    let restarted = Instant::now();

    assert_carries(&node.link().await, &controller.link().await).await;

    assert!(restarted.elapsed() < Duration::from_secs(4), "{:?}", restarted.elapsed());
}
