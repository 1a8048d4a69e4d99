//! The plan language as a table: every key, step and criterion, and what each holds. Reading, writing, the JSON
//! Schema and the cheat sheet all follow it.

use self::Kind::*;
use crate::{
    device::Platform,
    plan::{Answer, Button, ChangeAction, Direction, EvidenceLevel, Orientation},
    policy::Risk,
    screen::Role,
};

/// A step or a criterion.
pub(super) struct Term {
    pub name: &'static str,
    pub about: &'static str,
    pub own: &'static [Field],
    /// What it takes like the others of its table.
    pub shared: &'static [Field],
}

#[derive(Clone, Copy)]
pub(super) struct Field {
    pub name: &'static str,
    pub kind: Kind,
    pub about: &'static str,
    /// A value that is not a map is this field.
    pub main: bool,
    pub required: bool,
    /// Other spellings that are accepted.
    pub aliases: &'static [&'static str],
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Flag,
    /// A whole number from the first to the second.
    Whole(u64, u64),
    Number(f64, f64),
    /// From this many milliseconds to [`LONGEST_MS`].
    Millis(u64),
    Word(&'static [&'static str]),
    /// Text that is complete when the plan is read, and so is no template.
    Literal,
    /// Of a device or of a captured value.
    Name,
    /// Text to look for, which cannot be blank.
    Text,
    /// Text that may be empty.
    AnyText,
    /// Text that may be empty, and may hold secrets and one-time codes.
    Typed,
    Regex,
    Url,
    UrlPattern,
    FieldPath,
    /// Any value, whose type is as it was written.
    Json,
    Change,
    Locale,
    /// A key, with any modifiers.
    Chord,
    App,
    Build,
    Selector,
    /// A selector or a point.
    Target,
    Labels,
    Env,
    List(&'static Kind),
    Record(&'static [Field]),
    Criteria,
    Steps,
    Vars,
    Devices,
}

impl Term {
    pub(super) fn fields(&self) -> impl Iterator<Item = &'static Field> + Clone + use<> {
        self.own.iter().chain(self.shared)
    }

    pub(super) fn main(&self) -> Option<&'static Field> {
        self.own.iter().find(|field| field.main)
    }

    /// The field that is made of the keys which are not the term's own.
    pub(super) fn gatherer(&self) -> Option<&'static Field> {
        self.own.iter().find(|field| matches!(field.kind, Selector | Target | Criteria) && field.name != "within")
    }
}

impl Field {
    const fn main(self) -> Self {
        Self { main: true, ..self }
    }

    const fn required(self) -> Self {
        Self { required: true, ..self }
    }

    const fn or(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }
}

const fn field(name: &'static str, kind: Kind, about: &'static str) -> Field {
    Field { name, kind, about, main: false, required: false, aliases: &[] }
}

/// The main field, where it must be given.
const fn subject(name: &'static str, kind: Kind, about: &'static str) -> Field {
    field(name, kind, about).main().required()
}

const fn step(name: &'static str, about: &'static str, own: &'static [Field]) -> Term {
    Term { name, about, own, shared: ANY_STEP }
}

const fn criterion(name: &'static str, about: &'static str, own: &'static [Field]) -> Term {
    Term { name, about, own, shared: PLACEMENT }
}

pub(super) const LONGEST_MS: u64 = 24 * 60 * 60 * 1000;
const MANY: u64 = 1_000_000;

pub(super) const PLAN: &[Field] = &[
    field("goal", Literal, "What the plan shows; by default the file's name"),
    PLATFORM,
    DEVICE_ID,
    LABELS,
    PLAN_APP,
    field("devices", Devices, "The devices of a plan across several, each under a name"),
    field("also_apps", List(&App), "Other apps or origins that the plan may pass through"),
    field("dismiss", List(&Selector), "Banners and prompts to tap whenever they block a step"),
    field("redact", List(&Selector), "Elements to mask in trees and screenshots"),
    field("ignore_requests", List(&UrlPattern), "Requests that may fail or never end"),
    field("ignore_errors", List(&Text), "Parts of the messages of uncaught errors that do not matter"),
    field("vars", Vars, "Values for ${name}, which may differ by platform"),
    field("steps", Steps, "What to do, in order"),
    field("success_criteria", Criteria, "What must hold together after the last step"),
    field("tags", List(&Literal), "Words by which a suite picks plans"),
    field("timeout_ms", Millis(1), "The longest that each wait may take; 10 s"),
    field("stable_ms", Millis(0), "How long the criteria must keep holding; 250 ms"),
    field("allow_unchanged", Flag, "Verify even if the criteria held before the last input"),
    field("vision", Flag, "Also read text from pixels, for a canvas or a game; no absence can then be verified"),
    field("evidence", Word(EvidenceLevel::WORDS), "Keep a screen for each step, the last screen only, or a video too"),
    field("budgets", Record(BUDGETS), "Bounds on the whole task"),
    field("approved_risks", List(&Word(Risk::WORDS)), "Risks that the operator is asked to approve"),
];

