//! The adb server's socket protocol: where the server is, what it lists, and how a stream to a device is opened.
//! It knows nothing of what runs over that stream.

use std::{fmt, io, net::IpAddr, path::PathBuf};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpStream, UnixStream},
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Server {
    Tcp { host: String, port: u16 },
    Unix(PathBuf),
}

pub(crate) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

/// One line of `adb devices -l`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Row {
    pub serial: String,
    /// `device`, `offline`, `unauthorized`, a sentence about permissions, or something newer.
    pub state: String,
    pub model: Option<String>,
    /// Changes whenever the device comes back.
    pub transport: Option<String>,
}

impl Server {
    /// The setting, else the variables that adb itself obeys.
    pub(crate) fn locate(setting: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let variable = |name| variable(name).filter(|value| !value.is_empty());
        let spec = Some(setting.to_owned()).filter(|spec| !spec.is_empty()).or_else(|| variable("ADB_SERVER_SOCKET"));
        let spec = spec.unwrap_or_else(|| {
            let host = variable("ANDROID_ADB_SERVER_ADDRESS").unwrap_or_else(|| LOOPBACK.to_owned());
            format!("tcp:{host}:{}", variable("ANDROID_ADB_SERVER_PORT").as_deref().unwrap_or("5037"))
        });
        if let Some(path) = spec.strip_prefix("localfilesystem:").or_else(|| spec.strip_prefix("local:")) {
            return Ok(Self::Unix(path.into()));
        }
        let address = spec.strip_prefix("tcp:").unwrap_or(&spec);
        let (host, port) = address.rsplit_once(':').unwrap_or((LOOPBACK, address));
        let port = port.parse().ok().filter(|&port| port != 0).ok_or_else(|| {
            format!("{spec:?} is not an adb server's address: tcp:PORT, tcp:HOST:PORT or localfilesystem:PATH")
        })?;
        let host = if matches!(host, "" | "localhost") { LOOPBACK } else { host.trim_matches(['[', ']']) };
        Ok(Self::Tcp { host: host.to_owned(), port })
    }

    pub(crate) fn is_on_loopback(&self) -> bool {
        matches!(self, Self::Tcp { host, .. } if host.parse().is_ok_and(|address: IpAddr| address.is_loopback()))
    }

    /// What `adb -L` needs in order to start this server; `None` if it is on another machine.
    pub(crate) fn listen_spec(&self) -> Option<String> {
        match self {
            Self::Tcp { port, .. } => self.is_on_loopback().then(|| format!("tcp:{port}")),
            Self::Unix(_) => Some(self.to_string()),
        }
    }

    pub(crate) async fn devices(&self) -> io::Result<Vec<Row>> {
        let mut socket = self.connect().await?;
        request(&mut socket, "host:devices-l").await?;
        Ok(read_text(&mut socket).await?.lines().filter_map(Row::parse).collect())
    }

    /// A connection whose next [`request`] goes to the device. Up to here the device has been told nothing.
    pub(crate) async fn transport(&self, serial: &str) -> io::Result<Box<dyn Socket>> {
        let mut socket = self.connect().await?;
        request(&mut socket, &format!("host:transport:{serial}")).await?;
        Ok(socket)
    }

    async fn connect(&self) -> io::Result<Box<dyn Socket>> {
        match self {
            Self::Tcp { host, port } => {
                let socket = TcpStream::connect((host.as_str(), *port)).await?;
                socket.set_nodelay(true)?;
                Ok(Box::new(socket))
            }
            Self::Unix(path) => Ok(Box::new(UnixStream::connect(path).await?)),
        }
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port } => write!(f, "tcp:{host}:{port}"),
            Self::Unix(path) => write!(f, "localfilesystem:{}", path.display()),
        }
    }
}

/// Whether the error says that no server is listening.
pub(crate) fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound)
}

/// Asks for a service. A refusal is an error with the first line of the server's message.
pub(crate) async fn request(socket: &mut Box<dyn Socket>, service: &str) -> io::Result<()> {
    let length = u16::try_from(service.len()).map_err(|_| io::Error::other("the request is too long for adb"))?;
    socket.write_all(format!("{length:04x}{service}").as_bytes()).await?;
    match &socket.read_u32().await?.to_be_bytes() {
        b"OKAY" => Ok(()),
        b"FAIL" => Err(io::Error::other(read_text(socket).await?.lines().next().unwrap_or("refused").to_owned())),
        _ => Err(not_adb()),
    }
}

