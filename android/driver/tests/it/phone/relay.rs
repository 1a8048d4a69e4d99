//! A loopback port in front of the rig's adb server, which notes each request that goes to the device.

use std::{io, sync::Arc};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, UnixStream},
};

use crate::rig::Rig;

pub(super) struct Relay {
    pub address: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Relay {
    /// The driver takes a server on loopback to have its emulators' consoles there too, so the rig's `port` must be one
    /// above a port that the test holds.
    pub(super) async fn to(rig: &Rig) -> Self {
        let (listener, server) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), rig.path("adb.sock"));
        let relay = Self { address: format!("tcp:{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = Arc::clone(&relay.requests);
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let (mut server, requests) = (UnixStream::connect(&server).await.unwrap(), Arc::clone(&requests));
                tokio::spawn(async move {
                    let ((from_client, mut to_client), (mut from_server, to_server)) = (client.split(), server.split());
                    tokio::select! {
                        _ = note(from_client, to_server, &requests) => {}
                        _ = tokio::io::copy(&mut from_server, &mut to_client) => {}
                    }
                });
            }
        });
        relay
    }

    /// Since the last call: `shell` for each command, and the verb of each request to the helper.
    pub(super) fn take(&self) -> String {
        std::mem::take(&mut *self.requests.lock()).join(" ")
    }
}

async fn note(
    mut client: impl AsyncRead + Unpin,
    mut server: impl AsyncWrite + Unpin,
    requests: &Mutex<Vec<String>>,
) -> io::Result<()> {
    let mut read = async |length: usize| {
        let mut bytes = vec![0; length];
        client.read_exact(&mut bytes).await.map(|_| bytes)
    };
    let is_helper = loop {
        let digits = read(4).await?;
        let service = read(usize::from_str_radix(&String::from_utf8_lossy(&digits), 16).unwrap()).await?;
        let text = String::from_utf8_lossy(&service).into_owned();
        requests.lock().extend(text.starts_with("shell,").then(|| "shell".to_owned()));
        server.write_all(&[digits, service].concat()).await?;
        if text.starts_with("shell,") {
            break text.contains("app_process");
        }
    };
    loop {
        let head = read(5).await?;
        let body = read(u32::from_le_bytes(head[1..].try_into().unwrap()) as usize).await?;
        let verb = String::from_utf8_lossy(&body).split_whitespace().nth(1).map(str::to_owned);
        requests.lock().extend(verb.filter(|_| is_helper));
        server.write_all(&[head, body].concat()).await?;
    }
}