pub(super) const DEVICE: &[Field] = &[PLATFORM.main(), DEVICE_ID, LABELS, PLAN_APP];

pub(super) const BUDGETS: &[Field] = &[
    field("max_steps", Whole(1, MANY), "The most steps that the plan may have; 200"),
    field("max_duration_ms", Millis(1), "The longest that the task may hold its device; 5 minutes"),
    field("max_retries", Whole(0, 100), "Further attempts at an action that did not reach the device; 1"),
];

pub(super) const STEPS: &[Term] = &[
    step(
        "launch_app",
        "Start the app afresh",
        &[
            APP.main(),
            field("clear_state", Flag, "Wipe its data first"),
            field("resume", Flag, "Bring it forward as it is"),
            field("args", List(&AnyText), "Launch arguments"),
            field("env", Env, "Environment variables"),
            field("locale", Locale, "A language tag such as de-CH"),
        ],
    ),
    step("terminate_app", "Stop the app", &[APP.main()]),
    step(
        "install_app",
        "Install a build",
        &[subject("path", Build, "An APK, HAP, IPA or .app folder, or a list of split APKs").or(&["paths", "file"])],
    ),
    step("open_url", "Open a page or a deep link", &[subject("url", Url, "With its scheme")]),
    step(
        "tap",
        "Tap or click",
        &[
            TARGET.main().required(),
            field("times", Whole(1, 100), "2 is a double tap"),
            DURATION,
            field("button", Word(Button::WORDS), "Which of the mouse's; left"),
        ],
    ),
    step("long_press", "Press and hold", &[TARGET.main().required(), DURATION]),
    step("hover", "Rest the mouse pointer", &[TARGET.main().required()]),
    step(
        "input_text",
        "Type into the target, else into the focused field",
        &[
            subject("text", Typed, "What to type"),
            TARGET,
            field("clear_existing", Flag, "Empty the field first").or(&["clear"]),
            field("read_back", Flag, "Check that the field took the text; true"),
        ],
    ),
    step(
        "press_key",
        "Press a key or chord",
        &[subject("key", Chord, "A key such as enter, f5 or a, after any of ctrl+, alt+, shift+ and meta+")],
    ),
    step(
        "swipe",
        "Swipe across the target, else the screen",
        &[
            subject("direction", Word(Direction::WORDS), "The finger's direction"),
            TARGET,
            field("distance", Number(0.01, 1.0), "A fraction of the target or screen"),
            DURATION,
        ],
    ),
    step(
        "scroll",
        "Turn the mouse wheel",
        &[
            subject("direction", Word(Direction::WORDS), "Where the content to bring into view lies"),
            TARGET,
            field("notches", Whole(1, 100), "How far; 3"),
        ],
    ),
    step(
        "scroll_to",
        "Scroll until the target shows or the list ends",
        &[
            ELEMENT,
            field("direction", Word(Direction::WORDS), "Where the target lies"),
            field("within", Selector, "The list to scroll"),
        ],
    ),
    step("hide_keyboard", "Put the keyboard away", &[]),
    step("wait", "Do nothing for a time", &[DURATION.main().required()]),
    step("expect", "A checkpoint: wait until criteria hold", &[subject("criteria", Criteria, "All must hold")]),
    step("screenshot", "Keep the screen as evidence", &[]),
    step(
        "system_dialog",
        "Answer the app's permission prompt",
        &[subject("answer", Word(Answer::WORDS), "The answer")],
    ),
    step(
        "set_permission",
        "Grant or revoke a permission",
        &[
            subject("permission", Text, "camera, microphone, location, notifications, or the platform's name for one"),
            field("granted", Flag, "False revokes it; true").or(&["grant", "allow"]),
            APP,
        ],
    ),
    step("set_orientation", "Turn the screen", &[subject("orientation", Word(Orientation::WORDS), "Which way")]),
    step(
        "set_location",
        "Set the device's position",
        &[
            field("latitude", Number(-90.0, 90.0), "Degrees north").required().or(&["lat"]),
            field("longitude", Number(-180.0, 180.0), "Degrees east").required().or(&["lon", "lng"]),
        ],
    ),
    step(
        "select",
        "Choose in a picker, drop-down or slider",
        &[ELEMENT, field("value", Text, "The option's text, or the slider's value").required().or(&["option"])],
    ),
    step(
        "drag",
        "Drag from one place to another",
        &[
            TARGET.main().required().or(&["selector", "from"]),
            field("to", Target, "Where to let go").required(),
            DURATION,
        ],
    ),
    step(
        "pinch",
        "Zoom with two fingers",
        &[subject("scale", Number(0.01, 100.0), "Above 1 the fingers spread; below 1 they close"), TARGET, DURATION],
    ),
    step(
        "capture",
        "Make ${name} from an element's text",
        &[
            ELEMENT,
            field("as", Name, "The name").required(),
            field("pattern", Regex, "Keep its first group, else its whole match").or(&["regex"]),
        ],
    ),
    step(
        "intercept",
        "Change responses from now on",
        &[
            REQUESTS,
            METHOD,
            field("changes", List(&Change), "What to do to fields of the JSON, in order").or(&["change"]),
            field("status", Whole(200, 599), "In place of the server's"),
            field("body", Json, "In place of the server's: text as it is, anything else as JSON"),
            field("delay_ms", Millis(1), "Hold the response back").or(&["delay"]),
            field("drop", Flag, "Break the connection; the server is not asked"),
            field("forward", Flag, "Send a write to the server despite status or body"),
        ],
    ),
    step("watch_traffic", "Record requests and their JSON from now on", &[REQUESTS, METHOD]),
    Term {
        name: "include",
        about: "Run the steps of another file",
        own: &[subject("file", Literal, "Relative to this file").or(&["path"]), field("vars", Vars, "Values for it")],
        shared: PLACEMENT,
    },
];

