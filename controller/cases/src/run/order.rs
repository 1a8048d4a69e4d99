//! What a caller asks of a run, from the arguments of `run_cases`: which cases, and which lanes. The lanes can be
//! spelt in three ways at once, and whatever two of them say differently is refused.

use std::collections::BTreeMap;

use serde_json::{Map, Value};
use tapproof_model::{
    device::Platform,
    error::Error,
    plan::DeviceRequest,
    source::{File, Options},
    text::quote,
};

use super::autodevice::{listed, refuse_the_rest, said, take_list, take_millis, take_text};
use crate::{bad_input, workspace::Selection};

/// The arguments that name no path and no workspace, which are the front end's to read.
#[derive(Default)]
pub struct Order {
    /// A plan whose steps are the way to the page, and whose criteria are its anchor.
    pub plan: Option<File>,
    /// Variables and limits, and further criteria for the anchor.
    pub options: Options,
    pub(super) selection: Selection,
    pub(super) page: Option<String>,
    pub(super) context: String,
    pub(super) budgets: Budgets,
    pub(super) compares: bool,
    /// What was given and has no effect here.
    pub(super) warnings: Vec<String>,
    pub(super) lanes: Vec<LaneOrder>,
    /// The app of lanes that are given no other.
    app_id: Option<String>,
    /// For each of [`SHARED`], the value for any lane and those for a platform's.
    flat: [(Option<Value>, BTreeMap<Platform, Value>); 4],
}

#[derive(Clone, Default)]
pub(super) struct LaneOrder {
    /// Empty until it is [completed](Order::complete), unless the caller chose one.
    pub(super) id: String,
    pub(super) device: DeviceRequest,
    /// Its value for each of [`SHARED`].
    own: [Option<Value>; 4],
}

/// In milliseconds.
#[derive(Clone, Copy, Default)]
pub(super) struct Budgets {
    pub(super) preflight: Option<u64>,
    pub(super) navigation: Option<u64>,
    pub(super) verify_page: Option<u64>,
    pub(super) target_api_probe: Option<u64>,
    pub(super) trigger: Option<u64>,
    pub(super) await_hit: Option<u64>,
    pub(super) rule: Option<u64>,
}

type Keys = Map<String, Value>;

impl Order {
    pub fn read(arguments: &Keys) -> Result<Self, Error> {
        let mut order = Self::default();
        order.take(&mut said(arguments)).map_err(bad_input)?;
        Ok(order)
    }

    fn take(&mut self, keys: &mut Keys) -> Result<(), String> {
        self.set_aside(keys)?;
        let keyword = one_of(keys, &["keyword", "rule_keyword"])?.map(|word| text(&word, "keyword")).transpose()?;
        self.selection = Selection { ids: take_list(keys, "rule_ids")?, keyword };
        (self.app_id, self.page) = (take_text(keys, "app_id")?, take_text(keys, "target_page")?);
        self.context = take_text(keys, "navigation_context")?.unwrap_or_default();
        self.compares = keys.remove("auto_visual_compare") != Some(false.into());
        if let Some(budgets) = keys.remove("stage_budgets") {
            self.take_budgets(said(budgets.as_object().ok_or("`stage_budgets` must be an object")?))?;
        }
        for (place, Shared { flat, plural, .. }) in SHARED.iter().enumerate() {
            let (mut any, mut own) = (one_of(keys, flat)?, keys.remove(*plural));
            if let Some(map) = any.as_ref().filter(|_| place == APP).and_then(apps_by_platform) {
                agree(&mut own, map, &format!("`{}` and `{plural}`", flat[0]))?;
                any = None;
            }
            self.flat[place] = (any, own.map_or(Ok(BTreeMap::new()), |own| by_platform(&own, plural))?);
        }
        self.take_lanes(keys)?;
        refuse_the_rest(keys, "the arguments")
    }

