//! An in-memory network with seeded loss, delay, bandwidth and partitions, for [`Network::start_on`].
//!
//! It runs on tokio's clock, so under paused time minutes pass in moments. The seed fixes this network's own choices;
//! keys, QUIC's identifiers and task order still vary from run to run.
//!
//! [`Network::start_on`]: crate::Network::start_on

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, IoSliceMut},
    net::{IpAddr, SocketAddr},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker, ready},
    time::Duration,
};

use parking_lot::Mutex;
use quinn::{
    AsyncUdpSocket, UdpPoller,
    udp::{RecvMeta, Transmit},
};
use tokio::time::{Instant, Sleep, sleep};

use crate::transport::{AlwaysWritable, deliver};

/// Cheap to clone.
#[derive(Clone, Debug)]
pub struct SimNetwork(Arc<Mutex<World>>);

/// What happens to every datagram. The default is a perfect network.
#[derive(Clone, Copy, Debug, Default)]
pub struct Conditions {
    /// One way.
    pub delay: Duration,
    /// Up to this much more, which reorders datagrams.
    pub jitter: Duration,
    /// From 0 to 1.
    pub loss: f64,
    /// The speed of each socket's uplink, which queues for up to 100 ms and drops the rest.
    pub bytes_per_second: Option<u64>,
}

#[derive(Debug)]
struct World {
    random: fastrand::Rng,
    conditions: Conditions,
    cuts: BTreeSet<(IpAddr, IpAddr)>,
    hosts: BTreeMap<SocketAddr, Host>,
    /// Numbers sockets and datagrams.
    serial: u64,
}

#[derive(Debug)]
struct Host {
    socket: u64,
    /// By arrival time.
    inbox: BTreeMap<(Instant, u64), (SocketAddr, Vec<u8>)>,
    reader: Option<Waker>,
    uplink_free_at: Instant,
}

#[derive(Debug)]
struct Socket {
    world: SimNetwork,
    id: u64,
    bound: SocketAddr,
    next_arrival: Mutex<Pin<Box<Sleep>>>,
}

impl SimNetwork {
    pub fn new(seed: u64, conditions: Conditions) -> Self {
        let random = fastrand::Rng::with_seed(seed);
        Self(Arc::new(Mutex::new(World {
            random,
            conditions,
            cuts: BTreeSet::new(),
            hosts: BTreeMap::new(),
            serial: 0,
        })))
    }

    /// A socket at this address. One that was there before falls silent, as if its process had been killed.
    pub fn socket(&self, address: SocketAddr) -> Arc<dyn AsyncUdpSocket> {
        let mut world = self.0.lock();
        world.serial += 1;
        let id = world.serial;
        world
            .hosts
            .insert(address, Host { socket: id, inbox: BTreeMap::new(), reader: None, uplink_free_at: Instant::now() });
        let next_arrival = Mutex::new(Box::pin(sleep(Duration::ZERO)));
        Arc::new(Socket { world: self.clone(), id, bound: address, next_arrival })
    }

    /// Silences the socket at this address for good.
    pub fn unplug(&self, address: SocketAddr) {
        self.0.lock().hosts.remove(&address);
    }

    /// Gives a socket another address without telling it, as a NAT or a change of Wi-Fi does.
    pub fn readdress(&self, from: SocketAddr, to: SocketAddr) {
        let mut world = self.0.lock();
        if let Some(host) = world.hosts.remove(&from) {
            world.hosts.insert(to, host);
        }
    }

    pub fn set_conditions(&self, conditions: Conditions) {
        self.0.lock().conditions = conditions;
    }

    /// Drops everything between two hosts, both ways, until they are healed.
    pub fn partition(&self, a: IpAddr, b: IpAddr) {
        self.0.lock().cuts.extend([(a, b), (b, a)]);
    }

    pub fn heal(&self, a: IpAddr, b: IpAddr) {
        self.0.lock().cuts.retain(|cut| *cut != (a, b) && *cut != (b, a));
    }
}

impl World {
    fn host_of(&mut self, socket: u64) -> Option<(SocketAddr, &mut Host)> {
        self.hosts.iter_mut().find(|(_, host)| host.socket == socket).map(|(address, host)| (*address, host))
    }

    /// `None` when the datagram is dropped.
    fn carry(&mut self, socket: u64, to: SocketAddr, datagram: &[u8]) -> Option<()> {
        let (now, Conditions { delay, jitter, loss, bytes_per_second }) = (Instant::now(), self.conditions);
        let (from, sender) = self.host_of(socket)?;
        let on_the_wire = bytes_per_second.map_or(0.0, |rate| datagram.len() as f64 / rate.max(1) as f64);
        let departure = sender.uplink_free_at.max(now) + Duration::from_secs_f64(on_the_wire);
        if departure > now + UPLINK_QUEUE {
            return None;
        }
        sender.uplink_free_at = departure;
        if self.cuts.contains(&(from.ip(), to.ip())) || self.random.f64() < loss {
            return None;
        }
        let arrival = departure + delay + jitter.mul_f64(self.random.f64());
        self.serial += 1;
        let receiver = self.hosts.get_mut(&to)?;
        receiver.inbox.insert((arrival, self.serial), (from, datagram.to_vec()));
        if let Some(reader) = receiver.reader.take() {
            reader.wake();
        }
        Some(())
    }
}

impl AsyncUdpSocket for Socket {
    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        Box::pin(AlwaysWritable)
    }

    fn try_send(&self, transmit: &Transmit) -> io::Result<()> {
        self.world.0.lock().carry(self.id, transmit.destination, transmit.contents);
        Ok(())
    }

    fn poll_recv(
        &self,
        cx: &mut Context,
        bufs: &mut [IoSliceMut<'_>],
        meta: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        let mut world = self.world.0.lock();
        let Some((_, host)) = world.host_of(self.id) else { return Poll::Pending };
        host.reader = Some(cx.waker().clone());
        let Some(first) = host.inbox.first_entry() else { return Poll::Pending };
        let (arrival, _) = *first.key();
        if arrival > Instant::now() {
            let mut timer = self.next_arrival.lock();
            timer.as_mut().reset(arrival);
            ready!(timer.as_mut().poll(cx));
        }
        let (from, datagram) = first.remove();
        deliver(&datagram, from, bufs, meta)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.bound)
    }
}

const UPLINK_QUEUE: Duration = Duration::from_millis(100);