pub(super) const CRITERIA: &[Term] = &[
    criterion(
        "text_present",
        "A person could see the text",
        &[TEXT, field("exact", Flag, "The whole element or line")],
    ),
    criterion(
        "text_absent",
        "The text is nowhere, not even covered or scrolled away",
        &[TEXT, field("within", Selector, "Only inside this element"), SCROLL],
    ),
    criterion("text_seen", "The text showed, however briefly, since the last action began", &[TEXT]),
    criterion("element_present", "A person could see the element", &[SUBJECT]),
    criterion("element_absent", "No element matches", &[SUBJECT, SCROLL]),
    criterion("element_enabled", "The element is enabled", &[SUBJECT, field("enabled", Flag, "False for disabled")]),
    criterion(
        "element_value_equals",
        "The element holds this value",
        &[SUBJECT, field("value", AnyText, "The whole value").required()],
    ),
    criterion(
        "element_count",
        "So many elements match",
        &[SUBJECT, field("count", Whole(0, MANY), "How many").required(), SCROLL],
    ),
    criterion("app_foreground", "This app is in front", &[APP.main().required()]),
    criterion("screen_changed", "The screen differs from the first; it verifies nothing alone", &[]),
    criterion(
        "request_seen",
        "The device made this request",
        &[REQUESTS, METHOD, field("status", Whole(100, 599), "What it got")],
    ),
    criterion("response_changed", "An intercept altered its response", &[REQUESTS, METHOD]),
    criterion("any_of", "At least one criterion holds", &[subject("criteria", Criteria, "The alternatives")]),
];

pub(super) const SELECTOR: &[Field] = &[
    field("id", Text, "The identifier, with or without Android's package:id/").or(&["identifier"]),
    field("text", Text, "The whole text or label, else one line of it; case counts").main(),
    field("contains", Text, "A part of the text").or(&["text_contains"]),
    field("matches", Regex, "A regex for the text"),
    field("label", Text, "The accessibility label"),
    field("role", Word(Role::WORDS), "The kind of element"),
    field("enabled", Flag, "Whether it is enabled"),
    field("clickable", Flag, "Whether it takes taps"),
    field("checked", Flag, "Whether it is checked"),
    field("focused", Flag, "Whether it has the focus"),
    field("selected", Flag, "Whether it is selected"),
    field("within", Selector, "Inside this element"),
    field("near", Selector, "The closest to this element, in the tree and then on screen"),
    field("above", Selector, "Above this element"),
    field("below", Selector, "Below this element"),
    field("left_of", Selector, "Left of this element"),
    field("right_of", Selector, "Right of this element"),
    field("nth", Whole(0, MANY), "Which of the matches, from 0"),
    field("ref", Text, "From observe"),
];

