//! autodevice-mcp's spellings: its names for a run's arguments, and its navigation steps, locators and page assertions,
//! rewritten as a plan would have them. What is already in the plan language passes through, for the loader to check.

use schemars::JsonSchema;
use serde_json::{Map, Value, json};
use tapproof_screen::text::{nearest, quote};
use tapproof_types::{device::Platform, geometry::Size};

use crate::{case::literal, joined};

/// The arguments of its `run_cases` that have no single counterpart in an order.
#[derive(Default, JsonSchema)]
pub struct AutodeviceArguments {
    target: Option<String>,
    target_app_package: Option<String>,
    device_serial: Option<String>,
    ios_udid: Option<String>,
    harmony_serial: Option<String>,
}

impl AutodeviceArguments {
    /// Takes them out of `arguments`, and leaves the rest as an order spells it.
    pub(super) fn take(arguments: &mut Keys) -> Read<Self> {
        arguments.retain(|_, value| is_given(value));
        arguments.values_mut().filter_map(Value::as_object_mut).for_each(|map| map.retain(|_, value| is_given(value)));
        let devices = arguments.get_mut("devices").and_then(Value::as_array_mut).into_iter().flatten();
        for (place, device) in devices.filter_map(Value::as_object_mut).enumerate() {
            device.retain(|_, value| is_given(value));
            for (theirs, ours) in DEVICE_KEYS {
                if let Some(value) = device.remove(theirs)
                    && device.insert(ours.to_owned(), value.clone()).is_some_and(|other| other != value)
                {
                    return Err(format!("devices[{place}]: `{theirs}` and its other `{ours}` conflict"));
                }
            }
        }
        Ok(Self {
            target: take_text(arguments, "target")?,
            target_app_package: take_text(arguments, "target_app_package")?,
            device_serial: take_text(arguments, "device_serial")?,
            ios_udid: take_text(arguments, "ios_udid")?,
            harmony_serial: take_text(arguments, "harmony_serial")?,
        })
    }

    pub(super) fn app(&self) -> String {
        self.target_app_package.clone().unwrap_or_default()
    }

    pub(super) fn platforms(&self) -> Read<Vec<Platform>> {
        Ok(match self.target.as_ref().map(|word| word.to_lowercase()).as_deref() {
            None => Vec::new(),
            Some("both") => vec![Platform::Android, Platform::Ios],
            Some("all") => vec![Platform::Android, Platform::Ios, Platform::Harmony],
            Some(one) => vec![one.parse()?],
        })
    }

    /// Each argument that names a device, with the platform of its lane. `device_serial` is for the only lane, or among
    /// several for Android's.
    pub(super) fn serials(self, lanes: usize) -> impl Iterator<Item = (&'static str, Option<Platform>, String)> {
        let has_others = self.ios_udid.is_some() || self.harmony_serial.is_some();
        let is_one_of_several = lanes > 1 || (lanes == 0 && has_others);
        let serials = [
            ("device_serial", is_one_of_several.then_some(Platform::Android), self.device_serial),
            ("ios_udid", Some(Platform::Ios), self.ios_udid),
            ("harmony_serial", Some(Platform::Harmony), self.harmony_serial),
        ];
        serials.into_iter().filter_map(|(key, platform, serial)| Some((key, platform, serial?)))
    }
}

/// The lane for which a path is being read.
pub(super) struct Reader<'a> {
    /// Its id and its platform, by either of which a step may name it.
    pub(super) names: [&'a str; 2],
    /// The same for every lane of the run.
    pub(super) known: &'a [String],
    /// What pixels are read against. A lane that has no device yet has none, and its pixels are only checked.
    pub(super) screen: Option<Size>,
}

type Keys = Map<String, Value>;
type Read<T> = Result<T, String>;

