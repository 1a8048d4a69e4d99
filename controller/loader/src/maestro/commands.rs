//! Maestro's commands with none inside, each as the steps that do the same on the flow's platform, and with Maestro's own
//! description of it.

mod app;
mod gestures;
mod model;

use tapproof_plan::{
    Action, Key, PlanFile, Step,
    flow::{COPIED_TEXT, FlowAction, Mode},
};
use tapproof_screen::text::quote;
use tapproof_types::device::Platform;

use super::{
    FlowReader, Place,
    args::{self, Args, field},
    blocks::truth,
    query::{describe, selectors_of, written},
    text::Texts,
};
use crate::{
    tree::{Node, Read},
    vars::literal,
};

/// What lasts for the reading of one command.
struct Command<'c> {
    flow: &'c FlowReader<'c>,
    place: &'c Place<'c>,
    args: &'c Args,
    texts: Texts<'c>,
    timeout_ms: Option<u64>,
}

/// A command's actions, of which the last gives it its result, and its description.
type Actions = (Vec<Action>, String);

impl FlowReader<'_> {
    pub(super) fn command(&self, args: &Args, place: &Place<'_>, steps: &mut Vec<Step>) -> Read<()> {
        let mut command = Command { flow: self, place, args, texts: self.texts(&args.node, place), timeout_ms: None };
        let name = match args.name {
            "action" => args.text("name")?.filter(|name| OLD_ACTIONS.contains(&name.as_str())),
            name => Some(name.to_owned()),
        };
        let (actions, description) = command.actions(&name.ok_or_else(|| args.node.not(&OLD_ACTIONS.join(", ")))?)?;

        if command.texts.has_spoilt_secret {
            let error = args.node.error("a flow's code cannot compute with a secret");
            return Err(error.hint("give the value that is needed as a secret of its own"));
        }

        let selector =
            ["selector", "visible", "notVisible", "element", "from"].into_iter().find_map(|key| args.get(key));
        let own = |key| args.get(key).or(selector.and_then(|selector| field(selector, key)));
        let optional = own("optional").map(args::flag).transpose()?.unwrap_or(args.name.ends_with("WithAI"))
            && !["inputText", "evalScript", "setAirplaneMode", "setDarkMode"].contains(&args.name);
        let label = args.get("label").or(args.get("selector").and_then(|selector| field(selector, "label")));
        let description = match label {
            Some(label) => args::text(label)?,
            None if optional => description.replacen(" on ", " on (Optional) ", 1).replacen(
                "Assert that ",
                "Assert that (Optional) ",
                1,
            ),
            None => description,
        };
        let Command { mut texts, timeout_ms, .. } = command;
        steps.append(&mut texts.before);
        let mut parts: Vec<Step> =
            actions.into_iter().map(|action| Step { timeout_ms, ..texts.step(action, "") }).collect();
        let whole = match parts.pop() {
            Some(only) if parts.is_empty() => {
                Step { command: texts.step(Action::Screenshot {}, &description).command, ..only }
            }
            last => {
                parts.extend(last);
                (texts.scope.number, texts.scope.sends_requests) = (None, false);
                texts.step(Action::If { when: Vec::new(), then: parts, otherwise: Vec::new() }, &description)
            }
        };
        steps.push(Step { optional, ..whole });
        Ok(())
    }
}