pub(super) const CHANGE: &[Field] = &[
    field("path", FieldPath, "items[0].price, or JSONPath").required().or(&["field"]),
    field("action", Word(ChangeAction::WORDS), "What becomes of it; `set` if there is a value").required(),
    field("value", Json, "What to write, or the length of a long text"),
];

pub(super) const POINT: &[Field] = &[
    field("x", Whole(0, 1000), "From the left edge at 0 to the right at 1000").required(),
    field("y", Whole(0, 1000), "From the top at 0 to the bottom at 1000").required(),
];

pub(super) const AT_POINT: &[Field] =
    &[field("point", Record(POINT), "A place on the screen as it is turned").required()];

pub(super) const ANY_STEP: &[Field] = &[
    field("timeout_ms", Millis(1), "In place of the plan's"),
    field("risk", Word(Risk::WORDS), "Raises the step's level"),
    field("optional", Flag, "Skip the step if what it waits for is absent"),
    ON_DEVICE,
    ONLY,
];

pub(super) const PLACEMENT: &[Field] = &[ON_DEVICE, ONLY];

/// Other spellings of enum words. Each holds only where its word is one of the choices.
pub(super) const WORD_ALIASES: &[(&str, &str)] = &[
    ("return", "enter"),
    ("backspace", "delete"),
    ("esc", "escape"),
    ("spacebar", "space"),
    ("del", "forward_delete"),
    ("control", "ctrl"),
    ("option", "alt"),
    ("cmd", "meta"),
    ("command", "meta"),
    ("win", "meta"),
    ("super", "meta"),
    ("arrow_up", "up"),
    ("arrow_down", "down"),
    ("arrow_left", "left"),
    ("arrow_right", "right"),
    ("recents", "app_switch"),
    ("accept", "allow"),
    ("harmonyos", "harmony"),
    ("textbox", "text_field"),
    ("dialog", "alert"),
];

/// What other tools call our steps and criteria. They get a hint, since the meanings differ in detail.
pub(super) const FOREIGN_TERMS: &[(&str, &str)] = &[
    ("click", "tap"),
    ("tap_on", "tap"),
    ("double_tap", "tap"),
    ("double_click", "tap"),
    ("right_click", "tap"),
    ("fill", "input_text"),
    ("type_text", "input_text"),
    ("back", "press_key"),
    ("goto", "open_url"),
    ("navigate", "open_url"),
    ("open_link", "open_url"),
    ("stop_app", "terminate_app"),
    ("sleep", "wait"),
    ("wait_for", "expect"),
    ("assert", "expect"),
    ("assert_visible", "expect"),
    ("run_flow", "include"),
    ("visible", "text_present"),
    ("not_visible", "text_absent"),
];

const PLATFORM: Field = field("platform", Word(Platform::WORDS), "The kind of device");
const DEVICE_ID: Field = field("device_id", Literal, "NODE/ID, or ID when that is unambiguous").or(&["device"]);
const LABELS: Field = field("labels", Labels, "Words or key=value that the device must have");
const PLAN_APP: Field = field("app_id", App, "A package name, a bundle id or a URL; or a map by platform").or(&["app"]);
const APP: Field = field("app_id", App, "A package name, a bundle id or a URL").or(&["app"]);
const TARGET: Field = field("target", Target, "A selector or a point").or(&["selector"]);
const ELEMENT: Field = subject("target", Selector, "Which element").or(&["selector"]);
const SUBJECT: Field = subject("selector", Selector, "Which element").or(&["target"]);
const TEXT: Field = subject("text", Text, "Whole words, in any letter case");
const SCROLL: Field = field("scroll", Flag, "Search the whole list; by default, a recycled one that held a match");
const DURATION: Field = field("duration_ms", Millis(1), "How long it takes");
const REQUESTS: Field = subject("url", UrlPattern, "https://host/path, host/path or /path; * stands for anything");
const METHOD: Field =
    field("method", Word(&["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"]), "By default any");
const ON_DEVICE: Field = field("device", Name, "Which of the plan's devices");
const ONLY: Field = field("only", List(&Word(Platform::WORDS)), "Leave it out on other platforms");