impl Reader<'_> {
    /// Whether an item, which can be read, needs the size of the screen.
    pub(super) fn is_in_pixels(&self, item: &Value) -> bool {
        Reader { screen: Some(Size { width: 0, height: 0 }), ..*self }.steps(item).is_err()
    }

    /// The plan steps for one item of a path: none if it is another lane's.
    pub(super) fn steps(&self, item: &Value) -> Read<Vec<Value>> {
        let Some(keys) = item.as_object().filter(|keys| is_theirs(keys)) else { return Ok(vec![item.clone()]) };
        let mut keys = said(keys);
        let lanes = [take_text(&mut keys, "lane_id")?, take_text(&mut keys, "target")?];
        if let Some(stray) = lanes.iter().flatten().find(|lane| !self.known.contains(lane) && !is_platform(lane)) {
            return Err(format!("there is no lane {}", quote(stray)));
        }
        let before = checkpoint(keys.remove("before"))?;
        let after = [checkpoint(keys.remove("after"))?, checkpoint(keys.remove("assert_after"))?].concat();
        let action = take_text(&mut keys, "action")?.unwrap_or_else(|| "click".to_owned());
        let own = self.action(&action, &mut keys)?;
        let pauses = [take_millis(&mut keys, "wait_seconds")?, take_millis(&mut keys, "wait_after")?];
        let pause = pauses.into_iter().flatten().max().map(|ms| json!({ "wait": ms }));
        // It bounded how much of the screen was searched; here all of it is.
        keys.remove("limit");
        refuse_the_rest(&keys, &format!("`{action}`"))?;
        let is_mine = lanes.iter().flatten().all(|lane| self.names.contains(&lane.as_str()));
        Ok(before.into_iter().chain(own).chain(pause).chain(after).filter(|_| is_mine).collect())
    }

    fn action(&self, action: &str, keys: &mut Keys) -> Read<Vec<Value>> {
        Ok(match action {
            "launch_app" => {
                let app = take_text(keys, "target_app_package")?.or(take_text(keys, "package")?);
                vec![json!({"launch_app": app.map_or(json!({}), |app| json!({ "app_id": app }))})]
            }
            "sleep" => vec![json!({"wait": take_millis(keys, "seconds")?.unwrap_or(1000)})],
            "back" => vec![json!({"press_key": "back"})],
            "swipe" => vec![self.swipe(keys)?],
            "tap_refresh" => vec![swipe([500.0, 250.0], [500.0, 667.0], None)],
            "click" => vec![json!({"tap": {"target": self.target(keys)?}})],
            "assert_page" => {
                let check = checkpoint(keys.remove("assertions"))?;
                if check.is_empty() {
                    return Err("`assert_page` needs `assertions`".to_owned());
                }
                check
            }
            "ensure_selected" => {
                let timeout_ms = take_millis(keys, "resolve_timeout_seconds")?;
                let target = self.target(keys)?;
                if target.get("point").is_some() {
                    return Err("`ensure_selected` needs a locator with text or an id".to_owned());
                }
                let with = |selected: bool| joined(target.clone(), json!({ "selected": selected }));
                vec![
                    json!({"expect": {"criteria": [{"element_present": {"selector": target}}], "timeout_ms": timeout_ms}}),
                    json!({"tap": {"target": with(false), "optional": true}}),
                    json!({"expect": [{"element_present": {"selector": with(true)}}]}),
                ]
            }
            other => {
                let meant = nearest(other, ACTIONS).map(|meant| format!("did you mean `{meant}`?"));
                let advice = meant.unwrap_or_else(|| format!("use one of {}, or a plan's step", ACTIONS.join(", ")));
                return Err(format!("unknown action {}; {advice}", quote(other)));
            }
        })
    }

    fn target(&self, keys: &mut Keys) -> Read<Value> {
        let mut locator = match keys.remove("locator") {
            Some(Value::String(text)) => Keys::from_iter([("text".to_owned(), text.into())]),
            Some(Value::Object(locator)) => said(&locator),
            Some(_) => return Err("`locator` must be text or an object".to_owned()),
            None => LOCATOR.iter().filter_map(|key| keys.remove_entry(*key)).collect(),
        };
        let (resolves, point) = (keys.remove("resolve") != Some(false.into()), self.take_point(keys, "x", "y")?);
        let bounds = locator.remove("bounds").map(|bounds| self.middle_of(&bounds)).transpose()?;
        let mut selector = take_selector(&mut locator, "text")?;
        let any = take_list(&mut locator, "any_text")?;
        refuse_the_rest(&locator, "a locator")?;
        if !any.is_empty() {
            let any: Vec<String> = any.iter().map(|text| regex::escape(text)).collect();
            selector.insert("matches".to_owned(), literal(&format!("^(?:{})$", any.join("|"))).into());
        }
        match (point.filter(|_| !resolves), selector.is_empty(), bounds) {
            (Some(place), ..) | (None, true, Some(place)) => Ok(at(place)),
            (None, false, _) => Ok(selector.into()),
            (None, true, None) => Err("it needs a `locator`, or `x` and `y` with `resolve: false`".to_owned()),
        }
    }

    fn swipe(&self, keys: &mut Keys) -> Read<Value> {
        let ends = self.take_point(keys, "x1", "y1")?.zip(self.take_point(keys, "x2", "y2")?);
        let (from, to) = ends.ok_or("`swipe` needs x1, y1, x2 and y2, or the four `*_percent`")?;
        Ok(swipe(from, to, take_millis(keys, "duration")?))
    }

    /// From 0 to 1000 across the screen. A `_percent` is a fraction, or above 1 a percentage.
    fn take_point(&self, keys: &mut Keys, x: &str, y: &str) -> Read<Option<[f64; 2]>> {
        let mut pair = |suffix: &str| -> Read<_> {
            Ok(take_number(keys, &format!("{x}{suffix}"))?.zip(take_number(keys, &format!("{y}{suffix}"))?))
        };
        let share = |part: f64| if part > 1.0 { part * 10.0 } else { part * 1000.0 };
        match (pair("")?, pair("_percent")?) {
            (Some((x, y)), _) => self.of_pixels(x, y).map(Some),
            (None, shares) => Ok(shares.map(|(x, y)| [share(x), share(y)])),
        }
    }

    /// `[left, top, right, bottom]`, or Android's `[left,top][right,bottom]`.
    fn middle_of(&self, bounds: &Value) -> Read<[f64; 2]> {
        let text = bounds.to_string();
        let edges: Vec<f64> = text.split(['[', ']', ',', '"']).filter_map(|edge| edge.trim().parse().ok()).collect();
        let [left, top, right, bottom] = edges[..] else { return Err("`bounds` must be four numbers".to_owned()) };
        self.of_pixels(left.midpoint(right), top.midpoint(bottom))
    }

    fn of_pixels(&self, x: f64, y: f64) -> Read<[f64; 2]> {
        let Some(Size { width, height }) = self.screen else { return Ok(ANY_POINT) };
        if width <= 0 || height <= 0 {
            return Err(format!("({x}, {y}) is in pixels, and the screen's size is unknown; use the `*_percent` keys"));
        }
        if x >= width.into() || y >= height.into() {
            return Err(format!("({x}, {y}) is off the screen, which is {width} by {height}"));
        }
        Ok([x * 1000.0 / f64::from(width), y * 1000.0 / f64::from(height)])
    }
}

