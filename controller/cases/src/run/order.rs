//! What a caller asks of a run: which cases, and which lanes. Its JSON form is the arguments of `run_cases`, whose
//! schema takes its descriptions from the comments on the fields. What two arguments say differently is refused.

use std::{collections::BTreeMap, mem::take};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::Error as _};
use serde_json::{Map, Value};
use tapproof_loader::{File, Options};
use tapproof_plan::DeviceRequest;
use tapproof_screen::text::{printable, shorten};
use tapproof_types::{device::Platform, error::Error};

use super::autodevice::AutodeviceArguments;
use crate::{bad_input, workspace::Selection};

/// An empty text or list is the same as none. The workspace and the file of cases are the front end's to read.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Order {
    /// Only these cases
    #[serde(rename = "rule_ids")]
    pub case_ids: Vec<String>,
    /// Only cases that mention this
    pub keyword: Option<String>,
    /// A lane on any device of each
    #[serde(rename = "targets")]
    #[schemars(with = "Vec<String>", extend("items" = {"type": "string", "enum": Platform::WORDS}))]
    pub platforms: Vec<Platform>,
    /// Or lanes one by one: [{platform, device_id, app_id, navigation_path, request_trigger_path,
    /// target_page_assertions, lane_id}]
    #[serde(rename = "devices")]
    #[schemars(with = "Vec<Keys>")]
    pub lanes: Vec<LaneOrder>,
    /// The package name, bundle id or URL of lanes that are given no other
    #[serde(rename = "app_id")]
    pub default_app: String,
    /// The app by platform
    #[serde(rename = "target_app_packages")]
    #[schemars(with = "Keys")]
    pub apps: BTreeMap<Platform, String>,
    /// Steps, as in run_task, from the app's start to the page
    #[serde(rename = "navigation_path")]
    pub navigation: Vec<Value>,
    /// The same by platform
    #[serde(rename = "navigation_paths")]
    #[schemars(with = "Keys")]
    pub navigations: BTreeMap<Platform, Vec<Value>>,
    /// The page's name. Paths that worked are remembered under it
    #[serde(rename = "target_page")]
    pub page: Option<String>,
    /// What else a remembered path depends on
    #[serde(rename = "navigation_context")]
    pub context: String,
    /// Criteria that show the page; else its name must show
    #[serde(rename = "target_page_assertions")]
    pub anchor: Vec<Value>,
    /// Steps that make the page ask again; else it is reopened
    #[serde(rename = "request_trigger_path")]
    pub trigger: Vec<Value>,
    /// The same by platform
    #[serde(rename = "request_trigger_paths")]
    #[schemars(with = "Keys")]
    pub triggers: BTreeMap<Platform, Vec<Value>>,
    /// Seconds: {preflight, navigation, verify_page, trigger, await_hit, rule}
    #[serde(rename = "stage_budgets")]
    #[schemars(with = "Keys")]
    pub(super) budgets: Budgets,
    /// Compare the screenshots, as a hint; true
    #[serde(rename = "auto_visual_compare")]
    pub(super) compares: Option<bool>,
    /// As `--app` takes it: one app, or `android=A,ios=B`. Unlike `default_app`, some lane must use it.
    #[serde(skip)]
    pub app: String,
    /// A plan whose steps reach the page, and whose criteria are its anchor.
    #[serde(skip)]
    pub plan: Option<File>,
    /// Variables and limits, and further criteria for the anchor.
    #[serde(skip)]
    pub options: Options,
    #[serde(skip)]
    autodevice: AutodeviceArguments,
}

/// One item of `devices`. What it leaves out is filled in when the order is [completed](Order::complete).
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LaneOrder {
    #[serde(rename = "lane_id")]
    pub(super) id: String,
    pub(super) platform: Option<Platform>,
    pub(super) device_id: Option<String>,
    pub(super) labels: Vec<String>,
    #[serde(rename = "app_id")]
    pub(super) app: String,
    #[serde(rename = "navigation_path")]
    pub(super) navigation: Vec<Value>,
    #[serde(rename = "request_trigger_path")]
    pub(super) trigger: Vec<Value>,
    #[serde(rename = "target_page_assertions")]
    pub(super) anchor: Vec<Value>,
}

