//! The fallback path: Android's own `uiautomator`, `screencap` and `input`, one shell command each.

use std::time::Duration;

use tapproof_driver::{
    Undelivered,
    output::{excerpt, parse_bounds, parse_size},
};
use tapproof_screen::{
    Read, Screen,
    doubt::{Doubt, DoubtKind},
};
use tapproof_types::{
    error::{Code, Error},
    geometry::{Point, Rect, Size},
};

use crate::{
    input::{Input, Stroke},
    shell::{FOLDER, Shell, quote},
    tree::Dump,
    windows,
    windows::Shown,
};

/// Reads the active window. The window manager adds what the dump lacks: the screen's size and the keyboard.
pub(crate) async fn read(shell: &Shell) -> Result<(Screen, Shown), Error> {
    // The tool fails with status 0 and leaves an older file in place, so only a file with a new name counts.
    let script = format!(
        "mkdir -p {FOLDER}; f={FOLDER}/dump-$$.xml; rm -f $f; uiautomator dump $f >&2; status=$?; \
         cat $f 2>/dev/null; rm -f $f; echo; echo {DIVIDER}; \
         dumpsys window displays | grep -E 'mDisplayId=| cur=|mFocusedApp=|type=(ime|ITYPE_IME) '; \
         {KEYBOARD_STATE}; echo {DIVIDER}; {}; exit $status",
        windows::LIST
    );
    let output = shell.query(&script).await?;
    let text = output.text();
    let (text, listing) = text.rsplit_once(DIVIDER).unwrap_or_default();
    let (xml, windows) = text.rsplit_once(DIVIDER).unwrap_or_default();
    let Ok(mut dump) = Dump::parse(xml) else {
        let unread = match (output.status, output.complaint()) {
            (137, _) => Screen::unread(
                Read::Unavailable,
                "uiautomator was killed, as it is while Appium, Maestro or another tool holds UiAutomation",
            ),
            (_, Some(said)) if said.contains("idle state") => {
                Screen::unread(Read::Timeout, "uiautomator reads only a screen that is still for a second")
            }
            (_, said) => Screen::unread(
                Read::Unavailable,
                format!("uiautomator: {}", said.as_deref().unwrap_or("no whole dump")),
            ),
        };
        return Ok((unread, Shown::default()));
    };
    // The lines repeat for each display.
    let display = windows.split("Display: ").find(|part| part.starts_with("mDisplayId=0")).unwrap_or(windows);
    dump.size = display.split_whitespace().find_map(|word| parse_size(word.strip_prefix("cur=")?));
    let mut doubts = Vec::new();
    if windows.contains("mInputShown=true") && windows.contains("mIsInputViewShown=true") {
        let lower = |fifths: i32| {
            dump.size.map(|Size { width, height }| Rect::from_edges(0, height / 5 * (5 - fifths), width, height))
        };
        // Before Android 11 its place is not told. It usually takes two fifths of the screen, and seldom over three.
        let (frame, usual, largest) = (keyboard_frame(display), lower(2), lower(3));
        let doubt = |kind, message| Doubt { area: frame.or(largest), ..Doubt::new(kind, message) };
        let hidden = doubt(DoubtKind::HiddenTree, "uiautomator leaves out what lies under the keyboard");
        doubts.push(hidden.hint("add a `hide_keyboard` step first"));
        doubts.extend(frame.is_none().then(|| doubt(DoubtKind::UnknownVisibility, "the keyboard's place is unknown")));
        dump.keyboard = frame.or(usual);
    }
    let (has_compose, mut shown) = (dump.has_compose(), Shown::default());
    let mut screen = dump.into_screen();
    screen.doubts.extend(doubts);
    screen.limitations.push("uiautomator shows no toasts, so `text_seen` cannot hold by one".to_owned());
    if let Some(app) = &mut screen.app {
        shown = Shown::parse(listing, app.app_id.as_str());
        if shown.pages + shown.popups > 1 {
            let message = "the app shows a dialog or a pop-up, and uiautomator reads only the active window";
            screen.doubts.push(Doubt::new(DoubtKind::HiddenTree, message));
        }
        let prefix = format!("{}/", app.app_id);
        let focused = display.lines().filter(|line| line.contains("mFocusedApp=")).flat_map(str::split_whitespace);
        app.activity =
            focused.filter_map(|word| word.strip_prefix(&prefix)).next().map(|it| it.trim_end_matches('}').into());
    }
    // The dump waited for a second without events, and Compose makes none.
    screen.settled = !has_compose;
    Ok((screen, shown))
}

/// From Android 11 the keyboard is among the display's insets.
fn keyboard_frame(display: &str) -> Option<Rect> {
    let shown = display.lines().filter(|line| line.contains("InsetsSource") && line.contains(" visible=true"));
    shown
        .flat_map(str::split_whitespace)
        .filter_map(|word| parse_bounds(word.strip_prefix("frame=")?))
        .find(|it| !it.is_empty())
}

