//! The accessibility bus: which of its peers are an app's, and single calls to their objects.

use std::{collections::HashMap, time::Duration};

use serde::{Serialize, de::DeserializeOwned};
use tapproof_driver::Undelivered;
use tapproof_types::error::{Code, Error};
use tokio::{sync::Semaphore, time::timeout};
use zbus::{
    Connection, Message,
    connection::Builder,
    zvariant::{DynamicType, OwnedObjectPath, OwnedValue, Type, Value},
};

use crate::{
    apps::group_of,
    desk::{Unread, Window},
};

pub(super) struct Bus {
    connection: Connection,
    /// The process behind each peer that has been seen. A bus never gives a name out twice.
    processes: HashMap<String, u32>,
    in_flight: Semaphore,
    time_limit: Duration,
}

/// An accessible object: its peer's name on the bus, and its path there.
pub(super) type Object = (String, OwnedObjectPath);

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    /// The object has gone, or does not offer this.
    #[error("{0}")]
    Refused(#[from] zbus::Error),
    #[error("it did not answer")]
    Silent,
}

impl Bus {
    /// With no address, the session's bus is asked for one.
    pub(super) async fn connect(address: Option<String>, time_limit: Duration) -> Result<Self, String> {
        let connected = async {
            let address = match address {
                Some(address) => address,
                None => {
                    let (session, name) = (Connection::session().await?, Some("org.a11y.Bus"));
                    session.call_method(name, "/org/a11y/bus", name, "GetAddress", &()).await?.body().deserialize()?
                }
            };
            let connection = Builder::address(address.as_str())?.build().await?;
            let bus = Self { connection, processes: HashMap::new(), in_flight: Semaphore::new(IN_FLIGHT), time_limit };
            bus.applications().await.map(|_| bus)
        };
        connected.await.map_err(|fault| format!("the accessibility bus cannot be used: {fault}"))
    }

    async fn applications(&self) -> Result<Vec<Object>, Fault> {
        let registry = object("org.a11y.atspi.Registry", "/org/a11y/atspi/accessible/root")?;
        self.call(&registry, ACCESSIBLE, "GetChildren", &()).await
    }

    /// The root objects of the processes that have these windows. No other peer is ever called.
    pub(super) async fn peers_of(&mut self, windows: &[Window]) -> Result<Vec<Object>, Unread> {
        let failed = |fault| Unread::Failed(format!("the accessibility bus failed: {fault}"));
        let mut roots = self.applications().await.map_err(failed)?;
        self.processes.retain(|known, _| roots.iter().any(|(name, _)| name == known));
        let daemon = object(DAEMON, "/org/freedesktop/DBus").map_err(failed)?;
        let is_theirs = |process: u32| {
            let group = group_of(process);
            group.is_some() && windows.iter().any(|window| window.process.and_then(group_of) == group)
        };
        for root @ (name, _) in &roots {
            if !self.processes.contains_key(name)
                && let Ok(process) = self.call(&daemon, DAEMON, "GetConnectionUnixProcessID", name).await
            {
                self.processes.insert(name.clone(), process);
            }
            // GTK 3 keeps its cache only for a client that has asked this.
            if self.processes.get(name).is_some_and(|&process| is_theirs(process)) {
                self.tell(root, "org.a11y.atspi.Application", "GetApplicationBusAddress").await;
            }
        }
        roots.retain(|(name, _)| self.processes.get(name).is_some_and(|&process| is_theirs(process)));
        if roots.is_empty() { Err(Unread::NoTree("it is not on the accessibility bus".to_owned())) } else { Ok(roots) }
    }

    pub(super) async fn caret_to_end(&self, key: &str) {
        if let Ok(field) = of_key(key)
            && let Ok(length) = self.property::<i32>(&field, TEXT, "CharacterCount").await
        {
            // A field that refuses takes the text where its caret is, and reading back tells how that went.
            let _ = self.send(&field, TEXT, "SetCaretOffset", &length).await;
        }
    }

    pub(super) async fn slide(&self, key: &str, value: f64) -> Result<(), Undelivered> {
        let set =
            async { self.send(&of_key(key)?, PROPERTIES, "Set", &(VALUE, "CurrentValue", Value::from(value))).await };
        set.await.map(drop).map_err(|fault| {
            let error = Error::new(Code::ActionFailed, format!("the slider was not set: {fault}"));
            match fault {
                Fault::Refused(zbus::Error::MethodError(..)) => Undelivered::NotSent(error),
                _ => Undelivered::Unknown(error),
            }
        })
    }

    pub(super) async fn call<T: DeserializeOwned + Type>(
        &self,
        object: &Object,
        interface: &str,
        method: &str,
        arguments: &(impl Serialize + DynamicType + Sync),
    ) -> Result<T, Fault> {
        Ok(self.send(object, interface, method, arguments).await?.body().deserialize()?)
    }

    pub(super) async fn property<T: TryFrom<OwnedValue>>(
        &self,
        object: &Object,
        interface: &str,
        name: &str,
    ) -> Result<T, Fault> {
        let value: OwnedValue = self.call(object, PROPERTIES, "Get", &(interface, name)).await?;
        value.try_into().map_err(|_| zbus::Error::InvalidReply.into())
    }

    async fn send(
        &self,
        (peer, path): &Object,
        interface: &str,
        method: &str,
        arguments: &(impl Serialize + DynamicType + Sync),
    ) -> Result<Message, Fault> {
        let _turn = self.in_flight.acquire().await;
        let call = self.connection.call_method(Some(peer.as_str()), path, Some(interface), method, arguments);
        Ok(timeout(self.time_limit, call).await.map_err(|_| Fault::Silent)??)
    }

    /// A call whose answer nobody waits for.
    async fn tell(&self, (peer, path): &Object, interface: &str, method: &str) {
        let message =
            || Message::method_call(path, method)?.destination(peer.as_str())?.interface(interface)?.build(&());
        if let Ok(message) = message() {
            let _ = self.connection.send(&message).await;
        }
    }
}

pub(super) fn object(peer: &str, path: &str) -> Result<Object, Fault> {
    Ok((peer.to_owned(), path.try_into().map_err(zbus::Error::from)?))
}

pub(super) fn key_of((peer, path): &Object) -> String {
    format!("{peer}{path}")
}

pub(super) fn of_key(key: &str) -> Result<Object, Fault> {
    let (peer, path) = key.split_at(key.find('/').unwrap_or_default());
    object(peer, path)
}

pub(super) const ACCESSIBLE: &str = "org.a11y.atspi.Accessible";
pub(super) const COMPONENT: &str = "org.a11y.atspi.Component";
pub(super) const TEXT: &str = "org.a11y.atspi.Text";
pub(super) const VALUE: &str = "org.a11y.atspi.Value";
const PROPERTIES: &str = "org.freedesktop.DBus.Properties";
const DAEMON: &str = "org.freedesktop.DBus";
const IN_FLIGHT: usize = 128;