/// The tap or swipe of an item that is in pixels, and how many of the item's steps follow it.
pub(super) fn gesture(item: &Value, screen: Size) -> Read<(Value, usize)> {
    let mut keys = item.as_object().cloned().unwrap_or_default();
    keys.retain(|key, _| key != "lane_id" && key != "target");
    let steps = Reader { names: [""; 2], known: &[], screen: Some(screen) }.steps(&keys.into())?;
    let found = steps.into_iter().rev().zip(0..).find(|(step, _)| step.get("tap").or(step.get("swipe")).is_some());
    found.ok_or_else(|| "it neither taps nor swipes".to_owned())
}

/// A page assertion as a criterion. Its text may be part of an element's, as autodevice has it.
pub(super) fn criterion(assertion: &Value) -> Read<Value> {
    let mut keys = match assertion {
        Value::String(text) => Keys::from_iter([("text".to_owned(), text.clone().into())]),
        Value::Object(keys) if keys.keys().all(|key| LOCATOR.contains(&key.as_str())) => said(keys),
        ours => return Ok(ours.clone()),
    };
    let selector = Value::from(take_selector(&mut keys, "contains")?);
    let present = |selector: Value| json!({"element_present": {"selector": selector}});
    let any = take_list(&mut keys, "any_text")?;
    if !any.is_empty() {
        let one = |text: &String| present(joined(selector.clone(), json!({"matches": literal(&regex::escape(text))})));
        return Ok(json!({"any_of": any.iter().map(one).collect::<Value>()}));
    }
    if selector.as_object().is_some_and(|keys| keys.keys().all(|key| key == "selected")) {
        return Err("an assertion needs text or an id".to_owned());
    }
    Ok(present(selector))
}

/// What shows a page of which only the name is given: that name, or its last word.
pub(super) fn anchor_of(page: &str) -> Value {
    let last = page.rsplit(['-', '_', '/', '>', ' ']).find(|word| !word.is_empty()).filter(|last| *last != page);
    let texts: Vec<Value> = [page].into_iter().chain(last).map(|text| json!({"text_present": literal(text)})).collect();
    json!({ "any_of": texts })
}

fn is_theirs(keys: &Keys) -> bool {
    let is_of_a_click = |key: &String| LOCATOR.contains(&key.as_str()) || CLICK.contains(&key.as_str());
    keys.contains_key("action") || keys.keys().all(is_of_a_click)
}

fn is_platform(word: &str) -> bool {
    word.parse::<Platform>().is_ok()
}