    fn take_lanes(&mut self, keys: &mut Keys) -> Result<(), String> {
        let sorted = |mut platforms: Vec<Platform>| {
            platforms.sort();
            platforms
        };
        let mut named: Option<Vec<Platform>> = None;
        for key in ["target", "targets"] {
            let own = take_list(keys, key)?.iter().map(|word| platforms(word)).collect::<Result<Vec<_>, _>>()?.concat();
            if !own.is_empty() && named.replace(own.clone()).is_some_and(|other| sorted(other) != sorted(own)) {
                return Err(conflict("`target` and `targets`"));
            }
        }
        for (place, device) in listed(keys.remove("devices")).iter().enumerate() {
            let lane = self.lane(device).map_err(|why| format!("devices[{place}]: {why}"))?;
            self.lanes.push(lane);
        }
        let of_devices = sorted(self.lanes.iter().filter_map(|lane| lane.device.platform).collect());
        match named {
            Some(named) if self.lanes.is_empty() => self.lanes.extend(named.into_iter().map(Some).map(LaneOrder::on)),
            Some(named) if sorted(named.clone()) != of_devices => return Err(conflict("`devices` and the targets")),
            _ => {}
        }
        let is_open = self.lanes.is_empty();
        for (key, platform) in SERIALS {
            let Some(serial) = take_text(keys, key)? else { continue };
            let platform = platform.or((self.lanes.len() > 1).then_some(Platform::Android));
            let is_meant = |lane: &LaneOrder| platform.is_none() || lane.device.platform == platform;
            if is_open && !self.lanes.iter().any(is_meant) {
                self.lanes.push(LaneOrder::on(platform));
            }
            match &mut self.lanes.iter_mut().filter(|lane| is_meant(lane)).collect::<Vec<_>>()[..] {
                [lane] => agree(&mut lane.device.device_id, serial, &format!("`{key}` and the lane's other device"))?,
                lanes => return Err(format!("`{key}` must name the device of one lane, and fits {}", lanes.len())),
            }
        }
        if keys.remove("wda_url").is_some() {
            let lanes = self.lanes.iter().filter(|lane| lane.device.platform == Some(Platform::Ios));
            let is_named = lanes.into_iter().all(|lane| lane.device.device_id.is_some());
            self.set_wda_aside(is_named)?;
        }
        Ok(())
    }

