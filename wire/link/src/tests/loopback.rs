//! Real sockets and real time, on loopback.

use tokio::net::{TcpListener, TcpStream, UdpSocket};

use super::*;

fn party(role: Role, tcp_fallback_after: Duration) -> Party {
    // A loaded machine must not look like a dead peer.
    let (handshake_timeout, idle_timeout) = (Duration::from_secs(60), Duration::from_secs(60));
    let settings = LinkSettings { handshake_timeout, idle_timeout, tcp_fallback_after, ..LinkSettings::default() };
    Party::start(TempDir::new().unwrap(), role, |keyring| Network::start(keyring, role.to_string(), settings))
}

fn pair(tcp_fallback_after: Duration) -> (Party, Party) {
    (party(Role::Controller, tcp_fallback_after), party(Role::Node, tcp_fallback_after))
}

const NEVER: Duration = Duration::from_secs(600);
const ANY_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 0);

async fn assert_linked(controller: &mut Party, node: &mut Party, transport: Transport) -> Link {
    let (to_node, to_controller) = (controller.link().await, node.link().await);
    assert_eq!((to_node.transport(), to_controller.transport()), (transport, transport));
    assert_carries(&to_controller, &to_node).await;
    let (blob, bytes) = content(1, 3 << 20);
    let receive = async { to_node.accept_blob().await?.into_vec().await };
    let ((), received) =
        soon(async { tokio::try_join!(to_controller.send_blob(&blob, &bytes[..]), receive) }).await.unwrap();
    assert!(received == bytes);
    to_node
}

#[tokio::test]
async fn the_co_located_node_links_and_relinks_with_nothing_stored() {
    let (mut controller, mut node) = pair(NEVER);
    Network::pair_local(&controller.network, &node.network).await.unwrap();

    let link = assert_linked(&mut controller, &mut node, Transport::Udp).await;
    assert_eq!((link.peer().name.as_str(), link.peer().role), (LOCAL, Role::Node));
    assert!(controller.network.status()[0].connected);
    link.close("as after sleep");
    assert_linked(&mut controller, &mut node, Transport::Udp).await;
    assert!([controller, node].iter().all(|party| !party.home.path().join("peers.json").exists()));
}

#[tokio::test]
async fn a_listener_is_dialled_by_name_and_its_port_is_not_shared() {
    let (mut controller, mut node) = pair(NEVER);
    let bound = node.network.listen(ANY_PORT).await.unwrap();
    let token = node.invite(InviteOptions { addresses: vec!["localhost".into()], ..named("laptop") });
    controller.network.join(&token, None).await.unwrap();

    assert_linked(&mut controller, &mut node, Transport::Udp).await;
    let taken = controller.network.listen(bound).await.unwrap_err();
    assert!(taken.message.starts_with(&format!("cannot listen on {bound}")), "{taken}");
}

#[tokio::test]
async fn where_udp_is_blocked_the_link_runs_over_tcp() {
    let (mut controller, mut node) = pair(Duration::from_millis(50));
    let behind = controller.network.listen(ANY_PORT).await.unwrap();
    // A firewall: it passes TCP on, and swallows UDP to the same port.
    let (firewall, swallowed) = loop {
        let tcp = TcpListener::bind(ANY_PORT).await.unwrap();
        if let Ok(udp) = UdpSocket::bind(tcp.local_addr().unwrap()).await {
            break (tcp, udp);
        }
    };
    let addresses = vec![swallowed.local_addr().unwrap().to_string()];
    tokio::spawn(async move {
        while let Ok((mut outside, _)) = firewall.accept().await {
            let mut inside = TcpStream::connect(behind).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut outside, &mut inside).await });
        }
    });

    node.network.join(&controller.invite(InviteOptions { addresses, ..named("rack") }), None).await.unwrap();

    assert_linked(&mut controller, &mut node, Transport::Tcp).await.close("again");
    assert_linked(&mut controller, &mut node, Transport::Tcp).await;
    controller.network.revoke("rack").unwrap();
    node.reports("rack was revoked by controller").await;
}

#[tokio::test]
async fn a_stopped_listener_gives_its_port_back() {
    let (mut controller, mut node) = pair(NEVER);
    let bound = controller.network.listen(ANY_PORT).await.unwrap();
    node.network.join(&controller.invite(named("rack")), None).await.unwrap();
    assert_linked(&mut controller, &mut node, Transport::Udp).await;

    controller.network.shutdown().await;

    until(|| std::net::UdpSocket::bind(bound).is_ok() && std::net::TcpListener::bind(bound).is_ok()).await;
}
