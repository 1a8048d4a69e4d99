//! Runs the `console` blocks of every page, and checks their output.
//!
//! - One bash runs a page's commands in order, in a new folder with a new home and a copy of `docs/examples`.
//! - A block whose info string names a file, as `yaml plans/login.yaml` does, is written to that file at that point.
//! - Each line shown below a command must be a whole line of its stdout or stderr, in order. Lines may be left out, `…`
//!   stands for any text, and the width of spaces does not count.
//! - A command with no output shown must succeed, unless the next one shows its `$?`.
//! - Port 8080 serves the shop, or the folder that the page itself gives to `http.server`. That port and
//!   `127.0.0.1:7443` are replaced by free ones.
//!
//! A command that needs a phone or does not end belongs in a `sh` block, which is not run.

use std::{
    fs,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};

use super::page::{Block, Call, Page, repository};
use crate::harness::{Lab, Running, browser_turn, free_address};

#[test]
fn the_examples_for_the_mock_phone_print_what_is_shown() {
    check_pages(|page| !needs_tools(page));
}

#[test]
#[ignore = "needs Chromium"]
fn the_examples_for_a_browser_print_what_is_shown() {
    check_pages(needs_tools);
}

#[test]
fn an_example_that_is_wrong_is_reported() {
    let lab = Lab::new();
    let failures = |console: &str| {
        lab.write("page.md", &format!("```csv a/b.csv\none,  two\nthree\n```\n```console\n{console}\n```\n"));
        run(&Page::at(lab.path("page.md"))).len()
    };
    assert_eq!(failures("$ file=a/b.csv\n$ cat \\\n  $file\no…, t…\n…\nthree\n$ false\n$ echo $?\n1"), 0);
    for wrong in ["$ cat a/b.csv\nthree\none, two", "$ cat a/b.csv\none", "$ cat a/b.csv\n…one", "$ false", "three"] {
        assert_eq!(failures(wrong), 1, "{wrong}");
    }
    assert_eq!(failures("$ exit\n$ true"), 2);
}

fn check_pages(is_chosen: fn(&Page) -> bool) {
    let mut pages = Page::all();
    pages.retain(|page| page.blocks_in("console").next().is_some() && is_chosen(page));
    assert!(pages.len() >= 5, "only {} pages have examples", pages.len());
    let (queue, failures) = (Mutex::new(pages.iter()), Mutex::new(Vec::new()));
    let next = || queue.lock().next();
    std::thread::scope(|threads| {
        for _ in 0..PAGES_AT_ONCE {
            threads.spawn(|| {
                while let Some(page) = next() {
                    let found = run(page);
                    failures.lock().extend(found);
                }
            });
        }
    });
    let failures = failures.into_inner();
    assert!(failures.is_empty(), "{} examples are wrong\n\n{}", failures.len(), failures.join("\n"));
}

/// Whether its examples need more than bash and the mock phone.
fn needs_tools(page: &Page) -> bool {
    let signs = ["8080", "platform web", "platform: web", "web-1", "Chromium", "python3", "jq ", "curl "];
    let is_run = |block: &&Block| block.language == "console" || block.file.is_some();
    let uses_tools = |text: &str| signs.iter().any(|sign| text.contains(sign));
    let named_example = |word: &str| fs::read_to_string(repository().join(word)).ok();
    page.blocks.iter().filter(is_run).any(|block| {
        let examples = block.text.split_whitespace().filter(|word| word.starts_with("docs/examples/"));
        uses_tools(&block.text) || examples.filter_map(named_example).any(|text| uses_tools(&text))
    })
}

/// Describes each command of the page that did not do what the page shows.
fn run(page: &Page) -> Vec<String> {
    let _turn = needs_tools(page).then(browser_turn);
    let mut session = Session::new(page);
    for block in &page.blocks {
        session.add(block);
    }
    session.run();
    let describe = |(index, call): (usize, &Call)| {
        let output = fs::read(session.lab.path(&format!("calls/{index}.out"))).unwrap_or_default();
        let output = String::from_utf8_lossy(&output);
        let problem = session.problem_of(index, &output)?;
        Some(format!("{}: $ {}\n{problem}; it printed:\n{output}", page.name, call.command))
    };
    session.calls.iter().enumerate().filter_map(describe).collect()
}

/// One reader's terminal. Its working folder is `work` in the lab, and what each command printed is kept in `calls`.
struct Session {
    site: Option<Site>,
    /// What stands for `127.0.0.1:7443`.
    link_address: String,
    script: String,
    calls: Vec<Call>,
    lab: Lab,
}

/// Python's own server, since pages show how it answers.
struct Site {
    port: String,
    _server: Running,
}

impl Session {
    fn new(page: &Page) -> Self {
        let lab = Lab::new();
        // Pages append to the settings, so the file starts empty, and `shell` sets ours in the environment.
        lab.write("home/config.toml", "");
        for folder in ["work", "calls", "user"] {
            fs::create_dir(lab.path(folder)).unwrap();
        }
        let site = needs_tools(page).then(|| Site::serve(page, &lab));
        let session = Self { site, link_address: free_address(), script: PRELUDE.to_owned(), calls: Vec::new(), lab };
        let examples = repository().join("docs/examples");
        for file in files_under(&examples) {
            let copy = session.lab.path("work/docs/examples").join(file.strip_prefix(&examples).unwrap());
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::copy(&file, &copy).unwrap();
            if let Ok(text) = fs::read_to_string(&file) {
                fs::write(copy, session.with_own_ports(&text)).unwrap();
            }
        }
        session
    }

