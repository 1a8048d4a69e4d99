//! A desktop that nobody else sees: Xvfb, a D-Bus of its own, and a scratch home for each app. All of it goes when its
//! owner does, however that ends.

use std::{
    env, fs, io,
    os::unix::{fs::DirBuilderExt, net::UnixStream},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use tapproof_os::{
    child,
    child::{Child, find_program},
};
use tapproof_types::{
    error::{Code, Error},
    ids::{AppId, Digest},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{ChildStdin, Command},
};
use x11rb::rust_connection::{DefaultStream, RustConnection};

use super::{display::Display, lost};
use crate::{DesktopSettings, unavailable};

pub(super) struct Private {
    /// The X server and the bus, once they run.
    servers: Vec<Child>,
    dir: PathBuf,
    number: u16,
    cookie: [u8; 16],
    settings: DesktopSettings,
    /// Last, so that the folder is removed after the servers have been killed.
    janitor: Option<ChildStdin>,
}

pub(super) fn programs() -> Result<[PathBuf; 2], Error> {
    let find = |name: &str| {
        find_program([name]).ok_or_else(|| {
            unavailable(format!("a private desktop needs {name}, which is not on PATH"))
                .hint("install it; on Debian and Ubuntu: apt install xvfb dbus at-spi2-core")
        })
    };
    Ok([find("Xvfb")?, find("dbus-daemon")?])
}

impl Private {
    pub(super) async fn start(settings: &DesktopSettings) -> Result<Self, Error> {
        let [xvfb, dbus] = programs()?;
        let mut private = Self::prepare(settings).map_err(scratch)?;
        private.start_display(&xvfb).await?;
        let mut command = private.bare(&dbus);
        command.args(["--nofork", "--print-address", "--config-file"]).arg(private.dir.join("bus.conf"));
        private.serve(command).await?;
        Ok(private)
    }

    fn prepare(settings: &DesktopSettings) -> io::Result<Self> {
        let mut cookie = [0; 16];
        getrandom::fill(&mut cookie).map_err(|error| io::Error::other(error.to_string()))?;
        let name = format!("tapproof-desktop-{}", Digest::of(&cookie).short());
        // The bus's socket lies there, and its path must be short and fit a D-Bus address as it is.
        let is_plain =
            |path: &str| path.len() < 48 && path.bytes().all(|c| c.is_ascii_alphanumeric() || b"/._-".contains(&c));
        let temporary = Some(env::temp_dir()).filter(|dir| dir.is_absolute() && dir.to_str().is_some_and(is_plain));
        let dir = temporary.unwrap_or_else(|| "/tmp".into()).join(name);
        fs::DirBuilder::new().mode(0o700).create(&dir)?;

        let mut janitor = child::command("/bin/sh");
        janitor
            .args(["-c", JANITOR, "tapproof-janitor"])
            .arg(&dir)
            .current_dir("/")
            .stdin(Stdio::piped())
            .process_group(0);
        let janitor = janitor.spawn()?.stdin.take();

        // One entry of an X authority file, for any host and display.
        let authority = [&b"\xff\xff\0\0\0\0\0\x12"[..], AUTHORITY, b"\0\x10", &cookie].concat();
        fs::write(dir.join("Xauthority"), authority)?;
        fs::write(dir.join("bus.conf"), BUS.replace("{dir}", &dir.to_string_lossy()))?;
        Ok(Self { servers: Vec::new(), dir, number: 0, cookie, settings: settings.clone(), janitor })
    }

    /// Left to choose, Xvfb would take `:0` where it cannot see the server that has it, and replace that one's socket.
    async fn start_display(&mut self, xvfb: &Path) -> Result<(), Error> {
        let mut outcome = Err(unavailable("no X display number is free"));
        for _ in 0..3 {
            self.number = 1_000 + (getrandom::u32().map_err(lost)? % 50_000) as u16;
            if self.socket().exists() {
                continue;
            }
            let (mut command, size) = (self.bare(xvfb), self.settings.pixels());
            command.arg(format!(":{}", self.number)).args([
                "-displayfd",
                "1",
                "-nolisten",
                "tcp",
                "-noreset",
                "-screen",
                "0",
            ]);
            command.arg(format!("{}x{}x24", size.width, size.height)).arg("-auth").arg(self.dir.join("Xauthority"));
            // No key repeats, however late its release comes on a busy machine; and no screen saver.
            command.args(["-r", "-s", "0", "-dpi", "96"]);
            outcome = self.serve(command).await;
            if outcome.is_ok() {
                let line = format!("{}\n", self.socket().display());
                if let Some(janitor) = &mut self.janitor {
                    janitor.write_all(line.as_bytes()).await.map_err(scratch)?;
                }
                break;
            }
        }
        outcome
    }

    /// Starts a server, which prints a line when it is ready.
    async fn serve(&mut self, mut command: Command) -> Result<(), Error> {
        let name = command.as_std().get_program().display().to_string();
        command.stdout(Stdio::piped());
        let mut server = Child::spawn(command).map_err(|error| unavailable(error.to_string()))?;
        let mut line = String::new();
        if let Some(stdout) = &mut server.stdout
            && BufReader::new(stdout).read_line(&mut line).await.is_ok_and(|length| length > 0)
        {
            self.servers.push(server);
            return Ok(());
        }
        let _ = server.wait().await;
        Err(unavailable(format!("{name} did not start: {}", server.stderr_tail())))
    }

    pub(super) fn check(&mut self) -> Result<(), Error> {
        match self.servers.iter_mut().find_map(|server| server.try_wait().ok().flatten()) {
            Some(status) => Err(unavailable(format!("a server of the private desktop ended with {status}"))),
            None => Ok(()),
        }
    }

    /// It blocks.
    pub(super) fn connector(&self) -> impl FnOnce() -> Result<Display, Error> + use<> {
        let (socket, cookie) = (self.socket(), self.cookie.to_vec());
        move || {
            let (stream, _) = UnixStream::connect(socket).and_then(DefaultStream::from_unix_stream).map_err(lost)?;
            let connection = RustConnection::connect_to_stream_with_auth_info(stream, 0, AUTHORITY.to_vec(), cookie);
            Display::new(connection.map_err(lost)?, 0, true)
        }
    }

    /// It is the session's bus and the accessibility bus in one.
    pub(super) fn bus_address(&self) -> String {
        format!("unix:path={}/bus", self.dir.display())
    }

    pub(super) async fn command(&self, program: &Path, app: &AppId, clear_state: bool) -> Result<Command, Error> {
        let home = self.dir.join("homes").join(Digest::of(app.as_str().as_bytes()).short());
        if clear_state {
            remove(&home).await?;
        }
        if !home.exists() {
            self.make_home(&home).await?;
        }
        let (mut command, scale) = (self.bare(program), self.settings.scale.to_string());
        command.env("HOME", &home).current_dir(home).env("GDK_SCALE", &scale).env("QT_SCALE_FACTOR", scale);
        // There is no graphics card and no settings service.
        command.env("GSK_RENDERER", "cairo").env("GSETTINGS_BACKEND", "keyfile");
        Ok(command)
    }

    async fn make_home(&self, home: &Path) -> Result<(), Error> {
        tokio::fs::create_dir_all(home).await.map_err(scratch)?;
        let seed = &self.settings.seed_home;
        if seed.as_os_str().is_empty() {
            return Ok(());
        }
        // Links are followed, so that the app cannot write through one to the owner's files.
        let mut copy = child::command("cp");
        copy.args(["-RL", "--"]).arg(seed.join(".")).arg(home);
        if seed.is_absolute() && child::run(copy, Duration::from_secs(60)).await.is_ok_and(|done| done.status.success())
        {
            return Ok(());
        }
        remove(home).await?;
        Err(Error::new(Code::ActionFailed, "`desktop.seed_home` could not be copied")
            .hint("set it to the absolute path of a folder that the node can read"))
    }

    pub(super) async fn wipe(&self) -> Result<(), Error> {
        remove(&self.dir.join("homes")).await
    }

    /// A command that knows this desktop, and nothing of the owner's.
    fn bare(&self, program: &Path) -> Command {
        let mut command = child::command(program);
        command.env_clear().env("LANG", "C.UTF-8").current_dir(&self.dir);
        command.envs(INHERITED.iter().filter_map(|name| Some((name, env::var_os(name)?))));
        command.env("DISPLAY", format!(":{}", self.number)).env("XAUTHORITY", self.dir.join("Xauthority"));
        command.envs(["DBUS_SESSION_BUS_ADDRESS", "AT_SPI_BUS_ADDRESS"].map(|name| (name, self.bus_address())));
        command.envs(["HOME", "XDG_RUNTIME_DIR", "TMPDIR"].map(|name| (name, &self.dir)));
        command
    }

    fn socket(&self) -> PathBuf {
        format!("/tmp/.X11-unix/X{}", self.number).into()
    }
}

async fn remove(folder: &Path) -> Result<(), Error> {
    match tokio::fs::remove_dir_all(folder).await {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(scratch(error)),
        _ => Ok(()),
    }
}

fn scratch(error: io::Error) -> Error {
    unavailable(format!("the private desktop's scratch folder cannot be used: {error}"))
}

const AUTHORITY: &[u8; 18] = b"MIT-MAGIC-COOKIE-1";
const INHERITED: [&str; 7] = ["PATH", "LANG", "LC_ALL", "TZ", "USER", "LOGNAME", "XDG_DATA_DIRS"];
/// Is told the X socket's path, and clears up when its input ends. The second try is for what a dying app wrote.
const JANITOR: &str =
    r#"trap '' HUP INT TERM; read -r socket; read -r _; rm -rf -- "$1" ${socket:+"$socket"}; sleep 1; rm -rf -- "$1""#;
/// The only service that it starts is AT-SPI's registry: no portal, keyring or file system of the owner's.
const BUS: &str = r#"<busconfig>
  <type>session</type>
  <listen>unix:path={dir}/bus</listen>
  <auth>EXTERNAL</auth>
  <servicedir>/usr/share/dbus-1/accessibility-services</servicedir>
  <policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy>
  <limit name="max_replies_per_connection">50000</limit>
  <limit name="max_message_size">134217728</limit>
</busconfig>
"#;