/// Written in seconds, and held in milliseconds.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Budgets {
    #[serde(deserialize_with = "budget")]
    pub(super) preflight: Option<u64>,
    #[serde(deserialize_with = "budget")]
    pub(super) navigation: Option<u64>,
    #[serde(deserialize_with = "budget")]
    pub(super) verify_page: Option<u64>,
    #[serde(deserialize_with = "budget")]
    pub(super) target_api_probe: Option<u64>,
    #[serde(deserialize_with = "budget")]
    pub(super) trigger: Option<u64>,
    #[serde(deserialize_with = "budget")]
    pub(super) await_hit: Option<u64>,
    #[serde(deserialize_with = "budget")]
    pub(super) rule: Option<u64>,
}

type Keys = Map<String, Value>;

impl Order {
    pub fn read(mut arguments: Keys) -> Result<Self, Error> {
        let autodevice = AutodeviceArguments::take(&mut arguments).map_err(bad_input)?;
        let order = serde_path_to_error::deserialize(Value::from(arguments))
            .map_err(|error| bad_input(printable(&shorten(&error.to_string(), LONGEST_ERROR))))?;
        Ok(Self { autodevice, ..order })
    }

    pub(super) fn selection(&self) -> Selection {
        Selection { ids: self.case_ids.clone(), keyword: self.keyword.clone() }
    }

    /// Puts into `lanes` those that the other arguments name. That may be none.
    pub(super) fn list_lanes(&mut self) -> Result<(), String> {
        let autodevice = take(&mut self.autodevice);
        agree(&mut self.app, autodevice.app(), "--app and `target_app_package`")?;
        if let Some(apps) = apps_by_platform(&self.app) {
            agree(&mut self.apps, apps, "`target_app_packages` and the app's own list of platforms")?;
            self.app.clear();
        }
        let (platforms, target) = (take(&mut self.platforms), autodevice.platforms()?);
        for (mut named, between) in [(platforms, "`devices` and `targets`"), (target, "`target` and the lanes")] {
            if self.lanes.is_empty() {
                self.lanes = named.iter().map(|&platform| LaneOrder::on(Some(platform), None)).collect();
            }
            let mut of_lanes: Vec<Platform> = self.lanes.iter().filter_map(|lane| lane.platform).collect();
            of_lanes.sort();
            named.sort();
            if !named.is_empty() && named != of_lanes {
                return Err(conflict(between));
            }
        }
        let may_add = self.lanes.is_empty();
        for (key, platform, serial) in autodevice.serials(self.lanes.len()) {
            let is_meant = |lane: &LaneOrder| platform.is_none() || lane.platform == platform;
            if may_add && !self.lanes.iter().any(is_meant) {
                self.lanes.push(LaneOrder::on(platform, None));
            }
            match &mut self.lanes.iter_mut().filter(|lane| is_meant(lane)).collect::<Vec<_>>()[..] {
                [lane] => agree(&mut lane.device_id, Some(serial), &format!("`{key}` and the lane's other device"))?,
                lanes => return Err(format!("`{key}` must name the device of one lane, and fits {}", lanes.len())),
            }
        }
        Ok(())
    }

    /// The app of a lane whose platform is yet to be found.
    pub(super) fn any_app<'a>(&'a self, lane: &'a LaneOrder) -> Option<&'a String> {
        [&lane.app, &self.app, &self.default_app].into_iter().find(|app| !app.is_empty())
    }