async fn read_text(socket: &mut Box<dyn Socket>) -> io::Result<String> {
    let digits = socket.read_u32().await?.to_be_bytes();
    let length = u16::from_str_radix(&String::from_utf8_lossy(&digits), 16).map_err(|_| not_adb())?;
    let mut text = vec![0; length.into()];
    socket.read_exact(&mut text).await?;
    Ok(String::from_utf8_lossy(&text).into_owned())
}

fn not_adb() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "what answers there is not an adb server")
}

impl Row {
    fn parse(line: &str) -> Option<Self> {
        let words: Vec<&str> = line.split_whitespace().collect();
        // A serial may have spaces in it: `(no serial number)`, or a wireless name that ends in ` (2)._adb-tls…`.
        let known = words.iter().skip(1).position(|word| STATES.contains(word));
        let (serial, rest) = words.split_at_checked(known.unwrap_or(0) + 1)?;
        let value = |key: &str| rest.iter().rev().find_map(|word| word.strip_prefix(key));
        let state = match rest {
            ["no", "permissions" | "permissions;", ..] => "no permissions",
            [state, ..] => state,
            [] => return None,
        };
        Some(Self {
            serial: serial.join(" "),
            state: state.to_owned(),
            model: value("model:").map(|model| model.replace('_', " ")),
            transport: value("transport_id:").map(str::to_owned),
        })
    }

    pub(crate) fn is_online(&self) -> bool {
        self.state == "device"
    }

    /// What to do about a device that is not online.
    pub(crate) fn remedy(&self) -> &'static str {
        match self.state.as_str() {
            "unauthorized" => {
                "unlock the phone and accept \"Allow USB debugging?\"; if it does not ask, revoke USB debugging \
                 authorisations in Developer options and plug it in again"
            }
            "no permissions" => {
                "this user may not open the USB device: install the udev rules (android-sdk-platform-tools-common on \
                 Debian and Ubuntu), join the plugdev group, and plug it in again"
            }
            "offline" => "wait if it is starting; otherwise plug it in again, or run `adb reconnect offline`",
            "authorizing" | "connecting" => "wait a moment",
            _ => "restart it into Android",
        }
    }
}

const LOOPBACK: &str = "127.0.0.1";
const STATES: [&str; 6] = ["device", "offline", "unauthorized", "authorizing", "connecting", "no"];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_setting_wins_over_adbs_variables_and_they_over_the_default() {
        let locate = |setting: &str, set: &[(&str, &str)]| {
            let variable = |name: &str| set.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned());
            Server::locate(setting, variable).map(|server| (server.to_string(), server.listen_spec().is_some()))
        };
        let (port, socket) = (("ANDROID_ADB_SERVER_PORT", "6000"), ("ADB_SERVER_SOCKET", "tcp:lab.example:7000"));
        assert_eq!(locate("", &[]), Ok(("tcp:127.0.0.1:5037".into(), true)));
        assert_eq!(locate("", &[port]), Ok(("tcp:127.0.0.1:6000".into(), true)));
        assert_eq!(locate("", &[port, socket]), Ok(("tcp:lab.example:7000".into(), false)));
        assert_eq!(locate("tcp:8000", &[socket]), Ok(("tcp:127.0.0.1:8000".into(), true)));
        assert_eq!(locate("localfilesystem:/run/adb", &[]), Ok(("localfilesystem:/run/adb".into(), true)));
        assert!(locate("tcp:port", &[]).unwrap_err().contains("tcp:HOST:PORT"));
    }

    #[test]
    fn rows_of_every_shape_give_a_serial_and_a_state() {
        let read = |line| Row::parse(line).map(|row| format!("{}|{}|{:?}", row.serial, row.state, row.model)).unwrap();
        assert_eq!(
            read("R5CT  device usb:1-1 product:a model:SM_S911B device:b transport_id:3"),
            "R5CT|device|Some(\"SM S911B\")"
        );
        assert_eq!(read("127.0.0.1:5555\toffline"), "127.0.0.1:5555|offline|None");
        assert_eq!(
            read("X1 no permissions (user in plugdev group; is the device ok?); see [http://a] usb:1-2"),
            "X1|no permissions|None"
        );
        assert_eq!(read("(no serial number) unauthorized usb:1-2"), "(no serial number)|unauthorized|None");
        assert_eq!(read("adb-R5-x (2)._adb-tls-connect._tcp device"), "adb-R5-x (2)._adb-tls-connect._tcp|device|None");
        assert_eq!(read("X2 detached usb:1-2"), "X2|detached|None");
        assert_eq!([Row::parse(""), Row::parse("alone")], [None, None]);
    }
}
