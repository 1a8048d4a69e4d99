//! A client of usbmuxd, the service that lists USB phones and opens streams to their ports.

use std::io;

use plist::{Dictionary, Value};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpStream, UnixStream},
};

use crate::settings::{IosSettings, or_variable};

#[derive(Clone, Debug)]
pub(crate) struct Usbmux {
    /// `UNIX:/path` or `host:port`.
    pub address: String,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Attachment {
    pub udid: String,
    /// Otherwise it is on Wi-Fi.
    pub is_usb: bool,
    number: u64,
}

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

impl Usbmux {
    pub(crate) fn new(settings: &IosSettings) -> Self {
        let address = or_variable(&settings.usbmuxd, "USBMUXD_SOCKET_ADDRESS");
        Self { address: address.unwrap_or_else(|| "UNIX:/var/run/usbmuxd".to_owned()) }
    }

    /// One phone can be listed twice, for its cable and for Wi-Fi.
    pub(crate) async fn list(&self) -> io::Result<Vec<Attachment>> {
        let (_, reply) = self.ask("ListDevices", []).await?;
        let listed = reply.get("DeviceList").and_then(Value::as_array);
        Ok(listed.ok_or_else(|| io::Error::other("usbmuxd sent no list"))?.iter().filter_map(attachment).collect())
    }

    pub(crate) async fn connect(&self, udid: &str, port: u16) -> io::Result<Box<dyn Stream>> {
        // A phone gets a new number each time that it is plugged in.
        let phone = self.list().await?.into_iter().find(|phone| phone.is_usb && phone.udid == udid);
        let phone = phone.ok_or_else(|| io::Error::new(io::ErrorKind::NotConnected, "the phone is not plugged in"))?;
        let fields = [("DeviceID", phone.number.into()), ("PortNumber", port.swap_bytes().into())];
        let (stream, reply) = self.ask("Connect", fields).await?;
        match reply.get("Number").and_then(Value::as_unsigned_integer) {
            Some(0) => Ok(stream),
            Some(3) => Err(io::Error::other(format!("nothing listens on the phone's port {port}"))),
            other => Err(io::Error::other(format!("usbmuxd refused the connection with result {other:?}"))),
        }
    }

    async fn ask<const N: usize>(
        &self,
        message: &str,
        fields: [(&str, Value); N],
    ) -> io::Result<(Box<dyn Stream>, Dictionary)> {
        let mut stream: Box<dyn Stream> = match self.address.strip_prefix("UNIX:") {
            None if !self.address.starts_with('/') => Box::new(TcpStream::connect(&self.address).await?),
            path => Box::new(UnixStream::connect(path.unwrap_or(&self.address)).await?),
        };
        let usual = [
            ("MessageType", message.into()),
            ("ClientVersionString", concat!("tapproof ", env!("CARGO_PKG_VERSION")).into()),
            ("ProgName", "tapproof".into()),
            ("kLibUSBMuxVersion", 3.into()),
        ];
        let mut body = Vec::new();
        let request = Value::Dictionary(usual.into_iter().chain(fields).collect());
        request.to_writer_xml(&mut body).map_err(io::Error::other)?;
        let header = [(HEADER + body.len()) as u32, VERSION, PLIST, TAG].map(u32::to_le_bytes);
        stream.write_all(&[header.as_flattened(), &body].concat()).await?;

        let length = stream.read_u32_le().await? as usize;
        if !(HEADER..=MAX_FRAME).contains(&length) {
            return Err(io::Error::other(format!("usbmuxd announced a frame of {length} bytes")));
        }
        let mut frame = vec![0; length - 4];
        stream.read_exact(&mut frame).await?;
        let reply = Value::from_reader(io::Cursor::new(&frame[HEADER - 4..])).ok().and_then(Value::into_dictionary);
        Ok((stream, reply.ok_or_else(|| io::Error::other("usbmuxd's reply is not a property list"))?))
    }
}

fn attachment(entry: &Value) -> Option<Attachment> {
    let entry = entry.as_dictionary()?;
    let properties = entry.get("Properties")?.as_dictionary()?;
    let mut udid = properties.get("SerialNumber")?.as_string().filter(|serial| serial.is_ascii())?.to_owned();
    // Over USB, the newer form of a UDID comes without its dash.
    if udid.len() == 24 && !udid.contains('-') {
        udid.insert(8, '-');
    }
    let is_usb = properties.get("ConnectionType").and_then(Value::as_string) != Some("Network");
    Some(Attachment { udid, is_usb, number: entry.get("DeviceID")?.as_unsigned_integer()? })
}

const HEADER: usize = 16;
const MAX_FRAME: usize = 1 << 20;
const VERSION: u32 = 1;
const PLIST: u32 = 8;
const TAG: u32 = 1;
