//! A command's name and arguments, with values read as Maestro's YAML library reads them.

use std::str::FromStr;

use crate::tree::{Data, Node, Pair, Read, short};

pub(super) struct Args {
    pub name: &'static str,
    /// The whole command.
    pub node: Node,
    /// Its arguments as a map, whichever way they were written.
    pub map: Node,
}

/// How a command may be written.
struct Form {
    name: &'static str,
    may_be_bare: bool,
    /// The argument that may stand alone.
    main: &'static str,
    /// Its arguments, beside `label` and `optional`. With `*`, any other is passed over.
    keys: &'static str,
}

impl Args {
    pub(super) fn of(node: &Node) -> Read<Self> {
        let (key, value) = match (node.text(), node.pairs()) {
            (Some(name), _) => (node.under(if name == "hide keyboard" { "hideKeyboard" } else { name }), None),
            (_, Some([pair])) => (pair.clone(), Some(&pair.value)),
            (_, Some([first, second, ..])) => {
                let error =
                    second.place.error(format!("`{}` stands beside `{}`", short(&second.key), short(&first.key)));
                return Err(error.hint("indent it under the command, or start a new one with `- `"));
            }
            _ => return Err(node.not("a command")),
        };
        let unknown = || key.place.error(format!("unknown command `{}`", short(&key.key)));
        let form = FORMS.iter().find(|form| form.name == &*key.key);
        let form = form.ok_or_else(|| unknown().suggest(&key.key, FORMS.iter().map(|form| form.name)))?;
        let map = match value {
            None if form.may_be_bare => node.with_pairs([]),
            Some(value) if value.pairs().is_some() && form.main != "selector" => value.clone(),
            Some(value) if !value.is_null() && !form.main.is_empty() => value.with_pairs([value.under(form.main)]),
            Some(value) if !value.is_null() => {
                return Err(value.not(&format!("a map with {}", form.keys.replace(' ', ", "))));
            }
            _ if form.may_be_bare => {
                return Err(key.place.error(format!("`{}:` has no value", form.name)).hint("drop the colon"));
            }
            _ => return Err(key.place.error(format!("`{}` needs a value", form.name))),
        };
        if !form.keys.contains('*') {
            check_keys(&map, &format!("{} {} label optional", form.main, form.keys))?;
        }
        Ok(Self { name: form.name, node: node.clone(), map })
    }

    pub(super) fn get(&self, key: &str) -> Option<&Node> {
        field(&self.map, key)
    }

    /// The keys that Maestro passes over in silence.
    pub(super) fn ignored(&self) -> impl Iterator<Item = &Pair> {
        let form = FORMS.iter().find(|form| form.name == self.name && form.keys.contains('*'));
        let known = form.map(|form| format!("{} {} label optional waitToSettleTimeoutMs", form.main, form.keys));
        let pairs = self.map.pairs().unwrap_or_default().iter();
        pairs.filter(move |pair| known.as_ref().is_some_and(|known| !known.split(' ').any(|key| key == &*pair.key)))
    }

    pub(super) fn need(&self, key: &str) -> Read<&Node> {
        self.get(key).ok_or_else(|| self.node.error(format!("{} needs `{key}`", self.name)))
    }

    pub(super) fn flag(&self, key: &str) -> Read<Option<bool>> {
        self.get(key).map(flag).transpose()
    }

    pub(super) fn whole(&self, key: &str) -> Read<Option<i32>> {
        self.get(key).map(whole).transpose()
    }

    pub(super) fn text(&self, key: &str) -> Read<Option<String>> {
        self.get(key).map(text).transpose()
    }
}

pub(super) fn is_command(name: &str) -> bool {
    FORMS.iter().any(|form| form.name == name)
}

/// A key's value, in its exact spelling. A null is as good as none.
pub(super) fn field<'n>(map: &'n Node, key: &str) -> Option<&'n Node> {
    map.pairs()?.iter().find(|pair| &*pair.key == key).map(|pair| &pair.value).filter(|value| !value.is_null())
}

/// `known` has spaces between the keys.
pub(super) fn check_keys(map: &Node, known: &str) -> Read<()> {
    let pairs = map.pairs().ok_or_else(|| map.not("a map"))?;
    match pairs.iter().find(|pair| !known.split_whitespace().any(|key| key == &*pair.key)) {
        Some(pair) => Err(pair
            .place
            .error(format!("unknown key `{}`", short(&pair.key)))
            .suggest(&pair.key, known.split_whitespace())),
        None => Ok(()),
    }
}

/// The names and values of the map under a key. Each has a value.
pub(super) fn entries<'n>(map: &'n Node, key: &str) -> Read<Vec<(String, &'n Node)>> {
    let Some(node) = field(map, key) else { return Ok(Vec::new()) };
    let pairs = node.pairs().ok_or_else(|| node.not("names, each with its value"))?;
    match pairs.iter().find(|pair| pair.value.is_null()) {
        Some(pair) => {
            Err(pair.place.error(format!("`{}` has no value", short(&pair.key))).hint("write \"\" for an empty text"))
        }
        None => Ok(pairs.iter().map(|pair| (pair.key.to_string(), &pair.value)).collect()),
    }
}

pub(super) fn list(node: &Node) -> Read<&[Node]> {
    if let Data::List(items) = &node.data { Ok(items) } else { Err(node.not("a list")) }
}

