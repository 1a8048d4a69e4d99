//! Cutting a process loose from the one that started it.

use std::{fs, io, os::fd::RawFd};

/// Leaves the session, and closes every inherited descriptor but the three standard ones. It must be the process's
/// first act, before it has opened anything or started a thread.
pub fn detach() {
    // It fails only for the leader of a process group, which a process that was just spawned is not.
    let _ = rustix::process::setsid();
    // A shell's `3>&1`, or a job server's pipe, would keep whoever reads it waiting for as long as the daemon lives.
    let listed = fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> = listed.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    // The listing named its own descriptor too, which is closed by now.
    for inherited in open.into_iter().filter(|fd| *fd > 2 && fs::symlink_metadata(format!("/dev/fd/{fd}")).is_ok()) {
        #[expect(unsafe_code, reason = "no safe call closes a descriptor that was inherited")]
        // SAFETY: it is open, and nothing in this process owns it or can open another meanwhile.
        unsafe {
            rustix::io::close(inherited);
        }
    }
}

/// Points stdout at nothing, so that whoever reads it sees its end.
pub fn close_stdout() -> io::Result<()> {
    Ok(rustix::stdio::dup2_stdout(fs::File::options().write(true).open("/dev/null")?)?)
}
