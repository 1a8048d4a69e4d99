//! The plan language as a table: every key, step and criterion, and what each holds. Reading, writing, the JSON
//! Schema and the cheat sheet all follow it.

use tapproof_plan::{Action, Answer, Biometric, Button, ChangeAction, EvidenceLevel, Orientation, policy::Risk};
use tapproof_screen::Role;
use tapproof_types::{device::Platform, geometry::Direction};

use self::Kind::*;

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
    /// The name of a device or of a captured value.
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
    /// One path or several, of files that travel with the plan.
    Files,
    Viewport,
    Digest,
    /// A URL pattern that may have a fragment.
    PagePattern,
    Selector,
    /// A selector or a point.
    Target,
    Labels,
    Env,
    /// Names of permissions, each with `allow` or `deny`; or a list of those to allow.
    Permissions,
    /// Names, each with a text, a number, true or false.
    Extras,
    /// A map of any JSON.
    Payload,
    List(&'static Kind),
    Record(&'static [Field]),
    Criteria,
    /// Criteria, among which a text is an expression.
    Condition,
    /// JavaScript, with or without `${}` around it.
    Expression,
    /// The JavaScript of a script.
    Code,
    /// A whole number that may come from a value of the running task.
    Count,
    /// Names, each with a value of any type.
    Assignments,
    /// A list, an expression that gives one, or a CSV file.
    Items,
    /// A CSV file, or a list of maps.
    Rows,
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
        let gathers = |field: &&Field| match field.kind {
            Selector | Target | Criteria => field.name != "within",
            Condition => field.main,
            _ => false,
        };
        self.own.iter().find(gathers)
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

/// One that touches no device itself, so that nothing can be absent for it.
const fn logic(name: &'static str, about: &'static str, own: &'static [Field], shared: &'static [Field]) -> Term {
    Term { name, about, own, shared }
}

const fn criterion(name: &'static str, about: &'static str, own: &'static [Field]) -> Term {
    Term { name, about, own, shared: PLACEMENT }
}

/// Lists the steps, each after its variant of [`Action`], so that the compiler asks for one that is missing.
macro_rules! steps {
    ($($variant:ident => $term:expr,)+ ; $($other:expr,)*) => {{
        const _: fn(&Action) = |action| match action {
            $(Action::$variant { .. } => {})+
            // Only a flow has these.
            Action::Flow(_) => {}
        };
        &[$($term,)+ $($other,)*]
    }};
}

pub(super) const LONGEST_MS: u64 = 24 * 60 * 60 * 1000;
pub(super) const MANY: u64 = 1_000_000;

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
    field("data", Rows, "A CSV file or a list of maps: one task for each row, whose cells are variables"),
    field("setup", Steps, "What to do before the steps"),
    field("steps", Steps, "What to do, in order"),
    field("success_criteria", Criteria, "What must hold together after the last step"),
    field("teardown", Steps, "What to do at the end, after a failure or a cancel too"),
    field("tags", List(&Literal), "Words by which a suite picks plans"),
    field("timeout_ms", Millis(1), "The longest that each wait may take; 10 s"),
    field("stable_ms", Millis(0), "How long the criteria must keep holding; 250 ms, or until the app is idle"),
    field("viewport", Viewport, "A browser's size: phone, tablet, desktop, 1280x800 or {width, height, mouse}"),
    field("dark_mode", Flag, "The browser prefers a dark colour scheme"),
    field("show_browser", Flag, "Open the browser in a window, to watch it"),
    field("allow_unchanged", Flag, "Verify even if the criteria held before the last input"),
    field("vision", Flag, "Also read text from pixels, for a canvas or a game; no absence can then be verified"),
    field("evidence", Word(EvidenceLevel::WORDS), "Keep a screen for each step, the last screen only, or a video too"),
    field("budgets", Record(BUDGETS), "Bounds on the whole task"),
    field("approved_risks", List(&Word(Risk::WORDS)), "Risks that the operator is asked to approve"),
];

pub(super) const DEVICE: &[Field] = &[PLATFORM.main(), DEVICE_ID, LABELS, PLAN_APP];

pub(super) const BUDGETS: &[Field] = &[
    field("max_steps", Whole(1, MANY), "The most steps that may run, counting each round of a loop; 200"),
    field("max_duration_ms", Millis(1), "The longest that the task may hold its device; 5 minutes"),
    field("max_retries", Whole(0, 100), "Further attempts at an action that did not reach the device; 1"),
];

pub(super) const VIEWPORT: &[Field] = &[
    field("width", Whole(100, 8192), "In CSS pixels").required(),
    field("height", Whole(100, 8192), "In CSS pixels").required(),
    field("mouse", Flag, "A desktop with a mouse, in place of a touch screen; true from a width of 1000"),
];

pub(super) const STEPS: &[Term] = steps![
    LaunchApp => step(
        "launch_app",
        "Start the app afresh",
        &[
            APP.main(),
            field("clear_state", Flag, "Wipe its data first"),
            field("state", Name, "Start from what `save_state` kept under this name"),
            field("resume", Flag, "Bring it forward as it is"),
            field("args", List(&AnyText), "Launch arguments"),
            field("env", Env, "Environment variables"),
            field("locale", Locale, "A language tag such as de-CH"),
            field("permissions", Permissions, "Each name, or `all`, with allow or deny"),
            field("extras", Extras, "Arguments that keep their type: intent extras, or user defaults on iOS"),
        ],
    ),
    TerminateApp => step("terminate_app", "Stop the app", &[APP.main()]),
    InstallApp => step(
        "install_app",
        "Install a build",
        &[subject("path", Build, "An APK, HAP, IPA or .app folder, or a list of split APKs").or(&["paths", "file"])],
    ),
    OpenUrl => step("open_url", "Open a page or a deep link", &[subject("url", Url, "With its scheme")]),
    Tap => step(
        "tap",
        "Tap or click",
        &[
            TARGET.main().required(),
            field("times", Whole(1, 100), "2 is a double tap"),
            DURATION,
            field("button", Word(Button::WORDS), "Which of the mouse's; left"),
        ],
    ),
    LongPress => step("long_press", "Press and hold", &[TARGET.main().required(), DURATION]),
    Hover => step("hover", "Rest the mouse pointer", &[TARGET.main().required()]),
    InputText => step(
        "input_text",
        "Type into the target, else into the focused field",
        &[
            subject("text", Typed, "What to type"),
            TARGET,
            field("clear_existing", Flag, "Empty the field first").or(&["clear"]),
            field("read_back", Flag, "Check that the field took the text; true"),
        ],
    ),
    PressKey => step(
        "press_key",
        "Press a key or chord",
        &[subject("key", Chord, "A key such as enter, f5 or a, after any of ctrl+, alt+, shift+ and meta+")],
    ),
    Swipe => step(
        "swipe",
        "Swipe across the target, else the screen",
        &[
            subject("direction", Word(Direction::WORDS), "The finger's direction"),
            TARGET,
            field("distance", Number(0.01, 1.0), "A fraction of the target or screen"),
            DURATION,
        ],
    ),
    Scroll => step(
        "scroll",
        "Turn the mouse wheel",
        &[
            subject("direction", Word(Direction::WORDS), "Where the content to bring into view lies"),
            TARGET,
            field("notches", Whole(1, 100), "How far; 3"),
        ],
    ),
    ScrollTo => step(
        "scroll_to",
        "Scroll until the target shows or the list ends",
        &[
            ELEMENT,
            field("direction", Word(Direction::WORDS), "Where the target lies"),
            field("within", Selector, "The list to scroll"),
        ],
    ),
    HideKeyboard => step("hide_keyboard", "Put the keyboard away", &[]),
    Wait => step("wait", "Do nothing for a time", &[DURATION.main().required()]),
    Expect => step("expect", "A checkpoint: wait until criteria hold", &[subject("criteria", Criteria, "All must hold")]),
    Screenshot => step("screenshot", "Keep the screen as evidence", &[]),
    SystemDialog => step(
        "system_dialog",
        "Answer the app's permission prompt",
        &[subject("answer", Word(Answer::WORDS), "The answer")],
    ),
    SetPermission => step(
        "set_permission",
        "Grant or revoke a permission",
        &[
            subject("permission", Text, "camera, microphone, location, notifications, or the platform's name for one"),
            field("granted", Flag, "False revokes it; true").or(&["grant", "allow"]),
            APP,
        ],
    ),
    SetOrientation => step("set_orientation", "Turn the screen", &[subject("orientation", Word(Orientation::WORDS), "Which way")]),
    SetLocation => step(
        "set_location",
        "Set the device's position",
        &[
            field("latitude", Number(-90.0, 90.0), "Degrees north").required().or(&["lat"]),
            field("longitude", Number(-180.0, 180.0), "Degrees east").required().or(&["lon", "lng"]),
        ],
    ),
    UninstallApp => step("uninstall_app", "Remove the app, if it is installed", &[APP.main()]),
    KillApp => step("kill_app", "End the app in the background, as the system would", &[APP.main()]),
    ClearKeychain => step("clear_keychain", "Empty a simulator's keychain", &[]),
    SetClipboard => step("set_clipboard", "Put text on the clipboard", &[subject("text", AnyText, "It may be empty")]),
    SetDarkMode => step("set_dark_mode", "Switch the device's dark mode", &[SWITCH]),
    SetAirplaneMode => step("set_airplane_mode", "Switch airplane mode", &[SWITCH]),
    AddMedia => step("add_media", "Add pictures, videos or sounds to the device's library", &[FILES]),
    PushNotification => step(
        "push_notification",
        "Send the app a push notification",
        &[
            field("body", Text, "Its text").main(),
            field("title", Text, "Its title"),
            field("data", Payload, "The app's own keys"),
            APP,
        ],
    ),
    OpenNotifications => step("open_notifications", "Pull down the notification shade", &[]),
    Biometric => step(
        "biometric",
        "Show an emulator or simulator a finger or face",
        &[subject("result", Word(Biometric::WORDS), "Whether it is the enrolled one")],
    ),
    Select => step(
        "select",
        "Choose in a picker, drop-down or slider",
        &[ELEMENT, field("value", Text, "The option's text, or the slider's value").required().or(&["option"])],
    ),
    Drag => step(
        "drag",
        "Drag from one place to another",
        &[
            TARGET.main().required().or(&["selector", "from"]),
            field("to", Target, "Where to let go").required(),
            DURATION,
        ],
    ),
    Pinch => step(
        "pinch",
        "Zoom with two fingers",
        &[subject("scale", Number(0.01, 100.0), "Above 1 the fingers spread; below 1 they close"), TARGET, DURATION],
    ),
    Capture => step(
        "capture",
        "Make ${name} from an element's text",
        &[
            ELEMENT,
            field("as", Name, "The name").required(),
            field("pattern", Regex, "Keep its first group, else its whole match").or(&["regex"]),
        ],
    ),
    UploadFile => step(
        "upload_file",
        "Tap the target, and choose files in the chooser that opens",
        &[FILES, TARGET],
    ),
    SaveState => step("save_state", "Keep the browser's cookies and storage, as a secret", &[subject("name", Name, "For launch_app's `state`")]),
    Intercept => step(
        "intercept",
        "Change responses from now on",
        &[
            REQUESTS,
            METHOD,
            REQUEST_BODY,
            field("changes", List(&Change), "What to do to fields of the JSON, in order").or(&["change"]),
            field("status", Whole(200, 599), "In place of the server's"),
            field("body", Json, "In place of the server's: text as it is, anything else as JSON"),
            field("delay_ms", Millis(1), "Hold the response back").or(&["delay"]),
            field("drop", Flag, "Break the connection; the server is not asked"),
            field("forward", Flag, "Send a write to the server despite status or body"),
        ],
    ),
    WatchTraffic => step("watch_traffic", "Record requests and their JSON from now on", &[REQUESTS, METHOD]),
    If => logic(
        "if",
        "Run steps if a condition holds once the app is idle",
        &[
            subject("when", Condition, "Criteria, or an expression").or(&["condition"]),
            field("then", Steps, "If it holds"),
            field("else", Steps, "If it does not"),
        ],
        WITH_CONDITION,
    ),
    Repeat => logic(
        "repeat",
        "Run steps in a loop",
        &[
            field("times", Count, "How many rounds, or with `while` the most").main(),
            field("while", Condition, "Criteria or an expression, decided before each round"),
            field("each", Items, "A round for each item of a list or an expression, or each row of a CSV file"),
            field("as", Name, "The name of the item, else of the round's number; item"),
            field("steps", Steps, "One round"),
        ],
        WITH_CONDITION,
    ),
    Retry => logic(
        "retry",
        "Run steps again if one fails; a pass is then flaky",
        &[field("times", Whole(1, 100), "How many attempts may follow the first; 1").main(), field("steps", Steps, "One attempt")],
        PLACEMENT,
    ),
    Set => logic("set", "Give names values", &[subject("values", Assignments, "Each name with its value")], &[ONLY]),
    Script => logic(
        "script",
        "Run JavaScript, which keeps its results in `output`",
        &[field("file", Literal, "Relative to this file").main().or(&["path"]), field("code", Code, "In place of a file")],
        &[ONLY],
    ),
    Assert => logic("assert", "Fail unless an expression is true", &[EXPRESSION], &[ONLY]),
    Http => logic(
        "http",
        "Send a request from the controller, once",
        &[
            subject("url", Url, "An http or https URL"),
            field("method", METHOD.kind, "GET, or with a body POST"),
            field("headers", Env, "Each name with its value"),
            field("body", Json, "Text as it is, anything else as JSON"),
            field("status", Whole(100, 599), "What it must answer; without `as`, anything under 400"),
            field("as", Name, "A name for the answer's status, ok, headers, body and json"),
        ],
        &[TIMEOUT, RISK, ONLY],
    ),
    ;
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
        &[TEXT, field("exact", Flag, "The whole element or line"), SCROLL_TO],
    ),
    criterion(
        "text_absent",
        "The text is nowhere, not even covered or scrolled away",
        &[TEXT, field("within", Selector, "Only inside this element"), SCROLL],
    ),
    criterion("text_seen", "The text showed, however briefly, since the last action began", &[TEXT]),
    criterion("element_present", "A person could see the element", &[SUBJECT, SCROLL_TO]),
    criterion("element_absent", "No element matches", &[SUBJECT, SCROLL]),
    criterion(
        "element_enabled",
        "The element is enabled",
        &[SUBJECT, field("enabled", Flag, "False for disabled"), SCROLL_TO],
    ),
    criterion(
        "element_value_equals",
        "The element holds this value",
        &[SUBJECT, field("value", AnyText, "The whole value").required(), SCROLL_TO],
    ),
    criterion(
        "element_count",
        "So many elements match",
        &[SUBJECT, field("count", Count, "How many").required(), SCROLL],
    ),
    criterion("app_foreground", "This app is in front", &[APP.main().required()]),
    criterion(
        "url_matches",
        "The browser is on this page",
        &[subject("url", PagePattern, "https://host/path, /path?key=value or #/route; * stands for anything")],
    ),
    criterion(
        "clipboard_equals",
        "The clipboard holds just this text",
        &[subject("text", AnyText, "Letter for letter")],
    ),
    criterion(
        "file_downloaded",
        "The browser has downloaded such a file",
        &[
            field("name", Text, "Its name; * stands for anything").main(),
            field("bytes", Whole(0, 1 << 40), "Its size").or(&["size"]),
            field("min_bytes", Whole(0, 1 << 40), "Its least size"),
            field("contains", Text, "A part of its text, letter for letter"),
            field("sha256", Digest, "The SHA-256 of its content"),
        ],
    ),
    criterion(
        "screenshot_matches",
        "The screen or an element looks like its baseline",
        &[
            subject("name", Name, "The baseline's"),
            field("selector", Selector, "Only this element").or(&["target"]),
            field("mask", List(&Selector), "Elements that may look any way").or(&["masks"]),
            field("tolerance", Number(0.0, 1.0), "The share of the pixels that may differ; 0"),
        ],
    ),
    criterion("screen_changed", "The screen differs from the first; it verifies nothing alone", &[]),
    criterion(
        "request_seen",
        "The device made this request",
        &[REQUESTS, METHOD, REQUEST_BODY, field("status", Whole(100, 599), "What it got")],
    ),
    criterion("response_changed", "An intercept altered its response", &[REQUESTS, METHOD]),
    criterion("assert", "An expression is true; it verifies nothing alone", &[EXPRESSION]),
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

pub(super) const AT_POINT: &[Field] = &[POINT_ON, field("within", Selector, "The element that the point is of")];

pub(super) const POINT_ON: Field =
    field("point", Record(POINT), "A place on the screen as it is turned, or on `within`").required();

pub(super) const ANY_STEP: &[Field] =
    &[TIMEOUT, RISK, field("optional", Flag, "Skip the step if what it waits for is absent"), ON_DEVICE, ONLY];

pub(super) const PLACEMENT: &[Field] = &[ON_DEVICE, ONLY];

const WITH_CONDITION: &[Field] =
    &[field("timeout_ms", Millis(1), "How long to wait for the condition to come true; not at all"), ON_DEVICE, ONLY];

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
    ("assert_true", "assert"),
    ("run_script", "script"),
    ("for_each", "repeat"),
    ("loop", "repeat"),
    ("while", "repeat"),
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
const SCROLL_TO: Field = field("scroll", Flag, "Scroll to it if it is out of view");
const REQUEST_BODY: Field = field("request_body", Json, "Only a request whose JSON has these fields and values");
const DURATION: Field = field("duration_ms", Millis(1), "How long it takes");
const REQUESTS: Field = subject("url", UrlPattern, "https://host/path, host/path or /path; * stands for anything");
const METHOD: Field =
    field("method", Word(&["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"]), "By default any");
const ON_DEVICE: Field = field("device", Name, "Which of the plan's devices");
const ONLY: Field = field("only", List(&Word(Platform::WORDS)), "Leave it out on other platforms");
const TIMEOUT: Field = field("timeout_ms", Millis(1), "In place of the plan's");
const RISK: Field = field("risk", Word(Risk::WORDS), "Raises the step's level");
const EXPRESSION: Field = subject("expression", Expression, "JavaScript that gives true or false");
const SWITCH: Field = subject("enabled", Flag, "On or off");
const FILES: Field =
    subject("path", Files, "A file or a list of them, relative to this file").or(&["paths", "file", "files"]);