impl Command<'_> {
    fn actions(&mut self, name: &str) -> Read<Actions> {
        let (args, platform) = (self.args, self.flow.platform);
        let one = |action: Action, description: &str| Ok((vec![action], description.to_owned()));
        let flow = |action: FlowAction, description: &str| one(Action::Flow(action), description);
        let shown = |key: &str| args.get(key).and_then(Node::text).unwrap_or_default();
        match name {
            "tapOn" | "doubleTapOn" | "longPressOn" => self.tap(),
            "swipe" => self.swipe(),
            "scroll" => flow(FlowAction::Scroll {}, "Scroll vertically"),
            "scrollUntilVisible" => self.scroll_until(),
            "assertVisible" | "assertNotVisible" => self.check(&[(args.need("selector")?, name == "assertVisible")]),
            "extendedWaitUntil" => self.check(&selectors_of(&args.map)),
            "assertTrue" => {
                let text = self.texts.read(&self.scalar("condition")?);
                let expression =
                    truth(&self.texts.only_expression(&text)).check.expression().unwrap_or_default().to_owned();
                one(Action::Assert { expression }, &format!("Assert that {} is true", shown("condition")))
            }
            "evalScript" => {
                let text = self.texts.read(&self.scalar("script")?);
                one(
                    Action::Script { file: None, code: self.texts.only_expression(&text) },
                    &format!("Run {}", shown("script")),
                )
            }
            "inputText" => Ok(self.typing(&self.scalar("text")?, format!("Input text {}", shown("text")))),
            "pasteText" => Ok(self.typing("${maestro.copiedText ?? ''}", "Paste text".to_owned())),
            "eraseText" => {
                let count = args.whole("charactersToErase")?;
                let description = count.map_or("Erase text".to_owned(), |count| format!("Erase {count} characters"));
                flow(FlowAction::Erase { characters: count.unwrap_or(50).try_into().unwrap_or(0) }, &description)
            }
            "copyTextFrom" => {
                let description = format!("Copy text from element with {}", written(args.need("selector")?)?);
                flow(FlowAction::Copy { query: self.texts.query(args.need("selector")?)? }, &description)
            }
            "setClipboard" => {
                let values =
                    [(COPIED_TEXT.to_owned(), self.texts.of(args.need("text")?)?.into())].into_iter().collect();
                one(Action::Set { values }, &format!("Set Maestro clipboard to {}", shown("text")))
            }
            "pressKey" => one(self.key(args.need("key")?)?, &format!("Press {} key", shown("key"))),
            "back" if platform == Platform::Ios => one(nothing(NO_SUCH_KEY), "Press back"),
            "back" => one(Action::PressKey { key: Key::Back.into() }, "Press back"),
            "hideKeyboard" => one(Action::HideKeyboard {}, "Hide Keyboard"),
            "waitForAnimationToEnd" => {
                self.timeout(15_000)?;
                flow(FlowAction::AwaitStill {}, "Wait for animation to end")
            }
            "takeScreenshot" => {
                let (path, crop) = (self.texts.of(args.need("path")?)? + ".png", self.crop()?);
                flow(
                    FlowAction::Screenshot { path, crop },
                    &format!("Take screenshot {}{}", shown("path"), self.cropped()?),
                )
            }
            "assertScreenshot" => self.compare(),
            "startRecording" | "stopRecording" => {
                self.flow.found.borrow_mut().records |= platform != Platform::Web;
                let why = match platform {
                    Platform::Web => "a browser records no video",
                    _ => "the video is of the whole flow, unless that has secrets",
                };
                let start = format!("Start recording {}", shown("path"));
                one(
                    nothing(why),
                    if name == "stopRecording" { "Stop recording" } else { args.need("path").map(|_| &start)? },
                )
            }
            "assertWithAI" | "assertNoDefectsWithAI" | "extractTextWithAI" => self.ask_model(name),
            "toggleDarkMode" => flow(FlowAction::Toggle { mode: Mode::Dark }, "Toggle dark mode"),
            "toggleAirplaneMode" => flow(FlowAction::Toggle { mode: Mode::Airplane }, "Toggle airplane mode"),
            "assertDarkMode" => flow(FlowAction::AssertDark { is_dark: true }, "Assert dark mode is enabled"),
            "assertLightMode" => flow(FlowAction::AssertDark { is_dark: false }, "Assert dark mode is disabled"),
            _ => match RANDOM.iter().find(|(own, ..)| name.strip_prefix("inputRandom") == Some(own)) {
                Some((_, kind, call)) => {
                    let length = args.whole("length")?.filter(|&length| length > 0).unwrap_or(8);
                    Ok(self.typing(
                        &format!("${{faker.{}}}", call.replace('#', &length.to_string())),
                        format!("Input text random {kind}"),
                    ))
                }
                None => self.on_the_device(name),
            },
        }
    }

    /// The text of `inputText`, `evalScript` or `assertTrue`, which may be left out.
    fn scalar(&self, key: &str) -> Read<String> {
        self.args.get(key).map_or(Ok(String::new()), args::respelt)
    }

    fn typing(&mut self, written: &str, description: String) -> Actions {
        let text = self.texts.template(written);
        (vec![Action::InputText { text, target: None, clear_existing: false, read_back: true }], description)
    }

    fn check(&mut self, selectors: &[(&Node, bool)]) -> Read<Actions> {
        if selectors.is_empty() {
            return Err(self.args.node.error("extendedWaitUntil needs `visible` or `notVisible`"));
        }
        self.timeout(tapproof_plan::flow::LOOKUP_MS)?;
        let description = format!("Assert that {}", describe(selectors)?.join(" and "));
        Ok((vec![Action::Expect { criteria: self.texts.criteria(selectors)? }], description))
    }

    fn timeout(&mut self, usual_ms: u64) -> Read<()> {
        let Some(text) = self.args.text("timeout")?.map(|written| self.texts.read(&written)) else {
            self.timeout_ms = Some(usual_ms);
            return Ok(());
        };
        self.timeout_ms = text.known().and_then(|known| known.trim().replace('_', "").parse().ok());
        if self.timeout_ms.is_none() {
            self.texts.scope.number = Some(format!("${{{}}}", self.texts.expression(&text)));
        }
        Ok(())
    }

    fn key(&self, node: &Node) -> Read<Action> {
        let name = args::text(node)?;
        let unknown =
            || node.error(format!("unknown key {}", quote(&name))).suggest(&name, KEYS.iter().map(|(own, _)| *own));
        let is_other = OTHER_KEYS.split(", ").any(|own| own.eq_ignore_ascii_case(&name));
        let key = KEYS.iter().find(|(own, _)| own.eq_ignore_ascii_case(&name)).map(|(_, key)| *key);
        Ok(match (key, self.flow.platform) {
            (None, _) if !is_other => return Err(unknown()),
            (Some(key @ (Key::Enter | Key::Delete)), _) | (Some(key @ (Key::Home | Key::Power)), Platform::Ios) => {
                Action::PressKey { key: key.into() }
            }
            (_, Platform::Ios) => nothing(NO_SUCH_KEY),
            (Some(key), platform) if platform != Platform::Web => Action::PressKey { key: key.into() },
            (_, platform) => Action::Flow(FlowAction::Fail {
                why: format!("the key {name} is unsupported on {platform}"),
                is_fatal: true,
            }),
        })
    }

    fn crop(&mut self) -> Read<Option<tapproof_screen::query::Query>> {
        self.args.get("cropOn").map(|node| self.texts.query(node)).transpose()
    }

    fn cropped(&self) -> Read<String> {
        self.args.get("cropOn").map_or(Ok(String::new()), |node| Ok(format!(" (cropped on {})", written(node)?)))
    }

    /// The baseline is looked for beside the flow, then in the working folder.
    fn compare(&mut self) -> Read<Actions> {
        let (at, files) = (self.args.need("path")?, self.flow.reader.files);
        let ending = if args::text(at)?.to_lowercase().ends_with(".png") { "" } else { ".png" };
        let known = self
            .flow
            .known_text(at, self.place)?
            .map(|path| if path.to_lowercase().ends_with(".png") { path } else { path + ".png" });
        let baseline =
            known.as_ref().and_then(|path| files.file(at.place.file(), path).or_else(|_| files.file(None, path)).ok());
        let threshold = self.args.text("thresholdPercentage")?.unwrap_or("95".to_owned());
        let action = FlowAction::Compare {
            path: known.as_deref().map_or_else(|| Ok(self.texts.of(at)? + ending), |path| Ok(literal(path)))?,
            crop: self.crop()?,
            least_percent: self.texts.template(&threshold),
            baseline: baseline.map(|file| PlanFile { path: literal(&file.path), ..file }),
        };
        Ok((
            vec![Action::Flow(action)],
            format!("Assert screenshot matches {} (threshold: {threshold}%){}", args::text(at)?, self.cropped()?),
        ))
    }
}