pub(super) fn text(node: &Node) -> Read<String> {
    node.text().map(str::to_owned).ok_or_else(|| node.not("a text"))
}

/// A text where Maestro first reads a number or a truth value, and then spells that: `1.50` is `1.5`, and `no` is `false`.
pub(super) fn respelt(node: &Node) -> Read<String> {
    let written = text(node)?;
    let digits = written.strip_prefix(['-', '+']).unwrap_or(&written);
    let radix = |prefix: &str, radix| i64::from_str_radix(digits.strip_prefix(prefix)?, radix).ok();
    let sign = if written.starts_with('-') { -1 } else { 1 };
    let whole = radix("0x", 16).or(radix("0", 8)).or(radix("", 10).filter(|_| !digits.starts_with('0')));
    let is_decimal = digits.contains('.') && digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    Ok(match (plain_flag(node), whole, written.parse::<f64>()) {
        _ if matches!(node.data, Data::Scalar(_, true)) => written,
        (Some(flag), ..) => flag.to_string(),
        (_, Some(whole), _) => (sign * whole).to_string(),
        (.., Ok(number)) if is_decimal && (1e-3..1e7).contains(&number.abs()) => format!("{number:?}"),
        _ => written,
    })
}

pub(super) fn plain_flag(node: &Node) -> Option<bool> {
    let Data::Scalar(text, is_quoted) = &node.data else { return None };
    match text.to_ascii_lowercase().as_str() {
        "true" => Some(true),
        "false" => Some(false),
        "yes" | "on" if !is_quoted => Some(true),
        "no" | "off" if !is_quoted => Some(false),
        _ => None,
    }
}

pub(super) fn flag(node: &Node) -> Read<bool> {
    plain_flag(node).or(parsed::<i64>(node).map(|number| number != 0)).ok_or_else(|| node.not("true or false"))
}

pub(super) fn whole(node: &Node) -> Read<i32> {
    parsed::<f64>(node)
        .filter(|number| number.is_finite())
        .map(|number| number as i32)
        .ok_or_else(|| node.not("a number"))
}

pub(super) fn parsed<T: FromStr>(node: &Node) -> Option<T> {
    node.text()?.trim().replace('_', "").parse().ok()
}

const fn form(name: &'static str, main: &'static str, keys: &'static str) -> Form {
    Form { name, may_be_bare: false, main, keys }
}

const fn bare(name: &'static str, main: &'static str, keys: &'static str) -> Form {
    Form { name, may_be_bare: true, main, keys }
}

const FORMS: &[Form] = &[
    form("tapOn", "selector", ""),
    form("doubleTapOn", "selector", ""),
    form("longPressOn", "selector", ""),
    form("assertVisible", "selector", ""),
    form("assertNotVisible", "selector", ""),
    form("copyTextFrom", "selector", ""),
    form("assertTrue", "condition", "*"),
    form("extendedWaitUntil", "", "visible notVisible timeout"),
    form("assertScreenshot", "path", "thresholdPercentage cropOn"),
    form("takeScreenshot", "path", "cropOn"),
    form("startRecording", "path", ""),
    bare("stopRecording", "", ""),
    bare("assertNoDefectsWithAI", "", ""),
    form("assertWithAI", "assertion", ""),
    form("extractTextWithAI", "query", "outputVariable"),
    bare("launchApp", "appId", "url clearState clearKeychain stopApp permissions arguments"),
    bare("stopApp", "appId", ""),
    bare("killApp", "appId", ""),
    bare("clearState", "appId", ""),
    bare("clearKeychain", "", ""),
    form("setPermissions", "", "appId url permissions"),
    form("openLink", "link", "autoVerify browser"),
    form("inputText", "text", "*"),
    bare("inputRandomText", "", "length"),
    bare("inputRandomNumber", "", "length"),
    bare("inputRandomEmail", "", ""),
    bare("inputRandomPersonName", "", ""),
    bare("inputRandomCityName", "", ""),
    bare("inputRandomCountryName", "", ""),
    bare("inputRandomColorName", "", ""),
    bare("eraseText", "charactersToErase", ""),
    bare("pasteText", "", ""),
    form("setClipboard", "text", ""),
    form("pressKey", "key", ""),
    bare("back", "", ""),
    bare("hideKeyboard", "", ""),
    bare("scroll", "", ""),
    form("swipe", "", "direction start end from duration *"),
    form(
        "scrollUntilVisible",
        "",
        "element direction timeout speed visibilityPercentage centerElement waitToSettleTimeoutMs",
    ),
    bare("waitForAnimationToEnd", "", "timeout"),
    form("runFlow", "file", "commands when env"),
    form("retry", "", "file commands maxRetries env"),
    form("repeat", "", "commands times while"),
    form("runScript", "file", "when env"),
    form("evalScript", "script", "*"),
    form("setLocation", "", "latitude longitude"),
    form("travel", "", "points speed"),
    form("setOrientation", "orientation", "*"),
    form("setAirplaneMode", "value", "*"),
    bare("toggleAirplaneMode", "", ""),
    form("setDarkMode", "value", "*"),
    bare("toggleDarkMode", "", ""),
    bare("assertDarkMode", "", ""),
    bare("assertLightMode", "", ""),
    form("addMedia", "files", ""),
    form("action", "name", ""),
];