fn checkpoint(assertions: Option<Value>) -> Read<Vec<Value>> {
    let criteria: Vec<Value> = listed(assertions).iter().map(criterion).collect::<Read<_>>()?;
    Ok(Vec::from_iter((!criteria.is_empty()).then(|| json!({ "expect": criteria }))))
}

/// `text` is the selector key that a locator's `text` becomes.
fn take_selector(keys: &mut Keys, text: &str) -> Read<Keys> {
    let mut selector = Keys::new();
    let names = [("resource_id", "id"), ("resourceId", "id"), ("content_desc", "label"), ("text_contains", "contains")];
    for (theirs, ours) in names.into_iter().chain([("text", text)]) {
        if let Some(value) = take_text(keys, theirs)?
            && selector.insert(ours.to_owned(), value.clone().into()).is_some_and(|other| other != value)
        {
            return Err(format!("`{theirs}` contradicts another key of the locator"));
        }
    }
    selector.extend(keys.remove_entry("selected"));
    Ok(selector)
}

/// Along whichever axis it mostly runs.
fn swipe(from: [f64; 2], to: [f64; 2], duration_ms: Option<u64>) -> Value {
    let (across, down) = (to[0] - from[0], to[1] - from[1]);
    let (direction, length) = match across.abs() > down.abs() {
        true => (if across < 0.0 { "left" } else { "right" }, across.abs()),
        false => (if down < 0.0 { "up" } else { "down" }, down.abs()),
    };
    let distance = (length.round() / 1000.0).max(0.01);
    json!({"swipe": {"direction": direction, "target": at(from), "distance": distance, "duration_ms": duration_ms}})
}

fn at([x, y]: [f64; 2]) -> Value {
    json!({"point": {"x": x.round() as i64, "y": y.round() as i64}})
}

/// Its callers write a null or an empty value for what they leave out.
fn is_given(value: &Value) -> bool {
    ![json!(null), json!(""), json!([]), json!({})].contains(value)
}

fn said(keys: &Keys) -> Keys {
    keys.iter().filter(|(_, value)| is_given(value)).map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// One value stands for a list of one.
fn listed(value: Option<Value>) -> Vec<Value> {
    match value {
        Some(Value::Array(items)) => items,
        one => Vec::from_iter(one),
    }
}

fn take_text(keys: &mut Keys, key: &str) -> Read<Option<String>> {
    keys.remove(key).map(|value| value.as_str().map(str::to_owned).ok_or(format!("`{key}` must be text"))).transpose()
}

fn take_list(keys: &mut Keys, key: &str) -> Read<Vec<String>> {
    let text = |item: &Value| item.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
    listed(keys.remove(key)).iter().map(|item| text(item).ok_or(format!("`{key}` must be a list of texts"))).collect()
}

fn take_number(keys: &mut Keys, key: &str) -> Read<Option<f64>> {
    let number = |value: Value| value.as_f64().filter(|number| *number >= 0.0);
    keys.remove(key).map(|value| number(value).ok_or(format!("`{key}` must be a number, 0 or more"))).transpose()
}

fn take_millis(keys: &mut Keys, key: &str) -> Read<Option<u64>> {
    Ok(take_number(keys, key)?.map(|seconds| (seconds * 1000.0).round() as u64))
}

fn refuse_the_rest(keys: &Keys, place: &str) -> Read<()> {
    keys.keys().next().map_or(Ok(()), |key| Err(format!("unknown key {} in {place}", quote(key))))
}

/// It stands for a point in pixels in steps that are only checked.
const ANY_POINT: [f64; 2] = [500.0; 2];
/// Its keys in an item of `devices`, and ours.
const DEVICE_KEYS: [(&str, &str); 5] = [
    ("target", "platform"),
    ("serial", "device_id"),
    ("udid", "device_id"),
    ("app_package", "app_id"),
    ("bundle_id", "app_id"),
];
const ACTIONS: [&str; 8] =
    ["click", "launch_app", "sleep", "back", "swipe", "tap_refresh", "assert_page", "ensure_selected"];
const LOCATOR: [&str; 8] =
    ["resource_id", "resourceId", "bounds", "text", "any_text", "content_desc", "text_contains", "selected"];
/// What a click, the action of a step that names none, takes besides.
const CLICK: [&str; 14] = [
    "locator",
    "resolve",
    "limit",
    "x",
    "y",
    "x_percent",
    "y_percent",
    "before",
    "after",
    "assert_after",
    "lane_id",
    "target",
    "wait_seconds",
    "wait_after",
];
