//! Which program on this host made a connection to one of our loopback ports. Any program can reach such a port, and
//! only a device's own requests may count as evidence.

use std::{
    collections::HashMap,
    fs,
    net::SocketAddr,
    path::Path,
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use crate::child;

#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub id: u32,
    /// Its arguments, with spaces between them.
    pub command: String,
}

impl Process {
    /// Whether it is this program, or an interpreter that runs a script of this name.
    pub fn runs(&self, program: &str) -> bool {
        let mut words = self.command.split(' ').take_while(|word| !word.starts_with('-'));
        words.any(|word| word.rsplit('/').next() == Some(program))
    }
}

/// The process that holds the `from` end of an IPv4 connection, then its parent, and so on up. It is empty if the
/// system does not say: the process is another user's or in another container, or has closed the connection.
pub async fn behind(from: SocketAddr, to: SocketAddr) -> Vec<Process> {
    let found = match cfg!(target_os = "linux") {
        true => tokio::task::spawn_blocking(move || from_proc(from, to)).await.ok().flatten(),
        false => from_lsof(from, to).await,
    };
    found.unwrap_or_default()
}

fn from_proc(from: SocketAddr, to: SocketAddr) -> Option<Vec<Process>> {
    /// Most connections come from the process that made the last one.
    static LAST: AtomicU32 = AtomicU32::new(0);

    // The table is not read at one moment, and loses a line now and then while sockets come and go.
    let inode = ["tcp", "tcp6"].repeat(3).into_iter().find_map(|table| socket_inode(table, from, to))?;
    let socket = format!("socket:[{inode}]");
    let holds = |id: &u32| {
        let mut open = fs::read_dir(format!("/proc/{id}/fd")).into_iter().flatten().flatten();
        open.any(|descriptor| fs::read_link(descriptor.path()).is_ok_and(|target| target == Path::new(&socket)))
    };
    let all = fs::read_dir("/proc").ok()?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let holder = std::iter::once(LAST.load(Ordering::Relaxed)).chain(all).find(holds)?;
    LAST.store(holder, Ordering::Relaxed);
    Some(lineage(holder, |id| {
        let (status, command) = (fs::read(format!("/proc/{id}/status")), fs::read(format!("/proc/{id}/cmdline")));
        let status = String::from_utf8_lossy(&status.ok()?).into_owned();
        let parent = status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())?;
        Some((parent, String::from_utf8_lossy(&command.ok()?).replace('\0', " ")))
    }))
}

fn socket_inode(table: &str, from: SocketAddr, to: SocketAddr) -> Option<String> {
    // In the table of IPv6, an IPv4 address ends the same way.
    let spelt = |address| match address {
        SocketAddr::V4(own) => Some(format!("{:08X}:{:04X}", u32::from_ne_bytes(own.ip().octets()), own.port())),
        SocketAddr::V6(_) => None,
    };
    let (from, to) = (spelt(from)?, spelt(to)?);
    fs::read_to_string(format!("/proc/net/{table}")).ok()?.lines().find_map(|line| {
        let mut columns = line.split_ascii_whitespace().skip(1);
        let is_it = columns.next()?.ends_with(&from) && columns.next()?.ends_with(&to);
        is_it.then(|| columns.nth(6)).flatten().filter(|inode| *inode != "0").map(str::to_owned)
    })
}

async fn from_lsof(from: SocketAddr, to: SocketAddr) -> Option<Vec<Process>> {
    let printed = async |programs: [&str; 2], arguments: &[&str]| {
        let mut command = child::command(child::find_program(programs)?);
        command.args(arguments);
        Some(String::from_utf8_lossy(&child::run(command, TOOL_TIMEOUT).await.ok()?.stdout).into_owned())
    };
    // Each process is a line `pID`, and each of its sockets then a line `nFROM->TO`.
    let sockets = printed(["/usr/sbin/lsof", "lsof"], &["-nP", "-Fpn", &format!("-iTCP:{}", from.port())]).await?;
    let (above, _) = sockets.split_once(&format!("\nn{from}->{to}\n"))?;
    let holder = above.lines().rev().find_map(|line| line.strip_prefix('p')?.parse().ok())?;
    let listed = printed(["/bin/ps", "ps"], &["-A", "-ww", "-o", "pid=", "-o", "ppid=", "-o", "args="]).await?;
    let row = |line: &str| {
        let (id, rest) = line.trim_start().split_once(' ')?;
        let (parent, command) = rest.trim_start().split_once(' ')?;
        Some((id.parse().ok()?, (parent.parse().ok()?, command.trim_start().to_owned())))
    };
    let processes: HashMap<u32, (u32, String)> = listed.lines().filter_map(row).collect();
    Some(lineage(holder, |id| processes.get(&id).cloned()))
}

/// `describe` gives a process's parent and its command.
fn lineage(mut id: u32, describe: impl Fn(u32) -> Option<(u32, String)>) -> Vec<Process> {
    let next = || describe(id).map(|(parent, command)| Process { id: std::mem::replace(&mut id, parent), command });
    std::iter::from_fn(next).take(MOST_ANCESTORS).collect()
}

const TOOL_TIMEOUT: Duration = Duration::from_secs(20);
const MOST_ANCESTORS: usize = 64;

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;
    use crate::child::Child;

    /// A child of this process, and the two ends of the connection that it keeps open.
    async fn connected_child() -> (Child, tokio::net::TcpStream, SocketAddr, SocketAddr) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (to, mut bash) = (listener.local_addr().unwrap(), child::command("bash"));
        bash.args(["-c", &format!("exec 3<>/dev/tcp/127.0.0.1/{}; read -r <&3", to.port())]);
        let child = Child::spawn(bash).unwrap();
        let (stream, from) = listener.accept().await.unwrap();
        (child, stream, from, to)
    }

    fn assert_is_ours(lineage: &[Process], child: &Child) {
        assert_eq!([lineage[0].id, lineage[1].id], [child.id().unwrap(), std::process::id()]);
        assert!(lineage[0].runs("bash") && !lineage[0].runs("read"), "{lineage:?}");
    }

    #[tokio::test]
    async fn a_connection_leads_to_its_process_and_its_parents_for_as_long_as_it_is_open() {
        let (mut child, stream, from, to) = connected_child().await;
        assert_is_ours(&behind(from, to).await, &child);
        drop(stream);
        child.wait().await.unwrap();
        assert_eq!(behind(from, to).await, []);
    }

    #[tokio::test]
    #[ignore = "needs lsof"]
    async fn lsof_and_ps_tell_the_same() {
        let (child, _stream, from, to) = connected_child().await;
        assert_is_ours(&from_lsof(from, to).await.unwrap(), &child);
    }
}