pub(crate) async fn screenshot(shell: &Shell) -> Result<Vec<u8>, Error> {
    let mut output = shell.query("screencap -p").await?;
    let warned = |bytes: &[u8]| String::from_utf8_lossy(&bytes[..bytes.len().min(200)]).contains("Multiple displays");
    if warned(&output.stdout) || warned(output.stderr.as_bytes()) {
        // On a foldable the first panel may be the dark one.
        let displays = shell.query("cmd display get-displays").await?.text();
        let lit = displays.lines().filter(|line| line.contains("state ON"));
        let mut panels = lit.filter_map(|line| line.split("\"local:").nth(1)?.split('"').next()?.parse::<u64>().ok());
        if let Some(panel) = panels.next() {
            output = shell.query(&format!("screencap -p -d {panel}")).await?;
        }
    }
    let start = output.stdout.windows(PNG.len()).position(|bytes| bytes == PNG).ok_or_else(|| {
        Error::new(Code::EvidenceUnavailable, format!("screencap gave no image: {}", excerpt(&output.stderr)))
            .hint("an app can forbid screenshots of its window")
    })?;
    Ok(output.stdout.split_off(start))
}

pub(crate) async fn send(shell: &Shell, api: u32, input: &Input<'_>) -> Result<(), Undelivered> {
    let commands = commands(api, input).map_err(|why| Undelivered::unsupported(format!("{why}{NO_HELPER}")))?;
    // Through stdin, because adb logs the commands that it is asked to run and this may hold a secret.
    let script: String = commands.iter().map(|command| format!("{command} </dev/null || exit\n")).collect();
    let deadline = shell.deadline.saturating_mul(commands.len().max(1) as u32).saturating_add(input.duration());
    let output = shell.feed("sh", script.as_bytes(), deadline).await?;
    match output.complaint() {
        None => Ok(()),
        Some(said) if said.contains("INJECT_EVENTS") => output.accepted("take the input").map(drop),
        Some(said) => Err(Undelivered::Unknown(Error::new(Code::OutcomeUnknown, format!("`input` failed: {said}")))),
    }
}

/// The commands that make this input, or why there are none.
fn commands(api: u32, input: &Input<'_>) -> Result<Vec<String>, &'static str> {
    let line = |verb: &str, from: Point, to: Point, lasts: Duration| {
        format!("input {verb} {} {} {} {} {}", from.x, from.y, to.x, to.y, lasts.as_millis())
    };
    Ok(match input {
        Input::Tap { times: 2.., .. } if api < 31 => {
            return Err("before Android 12 `input` is too slow for a double tap");
        }
        Input::Tap { point, times, hold: None, .. } => {
            vec![format!("input tap {} {}", point.x, point.y); *times as usize]
        }
        Input::Tap { point, times, hold: Some(hold), .. } => {
            vec![line("swipe", *point, *point, *hold); *times as usize]
        }
        Input::Stroke(Stroke { fingers, hold, travel, rest }) => match fingers[..] {
            [_] if !hold.is_zero() && api < 26 => return Err("`input` cannot drag before Android 8"),
            [(from, to)] if !hold.is_zero() => vec![line("draganddrop", from, to, *hold + *travel)],
            // It cannot rest before it lifts; a slow finger flings least.
            [(from, to)] if !rest.is_zero() => {
                vec![line("swipe", from, to, Duration::from_millis(2 * from.distance(to) as u64).max(*travel))]
            }
            [(from, to)] => vec![line("swipe", from, to, *travel)],
            _ => return Err("`input` has only one finger"),
        },
        Input::Key(code) => vec![format!("input keyevent {code}")],
        Input::ActionKey => return Err("`input` cannot press the keyboard's action key"),
        Input::Type(text, _) if !text.chars().all(|c| matches!(c, ' '..='~' | '\n' | '\t')) => {
            return Err("`input` types only ASCII");
        }
        Input::Type(text, _) => {
            // `input text` reads `%s` as a space and has no escape for it, so a piece ends after each `%`.
            let pieces = text.split_inclusive('%').flat_map(|piece| piece.as_bytes().chunks(TYPED_AT_ONCE));
            let typed = pieces.map(|piece| format!("input text {}", quote(&String::from_utf8_lossy(piece))));
            ["input keyevent KEYCODE_MOVE_END".to_owned()].into_iter().chain(typed).collect()
        }
        // On both sides of the cursor, since the end of the line need not be the end of the field.
        Input::Clear(length) => {
            vec![format!("input keyevent{}", " KEYCODE_DEL KEYCODE_FORWARD_DEL".repeat((*length).max(1)))]
        }
        // Back leaves the screen once the keyboard has gone.
        Input::HideKeyboard => vec![format!(
            "if [ $({KEYBOARD_STATE} | grep true | sort -u | wc -l) -eq 2 ]; then input keyevent KEYCODE_BACK; fi"
        )],
        Input::Slide { .. } => return Err("`input` cannot set a slider"),
    })
}

const NO_HELPER: &str = ", and the helper is not in use on this device";
const DIVIDER: &str = "@tapproof-windows";
/// The first alone is true with a hardware keyboard too, and the second stays true once the keyboard has gone.
const KEYBOARD_STATE: &str = "dumpsys input_method | grep -oE 'm(InputShown|IsInputViewShown)=[a-z]+'";
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n";
/// `input` stamps a text's keys all at once, and slow apps drop the late ones.
const TYPED_AT_ONCE: usize = 16;
