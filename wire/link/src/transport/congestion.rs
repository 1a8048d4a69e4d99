//! Congestion control: BBR, with room for a burst on a link that is mostly quiet.
//!
//! BBR keeps its rate under random loss, where Cubic's collapses. But it sizes its window from what it has seen
//! delivered, and a link that has carried only keep-alives has shown it nothing, so a plan's evidence would spend round
//! trips ramping up. The window therefore has a floor, which wears away under loss or sustained sending and grows back
//! while the link has capacity to spare.

use std::{any::Any, sync::Arc, time::Instant};

use quinn::congestion::{BbrConfig, Controller, ControllerFactory};
use quinn_proto::RttEstimator;

pub(super) struct Factory;

struct Bursting {
    bbr: Box<dyn Controller>,
    floor: u64,
}

impl ControllerFactory for Factory {
    fn build(self: Arc<Self>, now: Instant, mtu: u16) -> Box<dyn Controller> {
        Box::new(Bursting { bbr: Arc::new(BbrConfig::default()).build(now, mtu), floor: BURST })
    }
}

impl Controller for Bursting {
    fn window(&self) -> u64 {
        self.bbr.window().max(self.floor)
    }

    fn on_ack(&mut self, now: Instant, sent: Instant, bytes: u64, app_limited: bool, rtt: &RttEstimator) {
        self.floor = if app_limited { BURST.min(self.floor + bytes) } else { self.floor.saturating_sub(bytes) };
        self.bbr.on_ack(now, sent, bytes, app_limited, rtt);
    }

    fn on_congestion_event(&mut self, now: Instant, sent: Instant, persistent: bool, lost_bytes: u64) {
        self.floor = if persistent { 0 } else { self.floor.saturating_sub(LOSS_WEIGHT * lost_bytes) };
        self.bbr.on_congestion_event(now, sent, persistent, lost_bytes);
    }

    fn on_sent(&mut self, now: Instant, bytes: u64, last_packet_number: u64) {
        self.bbr.on_sent(now, bytes, last_packet_number);
    }

    fn on_end_acks(&mut self, now: Instant, in_flight: u64, app_limited: bool, largest_acked: Option<u64>) {
        self.bbr.on_end_acks(now, in_flight, app_limited, largest_acked);
    }

    fn on_mtu_update(&mut self, mtu: u16) {
        self.bbr.on_mtu_update(mtu);
    }

    fn initial_window(&self) -> u64 {
        BURST
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(Self { bbr: self.bbr.clone_box(), floor: self.floor })
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}

/// A window is paced out over most of a round trip, so this sends a plan's 300 KB in a third of one.
const BURST: u64 = 768 << 10;
/// The floor holds while less than about a tenth of a burst is lost.
const LOSS_WEIGHT: u64 = 8;