    /// Names the lanes, each of which has its platform by now, and gives them what the shared arguments say.
    pub(super) fn complete(&mut self) -> Result<(), String> {
        let lanes = &mut self.lanes;
        share(lanes, |lane| &mut lane.app, &self.app, &self.apps, "target_app_package")?;
        share(lanes, |lane| &mut lane.navigation, &self.navigation, &self.navigations, "navigation_path")?;
        share(lanes, |lane| &mut lane.trigger, &self.trigger, &self.triggers, "request_trigger_path")?;
        share(lanes, |lane| &mut lane.anchor, &self.anchor, &BTreeMap::new(), "target_page_assertions")?;
        for place in 0..lanes.len() {
            let taken: Vec<String> = lanes.iter().map(|lane| lane.id.clone()).collect();
            let (earlier, rest) = lanes.split_at_mut(place);
            let lane = &mut rest[0];
            if lane.app.is_empty() {
                lane.app.clone_from(&self.default_app);
            }
            if lane.id.is_empty() {
                let platform = lane.platform.map_or("lane", Platform::as_str);
                let mut names = [platform.to_owned()].into_iter().chain((2..).map(|n| format!("{platform}_{n}")));
                lane.id = names.find(|name| !taken.contains(name)).unwrap_or_default();
            }
            if lane.id.len() > 40 || !lane.id.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_')) {
                return Err(format!("devices[{place}]: `lane_id` is up to 40 small letters, digits and `_`"));
            }
            let has_its_device = |other: &LaneOrder| lane.device_id.is_some() && other.device_id == lane.device_id;
            if let Some(twin) = earlier.iter().find(|other| other.id == lane.id || has_its_device(other)) {
                return Err(format!("the lanes `{}` and `{}` have the same id or device", twin.id, lane.id));
            }
        }
        Ok(())
    }
}

impl LaneOrder {
    pub fn on(platform: Option<Platform>, device_id: Option<String>) -> Self {
        Self { platform, device_id, ..Self::default() }
    }

    pub(super) fn blamed(&self, error: Error) -> Error {
        Error { message: format!("lane {}: {error}", self.id), ..error }
    }

    pub(super) fn device(&self) -> DeviceRequest {
        let labels = self.labels.iter().cloned().collect();
        DeviceRequest { platform: self.platform, device_id: self.device_id.clone(), labels, app_id: None }
    }
}

/// Gives each lane its platform's value, and `any` to those that are left without. An `any` that no lane uses is refused.
fn share<T: Clone + Default + PartialEq>(
    lanes: &mut [LaneOrder],
    field: fn(&mut LaneOrder) -> &mut T,
    any: &T,
    by_platform: &BTreeMap<Platform, T>,
    name: &str,
) -> Result<(), String> {
    let mut is_unused = *any != T::default();
    for lane in lanes {
        let of_platform = lane.platform.and_then(|platform| by_platform.get(&platform));
        let value = field(lane);
        agree(value, of_platform.cloned().unwrap_or_default(), &format!("`devices` and `{name}s`"))?;
        if *value == T::default() {
            value.clone_from(any);
        }
        is_unused &= *value != *any;
    }
    if is_unused { Err(conflict(&format!("`{name}` and what each lane is given"))) } else { Ok(()) }
}

/// Sets a field that may have been set in another way already. An empty value sets nothing.
pub fn agree<T: Default + PartialEq>(field: &mut T, value: T, between: &str) -> Result<(), String> {
    if *field == T::default() {
        *field = value;
    } else if value != T::default() && value != *field {
        return Err(conflict(between));
    }
    Ok(())
}

fn conflict(between: &str) -> String {
    format!("{between} conflict; give one of them, or make them agree")
}

/// `android=a,ios=b`
fn apps_by_platform(text: &str) -> Option<BTreeMap<Platform, String>> {
    let pair = |pair: &str| {
        let (platform, app) = pair.split_once('=')?;
        Some((platform.trim().parse().ok()?, app.trim().to_owned()))
    };
    text.split(',').map(pair).collect()
}

fn budget<'de, D: Deserializer<'de>>(seconds: D) -> Result<Option<u64>, D::Error> {
    match (f64::deserialize(seconds)? * 1000.0).round() as u64 {
        millis @ 1..=86_400_000 => Ok(Some(millis)),
        _ => Err(D::Error::custom("a budget must be more than 0 seconds and at most a day")),
    }
}

/// serde quotes whatever it could not read.
const LONGEST_ERROR: usize = 600;