    fn lane(&mut self, device: &Value) -> Result<LaneOrder, String> {
        let keys = &mut said(device.as_object().ok_or("it must be an object")?);
        self.set_aside(keys)?;
        let platform = one_of(keys, &["platform", "target"])?.map(|word| text(&word, "platform")?.parse());
        let mut lane = LaneOrder::on(platform.transpose()?);
        let id = one_of(keys, &["device_id", "serial", "udid", "device_serial"])?;
        lane.device.device_id = id.map(|id| text(&id, "device_id")).transpose()?;
        lane.device.labels = take_list(keys, "labels")?.into_iter().collect();
        lane.id = take_text(keys, "lane_id")?.unwrap_or_default();
        if lane.id.len() > 40 || !lane.id.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_')) {
            return Err("`lane_id` is up to 40 small letters, digits and `_`".to_owned());
        }
        for (own, shared) in lane.own.iter_mut().zip(&SHARED) {
            *own = one_of(keys, shared.of_device)?;
        }
        if keys.remove("wda_url").is_some() {
            self.set_wda_aside(lane.device.device_id.is_some())?;
        }
        refuse_the_rest(keys, "a device").map(|()| lane)
    }

    fn take_budgets(&mut self, mut keys: Keys) -> Result<(), String> {
        let mut take = |key: &str| match take_millis(&mut keys, key)? {
            Some(0 | 86_400_001..) => Err(format!("the budget `{key}` must be more than 0 seconds and at most a day")),
            budget => Ok(budget),
        };
        self.budgets = Budgets {
            preflight: take("preflight")?,
            navigation: take("navigation")?,
            verify_page: take("verify_page")?,
            target_api_probe: take("target_api_probe")?,
            trigger: take("trigger")?,
            await_hit: take("await_hit")?,
            rule: take("rule")?,
        };
        self.warnings.extend(take("capture")?.map(|_| "the budget `capture` is ignored: `rule` covers it".to_owned()));
        refuse_the_rest(&keys, "`stage_budgets`")
    }

    /// Refuses what no caller may give, and notes what each node settles for itself.
    fn set_aside(&mut self, keys: &mut Keys) -> Result<(), String> {
        if let Some(key) = keys.keys().find(|key| key.ends_with("_command")) {
            return Err(format!("{} is refused: no argument may name a command to run on a host", quote(key)));
        }
        if let Some(key) = FOLDERS.iter().find(|key| keys.contains_key(**key)) {
            return Err(format!(
                "`{key}` is refused: everything is kept in the operator's home; name a `workspace_id`"
            ));
        }
        if keys.remove("proxy_required") == Some(false.into()) {
            return Err("`proxy_required` cannot be false: no response can be changed without the proxy".to_owned());
        }
        for key in IGNORED.into_iter().filter(|key| keys.remove(*key).is_some_and(|value| value != false)) {
            self.warnings.push(format!("`{key}` is ignored: each node's own settings decide"));
        }
        Ok(())
    }

    fn set_wda_aside(&mut self, is_device_named: bool) -> Result<(), String> {
        self.warnings.push("`wda_url` is ignored: each node reaches its own iPhones".to_owned());
        is_device_named.then_some(()).ok_or_else(|| "`wda_url` cannot choose a device here; give its UDID".to_owned())
    }

    /// The app of a lane whose platform is yet to be found.
    pub(super) fn any_app(&self, lane: &LaneOrder) -> Option<String> {
        let given = lane.own[APP].as_ref().or(self.flat[APP].0.as_ref()).and_then(Value::as_str);
        given.map(str::to_owned).or(self.app_id.clone())
    }

    /// Names the lanes, each of which has its platform by now, and gives them what the flat arguments say.
    pub(super) fn complete(&mut self) -> Result<(), String> {
        for (place, (any, by_platform)) in self.flat.iter().enumerate() {
            let Shared { flat, plural, .. } = SHARED[place];
            for lane in &mut self.lanes {
                if let Some(value) = lane.device.platform.and_then(|platform| by_platform.get(&platform)) {
                    agree(&mut lane.own[place], value.clone(), &format!("`devices` and `{plural}`"))?;
                }
            }
            let Some(any) = any else { continue };
            if self.lanes.iter().all(|lane| lane.own[place].as_ref().is_some_and(|own| own != any)) {
                return Err(conflict(&format!("`{}` and what each lane is given", flat[0])));
            }
            self.lanes.iter_mut().for_each(|lane| _ = lane.own[place].get_or_insert_with(|| any.clone()));
        }
        for place in 0..self.lanes.len() {
            let taken: Vec<String> = self.lanes.iter().map(|lane| lane.id.clone()).collect();
            let (earlier, rest) = self.lanes.split_at_mut(place);
            let lane = &mut rest[0];
            lane.own[APP] = lane.own[APP].take().or(self.app_id.clone().map(Value::from));
            if lane.id.is_empty() {
                let platform = lane.device.platform.map_or("lane", Platform::as_str);
                let mut names = [platform.to_owned()].into_iter().chain((2..).map(|n| format!("{platform}_{n}")));
                lane.id = names.find(|name| !taken.contains(name)).unwrap_or_default();
            }
            let device = &lane.device.device_id;
            if let Some(twin) =
                earlier.iter().find(|o| o.id == lane.id || (device.is_some() && o.device.device_id == *device))
            {
                return Err(format!("the lanes `{}` and `{}` have the same id or device", twin.id, lane.id));
            }
        }
        Ok(())
    }
}

impl LaneOrder {
    pub(super) fn on(platform: Option<Platform>) -> Self {
        Self { device: DeviceRequest { platform, ..DeviceRequest::default() }, ..Self::default() }
    }

    pub(super) fn app(&self) -> Result<Option<String>, String> {
        self.own[APP].as_ref().map(|app| text(app, "app_id")).transpose()
    }