    fn with_own_ports(&self, text: &str) -> String {
        let port = self.site.as_ref().map_or("8080", |site| &site.port);
        let parts = text.split("127.0.0.1:7443").map(|part| part.replace("8080", port));
        Vec::from_iter(parts).join(&self.link_address)
    }

    fn add(&mut self, block: &Block) {
        if let Some(file) = &block.file {
            let text = self.with_own_ports(&block.text);
            self.script += &format!("write_file '{file}' <<'END_OF_BLOCK'\n{text}END_OF_BLOCK\n");
        }
        if block.language != "console" {
            return;
        }
        for call in block.calls().into_iter().filter(|call| !call.command.starts_with(SERVE)) {
            let (command, index) = (self.with_own_ports(&call.command), self.calls.len());
            self.script += &format!("{{ {command}\n}} >\"$CALLS/{index}.out\" 2>&1; record_status $? {index}\n");
            self.calls.push(call);
        }
    }

    fn run(&self) {
        self.lab.write("calls/script", &self.script);
        let (shell, started) = (Running::start(&mut self.shell()), Instant::now());
        while !self.lab.path("calls/ended").exists() {
            if started.elapsed() > PAGE_TIMEOUT {
                let _ = kill_process_group(Pid::from_raw(shell.pid() as i32).unwrap(), Signal::KILL);
                break;
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        // The lab stops the daemon of its own home. These are the ones in other homes that the page made.
        for file in ["work", "user"].iter().flat_map(|folder| files_under(&self.lab.path(folder))) {
            if file.ends_with("daemon.lock") {
                let _ = self.lab.command(&["stop"]).env("TAPPROOF_HOME", file.parent().unwrap()).output();
            }
        }
    }

    fn shell(&self) -> Command {
        let agent = PathBuf::from(self.lab.agent_command(&[]).get_program());
        let path = format!("{}:{}", agent.parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut shell = self.lab.command_of(Path::new("bash"), &[]);
        shell.arg(self.lab.path("calls/script")).current_dir(self.lab.path("work")).process_group(0);
        shell.env("PATH", path).env("HOME", self.lab.path("user")).env("CALLS", self.lab.path("calls"));
        shell.env("TAPPROOF_NODE__LOCK_DIR", self.lab.path("calls"));
        shell.envs(["ANDROID", "HARMONY", "IOS", "DESKTOP"].map(|name| (format!("TAPPROOF_{name}__ENABLED"), "false")));
        shell.envs(self.site.is_none().then_some(("TAPPROOF_WEB__DEVICES", "0")));
        shell
    }

    fn problem_of(&self, index: usize, output: &str) -> Option<String> {
        let Ok(status) = fs::read_to_string(self.lab.path(&format!("calls/{index}.status"))) else {
            return Some("it did not start, or did not end".to_owned());
        };
        let shown = self.calls[index].shown.iter().map(|line| squeeze(&self.with_own_ports(line)));
        let shown = Vec::from_iter(shown.filter(|line| !["", "…"].contains(&line.as_str())));
        let is_status_shown = self.calls.get(index + 1).is_some_and(|next| next.command.contains("$?"));
        if shown.is_empty() && status != "0" && !is_status_shown {
            return Some(format!("it exited with {status}"));
        }
        let mut printed = output.lines().map(squeeze);
        let missing = shown.iter().find(|shown| !printed.any(|line| matches(shown, &line)))?;
        Some(format!("this line is missing or out of order: {missing}"))
    }
}

impl Site {
    fn serve(page: &Page, lab: &Lab) -> Self {
        let mut calls = page.blocks_in("console").flat_map(Block::calls);
        let own = calls.find_map(|call| Some(call.command.strip_prefix(SERVE)?.split(' ').next()?.to_owned()));
        let folder = lab.path("work").join(own.as_deref().unwrap_or("docs/examples/shop"));
        let arguments = ["-u", "-m", "http.server", "0", "--bind", "127.0.0.1", "--directory"];
        let mut server = Running::start(Command::new("python3").args(arguments).arg(folder));
        let address = server.await_word("http://127.0.0.1:");
        Self { port: address.rsplit(':').next().unwrap().trim_end_matches(['/', ')']).to_owned(), _server: server }
    }
}

fn squeeze(line: &str) -> String {
    Vec::from_iter(line.split_whitespace()).join(" ")
}

fn matches(shown: &str, line: &str) -> bool {
    let Some((start, rest)) = shown.split_once('…') else { return shown == line };
    let Some(line) = line.strip_prefix(start) else { return false };
    (0..=line.len()).filter_map(|skipped| line.get(skipped..)).any(|end| matches(rest, end))
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let is_folder = |entry: &fs::DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir());
    entries.flat_map(|entry| if is_folder(&entry) { files_under(&entry.path()) } else { vec![entry.path()] }).collect()
}

/// The shell leads a process group, and as it leaves it ends whatever the page started in the background.
const PRELUDE: &str = r#"
trap 'trap "" TERM; kill -- -$$; wait; : >"$CALLS/ended"' EXIT
write_file() { mkdir -p "$(dirname "$1")" && cat >"$1"; }
record_status() { printf %s "$1" >"$CALLS/$2.status"; return "$1"; }
"#;
/// The session runs this command itself, before all others, so that nothing has to wait for the server.
const SERVE: &str = "python3 -m http.server 8080 --bind 127.0.0.1 --directory ";
const PAGES_AT_ONCE: usize = 2;
const PAGE_TIMEOUT: Duration = Duration::from_secs(180);
