//! On a desktop that somebody else runs, with a window manager and an app that is not ours.

use std::process::Stdio;

use tapproof_desktop::DesktopSettings;
use tapproof_driver::Primitive;
use tapproof_os::{child, child::Child};
use tapproof_plan::{Key, Launch};
use tapproof_screen::{Read, Role, Visibility};
use tapproof_types::{error::Code, geometry::Point};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::seat::{Seat, TIMEOUT, click, dump, launch, settings};

/// Prints its bus when it is ready, and opens an editor over everything when it reads a line.
const SESSION: &str = r#"
    exec 3>&1 >&2
    /usr/libexec/at-spi-bus-launcher --launch-immediately &
    until dbus-send --print-reply --dest=org.freedesktop.DBus / org.freedesktop.DBus.GetNameOwner string:org.a11y.Bus
    do sleep 0.1; done
    openbox --startup "sh -c 'echo $DBUS_SESSION_BUS_ADDRESS >/proc/$$/fd/3'" &
    read -r _
    mousepad
"#;

#[tokio::test]
#[ignore = "needs Xvfb, openbox, galculator and mousepad"]
async fn another_apps_window_is_never_touched_read_or_pictured() {
    let home = tempfile::tempdir().unwrap();
    let display = format!(":{}", 52_000 + std::process::id() % 5_000);
    let start = |program: &str, arguments: &[&str]| {
        let mut command = child::command(program);
        command.args(arguments).env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("DISPLAY", &display);
        command.envs(["HOME", "XDG_RUNTIME_DIR"].map(|name| (name, home.path()))).env("GSETTINGS_BACKEND", "memory");
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        Child::spawn(command).unwrap()
    };
    let first_line = async |child: &mut Child| {
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        let line = tokio::time::timeout(TIMEOUT, lines.next_line()).await;
        line.ok().and_then(Result::unwrap).unwrap_or_else(|| panic!("{}", child.stderr_tail()))
    };
    // It is too narrow for two windows side by side.
    let mut xvfb =
        start("Xvfb", &[&display, "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", "660x520x24"]);
    first_line(&mut xvfb).await;
    let mut session = start("dbus-run-session", &["--", "sh", "-c", SESSION]);
    let bus = first_line(&mut session).await;

    let line = format!(
        "exec env -i DISPLAY=$DISPLAY DBUS_SESSION_BUS_ADDRESS={bus} HOME={} galculator",
        home.path().display()
    );
    let mut seat =
        Seat::open(DesktopSettings { private: false, display: display.clone(), ..settings(&[("calc", &line)]) }).await;
    seat.act(launch("calc")).await;
    seat.tap(&["5", "*"]).await;
    seat.press(&["9", "enter"]).await;
    seat.sees("45").await;
    let (five, _) = seat.aim("5").await;
    let window = seat.driver.observe().await.unwrap().elements[0].bounds;
    assert_eq!(seat.refusal(click(Point { x: 1, y: 1 }, 1)).await, Code::WrongApp);
    assert_eq!(seat.refusal(click(window.at(0.5, 0.01), 1)).await, Code::WrongApp, "the title bar");
    assert_eq!(seat.refusal(Primitive::Chord { chord: "alt+f2".parse().unwrap() }).await, Code::PolicyDenied);
    assert_ne!(seat.picture().await[(five.x as u32 + 20, five.y as u32)].0, [0; 3]);

    session.stdin.as_mut().unwrap().write_all(b"\n").await.unwrap();
    let screen = seat
        .until("the editor", |screen| (screen.app.as_ref()?.app_id.as_str() == "another-app").then(|| screen.clone()))
        .await;
    let mut keys = screen.elements.iter().filter(|element| element.role == Role::Button);
    assert!(
        keys.all(|key| key.visibility == Visibility::Covered) && !dump(&screen).contains("Mousepad"),
        "{}",
        dump(&screen)
    );
    for primitive in [click(five, 1), Primitive::Type { text: "x".to_owned() }, Primitive::Press { key: Key::Enter }] {
        assert_eq!(seat.refusal(primitive).await, Code::WrongApp);
    }
    let picture = seat.picture().await;
    assert!([(five.x as u32 + 20, five.y as u32), (30, 260), (630, 260)].iter().all(|&at| picture[at].0 == [0; 3]));

    seat.act(Primitive::Launch { app: "calc".parse().unwrap(), options: Launch { resume: true, ..Launch::default() } })
        .await;
    seat.sees("45").await;
    seat.driver.tidy().await.unwrap();
    seat.until("no app", |screen| (screen.read == Read::Empty && screen.elements.is_empty()).then_some(())).await;
    assert!(session.try_wait().unwrap().is_none(), "the editor still runs");
    xvfb.stop(rustix::process::Signal::TERM, std::time::Duration::from_secs(5)).await.unwrap();
}
