//! The fast path: the host's side of the helper in `android/helper`, which runs for as long as one shell stream does.
//! Every read and every touch is one round trip on that stream, and the helper announces changes unasked.

use std::{io, time::Duration};

use data_encoding::HEXLOWER;
use tapproof_driver::{
    Undelivered,
    output::{excerpt, next_line},
};
use tapproof_types::{
    error::{Code, Error},
    geometry::Point,
    ids::Digest,
};
use tokio::{
    io::{AsyncBufRead, AsyncReadExt, BufReader},
    sync::{mpsc, watch},
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Typing,
    input::{Input, Stroke},
    shell::{FOLDER, Frames, LONGEST_OUTPUT, Shell, Stdin, refusal},
};

/// A task of its own does the reading and writing, so a call that is dropped leaves no half of a message behind.
pub(crate) struct Helper {
    shell: Shell,
    requests: mpsc::Sender<String>,
    /// Ends with why the helper did.
    replies: mpsc::Receiver<Result<Reply, Error>>,
    changes: watch::Receiver<()>,
    last_id: u64,
    alive: bool,
    _pump: AbortOnDropHandle<()>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct ReadOptions {
    /// Wait a moment first for the screen's events to stop.
    pub quiet: bool,
    /// Take a screenshot meanwhile.
    pub picture: bool,
}

struct Reply {
    id: u64,
    status: String,
    body: Vec<u8>,
}

impl Helper {
    /// Pushes the helper, starts it, and has it read the screen once as a self-test. `adapter_unavailable` means that
    /// this device cannot run it.
    pub(crate) async fn start(shell: &Shell) -> Result<Self, Error> {
        let dex = format!("{FOLDER}/helper-{}.dex", Digest::of(DEX).short());
        // Android 14 loads only code that is read-only.
        let push = format!(
            "[ -f {dex} ] && exit; mkdir -p {FOLDER} && rm -f {FOLDER}/helper-* && cat >{dex}.$$ && \
             [ $(wc -c <{dex}.$$) -eq {} ] && chmod 444 {dex}.$$ && mv {dex}.$$ {dex}",
            DEX.len()
        );
        if let Some(said) = shell.feed(&push, DEX, shell.deadline).await.map_err(Undelivered::into_error)?.complaint() {
            return Err(broken(&format!("it could not be copied to the device: {said}")));
        }
        // A helper of ours that has just been hung up on holds the one UiAutomation slot for a moment longer.
        let give_up = Instant::now() + shell.time_limit;
        loop {
            let script = format!("CLASSPATH={dex} exec app_process / dev.tapproof.helper.Main");
            let mut helper = Self::over(shell, shell.start(&script).await.map_err(Undelivered::into_error)?);
            match helper.read(ReadOptions::default()).await {
                Ok(_) => return Ok(helper),
                Err(error) if !error.message.contains("already registered") => return Err(error),
                Err(_) if Instant::now() >= give_up => return Err(slot_taken()),
                Err(_) => sleep(Duration::from_millis(250)).await,
            }
        }
    }

    fn over(shell: &Shell, (stdin, frames): (Stdin, Frames)) -> Self {
        let ((requests, outbox), (inbox, replies)) = (mpsc::channel(8), mpsc::channel(8));
        let (announce, changes) = watch::channel(());
        let pump = AbortOnDropHandle::new(tokio::spawn(pump(shell.clone(), stdin, frames, outbox, inbox, announce)));
        Self { shell: shell.clone(), requests, replies, changes, last_id: 0, alive: true, _pump: pump }
    }

    pub(crate) fn is_alive(&self) -> bool {
        self.alive && !self.requests.is_closed()
    }

    /// The XML, and the screenshot if one was taken.
    pub(crate) async fn read(&mut self, options: ReadOptions) -> Result<(String, Option<Vec<u8>>), Error> {
        self.changes.mark_unchanged();
        let option = |is_set: bool, word| if is_set { word } else { "" };
        let request = ["read", option(options.quiet, " quiet"), option(options.picture, " picture")].concat();
        let answer = self.call(&request, Duration::ZERO).await.map_err(Undelivered::into_error)?;
        let mut parts = answer.splitn(2, |&byte| byte == 0);
        let xml = String::from_utf8_lossy(parts.next().unwrap_or_default()).into_owned();
        Ok((xml, parts.next().filter(|picture| !picture.is_empty()).map(<[u8]>::to_vec)))
    }

    pub(crate) async fn clipboard(&mut self, user: u32) -> Result<String, Error> {
        let text = self.call(&format!("clipboard {user}"), Duration::ZERO).await.map_err(Undelivered::into_error)?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    }

    /// Returns what the clipboard then holds.
    pub(crate) async fn set_clipboard(&mut self, user: u32, text: &str) -> Result<String, Undelivered> {
        let request = format!("set-clipboard {user} {}", HEXLOWER.encode(text.as_bytes()));
        Ok(String::from_utf8_lossy(&self.call(&request, Duration::ZERO).await?).into_owned())
    }

    pub(crate) async fn screenshot(&mut self) -> Result<Vec<u8>, Error> {
        self.call("screenshot", Duration::ZERO).await.map_err(Undelivered::into_error)
    }

    /// Returns once anything has happened since the last read began.
    pub(crate) async fn changed(&mut self) {
        if self.changes.clone().changed().await.is_err() {
            self.alive = false;
        }
    }

