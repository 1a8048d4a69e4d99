use std::io::{Read, Write};

use tokio::io::{AsyncBufReadExt, BufReader};

use super::*;

const TIMEOUT: Duration = Duration::from_secs(60);

fn shell(script: &str) -> Command {
    let mut shell = command("/bin/sh");
    shell.args(["-c", script]).stdout(Stdio::piped());
    shell
}

/// Reads up to the line that ends in `ready`.
async fn ready(stdout: Option<ChildStdout>) -> BufReader<ChildStdout> {
    let (mut stdout, mut said) = (BufReader::new(stdout.unwrap()), String::new());
    while !said.ends_with("ready\n") {
        assert_ne!(stdout.read_line(&mut said).await.unwrap(), 0, "{said}");
    }
    stdout
}

/// The pipe closes only when every process that holds it is gone.
async fn assert_all_gone(mut stdout: BufReader<ChildStdout>) {
    timeout(TIMEOUT, stdout.read_to_end(&mut Vec::new())).await.expect("a process lives on").unwrap();
}

#[tokio::test]
async fn dropping_a_child_ends_its_children_too() {
    let mut child = Child::spawn(shell("sleep 100 & echo ready; wait")).unwrap();
    let stdout = ready(child.stdout.take()).await;
    drop(child);
    assert_all_gone(stdout).await;
}

/// The owner is a second copy of this test.
#[tokio::test]
async fn children_see_no_secret_and_die_with_a_killed_owner() {
    if env::var_os("TAPPROOF_SECRET_OWNER").is_some() {
        let mut family = shell("sleep 100 & env | grep -q -e PROOF_SECRET -e PROOF_JOIN || { echo ready; wait; }");
        family.stdout(Stdio::inherit());
        Child::spawn(family).unwrap().wait().await.unwrap();
        return;
    }
    let mut owner = Command::new(env::current_exe().unwrap());
    owner.args(["children_see_no_secret", "--nocapture"]).stdout(Stdio::piped()).kill_on_drop(true);
    let mut owner = owner.env("TAPPROOF_SECRET_OWNER", "1").env("TAPPROOF_JOIN_TOKEN", "1").spawn().unwrap();
    let stdout = ready(owner.stdout.take()).await;
    owner.kill().await.unwrap();
    assert_all_gone(stdout).await;
}

#[tokio::test]
async fn a_child_outlives_the_thread_that_started_it() {
    let runtime = tokio::runtime::Handle::current();
    let start = move || {
        let (_entered, mut command) = (runtime.enter(), shell("read -r _; exit 7"));
        command.stdin(Stdio::piped());
        Child::spawn(command).unwrap()
    };
    let mut child = std::thread::spawn(start).join().unwrap();
    child.stdin = None;
    assert_eq!(child.wait().await.unwrap().code(), Some(7));
}

#[tokio::test]
async fn a_child_gets_extra_descriptors_and_its_stderr_is_kept() {
    let ((its_input, mut input), (mut output, its_output)) = (io::pipe().unwrap(), io::pipe().unwrap());
    let script = "yes | head -c 99999 >&2; echo last words >&2; cat <&3 >&4";
    let mut child = Child::spawn_with_fds(shell(script), vec![(3, its_input.into()), (4, its_output.into())]).unwrap();
    input.write_all(b"hello").unwrap();
    drop(input);
    assert!(child.wait().await.unwrap().success());
    let mut echoed = String::new();
    output.read_to_string(&mut echoed).unwrap();
    assert_eq!(echoed, "hello");
    assert!(child.stderr_tail().ends_with("last words") && child.stderr_tail().len() <= STDERR_TAIL);
}

#[tokio::test]
async fn the_stderr_that_is_kept_begins_with_a_whole_line() {
    let script = format!("echo {} >&2; echo last words >&2", "x".repeat(STDERR_TAIL));
    assert_eq!(run_with_input(shell(&script), b"", TIMEOUT).await.unwrap().stderr, "last words");
    let script = format!("echo {} >&2", "x".repeat(STDERR_TAIL));
    assert_eq!(run_with_input(shell(&script), b"", TIMEOUT).await.unwrap().stderr, "(a line too long to keep)");
}

#[tokio::test]
async fn stop_asks_first_and_then_insists() {
    for (on_signal, grace, code) in [("exit 3", TIMEOUT, Some(3)), ("", Duration::from_millis(10), None)] {
        let mut child = Child::spawn(shell(&format!("trap '{on_signal}' TERM; sleep 100 & echo ready; wait"))).unwrap();
        let stdout = ready(child.stdout.take()).await;
        assert_eq!(child.stop(Signal::TERM, grace).await.unwrap().code(), code);
        assert_all_gone(stdout).await;
    }
}

#[tokio::test]
async fn run_gives_what_a_program_said_though_it_left_a_child_behind() {
    let output = run_with_input(shell("cat; echo oops >&2; sleep 100 & exit 2"), b"in", TIMEOUT).await.unwrap();
    assert_eq!((output.status.code(), &output.stdout[..], &output.stderr[..]), (Some(2), &b"in"[..], "oops"));
}

#[tokio::test]
async fn run_tells_a_missing_program_from_a_slow_or_endless_one() {
    let missing = run(command("/no/such/tool"), TIMEOUT).await.unwrap_err();
    assert!(matches!(missing, RunError::NotStarted(_)) && missing.to_string().contains("/no/such/tool"));
    assert!(matches!(run(shell("sleep 100"), Duration::from_millis(10)).await, Err(RunError::TimedOut { .. })));
    assert!(matches!(run(shell("cat /dev/zero"), TIMEOUT).await, Err(RunError::TooMuchOutput { .. })));
}

#[test]
fn only_what_can_be_run_is_found() {
    let plain = tempfile::NamedTempFile::new().unwrap();
    assert_eq!(find_program([plain.path(), Path::new("/bin"), Path::new("no-such-tool")]), None);
    assert!(find_program(["/no/such/tool", "sh"]).unwrap().ends_with("bin/sh"));
}
