//! `inspect`: a saved tree, shown as `observe` would show it, and what a selector makes of it.

use std::path::PathBuf;

use clap::Args;
use serde::Deserialize;
use serde_json::{Value, json};
use tapproof_loader::load_selector;
use tapproof_protocol::Observation;
use tapproof_screen::{
    Screen, Tree, Visibility,
    act::{Use, aim_at},
    outline::outline,
    selector::Selector,
    text::printable,
};
use tapproof_types::error::Error;

use super::observe::screen_json;
use crate::answer::{Answer, bad_input, count, explain, load};

#[derive(Args)]
pub(crate) struct Inspect {
    /// An Android dump, a HarmonyOS layout, WebDriverAgent's source, or a screen that tapproof stored or printed
    file: PathBuf,
    /// Say what this matches and whether it could be tapped: a text, or a map such as '{id: pay}'. Exits 1 if not
    #[arg(long, short, allow_hyphen_values = true)]
    selector: Option<String>,
}

impl Inspect {
    pub(crate) fn run(self) -> Result<Answer, Error> {
        let selector = self.selector.map(|text| load_selector("--selector", &text)).transpose()?;
        let named = |error: Error| Error { message: format!("{}: {error}", self.file.display()), ..error };
        let (format, screen) = parse(&load(&self.file)?).map_err(named)?;
        let screen = screen.sanitized();
        let observation = Observation { refs: Tree::new(&screen).refs().to_vec(), screen, screenshot: None };
        let (mut json, mut text) = (screen_json(&observation), outline(&observation.screen, &observation.refs));
        json["format"] = json!(format);
        text.extend(observation.screen.doubts.iter().map(|doubt| format!("\ndoubt: {}", printable(&doubt.message))));
        text.extend(observation.screen.limitations.iter().map(|note| format!("\nlimitation: {}", printable(note))));
        let Some(selector) = selector else { return Ok(Answer::new(json, text)) };
        let (finding, lines) = try_selector(&Tree::new(&observation.screen), selector);
        let exit_code = u8::from(finding["tappable"] == false);
        json["selector"] = finding;
        Ok(Answer::new(json, format!("{text}\n\n{lines}")).exit_code(exit_code))
    }
}

/// The format is told by what the root looks like, wherever in the file that starts.
fn parse(text: &str) -> Result<(&'static str, Screen), Error> {
    // A WebDriver server's answer, saved as it came.
    let json = text.find('{').and_then(|start| serde_json::Deserializer::from_str(&text[start..]).into_iter().next());
    match json {
        Some(Ok(Envelope { value })) if value.trim_start().starts_with('<') => parse_bare(&value),
        _ => parse_bare(text),
    }
}

#[derive(Deserialize)]
struct Envelope {
    value: String,
}

fn parse_bare(text: &str) -> Result<(&'static str, Screen), Error> {
    let first = SIGNS.iter().filter_map(|(sign, format)| Some((text.find(sign)?, *format))).min();
    let (at, format) = first.ok_or_else(|| {
        bad_input("it is not a tree that tapproof knows")
            .hint("it reads `uiautomator dump`, `uitest dumpLayout`, WebDriverAgent's /source and `observe --json`")
    })?;
    let from_root = &text[text[..at].find('{').unwrap_or(0)..];
    let screen = match format {
        "android" => tapproof_android::parse_tree(text.as_bytes()),
        "harmony" => tapproof_harmony::parse_tree(text.as_bytes()),
        "ios" => tapproof_apple::parse_tree(from_root.as_bytes()),
        _ => own_screen(from_root),
    };
    screen.map(|screen| (format, screen))
}

fn own_screen(json: &str) -> Result<Screen, Error> {
    Screen::deserialize(&mut serde_json::Deserializer::from_str(json))
        .map_err(|error| bad_input(format!("not a screen of tapproof's: {error}")))
}

fn try_selector(tree: &Tree<'_>, selector: Selector) -> (Value, String) {
    let (found, refs) = (selector.find(tree), tree.refs());
    let mut lines = vec![printable(&format!("{selector} matches {}", count(found.len(), "element")))];
    for &index in found.iter().take(MOST_LISTED) {
        let state = Some(tree.visibility(index)).filter(|state| *state != Visibility::Visible);
        let state = state.map(|state| format!(", {state}")).unwrap_or_default();
        lines.push(printable(&format!("  {} {}{state}", refs[index], tree.describe(index))));
    }
    lines.extend((found.len() > MOST_LISTED).then(|| format!("  and {} more", found.len() - MOST_LISTED)));
    let aim = aim_at(tree, &selector, Use::Tap).map_err(|miss| miss.explain(tree, &selector.into()));
    lines.push(match &aim {
        Ok(aim) => format!("a tap would land at {},{}", aim.point.x, aim.point.y),
        Err(error) => format!("it could not be tapped: {}", explain(error)),
    });
    let json = json!({
        "matches": found.iter().map(|&index| json!({ "index": index, "ref": refs[index] })).collect::<Vec<_>>(),
        "tappable": aim.is_ok(),
        "point": aim.as_ref().ok().map(|aim| aim.point),
        "error": aim.err(),
    });
    (json, lines.join("\n"))
}

/// A screen's own text could hold any of these, but only after the root's, or with its quotes and brackets escaped.
const SIGNS: [(&str, &str); 6] = [
    ("<hierarchy", "android"),
    ("<displays", "android"),
    ("<XCUIElementType", "ios"),
    ("\"rect\"", "ios"),
    ("\"attributes\"", "harmony"),
    ("\"elements\"", "tapproof"),
];
const MOST_LISTED: usize = 20;