    /// Its navigation, its trigger and its page assertions.
    pub(super) fn paths(&self) -> [Vec<Value>; 3] {
        [1, 2, 3].map(|place| listed(self.own[place].clone()))
    }
}

/// The value of a key that has several names.
fn one_of(keys: &mut Keys, names: &[&str]) -> Result<Option<Value>, String> {
    let mut found = None;
    let given = names.iter().filter(|name| keys.contains_key(**name)).map(|name| format!("`{name}`"));
    let given = given.collect::<Vec<_>>().join(" and ");
    names.iter().filter_map(|name| keys.remove(*name)).try_for_each(|value| agree(&mut found, value, &given))?;
    Ok(found)
}

fn agree<T: PartialEq>(held: &mut Option<T>, value: T, between: &str) -> Result<(), String> {
    if held.as_ref().is_some_and(|held| *held != value) {
        return Err(conflict(between));
    }
    *held = Some(value);
    Ok(())
}

fn conflict(between: &str) -> String {
    format!("{between} conflict; give one of them, or make them agree")
}

fn text(value: &Value, key: &str) -> Result<String, String> {
    value.as_str().map(str::to_owned).ok_or_else(|| format!("`{key}` must be text"))
}

fn platforms(word: &str) -> Result<Vec<Platform>, String> {
    match word.to_lowercase().as_str() {
        "both" | "dual" => Ok(vec![Platform::Android, Platform::Ios]),
        "all" | "triple" | "三端" => Ok(vec![Platform::Android, Platform::Ios, Platform::Harmony]),
        one => Ok(vec![one.parse()?]),
    }
}

fn by_platform(map: &Value, key: &str) -> Result<BTreeMap<Platform, Value>, String> {
    let map = said(map.as_object().ok_or_else(|| format!("`{key}` must be an object with a key for each platform"))?);
    map.into_iter().map(|(word, value)| Ok((word.parse().map_err(|why| format!("{key}: {why}"))?, value))).collect()
}

/// A map, also when it is written in a string: as JSON, or as `android=a,ios=b`.
fn apps_by_platform(app: &Value) -> Option<Value> {
    let Some(text) = app.as_str() else { return Some(app.clone()) };
    let pair = |pair: &str| {
        let (platform, app) = pair.split_once('=')?;
        Some((platform.trim().parse::<Platform>().ok()?.to_string(), Value::from(app.trim())))
    };
    let pairs = || text.split(',').map(pair).collect::<Option<Keys>>();
    serde_json::from_str::<Keys>(text).ok().or_else(pairs).map(Value::from)
}

/// Something that a lane needs, by its names among the flat arguments and in an item of `devices`.
#[derive(Clone, Copy)]
struct Shared {
    flat: &'static [&'static str],
    plural: &'static str,
    of_device: &'static [&'static str],
}

const APP: usize = 0;
const SHARED: [Shared; 4] = [
    Shared {
        flat: &["target_app_package", "package_name"],
        plural: "target_app_packages",
        of_device: &["app_id", "app_package", "bundle_id"],
    },
    Shared { flat: &["navigation_path"], plural: "navigation_paths", of_device: &["navigation_path"] },
    Shared { flat: &["request_trigger_path"], plural: "request_trigger_paths", of_device: &["request_trigger_path"] },
    Shared {
        flat: &["target_page_assertions"],
        plural: "target_page_assertions_by_platform",
        of_device: &["target_page_assertions"],
    },
];
/// One with no platform is for the only lane, or among several for Android's.
const SERIALS: [(&str, Option<Platform>); 4] = [
    ("android_serial", Some(Platform::Android)),
    ("ios_udid", Some(Platform::Ios)),
    ("harmony_serial", Some(Platform::Harmony)),
    ("device_serial", None),
];
const FOLDERS: [&str; 5] = ["base_home", "data_home", "knowledge_dir", "report_dir", "screenshot_path"];
const IGNORED: [&str; 5] = ["proxy_port", "proxy_host", "auto_start_wda", "allow_wda_reinstall", "skip_preflight"];
