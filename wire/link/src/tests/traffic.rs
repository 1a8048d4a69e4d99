//! Messages and blobs on an established link. Times are the simulation's, so the machine's speed does not count.

use futures_util::future::join_all;
use tokio::{io::AsyncWriteExt as _, time::Instant};

use super::*;

const ROUND_TRIP: Duration = ONE_WAY.saturating_mul(2);

/// 50 Mbit/s.
fn broadband(loss: f64) -> Conditions {
    Conditions { delay: ONE_WAY, loss, bytes_per_second: Some(6_250_000), ..Conditions::default() }
}

/// Sends blobs up one after another, and says how long it took until the last had arrived whole.
async fn upload(lab: &Lab, blobs: &[(Blob, Vec<u8>)]) -> Duration {
    let start = Instant::now();
    let send = async {
        for (blob, bytes) in blobs {
            lab.to_controller.send_blob(blob, &bytes[..]).await.unwrap();
        }
    };
    let receive = async {
        for (_, bytes) in blobs {
            assert!(lab.to_node.accept_blob().await.unwrap().into_vec().await.unwrap() == *bytes);
        }
    };
    soon(async { tokio::join!(send, receive) }).await;
    start.elapsed()
}

#[tokio::test(start_paused = true)]
async fn a_plans_evidence_crosses_an_idle_link_without_an_extra_round_trip() {
    let lab = Lab::with(SimNetwork::new(1, broadband(0.0)), LinkSettings::default()).await;
    for round in 0..4 {
        sleep(Duration::from_secs(30)).await;
        let blobs: Vec<_> = (0..40).map(|number| content(round * 40 + number, 7_500)).collect();
        let took = upload(&lab, &blobs).await;
        println!("300 KB in 40 blobs: {took:?}");
        assert!(took < ONE_WAY + ROUND_TRIP * 2 / 3, "round {round}: {took:?}");
        if round == 1 {
            upload(&lab, &[content(255, 4 << 20)]).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn evidence_keeps_moving_at_one_percent_loss() {
    let lab = Lab::with(SimNetwork::new(2, broadband(0.01)), LinkSettings::default()).await;
    let took = upload(&lab, &[content(1, 10_000_000)]).await;
    println!("10 MB at 1% loss: {took:?}");
    assert!(took < Duration::from_secs(5), "{took:?}");
}

#[tokio::test(start_paused = true)]
async fn a_thin_link_is_not_drowned_by_the_first_burst() {
    let thin = Conditions { bytes_per_second: Some(250_000), ..broadband(0.0) };
    let lab = Lab::with(SimNetwork::new(3, thin), LinkSettings::default()).await;
    let took = upload(&lab, &[content(1, 1_000_000)]).await;
    println!("1 MB at 2 Mbit/s: {took:?}");
    assert!(took < Duration::from_secs(8), "{took:?}");
}

#[tokio::test(start_paused = true)]
async fn a_message_overtakes_a_pile_of_blobs() {
    let lab = Lab::with(SimNetwork::new(4, broadband(0.0)), LinkSettings::default()).await;
    let blobs: Vec<_> = (0..24).map(|number| content(number, 1 << 20)).collect();
    let uploading = join_all(blobs.iter().map(|(blob, bytes)| lab.to_controller.send_blob(blob, &bytes[..])));
    let message = async {
        sleep(Duration::from_millis(700)).await;
        let start = Instant::now();
        assert_carries(&lab.to_controller, &lab.to_node).await;
        start.elapsed()
    };
    let took = tokio::select! { took = message => took, _ = uploading => panic!("the blobs were done too soon") };
    println!("a message behind 24 MiB: {took:?}");
    assert!(took < 3 * ROUND_TRIP, "{took:?}");
}

#[tokio::test(start_paused = true)]
async fn messages_arrive_once_and_in_order_through_loss_and_reordering() {
    let lab = Lab::new().await;
    lab.net.set_conditions(Conditions { jitter: ONE_WAY, ..broadband(0.1) });
    let event = |number: usize| Message::Event { line: number.to_string().repeat(number) };
    let send = async {
        for number in 0..300 {
            lab.to_controller.send(event(number)).await.unwrap();
        }
    };
    let receive = async {
        for number in 0..300 {
            assert_eq!(lab.to_node.recv().await, Ok(event(number)));
        }
    };
    soon(async { tokio::join!(send, receive) }).await;
}

#[tokio::test(start_paused = true)]
async fn a_digest_travels_once_unless_it_is_asked_for() {
    let lab = Lab::new().await;
    let [(screen, pixels), (empty, _)] = [content(1, 500), content(2, 0)];
    let link = &lab.to_controller;
    join_all([0, 1].map(|_| link.send_blob(&screen, &pixels[..]))).await;
    link.send_blob(&empty, tokio::io::empty()).await.unwrap();
    link.send_blob(&screen, &pixels[..]).await.unwrap();
    link.resend_blob(&screen, &pixels[..]).await.unwrap();

    for wanted in [&screen, &empty, &screen] {
        let incoming = soon(lab.to_node.accept_blob()).await.unwrap();
        assert_eq!(incoming.blob(), wanted);
        incoming.into_vec().await.unwrap();
    }
    assert!(timeout(Duration::from_secs(5), lab.to_node.accept_blob()).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_fifth_blob_waits_for_a_slot() {
    let lab = Lab::new().await;
    let mut sources = Vec::new();
    for number in 0..5 {
        let ((source, reader), link) = (tokio::io::duplex(8), lab.to_controller.clone());
        tokio::spawn(async move { link.send_blob(&content(number, 1).0, reader).await });
        sources.push(source);
    }
    let _open = soon(join_all([(); 4].map(|()| lab.to_node.accept_blob()))).await;
    assert!(timeout(Duration::from_secs(5), lab.to_node.accept_blob()).await.is_err());

    sources.remove(0).write_all(&[0]).await.unwrap();
    assert_eq!(soon(lab.to_node.accept_blob()).await.unwrap().blob(), &content(4, 1).0);
}

#[tokio::test(start_paused = true)]
async fn what_cannot_be_sent_fails_the_caller_and_leaves_the_link_up() {
    let strict = LinkSettings { max_frame_bytes: 1000, max_blob_bytes: 1000, ..LinkSettings::default() };
    let lab = Lab::with(network(), strict).await;
    let (link, (big, bytes), (small, right)) = (&lab.to_controller, content(1, 1001), content(1, 10));

    assert_eq!(link.send(Message::Event { line: "x".repeat(1000) }).await.unwrap_err().cause, Cause::Oversized);
    assert_eq!(link.send_blob(&big, &bytes[..]).await.unwrap_err().cause, Cause::Oversized);
    for wrong in [&[1; 9][..], &[1; 11], &[2; 10]] {
        assert_eq!(link.send_blob(&small, wrong).await.unwrap_err().cause, Cause::BadBlob);
    }

    assert_carries(link, &lab.to_node).await;
    link.send_blob(&small, &right[..]).await.unwrap();
    while soon(lab.to_node.accept_blob()).await.unwrap().into_vec().await.is_err() {}
}

#[tokio::test(start_paused = true)]
async fn declined_blobs_are_no_error_and_hold_nothing_up() {
    let lab = Lab::new().await;
    for number in 0..7 {
        let (blob, bytes) = content(number, 3 << 20);
        let decline = async { drop(lab.to_node.accept_blob().await) };
        soon(async { tokio::join!(lab.to_controller.send_blob(&blob, &bytes[..]), decline) }).await.0.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_late_frame_is_given_up_and_holds_up_no_other() {
    let thin = Conditions { bytes_per_second: Some(250_000), ..broadband(0.0) };
    let lab = Lab::with(SimNetwork::new(5, thin), LinkSettings::default()).await;
    let frame =
        |number, bytes| crate::LiveFrame { device: "a".parse().unwrap(), number, picture: Ok(vec![7; bytes].into()) };
    let send = |frame, seconds| lab.to_controller.send_frame(frame, Duration::from_secs(seconds));
    assert_eq!(tokio::join!(send(frame(1, 2_000_000), 1), send(frame(2, 5000), 9)), (false, true));
    assert_eq!(soon(lab.to_node.recv_frame()).await, Ok(frame(2, 5000)));
    assert!(timeout(Duration::from_secs(60), lab.to_node.recv_frame()).await.is_err());

    lab.to_node.send_frame(frame(3, 1), ROUND_TRIP * 9).await;
    assert_eq!(soon(lab.to_node.closed()).await.cause, Cause::WrongRole);
}