fn nothing(why: &str) -> Action {
    Action::Flow(FlowAction::Nothing { why: why.to_owned() })
}

pub(crate) const NO_SUCH_KEY: &str = "iOS has no such key";
const OLD_ACTIONS: [&str; 5] = ["back", "hideKeyboard", "scroll", "clearKeychain", "pasteText"];
/// What follows `inputRandom`, Maestro's word for it, and its call with `#` for the length.
const RANDOM: [(&str, &str, &str); 7] = [
    ("Text", "TEXT", "text().text(#)"),
    ("Number", "NUMBER", "number().randomNumber(#)"),
    ("Email", "TEXT_EMAIL_ADDRESS", "internet().emailAddress()"),
    ("PersonName", "TEXT_PERSON_NAME", "name().name()"),
    ("CityName", "TEXT_CITY_NAME", "address().cityName()"),
    ("CountryName", "TEXT_COUNTRY_NAME", "address().country()"),
    ("ColorName", "TEXT_COLOR", "color().name()"),
];
const KEYS: [(&str, Key); 15] = [
    ("Enter", Key::Enter),
    ("Backspace", Key::Delete),
    ("Back", Key::Back),
    ("Home", Key::Home),
    ("Lock", Key::Power),
    ("Power", Key::Power),
    ("Volume Up", Key::VolumeUp),
    ("Volume Down", Key::VolumeDown),
    ("Escape", Key::Escape),
    ("Tab", Key::Tab),
    ("Remote Dpad Up", Key::Up),
    ("Remote Dpad Down", Key::Down),
    ("Remote Dpad Left", Key::Left),
    ("Remote Dpad Right", Key::Right),
    ("Remote Dpad Center", Key::Center),
];
/// No driver presses these.
const OTHER_KEYS: &str = "Remote Media Play Pause, Remote Media Stop, Remote Media Next, Remote Media Previous, Remote Media Rewind, \
                          Remote Media Fast Forward, Remote System Navigation Up, Remote System Navigation Down, Remote Button A, \
                          Remote Button B, Remote Menu, TV Input, TV Input HDMI 1, TV Input HDMI 2, TV Input HDMI 3";