    pub(crate) async fn send(&mut self, input: &Input<'_>) -> Result<(), Undelivered> {
        let request = match input {
            Input::Tap { point: Point { x, y }, times, hold, key } => {
                format!("tap {} {x} {y} {times} {}", word(*key).unwrap_or("-"), hold.unwrap_or_default().as_millis())
            }
            Input::Stroke(Stroke { fingers, hold, travel, rest }) => {
                let paths = fingers.iter().map(|(from, to)| format!(" {} {} {} {}", from.x, from.y, to.x, to.y));
                let [hold, travel, rest] = [hold, travel, rest].map(Duration::as_millis);
                format!("stroke {hold} {} {rest}{}", travel.max(1), paths.collect::<String>())
            }
            Input::Key(code) => format!("key {code}"),
            Input::ActionKey => "action-key".to_owned(),
            Input::Type("", _) => return Ok(()),
            Input::Type(text, Typing::Keys) => format!("type {}", HEXLOWER.encode(text.as_bytes())),
            Input::Type(text, Typing::SetText) => format!("set-text {}", HEXLOWER.encode(text.as_bytes())),
            Input::Clear(length) => format!("clear {length}"),
            Input::HideKeyboard => "hide-keyboard".to_owned(),
            Input::Slide { key, value } => {
                let number = value.trim().trim_end_matches('%').parse().ok().filter(|number: &f32| number.is_finite());
                let (Some(key), Some(number)) = (word(*key), number) else {
                    return Err(Undelivered::unsupported("a slider takes a number or a percentage"));
                };
                format!("slide {key} {number}{}", if value.contains('%') { "%" } else { "" })
            }
        };
        self.call(&request, input.duration()).await.map(drop)
    }

    async fn call(&mut self, request: &str, lasts: Duration) -> Result<Vec<u8>, Undelivered> {
        self.last_id += 1;
        let (id, deadline) = (self.last_id, self.shell.deadline.saturating_add(lasts));
        let exchange = async {
            // If the pump has ended, the replies say why.
            let _ = self.requests.send(format!("{id} {request}\n")).await;
            loop {
                match self.replies.recv().await.ok_or_else(|| broken("it has ended"))?? {
                    reply if reply.id == id => return Ok(reply),
                    _for_a_dropped_call => {}
                }
            }
        };
        let reply = timeout(deadline, exchange).await.unwrap_or_else(|_| Err(self.shell.silent(deadline)));
        let Reply { status, body, .. } = reply.inspect_err(|_| self.alive = false).map_err(Undelivered::Unknown)?;
        let said = || excerpt(&String::from_utf8_lossy(&body));
        match status.as_str() {
            "ok" => Ok(body),
            "stale" => Err(Undelivered::refused(Code::StaleObservation, said())),
            "refused" | "denied" => Err(refusal("take the input", &said())),
            _ => Err(Undelivered::Unknown(broken(&said()))),
        }
    }
}

async fn pump(
    shell: Shell,
    mut stdin: Stdin,
    mut frames: Frames,
    mut outbox: mpsc::Receiver<String>,
    inbox: mpsc::Sender<Result<Reply, Error>>,
    announce: watch::Sender<()>,
) {
    let (stdout, sink) = tokio::io::duplex(1 << 16);
    let write = async {
        while let Some(request) = outbox.recv().await {
            let _ = stdin.write(request.as_bytes()).await;
        }
    };
    let parse = async {
        let mut stdout = BufReader::new(stdout);
        while let Ok(reply) = next_reply(&mut stdout).await {
            if reply.status == "changed" {
                announce.send_replace(());
            } else {
                let _ = inbox.send(Ok(reply)).await;
            }
        }
    };
    let read = async { tokio::join!(frames.copy_to(sink, u64::MAX), parse).0 };
    let why = tokio::select! {
        () = write => return,
        ended = read => match ended {
            Ok(output) => broken(&format!("it exited with status {}: {}", output.status, excerpt(&output.stderr))),
            Err(error) => shell.lost(&error),
        },
    };
    outbox.close();
    let _ = inbox.send(Err(why)).await;
}

/// Skips whatever else is printed, up to `@tapproof ID STATUS LENGTH` and its body.
async fn next_reply(stdout: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Reply> {
    loop {
        let line = next_line(stdout, 4096).await.ok_or(io::ErrorKind::UnexpectedEof)?;
        if let ["@tapproof", id, status, length] = line.split_whitespace().collect::<Vec<_>>()[..]
            && let (Ok(id), Ok(length @ ..=LONGEST_OUTPUT)) = (id.parse(), length.parse::<u64>())
        {
            let mut body = vec![0; length as usize];
            stdout.read_exact(&mut body).await?;
            return Ok(Reply { id, status: status.to_owned(), body });
        }
    }
}

/// A key that can stand in a request.
fn word(key: Option<&str>) -> Option<&str> {
    key.filter(|key| !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic()))
}

fn broken(why: &str) -> Error {
    Error::new(Code::AdapterUnavailable, format!("the helper failed: {why}"))
}

fn slot_taken() -> Error {
    Error::new(Code::DeviceBusy, "another tool holds this device's one UiAutomation connection")
        .hint("stop Appium, Maestro, uiautomator2 or the other tapproof that is using it")
}

const DEX: &[u8] = include_bytes!("../../helper/helper.dex");

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_reply_is_found_amid_noise_and_its_body_is_never_taken_for_one() {
        let mut stdout =
            &b"vendor: \xff shader cache\n@tapproof 7 ok 18\n\n@tapproof 8 ok 0\n@tapproof 9 ok 99999999999\n"[..];
        let reply = next_reply(&mut stdout).await.unwrap();
        assert_eq!((reply.id, &reply.body[..]), (7, &b"\n@tapproof 8 ok 0\n"[..]));
        assert!(next_reply(&mut stdout).await.is_err());
    }
}
